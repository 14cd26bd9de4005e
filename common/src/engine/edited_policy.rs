//! What a tree that edits the policy must show before it lands, since that policy will judge every later
//! change, and its own revert too.

use super::checks::{CheckOptions, Checker, sandbox_problem};
use super::{Inputs, Policy, Workspace};
use crate::Result;
use crate::check::passes_by_default;
use crate::config::{Check, Config, FILE_NAME, LandBy};
use crate::model::TreeId;

/// The policy that a tree brings.
pub(super) struct EditedPolicy(Config);

impl EditedPolicy {
    /// Returns `None` if `tree` has the same file as `base`, or one that does not load. The checker fails such
    /// a tree.
    pub fn in_tree(inputs: &Inputs<'_>, base: TreeId, tree: TreeId) -> Result<Option<Self>> {
        let scratch = inputs.merger.scratch();
        let file_in = |tree| scratch.entry_at(tree, FILE_NAME.into());
        if file_in(tree)? == file_in(base)? {
            return Ok(None);
        }
        Ok(match Policy::of_tree(scratch, tree, "it")? {
            Some(loaded) => loaded.ok().map(|policy| Self(policy.config)),
            None => Some(Self(Config::default())),
        })
    }

    /// Says why the queue could not go on under it, wherever its checks run.
    pub fn obstacle_to_queue(&self, inputs: &Inputs<'_>) -> Result<Option<String>> {
        let own = &self.0;
        let base = &inputs.policy.config;
        // Offline, the forge may well be there.
        let has_forge = inputs.remotes.offline || inputs.forge.location()?.is_some();
        if let Some(obstacle) = own.obstacle_to_queue(base, has_forge) {
            return Ok(Some(obstacle));
        }
        if inputs.remotes.offline || !inputs.is_on_main_remote() {
            return Ok(None);
        }
        if own.forge.pr_ref != base.forge.pr_ref
            && inputs.remotes.has_pull_refs(base.forge.pr_ref.as_ref())?
            && !inputs.remotes.has_pull_refs(own.forge.pr_ref.as_ref())?
        {
            return Ok(Some("`[forge] pr_ref` would match no ref of the remote".to_owned()));
        }
        let is_new_way = own.queue.land != base.queue.land || own.merge.method != base.merge.method;
        if own.queue.land == LandBy::Forge && is_new_way && inputs.forge.has_token()? {
            let rules = inputs.forge.require_client()?.rules(inputs.base.branch_name()?)?;
            if let Some((problem, _)) = rules.merge_refusal(own.merge.method) {
                return Ok(Some(format!(
                    "with its `[queue] land` and `[merge] method`, {problem}"
                )));
            }
        }
        Ok(None)
    }

    /// Says why no check could run under its `[sandbox]` on this machine.
    pub fn obstacle_to_sandbox(
        &self,
        workspace: &Workspace<'_>,
        inputs: &Inputs<'_>,
        options: &CheckOptions,
    ) -> Result<Option<String>> {
        let has_local_check = self.0.all_checks().iter().any(|check| check.local().is_some());
        match &self.0.sandbox {
            Some(table) if has_local_check && self.0.sandbox != inputs.policy.config.sandbox => {
                let problem = sandbox_problem(workspace, inputs, table, options)?;
                Ok(problem.map(|reason| format!("under its `[sandbox]`, a check {reason}")))
            }
            _ => Ok(None),
        }
    }

    /// The checks that the tree must pass besides the base's. One that the base has too is shown as
    /// `NAME (edited)`.
    pub fn further_checks(&self, inputs: &Inputs<'_>) -> Vec<Check> {
        let base = &inputs.policy.config;
        let of_base = base.all_checks();
        let mut checks = Vec::new();
        for check in self.0.confined_to(base, passes_by_default).checks_altered_since(base) {
            let mut name = check.name().to_owned();
            if of_base.iter().any(|other| other.name() == name) {
                name.push_str(" (edited)");
            }
            checks.push(check.brought_as(name));
        }
        checks
    }

    /// Makes a checker for `checks` under this policy. They get nothing that the base's checks do not.
    pub fn checker<'a>(
        &self,
        workspace: &'a Workspace<'a>,
        inputs: &'a Inputs<'a>,
        checks: Vec<Check>,
        options: &'a CheckOptions,
    ) -> Result<Checker<'a>> {
        let mut base = inputs.policy.config.clone();
        base.sandbox = options.sandbox_under(&base);
        let confined = self.0.confined_to(&base, passes_by_default);
        Checker::under(workspace, inputs, checks, options, &confined)
    }

    pub fn all_checks(&self) -> Vec<Check> {
        self.0.all_checks()
    }
}
