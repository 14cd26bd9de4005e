//! Keeps admission's facts from one look to the next, each for as long as it stays true.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::Error;
use crate::model::{
    Admission, Change, ChangeId, ChangeStatus, CommitId, Facts, Landing, PullRequest, Pulls,
    WaitReason,
};
use crate::retry::Budget;

/// The pause before a merge that the forge has put off is tried again doubles at most this often.
const MAX_DOUBLINGS: u32 = 5;

/// What git and the forge have said of the changes. None of it is a decision, and all can be asked again.
#[derive(Default)]
pub(super) struct FactCache {
    pub facts: HashMap<ChangeId, Facts>,
    sources: HashMap<ChangeId, FactSource>,
    /// Maps a head that has landed to the base's commit that brought it in.
    pub landed: HashMap<CommitId, CommitId>,
    /// These heads have been searched for a landing that was reverted.
    pub searched: HashSet<CommitId>,
    /// A forge does not date a pull request anew when a check turns green. So those that wait are asked
    /// about again in turn, as this allows.
    budget: Budget,
    /// The digest of the policy under which reviews were counted.
    policy: Option<String>,
}

/// What one change's facts are about, and when they were found.
struct FactSource {
    head: CommitId,
    base: CommitId,
    pull: Option<PullRequest>,
    /// When the forge's answers first made it wait.
    waits_since: Option<Instant>,
    failed_at: Option<Instant>,
    /// When the forge put off its merge, and how often it has done so at this head.
    put_off_at: Option<Instant>,
    times_put_off: u32,
    /// Its commits could not be fetched, or their history could not be read.
    is_unread: bool,
}

impl FactCache {
    /// Somebody else may have rewritten the base, and the policy may be another.
    pub fn start_over(&mut self, policy: Option<String>) {
        self.landed.clear();
        self.searched.clear();
        for facts in self.facts.values_mut() {
            facts.of_head = Default::default();
            facts.on_base.merge = None;
            if policy != self.policy {
                facts.needs_consent = None;
                facts.on_base.lands_protected = None;
                facts.of_pull = Default::default();
            }
        }
        self.policy = policy;
    }

    /// Drops what may no longer be true of `changes` on `base`, and all about other changes. An error stands
    /// for `pause`, so that a change which always fails costs little.
    pub fn refresh(&mut self, changes: &[&Change], base: CommitId, pulls: &Pulls, pause: Duration) {
        let mut old_facts = std::mem::take(&mut self.facts);
        let mut old_sources = std::mem::take(&mut self.sources);
        for &Change { id, head, pull, .. } in changes {
            let pull = pull.and_then(|number| pulls.get(&number));
            let known = old_sources.remove(id).filter(|source| source.head == *head);
            let (mut source, mut facts) = match known.zip(old_facts.remove(id)) {
                Some(known) => known,
                None => (FactSource::new(*head, base), Facts::default()),
            };
            facts.of_look = Default::default();
            source.move_to(base, &mut facts);
            if facts.on_base.merge.as_ref().is_some_and(Landing::is_provisional) {
                facts.on_base.merge = None;
            }
            facts
                .of_head
                .lost_by_rebase
                .take_if(|it| it.as_ref().is_some_and(|it| it.is_provisional));
            if source.pull.as_ref() != pull {
                source.pull = pull.cloned();
                source.waits_since = None;
                facts.of_pull = Default::default();
            }
            if source.failed_at.take_if(|at| at.elapsed() >= pause).is_some() {
                source.is_unread = false;
                facts.error = None;
            }
            let put_off_for = pause.saturating_mul(1 << source.times_put_off.min(MAX_DOUBLINGS));
            if source.put_off_at.take_if(|at| at.elapsed() >= put_off_for).is_some() {
                facts.on_base.refusal = None;
            }
            self.sources.insert(id.clone(), source);
            self.facts.insert(id.clone(), facts);
        }

        let mut waiting = Vec::new();
        for (id, source) in &self.sources {
            waiting.extend(source.waits_since.map(|since| (since, id.clone())));
        }
        waiting.sort();
        for (_, id) in waiting {
            if !self.budget.spend() {
                break;
            }
            self.ask_forge_again(&id);
        }
    }

    pub fn ask_forge_again(&mut self, id: &ChangeId) {
        if let (Some(facts), Some(source)) = (self.facts.get_mut(id), self.sources.get_mut(id)) {
            facts.of_pull = Default::default();
            source.waits_since = None;
        }
    }

    /// Notes the pull requests that wait for something which the forge may show without a new date.
    pub fn note_waiting(&mut self, admission: &Admission) {
        for entry in &admission.excluded {
            let ChangeStatus::Waits(reason) = &entry.status else { continue };
            let is_for_queue =
                entry.status.keeps_turn() && *reason != WaitReason::PolicyDoesNotLoad;
            if self.facts[entry.id()].of_pull.reviews.is_some()
                && !is_for_queue
                && let Some(source) = self.sources.get_mut(entry.id())
            {
                source.waits_since.get_or_insert_with(Instant::now);
            }
        }
    }

    /// The facts of a change that the last [`Self::refresh`] was given.
    pub fn of(&mut self, change: &Change) -> &mut Facts {
        self.facts.entry(change.id.clone()).or_default()
    }

    pub fn fail(&mut self, change: &Change, error: Error) {
        self.of(change).error = Some(error);
        if let Some(source) = self.sources.get_mut(&change.id) {
            source.failed_at = Some(Instant::now());
        }
    }

    pub fn fail_to_read(&mut self, change: &Change, error: Error) {
        self.fail(change, error);
        if let Some(source) = self.sources.get_mut(&change.id) {
            source.is_unread = true;
        }
    }

    pub fn is_readable(&self, change: &Change) -> bool {
        !self.sources[&change.id].is_unread && !self.facts[&change.id].of_look.lacks_ref
    }

    /// Has `change` wait for `reason` until the base moves on from `base`.
    pub fn refuse(&mut self, change: &Change, base: CommitId, reason: WaitReason) {
        if let Some(facts) = self.facts.get_mut(&change.id)
            && let Some(source) = self.sources.get_mut(&change.id)
        {
            source.move_to(base, facts);
            facts.on_base.refusal = Some(reason);
        }
    }

    /// Does the same, but for no longer than a pause, which grows each time.
    pub fn put_off(&mut self, change: &Change, base: CommitId, reason: WaitReason) {
        self.refuse(change, base, reason);
        if let Some(source) = self.sources.get_mut(&change.id) {
            source.put_off_at = Some(Instant::now());
            source.times_put_off += 1;
        }
    }
}

impl FactSource {
    fn new(head: CommitId, base: CommitId) -> Self {
        Self {
            head,
            base,
            pull: None,
            waits_since: None,
            failed_at: None,
            put_off_at: None,
            times_put_off: 0,
            is_unread: false,
        }
    }

    fn move_to(&mut self, base: CommitId, facts: &mut Facts) {
        if self.base != base {
            self.base = base;
            facts.on_base = Default::default();
            // The new base may have the edits that a rebase would lose.
            facts.of_head.lost_by_rebase.take_if(|lost| lost.is_some());
        }
    }
}
