//! The speed of `order`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::queue::{Queue, Shape};
use super::{baseline, landgate};

#[derive(clap::Args)]
pub struct Args {
    /// A real queue: a git directory whose refs/pull/N/head are the open pull requests
    #[arg(long, value_name = "GIT_DIR", conflicts_with_all = ["changes", "files", "shape"])]
    queue: Option<PathBuf>,
    #[arg(long, default_value_t = 150)]
    changes: usize,
    #[arg(long, default_value_t = 3000)]
    files: usize,
    #[arg(long, value_enum, default_value = "busy")]
    shape: Shape,
}

pub fn race(args: &Args, binary: &Path) -> Result<()> {
    let queue = match &args.queue {
        Some(remote) => Queue::of(remote)?,
        None => Queue::generate(args.changes, args.files, args.shape)?,
    };
    let (truth, batch) = baseline::one_batch(&queue)?;
    let script = baseline::process_per_pair(&queue, &truth.mergeable)?;

    let all = queue.arguments("order");
    let order = |state: &str, arguments: &[&str]| {
        landgate(binary, &queue.clone, &queue.path(state), arguments)
    };
    let (cold_report, cold) = order("cold", &all)?;
    let newcomer = truth.mergeable.last().context("no pull request merges")?;
    order("warm", &all.iter().copied().filter(|number| number != newcomer).collect::<Vec<_>>())?;
    let (warm_report, warm) = order("warm", &all)?;
    let (_, unchanged) = order("warm", &all)?;
    ensure!(conflicts(&cold_report) == truth.conflicts, "landgate and git disagree");
    ensure!(warm_report == cold_report, "the warm forecast differs from the cold one");

    println!(
        "{} changes, {} mergeable, {} conflicting pairs",
        queue.numbers.len(),
        truth.mergeable.len(),
        truth.conflicts.len()
    );
    for (name, seconds) in [
        ("git, a process per pair", script),
        ("git, one batch", batch),
        ("landgate, cold", cold),
        ("landgate, one new change", warm),
        ("landgate, nothing new", unchanged),
    ] {
        println!("{name:26}{seconds:8.2} s{:8.1}x", script / seconds);
    }
    Ok(())
}

fn conflicts(report: &Value) -> BTreeSet<(String, String)> {
    let id = |change: &Value| change["id"].as_str().unwrap_or_default().to_owned();
    let all = |list: &Value| list.as_array().cloned().unwrap_or_default();
    all(&report["changes"])
        .iter()
        .flat_map(|change| {
            all(&change["dirties"]).into_iter().map(move |other| (id(change), id(&other)))
        })
        .collect()
}
