//! A Forgejo on loopback, with only the replies in which it differs from Gitea. The real Gitea tests the rest.

use serde_json::{Value, json};

use super::server::{Request, Response, Server};

/// The repository `acme/widgets`, whose issues are off. It has the pull requests 1 and 2 and a broken one,
/// and 2 depends on 1. `main` requires the status `skipped`. It stops when dropped.
pub struct Forgejo(Server);

impl Forgejo {
    pub fn start() -> Self {
        Self(Server::start(|request| {
            Some(answer(&request).unwrap_or_else(|| Response::error(404, "Not Found")))
        }))
    }

    /// For `--forge-url`.
    pub fn url(&self) -> String {
        format!("http://{}/api/v1", self.0.address)
    }
}

fn answer(request: &Request) -> Option<Response> {
    let path = request.url.path().strip_prefix("/api/v1/repos/acme/widgets")?;
    let path: Vec<&str> = path.split('/').skip(1).collect();
    let body = match path[..] {
        _ if request.query("page").is_some_and(|page| page != "1") => json!([]),
        // With issues off there is no `internal_tracker`, though dependencies still bind a pull request.
        [] => {
            json!({ "allow_merge_commits": true, "allow_squash_merge": true, "allow_rebase": true })
        }
        ["branches", "main"] => json!({
            "protected": true, "required_approvals": 0, "enable_status_check": true,
            "status_check_contexts": ["skipped"], "user_can_push": false, "user_can_merge": true,
            "effective_branch_protection_name": "",
        }),
        // Renovate meets this `null`, in lib/modules/platform/forgejo/pr-cache.ts.
        ["pulls"] => json!([pull(1), null, pull(2)]),
        ["issues", "2", "dependencies"] => json!([{ "id": 1, "number": 1, "state": "open" }]),
        ["issues", _, "dependencies" | "timeline"] | ["pulls", _, "reviews"] => json!([]),
        // The descriptions are those of services/actions/commit_status.go.
        ["commits", _, "statuses"] => json!([
            status(1, "cancelled", "failure", "Has been cancelled"),
            status(2, "failed", "failure", "Failing after 3s"),
            status(3, "passed", "success", "Successful in 3s"),
            status(4, "skipped", "success", "Has been skipped"),
        ]),
        _ => return None,
    };
    Some(Response::json(200, body))
}

fn pull(number: u64) -> Value {
    let branch =
        |name: &str| json!({ "ref": name, "sha": format!("{number:040x}"), "repo": { "id": 1 } });
    json!({
        "number": number, "title": "A change", "state": "open", "html_url": "",
        "head": branch(&format!("topic-{number}")), "base": branch("main"),
    })
}

fn status(id: u64, name: &str, state: &str, description: &str) -> Value {
    json!({
        "id": id, "context": name, "status": state, "description": description,
        "created_at": super::state::time(id),
    })
}
