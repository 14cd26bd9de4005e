//! Keeps the queue's status and its comment true on each pull request that asked to be queued, and closes
//! those that have landed. All of it can be done twice without harm, so the run after a crash finishes it.
//!
//! This module decides which pull requests are due. `page` writes to one, in the words of `notice`.

mod branches;
mod notice;
mod page;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use self::notice::Notice;
use self::page::{Page, PageWriter, StatusSetter};
use super::intake::{Intake, LookCache};
use super::past_landings::RecentCommits;
use crate::Result;
use crate::engine::{Inputs, Pulls};
use crate::events::Stage;
use crate::forge::Forge;
use crate::model::{
    Change, ChangeId, ChangeName, ChangeStatus, CommitId, PullRequest, PullState, QueueEntry,
    QueueStatus, WaitReason,
};
use crate::process::signals;
use crate::retry::Budget;

/// The pull requests outside the queue's list are looked at this often.
const OUTSIDE_INTERVAL: Duration = Duration::from_mins(1);
/// Of the pull requests that do not ask to be queued, only so many are searched for an outdated word.
const RECENT_PULLS: usize = 20;

/// What the forge has been told, so that it is told only what is new.
#[derive(Default)]
pub(super) struct Notifier {
    told: HashMap<ChangeId, Told>,
    /// The pull requests whose status says that they are about to land.
    announced: Vec<(ChangeId, PullRequest)>,
    /// The recent pull requests that the queue does not list, and when they were last read.
    outside: Vec<(QueueEntry, PullRequest)>,
    read_outside: Option<Instant>,
    budget: Budget,
    statuses: StatusSetter,
    /// A pull request has been retargeted to the base, and so may be admitted now.
    pub has_retargeted: bool,
}

/// How the queue stands.
pub(super) struct News<'a> {
    pub intake: &'a Intake<'a>,
    pub base: CommitId,
    pub entries: &'a [QueueEntry],
    /// The changes in line, in order.
    pub line: Vec<ChangeId>,
    pub pulls: &'a Pulls,
    /// The run ends after this, so nothing can be put off.
    pub is_last: bool,
}

/// The last round's dealings with one change.
struct Told {
    state: PageState,
    /// Its page has a word from the queue.
    has_heard: bool,
}

/// All that a page depends on.
#[derive(PartialEq)]
struct PageState {
    head: CommitId,
    status: ChangeStatus,
    place: Option<QueueStatus>,
    may_have_asked: bool,
}

impl Notifier {
    /// Sets the status of `change` to success, just before it lands. The forge's rules may ask for that.
    pub fn announce(&mut self, inputs: &Inputs<'_>, change: &Change, pulls: &Pulls) -> Result<()> {
        let Some(pull) = change.pull_in(pulls) else { return Ok(()) };
        if !inputs.is_on_main_remote() {
            return Ok(());
        }
        self.told.remove(&change.id);
        self.announced.push((change.id.clone(), pull.clone()));
        self.statuses.set(inputs, &*inputs.forge.require_client()?, pull, &Notice::landing())
    }

    /// Takes the success back from those that are not among `landed`, even in a run that is interrupted.
    pub fn take_back(&mut self, inputs: &Inputs<'_>, landed: &[QueueEntry]) {
        for (id, pull) in std::mem::take(&mut self.announced) {
            if landed.iter().all(|entry| *entry.id() != id)
                && let Ok(forge) = inputs.forge.require_client()
            {
                _ = signals::defer(|| {
                    self.statuses.set(inputs, &*forge, &pull, &Notice::in_line(None))
                });
            }
        }
    }

    /// Tells the forge what is new, and removes the branches that have landed. One failure does not keep the
    /// rest from being done.
    pub fn notify(&mut self, news: &News<'_>, cache: &mut LookCache) -> Result<()> {
        let inputs = news.intake.inputs;
        let mut told = Ok(());
        if !inputs.is_on_main_remote() {
            return Ok(());
        }
        let mut spent = self.newly_landed_branches(news);
        if (news.intake.lists_pulls() || news.entries.iter().any(|it| it.id().pull().is_some()))
            && let Some(forge) = inputs.forge.client()?
        {
            let read = self.read_outside(news, &*forge);
            let mut writer = PageWriter::new(news.intake, &*forge, cache, &mut self.statuses);
            let due = due_pages(news, &self.outside, &mut self.told);
            if !due.is_empty() {
                inputs.merger.observer.stage(Stage::NotifyingForge, due.len());
            }
            for page in due {
                inputs.merger.observer.advance(1);
                if news.is_last || !page.can_wait() || self.budget.spend() {
                    let record = |has_heard| {
                        _ = self.told.insert(page.entry.id().clone(), page.told(has_heard))
                    };
                    told = told.and(writer.write(&page).map(record));
                }
            }
            told = told.and(read);
            self.has_retargeted |= writer.has_retargeted;
            spent.extend(writer.spent_branches);
        }

        let known = news.entries.iter().chain(self.outside.iter().map(|(entry, _)| entry));
        let known: HashSet<&ChangeId> = known.map(QueueEntry::id).collect();
        self.told.retain(|id, _| known.contains(id));
        let numbers: HashSet<u64> = known.iter().filter_map(|id| id.pull()).collect();
        cache.comments.keep_only(|number| numbers.contains(&number));
        told.and(branches::delete(inputs, spent))
    }

    /// Lists those of `[queue] branches` that have landed since the last round, each with its head.
    fn newly_landed_branches(&mut self, news: &News<'_>) -> Vec<(String, CommitId)> {
        let landed = |entry: &QueueEntry| {
            let change = &entry.result.change;
            // A head that is merely in the base is a branch that nobody has committed to yet.
            entry.status.commit().filter(|&commit| commit != change.head)?;
            let name = news.intake.inputs.queue_branch(change)?;
            let state = || PageState::of(entry, None, true);
            let before =
                self.told.insert(change.id.clone(), Told { state: state(), has_heard: false });
            before.is_none_or(|it| it.state != state()).then_some((name, change.head))
        };
        news.entries.iter().filter_map(landed).collect()
    }

    /// Finds the recent pull requests that the queue does not list, and that may need a word: one that was
    /// closed or merged, a draft, or one against another branch.
    fn read_outside(&mut self, news: &News<'_>, forge: &dyn Forge) -> Result<()> {
        let listed: HashSet<&ChangeId> = news.entries.iter().map(QueueEntry::id).collect();
        self.outside.retain(|(entry, _)| !listed.contains(entry.id()));
        let has_left = |(id, Told { state, .. }): (&ChangeId, &Told)| {
            let is_outside = self.outside.iter().any(|(entry, _)| entry.id() == id);
            state.status.commit().is_none() && !listed.contains(id) && !is_outside
        };
        let is_due = self.read_outside.is_none_or(|at| at.elapsed() > OUTSIDE_INTERVAL);
        if !news.intake.lists_pulls() || !(is_due || self.told.iter().any(has_left)) {
            return Ok(());
        }
        let inputs = news.intake.inputs;
        let branch = inputs.base.branch_name()?;
        let mut recent = forge.recent_pulls()?;
        let commits = RecentCommits::read(inputs.merger.scratch(), news.base)?;
        // A pull request against any other branch may be in another queue.
        let mut topics: HashSet<String> =
            news.pulls.values().filter_map(|it| it.branch.clone()).collect();
        recent.sort_by_key(|pull| pull.number);
        for pull in &recent {
            if pull.base == branch || topics.contains(&pull.base) {
                topics.extend(pull.branch.clone());
            }
        }
        let entry = |pull: PullRequest| {
            let change =
                ChangeName::Pull { number: pull.number, pin: None, repository: None }.at(pull.head);
            let is_ours = pull.base == branch
                || topics.contains(&pull.base)
                || self.told.contains_key(&change.id);
            let status = match commits.landing_of(pull.head) {
                Some(commit) if pull.state == PullState::Merged => {
                    ChangeStatus::LandedEarlier(commit)
                }
                _ => ChangeStatus::Waits(WaitReason::of_state(&pull, branch, None)?),
            };
            if !is_ours || listed.contains(&change.id) {
                return None;
            }
            Some((QueueEntry::unmerged(&change, status), pull))
        };
        self.outside = recent.into_iter().filter_map(entry).collect();
        self.read_outside = Some(Instant::now());
        Ok(())
    }
}

/// Lists the pages whose state differs from what they were `told`, the most urgent first. Those that cannot
/// have a word from the queue, and need none, are entered in `told` at once.
fn due_pages<'a>(
    news: &'a News<'_>,
    outside: &'a [(QueueEntry, PullRequest)],
    told: &mut HashMap<ChangeId, Told>,
) -> Vec<Page<'a>> {
    let News { intake, entries, line, pulls, is_last, .. } = news;
    let places: HashMap<&ChangeId, usize> = line.iter().zip(1..).collect();
    let mut recent: Vec<&PullRequest> =
        pulls.values().chain(outside.iter().map(|it| &it.1)).collect();
    recent.sort_by_key(|pull| Reverse(&pull.updated));
    recent.truncate(RECENT_PULLS);
    let oldest: HashMap<CommitId, u64> =
        pulls.values().rev().map(|it| (it.head, it.number)).collect();
    let is_merged = |pull: &&PullRequest| {
        intake.inputs.base.branch_name().is_ok_and(|branch| pull.is_merged_into(branch))
    };
    let merged = outside.iter().map(|(_, pull)| pull).filter(is_merged);
    let merged: HashMap<&String, &PullRequest> =
        merged.filter_map(|it| Some((it.branch.as_ref()?, it))).collect();

    let listed = entries.iter().filter_map(|entry| Some((entry, pulls.get(&entry.id().pull()?))));
    let mut due = Vec::new();
    for (entry, listed) in listed.chain(outside.iter().map(|(entry, pull)| (entry, Some(pull)))) {
        let before = told.get(entry.id());
        let page = Page {
            entry,
            listed,
            place: places.get(entry.id()).copied(),
            merged_parent: listed.and_then(|pull| merged.get(&pull.base).copied()),
            owns_status: listed
                .is_none_or(|pull| oldest.get(&pull.head).is_none_or(|&it| it == pull.number)),
            may_have_asked: entry.status.commit().is_some()
                || listed.is_none_or(|pull| intake.may_have_asked(pull, Some(&entry.status))),
            has_heard: before.is_some_and(|it| it.has_heard),
        };
        // Only the first word of a hold is mailed, so it waits for the partners if they come soon.
        let is_early =
            entry.status == ChangeStatus::Held { with: None } && !is_last && !intake.is_watching;
        // An earlier run may have written to one that has changed lately.
        let is_unknown = before.is_none() && listed.is_some_and(|pull| recent.contains(&pull));
        if is_early || before.is_some_and(|it| it.state == page.state()) {
            continue;
        } else if page.may_have_asked || page.has_heard || is_unknown {
            due.push(page);
        } else {
            told.insert(entry.id().clone(), page.told(false));
        }
    }
    due.sort_by_key(|page| (page.can_wait(), page.place));
    due
}

impl PageState {
    fn of(
        QueueEntry { status, result }: &QueueEntry,
        place: Option<usize>,
        may_have_asked: bool,
    ) -> Self {
        Self {
            head: result.change.head,
            status: status.commit().map_or(status.clone(), ChangeStatus::LandedEarlier),
            place: place.map(|_| Notice::in_line(place).status),
            may_have_asked,
        }
    }
}

impl Page<'_> {
    /// A landing or a hold is told at once, and so is a pull request that has left the queue.
    fn can_wait(&self) -> bool {
        self.may_have_asked && matches!(self.entry.status, ChangeStatus::Waits(_))
    }

    fn state(&self) -> PageState {
        PageState::of(self.entry, self.place, self.may_have_asked)
    }

    fn told(&self, has_heard: bool) -> Told {
        Told { state: self.state(), has_heard }
    }
}
