//! Asks GitLab what keeps a merge request from merging, and merges it.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::Deserialize;
use serde_json::json;
use ureq::http;

use super::GitLab;
use super::rules::PIPELINE;
use crate::forge::http::Reply;
use crate::model::{CheckState, MergeObstacle, MergeReply, Method, PullRequest, RequiredCheck};
use crate::process::signals;
use crate::retry::doubling;
use crate::{Error, Result};

const MAX_WAIT: Duration = Duration::from_secs(120);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const PAUSES: ExponentialBuilder =
    doubling(Duration::from_millis(200)).with_max_delay(LONGEST_PAUSE);

/// REST gives only the first check that fails, so there a draft or a conflict would hide the rest.
const MERGE_CHECKS: &str = "query($path: ID!, $iid: String!) {
  project(fullPath: $path) { mergeRequest(iid: $iid) {
    diffHeadSha headPipeline { status } mergeabilityChecks { identifier status }
} } }";

/// The verdicts of all the merge checks, which are the same whoever asks.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MergeChecks {
    diff_head_sha: Option<String>,
    head_pipeline: Option<RawPipeline>,
    mergeability_checks: Vec<MergeCheck>,
}

/// The pipeline that GitLab goes by, which may have run on a merge of the head.
#[derive(Deserialize)]
struct RawPipeline {
    status: String,
}

/// One of the conditions of the merge button.
#[derive(Deserialize)]
struct MergeCheck {
    identifier: String,
    status: String,
}

/// What a merge request's JSON says about merging it.
#[derive(Deserialize)]
struct Progress {
    state: String,
    sha: Option<String>,
    target_branch: String,
    detailed_merge_status: String,
    squash_on_merge: bool,
    /// This can be left from an earlier attempt.
    merge_error: Option<String>,
}

impl RawPipeline {
    fn state(&self) -> CheckState {
        match self.status.as_str() {
            "FAILED" => CheckState::Failure,
            "CANCELED" | "CANCELING" | "SKIPPED" => CheckState::Inconclusive,
            // A green pipeline does not satisfy GitLab while it is creating a newer one.
            _ => CheckState::Pending,
        }
    }
}

impl Progress {
    /// GitLab locks a merge request while it merges it.
    fn is_busy(&self) -> bool {
        let working = ["preparing", "unchecked", "checking", "approvals_syncing"];
        self.state == "locked"
            || (self.state == "opened" && working.contains(&self.detailed_merge_status.as_str()))
    }
}

impl GitLab<'_> {
    pub(super) fn unmet_checks(&self, pull: &PullRequest) -> Result<Vec<MergeObstacle>> {
        let answer: MergeChecks = self.query(MERGE_CHECKS, pull.number)?;
        if answer.diff_head_sha != Some(pull.head.to_string()) {
            return Ok(vec![other("another_head")]);
        }
        let mut obstacles = Vec::new();
        for MergeCheck { identifier, status } in &answer.mergeability_checks {
            // A warning marks a check that somebody has overridden on the merge request's page.
            if matches!(status.as_str(), "SUCCESS" | "INACTIVE" | "WARNING") {
                continue;
            }
            obstacles.push(match identifier.to_lowercase().as_str() {
                "draft_status" | "conflict" | "broken_status" => continue,
                "need_rebase" => MergeObstacle::IsBehind,
                "ci_must_pass" => {
                    let state = answer.head_pipeline.as_ref().map(RawPipeline::state);
                    MergeObstacle::NotGreen(vec![RequiredCheck { name: PIPELINE.into(), state }])
                }
                "not_approved" => self.missing_approvals(pull.number)?,
                identifier => other(identifier),
            });
        }
        Ok(obstacles)
    }

    fn missing_approvals(&self, number: u64) -> Result<MergeObstacle> {
        let approvals = self.approvals(number)?;
        Ok(match approvals.approvals_required.zip(approvals.approvals_left) {
            Some((needs, left @ 1..)) => {
                MergeObstacle::LacksApprovals { has: needs.saturating_sub(left), needs }
            }
            _ => other("not_approved"),
        })
    }

    /// GitLab answers most refusals with a bare 405, and the same to a repeat of a request that
    /// worked. So the merge request itself is read to learn what came of it.
    pub(super) fn merge_and_wait(
        &self,
        pull: &PullRequest,
        method: Method,
        message: &str,
    ) -> Result<MergeReply> {
        if !self.settings()?.methods().contains(&method) {
            return Err(self.not_offered(method));
        }
        let path = self.request_path(pull.number);
        let start = Instant::now();
        let mut pauses = PAUSES.build();
        let mut reply = None;
        loop {
            let progress: Progress = self.api.get(&path)?;
            if progress.sha != Some(pull.head.to_string()) {
                return Ok(MergeReply::HeadMoved);
            } else if progress.target_branch != pull.base {
                // The merge pins only the head.
                return Ok(MergeReply::Refused {
                    message: format!("its target is no longer {}", pull.base),
                    remedy: "point it at the base again".to_owned(),
                });
            } else if progress.state == "merged" {
                return Ok(MergeReply::Merged);
            } else if progress.is_busy() && start.elapsed() < MAX_WAIT {
                // A refusal that came while GitLab was busy says nothing.
                reply = None;
                signals::sleep(pauses.next().unwrap_or(LONGEST_PAUSE))?;
            } else if progress.state == "locked" {
                let problem = format!("is still merging !{}", pull.number);
                return Err(self.api.error(problem, "run again when it has finished"));
            } else if let Some(reply) = &reply {
                return Ok(self.refused(reply, progress));
            } else {
                if progress.squash_on_merge != (method == Method::Squash) {
                    self.set_squash(&path, method)?;
                }
                reply = Some(self.request_merge(pull, method, message)?);
            }
        }
    }

    /// A merge ignores `squash: false` if the author has ticked the box, and a branch rule can
    /// overrule both.
    fn set_squash(&self, path: &str, method: Method) -> Result<()> {
        let squash = method == Method::Squash;
        let reply = self.api.send(http::Method::PUT, path, Some(&json!({ "squash": squash })))?;
        let is_set = self.api.parse::<Progress>(&reply)?.squash_on_merge == squash;
        if is_set { Ok(()) } else { Err(self.not_offered(method)) }
    }

    /// Returns the reply, unless it is a refusal that any other merge request would get too.
    fn request_merge(&self, pull: &PullRequest, method: Method, message: &str) -> Result<Reply> {
        let squash = method == Method::Squash;
        let mut fields =
            json!({ "sha": pull.head, "squash": squash, "should_remove_source_branch": false });
        if method != Method::Rebase {
            fields["merge_commit_message"] = message.into();
        }
        if squash {
            fields["squash_commit_message"] = message.into();
        }
        let path = format!("{}/merge", self.request_path(pull.number));
        let reply = self.api.send(http::Method::PUT, &path, Some(&fields))?;
        let remedy = match reply.status {
            401 => format!(
                "add the token's account or its role to \"Allowed to merge\" for `{}`, under Settings > Repository",
                pull.base
            ),
            405 if reply.message().contains("merge train") => {
                "stop enforcing merge trains, or run the gates in the train in place of the queue"
                    .into()
            }
            405 | 406 | 409 | 422 => return Ok(reply),
            _ => {
                self.api.ensure_success(&reply)?;
                return Ok(reply);
            }
        };
        Err(self.api.error(format!("does not let this token merge: {}", reply.message()), remedy))
    }

    fn refused(&self, reply: &Reply, progress: Progress) -> MergeReply {
        let is_busy = progress.is_busy();
        let status = progress.detailed_merge_status.as_str();
        let (cause, remedy) = match status {
            "need_rebase" => return MergeReply::IsBehind,
            // Every merge check passed, so git, a hook or a push rule has refused.
            "mergeable" => (progress.merge_error, "mend what GitLab names, and push again"),
            _ => {
                let (problem, remedy) = explain(status);
                (Some(problem), remedy)
            }
        };
        // Older versions answer 200 to a merge that failed.
        let message = (reply.status != 200).then(|| reply.message());
        let parts: Vec<String> = message.into_iter().chain(cause).collect();
        let message = self.api.printable(parts.join(": "));
        if is_busy {
            return MergeReply::NotNow { message, remedy: remedy.into() };
        }
        MergeReply::Refused { message, remedy: remedy.into() }
    }

    fn not_offered(&self, method: Method) -> Error {
        self.api.error(
            format!("does not offer the method `{method}` here"),
            "change `[merge] method`, or the merge method and squash option under Settings > Merge requests",
        )
    }
}

fn other(check: &str) -> MergeObstacle {
    let (problem, remedy) = explain(check);
    MergeObstacle::Other { problem, remedy: remedy.into() }
}

/// Gives the problem and the remedy for a merge check, by its name in `detailed_merge_status`.
fn explain(check: &str) -> (String, &'static str) {
    let (problem, remedy) = match check {
        "another_head" | "preparing" | "unchecked" | "checking" | "approvals_syncing" => {
            ("GitLab has not finished its merge checks for this head", "wait for it")
        }
        "not_approved" => ("GitLab does not count it as approved", "see its approval rules"),
        "ci_must_pass" | "ci_still_running" => {
            ("its pipeline has not succeeded", "wait for it, or mend it")
        }
        "discussions_not_resolved" => ("a thread is unresolved", "resolve it"),
        "requested_changes" => {
            ("a reviewer has requested changes", "ask them to approve, or to withdraw the request")
        }
        "merge_request_blocked" => {
            ("it depends on another merge request", "land that one, or remove the dependency")
        }
        "status_checks_must_pass" => {
            ("an external status check has not passed", "wait for it, or retry it")
        }
        "security_policy_violations" | "security_policy_pipeline_check" => {
            ("a security policy is not satisfied", "see the policy's report on the merge request")
        }
        "jira_association_missing" => {
            ("it names no Jira issue", "name one in its title or description")
        }
        "title_regex" => ("its title does not match the project's pattern", "change the title"),
        "merge_time" => ("it is set to merge after a later time", "wait, or remove that time"),
        "locked_paths" | "locked_lfs_files" => {
            ("it changes a file that somebody else has locked", "ask them to unlock it")
        }
        "commits_status" => ("its branch is missing or has no commits", "push the branch again"),
        "conflict" => ("GitLab finds a conflict", "rebase it, or merge the base into it"),
        "draft_status" => ("it is a draft", "mark it as ready"),
        "not_open" => ("it is not open", "reopen it"),
        _ => {
            let problem = format!("GitLab's merge check `{check}` has not passed");
            return (problem, "see the merge checks on its page");
        }
    };
    (problem.into(), remedy)
}
