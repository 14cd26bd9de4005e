//! The settings that only GitHub has, and the ways in which a test sets them.

use serde_json::{Value, json};

use crate::Fake;
use crate::fake::state::time;

/// What only GitHub has.
#[derive(Default)]
pub struct Settings {
    pub rules: GitHubRules,
    /// Every token is fine-grained, and lacks these.
    pub missing_permissions: Vec<&'static str>,
    /// Each is stored with its commit.
    pub workflow_runs: Vec<(String, Value)>,
    /// The pull requests that edit a workflow.
    pub workflow_edits: Vec<u64>,
    /// So many more reads of a pull request find that its merge state is not worked out.
    pub unknown_merge_states: usize,
    /// Each merge sets `unknown_merge_states` to this.
    pub unknown_after_merge: usize,
    /// The pull requests that are in one of GitHub's own stacks.
    pub stacked: Vec<u64>,
}

impl Settings {
    pub fn lacks(&self, permission: &str) -> bool {
        self.missing_permissions.contains(&permission)
    }
}

/// What GitHub can add to a [`crate::Protection`].
#[derive(Clone, Default)]
pub struct GitHubRules {
    /// The protection is a classic rule. Otherwise it is a ruleset.
    pub is_classic: bool,
    /// The repository cannot have rulesets.
    pub is_on_free_plan: bool,
    /// Only this app's checks count as the required statuses.
    pub app: Option<u64>,
    /// This account must be among those who approve.
    pub code_owner: Option<&'static str>,
    /// Conversations must be resolved, and every pull request has one that is not.
    pub has_unresolved_threads: bool,
    /// Further rules, by their type in a ruleset. No pull request meets them.
    pub unmet: Vec<&'static str>,
    /// Further rules, which every pull request meets.
    pub met: Vec<&'static str>,
    /// The rules of a second ruleset, which covers all branches.
    pub on_all_branches: Vec<&'static str>,
    /// That ruleset leaves out the branches under `feature/`.
    pub spares_features: bool,
    /// The repository has "Automatically delete head branches" set.
    pub deletes_head_branches: bool,
    /// Every pull request is blocked by something that the API does not show.
    pub has_hidden_rule: bool,
}

impl Fake {
    pub fn set_github_rules(&self, rules: GitHubRules) {
        self.lock().state.github.rules = rules;
    }

    /// Gives `branch` on GitHub the protection that `main` has.
    pub fn protect_too(&self, branch: &str) {
        self.lock().state.also_protected.push(branch.into());
    }

    /// Takes a permission, such as `checks=read`, from every token on GitHub.
    pub fn withhold_permission(&self, permission: &'static str) {
        self.lock().state.github.missing_permissions.push(permission);
    }

    /// Starts a run of a workflow, whose jobs are the check runs in `suite`.
    pub fn add_workflow_run(&self, suite: u64, commit: &str, workflow: u64, event: &str) {
        let state = &mut self.lock().state;
        let id = state.next_id();
        let run = json!({
            "id": id, "check_suite_id": suite, "workflow_id": workflow, "event": event,
            "run_started_at": time(id), "name": format!("workflow {workflow}"), "status": "completed",
        });
        state.github.workflow_runs.push((commit.into(), run));
    }

    /// Sets the status of the workflow's run that has `suite`, such as `in_progress`.
    pub fn set_workflow_status(&self, suite: u64, status: &str) {
        for (_, run) in &mut self.lock().state.github.workflow_runs {
            if run["check_suite_id"] == suite {
                run["status"] = status.into();
            }
        }
    }

    /// Makes these the pull requests that are in GitHub's own stacks.
    pub fn set_github_stack(&self, numbers: &[u64]) {
        self.lock().state.github.stacked = numbers.into();
    }

    /// After each merge, the other pull requests' merge states are unknown for so many reads.
    pub fn forget_merge_states_on_merge(&self, reads: usize) {
        self.lock().state.github.unknown_after_merge = reads;
    }

    /// Lists a workflow among the files of a pull request on GitHub.
    pub fn edit_workflow(&self, number: u64) {
        self.lock().state.github.workflow_edits.push(number);
    }

    /// For so many reads, GitHub has not worked out whether a pull request can be merged.
    pub fn delay_github_merge_state(&self, reads: usize) {
        self.lock().state.github.unknown_merge_states = reads;
    }
}
