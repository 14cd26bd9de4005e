//! The engine pins names to commits, merges them, checks the trees and decides what may land. It
//! knows nothing of arguments or output.
//!
//! Each command is one function in `calls` or `queue`. The other modules are what those are built from.

mod calls;
mod checkout_leaks;
mod checks;
mod edited_policy;
mod forecast;
mod inputs;
mod merger;
mod own_edits;
mod plan_merger;
mod protect;
mod queue;
mod resolutions;
mod resolving;
mod saved_report;
mod stacks;
mod step;
mod strangers;
mod trials;
mod trust;
mod vote_counter;
mod workspace;

pub use crate::git::FirstFound;
pub use calls::*;
pub use checks::CheckOptions;
use checks::{CheckJob, Checker, LocalRunner, Resolver, Reuse, sandbox_for};
use edited_policy::EditedPolicy;
use forecast::Forecast;
use inputs::{ChangeFinder, Changes, ForgeAccess, Inputs, Policy, PolicyOrigin};
pub use inputs::{Selection, Source};
pub use merger::Merger;
use merger::{FixedMergeBases, Merges};
use plan_merger::{OnConflict, PartialPlan, PlanMerger};
pub use queue::*;
pub use resolutions::Resolutions;
use resolving::{Commands, Resolving, RunsCommands};
use saved_report::Layout;
pub use saved_report::SavedReport;
use stacks::{EarlierSteps, Stack};
use step::Step;
pub use trials::Effort;
use vote_counter::VoteCounter;
pub use workspace::Invocation;
use workspace::Workspace;
