//! Answers each of landgate's GraphQL queries, which it tells apart by a field that they ask for.

use serde_json::{Value, json};

use super::{NOT_ACCESSIBLE, rules};
use crate::Access;
use crate::fake::server::{Request, Response, connection};
use crate::fake::state::{Caller, Post, PostKind, State};

pub fn answer(state: &mut State, request: &Request, caller: &Caller) -> Response {
    let asks_for = |field| request.text("query").contains(field);
    let variables = &request.body["variables"];
    let branch = variables["ref"].as_str().and_then(|it| it.strip_prefix("refs/heads/"));
    let repository = match (variables["number"].as_u64(), branch) {
        (Some(number), _) => json!({ "pullRequest": pull(state, request, number) }),
        (_, Some(branch)) if asks_for("refUpdateRule") => {
            let has_queue = state.github.rules.unmet.contains(&"merge_queue");
            json!({
                "mergeQueue": has_queue.then(|| json!({ "id": "MQ_1" })),
                "ref": { "refUpdateRule": rule_for(state, branch, caller.access) },
            })
        }
        (_, Some(_))
            if caller.access < Access::Admin || state.github.lacks("administration=read") =>
        {
            return error("FORBIDDEN", NOT_ACCESSIBLE);
        }
        (_, Some(branch)) => {
            json!({ "ref": { "branchProtectionRule": whole_rule(state, branch) } })
        }
        _ => {
            return Response::json(200, json!({ "data": { "viewer": { "login": caller.login } } }));
        }
    };
    Response::json(200, json!({ "data": { "repository": repository } }))
}

pub fn error(kind: &str, message: &str) -> Response {
    Response::json(200, json!({ "errors": [{ "type": kind, "message": message }] }))
}

fn pull(state: &mut State, request: &Request, number: u64) -> Value {
    let asks_for = |field| request.text("query").contains(field);
    if asks_for("reviewDecision") {
        let opinions = rules::opinions(state, number).into_values();
        let opinions: Value = opinions.map(|it| json!({ "state": it })).collect();
        let merge_state = rules::late_merge_state(state, number, asks_for("mergeable"));
        return json!({
            "mergeable": if merge_state == "unknown" { "UNKNOWN" } else { "MERGEABLE" },
            "reviewDecision": rules::review_decision(state, number),
            "mergeStateStatus": merge_state.to_uppercase(),
            "latestOpinionatedReviews": { "nodes": opinions },
        });
    }
    if asks_for("reviewThreads") {
        let is_resolved = !state.github.rules.has_unresolved_threads;
        return json!({ "reviewThreads": connection(request, &[json!({ "isResolved": is_resolved })]) });
    }
    let reviews = state.pull(number).posts.iter().filter(|it| it.kind != PostKind::Comment);
    let node = |review: &Post| {
        let editor = review.editor.as_ref().map(|login| json!({ "login": login }));
        let id = format!("PRR_{}", review.id);
        json!({ "id": id, "author": { "login": review.author }, "editor": editor })
    };
    json!({ "reviews": connection(request, &reviews.map(node).collect::<Vec<_>>()) })
}

/// The schema calls this the rules "that are enforced on the viewer", so it hides the others.
fn rule_for(state: &State, branch: &str, access: Access) -> Option<Value> {
    let (protection, more) = (rules::classic(state, branch)?, &state.github.rules);
    let binds = !rules::may_bypass(&protection, access);
    Some(json!({
        "requiredApprovingReviewCount": binds.then_some(protection.approvals),
        "requiredStatusCheckContexts": if binds { protection.statuses } else { Vec::new() },
        "requiresCodeOwnerReviews": binds && more.code_owner.is_some(),
        "requiresConversationResolution": binds && more.has_unresolved_threads,
        "requiresLinearHistory": binds && more.unmet.contains(&"required_linear_history"),
        "requiresSignatures": binds && protection.needs_signed_commits,
        "viewerCanPush": access >= Access::Write,
    }))
}

fn whole_rule(state: &State, branch: &str) -> Option<Value> {
    let (protection, more) = (rules::classic(state, branch)?, &state.github.rules);
    let needs_reviews = rules::needs_pull_request(&protection);
    Some(json!({
        "requiredApprovingReviewCount": needs_reviews.then_some(protection.approvals),
        "requiresApprovingReviews": needs_reviews,
        "requiresCodeOwnerReviews": more.code_owner.is_some(),
        "requiresConversationResolution": more.has_unresolved_threads,
        "requiresLinearHistory": more.unmet.contains(&"required_linear_history"),
        "requiresSignatures": protection.needs_signed_commits,
        "requiresStrictStatusChecks": protection.needs_up_to_date,
        "requiresDeployments": more.unmet.contains(&"required_deployments"),
        "isAdminEnforced": false,
        "lockBranch": more.unmet.contains(&"update"),
    }))
}
