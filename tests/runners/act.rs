//! Starts act on a recipe. The forge's own actions cannot be downloaded, so `actions/` stands in for them.

use std::cell::Cell;
use std::fs;

use landgate_test_forges::{Access, TestForge};
use serde_json::{Value, json};

use crate::recipes::recipe;
use crate::support::workflow::Release;
use crate::support::{Ran, World};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

const STAND_INS: [(&str, &str); 6] = [
    ("checkout", "v4"),
    ("create-github-app-token", "v2"),
    ("download-artifact", "v3"),
    ("download-artifact", "v4"),
    ("upload-artifact", "v3"),
    ("upload-artifact", "v4"),
];

/// The Actions of one repository. Its runs are numbered from 1.
pub struct Act<'a> {
    world: &'a World,
    release: Release,
    flags: Vec<String>,
    runs: Cell<u32>,
    pub is_private: bool,
}

impl<'a> Act<'a> {
    pub fn new(world: &'a World, forge: &dyn TestForge) -> Self {
        let (url, repo) = (forge.url(), forge.repo());
        // A fake serves no git, so its remote is a folder, whose name says nothing of the repository.
        let (clone_url, api, landgate_flags) = match forge.kind() {
            "gitea" => (format!("{url}/{repo}"), "v1", String::new()),
            _ => (world.path("remote.git").display().to_string(), "v3", format!("--repo {repo}")),
        };
        let release = super::release(world, &landgate_flags);
        world.sh_in(".", &format!("mkdir action; cp {ROOT}/action.yml action"));
        let mut flags = vec![
            "--platform ubuntu-latest=-self-hosted --container-daemon-socket -".to_owned(),
            "--no-cache-server --cache-server-addr 127.0.0.1 --artifact-server-addr 127.0.0.1"
                .into(),
            "--no-skip-checkout --local-repository YOUR_ORG/landgate@COMMIT=$ROOT/action".into(),
            format!("--env GITHUB_SERVER_URL={url} --env GITHUB_API_URL={url}/api/{api}"),
            format!("--env GITHUB_REPOSITORY={repo} --env CLONE_URL={clone_url}"),
            "--env ARTIFACTS=$ROOT/artifacts --var LANDGATE_EMAIL=bot@example.invalid".into(),
            format!("--var LANDGATE_URL={} --var LANDGATE_SHA256={}", release.url, release.sha256),
            format!("--secret GITHUB_TOKEN={}", forge.add_account("job", Access::Read).token),
        ];
        flags.extend(STAND_INS.map(|(name, version)| {
            format!(
                "--local-repository 'actions/{name}@{version}={ROOT}/tests/runners/actions/{name}'"
            )
        }));
        Self { world, release, flags, runs: Cell::new(0), is_private: false }
    }

    pub fn with_secret(mut self, name: &str, value: &str) -> Self {
        self.flags.push(format!("--secret {name}={value}"));
        self
    }

    pub fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.flags.push(format!("--var {name}={value}"));
        self
    }

    /// Runs the recipe at `path`, with the archive filled in as a user would.
    pub fn run(&self, path: &str, event: &str, mut payload: Value) -> Ran {
        let Release { url, sha256 } = &self.release;
        let workflow = recipe(path).replace("ARCHIVE_URL", url).replace("ARCHIVE_SHA256", sha256);
        fs::write(self.world.path("workflow.yml"), workflow).unwrap();
        payload["repository"] = json!({"default_branch": "main", "private": self.is_private});
        fs::write(self.world.path("event.json"), payload.to_string()).unwrap();
        self.runs.set(self.runs.get() + 1);
        let arguments = format!(
            "{event} --workflows $ROOT/workflow.yml --eventpath $ROOT/event.json --env GITHUB_RUN_ID={} {}",
            self.runs.get(),
            self.flags.join(" ")
        );
        self.world.binary("act", &arguments).env("ACT_DISABLE_VERSION_CHECK", "1").run()
    }
}

/// Returns what a workflow is told about a pull request against `main`.
pub fn pull_event(world: &World, number: u64) -> Value {
    let head = world.author(&format!("git rev-parse pr{number}"));
    let pull = json!({"number": number, "head": {"sha": head}, "base": {"ref": "main"}});
    json!({"number": number, "pull_request": pull})
}
