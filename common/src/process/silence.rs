//! Tells a helper program that hangs from one that is only slow.
//!
//! git prints nothing during most of a transfer, and its own `http.lowSpeedTime` covers neither ssh nor
//! a local remote. So the program and its descendants are watched: one of them must move data or compute.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use super::marker::self_and_ancestors;
use crate::{Error, Result};

pub const VARIABLE: &str = "LANDGATE_NETWORK_TIMEOUT";
const DEFAULT_LIMIT: Duration = Duration::from_secs(60);

/// The processes are looked at this often within the limit, which a call of usual length never notices.
const SAMPLES: u32 = 4;

/// A program that polls an idle connection uses the processor too, but for less than this share of the time.
const BUSY_SHARE: f64 = 0.05;

/// A remote that is busy or stuck in a hook sends a few bytes now and then, to keep the connection open.
/// Less than this is no progress, and is borne with for only `PATIENCE` times the limit.
const MIN_BYTES_PER_SECOND: f64 = 16.0;
const PATIENCE: u32 = 10;

static LIMIT: OnceLock<Duration> = OnceLock::new();

/// Reads the limit from the environment. Call it once, before any helper is started.
pub fn read_limit() -> Result<()> {
    let text = std::env::var_os(VARIABLE).unwrap_or_default();
    let text = text.to_string_lossy();
    if text.trim().is_empty() {
        return Ok(());
    }
    match humantime::parse_duration(text.trim()) {
        Ok(limit) if !limit.is_zero() => {
            LIMIT.get_or_init(|| limit);
            Ok(())
        }
        _ => Err(Error::usage(
            format!("{VARIABLE} is `{text}`, which is not a time limit"),
            "set it to a time such as 90s or 5m, or unset it",
        )),
    }
}

/// Returns how long a helper or a forge may be silent.
pub fn limit() -> Duration {
    LIMIT.get().copied().unwrap_or(DEFAULT_LIMIT)
}

/// A watch on one helper and its descendants.
pub(super) struct Silence {
    helper: Pid,
    since_sample: Duration,
    idle_samples: u32,
    samples_without_progress: u32,
    last: BTreeMap<Pid, Work>,
}

/// What one process has done since it began.
#[derive(Clone, Copy)]
struct Work {
    bytes: u64,
    processor_time: Duration,
}

impl Silence {
    pub fn of(helper: u32) -> Self {
        let helper = Pid::from_u32(helper);
        Self {
            helper,
            since_sample: Duration::ZERO,
            idle_samples: 0,
            samples_without_progress: 0,
            last: BTreeMap::new(),
        }
    }

    /// Notes that the helper has printed something.
    pub fn end(&mut self) {
        self.since_sample = Duration::ZERO;
        self.idle_samples = 0;
        self.samples_without_progress = 0;
    }

    /// Notes that it has printed nothing for `time`, and tells whether it has now been idle for too long.
    /// The clock is not asked, since that also runs while landgate is suspended.
    pub fn is_too_long_after(&mut self, time: Duration) -> bool {
        self.since_sample += time;
        if self.since_sample < limit() / SAMPLES {
            return false;
        }
        let period = std::mem::take(&mut self.since_sample);
        let now = self.sample();
        self.idle_samples += 1;
        self.samples_without_progress += 1;
        for (pid, work) in &now {
            let Some(before) = self.last.get(pid) else {
                self.idle_samples = 0;
                continue;
            };
            let bytes = work.bytes.abs_diff(before.bytes);
            if work.processor_time > before.processor_time + period.mul_f64(BUSY_SHARE)
                || bytes as f64 >= period.as_secs_f64() * MIN_BYTES_PER_SECOND
            {
                self.end();
            } else if bytes > 0 {
                self.idle_samples = 0;
            }
        }
        self.last = now;
        self.idle_samples >= SAMPLES || self.samples_without_progress >= SAMPLES * PATIENCE
    }

    /// Ends the descendants of a helper that has just been found idle. git would leave an idle ssh behind.
    pub fn end_descendants(&self) {
        for pid in self.last.keys().filter(|pid| **pid != self.helper) {
            // An error means that it has ended meanwhile.
            _ = kill(nix::unistd::Pid::from_raw(pid.as_u32().cast_signed()), Signal::SIGTERM);
        }
    }

    fn sample(&self) -> BTreeMap<Pid, Work> {
        let mut system = System::new();
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_disk_usage();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let mut family = BTreeMap::new();
        for (pid, process) in system.processes() {
            if self_and_ancestors(process, &system).any(|it| it.pid() == self.helper) {
                family.insert(*pid, Work::of(process));
            }
        }
        family
    }
}

impl Work {
    fn of(process: &Process) -> Self {
        let disk = process.disk_usage();
        // Linux also counts what passes through pipes and sockets.
        let counts =
            std::fs::read_to_string(format!("/proc/{}/io", process.pid())).unwrap_or_default();
        let passed =
            counts.lines().filter_map(|line| line.split_once("char: ")?.1.parse::<u64>().ok());
        Self {
            bytes: disk.total_read_bytes + disk.total_written_bytes + passed.sum::<u64>(),
            processor_time: Duration::from_millis(process.accumulated_cpu_time()),
        }
    }
}
