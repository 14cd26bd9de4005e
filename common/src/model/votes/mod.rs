//! Votes on landing trees: their record, and which of them still hold.

mod readiness;
mod record;
mod tally;

pub use readiness::{NextAction, RequiredCheck, Standing};
pub use record::{PatchDigest, Record, VoterName};
pub use tally::{Approval, Ignored, Lands, Motion, Tally, Vote, Voter};
