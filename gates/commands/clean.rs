//! The arguments of `landgate clean`, and how its result is shown.

use bytesize::ByteSize;
use landgate_common::Result;
use landgate_common::engine::{CleanResult, clean};
use landgate_common::model::Conclusion;
use landgate_common::store::Cleaned;
use landgate_common::text::count;

use super::CommandContext;
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::{Fact, Row, Tone, View};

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

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let CleanResult { home, cleaned } = clean(&context.invocation, args.all)?;
    let answer = format!("freed {}", ByteSize(cleaned.iter().map(|it| it.freed_bytes).sum()));
    let next =
        if args.all { "landgate --help".to_owned() } else { context.next_here("status", []) };
    let view =
        View::new(vec![answer], cleaned.iter().map(row).collect(), next).listing("repository");
    let view = view.with_header([Fact::exact("state", home.display())]);
    Ok(CommandReply::new(
        Conclusion::Pass,
        Report { cleaned: Some(cleaned), ..Report::default() },
        view,
    ))
}

fn row(state: &Cleaned) -> Row {
    let name = state.folder.rsplit('/').next().unwrap_or_default();
    let freed = format!("freed {}", ByteSize(state.freed_bytes));
    if state.live_runs == 0 {
        return Row::new(name, "emptied", Tone::Good).with_detail([freed]);
    }
    let runs = count(state.live_runs, "live run", "live runs");
    let kept = format!("kept {} for {runs}", ByteSize(state.kept_bytes));
    Row::new(name, "in use", Tone::Warning).with_detail([freed, kept])
}
