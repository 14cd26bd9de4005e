//! Changes that branched off long ago, beside git's search for their merge bases.

use std::path::Path;

use anyhow::Result;

use super::queue::Queue;
use super::{git, landgate, timed};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 70)]
    changes: usize,
    /// The commits that the base has gained since they began
    #[arg(long, default_value_t = 60_000)]
    behind: usize,
}

pub fn race(args: &Args, binary: &Path) -> Result<()> {
    let queue = Queue::left_behind(args.changes, args.behind)?;
    let ((), by_git) = timed(|| {
        for number in &queue.numbers {
            git(&queue.remote, &["merge-base", "main", &format!("refs/pull/{number}/head")], "")?;
        }
        Ok(())
    })?;
    println!("{:26}{by_git:8.2} s", "git merge-base, for each");

    for command in ["order", "queue"] {
        for method in ["merge", "squash", "rebase"] {
            let mut arguments = queue.arguments(command);
            arguments.extend(["--method", method]);
            if command == "queue" {
                arguments.extend(["--", "true"]);
            }
            let name = format!("{command}, {method}");
            let state = queue.path(&format!("{command}-{method}"));
            let (_, seconds) = landgate(binary, &queue.clone, &state, &arguments)?;
            println!("{name:26}{seconds:8.2} s{:8.1}x", by_git / seconds);
        }
    }
    Ok(())
}
