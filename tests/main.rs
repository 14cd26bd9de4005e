//! End-to-end tests: real git, and the real binaries. One test binary, so that it links once.

#![allow(clippy::unwrap_used)]

mod blame;
mod check_endings;
mod check_environment;
mod check_history;
mod forecast;
mod gates;
mod interruptions;
mod judges;
mod keep;
mod lfs;
mod random_landings;
mod reuse;
mod slots;
mod submodules;
mod support;
