//! Decides which changes the queue may land at all, before any check runs.

mod rules;
mod stacks;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

pub(super) use self::rules::{AdmissionCache, AdmissionRules, Intent, forge_would_land};
use self::rules::{AdmissionCheck, needs_forge};
use self::stacks::StackGraph;
use super::past_landings;
use crate::engine::inputs::set_title;
use crate::engine::{ChangeFinder, Changes, Inputs, Pulls};
use crate::events::{Note, Stage};
use crate::forge::Forge;
use crate::model::{
    self, Base, Change, ChangeId, ChangeStatus, CommitId, PullRequest, PullState, QueueEntry,
    WaitReason, check_change_count,
};
use crate::{Error, Result};

/// Which of a list of changes may land.
pub(super) struct Admission {
    pub changes: Vec<Change>,
    /// The changes that are not admitted, each with the reason.
    pub excluded: BTreeMap<ChangeId, QueueEntry>,
    /// Maps a change to the heads of the other open pull requests that would land inside it.
    pub carried: BTreeMap<ChangeId, Vec<CommitId>>,
    /// What the forge said of the open pull requests, and of those among `changes`.
    pub pulls: Pulls,
    /// Maps a change to those of `changes` that it contains.
    parents: HashMap<ChangeId, Vec<ChangeId>>,
    urgent: HashSet<ChangeId>,
}

impl Admission {
    /// `base` is where the base is now, which the queue itself may have moved since `inputs` were pinned.
    pub fn decide(
        inputs: &Inputs<'_>,
        base: &Base,
        mut changes: Changes,
        rules: &AdmissionRules,
        cache: &mut AdmissionCache,
    ) -> Result<Self> {
        let config = &inputs.policy.config;
        let merger = inputs.merger;
        let scratch = inputs.merger.scratch();
        merger.observer.stage(Stage::Admitting, 0);
        let forge = forge_to_ask(inputs, &changes, rules)?;
        // A change may contain an open pull request that is not in the list.
        let (pulls, unlisted) = match &forge {
            Some(forge) => other_pulls(&inputs.finder(), &**forge, &changes)?,
            None => (changes.pulls.clone().unwrap_or_default(), Vec::new()),
        };
        for change in &mut changes.list {
            set_title(change, &pulls);
        }
        let all = changes.list.iter().chain(&unlisted);
        let graph = StackGraph::new(scratch, base.tip.commit, all.clone(), &cache.landed)?;
        cache.landed = all.filter_map(|it| Some((it.head, graph.landed_as(it)?))).collect();
        cache.expire(&pulls);

        let mut excluded = BTreeMap::new();
        let mut open = Vec::new();
        let pull_of = |change: &Change| change.pull_in(&pulls);
        for change in &changes.list {
            let Some(commit) = graph.landed_as(change) else {
                open.push(change);
                continue;
            };
            let is_open = pull_of(change).is_some_and(|pull| pull.state == PullState::Open);
            let status = if is_open
                && past_landings::is_offered_again(merger, base.tip, change.head, commit)?
            {
                ChangeStatus::Waits(WaitReason::LandsNothing(commit))
            } else {
                ChangeStatus::LandedEarlier(commit)
            };
            excluded.insert(change.id.clone(), QueueEntry::unmerged(change, status));
        }
        check_change_count(open.len())?;
        let new = open.iter().copied().filter(|change| cache.searched.insert(change.head));
        past_landings::note_reverted_landings(merger, base.tip, &Vec::from_iter(new))?;
        let parents = graph.parents(&open);
        let has_label = |change: &Change| {
            let urgent = config.queue.urgent.as_ref();
            pull_of(change).zip(urgent).is_some_and(|(pull, urgent)| pull.has_label(urgent))
        };
        // An urgent change cannot land ahead of what it contains.
        let urgent: HashSet<ChangeId> = (open.iter())
            .filter(|change| rules.first.contains(&change.id) || has_label(change))
            .flat_map(|change| parents[&change.id].iter().chain([&change.id]).cloned())
            .collect();

        let mut check = AdmissionCheck::new(
            inputs,
            base,
            forge.as_deref(),
            &pulls,
            rules,
            changes.by_default,
            cache,
        );
        for change in open {
            let pause = if urgent.contains(&change.id) { None } else { rules.pause.clone() };
            let entry =
                check.objection_to(change)?.or(pause.map(|it| QueueEntry::waits(change, it)));
            if let Some(entry) = entry {
                excluded.insert(change.id.clone(), entry);
            }
        }

        // A change that is kept out must not land by way of one that shares its commits.
        let (mut outside, admitted): (Vec<&Change>, Vec<&Change>) =
            changes.list.iter().partition(|change| excluded.contains_key(&change.id));
        outside.extend(&unlisted);
        let mut carried: BTreeMap<ChangeId, Vec<CommitId>> = BTreeMap::new();
        let mut blocked = Vec::new();
        for (change, other) in graph.sharing_commits(&admitted, &outside) {
            let is_blocked = if !graph.contains(change, other) {
                // A push to a vetoed parent must not set free the child that has its older commits.
                let is_older = change.pull.is_none() || other.pull < change.pull;
                is_older
                    && graph.share_unadmitted(change, other, &admitted)
                    && check.is_vetoed(other)?
            } else if pull_of(change)
                .zip(pull_of(other))
                .is_some_and(|(own, other)| copies(other, own))
            {
                check.is_vetoed(other)?
            } else if let Some(entry) = excluded.get(&other.id) {
                // A rebase by the forge leaves no sign in git that it has landed.
                let is_merged = |pull: &PullRequest| {
                    base.branch_name().is_ok_and(|branch| pull.is_merged_into(branch))
                };
                entry.status != ChangeStatus::Empty && !pull_of(other).is_some_and(is_merged)
            } else {
                carried.entry(change.id.clone()).or_default().push(other.head);
                check.cache.forget(&other.id);
                check.objection_to(other)?.is_some()
            };
            if is_blocked {
                let entry = QueueEntry::waits(change, WaitReason::Contains(other.id.clone()));
                blocked.push((change.id.clone(), entry));
            }
        }
        excluded.extend(blocked);
        Ok(Self { changes: changes.list, excluded, carried, pulls, parents, urgent })
    }

    pub fn admitted(&self) -> Vec<Change> {
        self.changes.iter().filter(|it| !self.excluded.contains_key(&it.id)).cloned().collect()
    }

    pub fn parents(&self, change: &Change) -> &[ChangeId] {
        self.parents.get(&change.id).map_or(&[], Vec::as_slice)
    }

    /// The entry of `change`, if that head is held back and its partners are not known yet.
    pub fn lacks_partners(&self, change: &Change) -> Option<&QueueEntry> {
        self.excluded.get(&change.id).filter(|entry| {
            entry.result.change.head == change.head
                && entry.status == ChangeStatus::Held { with: None }
        })
    }

    pub fn is_urgent(&self, change: &Change) -> bool {
        self.urgent.contains(&change.id)
    }

    pub fn parents_first<'c>(&'c self, changes: &'c [Change]) -> Vec<&'c Change> {
        model::parents_first(changes, |change| (&change.id, self.parents(change)))
    }
}

/// Whether `other`, which `pull` contains, only offers commits of `pull` again. Anybody can open such a pull
/// request, and must not be able to hold up the first with it.
fn copies(other: &PullRequest, pull: &PullRequest) -> bool {
    let is_strangers = other.branch.is_none() && other.author != pull.author;
    other.number > pull.number && (other.head == pull.head || is_strangers)
}

/// Returns what the forge says of `changes` and of all open pull requests, and fetches the open ones
/// that are not among `changes`.
fn other_pulls(
    finder: &ChangeFinder<'_>,
    forge: &dyn Forge,
    changes: &Changes,
) -> Result<(Pulls, Vec<Change>)> {
    let mut pulls: Pulls = match &changes.pulls {
        Some(pulls) => pulls.clone(),
        None => {
            let open = forge.open_pulls(finder.base.branch_name()?)?;
            open.into_iter().map(|pull| (pull.number, pull)).collect()
        }
    };
    let listed: BTreeSet<u64> = changes.list.iter().filter_map(|change| change.pull).collect();
    let mut heads = BTreeMap::new();
    for &number in pulls.keys().filter(|number| !listed.contains(number)) {
        if let Some(head) = finder.remotes.pull_head(number)? {
            heads.insert(number, head);
        }
    }
    for number in listed {
        if let Entry::Vacant(not_open) = pulls.entry(number) {
            not_open.insert(forge.pull(number)?);
        }
    }
    Ok((pulls, finder.fetch_pulls(&heads)?))
}

/// Returns the forge if admission may ask it. It refuses a landing whose conditions cannot be checked.
fn forge_to_ask<'a>(
    inputs: &Inputs<'a>,
    changes: &Changes,
    rules: &AdmissionRules,
) -> Result<Option<Box<dyn Forge + 'a>>> {
    let config = &inputs.policy.config;
    let forge = &inputs.forge;
    let is_wanted = forge.location()?.is_some() || needs_forge(inputs);
    let has_token = forge.has_token()?;
    // The forge is told nothing of a landing on a local base.
    let is_local = inputs.base.remote().is_none();
    if rules.intent == Intent::Preview {
        if is_wanted && !has_token && (!is_local || needs_forge(inputs)) {
            inputs.merger.observer.note(Note::VotesNotChecked);
        }
        return if has_token && inputs.base.branch_name().is_ok() {
            forge.client()
        } else {
            Ok(None)
        };
    }

    // Only a writer can push a branch, so that stands in for a label.
    let is_asking = |change: &Change| -> Result<bool> {
        let Some(name) = inputs.queue_branch(change) else {
            return Ok(change.pull.is_some() && config.has_admission_rule());
        };
        let listing = inputs.remotes.listing(inputs.remotes.require_main()?)?;
        Ok(listing.refs.get(&name) == Some(change.head.into()))
    };
    let has_branches = config.queue.branches.is_some();
    let mut is_safe = config.has_admission_rule() || has_branches;
    if changes.by_default {
        for change in &changes.list {
            is_safe &= is_asking(change)?;
        }
    }
    if changes.by_default && !is_safe && !(is_local && rules.takes_local_branches) {
        let instead = if is_local {
            "or add --branches for all local branches"
        } else {
            "or set `[queue] branches` in the base's policy, or on a forge `[queue] label`, `[queue] approvals` or `[votes] min`"
        };
        return Err(Error::usage(
            "with no change named, --land would land anybody's work",
            format!("name the changes that `landgate queue` lists; {instead}"),
        ));
    }
    let has_pulls = changes.list.iter().any(|change| change.pull.is_some());
    // Where the policy asks for votes or checks, a branch waits whatever the forge says.
    if is_local && !has_token && !(has_pulls && needs_forge(inputs)) {
        if has_pulls && is_wanted {
            inputs.merger.observer.note(Note::VetoesNotRead);
        }
        return Ok(None);
    }
    let are_branches =
        has_branches && changes.list.iter().all(|it| inputs.queue_branch(it).is_some());
    if (!is_wanted && !changes.by_default) || (are_branches && !has_token && !needs_forge(inputs)) {
        return Ok(None);
    }
    let client = forge.require_client()?;
    if !has_token {
        return Err(Error::forge(
            "landing needs a token for the forge, to count vetoes and to close what has landed",
            "set GH_TOKEN, GITLAB_TOKEN or GITEA_TOKEN",
        ));
    }
    Ok(Some(client))
}
