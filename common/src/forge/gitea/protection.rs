//! Reads a branch's protection on Gitea, holds a pull request against it, and merges.
//!
//! Gitea tells a writer the number of approvals and the required statuses. The other settings are for
//! the repository's administrators alone.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use globset::Glob;
use serde::Deserialize;
use serde_json::json;
use ureq::http::Method as Http;

use super::{Gitea, RawReview, ReviewState};
use crate::forge::http::escape;
use crate::forge::shared;
use crate::model::{
    BranchRules, CheckRun, CommitId, MergeObstacle, MergeReply, Method, PullRequest, PullState,
    RequiredCheck, is_queue_status,
};
use crate::process::signals;
use crate::retry::doubling;
use crate::{Error, Result};

/// After each move of the base, Gitea tries every open pull request anew, and merges none until then.
/// It does not tell a conflict from a try that is under way, so a conflict that only it sees costs this long.
const MAX_CHECKING_TIME: Duration = Duration::from_mins(1);
const MAX_PAUSE: Duration = Duration::from_secs(5);
const PAUSES: ExponentialBuilder = doubling(Duration::from_millis(200)).with_max_delay(MAX_PAUSE);
/// Gitea hands a message to git as one argument, which Linux limits to 128 KiB.
const MAX_BODY_BYTES: usize = 100_000;
/// These reasons not to sign a merge hold for every pull request alike.
const KEY_PROBLEMS: [&str; 5] = ["nokey", "never", "pubkey", "twofa", "basesigned"];

/// All that the token can read of the rules for one branch.
#[derive(Clone)]
pub(super) struct GiteaProtection {
    branch: Branch,
    repository: Repository,
    settings: Option<RuleSettings>,
}

/// A branch in Gitea's JSON.
#[derive(Clone, Deserialize)]
struct Branch {
    protected: bool,
    required_approvals: usize,
    enable_status_check: bool,
    status_check_contexts: Option<Vec<String>>,
    user_can_push: bool,
    user_can_merge: bool,
    /// It is empty unless the token is an administrator's.
    effective_branch_protection_name: String,
}

/// The settings of a repository that bear on merging.
#[derive(Clone, Deserialize)]
struct Repository {
    allow_merge_commits: bool,
    allow_squash_merge: bool,
    allow_rebase: bool,
    internal_tracker: Option<Tracker>,
}

/// The settings of the repository's own issue tracker.
#[derive(Clone, Deserialize)]
struct Tracker {
    enable_issue_dependencies: bool,
}

/// The part of a protection rule that only an administrator can read.
#[derive(Clone, Deserialize)]
struct RuleSettings {
    ignore_stale_approvals: bool,
    dismiss_stale_approvals: bool,
    block_on_rejected_reviews: bool,
    block_on_official_review_requests: bool,
    block_on_outdated_branch: bool,
    require_signed_commits: bool,
}

/// An issue or a pull request that another depends on.
#[derive(Deserialize)]
struct Dependency {
    id: u64,
    number: u64,
    state: String,
}

impl GiteaProtection {
    pub fn rules(&self) -> BranchRules {
        let Self { branch, repository, settings } = self;
        let setting = |read: fn(&RuleSettings) -> bool| {
            if branch.protected { settings.as_ref().map(read) } else { Some(false) }
        };
        let methods = [
            (Method::Merge, repository.allow_merge_commits),
            (Method::Squash, repository.allow_squash_merge),
            (Method::Rebase, repository.allow_rebase),
        ];
        let mut queue_statuses = branch.status_check_contexts.clone().unwrap_or_default();
        queue_statuses.retain(|name| branch.enable_status_check && is_queue_status(name));
        BranchRules {
            queue_statuses,
            is_protected: branch.protected,
            approvals: branch.required_approvals,
            required_checks: self.status_patterns(),
            needs_pull_request: branch.required_approvals > 0 || !self.status_patterns().is_empty(),
            needs_up_to_date: setting(|it| it.block_on_outdated_branch),
            needs_signed_commits: setting(|it| it.require_signed_commits),
            needs_linear_history: Some(false),
            methods: Some(methods.into_iter().filter(|it| it.1).map(|it| it.0).collect()),
            may_push: Some(branch.user_can_push),
            may_merge: Some(branch.user_can_merge),
        }
    }

    /// A rule that checks statuses and names none asks for all of them.
    fn status_patterns(&self) -> Vec<String> {
        let named = self.branch.status_check_contexts.clone().filter(|names| !names.is_empty());
        let patterns = named.unwrap_or_else(|| vec!["*".into()]).into_iter();
        patterns.filter(|it| self.branch.enable_status_check && !is_queue_status(it)).collect()
    }

    /// Whether a setting holds. One that cannot be read does.
    fn holds(&self, read: fn(&RuleSettings) -> bool) -> bool {
        self.branch.protected && self.settings.as_ref().is_none_or(read)
    }
}

impl Gitea<'_> {
    pub(super) fn protection(&self, name: &str) -> Result<GiteaProtection> {
        self.protections.get(name.to_owned(), || {
            let api = &self.api;
            let branch: Branch = api.get(&api.in_repo(format!("branches/{}", escape(name))))?;
            let rule = &branch.effective_branch_protection_name;
            let settings = if rule.is_empty() {
                None
            } else {
                Some(api.get(&api.in_repo(format!("branch_protections/{}", escape(rule))))?)
            };
            let repository = api.get(&format!("repos/{}", api.location.repo))?;
            Ok(GiteaProtection { branch, repository, settings })
        })
    }

    pub(super) fn find_obstacles(&self, pull: &PullRequest) -> Result<Vec<MergeObstacle>> {
        let protection = self.protection(&pull.base)?;
        let mut obstacles = Vec::new();
        if protection.branch.protected {
            obstacles.extend(of_reviews(&protection, pull.head, &self.raw_reviews(pull.number)?));
        }
        let patterns = protection.status_patterns();
        if !patterns.is_empty() {
            obstacles.extend(of_statuses(&patterns, self.statuses(pull.head)?));
        }
        if protection.branch.enable_status_check && self.merges_by_itself(pull.number)? {
            obstacles.push(MergeObstacle::Other {
                problem: "it is set to merge when its checks succeed, which the queue's status would set off".into(),
                remedy: "cancel the automatic merge on its page".into(),
            });
        }
        if let Some(open) = self.open_dependency(&protection, pull.number)? {
            obstacles.push(MergeObstacle::Other {
                problem: format!("it depends on #{open}, which is open"),
                remedy: "close that, or remove the dependency".into(),
            });
        }
        Ok(obstacles)
    }

    /// Only the timeline shows that a merge has been scheduled.
    fn merges_by_itself(&self, number: u64) -> Result<bool> {
        let mut events = self.timeline(number)?;
        events.retain(|event| event.r#type.ends_with("_scheduled_merge"));
        let last = events.iter().max_by_key(|event| event.id);
        Ok(last.is_some_and(|event| event.r#type == "pull_scheduled_merge"))
    }

    fn open_dependency(&self, protection: &GiteaProtection, number: u64) -> Result<Option<u64>> {
        let path = self.api.in_repo(format!("issues/{number}/dependencies"));
        let has_dependencies = match &protection.repository.internal_tracker {
            Some(tracker) => tracker.enable_issue_dependencies,
            // Where issues are off the server's own setting holds, which only this request shows.
            None => self.api.send(Http::GET, &path, None)?.status != 404,
        };
        if !has_dependencies {
            return Ok(None);
        }
        let all = self.api.numbered_list(&path, |it: &Dependency| it.id)?;
        Ok(all.iter().find(|it| it.state == "open").map(|it| it.number))
    }

    pub(super) fn merge_pull(
        &self,
        pull: &PullRequest,
        method: Method,
        message: &str,
    ) -> Result<MergeReply> {
        self.api.require_token()?;
        let (title, body) = message.split_once('\n').unwrap_or((message, ""));
        let request = json!({
            "Do": method.name(), "head_commit_id": pull.head, "MergeTitleField": title,
            "MergeMessageField": shortened(body), "delete_branch_after_merge": false,
        });
        let path = self.api.in_repo(format!("pulls/{}/merge", pull.number));
        let began = Instant::now();
        let mut pauses = PAUSES.build();
        loop {
            let reply = self.api.send(Http::POST, &path, Some(&request))?;
            let Err(refusal) = self.api.ensure_success(&reply) else {
                return Ok(MergeReply::Merged);
            };
            // An earlier try may have merged it and lost its answer. Reading a pull request also makes
            // Gitea check one that it had put off.
            let now = shared::pull(&self.api, pull.number)?;
            let message = self.api.printable(reply.message());
            let says = |part: &str| message.to_lowercase().contains(part);
            let remedy = match reply.status {
                _ if now.head != pull.head || says("head out of date") => {
                    return Ok(MergeReply::HeadMoved);
                }
                _ if now.state == PullState::Merged => return Ok(MergeReply::Merged),
                _ if now.base != pull.base => "point it at the base again",
                405 if says("behind the base") => return Ok(MergeReply::IsBehind),
                405 if says("try again later") && began.elapsed() < MAX_CHECKING_TIME => {
                    signals::sleep(pauses.next().unwrap_or(MAX_PAUSE))?;
                    // The merge pins only the head, and the base may have been changed meanwhile.
                    if shared::pull(&self.api, pull.number)?.base == pull.base {
                        continue;
                    }
                    "point it at the base again"
                }
                405 if says("not allowed to merge") => {
                    let remedy = "add the token's account to those who may merge, in the branch's protection";
                    return Err(Error { remedy: remedy.into(), ..refusal });
                }
                405 if says("merge style") => {
                    let remedy = "allow that method in the repository's settings, or change `[merge] method`";
                    return Err(Error { remedy: remedy.into(), ..refusal });
                }
                405 if KEY_PROBLEMS
                    .iter()
                    .any(|problem| says(&format!("wont sign: {problem}"))) =>
                {
                    let remedy = "give Gitea a signing key and let it sign this account's merges, or allow unsigned commits";
                    return Err(Error { remedy: remedy.into(), ..refusal });
                }
                405 if says("wont sign") => {
                    "the branch takes only signed commits: see that Gitea's signing rules allow this merge"
                }
                405 if says("try again later") => {
                    let message = "it finds a conflict, or is still looking for one".into();
                    return Ok(MergeReply::NotNow {
                        message,
                        remedy: "if its page shows a conflict, rebase it".into(),
                    });
                }
                405 if says("official review requests") => {
                    let remedy = "get the reviews that were asked for, or withdraw the requests";
                    return Ok(MergeReply::NotNow { message, remedy: remedy.into() });
                }
                409 if says("push out of date") => return Err(refusal),
                405 | 409 => "mend what Gitea names",
                404 if now.state == PullState::Closed => "reopen it",
                _ => return Err(refusal),
            };
            return Ok(MergeReply::Refused { message, remedy: remedy.into() });
        }
    }
}

/// Cuts the middle out of a body that is too long. Its last paragraph has the trailers.
fn shortened(body: &str) -> String {
    if body.len() <= MAX_BODY_BYTES {
        return body.to_owned();
    }
    let (text, trailers) = body.trim_end().rsplit_once("\n\n").unwrap_or((body, ""));
    let kept = text.floor_char_boundary(MAX_BODY_BYTES.saturating_sub(trailers.len()));
    format!("{}\n\n[shortened]\n\n{trailers}\n", &text[..kept])
}

/// Gitea marks as official the latest review, or request for one, of each account that the rule lets approve.
fn of_reviews(
    protection: &GiteaProtection,
    head: CommitId,
    reviews: &[RawReview],
) -> Vec<MergeObstacle> {
    let in_state = |state: ReviewState| {
        reviews.iter().filter(move |it| it.state == state && it.official && !it.dismissed)
    };
    // Gitea marks a review as stale only some time after it shows the new head, and would merge in between.
    let head = Some(head.to_string());
    let is_fresh = |review: &RawReview| !review.stale && review.commit_id == head;
    let needs_fresh =
        protection.holds(|it| it.ignore_stale_approvals || it.dismiss_stale_approvals);
    let has = in_state(ReviewState::Approved).filter(|it| !needs_fresh || is_fresh(it)).count();
    let needs = protection.branch.required_approvals;
    let blocks = |state, setting, problem: &str, remedy: &str| {
        (protection.holds(setting) && in_state(state).next().is_some())
            .then(|| MergeObstacle::Other { problem: problem.into(), remedy: remedy.into() })
    };
    let unmarked = in_state(ReviewState::Approved).filter(|it| !it.stale).count();
    let approvals = if has >= needs {
        None
    } else if unmarked >= needs {
        Some(MergeObstacle::Other {
            problem: format!("it has {has} of {needs} approvals of its present head"),
            remedy: "ask for a review again, even if the diff is the same: Gitea tells too late whether a push has changed it".into(),
        })
    } else {
        Some(MergeObstacle::LacksApprovals { has, needs })
    };
    // An account that cannot push lands only by Gitea's merge, which enforces the setting if there is one.
    let is_left_to_gitea = protection.settings.is_none() && !protection.branch.user_can_push;
    let requests = if is_left_to_gitea {
        None
    } else {
        blocks(
            ReviewState::RequestReview,
            |it| it.block_on_official_review_requests,
            "a review that was asked for has not been given",
            "get that review, or withdraw the request",
        )
    };
    let obstacles = [
        approvals,
        blocks(
            ReviewState::RequestChanges,
            |it| it.block_on_rejected_reviews,
            "a reviewer asks for changes",
            "get that reviewer's approval",
        ),
        requests,
    ];
    obstacles.into_iter().flatten().collect()
}

/// Each pattern must match some status, and each status that it matches must be green.
fn of_statuses(patterns: &[String], mut statuses: Vec<shared::Status>) -> Option<MergeObstacle> {
    statuses.sort_by_key(|status| status.id);
    let run = |status: &shared::Status| CheckRun { is_waived: status.is_skipped(), ..status.run() };
    let runs = shared::last_of_each_name(statuses.iter().map(run));
    let mut wanting: Vec<RequiredCheck> = Vec::new();
    for pattern in patterns {
        let glob = Glob::new(pattern).map(|glob| glob.compile_matcher());
        let matches = |name: &str| glob.as_ref().map_or(name == pattern, |it| it.is_match(name));
        let matched = runs.iter().filter(|run| !is_queue_status(&run.name) && matches(&run.name));
        let mut checks: Vec<_> = matched.map(|run| RequiredCheck::find(&run.name, &runs)).collect();
        if checks.is_empty() {
            checks.push(RequiredCheck { name: pattern.clone(), state: None });
        }
        checks.retain(|it| !it.is_green() && !wanting.contains(it));
        wanting.extend(checks);
    }
    (!wanting.is_empty()).then_some(MergeObstacle::NotGreen(wanting))
}
