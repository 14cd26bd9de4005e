//! Decides whether the way a command ended is a pass, a failure or no measurement at all.

use std::io;

use bytesize::ByteSize;
use humantime::format_duration;
use nix::sys::signal::Signal;

use super::sandbox;
use crate::config::LocalCheck;
use crate::model::Measurement;
use crate::process::Exit;

/// Why a command is over.
pub(super) enum StopReason {
    Ended(Exit),
    NotStarted { program: String, cause: io::Error },
    NoBash,
    TimedOut,
    OutOfMemory,
    ServiceDied(Exit),
    Cancelled,
}

/// These signals come from outside, or from a limit. They say nothing about the tree.
const OUTSIDE_SIGNALS: [Signal; 4] =
    [Signal::SIGKILL, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];

const CANNOT_RUN: &str = "read the log; a script needs its executable bit";
const NOT_FOUND: &str = "read the log; install the command, or mend PATH";

/// Tells whether `remedy` is the one for a `setup` that ran and failed.
pub fn is_remedy_of_failed_setup(remedy: &str) -> bool {
    remedy == mend("setup")
}

/// Tells whether `remedy` knows so little of the cause that a hint may be added.
pub fn is_generic_remedy(remedy: &str) -> bool {
    [CANNOT_RUN, NOT_FOUND].contains(&remedy) || is_remedy_of_failed_setup(remedy)
}

fn mend(key: &str) -> String {
    format!("read the log, and mend `{key}`, which ends at the first command that fails")
}

/// Reads the end of a command that only prepares the check, such as `setup`. However that goes
/// wrong, the tree is unmeasured. It returns `None` if the command worked.
pub(super) fn as_preparation(measurement: Measurement, key: &str) -> Option<Measurement> {
    let (reason, remedy) = match measurement {
        Measurement::Pass => return None,
        Measurement::Fail { reason } => (reason, mend(key)),
        Measurement::Unmeasured { reason, remedy } => (reason, remedy),
    };
    Some(Measurement::unmeasured(format!("`{key}` {reason}"), remedy))
}

pub(super) fn meaning_of(stop: StopReason, check: &LocalCheck) -> Measurement {
    match stop {
        StopReason::Ended(end) => meaning_of_end(end),
        StopReason::NotStarted { program, cause } => Measurement::unmeasured(
            format!("could not start `{program}`: {cause}"),
            "install it, or mend PATH; a command after `--` runs without a shell, so do not quote it whole",
        ),
        StopReason::NoBash => Measurement::unmeasured(
            "could not start: bash is neither in /bin nor on PATH",
            "install bash, which runs the policy's commands",
        ),
        StopReason::TimedOut => Measurement::unmeasured(
            format!("timed out after {}", format_duration(check.timeout())),
            "read the log for a hang, or raise `timeout` (--timeout for a command)",
        ),
        StopReason::OutOfMemory => {
            let limit = ByteSize(check.table.memory.map_or(0, |limit| limit.0));
            Measurement::unmeasured(
                format!("went past its memory limit of {limit}"),
                "look for a leak, run fewer tests at once, or raise `memory`",
            )
        }
        StopReason::ServiceDied(end) => service_died(end, "while the check ran"),
        StopReason::Cancelled => killed(Signal::SIGINT),
    }
}

/// Reads the end of a wait for `ready` that did not succeed.
pub(super) fn meaning_of_wait(stop: StopReason, check: &LocalCheck) -> Measurement {
    match stop {
        StopReason::TimedOut => Measurement::unmeasured(
            format!("was not ready within {}", format_duration(check.ready_timeout())),
            "read the log; mend `service` or `ready`, or raise `ready_timeout`",
        ),
        StopReason::ServiceDied(end) => service_died(end, "before it was ready"),
        stop => meaning_of(stop, check),
    }
}

fn service_died(end: Exit, when: &str) -> Measurement {
    if end == Exit::NoSandbox {
        return sandbox::not_made();
    }
    Measurement::unmeasured(
        format!("the service died {when}: it {}", describe(end)),
        "read the log; `service` must stay in the foreground until it is stopped",
    )
}

fn describe(end: Exit) -> String {
    match end {
        Exit::Exited(code) if code == 128 + Signal::SIGPIPE as i32 => {
            format!("exited {code}: a pipeline was cut short, as by `head` or `grep -q`")
        }
        Exit::Exited(code) => format!("exited {code}"),
        Exit::NoSandbox => "never ran".to_owned(),
        Exit::Signalled(number) => Signal::try_from(number)
            .map_or(format!("died of signal {number}"), |signal| format!("died of {signal}")),
    }
}

fn killed(signal: Signal) -> Measurement {
    Measurement::unmeasured(
        format!("was ended by {signal}"),
        "run it again, and see whether memory ran out",
    )
}

fn meaning_of_end(end: Exit) -> Measurement {
    let unless_from_outside = |number: i32| {
        let signal = OUTSIDE_SIGNALS.into_iter().find(|&signal| signal as i32 == number);
        signal.map_or(Measurement::Fail { reason: describe(end) }, killed)
    };
    match end {
        Exit::Exited(0) => Measurement::Pass,
        Exit::NoSandbox => sandbox::not_made(),
        Exit::Exited(125) => {
            Measurement::unmeasured("exited 125: it cannot judge this tree", "read the log")
        }
        Exit::Exited(126) => {
            Measurement::unmeasured("exited 126: a command cannot be run", CANNOT_RUN)
        }
        Exit::Exited(127) => {
            Measurement::unmeasured("exited 127: a command was not found", NOT_FOUND)
        }
        // A shell reports its child's signal as 128 and the number.
        Exit::Exited(code) => unless_from_outside(code - 128),
        Exit::Signalled(number) => unless_from_outside(number),
    }
}
