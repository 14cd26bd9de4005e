//! The arguments of `landgate init`, and how its result is shown.

use landgate_common::Result;
use landgate_common::config::FILE_NAME;
use landgate_common::engine::init;
use landgate_common::model::Conclusion;

use super::CommandContext;
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::{Fact, Row, Tone, View};

/// Write a first landgate.toml for this project
#[derive(clap::Args)]
#[command(after_help = "\
It knows Cargo, Python, Node, Go, Maven, CMake, Meson and Make, in subfolders
too. Where it is unsure it says so, and writes the alternatives as comments.
It runs nothing of the project's, and never overwrites a file.

Examples:
  landgate init
  landgate init && landgate plan-suite 12 15")]
pub struct Args {}

pub fn run(context: &CommandContext<'_>) -> Result<CommandReply> {
    let policy = init(&context.invocation)?;
    let rows = policy.checks.iter().map(|check| {
        let detail = match check.run.lines().count() {
            1 => check.run.clone(),
            lines => format!("a script of {lines} lines"),
        };
        Row::new(&check.table, "runs", Tone::Plain).with_detail([detail])
    });
    let projects = match policy.projects.len() {
        ..=3 => policy.projects.join(" and "),
        many => format!("{many} projects"),
    };
    let answer = format!("wrote {FILE_NAME} for {projects}");
    let resolves = (!policy.resolves.is_empty())
        .then(|| Fact::prose("mends", format!("conflicts in {}", policy.resolves.join(", "))));
    let view = View::new(vec![answer], rows.collect(), context.next_here("doctor", []))
        .listing("check")
        .with_header([Fact::exact("file", &policy.path)])
        .with_footer(resolves)
        .with_footer(policy.passed_over.iter().map(|it| Fact::prose("skips", it.sentence())))
        .with_footer(policy.unsure.iter().map(|doubt| Fact::prose("unsure", doubt.clone())))
        .with_footer(policy.missing.iter().map(|missing| Fact::prose("to do", missing.clone())));
    Ok(CommandReply::new(
        Conclusion::Pass,
        Report { init: Some(policy), ..Report::default() },
        view,
    ))
}
