//! Reads a branch's classic protection, of which GitHub shows a writer only a part.

use serde::Deserialize;
use serde_json::{Value, json};

use super::protection::{CheckRule, GitHubProtection, OpaqueRule, needs_merge_queue};
use crate::forge::http::{Api, escape};
use crate::{Error, Result};

/// Anyone may read `refUpdateRule`, but it holds only what is enforced on the token's account.
const FOR_THE_ACCOUNT: &str =
    "query($owner: String!, $name: String!, $branch: String!, $ref: String!) {
  repository(owner: $owner, name: $name) {
    mergeQueue(branch: $branch) { id }
    ref(qualifiedName: $ref) { refUpdateRule {
      requiredApprovingReviewCount requiredStatusCheckContexts requiresCodeOwnerReviews
      requiresConversationResolution requiresLinearHistory requiresSignatures viewerCanPush
} } } }";

/// An administrator may be exempt from every rule, but can read them all.
const FOR_EVERYONE: &str = "query($owner: String!, $name: String!, $ref: String!) {
  repository(owner: $owner, name: $name) { ref(qualifiedName: $ref) { branchProtectionRule {
    requiredApprovingReviewCount requiresApprovingReviews requiresCodeOwnerReviews
    requiresConversationResolution requiresLinearHistory requiresSignatures: requiresCommitSignatures
    requiresStrictStatusChecks requiresDeployments isAdminEnforced lockBranch
} } } }";

/// Adds the classic rule for `branch`, if it has one. It comes before the rulesets.
pub fn add(
    api: &Api<'_>,
    branch: &str,
    is_admin: bool,
    protection: &mut GitHubProtection,
) -> Result<()> {
    let raw = Branch::read(api, branch)?;
    if !raw.has_classic_rule() {
        return Ok(());
    }
    protection.checks =
        raw.protection.required_status_checks.map(RequiredChecks::rules).unwrap_or_default();
    let (own, full) = read_classic(api, branch, is_admin)?;
    let rule = full.as_ref().or(own.as_ref()).ok_or_else(|| unreadable(api, branch))?;
    if rule.lock_branch {
        let remedy = "turn off \"Lock branch\" in the branch's protection";
        return Err(api.error(format!("lets nothing land on {branch}: it is locked"), remedy));
    }
    protection.is_protected = true;
    protection.approvals = rule.required_approving_review_count.unwrap_or(0);
    protection.needs_pull_request = rule.needs_reviews();
    protection.needs_resolved_threads = rule.requires_conversation_resolution;
    protection.needs_signed_commits = rule.requires_signatures;
    protection.needs_linear_history = rule.requires_linear_history;
    if !protection.checks.is_empty() {
        protection.needs_up_to_date = rule.requires_strict_status_checks;
    }
    let opaque = [
        (rule.requires_deployments, "required_deployments"),
        (rule.requires_signatures, "required_signatures"),
    ];
    let may_bypass = rule.is_admin_enforced == Some(false);
    protection.may_bypass = may_bypass;
    let opaque = opaque.into_iter().filter(|(applies, _)| *applies);
    protection.opaque_rules =
        opaque.map(|(_, it)| OpaqueRule { name: it.into(), may_bypass }).collect();

    if !is_admin && !protection.checks.is_empty() && !rule.needs_checks() {
        // The account is exempt from the checks, so other rules may be hidden from it too.
        protection.may_bypass = true;
        protection
            .opaque_rules
            .push(OpaqueRule { name: "of its classic protection".into(), may_bypass: true });
    }
    if let Some(own) = own
        && !may_bypass
    {
        narrow_rights(&own, protection);
    }
    Ok(())
}

pub fn protects(api: &Api<'_>, branch: &str) -> Result<bool> {
    Ok(Branch::read(api, branch)?.has_classic_rule())
}

/// `own` is the rule as it binds the token's account.
fn narrow_rights(own: &ClassicRule, protection: &mut GitHubProtection) {
    if !own.viewer_can_push || own.needs_reviews() || own.needs_checks() {
        protection.may_push = Some(false);
    } else if own.required_approving_review_count.is_some() {
        // A count of zero does not tell whether a pull request is required.
        protection.may_push = protection.may_push.filter(|may| !may);
    }
    if !own.viewer_can_push {
        // GitHub does not say whether this covers the merge button.
        protection.may_merge = protection.may_merge.filter(|may| !may);
    }
}

/// Returns the classic rule as it binds the token's account, and for an administrator the whole rule.
fn read_classic(
    api: &Api<'_>,
    branch: &str,
    is_admin: bool,
) -> Result<(Option<ClassicRule>, Option<ClassicRule>)> {
    api.require_token()?;
    let reference = format!("refs/heads/{branch}");
    let of_branch = api.with_repo(json!({ "branch": branch, "ref": reference }));
    let repository: Value = api.graphql(FOR_THE_ACCOUNT, &of_branch, "/repository")?;
    if !repository["mergeQueue"].is_null() {
        return Err(needs_merge_queue(api, branch));
    }
    let own = Option::deserialize(&repository["ref"]["refUpdateRule"]);
    let own = own.map_err(|cause| api.unexpected(cause))?;
    // GitHub gives no rule for an account that the rule does not bind, and an app is no administrator.
    if !is_admin && own.is_some() {
        return Ok((own, None));
    }
    let of_ref = api.with_repo(json!({ "ref": reference }));
    match api.graphql(FOR_EVERYONE, &of_ref, "/repository/ref/branchProtectionRule") {
        Ok(Some(full)) => Ok((own, Some(full))),
        Err(error) if !error.message.contains("not accessible") => Err(error),
        _ => Err(unreadable(api, branch)),
    }
}

fn unreadable(api: &Api<'_>, branch: &str) -> Error {
    api.error(
        format!("does not tell this token how many approvals {branch} needs"),
        "give the token read on Administration, or use an account that has write access and may \
         not bypass the branch's protection",
    )
}

/// A branch in GitHub's JSON.
#[derive(Deserialize)]
struct Branch {
    protected: bool,
    protection: BranchProtection,
}

impl Branch {
    fn read(api: &Api<'_>, name: &str) -> Result<Self> {
        api.get(&api.in_repo(format!("branches/{}", escape(name))))
    }

    /// A ruleset sets `protected` too.
    fn has_classic_rule(&self) -> bool {
        self.protection.enabled.unwrap_or(self.protected)
    }
}

/// The part of a branch's classic protection that every reader is shown.
#[derive(Deserialize)]
struct BranchProtection {
    enabled: Option<bool>,
    required_status_checks: Option<RequiredChecks>,
}

/// The checks that classic protection requires, whoever asks.
#[derive(Deserialize)]
struct RequiredChecks {
    enforcement_level: Option<String>,
    checks: Vec<CheckRule>,
}

impl RequiredChecks {
    fn rules(self) -> Vec<CheckRule> {
        if self.enforcement_level.as_deref() == Some("off") { Vec::new() } else { self.checks }
    }
}

/// GraphQL's `RefUpdateRule` or `BranchProtectionRule`. Each lacks some of these fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClassicRule {
    required_approving_review_count: Option<usize>,
    required_status_check_contexts: Option<Vec<Option<String>>>,
    requires_approving_reviews: bool,
    requires_code_owner_reviews: bool,
    requires_conversation_resolution: bool,
    requires_deployments: bool,
    requires_linear_history: bool,
    requires_signatures: bool,
    requires_strict_status_checks: Option<bool>,
    is_admin_enforced: Option<bool>,
    lock_branch: bool,
    viewer_can_push: bool,
}

impl ClassicRule {
    fn needs_checks(&self) -> bool {
        self.required_status_check_contexts.as_ref().is_some_and(|names| !names.is_empty())
    }

    fn needs_reviews(&self) -> bool {
        self.requires_approving_reviews
            || self.requires_code_owner_reviews
            || self.required_approving_review_count > Some(0)
    }
}
