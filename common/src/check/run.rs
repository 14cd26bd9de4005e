//! Runs a check's commands, and says what their end means.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::env::Environment;
use super::log::Log;
use crate::Result;
use crate::config::{Check, Program};
use crate::error::InState;
use crate::model::ids::CommitId;
use crate::process::{End, Job, Marker, cancel};

/// These come from outside, or from a limit. They say nothing about the tree.
const OUTSIDE_SIGNALS: [Signal; 4] =
    [Signal::SIGKILL, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];

/// With less than this free, a failure is put down to the disk.
const NEARLY_FULL_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Measurement {
    Pass,
    Fail { reason: String },
    Unmeasured { reason: String, remedy: String },
}

impl Measurement {
    pub fn unmeasured(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unmeasured { reason: reason.into(), remedy: remedy.into() }
    }

    /// For a command that only prepares the way: however it goes wrong, the tree was not judged.
    fn as_preparation(&self, key: &str) -> Option<Self> {
        match self {
            Self::Pass => None,
            Self::Fail { reason } => Some(Self::unmeasured(
                format!("`{key}` {reason}"),
                format!("read the log, and mend `{key}`"),
            )),
            Self::Unmeasured { reason, remedy } => {
                Some(Self::unmeasured(format!("`{key}` {reason}"), remedy))
            }
        }
    }
}

/// Where a check runs, and with what.
pub struct Site<'a> {
    pub tree: PathBuf,
    pub tmp: PathBuf,
    pub marker: &'a Marker,
    pub environment: &'a Environment,
    /// For a check with `history`.
    pub base: Option<CommitId>,
}

impl Site<'_> {
    pub fn measure(&self, check: &Check, log: &mut Log) -> Result<Measurement> {
        let start = Instant::now();
        if let Some(setup) = &check.table.setup {
            log.remark("setup")?;
            if let Some(unmeasured) =
                self.run(setup, check, start, &mut log.sink, &log.path)?.as_preparation("setup")
            {
                return Ok(unmeasured);
            }
            log.remark("run")?;
        }
        let measurement = self.run(&check.table.run, check, start, &mut log.sink, &log.path)?;
        if matches!(measurement, Measurement::Fail { .. }) && is_nearly_full(&self.tree) {
            return Ok(Measurement::unmeasured("failed on a full disk", "free some space"));
        }
        Ok(measurement)
    }

    /// Writes what `toolchain` prints to `output`. `Some` if it could not be asked.
    pub fn ask_toolchain(
        &self,
        toolchain: &Program,
        check: &Check,
        output: &mut Log,
    ) -> Result<Option<Measurement>> {
        Ok(self
            .run(toolchain, check, Instant::now(), &mut output.sink, &output.path)?
            .as_preparation("toolchain"))
    }

    fn run(
        &self,
        program: &Program,
        check: &Check,
        start: Instant,
        sink: &mut dyn Write,
        log: &Path,
    ) -> Result<Measurement> {
        let command = self.command(program);
        let name = command.get_program().to_string_lossy().into_owned();
        let job = match Job::start(command, self.marker) {
            Ok(job) => job,
            Err(cause) => {
                let remedy = "install it, or mend PATH; a command after `--` runs without a shell";
                return Ok(Measurement::unmeasured(
                    format!("could not start `{name}`: {cause}"),
                    remedy,
                ));
            }
        };
        let end =
            job.finish(check.timeout().saturating_sub(start.elapsed()), sink).in_state(log)?;
        cancel::check()?;
        Ok(meaning_of(end, check.timeout()))
    }

    fn command(&self, program: &Program) -> Command {
        let mut command;
        match program {
            Program::Shell(script) => {
                command = Command::new("/bin/sh");
                command.arg("-c").arg(script);
            }
            Program::Direct { program, arguments } => {
                command = Command::new(program);
                command.args(arguments);
            }
        }
        self.environment.apply_to(command.current_dir(&self.tree), &self.tree, &self.tmp);
        command.envs(self.base.map(|base| ("LANDGATE_BASE", base.to_string())));
        command
    }
}

fn meaning_of(end: End, timeout: Duration) -> Measurement {
    let from_outside =
        |number: i32| OUTSIDE_SIGNALS.into_iter().find(|&signal| signal as i32 == number);
    let killed = |signal: Signal| {
        Measurement::unmeasured(
            format!("was ended by {signal}"),
            "run it again, and see whether memory ran out",
        )
    };
    match end {
        End::Exited(0) => Measurement::Pass,
        End::Exited(125) => {
            Measurement::unmeasured("exited 125: it cannot judge this tree", "read the log")
        }
        End::Exited(126) => Measurement::unmeasured(
            "exited 126: a command cannot be run",
            "read the log; a script needs its executable bit",
        ),
        End::Exited(127) => Measurement::unmeasured(
            "exited 127: a command was not found",
            "read the log; install the command, or mend PATH",
        ),
        // A shell reports its child's signal as 128 and the number.
        End::Exited(code) => from_outside(code - 128)
            .map_or(Measurement::Fail { reason: format!("exited {code}") }, killed),
        End::Signalled(number) => from_outside(number).map_or_else(
            || {
                let name = Signal::try_from(number)
                    .map_or(format!("signal {number}"), |signal| signal.to_string());
                Measurement::Fail { reason: format!("died of {name}") }
            },
            killed,
        ),
        End::TimedOut => Measurement::unmeasured(
            format!("timed out after {}", humantime::format_duration(timeout)),
            "read the log for a hang, or raise `timeout` (--timeout for a command)",
        ),
        End::Cancelled => killed(Signal::SIGINT),
    }
}

fn is_nearly_full(folder: &Path) -> bool {
    nix::sys::statvfs::statvfs(folder).is_ok_and(|disk| {
        u128::from(disk.blocks_available()) * u128::from(disk.fragment_size())
            < NEARLY_FULL_BYTES.into()
    })
}
