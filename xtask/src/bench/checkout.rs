//! What it costs to put one more tree before a check.

use std::path::Path;

use anyhow::Result;

use super::queue::{Queue, Shape};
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

    let arguments = [queue.arguments("tree-health"), vec!["--", "true"]].concat();
    for name in ["landgate, first run", "landgate, second run"] {
        let each =
            landgate(binary, &queue.clone, &queue.path("state"), &arguments)?.1 / args.trees as f64;
        println!("{name:30}{:7.1} ms{:6.1}x", each * 1000.0, worktree / each);
    }
    Ok(())
}
