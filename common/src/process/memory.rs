//! Measures how much memory a check's processes hold together.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use nix::unistd::Pid as Group;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::job::Job;
use super::marker::{Marker, group_of, self_and_ancestors};
use super::signals;

const MAX_INTERVAL: Duration = Duration::from_millis(200);

/// A meter of a check's peak memory. It samples, since a kernel limit binds either one process or a
/// cgroup, and few users may make a cgroup.
pub struct MemoryMeter {
    /// The peak is in resident bytes. It is `None` until a sample has found a process.
    pub peak: Option<u64>,
    marker: Marker,
    groups: HashSet<Group>,
    system: System,
    start: Instant,
    due: Instant,
}

impl MemoryMeter {
    pub fn new(marker: &Marker) -> Self {
        // By default sysinfo keeps a file open for every process on the machine.
        sysinfo::set_open_files_limit(0);
        let start = Instant::now();
        let marker = marker.clone();
        let groups = HashSet::new();
        let system = System::new();
        Self { peak: None, marker, groups, system, start, due: start + signals::TICK }
    }

    /// Counts the job's group, even if it drops the marker with the rest of its environment.
    pub fn include(&mut self, job: &Job) {
        self.groups.extend(job.group());
    }

    /// Once the job has ended, its group's id may pass to a stranger.
    pub fn exclude(&mut self, job: &Job) {
        self.groups.retain(|group| Some(*group) != job.group());
    }

    /// Takes a sample if one is due: often at first, so that a short check is seen too.
    pub fn sample(&mut self) {
        if Instant::now() < self.due {
            return;
        }
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
        let wanted = wanted.with_environ(UpdateKind::OnlyIfNotSet);
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let bytes = self.members().map(Process::memory).sum();
        self.peak = self.peak.max(Some(bytes).filter(|bytes| *bytes > 0));
        self.due = Instant::now() + (self.start.elapsed() / 10).clamp(signals::TICK, MAX_INTERVAL);
    }

    /// Lists the processes in a job's group or in that of a marked process, and their descendants.
    fn members(&self) -> impl Iterator<Item = &Process> {
        let all = self.system.processes();
        let mut groups = self.groups.clone();
        groups.extend(all.values().filter(|it| self.marker.is_on(it)).filter_map(group_of));
        let is_in_groups = |it: &&Process| group_of(it).is_some_and(|it| groups.contains(&it));
        let in_groups: HashSet<Pid> = all.values().filter(is_in_groups).map(Process::pid).collect();
        all.values().filter(move |process| {
            self_and_ancestors(process, &self.system).any(|it| in_groups.contains(&it.pid()))
        })
    }
}
