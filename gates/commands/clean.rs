use landgate_common::Result;
use landgate_common::model::verdict::Outcome;
use landgate_common::store::{Cleaned, State};

use crate::context::Context;
use crate::next;
use crate::render::{Fact, Row, Tone, View, words};
use crate::report::Report;

/// Free the state folder, without disturbing live runs
#[derive(clap::Args)]
#[command(after_help = "\
Checkouts, verdicts, logs and attempts go, which costs only time and history.

Examples:
  landgate clean
  landgate clean --all    also for clones that no longer exist")]
pub struct Args {
    /// The state of every repository, and not only this one's
    #[arg(long)]
    all: bool,
}

pub fn run(args: &Args, context: &Context<'_>, report: &mut Report) -> Result<View> {
    let states = if args.all { State::all()? } else { vec![context.state()?] };
    context.observer.stage("cleaning", 0);
    let cleaned: Vec<Cleaned> = states.iter().map(State::clean).collect::<Result<_>>()?;
    report.outcome = Outcome::Pass;

    let freed = cleaned.iter().map(|state| state.freed_bytes).sum();
    let answer = format!("freed {}", words::size(freed));
    let next = match args.all {
        true => "landgate --help".to_owned(),
        false => next::here(context, &["status"]),
    };
    let mut view = View::new(report, vec![answer], cleaned.iter().map(row).collect(), next);
    view.setting.push(Fact::exact("state", State::home()?.display().to_string()));
    report.cleaned = Some(cleaned);
    Ok(view)
}

fn row(state: &Cleaned) -> Row {
    let name = state.folder.rsplit('/').next().unwrap_or_default().to_owned();
    let mut row = match state.live_runs {
        0 => Row::new(name, "emptied", Tone::Good),
        _ => Row::new(name, "in use", Tone::Warning),
    };
    row.detail.push(format!("freed {}", words::size(state.freed_bytes)));
    if state.live_runs > 0 {
        let runs = words::count(state.live_runs, "live run", "live runs");
        row.detail.push(format!("kept {} for {runs}", words::size(state.kept_bytes)));
    }
    row
}
