//! How landgate measures. **Internal**: nothing here is a stable API.
//!
//! `docs/architecture.md` says what each layer must never know.

#![doc(hidden)]

pub mod check;
pub mod config;
pub mod engine;
pub mod error;
pub mod events;
pub mod files;
pub mod forge;
pub mod git;
mod memo;
pub mod model;
pub mod process;
pub mod retry;
pub mod signature;
pub mod starter;
pub mod store;
pub mod text;

pub use error::{Error, ErrorKind, Result, TreeError};
pub use events::Observer;
use retry::RetryPolicy;
