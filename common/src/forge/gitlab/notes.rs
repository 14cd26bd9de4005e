//! Notes, which are GitLab's comments.
//!
//! GitLab has no reviews with a body, so landgate posts a review as a note whose first line gives
//! its kind and its head.

use serde::Deserialize;

use super::GitLab;
use crate::Result;
use crate::forge::shared;
use crate::model::{Comment, CommitId, ReviewKind};

const REVIEW_MARKER: &str = "<!-- landgate-review 1 ";
const KINDS: [(ReviewKind, &str); 3] = [
    (ReviewKind::Approval, "approval"),
    (ReviewKind::RequestForChanges, "request-for-changes"),
    (ReviewKind::Comment, "comment"),
];

/// A comment on a merge request, or a system note in which GitLab records an action.
#[derive(Deserialize)]
pub struct RawNote {
    pub id: u64,
    pub author: Option<shared::User>,
    pub body: String,
    pub system: bool,
    pub created_at: String,
}

impl GitLab<'_> {
    /// Lists a merge request's notes, oldest first.
    pub(super) fn notes(&self, number: u64) -> Result<Vec<RawNote>> {
        let path = format!("{}/notes?sort=asc&order_by=created_at", self.request_path(number));
        let mut notes: Vec<RawNote> = self.api.linked_list(&path)?;
        notes.sort_by_key(|note| note.id);
        Ok(notes)
    }
}

impl RawNote {
    /// Returns the kind, the head and the body of the review that this note holds.
    pub fn review(&self) -> Option<(ReviewKind, Option<CommitId>, String)> {
        if self.system {
            return None;
        }
        let marked = self.body.strip_prefix(REVIEW_MARKER)?;
        let (label, rest) = marked.split_once(' ')?;
        let (kind, _) = KINDS.iter().find(|(_, it)| *it == label)?;
        let (head, body) = rest.split_once("-->")?;
        let body = unescape_commands(body.trim_start_matches(['\r', '\n']));
        Some((*kind, head.trim().parse().ok(), body))
    }

    pub fn comment(self) -> Option<Comment> {
        if self.system || self.review().is_some() {
            return None;
        }
        Some(Comment {
            id: self.id,
            body: unescape_commands(&self.body),
            account: shared::login(self.author),
        })
    }
}

pub fn review_note(kind: ReviewKind, head: CommitId, body: &str) -> String {
    let label: String =
        KINDS.iter().filter(|(it, _)| *it == kind).map(|(_, label)| *label).collect();
    format!("{REVIEW_MARKER}{label} {head} -->\n\n{}", escape_commands(body))
}

/// GitLab runs a line such as `/merge` as a command, with the rights of the token, once it has dropped
/// carriage returns. A space in front prevents that, and a backslash would show in a code block.
/// A line that is indented already gets one too, so that the text can be read back exactly.
pub fn escape_commands(body: &str) -> String {
    let escape = |line| format!("{}{line}", if leads_with_slash(line) { " " } else { "" });
    body.replace('\r', "").split_inclusive('\n').map(escape).collect()
}

fn unescape_commands(text: &str) -> String {
    let lines = text.split_inclusive('\n');
    lines
        .map(|line| line.strip_prefix(' ').filter(|it| leads_with_slash(it)).unwrap_or(line))
        .collect()
}

fn leads_with_slash(line: &str) -> bool {
    line.trim_start_matches(' ').starts_with('/')
}
