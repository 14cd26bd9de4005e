//! `queue --land --watch`: keeps the queue going until a signal, through outages and new policies.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::driver::{self, Driver, Memory, Stop};
use super::intake::QueueRequest;
use super::outcome::QueueResult;
use super::runs::{RunEnd, RunEvent, RunInfo};
use crate::engine::{Invocation, Workspace};
use crate::events::Note;
use crate::git::ScratchMode;
use crate::model::machine::{MachineEvent, TrialStage};
use crate::model::{Base, Change, ChangeId, ChangeStatus, CommitId, QueueEntry, StaleReason};
use crate::process::signals;
use crate::{Error, ErrorKind, Result};

/// After this many runs, landed changes and new bases, the watcher begins a new attempt in a new scratch repository.
/// That is what keeps its memory and its state folder from growing.
const WORK_PER_ATTEMPT: usize = 500;
/// The logs and verdicts of this many ended attempts are kept.
const KEPT_ATTEMPTS: usize = 2;
/// After an error the pause doubles, up to this.
const MAX_PAUSE: Duration = Duration::from_mins(5);
/// When this many plans in a row are overtaken by a push to the base, a note says so.
const OVERTAKEN_TO_NOTE: usize = 3;
/// The live view is brought up to date this often.
const REFRESH: Duration = Duration::from_millis(250);

/// Something that a watching queue has to tell.
pub enum Update<'a> {
    /// The first look has found the set-up sound.
    Started(&'a Base),
    /// These changes have a new state. The result holds every change, and what has just landed.
    Changed(&'a QueueResult, &'a [&'a QueueEntry]),
    /// This change has left the queue without landing.
    Withdrawn(&'a ChangeId),
    Run(&'a RunInfo, &'a RunEvent),
    /// The queue cannot get on for now, and will try again.
    Trouble(&'a Error),
    /// The trouble is over.
    Recovered,
    Live(&'a LiveQueue<'a>),
}

/// The queue at one moment.
pub struct LiveQueue<'a> {
    pub running: Vec<&'a RunInfo>,
    /// The changes in line, each with its expected wait once the length of a run is known.
    pub line: Vec<(&'a Change, Option<Duration>)>,
}

/// The state of a watching queue that outlasts its machines.
struct Watcher<'a> {
    request: &'a QueueRequest,
    every: Duration,
    tell: &'a mut dyn FnMut(Update<'_>),
    /// The head and the state that each change was last said to have.
    shown: HashMap<ChangeId, (CommitId, ChangeStatus)>,
    trouble: Option<Error>,
    errors_in_a_row: u32,
    overtaken: usize,
    work: usize,
    /// A running average of the time that a passing run takes.
    run_time: Option<Duration>,
}

/// Looks for new work `every` so often, and lands what passes. It returns only the error that ended it: a
/// signal, or a mistake in the set-up that the first look has found.
pub fn watch(
    invocation: &Invocation<'_>,
    request: &QueueRequest,
    every: Duration,
    tell: &mut dyn FnMut(Update<'_>),
) -> Error {
    let mut watcher = Watcher {
        request,
        every,
        tell,
        shown: Default::default(),
        trouble: Default::default(),
        errors_in_a_row: 0,
        overtaken: 0,
        work: 0,
        run_time: Default::default(),
    };
    let mut memory = Memory::default();
    let mut mode = ScratchMode::Reuse;
    let mut ended: VecDeque<String> = VecDeque::new();
    loop {
        let attempt = Workspace::open(invocation, None, false, mode).and_then(|workspace| {
            for token in ended.drain(..ended.len().saturating_sub(KEPT_ATTEMPTS)) {
                if let Err(error) = workspace.state.forget_run(&token, &workspace.run) {
                    workspace.observer.note(Note::NotPruned(&error));
                }
            }
            ended.push_back(workspace.run.token.clone());
            let result = watcher.attempt(&workspace, &mut memory);
            workspace.record_outcome(&result);
            result
        });
        if let Err(error) = attempt.map(drop).or_else(|error| watcher.survive(error, &memory)) {
            return error;
        }
        mode = ScratchMode::Rebuild;
    }
}

impl Watcher<'_> {
    /// Works in one workspace until it is time for a new one, or that one is at fault.
    fn attempt(&mut self, workspace: &Workspace<'_>, memory: &mut Memory) -> Result<()> {
        self.work = 0;
        while self.work < WORK_PER_ATTEMPT {
            // Each new base is fetched into the scratch repository, which grows even in an idle queue.
            self.work += 1;
            let is_first = !memory.has_started;
            let ended =
                driver::drive(workspace, self.request, memory, Some(self.every), |driver| {
                    if is_first {
                        (self.tell)(Update::Started(&driver.base));
                    }
                    let ended = self.serve(driver);
                    // The forge does not list what it has merged, so the next machine would not know of it.
                    _ = driver.notify(false);
                    let stopped =
                        driver.runs.running.values().map(|run| (run.clone(), RunEvent::Stopped));
                    driver.run_log.extend(stopped);
                    let was_working = !driver.line().is_empty();
                    self.report(driver);
                    self.overtaken +=
                        usize::from(was_working && matches!(ended, Err(Stop::Stale(_))));
                    ended
                });
            match ended.unwrap_or_else(|error| Err(error.into())) {
                Err(Stop::Stale(_)) if self.overtaken == OVERTAKEN_TO_NOTE => {
                    workspace.observer.note(Note::BaseMovesTooOften);
                }
                Ok(()) | Err(Stop::StartOver | Stop::Stale(_)) => {}
                Err(Stop::Failed(error)) => match error.kind {
                    ErrorKind::Scratch | ErrorKind::State => return Err(error),
                    _ => self.survive(error, memory)?,
                },
            }
        }
        Ok(())
    }

    /// Drives one machine until it must give way to another, or it is time for a new attempt.
    fn serve(&mut self, driver: &mut Driver<'_, '_>) -> Result<(), Stop> {
        driver.take_in()?;
        let mut next_look = Instant::now() + self.every;
        let mut has_news = true;
        while !(has_news && self.catch_up(driver)) {
            self.show(driver);
            has_news =
                driver.wait(next_look.saturating_duration_since(Instant::now()).min(REFRESH))?;
            if Instant::now() < next_look {
                continue;
            }
            let began = Instant::now();
            match driver.look() {
                Ok(true) => {
                    next_look = began + self.every;
                    has_news = true;
                    self.errors_in_a_row = 0;
                    driver.take_in()?;
                    driver.send(MachineEvent::Tick)?;
                }
                Ok(false) => return Err(Stop::Stale(StaleReason::BaseMoved)),
                // The runs go on meanwhile, since the remote may be back before they end.
                Err(error)
                    if matches!(
                        error.kind,
                        ErrorKind::Remote | ErrorKind::Forge | ErrorKind::Change
                    ) =>
                {
                    next_look = Instant::now() + self.pause_after(error);
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Tells the forge and the user what is new. It returns true if it is time for a new attempt.
    fn catch_up(&mut self, driver: &mut Driver<'_, '_>) -> bool {
        let has_landed = !driver.memory.outcome.steps.is_empty();
        let told = driver.notify(false);
        let obstacle = self.report(driver);
        if self.errors_in_a_row == 0 && (obstacle.is_some() || !driver.is_retrying_a_push()) {
            self.set_trouble(obstacle.or(told.err()));
        }
        // Just after a landing, the runs that a new attempt stops have hardly begun.
        let machine = &driver.machine;
        let is_good_time = (has_landed || machine.is_at_rest()) && !machine.is_naming_partners();
        self.work >= if is_good_time { WORK_PER_ATTEMPT } else { 2 * WORK_PER_ATTEMPT }
    }

    /// Tells of the runs and the states that are new, and returns what keeps changes waiting, if anything.
    fn report(&mut self, driver: &mut Driver<'_, '_>) -> Option<Error> {
        let log = std::mem::take(&mut driver.run_log);
        for (run, event) in &log {
            match event {
                RunEvent::Started => self.work += 1,
                RunEvent::Ended(RunEnd { checks, failure: None })
                    if run.trial.stage == TrialStage::Suites
                        && checks.iter().any(|check| !check.cached) =>
                {
                    let time = run.started.elapsed();
                    self.run_time =
                        Some(self.run_time.map_or(time, |average| (average * 3 + time) / 4));
                }
                _ => {}
            }
        }
        // The runs that have just started follow from the new states, and are told after them.
        let last_end = log.iter().rposition(|(_, event)| !matches!(event, RunEvent::Started));
        let (earlier, started) = log.split_at(last_end.map_or(0, |index| index + 1));
        for (run, event) in earlier {
            (self.tell)(Update::Run(run, event));
        }

        let mut result = driver.result();
        // What has landed earlier is news only if it was waiting here, and another queue has landed it.
        result.entries.retain(|entry| {
            let was_open = self.shown.get(entry.id()).is_some_and(|(_, it)| it.commit().is_none());
            was_open || !matches!(entry.status, ChangeStatus::LandedEarlier(_))
        });
        result.findings.changes = result.entries.iter().map(|entry| entry.result.clone()).collect();
        let state = |entry: &QueueEntry| (entry.result.change.head, entry.status.clone());
        let before = std::mem::take(&mut self.shown);
        self.shown =
            result.entries.iter().map(|entry| (entry.id().clone(), state(entry))).collect();
        let changed: Vec<&QueueEntry> =
            result.entries.iter().filter(|it| before.get(it.id()) != Some(&state(it))).collect();
        let is_gone = |(id, (_, status)): &(&ChangeId, &(CommitId, ChangeStatus))| {
            !self.shown.contains_key(*id) && status.commit().is_none()
        };
        let gone: Vec<&ChangeId> = before.iter().filter(is_gone).map(|(id, _)| id).collect();
        for id in &gone {
            (self.tell)(Update::Withdrawn(id));
        }
        if !changed.is_empty() || !gone.is_empty() {
            (self.tell)(Update::Changed(&result, &changed));
        }
        for (run, event) in started {
            (self.tell)(Update::Run(run, event));
        }

        // What has landed is told once. If the forge has not heard, the next look finds that out.
        let outcome = &mut driver.memory.outcome;
        if !outcome.steps.is_empty() {
            self.overtaken = 0;
        }
        self.work += std::mem::take(&mut outcome.steps).len();
        outcome.conditions = None;
        result.failure
    }

    fn show(&mut self, driver: &Driver<'_, '_>) {
        let running: Vec<&RunInfo> = driver.runs.running.values().collect();
        let wait = |place: usize, change: &Change| {
            let time = self.run_time?;
            Some(match running.iter().find(|run| run.changes.contains(&change.id)) {
                Some(run) => time.saturating_sub(run.started.elapsed()),
                None => time.mul_f64(driver.machine.expected_runs(place)),
            })
        };
        let line = driver
            .line()
            .into_iter()
            .enumerate()
            .map(|(place, it)| (it, wait(place, it)))
            .collect();
        (self.tell)(Update::Live(&LiveQueue { running, line }));
    }

    /// Waits out an error, unless it is one that ends the watch.
    fn survive(&mut self, error: Error, memory: &Memory) -> Result<()> {
        signals::check()?;
        let is_outage =
            error.kind == ErrorKind::Remote || (error.kind == ErrorKind::Forge && memory.has_token);
        let is_first_damage = error.kind == ErrorKind::Scratch && self.errors_in_a_row == 0;
        if !memory.has_started && !is_outage && !is_first_damage {
            return Err(error);
        }
        signals::sleep(self.pause_after(error))
    }

    fn pause_after(&mut self, error: Error) -> Duration {
        self.set_trouble(Some(error));
        self.errors_in_a_row += 1;
        self.every
            .saturating_mul(1 << (self.errors_in_a_row - 1).min(5))
            .min(MAX_PAUSE.max(self.every))
    }

    fn set_trouble(&mut self, trouble: Option<Error>) {
        let message = |error: &Option<Error>| error.as_ref().map(|error| error.message.clone());
        if message(&trouble) != message(&self.trouble) {
            (self.tell)(trouble.as_ref().map_or(Update::Recovered, Update::Trouble));
        }
        self.trouble = trouble;
    }
}
