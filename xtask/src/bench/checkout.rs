//! What it costs to put one more tree before a check.

use std::path::Path;

use anyhow::Result;

use super::queue::{FILES_PER_FOLDER, Queue, Shape};
use super::{git, landgate, timed};

const WORKTREES: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 50)]
    trees: usize,
    #[arg(long, default_value_t = 3000)]
    files: usize,
}

pub fn race(args: &Args, binary: &Path) -> Result<()> {
    let queue = Queue::generate(args.trees, args.files, Shape::Sparse)?;
    let ((), worktrees) = timed(|| {
        (0..WORKTREES).try_for_each(|_| {
            git(&queue.clone, &["worktree", "add", "-q", "--detach", "../worktree"], "")?;
            git(&queue.clone, &["worktree", "remove", "../worktree"], "").map(drop)
        })
    })?;
    let worktree = worktrees / WORKTREES as f64;
    println!("{} trees of {} files, for each tree", args.trees, args.files);
    println!("{:30}{:7.1} ms", "git worktree add and remove", worktree * 1000.0);

    let time = |name: &str, state: &str, rest: &[&str]| -> Result<()> {
        let arguments = [&queue.arguments("tree-health"), rest].concat();
        let (report, seconds) = landgate(binary, &queue.clone, &queue.path(state), &arguments)?;
        let changes = report["changes"].as_array().into_iter().flatten();
        let reused = changes.filter(|change| change["checks"][0]["cached"] == true).count();
        let each = seconds / args.trees as f64;
        println!("{name:30}{:7.1} ms{:6.1}x  {reused} reused", each * 1000.0, worktree / each);
        Ok(())
    };
    time("landgate, first run", "state", &["--", "true"])?;
    time("landgate, second run", "state", &["--", "true"])?;

    // The changes edit the first files, so with the default sizes the scoped guard runs on every tree too.
    let folders = (args.files / FILES_PER_FOLDER / 10).max(1);
    let tenth = Vec::from_iter((0..folders).map(|number| format!("old/d{number}")));
    for (name, paths) in [("a guard of the policy", Vec::new()), ("the same on a tenth", tenth)] {
        let policy = queue.path("policy.toml");
        std::fs::write(&policy, format!("[guard.g]\nrun = 'true'\npaths = {paths:?}"))?;
        time(name, name, &["--config", &policy.to_string_lossy()])?;
    }
    Ok(())
}
