//! Running a check in a checkout that is ready for it. Knows nothing of git or of stored verdicts.

mod env;
mod log;
mod mask;
mod run;

pub use env::Environment;
pub use log::Log;
pub use run::{Measurement, Site};
