//! Reviews: those that landgate posts as notes, and those that people make with GitLab's buttons.
//!
//! A system note records that a button was pressed. It names no head, and GitLab can undo the
//! review without another note, so both are looked up.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::GitLab;
use super::notes::RawNote;
use crate::Result;
use crate::forge::{Forge, shared};
use crate::model::ReviewKind::{Approval, RequestForChanges};
use crate::model::{Authorship, CommitId, Review, ReviewKind};

const APPROVED: &str = "approved this merge request";

const EDITORS: &str = "query($path: ID!, $iid: String!, $after: String) {
  project(fullPath: $path) { mergeRequest(iid: $iid) { notes(first: 100, after: $after) {
    nodes { id author { username } editor: lastEditedBy { username } }
    pageInfo { hasNextPage endCursor }
} } } }";

const CHANGE_REQUESTERS: &str = "query($path: ID!, $iid: String!) {
  project(fullPath: $path) { mergeRequest(iid: $iid) { changeRequesters { nodes { username } } } }
}";

/// The approvals that GitLab holds at present. Its Community Edition gives no counts.
#[derive(Deserialize)]
pub struct Approvals {
    approved_by: Vec<Approver>,
    pub approvals_required: Option<usize>,
    pub approvals_left: Option<usize>,
}

/// One entry of `Approvals`. Older versions of GitLab give no time.
#[derive(Deserialize)]
struct Approver {
    user: Option<shared::User>,
    approved_at: Option<String>,
}

/// A user who is assigned to review, and the state of that review.
#[derive(Deserialize)]
struct Reviewer {
    user: Option<shared::User>,
    state: String,
}

/// A head that the merge request has had, and since when.
#[derive(Deserialize)]
struct Version {
    id: u64,
    head_commit_sha: Option<String>,
    created_at: String,
}

/// What tells whether an approval still stands, and on which head it was given.
#[derive(Default)]
struct History {
    /// Maps each account whose approval GitLab holds to the time of that approval.
    approvers: HashMap<String, Option<String>>,
    versions: Vec<Version>,
}

impl History {
    /// The note is written in the background, so a push can come between the approval and `noted_at`.
    fn approved_head(&self, account: &str, noted_at: &str) -> Option<CommitId> {
        let approved_at = self.approvers.get(account).and_then(Option::as_deref);
        let time = approved_at.into_iter().chain([noted_at]).filter_map(parse_time).min()?;
        let is_earlier = |it: &&Version| parse_time(&it.created_at).is_some_and(|at| at <= time);
        let version = self.versions.iter().filter(is_earlier).max_by_key(|it| it.id)?;
        version.head_commit_sha.as_ref()?.parse().ok()
    }
}

impl GitLab<'_> {
    pub(super) fn approvals(&self, number: u64) -> Result<Approvals> {
        self.api.get(&format!("{}/approvals", self.request_path(number)))
    }

    pub(super) fn read_reviews(&self, number: u64) -> Result<Vec<Review>> {
        let notes = self.notes(number)?;
        let has_bodies = notes.iter().any(|note| note.review().is_some());
        let authorship = if has_bodies { self.authorship(number)? } else { HashMap::new() };
        let was_approved = notes.iter().any(|note| note.system && note.body == APPROVED);
        let history = if was_approved { self.history(number)? } else { History::default() };
        let mut reviews = reviews_from_notes(notes, &authorship, &history);
        self.settle_requests_for_changes(number, &mut reviews)?;
        Ok(reviews)
    }

    /// Makes GitLab's own approval agree with a review. It is safe to repeat.
    pub(super) fn sync_approval(
        &self,
        number: u64,
        head: CommitId,
        kind: ReviewKind,
    ) -> Result<()> {
        let account = self.account()?;
        let approvers = self.approvals(number)?.approved_by;
        let has_approved = approvers.into_iter().any(|it| shared::login(it.user) == account);
        let (action, fields) = match (kind, has_approved) {
            (Approval, false) => ("approve", json!({ "sha": head })),
            (RequestForChanges, true) => ("unapprove", json!({})),
            _ => return Ok(()),
        };
        self.api.update(Method::POST, &format!("{}/{action}", self.request_path(number)), &fields)
    }

    fn history(&self, number: u64) -> Result<History> {
        let approvers = self.approvals(number)?.approved_by.into_iter();
        Ok(History {
            approvers: approvers.map(|it| (shared::login(it.user), it.approved_at)).collect(),
            versions: self.api.linked_list(&format!("{}/versions", self.request_path(number)))?,
        })
    }

    fn authorship(&self, number: u64) -> Result<HashMap<u64, Authorship>> {
        let pointer = "/project/mergeRequest/notes";
        let edits = self.api.graphql_list(EDITORS, self.variables(number), pointer)?;
        // A note that gets a reply turns from `gid://gitlab/Note/7` into `…/DiscussionNote/7`.
        let numbered = |(id, it): (String, _)| Some((id.rsplit_once('/')?.1.parse().ok()?, it));
        Ok(shared::authorship_by_id(edits).into_iter().filter_map(numbered).collect())
    }

    /// Adds the requests for changes that have no note, and dismisses those that were withdrawn.
    fn settle_requests_for_changes(&self, number: u64, reviews: &mut Vec<Review>) -> Result<()> {
        let path = format!("{}/reviewers", self.request_path(number));
        let reviewers = self.api.linked_list::<Reviewer>(&path)?.into_iter();
        let states: Vec<_> = reviewers.map(|it| (shared::login(it.user), it.state)).collect();
        let is_in = |account: &str, state| states.iter().any(|it| it.0 == account && it.1 == state);
        for (account, _) in states.iter().filter(|(_, state)| state == "requested_changes") {
            if !last_verdict(reviews, account).is_some_and(|last| last.kind == RequestForChanges) {
                reviews.push(button_review(account.clone(), RequestForChanges));
            }
        }
        let buttons = reviews.iter().filter(|it| is_button(it, RequestForChanges));
        let accounts: BTreeSet<String> = buttons.map(|it| it.account.clone()).collect();
        for account in accounts.iter().filter(|account| !is_in(account, "requested_changes")) {
            let last = last_verdict(reviews, account);
            let Some(last) = last.filter(|it| is_button(it, RequestForChanges)) else { continue };
            // The author can reset a reviewer's state, or remove the reviewer, which withdraws
            // nothing. Only the reviewer can bring about the state `reviewed`.
            last.dismissed = match self.change_requesters(number)? {
                Some(requesters) => !requesters.contains(account),
                None => is_in(account, "reviewed"),
            };
        }
        Ok(())
    }

    /// Lists those whose request for changes stands. Only GitLab Premium keeps this list.
    fn change_requesters(&self, number: u64) -> Result<Option<Vec<String>>> {
        let answer: Value = match self.query(CHANGE_REQUESTERS, number) {
            Err(error) if error.message.contains("undefinedField") => return Ok(None),
            answer => answer?,
        };
        let name = |user: &Value| user["username"].as_str().map(str::to_owned);
        let users = answer["changeRequesters"]["nodes"].as_array();
        Ok(users.map(|users| users.iter().filter_map(name).collect()))
    }
}

/// Builds the list of reviews. `notes` are oldest first, and `authorship` goes by a note's id.
fn reviews_from_notes(
    notes: Vec<RawNote>,
    authorship: &HashMap<u64, Authorship>,
    history: &History,
) -> Vec<Review> {
    let mut reviews: Vec<Review> = Vec::new();
    for note in notes {
        let posted = note.review();
        let account = shared::login(note.author);
        match (posted, note.system, note.body.as_str()) {
            (Some((kind, head, body)), ..) => {
                let authorship = authorship.get(&note.id).copied().unwrap_or(Authorship::Unknown);
                reviews.push(Review { account, kind, body, head, dismissed: false, authorship });
            }
            (_, true, APPROVED) => {
                // GitLab holds one approval for each account, so any earlier one was lost.
                for review in reviews.iter_mut() {
                    if review.account == account && is_button(review, Approval) {
                        review.dismissed = true;
                    }
                }
                // landgate presses the button after it has posted an approval, which is one review.
                let head = history.approved_head(&account, &note.created_at);
                let last = last_verdict(&mut reviews, &account).filter(|it| !it.dismissed);
                if !last.is_some_and(|it| it.kind == Approval && it.head == head) {
                    let dismissed = !history.approvers.contains_key(&account);
                    reviews.push(Review { head, dismissed, ..button_review(account, Approval) });
                }
            }
            (_, true, "requested changes") => {
                reviews.push(button_review(account, RequestForChanges));
            }
            (_, true, "unapproved this merge request") => {
                let last = last_verdict(&mut reviews, &account);
                if let Some(approval) = last.filter(|last| last.kind == Approval) {
                    approval.dismissed = true;
                }
            }
            _ => {}
        }
    }
    reviews
}

/// GitLab gives times in the server's zone, such as `2026-03-29T03:00:00.123+02:00`.
fn parse_time(text: &str) -> Option<SystemTime> {
    let (local, zone) = text.split_at(text.rfind(['Z', '+', '-'])?);
    let local = humantime::parse_rfc3339_weak(local).ok()?;
    let (hours, minutes) = zone[1..].split_once(':').unwrap_or(("0", "0"));
    let minutes =
        u64::from(hours.parse::<u8>().ok()?) * 60 + u64::from(minutes.parse::<u8>().ok()?);
    let offset = Duration::from_secs(minutes * 60);
    if zone.starts_with('-') { local.checked_add(offset) } else { local.checked_sub(offset) }
}

fn button_review(account: String, kind: ReviewKind) -> Review {
    let body = String::new();
    let authorship = Authorship::Own;
    Review { account, kind, body, head: None, dismissed: false, authorship }
}

/// Only a review that was made with a button has no body.
fn is_button(review: &Review, kind: ReviewKind) -> bool {
    review.kind == kind && review.body.is_empty()
}

fn last_verdict<'a>(reviews: &'a mut [Review], account: &str) -> Option<&'a mut Review> {
    reviews.iter_mut().rfind(|it| it.account == account && it.kind != ReviewKind::Comment)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_is_found_across_a_change_of_the_clocks() {
        let version = |id: u64, time: &str| Version {
            id,
            head_commit_sha: Some(format!("{id:040x}")),
            created_at: time.into(),
        };
        let versions = vec![
            version(2, "2026-10-25T02:10:00.500+01:00"),
            version(1, "2026-10-25T02:20:00.000+02:00"),
        ];
        let history = History { versions, ..History::default() };
        for (time, id) in [
            ("2026-10-25T02:19:59.999+02:00", None),
            ("2026-10-25T02:50:00.000+02:00", Some(1)),
            ("2026-10-25T01:10:00.499Z", Some(1)),
            ("2026-10-24T21:40:00.500-03:30", Some(2)),
            ("yesterday", None),
        ] {
            let head = history.approved_head("ada", time).map(|head| head.to_string());
            assert_eq!(head, id.map(|id: u64| format!("{id:040x}")), "{time}");
        }
    }
}
