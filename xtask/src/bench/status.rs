//! Whether `status` and the queue's page stay fast as the journal grows.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use landgate_common::model::{
    ChangeName, ChangeStatus, CheckResult, CommitId, EventKind, Measurement, PassedStep,
    QueueEntry, QueueEvent, RunReason, RunSummary, WaitReason,
};
use landgate_common::retry::unix_millis;
use landgate_common::store::State;
use serde_json::Value;

use super::queue::{Queue, Shape};
use super::{command, median, timed};

const POLICY: &str = "[queue]\nbranches = 'land/*'\n[suite.tests]\nrun = 'true'\n";
/// A reader's time depends on how full the journal's last file is, so each size is tried at several.
const SIZES: [usize; 8] = [1_000, 1_300, 1_600, 1_900, 100_000, 100_300, 100_600, 100_900];
const ROUNDS: usize = 21;

pub fn run(binary: &Path) -> Result<()> {
    let queue = Queue::generate(0, 10, Shape::Apart)?;
    queue.commit_on_main("refs/heads/main", "landgate.toml", POLICY)?;
    let landgate = || {
        let mut command = command(binary, &queue.clone);
        command.env("LANDGATE_STATE_DIR", queue.path("state"));
        command
    };
    let status = || -> Result<Value> {
        Ok(serde_json::from_slice(&landgate().args(["status", "--json"]).output()?.stdout)?)
    };
    let arguments = ["queue", "--land", "--watch", "--every", "1h", "--serve", "127.0.0.1:0"];
    let watcher = landgate().args(arguments).stdout(Stdio::null()).spawn()?;
    let _watcher = scopeguard::guard(watcher, |mut it| _ = it.kill().and_then(|()| it.wait()));
    for _ in 0..100 {
        if status()?["url"].is_string() {
            break;
        }
        thread::sleep(Duration::from_millis(100));
    }
    let report = status()?;
    let url = report["url"].as_str().context("the watcher serves no page")?;
    let commit: CommitId = serde_json::from_value(report["queues"][0]["commit"].clone())?;

    let folder = std::fs::read_dir(queue.path("state"))?.next().context("no state")??.path();
    let mut journal = State::at(folder).journal("refs/remotes/origin/main");
    let records = journal.replay()?;
    let mut written = 0;
    println!("  events    status      page");
    for size in SIZES {
        while written < size {
            let events = landing(written, commit)?;
            journal.append(&events, &records)?;
            written += events.len();
        }
        println!("{size:8}{:7.1} ms{:7.1} ms", median_time(status)?, median_time(|| get(url))?);
    }
    Ok(())
}

/// The events of one change that lands by itself.
fn landing(number: usize, commit: CommitId) -> Result<Vec<QueueEvent>> {
    let change = &ChangeName::parse(&format!("origin/land/{number}"))?.at(commit);
    let run = RunSummary { changes: vec![change.id.clone()], reason: RunReason::Land, suite: None };
    let checks = vec![CheckResult::new("tests", Measurement::Pass, None)];
    let tree = "1".repeat(40).parse().ok().context("no id")?;
    let step = PassedStep::new(tree, false, checks.clone());
    let kinds = [
        EventKind::Decided(QueueEntry::waits(change, WaitReason::InLine)),
        EventKind::RunStarted(run.clone()),
        EventKind::RunEnded { run, seconds: 1.0, checks },
        EventKind::BaseMoved { commit },
        EventKind::BasePassed { commit },
        EventKind::Decided(QueueEntry::new(change, ChangeStatus::Landed { commit, step })),
    ];
    Ok(kinds.map(|kind| QueueEvent { time: unix_millis(), kind }).to_vec())
}

fn get(url: &str) -> Result<()> {
    let (host, path) = url.trim_start_matches("http://").split_once('/').context("no path")?;
    let mut stream = TcpStream::connect(host)?;
    stream.write_all(format!("GET /{path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut page = String::new();
    stream.read_to_string(&mut page)?;
    ensure!(page.contains("Time in line"), "the page shows no landing");
    Ok(())
}

/// The median time of `work`, in milliseconds.
fn median_time<T>(work: impl Fn() -> Result<T>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        times.push(timed(&work)?.1 * 1000.0);
    }
    Ok(median(times))
}
