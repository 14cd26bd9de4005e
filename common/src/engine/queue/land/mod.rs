//! Moves the base to a plan that has passed, by a push or through the forge.

mod forge;
mod push;

use super::admission::{Admission, AdmissionCache, forge_would_land};
use super::intake::{Intake, LookCache, QueueRequest};
use super::notify::Notifier;
use crate::engine::{Inputs, Step, trust};
use crate::events::Stage;
use crate::git::Committer;
use crate::model::{Base, CommitId, QueueEntry, StaleReason, Tip, WaitReason};
use crate::{Error, Result};

/// A branch that can be landed on. It is built before the checks run, so that a landing that cannot work
/// fails early.
pub(super) struct Destination<'a> {
    inputs: &'a Inputs<'a>,
    /// There is none if the forge makes the commits.
    committer: Option<Committer<'a>>,
    /// The forge is to merge, and its rules ask for a branch that is up to date.
    needs_up_to_date: bool,
}

/// A plan that has passed.
pub(super) struct PassedPlan<'a> {
    pub base: &'a Base,
    pub steps: &'a [QueueEntry],
    /// The tip after each step, as it was built for the checks.
    pub tips: &'a [Tip],
    /// What is admitted, as read just now.
    pub admission: &'a Admission,
}

/// What came of trying to land a plan.
pub(super) struct LandingResult {
    /// The steps that have landed, with their commits. A push lands all of them or none.
    pub landed: Vec<QueueEntry>,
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
    /// The forge will not merge these changes as they are.
    NotMerged(Vec<QueueEntry>),
    Failed(Error),
}

impl From<Error> for LandingFailure {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl<'a> Destination<'a> {
    /// Returns `None` for a preview. It fails unless this run has the right to land.
    pub fn if_landing(inputs: &'a Inputs<'a>, request: &QueueRequest) -> Result<Option<Self>> {
        if !request.land {
            return Ok(None);
        }
        trust::require_base_policy(inputs, &request.check.source, &request.check.checks)?;
        let Inputs { base, remotes, merger, .. } = inputs;
        let Ok(branch) = base.branch_name() else {
            let message =
                format!("the base `{}` is no branch, so nothing can land on it", base.name);
            return Err(Error::usage(message, "give --base a branch"));
        };
        if base.remote().is_some() && remotes.offline {
            let message = "landing needs the remote, which --offline rules out";
            return Err(Error::usage(message, "run without --offline"));
        }
        if !inputs.lands_by_forge() {
            let committer = Some(Committer::new(remotes.user, merger.scratch())?);
            return Ok(Some(Self { inputs, committer, needs_up_to_date: false }));
        }
        // Admission says what is wrong with a run that has no token.
        let rules = if inputs.forge.has_token()? {
            Some(inputs.forge.require_client()?.rules(branch)?)
        } else {
            None
        };
        if let Some((problem, remedy)) =
            rules.as_ref().and_then(|it| it.merge_refusal(merger.method))
        {
            return Err(Error::landing(problem, remedy));
        }
        let needs_up_to_date = rules.is_some_and(|it| it.needs_up_to_date == Some(true));
        Ok(Some(Self { inputs, committer: None, needs_up_to_date }))
    }

    /// Whether each merge puts all other changes behind, so that a batch can never land.
    pub fn takes_one_at_a_time(&self, cache: &AdmissionCache) -> bool {
        self.needs_up_to_date || (self.committer.is_none() && cache.knows_up_to_date_rule())
    }

    /// Lands as much of `plan` as it can.
    pub fn land(
        &self,
        plan: &PassedPlan<'_>,
        intake: &Intake<'_>,
        cache: &mut LookCache,
        notifier: &mut Notifier,
    ) -> LandingResult {
        self.inputs.merger.observer.stage(Stage::Landing, 0);
        let mut result = LandingResult { landed: Vec::new(), tip: plan.base.tip, failure: None };
        let ended = match &self.committer {
            Some(committer) => push::land(self.inputs, committer, plan, notifier, &mut result),
            None => forge::land(intake, plan, cache, notifier, &mut result),
        };
        notifier.take_back(self.inputs, &result.landed);
        LandingResult { failure: ended.err(), ..result }
    }
}

impl PassedPlan<'_> {
    /// If the forge is to merge, lists the changes for which it would not make the plan's trees.
    pub fn unfit_for_forge(&self, inputs: &Inputs<'_>) -> Result<Vec<QueueEntry>> {
        if !inputs.lands_by_forge() {
            return Ok(Vec::new());
        }
        let mut unfit = Vec::new();
        for index in 0..self.steps.len() {
            let Step { change, before, after, .. } = self.step(index);
            if before != after && !forge_would_land(inputs.merger, before, change.head, after.tree)?
            {
                unfit.push(QueueEntry::waits(change, WaitReason::ForgeWouldDiffer));
            }
        }
        Ok(unfit)
    }

    fn step(&self, index: usize) -> Step<'_> {
        let change = &self.steps[index].result.change;
        let carried: &[CommitId] =
            self.admission.carried.get(&change.id).map_or(&[], Vec::as_slice);
        let before = index.checked_sub(1).map_or(self.base.tip, |earlier| self.tips[earlier]);
        Step { change, carried, before, after: self.tips[index], batch: None }
    }
}
