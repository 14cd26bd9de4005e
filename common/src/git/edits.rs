//! Finds what a command has done to a checkout.
//!
//! The command may have tampered with any `.git` there, so git is never run in one of those.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bstr::{BStr, BString, ByteSlice};
use rayon::prelude::*;

use super::command::parse;
use super::scratch::Scratch;
use crate::Result;
use crate::error::InState;
use crate::model::{Mode, TreeId, key};

/// A checkout of `tree`, and its files as they were before the command.
pub struct WatchedCheckout<'a> {
    scratch: &'a Scratch,
    folder: PathBuf,
    tree: TreeId,
    before: BTreeMap<BString, Option<String>>,
}

impl<'a> WatchedCheckout<'a> {
    pub fn new(scratch: &'a Scratch, folder: &Path, tree: TreeId) -> Result<Self> {
        let folder = folder.canonicalize().in_state(folder)?;
        let mut files = scratch.files(tree)?;
        files.retain(|_, entry| entry.mode != Mode::Submodule);
        let digest = |path: BString| {
            let digest = digest_of(&folder, path.as_ref());
            (path, digest)
        };
        let before = Vec::from_iter(files.into_keys()).into_par_iter().map(digest).collect();
        Ok(Self { scratch, folder, tree, before })
    }

    /// Lists the paths that have been edited, removed or added, except for new ones that git ignores.
    /// `temporary` is a folder to work in.
    pub fn edited_paths(&self, temporary: &Path) -> Result<Vec<BString>> {
        let is_edited = |(path, digest): &(&BString, &Option<String>)| {
            digest_of(&self.folder, path.as_ref()) != **digest
        };
        let mut paths: Vec<BString> =
            self.before.par_iter().filter(is_edited).map(|(path, _)| path.clone()).collect();

        let own = tempfile::tempdir_in(temporary).in_state(temporary)?;
        let index = own.path().join("index");
        let git = || self.scratch.git().in_work_tree(&self.folder).env("GIT_INDEX_FILE", &index);
        git().args(["read-tree", &self.tree.to_string()]).output()?;
        let new = git().args(["ls-files", "-z", "--others", "--exclude-standard"]).output()?;
        paths.extend(new.split_str("\0").filter(|path| !path.is_empty()).map(BString::from));
        Ok(paths)
    }

    pub fn has(&self, path: &BStr) -> bool {
        self.folder.join(OsStr::from_bytes(path)).symlink_metadata().is_ok()
    }

    /// It returns `None` unless `path` is a regular file of at most `limit` bytes.
    pub fn read(&self, path: &BStr, limit: u64) -> Result<Option<Vec<u8>>> {
        let file = self.folder.join(OsStr::from_bytes(path));
        if !is_regular_file(&file) || file.metadata().in_state(&file)?.len() > limit {
            return Ok(None);
        }
        fs::read(&file).in_state(&file).map(Some)
    }

    /// Converts the `content` of `path` as git would for a commit, such as its line endings.
    pub fn as_committed(&self, path: &BStr, content: &[u8]) -> Result<Vec<u8>> {
        let git = self.scratch.git().in_work_tree(&self.folder).input(content);
        let git = git.args(["hash-object", "-w", "--stdin", "--path"]);
        self.scratch.blob(parse(&git.args([OsStr::from_bytes(path)]).output()?)?)
    }
}

/// A link on the way to `file` could lead to a secret of this machine's.
fn is_regular_file(file: &Path) -> bool {
    file.is_file() && file.canonicalize().is_ok_and(|real| real == file)
}

fn digest_of(folder: &Path, path: &BStr) -> Option<String> {
    let file = folder.join(OsStr::from_bytes(path));
    if let Ok(target) = fs::read_link(&file) {
        return Some(key().with("link").with(target.as_os_str().as_bytes()).finish());
    } else if !is_regular_file(&file) {
        return None;
    }
    let is_executable = file.metadata().ok()?.permissions().mode() & 0o100 != 0;
    Some(key().with([u8::from(is_executable)]).with(fs::read(&file).ok()?).finish())
}
