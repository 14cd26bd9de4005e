//! Carries out the trials that a machine asks for: it merges each plan, and runs the checks on its tree. The
//! queue and `sweep` share this.

mod lanes;
mod lost_tests;
mod new_tests;
mod plan_checker;
mod runs;
mod suspects;
mod trees;

pub(super) use self::lanes::Lanes;
pub(super) use self::lost_tests::TestLists;
pub use self::plan_checker::Effort;
pub(super) use self::plan_checker::{PlanChecker, PlanToCheck, RunEnd, Suites};
pub(super) use self::runs::Runs;
pub(super) use self::suspects::{Suspects, unless_of_change};
pub(super) use self::trees::{Trees, Unmerged};
