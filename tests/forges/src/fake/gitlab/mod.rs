//! GitLab's REST and GraphQL APIs, as far as landgate uses them.

mod merging;
mod project;

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Fake;
use super::server::{Request, Response, connection};
use super::state::{Caller, Post, PostKind, State, on_commit, time};
use crate::Access;

pub const PROJECT: &str = "acme/tools/widgets";
const PROJECT_ID: u64 = 7;

/// What only GitLab has. The default is GitLab Premium.
#[derive(Default)]
pub struct Settings {
    /// The Community Edition has no approval rules or push rules, and a request for changes binds nobody.
    pub is_free: bool,
    /// This replaces the list of who may merge into `main`, which is Developers and Maintainers.
    pub merge_access_levels: Option<Value>,
    /// These come after the rule that `Protection` asks for.
    pub approval_rules: Vec<Value>,
    /// A `GET` of a path that ends in one of these is forbidden.
    pub hidden: Vec<&'static str>,
    pub enforces_merge_trains: bool,
    /// A branch rule makes every merge a squash, whatever the project's settings say.
    pub branch_requires_squash: bool,
    /// Maps a merge request's number to what only GitLab knows of it.
    pub requests: HashMap<u64, Details>,
}

/// What GitLab knows of a merge request beyond its `PullState`.
#[derive(Default)]
pub struct Details {
    pub is_from_fork: bool,
    pub squash: bool,
    /// These merge checks fail, beside those that follow from the state.
    pub failing_checks: Vec<&'static str>,
    /// GitLab is checking it for this many more readings, and cannot merge it until then.
    pub checking_for: usize,
    /// A head, and the merge commit on which its pipeline ran.
    pub merged_result: Option<(String, String)>,
    /// Maps a reviewer to a state that replaces `requested_changes`.
    pub reviewer_states: HashMap<String, &'static str>,
    /// Each head that it has had, with the id that dates it.
    versions: Vec<(u64, String)>,
    merge_error: Option<String>,
}

impl Settings {
    pub fn request(&mut self, number: u64) -> &mut Details {
        self.requests.entry(number).or_default()
    }
}

impl Fake {
    /// Adds a job of GitLab's own CI, which unlike a status has no link.
    pub fn add_job(&self, commit: &str, name: &str, state: &str) {
        self.lock().state.add_status(commit, name, state)["target_url"] = Value::Null;
    }

    pub fn configure_gitlab(&self, edit: impl FnOnce(&mut Settings)) {
        edit(&mut self.lock().state.gitlab);
    }
}

pub fn answer(state: &mut State, request: &Request) -> Response {
    route(state, request).unwrap_or_else(|| Response::error(404, "404 Not found"))
}

fn route(state: &mut State, request: &Request) -> Option<Response> {
    let Ok(caller) = state.caller(request) else { return Some(unauthorized()) };
    if request.url.path() == "/api/graphql" {
        return graphql(state, request);
    }
    if request.method == "GET"
        && state.gitlab.hidden.iter().any(|it| request.url.path().ends_with(it))
    {
        return Some(forbidden());
    }
    let path: Vec<&str> = request.url.path().strip_prefix("/api/v4/")?.split('/').collect();
    match (path.as_slice(), caller) {
        (["user"], Some(caller)) => Some(Response::json(200, user(&caller.login))),
        (["projects", id, ..], caller)
            if *id != PROJECT.replace('/', "%2F") || state.is_hidden_from(caller.as_ref()) =>
        {
            Some(Response::error(404, "404 Project Not Found"))
        }
        // Only these are open to the public.
        (["projects", _, "merge_requests"] | ["projects", _, "merge_requests", _], _)
            if request.method == "GET" =>
        {
            read(state, request, &path[2..])
        }
        (_, None) => Some(unauthorized()),
        (["projects", _, path @ ..], Some(caller)) if request.method == "GET" => {
            project::read(state, request, path, &caller).or_else(|| read(state, request, path))
        }
        (_, Some(caller)) if caller.is_read_only => {
            let text = "The request requires higher privileges than provided by the access token.";
            let body = json!({ "error": "insufficient_scope", "error_description": text });
            Some(Response::json(403, body))
        }
        (["projects", _, path @ ..], Some(caller)) => write(state, request, path, &caller),
        _ => None,
    }
}

fn read(state: &mut State, request: &Request, path: &[&str]) -> Option<Response> {
    let ascending = request.query("sort").is_some_and(|sort| sort == "asc");
    let items: Vec<Value> = match path {
        ["merge_requests"] => {
            let open_only = request.query("state").is_some_and(|state| state == "opened");
            let mut numbers = state.listed(open_only, request.query("target_branch"), ascending);
            if request.query("order_by").is_some_and(|order| order == "updated_at") {
                numbers.iter().for_each(|number| _ = refresh(state, *number));
                let sign = if ascending { 1 } else { -1 };
                numbers.sort_by_key(|number| sign * state.pull(*number).updated as i64);
            }
            numbers.into_iter().map(|number| merge_request(state, request, number)).collect()
        }
        ["merge_requests", number] => {
            return Some(merging::in_detail(state, request, state.number(number)?));
        }
        ["merge_requests", number, "versions"] => {
            let number = state.number(number)?;
            refresh(state, number);
            let versions = state.gitlab.request(number).versions.iter().rev();
            let version = |(id, head): &(u64, String)| json!({ "id": id, "head_commit_sha": head, "created_at": time(*id) });
            versions.map(version).collect()
        }
        ["merge_requests", number, "approvals"] => {
            return Some(Response::json(200, approvals(state, state.number(number)?)));
        }
        ["merge_requests", number, "notes"] => {
            let notes = state.pull(state.number(number)?).posts.iter().map(note);
            if ascending { notes.collect() } else { notes.rev().collect() }
        }
        ["merge_requests", number, "reviewers"] => {
            let number = state.number(number)?;
            let objectors = state.pull(number).objectors.clone().into_iter();
            let mut states: HashMap<_, _> = objectors.map(|it| (it, "requested_changes")).collect();
            states.extend(state.gitlab.request(number).reviewer_states.clone());
            states
                .iter()
                .map(|(login, state)| json!({ "user": user(login), "state": state }))
                .collect()
        }
        ["repository", "commits", commit] => {
            let exists = !on_commit(&state.statuses, commit).is_empty();
            return exists.then(|| Response::json(200, json!({ "id": commit })));
        }
        ["repository", "commits", commit, "merge_requests"] => {
            let mut numbers = state.listed(false, None, false);
            numbers.retain(|number| state.head(*number).as_deref() == Some(commit));
            numbers.into_iter().map(|number| merge_request(state, request, number)).collect()
        }
        ["repository", "commits", commit, "statuses"] => {
            on_commit(&state.statuses, commit).iter().map(status).collect()
        }
        ["members", "all"] => {
            let query = request.query("query").unwrap_or_default();
            let found = (1..).zip(&state.accounts).filter(|(_, it)| it.0.login.contains(&query));
            let members = found.filter(|(_, (_, access))| *access != Access::None);
            members.map(|(id, (account, access))| member(id, &account.login, *access)).collect()
        }
        _ => return None,
    };
    Some(Response::page(request, 20, &items, |page| page.into()))
}

fn write(state: &mut State, request: &Request, path: &[&str], caller: &Caller) -> Option<Response> {
    let (body, login) = (request.text("body"), &caller.login);
    Some(match (request.method.as_str(), path) {
        ("POST", ["merge_requests", number, "notes"]) => {
            let number = state.number(number)?;
            run_quick_actions(state, number, body);
            Response::json(201, note(state.post(number, login, PostKind::Comment, body)))
        }
        ("PUT", ["merge_requests", number, "notes", id]) => {
            run_quick_actions(state, state.number(number)?, body);
            Response::json(200, note(state.edit_comment(id, caller, body)?))
        }
        ("POST", ["merge_requests", number, "approve"]) => {
            let number = state.number(number)?;
            if refresh(state, number)? != request.text("sha") {
                return Some(Response::error(409, "SHA does not match HEAD of source branch"));
            }
            if caller.access < Access::Write || state.pull(number).approvers.contains(login) {
                return Some(unauthorized());
            }
            approve(state, number, login);
            Response::json(201, approvals(state, number))
        }
        ("POST", ["merge_requests", number, "unapprove"]) => {
            let number = state.number(number)?;
            unapprove(state, number, login)
                .then(|| Response::json(201, approvals(state, number)))?
        }
        ("PUT", ["merge_requests", number, "merge"]) => {
            merging::merge(state, request, state.number(number)?, caller)
        }
        _ if caller.access < Access::Write => forbidden(),
        ("PUT", ["merge_requests", number]) => {
            let number = state.number(number)?;
            let pull = state.touch(number);
            pull.is_closed |= request.text("state_event") == "close";
            // https://docs.gitlab.com/api/merge_requests/#update-mr
            if let Some(labels) = request.body["add_labels"].as_str() {
                pull.labels.extend(labels.split(',').map(str::to_owned));
            }
            if let Some(base) = request.body["target_branch"].as_str() {
                pull.base = base.into();
            }
            if let Some(squash) = request.body["squash"].as_bool() {
                state.gitlab.request(number).squash = squash;
            }
            merging::in_detail(state, request, number)
        }
        _ => return None,
    })
}

/// One quick action stands for them all. It runs even in a code block, which is stricter than GitLab.
fn run_quick_actions(state: &mut State, number: u64, body: &str) {
    state.pull(number).is_closed |= body.replace('\r', "").lines().any(|line| line == "/close");
}

/// Returns the head, and first does what GitLab would have done if it was pushed since the last look.
fn refresh(state: &mut State, number: u64) -> Option<String> {
    let head = state.head(number)?;
    let known = state.gitlab.request(number).versions.last().map(|(_, head)| head.clone());
    if known.as_ref() == Some(&head) {
        return Some(head);
    }
    let id = state.next_id();
    state.gitlab.request(number).versions.push((id, head.clone()));
    if known.is_some() {
        let resets = project::protection(state).dismisses_stale_approvals;
        state.touch(number).approvers.retain(|_| !resets);
    }
    Some(head)
}

pub fn approve(state: &mut State, number: u64, login: &str) {
    refresh(state, number);
    state.pull(number).approvers.retain(|approver| approver != login);
    state.pull(number).approvers.push(login.into());
    state.pull(number).objectors.retain(|objector| objector != login);
    state.post(number, login, PostKind::System, "approved this merge request");
}

/// False if the account had not approved.
pub fn unapprove(state: &mut State, number: u64, login: &str) -> bool {
    let had_approved = state.pull(number).approvers.extract_if(.., |it| it == login).count() > 0;
    if had_approved {
        state.post(number, login, PostKind::System, "unapproved this merge request");
    }
    had_approved
}

/// Ends a request for changes without an approval, and without a note. False if there was none.
pub fn withdraw_request(state: &mut State, number: u64, login: &str) -> bool {
    let had_objected = state.pull(number).objectors.extract_if(.., |it| it == login).count() > 0;
    if had_objected {
        // On GitLab Free the only way is to submit another review.
        let now = if state.gitlab.is_free { "reviewed" } else { "unreviewed" };
        state.gitlab.request(number).reviewer_states.insert(login.into(), now);
    }
    had_objected
}

fn graphql(state: &mut State, request: &Request) -> Option<Response> {
    let number = state.number(request.body["variables"]["iid"].as_str()?)?;
    let node = |note: &Post| {
        let id = format!("gid://gitlab/Note/{}", note.id);
        json!({ "id": id, "author": user(&note.author), "editor": note.editor.as_deref().map(user) })
    };
    let query = request.text("query");
    let answer = if query.contains("notes(") {
        let notes: Vec<_> = state.pull(number).posts.iter().map(node).collect();
        json!({ "notes": connection(request, &notes) })
    } else if !query.contains("changeRequesters") {
        merging::merge_checks(state, number)
    } else if state.gitlab.is_free {
        let error = json!({
            "message": "Field 'changeRequesters' doesn't exist on type 'MergeRequest'",
            "extensions": { "code": "undefinedField" },
        });
        return Some(Response::json(200, json!({ "errors": [error] })));
    } else {
        let users: Value = state.pull(number).objectors.iter().map(|it| user(it)).collect();
        json!({ "changeRequesters": { "nodes": users } })
    };
    Some(Response::json(200, json!({ "data": { "project": { "mergeRequest": answer } } })))
}

fn forbidden() -> Response {
    Response::error(403, "403 Forbidden")
}

fn unauthorized() -> Response {
    Response::error(401, "401 Unauthorized")
}

fn user(login: &str) -> Value {
    json!({ "username": login })
}

fn member(id: u64, login: &str, access: Access) -> Value {
    let level = match access {
        Access::Admin => 40,
        Access::Write => 30,
        Access::Read | Access::None => 20,
    };
    json!({ "id": id, "username": login, "state": "active", "access_level": level })
}

fn merge_request(state: &mut State, request: &Request, number: u64) -> Value {
    let head = refresh(state, number);
    let is_from_fork = state.gitlab.request(number).is_from_fork || state.is_by_stranger(number);
    let source = if is_from_fork { PROJECT_ID + 1 } else { PROJECT_ID };
    let pull = state.pull(number);
    let web_url = request.url.join(&format!("/{PROJECT}/-/merge_requests/{number}")).unwrap();
    json!({
        "id": 9000 + number,
        "iid": number,
        "title": pull.title,
        "author": user(&pull.author),
        "sha": head,
        "description": pull.description,
        "source_branch": pull.branch,
        "source_project_id": source,
        "target_branch": pull.base,
        "target_project_id": PROJECT_ID,
        "updated_at": time(pull.updated),
        "draft": pull.draft,
        "labels": pull.labels,
        "state": if pull.is_merged { "merged" } else if pull.is_closed { "closed" } else { "opened" },
        "web_url": web_url.as_str(),
    })
}

fn approvals(state: &mut State, number: u64) -> Value {
    refresh(state, number);
    let approvers = state.pull(number).approvers.iter();
    let approved_by: Value = approvers.map(|it| json!({ "user": user(it) })).collect();
    if state.gitlab.is_free {
        return json!({ "approved_by": approved_by });
    }
    let (required, left) = merging::approvals_required_and_left(state, number);
    json!({ "approved_by": approved_by, "approvals_required": required, "approvals_left": left })
}

fn note(note: &Post) -> Value {
    json!({
        "id": note.id,
        "author": user(&note.author),
        "body": note.body,
        "system": note.kind == PostKind::System,
        "created_at": time(note.id),
    })
}

fn status(status: &Value) -> Value {
    json!({
        "id": status["id"],
        "pipeline_id": 1,
        "name": status["context"],
        "status": status["state"],
        "target_url": status["target_url"],
        "created_at": status["created_at"],
    })
}
