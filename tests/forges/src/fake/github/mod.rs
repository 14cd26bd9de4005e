//! GitHub Enterprise's REST and GraphQL APIs, as far as landgate uses them.

mod apps;
mod graphql;
mod rules;
mod settings;

use serde_json::{Value, json};

pub use self::settings::{GitHubRules, Settings};
use super::repository;
use super::server::{Request, Response};
use super::state::{Caller, Head, Post, PostKind, PullState, State, on_commit, time};
use crate::Access;

pub const REPO: &str = "acme/widgets";
const NOT_ACCESSIBLE: &str = "Resource not accessible by personal access token";

pub fn answer(state: &mut State, request: &Request) -> Response {
    let response = route(state, request).unwrap_or_else(|| Response::error(404, "Not Found"));
    response.with("x-github-request-id", "0")
}

/// The hourly limit, which names its end and sends no `Retry-After`.
pub fn rate_limit(request: &Request, seconds: u64) -> Response {
    let message = "API rate limit exceeded";
    let response = match request.url.path() {
        "/api/graphql" => graphql::error("RATE_LIMITED", message),
        _ => Response::error(403, message),
    };
    response
        .with("date", "Sun, 09 Sep 2001 01:46:40 GMT")
        .with("x-ratelimit-remaining", 0)
        .with("x-ratelimit-reset", 1_000_000_000 + seconds - 1)
}

/// The answer to a fine-grained token that lacks `permission`.
fn not_accessible(permission: &str) -> Response {
    Response::error(403, NOT_ACCESSIBLE).with("x-accepted-github-permissions", permission)
}

fn route(state: &mut State, request: &Request) -> Option<Response> {
    if let Some(response) = apps::answer(state, request) {
        return Some(response);
    }
    let Ok(caller) = state.caller(request) else {
        return Some(Response::error(401, "Bad credentials"));
    };
    let anonymous = Response::error(401, "Requires authentication");
    if request.url.path() == "/api/graphql" {
        return Some(caller.map_or(anonymous, |caller| graphql::answer(state, request, &caller)));
    }
    let path = request.url.path().strip_prefix(&format!("/api/v3/repos/{REPO}"))?;
    let path: Vec<&str> = path.split('/').skip(1).collect();
    let permission = match (request.method.as_str(), &path[..]) {
        ("GET", ["commits", _, "check-runs"]) => "checks=read",
        ("GET", ["actions", ..]) => "actions=read",
        ("GET", _) => "metadata=read",
        (_, ["statuses", _]) => "statuses=write",
        (_, ["pulls", _, "merge"]) => "contents=write",
        _ => "pull_requests=write",
    };
    match caller {
        _ if state.is_hidden_from(caller.as_ref()) => None,
        Some(_) if state.github.lacks(permission) => Some(not_accessible(permission)),
        _ if request.method == "GET" => read(state, request, &path, caller),
        None => Some(anonymous),
        Some(caller) if caller.is_read_only => Some(not_accessible(permission)),
        Some(caller) => write(state, request, &path, &caller),
    }
}

fn read(
    state: &mut State,
    request: &Request,
    path: &[&str],
    caller: Option<Caller>,
) -> Option<Response> {
    let is_app = caller.as_ref().is_some_and(|caller| apps::is_app(&caller.login));
    let access = caller.map(|caller| caller.access);
    let can_push = access >= Some(Access::Write);
    let list = |items: Vec<Value>| Response::page(request, 30, &items, |page| page.into());
    Some(match path {
        [] => Response::json(200, rules::repository(state, access, is_app)),
        ["branches", name] if deletes_by_itself(state, name) => {
            Response::error(404, "Branch not found")
        }
        ["branches", name] => Response::json(200, rules::branch(state, name)),
        ["rules", "branches", _] if state.github.rules.is_on_free_plan => Response::error(
            403,
            "Upgrade to GitHub Pro or make this repository public to enable this feature.",
        ),
        ["rules", "branches", name] => list(rules::of_rulesets(state, name)),
        ["rulesets", "1"] => Response::json(200, rules::ruleset(state, access)),
        ["rulesets", "2"] => Response::json(200, rules::general_ruleset(state)),
        ["compare", range] => {
            let head = range.split_once("...")?.1;
            let mut numbers = 1..=state.pulls.len() as u64;
            let number = numbers.find(|it| state.head(*it).as_deref() == Some(head))?;
            Response::json(200, json!({ "behind_by": u8::from(state.is_behind(number)) }))
        }
        ["pulls"] => {
            let open_only = request.query("state").is_none_or(|state| state == "open");
            let ascending = request.query("direction").is_some_and(|it| it == "asc");
            let mut numbers = state.listed(open_only, request.query("base"), true);
            if let Some(head) = request.query("head") {
                numbers.retain(|number| head == format!("acme:{}", state.pull(*number).branch));
            }
            if request.query("sort").is_some_and(|it| it == "updated") {
                numbers.sort_by_key(|number| state.pull(*number).updated);
            }
            if !ascending {
                numbers.reverse();
            }
            list(numbers.into_iter().map(|number| pull(state, request, number)).collect())
        }
        ["pulls", number] => Response::json(200, whole_pull(state, request, state.number(number)?)),
        ["pulls", number, "files"] => {
            let edits_workflow = state.github.workflow_edits.contains(&state.number(number)?);
            let name = if edits_workflow { ".github/workflows/ci.yml" } else { "README.md" };
            list(vec![json!({ "filename": name })])
        }
        ["pulls", number, "reviews"] | ["issues", number, "comments"] => {
            let number = state.number(number)?;
            rules::dismiss_stale_approvals(state, number);
            let posts = state.pull(number).posts.iter();
            let wanted = |it: &&Post| (it.kind == PostKind::Comment) == (path[0] == "issues");
            list(posts.filter(wanted).map(post).collect())
        }
        ["commits", commit, "statuses"] => list(on_commit(&state.statuses, commit)),
        ["commits", commit, "check-runs"] => {
            let runs = on_commit(&state.check_runs, commit);
            let wrap = |page: &[Value]| json!({ "total_count": runs.len(), "check_runs": page });
            Response::page(request, 30, &runs, wrap)
        }
        ["actions", "runs"] => {
            let runs = on_commit(&state.github.workflow_runs, &request.query("head_sha")?);
            let wrap = |page: &[Value]| json!({ "total_count": runs.len(), "workflow_runs": page });
            Response::page(request, 30, &runs, wrap)
        }
        ["collaborators", _, "permission"] if !can_push => {
            Response::error(403, "Must have push access to view collaborator permission.")
        }
        ["collaborators", login, "permission"] => {
            let login = &login.replace("%5B", "[").replace("%5D", "]");
            let permission = match state.accounts.iter().find(|(it, _)| it.login == *login) {
                None => return Some(Response::error(404, &format!("{login} is not a user"))),
                Some(_) if apps::is_app(login) => "none",
                Some((_, Access::Admin)) => "admin",
                Some((_, Access::Write)) => "write",
                Some(_) => "read",
            };
            Response::json(200, json!({ "permission": permission, "user": { "login": login } }))
        }
        _ => return None,
    })
}

fn write(state: &mut State, request: &Request, path: &[&str], caller: &Caller) -> Option<Response> {
    let (body, can_push) = (request.text("body"), caller.access >= Access::Write);
    Some(match (request.method.as_str(), path) {
        ("POST", ["pulls", number, "reviews"]) => {
            let number = state.number(number)?;
            let review = match request.text("event") {
                "COMMENT" => "COMMENTED",
                _ if state.pull(number).author == caller.login => {
                    return Some(invalid("Can not approve your own pull request"));
                }
                "APPROVE" => "APPROVED",
                "REQUEST_CHANGES" => "CHANGES_REQUESTED",
                _ => return Some(invalid("Unknown event")),
            };
            let review = state.post(number, &caller.login, PostKind::Review(review), body);
            Response::json(200, post(review))
        }
        ("POST", ["issues", number, "comments"]) => {
            let number = state.number(number)?;
            Response::json(201, post(state.post(number, &caller.login, PostKind::Comment, body)))
        }
        // https://docs.github.com/rest/issues/labels#add-labels-to-an-issue
        ("POST", ["issues", number, "labels"]) if can_push => {
            let number = state.number(number)?;
            let labels = request.body["labels"].as_array()?.iter().filter_map(Value::as_str);
            state.touch(number).labels.extend(labels.map(str::to_owned));
            Response::json(200, json!([]))
        }
        ("PATCH", ["issues", "comments", id]) => {
            Response::json(200, post(state.edit_comment(id, caller, body)?))
        }
        ("PATCH", ["pulls", number]) if can_push => {
            let number = state.number(number)?;
            let pull = state.touch(number);
            if let Some(wanted) = request.body["state"].as_str() {
                pull.is_closed = wanted == "closed";
            }
            if let Some(base) = request.body["base"].as_str() {
                if pull.is_closed {
                    return Some(invalid(
                        "Cannot change the base branch of a closed pull request.",
                    ));
                }
                pull.base = base.into();
            }
            Response::json(200, whole_pull(state, request, number))
        }
        ("PUT", ["pulls", number, "merge"]) if can_push => {
            merge(state, request, state.number(number)?, caller)
        }
        ("POST", ["statuses", _]) if request.text("description").chars().count() > 140 => {
            invalid("description is too long (maximum is 140 characters)")
        }
        ("POST", ["statuses", _])
            if request.text("description").chars().any(|c| c > '\u{ffff}') =>
        {
            invalid("description doesn't accept 4-byte Unicode")
        }
        ("POST", ["statuses", commit]) if can_push => {
            let status = state.add_status(commit, request.text("context"), request.text("state"));
            for field in ["description", "target_url"] {
                status[field] = request.body[field].clone();
            }
            Response::json(201, status.clone())
        }
        _ => return None,
    })
}

fn merge(state: &mut State, request: &Request, number: u64, caller: &Caller) -> Response {
    let method = request.body["merge_method"].as_str().unwrap_or("merge");
    if request.body["sha"].as_str().is_some_and(|sha| Some(sha) != state.head(number).as_deref()) {
        return Response::error(409, "Head branch was modified. Review and try the merge again.");
    }
    // This reply is recorded in https://github.com/chdsbd/kodiak/issues/923.
    if state.github.stacked.contains(&number) {
        return Response::error(403, "Merging stacked PRs via this endpoint is not supported.");
    }
    if state.github.workflow_edits.contains(&number) && state.github.lacks("workflows=write") {
        return not_accessible("contents=write");
    }
    let planned = state.merge_refusals.iter().position(|(refused, _)| *refused == number);
    let planned = planned.map(|index| state.merge_refusals.remove(index).1);
    if let Some(words) = planned.or_else(|| rules::refusal(state, number, method, caller.access)) {
        return Response::error(405, &words);
    }
    let message = format!("{}\n\n{}", request.text("commit_title"), request.text("commit_message"));
    match state.merge(number, method, &message, &caller.login) {
        Some(tip) => {
            state.github.unknown_merge_states = state.github.unknown_after_merge;
            let message = "Pull Request successfully merged";
            Response::json(200, json!({ "sha": tip, "merged": true, "message": message }))
        }
        None => Response::error(405, "Pull Request is not mergeable"),
    }
}

/// GitHub deletes a merged head branch a moment after the merge, and points the pull requests against it at
/// the base. See "Managing the automatic deletion of branches" and "About branches" in its documentation.
/// The fake picks the worst moment, which is when it is asked about the branch.
fn deletes_by_itself(state: &mut State, branch: &str) -> bool {
    let merged = state.pulls.iter().find(|pull| pull.is_merged && pull.branch == branch);
    let Some(PullState { head: Head::Live(path), base, .. }) = merged else { return false };
    if !state.github.rules.deletes_head_branches {
        return false;
    }
    repository::delete_branch(path, branch);
    let base = base.clone();
    for child in state.pulls.iter_mut().filter(|pull| pull.base == branch) {
        child.base.clone_from(&base);
    }
    true
}

fn invalid(reason: &str) -> Response {
    Response::json(422, json!({ "message": "Unprocessable Entity", "errors": [reason] }))
}

fn pull(state: &mut State, request: &Request, number: u64) -> Value {
    let head_repository = if state.is_by_stranger(number) { 2 } else { 1 };
    let head = state.head(number).unwrap_or_default();
    let pull = state.pull(number);
    json!({
        "number": number,
        "title": pull.title,
        "body": Some(&pull.description).filter(|text| !text.is_empty()),
        "user": { "login": pull.author },
        "head": { "ref": pull.branch, "sha": head, "repo": { "id": head_repository } },
        "base": { "ref": pull.base, "sha": "0".repeat(40), "repo": { "id": 1 } },
        "updated_at": time(pull.updated),
        "draft": pull.draft,
        "labels": pull.labels.iter().map(|name| json!({ "name": name })).collect::<Value>(),
        "state": if pull.is_closed { "closed" } else { "open" },
        "merged_at": pull.is_merged.then(|| time(0)),
        "html_url": request.url.join(&format!("/{REPO}/pull/{number}")).unwrap().as_str(),
    })
}

/// A list leaves out the fields that GitHub has to work out.
fn whole_pull(state: &mut State, request: &Request, number: u64) -> Value {
    let mut json = pull(state, request, number);
    let merge_state = rules::late_merge_state(state, number, true);
    json["merged"] = state.pull(number).is_merged.into();
    json["mergeable"] = (merge_state != "unknown").then_some(true).into();
    json["mergeable_state"] = merge_state.into();
    json
}

fn post(post: &Post) -> Value {
    let mut json = json!({ "id": post.id, "user": { "login": post.author }, "body": post.body });
    if let PostKind::Review(state) = post.kind {
        json["node_id"] = format!("PRR_{}", post.id).into();
        json["state"] = state.into();
        json["commit_id"] = post.head.clone().into();
        json["submitted_at"] = time(post.id).into();
    }
    json
}
