//! The merge queue's records and rules. `machine` beside it searches for what passes.
//!
//! `admission` decides whether a change waits, `line` hands the others to the machine, and all that comes
//! of it is an `event`. Applying the events in order gives the `records`, one for each change.

mod activity;
mod admission;
mod event;
mod health;
mod hold;
mod line;
mod live;
mod milestone;
mod records;
mod recovery;
mod stats;
mod status;
mod submission;

pub use activity::*;
pub use admission::*;
pub use event::*;
pub use health::*;
pub use hold::*;
pub use line::*;
pub use live::*;
pub use milestone::*;
pub use records::*;
pub use recovery::*;
pub use stats::*;
pub use status::*;
pub use submission::*;
