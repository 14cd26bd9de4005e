//! Fetches submodules and LFS files, and decides whether the user's credentials may be sent for
//! them.

use std::os::unix::ffi::OsStrExt;

use bstr::BStr;

use super::command::Git;
use super::fetch::Fetcher;
use super::remote::Remote;
use super::settings::Settings;
use super::user_repo::UserRepo;
use crate::model::{CommitId, Tip, TreeId, address};
use crate::{Result, TreeError};

/// `required` makes a file that cannot be filled in an error, where git would leave its pointer.
pub(super) const LFS_FILTER: &str = "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge -- %f\n\
    \tprocess = git-lfs filter-process\n\trequired = true\n";

pub(super) const LFS_STORAGE: &str = "lfs";

const UNTRUSTED_REMEDY: &str = "the base does not name this address, so it was tried without your \
    credentials; land the address first";

/// The places that one repository's submodules and LFS files are fetched from.
#[derive(Clone)]
pub struct Sources<'a> {
    pub fetcher: Fetcher<'a>,
    /// This remote has the user's credentials. It is `None` below a URL that a change chose.
    credentials: Option<Remote>,
    /// Relative submodule URLs start from this one, which is the repository's own.
    url: String,
    /// This is `None` when offline.
    remote: Option<Remote>,
    /// The maintainers chose the URLs in this tree. Any others come from a change.
    trusted_tree: Option<TreeId>,
    /// LFS files that the remote lacks are sought in these.
    forks: Vec<Remote>,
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
        let origin =
            remote.map_or_else(|| Remote::at(&root, Some(&credentials)), |_| credentials.clone());
        let remote = (!offline).then_some(origin);
        Ok(Self {
            fetcher,
            credentials: Some(credentials),
            url,
            remote,
            trusted_tree: Some(base),
            forks: Vec::new(),
        })
    }

    /// Adds the fork `owner/name`, which is beside the remote's repository on its server.
    pub fn add_fork(&mut self, name: &str) {
        let url = address::resolve(&self.url, &format!("../../{name}.git"));
        if address::same_server(&url, &self.url) {
            self.forks.push(Remote::at(&url, self.credentials.as_ref()));
        }
    }

    fn trusted_file(&self, name: &str) -> Result<Settings> {
        self.trusted_tree
            .map_or_else(|| Ok(Settings::default()), |tree| self.config_file(tree, name))
    }

    /// Parses a file in git's config format. One that is missing or broken has no settings.
    fn config_file(&self, tree: TreeId, name: &str) -> Result<Settings> {
        let git = self.fetcher.scratch.git().args(["config", &format!("--blob={tree}:{name}")]);
        Ok(Settings::parse(&git.args(["--no-includes", "--list", "-z"]).run()?.stdout))
    }

    /// Fetches `commit` of the submodule that `tree` has at `path`.
    pub(super) fn of_submodule(
        &self,
        tree: TreeId,
        path: &BStr,
        commit: CommitId,
    ) -> Result<Self, TreeError> {
        let unavailable = |cause: &str, remedy: &str| {
            let reason = format!("submodule {path} cannot be filled in at {commit}: {cause}");
            TreeError::unmeasured(reason, remedy)
        };
        let modules = self.config_file(tree, ".gitmodules")?;
        let mut paths = modules.subsections("submodule", "path");
        let name = paths.find(|(_, other)| path == other.trim_end_matches('/'));
        let written = name.and_then(|(name, _)| modules.get(&format!("submodule.{name}.url")));
        let written = written.ok_or_else(|| {
            unavailable("`.gitmodules` gives no address", "add it, or remove the submodule")
        })?;
        let url = address::resolve(&self.url, &written);

        let trusted = self.trusted_file(".gitmodules")?;
        let is_trusted = trusted.subsections("submodule", "url").any(|(_, other)| other == written);
        let may_log_in = is_trusted || address::same_server(&url, &self.url);
        let credentials = if may_log_in { self.credentials.clone() } else { None };
        let remote = self.remote.as_ref().map(|_| Remote::at(&url, credentials.as_ref()));
        let remedy = match credentials {
            Some(_) => "push that commit to the submodule's repository",
            None => UNTRUSTED_REMEDY,
        };
        if let Some(remote) = &remote {
            self.fetcher.fetch(remote, &[commit.into()]).map_err(|error| {
                TreeError::of_transfer(error, |error| unavailable(&error.message, remedy))
            })?;
        } else if !self.fetcher.missing(&[commit.into()])?.is_empty() {
            return Err(unavailable("it has not been fetched", "run once without --offline"));
        }

        // The submodule commit that the base pins is trusted in turn.
        let scratch = self.fetcher.scratch;
        let pinned =
            self.trusted_tree.map(|tree| scratch.entry_at(tree, path)).transpose()?.flatten();
        let trusted_tree =
            pinned.and_then(|entry| scratch.tip(CommitId(entry.id.0)).ok()).map(|tip| tip.tree);
        Ok(Self {
            fetcher: self.fetcher,
            credentials,
            url,
            remote,
            trusted_tree,
            forks: Vec::new(),
        })
    }

    /// Downloads the files of `tip`, and points `checkout` at them.
    ///
    /// The download runs in the scratch repository, where git-lfs cannot see the tree's
    /// `.lfsconfig`: it goes where the user or the base says, never where a change does.
    pub(super) fn prepare_lfs(&self, checkout: Git, tip: Tip) -> Result<Git, TreeError> {
        let storage = self.fetcher.scratch.path.join(LFS_STORAGE);
        // Without git-lfs the checkout fails by itself, and only if some file needs it.
        if let Some(remote) = &self.remote {
            let download = |from: &Remote| {
                let commit = tip.commit.to_string();
                self.transfer(from, &["fetch", "--include=", "--exclude=", &from.name, &commit], "")
            };
            let mut downloaded = download(remote);
            if downloaded.is_err() && !self.forks.is_empty() {
                // Each fork has only some of the files, and git-lfs keeps those that it has got.
                for fork in &self.forks {
                    _ = download(fork);
                }
                downloaded = download(remote);
            }
            downloaded.map_err(|error| {
                TreeError::of_transfer(error, |error| lfs_unavailable(&error.message))
            })?;
        }
        // These outrank `.lfsconfig`, which could name another server, or leave pointers in place.
        Ok(checkout
            .set("lfs.storage", storage.as_os_str().as_bytes())
            .set("lfs.url", "file:///dev/null")
            .set("lfs.fetchinclude", "")
            .set("lfs.fetchexclude", "")
            .set("lfs.skipdownloaderrors", "false"))
    }

    /// Does the work of git-lfs's `pre-push` hook, since local files may be nowhere else.
    pub fn upload_lfs_files(
        &self,
        remote: &Remote,
        branch: &str,
        from: Tip,
        to: Tip,
    ) -> Result<()> {
        let scratch = self.fetcher.scratch;
        if !scratch.attributes(to.tree)?.use_lfs(scratch)? {
            return Ok(());
        }
        let update = format!("{branch} {} {branch} {}\n", to.commit, from.commit);
        self.transfer(remote, &["pre-push", &remote.name], &update)
    }

    /// Runs git-lfs against the server that the user or the base names, if it is installed.
    fn transfer(&self, remote: &Remote, arguments: &[&str], input: &str) -> Result<()> {
        let scratch = self.fetcher.scratch;
        if !Git::isolated(&scratch.path).args(["lfs", "version"]).run()?.succeeded() {
            return Ok(());
        }
        let chosen_by_user = remote.git(scratch).args(["config", "lfs.url"]).run()?.succeeded();
        let url =
            if chosen_by_user { None } else { self.trusted_file(".lfsconfig")?.get("lfs.url") };
        let command = || {
            let git = url.iter().fold(remote.git(scratch), |git, url| git.set("lfs.url", url));
            // The path is relative, because git-lfs also looks there in a remote that is a folder.
            git.set("lfs.storage", LFS_STORAGE)
                .args(["lfs"])
                .args(arguments)
                .input(input.as_bytes())
        };
        remote.run_with_retries(self.fetcher.observer, command).map(drop)
    }
}

pub(super) fn lfs_unavailable(cause: &str) -> TreeError {
    TreeError::unmeasured(
        format!("the tree's LFS files cannot be filled in: {cause}"),
        "install git-lfs, and check that the files were pushed to the base's LFS server",
    )
}
