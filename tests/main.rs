//! End-to-end tests: real git, and the real binaries. One test binary, so that it links once.

#![allow(clippy::unwrap_used)]

mod gates;
mod random_landings;
mod support;
