//! Starting, watching and ending processes. Knows nothing of git.

pub mod cancel;
mod capture;
mod family;
mod job;
mod memory;
pub mod orphans;
mod table;

pub use capture::capture;
pub use family::Marker;
pub use job::{End, Job, Reach};
pub use memory::MemoryMeter;
