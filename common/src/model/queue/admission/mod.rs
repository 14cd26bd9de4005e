//! Decides whether each change waits, and why, before any check runs.
//! Once a change is admitted, `model/machine` decides when it is tested.
//!
//! The rules are written as if they could ask git and the forge. Where one lacks an answer it returns the
//! question, and [`Applications::decide`] is called again once that has been answered.

mod facts;
mod stacks;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

pub use self::facts::*;
pub use self::stacks::StackGraph;
use super::hold::{Hold, HoldRules, Millis};
use super::records::Records;
use super::recovery::StaleReason;
use super::status::{ChangeStatus, HoldCause, QueueEntry, WaitReason};
use crate::Error;
use crate::error::Owner;
use crate::model::change::{Change, ChangeId, Trust};
use crate::model::flakiness::Flakiness;
use crate::model::ids::CommitId;
use crate::model::landing::{Conflict, Landing, Method, Tip};
use crate::model::machine::Priority;
use crate::model::protection::MergeObstacle;
use crate::model::pull::{PullRequest, PullState, Pulls};
use crate::model::verdict::Verdict;
use crate::model::votes::RequiredCheck;

/// The command of a `[resolve]` table that gives no verdict is run for one head so many times.
const MAX_RESOLVER_TRIES: u32 = 3;

/// For this long after the forge has refused a pull request for being behind, its rule is taken to hold.
const BEHIND_MEMORY: Millis = 60 * 60 * 1000;

/// What the policy and the command line ask of a change.
#[derive(Clone, Default)]
pub struct AdmissionRules {
    /// Nothing is to land, so what only a landing needs is not asked for.
    pub is_preview: bool,
    /// The base's name on the forge. It is empty if the base is no branch.
    pub branch: String,
    /// The name of the default branch, if that is not the base.
    pub default_branch: Option<String>,
    /// Naming a change stands in for this label, and for nothing else.
    pub label: Option<String>,
    pub urgent_label: Option<String>,
    /// The changes that the command line puts at the front.
    pub first: Vec<ChangeId>,
    /// The heads at which the changes that the command line names were first found.
    pub named_heads: Vec<CommitId>,
    pub votes: usize,
    pub approvals: usize,
    /// The policy asks for votes, approvals or checks, which only a pull request can have.
    pub needs_reviews: bool,
    /// This run starts no check that is outside the sandbox, or on the CI.
    pub may_run_untrusted: bool,
    pub has_secrets: bool,
    pub has_ci_check: bool,
    pub method: Method,
    pub lands_by_forge: bool,
    /// The forge may be asked about pull requests.
    pub has_forge: bool,
    /// The policy admits pull requests by what only the forge can tell.
    pub expects_forge: bool,
    /// The base is on the forge, so the forge's own rules apply to it.
    pub has_forge_rules: bool,
    /// The queue removes a branch that has landed.
    pub deletes_branches: bool,
    /// Why the changes that are not urgent must wait, if the queue is paused.
    pub pause: Option<WaitReason>,
    /// The base's policy does not load, and these rules are those of the last one that did.
    pub is_policy_broken: bool,
    /// There are none if holds are not heeded.
    pub holds: Option<HoldRules>,
}

/// The changes that ask to land, and all that is known about them.
pub struct Applications<'a> {
    pub rules: &'a AdmissionRules,
    pub base: Tip,
    pub changes: &'a [Change],
    /// The open pull requests that are not among `changes`, and that those may contain.
    pub others: &'a [Change],
    pub pulls: &'a Pulls,
    pub graph: &'a StackGraph,
    /// It has an entry for each of `changes` and `others`.
    pub facts: &'a HashMap<ChangeId, Facts>,
    pub records: &'a Records,
    pub flakiness: &'a Flakiness,
    pub now: Millis,
}

/// Which changes may land.
#[derive(Clone, Debug, Default)]
pub struct Admission {
    /// They are in the order of their arrival, or in that in which they were named.
    pub admitted: Vec<Admitted>,
    /// The other changes, each with the reason.
    pub excluded: Vec<QueueEntry>,
}

/// A change that may land once it has passed.
#[derive(Clone, Debug)]
pub struct Admitted {
    pub change: Change,
    /// The listed changes that it contains.
    pub parents: Vec<ChangeId>,
    /// The heads of the other open pull requests that would land inside it.
    pub carried: Vec<CommitId>,
    pub priority: Priority,
    /// It edits nothing but the policy, and has consent.
    pub may_mend_policy: bool,
}

/// A rule's answer, or else the change about which it must first have a question answered.
type Ruling<'a, T> = Result<T, (&'a Change, Question)>;

/// Reads a fact about `change`, or asks for it.
fn need<'a, T>(fact: &'a Option<T>, change: &'a Change, question: Question) -> Ruling<'a, &'a T> {
    fact.as_ref().ok_or((change, question))
}

impl<'a> Applications<'a> {
    /// Returns the admission, or the questions that must be answered first.
    pub fn decide(&self) -> Result<Admission, Vec<(&'a Change, Question)>> {
        let open: Vec<&Change> =
            self.changes.iter().filter(|it| self.graph.landed_as(it).is_none()).collect();
        let parents = self.graph.parents(&open);
        // An urgent change cannot land ahead of what it contains.
        let mut urgent: HashSet<&ChangeId> = HashSet::new();
        for change in open.iter().filter(|change| self.is_urgent(change)) {
            urgent.extend(parents[&change.id].iter().chain([&change.id]));
        }

        let dropped = self.records.dropped();
        let mut questions = Vec::new();
        let mut excluded: HashMap<&ChangeId, ChangeStatus> = HashMap::new();
        for change in self.changes {
            match self.exclusion(change, urgent.contains(&change.id), &dropped) {
                Ok(Some(status)) => _ = excluded.insert(&change.id, status),
                Ok(None) => {}
                Err(question) => questions.push(question),
            }
        }
        if !questions.is_empty() {
            return Err(questions);
        }

        // On top of an untrusted change, a writer's would be tested without the secrets.
        let mut admissible = open.clone();
        admissible.retain(|change| !excluded.contains_key(&change.id));
        let mut trust: HashMap<&ChangeId, Trust> = HashMap::new();
        for change in &admissible {
            trust.insert(&change.id, self.trust_of(change).map_err(|question| vec![question])?);
        }
        let lacks_secrets =
            |id: &ChangeId| self.rules.has_secrets && trust.get(id) == Some(&Trust::Untrusted);
        for change in admissible.iter().filter(|change| !lacks_secrets(&change.id)) {
            if let Some(parent) = parents[&change.id].iter().find(|it| lacks_secrets(it)) {
                let reason = WaitReason::AwaitsParent(parent.clone());
                excluded.insert(&change.id, ChangeStatus::Waits(reason));
            }
        }

        // A change that is kept out must not land by way of one that shares its commits.
        let (mut outside, inside): (Vec<&Change>, Vec<&Change>) =
            self.changes.iter().partition(|change| excluded.contains_key(&change.id));
        outside.extend(self.others);
        let mut carried: HashMap<&ChangeId, Vec<CommitId>> = HashMap::new();
        let mut blocked = Vec::new();
        for (change, other) in self.graph.sharing_commits(&inside, &outside) {
            let status = excluded.get(&other.id);
            match self.is_blocked_by(change, other, status, &inside) {
                Ok(true) => blocked.push((&change.id, WaitReason::Contains(other.id.clone()))),
                Ok(false) if status.is_none() && self.lands_inside(change, other) => {
                    carried.entry(&change.id).or_default().push(other.head);
                }
                Ok(false) => {}
                Err(question) => questions.push(question),
            }
        }
        if !questions.is_empty() {
            return Err(questions);
        }
        for (id, reason) in blocked {
            excluded.insert(id, ChangeStatus::Waits(reason));
        }

        let is_retry = |id: &ChangeId| open.iter().any(|it| it.id == *id && self.is_retry(it));
        let mut admission = Admission::default();
        for change in self.changes {
            if let Some(status) = excluded.remove(&change.id) {
                admission.excluded.push(QueueEntry::new(change, status));
                continue;
            }
            let parents = parents[&change.id].clone();
            let priority = if lacks_secrets(&change.id) {
                Priority::WithoutSecrets
            } else if urgent.contains(&change.id) {
                Priority::Urgent
            } else if self.is_retry(change) || parents.iter().any(is_retry) {
                Priority::Retry
            } else {
                Priority::Normal
            };
            admission.admitted.push(Admitted {
                change: Change { trust: trust[&change.id], ..change.clone() },
                parents,
                carried: carried.remove(&change.id).unwrap_or_default(),
                priority,
                may_mend_policy: self.may_mend_policy(change) == Ok(true),
            });
        }
        admission.admitted.sort_by_key(|Admitted { change, .. }| {
            let turn = if change.is_named { None } else { self.records.turn(change) };
            turn.unwrap_or(u64::MAX)
        });
        Ok(admission)
    }

    /// Says why a listed change is not admitted, whatever it contains.
    fn exclusion(
        &self,
        change: &'a Change,
        is_urgent: bool,
        dropped: &BTreeSet<CommitId>,
    ) -> Ruling<'a, Option<ChangeStatus>> {
        if let Some(commit) = self.graph.landed_as(change) {
            return self.status_of_landed(change, commit).map(Some);
        }
        if let Some(reason) = self.objection_to_state(change)? {
            return waits(reason);
        }
        if let Some(commit) = self.dropped_commit_in(change, dropped) {
            return waits(WaitReason::ContainsDropped(commit));
        }
        if let Some(status) = self.objection_to_content(change)? {
            return Ok(Some(status));
        }
        let may_mend_policy = self.may_mend_policy(change)?;
        match &self.rules.pause {
            Some(pause) if !is_urgent => waits(pause.clone()),
            _ if self.rules.is_policy_broken && !may_mend_policy => {
                waits(WaitReason::PolicyDoesNotLoad)
            }
            _ => Ok(None),
        }
    }

    /// The status of a change whose head `commit` has brought into the base. If the change is still on
    /// offer, either its landing has yet to be finished, or the same head is being offered again.
    fn status_of_landed(&self, change: &'a Change, commit: CommitId) -> Ruling<'a, ChangeStatus> {
        let facts = &self.facts[&change.id];
        let is_reverted = || match facts.error {
            Some(_) => Ok(&true),
            None => need(&facts.on_base.is_reverted, change, Question::IsReverted),
        };
        // No trailer names a head that is merely in the base's history.
        let has_trailer = commit != change.head;
        let is_offered_again = match change.pull_in(self.pulls) {
            Some(pull) => pull.state == PullState::Open && (!has_trailer || *is_reverted()?),
            None => self.rules.deletes_branches && has_trailer && *is_reverted()?,
        };
        Ok(if is_offered_again {
            ChangeStatus::Waits(WaitReason::LandsNothing(commit))
        } else {
            ChangeStatus::LandedEarlier(commit)
        })
    }

    /// Says why the change is not asking to land here at all, or cannot.
    fn objection_to_state(&self, change: &'a Change) -> Ruling<'a, Option<WaitReason>> {
        let rules = self.rules;
        let facts = &self.facts[&change.id];
        if let Some(pull) = change.pull_in(self.pulls) {
            if let Some(reason) = WaitReason::of_state(pull, &rules.branch, rules.label.as_ref()) {
                return Ok(Some(reason));
            }
            let is_disputed = pull.head != change.head || facts.of_look.lacks_ref;
            return Ok(is_disputed.then_some(WaitReason::HeadIsDisputed));
        }
        if rules.is_preview || facts.error.is_some() {
            return Ok(None);
        }
        if rules.lands_by_forge {
            return Ok(Some(WaitReason::ForgeNeedsPullRequest));
        }
        if rules.needs_reviews {
            return Ok(Some(WaitReason::IsNoPullRequest));
        }
        let needs_pull_request = rules.has_forge_rules
            && *need(&facts.of_look.needs_pull_request, change, Question::NeedsPullRequest)?;
        Ok(needs_pull_request.then_some(WaitReason::ForgeNeedsPullRequest))
    }

    /// Finds a commit of `change` that somebody has taken out of the base, unless the change was let in since.
    fn dropped_commit_in(&self, change: &Change, dropped: &BTreeSet<CommitId>) -> Option<CommitId> {
        let retried = self.records.get(&change.id).and_then(|record| record.retried);
        if retried == Some(change.head) || (self.rules.is_preview && change.is_named) {
            return None;
        }
        self.graph.first_among(change, dropped, self.rules.method)
    }

    /// Says why a change that asks to land may not.
    fn objection_to_content(&self, change: &'a Change) -> Ruling<'a, Option<ChangeStatus>> {
        let facts = &self.facts[&change.id];
        if let Some(hold) = self.hold_of(change)
            && !self.has_lapsed(hold)
            && !self.is_ended_by_consent(hold, change)?
        {
            return Ok(Some(hold.status()));
        }
        if let Some(error) = &facts.error {
            return Ok(Some(self.status_after_error(change, error)));
        }
        need(&facts.of_head.edits_policy, change, Question::EditsPolicy)?;
        if let Some(status) = self.earlier_merge_that_stands(change)? {
            return Ok(Some(status));
        }
        if let Some(reason) = facts.of_look.work_in_the_way.clone() {
            return waits(reason);
        }
        if let Some(reason) = facts.on_base.refusal.clone() {
            return waits(reason);
        }
        if self.rules.method == Method::Rebase
            && let Some(lost) = need(&facts.of_head.lost_by_rebase, change, Question::LostByRebase)?
        {
            return Ok(Some(ChangeStatus::held_alone(HoldCause::Conflict(lost.clone()))));
        }
        if let Some(reason) = self.lack_of_consent(change)? {
            return waits(reason);
        }
        if change.pull.is_none() {
            return Ok(self.objection_to_branch(change)?.map(ChangeStatus::Waits));
        }
        if !self.is_on_forge(change) {
            return Ok(None);
        }

        let Some(reviews) = &facts.of_pull.reviews else {
            // It is held even if it would merge after another: it has no patch for votes to be on.
            return match need(&facts.on_base.merge, change, Question::Merge)?.conflict() {
                Some(it) => Ok(Some(ChangeStatus::held_alone(HoldCause::Conflict(it.clone())))),
                None => Err((change, Question::Reviews)),
            };
        };
        if let Some(reason) = self.objection_of_reviewers(reviews) {
            return waits(reason);
        }
        if let Some(reason) = self.objection_to_stranger(change)? {
            return waits(reason);
        }
        Ok(self.objection_of_forge(change)?.map(ChangeStatus::Waits))
    }

    /// Applies `protect` and `protect_tests`. What only a plan can show, such as an edit that follows a rename
    /// into a protected folder, is found when that is about to land.
    fn lack_of_consent(&self, change: &'a Change) -> Ruling<'a, Option<WaitReason>> {
        let facts = &self.facts[&change.id];
        let mut reason = facts.needs_consent.clone();
        if reason.is_none() && facts.of_head.edits_protected {
            let paths = need(&facts.on_base.lands_protected, change, Question::LandsProtected)?;
            if !paths.is_empty() {
                reason = Some(WaitReason::EditsProtected(paths.clone()));
            }
        }
        // A job that only measures cannot see a review. The job that lands its report will look for one.
        let is_left_to_landing = self.rules.is_preview
            && self.rules.expects_forge
            && !self.rules.has_forge
            && change.pull.is_some()
            && matches!(reason, Some(WaitReason::EditsProtected(_)));
        if reason.is_none() || is_left_to_landing || self.has_consent(change)? {
            return Ok(None);
        }
        Ok(reason)
    }

    /// Unlike a pull request, a branch does not say which base it is for. One that was made from the default
    /// branch is taken to be meant for that.
    fn objection_to_branch(&self, change: &'a Change) -> Ruling<'a, Option<WaitReason>> {
        let Some(name) = &self.rules.default_branch else { return Ok(None) };
        let fact = &self.facts[&change.id].on_base.brings_default_branch;
        if self.records.is_allowed(change) || !*need(fact, change, Question::BringsDefaultBranch)? {
            return Ok(None);
        }
        Ok(Some(WaitReason::BringsDefaultBranch(name.clone())))
    }

    /// A label and a name stay when a stranger pushes again. Votes and approvals are for one patch.
    fn objection_to_stranger(&self, change: &'a Change) -> Ruling<'a, Option<WaitReason>> {
        let rules = self.rules;
        if self.trust_of(change)? != Trust::Untrusted {
            return Ok(None);
        }
        let is_reviewed = rules.votes > 0 || rules.approvals > 0;
        let is_another_head = change.is_named && !rules.named_heads.contains(&change.head);
        if !is_reviewed && (rules.label.is_some() || is_another_head) {
            return Ok(Some(WaitReason::IsUntrusted));
        }
        Ok((!rules.may_run_untrusted).then_some(WaitReason::NeedsSandbox))
    }

    /// git words one fault differently from try to try, so a status that says as much already is kept.
    fn status_after_error(&self, change: &Change, error: &Error) -> ChangeStatus {
        let message = error.message.lines().next().unwrap_or_default().trim_end().to_owned();
        let error = Error { message, ..error.clone() };
        match (error.owner(), self.records.status(change)) {
            (Owner::World, Some(same @ ChangeStatus::Waits(WaitReason::NoAnswer(_)))) => {
                same.clone()
            }
            (Owner::World, _) => ChangeStatus::Waits(WaitReason::NoAnswer(error)),
            (_, Some(same @ ChangeStatus::Held { cause: HoldCause::Error(_), .. })) => same.clone(),
            _ => ChangeStatus::held_alone(HoldCause::Error(error)),
        }
    }

    /// A change that did not merge, or landed nothing, stays out for as long as that is so.
    fn earlier_merge_that_stands(&self, change: &'a Change) -> Ruling<'a, Option<ChangeStatus>> {
        let merge = || need(&self.facts[&change.id].on_base.merge, change, Question::Merge);
        Ok(match self.records.status(change) {
            Some(held @ ChangeStatus::Held { cause: HoldCause::Conflict(earlier), with }) => {
                // A command that has failed for it is not run again after each landing.
                if let Landing::Clean(_, today) = merge()?
                    && today.assumed.is_some()
                    && today.assumed == earlier.resolvable_by
                {
                    return Ok((!self.is_resolver_due(change, earlier)).then(|| held.clone()));
                }
                merge()?.conflict().map(|today| {
                    // The words of git name commits, which every landing changes.
                    let conflict = if today.paths == earlier.paths { earlier } else { today };
                    let cause = HoldCause::Conflict(conflict.clone());
                    ChangeStatus::Held { cause, with: with.clone() }
                })
            }
            Some(ChangeStatus::Held { cause: HoldCause::Error(_), .. }) => merge().map(|_| None)?,
            Some(ChangeStatus::Empty(_)) if self.rules.method != Method::Merge => {
                let is_empty =
                    matches!(merge()?, Landing::Clean(it, _) if it.tree == self.base.tree);
                is_empty.then_some(ChangeStatus::Empty(None))
            }
            _ => None,
        })
    }

    /// A command that gave no verdict may have met an outage, so it is tried twice more, after growing pauses.
    fn is_resolver_due(&self, change: &Change, conflict: &Conflict) -> bool {
        let (Some(rules), Some(record)) = (&self.rules.holds, self.records.get(&change.id)) else {
            return false;
        };
        let tries = record.failed_resolutions.unwrap_or(1);
        let age = Duration::from_millis(self.now.saturating_sub(record.updated));
        conflict.resolver.as_ref().is_some_and(|it| it.verdict == Verdict::Unmeasured)
            && tries < MAX_RESOLVER_TRIES
            && age >= rules.pause * tries
    }

    /// Applies the policy's votes, approvals and required checks.
    fn objection_of_reviewers(&self, reviews: &ReviewCount) -> Option<WaitReason> {
        let AdmissionRules { votes, approvals, .. } = *self.rules;
        if !reviews.vetoes.is_empty() {
            Some(WaitReason::VetoedBy(reviews.vetoes.clone()))
        } else if reviews.votes < votes {
            Some(WaitReason::LacksVotes { has: reviews.votes, needs: votes })
        } else if votes > 0 && !reviews.has_vote_on_patch {
            // A vote need not be on today's tree, which every landing changes and the queue checks itself.
            Some(WaitReason::LacksNewVote)
        } else if reviews.approvals < approvals {
            Some(WaitReason::LacksApprovals { has: reviews.approvals, needs: approvals })
        } else if !reviews.not_green.is_empty() {
            Some(WaitReason::NotGreen(reviews.not_green.clone()))
        } else {
            None
        }
    }

    /// Applies the forge's own rules, and sees that a merge by the forge would give the tested tree.
    fn objection_of_forge(&self, change: &'a Change) -> Ruling<'a, Option<WaitReason>> {
        let facts = &self.facts[&change.id];
        if !self.rules.has_forge_rules {
            return Ok(None);
        }
        let mut obstacles =
            need(&facts.of_pull.forge_obstacles, change, Question::ForgeObstacles)?.clone();
        // The author's work comes before the reviewers', since a push may void their approval.
        obstacles.sort_by_key(|obstacle| {
            !matches!(obstacle, MergeObstacle::NotGreen(it) if it.iter().any(RequiredCheck::has_failed))
        });
        for obstacle in obstacles {
            return Ok(Some(match obstacle {
                MergeObstacle::LacksApprovals { has, needs } => {
                    WaitReason::LacksApprovals { has, needs }
                }
                MergeObstacle::NotGreen(checks) => WaitReason::NotGreen(checks),
                MergeObstacle::IsBehind if self.rules.lands_by_forge => WaitReason::IsBehind,
                MergeObstacle::IsBehind => continue,
                MergeObstacle::Other { problem, remedy } => WaitReason::Rule { problem, remedy },
            }));
        }
        if !self.rules.lands_by_forge {
            return Ok(None);
        }
        match need(&facts.of_pull.forge_merge, change, Question::ForgeMerge)? {
            ForgeMerge::GivesAnotherTree => return Ok(Some(WaitReason::ForgeWouldDiffer)),
            ForgeMerge::KeepsUnfitMessage => return Ok(Some(WaitReason::UnfitMessage)),
            ForgeMerge::IsSame => {}
        }
        let is_too_far_behind = !self.graph.is_on_top_of(change, self.base.commit)
            && (knows_up_to_date_rule(self.records, self.now)
                || *need(&facts.of_look.needs_up_to_date, change, Question::NeedsUpToDate)?);
        Ok(is_too_far_behind.then_some(WaitReason::IsBehind))
    }

    /// Whether `other`, which is not admitted, keeps out `change`, with which it shares commits. `status` is
    /// that of `other`, if it is listed.
    fn is_blocked_by(
        &self,
        change: &'a Change,
        other: &'a Change,
        status: Option<&ChangeStatus>,
        admitted: &[&Change],
    ) -> Ruling<'a, bool> {
        if !self.graph.contains(change, other) {
            // A push to a vetoed parent must not set free the child that has its older commits.
            let is_older = change.pull.is_none() || other.pull < change.pull;
            return Ok(is_older
                && self.graph.share_unadmitted(change, other, admitted)
                && self.is_vetoed(other)?);
        }
        if !self.lands_inside(change, other) {
            return self.is_vetoed(other);
        }
        let Some(status) = status else {
            return Ok(self.objection_to_state(other)?.is_some()
                || self.objection_to_content(other)?.is_some()
                || self.trust_of(other)? == Trust::Untrusted);
        };
        // A rebase by the forge leaves no sign in git that it has landed.
        let is_merged = |pull: &PullRequest| pull.is_merged_into(&self.rules.branch);
        Ok(!matches!(status, ChangeStatus::Empty(_))
            && !other.pull_in(self.pulls).is_some_and(is_merged))
    }

    /// Whether `change` contains `other`, and that is more than a later offer of the same commits. Anybody can
    /// open such a pull request, and must not be able to hold up the first with it.
    fn lands_inside(&self, change: &Change, other: &Change) -> bool {
        let is_copy = match (change.pull_in(self.pulls), other.pull_in(self.pulls)) {
            (Some(pull), Some(other)) => {
                let is_strangers = other.branch.is_none() && other.author != pull.author;
                other.number > pull.number && (other.head == pull.head || is_strangers)
            }
            _ => false,
        };
        self.graph.contains(change, other) && !is_copy
    }

    /// A pull request whose reviews cannot be read counts as vetoed.
    fn is_vetoed(&self, change: &'a Change) -> Ruling<'a, bool> {
        let facts = &self.facts[&change.id];
        if !self.is_on_forge(change) {
            return Ok(false);
        }
        Ok(facts.error.is_some() || *need(&facts.of_look.is_vetoed, change, Question::IsVetoed)?)
    }

    fn may_mend_policy(&self, change: &'a Change) -> Ruling<'a, bool> {
        let facts = &self.facts[&change.id];
        Ok(*need(&facts.of_head.edits_policy, change, Question::EditsPolicy)?
            && *need(&facts.on_base.lands_only_policy, change, Question::LandsOnlyPolicy)?
            && self.has_consent(change)?)
    }

    /// Consent is for one head. It comes from `--allow`, or from another writer's approval on the forge.
    fn has_consent(&self, change: &'a Change) -> Ruling<'a, bool> {
        let is_approved = &self.facts[&change.id].of_pull.is_approved_at_head;
        Ok(self.records.is_allowed(change)
            || (self.is_on_forge(change)
                && *need(is_approved, change, Question::IsApprovedAtHead)?))
    }

    fn trust_of(&self, change: &'a Change) -> Ruling<'a, Trust> {
        let is_by_writer = &self.facts[&change.id].of_pull.is_by_writer;
        let is_strangers = match change.pull_in(self.pulls) {
            Some(pull) if self.rules.has_forge => {
                pull.branch.is_none() && !*need(is_by_writer, change, Question::IsByWriter)?
            }
            _ => change.trust == Trust::Untrusted,
        };
        if !is_strangers && !self.rules.has_ci_check {
            return Ok(Trust::Ordinary);
        }
        Ok(Trust::of(is_strangers, self.has_consent(change)?))
    }

    fn is_ended_by_consent(&self, hold: &Hold, change: &'a Change) -> Ruling<'a, bool> {
        Ok(hold.ends_with_consent
            && self.facts[&change.id].error.is_none()
            && self.trust_of(change)? == Trust::WithConsent)
    }

    fn is_on_forge(&self, change: &Change) -> bool {
        self.rules.has_forge && change.pull_in(self.pulls).is_some()
    }

    fn is_urgent(&self, change: &Change) -> bool {
        let labelled = change.pull_in(self.pulls).zip(self.rules.urgent_label.as_ref());
        self.rules.first.contains(&change.id)
            || labelled.is_some_and(|(pull, label)| pull.has_label(label))
    }

    /// Whether the change, if it is admitted, is back by itself after a run that gave no verdict.
    fn is_retry(&self, change: &Change) -> bool {
        self.hold_of(change).is_some_and(Hold::is_unmeasured)
    }

    fn hold_of(&self, change: &Change) -> Option<&'a Hold> {
        let rules = self.rules.holds.as_ref()?;
        self.records.hold(&change.id).filter(|hold| hold.applies_to(change, rules))
    }

    fn has_lapsed(&self, hold: &Hold) -> bool {
        let rules = self.rules.holds.as_ref();
        rules.is_some_and(|rules| hold.has_lapsed(rules, self.flakiness, self.now))
    }
}

fn waits<'a>(reason: WaitReason) -> Ruling<'a, Option<ChangeStatus>> {
    Ok(Some(ChangeStatus::Waits(reason)))
}

/// Whether a recent refusal shows that the forge merges only a pull request that is up to date.
pub fn knows_up_to_date_rule(records: &Records, now: Millis) -> bool {
    records.refused_as_behind.is_some_and(|at| now.abs_diff(at) < BEHIND_MEMORY)
}

impl Admitted {
    /// Whether a run of this one says as much of `other`.
    pub fn is_tested_like(&self, other: &Self, is_text_tested: bool) -> bool {
        let has_same_text = self.change.title == other.change.title
            && self.change.description == other.change.description;
        self.change.head == other.change.head && (has_same_text || !is_text_tested)
    }
}

impl Admission {
    /// Finds a change that has passed as `tested` in this later admission, or says why it may not land.
    /// `listed` holds all the changes that this admission is about.
    pub fn confirm(
        &self,
        tested: &Admitted,
        listed: &[Change],
        is_text_tested: bool,
    ) -> Result<&Admitted, StaleReason> {
        let Change { id, head, .. } = &tested.change;
        if listed.iter().any(|change| change.id == *id && change.head != *head) {
            return Err(StaleReason::HeadMoved(id.clone()));
        }
        let Some(now) = self.admitted.iter().find(|it| it.change.id == *id) else {
            return Err(StaleReason::NoLongerAdmitted(id.clone()));
        };
        let has_lost_consent =
            tested.change.trust == Trust::WithConsent && now.change.trust != Trust::WithConsent;
        if has_lost_consent || (tested.may_mend_policy && !now.may_mend_policy) {
            Err(StaleReason::NoLongerAdmitted(id.clone()))
        } else if now.parents.iter().any(|parent| !tested.parents.contains(parent)) {
            Err(StaleReason::NewParent(id.clone()))
        } else if !tested.is_tested_like(now, is_text_tested) {
            Err(StaleReason::TextEdited(id.clone()))
        } else {
            Ok(now)
        }
    }
}
