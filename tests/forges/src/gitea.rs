//! Sets the stage on the real Gitea that `cargo xtask gitea` has started.

use std::time::Duration;
use std::{env, iter, thread};

use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::Request;

use crate::{Access, Account, NewPull, Page, Protection, Pull, TestForge};

const PASSWORD: &str = "only-for-tests";

/// A new public repository, with one commit on `main`.
///
/// A test that makes one needs `gitea` in its name, and
/// `#[ignore = "needs Gitea: run cargo xtask gitea"]`.
pub struct Gitea {
    agent: Agent,
    url: String,
    /// `name:password`
    admin: String,
    /// Keeps this test's names apart from the others'.
    suffix: String,
    owner: String,
}

impl Gitea {
    /// The repository belongs to a user.
    pub fn personal() -> Self {
        let gitea = Self::connect();
        gitea.add_account("owner", Access::None);
        gitea.with_repository()
    }

    pub fn in_organisation() -> Self {
        let gitea = Self::connect();
        gitea.call("POST", "orgs", json!({ "username": gitea.owner }));
        gitea.with_repository()
    }

    fn connect() -> Self {
        let variable = |name| env::var(name).expect("needs Gitea: run cargo xtask gitea");
        let suffix: String = iter::repeat_with(fastrand::lowercase).take(8).collect();
        Self {
            agent: Agent::config_builder().proxy(None).http_status_as_error(false).build().into(),
            url: variable("LANDGATE_TEST_GITEA_URL"),
            admin: variable("LANDGATE_TEST_GITEA_ADMIN"),
            owner: format!("owner-{suffix}"),
            suffix,
        }
    }

    fn with_repository(self) -> Self {
        let repository = json!({ "name": "widgets", "auto_init": true, "default_branch": "main" });
        self.call("POST", &format!("admin/users/{}/repos", self.owner), repository);
        self
    }

    /// A git remote that pushes as `account`.
    pub fn clone_url(&self, account: &Account) -> String {
        self.url_as(
            &format!("{}:{}", account.login, account.token),
            &format!("{}.git", self.repo()),
        )
    }

    /// Opens a pull request for a branch that has been pushed.
    pub fn open_pull_from(&self, author: &Account, branch: &str, pull: NewPull<'_>) -> Pull {
        let title = format!("{}{}", if pull.draft { "WIP: " } else { "" }, pull.title);
        let body =
            json!({ "title": title, "body": pull.description, "head": branch, "base": pull.base });
        let pull = self.call("POST", &self.in_repo(&format!("pulls?sudo={}", author.login)), body);
        let head = pull["head"]["sha"].as_str().unwrap().into();
        Pull { number: pull["number"].as_u64().unwrap(), head }
    }

    /// Puts `account` in a new team of the organisation, with `access` to everything.
    pub fn add_to_team(&self, account: &Account, access: Access) {
        let units = ["repo.code", "repo.issues", "repo.pulls"];
        let team = json!({
            "name": account.login,
            "includes_all_repositories": true,
            "units_map": units.iter().map(|unit| (*unit, word(access))).collect::<Value>(),
        });
        let team = self.call("POST", &format!("orgs/{}/teams", self.owner), team);
        self.call("PUT", &format!("teams/{}/members/{}", team["id"], account.login), Value::Null);
    }

    pub fn add_to_owners(&self, account: &Account) {
        let teams = self.call("GET", &format!("orgs/{}/teams", self.owner), Value::Null);
        let owners = teams.as_array().unwrap().iter().find(|it| it["name"] == "Owners").unwrap();
        self.call("PUT", &format!("teams/{}/members/{}", owners["id"], account.login), Value::Null);
    }

    pub fn allow_manual_merges(&self) {
        let settings = json!({ "has_pull_requests": true, "allow_manual_merge": true });
        self.call("PATCH", &format!("repos/{}", self.repo()), settings);
    }

    /// Commits a new file on `main`, or on a new branch from it. Returns the commit.
    pub fn commit(&self, new_branch: Option<&str>) -> String {
        let path = self.in_repo(&format!("contents/{}.txt", fastrand::u64(..)));
        let file = self.call("POST", &path, json!({ "content": "eAo=", "new_branch": new_branch }));
        file["commit"]["sha"].as_str().unwrap().into()
    }

    /// Any call below `/api/v1/`, as the site's administrator.
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        self.try_call(method, path, body).unwrap_or_else(|refusal| panic!("{refusal}"))
    }

    fn try_call(&self, method: &str, path: &str, body: Value) -> Result<Value, String> {
        let url = self.url_as(&self.admin, &format!("api/v1/{path}"));
        let request = Request::builder().method(method).uri(url);
        let request = request.header("content-type", "application/json");
        let mut response = match body {
            Value::Null => self.agent.run(request.body(()).unwrap()).unwrap(),
            body => self.agent.run(request.body(body.to_string()).unwrap()).unwrap(),
        };
        let text = response.body_mut().read_to_string().unwrap();
        if !response.status().is_success() {
            return Err(format!("{method} {path}: {} {text}", response.status()));
        }
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    fn url_as(&self, credentials: &str, path: &str) -> String {
        format!("{}/{path}", self.url.replace("://", &format!("://{credentials}@")))
    }

    fn in_repo(&self, path: &str) -> String {
        format!("repos/{}/{path}", self.repo())
    }
}

impl TestForge for Gitea {
    fn kind(&self) -> &'static str {
        "gitea"
    }

    fn url(&self) -> String {
        self.url.clone()
    }

    fn repo(&self) -> String {
        format!("{}/widgets", self.owner)
    }

    fn add_account(&self, name: &str, access: Access) -> Account {
        let login = format!("{name}-{}", self.suffix);
        let user = json!({
            "username": login, "email": format!("{login}@example.com"),
            "password": PASSWORD, "must_change_password": false,
        });
        self.call("POST", "admin/users", user);
        if access != Access::None {
            let path = self.in_repo(&format!("collaborators/{login}"));
            self.call("PUT", &path, json!({ "permission": word(access) }));
        }
        // The scopes that the manual asks for, and no more.
        let token = json!({ "name": "test", "scopes": ["write:repository", "write:issue", "read:user", "read:organization"] });
        let token = self.call("POST", &format!("users/{login}/tokens"), token);
        Account { login, token: token["sha1"].as_str().unwrap().into() }
    }

    fn open_pull(&self, author: &Account, pull: NewPull<'_>) -> Pull {
        if pull.base != "main" {
            self.call("POST", &self.in_repo("branches"), json!({ "new_branch_name": pull.base }));
        }
        let branch = format!("topic-{}", fastrand::u64(..));
        self.commit(Some(&branch));
        self.open_pull_from(author, &branch, pull)
    }

    fn add_label(&self, number: u64, label: &str) {
        let known = self.call("GET", &self.in_repo("labels"), Value::Null);
        if !known.as_array().unwrap().iter().any(|it| it["name"] == label) {
            self.call(
                "POST",
                &self.in_repo("labels"),
                json!({ "name": label, "color": "#00aa00" }),
            );
        }
        let path = self.in_repo(&format!("issues/{number}/labels"));
        self.call("POST", &path, json!({ "labels": [label] }));
    }

    fn remove_label(&self, number: u64, label: &str) {
        let path = self.in_repo(&format!("issues/{number}/labels"));
        let labels = self.call("GET", &path, Value::Null);
        let id = &labels.as_array().unwrap().iter().find(|it| it["name"] == label).unwrap()["id"];
        self.call("DELETE", &format!("{path}/{id}"), Value::Null);
    }

    fn protect(&self, protection: Protection) {
        let rule = json!({
            "rule_name": "main",
            "enable_push": protection.allows_push,
            "required_approvals": protection.approvals,
            "enable_status_check": !protection.statuses.is_empty(),
            "status_check_contexts": protection.statuses,
            "dismiss_stale_approvals": protection.dismisses_stale_approvals,
            "block_on_outdated_branch": protection.needs_up_to_date,
            "require_signed_commits": protection.needs_signed_commits,
        });
        self.call("POST", &self.in_repo("branch_protections"), rule);
        let allows = |method| !protection.forbidden_methods.contains(&method);
        let settings = json!({
            "has_pull_requests": true, "allow_merge_commits": allows("merge"),
            "allow_squash_merge": allows("squash"), "allow_rebase": allows("rebase"),
        });
        self.call("PATCH", &format!("repos/{}", self.repo()), settings);
    }

    fn approve(&self, number: u64, account: &Account) {
        let path = self.in_repo(&format!("pulls/{number}/reviews?sudo={}", account.login));
        self.call("POST", &path, json!({ "event": "APPROVED" }));
    }

    fn merge_by_hand(&self, number: u64) {
        let path = self.in_repo(&format!("pulls/{number}/merge"));
        let fields = json!({ "Do": "merge", "force_merge": true });
        // Gitea refuses while it works out whether the pull request merges, which any push to the base starts anew.
        for _ in 0..600 {
            match self.try_call("POST", &path, fields.clone()) {
                Ok(_) => return,
                Err(refusal) => assert!(refusal.contains("try again later"), "{refusal}"),
            }
            thread::sleep(Duration::from_millis(100));
        }
        panic!("Gitea has not merged #{number}");
    }

    fn add_comment(&self, number: u64, account: &Account, body: &str) {
        let path = self.in_repo(&format!("issues/{number}/comments?sudo={}", account.login));
        self.call("POST", &path, json!({ "body": body }));
    }

    fn page(&self, number: u64) -> Page {
        let get = |path: String| self.call("GET", &self.in_repo(&path), Value::Null);
        let list = |path| get(path).as_array().cloned().unwrap_or_default().into_iter();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let pull = get(format!("pulls/{number}"));
        let head = text(&pull["head"]["sha"]);
        Page {
            state: match (pull["merged"] == true, pull["state"] == "open") {
                (true, _) => "merged",
                (_, true) => "open",
                _ => "closed",
            },
            base: text(&pull["base"]["ref"]),
            comments: list(format!("issues/{number}/comments"))
                .map(|it| text(&it["body"]))
                .collect(),
            statuses: list(format!("commits/{head}/statuses?sort=highestindex"))
                .filter(|it| it["context"] == "landgate")
                .map(|it| format!("{}: {}", text(&it["status"]), text(&it["description"])))
                .collect(),
        }
    }

    fn request_changes(&self, number: u64, account: &Account) {
        let path = self.in_repo(&format!("pulls/{number}/reviews?sudo={}", account.login));
        self.call("POST", &path, json!({ "event": "REQUEST_CHANGES", "body": "Not yet." }));
    }

    fn dismiss_review(&self, number: u64, account: &Account) {
        let path = self.in_repo(&format!("pulls/{number}/reviews"));
        let reviews = self.call("GET", &path, Value::Null);
        let is_it = |it: &&Value| it["user"]["login"] == *account.login && it["state"] != "COMMENT";
        let id = &reviews.as_array().unwrap().iter().rfind(is_it).unwrap()["id"];
        self.call("POST", &format!("{path}/{id}/dismissals"), json!({ "message": "No." }));
    }

    fn add_status(&self, commit: &str, name: &str, state: &str) {
        let path = self.in_repo(&format!("statuses/{commit}"));
        self.call(
            "POST",
            &path,
            json!({ "context": name, "state": state, "target_url": crate::STATUS_URL }),
        );
    }
}

fn word(access: Access) -> String {
    format!("{access:?}").to_lowercase()
}
