//! One module for each command. Each parses its arguments, makes one call to the engine, and turns
//! the result into a report and a view.

mod check;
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
mod stats;
mod status;
mod submit;
mod sweep;
mod tree_health;
mod verify;
mod vote;
mod votes;
mod watch;
mod why_env;

use std::path::Path;

use clap::Subcommand;
use landgate_common::Result;
use landgate_common::engine::{Invocation, Source};
use landgate_common::model::Findings;

use crate::next::Next;
use crate::render::Console;
use crate::reply::CommandReply;

/// What every command is given besides its own arguments.
pub struct CommandContext<'a> {
    pub invocation: Invocation<'a>,
    /// The value of `-C`, as it was typed.
    pub folder: Option<&'a Path>,
    pub console: &'a Console,
}

// The subcommands. clap would show a doc comment as help.
#[derive(Subcommand)]
pub enum Command {
    Check(check::Args),
    Submit(submit::Args),
    Order(order::Args),
    Sequence(sequence::Args),
    TreeHealth(tree_health::Args),
    LandingDiff(landing_diff::Args),
    PlanSuite(plan_suite::Args),
    Sweep(sweep::Args),
    Queue(queue::Args),
    Vote(vote::Args),
    Votes(votes::Args),
    Verify(verify::Args),
    Control(control::Args),
    WhyEnv(why_env::Args),
    Refs(refs::Args),
    Status(status::Args),
    Stats(stats::Args),
    Init(init::Args),
    Doctor(doctor::Args),
    Clean(clean::Args),
    Completions(completions::Args),
}

/// The headings of `--help`, each with its commands.
pub const GROUPS: [(&str, &[&str]); 6] = [
    ("Test my work, and land it", &["check", "submit"]),
    ("Run a merge queue", &["queue", "status", "stats"]),
    ("Compare several changes", &["order", "tree-health", "sequence", "plan-suite", "sweep"]),
    ("Review a change", &["landing-diff", "control", "vote", "votes", "verify"]),
    ("Set up", &["init", "doctor", "why-env", "completions"]),
    ("Tidy up", &["refs", "clean"]),
];

impl Command {
    pub fn run(&self, context: &CommandContext<'_>) -> Result<CommandReply> {
        match self {
            Self::Check(args) => check::run(args, context),
            Self::Submit(args) => submit::run(args, context),
            Self::Order(args) => order::run(args, context),
            Self::Sequence(args) => sequence::run(args, context),
            Self::TreeHealth(args) => tree_health::run(args, context),
            Self::LandingDiff(args) => landing_diff::run(args, context),
            Self::PlanSuite(args) => plan_suite::run(args, context),
            Self::Sweep(args) => sweep::run(args, context),
            Self::Queue(args) => queue::run(args, context),
            Self::Vote(args) => vote::run(args, context),
            Self::Votes(args) => votes::run(args, context),
            Self::Verify(args) => Ok(verify::run(args, context)),
            Self::Control(args) => control::run(args, context),
            Self::WhyEnv(args) => why_env::run(args, context),
            Self::Init(_) => init::run(context),
            Self::Doctor(args) => doctor::run(args, context),
            Self::Refs(args) => refs::run(args, context),
            Self::Status(args) => status::run(args, context),
            Self::Stats(args) => stats::run(args, context),
            Self::Clean(args) => clean::run(args, context),
            Self::Completions(args) => Ok(completions::run(args)),
        }
    }
}

impl CommandContext<'_> {
    /// Starts the next command from the flags and the pinned changes of this one.
    fn next(&self, source: &Source, findings: &Findings) -> Next {
        Next::new(self.folder, source).with_pins(findings)
    }

    /// A next command that needs nothing from this run but its folder.
    fn next_here<'w>(&self, name: &'w str, words: impl IntoIterator<Item = &'w str>) -> String {
        Next::new(self.folder, &Source::default()).command(name, words)
    }
}
