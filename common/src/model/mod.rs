//! Values and rules. Nothing here does I/O, so property tests reach it directly.

pub mod ids;
pub mod verdict;
