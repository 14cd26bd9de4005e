//! Drives the queue's state machine on one base. It turns the machine's actions into merges, runs and
//! landings, and what comes of those into events. It decides nothing itself, except never to land a tree that
//! has not passed.

mod answers;
mod base_verdict;
mod landing;
mod protection;
mod reporting;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::num::NonZeroUsize;
use std::thread;
use std::time::{Duration, Instant};

use super::intake::Look;
use super::land::Lander;
use super::past_landings::{HalfLanded, RecentCommits};
use super::session::{Session, WORK_PER_ATTEMPT};
use super::setup::Setup;
use super::{holds, order};
use crate::engine::trials::{
    Lanes, PlanChecker, PlanToCheck, RunEnd, Runs, Suites, Trees, Unmerged, unless_of_change,
};
use crate::engine::{Checker, Commands, trust};
use crate::events::{Note, Stage};
use crate::model::machine::{
    Action, Arrival, BaseDoubt, Key, Lane, Machine, MachineEvent, Options, Purpose, Rates, RunId,
    Trial, TrialFailure, TrialResult, TrialStage,
};
use crate::model::{
    Base, Capacity, Change, ChangeId, CheckResult, Conditions, Conflict, EventKind, Findings,
    HoldCause, Line, QueueEntry, QueueMode, Resolved, StaleReason, Stop, TreeId, Verdict,
};
use crate::process::signals;
use crate::text::first_few;
use crate::{Error, ErrorKind, Result};

/// The driver waits at most this long for a run, and then brings the live view up to date.
const REFRESH: Duration = Duration::from_millis(100);

/// The machine for one base, and all that it acts on.
struct Driver<'scope, 'a, 'l> {
    setup: Setup<'a>,
    lander: &'a Lander<'a>,
    checker: &'a PlanChecker<'a>,
    session: &'scope mut Session<'l>,
    conditions: Conditions,
    /// The base as the queue's own landings have left it.
    base: Base,
    /// The look that the line comes from.
    look: Look,
    line: Line,
    machine: Machine,
    lanes: Lanes<'a>,
    /// The most changes in one tested tree, while no batch is being halved.
    batch: NonZeroUsize,
    trees: Trees<'a>,
    runs: Runs<'scope, 'a>,
    evidence: Evidence,
    /// The starts of runs. They are recorded after the statuses that they follow from.
    started: Vec<EventKind>,
    /// When a watcher had first done enough work for one attempt.
    worn_since: Option<Instant>,
}

/// What the runs and the pushes on this base have shown. The machine refers to it, and knows only its gist.
#[derive(Default)]
struct Evidence {
    /// The trees that have passed the whole gate.
    passes: HashMap<TreeId, Vec<CheckResult>>,
    /// These of the trees that have passed were judged by their own policy alone.
    mends: HashSet<TreeId>,
    failures: HashMap<RunId, HoldCause>,
    /// Maps the last change of a plan that the remote refused to that refusal.
    refusals: HashMap<Key, HoldCause>,
    /// The remote's latest refusal, unless it has taken a push since, or one change has proved to be the cause.
    refusal: Option<Error>,
    /// The latest checks of the base alone, and how many landings had gone into that base.
    of_base: Vec<CheckResult>,
    base_landings: usize,
    /// The base counts as passing once it has passed these checks.
    unproven: Vec<String>,
    /// So many tries in a row to land have been called off, and the next look has shown no reason.
    fruitless_landings: usize,
    /// The steps of a preview, or of a plan that has passed and could not be landed.
    unlanded: Vec<QueueEntry>,
    /// The base is as a batch that was cut short has left it.
    half_landed: Option<HalfLanded>,
}

/// Admits the changes, and drives a new machine until there is a reason to stop. All runs are then stopped.
pub(super) fn drive<'a>(
    setup: Setup<'a>,
    lander: &Lander<'_>,
    session: &mut Session<'_>,
) -> Result<Stop, Stop> {
    let Setup { workspace, inputs, request, suspects, .. } = setup;
    let options = &request.check.checks;
    let base = inputs.base.clone();
    let listing = session.intake.list(setup, &base)?;
    let findings = inputs.publish(workspace, &listing.changes);
    let look = session.intake.admit(setup, &base, listing, &mut session.recorder)?;
    let is_policy_broken = inputs.policy.error.is_some();
    let checks =
        if is_policy_broken { Vec::new() } else { options.choose(&inputs.policy, None)? };
    let checker = &Checker::new(workspace, inputs, checks, options)?;
    let conditions = checker.describe(inputs.conditions());
    workspace.publish(Findings { conditions: conditions.clone(), ..findings });

    let batch = if is_policy_broken || lander.takes_one_at_a_time(session.recorder.records()) {
        NonZeroUsize::MIN
    } else {
        inputs.policy.config.queue.batch.unwrap_or(NonZeroUsize::MAX)
    };
    let unproven =
        base_verdict::unproven_checks(checker, session.recorder.records(), base.tip.commit);
    let mut evidence = Evidence { unproven, ..Evidence::default() };
    if inputs.lands_by_forge() {
        evidence.half_landed =
            RecentCommits::read(&workspace.scratch, base.tip.commit)?.half_landed();
    }
    let mut rates = session.rates.take().unwrap_or_else(|| Rates::new(workspace.state.flakiness()));
    for (suite, millis) in &session.recorder.records().activity.suite_times {
        rates.lengths.entry(suite.clone()).or_insert(*millis as f64 / 1000.0);
    }
    let steps = setup.tests_every_step();
    let jobs = options.jobs;
    let for_now = session.halving.as_ref().map_or(batch, |halving| halving.batch.min(batch));
    let lanes = Lanes::new(checker, steps);
    let mut machine = Machine::new(Options { steps, jobs, batch: for_now }, &lanes.names(), rates);
    let cleared_by_a_run = if steps { NonZeroUsize::MIN } else { batch };
    let limit = (cleared_by_a_run < NonZeroUsize::MAX).then_some(cleared_by_a_run);
    let capacity = Capacity { jobs, batch: limit };
    session.recorder.record([EventKind::Started { capacity, run: workspace.run.token.clone() }])?;
    if let Some(HalfLanded { commit, by_others }) = evidence.half_landed {
        workspace.observer.note(Note::HalfLanded { commit, by_others });
        machine.doubt_base(BaseDoubt::HalfLanded);
    } else if setup.mode().is_watching()
        && session.recorder.records().is_base_in_doubt
        && !is_policy_broken
    {
        machine.doubt_base(BaseDoubt::Moved);
    }
    let new_tests = Some(Default::default());
    let test_lists = Some(Default::default());
    let checker = &PlanChecker { workspace, inputs, checker, suspects, new_tests, test_lists };
    thread::scope(|scope| {
        let mut driver = Driver {
            setup,
            lander,
            checker,
            session,
            conditions,
            trees: Trees::new(inputs.merger, base.tip, suspects),
            base,
            look,
            line: Line::new(setup.is_text_tested()),
            machine,
            lanes,
            batch,
            runs: Runs::new(scope, checker),
            evidence,
            started: Vec::new(),
            worn_since: None,
        };
        let stop = driver.work().unwrap_or_else(|stop| stop);
        let overrides_policy = trust::overriding_flag(inputs, &request.check.source, options);
        driver.wind_up(&stop, matches!(overrides_policy, Ok(Some(_))));
        driver.session.rates = Some(driver.machine.rates);
        Ok(stop)
    })
}

impl Driver<'_, '_, '_> {
    /// The queue's one loop: it waits for runs to end, tells what is new, and under `--watch` looks for more.
    fn work(&mut self) -> Result<Stop, Stop> {
        let mut rivals = BTreeMap::new();
        let mut next_look = None;
        match self.setup.mode() {
            QueueMode::Watch(every) => next_look = Some(Instant::now() + every),
            QueueMode::Submit => {}
            _ => rivals = order::arrange(self.setup, self.base.tip, &mut self.look.admission)?,
        }
        if !std::mem::replace(&mut self.session.recovery.has_started, true) {
            self.record_watcher()?;
        }
        let event = self.take_in(&rivals)?;
        self.send(event)?;

        let mut has_news = true;
        loop {
            if has_news && let Some(stop) = self.tell_and_see_if_done() {
                return Ok(stop);
            }
            if self.session.recorder.listener.has_enough() {
                return Ok(Stop::Done);
            }
            self.session.recorder.show_progress();
            let until_look =
                next_look.map_or(REFRESH, |at| at.saturating_duration_since(Instant::now()));
            has_news = self.wait(until_look.min(REFRESH))?;
            if let QueueMode::Watch(every) = self.setup.mode()
                && next_look.is_some_and(|at| at <= Instant::now())
            {
                next_look = Some(self.look_for_work(every)?);
                has_news = true;
            } else if !self.session.recovery.is_failing() && self.have_submissions_changed()? {
                let event = self.look_again()?;
                self.send(event)?;
                has_news = true;
            }
        }
    }

    fn tell_and_see_if_done(&mut self) -> Option<Stop> {
        let has_landed = !self.session.plan.steps.is_empty();
        self.tell();
        if self.setup.mode().is_watching() {
            return self.is_worn(has_landed).then_some(Stop::Worn);
        }
        if !self.machine.is_at_rest() || self.setup.mode() == QueueMode::Submit {
            return None;
        }
        // What has landed may have brought its children to the base.
        let has_retargeted = std::mem::take(&mut self.session.notifier.has_retargeted);
        Some(if has_retargeted && self.setup.is_by_default() {
            Stop::StartOver
        } else {
            Stop::Done
        })
    }

    /// Whether a watcher should begin a new attempt now, which stops all runs.
    fn is_worn(&mut self, has_landed: bool) -> bool {
        if self.session.work < WORK_PER_ATTEMPT {
            return false;
        }
        let worn_since = *self.worn_since.get_or_insert_with(Instant::now);
        // Just after a landing in the only lane, the runs have hardly begun.
        let is_quiet = self.machine.is_at_rest() || (has_landed && self.lanes.is_empty());
        if is_quiet && !self.machine.is_naming_partners() {
            return true;
        }
        // Busy lanes must not keep a slow suite from ever coming to its end.
        self.session.work >= 2 * WORK_PER_ATTEMPT
            && self.runs.running.values().all(|run| run.started > worn_since)
    }

    /// Takes one of a watcher's looks, and returns the time for the next.
    fn look_for_work(&mut self, every: Duration) -> Result<Instant, Stop> {
        let began = Instant::now();
        let looked = self.look_again();
        self.session.recorder.note_look();
        match looked {
            Ok(event) => {
                self.session.recovery.on_good_look();
                self.send(event)?;
                self.send(MachineEvent::Tick)?;
                Ok(began + every)
            }
            // The runs go on meanwhile, since the remote may be back before they end.
            Err(Stop::Failed(error))
                if matches!(error.kind, ErrorKind::Remote | ErrorKind::Forge) =>
            {
                self.session.recorder.set_trouble(Some(error));
                Ok(Instant::now() + self.session.recovery.on_error(every))
            }
            Err(stop) => Err(stop),
        }
    }

    /// Looks at the remote and the forge, and says what has changed for the machine.
    fn look_again(&mut self) -> Result<MachineEvent, Stop> {
        let Session { intake, recorder, .. } = &mut *self.session;
        let look = intake.look_again(self.setup, &self.base, recorder)?;
        match look {
            Some(look) if recorder.is_base_at(self.base.tip.commit) => self.look = look,
            _ => return Err(Stop::Stale(StaleReason::BaseMoved)),
        }
        Ok(self.take_in(&BTreeMap::new())?)
    }

    /// Records the latest look, and says how its admitted changes differ from what the machine has.
    fn take_in(&mut self, rivals: &BTreeMap<ChangeId, ChangeId>) -> Result<MachineEvent> {
        let recorder = &mut self.session.recorder;
        self.look.record(self.setup, recorder)?;
        let admitted = &self.look.admission.admitted;
        let mut event = self.line.update(admitted, rivals, &self.machine, recorder.records());
        if let MachineEvent::Changed { admitted: arrivals, .. } = &mut event
            && !arrivals.is_empty()
        {
            let changes: Vec<Change> = admitted.iter().map(|it| it.change.clone()).collect();
            self.trees.expect(&changes)?;
            self.sort_into_lanes(arrivals)?;
        }
        Ok(event)
    }

    fn sort_into_lanes(&mut self, arrivals: &mut [Arrival]) -> Result<()> {
        let changes: Vec<Change> =
            arrivals.iter().map(|arrival| self.line.change(arrival.key).clone()).collect();
        let all = self.lanes.of_changes(
            self.setup.inputs.merger.with(Commands::Assumed),
            self.base.tip,
            &changes,
        )?;
        for (arrival, lanes) in arrivals.iter_mut().zip(all) {
            arrival.lanes = lanes;
        }
        Ok(())
    }

    /// Tells the machine of `event`, and carries out its actions until it asks for no more.
    fn send(&mut self, event: MachineEvent) -> Result<(), Stop> {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            signals::check()?;
            let actions = self.machine.step(event);
            for action in actions.clone() {
                match action {
                    Action::Start(id, trial) => {
                        // A run that a submitter starts and then leaves behind would be wasted.
                        if self.session.recorder.listener.has_enough() {
                            return Err(Stop::Done);
                        }
                        events.extend(self.start(id, trial)?);
                    }
                    Action::Stop(id) => self.stop(id)?,
                    // The machine asks again after every event, until it has heard what came of it.
                    Action::Land(plan) => {
                        events.push_front(self.land(plan)?);
                        self.answer_submissions(false)?;
                    }
                    Action::Hold(key, run) => {
                        self.hold(key, run, &actions)?;
                        self.answer_submissions(false)?;
                    }
                    Action::NamePartners(key, with) => {
                        let with = self.line.ids(&with);
                        let recorder = &mut self.session.recorder;
                        holds::name_partners(recorder, self.line.change(key), with)?;
                    }
                    Action::Pause => {
                        self.record_base_verdict()?;
                        self.pause()?;
                    }
                }
            }
        }
        self.record_base_verdict()?;
        self.record_standings()?;
        Ok(self.answer_submissions(self.machine.is_at_rest())?)
    }

    fn record_standings(&mut self) -> Result<()> {
        let recorder = &mut self.session.recorder;
        let mut statuses = self.line.statuses(&self.machine);
        statuses.retain(|(change, status)| recorder.records().is_news(change, status));
        recorder
            .decide(statuses.into_iter().map(|(change, status)| QueueEntry::new(change, status)))?;
        let mut events = Vec::new();
        for arrival in self.machine.arrivals() {
            let change = &self.line.change(arrival.key).id;
            let names = arrival.lanes.iter().map(|lane| self.lanes.name(*lane).to_owned());
            let suites = if self.lanes.is_empty() { None } else { Some(names.collect()) };
            if recorder.records().get(change).and_then(|it| it.suites.as_ref()) != suites.as_ref() {
                events.push(EventKind::Affects { change: change.clone(), suites });
            }
        }
        events.append(&mut self.started);
        recorder.record(events)
    }

    /// Builds the trial's tree, and starts its checks. If the merge alone is the answer, it returns that.
    fn start(&mut self, id: RunId, trial: Trial) -> Result<Option<MachineEvent>, Stop> {
        let ended = |failure: Option<TrialFailure>| {
            Ok(Some(MachineEvent::RunEnded(id, TrialResult::at_once(failure))))
        };
        let mut steps = match self.trees.merge(trial.landings, &self.line.changes(&trial.plan))? {
            Ok(_) if trial.stage == TrialStage::Merge => return ended(None),
            Ok(steps) => steps,
            // The trial is started again once that command has run.
            Err(Unmerged {
                index,
                cause: HoldCause::Conflict(Conflict { pending: Some(pending), .. }),
                so_far,
            }) => {
                let change = self.line.change(trial.plan[index]);
                let candidate = so_far.then(change, so_far.tip, Resolved::default());
                let run = PlanToCheck::new(trial, candidate, self.trees.latest_base().clone());
                self.spawn(id, PlanToCheck { resolves: Some(*pending), ..run })?;
                return Ok(None);
            }
            Err(Unmerged { index, cause, .. }) => {
                if let HoldCause::Conflict(conflict) = &cause {
                    let rivals =
                        self.editors_of(&conflict.paths, trial.landings, &trial.plan[..index])?;
                    self.line.conflicts.insert(trial.plan[index], rivals);
                }
                self.evidence.failures.insert(id, cause);
                return ended(Some(TrialFailure::conflict(trial.plan[index])));
            }
        };
        if trial.landings == self.trees.landings() && !matches!(trial.purpose, Purpose::Partners(_))
        {
            self.require_clear_way(&trial.plan, &steps)?;
        }
        let candidate = steps.pop().unwrap_or_else(|| self.trees.bases[trial.landings].clone());
        let policy_loads = self.setup.inputs.policy.error.is_none();
        let start = self.trees.bases[trial.landings].tip;
        let mut run = PlanToCheck {
            is_judged_by_own_policy: self.line.is_judged_by_own_policy(&trial, policy_loads),
            ..PlanToCheck::new(trial, candidate, self.trees.latest_base().clone())
        };
        // If the tree cannot be read, a run of every suite finds out whose doing that is.
        run.suites = unless_of_change(self.lanes.choose(&run, start))?.unwrap_or(Suites::All);
        if self.lanes.is_needless(&run)? {
            self.note_pass(&run, Vec::new())?;
            return ended(None);
        }
        self.setup.workspace.observer.stage(Stage::Checking(&[&run.candidate]), 0);
        self.spawn(id, run)?;
        Ok(None)
    }

    fn spawn(&mut self, id: RunId, run: PlanToCheck) -> Result<()> {
        self.started.push(EventKind::RunStarted(run.summary()));
        self.session.work += 1;
        self.runs.start(id, run)
    }

    /// Names the changes of `plan`, which merges after this many `landings`, that edit one of `paths`.
    fn editors_of(
        &mut self,
        paths: &[String],
        landings: usize,
        plan: &[Key],
    ) -> Result<Vec<ChangeId>> {
        let mut editors = Vec::new();
        let mut before = self.trees.bases[landings].tip.tree;
        let steps = self.trees.merge(landings, &self.line.changes(plan))?.unwrap_or_default();
        for (step, id) in steps.iter().zip(self.line.ids(plan)) {
            let delta = self.setup.workspace.scratch.delta(before, step.tip.tree)?;
            if delta.files.keys().any(|path| paths.iter().any(|it| path == it.as_str())) {
                editors.push(id);
            }
            before = step.tip.tree;
        }
        Ok(editors)
    }

    fn stop(&mut self, id: RunId) -> Result<()> {
        let Some(run) = self.runs.stop(id) else { return Ok(()) };
        let started = std::mem::take(&mut self.started);
        self.session.recorder.record(started.into_iter().chain([run.stopped()]))
    }

    /// Waits at most `timeout` for a run to end, and does all that follows from it. It tells whether one did.
    fn wait(&mut self, timeout: Duration) -> Result<bool, Stop> {
        signals::check()?;
        let Some((id, run, RunEnd { mut checks, result })) = self.runs.wait(timeout)? else {
            return Ok(false);
        };
        let time = run.started.elapsed();
        let session = &mut *self.session;
        session.plan.effort.add(&checks);
        let seconds = time.as_millis() as f64 / 1000.0;
        let ended = EventKind::RunEnded { run: run.summary(), seconds, checks: checks.clone() };
        session.recorder.record([ended])?;
        let longest = self.runs.running.values().map(|run| run.started.elapsed()).max();
        self.setup.workspace.run.shorten_old_logs(longest.unwrap_or_default())?;

        if run.resolves.is_some() && result.failure.is_none() {
            match self.start(id, run.trial)? {
                Some(event) => self.send(event)?,
                None => self.record_standings()?,
            }
            return Ok(true);
        }

        // The search may come back to a tree, and what it measured itself is not called reused.
        for check in checks.iter_mut().filter(|check| check.is_from_this_run) {
            check.cached = false;
        }
        let tree = run.candidate.tip.tree;
        if run.trial.plan.is_empty() && (run.trial.landings == 0 || result.failure.is_some()) {
            self.note_base_checks(&checks, run.trial.landings);
        }
        if result.failure.is_some() {
            if let paths @ [_, ..] = &run.candidate.resolved().paths[..] {
                let remedy = format!(
                    "push a fix; if the cause is how its conflict in {} was resolved, resolve that by hand",
                    first_few(paths)
                );
                for check in checks.iter_mut().filter(|check| check.verdict == Verdict::Fail) {
                    check.remedy.get_or_insert(remedy.clone());
                }
            }
            self.evidence.failures.insert(id, HoldCause::Checks { tree, checks });
        } else {
            self.note_pass(&run, checks)?;
        }
        self.send(MachineEvent::RunEnded(id, result))?;
        Ok(true)
    }

    fn note_pass(&mut self, run: &PlanToCheck, checks: Vec<CheckResult>) -> Result<()> {
        let checks = self.lanes.on_pass(run, checks)?;
        if run.trial.stage == TrialStage::Suites && run.trial.lane == Lane::WHOLE {
            let tree = run.candidate.tip.tree;
            self.evidence.passes.insert(tree, checks);
            if run.is_judged_by_own_policy {
                self.evidence.mends.insert(tree);
            }
        }
        Ok(())
    }

    /// If one of the `actions` that came with the hold names its partners, the two are one event.
    fn hold(&mut self, key: Key, run: RunId, actions: &[Action]) -> Result<()> {
        let with = actions.iter().find_map(|action| match action {
            Action::NamePartners(held, with) if *held == key => Some(self.line.ids(with)),
            _ => None,
        });
        let Evidence { failures, refusals, refusal, .. } = &mut self.evidence;
        let cause = failures.get(&run).or(refusals.get(&key));
        let cause = cause.expect("the machine names a run that failed, or one that was refused");
        if refusals.contains_key(&key) {
            *refusal = None;
        }
        if let (Some(new_tests), HoldCause::Checks { checks, .. }) =
            (&self.checker.new_tests, cause)
        {
            new_tests.forget(checks);
        }
        // If it is let in again, the command that has failed for it gets another try.
        self.setup.workspace.resolutions.forget_failures();
        let recorder = &mut self.session.recorder;
        holds::hold(self.setup, recorder, self.line.change(key), cause.clone(), with)
    }
}
