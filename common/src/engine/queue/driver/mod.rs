//! Drives the queue's state machine: it turns the machine's actions into merges, runs and pushes, and
//! their results into events. It decides nothing itself, except never to push a tree that has not passed.

mod landing;
mod result;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::num::NonZeroUsize;
use std::thread;
use std::time::Duration;

use super::admission::Admission;
use super::holds::Holds;
use super::intake::{Intake, LookCache, QueueRequest, RETRY_INTERVAL};
use super::land::Destination;
use super::notify::Notifier;
use super::outcome::PlanSoFar;
use super::past_landings::{HalfLanded, RecentCommits};
use super::runs::{PlanChecker, RunEvent, RunInfo, Runs, Started};
use super::trees::{self, Trees};
use crate::engine::{CheckRequest, Checker, Inputs, Selection, Workspace, trust};
use crate::events::{Note, Stage};
use crate::model::machine::{
    Action, Arrival, Key, Machine, MachineEvent, Options, Purpose, Rates, RunId, Trial,
    TrialFailureKind, TrialStage,
};
use crate::model::{
    Base, Change, ChangeId, ChangeStatus, CheckResult, Conditions, Findings, QueueEntry,
    StaleReason, TreeId, key,
};
use crate::process::signals;
use crate::retry::unix_time;
use crate::{Error, Result};

/// What the queue keeps when it starts over on a new base. None of it is a conclusion about a tree.
#[derive(Default)]
pub(super) struct Memory {
    pub outcome: PlanSoFar,
    pub looks: LookCache,
    pub notifier: Notifier,
    pub has_token: bool,
    /// A machine has been started, so the set-up was sound at some time.
    pub has_started: bool,
    started: Option<Duration>,
    rates: Option<Rates>,
}

/// Why a driver cannot go on.
pub(super) enum Stop {
    Failed(Error),
    Stale(StaleReason),
    /// What has landed, or was refused, alters who is admitted or how the next trees are built or checked.
    StartOver,
}

/// The machine for one base, and all that it acts on.
pub(super) struct Driver<'scope, 'a> {
    pub machine: Machine,
    pub runs: Runs<'scope, 'a>,
    pub memory: &'scope mut Memory,
    /// Under `--watch`, what has happened to runs since the watcher last took this list.
    pub run_log: Vec<(RunInfo, RunEvent)>,
    checker: &'a PlanChecker<'a>,
    intake: Intake<'a>,
    /// There is none in a preview.
    destination: Option<Destination<'a>>,
    conditions: Conditions,
    overrides_policy: bool,
    /// The base as the queue's own landings have left it.
    pub base: Base,
    admission: Admission,
    /// The changes that the machine has been given, and that have not landed.
    queued: BTreeMap<ChangeId, Arrival>,
    trees: Trees<'a>,
    passes: HashMap<TreeId, Vec<CheckResult>>,
    /// For each run that did not pass, the entry that its last change gets if it is held back for that.
    failures: HashMap<RunId, QueueEntry>,
    /// The same for a push that was refused.
    refusals: HashMap<Key, QueueEntry>,
    /// The steps of a preview, or of a plan that has passed and could not be landed.
    unlanded: Vec<QueueEntry>,
    refusal: Option<Error>,
    base_checks: Vec<CheckResult>,
    /// The base is as a batch that was cut short has left it.
    half_landed: Option<HalfLanded>,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Pins the base, admits the changes, and has `work` drive a new machine. Under `--watch`, `every` is the
/// time between looks. When `work` returns, all runs are stopped.
pub(super) fn drive<T>(
    workspace: &Workspace<'_>,
    request: &QueueRequest,
    memory: &mut Memory,
    every: Option<Duration>,
    work: impl FnOnce(&mut Driver<'_, '_>) -> T,
) -> Result<T> {
    let CheckRequest { source, changes: selection, checks } = &request.check;
    let inputs = &Inputs::open(workspace, source, selection)?;
    let base = inputs.base.clone();
    let conditions = inputs.conditions();
    let destination = Destination::if_landing(inputs, request)?;
    let overrides_policy = trust::overriding_flag(inputs, source, checks)?.is_some();
    // What fails under another policy than the base's may pass under that, and must not keep a change out.
    let is_own_policy = !overrides_policy && checks.command.is_none();
    let command = checks.command.iter().flat_map(|command| command.run.argv());
    let rules = key().with_all(&conditions.policy.digest).with(conditions.method.name());
    let mut rules = rules.with([u8::from(request.steps)]);
    if checks.sandbox && inputs.policy.config.sandbox.is_none() {
        rules = rules.with("sandbox");
    }
    let holds = (is_own_policy || every.is_some()).then(|| Holds {
        folder: workspace.state.holds(&base.name),
        rules: rules.with_all(command.map(|word| word.as_encoded_bytes())).finish(),
        interval: every.map_or(RETRY_INTERVAL, |every| every * 4),
        started: *memory.started.get_or_insert_with(unix_time),
    });
    let by_default = !matches!(selection, Selection::Named(_));
    let intake =
        Intake { inputs, request, selection, by_default, is_watching: every.is_some(), holds };

    memory.has_token = inputs.forge.has_token()?;
    memory.looks.admission.forget_landings();
    let changes = intake.changes(&base, &memory.looks)?;
    let findings = inputs.publish(workspace, &changes.list);
    let admission = intake.admit(&base, changes, &mut memory.looks)?;
    let checker = &Checker::new(workspace, inputs, checks.choose(&inputs.policy, None)?, checks)?;
    let conditions = checker.describe(conditions);
    workspace.publish(Findings { conditions: conditions.clone(), ..findings });

    memory.has_started = true;
    let batch = match &destination {
        Some(it) if it.takes_one_at_a_time(&memory.looks.admission) => NonZeroUsize::MIN,
        _ => inputs.policy.config.queue.batch.unwrap_or(NonZeroUsize::MAX),
    };
    let options = Options { steps: intake.tests_every_step(), jobs: checks.jobs, batch };
    let rates = memory.rates.take().unwrap_or_else(|| Rates::new(workspace.state.flakiness()));
    let mut machine = Machine::new(options, rates);
    let recent = || RecentCommits::read(&workspace.scratch, base.tip.commit);
    let half_landed = if inputs.lands_by_forge() { recent()?.half_landed() } else { None };
    if let Some(HalfLanded { commit, by_others }) = half_landed {
        workspace.observer.note(Note::HalfLanded { commit, by_others });
        machine.doubt_base();
    }
    let checker = &PlanChecker { workspace, inputs, checker, new_tests: Some(Default::default()) };
    Ok(thread::scope(|scope| {
        let mut driver = Driver {
            machine,
            runs: Runs::new(scope, checker),
            memory,
            run_log: Vec::new(),
            checker,
            intake,
            destination,
            conditions,
            overrides_policy,
            trees: Trees::new(inputs.merger, base.tip),
            base,
            admission,
            queued: BTreeMap::new(),
            passes: HashMap::new(),
            failures: HashMap::new(),
            refusals: HashMap::new(),
            unlanded: Vec::new(),
            refusal: None,
            base_checks: Vec::new(),
            half_landed,
        };
        let ended = work(&mut driver);
        driver.memory.rates = Some(driver.machine.rates);
        ended
    }))
}

impl Driver<'_, '_> {
    /// Gives the machine the admitted changes in the best order, and goes on until it has nothing to do.
    pub fn run_to_rest(&mut self) -> Result<(), Stop> {
        let PlanChecker { workspace, inputs, checker, .. } = self.checker;
        let base = self.base.tip;
        let reuse = !checker.options.rerun;
        let (order, rivals) =
            trees::best_order(workspace, inputs.merger, base, &mut self.admission, reuse)?;
        let event = self.changes_event(&order, &rivals)?;
        self.send(event)?;
        let mut has_news = true;
        while !self.machine.is_at_rest() {
            if has_news {
                // A forge that fails now is told again at the end, where that counts.
                _ = self.notify(false);
            }
            has_news = self.wait(signals::TICK * 5)?;
        }
        // What has landed may have brought its children to the base.
        _ = self.notify(false);
        let has_retargeted = std::mem::take(&mut self.memory.notifier.has_retargeted);
        if has_retargeted && self.intake.by_default { Err(Stop::StartOver) } else { Ok(()) }
    }

    /// Brings the machine up to date with what is admitted.
    pub fn take_in(&mut self) -> Result<(), Stop> {
        let event = self.changes_event(&self.admission.admitted(), &BTreeMap::new())?;
        self.send(event)
    }

    /// Looks for new work. It returns false if somebody else has moved the base.
    pub fn look(&mut self) -> Result<bool> {
        let admission = self.intake.look(&self.base, &mut self.memory.looks)?;
        Ok(admission.map(|admission| self.admission = admission).is_some())
    }

    /// Waits at most `timeout` for a run to end, and does all that follows from it. It tells whether one did.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool, Stop> {
        signals::check()?;
        let Some((id, run, end)) = self.runs.wait(timeout)? else { return Ok(false) };
        // The flaky test may belong to a change that has landed during the run.
        let latest_base = self.trees.latest_base();
        if end.failure.as_ref().is_some_and(|it| it.kind == TrialFailureKind::AddsFlakyTest)
            && run.latest_base.tip != latest_base.tip
        {
            return Ok(self
                .runs
                .start(id, run.trial, run.candidate, latest_base.clone())
                .map(|_| false)?);
        }
        self.memory.outcome.effort.add(&end.checks);
        let RunInfo { trial, candidate, .. } = &run;
        let mut checks = end.checks.clone();
        // The search may come back to a tree, and what it measured itself is not called reused.
        let own_log = format!("{}.log", self.checker.workspace.run.token);
        for check in &mut checks {
            check.cached &= !check.log.as_ref().is_some_and(|log| log.ends_with(&own_log));
        }
        let is_base = matches!(trial.purpose, Purpose::Base { .. }) || trial.plan.is_empty();
        if is_base && (trial.landings == 0 || end.failure.is_some()) {
            self.base_checks.clone_from(&checks);
        }
        if let (Some(_), Some(&last)) = (&end.failure, trial.plan.last()) {
            let step = QueueEntry::step(
                self.trees.change(last),
                candidate.base.tree,
                candidate.tip,
                checks,
            );
            self.failures
                .insert(id, QueueEntry { status: ChangeStatus::Held { with: None }, ..step });
        } else if end.failure.is_none() && trial.stage == TrialStage::Suites {
            self.passes.insert(candidate.tip.tree, checks);
        }
        let event = MachineEvent::RunEnded(id, end.for_machine());
        self.log(run, RunEvent::Ended(end));
        self.send(event)?;
        Ok(true)
    }

    /// Tells the machine of `event`, and carries out its actions until it asks for no more.
    pub fn send(&mut self, event: MachineEvent) -> Result<(), Stop> {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            signals::check()?;
            for action in self.machine.step(event) {
                match action {
                    Action::Start(id, trial) => events.extend(self.start(id, trial)?),
                    Action::Stop(id) => {
                        if let Some(run) = self.runs.stop(id) {
                            self.log(run, RunEvent::Stopped);
                        }
                    }
                    // The machine asks again after every event, until it has heard what came of it.
                    Action::Land(plan) => events.push_front(self.land(plan)?),
                    Action::Hold(key, run) => self.hold(key, run)?,
                    Action::NamePartners(key, with) => self.name_partners(key, &with)?,
                }
            }
        }
        self.pause_if_left_red()
    }

    /// Says how `order`, the admitted changes, differs from what the machine has.
    fn changes_event(
        &mut self,
        order: &[Change],
        rivals: &BTreeMap<ChangeId, ChangeId>,
    ) -> Result<MachineEvent> {
        let order = self.admission.parents_first(order);
        let wanted: HashMap<&ChangeId, &Change> = order.iter().map(|it| (&it.id, *it)).collect();
        let mut admitted = Vec::new();
        let mut withdrawn = Vec::new();
        // A held change stays while the machine looks for its partners.
        let gone = self.queued.extract_if(.., |id, Arrival { key, .. }| {
            let change = self.trees.change(*key);
            let is_held =
                self.machine.is_held(*key) && self.admission.lacks_partners(change).is_some();
            !wanted.contains_key(id) && !is_held
        });
        withdrawn.extend(gone.map(|(_, arrival)| arrival.key));

        for &change in &order {
            let key_of = |id: &ChangeId| self.queued.get(id).map(|arrival| arrival.key);
            let parents: Vec<Key> =
                self.admission.parents(change).iter().filter_map(key_of).collect();
            let rival = rivals.get(&change.id).and_then(key_of);
            let is_urgent = self.admission.is_urgent(change);
            // A held change that is admitted has been let in again.
            let is_same = |known: &Arrival| {
                self.trees.change(known.key).head == change.head
                    && known.is_urgent == is_urgent
                    && parents.iter().all(|parent| known.parents.contains(parent))
                    && !self.machine.is_held(known.key)
            };
            if !self.queued.get(&change.id).is_some_and(is_same) {
                let arrival = Arrival { key: self.trees.add(change), parents, is_urgent, rival };
                withdrawn.extend(
                    self.queued.insert(change.id.clone(), arrival.clone()).map(|it| it.key),
                );
                admitted.push(arrival);
            }
        }
        if !admitted.is_empty() {
            self.trees.expect(&Vec::from_iter(order.into_iter().cloned()))?;
        }
        Ok(MachineEvent::Changed { admitted, withdrawn })
    }

    /// Builds the trial's tree, and starts its checks. If the merge alone is the answer, it returns that.
    fn start(&mut self, id: RunId, trial: Trial) -> Result<Option<MachineEvent>, Stop> {
        let may_land = trial.landings == self.trees.landings()
            && !matches!(trial.purpose, Purpose::Partners(_));
        if may_land && trial.stage > TrialStage::Merge {
            self.require_clear_way(&trial.plan)?;
        }
        let started = self.runs.merge_and_start(&mut self.trees, id, trial)?;
        let result = started.result();
        match started {
            Started::Running(run) => {
                self.checker.workspace.observer.stage(Stage::Checking(&[&run.candidate]), 0);
                self.log(*run, RunEvent::Started);
            }
            Started::Merges => {}
            Started::Conflicts(key, conflict) => {
                let entry = QueueEntry::conflicts(self.trees.change(key), None, conflict);
                self.failures.insert(id, entry);
            }
        }
        Ok(result.map(|result| MachineEvent::RunEnded(id, result)))
    }

    fn hold(&mut self, key: Key, run: RunId) -> Result<()> {
        let entry = self.failures.get(&run).or(self.refusals.get(&key));
        let entry =
            entry.expect("the machine names a run that failed, or one that was refused").clone();
        if let Some(holds) = self.intake.lasting_holds()
            && self.destination.is_some()
        {
            holds.add(&entry.result)?;
        }
        if let Some(new_tests) = &self.checker.new_tests {
            new_tests.forget(&entry.result.checks);
        }
        if self.refusals.contains_key(&key) {
            self.refusal = None;
        }
        self.exclude(entry);
        Ok(())
    }

    fn name_partners(&mut self, key: Key, with: &[Key]) -> Result<()> {
        let change = self.trees.change(key);
        let with: Vec<ChangeId> =
            with.iter().map(|&key| self.trees.change(key).id.clone()).collect();
        let Some(entry) = self.admission.lacks_partners(change).cloned() else { return Ok(()) };
        match self.intake.lasting_holds() {
            Some(holds) if self.destination.is_some() => holds.name_partners(change, &with)?,
            // In a preview, partners have not landed and may never do so. It lifts no other run's hold.
            Some(holds) if with.is_empty() && !holds.is_held_otherwise(change) => {
                // A real queue would try it under the rules that the changes before it bring.
                let previewed = self.trees.bases[self.trees.landings()].tip;
                if !self.alters_rules(self.base.tip, previewed)? {
                    holds.add(&entry.result)?;
                    holds.name_partners(change, &with)?;
                }
            }
            _ => {}
        }
        self.exclude(QueueEntry { status: ChangeStatus::Held { with: Some(with) }, ..entry });
        Ok(())
    }

    fn exclude(&mut self, entry: QueueEntry) {
        if self.intake.is_watching {
            self.memory.looks.unmergeable.note(&entry, self.base.tip);
        }
        self.admission.excluded.insert(entry.id().clone(), entry);
    }

    fn log(&mut self, run: RunInfo, event: RunEvent) {
        if self.intake.is_watching {
            self.run_log.push((run, event));
        }
    }
}
