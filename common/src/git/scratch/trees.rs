//! Reads, compares, edits and merges trees in process.
//!
//! It parses and writes the objects itself. git2 takes several times as long over a wide folder, and its
//! builder looks up each entry's object and refuses names that git accepts.

use std::collections::BTreeMap;
use std::io::Write;

use bstr::{BStr, BString, ByteSlice};
use git2::{ObjectType, Oid};

use super::Scratch;
use crate::model::{Delta, Entry, FileChange, Mode, ObjectId, TreeId, join};
use crate::{Error, Result};

/// This is deeper than any checkout could be, and far short of overflowing our stack.
const MAX_DEPTH: usize = 512;

/// One level of a tree, by name.
type TreeLevel<Name> = BTreeMap<Name, Entry>;

/// The content of a tree object. Each entry is a mode in octal, a space, a name, a NUL and a raw id.
pub(super) struct TreeObject(Vec<u8>);

impl Scratch {
    /// `None` stands for the empty tree.
    pub fn entries(&self, tree: Option<TreeId>) -> Result<TreeLevel<BString>> {
        let object = self.tree_object(tree)?;
        Ok(object.entries()?.into_iter().map(|(name, entry)| (name.into(), entry)).collect())
    }

    pub(super) fn tree_object(&self, tree: Option<TreeId>) -> Result<TreeObject> {
        tree.map_or(Ok(Vec::new()), |id| self.read(ObjectType::Tree, id.0)).map(TreeObject)
    }

    pub fn entry_at(&self, tree: TreeId, path: &BStr) -> Result<Option<Entry>> {
        let mut entry = Some(Entry { mode: Mode::Directory, id: tree.into() });
        for name in path.split_str("/") {
            let object = self.tree_object(entry.and_then(Entry::as_tree))?;
            entry = object.entries()?.into_iter().rfind(|it| it.0 == name).map(|it| it.1);
        }
        Ok(entry)
    }

    /// Maps the path of every file in the tree to its entry.
    pub fn files(&self, tree: TreeId) -> Result<BTreeMap<BString, Entry>> {
        let mut delta = Delta::default();
        self.compare(b"", None, Some(tree), &mut delta)?;
        Ok(delta.files.into_iter().filter_map(|(path, change)| Some((path, change.new?))).collect())
    }

    /// Compares two trees. Unlike git2's diff it skips equal subtrees, so a small change is cheap.
    pub fn delta(&self, old: TreeId, new: TreeId) -> Result<Delta> {
        let mut delta = Delta::default();
        self.compare(b"", Some(old), Some(new), &mut delta)?;
        Ok(delta)
    }

    fn compare(
        &self,
        directory: &[u8],
        old: Option<TreeId>,
        new: Option<TreeId>,
        delta: &mut Delta,
    ) -> Result<()> {
        if old == new {
            return Ok(());
        }
        within_depth(directory)?;
        if new.is_none() {
            delta.removed_directories.insert(directory.into());
        }
        let old = self.tree_object(old)?;
        let new = self.tree_object(new)?;
        let [old, new] = differing_entries(&old, &new)?;
        for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
            let sides = [old.get(name).copied(), new.get(name).copied()];
            if sides[0] != sides[1] {
                let path = join(directory, name);
                let [old, new] = sides.map(|side| side.and_then(Entry::as_tree));
                self.compare(&path, old, new, delta)?;
                let [old, new] =
                    sides.map(|side| side.filter(|entry| entry.mode != Mode::Directory));
                if old != new {
                    delta.files.insert(path, FileChange { old, new });
                }
            }
        }
        Ok(())
    }

    /// Writes `tree` with each path set to its entry, or removed. `None` stands for the empty tree.
    pub fn edit<'p>(
        &self,
        tree: Option<TreeId>,
        edits: impl IntoIterator<Item = (&'p BStr, Option<Entry>)>,
    ) -> Result<TreeId> {
        self.write_tree(self.edited(tree, edits.into_iter().collect())?)
    }

    fn edited(
        &self,
        tree: Option<TreeId>,
        edits: Vec<(&BStr, Option<Entry>)>,
    ) -> Result<TreeLevel<BString>> {
        let mut entries = self.entries(tree)?;
        let mut below: BTreeMap<&BStr, Vec<(&BStr, Option<Entry>)>> = BTreeMap::new();
        let mut here = Vec::new();
        for (path, entry) in edits {
            match path.split_once_str("/") {
                Some((name, rest)) => {
                    below.entry(name.into()).or_default().push((rest.into(), entry))
                }
                None => here.push((path, entry)),
            }
        }
        // In this order a file can take a directory's place, and a directory a file's.
        for (name, _) in here.iter().filter(|(_, entry)| entry.is_none()) {
            entries.remove(*name);
        }
        for (name, edits) in below {
            let subtree = entries.get(name).and_then(|entry| entry.as_tree());
            let inner = self.edited(subtree, edits)?;
            if !inner.is_empty() {
                let id = self.write_tree(inner)?.into();
                entries.insert(name.into(), Entry { mode: Mode::Directory, id });
            } else if subtree.is_some() {
                entries.remove(name);
            }
        }
        entries.extend(here.into_iter().filter_map(|(name, entry)| Some((name.into(), entry?))));
        Ok(entries)
    }

    /// Merges two trees if no path is changed on both sides, and neither side removes a folder that the
    /// other changes. Then no rename and no attribute can matter, and git would give the same tree.
    pub fn merge_if_disjoint(&self, [base, ours, theirs]: [TreeId; 3]) -> Result<Option<TreeId>> {
        self.merge_folder([base, ours, theirs], 0)
    }

    fn merge_folder(&self, trees: [TreeId; 3], depth: usize) -> Result<Option<TreeId>> {
        let [base, ours, theirs] = trees.map(|tree| self.tree_object(Some(tree)));
        let base = base?;
        let ours = ours?;
        let theirs = theirs?;
        let [base, theirs] = differing_entries(&base, &theirs)?;
        let mut ours = TreeLevel::from_iter(ours.entries()?);
        for name in base.keys().chain(theirs.keys().filter(|name| !base.contains_key(*name))) {
            let sides = [base.get(name), ours.get(name), theirs.get(name)].map(|it| it.copied());
            let merged = match (sides, sides.map(|side| side?.as_tree())) {
                ([base, _, theirs], _) if base == theirs => continue,
                ([base, ours, theirs], _) if base == ours => theirs,
                (_, [Some(base), Some(ours), Some(theirs)]) if depth < MAX_DEPTH => {
                    let inner = self.merge_folder([base, ours, theirs], depth + 1)?;
                    let Some(inner) = inner else { return Ok(None) };
                    Some(Entry { mode: Mode::Directory, id: inner.into() })
                }
                _ => return Ok(None),
            };
            match merged {
                Some(entry) => ours.insert(name, entry),
                None => ours.remove(name),
            };
        }
        // git may take a folder that the two sides empty between them to have been renamed.
        if ours.is_empty() && depth > 0 {
            return Ok(None);
        }
        self.write_tree(ours).map(Some)
    }

    pub fn write_tree(&self, entries: TreeLevel<impl AsRef<[u8]>>) -> Result<TreeId> {
        let mut entries: Vec<(&[u8], &Entry)> =
            entries.iter().map(|(name, entry)| (name.as_ref(), entry)).collect();
        entries.sort_by(|one, other| sort_key(*one).cmp(sort_key(*other)));
        let mut content = Vec::new();
        for (name, entry) in entries {
            write!(content, "{:o} ", entry.mode as u32).map_err(Error::scratch)?;
            for part in [name, b"\0", entry.id.as_ref()] {
                content.extend_from_slice(part);
            }
        }
        Ok(TreeId(self.write(ObjectType::Tree, &content)?))
    }
}

impl TreeObject {
    pub(super) fn entries(&self) -> Result<Vec<(&BStr, Entry)>> {
        let mut rest = self.0.as_slice();
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let entry = take_entry(&mut rest);
            entries.push(entry.ok_or_else(|| Error::scratch("a tree object is malformed"))?);
        }
        Ok(entries)
    }
}

fn take_entry<'a>(rest: &mut &'a [u8]) -> Option<(&'a BStr, Entry)> {
    let (header, after) = rest.split_at(rest.find_byte(0)?);
    let (mode, name) = header.split_at(header.iter().position(|&byte| byte == b' ')?);
    let (id, after) = after[1..].split_first_chunk::<20>()?;
    // Old tools wrote other modes than today's five, and git reads them like this.
    let mode = u32::from_str_radix(mode.to_str().ok()?, 8).ok()?;
    let mode = match mode & 0o170000 {
        0o100000 if mode & 0o100 != 0 => Mode::Executable,
        0o100000 => Mode::File,
        0o120000 => Mode::Symlink,
        0o040000 => Mode::Directory,
        _ => Mode::Submodule,
    };
    *rest = after;
    let entry = Entry { mode, id: ObjectId(Oid::from_bytes(id).ok()?) };
    (name.len() > 1).then(|| (name[1..].into(), entry))
}

/// Lists two trees, without the entries that they both start or end with. In a wide folder with one
/// change, that is nearly all.
pub(super) fn differing_entries<'a>(
    old: &'a TreeObject,
    new: &'a TreeObject,
) -> Result<[TreeLevel<&'a BStr>; 2]> {
    let old = old.entries()?;
    let new = new.entries()?;
    let start = old.iter().zip(&new).take_while(|(one, other)| one == other).count();
    let from_end = old[start..].iter().rev().zip(new[start..].iter().rev());
    let end = from_end.take_while(|(one, other)| one == other).count();
    Ok([old, new].map(|entries| entries[start..entries.len() - end].iter().copied().collect()))
}

pub fn within_depth(directory: &[u8]) -> Result<()> {
    if directory.find_iter("/").count() < MAX_DEPTH {
        return Ok(());
    }
    Err(Error::limit(
        format!("a tree nests folders more than {MAX_DEPTH} deep"),
        "leave out the change that adds them",
    ))
}

/// git sorts a directory as if its name ended in a slash.
fn sort_key<'a>((name, entry): (&'a [u8], &Entry)) -> impl Iterator<Item = &'a u8> + use<'a> {
    name.iter().chain((entry.mode == Mode::Directory).then_some(&b'/'))
}
