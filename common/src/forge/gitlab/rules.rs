//! Reads what a project and one of its branches ask of a merge, with a Developer's rights.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use ureq::http;

use super::{DEVELOPER, GitLab};
use crate::Result;
use crate::forge::Forge;
use crate::forge::http::escape;
use crate::model::{BranchRules, Method};

/// GitLab requires a whole pipeline and names no job, so landgate calls that check by this name.
pub const PIPELINE: &str = "pipeline";
const EXTERNAL_CHECKS: &str = "external status checks";

/// A project's settings for merge requests.
#[derive(Deserialize)]
pub struct ProjectSettings {
    merge_method: String,
    squash_option: String,
    only_allow_merge_if_pipeline_succeeds: Option<bool>,
    only_allow_merge_if_all_status_checks_passed: Option<bool>,
    automatic_rebase_enabled: Option<bool>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

/// A branch, and what the token's account may do to it.
#[derive(Deserialize)]
struct Branch {
    protected: bool,
    can_push: bool,
}

/// A rule that protects the branches whose names match its own.
#[derive(Deserialize)]
struct Protection {
    name: String,
    #[serde(default)]
    merge_access_levels: Vec<Grant>,
    code_owner_approval_required: Option<bool>,
}

/// A role, a user or a group that may merge. The level 0 stands for nobody.
#[derive(Deserialize)]
struct Grant {
    access_level: Option<u32>,
    user_id: Option<u64>,
    group_id: Option<u64>,
    member_role_id: Option<u64>,
}

/// An approval rule. One that names no branch applies to all.
#[derive(Deserialize)]
struct ApprovalRule {
    rule_type: String,
    approvals_required: usize,
    applies_to_all_protected_branches: Option<bool>,
    protected_branches: Option<Vec<Pattern>>,
}

/// The name of a branch, which may hold wildcards.
#[derive(Deserialize)]
struct Pattern {
    name: String,
}

impl ProjectSettings {
    /// GitLab gives this field only where the licence includes approval rules.
    fn is_premium(&self) -> bool {
        self.others.contains_key("approvals_before_merge")
    }

    /// GitLab's `rebase_merge` is a merge commit that demands an up-to-date branch.
    pub fn methods(&self) -> Vec<Method> {
        let unsquashed = if self.merge_method == "ff" { Method::Rebase } else { Method::Merge };
        let is_offered = |method: &Method| match method {
            Method::Squash => self.squash_option != "never",
            _ => *method == unsquashed && self.squash_option != "always",
        };
        Method::ALL.into_iter().filter(is_offered).collect()
    }
}

impl GitLab<'_> {
    pub(super) fn settings(&self) -> Result<&ProjectSettings> {
        if let Some(settings) = self.settings.get() {
            return Ok(settings);
        }
        // GitLab leaves the settings out for a visitor who has not signed in.
        self.api.require_token()?;
        let settings = self.api.get(&self.project)?;
        Ok(self.settings.get_or_init(|| settings))
    }

    pub(super) fn read_rules(&self, name: &str) -> Result<BranchRules> {
        let settings = self.settings()?;
        let path = format!("{}/repository/branches/{}", self.project, escape(name));
        let branch: Branch = self.api.get(&path)?;
        let approvals = self.approvals_needed(name, branch.protected)?;
        let protections = if branch.protected { self.protections(name)? } else { Some(Vec::new()) };
        let checks = [
            (settings.only_allow_merge_if_pipeline_succeeds, PIPELINE),
            (settings.only_allow_merge_if_all_status_checks_passed, EXTERNAL_CHECKS),
        ];
        let checks = checks.into_iter().filter(|(is_required, _)| *is_required == Some(true));
        let required_checks: Vec<String> = checks.map(|(_, name)| name.into()).collect();
        let needs_owners = protections.as_ref().map_or(settings.is_premium(), |all| {
            all.iter().any(|it| it.code_owner_approval_required == Some(true))
        });
        let may_merge = match &protections {
            _ if branch.can_push || !branch.protected => Some(branch.can_push),
            Some(protections) => self.is_granted(protections)?,
            None => None,
        };
        Ok(BranchRules {
            queue_statuses: Vec::new(),
            is_protected: branch.protected,
            approvals,
            needs_pull_request: approvals > 0 || needs_owners || !required_checks.is_empty(),
            required_checks,
            needs_up_to_date: Some(
                settings.merge_method != "merge" && settings.automatic_rebase_enabled != Some(true),
            ),
            needs_signed_commits: self.needs_signed_commits()?,
            // The merge method binds only the merge button.
            needs_linear_history: Some(false),
            methods: Some(settings.methods()),
            may_push: Some(branch.can_push),
            may_merge,
        })
    }

    /// One approval can satisfy several rules, so this is the number that the strictest asks for.
    fn approvals_needed(&self, branch: &str, is_protected: bool) -> Result<usize> {
        let path = format!("{}/approval_rules", self.project);
        let rules: Vec<ApprovalRule> = match self.list_if_shown(&path)? {
            Some(rules) => rules,
            None if !self.settings()?.is_premium() => Vec::new(),
            None => {
                let remedy = "give the token the `api` scope, and its account the Developer role";
                return Err(self.api.error("hides the project's approval rules", remedy));
            }
        };
        let applies = |rule: &&ApprovalRule| match rule.protected_branches.as_deref() {
            // Such a rule applies only once a scan or a coverage report has found fault.
            _ if rule.rule_type == "report_approver" => false,
            _ if rule.applies_to_all_protected_branches == Some(true) => is_protected,
            None | Some([]) => true,
            Some(patterns) => patterns.iter().any(|it| matches(&it.name, branch)),
        };
        Ok(rules.iter().filter(applies).map(|rule| rule.approvals_required).max().unwrap_or(0))
    }

    /// Returns `None` if GitLab hides them, as older versions do from a Developer.
    fn protections(&self, branch: &str) -> Result<Option<Vec<Protection>>> {
        let path = format!("{}/protected_branches", self.project);
        let all = self.list_if_shown::<Protection>(&path)?.into_iter().flatten();
        let matching: Vec<_> = all.filter(|it| matches(&it.name, branch)).collect();
        Ok(Some(matching).filter(|matching| !matching.is_empty()))
    }

    /// Returns `None` if the token's role, the edition or the licence does not reach to this list.
    fn list_if_shown<T: DeserializeOwned>(&self, path: &str) -> Result<Option<Vec<T>>> {
        let pages = self.api.pages_if_shown::<Vec<T>>(path)?;
        Ok(pages.map(|pages| pages.into_iter().flatten().collect()))
    }

    /// Tells whether any of `protections` lets the token's account merge. Groups and custom roles
    /// are not looked into.
    fn is_granted(&self, protections: &[Protection]) -> Result<Option<bool>> {
        let member = self.member(&self.account()?)?.filter(|it| it.access_level >= DEVELOPER);
        let Some(member) = member else { return Ok(Some(false)) };
        let grants = protections.iter().flat_map(|it| &it.merge_access_levels);
        let answers =
            grants.map(|grant| match (grant.user_id, grant.group_id.or(grant.member_role_id)) {
                (Some(user), _) => Some(user == member.id),
                (_, Some(_)) => None,
                _ => grant.access_level.map(|level| (1..=member.access_level).contains(&level)),
            });
        let answers: Vec<_> = answers.collect();
        let is_granted = answers.contains(&Some(true));
        Ok((is_granted || !answers.contains(&None)).then_some(is_granted))
    }

    /// Only a Maintainer may read push rules, and only GitLab Premium has them.
    fn needs_signed_commits(&self) -> Result<Option<bool>> {
        let reply =
            self.api.send(http::Method::GET, &format!("{}/push_rule", self.project), None)?;
        Ok(match reply.status {
            403 => None,
            404 => Some(false),
            _ => Some(self.api.parse::<Value>(&reply)?["reject_unsigned_commits"] == true),
        })
    }
}

/// GitLab's only wildcard is `*`, which also matches a slash.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let Some(name) = name.strip_prefix(start) else { return false };
    (0..=name.len()).filter_map(|index| name.get(index..)).any(|end| matches(rest, end))
}
