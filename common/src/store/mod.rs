//! The state folder. Deleting it loses only time and history.

mod answers;
mod attempts;
mod clean;
mod precedents;
mod prune;
mod record;
mod run;
mod slots;
mod state;
mod verdicts;

pub use answers::Answers;
pub use attempts::{Attempt, AttemptState, AttemptStatus};
pub use clean::Cleaned;
pub use precedents::Precedents;
pub use record::Record;
pub use run::Run;
pub use slots::Slot;
pub use state::State;
pub use verdicts::{StoredVerdict, Verdicts};
