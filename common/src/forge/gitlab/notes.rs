//! GitLab has no reviews with a body, so they are made of notes.
//!
//! A review that landgate posts is a note whose first line gives its kind. What people do with the
//! buttons shows as GitLab's own system notes, and as the state of a reviewer.

use serde::Deserialize;

use crate::forge::wire;
use crate::model::ids::CommitId;
use crate::model::pull::{Authorship, Comment, Review, ReviewKind};

const MARK: &str = "<!-- landgate-review 1 ";
const KINDS: [(ReviewKind, &str); 3] = [
    (ReviewKind::Approval, "approval"),
    (ReviewKind::RequestForChanges, "request-for-changes"),
    (ReviewKind::Comment, "comment"),
];

#[derive(Deserialize)]
pub struct Note {
    pub id: u64,
    author: Option<wire::User>,
    body: String,
    system: bool,
}

#[derive(Deserialize)]
pub struct Reviewer {
    user: wire::User,
    state: String,
}

/// GitLab runs a line such as `/merge` as a command, with the rights of the token.
pub fn as_text(body: &str) -> String {
    format!("\n{body}").replace('\r', "").replace("\n/", "\n\\/").split_off(1)
}

fn as_written(text: &str) -> String {
    format!("\n{text}").replace("\n\\/", "\n/").split_off(1)
}

pub fn as_review(kind: ReviewKind, head: CommitId, body: &str) -> String {
    let word: String = KINDS.iter().filter(|(it, _)| *it == kind).map(|(_, word)| *word).collect();
    format!("{MARK}{word} {head} -->\n\n{}", as_text(body))
}

impl Note {
    pub fn is_review(&self) -> bool {
        self.review().is_some()
    }

    fn review(&self) -> Option<(ReviewKind, String)> {
        let (word, rest) = self.body.strip_prefix(MARK)?.split_once(' ')?;
        let (kind, _) = KINDS.iter().find(|(_, it)| *it == word)?;
        Some((*kind, as_written(rest.split_once("-->")?.1.trim_start_matches(['\r', '\n']))))
    }

    pub fn comment(self) -> Option<Comment> {
        (!self.system && !self.is_review()).then(|| Comment {
            id: self.id,
            body: as_written(&self.body),
            account: wire::login(self.author),
        })
    }
}

/// `notes` are oldest first, and `authorship` judges a note by its id.
pub fn reviews(
    notes: Vec<Note>,
    reviewers: Vec<Reviewer>,
    authorship: impl Fn(u64) -> Authorship,
) -> Vec<Review> {
    let mut reviews = Vec::new();
    for note in notes {
        let posted = note.review();
        let account = wire::login(note.author);
        match (note.system, posted, note.body.as_str()) {
            (false, Some((kind, body)), _) => {
                let authorship = authorship(note.id);
                reviews.push(Review { account, kind, body, dismissed: false, authorship });
            }
            (true, _, "approved this merge request") => {
                press(&mut reviews, account, ReviewKind::Approval);
            }
            (true, _, "requested changes") => {
                reviews.push(bare(account, ReviewKind::RequestForChanges));
            }
            (true, _, "unapproved this merge request") => {
                let last = last_verdict(&mut reviews, &account);
                if let Some(approval) = last.filter(|last| last.kind == ReviewKind::Approval) {
                    approval.dismissed = true;
                }
            }
            _ => {}
        }
    }
    for reviewer in reviewers.into_iter().filter(|it| it.state == "requested_changes") {
        press(&mut reviews, wire::login(Some(reviewer.user)), ReviewKind::RequestForChanges);
    }
    reviews
}

/// Adds the press of a button, unless it only echoes the account's last review.
fn press(reviews: &mut Vec<Review>, account: String, kind: ReviewKind) {
    if !last_verdict(reviews, &account).is_some_and(|last| last.kind == kind && !last.dismissed) {
        reviews.push(bare(account, kind));
    }
}

fn bare(account: String, kind: ReviewKind) -> Review {
    Review { account, kind, body: String::new(), dismissed: false, authorship: Authorship::Own }
}

fn last_verdict<'a>(reviews: &'a mut [Review], account: &str) -> Option<&'a mut Review> {
    reviews.iter_mut().rfind(|it| it.account == account && it.kind != ReviewKind::Comment)
}
