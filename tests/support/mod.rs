//! What the tests share.

mod checks;
mod eavesdropper;
pub mod histories;
mod remotes;
mod run;
mod world;

pub use eavesdropper::Eavesdropper;
pub use run::{Invocation, Running, wait_until};
pub use world::World;
