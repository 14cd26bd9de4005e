//! GitHub and GitHub Enterprise.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;
use ureq::http::Method;

use super::http::{Api, escape};
use super::{Forge, copies_of_comment, copies_of_review, newest_of_each_name, wire};
use crate::Result;
use crate::model::ids::CommitId;
use crate::model::pull::{
    Authorship, CheckRun, CheckState, Comment, PullRequest, PullState, Review, ReviewKind,
};

const EDITORS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviews(first: 100, after: $after) {
      nodes { id author { login } editor { login } } pageInfo { hasNextPage endCursor }
} } } }";

pub struct GitHub<'a> {
    api: Api<'a>,
    repo: String,
}

impl<'a> GitHub<'a> {
    pub fn new(api: Api<'a>) -> Self {
        Self { repo: format!("repos/{}", api.location.repo), api }
    }

    fn authorship(&self, number: u64) -> Result<HashMap<String, Authorship>> {
        let (owner, name) = self.api.location.repo.split_once('/').unwrap_or_default();
        let variables = json!({ "owner": owner, "name": name, "number": number });
        let edits = self.api.graphql_list(EDITORS, variables, "/repository/pullRequest/reviews")?;
        Ok(wire::authorship_by_id(edits))
    }

    fn statuses(&self, commit: CommitId) -> Result<Vec<wire::Status>> {
        self.api.linked_list(&format!("{}/commits/{commit}/statuses", self.repo))
    }
}

impl Forge for GitHub<'_> {
    fn open_pulls(&self, base: &str) -> Result<Vec<PullRequest>> {
        let path = format!("{}/pulls?state=open&direction=asc&base={}", self.repo, escape(base));
        Ok(wire::open_pulls(&self.api, self.api.linked_list::<wire::Pull>(&path)?, base))
    }

    fn pull(&self, number: u64) -> Result<PullRequest> {
        let raw: wire::Pull = self.api.get(&format!("{}/pulls/{number}", self.repo))?;
        wire::one_pull(&self.api, raw)
    }

    fn close(&self, number: u64, _: CommitId) -> Result<PullState> {
        if self.pull(number)?.state == PullState::Open {
            let path = format!("{}/pulls/{number}", self.repo);
            self.api.update(Method::PATCH, &path, &json!({ "state": "closed" }))?;
        }
        Ok(self.pull(number)?.state)
    }

    fn reviews(&self, number: u64) -> Result<Vec<Review>> {
        let path = format!("{}/pulls/{number}/reviews", self.repo);
        let mut reviews: Vec<RawReview> = self.api.linked_list(&path)?;
        reviews.retain(|review| review.state != ReviewState::Pending);
        // The list is in the order in which the reviews were begun.
        reviews.sort_by(|a, b| a.submitted_at.cmp(&b.submitted_at));
        // GraphQL takes no anonymous requests.
        let can_tell = self.api.location.token.is_some() && !reviews.is_empty();
        let authorship = if can_tell { self.authorship(number)? } else { HashMap::new() };
        let read = |raw: RawReview| Review {
            account: wire::login(raw.user),
            kind: match raw.state {
                ReviewState::Approved => ReviewKind::Approval,
                ReviewState::ChangesRequested => ReviewKind::RequestForChanges,
                _ => ReviewKind::Comment,
            },
            body: raw.body.unwrap_or_default(),
            dismissed: raw.state == ReviewState::Dismissed,
            authorship: authorship.get(&raw.node_id).copied().unwrap_or(Authorship::Unknown),
        };
        Ok(reviews.into_iter().map(read).collect())
    }

    fn post_review(&self, number: u64, head: CommitId, kind: ReviewKind, body: &str) -> Result<()> {
        let event = match kind {
            ReviewKind::Approval => "APPROVE",
            ReviewKind::RequestForChanges => "REQUEST_CHANGES",
            ReviewKind::Comment => "COMMENT",
        };
        let review = json!({ "commit_id": head, "event": event, "body": body });
        let path = format!("{}/pulls/{number}/reviews", self.repo);
        self.api.post_once(&path, &review, || copies_of_review(self, number, kind, body))
    }

    fn comments(&self, number: u64) -> Result<Vec<Comment>> {
        let path = format!("{}/issues/{number}/comments", self.repo);
        Ok(self.api.linked_list::<wire::Comment>(&path)?.into_iter().map(Into::into).collect())
    }

    fn post_comment(&self, number: u64, body: &str) -> Result<()> {
        let path = format!("{}/issues/{number}/comments", self.repo);
        self.api
            .post_once(&path, &json!({ "body": body }), || copies_of_comment(self, number, body))
    }

    fn edit_comment(&self, _: u64, id: u64, body: &str) -> Result<()> {
        let path = format!("{}/issues/comments/{id}", self.repo);
        self.api.update(Method::PATCH, &path, &json!({ "body": body }))
    }

    fn checks(&self, commit: CommitId) -> Result<Vec<CheckRun>> {
        let path = format!("{}/commits/{commit}/check-runs", self.repo);
        let pages: Vec<RunPage> = self.api.linked_pages(&path)?;
        let mut runs: Vec<RawRun> = pages.into_iter().flat_map(|page| page.check_runs).collect();
        runs.sort_by_key(|run| run.id);
        let mut statuses = self.statuses(commit)?;
        statuses.sort_by_key(|status| status.id);

        // Ids order runs among runs and statuses among statuses; only times compare the two.
        let mut runs: HashMap<&str, &RawRun> = runs.iter().map(|run| (&*run.name, run)).collect();
        for status in &statuses {
            let name = status.run().name;
            let started = runs.get(&*name).and_then(|run| run.started_at.as_ref());
            if started.is_some_and(|started| *started < status.created_at) {
                runs.remove(&*name);
            }
        }
        let statuses = statuses.iter().map(wire::Status::run);
        Ok(newest_of_each_name(statuses.chain(runs.into_values().map(RawRun::run))))
    }

    fn post_status(&self, commit: CommitId, status: &CheckRun, description: &str) -> Result<()> {
        let state = match status.state {
            CheckState::Pending => "pending",
            CheckState::Success => "success",
            CheckState::Failure => "failure",
            // The nearest that GitHub has, though it reads back as a failure.
            CheckState::Inconclusive => "error",
        };
        let path = format!("{}/statuses/{commit}", self.repo);
        wire::post_status(&self.api, &path, (status, state), description, || self.statuses(commit))
    }

    fn has_write_access(&self, account: &str) -> Result<bool> {
        let path = format!("{}/collaborators/{}/permission", self.repo, escape(account));
        let reply = self.api.send(Method::GET, &path, None)?;
        // Any other 404 is about the repository or the token.
        if reply.status == 404 && reply.words().contains("is not a user") {
            return Ok(false);
        }
        Ok(self.api.parse::<wire::Permission>(&reply)?.can_write())
    }

    fn account(&self) -> Result<String> {
        // `GET /user` refuses the tokens of apps, GitHub Actions among them.
        self.api.account(|| self.api.graphql("{ viewer { login } }", &json!({}), "/viewer/login"))
    }

    fn can_push(&self) -> Result<bool> {
        wire::can_push(&self.api, &self.repo)
    }

    fn commit_url(&self, commit: CommitId) -> String {
        format!("{}/commit/{commit}", self.api.location.web_url())
    }
}

#[derive(Deserialize)]
struct RawReview {
    node_id: String,
    user: Option<wire::User>,
    state: ReviewState,
    body: Option<String>,
    submitted_at: Option<String>,
}

/// An unknown state fails to parse, since it might be a veto.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum ReviewState {
    Approved,
    ChangesRequested,
    Commented,
    Dismissed,
    Pending,
}

#[derive(Deserialize)]
struct RunPage {
    check_runs: Vec<RawRun>,
}

#[derive(Deserialize)]
struct RawRun {
    id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    started_at: Option<String>,
    html_url: Option<String>,
}

impl RawRun {
    fn run(&self) -> CheckRun {
        let state = match (self.status.as_str(), self.conclusion.as_deref()) {
            ("completed", Some("success")) => CheckState::Success,
            ("completed", Some("failure")) => CheckState::Failure,
            ("completed", _) => CheckState::Inconclusive,
            _ => CheckState::Pending,
        };
        CheckRun { name: self.name.clone(), state, url: self.html_url.clone() }
    }
}
