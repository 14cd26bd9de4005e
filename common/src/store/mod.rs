//! Manages the state folder. Deleting that folder loses only time and history.

mod clean;
mod holds;
mod merge_cache;
mod places;
mod record;
mod run;
mod slots;
mod snapshot;
mod state;
mod verdicts;

pub use clean::Cleaned;
pub use holds::{HoldFolder, StoredHold};
pub use merge_cache::MergeCache;
pub use record::Record;
pub use run::{Attempt, AttemptState, AttemptStatus, Run};
pub use slots::{Landed, Slot};
pub use state::State;
pub use verdicts::{LastResults, StoredVerdict, VerdictFolder, VerdictSource, VerdictStore};
