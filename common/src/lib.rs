//! How landgate measures. **Internal**: nothing here is a stable API.
//!
//! `docs/architecture.md` says what each layer must never know.

#![doc(hidden)]

pub mod error;
pub mod model;
pub mod observer;
pub mod process;

pub use error::{Error, ErrorKind, Result};
pub use observer::Observer;
