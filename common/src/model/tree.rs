//! Entries of trees, and what differs between two trees.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BStr, BString, ByteSlice};

use super::ids::{ObjectId, TreeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    File = 0o100644,
    Executable = 0o100755,
    Symlink = 0o120000,
    Submodule = 0o160000,
    Directory = 0o040000,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entry {
    pub mode: Mode,
    pub id: ObjectId,
}

impl Entry {
    pub fn is_regular(self) -> bool {
        matches!(self.mode, Mode::File | Mode::Executable)
    }

    pub fn as_tree(self) -> Option<TreeId> {
        (self.mode == Mode::Directory).then_some(TreeId(self.id.0))
    }
}

/// Everything but a directory counts as a file here. At most one side is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileChange {
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

/// A diff without rename detection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delta {
    pub files: BTreeMap<BString, FileChange>,
    /// Directories that the old tree has and the new one has not, nested ones included.
    pub removed_directories: BTreeSet<BString>,
}

/// `a` and `a/b` for `a/b/c`.
pub fn parent_directories(path: &BStr) -> impl DoubleEndedIterator<Item = &BStr> {
    path.iter().enumerate().filter(|(_, byte)| **byte == b'/').map(|(end, _)| &path[..end])
}

pub fn file_name(path: &BStr) -> &BStr {
    path.rsplit_str("/").next().unwrap_or_default().as_bstr()
}

pub fn join(directory: &[u8], name: &[u8]) -> BString {
    if directory.is_empty() { name.into() } else { [directory, b"/", name].concat().into() }
}

pub fn is_attributes_file(path: &BStr) -> bool {
    file_name(path) == ".gitattributes"
}
