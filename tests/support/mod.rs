//! What the tests share.

mod checks;
mod eavesdropper;
mod forges;
mod gitea;
pub mod histories;
mod remotes;
mod run;
mod team;
mod worker;
pub mod workflow;
mod world;

pub use checks::Process;
pub use eavesdropper::Eavesdropper;
pub use forges::Hosted;
pub use gitea::OnGitea;
pub use run::{Invocation, Ran, Running, finish, wait_until, watch_terminal};
pub(crate) use team::on_every_forge;
pub use team::{Site, Team};
pub use worker::Build;
pub use world::World;
