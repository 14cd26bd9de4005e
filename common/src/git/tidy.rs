//! Removes from a checkout all that its tree does not hold.
//!
//! `git clean` would cost a process, and passes over a `.git` that a suite made in a tracked folder.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use super::scratch::Scratch;
use super::trees::within_depth;
use crate::error::InState;
use crate::model::ids::TreeId;
use crate::model::path_set::PathSet;
use crate::model::tree::{Mode, join};
use crate::{Result, files};

pub(super) struct Tidy<'a> {
    pub scratch: &'a Scratch,
    pub warm: &'a PathSet,
}

impl Tidy<'_> {
    /// `path` is where `folder` lies in the outermost checkout. Submodules are left to their own turn.
    pub fn folder(&self, folder: &Path, path: &[u8], tree: Option<TreeId>) -> Result<()> {
        let tracked = self.scratch.entries(tree)?;
        for child in fs::read_dir(folder).in_state(folder)? {
            let child = child.in_state(folder)?;
            let name = child.file_name();
            let is_folder = child.file_type().in_state(folder)?.is_dir();
            let entry = tracked.get(name.as_bytes().as_bstr());
            let subtree = entry.and_then(|entry| entry.as_tree());
            match entry.map(|entry| entry.mode) {
                Some(Mode::Submodule) if is_folder => continue,
                Some(Mode::File | Mode::Executable | Mode::Symlink) if !is_folder => continue,
                _ => {}
            }
            let (child, path) = (child.path(), join(path, name.as_bytes()));
            if is_folder && subtree.is_some() {
                self.folder(&child, &path, subtree)?;
            } else if entry.is_some() || name == ".git" {
                files::remove(&child).in_state(&child)?;
            } else if !self.warm.contains(path.as_bstr()) {
                let may_hold_warm_paths = is_folder && !self.warm.is_empty();
                if may_hold_warm_paths
                    && within_depth(&path).is_ok()
                    && self.folder(&child, &path, None).is_ok()
                {
                    // It stays only if something in it did.
                    _ = fs::remove_dir(&child);
                } else {
                    files::remove(&child).in_state(&child)?;
                }
            }
        }
        Ok(())
    }
}
