use landgate_common::config::FILE_NAME;
use landgate_common::git::UserRepo;
use landgate_common::model::verdict::Outcome;
use landgate_common::{Error, ErrorKind, Result, starter};

use crate::context::Context;
use crate::next;
use crate::render::{Fact, Row, Tone, View};
use crate::report::Report;

/// Write a first landgate.toml for this project
#[derive(clap::Args)]
#[command(after_help = "\
It knows Cargo, Python, Node, Go, Maven and Make. It runs nothing of the
project's, and never overwrites a file.

Examples:
  landgate init
  landgate init && landgate plan-suite 12 15")]
pub struct Args {}

pub fn run(context: &Context<'_>, report: &mut Report) -> Result<View> {
    let user = UserRepo::discover(context.here())?;
    let root = user.work_tree.as_deref().ok_or_else(|| {
        Error::new(
            ErrorKind::Repository,
            format!("there is no work tree here to write {FILE_NAME} in"),
            "run `landgate init` in a checkout",
        )
    })?;
    let starter = starter::write(root, user.tracked_files()?)?;
    report.outcome = Outcome::Pass;

    let rows = starter.checks.iter().map(|check| Row {
        detail: vec![check.run.clone()],
        ..Row::new(check.table.clone(), "runs", Tone::Plain)
    });
    let answer = format!("wrote {FILE_NAME} for {}", starter.projects.join(" and "));
    let next = next::here(context, &["doctor"]);
    let mut view = View::new(report, vec![answer], rows.collect(), next);
    view.setting.push(Fact::exact("file", starter.path.clone()));
    view.facts.extend(starter.missing.iter().map(|missing| Fact::prose("to do", missing.clone())));
    report.init = Some(starter);
    Ok(view)
}
