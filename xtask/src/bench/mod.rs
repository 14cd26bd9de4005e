//! `cargo xtask bench`: landgate beside plain git, on the same machine in the same run.

mod baseline;
mod checkout;
mod day;
mod fleet;
mod lanes;
mod monorepo_day;
mod old;
mod order;
mod passes;
mod queue;
mod sandbox;
mod scale;
mod status;
mod watch;
mod worktrees;

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;

use self::queue::Queue;
use crate::build;

/// In the sandbox, the first run is cold and the second warms the slot from the base.
const WARM_UP_ROUNDS: usize = 2;

#[derive(Subcommand)]
pub enum Bench {
    /// `order`, cold and warm, beside a git process per pair and one unpruned batch
    Order(order::Args),
    /// How time and memory grow with the job, up to the limits and under a cap
    Scale(scale::Args),
    /// Changes that branched off long ago, beside git's search for their merge bases
    Old(old::Args),
    /// Runs one program for `scale`
    #[command(hide = true)]
    Capped(scale::Capped),
    /// A check of `true` for each tree, whole and with `paths`, beside `git worktree add` and `remove`
    Checkout(checkout::Args),
    /// A simulated day of 1,000 pull requests through the queue's state machine, with one suite and in a monorepo
    Day,
    /// Choosing a run among 200 suites and 1,000 changes, beside starting one
    Lanes,
    /// Work trees that `submit` at once, beside the same work landed one at a time under a lock
    Fleet(fleet::Args),
    /// Whether `queue --land --watch` levels off over thousands of landings
    Watch(watch::Args),
    /// `status` and the queue's page, with 1,000 and with 100,000 events in the journal
    Status,
    /// A check of `true`, or a warm Cargo build, with and without the sandbox
    Sandbox(sandbox::Args),
    /// A warm run with and without a look-up among 10,000 shared passes
    Passes(passes::Args),
    /// `order` on dirty work trees, beside the same work committed
    Worktrees(worktrees::Args),
}

impl Bench {
    /// Times `binary`, or else a release build of this source.
    pub fn run(self, binary: Option<PathBuf>) -> Result<()> {
        let release_binary = || match binary {
            Some(binary) => Ok(binary.canonicalize()?),
            None => build::binaries(build::RELEASE).map(|folder| folder.join("landgate")),
        };
        match self {
            Self::Order(args) => order::race(&args, &release_binary()?),
            Self::Scale(args) => scale::run(&args, &release_binary()?),
            Self::Old(args) => old::race(&args, &release_binary()?),
            Self::Capped(program) => program.run(),
            Self::Checkout(args) => checkout::race(&args, &release_binary()?),
            Self::Fleet(args) => fleet::run(&args, &release_binary()?),
            Self::Watch(args) => watch::run(&args, &release_binary()?),
            Self::Lanes => lanes::run(&release_binary()?),
            Self::Status => status::run(&release_binary()?),
            Self::Sandbox(args) => sandbox::race(&args, &release_binary()?),
            Self::Passes(args) => passes::race(&args, &release_binary()?),
            Self::Worktrees(args) => worktrees::race(&args, &release_binary()?),
            Self::Day => {
                day::run();
                println!();
                monorepo_day::run();
                Ok(())
            }
        }
    }
}

/// What `work` gives, and the seconds that it took.
fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64()))
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Prints the median of each side beside that of the first. A `round` times every side once, so that
/// other work on the machine slows them alike.
fn compare<const N: usize>(
    sides: [&str; N],
    rounds: u16,
    round: impl FnMut(usize) -> Result<[f64; N]>,
) -> Result<()> {
    let all = (0..WARM_UP_ROUNDS + usize::from(rounds)).map(round).collect::<Result<Vec<_>>>()?;
    let median_of =
        |side: usize| median(all[WARM_UP_ROUNDS..].iter().map(|it| it[side] * 1000.0).collect());
    for (side, name) in sides.iter().enumerate() {
        let time = median_of(side);
        let first = median_of(0);
        println!("{name:26}{time:7.0} ms{:+7.0} ms{:6.2}x", time - first, time / first);
    }
    Ok(())
}

/// The seconds of a `plan-suite` that passes, by a stored pass if `is_reused` and else by a run.
fn passing_run(
    binary: &Path,
    queue: &Queue,
    state: &str,
    args: &[&str],
    is_reused: bool,
) -> Result<f64> {
    let args = [&["plan-suite"], args].concat();
    let (report, seconds) = landgate(binary, &queue.clone, &queue.path(state), &args)?;
    let check = &report["changes"][0]["checks"][0];
    ensure!(check["verdict"] == "pass" && check["cached"] == is_reused, "unexpected: {report}");
    Ok(seconds)
}

/// A command in `folder` on which the user's git config has no say.
fn command(program: impl AsRef<OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CONFIG_NOSYSTEM", "1");
    for who in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{who}_NAME"), "bench")
            .env(format!("GIT_{who}_EMAIL"), "bench@localhost");
    }
    command
}

/// Standard output. Exit 1 is let through, since that is how git reports a conflict.
fn git(folder: &Path, args: &[&str], input: &str) -> Result<String> {
    let mut git = command("git", folder);
    let mut child = git
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut stdin = child.stdin.take().context("git has no standard input")?;
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output()
    })?;
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "git {}: {}",
        args[0],
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The JSON report of a run in `clone`, and its seconds.
fn landgate(
    binary: &Path,
    clone: &Path,
    state: &Path,
    args: &[&str],
) -> Result<(serde_json::Value, f64)> {
    let mut landgate = command(binary, clone);
    let (output, seconds) = timed(|| {
        Ok(landgate.env("LANDGATE_STATE_DIR", state).arg("--json").args(args).output()?)
    })?;
    ensure!(
        matches!(output.status.code(), Some(0 | 3)),
        "landgate failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok((serde_json::from_slice(&output.stdout)?, seconds))
}
