//! The arguments of `landgate refs`, and how its result is shown.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use landgate_common::Result;
use landgate_common::engine::{Pruned, RefsResult, refs};
use landgate_common::model::Conclude;
use landgate_common::model::leaks::{Family, PinnedSize};
use landgate_common::text::count;

use super::CommandContext;
use crate::next::shell_line;
use crate::reply::CommandReply;
use crate::report::{PrunedReport, Report};
use crate::view::{Fact, Row, Tone, View};

/// Which leaked refs does this repository carry, and what do they pin?
#[derive(clap::Args)]
#[command(after_help = "\
A ref is leaked unless git, a refspec or a tool known to keep data in refs has a
use for it. Exits 1 if there are any. A prune that works exits 0.

Examples:
  landgate refs
  landgate refs --prune refs/pr/
  landgate refs --prune refs/tmp/old/ --bundle ~/old.bundle")]
pub struct Args {
    /// Remove this family, or this part of one, after saving it in a bundle
    #[arg(long, value_name = "PREFIX")]
    prune: Option<String>,

    /// Where to save it [default: under landgate/bundles in your data folder]
    #[arg(long, value_name = "FILE", requires = "prune")]
    bundle: Option<PathBuf>,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let result = refs(&context.invocation, args.prune.as_deref(), args.bundle.as_deref())?;
    let (view, pruned) = match &result.pruned {
        None => (Some(overview(&result, context)), None),
        Some(Err(_)) => (None, None),
        Some(Ok(pruned)) => {
            let prefix = pruned.prefix.to_string();
            let refs = pruned.refs;
            let bundle = pruned.bundle.display().to_string();
            let restore = restore(pruned);
            let answer = format!("removed {} under {prefix}", count(refs, "ref", "refs"));
            let view = View::new(vec![answer], Vec::new(), context.next_here("refs", []))
                .with_header([Fact::exact("bundle", &bundle)])
                .with_footer([Fact::exact("undo", &restore)]);
            (Some(view), Some(PrunedReport { prefix, refs, bundle, restore }))
        }
    };
    let families = Some(result.families.clone());
    let pinned = Some(result.pinned);
    Ok(CommandReply::new(
        result.conclusion(),
        Report { families, pinned, pruned, ..Report::default() },
        view,
    ))
}

fn overview(
    RefsResult { families, pinned, .. }: &RefsResult,
    context: &CommandContext<'_>,
) -> View {
    let Some(largest) = families.first() else {
        return View::new(vec!["no leaked refs".into()], Vec::new(), "landgate --help".into());
    };
    let refs = count(families.iter().map(|family| family.refs).sum(), "leaked ref", "leaked refs");
    let answer = format!(
        "{refs} in {}, pinning {}",
        count(families.len(), "family", "families"),
        size(*pinned)
    );
    let next = context.next_here("refs", ["--prune", &largest.prefix]);
    let shared = families.iter().fold(*pinned, |rest, family| PinnedSize {
        commits: rest.commits - family.weight.commits,
        bytes: rest.bytes - family.weight.bytes,
    });
    let shared =
        (shared.bytes > 0).then(|| format!("{}, pinned by several families", size(shared)));
    let view = View::new(vec![answer], families.iter().map(row).collect(), next).listing("refs");
    view.with_footer(shared.map(|shared| Fact::prose("shared", shared)))
}

fn row(family: &Family) -> Row {
    let pins = match family.weight.bytes {
        0 => "pins nothing of its own".to_owned(),
        _ => format!("pins {}", size(family.weight)),
    };
    Row::new(&family.prefix, "leaked", Tone::Warning)
        .with_detail([count(family.refs, "ref", "refs"), pins])
}

fn size(PinnedSize { commits, bytes }: PinnedSize) -> String {
    format!("{} and {}", count(commits, "commit", "commits"), ByteSize(bytes))
}

/// The command that restores the refs. It works from any folder, even after the worktree has gone.
fn restore(Pruned { prefix, refs, git_dir, bundle, shallow, symbolic }: &Pruned) -> String {
    let git = |words: &[&str]| {
        shell_line(["git", "--git-dir", &git_dir.to_string_lossy()].iter().chain(words))
    };
    let quoted = |path: &Path| shell_line([path.to_string_lossy()]);
    let mut steps = Vec::new();
    steps.extend(
        shallow
            .iter()
            .map(|it| format!("cat {} >>{}", quoted(it), quoted(&git_dir.join("shallow")))),
    );
    if *refs > symbolic.len() {
        // With `fetch.prune` set, git would remove the matching refs that the bundle lacks.
        let refspec = format!("{prefix}*:{prefix}*");
        steps.push(git(&["fetch", "--no-prune", &bundle.to_string_lossy(), &refspec]));
    }
    steps.extend(symbolic.iter().map(|(name, target)| git(&["symbolic-ref", name, target])));
    steps.join(" && ")
}
