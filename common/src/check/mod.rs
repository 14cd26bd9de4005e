//! Runs a check in a checkout that is ready for it. It knows nothing of git or of stored verdicts.

mod ending;
mod env;
pub mod excerpt;
mod junit;
mod log;
mod mask;
mod quarantine;
mod run;
mod sandbox;
mod script;
mod shell;
mod syntax;

pub use ending::{is_generic_remedy, is_remedy_of_failed_setup};
pub use env::{Environment, VariableDifference, passes_by_default};
pub use log::Log;
pub use mask::Secrets;
pub use run::{Confinement, RunContext, RunResult};
pub use sandbox::{
    Folders, Sandbox, UNLANDED_SETUP, has_caches, keep_only_caches, what_is_withheld,
};
