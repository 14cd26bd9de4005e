//! Runs a check's commands in turn, watches their time, memory and disk, and reads their test
//! results.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use super::ending::{StopReason, as_preparation, meaning_of, meaning_of_wait};
use super::env::Environment;
use super::junit::{Junit, Results};
use super::log::Log;
use super::mask::{Masked, Secrets};
use super::quarantine::{FailedRun, with_second_report};
use super::sandbox::{Folders, Sandbox};
use super::shell;
use crate::config::{CheckTable, LocalCheck, Program};
use crate::error::InState;
use crate::model::{CommitId, Measurement, TestRun};
use crate::process::{Cancel, Exit, Job, Marker, MemoryMeter, Role, signals};
use crate::{Result, files};

/// What one run of a check found.
pub struct RunResult {
    pub measurement: Measurement,
    pub tests: Option<TestRun>,
    pub peak_memory_bytes: Option<u64>,
    /// The check passed, but only on a retry.
    pub flaky: bool,
    /// It was given `LANDGATE_CHANGED`, and so may have skipped most of its work.
    pub is_narrowed: bool,
}

/// Where a check runs, and with what.
pub struct RunContext<'a> {
    pub folders: Folders,
    pub confinement: Option<Confinement<'a>>,
    pub marker: &'a Marker,
    pub cancel: &'a Cancel,
    pub environment: &'a Environment,
    pub secrets: &'a Secrets,
    /// This is set only for a check with `history`.
    pub base: Option<CommitId>,
    /// This file lists the changed paths, to which the check may confine itself.
    pub changed: Option<PathBuf>,
}

/// The sandbox that a check runs in.
pub struct Confinement<'a> {
    pub sandbox: &'a Sandbox,
    pub setup_has_network: bool,
}

impl RunContext<'_> {
    pub fn measure(&self, check: &LocalCheck, log: &mut Log) -> Result<RunResult> {
        let mut supervisor = Supervisor::new(self, check, log);
        let mut measurement = supervisor.run_check().in_state(&supervisor.log.path)?;
        self.cancel.check()?;
        let mut tests = None;
        if let (Some(junit), Some(exit)) = (self.junit(check), supervisor.exit_of_run) {
            let read = junit.read(self.secrets, measurement == Measurement::Pass);
            measurement = self.combine_with_tests(measurement, exit, &read, &junit);
            if let Ok(Some(Results { mut run, is_pytest, counted_failures })) = read
                && !matches!(measurement, Measurement::Unmeasured { .. })
            {
                if let Measurement::Fail { reason } = &mut measurement
                    && run.fails_only_in_quarantine()
                {
                    let failed = FailedRun {
                        command: &check.table.run,
                        exit,
                        failures: run.failures.len(),
                        counted_failures,
                        is_pytest,
                        tmp: &self.folders.tmp,
                        output: supervisor.log.unmasked_tail(),
                    };
                    match failed.objection() {
                        Some(why) => *reason += &format!("; `quarantine` does not apply, as {why}"),
                        None => run.is_excusable = true,
                    }
                }
                tests = Some(run);
            }
        }
        if matches!(measurement, Measurement::Fail { .. }) && supervisor.saw_full_disk {
            measurement = Measurement::unmeasured("failed on a full disk", "free some space");
        }
        let flaky =
            measurement == Measurement::Pass && tests.as_ref().is_some_and(|tests| tests.flaky);
        let peak_memory_bytes = supervisor.meter.peak;
        let is_narrowed = self.changed.is_some();
        Ok(RunResult { measurement, tests, peak_memory_bytes, flaky, is_narrowed })
    }

    /// Corrects the meaning of `exit` by what the JUnit files say.
    fn combine_with_tests(
        &self,
        by_exit: Measurement,
        exit: Exit,
        read: &Result<Option<Results>, String>,
        junit: &Junit<'_>,
    ) -> Measurement {
        const PYTEST_FOUND_NO_TEST: Exit = Exit::Exited(5);
        // What has changed may concern no test.
        let may_run_none = self.changed.is_some();
        let Results { run, is_pytest, .. } = match read {
            Ok(Some(results)) => results,
            Ok(None) if may_run_none && by_exit == Measurement::Pass => return by_exit,
            Ok(None) => {
                let cause = format!("it wrote no JUnit file at `{}`", junit.glob.as_str());
                return without_tests(by_exit, &cause);
            }
            Err(cause) => return without_tests(by_exit, cause),
        };
        let failures = run.failures.len();
        match by_exit {
            Measurement::Pass if failures > 0 => {
                Measurement::Fail { reason: "exited 0 with a failure in its JUnit file".to_owned() }
            }
            Measurement::Pass if run.total == 0 && !may_run_none => Measurement::unmeasured(
                "exited 0, but no test ran",
                "look for a filter that matches nothing, or for tests that are all skipped",
            ),
            _ if may_run_none && run.total == 0 && *is_pytest && exit == PYTEST_FOUND_NO_TEST => {
                Measurement::Pass
            }
            // mocha exits with the number of failures, which can look like a signal.
            Measurement::Unmeasured { .. } if exit == Exit::Exited(failures as i32) => {
                Measurement::Fail { reason: format!("exited {failures}") }
            }
            by_exit => by_exit,
        }
    }

    /// Writes what `toolchain` prints to `output`. Returns a measurement only if that fails.
    pub fn ask_toolchain(
        &self,
        toolchain: &Program,
        check: &LocalCheck,
        output: &mut Log,
    ) -> Result<Option<Measurement>> {
        let stop =
            Supervisor::new(self, check, output).run(toolchain, Role::Other, check.timeout());
        let stop = stop.in_state(&output.path)?;
        self.cancel.check()?;
        Ok(as_preparation(meaning_of(stop, check), "toolchain"))
    }

    fn junit<'s>(&'s self, check: &'s LocalCheck) -> Option<Junit<'s>> {
        let glob = check.table.junit.as_ref()?;
        Some(Junit { glob, tree: &self.folders.tree, quarantine: &check.table.quarantine })
    }

    fn start(&self, argv: &[OsString], role: Role) -> io::Result<Job> {
        let Folders { tree, tmp, .. } = &self.folders;
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]);
        self.environment.apply_to(command.current_dir(tree), tree, tmp);
        command.envs(self.base.map(|base| ("LANDGATE_BASE", base.to_string())));
        command.envs(self.changed.as_ref().map(|list| ("LANDGATE_CHANGED", list)));
        match &self.confinement {
            Some(Confinement { sandbox, .. }) => {
                sandbox.start(&command, &self.folders, self.changed.as_deref(), role, self.marker)
            }
            None => Job::start(command, self.marker),
        }
    }
}

/// Corrects the meaning of an exit, where for this `cause` no test is known to have run.
fn without_tests(by_exit: Measurement, cause: &str) -> Measurement {
    match by_exit {
        Measurement::Pass => Measurement::unmeasured(
            format!("exited 0, but {cause}"),
            "have the runner write JUnit XML in UTF-8 to where `junit` (--junit) points",
        ),
        Measurement::Fail { reason } => {
            Measurement::Fail { reason: format!("{reason}, and {cause}") }
        }
        Measurement::Unmeasured { .. } => by_exit,
    }
}

const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// The state of one run of a check, which starts its commands and enforces their limits. Its
/// methods fail only if the log cannot be written.
struct Supervisor<'a> {
    log: &'a mut Log,
    meter: MemoryMeter,
    /// The disk was full at some poll. It may not be later, since a compiler removes partial
    /// output.
    saw_full_disk: bool,
    context: &'a RunContext<'a>,
    check: &'a LocalCheck,
    service: Option<Service>,
    /// This is set if `run` was started, and ended by itself.
    exit_of_run: Option<Exit>,
}

/// The check's `service`, while it runs.
struct Service {
    job: Job,
    /// This is masked apart from the check's output, or each could split a secret in the other.
    output: Masked<Vec<u8>>,
}

impl<'a> Supervisor<'a> {
    fn new(context: &'a RunContext<'a>, check: &'a LocalCheck, log: &'a mut Log) -> Self {
        let meter = MemoryMeter::new(context.marker);
        Self { log, meter, saw_full_disk: false, context, check, service: None, exit_of_run: None }
    }

    /// Runs `setup`, and then `run` beside its service. However that ends, nothing is left running.
    fn run_check(&mut self) -> io::Result<Measurement> {
        let check = self.check;
        let start = Instant::now();
        if let Some(setup) = &check.table.setup {
            self.log.write_line("setup")?;
            let has_network = self.context.confinement.iter().all(|it| it.setup_has_network);
            let role = if has_network { Role::Download } else { Role::Other };
            let stop = self.run(setup, role, check.timeout())?;
            if let Some(unmeasured) = as_preparation(meaning_of(stop, check), "setup") {
                return Ok(unmeasured);
            }
            self.log.write_line("run")?;
        }
        if let Some(junit) = self.context.junit(check)
            && let Err(cause) = junit.set_old_files_aside(&check.table.warm)
        {
            let reason = format!("could not set old JUnit files aside: {cause}");
            return Ok(Measurement::unmeasured(reason, "make `junit` match fewer paths"));
        }
        let left = check.timeout().saturating_sub(start.elapsed());
        if let Some(service) = &check.table.service {
            let output = self.log.sink.with_same_secrets(Vec::new());
            match self.start(service, Role::Service) {
                Ok(job) => self.service = Some(Service { job, output }),
                Err(stop) => return Ok(meaning_of(stop, check)),
            }
        }
        let measurement = self.run_when_ready(left);
        if let Some(Service { job, mut output }) = self.service.take() {
            job.end(Some(self.context.marker), &mut output)?;
            self.log.sink.inner.write_all(&output.finish()?)?;
        }
        measurement
    }

    fn run_when_ready(&mut self, limit: Duration) -> io::Result<Measurement> {
        let check = self.check;
        if let Some(ready) = &check.table.ready {
            let start = Instant::now();
            let stop = self.wait_until(ready, check.ready_timeout())?;
            let state = if stop.is_none() { "ready" } else { "not ready" };
            self.log.write_line(&format!("{state} after {:.1}s", start.elapsed().as_secs_f64()))?;
            if let Some(stop) = stop {
                return Ok(meaning_of_wait(stop, check));
            }
        }
        let CheckTable { run, quarantine, .. } = &check.table;
        let extended = if quarantine.is_empty() { None } else { with_second_report(run) };
        let stop = self.run(extended.as_ref().unwrap_or(run), Role::Other, limit)?;
        if let StopReason::Ended(exit) = stop {
            self.exit_of_run = Some(exit);
        }
        Ok(meaning_of(stop, check))
    }

    fn run(&mut self, program: &Program, role: Role, limit: Duration) -> io::Result<StopReason> {
        let mut job = match self.start(program, role) {
            Ok(job) => job,
            Err(stop) => return Ok(stop),
        };
        let stop = self.wait(Some(&mut job), limit);
        self.meter.exclude(&job);
        // The service has the marker too. What is spared here ends with it.
        job.end(self.service.is_none().then_some(self.context.marker), self.log)?;
        stop
    }

    /// Runs `probe` until it exits 0, and returns `None` if it did.
    fn wait_until(&mut self, probe: &Program, limit: Duration) -> io::Result<Option<StopReason>> {
        let start = Instant::now();
        while let Some(left) = limit.checked_sub(start.elapsed()) {
            match self.run(probe, Role::Other, left)? {
                StopReason::Ended(Exit::Exited(0)) => return Ok(None),
                StopReason::Ended(_) => {}
                stop => return Ok(Some(stop)),
            }
            let pause = (start.elapsed() / 4).clamp(signals::TICK, MAX_PROBE_INTERVAL);
            match self.wait(None, pause)? {
                StopReason::TimedOut => {}
                stop => return Ok(Some(stop)),
            }
        }
        Ok(Some(StopReason::TimedOut))
    }

    fn start(&mut self, program: &Program, role: Role) -> Result<Job, StopReason> {
        let argv = shell::command_line(program).ok_or(StopReason::NoBash)?;
        let beside = self.service.as_ref().and_then(|it| it.job.start_beside(&argv));
        match beside.unwrap_or_else(|| self.context.start(&argv, role)) {
            Ok(job) => {
                self.meter.include(&job);
                Ok(job)
            }
            Err(cause) => {
                Err(StopReason::NotStarted { program: argv[0].to_string_lossy().into(), cause })
            }
        }
    }

    fn wait(&mut self, mut job: Option<&mut Job>, limit: Duration) -> io::Result<StopReason> {
        let start = Instant::now();
        loop {
            let end = job.as_mut().map_or(Ok(None), |job| job.ended())?;
            let Folders { tree, tmp, .. } = &self.context.folders;
            self.saw_full_disk |= files::is_nearly_full(tree) || files::is_nearly_full(tmp);
            // The service is polled after the job, so that a result counts only if it outlived the
            // job.
            if let Some(end) = self.poll_service()? {
                return Ok(StopReason::ServiceDied(end));
            } else if let Some(end) = end {
                return Ok(StopReason::Ended(end));
            } else if self.context.cancel.check().is_err() {
                return Ok(StopReason::Cancelled);
            } else if start.elapsed() >= limit {
                return Ok(StopReason::TimedOut);
            }
            self.meter.sample();
            if self.check.table.memory.is_some_and(|limit| self.meter.peak > Some(limit.0)) {
                return Ok(StopReason::OutOfMemory);
            }
            match &mut job {
                Some(job) => job.copy_output(self.log)?,
                None => std::thread::sleep(signals::TICK),
            }
        }
    }

    fn poll_service(&mut self) -> io::Result<Option<Exit>> {
        let Some(Service { job, output }) = &mut self.service else { return Ok(None) };
        job.drain(output)?;
        self.log.sink.inner.write_all(&std::mem::take(&mut output.inner))?;
        job.ended()
    }
}
