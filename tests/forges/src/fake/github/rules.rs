//! Shows the protection of `main` as a ruleset or as a classic rule, and enforces it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::fake::state::{PostKind, State, on_commit};
use crate::{Access, Protection};

const METHODS: [(&str, &str, &str); 3] = [
    ("merge", "allow_merge_commit", "Merge commits"),
    ("squash", "allow_squash_merge", "Squash merges"),
    ("rebase", "allow_rebase_merge", "Rebase merges"),
];

fn protection(state: &State, branch: &str) -> Option<Protection> {
    let is_protected = branch == "main" || state.also_protected.iter().any(|it| it == branch);
    if is_protected { state.protection.clone() } else { None }
}

fn of_pull(state: &State, number: u64) -> Option<Protection> {
    protection(state, &state.pulls[number as usize - 1].base)
}

pub fn classic(state: &State, branch: &str) -> Option<Protection> {
    protection(state, branch).filter(|_| state.github.rules.is_classic)
}

pub fn may_bypass(protection: &Protection, access: Access) -> bool {
    access == Access::Admin || (protection.allows_push && access == Access::Write)
}

/// Classic protection has no say in the methods, so there the repository forbids them.
fn repository_allows(state: &State, method: &str) -> bool {
    classic(state, "main").is_none_or(|it| !it.forbidden_methods.contains(&method))
}

pub fn repository(state: &State, access: Option<Access>, is_app: bool) -> Value {
    let Some(access) = access else { return json!({ "id": 1 }) };
    let (push, admin) = (access >= Access::Write, access == Access::Admin);
    let mut json =
        json!({ "id": 1, "permissions": { "pull": true, "push": push, "admin": admin } });
    // `permissions` is a user's role, so every one of them is false for an app and for `GITHUB_TOKEN`.
    if is_app {
        json["permissions"] = json!({ "pull": false, "push": false, "admin": false });
    }
    if push && !state.github.lacks("contents=write") {
        for (method, setting, _) in METHODS {
            json[setting] = repository_allows(state, method).into();
        }
    }
    json
}

pub fn branch(state: &State, name: &str) -> Value {
    let classic = classic(state, name);
    let names = classic.as_ref().map(|it| it.statuses.clone()).unwrap_or_default();
    let check = |name| json!({ "context": name, "app_id": state.github.rules.app });
    let checks = json!({
        "enforcement_level": if names.is_empty() { "off" } else { "non_admins" },
        "contexts": names,
        "checks": names.iter().map(check).collect::<Value>(),
    });
    json!({
        "protected": !of_rulesets(state, name).is_empty() || classic.is_some(),
        "protection": { "enabled": classic.is_some(), "required_status_checks": checks },
    })
}

/// The form is that of "Get a repository ruleset" in GitHub's REST documentation.
pub fn general_ruleset(state: &State) -> Value {
    let exclude =
        Vec::from_iter(state.github.rules.spares_features.then_some("refs/heads/feature/**/*"));
    json!({
        "id": 2, "name": "all",
        "conditions": { "ref_name": { "include": ["~ALL"], "exclude": exclude } },
    })
}

pub fn of_rulesets(state: &State, branch: &str) -> Vec<Value> {
    let mut rules = of_own_ruleset(state, branch);
    let general = state.github.rules.on_all_branches.iter();
    rules.extend(general.map(|name| json!({ "type": name, "ruleset_id": 2 })));
    rules
}

fn of_own_ruleset(state: &State, branch: &str) -> Vec<Value> {
    let more = &state.github.rules;
    let Some(protection) = protection(state, branch).filter(|_| !more.is_classic) else {
        return Vec::new();
    };
    let methods = METHODS.iter().map(|it| it.0);
    let reviews = json!({
        "allowed_merge_methods": Vec::from_iter(methods.filter(|it| !protection.forbidden_methods.contains(it))),
        "dismiss_stale_reviews_on_push": protection.dismisses_stale_approvals,
        "require_code_owner_review": more.code_owner.is_some(),
        "require_last_push_approval": false,
        "required_approving_review_count": protection.approvals,
        "required_review_thread_resolution": more.has_unresolved_threads,
    });
    let check = |name| match more.app {
        Some(app) => json!({ "context": name, "integration_id": app }),
        None => json!({ "context": name }),
    };
    let checks = json!({
        "required_status_checks": protection.statuses.iter().map(check).collect::<Value>(),
        "strict_required_status_checks_policy": protection.needs_up_to_date,
    });
    let mut rules = vec![json!({ "type": "non_fast_forward" })];
    if needs_pull_request(&protection) {
        rules.push(json!({ "type": "pull_request", "parameters": reviews }));
    }
    if !protection.statuses.is_empty() {
        rules.push(json!({ "type": "required_status_checks", "parameters": checks }));
    }
    let signatures = protection.needs_signed_commits.then_some(&"required_signatures");
    rules.extend(
        more.unmet.iter().chain(&more.met).chain(signatures).map(|name| json!({ "type": name })),
    );
    rules.iter_mut().for_each(|rule| rule["ruleset_id"] = 1.into());
    rules
}

pub fn needs_pull_request(protection: &Protection) -> bool {
    !protection.allows_push || protection.approvals > 0 || !protection.forbidden_methods.is_empty()
}

pub fn ruleset(state: &State, access: Option<Access>) -> Value {
    let mut json = json!({ "id": 1 });
    if let Some((protection, access)) = state.protection.as_ref().zip(access) {
        let bypass = if may_bypass(protection, access) { "always" } else { "never" };
        json["current_user_can_bypass"] = bypass.into();
    }
    json
}

/// GitHub does this on a push, which the fake sees only when it is next asked.
pub fn dismiss_stale_approvals(state: &mut State, number: u64) {
    if of_pull(state, number).is_some_and(|it| it.dismisses_stale_approvals) {
        let head = state.head(number);
        let posts = state.pull(number).posts.iter_mut();
        for post in posts.filter(|it| it.kind == PostKind::Review("APPROVED") && it.head != head) {
            post.kind = PostKind::Review("DISMISSED");
        }
    }
}

/// Maps each writer to the state of their last review that is more than a comment.
pub fn opinions(state: &mut State, number: u64) -> BTreeMap<String, &'static str> {
    dismiss_stale_approvals(state, number);
    let is_writer = |login: &str| {
        state.accounts.iter().any(|(it, access)| it.login == login && *access >= Access::Write)
    };
    let posts = state.pulls[number as usize - 1].posts.iter().filter(|it| is_writer(&it.author));
    let opinions = posts.filter_map(|post| match post.kind {
        PostKind::Review(opinion) if opinion != "COMMENTED" => Some((post.author.clone(), opinion)),
        _ => None,
    });
    opinions.collect()
}

pub fn review_decision(state: &mut State, number: u64) -> Option<&'static str> {
    let needs = of_pull(state, number).filter(|it| it.approvals > 0)?.approvals;
    let opinions = opinions(state, number);
    let count = |wanted: &str| opinions.values().filter(|it| **it == wanted).count();
    let owner = state.github.rules.code_owner;
    let lacks_owner = owner.is_some_and(|owner| opinions.get(owner) != Some(&"APPROVED"));
    Some(match count("CHANGES_REQUESTED") {
        0 if count("APPROVED") < needs || lacks_owner => "REVIEW_REQUIRED",
        0 => "APPROVED",
        _ => "CHANGES_REQUESTED",
    })
}

/// GitHub works the state out only once somebody has asked for `mergeable`, and answers before it is done.
/// See https://github.com/apache/airflow/pull/63317.
pub fn late_merge_state(state: &mut State, number: u64, asks_for_mergeable: bool) -> &'static str {
    if state.github.unknown_merge_states == 0 {
        return merge_state(state, number);
    }
    if asks_for_mergeable {
        state.github.unknown_merge_states -= 1;
    }
    "unknown"
}

/// This is REST's `mergeable_state`, which is the same whoever asks.
fn merge_state(state: &mut State, number: u64) -> &'static str {
    match of_pull(state, number) {
        _ if state.pull(number).is_closed => "unknown",
        Some(protection) if violation(state, number, &protection).is_some() => "blocked",
        Some(protection) if must_catch_up(state, number, &protection) => "behind",
        _ => "clean",
    }
}

/// Returns the words in which the merge endpoint refuses.
pub fn refusal(state: &mut State, number: u64, method: &str, access: Access) -> Option<String> {
    let pull = state.pull(number);
    if pull.is_closed || pull.draft {
        let reason = if pull.draft { "is still a draft" } else { "is not mergeable" };
        return Some(format!("Pull Request {reason}"));
    }
    let protection = of_pull(state, number).filter(|it| !may_bypass(it, access));
    let is_forbidden = protection.as_ref().is_some_and(|it| it.forbidden_methods.contains(&method));
    if is_forbidden || !repository_allows(state, method) {
        let name = METHODS.iter().find(|it| it.0 == method)?.2;
        return Some(format!("{name} are not allowed on this repository."));
    }
    let protection = protection?;
    // GitHub calls the checks of a branch that is behind "expected".
    let behind = must_catch_up(state, number, &protection)
        .then(|| format!("Required status check \"{}\" is expected.", protection.statuses[0]));
    violation(state, number, &protection).or(behind)
}

/// The setting has no effect unless a status is required.
fn must_catch_up(state: &State, number: u64, protection: &Protection) -> bool {
    protection.needs_up_to_date && !protection.statuses.is_empty() && state.is_behind(number)
}

fn violation(state: &mut State, number: u64, protection: &Protection) -> Option<String> {
    let (decision, head) = (review_decision(state, number), state.head(number)?);
    let (needs, more) = (protection.approvals, &state.github.rules);
    let red = protection.statuses.iter().find(|name| !is_green(state, &head, name));
    Some(if more.unmet.contains(&"update") && more.is_classic {
        "Cannot change this locked branch".into()
    } else if more.unmet.contains(&"update") {
        "Repository rule violations found\n\nCannot update this protected ref.\n\n".into()
    } else if decision.is_some_and(|it| it != "APPROVED") {
        format!("At least {needs} approving review is required by reviewers with write access.")
    } else if let Some(name) = red {
        format!("Required status check \"{name}\" is expected.")
    } else if more.has_unresolved_threads {
        "All comments must be resolved.".into()
    } else if more.has_hidden_rule {
        "Repository rule violations found".into()
    } else if protection.needs_signed_commits {
        "Commits must have verified signatures.".into()
    } else {
        more.unmet.first().map(|_| "Repository rule violations found".to_owned())?
    })
}

/// A status and a check run with one name must both pass.
fn is_green(state: &State, head: &str, name: &str) -> bool {
    let app = state.github.rules.app;
    let statuses = on_commit(&state.statuses, head);
    let status = statuses.iter().find(|it| it["context"] == name && app.is_none());
    let runs = on_commit(&state.check_runs, head);
    let is_from_app = |run: &Value| app.is_none_or(|app| run["app"]["id"] == app);
    let run = runs.iter().find(|it| it["name"] == name && is_from_app(it));
    let passes = |it: &Value| ["success", "skipped", "neutral"].iter().any(|word| it == word);
    let results = [status.map(|it| &it["state"]), run.map(|it| &it["conclusion"])];
    results.iter().any(Option::is_some) && results.into_iter().flatten().all(passes)
}
