//! End-to-end tests: real git, and the real binaries. One test binary, so that it links once.

#![allow(clippy::unwrap_used)]

mod attempts;
mod bad_input;
mod bases;
mod blame;
mod changed_scope;
mod check_endings;
mod check_environment;
mod check_history;
mod clones;
mod control;
mod doctor;
mod forecast;
mod gates;
mod indirect_edits;
mod init;
mod interruptions;
mod judges;
mod junit;
mod keep;
mod killed;
mod landings;
mod lfs;
mod markdown;
mod naming;
mod open_pulls;
mod parked_refs;
mod plans;
mod pruning;
mod queue;
mod random_landings;
mod readme;
mod recipes;
mod remotes;
mod reuse;
mod scratch;
mod services;
mod slots;
mod submodules;
mod support;
mod verify;
mod voting;
mod why_env;
