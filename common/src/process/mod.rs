//! Starts, watches and ends processes. This module knows nothing of git.

mod bubblewrap;
mod capture;
mod exit;
mod hook;
mod job;
mod marker;
mod memory;
pub mod signals;
pub mod silence;
mod slirp;

pub use bubblewrap::Role;
pub use capture::capture;
pub use exit::Exit;
pub use hook::Hook;
pub use job::Job;
pub use marker::{Marker, end_orphans, set_helper_owner};
pub use memory::MemoryMeter;
pub use signals::Cancel;
pub use slirp::{RESOLV_CONF, SlirpPrograms};
