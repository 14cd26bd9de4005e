//! One function for each command. Each takes what the user asked for, and returns a typed result.

mod check;
mod control;
mod doctor;
mod gates;
mod housekeeping;
mod landing_diff;
mod refs;
mod status;
mod sweep;
mod verify;
mod votes;
mod why_env;

pub use check::*;
pub use control::*;
pub use doctor::*;
pub use gates::*;
pub use housekeeping::*;
pub use landing_diff::*;
pub use refs::*;
pub use status::*;
pub use sweep::*;
pub use verify::*;
pub use votes::*;
pub use why_env::*;
