//! Where a tree's submodules come from, and whether the user's credentials may go there.

use bstr::BStr;

use super::fetch::Fetcher;
use super::remote::Remote;
use super::settings::Settings;
use super::user_repo::UserRepo;
use crate::model::address;
use crate::model::ids::{CommitId, TreeId};
use crate::{Error, ErrorKind, Result};

/// Where to get what a repository's tree points at but does not hold.
#[derive(Clone)]
pub struct Sources<'a> {
    pub fetcher: Fetcher<'a>,
    /// Stands for the user's credentials. `None` once a change has chosen the way.
    pub(super) credentials: Option<Remote>,
    /// This repository's own, which relative addresses start from.
    pub(super) url: String,
    /// How to reach it. `None` when offline.
    pub(super) remote: Option<Remote>,
    /// The addresses in this tree are the maintainers' choice; any others are a change's.
    pub(super) vouched_tree: Option<TreeId>,
}

impl<'a> Sources<'a> {
    /// With no remote, the user's repository stands in for one.
    pub fn new(
        fetcher: Fetcher<'a>,
        user: &UserRepo,
        remote: Option<&str>,
        offline: bool,
        base: TreeId,
    ) -> Result<Self> {
        let root = user.root().to_string_lossy();
        let url =
            remote.and_then(|name| user.configured_url(name)).unwrap_or_else(|| root.to_string());
        let credentials = Remote::named(remote.unwrap_or_default(), user, fetcher.scratch)?;
        let reach = if remote.is_some() {
            credentials.clone()
        } else {
            Remote::at(&root, Some(&credentials))
        };
        Ok(Self {
            fetcher,
            credentials: Some(credentials),
            url,
            remote: (!offline).then_some(reach),
            vouched_tree: Some(base),
        })
    }

    /// Fetches `commit` of the submodule that `tree` has at `path`.
    pub(super) fn of_submodule(&self, tree: TreeId, path: &BStr, commit: CommitId) -> Result<Self> {
        let unavailable = |cause: &str, remedy: &str| {
            Error::new(
                ErrorKind::Check,
                format!("submodule {path} cannot be filled in at {commit}: {cause}"),
                remedy,
            )
        };
        let modules = self.config_file(tree, ".gitmodules")?;
        let name = modules
            .subsections("submodule", "path")
            .find(|(_, other)| path == other.trim_end_matches('/'));
        let written = name.and_then(|(name, _)| modules.get(&format!("submodule.{name}.url")));
        let written = written.ok_or_else(|| {
            unavailable("`.gitmodules` gives no address", "add it, or remove the submodule")
        })?;
        let url = address::resolve(&self.url, &written);

        let vouched = self.vouched_file(".gitmodules")?;
        let is_vouched = vouched.subsections("submodule", "url").any(|(_, other)| other == written);
        let credentials = self
            .credentials
            .clone()
            .filter(|_| is_vouched || address::same_server(&url, &self.url));
        let remote = self.remote.as_ref().map(|_| Remote::at(&url, credentials.as_ref()));
        match &remote {
            Some(remote) => self.fetcher.fetch(remote, &[commit.into()]).map_err(|error| match error.kind {
                ErrorKind::Remote if credentials.is_some() => unavailable(&error.message, "push that commit to the submodule's repository"),
                ErrorKind::Remote => unavailable(
                    &error.message,
                    "the base does not name this address, so it was tried without your credentials; land the address first",
                ),
                _ => error,
            })?,
            None if self.fetcher.missing(&[commit.into()])?.is_empty() => {}
            None => return Err(unavailable("it has not been fetched", "run once without --offline")),
        }

        // What the base pins is vouched for in turn.
        let scratch = self.fetcher.scratch;
        let pinned =
            self.vouched_tree.map(|tree| scratch.entry_at(tree, path)).transpose()?.flatten();
        let vouched_tree =
            pinned.and_then(|entry| scratch.tip(CommitId(entry.id.0)).ok()).map(|tip| tip.tree);
        Ok(Self { fetcher: self.fetcher, credentials, url, remote, vouched_tree })
    }

    pub(super) fn vouched_file(&self, name: &str) -> Result<Settings> {
        self.vouched_tree
            .map_or_else(|| Ok(Settings::default()), |tree| self.config_file(tree, name))
    }

    /// A file in git's config format. One that is missing or broken names nothing.
    fn config_file(&self, tree: TreeId, name: &str) -> Result<Settings> {
        let blob = format!("--blob={tree}:{name}");
        let listing = self
            .fetcher
            .scratch
            .git()
            .args(["config", &blob, "--no-includes", "--list", "-z"])
            .run()?;
        Ok(Settings::parse(&listing.stdout))
    }
}
