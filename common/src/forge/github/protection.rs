//! What a branch's classic protection and its rulesets ask for together. Both apply at once.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::forge::http::Api;
use crate::model::{BranchRules, Method, is_queue_status};

/// The rules for one branch, with the details that [`BranchRules`] leaves out.
#[derive(Clone, Default)]
pub struct GitHubProtection {
    pub is_protected: bool,
    pub needs_pull_request: bool,
    pub approvals: usize,
    /// The queue's own status may be among them.
    pub checks: Vec<CheckRule>,
    pub needs_resolved_threads: bool,
    pub needs_up_to_date: Option<bool>,
    pub needs_signed_commits: bool,
    pub needs_linear_history: bool,
    /// Only some accounts may move the branch.
    pub restricts_updates: bool,
    pub opaque_rules: Vec<OpaqueRule>,
    /// GitHub might let the token's account merge against some rule.
    pub may_bypass: bool,
    pub forbidden_methods: Vec<Method>,
    /// GitHub shows the repository's merge settings only to a token that may write its contents.
    pub knows_methods: bool,
    pub may_push: Option<bool>,
    pub may_merge: Option<bool>,
}

/// A check that must be green.
#[derive(Clone, Deserialize)]
pub struct CheckRule {
    pub context: String,
    /// Only this app's check counts. An id of -1 stands for any app.
    #[serde(alias = "integration_id")]
    pub app_id: Option<i64>,
}

/// A rule that only GitHub can evaluate, such as one that asks for a deployment.
#[derive(Clone)]
pub struct OpaqueRule {
    pub name: String,
    /// GitHub would let the token's account break it.
    pub may_bypass: bool,
}

impl GitHubProtection {
    /// Starts from the settings in the JSON of a repository.
    pub fn of_repository(repository: &Value) -> Self {
        let settings = ["allow_merge_commit", "allow_squash_merge", "allow_rebase_merge"];
        let forbidden = Method::ALL.into_iter().zip(settings);
        let forbidden = forbidden.filter(|(_, setting)| repository[setting] == false);
        let knows_methods = settings.iter().all(|setting| repository[setting].is_boolean());
        // `permissions` describes the account, and not a token's own limits. An app is denied all of them,
        // even `pull`, whatever it may do.
        let may_write = match repository["permissions"]["push"].as_bool() {
            _ if knows_methods => Some(true),
            Some(false) if repository["permissions"]["pull"] == true => Some(false),
            _ => None,
        };
        Self {
            needs_up_to_date: Some(false),
            forbidden_methods: forbidden.map(|(method, _)| method).collect(),
            knows_methods,
            may_push: may_write,
            may_merge: may_write,
            ..Self::default()
        }
    }

    pub fn allows(&self, method: Method) -> bool {
        !(self.forbidden_methods.contains(&method)
            || (method == Method::Merge && self.needs_linear_history))
    }

    pub fn summary(&self) -> BranchRules {
        let names = self.checks.iter().map(|check| check.context.clone());
        let (queue_statuses, required_checks) =
            BTreeSet::from_iter(names).into_iter().partition(|name| is_queue_status(name));
        let methods = Method::ALL.into_iter().filter(|it| self.allows(*it));
        BranchRules {
            is_protected: self.is_protected,
            approvals: self.approvals,
            required_checks,
            queue_statuses,
            needs_pull_request: self.needs_pull_request || !self.checks.is_empty(),
            needs_up_to_date: self.needs_up_to_date,
            needs_signed_commits: Some(self.needs_signed_commits),
            needs_linear_history: Some(self.needs_linear_history),
            methods: self.knows_methods.then(|| methods.collect()),
            may_push: self.may_push,
            may_merge: self.may_merge,
        }
    }
}

pub fn needs_merge_queue(api: &Api<'_>, branch: &str) -> Error {
    api.error(
        format!("lets only its own merge queue land on {branch}"),
        "turn off \"Require merge queue\" for the branch, or keep GitHub's queue and run the gates \
         in it with recipes/github/merge-group.yml",
    )
}
