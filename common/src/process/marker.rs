//! Marks child processes with an environment variable, so that they can be found and ended later,
//! even by another run. Checks are marked with their slot, and helpers such as git with their run.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid, getpgrp};
use parking_lot::Mutex;
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::signals;

const SLOT_VARIABLE: &str = "LANDGATE_SLOT";
const CHECK_GRACE: Duration = Duration::from_secs(5);

/// A variable that a check's processes inherit. A daemon leaves its process group but keeps this,
/// and unlike a process id it cannot pass to a stranger once landgate has been killed.
#[derive(Clone, Debug)]
pub struct Marker(OsString);

impl Marker {
    /// Whoever holds `slot` owns every process with this marker.
    pub fn of(slot: &Path) -> Self {
        Self(slot.into())
    }

    /// Marks the command and gives it a process group of its own.
    pub fn apply_to(&self, command: &mut Command) {
        command.env(SLOT_VARIABLE, &self.0).process_group(0);
    }

    pub(super) fn is_on(&self, process: &Process) -> bool {
        has_variable(process, SLOT_VARIABLE, &self.0)
    }

    /// Ends what a dead run left behind.
    pub fn end_all(&self) {
        end_groups(Some(self), None, || std::thread::sleep(signals::TICK));
    }
}

/// Ends `groups`, and the process group of each process that has `marker`. It sends TERM, and KILL
/// after the grace period. `wait` is called between polls.
pub(super) fn end_groups(
    marker: Option<&Marker>,
    groups: impl IntoIterator<Item = Pid>,
    mut wait: impl FnMut(),
) {
    let start = Instant::now();
    let mut groups = HashSet::from_iter(groups);
    let mut terminated = HashSet::new();
    // A process in uninterruptible sleep outlasts even KILL.
    while start.elapsed() < 2 * CHECK_GRACE {
        update_groups(&mut groups, marker);
        if groups.is_empty() {
            return;
        }
        // An error means that the group has emptied meanwhile.
        for &group in &groups {
            if start.elapsed() >= CHECK_GRACE || signals::is_repeated() {
                _ = killpg(group, Signal::SIGKILL);
            } else if terminated.insert(group) {
                _ = killpg(group, Signal::SIGTERM);
            }
        }
        wait();
    }
}

/// Adds the groups that marked processes have moved to, and drops those that have emptied.
fn update_groups(groups: &mut HashSet<Pid>, marker: Option<&Marker>) {
    let mut living = HashSet::new();
    for process in list_processes().processes().values() {
        // Group 0 is the kernel's, and to `killpg` it means our own.
        let is_foreign = |group: &Pid| group.as_raw() > 1 && *group != getpgrp();
        let Some(group) = group_of(process).filter(is_foreign) else { continue };
        if process.status() != ProcessStatus::Zombie {
            if marker.is_some_and(|marker| marker.is_on(process)) {
                groups.insert(group);
            }
            living.insert(group);
        }
    }
    groups.retain(|group| living.contains(group));
}

const RUN_VARIABLE: &str = "LANDGATE_RUN";
const HELPER_GRACE: Duration = Duration::from_secs(1);

static OWNER: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Makes all later helpers belong to the run that has `workspace`.
pub fn set_helper_owner(workspace: &Path) {
    *OWNER.lock() = Some(workspace.to_owned());
}

pub(super) fn mark_helper(command: &mut Command) {
    let owner = OWNER.lock();
    command
        .envs(owner.as_deref().map(|workspace| (RUN_VARIABLE, helper_mark(workspace, getpgrp()))));
}

/// Ends the helpers of the dead run that had `workspace`, or a git that went on fetching would
/// write its refs after the sweep. They are ended one by one, since their group is that run's
/// caller's.
pub fn end_orphans(workspace: &Path) {
    let start = Instant::now();
    let mut was_quiet = false;
    while start.elapsed() < 2 * HELPER_GRACE {
        let orphans = find_orphans(workspace);
        // Two polls must find none, since a process shows no environment during `exec`.
        if std::mem::replace(&mut was_quiet, orphans.is_empty()) && was_quiet {
            return;
        }
        // TERM comes first, which lets git remove its lock files.
        let signal = if start.elapsed() < HELPER_GRACE { Signal::SIGTERM } else { Signal::SIGKILL };
        for orphan in orphans {
            _ = kill(orphan, signal);
        }
        std::thread::sleep(signals::TICK);
    }
}

/// The mark names the group, so it no longer fits a daemon that left it, such as ssh's control
/// master.
fn helper_mark(workspace: &Path, group: Pid) -> OsString {
    let mut mark = OsString::from(format!("{group}:"));
    mark.push(workspace);
    mark
}

fn find_orphans(workspace: &Path) -> Vec<Pid> {
    let system = list_processes();
    let marked = system.processes().values().filter_map(|process| {
        let mark = helper_mark(workspace, group_of(process)?);
        has_variable(process, RUN_VARIABLE, &mark).then(|| id_of(process))
    });
    marked.collect()
}

/// Lists every process, with its environment.
fn list_processes() -> System {
    let mut system = System::new();
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    system
}

fn id_of(process: &Process) -> Pid {
    Pid::from_raw(process.pid().as_u32().cast_signed())
}

/// Lists `process`, its parent, and so on. The walk is bounded, since ids that were reused while the list
/// was read can form a cycle.
pub(super) fn self_and_ancestors<'s>(
    process: &'s Process,
    system: &'s System,
) -> impl Iterator<Item = &'s Process> {
    let line = std::iter::successors(Some(process), |it| system.process(it.parent()?));
    line.take(system.processes().len())
}

/// Returns `None` once the process has gone.
pub(super) fn group_of(process: &Process) -> Option<Pid> {
    getpgid(Some(id_of(process))).ok()
}

fn has_variable(process: &Process, name: &str, value: &OsStr) -> bool {
    let variable = [name.as_bytes(), b"=", value.as_bytes()].concat();
    process.environ().iter().any(|entry| entry.as_bytes() == variable)
}
