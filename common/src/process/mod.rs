//! Starting, watching and ending processes. Knows nothing of git.

pub mod cancel;
mod capture;

pub use capture::capture;
