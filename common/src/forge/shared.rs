//! The JSON types and the requests that the clients of several forges have in common.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::http::Api;
use super::{Forge, OpenPulls};
use crate::Result;
use crate::events::Note;
use crate::model::{
    self, Authorship, CheckRun, CheckState, CommitId, ForgeKind, PullRequest, PullState,
    QueueStatus, ReviewKind,
};

/// An account, as any of the forges describes it.
#[derive(Deserialize, PartialEq)]
pub struct User {
    #[serde(default)]
    login: String,
    /// GitLab calls the login `username`.
    #[serde(default)]
    username: String,
}

/// A deleted account is `null` on GitHub, which shows it as `ghost`.
pub fn login(user: Option<User>) -> String {
    let names = user.into_iter().flat_map(|user| [user.login, user.username]);
    names.into_iter().find(|name| !name.is_empty()).unwrap_or_else(|| "ghost".into())
}

/// A pull request in a forge's own JSON. `convert` returns `None` if it has no head.
pub trait RawPull {
    fn number(&self) -> u64;
    fn convert(self) -> Option<PullRequest>;
}

/// Forgejo lists `null` for a pull request that it fails to load.
impl<T: RawPull> RawPull for Option<T> {
    fn number(&self) -> u64 {
        self.as_ref().map_or(0, RawPull::number)
    }

    fn convert(self) -> Option<PullRequest> {
        self?.convert()
    }
}

pub fn convert_pull(api: &Api<'_>, raw: impl RawPull) -> Result<PullRequest> {
    let number = raw.number();
    raw.convert().ok_or_else(|| {
        if number == 0 {
            return api.error("lists a pull request that it cannot load", "see the forge's log");
        }
        api.error(format!("names no head for pull request {number}"), "push its branch again")
    })
}

/// Converts and sorts a list. A broken pull request is skipped, so that it does not block the rest.
pub fn open_pulls(api: &Api<'_>, raw: Vec<impl RawPull>, base: &str) -> Vec<PullRequest> {
    let left_out = |error: &crate::Error| api.observer.note(Note::PullUnreadable(error));
    let mut pulls: Vec<PullRequest> = raw
        .into_iter()
        .filter_map(|raw| convert_pull(api, raw).inspect_err(left_out).ok())
        // Older versions of Gitea ignore the filter.
        .filter(|pull| pull.base == base)
        .collect();
    pulls.sort_by_key(|pull| pull.number);
    pulls.dedup_by_key(|pull| pull.number);
    pulls
}

pub fn all_open_pulls(raw: Vec<impl RawPull>) -> OpenPulls {
    let listed = raw.len();
    let pulls: Vec<PullRequest> = raw.into_iter().filter_map(RawPull::convert).collect();
    OpenPulls { is_whole: pulls.len() == listed, pulls }
}

/// Returns the last of `pulls` that is from `branch` and has been merged into `base`.
pub fn last_merged(
    pulls: impl IntoIterator<Item = PullRequest>,
    branch: &str,
    base: &str,
) -> Option<PullRequest> {
    let is_it =
        |pull: &PullRequest| pull.branch.as_deref() == Some(branch) && pull.is_merged_into(base);
    pulls.into_iter().filter(is_it).max_by_key(|pull| pull.number)
}

/// A pull request on GitHub or Gitea.
#[derive(Deserialize)]
pub struct Pull {
    number: u64,
    title: String,
    body: Option<String>,
    user: Option<User>,
    head: Branch,
    base: Branch,
    #[serde(default)]
    draft: bool,
    labels: Option<Vec<Label>>,
    state: String,
    merged_at: Option<String>,
    html_url: String,
    updated_at: Option<String>,
}

/// The head or the base of a pull request.
#[derive(Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
    sha: String,
    /// It is `null` once a fork has been deleted.
    repo: Option<Repository>,
}

/// The repository that a branch is in.
#[derive(Deserialize, PartialEq)]
struct Repository {
    id: u64,
}

/// A label on a pull request.
#[derive(Deserialize)]
struct Label {
    name: String,
}

impl RawPull for Pull {
    fn number(&self) -> u64 {
        self.number
    }

    fn convert(self) -> Option<PullRequest> {
        // Gitea names the pull request's own ref where there is no branch.
        let is_here = self.head.repo.is_some() && self.head.repo == self.base.repo;
        Some(PullRequest {
            number: self.number,
            title: self.title,
            description: self.body.unwrap_or_default(),
            branch: Some(self.head.name).filter(|name| is_here && !name.starts_with("refs/")),
            author: login(self.user),
            head: self.head.sha.parse().ok()?,
            base: self.base.name,
            draft: self.draft,
            labels: self.labels.into_iter().flatten().map(|label| label.name).collect(),
            state: match (self.state.as_str(), self.merged_at) {
                ("open", _) => PullState::Open,
                (_, Some(_)) => PullState::Merged,
                (_, None) => PullState::Closed,
            },
            url: self.html_url,
            updated: self.updated_at,
        })
    }
}

/// A comment on GitHub or Gitea.
#[derive(Deserialize)]
pub struct RawComment {
    pub id: u64,
    user: Option<User>,
    body: String,
}

impl From<RawComment> for model::Comment {
    fn from(raw: RawComment) -> Self {
        Self { id: raw.id, account: login(raw.user), body: raw.body }
    }
}

/// A commit status, as any of the forges describes it.
#[derive(Deserialize)]
pub struct Status {
    pub id: u64,
    #[serde(alias = "name")]
    context: String,
    #[serde(alias = "status")]
    state: String,
    target_url: Option<String>,
    description: Option<String>,
    pub created_at: String,
}

impl Status {
    /// Forgejo Actions calls a skipped job a success, and only the description tells.
    pub fn is_skipped(&self) -> bool {
        self.state == "skipped" || (self.state == "success" && self.says("Has been skipped"))
    }

    fn says(&self, description: &str) -> bool {
        self.description.as_deref() == Some(description)
    }

    pub fn run(&self) -> CheckRun {
        let state = match self.state.as_str() {
            _ if self.is_skipped() => CheckState::Inconclusive,
            // The Actions of Gitea and Forgejo call a cancelled job a failure.
            "failure" if self.says("Has been cancelled") => CheckState::Inconclusive,
            "success" => CheckState::Success,
            "failure" | "failed" | "error" => CheckState::Failure,
            "pending" | "running" | "created" | "preparing" | "scheduled" | "manual" => {
                CheckState::Pending
            }
            waiting if waiting.starts_with("waiting_for_") => CheckState::Pending,
            _ => CheckState::Inconclusive,
        };
        let url = self.target_url.clone().filter(|url| !url.is_empty());
        CheckRun { name: self.context.clone(), state, is_waived: false, url }
    }
}

pub fn newest_statuses(mut statuses: Vec<Status>) -> Vec<CheckRun> {
    statuses.sort_by_key(|status| status.id);
    last_of_each_name(statuses.iter().map(Status::run))
}

/// A collaborator's level of access on GitHub or Gitea.
#[derive(Deserialize)]
pub struct Permission {
    permission: String,
}

impl Permission {
    pub fn can_write(&self) -> bool {
        matches!(self.permission.as_str(), "write" | "admin" | "owner")
    }
}

/// The author and the last editor of a review. GitHub and GitLab give these only through GraphQL.
#[derive(Deserialize)]
pub struct LastEdit {
    id: String,
    author: Option<User>,
    editor: Option<User>,
}

pub fn authorship_by_id(edits: Vec<LastEdit>) -> HashMap<String, Authorship> {
    let authorship = |edit: LastEdit| {
        let is_own = edit.editor.is_none() || edit.editor == edit.author;
        (edit.id, if is_own { Authorship::Own } else { Authorship::EditedByOther })
    };
    edits.into_iter().map(authorship).collect()
}

pub fn last_of_each_name(runs: impl IntoIterator<Item = CheckRun>) -> Vec<CheckRun> {
    let mut by_name = BTreeMap::new();
    for run in runs {
        by_name.insert(run.name.clone(), run);
    }
    by_name.into_values().collect()
}

/// Counts the `posts`, each an account and a text, in which the token's account wrote `body`. If
/// the token may not ask for its own account, anyone's post counts.
fn count_copies(
    forge: &dyn Forge,
    posts: impl Iterator<Item = (String, String)>,
    body: &str,
) -> usize {
    let account = forge.account().ok();
    // Forges trim a body, and change its line ends.
    let is_body = |text: &str| text.split_whitespace().eq(body.split_whitespace());
    let is_ours = |author: &str| account.as_ref().is_none_or(|account| account == author);
    posts.filter(|(author, text)| is_ours(author) && is_body(text)).count()
}

pub fn count_reviews(
    forge: &dyn Forge,
    number: u64,
    kind: ReviewKind,
    body: &str,
) -> Result<usize> {
    let reviews = forge.reviews(number)?.into_iter().filter(|review| review.kind == kind);
    Ok(count_copies(forge, reviews.map(|review| (review.account, review.body)), body))
}

pub fn count_comments(forge: &dyn Forge, number: u64, body: &str) -> Result<usize> {
    let comments = forge.comments(number)?.into_iter();
    Ok(count_copies(forge, comments.map(|comment| (comment.account, comment.body)), body))
}

// The requests below serve GitHub and Gitea, whose API is modelled on GitHub's.

pub fn pull(api: &Api<'_>, number: u64) -> Result<PullRequest> {
    convert_pull(api, api.get::<Pull>(&api.in_repo(format!("pulls/{number}")))?)
}

pub fn close(api: &Api<'_>, number: u64) -> Result<PullState> {
    if pull(api, number)?.state == PullState::Open {
        let path = api.in_repo(format!("pulls/{number}"));
        api.update(Method::PATCH, &path, &json!({ "state": "closed" }))?;
    }
    Ok(pull(api, number)?.state)
}

/// Reads one page of pull requests, leaving out those that have no head.
pub fn one_page_of_pulls(api: &Api<'_>, query: &str) -> Result<Vec<PullRequest>> {
    let pulls: Vec<Option<Pull>> = api.get(&api.in_repo(format!("pulls?{query}")))?;
    Ok(pulls.into_iter().filter_map(RawPull::convert).collect())
}

pub fn retarget(api: &Api<'_>, number: u64, base: &str) -> Result<()> {
    api.update(Method::PATCH, &api.in_repo(format!("pulls/{number}")), &json!({ "base": base }))
}

pub fn add_label(api: &Api<'_>, number: u64, label: &str) -> Result<()> {
    let path = api.in_repo(format!("issues/{number}/labels"));
    api.update(Method::POST, &path, &json!({ "labels": [label] }))
}

/// `statuses` are those that the head has now.
pub fn set_status(
    api: &Api<'_>,
    pull: &PullRequest,
    statuses: Vec<Status>,
    name: &str,
    QueueStatus { state, description, url }: &QueueStatus,
) -> Result<()> {
    let ours = statuses.into_iter().filter(|it| it.context == name).max_by_key(|it| it.id);
    let is_same = |it: Status| {
        it.run().state == *state
            && it.description.as_ref() == Some(description)
            && (url.is_none() || it.target_url == *url)
    };
    if ours.is_some_and(is_same) {
        return Ok(());
    }
    let status = json!({
        "context": name, "state": state, "description": description, "target_url": url.as_ref().unwrap_or(&pull.url),
    });
    api.update(Method::POST, &api.in_repo(format!("statuses/{}", pull.head)), &status)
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
    api.post_once(&path, &review, || count_reviews(forge, number, kind, body))
}

pub fn post_comment(forge: &dyn Forge, api: &Api<'_>, number: u64, body: &str) -> Result<()> {
    let path = api.in_repo(format!("issues/{number}/comments"));
    api.post_once(&path, &json!({ "body": body }), || count_comments(forge, number, body))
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
