//! The client for Gitea and Forgejo.

mod protection;

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use self::protection::GiteaProtection;
use super::http::{Api, escape};
use super::shared::{self, RawPull};
use super::{Forge, OpenPulls};
use crate::events::Detail;
use crate::memo::Memo;
use crate::model::{
    self, Authorship, BranchRules, CheckRun, Comment, CommitId, MergeObstacle, MergeReply,
    PullRequest, PullState, QueueStatus, Review, ReviewKind,
};
use crate::{Error, Result};

/// One repository on Gitea or Forgejo.
pub struct Gitea<'a> {
    api: Api<'a>,
    protections: Memo<String, GiteaProtection>,
}

impl<'a> Gitea<'a> {
    pub fn new(api: Api<'a>) -> Self {
        Self { api, protections: Memo::default() }
    }

    fn raw_reviews(&self, number: u64) -> Result<Vec<RawReview>> {
        let path = self.api.in_repo(format!("pulls/{number}/reviews"));
        self.api.numbered_list(&path, |review: &RawReview| review.id)
    }

    fn timeline(&self, number: u64) -> Result<Vec<TimelineEvent>> {
        let path = self.api.in_repo(format!("issues/{number}/timeline"));
        self.api.numbered_list(&path, |event: &TimelineEvent| event.id)
    }

    fn statuses(&self, commit: CommitId) -> Result<Vec<shared::Status>> {
        // The default order is by time in whole seconds, which is not stable from page to page.
        let path = self.api.in_repo(format!("commits/{commit}/statuses?sort=highestindex"));
        self.api.numbered_list(&path, |status: &shared::Status| status.id)
    }

    /// Returns the ids of the reviews that were only replaced by a later one. Gitea marks these as
    /// dismissed too, and only the timeline shows whether a maintainer had dismissed them first.
    fn superseded_reviews(&self, number: u64, reviews: &[RawReview]) -> Result<HashSet<u64>> {
        let mut accounts = HashSet::new();
        let verdicts = reviews.iter().rev().filter(|review| review.state != ReviewState::Comment);
        let mut superseded: HashSet<u64> = verdicts
            .filter(|review| !accounts.insert(review.user.as_ref().map(|user| user.id)))
            .map(|review| review.id)
            .collect();
        if !superseded.is_empty() {
            for event in self.timeline(number)? {
                if event.r#type == "dismiss_review" {
                    superseded.remove(&event.review_id);
                }
            }
        }
        Ok(superseded)
    }

    /// Decides write access from the list of assignees. That list holds the writers, and in an
    /// organisation also the members of read-only teams. `only_by_team` means that the account is
    /// known to have no write access as a collaborator.
    fn is_assignable_writer(&self, account: &str, only_by_team: bool) -> Result<bool> {
        let is_account = |user: &Account| user.login.eq_ignore_ascii_case(account);
        let assignees: Vec<Account> = self.api.get(&self.api.in_repo("assignees"))?;
        if !assignees.iter().any(is_account) {
            return Ok(false);
        }
        let reply = self.api.send(Method::GET, &self.api.in_repo("teams"), None)?;
        let is_personal = reply.status == 405;
        let teams: Vec<Team> = if is_personal { Vec::new() } else { self.api.parse(&reply)? };
        if teams.iter().all(Team::can_write) {
            return Ok(true);
        }
        let remedy = "use a token of an owner of the organisation, with read:organization";
        if !only_by_team {
            let refusal = format!("will not tell whether {account} can write or only read");
            return Err(self.api.error(refusal, remedy));
        }
        for team in teams.iter().filter(|team| team.can_write()) {
            let path = format!("teams/{}/members", team.id);
            let members = self.api.numbered_list(&path, |user: &Account| user.id.cast_unsigned());
            let members = members.map_err(|error| Error { remedy: remedy.into(), ..error })?;
            if members.iter().any(is_account) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Forge for Gitea<'_> {
    fn open_pulls(&self, base: &str) -> Result<Vec<PullRequest>> {
        let query = format!("state=open&sort=oldest&base_branch={}", escape(base));
        let path = self.api.in_repo(format!("pulls?{query}"));
        Ok(shared::open_pulls(
            &self.api,
            self.api.numbered_list(&path, Option::<shared::Pull>::number)?,
            base,
        ))
    }

    fn all_open_pulls(&self) -> Result<OpenPulls> {
        let path = self.api.in_repo("pulls?state=open&sort=oldest");
        Ok(shared::all_open_pulls(self.api.numbered_list(&path, Option::<shared::Pull>::number)?))
    }

    fn merged_pull(&self, branch: &str, base: &str) -> Result<Option<PullRequest>> {
        let path = self.api.in_repo(format!("pulls/{}/{}", escape(base), escape(branch)));
        let reply = self.api.send(Method::GET, &path, None)?;
        if reply.status == 404 {
            return Ok(None);
        }
        Ok(shared::last_merged(self.api.parse::<shared::Pull>(&reply)?.convert(), branch, base))
    }

    fn recent_pulls(&self) -> Result<Vec<PullRequest>> {
        shared::one_page_of_pulls(&self.api, "state=all&sort=recentupdate&limit=20")
    }

    fn fork_with_lfs_files(&self, number: u64) -> Result<Option<String>> {
        let pull: Value = self.api.get(&self.api.in_repo(format!("pulls/{number}")))?;
        let [head, base] = ["head", "base"].map(|end| pull[end]["repo"]["full_name"].as_str());
        Ok(if head == base { None } else { head.map(str::to_owned) })
    }

    fn rules(&self, branch: &str) -> Result<BranchRules> {
        Ok(self.protection(branch)?.rules())
    }

    fn obstacles(&self, pull: &PullRequest) -> Result<Vec<MergeObstacle>> {
        self.find_obstacles(pull)
    }

    fn merge(
        &self,
        pull: &PullRequest,
        method: model::Method,
        message: &str,
    ) -> Result<MergeReply> {
        self.merge_pull(pull, method, message)
    }

    fn retarget(&self, number: u64, base: &str) -> Result<()> {
        shared::retarget(&self.api, number, base)
    }

    fn add_label(&self, number: u64, label: &str) -> Result<()> {
        shared::add_label(&self.api, number, label)
    }

    fn set_status(&self, pull: &PullRequest, name: &str, status: &QueueStatus) -> Result<()> {
        shared::set_status(&self.api, pull, self.statuses(pull.head)?, name, status)
    }

    fn pull(&self, number: u64) -> Result<PullRequest> {
        shared::pull(&self.api, number)
    }

    fn close(&self, number: u64, commit: CommitId) -> Result<PullState> {
        self.api.require_token()?;
        if self.pull(number)?.state == PullState::Open {
            // This request moves no branch, and Gitea refuses a repeat. It also refuses the first
            // try unless the repository allows manual merges, so the state is read again below.
            let merge = json!({ "Do": "manually-merged", "MergeCommitID": commit });
            let path = self.api.in_repo(format!("pulls/{number}/merge"));
            let reply = self.api.send(Method::POST, &path, Some(&merge));
            if let Err(refusal) = reply.and_then(|reply| self.api.ensure_success(&reply)) {
                self.api.observer.detail(Detail::RequestFailed(&refusal));
            }
        }
        shared::close(&self.api, number)
    }

    fn reviews(&self, number: u64) -> Result<Vec<Review>> {
        let mut reviews = self.raw_reviews(number)?;
        reviews
            .retain(|raw| !matches!(raw.state, ReviewState::Pending | ReviewState::RequestReview));
        reviews.sort_by_key(|review| review.id);
        let superseded = self.superseded_reviews(number, &reviews)?;
        let convert = |raw: RawReview| Review {
            account: raw.user.map_or_else(|| shared::login(None), |user| user.login),
            kind: match raw.state {
                ReviewState::Approved => ReviewKind::Approval,
                ReviewState::RequestChanges => ReviewKind::RequestForChanges,
                _ => ReviewKind::Comment,
            },
            body: raw.body,
            head: raw.commit_id.and_then(|id| id.parse().ok()),
            dismissed: raw.dismissed && !superseded.contains(&raw.id),
            authorship: Authorship::Unknown,
        };
        Ok(reviews.into_iter().map(convert).collect())
    }

    fn post_review(&self, number: u64, head: CommitId, kind: ReviewKind, body: &str) -> Result<()> {
        shared::post_review(self, &self.api, number, head, kind, body)
    }

    fn comments(&self, number: u64) -> Result<Vec<Comment>> {
        let path = self.api.in_repo(format!("issues/{number}/comments"));
        let comments = self.api.numbered_list(&path, |comment: &shared::RawComment| comment.id)?;
        Ok(comments.into_iter().map(Into::into).collect())
    }

    fn post_comment(&self, number: u64, body: &str) -> Result<()> {
        shared::post_comment(self, &self.api, number, body)
    }

    fn edit_comment(&self, _: u64, id: u64, body: &str) -> Result<()> {
        shared::edit_comment(&self.api, id, body)
    }

    fn checks(&self, commit: CommitId) -> Result<Vec<CheckRun>> {
        let mut runs = shared::newest_statuses(self.statuses(commit)?);
        // Gitea Actions gives addresses without the host.
        for url in runs.iter_mut().filter_map(|run| run.url.as_mut()) {
            if url.starts_with('/') {
                url.insert_str(0, &self.api.location.site.origin().ascii_serialization());
            }
        }
        Ok(runs)
    }

    fn has_write_access(&self, account: &str) -> Result<bool> {
        let path = self.api.in_repo(format!("collaborators/{}/permission", escape(account)));
        let reply = self.api.send(Method::GET, &path, None)?;
        match reply.status {
            // A 404 may be about the account or the repository, which the assignees tell apart.
            403 | 404 => self.is_assignable_writer(account, false),
            _ if self.api.parse::<shared::Permission>(&reply)?.can_write() => Ok(true),
            // The reply leaves out access that a team grants to the code alone.
            _ => self.is_assignable_writer(account, true),
        }
    }

    fn account(&self) -> Result<String> {
        self.api.account(|| Ok(self.api.get::<Account>("user")?.login))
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

/// A user, with the id by which lists are deduplicated.
#[derive(Deserialize)]
struct Account {
    id: i64,
    login: String,
}

/// An organisation's team that has access to the repository.
#[derive(Deserialize)]
struct Team {
    id: u64,
    permission: String,
    units_map: Option<HashMap<String, String>>,
}

impl Team {
    fn can_write(&self) -> bool {
        let code = self.units_map.as_ref().and_then(|units| units.get("repo.code"));
        matches!(self.permission.as_str(), "admin" | "owner")
            || code.is_some_and(|code| matches!(code.as_str(), "write" | "admin" | "owner"))
    }
}

/// A review in Gitea's JSON.
#[derive(Deserialize)]
struct RawReview {
    id: u64,
    user: Option<Account>,
    state: ReviewState,
    commit_id: Option<String>,
    body: String,
    dismissed: bool,
    /// It counts towards the approvals that the base's protection asks for.
    official: bool,
    /// A push has changed the diff since.
    stale: bool,
}

/// The state of a review. An unknown state fails to parse, since it might be a veto.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum ReviewState {
    Approved,
    RequestChanges,
    Comment,
    Pending,
    RequestReview,
}

/// An entry in a pull request's timeline.
#[derive(Deserialize)]
struct TimelineEvent {
    id: u64,
    r#type: String,
    review_id: u64,
}
