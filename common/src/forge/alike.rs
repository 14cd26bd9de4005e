//! The requests that GitHub and Gitea answer alike, since Gitea's API is modelled on GitHub's.

use serde_json::{Value, json};
use ureq::http::Method;

use super::http::Api;
use super::{Forge, copies_of_comment, copies_of_review, wire};
use crate::Result;
use crate::model::ids::CommitId;
use crate::model::pull::{ForgeKind, PullRequest, PullState, ReviewKind};

impl Api<'_> {
    /// The path of something that belongs to the repository.
    pub(super) fn in_repo(&self, path: impl std::fmt::Display) -> String {
        format!("repos/{}/{path}", self.location.repo)
    }
}

pub fn pull(api: &Api<'_>, number: u64) -> Result<PullRequest> {
    wire::one_pull(api, api.get::<wire::Pull>(&api.in_repo(format!("pulls/{number}")))?)
}

pub fn close(api: &Api<'_>, number: u64) -> Result<PullState> {
    if pull(api, number)?.state == PullState::Open {
        let path = api.in_repo(format!("pulls/{number}"));
        api.update(Method::PATCH, &path, &json!({ "state": "closed" }))?;
    }
    Ok(pull(api, number)?.state)
}

pub fn post_review(
    forge: &dyn Forge,
    api: &Api<'_>,
    number: u64,
    head: CommitId,
    kind: ReviewKind,
    body: &str,
) -> Result<()> {
    let event = match kind {
        ReviewKind::Approval if api.location.kind == ForgeKind::Gitea => "APPROVED",
        ReviewKind::Approval => "APPROVE",
        ReviewKind::RequestForChanges => "REQUEST_CHANGES",
        ReviewKind::Comment => "COMMENT",
    };
    let review = json!({ "commit_id": head, "event": event, "body": body });
    let path = api.in_repo(format!("pulls/{number}/reviews"));
    api.post_once(&path, &review, || copies_of_review(forge, number, kind, body))
}

pub fn post_comment(forge: &dyn Forge, api: &Api<'_>, number: u64, body: &str) -> Result<()> {
    let path = api.in_repo(format!("issues/{number}/comments"));
    api.post_once(&path, &json!({ "body": body }), || copies_of_comment(forge, number, body))
}

pub fn edit_comment(api: &Api<'_>, id: u64, body: &str) -> Result<()> {
    let path = api.in_repo(format!("issues/comments/{id}"));
    api.update(Method::PATCH, &path, &json!({ "body": body }))
}

pub fn can_push(api: &Api<'_>) -> Result<bool> {
    api.require_token()?;
    let repository: Value = api.get(&format!("repos/{}", api.location.repo))?;
    Ok(repository["permissions"]["push"] == true)
}

pub fn commit_url(api: &Api<'_>, commit: CommitId) -> String {
    format!("{}/commit/{commit}", api.location.web_url())
}
