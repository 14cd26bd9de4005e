//! GitLab.

mod notes;

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;
use ureq::http::Method;

use self::notes::Note;
use super::http::{Api, escape};
use super::{Forge, copies_of_comment, copies_of_review, wire};
use crate::Result;
use crate::model::ids::CommitId;
use crate::model::pull::{
    Authorship, CheckRun, Comment, PullRequest, PullState, Review, ReviewKind,
};

/// The lowest role that can push.
const DEVELOPER: u32 = 30;

const EDITORS: &str = "query($path: ID!, $iid: String!, $after: String) {
  project(fullPath: $path) { mergeRequest(iid: $iid) { notes(first: 100, after: $after) {
    nodes { id author { username } editor: lastEditedBy { username } }
    pageInfo { hasNextPage endCursor }
} } } }";

pub struct GitLab<'a> {
    api: Api<'a>,
    project: String,
}

impl<'a> GitLab<'a> {
    pub fn new(api: Api<'a>) -> Self {
        Self { project: format!("projects/{}", escape(&api.location.repo)), api }
    }

    fn request(&self, number: u64) -> String {
        format!("{}/merge_requests/{number}", self.project)
    }

    fn notes(&self, number: u64) -> Result<Vec<Note>> {
        let path = format!("{}/notes?sort=asc&order_by=created_at", self.request(number));
        let mut notes: Vec<Note> = self.api.linked_list(&path)?;
        notes.sort_by_key(|note| note.id);
        Ok(notes)
    }

    fn authorship(&self, number: u64) -> Result<HashMap<u64, Authorship>> {
        let variables = json!({ "path": self.api.location.repo, "iid": number.to_string() });
        let edits = self.api.graphql_list(EDITORS, variables, "/project/mergeRequest/notes")?;
        // A note that gets a reply turns from `gid://gitlab/Note/7` into `…/DiscussionNote/7`.
        let by_number = |(id, it): (String, _)| Some((id.rsplit_once('/')?.1.parse().ok()?, it));
        Ok(wire::authorship_by_id(edits).into_iter().filter_map(by_number).collect())
    }

    /// Makes GitLab's own approval agree with a review. A second press changes nothing.
    fn mirror(&self, number: u64, head: CommitId, kind: ReviewKind) -> Result<()> {
        let path = self.request(number);
        let account = self.account()?;
        let approvals: Approvals = self.api.get(&format!("{path}/approvals"))?;
        let mut approvers = approvals.approved_by.into_iter().map(|it| wire::login(it.user));
        let action = match (kind, approvers.any(|approver| approver == account)) {
            (ReviewKind::Approval, false) => "approve",
            (ReviewKind::RequestForChanges, true) => "unapprove",
            _ => return Ok(()),
        };
        self.api.update(Method::POST, &format!("{path}/{action}"), &json!({ "sha": head }))
    }
}

impl Forge for GitLab<'_> {
    fn open_pulls(&self, base: &str) -> Result<Vec<PullRequest>> {
        let query = format!("state=opened&sort=asc&target_branch={}", escape(base));
        let path = format!("{}/merge_requests?{query}", self.project);
        Ok(wire::open_pulls(&self.api, self.api.linked_list::<MergeRequest>(&path)?, base))
    }

    fn pull(&self, number: u64) -> Result<PullRequest> {
        wire::one_pull(&self.api, self.api.get::<MergeRequest>(&self.request(number))?)
    }

    fn close(&self, number: u64, _: CommitId) -> Result<PullState> {
        if self.pull(number)?.state == PullState::Open {
            let fields = json!({ "state_event": "close" });
            self.api.update(Method::PUT, &self.request(number), &fields)?;
        }
        Ok(self.pull(number)?.state)
    }

    fn reviews(&self, number: u64) -> Result<Vec<Review>> {
        let notes = self.notes(number)?;
        let reviewers = self.api.linked_list(&format!("{}/reviewers", self.request(number)))?;
        let has_bodies = notes.iter().any(Note::is_review);
        let authorship = if has_bodies { self.authorship(number)? } else { HashMap::new() };
        let judge = |id| authorship.get(&id).copied().unwrap_or(Authorship::Unknown);
        Ok(notes::reviews(notes, reviewers, judge))
    }

    fn post_review(&self, number: u64, head: CommitId, kind: ReviewKind, body: &str) -> Result<()> {
        let note = json!({
            "body": notes::as_review(kind, head, body),
            "merge_request_diff_head_sha": head,
        });
        let path = format!("{}/notes", self.request(number));
        self.api.post_once(&path, &note, || copies_of_review(self, number, kind, body))?;
        // The note is the review, and stands even where the project's rules bar this approver.
        if let Err(error) = self.mirror(number, head, kind) {
            let text = format!("the review is posted, but GitLab's approval is unchanged: {error}");
            self.api.observer.note(text);
        }
        Ok(())
    }

    fn comments(&self, number: u64) -> Result<Vec<Comment>> {
        Ok(self.notes(number)?.into_iter().filter_map(Note::comment).collect())
    }

    fn post_comment(&self, number: u64, body: &str) -> Result<()> {
        let path = format!("{}/notes", self.request(number));
        let note = json!({ "body": notes::as_text(body) });
        self.api.post_once(&path, &note, || copies_of_comment(self, number, body))
    }

    fn edit_comment(&self, number: u64, id: u64, body: &str) -> Result<()> {
        let path = format!("{}/notes/{id}", self.request(number));
        self.api.update(Method::PUT, &path, &json!({ "body": notes::as_text(body) }))
    }

    fn checks(&self, commit: CommitId) -> Result<Vec<CheckRun>> {
        let path = format!("{}/repository/commits/{commit}/statuses?all=true", self.project);
        Ok(wire::newest_statuses(self.api.linked_list(&path)?))
    }

    fn has_write_access(&self, account: &str) -> Result<bool> {
        // `all` takes in the members of parent groups, and `query` matches loosely.
        let path = format!("{}/members/all?query={}", self.project, escape(account));
        Ok(self.api.linked_list::<Member>(&path)?.iter().any(|member| {
            member.username.eq_ignore_ascii_case(account)
                && member.state == "active"
                && member.access_level >= DEVELOPER
        }))
    }

    fn account(&self) -> Result<String> {
        self.api.account(|| Ok(self.api.get::<Account>("user")?.username))
    }

    fn can_push(&self) -> Result<bool> {
        self.has_write_access(&self.account()?)
    }

    fn commit_url(&self, commit: CommitId) -> String {
        format!("{}/-/commit/{commit}", self.api.location.web_url())
    }
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    title: String,
    author: Option<wire::User>,
    sha: Option<String>,
    target_branch: String,
    draft: bool,
    labels: Vec<String>,
    state: String,
    web_url: String,
}

impl wire::RawPull for MergeRequest {
    fn number(&self) -> u64 {
        self.iid
    }

    fn read(self) -> Option<PullRequest> {
        Some(PullRequest {
            number: self.iid,
            title: self.title,
            author: wire::login(self.author),
            head: self.sha?.parse().ok()?,
            base: self.target_branch,
            draft: self.draft,
            labels: self.labels,
            state: match self.state.as_str() {
                "opened" => PullState::Open,
                "merged" => PullState::Merged,
                // `locked` too: GitLab is merging it, so nobody else should.
                _ => PullState::Closed,
            },
            url: self.web_url,
        })
    }
}

#[derive(Deserialize)]
struct Approvals {
    approved_by: Vec<Approver>,
}

#[derive(Deserialize)]
struct Approver {
    user: Option<wire::User>,
}

#[derive(Deserialize)]
struct Account {
    username: String,
}

#[derive(Deserialize)]
struct Member {
    username: String,
    state: String,
    access_level: u32,
}
