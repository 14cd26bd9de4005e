//! The state folder. Deleting it loses only time and history.

mod answers;
mod precedents;
pub mod record;
mod slots;
mod state;
mod verdicts;

pub use answers::Answers;
pub use precedents::Precedents;
pub use slots::Slot;
pub use state::{Run, State};
pub use verdicts::{StoredVerdict, Verdicts};
