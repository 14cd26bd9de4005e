//! The merge queue: who is admitted, what can land together, and landing it.

mod admission;
mod commits;
mod deliver;
mod desk;
mod fate;
mod kinship;
mod outage;
mod sift;
mod trials;
mod upset;

pub use admission::{Admission, Purpose};
pub use deliver::{Delivery, Destination};
pub use fate::{Fate, Hold};
pub use sift::Sifted;
pub use trials::Effort;
