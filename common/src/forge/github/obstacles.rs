//! Holds a pull request against its base's rules.
//!
//! GitHub's one word for the result, `BLOCKED`, gives no reason and also covers the queue's own
//! status. So each rule is evaluated here, and that word is used only for those that cannot be.

use backon::BackoffBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::PAUSES;
use super::checks::CheckRuns;
use super::protection::GitHubProtection;
use crate::Result;
use crate::forge::http::{Api, escape};
use crate::model::{MergeObstacle, PullRequest, RequiredCheck, is_queue_status};
use crate::process::signals;

/// GitHub itself dismisses a stale approval, so the setting for that is not needed. Asking for
/// `mergeable` is what makes it work out a `mergeStateStatus` that is unknown.
const STANDING: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewDecision mergeable mergeStateStatus
    latestOpinionatedReviews(first: 100, writersOnly: true) { nodes { state } }
} } }";

const THREADS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) { nodes { isResolved } pageInfo { hasNextPage endCursor } }
} } }";

pub fn find(
    api: &Api<'_>,
    rules: &GitHubProtection,
    pull: &PullRequest,
) -> Result<Vec<MergeObstacle>> {
    if !rules.is_protected {
        return Ok(Vec::new());
    }
    api.require_token()?;
    let variables = api.with_repo(json!({ "number": pull.number }));
    let read_standing = || api.graphql(STANDING, &variables, "/repository/pullRequest");
    let mut standing: ReviewStanding = read_standing()?;
    let mut obstacles = standing.review_obstacles(rules);
    let red = checks_not_green(api, rules, pull)?;
    if !red.is_empty() {
        obstacles.push(MergeObstacle::NotGreen(red));
    }
    if rules.needs_resolved_threads {
        let threads: Vec<Value> =
            api.graphql_list(THREADS, variables.clone(), "/repository/pullRequest/reviewThreads")?;
        if threads.iter().any(|thread| thread["isResolved"] != true) {
            obstacles.push(other("a conversation is unresolved", "resolve it"));
        }
    }
    if obstacles.is_empty() && !pull.draft {
        // Each move of the base makes the state unknown for a while. If the account can bypass nothing,
        // the merge itself tells.
        for pause in PAUSES.build() {
            if standing.merge_state_status != "UNKNOWN" || !rules.may_bypass {
                break;
            }
            signals::sleep(pause)?;
            standing = read_standing()?;
        }
        obstacles.extend(standing.opaque_obstacle(rules));
    }
    if standing.merge_state_status == "BEHIND" || must_catch_up(api, rules, pull)? {
        obstacles.push(MergeObstacle::IsBehind);
    }
    Ok(obstacles)
}

/// Tells whether the rules are known to ask for an up-to-date branch, and `pull` is behind.
pub fn must_catch_up(api: &Api<'_>, rules: &GitHubProtection, pull: &PullRequest) -> Result<bool> {
    if rules.needs_up_to_date != Some(true) {
        return Ok(false);
    }
    let path = format!("compare/{}...{}?per_page=1", escape(&pull.base), pull.head);
    Ok(api.get::<Comparison>(&api.in_repo(path))?.behind_by > 0)
}

fn checks_not_green(
    api: &Api<'_>,
    rules: &GitHubProtection,
    pull: &PullRequest,
) -> Result<Vec<RequiredCheck>> {
    let required = Vec::from_iter(rules.checks.iter().filter(|it| !is_queue_status(&it.context)));
    if required.is_empty() {
        return Ok(Vec::new());
    }
    let runs = CheckRuns::read(api, pull.head)?;
    let checks = required.into_iter().map(|rule| {
        RequiredCheck::find(&rule.context, &runs.deciding(rule.app_id.filter(|id| *id > 0)))
    });
    let mut red: Vec<RequiredCheck> = checks.filter(|check| !check.is_green()).collect();
    red.sort_by(|a, b| a.name.cmp(&b.name));
    red.dedup_by(|a, b| a.name == b.name);
    Ok(red)
}

fn other(problem: impl Into<String>, remedy: impl Into<String>) -> MergeObstacle {
    MergeObstacle::Other { problem: problem.into(), remedy: remedy.into() }
}

fn not_yet_known() -> MergeObstacle {
    other("GitHub has not yet applied the base's rules to it", "wait")
}

/// What GitHub says of a pull request's reviews, and of merging it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewStanding {
    review_decision: Option<String>,
    merge_state_status: String,
    latest_opinionated_reviews: Reviews,
}

/// The last approval or request for changes of each writer.
#[derive(Deserialize)]
struct Reviews {
    nodes: Vec<Value>,
}

/// How a head compares with its base.
#[derive(Deserialize)]
struct Comparison {
    behind_by: u64,
}

impl ReviewStanding {
    fn review_obstacles(&self, rules: &GitHubProtection) -> Vec<MergeObstacle> {
        let reviews = &self.latest_opinionated_reviews.nodes;
        let count = |state: &str| reviews.iter().filter(|it| it["state"] == state).count();
        let has = count("APPROVED");
        let decision = self.review_decision.as_deref();
        let mut obstacles = Vec::new();
        if has < rules.approvals {
            obstacles.push(MergeObstacle::LacksApprovals { has, needs: rules.approvals });
        } else if decision == Some("REVIEW_REQUIRED") {
            obstacles.push(other(
                "GitHub requires another review, such as a code owner's or one of the last push",
                "ask for the review that its merge box names",
            ));
        }
        if decision == Some("CHANGES_REQUESTED")
            || (rules.needs_pull_request && count("CHANGES_REQUESTED") > 0)
        {
            obstacles.push(other(
                "a reviewer has requested changes",
                "get that reviewer's approval, or have the review dismissed",
            ));
        }
        obstacles
    }

    /// Explains a block that no other obstacle does.
    fn opaque_obstacle(&self, rules: &GitHubProtection) -> Option<MergeObstacle> {
        let state = self.merge_state_status.as_str();
        // These block every pull request, whatever the other rules say.
        let is_always_blocked =
            rules.restricts_updates || rules.checks.iter().any(|it| is_queue_status(&it.context));
        let is_telling = state == "BLOCKED" && !is_always_blocked;
        // Where the word tells nothing, GitHub still enforces each rule that the account cannot bypass.
        let suspects = rules.opaque_rules.iter().filter(|rule| is_telling || rule.may_bypass);
        let names = Vec::from_iter(suspects.map(|rule| rule.name.as_str())).join(", ");
        match state {
            "UNKNOWN" if rules.may_bypass && !is_always_blocked => Some(not_yet_known()),
            _ if names.is_empty() && is_telling && rules.may_bypass => Some(other(
                "GitHub blocks the merge, and does not say why",
                "do what its merge box asks, or have an administrator take away the queue's right to bypass rules",
            )),
            _ if names.is_empty() => None,
            _ if is_telling => Some(other(
                format!("GitHub blocks the merge, and the base has the rules {names}"),
                "do what its merge box asks",
            )),
            "UNKNOWN" => Some(not_yet_known()),
            "BLOCKED" | "BEHIND" => Some(other(
                format!("GitHub does not tell whether it meets the rules {names}"),
                "have an administrator take away the queue's right to bypass them",
            )),
            _ => None,
        }
    }
}
