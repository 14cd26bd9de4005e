//! The client for GitLab.

mod merging;
mod notes;
mod reviews;
mod rules;

use std::sync::OnceLock;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::http::Method;

use self::notes::{RawNote, escape_commands, review_note};
use super::http::{Api, escape};
use super::{Forge, OpenPulls, shared};
use crate::memo::Memo;
use crate::model::{
    self, BranchRules, CheckRun, Comment, CommitId, MergeObstacle, MergeReply, PullRequest,
    PullState, QueueStatus, Review, ReviewKind,
};
use crate::{Result, events};

/// The access level of the lowest role that can push.
const DEVELOPER: u32 = 30;

/// GraphQL gives the head's pipeline only if it ran for the present head, which REST does not check.
const HEAD_PIPELINE: &str = "query($path: ID!, $iid: String!) {
  project(fullPath: $path) { mergeRequest(iid: $iid) { diffHeadSha headPipeline { sha } } }
}";

/// One project on GitLab.
pub struct GitLab<'a> {
    api: Api<'a>,
    project: String,
    settings: OnceLock<rules::ProjectSettings>,
    /// Maps a branch to its rules.
    rules: Memo<String, BranchRules>,
}

impl<'a> GitLab<'a> {
    pub fn new(api: Api<'a>) -> Self {
        let project = format!("projects/{}", escape(&api.location.repo));
        Self { api, project, settings: OnceLock::new(), rules: Memo::default() }
    }

    fn request_path(&self, number: u64) -> String {
        format!("{}/merge_requests/{number}", self.project)
    }

    fn variables(&self, number: u64) -> Value {
        json!({ "path": self.api.location.repo, "iid": number.to_string() })
    }

    /// Runs a GraphQL query about one merge request, and returns what it says of that.
    fn query<T: DeserializeOwned>(&self, query: &str, number: u64) -> Result<T> {
        self.api.graphql(query, &self.variables(number), "/project/mergeRequest")
    }

    fn member(&self, account: &str) -> Result<Option<Member>> {
        // `all` includes the members of parent groups, and `query` matches loosely.
        let path = format!("{}/members/all?query={}", self.project, escape(account));
        Ok(self.api.linked_list::<Member>(&path)?.into_iter().find(|member| {
            member.username.eq_ignore_ascii_case(account)
                && member.state == "active"
                && member.membership_state.as_deref() != Some("awaiting")
        }))
    }

    fn commit_path(&self, commit: CommitId) -> String {
        format!("{}/repository/commits/{commit}", self.project)
    }

    /// Lists the merge commits on which merged-results and merge-train pipelines have tested `head`.
    fn merged_results(&self, head: CommitId) -> Result<Vec<CommitId>> {
        let path = format!("{}/merge_requests", self.commit_path(head));
        let requests = self.api.linked_list::<MergeRequest>(&path)?;
        let pulls = requests.into_iter().filter_map(shared::RawPull::convert);
        let mut commits = Vec::new();
        for pull in pulls.filter(|pull| pull.head == head && pull.state == PullState::Open) {
            let answer: Value = self.query(HEAD_PIPELINE, pull.number)?;
            let commit = |sha: &Value| sha.as_str()?.parse::<CommitId>().ok();
            let Some(tested) = commit(&answer["headPipeline"]["sha"]) else { continue };
            // No branch holds such a commit, so GitLab may have pruned it.
            if tested != head
                && commit(&answer["diffHeadSha"]) == Some(head)
                && self.api.send(Method::GET, &self.commit_path(tested), None)?.status != 404
            {
                commits.push(tested);
            }
        }
        Ok(commits)
    }
}

impl Forge for GitLab<'_> {
    fn open_pulls(&self, base: &str) -> Result<Vec<PullRequest>> {
        let query = format!("state=opened&sort=asc&target_branch={}", escape(base));
        let path = format!("{}/merge_requests?{query}", self.project);
        Ok(shared::open_pulls(&self.api, self.api.linked_list::<MergeRequest>(&path)?, base))
    }

    fn all_open_pulls(&self) -> Result<OpenPulls> {
        let path = format!("{}/merge_requests?state=opened&sort=asc", self.project);
        Ok(shared::all_open_pulls(self.api.linked_list::<MergeRequest>(&path)?))
    }

    fn merged_pull(&self, branch: &str, base: &str) -> Result<Option<PullRequest>> {
        let query =
            format!("state=merged&source_branch={}&target_branch={}", escape(branch), escape(base));
        let path = format!("{}/merge_requests?{query}", self.project);
        let requests: Vec<MergeRequest> = self.api.linked_list(&path)?;
        let pulls = requests.into_iter().filter_map(shared::RawPull::convert);
        Ok(shared::last_merged(pulls, branch, base))
    }

    fn recent_pulls(&self) -> Result<Vec<PullRequest>> {
        let query = "state=all&order_by=updated_at&sort=desc&per_page=20";
        let path = format!("{}/merge_requests?{query}", self.project);
        let requests: Vec<MergeRequest> = self.api.get(&path)?;
        Ok(requests.into_iter().filter_map(shared::RawPull::convert).collect())
    }

    fn rules(&self, branch: &str) -> Result<BranchRules> {
        self.rules.get(branch.into(), || self.read_rules(branch))
    }

    fn obstacles(&self, pull: &PullRequest) -> Result<Vec<MergeObstacle>> {
        self.unmet_checks(pull)
    }

    fn merge(
        &self,
        pull: &PullRequest,
        method: model::Method,
        message: &str,
    ) -> Result<MergeReply> {
        self.merge_and_wait(pull, method, message)
    }

    fn retarget(&self, number: u64, base: &str) -> Result<()> {
        self.api.update(Method::PUT, &self.request_path(number), &json!({ "target_branch": base }))
    }

    fn add_label(&self, number: u64, label: &str) -> Result<()> {
        self.api.update(Method::PUT, &self.request_path(number), &json!({ "add_labels": label }))
    }

    fn set_status(&self, _: &PullRequest, _: &str, _: &QueueStatus) -> Result<()> {
        Ok(())
    }

    fn pull(&self, number: u64) -> Result<PullRequest> {
        shared::convert_pull(&self.api, self.api.get::<MergeRequest>(&self.request_path(number))?)
    }

    fn close(&self, number: u64, _: CommitId) -> Result<PullState> {
        if self.pull(number)?.state == PullState::Open {
            let fields = json!({ "state_event": "close" });
            self.api.update(Method::PUT, &self.request_path(number), &fields)?;
        }
        Ok(self.pull(number)?.state)
    }

    fn reviews(&self, number: u64) -> Result<Vec<Review>> {
        self.read_reviews(number)
    }

    fn post_review(&self, number: u64, head: CommitId, kind: ReviewKind, body: &str) -> Result<()> {
        let note = json!({
            "body": review_note(kind, head, body),
            "merge_request_diff_head_sha": head,
        });
        let path = format!("{}/notes", self.request_path(number));
        self.api.post_once(&path, &note, || shared::count_reviews(self, number, kind, body))?;
        // The note is the review, and counts even if the project's rules bar this approver.
        if let Err(error) = self.sync_approval(number, head, kind) {
            self.api.observer.note(events::Note::ApprovalNotSet(&error));
        }
        Ok(())
    }

    fn comments(&self, number: u64) -> Result<Vec<Comment>> {
        Ok(self.notes(number)?.into_iter().filter_map(RawNote::comment).collect())
    }

    /// A note dates its merge request anew only if that was last updated over a minute ago.
    fn date_precision(&self) -> Duration {
        Duration::from_secs(62)
    }

    fn post_comment(&self, number: u64, body: &str) -> Result<()> {
        let path = format!("{}/notes", self.request_path(number));
        let note = json!({ "body": escape_commands(body) });
        self.api.post_once(&path, &note, || shared::count_comments(self, number, body))
    }

    fn edit_comment(&self, number: u64, id: u64, body: &str) -> Result<()> {
        let path = format!("{}/notes/{id}", self.request_path(number));
        self.api.update(Method::PUT, &path, &json!({ "body": escape_commands(body) }))
    }

    fn checks(&self, commit: CommitId) -> Result<Vec<CheckRun>> {
        let mut jobs: Vec<RawJob> = Vec::new();
        for tested in [commit].into_iter().chain(self.merged_results(commit)?) {
            let path = format!("{}/statuses?all=true", self.commit_path(tested));
            jobs.extend(self.api.linked_list(&path)?);
        }
        jobs.sort_by_key(|job| job.status.id);
        let site = self.api.location.web_url();
        Ok(shared::last_of_each_name(jobs.iter().map(|job| {
            let run = job.status.run();
            let pipeline = job.pipeline_id.map(|id| format!("{site}/-/pipelines/{id}"));
            CheckRun { url: run.url.or(pipeline), ..run }
        })))
    }

    fn has_write_access(&self, account: &str) -> Result<bool> {
        Ok(self.member(account)?.is_some_and(|member| member.access_level >= DEVELOPER))
    }

    fn account(&self) -> Result<String> {
        self.api.account(|| Ok(self.api.get::<Account>("user")?.username))
    }

    fn can_push(&self) -> Result<bool> {
        self.has_write_access(&self.account()?)
    }

    fn is_down(&self) -> bool {
        self.api.is_down()
    }

    fn commit_url(&self, commit: CommitId) -> String {
        format!("{}/-/commit/{commit}", self.api.location.web_url())
    }
}

/// A merge request in GitLab's JSON.
#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    title: String,
    description: Option<String>,
    author: Option<shared::User>,
    sha: Option<String>,
    source_branch: String,
    /// It is `null` once a fork has been deleted.
    source_project_id: Option<u64>,
    target_branch: String,
    target_project_id: u64,
    draft: bool,
    labels: Vec<String>,
    state: String,
    web_url: String,
    updated_at: Option<String>,
}

impl shared::RawPull for MergeRequest {
    fn number(&self) -> u64 {
        self.iid
    }

    fn convert(self) -> Option<PullRequest> {
        let is_here = self.source_project_id == Some(self.target_project_id);
        Some(PullRequest {
            number: self.iid,
            title: self.title,
            description: self.description.unwrap_or_default(),
            branch: is_here.then_some(self.source_branch),
            author: shared::login(self.author),
            head: self.sha?.parse().ok()?,
            base: self.target_branch,
            draft: self.draft,
            labels: self.labels,
            state: match self.state.as_str() {
                "opened" => PullState::Open,
                "merged" => PullState::Merged,
                // This includes `locked`, which means that GitLab is merging it already.
                _ => PullState::Closed,
            },
            url: self.web_url,
            updated: self.updated_at,
        })
    }
}

/// A job of GitLab's own CI, which comes with no link, or a status from another CI.
#[derive(Deserialize)]
struct RawJob {
    #[serde(flatten)]
    status: shared::Status,
    pipeline_id: Option<u64>,
}

/// The user who owns the token.
#[derive(Deserialize)]
struct Account {
    username: String,
}

/// A member of the project or of one of its groups.
#[derive(Deserialize)]
struct Member {
    id: u64,
    username: String,
    state: String,
    /// A member who awaits a seat has no rights yet.
    membership_state: Option<String>,
    access_level: u32,
}
