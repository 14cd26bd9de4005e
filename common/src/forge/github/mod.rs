//! GitHub and GitHub Enterprise.

mod checks;

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;
use ureq::http::Method;

use self::checks::RunPage;
use super::http::{Api, escape};
use super::{Forge, alike, wire};
use crate::Result;
use crate::model::ids::CommitId;
use crate::model::pull::{
    Authorship, CheckRun, Comment, PullRequest, PullState, Review, ReviewKind,
};

const EDITORS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviews(first: 100, after: $after) {
      nodes { id author { login } editor { login } } pageInfo { hasNextPage endCursor }
} } } }";

pub struct GitHub<'a> {
    pub api: Api<'a>,
}

impl GitHub<'_> {
    fn authorship(&self, number: u64) -> Result<HashMap<String, Authorship>> {
        let (owner, name) = self.api.location.repo.split_once('/').unwrap_or_default();
        let variables = json!({ "owner": owner, "name": name, "number": number });
        let edits = self.api.graphql_list(EDITORS, variables, "/repository/pullRequest/reviews")?;
        Ok(wire::authorship_by_id(edits))
    }
}

impl Forge for GitHub<'_> {
    fn open_pulls(&self, base: &str) -> Result<Vec<PullRequest>> {
        let path =
            self.api.in_repo(format!("pulls?state=open&direction=asc&base={}", escape(base)));
        Ok(wire::open_pulls(&self.api, self.api.linked_list::<wire::Pull>(&path)?, base))
    }

    fn pull(&self, number: u64) -> Result<PullRequest> {
        alike::pull(&self.api, number)
    }

    fn close(&self, number: u64, _: CommitId) -> Result<PullState> {
        alike::close(&self.api, number)
    }

    fn reviews(&self, number: u64) -> Result<Vec<Review>> {
        let path = self.api.in_repo(format!("pulls/{number}/reviews"));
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
        alike::post_review(self, &self.api, number, head, kind, body)
    }

    fn comments(&self, number: u64) -> Result<Vec<Comment>> {
        let path = self.api.in_repo(format!("issues/{number}/comments"));
        Ok(self.api.linked_list::<wire::Comment>(&path)?.into_iter().map(Into::into).collect())
    }

    fn post_comment(&self, number: u64, body: &str) -> Result<()> {
        alike::post_comment(self, &self.api, number, body)
    }

    fn edit_comment(&self, _: u64, id: u64, body: &str) -> Result<()> {
        alike::edit_comment(&self.api, id, body)
    }

    fn checks(&self, commit: CommitId) -> Result<Vec<CheckRun>> {
        let path = self.api.in_repo(format!("commits/{commit}/check-runs"));
        let pages: Vec<RunPage> = self.api.linked_pages(&path)?;
        let statuses = self.api.in_repo(format!("commits/{commit}/statuses"));
        Ok(checks::deciding(pages, self.api.linked_list(&statuses)?))
    }

    fn has_write_access(&self, account: &str) -> Result<bool> {
        let path = self.api.in_repo(format!("collaborators/{}/permission", escape(account)));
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
        alike::can_push(&self.api)
    }

    fn commit_url(&self, commit: CommitId) -> String {
        alike::commit_url(&self.api, commit)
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
