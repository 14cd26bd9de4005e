//! Merges a pull request through the API, and works out what a refusal is about.

use backon::BackoffBuilder;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method as Http;

use super::PAUSES;
use super::obstacles::must_catch_up;
use super::protection::{GitHubProtection, needs_merge_queue};
use crate::forge::http::{Api, Reply};
use crate::model::{MergeReply, Method, PullRequest};
use crate::process::signals;
use crate::{Error, Result};

const TRIED_AGAIN: &str = "wait for the queue's next try, or do what its merge box asks";

pub fn merge(
    api: &Api<'_>,
    rules: &GitHubProtection,
    pull: &PullRequest,
    method: Method,
    message: &str,
) -> Result<MergeReply> {
    // GitHub would let an account that may bypass the rules use any method, or merge when behind.
    if !rules.allows(method) {
        return Err(method_forbidden(api, format!("allows no {method} on {}", pull.base)));
    }
    let path = api.in_repo(format!("pulls/{}", pull.number));
    let request = request(pull, method, message);
    let mut pauses = PAUSES.build();
    loop {
        let pause = pauses.next();
        let is_last = pause.is_none();
        let state: MergeState = api.get(&path)?;
        if let Some(reply) = state.settled(pull) {
            return Ok(reply);
        }
        if must_catch_up(api, rules, pull)? {
            return Ok(MergeReply::IsBehind);
        }
        if state.may_break_a_rule(rules) {
            if is_last {
                let message = format!("its state is `{}`", api.printable(&state.mergeable_state));
                return Ok(MergeReply::NotNow { message, remedy: TRIED_AGAIN.into() });
            }
        } else if state.mergeable.is_some() || is_last {
            let reply = api.send(Http::PUT, &format!("{path}/merge"), Some(&request))?;
            if reply.status == 200 && api.parse::<Value>(&reply)?["merged"] == true {
                return Ok(MergeReply::Merged);
            }
            if is_last || !is_transient(&reply) {
                // A merge whose answer was lost is sent again, and then refused because it is done.
                let settled = api.get::<MergeState>(&path)?.settled(pull);
                return settled.map_or_else(|| refusal(api, pull, &reply), Ok);
            }
        }
        signals::sleep(pause.unwrap_or_default())?;
    }
}

fn request(pull: &PullRequest, method: Method, message: &str) -> Value {
    let mut request = json!({ "sha": pull.head, "merge_method": method });
    if method != Method::Rebase {
        // An empty body is sent too, or GitHub would write one of its own.
        let (title, body) = message.split_once('\n').unwrap_or((message, ""));
        request["commit_title"] = title.into();
        request["commit_message"] = body.trim_matches('\n').into();
    }
    request
}

/// GitHub gives these refusals for a moment after another merge or a new status, or while this merge is
/// under way.
fn is_transient(reply: &Reply) -> bool {
    let message = reply.message().to_lowercase();
    ["base branch was modified", "already in progress", "not mergeable", "required status check"]
        .iter()
        .any(|words| message.contains(words))
}

fn refusal(api: &Api<'_>, pull: &PullRequest, reply: &Reply) -> Result<MergeReply> {
    let message = api.printable(reply.message());
    let says = |part: &str| message.to_lowercase().contains(part);
    let refused =
        |remedy: &str| MergeReply::Refused { message: message.clone(), remedy: remedy.into() };
    let problem = format!("refuses to merge into {}: {message}", pull.base);
    match reply.status {
        409 if says("head branch was modified") => Ok(MergeReply::HeadMoved),
        403 if says("stacked") => Ok(MergeReply::NotNow {
            message,
            remedy: "take it out of GitHub's stack, or merge the stack by hand".into(),
        }),
        // An app is told only that the resource is not accessible.
        _ if says("update workflow") || (reply.status == 403 && edits_workflow(api, pull)?) => {
            Ok(refused(
                "it edits a workflow, so merge it by hand, or give the queue's token write on \
                 Workflows and Contents (for a classic token, the `workflow` scope)",
            ))
        }
        403 | 404 => Err(api.error(
            problem,
            "the token needs the `repo` scope or write on Contents, and its account write access",
        )),
        _ if ["not authorized to push", "protected ref", "locked branch"].into_iter().any(says) => {
            Err(api.error(
                problem,
                "unlock the branch, or add the token's account to those who may update it",
            ))
        }
        _ if says("merges are not allowed") || says("merge commits") => {
            Err(method_forbidden(api, problem))
        }
        _ if says("merge queue") => Err(needs_merge_queue(api, &pull.base)),
        _ if is_transient(reply) => Ok(MergeReply::NotNow { message, remedy: TRIED_AGAIN.into() }),
        405 | 409 | 422 => Ok(refused("do what the merge box on its page asks")),
        _ => api.ensure_success(reply).and(Err(api.unexpected(problem))),
    }
}

fn method_forbidden(api: &Api<'_>, problem: String) -> Error {
    api.error(problem, "set `[merge] method` to one that the repository allows, or allow this one")
}

fn edits_workflow(api: &Api<'_>, pull: &PullRequest) -> Result<bool> {
    let files: Vec<File> = api.linked_list(&api.in_repo(format!("pulls/{}/files", pull.number)))?;
    Ok(files.iter().any(|file| file.filename.starts_with(".github/workflows/")))
}

/// A file that a pull request changes.
#[derive(Deserialize)]
struct File {
    filename: String,
}

/// The fields of a pull request that bear on merging it.
#[derive(Deserialize)]
struct MergeState {
    head: Branch,
    base: Branch,
    merged: bool,
    /// It is `null` while GitHub works it out.
    mergeable: Option<bool>,
    mergeable_state: String,
}

/// The head or the base of a pull request.
#[derive(Deserialize)]
struct Branch {
    r#ref: String,
    sha: String,
}

impl MergeState {
    /// Whether a merge might succeed only because the account may bypass a rule. Where updates are
    /// restricted, every pull request is blocked.
    fn may_break_a_rule(&self, rules: &GitHubProtection) -> bool {
        let is_in_doubt = matches!(self.mergeable_state.as_str(), "blocked" | "unknown");
        is_in_doubt && rules.may_bypass && !rules.restricts_updates
    }

    /// Returns the answer, if it is plain without a request to merge.
    fn settled(&self, pull: &PullRequest) -> Option<MergeReply> {
        if self.head.sha != pull.head.to_string() {
            Some(MergeReply::HeadMoved)
        } else if self.base.r#ref != pull.base {
            // A request to merge cannot pin the base.
            Some(MergeReply::Refused {
                message: format!("its base is no longer {}", pull.base),
                remedy: format!("change its base back to {} to land it there", pull.base),
            })
        } else if self.merged {
            Some(MergeReply::Merged)
        } else {
            (self.mergeable_state == "behind").then_some(MergeReply::IsBehind)
        }
    }
}
