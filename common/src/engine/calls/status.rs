//! `status`, `stats`, and all that the queue's pages show. They read the journals, run no check and alter nothing.

use std::path::PathBuf;
use std::time::Duration;

use super::housekeeping::state_of;
use crate::engine::{Invocation, Source, queue};
use crate::model::{
    ChangeId, ChangeName, EventKind, FlakyCheck, Millis, QueueEntry, QueueEvent, QueueView, Server,
    Stats, StatsBuilder,
};
use crate::retry::unix_millis;
use crate::store::{AttemptState, AttemptStatus, Journal, PageKeys, State};
use crate::text::short_ref;
use crate::{Error, Result};

/// A way to read one repository's queues, which any thread may keep.
#[derive(Clone)]
pub struct QueueReader(State);

/// The queues and the attempts in one repository's state folder.
pub struct StatusResult {
    pub folder: PathBuf,
    pub queues: Vec<QueueView>,
    /// The address of the queues' page, if a watcher serves it.
    pub url: Option<String>,
    /// How many attempts are on record, listed or not.
    pub total: usize,
    /// The attempts that are listed, newest first.
    pub attempts: Vec<AttemptStatus>,
    pub flaky: Vec<FlakyCheck>,
}

/// What has happened to one change in the queue of one base.
pub struct Story {
    /// The full name of the base's ref.
    pub base: String,
    pub entry: QueueEntry,
    /// It is still among the queue's changes.
    pub is_present: bool,
    /// Its events, oldest first. There are none if the forge was asked.
    pub events: Vec<QueueEvent>,
}

/// What the queues have done since some time.
pub struct StatsResult {
    pub stats: Stats,
    /// When the journals begin, if that is later than was asked for.
    pub reaches_back_to: Option<Millis>,
}

/// Lists the queues, or only that of `base`, and all running attempts with the newest `limit` of the others.
pub fn status(
    invocation: &Invocation<'_>,
    base: Option<&str>,
    limit: usize,
) -> Result<StatusResult> {
    let reader = QueueReader::new(invocation)?;
    let queues = reader.queues(base)?;
    if let (Some(base), []) = (base, &queues[..]) {
        let remedy = "`landgate status` lists the queues that have run with this state folder";
        return Err(Error::base(format!("no queue has run on `{base}`"), remedy));
    }
    let address = queues.iter().find_map(|queue| match queue.server {
        Server::Watcher { .. } => queue.records.activity.watcher.as_ref()?.address.as_ref(),
        _ => None,
    });
    let url = address.zip(reader.keys()).map(|(root, keys)| format!("{root}{}", keys.queue_path()));

    let mut attempts = reader.0.attempts();
    let total = attempts.len();
    let mut room = 0..limit;
    attempts.retain(|attempt| attempt.state == AttemptState::Running || room.next().is_some());
    Ok(StatusResult { flaky: reader.flaky(), folder: reader.0.root, queues, url, total, attempts })
}

/// Tells the story of each of `names`, in each queue that knows it. Of a pull request that none knows, the forge
/// is asked.
pub fn stories(
    invocation: &Invocation<'_>,
    source: &Source,
    names: &[ChangeName],
) -> Result<Vec<Story>> {
    let reader = QueueReader::new(invocation)?;
    let mut journals = reader.0.journals(source.base.as_deref());
    let mut stories = Vec::new();
    for name in names {
        let known = stories.len();
        for journal in &mut journals {
            let mut story = story_in(journal, &name.id())?;
            // Authors know the queue's `origin/land/x` as `land/x`.
            if let (None, Some((remote, _))) = (&story, short_ref(journal.base()).split_once('/')) {
                story = story_in(
                    journal,
                    &ChangeName::Revision(format!("{remote}/{}", name.id())).id(),
                )?;
            }
            stories.extend(story);
        }
        if stories.len() > known {
            continue;
        }
        if name.pull().is_none() {
            return Err(Error::change(
                format!("no queue here has a record of `{}`", name.id()),
                "name it as it was submitted or queued, and ask where the queue runs, with its LANDGATE_STATE_DIR",
            ));
        }
        let (base, entry) = queue::ask_forge(invocation, source, name)?;
        stories.push(Story { base, entry, is_present: true, events: Vec::new() });
    }
    Ok(stories)
}

/// Adds up what all queues have done in the last `period`.
pub fn stats(invocation: &Invocation<'_>, period: Duration) -> Result<StatsResult> {
    let state = state_of(invocation)?;
    let since = unix_millis().saturating_sub(period.as_millis().try_into().unwrap_or(Millis::MAX));
    let flakiness = &state.flakiness();
    let mut builder = StatsBuilder::default();
    let mut reaches_back_to = None;
    for journal in state.journals(None) {
        let cut =
            journal.visit_since(since, |before, event| builder.add(before, event, flakiness))?;
        reaches_back_to = reaches_back_to.max(cut);
    }
    Ok(StatsResult { stats: builder.finish(), reaches_back_to })
}

impl QueueReader {
    pub fn new(invocation: &Invocation<'_>) -> Result<Self> {
        state_of(invocation).map(Self)
    }

    /// Reads the queues of all bases, or only that of `base`.
    pub fn queues(&self, base: Option<&str>) -> Result<Vec<QueueView>> {
        let mut queues = Vec::new();
        for mut journal in self.0.journals(base) {
            // The lock is tried first, since a watcher records its end before it lets go of that.
            let is_watched = journal.is_watched();
            let records = journal.replay()?;
            let activity = &records.activity;
            let is_worked_on =
                activity.run.as_ref().is_some_and(|run| self.0.is_live(run.as_ref()));
            let server = match (journal.last_look(), &activity.watcher) {
                (Some(last_look), _) if is_watched => Server::Watcher { last_look },
                (Some(last_look), Some(_)) => {
                    Server::EndedWatcher { last_look, was_stopped: activity.is_stopped }
                }
                _ if is_worked_on => Server::Command,
                _ => Server::Nobody,
            };
            let base = journal.base().to_owned();
            queues.push(QueueView { base, records, server, now: unix_millis() });
        }
        Ok(queues)
    }

    /// `base` is the full name of the base's ref.
    pub fn story(&self, base: &str, id: &ChangeId) -> Result<Option<Story>> {
        story_in(&mut self.0.journal(base), id)
    }

    pub fn flaky(&self) -> Vec<FlakyCheck> {
        self.0.flakiness().flaky_checks()
    }

    pub fn keys(&self) -> Option<PageKeys> {
        self.0.page_keys()
    }
}

fn story_in(journal: &mut Journal, id: &ChangeId) -> Result<Option<Story>> {
    let events = without_repeats(journal.events_about(id)?);
    let records = journal.replay()?;
    let is_present = records.get(id).is_some_and(|record| !record.is_absent);
    // The record of a change that landed long ago is gone, or says only that the base has it.
    let told = events.iter().rev().find_map(|it| it.kind.entry());
    let entry = match (records.entry(id), told) {
        (Some(now), Some(told))
            if now.status.commit().is_some() && now.status.commit() == told.status.commit() =>
        {
            Some(told)
        }
        (now, told) => now.cloned().or(told),
    };
    Ok(entry.map(|entry| Story { base: journal.base().to_owned(), entry, is_present, events }))
}

/// Leaves out what a queue has merely found again, as it does after a restart, and a departure that only follows
/// from the change's end.
fn without_repeats(events: Vec<QueueEvent>) -> Vec<QueueEvent> {
    let mut last: Option<QueueEntry> = None;
    let mut kept = Vec::new();
    for event in events {
        let entry = event.kind.entry();
        let is_repeat = match (&last, &entry) {
            (Some(last), Some(entry)) if last.change.head == entry.change.head => {
                let commit = last.status.commit();
                last.status == entry.status || (commit.is_some() && commit == entry.status.commit())
            }
            (Some(last), None) if matches!(event.kind, EventKind::Left { .. }) => {
                last.status.commit().is_some() || last.change.is_submitted
            }
            _ => false,
        };
        if is_repeat {
            continue;
        }
        if entry.is_some() || event.kind.run().is_none() {
            last = entry;
        }
        kept.push(event);
    }
    kept
}
