//! The client for GitHub and GitHub Enterprise.

mod checks;
mod classic;
mod merge;
mod obstacles;
mod protection;
mod rulesets;

use std::collections::HashMap;
use std::time::Duration;

use backon::ExponentialBuilder;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use self::protection::GitHubProtection;
use super::http::{Api, escape};
use super::{Forge, OpenPulls, shared};
use crate::Result;
use crate::memo::Memo;
use crate::model::{
    self, Authorship, BranchKind, BranchRules, CheckRun, Comment, CommitId, MergeObstacle,
    MergeReply, PullRequest, PullState, QueueStatus, Review, ReviewKind,
};
use crate::retry::doubling;

/// The pauses while GitHub works out whether it can merge. They add up to eight seconds.
const PAUSES: ExponentialBuilder = doubling(Duration::from_millis(250)).with_max_times(5);

const EDITORS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviews(first: 100, after: $after) {
      nodes { id author { login } editor { login } } pageInfo { hasNextPage endCursor }
} } } }";

/// One repository on GitHub.
pub struct GitHub<'a> {
    api: Api<'a>,
    /// Maps a branch to its rules.
    protections: Memo<String, GitHubProtection>,
}

impl<'a> GitHub<'a> {
    pub fn new(api: Api<'a>) -> Self {
        Self { api, protections: Memo::default() }
    }

    fn protection(&self, branch: &str) -> Result<GitHubProtection> {
        self.protections.get(branch.into(), || {
            let repository: Value = self.api.get(&format!("repos/{}", self.api.location.repo))?;
            let mut protection = GitHubProtection::of_repository(&repository);
            let is_admin = repository["permissions"]["admin"] == true;
            classic::add(&self.api, branch, is_admin, &mut protection)?;
            rulesets::add(&self.api, branch, &mut protection)?;
            Ok(protection)
        })
    }

    fn authorship(&self, number: u64) -> Result<HashMap<String, Authorship>> {
        let variables = self.api.with_repo(json!({ "number": number }));
        let edits = self.api.graphql_list(EDITORS, variables, "/repository/pullRequest/reviews")?;
        Ok(shared::authorship_by_id(edits))
    }
}

impl Forge for GitHub<'_> {
    fn open_pulls(&self, base: &str) -> Result<Vec<PullRequest>> {
        let path =
            self.api.in_repo(format!("pulls?state=open&direction=asc&base={}", escape(base)));
        Ok(shared::open_pulls(&self.api, self.api.linked_list::<shared::Pull>(&path)?, base))
    }

    fn all_open_pulls(&self) -> Result<OpenPulls> {
        let path = self.api.in_repo("pulls?state=open&direction=asc");
        Ok(shared::all_open_pulls(self.api.linked_list::<shared::Pull>(&path)?))
    }

    fn merged_pull(&self, branch: &str, base: &str) -> Result<Option<PullRequest>> {
        let owner = self.api.location.repo.split('/').next().unwrap_or_default();
        let query = format!("state=closed&head={owner}:{}&base={}", escape(branch), escape(base));
        Ok(shared::last_merged(shared::one_page_of_pulls(&self.api, &query)?, branch, base))
    }

    fn recent_pulls(&self) -> Result<Vec<PullRequest>> {
        shared::one_page_of_pulls(&self.api, "state=all&sort=updated&direction=desc&per_page=20")
    }

    fn rules(&self, branch: &str) -> Result<BranchRules> {
        Ok(self.protection(branch)?.summary())
    }

    fn branch_kind(&self, branch: &str) -> Result<BranchKind> {
        if classic::protects(&self.api, branch)? {
            return Ok(BranchKind::LongLived);
        }
        rulesets::branch_kind(&self.api, branch)
    }

    fn obstacles(&self, pull: &PullRequest) -> Result<Vec<MergeObstacle>> {
        obstacles::find(&self.api, &self.protection(&pull.base)?, pull)
    }

    fn merge(
        &self,
        pull: &PullRequest,
        method: model::Method,
        message: &str,
    ) -> Result<MergeReply> {
        self.api.require_token()?;
        merge::merge(&self.api, &self.protection(&pull.base)?, pull, method, message)
    }

    fn retarget(&self, number: u64, base: &str) -> Result<()> {
        shared::retarget(&self.api, number, base)
    }

    fn add_label(&self, number: u64, label: &str) -> Result<()> {
        shared::add_label(&self.api, number, label)
    }

    fn set_status(&self, pull: &PullRequest, name: &str, status: &QueueStatus) -> Result<()> {
        let path = self.api.in_repo(format!("commits/{}/statuses", pull.head));
        // GitHub refuses a description that holds an emoji, or any other character of four bytes.
        let description = status.description.replace(|c: char| c.len_utf8() == 4, "?");
        let status = QueueStatus { description, ..status.clone() };
        shared::set_status(&self.api, pull, self.api.linked_list(&path)?, name, &status)
    }

    fn pull(&self, number: u64) -> Result<PullRequest> {
        shared::pull(&self.api, number)
    }

    fn close(&self, number: u64, _: CommitId) -> Result<PullState> {
        shared::close(&self.api, number)
    }

    fn reviews(&self, number: u64) -> Result<Vec<Review>> {
        let path = self.api.in_repo(format!("pulls/{number}/reviews"));
        let mut reviews: Vec<RawReview> = self.api.linked_list(&path)?;
        reviews.retain(|review| review.state != ReviewState::Pending);
        // The list is in the order in which the reviews were begun.
        reviews.sort_by(|a, b| a.submitted_at.cmp(&b.submitted_at));
        // GraphQL takes no anonymous requests.
        let can_query = self.api.location.token.is_some() && !reviews.is_empty();
        let authorship = if can_query { self.authorship(number)? } else { HashMap::new() };
        let convert = |raw: RawReview| Review {
            account: shared::login(raw.user),
            kind: match raw.state {
                ReviewState::Approved => ReviewKind::Approval,
                ReviewState::ChangesRequested => ReviewKind::RequestForChanges,
                _ => ReviewKind::Comment,
            },
            body: raw.body.unwrap_or_default(),
            head: raw.commit_id.and_then(|id| id.parse().ok()),
            dismissed: raw.state == ReviewState::Dismissed,
            authorship: authorship.get(&raw.node_id).copied().unwrap_or(Authorship::Unknown),
        };
        Ok(reviews.into_iter().map(convert).collect())
    }

    fn post_review(&self, number: u64, head: CommitId, kind: ReviewKind, body: &str) -> Result<()> {
        shared::post_review(self, &self.api, number, head, kind, body)
    }

    fn comments(&self, number: u64) -> Result<Vec<Comment>> {
        let path = self.api.in_repo(format!("issues/{number}/comments"));
        Ok(self.api.linked_list::<shared::RawComment>(&path)?.into_iter().map(Into::into).collect())
    }

    fn post_comment(&self, number: u64, body: &str) -> Result<()> {
        shared::post_comment(self, &self.api, number, body)
    }

    fn edit_comment(&self, _: u64, id: u64, body: &str) -> Result<()> {
        shared::edit_comment(&self.api, id, body)
    }

    fn checks(&self, commit: CommitId) -> Result<Vec<CheckRun>> {
        Ok(checks::CheckRuns::read(&self.api, commit)?.deciding(None))
    }

    fn workflow_yet_to_report(&self, commit: CommitId, names: &[String]) -> Result<Option<String>> {
        checks::workflow_yet_to_report(&self.api, commit, names)
    }

    fn has_write_access(&self, account: &str) -> Result<bool> {
        let path = self.api.in_repo(format!("collaborators/{}/permission", escape(account)));
        let reply = self.api.send(Method::GET, &path, None)?;
        // Any other 404 is about the repository or the token.
        if reply.status == 404 && reply.message().contains("is not a user") {
            return Ok(false);
        }
        Ok(self.api.parse::<shared::Permission>(&reply)?.can_write())
    }

    fn account(&self) -> Result<String> {
        // `GET /user` refuses the tokens of apps, GitHub Actions among them.
        self.api.account(|| self.api.graphql("{ viewer { login } }", &json!({}), "/viewer/login"))
    }

    fn can_push(&self) -> Result<bool> {
        shared::can_push(&self.api)
    }

    fn is_down(&self) -> bool {
        self.api.is_down()
    }

    fn commit_url(&self, commit: CommitId) -> String {
        shared::commit_url(&self.api, commit)
    }
}

/// A review in GitHub's JSON.
#[derive(Deserialize)]
struct RawReview {
    node_id: String,
    user: Option<shared::User>,
    state: ReviewState,
    commit_id: Option<String>,
    body: Option<String>,
    submitted_at: Option<String>,
}

/// The state of a review. An unknown state fails to parse, since it might be a veto.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum ReviewState {
    Approved,
    ChangesRequested,
    Commented,
    Dismissed,
    Pending,
}
