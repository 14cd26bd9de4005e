//! Manages the state folder. Deleting that folder loses time, history, and what only the queue's journal
//! knows: holds that the forge does not show, consent, and the commits that a base has lost.

mod clean;
mod hold_logs;
mod journal;
mod merge_cache;
mod places;
mod record;
mod run;
mod slots;
mod snapshot;
mod state;
mod verdicts;

pub use clean::Cleaned;
pub use hold_logs::HoldFolder;
pub use journal::Journal;
pub use merge_cache::MergeCache;
pub use record::Record;
pub use run::{Attempt, AttemptState, AttemptStatus, Run};
pub use slots::{Landed, Slot};
pub use state::State;
pub use verdicts::{LastResults, StoredVerdict, VerdictFolder, VerdictSource, VerdictStore};
