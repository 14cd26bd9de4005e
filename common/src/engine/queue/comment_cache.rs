//! Keeps the comments of each pull request as they were last read, and the queue's own in step with the forge.
//!
//! A hidden line of the comment records what a queue with no state folder could only learn by another run.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::engine::Inputs;
use crate::forge::Forge;
use crate::model::{
    ChangeStatus, Comment, CommitId, Hold, Millis, PullRequest, hidden_line, parse_hidden_line,
};

/// The first line of the queue's comment, by which it is found again.
const MARKER: &str = "<!-- landgate-queue 1 -->";
const HOLD_FORMAT: &str = "landgate-hold 1";
const BEHIND_FORMAT: &str = "landgate-behind 1";
const STATUS_FORMAT: &str = "landgate-status 1";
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
    /// For a reader that is not the queue, this maps each account that has written such a comment to whether
    /// it may run one.
    writers: Option<HashMap<String, bool>>,
    /// The queue's base, unless that is the default branch.
    base: Option<String>,
    knows_base: bool,
    threads: HashMap<u64, Thread>,
}

/// What matters of the comments on one pull request.
pub(super) struct Thread {
    ours: Option<Comment>,
    pub hold: Option<RecordedHold>,
    pub status: Option<RecordedStatus>,
    /// When the forge refused a pull request for being behind.
    pub refused_as_behind: Option<Millis>,
    /// The queue has landed the pull request, and has retargeted what was stacked on it.
    pub records_landing: bool,
    pub landed_as: Option<CommitId>,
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
    Status(RecordedStatus),
}

/// The hidden second line that gives `submit` an answer for which no hold is recorded. It binds no queue.
#[derive(Serialize, Deserialize)]
pub(super) struct RecordedStatus {
    pub head: CommitId,
    /// The commit of the base, if the status holds only for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<CommitId>,
    pub status: ChangeStatus,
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

    /// The first line of the queue's comment that people see, as plain text.
    pub fn first_line(&self) -> Option<String> {
        let line = self.ours.as_ref()?.body.lines().find(|line| !line.starts_with("<!--"))?;
        Some(format!("{:.300}", line.replace(['*', '\\', '\u{2060}'], "").trim_end_matches('.')))
    }

    fn may_lack_a_retry(&self) -> bool {
        self.hold.is_some()
            && self.read_at < self.unsettled_until
            && self.read_at.elapsed() >= REREAD_PAUSE
    }
}

impl CommentCache {
    /// Reads the comments of a queue that runs elsewhere, under an account that is not known here.
    pub fn of_any_queue() -> Self {
        Self { writers: Some(HashMap::new()), ..Self::default() }
    }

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
            Some(CommentRecord::Status(status)) => hidden_line(STATUS_FORMAT, &status) + "\n",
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

    pub fn fetch(&mut self, forge: &dyn Forge, pull: &PullRequest) -> Result<Thread> {
        let read_at = Instant::now();
        let comments = forge.comments(pull.number)?;
        let mut marked = Vec::new();
        for comment in comments.iter().filter(|it| it.body.starts_with(MARKER)) {
            if self.is_queue(forge, &comment.account)? {
                marked.push(comment);
            }
        }
        // Of the queues that have served the base, the latest to begin is the likeliest to serve it now.
        if self.writers.is_some() {
            marked.reverse();
        }
        let base_of = |body: &str| parse_hidden_line::<String>(BASE_FORMAT, body.lines().last()?);
        let is_of_our_base = |body: &str| match (base_of(body), &self.base) {
            (None, Some(base)) => *base == pull.base && is_record_of_release(body),
            (named, base) => named == *base,
        };
        let ours = marked.into_iter().find(|it| is_of_our_base(&it.body)).cloned();
        let second_line = ours.as_ref().and_then(|comment| comment.body.lines().nth(1));
        let hold: Option<RecordedHold> =
            second_line.and_then(|it| parse_hidden_line(HOLD_FORMAT, it));
        let refused_as_behind = second_line
            .and_then(|it| parse_hidden_line(BEHIND_FORMAT, it))
            .map(|seconds: u64| seconds.saturating_mul(1000));
        let status = second_line.and_then(|it| parse_hidden_line(STATUS_FORMAT, it));
        let landed_as = second_line.and_then(|it| parse_hidden_line(LANDED_FORMAT, it));
        let records_landing =
            landed_as.is_some() || second_line.is_some_and(|it| it.starts_with(RELEASED_LANDED));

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
            status,
            landed_as,
            refused_as_behind,
            records_landing,
            is_retried,
            last_id,
            updated: pull.updated.clone(),
            read_at,
            unsettled_until: read_at + forge.date_precision(),
        })
    }

    /// Whether a comment by `author` that looks like the queue's is believed.
    fn is_queue(&mut self, forge: &dyn Forge, author: &str) -> Result<bool> {
        let is_app = author.ends_with("[bot]");
        if let Some(writers) = &mut self.writers {
            if !is_app && !writers.contains_key(author) {
                writers.insert(author.to_owned(), forge.has_write_access(author)?);
            }
            return Ok(is_app || writers[author]);
        }
        if self.account.is_none() {
            self.account = forge.account().ok();
        }
        // A token may be refused its own account's name.
        Ok(self.account.as_ref().map_or(is_app, |ours| ours == author))
    }
}

/// Whether release 0.1.0 has recorded a hold or a landing in the comment. It named no base, whichever it served.
fn is_record_of_release(body: &str) -> bool {
    let line = body.lines().nth(1).unwrap_or_default();
    let hold: Option<RecordedHold> = parse_hidden_line(HOLD_FORMAT, line);
    hold.is_some_and(|hold| hold.base.is_none()) || line.starts_with(RELEASED_LANDED)
}
