//! Keeps the comments of each pull request as they were last read, and the queue's own in step with the forge.
//!
//! A hidden line of the comment records what a queue with no state folder could only learn by another run.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::engine::Inputs;
use crate::forge::Forge;
use crate::model::{Comment, CommitId, Hold, Millis, PullRequest, hidden_line, parse_hidden_line};

/// The first line of the queue's comment, by which it is found again.
const MARKER: &str = "<!-- landgate-queue 1 -->";
const HOLD_FORMAT: &str = "landgate-hold 1";
const BEHIND_FORMAT: &str = "landgate-behind 1";
const LANDED_FORMAT: &str = "landgate-landed 1";
/// The last line of a comment names the base of its queue, unless that is the default branch.
const BASE_FORMAT: &str = "landgate-base 1";
/// Release 0.1.0 marked a finished landing only by starting its comment with this.
const RELEASED_LANDED: &str = "**Landed** as";
pub(super) const RETRY_COMMAND: &str = "/landgate retry";
/// While a comment may follow without a new date, the comments are read no more often than this.
const REREAD_PAUSE: Duration = Duration::from_secs(2);

/// The comments that have been read, which are read again only when their pull request has a new date.
#[derive(Default)]
pub(super) struct CommentCache {
    account: Option<String>,
    /// The queue's base, unless that is the default branch.
    base: Option<String>,
    knows_base: bool,
    threads: HashMap<u64, Thread>,
}

/// What matters of the comments on one pull request.
pub(super) struct Thread {
    ours: Option<Comment>,
    pub hold: Option<RecordedHold>,
    /// When the forge refused a pull request for being behind.
    pub refused_as_behind: Option<Millis>,
    /// The queue has landed the pull request, and has retargeted what was stacked on it.
    pub records_landing: bool,
    /// The author or a writer has asked for another try since the hold.
    pub is_retried: bool,
    last_id: u64,
    updated: Option<String>,
    read_at: Instant,
    /// Until then a comment may come that leaves the date as it is.
    unsettled_until: Instant,
}

/// What a comment is to record.
pub(super) enum CommentRecord {
    Hold(Hold),
    RefusedAsBehind(Millis),
    Landed(CommitId),
}

/// The hidden second line of the comment on a pull request that is held back.
#[derive(Serialize, Deserialize)]
pub(super) struct RecordedHold {
    #[serde(flatten)]
    pub hold: Hold,
    /// The id of the last comment that came before the hold.
    after: u64,
    /// The base that it is held on. Release 0.1.0 did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    base: Option<String>,
}

impl Thread {
    pub fn has_own_comment(&self) -> bool {
        self.ours.is_some()
    }

    fn may_lack_a_retry(&self) -> bool {
        self.hold.is_some()
            && self.read_at < self.unsettled_until
            && self.read_at.elapsed() >= REREAD_PAUSE
    }
}

impl CommentCache {
    /// Learns which queue it serves. The queue of each base has a comment of its own.
    pub fn learn_base(&mut self, inputs: &Inputs<'_>) -> Result<()> {
        if !self.knows_base && inputs.other_default_branch()?.is_some() {
            self.base = Some(inputs.base.branch_name()?.to_owned());
        }
        self.knows_base = true;
        Ok(())
    }

    pub fn read(&mut self, forge: &dyn Forge, pull: &PullRequest) -> Result<&Thread> {
        let known = self.threads.get(&pull.number);
        let known = known.filter(|it| it.updated.is_some() && it.updated == pull.updated);
        if known.is_none_or(Thread::may_lack_a_retry) {
            let unsettled_until = known.map(|it| it.unsettled_until);
            let mut thread = self.fetch(forge, pull)?;
            thread.unsettled_until = unsettled_until.unwrap_or(thread.unsettled_until);
            self.threads.insert(pull.number, thread);
        }
        Ok(&self.threads[&pull.number])
    }

    /// Makes the queue's comment say `text`, and hold `record`. It writes only if that changes anything.
    pub fn write(
        &mut self,
        forge: &dyn Forge,
        pull: &PullRequest,
        text: &str,
        record: Option<CommentRecord>,
    ) -> Result<()> {
        let last_line =
            self.base.as_ref().map(|base| format!("\n\n{}", hidden_line(BASE_FORMAT, base)));
        let thread = self.read(forge, pull)?;
        let line = match record {
            None => String::new(),
            Some(CommentRecord::RefusedAsBehind(at)) => {
                hidden_line(BEHIND_FORMAT, &(at / 1000)) + "\n"
            }
            Some(CommentRecord::Landed(commit)) => hidden_line(LANDED_FORMAT, &commit) + "\n",
            Some(CommentRecord::Hold(hold)) => {
                let earlier = thread.hold.as_ref().filter(|it| it.hold.held_at == hold.held_at);
                // The run that wrote it had the log, which this one may lack.
                if earlier.is_some_and(|earlier| earlier.hold.with == hold.with) {
                    return Ok(());
                }
                let after = earlier.map_or(thread.last_id, |earlier| earlier.after);
                let base = Some(pull.base.clone());
                hidden_line(HOLD_FORMAT, &RecordedHold { hold, after, base }) + "\n"
            }
        };
        let body = format!("{MARKER}\n{line}{text}{}", last_line.unwrap_or_default());
        let written = match &thread.ours {
            Some(comment) if comment.body.lines().eq(body.lines()) => return Ok(()),
            Some(comment) => forge.edit_comment(pull.number, comment.id, &body),
            None => forge.post_comment(pull.number, &body),
        };
        self.threads.remove(&pull.number);
        written
    }

    /// Forgets the pull requests that are not `wanted`.
    pub fn keep_only(&mut self, wanted: impl Fn(u64) -> bool) {
        self.threads.retain(|&number, _| wanted(number));
    }

    fn fetch(&mut self, forge: &dyn Forge, pull: &PullRequest) -> Result<Thread> {
        let read_at = Instant::now();
        let comments = forge.comments(pull.number)?;
        let mut marked = comments.iter().filter(|it| it.body.starts_with(MARKER)).peekable();
        if marked.peek().is_some() && self.account.is_none() {
            self.account = forge.account().ok();
        }
        // A token may be refused its own account's name.
        let is_ours = |author: &str| {
            self.account.as_ref().map_or(author.ends_with("[bot]"), |ours| ours == author)
        };
        let base_of = |body: &str| parse_hidden_line::<String>(BASE_FORMAT, body.lines().last()?);
        let is_of_our_base = |body: &str| match (base_of(body), &self.base) {
            (None, Some(base)) => *base == pull.base && is_record_of_release(body),
            (named, base) => named == *base,
        };
        let ours = marked.find(|it| is_ours(&it.account) && is_of_our_base(&it.body)).cloned();
        let second_line = ours.as_ref().and_then(|comment| comment.body.lines().nth(1));
        let hold: Option<RecordedHold> =
            second_line.and_then(|it| parse_hidden_line(HOLD_FORMAT, it));
        let refused_as_behind = second_line
            .and_then(|it| parse_hidden_line(BEHIND_FORMAT, it))
            .map(|seconds: u64| seconds.saturating_mul(1000));
        let records_landing = second_line.is_some_and(|line| {
            parse_hidden_line::<CommitId>(LANDED_FORMAT, line).is_some()
                || line.starts_with(RELEASED_LANDED)
        });

        let mut is_retried = false;
        let after = hold.as_ref().map_or(u64::MAX, |recorded| recorded.after);
        for Comment { account, body, .. } in comments.iter().filter(|comment| comment.id > after) {
            let asks = body.trim().lines().next().is_some_and(|it| it.trim() == RETRY_COMMAND);
            is_retried = is_retried
                || asks && (*account == pull.author || forge.has_write_access(account)?);
        }
        let last_id = comments.iter().map(|comment| comment.id).max().unwrap_or(0);
        Ok(Thread {
            ours,
            hold,
            refused_as_behind,
            records_landing,
            is_retried,
            last_id,
            updated: pull.updated.clone(),
            read_at,
            unsettled_until: read_at + forge.date_precision(),
        })
    }
}

/// Whether release 0.1.0 has recorded a hold or a landing in the comment. It named no base, whichever it served.
fn is_record_of_release(body: &str) -> bool {
    let line = body.lines().nth(1).unwrap_or_default();
    let hold: Option<RecordedHold> = parse_hidden_line(HOLD_FORMAT, line);
    hold.is_some_and(|hold| hold.base.is_none()) || line.starts_with(RELEASED_LANDED)
}
