//! Manages the state folder. Deleting that folder loses time, history, and what only the queue's journal
//! knows: holds that the forge does not show, consent, and the commits that a base has lost. It also ends the pause
//! of a local base.

mod clean;
mod hold_logs;
mod json_file;
mod merge_cache;
mod page_keys;
mod pauses;
mod places;
mod queue_journal;
mod resolutions;
mod run;
mod slots;
mod snapshot;
mod state_folder;
mod turns;
mod verdicts;

pub use clean::Cleaned;
pub use hold_logs::HoldFolder;
pub use json_file::Versioned;
pub use merge_cache::MergeCache;
pub use page_keys::PageKeys;
pub use queue_journal::Journal;
pub use run::{Attempt, AttemptState, AttemptStatus, Run};
pub use slots::{Landed, Slot};
pub use state_folder::State;
pub use turns::Turn;
pub use verdicts::{LastResults, StoredVerdict, VerdictFolder, VerdictSource, VerdictStore};
