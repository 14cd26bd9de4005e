//! What the tests share.

pub mod histories;
mod run;
mod world;

pub use run::{Ran, Running, wait_until};
pub use world::World;
