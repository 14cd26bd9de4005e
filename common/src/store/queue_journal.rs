//! Stores the queue's events, from which the record of each change follows.
//!
//! The journal of one base is a folder of segments. Each is a file of JSON lines: first the records as they
//! stood when it began, and then the events since. So a reader needs only the last one. Any number of
//! processes append, each under a lock, and readers take none.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use bstr::ByteSlice;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::state_folder::{Folder, State, create_private_dir};
use crate::error::InState;
use crate::files::{self, Access, Lock};
use crate::model::{ChangeId, EventKind, Millis, QueueEvent, Records, key};
use crate::retry::unix_millis;
use crate::text::short_ref;
use crate::{Error, Result};

const VERSION: u32 = 1;
const EXTENSION: &str = "jsonl";
/// A new segment begins once the events in the last take this many bytes, and more than its first line.
const SEGMENT_BYTES: u64 = 512 << 10;
const KEPT_SEGMENTS: usize = 64;
/// A change's story has at most this many of its latest events.
const MAX_STORY: usize = 1_000;

/// A watcher holds the lock on this file for as long as it serves the base, and dates it at each look.
const WATCHER_LOCK: &str = "watcher";
/// A submitter holds the lock on this file while it does the queue's work.
const WORKER_LOCK: &str = "worker";

/// The journal of one base, and how far this process has read it.
pub struct Journal {
    folder: PathBuf,
    base: String,
    segment_bytes: u64,
    position: Option<Position>,
    /// The events of other processes that were read in order to append, and have not been asked for yet.
    unseen: Vec<QueueEvent>,
}

/// The end of the last whole line that has been read.
struct Position {
    segment: PathBuf,
    offset: u64,
    /// The length of the segment's first line.
    header_bytes: u64,
}

/// The first line of a segment.
#[derive(Serialize, Deserialize)]
struct SegmentHeader<R> {
    version: u32,
    base: String,
    records: R,
}

impl State {
    /// `base` is the full name of the base's ref. Nothing is created before the first event.
    pub fn journal(&self, base: &str) -> Journal {
        Journal {
            folder: self.path(Folder::Journal).join(format!("{:.16}", key().with(base).finish())),
            base: base.to_owned(),
            segment_bytes: SEGMENT_BYTES,
            position: None,
            unseen: Vec::new(),
        }
    }

    /// The journals of all bases that a queue has run on, in the order of their names. With a base as it was
    /// `typed`, it is only those that this may mean.
    pub fn journals(&self, typed: Option<&str>) -> Vec<Journal> {
        let base_of = |segment: &PathBuf| {
            let line = BufReader::new(File::open(segment).ok()?).lines().next()?.ok()?;
            Some(serde_json::from_str::<SegmentHeader<IgnoredAny>>(&line).ok()?.base)
        };
        let folders = self.list(Folder::Journal);
        let bases = folders.iter().filter_map(|it| segments_in(it).iter().rev().find_map(base_of));
        let bases = bases.filter(|base| typed.is_none_or(|it| it == base || it == short_ref(base)));
        let mut journals: Vec<Journal> = bases.map(|base| self.journal(&base)).collect();
        journals.sort_by(|one, other| one.base.cmp(&other.base));
        journals
    }
}

impl Journal {
    pub fn base(&self) -> &str {
        &self.base
    }

    /// Returns the records as all events so far have left them.
    pub fn replay(&mut self) -> Result<Records> {
        self.position = None;
        self.unseen.clear();
        let mut records = Records::default();
        // Where a first line is damaged, the segment before it gives the same records.
        let mut needed = Vec::new();
        for segment in self.segments().into_iter().rev() {
            let bytes = read_from(&segment, 0).in_state(&segment)?;
            let header = self.header_in(&bytes)?;
            needed.push((segment, bytes));
            if let Some(header) = header {
                records = header;
                break;
            }
        }
        for (segment, bytes) in needed.into_iter().rev() {
            for event in self.advance(segment, &bytes) {
                records.apply(&event);
            }
        }
        Ok(records)
    }

    /// Returns the events that other processes have appended since this one last asked.
    pub fn read_new(&mut self) -> Result<Vec<QueueEvent>> {
        self.read_to_end()?;
        Ok(std::mem::take(&mut self.unseen))
    }

    /// Lists the latest events in the story of the change with this `id`, oldest first.
    pub fn events_about(&self, id: &ChangeId) -> Result<Vec<QueueEvent>> {
        let quoted = serde_json::to_vec(id).expect("an id is a string");
        let mut events = Vec::new();
        for segment in self.segments().iter().rev() {
            let bytes = read_from(segment, 0).in_state(segment)?;
            // Few lines have the id, and the others need not be parsed.
            let lines =
                ByteSlice::lines(bytes.as_slice()).rev().filter(|line| line.contains_str(&quoted));
            let parsed = lines.filter_map(|line| serde_json::from_slice::<QueueEvent>(line).ok());
            events.extend(parsed.filter(|event| event.kind.is_about(id)));
            if events.len() >= MAX_STORY {
                break;
            }
        }
        events.truncate(MAX_STORY);
        events.reverse();
        Ok(events)
    }

    /// Shows `visit` each event from the time `since` on, with the records that it follows. If older events have
    /// been dropped that would count too, it returns the time at which the rest begin.
    pub fn visit_since(
        mut self,
        since: Millis,
        mut visit: impl FnMut(&Records, &QueueEvent),
    ) -> Result<Option<Millis>> {
        let segments = self.segments();
        let first = segments.iter().rposition(|it| number_of(it).is_some_and(|it| it <= since));
        let mut records = Records::default();
        for segment in &segments[first.unwrap_or(0)..] {
            let bytes = read_from(segment, 0).in_state(segment)?;
            records = self.header_in(&bytes)?.unwrap_or(records);
            for event in self.advance(segment.clone(), &bytes) {
                if event.time >= since {
                    visit(&records, &event);
                }
                records.apply(&event);
            }
        }
        let is_cut = first.is_none() && segments.len() >= KEPT_SEGMENTS;
        Ok(segments.first().and_then(|it| number_of(it)).filter(|_| is_cut))
    }

    /// Appends `events`. If the journal is gone, it begins again from `before`, the records that they follow.
    pub fn append(&mut self, events: &[QueueEvent], before: &Records) -> Result<()> {
        let _lock = Lock::take(&self.lock_file("lock")?, Access::Exclusive)?;
        self.read_to_end()?;
        let is_full =
            |it: &Position| it.offset - it.header_bytes > self.segment_bytes.max(it.header_bytes);
        let mut position = match self.position.take() {
            Some(position) if !position.segment.exists() => self.begin_segment(before)?,
            Some(position) if is_full(&position) => {
                let unseen = std::mem::take(&mut self.unseen);
                let records = self.replay()?;
                self.unseen = unseen;
                self.begin_segment(&records)?
            }
            Some(position) => position,
            None => self.begin_segment(before)?,
        };
        let written = position.append(events).in_state(&position.segment);
        self.position = Some(position);
        written
    }

    /// Claims the base for a watcher, unless another has it.
    pub fn try_to_watch(&self) -> Result<Option<Lock>> {
        Lock::try_take(&self.lock_file(WATCHER_LOCK)?, Access::Exclusive)
    }

    pub fn is_watched(&self) -> bool {
        Lock::is_held(&self.folder.join(WATCHER_LOCK))
    }

    /// Notes that the watcher is at work. If that fails, it only seems stuck.
    pub fn note_look(&self) {
        _ = File::open(self.folder.join(WATCHER_LOCK))
            .and_then(|it| it.set_modified(SystemTime::now()));
    }

    /// When a watcher last looked for work, or got on with it.
    pub fn last_look(&self) -> Option<Millis> {
        let time = self.folder.join(WATCHER_LOCK).metadata().ok()?.modified().ok()?;
        time.duration_since(UNIX_EPOCH).ok()?.as_millis().try_into().ok()
    }

    /// Forgets a watcher that was stopped, so that nobody misses it any more. One that has died is still missed.
    pub(super) fn forget_watcher(&mut self) -> Result<()> {
        if self.is_watched() || !self.replay().is_ok_and(|records| records.activity.is_stopped) {
            return Ok(());
        }
        let file = self.folder.join(WATCHER_LOCK);
        files::remove(&file).in_state(&file)
    }

    /// Claims the queue's work for a submitter, unless another has it.
    pub fn try_to_work(&self) -> Result<Option<Lock>> {
        Lock::try_take(&self.lock_file(WORKER_LOCK)?, Access::Exclusive)
    }

    pub fn has_worker(&self) -> bool {
        Lock::is_held(&self.folder.join(WORKER_LOCK))
    }

    fn lock_file(&self, name: &str) -> Result<PathBuf> {
        Ok(create_private_dir(self.folder.clone())?.join(name))
    }

    fn begin_segment(&self, records: &Records) -> Result<Position> {
        let segments = self.segments();
        // A name from the clock is not that of a segment from before the folder was removed.
        let last = segments.last().and_then(|it| number_of(it)).unwrap_or(0);
        let number = unix_millis().max(last + 1);
        let segment = self.folder.join(format!("{number:016}.{EXTENSION}"));
        let header = SegmentHeader { version: VERSION, base: self.base.clone(), records };
        let write = || -> io::Result<u64> {
            let mut line = serde_json::to_vec(&header)?;
            line.push(b'\n');
            files::write_atomically(&segment, &line)?;
            File::open(&segment)?.sync_data()?;
            Ok(line.len() as u64)
        };
        let header_bytes = write().in_state(&segment)?;
        for old in segments.iter().rev().skip(KEPT_SEGMENTS - 1) {
            files::remove(old).in_state(old)?;
        }
        Ok(Position { segment, offset: header_bytes, header_bytes })
    }

    fn read_to_end(&mut self) -> Result<()> {
        for segment in self.segments() {
            let offset = match &self.position {
                Some(position) if segment < position.segment => continue,
                Some(position) if segment == position.segment => position.offset,
                _ => 0,
            };
            let bytes = read_from(&segment, offset).in_state(&segment)?;
            if offset == 0 {
                self.header_in(&bytes)?;
            }
            let events = self.advance(segment, &bytes);
            self.unseen.extend(events);
        }
        Ok(())
    }

    /// Moves the position past the whole lines of `bytes`, which are the rest of `segment`, and returns their
    /// events. A line that is damaged, or holds an event of a later release, is passed over.
    fn advance(&mut self, segment: PathBuf, bytes: &[u8]) -> Vec<QueueEvent> {
        let mut position = match self.position.take() {
            Some(position) if position.segment == segment => position,
            _ => Position { segment, offset: 0, header_bytes: 0 },
        };
        let mut events = Vec::new();
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            if !line.ends_with(b"\n") {
                break;
            }
            if position.offset == 0 {
                position.header_bytes = line.len() as u64;
            } else if let Ok(event) = serde_json::from_slice(line) {
                events.push(event);
            }
            position.offset += line.len() as u64;
        }
        // A segment that has lost even its first line cannot be appended to.
        self.position = (position.offset > 0).then_some(position);
        events
    }

    /// Reads the records in the first line of a segment, unless that is damaged.
    fn header_in(&self, segment: &[u8]) -> Result<Option<Records>> {
        let line = segment.split(|&byte| byte == b'\n').next().unwrap_or_default();
        match serde_json::from_slice::<SegmentHeader<IgnoredAny>>(line) {
            Ok(SegmentHeader { version, .. }) if version > VERSION => Err(Error::config(
                format!(
                    "the queue's journal has version {version}, and this landgate reads version {VERSION}"
                ),
                format!("upgrade landgate, or remove {}", self.folder.display()),
            )),
            _ => Ok(serde_json::from_slice(line).ok().map(|it: SegmentHeader<Records>| it.records)),
        }
    }

    fn segments(&self) -> Vec<PathBuf> {
        segments_in(&self.folder)
    }
}

/// Lists the segments of one journal, oldest first.
fn segments_in(folder: &Path) -> Vec<PathBuf> {
    let mut paths = files::children(folder);
    paths.retain(|path| path.extension().is_some_and(|it| it == EXTENSION));
    paths
}

/// A segment's name is the time at which it began.
fn number_of(segment: &Path) -> Option<Millis> {
    segment.file_stem()?.to_str()?.parse().ok()
}

impl Position {
    fn append(&mut self, events: &[QueueEvent]) -> io::Result<()> {
        let mut lines = Vec::new();
        for event in events {
            serde_json::to_writer(&mut lines, event)?;
            lines.push(b'\n');
        }
        let mut file = File::options().append(true).open(&self.segment)?;
        // All that follows the last whole line is from a write that was cut short.
        file.set_len(self.offset)?;
        file.write_all(&lines)?;
        self.offset += lines.len() as u64;
        // The rest is found again at the next look, and need not outlast a loss of power.
        if events.iter().map(|event| &event.kind).any(EventKind::binds_others) {
            file.sync_data()?;
        }
        Ok(())
    }
}

/// A segment that another process has just removed counts as empty.
fn read_from(segment: &Path, offset: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(segment) {
        Ok(mut file) => {
            file.seek(SeekFrom::Start(offset))?;
            file.read_to_end(&mut bytes)?;
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use fastrand::Rng;

    use super::*;
    use crate::model::{ChangeName, ChangeStatus, CommitId, QueueEntry, WaitReason};

    fn small_journal(folder: &Path) -> Journal {
        Journal { segment_bytes: 2_000, ..State::at(folder.to_owned()).journal("refs/heads/main") }
    }

    fn random_event(dice: &mut Rng, time: u64) -> QueueEvent {
        let commit: CommitId = dice.u8(1..4).to_string().repeat(40).parse().unwrap();
        let change = ChangeName::parse(&dice.u8(1..6).to_string()).unwrap().at(commit);
        let kind = match dice.u8(..8) {
            0 => EventKind::BaseMoved { commit },
            1 => EventKind::BaseRewritten { commit, dropped: vec![commit] },
            2 => EventKind::Retried { change },
            3 => EventKind::Allowed { change },
            4 => EventKind::Left { change: change.id },
            5 => EventKind::Decided(QueueEntry::new(&change, ChangeStatus::LandedEarlier(commit))),
            6 => EventKind::Decided(QueueEntry::waits(&change, WaitReason::IsDraft)),
            _ => EventKind::Decided(QueueEntry::waits(&change, WaitReason::InLine)),
        };
        QueueEvent { time, kind }
    }

    #[test]
    fn two_writers_lose_no_event_across_segments_and_the_folder_stays_small() {
        let folder = tempfile::tempdir().unwrap();
        let mut writers = [(); 2].map(|()| small_journal(folder.path()));
        let mut dice = Rng::with_seed(1);
        let mut live = Records::default();
        let mut unseen = [Vec::new(), Vec::new()];
        for time in 0..6_000 {
            let event = random_event(&mut dice, time);
            let index = dice.usize(..2);
            writers[index].append(std::slice::from_ref(&event), &live).unwrap();
            live.apply(&event);
            unseen[1 - index].push(event);
            if dice.u8(..10) == 0 {
                assert_eq!(writers[index].read_new().unwrap(), std::mem::take(&mut unseen[index]));
                assert_eq!(small_journal(folder.path()).replay().unwrap(), live);
            }
        }
        assert_eq!(writers[0].segments().len(), KEPT_SEGMENTS);
    }

    #[test]
    fn a_write_that_is_torn_at_any_byte_loses_only_its_own_event() {
        let mut dice = Rng::with_seed(2);
        let [first, torn, next] = [1, 2, 3].map(|time| random_event(&mut dice, time));
        let line = serde_json::to_vec(&torn).unwrap();
        for length in 0..=line.len() {
            let folder = tempfile::tempdir().unwrap();
            let mut journal = small_journal(folder.path());
            let mut live = Records::default();
            journal.append(std::slice::from_ref(&first), &live).unwrap();
            live.apply(&first);
            let mut file = File::options().append(true).open(&journal.segments()[0]).unwrap();
            file.write_all(&line[..length]).unwrap();

            let mut journal = small_journal(folder.path());
            assert_eq!(journal.replay().unwrap(), live);
            journal.append(std::slice::from_ref(&next), &live).unwrap();
            live.apply(&next);
            assert_eq!(small_journal(folder.path()).replay().unwrap(), live);
        }
    }

    #[test]
    fn a_damaged_first_line_or_a_removed_folder_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = small_journal(folder.path());
        let mut dice = Rng::with_seed(3);
        let mut live = Records::default();
        let mut append = |journal: &mut Journal, live: &mut Records| {
            let event = random_event(&mut dice, 0);
            journal.append(std::slice::from_ref(&event), live).unwrap();
            live.apply(&event);
        };
        while journal.segments().len() < 2 {
            append(&mut journal, &mut live);
        }
        let last = journal.segments().pop().unwrap();
        fs::write(&last, fs::read_to_string(&last).unwrap().replacen("records", "nothing", 1))
            .unwrap();
        assert_eq!(small_journal(folder.path()).replay().unwrap(), live);

        fs::remove_dir_all(&journal.folder).unwrap();
        append(&mut journal, &mut live);
        assert_eq!(small_journal(folder.path()).replay().unwrap(), live);
    }

    #[test]
    fn a_later_version_is_refused_and_an_unknown_event_is_passed_over() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = small_journal(folder.path());
        journal.append(&[], &Records::default()).unwrap();
        let segment = journal.segments().pop().unwrap();
        let header = fs::read_to_string(&segment).unwrap();
        fs::write(&segment, header.clone() + "{\"time\":1,\"event\":\"new\"}\n").unwrap();
        assert_eq!(journal.replay().unwrap(), Records::default());
        fs::write(&segment, header.replace("\"version\":1", "\"version\":2")).unwrap();
        assert!(journal.replay().unwrap_err().remedy.contains("upgrade landgate"));
    }
}
