//! One module for each command: its arguments, its use of the engine, and its view.

mod clean;
mod completions;
mod control;
mod doctor;
mod init;
mod landing_diff;
mod order;
mod plan_suite;
mod queue;
mod refs;
mod sequence;
mod status;
mod tree_health;
mod verify;
mod vote;
mod votes;
mod why_env;

use clap::Subcommand;
use landgate_common::Result;

use crate::context::Context;
use crate::render::View;
use crate::report::Report;

#[derive(Subcommand)]
pub enum Command {
    Order(order::Args),
    Sequence(sequence::Args),
    TreeHealth(tree_health::Args),
    LandingDiff(landing_diff::Args),
    PlanSuite(plan_suite::Args),
    Queue(queue::Args),
    Vote(vote::Args),
    Votes(votes::Args),
    Verify(verify::Args),
    Control(control::Args),
    WhyEnv(why_env::Args),
    Refs(refs::Args),
    Status(status::Args),
    Init(init::Args),
    Doctor(doctor::Args),
    Clean(clean::Args),
    Completions(completions::Args),
}

impl Command {
    /// Fills in `report` as it goes, so that an error leaves in it what was already known.
    pub fn run(&self, context: &Context<'_>, report: &mut Report) -> Result<View> {
        match self {
            Self::Order(args) => order::run(args, context, report),
            Self::Sequence(args) => sequence::run(args, context, report),
            Self::TreeHealth(args) => tree_health::run(args, context, report),
            Self::LandingDiff(args) => landing_diff::run(args, context, report),
            Self::PlanSuite(args) => plan_suite::run(args, context, report),
            Self::Queue(args) => queue::run(args, context, report),
            Self::Vote(args) => vote::run(args, context, report),
            Self::Votes(args) => votes::run(args, context, report),
            Self::Verify(args) => verify::run(args, context, report),
            Self::Control(args) => control::run(args, context, report),
            Self::WhyEnv(args) => why_env::run(args, context, report),
            Self::Init(_) => init::run(context, report),
            Self::Doctor(args) => doctor::run(args, context, report),
            Self::Refs(args) => refs::run(args, context, report),
            Self::Status(args) => status::run(args, context, report),
            Self::Clean(args) => clean::run(args, context, report),
            Self::Completions(args) => Ok(completions::run(args, report)),
        }
    }
}
