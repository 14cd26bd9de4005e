//! What the tests share.

mod checks;
mod eavesdropper;
mod forges;
pub mod histories;
mod remotes;
mod run;
mod world;

pub use checks::Process;
pub use eavesdropper::Eavesdropper;
pub use forges::Hosted;
pub use run::{Invocation, Ran, Running, has_program, wait_until};
pub use world::World;
