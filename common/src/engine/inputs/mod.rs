//! Pins what a run is about: the base, its policy and the changes. Past here only ids travel.

mod base;
mod changes;
mod forge;
mod policy;
mod remotes;
mod work_trees;

use std::path::PathBuf;

pub use self::changes::Selection;
pub(super) use self::changes::{ChangeFinder, Changes, lag, set_title};
pub(super) use self::forge::ForgeAccess;
pub(super) use self::policy::{Policy, PolicyOrigin};
pub(super) use self::remotes::{RefTarget, Remotes};
use super::{Merger, Workspace};
use crate::config::LandBy;
use crate::events::{Note, Stage};
use crate::git::{MergeTree, SubmoduleMerger};
use crate::model::{
    BASE_PAUSE_PREFIX, Base, Change, ChangeName, ChangeResult, CommitId, Conditions, Findings,
    Method, ObjectId, PAUSE_BRANCH, status_name,
};
use crate::{Error, Result};

/// What the user said about the base, the remote, the forge and the policy. `None` is the default.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub base: Option<String>,
    pub remote: Option<String>,
    pub method: Option<Method>,
    pub config: Option<PathBuf>,
    pub offline: bool,
    pub repo: Option<String>,
    pub forge_url: Option<String>,
    pub token_command: Option<String>,
}

/// A [`Source`] as it stood at one moment. Functions take the fields that they need.
pub(super) struct Inputs<'a> {
    pub base: Base,
    /// The user has given `--base`.
    pub is_base_named: bool,
    pub policy: Policy,
    pub merger: Merger<'a>,
    pub remotes: Remotes<'a>,
    pub forge: ForgeAccess<'a>,
}

impl<'a> Inputs<'a> {
    /// Pins the base and reads its policy. The heads of `expected` come in the same fetch.
    pub fn pin(
        workspace: &'a Workspace<'a>,
        source: &Source,
        expected: &Selection,
    ) -> Result<Self> {
        let inputs = Self::pin_even_if_policy_is_broken(workspace, source, expected)?;
        Ok(Self { policy: inputs.policy.if_it_loads()?, ..inputs })
    }

    /// The same for a caller that heeds [`Policy::error`].
    pub fn pin_even_if_policy_is_broken(
        workspace: &'a Workspace<'a>,
        source: &Source,
        expected: &Selection,
    ) -> Result<Self> {
        let Workspace { user, scratch, run, observer, .. } = workspace;
        let chosen_policy = source.config.as_deref().map(Policy::of_file).transpose()?;
        let mut remotes =
            Remotes::new(user, workspace.fetcher(), source.remote.as_deref(), source.offline)?;
        observer.stage(Stage::Fetching, 0);
        let base = base::pin(source.base.as_deref(), &remotes, || expected.remote_heads(&remotes))?;
        if source.offline {
            observer.note(Note::Offline);
        }

        let of_base = || Policy::of_base(scratch, base.tip, user, *observer);
        let policy = chosen_policy.map_or_else(of_base, Ok)?;
        let config = &policy.config;
        remotes.pull_ref.clone_from(&config.forge.pr_ref);
        let honour_attributes = config.merge.attributes;
        let merge_tree =
            MergeTree { scratch, honour_attributes, temporary: &run.folder, submodules: None };
        let method = source.method.unwrap_or(config.merge.method);
        let merger = Merger::new(merge_tree, method, &workspace.resolutions, *observer);
        let forge = ForgeAccess::new(&remotes, source, config.forge.kind);
        let is_base_named = source.base.is_some();
        let mut inputs = Self { base, is_base_named, policy, merger, remotes, forge };
        // A forge merges without the submodules' history, the attributes and the tables.
        let lands_by_forge = inputs.lands_by_forge();
        workspace.resolutions.set_tables(inputs.policy.config.resolve.clone(), lands_by_forge);
        if lands_by_forge {
            inputs.merger.merge_tree.honour_attributes = false;
        } else {
            inputs.merger.merge_tree.submodules = Some(SubmoduleMerger {
                fetcher: workspace.fetcher(),
                user,
                offline: source.offline,
                base: inputs.base.tip.tree,
                fetches: &workspace.submodule_fetches,
            });
        }
        inputs.reset_submodule_fetches();
        for driver in user.merge_drivers() {
            if scratch
                .attributes(inputs.base.tip.tree)?
                .mention(&format!("merge={driver}"), scratch)?
            {
                observer.note(Note::MergeDriverIgnored(&driver));
            }
        }
        Ok(inputs)
    }

    fn reset_submodule_fetches(&self) {
        if let Some(submodules) = self.merger.merge_tree.submodules {
            submodules.fetches.reset(self.base.remote().or(self.remotes.main.as_deref()));
        }
    }

    /// Pins the inputs, and publishes them as the run's first findings.
    pub fn open(
        workspace: &'a Workspace<'a>,
        source: &Source,
        expected: &Selection,
    ) -> Result<Self> {
        let inputs = Self::pin(workspace, source, expected)?;
        inputs.publish(workspace, &[]);
        Ok(inputs)
    }

    /// Publishes the base and `changes`, before any of them is merged.
    pub fn publish(&self, workspace: &Workspace<'_>, changes: &[Change]) -> Findings {
        let unmerged = changes.iter().map(ChangeResult::unmerged);
        workspace.publish(Findings::new(self.conditions(), unmerged))
    }

    pub fn conditions(&self) -> Conditions {
        Conditions {
            base: self.base.clone(),
            remote: self.remotes.main.clone(),
            method: self.merger.method,
            policy: self.policy.summary(),
            dropped_variables: Vec::new(),
            uses_jj: self.remotes.user.jj.is_some(),
        }
    }

    /// Looks at the remote again, and returns the base as it is now.
    pub fn base_now(&self, source: &Source) -> Result<Base> {
        self.remotes.forget_listings();
        self.reset_submodule_fetches();
        base::pin(source.base.as_deref(), &self.remotes, || Ok(Vec::new()))
    }

    /// Reads where the base's branch is now, and fetches that commit unless it is `known`.
    pub fn tip_now(&self, known: CommitId) -> Result<Option<CommitId>> {
        let remotes = &self.remotes;
        let branch = self.base.own_name();
        let Some(name) = self.base.remote() else {
            return Ok(remotes.user.resolve(&[branch])?.pop().flatten());
        };
        remotes.forget_listings();
        let listing = remotes.listing(name)?;
        let (Some(id), Some(remote)) = (listing.refs.get(branch), &listing.remote) else {
            return Ok(None);
        };
        if id != known.into() {
            remotes.fetcher.fetch(remote, &[id])?;
        }
        self.merger.scratch().peel(id, "")
    }

    /// Whether the base is on the remote that the pull requests and branches come from.
    pub fn is_on_main_remote(&self) -> bool {
        self.base.remote().is_some_and(|remote| Some(remote) == self.remotes.main.as_deref())
    }

    /// The name of the default branch of the base's remote, if that is known and is not the base.
    pub fn other_default_branch(&self) -> Result<Option<String>> {
        let Some(remote) = self.base.remote() else { return Ok(None) };
        let Ok(branch) = self.base.branch_name() else { return Ok(None) };
        let listing = self.remotes.listing(remote)?;
        Ok(listing.refs.default_branch().filter(|name| *name != branch).map(str::to_owned))
    }

    /// The name of the commit status that the queue for this base sets.
    pub fn status_name(&self) -> Result<String> {
        Ok(status_name(self.base.branch_name()?, self.other_default_branch()?.is_none()))
    }

    /// Whether the forge is to merge. It has no say about a base that is somewhere else.
    pub fn lands_by_forge(&self) -> bool {
        self.policy.config.queue.land == LandBy::Forge && self.is_on_main_remote()
    }

    /// The remote's name for `change`, if that is a branch which `[queue] branches` admits.
    pub fn queue_branch(&self, change: &Change) -> Option<String> {
        let name = change.id.strip_prefix(self.remotes.main.as_deref()?)?.strip_prefix('/')?;
        let full_name = format!("refs/heads/{name}");
        let is_ours = full_name == PAUSE_BRANCH
            || full_name.starts_with(BASE_PAUSE_PREFIX)
            || name.starts_with("landgate-ci/");
        let matches = self.policy.config.queue.branches.as_ref()?.matches(name);
        (matches && !is_ours && full_name != self.base.own_name()).then_some(full_name)
    }

    /// Lists the remote's branches that `[queue] branches` admits.
    pub fn queue_branches(&self) -> Result<Vec<Change>> {
        let remote = self.remotes.require_main()?;
        let listing = self.remotes.listing(remote)?;
        let branch = |(full_name, id): (&str, ObjectId)| {
            let name = ChangeName::Revision(format!(
                "{remote}/{}",
                full_name.strip_prefix("refs/heads/")?
            ));
            Some(name.at(CommitId(id.0))).filter(|change| self.queue_branch(change).is_some())
        };
        Ok(listing.refs.iter().filter_map(branch).collect())
    }

    pub fn finder(&self) -> ChangeFinder<'_> {
        ChangeFinder {
            remotes: &self.remotes,
            base: &self.base,
            forge: &self.forge,
            merger: self.merger,
        }
    }

    /// Pins and publishes the changes of a command that needs at least one.
    pub fn require_changes(
        &self,
        workspace: &Workspace<'_>,
        selection: &Selection,
    ) -> Result<Changes> {
        let changes = self.finder().pin(selection)?;
        if changes.list.is_empty() {
            let cause = match (&changes.pulls, changes.by_default) {
                (Some(_), _) => "no pull request is open against the base, drafts aside",
                _ if matches!(selection, Selection::WorkTrees) => {
                    "no work tree that can be measured differs from the base"
                }
                (None, true) if matches!(selection, Selection::Default) => {
                    "no forge lists pull requests, and every local branch is in the base already"
                }
                (None, true) => "every local branch is in the base already",
                (None, false) => "the list of changes is empty",
            };
            return Err(Error::change(
                format!("there is no change to measure: {cause}"),
                "name a pull request (12), a branch, a commit or a work tree (./x)",
            ));
        }
        self.publish(workspace, &changes.list);
        Ok(changes)
    }
}
