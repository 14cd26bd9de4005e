//! Entries of trees, and what differs between two trees.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BStr, BString, ByteSlice, ByteVec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::{ObjectId, TreeId};
use crate::text::count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Mode {
    File = 0o100644,
    Executable = 0o100755,
    Symlink = 0o120000,
    Submodule = 0o160000,
    Directory = 0o040000,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

/// Everything but a directory counts as a file here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

/// A diff without rename detection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "EscapedDelta", from = "EscapedDelta")]
pub struct Delta {
    pub files: BTreeMap<BString, FileChange>,
    /// Directories that the old tree has and the new one has not, nested ones included.
    pub removed_directories: BTreeSet<BString>,
}

impl Delta {
    /// Adds what came after. A path that is back as it was stays listed.
    pub fn extend(&mut self, later: Self) {
        for (path, change) in later.files {
            self.files.entry(path).or_insert(change).new = change.new;
        }
        self.removed_directories.extend(later.removed_directories);
    }

    /// The edits that turn the old tree into the new.
    pub fn edits(&self) -> impl Iterator<Item = (&BStr, Option<Entry>)> {
        self.files.iter().map(|(path, change)| (path.as_bstr(), change.new))
    }
}

/// One file of a diff, with its line counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileStat {
    pub path: String,
    /// The letter that `git diff --name-status` shows.
    pub status: char,
    /// The old path of a renamed file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The number of lines, or `null` for a binary file.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}

/// The size of a diff, as in `2 files, +10 -3`.
pub fn diff_size(files: &[FileStat]) -> String {
    if files.is_empty() {
        return "nothing".to_owned();
    }
    let added: u64 = files.iter().filter_map(|file| file.added).sum();
    let removed: u64 = files.iter().filter_map(|file| file.removed).sum();
    format!("{}, +{added} -{removed}", count(files.len(), "file", "files"))
}

/// One file of a diff, as in `M src/lib.rs  +10 -3`.
pub fn diff_line(file: &FileStat) -> String {
    let from = file.from.as_ref().map(|from| format!("{from} => ")).unwrap_or_default();
    let counts = file.added.zip(file.removed);
    let counts = counts.map_or("binary".into(), |(added, removed)| format!("+{added} -{removed}"));
    format!("{} {from}{}  {counts}", file.status, file.path)
}

/// JSON has no bytes, and a path need not be UTF-8.
#[derive(Serialize, Deserialize)]
struct EscapedDelta(BTreeMap<String, FileChange>, Vec<String>);

impl From<Delta> for EscapedDelta {
    fn from(delta: Delta) -> Self {
        let escape = |path: BString| path.escape_bytes().to_string();
        let files = delta.files.into_iter().map(|(path, change)| (escape(path), change));
        Self(files.collect(), delta.removed_directories.into_iter().map(escape).collect())
    }
}

impl From<EscapedDelta> for Delta {
    fn from(EscapedDelta(files, directories): EscapedDelta) -> Self {
        let unescape = |path: String| BString::from(Vec::unescape_bytes(path));
        Self {
            files: files.into_iter().map(|(path, change)| (unescape(path), change)).collect(),
            removed_directories: directories.into_iter().map(unescape).collect(),
        }
    }
}

/// `a` and `a/b` for `a/b/c`.
pub fn parent_directories(path: &BStr) -> impl DoubleEndedIterator<Item = &BStr> {
    path.iter().enumerate().filter(|(_, byte)| **byte == b'/').map(|(end, _)| &path[..end])
}

pub fn file_name(path: &BStr) -> &BStr {
    path.rsplit_str("/").next().unwrap_or_default().as_bstr()
}

pub fn join(directory: &[u8], name: &[u8]) -> BString {
    let slash: &[u8] = if directory.is_empty() || name.is_empty() { b"" } else { b"/" };
    [directory, slash, name].concat().into()
}

pub fn is_attributes_file(path: &BStr) -> bool {
    file_name(path) == ".gitattributes"
}
