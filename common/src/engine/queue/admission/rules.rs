//! The rules that one change must meet by itself: the policy's, and the forge's own.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::engine::{Inputs, Merger, Pulls, VoteCounter};
use crate::events::Note;
use crate::forge::Forge;
use crate::model::{
    Base, Change, ChangeId, CommitId, Conflict, Landing, MergeObstacle, Method, PullRequest,
    QueueEntry, Readiness, RequiredCheck, Review, Tip, TreeId, WaitReason, has_reserved_line,
    ordinary_approvals, skips_ci,
};
use crate::retry::{Budget, unix_time};
use crate::{ErrorKind, Result};

/// For this long after the forge has refused a pull request for being behind, the rule is taken to hold.
const BEHIND_MEMORY: Duration = Duration::from_hours(1);

/// What the admitted changes are wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::engine::queue) enum Intent {
    /// A preview may run in a job that has no token, and then leaves votes to the job that lands.
    Preview,
    Landing,
}

/// What decides admission, besides the policy and the forge.
pub(in crate::engine::queue) struct AdmissionRules {
    pub intent: Intent,
    /// The user asked for the local branches.
    pub takes_local_branches: bool,
    /// The changes that the command line puts at the front.
    pub first: Vec<ChangeId>,
    /// Why the changes that are not urgent must wait, if the queue is paused.
    pub pause: Option<WaitReason>,
    /// The changes that an earlier decision keeps out.
    pub held: BTreeMap<ChangeId, QueueEntry>,
}

/// The answers that need not be sought again at every look.
#[derive(Default)]
pub(in crate::engine::queue) struct AdmissionCache {
    /// Maps a head that has landed to the base's commit that brought it in.
    pub(super) landed: HashMap<CommitId, CommitId>,
    answers: HashMap<ChangeId, PullAssessment>,
    /// A forge does not date a pull request anew when a check turns green. So those that wait are asked
    /// about again in turn, as this allows.
    budget: Budget,
    /// A rebase of these heads is known to lose nothing.
    rebase_whole: HashSet<CommitId>,
    /// These heads have been searched for a landing that was reverted.
    pub(super) searched: HashSet<CommitId>,
    /// When the forge last refused a pull request for being behind, as the time since 1970. A token may be
    /// unable to read that rule, and then learns it in this way.
    pub refused_as_behind: Option<Duration>,
}

/// What the reviews and the checks of a pull request came to.
struct PullAssessment {
    /// The pull request as it then was.
    pull: PullRequest,
    objection: Option<WaitReason>,
    asked: Instant,
}

/// Holds changes against the rules, one at a time.
pub(super) struct AdmissionCheck<'a> {
    inputs: &'a Inputs<'a>,
    base: &'a Base,
    /// There is none if the forge may not be asked.
    forge: Option<(&'a dyn Forge, VoteCounter<'a>)>,
    pulls: &'a Pulls,
    rules: &'a AdmissionRules,
    /// Naming a change stands in for the label, and for nothing else.
    needs_label: bool,
    pub cache: &'a mut AdmissionCache,
    /// Whether the forge's rules let only pull requests land, once that has been asked.
    needs_pull_request: Option<bool>,
    /// A preview goes on without rules that its token cannot read.
    skips_forge_rules: bool,
}

impl AdmissionCache {
    /// Has the forge asked about `change` afresh.
    pub fn forget(&mut self, change: &ChangeId) {
        self.answers.remove(change);
    }

    /// Somebody else has moved the base, and may have rewritten it.
    pub fn forget_landings(&mut self) {
        self.landed.clear();
        self.rebase_whole.clear();
        self.searched.clear();
    }

    /// Whether a recent refusal shows that the forge merges only a pull request that is up to date.
    pub fn knows_up_to_date_rule(&self) -> bool {
        self.refused_as_behind.is_some_and(|at| unix_time() < at.saturating_add(BEHIND_MEMORY))
    }

    /// Drops the answers about pull requests that have changed, and the oldest of those that made one wait.
    pub(super) fn expire(&mut self, pulls: &Pulls) {
        self.answers.retain(|_, answer| pulls.get(&answer.pull.number) == Some(&answer.pull));
        let waiting = self.answers.iter().filter(|(_, answer)| answer.objection.is_some());
        let mut waiting: Vec<_> = waiting.map(|(id, answer)| (answer.asked, id.clone())).collect();
        waiting.sort();
        for (_, id) in waiting.iter().take_while(|_| self.budget.spend()) {
            self.answers.remove(id);
        }
    }
}

impl<'a> AdmissionCheck<'a> {
    pub fn new(
        inputs: &'a Inputs<'a>,
        base: &'a Base,
        forge: Option<&'a dyn Forge>,
        pulls: &'a Pulls,
        rules: &'a AdmissionRules,
        needs_label: bool,
        cache: &'a mut AdmissionCache,
    ) -> Self {
        let votes = &inputs.policy.config.votes;
        let scratch = inputs.merger.scratch();
        Self {
            inputs,
            base,
            forge: forge.map(|it| (it, VoteCounter::new(it, votes, scratch, base.tip.tree))),
            pulls,
            rules,
            needs_label,
            cache,
            needs_pull_request: None,
            skips_forge_rules: !inputs.is_on_main_remote(),
        }
    }

    /// Says why `change` may not land, or returns `None` if it may. A new rule belongs here.
    pub fn objection_to(&mut self, change: &Change) -> Result<Option<QueueEntry>> {
        let pull = change.pull_in(self.pulls);
        let reason = match pull {
            Some(pull) => self.objection_to_state(change, pull)?,
            None => self.objection_to_branch()?,
        };
        if let Some(reason) = reason {
            return Ok(Some(QueueEntry::waits(change, reason)));
        } else if let Some(held) = self.rules.held.get(&change.id) {
            return Ok(Some(held.clone()));
        } else if let Some(conflict) = self.loss_by_rebase(change)? {
            return Ok(Some(QueueEntry::conflicts(change, Some(Vec::new()), conflict)));
        }
        let Some(pull) = pull else { return Ok(None) };
        if self.forge.is_none() {
            return Ok(None);
        }
        if !self.cache.answers.contains_key(&change.id) {
            let tree = match self.inputs.merger.merge(self.base.tip, change)? {
                Landing::Clean(tip) => tip.tree,
                // It is held even if it would merge after another: it has no patch for votes to be on.
                Landing::Conflict(conflict) => {
                    return Ok(Some(QueueEntry::conflicts(change, Some(Vec::new()), conflict)));
                }
            };
            let objection = match self.objection_of_reviewers(change, pull, tree)? {
                None => self.objection_of_forge(pull, tree)?,
                objection => objection,
            };
            let answer = PullAssessment { pull: pull.clone(), objection, asked: Instant::now() };
            self.cache.answers.insert(change.id.clone(), answer);
        }
        let reason = match self.cache.answers[&change.id].objection.clone() {
            None => self.is_too_far_behind(pull)?.then_some(WaitReason::IsBehind),
            objection => objection,
        };
        Ok(reason.map(|reason| QueueEntry::waits(change, reason)))
    }

    pub fn is_vetoed(&self, change: &Change) -> Result<bool> {
        let pull = change.pull_in(self.pulls);
        let Some((pull, (_, votes))) = pull.zip(self.forge.as_ref()) else { return Ok(false) };
        Ok(votes.readiness(pull, change.head, None, 0)?.tally.vetoes().next().is_some())
    }

    fn objection_to_branch(&mut self) -> Result<Option<WaitReason>> {
        if self.rules.intent == Intent::Preview {
            return Ok(None);
        } else if self.inputs.lands_by_forge() {
            return Ok(Some(WaitReason::ForgeNeedsPullRequest));
        } else if needs_forge(self.inputs) {
            return Ok(Some(WaitReason::IsNoPullRequest));
        }
        // The rules hold for a queue of branches too, which may have no token.
        if self.needs_pull_request.is_none()
            && !self.skips_forge_rules
            && let Some(forge) = self.inputs.forge.client()?
        {
            self.needs_pull_request =
                Some(forge.rules(self.base.branch_name()?)?.needs_pull_request);
        }
        Ok((self.needs_pull_request == Some(true)).then_some(WaitReason::ForgeNeedsPullRequest))
    }

    fn objection_to_state(
        &self,
        change: &Change,
        pull: &PullRequest,
    ) -> Result<Option<WaitReason>> {
        let label =
            if self.needs_label { self.inputs.policy.config.queue.label.as_ref() } else { None };
        if let Some(reason) = WaitReason::of_state(pull, self.base.branch_name()?, label) {
            return Ok(Some(reason));
        }
        Ok((pull.head != change.head).then_some(WaitReason::HeadIsDisputed))
    }

    fn loss_by_rebase(&mut self, change: &Change) -> Result<Option<Conflict>> {
        let merger = self.inputs.merger;
        if merger.method != Method::Rebase || self.cache.rebase_whole.contains(&change.head) {
            return Ok(None);
        }
        let conflict = merger.lost_by_rebase(self.base.tip, change.head)?;
        if conflict.is_none() {
            self.cache.rebase_whole.insert(change.head);
        }
        Ok(conflict)
    }

    /// Applies the policy's votes, approvals and required checks. `tree` is what the head lands alone.
    fn objection_of_reviewers(
        &self,
        change: &Change,
        pull: &PullRequest,
        tree: TreeId,
    ) -> Result<Option<WaitReason>> {
        let Some((forge, votes)) = &self.forge else { return Ok(None) };
        let config = &self.inputs.policy.config;
        let reviews = forge.reviews(pull.number)?;
        let needs = config.votes.min.unwrap_or(0);
        let Readiness { tally, mut checks, .. } =
            votes.readiness_by(&reviews, pull, pull.head, Some(tree), needs)?;
        let vetoes: Vec<String> = tally.vetoes().map(ToString::to_string).collect();
        let has = tally.approvals().count();
        checks.retain(|check| !check.is_green());
        // A vote need not be on today's tree, which every landing changes: the queue checks that tree
        // itself. It must be on today's patch.
        Ok(if !vetoes.is_empty() {
            Some(WaitReason::VetoedBy(vetoes))
        } else if has < needs {
            Some(WaitReason::LacksVotes { has, needs })
        } else if needs > 0 && !tally.approvals().any(|approval| approval.is_same_patch) {
            Some(WaitReason::LacksNewVote)
        } else {
            let lacks_approvals = self.lack_of_approvals(change, votes, &reviews, pull, tree)?;
            lacks_approvals.or((!checks.is_empty()).then_some(WaitReason::NotGreen(checks)))
        })
    }

    fn lack_of_approvals(
        &self,
        change: &Change,
        votes: &VoteCounter<'_>,
        reviews: &[Review],
        pull: &PullRequest,
        tree: TreeId,
    ) -> Result<Option<WaitReason>> {
        let needs = self.inputs.policy.config.queue.approvals;
        let mut has = 0;
        for (account, head) in ordinary_approvals(reviews, &pull.author) {
            if has < needs && votes.is_writer(account)? {
                has += usize::from(head == pull.head || self.lands_same_patch(change, head, tree)?);
            }
        }
        Ok((has < needs).then_some(WaitReason::LacksApprovals { has, needs }))
    }

    /// Whether an `earlier` head makes the same edits to the base as `tree` does. One that is gone does not.
    fn lands_same_patch(&self, change: &Change, earlier: CommitId, tree: TreeId) -> Result<bool> {
        let merger = self.inputs.merger;
        let base = self.base.tip;
        let earlier = match self.inputs.finder().old_head(&earlier.to_string()) {
            Err(error) if error.kind == ErrorKind::Change => return Ok(false),
            found => found?,
        };
        let Some(then) = merger.merge(base, &Change { head: earlier, ..change.clone() })?.tip()
        else {
            return Ok(false);
        };
        let patch = |tree| merger.scratch().patch_digest(base.tree, tree);
        Ok(patch(then.tree)? == patch(tree)?)
    }

    /// Applies the forge's own rules, and sees that a merge by the forge would give `tree`.
    fn objection_of_forge(
        &mut self,
        pull: &PullRequest,
        tree: TreeId,
    ) -> Result<Option<WaitReason>> {
        if self.skips_forge_rules {
            return Ok(None);
        }
        let Some((forge, _)) = &self.forge else { return Ok(None) };
        let inputs = self.inputs;
        let base = self.base.tip;
        let mut obstacles = match forge.obstacles(pull) {
            Err(error)
                if self.rules.intent == Intent::Preview && error.kind == ErrorKind::Forge =>
            {
                inputs.merger.observer.note(Note::RulesNotRead(&error));
                self.skips_forge_rules = true;
                return Ok(None);
            }
            obstacles => obstacles?,
        };
        // The author's work comes before the reviewers', since a push may void their approval.
        obstacles.sort_by_key(|obstacle| {
            !matches!(obstacle, MergeObstacle::NotGreen(it) if it.iter().any(RequiredCheck::has_failed))
        });
        let reason = obstacles.into_iter().find_map(|obstacle| match obstacle {
            MergeObstacle::LacksApprovals { has, needs } => {
                Some(WaitReason::LacksApprovals { has, needs })
            }
            MergeObstacle::NotGreen(checks) => Some(WaitReason::NotGreen(checks)),
            MergeObstacle::IsBehind => inputs.lands_by_forge().then_some(WaitReason::IsBehind),
            MergeObstacle::Other { problem, remedy } => Some(WaitReason::Rule { problem, remedy }),
        });
        Ok(if reason.is_some() || !inputs.lands_by_forge() {
            reason
        } else if !forge_would_land(inputs.merger, base, pull.head, tree)? {
            Some(WaitReason::ForgeWouldDiffer)
        } else {
            let is_rebase = inputs.merger.method == Method::Rebase;
            (is_rebase && has_unfit_message(inputs, base, pull.head)?)
                .then_some(WaitReason::UnfitMessage)
        })
    }

    /// This is not cached, since every landing leaves the others behind.
    fn is_too_far_behind(&self, pull: &PullRequest) -> Result<bool> {
        if !self.inputs.lands_by_forge() || self.skips_forge_rules {
            return Ok(false);
        }
        let Some((forge, _)) = &self.forge else { return Ok(false) };
        let base = self.base.tip.commit;
        let lineage = &self.inputs.merger.scratch().lineages(base, [pull.head])?[0];
        Ok(lineage.only_merge_base() != Some(base)
            && (self.cache.knows_up_to_date_rule()
                || forge.rules(&pull.base)?.needs_up_to_date == Some(true)))
    }
}

/// Whether the forge's merge button, pressed for `head` while the base is at `onto`, would give `tree`.
pub(in crate::engine::queue) fn forge_would_land(
    merger: Merger<'_>,
    onto: Tip,
    head: CommitId,
    tree: TreeId,
) -> Result<bool> {
    // Whatever the method, a forge offers the button only if a plain merge has no conflict.
    let plain = Merger { method: Method::Merge, ..merger };
    let is_offered =
        merger.method != Method::Rebase || plain.merge_as_forge(onto, head)?.tip().is_some();
    Ok(is_offered && merger.merge_as_forge(onto, head)?.tip().is_some_and(|tip| tip.tree == tree))
}

/// Tells whether a forge's rebase, which keeps messages as they are, would land one that the queue would
/// have mended: with a `Landgate-*` line, or at the tip with a marker that skips CI.
fn has_unfit_message(inputs: &Inputs<'_>, base: Tip, head: CommitId) -> Result<bool> {
    let own = inputs.merger.merge_tree.commits_to_replay(base.commit, head, &[])?;
    for &id in &own {
        let message = inputs.merger.scratch().commit_in_utf8(id)?.message;
        if has_reserved_line(&message) || (own.last() == Some(&id) && skips_ci(&message)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the policy asks for something that only a forge can tell or do.
pub(super) fn needs_forge(inputs: &Inputs<'_>) -> bool {
    let votes = &inputs.policy.config.votes;
    let queue = &inputs.policy.config.queue;
    votes.min.is_some_and(|min| min > 0)
        || !votes.required_checks.is_empty()
        || queue.approvals > 0
        || inputs.lands_by_forge()
}
