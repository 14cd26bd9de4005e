//! Tells each author what has become of their pull request, by the queue's status and its one comment.
//!
//! This module hears the queue's events, and decides which pull requests are due. `page` writes to one, in
//! the words of `notice`. A page shows only what the records say, so writing it twice does no harm.

mod notice;
mod page;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use self::notice::{Notice, Standing};
use self::page::{Page, PageWriter, StatusSetter};
use super::comment_cache::CommentCache;
use super::finish::{Finisher, branch_kind};
use super::past_landings::RecentCommits;
use super::setup::Setup;
use crate::Result;
use crate::engine::Inputs;
use crate::events::Stage;
use crate::forge::{Forge, RECENT_PULLS};
use crate::model::{
    BranchKind, Change, ChangeId, ChangeName, ChangeStatus, CommitId, EventKind, Millis, Place,
    PullRequest, PullState, Pulls, QueueEntry, QueueEvent, Records, WaitReason,
};
use crate::process::signals;
use crate::retry::{Budget, unix_millis};

/// The pull requests outside the queue's list are looked at this often.
const OUTSIDE_INTERVAL: Duration = Duration::from_mins(1);

/// Which pages are up to date, so that the forge is told only what is new.
#[derive(Default)]
pub(super) struct Notifier {
    written: HashMap<ChangeId, WrittenPage>,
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

/// All that the pages are to show.
pub(super) struct Pages<'a> {
    pub setup: Setup<'a>,
    pub base: CommitId,
    pub records: &'a Records,
    pub listed: &'a [Change],
    pub pulls: &'a Pulls,
    /// The changes in line, in order.
    pub line: Vec<ChangeId>,
    /// The run ends after this, so nothing can be put off.
    pub is_last: bool,
}

/// The last round's dealings with one change.
#[derive(Default)]
struct WrittenPage {
    /// An event has changed its status since.
    is_outdated: bool,
    /// What its page said of its place in line, which changes without an event.
    standing: Option<Standing>,
    behind: Option<String>,
    may_have_asked: bool,
    /// Its page has a word from the queue.
    has_heard: bool,
}

impl Notifier {
    /// Sets the status of `change` to success, just before it lands. The forge's rules may ask for that.
    pub fn announce(&mut self, inputs: &Inputs<'_>, change: &Change, pulls: &Pulls) -> Result<()> {
        let Some(pull) = change.pull_in(pulls) else { return Ok(()) };
        if !inputs.is_on_main_remote() {
            return Ok(());
        }
        self.written.remove(&change.id);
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
                    self.statuses.set(inputs, &*forge, &pull, &Notice::in_line(None, None, None))
                });
            }
        }
    }

    /// Brings the pages up to date with `news`, and has the landings among them finished. One failure does not
    /// keep the rest from being done.
    pub fn notify(
        &mut self,
        news: &[QueueEvent],
        pages: &Pages<'_>,
        comments: &mut CommentCache,
    ) -> Result<()> {
        let setup = pages.setup;
        let inputs = setup.inputs;
        if !inputs.is_on_main_remote() {
            return Ok(());
        }
        let entries = self.hear(news, pages);
        let mut finisher = Finisher::new(inputs);
        for entry in entries.iter().filter(|entry| entry.change.pull.is_none()) {
            let before = self.written.insert(entry.id().clone(), WrittenPage::default());
            if before.is_none_or(|before| before.is_outdated) {
                finisher.finish_branch(entry);
            }
        }

        let mut told = Ok(());
        if (setup.lists_pulls() || entries.iter().any(|entry| entry.change.pull.is_some()))
            && let Some(forge) = inputs.forge.client()?
        {
            comments.learn_base(inputs)?;
            let read = self.read_outside(pages, &entries, &*forge);
            let mut writer = PageWriter {
                setup,
                forge: &*forge,
                records: pages.records,
                comments,
                statuses: &mut self.statuses,
                finisher: &mut finisher,
            };
            let due = due_pages(pages, &entries, &self.outside, &mut self.written);
            if !due.is_empty() {
                inputs.merger.observer.stage(Stage::NotifyingForge, due.len());
            }
            for page in due {
                inputs.merger.observer.advance(1);
                if pages.is_last || !page.can_wait() || self.budget.spend() {
                    match writer.write(&page) {
                        Ok(has_heard) => {
                            self.written.insert(page.entry.id().clone(), page.written(has_heard));
                        }
                        Err(error) => told = told.and(Err(error)),
                    }
                }
            }
            told = told.and(read);
        }
        self.has_retargeted |= finisher.has_retargeted;

        let known = entries.iter().copied().chain(self.outside.iter().map(|(entry, _)| entry));
        let known: HashSet<&ChangeId> = known.map(QueueEntry::id).collect();
        self.written.retain(|id, _| known.contains(id));
        let numbers: HashSet<u64> = known.iter().filter_map(|id| id.pull()).collect();
        comments.keep_only(|number| numbers.contains(&number));
        told.and(finisher.delete_branches())
    }

    /// Marks the pages that `news` outdates, and returns the entries of all that may be due.
    fn hear<'p>(&mut self, news: &[QueueEvent], pages: &Pages<'p>) -> Vec<&'p QueueEntry> {
        let listed: HashSet<&ChangeId> = pages.listed.iter().map(|change| &change.id).collect();
        let mut entries = Vec::new();
        for QueueEvent { kind, .. } in news {
            let Some(id) = kind.decides_on() else { continue };
            if let Some(page) = self.written.get_mut(id) {
                page.is_outdated = true;
            }
            match kind {
                // Only the forge's list of recent pull requests says where it has gone.
                EventKind::Left { .. } if id.pull().is_some() => self.read_outside = None,
                // The forge does not list what it has merged.
                EventKind::Decided(entry)
                    if entry.status.commit().is_some() && !listed.contains(id) =>
                {
                    entries.extend(pages.records.entry(id));
                }
                _ => {}
            }
        }
        for change in pages.listed {
            entries
                .extend(pages.records.entry(&change.id).filter(|it| it.change.head == change.head));
        }
        entries
    }

    /// Finds the recent pull requests that the queue does not list, and that may need a word: one that was
    /// closed or merged, a draft, or one against another branch.
    fn read_outside(
        &mut self,
        pages: &Pages<'_>,
        entries: &[&QueueEntry],
        forge: &dyn Forge,
    ) -> Result<()> {
        let listed: HashSet<&ChangeId> = entries.iter().map(|entry| entry.id()).collect();
        self.outside.retain(|(entry, _)| !listed.contains(entry.id()));
        let is_due = self.read_outside.is_none_or(|at| at.elapsed() > OUTSIDE_INTERVAL);
        if !pages.setup.lists_pulls() || !is_due {
            return Ok(());
        }
        let inputs = pages.setup.inputs;
        let branch = inputs.base.branch_name()?;
        let mut recent = forge.recent_pulls()?;
        if recent.len() >= RECENT_PULLS {
            recent.extend(left_behind(pages, forge)?);
        }
        recent.sort_by_key(|pull| pull.number);
        recent.dedup_by_key(|pull| pull.number);
        let commits = RecentCommits::read(inputs.merger.scratch(), pages.base)?;
        let topics = stacked_on(pages, &recent, forge)?;
        let entry = |pull: PullRequest| {
            let change =
                ChangeName::Pull { number: pull.number, pin: None, repository: None }.at(pull.head);
            let is_ours = pull.base == branch
                || topics.contains(&pull.base)
                || self.written.contains_key(&change.id);
            let status = match commits.landing_of(pull.head) {
                Some(commit) if pull.state == PullState::Merged => {
                    ChangeStatus::LandedEarlier(commit)
                }
                _ => ChangeStatus::Waits(WaitReason::of_state(&pull, branch, None)?),
            };
            if !is_ours || listed.contains(&change.id) {
                return None;
            }
            Some((QueueEntry::new(&change, status), pull))
        };
        let outside: Vec<(QueueEntry, PullRequest)> =
            recent.into_iter().filter_map(entry).collect();
        for (entry, _) in &outside {
            let is_same = self.outside.iter().any(|(before, _)| before == entry);
            let has_landed_here = pages.records.entry(entry.id()).is_some_and(|it| {
                it.status.commit().is_some() && it.status.commit() == entry.status.commit()
            });
            if !is_same
                && !has_landed_here
                && let Some(page) = self.written.get_mut(entry.id())
            {
                page.is_outdated = true;
            }
        }
        self.outside = outside;
        self.read_outside = Some(Instant::now());
        Ok(())
    }
}

/// Finds the pull requests that ask to be queued and are against a branch that has been merged into the base,
/// and the pull requests of those branches. A run that was killed leaves such children, however long ago.
fn left_behind(pages: &Pages<'_>, forge: &dyn Forge) -> Result<Vec<PullRequest>> {
    let branch = pages.setup.inputs.base.branch_name()?;
    let open = forge.all_open_pulls()?.pulls;
    let mut children: HashMap<&str, Vec<PullRequest>> = HashMap::new();
    for pull in &open {
        if pull.base != branch
            && pages.setup.may_have_asked(pull, None)
            && open.iter().all(|parent| parent.branch.as_ref() != Some(&pull.base))
        {
            children.entry(&pull.base).or_default().push(pull.clone());
        }
    }
    let mut found = Vec::new();
    for (name, children) in children {
        if let Some(parent) = forge.merged_pull(name, branch)? {
            found.push(parent);
            found.extend(children);
        }
    }
    Ok(found)
}

/// Names the topic branches that some of `recent` are against, and that lead to the base. A pull request
/// against any other branch may be in another queue, even while that branch is being merged into this one.
fn stacked_on(
    pages: &Pages<'_>,
    recent: &[PullRequest],
    forge: &dyn Forge,
) -> Result<HashSet<String>> {
    let inputs = pages.setup.inputs;
    let branch = inputs.base.branch_name()?;
    let mut heads: HashSet<&String> =
        pages.pulls.values().filter_map(|it| it.branch.as_ref()).collect();
    let mut topics = HashSet::new();
    let mut asked = HashSet::new();
    for pull in recent {
        if pull.base != branch
            && heads.contains(&pull.base)
            && asked.insert(&pull.base)
            && branch_kind(inputs, forge, &pull.base)? != BranchKind::LongLived
        {
            topics.insert(pull.base.clone());
        }
        if pull.base == branch || topics.contains(&pull.base) {
            heads.extend(&pull.branch);
        }
    }
    Ok(topics)
}

/// Lists the pages that are not as they were `written`, the most urgent first. Those that cannot have a word
/// from the queue, and need none, count as written at once.
fn due_pages<'a>(
    Pages { setup, records, line, pulls, is_last, .. }: &'a Pages<'_>,
    entries: &[&'a QueueEntry],
    outside: &'a [(QueueEntry, PullRequest)],
    written: &mut HashMap<ChangeId, WrittenPage>,
) -> Vec<Page<'a>> {
    let places: HashMap<&ChangeId, usize> = line.iter().zip(1..).collect();
    let prefix = setup.inputs.forge.number_prefix().unwrap_or('#');
    let now = unix_millis();
    let live = records.live(now);
    let live: HashMap<&ChangeId, &Place<'_>> =
        live.line.iter().map(|it| (&it.change.id, it)).collect();
    let mut recent: Vec<&PullRequest> =
        pulls.values().chain(outside.iter().map(|it| &it.1)).collect();
    recent.sort_by_key(|pull| Reverse(&pull.updated));
    // Of the pull requests that do not ask to be queued, only these are searched for an outdated word.
    recent.truncate(RECENT_PULLS);
    let oldest: HashMap<CommitId, u64> =
        pulls.values().rev().map(|it| (it.head, it.number)).collect();
    let is_merged = |pull: &&PullRequest| {
        setup.inputs.base.branch_name().is_ok_and(|branch| pull.is_merged_into(branch))
    };
    let merged = outside.iter().map(|(_, pull)| pull).filter(is_merged);
    let merged: HashMap<&String, &PullRequest> =
        merged.filter_map(|it| Some((it.branch.as_ref()?, it))).collect();

    let listed = entries.iter().filter_map(|&entry| Some((entry, pulls.get(&entry.id().pull()?))));
    let mut due = Vec::new();
    for (entry, listed) in listed.chain(outside.iter().map(|(entry, pull)| (entry, Some(pull)))) {
        let before = written.get(entry.id());
        let place = places.get(entry.id()).copied();
        // Of a queue that is about to end, nobody knows when it will go on.
        let live = live.get(entry.id()).filter(|_| !is_last);
        let page = Page {
            entry,
            listed,
            place,
            standing: match live {
                Some(live) if live.is_being_tested => Some(Standing::BeingTested),
                Some(live) if live.suites.is_some() => Some(Standing::at(live.ahead + 1)),
                _ => place.map(Standing::at),
            },
            behind: live.and_then(|it| it.describe_behind(|id| notice::plain(id, prefix))),
            lands_at: live.and_then(|it| it.wait).map(|wait| now + wait.as_millis() as Millis),
            merged_parent: listed.and_then(|pull| merged.get(&pull.base).copied()),
            owns_status: listed
                .is_none_or(|pull| oldest.get(&pull.head).is_none_or(|&it| it == pull.number)),
            may_have_asked: entry.status.commit().is_some()
                || listed.is_none_or(|pull| setup.may_have_asked(pull, Some(&entry.status))),
            has_heard: before.is_some_and(|it| it.has_heard),
        };
        // Only the first word of a hold is mailed, so it waits for the partners if they come soon.
        let is_early = matches!(entry.status, ChangeStatus::Held { with: None, .. })
            && !is_last
            && !setup.mode().is_watching();
        // An earlier run may have written to one that has changed lately.
        let is_unknown = before.is_none() && listed.is_some_and(|pull| recent.contains(&pull));
        if is_early || before.is_some_and(|it| page.is_as(it)) {
            continue;
        } else if page.may_have_asked || page.has_heard || is_unknown {
            due.push(page);
        } else {
            written.insert(entry.id().clone(), page.written(false));
        }
    }
    due.sort_by_key(|page| (page.can_wait(), page.place));
    due
}

impl Page<'_> {
    /// A landing or a hold is told at once, and so is a pull request that has left the queue.
    fn can_wait(&self) -> bool {
        self.may_have_asked && matches!(self.entry.status, ChangeStatus::Waits(_))
    }

    fn written(&self, has_heard: bool) -> WrittenPage {
        WrittenPage {
            is_outdated: false,
            standing: self.standing,
            behind: self.behind.clone(),
            may_have_asked: self.may_have_asked,
            has_heard,
        }
    }

    fn is_as(&self, before: &WrittenPage) -> bool {
        !before.is_outdated
            && before.may_have_asked == self.may_have_asked
            && before.standing == self.standing
            && before.behind == self.behind
    }
}
