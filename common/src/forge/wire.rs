//! The JSON that several forges share.

use std::collections::HashMap;

use serde::Deserialize;

use super::http::Api;
use crate::Result;
use crate::model::pull::{self, Authorship, CheckRun, CheckState, PullRequest, PullState};

#[derive(Deserialize, PartialEq)]
pub struct User {
    #[serde(default)]
    login: String,
    /// GitLab's name for it.
    #[serde(default)]
    username: String,
}

/// A deleted account is `null` on GitHub, which shows it as `ghost`.
pub fn login(user: Option<User>) -> String {
    let names = user.into_iter().flat_map(|user| [user.login, user.username]);
    names.into_iter().find(|name| !name.is_empty()).unwrap_or_else(|| "ghost".into())
}

/// A pull request as a forge gives it, where a broken one has no head.
pub trait RawPull {
    fn number(&self) -> u64;
    fn read(self) -> Option<PullRequest>;
}

pub fn one_pull(api: &Api<'_>, raw: impl RawPull) -> Result<PullRequest> {
    let number = raw.number();
    raw.read().ok_or_else(|| {
        api.error(format!("names no head for pull request {number}"), "push its branch again")
    })
}

/// One broken pull request must not stop the work on all others.
pub fn open_pulls(api: &Api<'_>, raw: Vec<impl RawPull>, base: &str) -> Vec<PullRequest> {
    let left_out = |error: &crate::Error| api.observer.note(format!("{error}, so it is left out"));
    let mut pulls: Vec<PullRequest> = raw
        .into_iter()
        .filter_map(|raw| one_pull(api, raw).inspect_err(left_out).ok())
        // Older versions of Gitea ignore the filter.
        .filter(|pull| pull.base == base)
        .collect();
    pulls.sort_by_key(|pull| pull.number);
    pulls.dedup_by_key(|pull| pull.number);
    pulls
}

#[derive(Deserialize)]
pub struct Pull {
    number: u64,
    title: String,
    user: Option<User>,
    head: Branch,
    base: Branch,
    #[serde(default)]
    draft: bool,
    labels: Option<Vec<Label>>,
    state: String,
    merged_at: Option<String>,
    html_url: String,
}

#[derive(Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
    sha: String,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

impl RawPull for Pull {
    fn number(&self) -> u64 {
        self.number
    }

    fn read(self) -> Option<PullRequest> {
        Some(PullRequest {
            number: self.number,
            title: self.title,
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
        })
    }
}

#[derive(Deserialize)]
pub struct Comment {
    pub id: u64,
    user: Option<User>,
    body: String,
}

impl From<Comment> for pull::Comment {
    fn from(raw: Comment) -> Self {
        Self { id: raw.id, account: login(raw.user), body: raw.body }
    }
}

/// A commit status, in any forge's words.
#[derive(Deserialize)]
pub struct Status {
    pub id: u64,
    #[serde(alias = "name")]
    context: String,
    #[serde(alias = "status")]
    state: String,
    target_url: Option<String>,
    pub created_at: String,
}

impl Status {
    pub fn run(&self) -> CheckRun {
        let state = match self.state.as_str() {
            "success" => CheckState::Success,
            "failure" | "failed" | "error" => CheckState::Failure,
            "pending" | "running" | "created" | "preparing" | "scheduled" | "manual" => {
                CheckState::Pending
            }
            waiting if waiting.starts_with("waiting_for_") => CheckState::Pending,
            _ => CheckState::Inconclusive,
        };
        let url = self.target_url.clone().filter(|url| !url.is_empty());
        CheckRun { name: self.context.clone(), state, url }
    }
}

pub fn newest_statuses(mut statuses: Vec<Status>) -> Vec<CheckRun> {
    statuses.sort_by_key(|status| status.id);
    super::last_of_each_name(statuses.iter().map(Status::run))
}

#[derive(Deserialize)]
pub struct Permission {
    permission: String,
}

impl Permission {
    pub fn can_write(&self) -> bool {
        matches!(self.permission.as_str(), "write" | "admin" | "owner")
    }
}

/// A review's last editor, which GitHub and GitLab tell through GraphQL alone.
#[derive(Deserialize)]
pub struct Edit {
    id: String,
    author: Option<User>,
    editor: Option<User>,
}

pub fn authorship_by_id(edits: Vec<Edit>) -> HashMap<String, Authorship> {
    let judge = |edit: Edit| {
        let is_own = edit.editor.is_none() || edit.editor == edit.author;
        (edit.id, if is_own { Authorship::Own } else { Authorship::EditedByOther })
    };
    edits.into_iter().map(judge).collect()
}
