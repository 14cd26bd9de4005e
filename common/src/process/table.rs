//! What the system tells of processes that are not our children.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use nix::unistd::{Pid, getpgid};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// Every process, as it is now.
pub(super) fn with_environments() -> System {
    let mut system = System::new();
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    system
}

pub(super) fn id_of(process: &Process) -> Pid {
    Pid::from_raw(process.pid().as_u32().cast_signed())
}

/// `None` once it has gone.
pub(super) fn group_of(process: &Process) -> Option<Pid> {
    getpgid(Some(id_of(process))).ok()
}

pub(super) fn has_variable(process: &Process, name: &str, value: &OsStr) -> bool {
    let variable = [name.as_bytes(), b"=", value.as_bytes()].concat();
    process.environ().iter().any(|entry| entry.as_bytes() == variable)
}
