//! The rules of the forecast: which pairs need a merge at all, and which order lands the most.

mod independent;
pub mod index;
pub mod likeness;
pub mod ordering;
pub mod rule;
