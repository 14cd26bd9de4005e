//! Whether a queue that watches all day levels off: in memory, open files, its state folder, its journal and time.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::queue::{Queue, Shape};
use super::{command, timed};

const POLICY: &str =
    "[queue]\nbranches = 'land/*'\ndelete_branches = true\n[suite.tests]\nrun = 'true'\n";
const FILES: usize = 300;
const ROWS: usize = 6;
/// The watcher is measured after every so many landings, and each row shows the highest.
const SAMPLE_EVERY: usize = 25;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 3_000)]
    landings: usize,
}

/// What the watcher holds at one moment.
#[derive(Clone, Copy, Default)]
struct Usage {
    memory_kib: u64,
    open_files: usize,
    state_kib: u64,
    journal_kib: u64,
}

pub fn run(args: &Args, binary: &Path) -> Result<()> {
    let queue = Queue::generate(0, FILES, Shape::Apart)?;
    queue.commit_on_main("refs/heads/main", "landgate.toml", POLICY)?;
    let mut watcher = command(binary, &queue.clone)
        .env("LANDGATE_STATE_DIR", queue.path("state"))
        .args(["queue", "--land", "--watch", "--every", "20ms"])
        .stdout(Stdio::piped())
        .spawn()?;
    let fed = feed(&queue, &mut watcher, args.landings);
    kill(Pid::from_raw(watcher.id().cast_signed()), Signal::SIGTERM)?;
    watcher.wait()?;
    fed
}

/// Offers one change at a time, each as soon as the last has landed.
fn feed(queue: &Queue, watcher: &mut Child, landings: usize) -> Result<()> {
    let pid = watcher.id();
    let mut events = BufReader::new(watcher.stdout.as_mut().context("no output")?).lines();
    let mut land = |number: usize| {
        let branch = format!("refs/heads/land/{number}");
        let file = format!("f{}", number % FILES);
        queue.commit_on_main(&branch, &file, &branch)?;
        timed(|| {
            for event in &mut events {
                if event?.split_whitespace().any(|word| word == "landed") {
                    return Ok(());
                }
            }
            bail!("the watcher has ended")
        })
    };

    println!("landings  memory  open files  state folder  journal  each landing");
    let per_row = landings.div_ceil(ROWS);
    for row in 0..ROWS {
        let mut peak = Usage::default();
        let mut seconds = 0.0;
        for number in row * per_row..(row + 1) * per_row {
            seconds += land(number)?.1;
            if number % SAMPLE_EVERY == 0 {
                peak = peak.max(Usage::of(pid, &queue.path("state"))?);
            }
        }
        println!(
            "{:8}{:5} MB{:12}{:11.1} MB{:6.1} MB{:11.0} ms",
            (row + 1) * per_row,
            peak.memory_kib / 1024,
            peak.open_files,
            peak.state_kib as f64 / 1024.0,
            peak.journal_kib as f64 / 1024.0,
            seconds * 1000.0 / per_row as f64,
        );
    }
    Ok(())
}

impl Usage {
    /// Reads `/proc`, so it needs Linux.
    fn of(pid: u32, state: &Path) -> Result<Self> {
        let first_number = |text: &str| text.split_whitespace().next()?.parse().ok();
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        let kib_in = |folder: &Path| -> Result<u64> {
            let on_disk = command("du", folder).arg("-sk").output()?.stdout;
            first_number(str::from_utf8(&on_disk)?).context("no answer from du")
        };
        let of_repository = fs::read_dir(state)?.next().context("no state")??.path();
        Ok(Self {
            memory_kib: resident.and_then(first_number).context("no resident size")?,
            open_files: fs::read_dir(format!("/proc/{pid}/fd"))?.count(),
            state_kib: kib_in(state)?,
            journal_kib: kib_in(&of_repository.join("journal"))?,
        })
    }

    fn max(self, other: Self) -> Self {
        Self {
            memory_kib: self.memory_kib.max(other.memory_kib),
            open_files: self.open_files.max(other.open_files),
            state_kib: self.state_kib.max(other.state_kib),
            journal_kib: self.journal_kib.max(other.journal_kib),
        }
    }
}
