//! Reads the rules that rulesets lay on a branch. Anyone who can read the repository may.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::protection::{CheckRule, GitHubProtection, OpaqueRule, needs_merge_queue};
use crate::Result;
use crate::forge::http::{Api, escape};
use crate::memo::Memo;
use crate::model::{BranchKind, Method};

/// Adds the active rules of the repository's and the organisation's rulesets to `protection`.
pub fn add(api: &Api<'_>, branch: &str, protection: &mut GitHubProtection) -> Result<()> {
    let bypasses = Memo::default();
    for rule in rules_for(api, branch)? {
        protection.is_protected = true;
        match rule.r#type.as_str() {
            "merge_queue" => return Err(needs_merge_queue(api, branch)),
            "required_linear_history" => protection.needs_linear_history = true,
            // These never stand in the way of a commit on top of the branch.
            "creation" | "deletion" | "non_fast_forward" | "copilot_code_review" => {}
            _ => {
                let bypass = bypasses.get(rule.ruleset_id, || bypass(api, rule.ruleset_id))?;
                rule.add_to(protection, bypass);
            }
        }
    }
    Ok(())
}

/// A ruleset on all branches does not single `branch` out.
pub fn branch_kind(api: &Api<'_>, branch: &str) -> Result<BranchKind> {
    let rules = rules_for(api, branch)?;
    if rules.is_empty() {
        return Ok(BranchKind::Topic);
    }
    for id in BTreeSet::from_iter(rules.iter().map(|rule| rule.ruleset_id)) {
        if !covers_all_branches(&ruleset(api, id)?) {
            return Ok(BranchKind::LongLived);
        }
    }
    let is_undeletable = rules.iter().any(|rule| rule.r#type == "deletion");
    Ok(if is_undeletable { BranchKind::UndeletableTopic } else { BranchKind::Topic })
}

/// In a ruleset's patterns, `*` matches no slash, so `refs/heads/*` may well be meant for `develop`.
fn covers_all_branches(ruleset: &Value) -> bool {
    let names = &ruleset["conditions"]["ref_name"];
    let patterns = |key: &str| names[key].as_array().cloned().unwrap_or_default();
    let is_all = |pattern: &Value| pattern == "~ALL" || pattern == "refs/heads/**/*";
    patterns("include").iter().any(is_all) && patterns("exclude").is_empty()
}

fn rules_for(api: &Api<'_>, branch: &str) -> Result<Vec<Rule>> {
    let reply = api.first_page(&api.in_repo(format!("rules/branches/{}", escape(branch))))?;
    // A private repository on the free plan has no rulesets.
    if reply.status == 403 && reply.message().contains("Upgrade to GitHub") {
        return Ok(Vec::new());
    }
    Ok(api.pages_from::<Vec<Rule>>(reply)?.into_iter().flatten().collect())
}

/// Returns `null` if the token may not read it.
fn ruleset(api: &Api<'_>, id: Option<u64>) -> Result<Value> {
    let Some(id) = id else { return Ok(Value::Null) };
    let reply = api.send(ureq::http::Method::GET, &api.in_repo(format!("rulesets/{id}")), None)?;
    if matches!(reply.status, 403 | 404) { Ok(Value::Null) } else { api.parse(&reply) }
}

fn bypass(api: &Api<'_>, id: Option<u64>) -> Result<Bypass> {
    Ok(match ruleset(api, id)?["current_user_can_bypass"].as_str() {
        Some("always" | "exempt") => Bypass::Always,
        Some("pull_requests_only") => Bypass::ByMerging,
        Some("never") => Bypass::Never,
        _ => Bypass::Unknown,
    })
}

/// When the token's account may break a ruleset's rules.
#[derive(Clone, Copy, PartialEq)]
enum Bypass {
    Always,
    ByMerging,
    Never,
    Unknown,
}

impl Bypass {
    /// Narrows a right by a rule that denies it to all but the accounts with one of `ways` round it.
    fn narrow(self, right: &mut Option<bool>, ways: &[Self]) {
        if self == Self::Unknown {
            *right = right.filter(|may| !may);
        } else if !ways.contains(&self) {
            *right = Some(false);
        }
    }
}

/// A rule in GitHub's JSON.
#[derive(Deserialize)]
struct Rule {
    r#type: String,
    ruleset_id: Option<u64>,
    #[serde(default)]
    parameters: Parameters,
}

/// The parameters of the rules `pull_request` and `required_status_checks`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    allowed_merge_methods: Option<Vec<String>>,
    require_code_owner_review: bool,
    require_last_push_approval: bool,
    required_approving_review_count: usize,
    required_review_thread_resolution: bool,
    required_reviewers: Vec<Value>,
    required_status_checks: Vec<CheckRule>,
    strict_required_status_checks_policy: bool,
}

impl Rule {
    fn add_to(self, protection: &mut GitHubProtection, bypass: Bypass) {
        let Self { r#type: name, parameters, .. } = self;
        let (refuses_pushes, is_opaque) = match name.as_str() {
            "pull_request" => (true, parameters.add_reviews_to(protection)),
            "required_status_checks" => {
                let has_checks = !parameters.required_status_checks.is_empty();
                if has_checks && parameters.strict_required_status_checks_policy {
                    protection.needs_up_to_date = Some(true);
                }
                protection.checks.extend(parameters.required_status_checks);
                (has_checks, false)
            }
            "update" => {
                protection.restricts_updates = true;
                bypass.narrow(&mut protection.may_merge, &[Bypass::Always, Bypass::ByMerging]);
                (true, false)
            }
            "required_signatures" => {
                protection.needs_signed_commits = true;
                (false, true)
            }
            "workflows" | "required_deployments" | "code_scanning" => {
                protection.needs_pull_request = true;
                (true, true)
            }
            _ => (false, true),
        };
        protection.may_bypass |= bypass != Bypass::Never;
        if refuses_pushes {
            bypass.narrow(&mut protection.may_push, &[Bypass::Always]);
        }
        if is_opaque {
            protection.opaque_rules.push(OpaqueRule { name, may_bypass: bypass != Bypass::Never });
        }
    }
}

impl Parameters {
    /// Returns whether the rule asks for reviews that GitHub's review decision may leave out.
    fn add_reviews_to(&self, protection: &mut GitHubProtection) -> bool {
        protection.needs_pull_request = true;
        protection.approvals = protection.approvals.max(self.required_approving_review_count);
        protection.needs_resolved_threads |= self.required_review_thread_resolution;
        if let Some(allowed) = &self.allowed_merge_methods {
            let is_forbidden = |method: &Method| !allowed.iter().any(|it| it == method.name());
            protection.forbidden_methods.extend(Method::ALL.into_iter().filter(is_forbidden));
        }
        let names_reviewers = self.require_code_owner_review || self.require_last_push_approval;
        (names_reviewers && self.required_approving_review_count == 0)
            || !self.required_reviewers.is_empty()
    }
}
