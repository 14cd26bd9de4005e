//! The state folder. Deleting it loses only time and history.

mod answers;
mod attempts;
mod clean;
mod precedents;
mod prune;
pub mod record;
mod slots;
mod state;
mod verdicts;

pub use answers::Answers;
pub use attempts::{Attempt, AttemptState, AttemptStatus};
pub use clean::Cleaned;
pub use precedents::Precedents;
pub use slots::Slot;
pub use state::{Run, State};
pub use verdicts::{StoredVerdict, Verdicts};
