//! Files kept in Git LFS.

use std::os::unix::ffi::OsStrExt;

use super::command::Git;
use super::submodule::Sources;
use crate::model::landing::Tip;
use crate::{Error, ErrorKind, Result};

/// `required` makes a file that cannot be filled in an error, where git would leave its pointer.
pub(super) const FILTER: &str = "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge -- %f\n\
    \tprocess = git-lfs filter-process\n\trequired = true\n";

const STORAGE: &str = "lfs";

/// Downloads the files of `tip`, and points `checkout` at them.
///
/// The download runs in the scratch repository, where git-lfs cannot see the tree's `.lfsconfig`:
/// it goes where the user or the base says, never where a change does.
pub(super) fn prepare(checkout: Git, sources: &Sources<'_>, tip: Tip) -> Result<Git> {
    let scratch = sources.fetcher.scratch;
    let storage = scratch.path.join(STORAGE);
    let storage = storage.as_os_str().as_bytes();
    let is_installed = Git::isolated(&scratch.path).args(["lfs", "version"]).run()?.succeeded();

    // Without git-lfs the checkout fails by itself, and only if some file needs it.
    if let Some(remote) = sources.remote.as_ref().filter(|_| is_installed) {
        let chosen_by_user = remote.git(scratch).args(["config", "lfs.url"]).run()?.succeeded();
        let url = sources.vouched_file(".lfsconfig")?.get("lfs.url").filter(|_| !chosen_by_user);
        let download = || {
            let git = url.iter().fold(remote.git(scratch), |git, url| git.set("lfs.url", url));
            // Relative, because git-lfs looks in the same place in a remote that is a folder.
            git.set("lfs.storage", STORAGE).args([
                "lfs",
                "fetch",
                "--include=",
                "--exclude=",
                &remote.name,
                &tip.commit.to_string(),
            ])
        };
        remote.talk(sources.fetcher.observer, download).map_err(|error| match error.kind {
            ErrorKind::Remote => unavailable(&error.message),
            _ => error,
        })?;
    }
    // These outrank `.lfsconfig`, which could name another server, or have pointers left in place.
    Ok(checkout
        .set("lfs.storage", storage)
        .set("lfs.url", "file:///dev/null")
        .set("lfs.fetchinclude", "")
        .set("lfs.fetchexclude", "")
        .set("lfs.skipdownloaderrors", "false"))
}

pub(super) fn unavailable(cause: &str) -> Error {
    Error::new(
        ErrorKind::Check,
        format!("the tree's LFS files cannot be filled in: {cause}"),
        "install git-lfs, and check that the files were pushed to the base's LFS server",
    )
}
