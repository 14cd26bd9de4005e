//! Finds the entries of a tree that alter how it is merged or checked out: `.gitattributes` files,
//! symbolic links and submodules.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::{BStr, BString, ByteSlice};

use super::Scratch;
use super::trees::within_depth;
use crate::Result;
use crate::error::InState;
use crate::model::{Entry, Links, Mode, ObjectId, TreeId, join, key};

/// The path and blob id of each `.gitattributes` file in a tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attributes(Vec<(BString, ObjectId)>);

impl Scratch {
    /// Tells whether the attributes of both trees have `paths` checked out in the same way.
    pub fn same_conversions(
        &self,
        trees: [TreeId; 2],
        paths: &BTreeSet<&BStr>,
        workspace: &Path,
    ) -> Result<bool> {
        const CONVERSIONS: &[&str] =
            &["text", "eol", "crlf", "ident", "filter", "working-tree-encoding"];
        let [one, other] = trees
            .map(|tree| self.attributes(tree)?.values_for(paths, CONVERSIONS, self, workspace));
        Ok(one? == other?)
    }

    pub fn attributes(&self, tree: TreeId) -> Result<Attributes> {
        // git ignores an attributes file that is a symbolic link.
        let files = self.special_entries(tree)?.into_iter().filter(|(_, entry)| entry.is_regular());
        Ok(Attributes(files.map(|(path, entry)| (path, entry.id)).collect()))
    }

    pub fn links(&self, tree: TreeId) -> Result<Links> {
        let links =
            self.special_entries(tree)?.into_iter().filter(|(_, it)| it.mode == Mode::Symlink);
        let read = |(path, link): (BString, Entry)| Ok((path, self.blob(link.id)?.into()));
        links.map(read).collect::<Result<_>>().map(Links)
    }

    /// Lists the tree's `.gitattributes` files, symbolic links and submodules, with their paths.
    pub fn special_entries(&self, tree: TreeId) -> Result<Vec<(BString, Entry)>> {
        self.special_entries_below(b"", tree)
    }

    fn special_entries_below(
        &self,
        directory: &[u8],
        tree: TreeId,
    ) -> Result<Vec<(BString, Entry)>> {
        // Landing trees share nearly all their subtrees, so each is searched once.
        self.special_entries.get(tree, || {
            within_depth(directory)?;
            let mut found = Vec::new();
            for (name, entry) in
                self.entries(Some(tree))?.into_iter().filter(|it| is_safe_name(&it.0))
            {
                if let Some(subtree) = entry.as_tree() {
                    let below = self.special_entries_below(&join(directory, &name), subtree)?;
                    found.extend(below.into_iter().map(|(path, it)| (join(&name, &path), it)));
                } else if !entry.is_regular() || name == ".gitattributes" {
                    found.push((name, entry));
                }
            }
            Ok(found)
        })
    }
}

impl Attributes {
    pub fn digest(&self) -> String {
        key().with_all(self.0.iter().flat_map(|(path, id)| [path.as_slice(), id.as_ref()])).finish()
    }

    pub fn use_lfs(&self, scratch: &Scratch) -> Result<bool> {
        self.mention("filter=lfs", scratch)
    }

    pub fn mention(&self, text: &str, scratch: &Scratch) -> Result<bool> {
        for (_, id) in &self.0 {
            if scratch.blob(*id)?.contains_str(text) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the path, attribute and value for each of `names` that is set on one of `paths`.
    pub fn values_for(
        &self,
        paths: &BTreeSet<&BStr>,
        names: &[&str],
        scratch: &Scratch,
        workspace: &Path,
    ) -> Result<Vec<[BString; 3]>> {
        if paths.is_empty() || self.0.is_empty() {
            return Ok(Vec::new());
        }
        let git = scratch.git().in_work_tree(&self.work_tree(scratch, workspace)?);
        let git = git.args(["check-attr", "--stdin", "-z"]).args(names);
        let paths = paths.iter().map(|path| [b"./", &***path].concat());
        let listing = git.input_fields(paths).output()?;
        let fields: Vec<&[u8]> = listing.split_str("\0").collect();
        let given = fields.as_chunks().0.iter().filter(|[_, _, value]| *value != b"unspecified");
        let rows = given
            .map(|[path, name, value]| [path.strip_prefix(b"./").unwrap_or(path), name, value]);
        Ok(rows.map(|row| row.map(BString::from)).collect())
    }

    /// Returns a folder that holds just these files. It is shared, since git only reads it.
    pub fn work_tree(&self, scratch: &Scratch, workspace: &Path) -> Result<PathBuf> {
        let folder = workspace.join(self.digest());
        if folder.exists() {
            return Ok(folder);
        }
        let temporary = tempfile::tempdir_in(workspace).in_state(workspace)?;
        for (path, id) in &self.0 {
            let file = temporary.path().join(OsStr::from_bytes(path));
            fs::create_dir_all(file.parent().unwrap_or(temporary.path())).in_state(&file)?;
            fs::write(&file, scratch.blob(*id)?).in_state(&file)?;
        }
        // Another thread may get there first. Were its folder empty, ours would replace it under a
        // git that is working in it.
        fs::write(temporary.path().join(".in-use"), "").in_state(temporary.path())?;
        match fs::rename(&temporary, &folder) {
            Err(error) if !folder.exists() => Err(error).in_state(&folder),
            _ => Ok(folder),
        }
    }
}

/// A crafted tree can hold names that would lead out of its folder.
fn is_safe_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..")
        && !name.eq_ignore_ascii_case(b".git")
        && !name.contains(&b'/')
}
