//! The one way in which a plan that has passed lands. It is confirmed against a new look, the base is moved by
//! a push or through the forge, and what came of that is recorded.

mod forge;
mod push;

use super::fact_cache::FactCache;
use super::fact_finder::forge_would_land;
use super::holds;
use super::session::Session;
use super::setup::Setup;
use crate::config::{Check, CheckKind};
use crate::engine::{Step, protect, trust};
use crate::events::Stage;
use crate::git::Committer;
use crate::model::{
    Admitted, Base, Candidate, ChangeId, ChangeStatus, CheckResult, CommitId, Conditions,
    EventKind, HoldCause, PassedStep, Pulls, QueueEntry, Records, StaleReason, Tip, TreeId,
    WaitReason, knows_up_to_date_rule,
};
use crate::process::signals;
use crate::retry::unix_millis;
use crate::{Error, Result};

/// The way to the base. It is made before the checks run, so that a landing that cannot work fails early.
pub(super) struct Lander<'a> {
    setup: Setup<'a>,
    /// There is none if the forge makes the commits, or in a preview.
    committer: Option<Committer<'a>>,
    /// The forge is to merge, and its rules ask for a branch that is up to date.
    needs_up_to_date: bool,
}

/// A plan that has passed.
#[derive(Clone)]
pub(super) struct PassedPlan {
    base: Base,
    steps: Vec<PlanStep>,
}

/// One change of a plan that has passed.
#[derive(Clone)]
struct PlanStep {
    admitted: Admitted,
    /// The tip after it, as that was built for the checks.
    tip: Tip,
    passed: PassedStep,
}

/// What came of trying to land a plan.
pub(super) struct LandingResult {
    /// This many of its steps have landed. A push lands all of them or none.
    pub landed: usize,
    /// Where those have left the base.
    pub tip: Tip,
    pub failure: Option<LandingFailure>,
}

/// Why a plan has not landed whole.
pub(super) enum LandingFailure {
    Stale(StaleReason),
    /// The remote looked at the commits and said no, with this `message`. It may take others.
    PushRefused {
        message: String,
        /// What to do for a change that is held back for it, if that is not to mend the change.
        own_remedy: Option<String>,
        error: Error,
    },
    /// This change cannot land as it is, and its record says why.
    LeftOut(ChangeId),
    Failed(Error),
}

/// One landing that is under way.
struct Transfer<'t, 'l> {
    setup: Setup<'t>,
    session: &'t mut Session<'l>,
    /// What the forge has just said of the pull requests.
    pulls: Pulls,
    /// The commit that each step so far has landed as. One that changes nothing has none.
    commits: Vec<Option<CommitId>>,
    tip: Tip,
}

impl From<Error> for LandingFailure {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl<'a> Lander<'a> {
    /// It fails unless this run is a preview, or has the right to land.
    pub fn new(setup: Setup<'a>) -> Result<Self> {
        let mut lander = Self { setup, committer: None, needs_up_to_date: false };
        if !setup.mode().lands() {
            return Ok(lander);
        }
        let inputs = setup.inputs;
        let base = &inputs.base;
        let request = &setup.request.check;
        trust::require_base_policy(inputs, &request.source, &request.checks)?;
        let Ok(branch) = base.branch_name() else {
            let message =
                format!("the base `{}` is no branch, so nothing can land on it", base.name);
            return Err(Error::usage(message, "give --base a branch"));
        };
        if base.remote().is_some() && inputs.remotes.offline {
            let message = "landing needs the remote, which --offline rules out";
            return Err(Error::usage(message, "run without --offline"));
        }
        if !inputs.lands_by_forge() {
            lander.committer = Some(Committer::new(inputs.remotes.user, inputs.merger.scratch())?);
        } else if inputs.forge.has_token()? {
            // Admission says what is wrong with a run that has no token.
            let rules = inputs.forge.require_client()?.rules(branch)?;
            if let Some((problem, remedy)) = rules.merge_refusal(inputs.merger.method) {
                return Err(Error::landing(problem, remedy));
            }
            lander.needs_up_to_date = rules.needs_up_to_date == Some(true);
        }
        Ok(lander)
    }

    /// Whether each merge puts all other changes behind, so that a batch can never land.
    pub fn takes_one_at_a_time(&self, records: &Records) -> bool {
        let by_forge = self.setup.mode().lands() && self.setup.inputs.lands_by_forge();
        self.needs_up_to_date || (by_forge && knows_up_to_date_rule(records, unix_millis()))
    }

    /// Lands as much of `plan` as it can. It was tested under these `conditions`.
    pub fn land(
        &self,
        plan: &PassedPlan,
        conditions: &Conditions,
        session: &mut Session<'_>,
    ) -> LandingResult {
        let setup = self.setup;
        let mut transfer = Transfer {
            setup,
            session,
            pulls: Pulls::new(),
            commits: Vec::new(),
            tip: plan.base.tip,
        };
        let has_submission = !plan.submitted_heads().is_empty();
        let mut plan = plan.clone();
        let ended = self.confirm_and_move(&mut plan, &mut transfer);
        let Transfer { session, commits, tip, .. } = transfer;

        let mut entries = Vec::new();
        for (step, commit) in plan.steps.into_iter().zip(commits) {
            let status = match commit {
                Some(commit) => ChangeStatus::Landed { commit, step: step.passed },
                None => ChangeStatus::Empty(Some(step.passed)),
            };
            entries.push(QueueEntry::new(&step.admitted.change, status));
        }
        session.notifier.take_back(setup.inputs, &entries);
        let landed = entries.len();
        let mut recorded = record_landing(setup, entries, tip, conditions, session);
        if has_submission {
            let over = EventKind::Landing { heads: Vec::new() };
            recorded = recorded.and_then(|()| session.recorder.record([over]));
        }
        LandingResult { landed, tip, failure: ended.err().or(recorded.err().map(Into::into)) }
    }

    fn confirm_and_move(
        &self,
        plan: &mut PassedPlan,
        transfer: &mut Transfer<'_, '_>,
    ) -> Result<(), LandingFailure> {
        let base = plan.base.clone();
        // This is written before the journal is read, and a withdrawal likewise, so one of the two sees the other.
        let heads = plan.submitted_heads();
        if !heads.is_empty() {
            transfer.session.recorder.record([EventKind::Landing { heads: heads.clone() }])?;
        }
        transfer.confirm(&base, &mut plan.steps)?;
        self.setup.workspace.observer.stage(Stage::Landing, 0);
        if let Some(committer) = &self.committer {
            // Whoever withdraws a submission is told whether it has landed, so a signal waits for the push.
            if !heads.is_empty() {
                return signals::defer(|| push::land(plan, committer, transfer));
            }
            return push::land(plan, committer, transfer);
        }
        if let Some(id) = self.leave_out_unfit(plan, base.tip, transfer.session)? {
            return Err(LandingFailure::LeftOut(id));
        }
        forge::land(plan, transfer)
    }

    /// If the forge is to merge, has each change of `plan` wait for which it would not make the plan's tree,
    /// until the real base has moved on from `base`. It returns the first of them.
    pub fn leave_out_unfit(
        &self,
        plan: &PassedPlan,
        base: Tip,
        session: &mut Session<'_>,
    ) -> Result<Option<ChangeId>> {
        let inputs = self.setup.inputs;
        let mut first = None;
        for index in 0..plan.steps.len() {
            let Step { change, before, after, .. } = plan.step(index);
            if inputs.lands_by_forge()
                && before != after
                && !forge_would_land(inputs.merger, before, change.head, after.tree)?
            {
                let reason = WaitReason::ForgeWouldDiffer;
                session.intake.facts.refuse(change, base.commit, reason.clone());
                session.recorder.decide([QueueEntry::waits(change, reason)])?;
                first.get_or_insert(change.id.clone());
            }
        }
        Ok(first)
    }
}

fn record_landing(
    setup: Setup<'_>,
    entries: Vec<QueueEntry>,
    tip: Tip,
    conditions: &Conditions,
    session: &mut Session<'_>,
) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    for entry in &entries {
        session.intake.note_landing(setup, entry);
    }
    session.recovery.on_landing();
    session.work += entries.len();
    session.plan.conditions.get_or_insert_with(|| conditions.clone());
    session.plan.landed = Some(tip.commit);
    session.plan.steps.extend(entries.clone());
    let mut events = vec![EventKind::BaseMoved { commit: tip.commit }];
    // A batch that was cut short has left a tree that nobody has tested, and a suite that the landing does not
    // affect may be red.
    let checks = entries.last().map(|last| last.result().checks).unwrap_or_default();
    let suites = setup.inputs.policy.config.checks(CheckKind::Suite);
    let is_left_out = |suite: &Check| {
        suite.paths().is_some() && CheckResult::find(&checks, suite.name()).is_none()
    };
    if !checks.is_empty() && !suites.iter().any(is_left_out) {
        events.push(EventKind::BasePassed { commit: tip.commit });
    }
    events.extend(entries.into_iter().map(EventKind::Decided));
    session.recorder.record(events)
}

impl Transfer<'_, '_> {
    /// Reads the base, the heads and the admission again, and fails unless `steps` may still land on `base`.
    /// They get the titles and the descriptions that they have now.
    fn confirm(&mut self, base: &Base, steps: &mut [PlanStep]) -> Result<(), LandingFailure> {
        let Session { intake, recorder, .. } = &mut *self.session;
        for step in &*steps {
            intake.facts.ask_forge_again(&step.admitted.change.id);
        }
        let look = intake.look_again(self.setup, base, recorder)?;
        let look = look.ok_or(LandingFailure::Stale(StaleReason::BaseMoved))?;
        if self.commits.is_empty() && !recorder.is_base_at(base.tip.commit) {
            return Err(LandingFailure::Stale(StaleReason::BaseMoved));
        }
        for step in steps {
            let now =
                look.admission.confirm(&step.admitted, &look.changes, self.setup.is_text_tested());
            step.admitted = now.map_err(LandingFailure::Stale)?.clone();
        }
        self.pulls = look.pulls;
        Ok(())
    }

    /// Holds back the change of `step`, which has passed, for a `refusal` that only it has met with.
    fn hold_back(&mut self, step: &PlanStep, refusal: CheckResult) -> LandingFailure {
        let change = &step.admitted.change;
        let mut checks = step.passed.checks.clone();
        checks.push(refusal);
        let cause = HoldCause::Checks { tree: step.tip.tree, checks };
        match holds::hold(self.setup, &mut self.session.recorder, change, cause, Some(Vec::new())) {
            Ok(()) => LandingFailure::LeftOut(change.id.clone()),
            Err(error) => LandingFailure::Failed(error),
        }
    }
}

impl PassedPlan {
    pub fn on(base: Base) -> Self {
        Self { base, steps: Vec::new() }
    }

    /// Adds the last step of `candidate`. It has no `checks` if only a later one was tested.
    pub fn add(
        &mut self,
        admitted: Admitted,
        candidate: &Candidate,
        checks: Option<Vec<CheckResult>>,
    ) {
        let tip = candidate.tip;
        let before = self.steps.last().map_or(self.base.tip, |step| step.tip);
        let passed = PassedStep {
            needs_no_check: checks.as_ref().is_some_and(Vec::is_empty),
            resolved: candidate.resolved(),
            ..PassedStep::new(tip.tree, tip.tree == before.tree, checks.unwrap_or_default())
        };
        self.steps.push(PlanStep { admitted, tip, passed });
    }

    pub fn ids(&self) -> Vec<ChangeId> {
        self.steps.iter().map(|step| step.admitted.change.id.clone()).collect()
    }

    /// The base's tree, and then the tree after each step.
    pub fn trees(&self) -> Vec<TreeId> {
        let steps = self.steps.iter().map(|step| step.tip.tree);
        [self.base.tip.tree].into_iter().chain(steps).collect()
    }

    /// Notes that these `tests` run before some `steps`, which were tested together, and not after them.
    pub fn mark_lost_tests(&mut self, steps: &[usize], tests: &[String]) {
        let ids = self.ids();
        for &step in steps {
            let lost = self.steps[step].passed.lost_tests.get_or_insert_default();
            lost.tests.extend_from_slice(tests);
            lost.tests.sort();
            for id in steps.iter().map(|&it| &ids[it]) {
                if !lost.by.contains(id) {
                    lost.by.push(id.clone());
                }
            }
        }
    }

    /// Has admission ask for consent to each step that edits a protected path, or loses protected tests. It
    /// tells whether that is news to admission.
    pub fn ask_for_consent(&self, setup: Setup<'_>, facts: &mut FactCache) -> Result<bool> {
        let protects_tests = setup.inputs.policy.config.queue.protect_tests;
        let mut is_news = false;
        for (PlanStep { admitted, passed, .. }, trees) in
            self.steps.iter().zip(self.trees().windows(2))
        {
            let facts = facts.of(&admitted.change);
            let paths = protect::edits(setup.inputs, trees[0], trees[1])?;
            let is_known = facts.on_base.lands_protected.as_ref().is_some_and(|it| !it.is_empty());
            let reason = match &passed.lost_tests {
                _ if facts.needs_consent.is_some() => continue,
                Some(lost) if protects_tests => WaitReason::LosesTests(lost.tests.clone()),
                _ if !paths.is_empty() && !is_known => WaitReason::EditsProtected(paths),
                _ => continue,
            };
            facts.needs_consent = Some(reason);
            is_news = true;
        }
        Ok(is_news)
    }

    fn submitted_heads(&self) -> Vec<CommitId> {
        let changes = self.steps.iter().map(|step| &step.admitted.change);
        changes.filter(|change| change.is_submitted).map(|change| change.head).collect()
    }

    /// The entries of its changes, while none has landed.
    pub fn entries(&self) -> Vec<QueueEntry> {
        let entry = |step: &PlanStep| {
            QueueEntry::new(&step.admitted.change, ChangeStatus::Lands(step.passed.clone()))
        };
        self.steps.iter().map(entry).collect()
    }

    fn step(&self, index: usize) -> Step<'_> {
        let PlanStep { admitted, tip, passed } = &self.steps[index];
        let before = index.checked_sub(1).map_or(self.base.tip, |earlier| self.steps[earlier].tip);
        Step {
            change: &admitted.change,
            carried: &admitted.carried,
            resolved: &passed.resolved.paths,
            before,
            after: *tip,
            batch: None,
        }
    }
}
