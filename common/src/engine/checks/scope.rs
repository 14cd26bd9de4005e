//! Works out which files of a tree matter to a check: for `paths`, for `trusted`, and for the list
//! in `LANDGATE_CHANGED`. Each must allow for symbolic links, submodules and attributes.

use std::collections::BTreeMap;
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};

use crate::config::{Check, CheckTable, LocalCheck};
use crate::events::Note;
use crate::git::{Scratch, within_depth};
use crate::model::{
    Delta, Entry, FileChange, LinkedPaths, Mode, PathSet, TreeId, is_attributes_file,
    is_ci_definition, join,
};
use crate::{Observer, Result};

const SUBMODULE_LIST: &str = ".gitmodules";

/// What a check with `paths` depends on.
pub(super) struct Scope<'a> {
    pub check: &'a str,
    paths: &'a PathSet,
    trusted: &'a PathSet,
    /// The check runs on a CI, whose own definition then counts too.
    is_on_ci: bool,
}

impl<'a> Scope<'a> {
    pub fn of(check: &'a Check) -> Option<Self> {
        let is_on_ci = check.local().is_none();
        Some(Self {
            check: check.name(),
            paths: check.paths()?,
            trusted: check.trusted(),
            is_on_ci,
        })
    }

    pub fn of_local(check: &'a LocalCheck) -> Option<Self> {
        let CheckTable { paths, trusted, .. } = &check.table;
        check.is_scoped().then_some(Self { check: &check.name, paths, trusted, is_on_ci: false })
    }

    /// Whether one of the `edits` to `tree` is to a path that it holds, or may alter which paths those are.
    pub fn is_touched(&self, tree: TreeId, edits: &Delta, scratch: &Scratch) -> Result<bool> {
        let links = scratch.links(tree)?;
        let kept = [links.follow(self.paths), links.follow(self.trusted)];
        Ok(edits.files.iter().any(|(path, edit)| {
            [edit.old, edit.new].into_iter().flatten().any(|entry| !entry.is_regular())
                || is_attributes_file(path.as_ref())
                || path == SUBMODULE_LIST
                || kept.iter().any(|set| set.contains(path.as_ref()))
                || (self.is_on_ci && is_ci_definition(path.as_ref()))
        }))
    }
}

/// Whether `check` can tell the two trees apart. One without `paths` is taken to, whatever they are.
pub(in crate::engine) fn is_affected(
    check: &Check,
    [before, after]: [TreeId; 2],
    scratch: &Scratch,
    observer: &dyn Observer,
) -> Result<bool> {
    let Some(scope) = Scope::of(check) else { return Ok(true) };
    let part_of = |tree| visible_part(&scope, tree, scratch, observer);
    Ok(part_of(before)? != part_of(after)?)
}

/// Returns the part of `tree` that is in `scope`. A local check finds only that in its checkout, so its verdict
/// holds for every tree that has this same part.
pub(super) fn visible_part(
    scope: &Scope<'_>,
    tree: TreeId,
    scratch: &Scratch,
    observer: &dyn Observer,
) -> Result<TreeId> {
    let Scope { check, paths, trusted, is_on_ci } = *scope;
    let links = scratch.links(tree)?;
    let linked = links.follow(paths);
    let filter = Filter { scratch, kept: [&linked, &links.follow(trusted)], is_on_ci };
    let mut part = scratch.write_tree(filter.entries(b"", tree)?)?;
    if scratch.special_entries(part)?.iter().any(|(_, entry)| entry.mode == Mode::Submodule) {
        let list = BStr::new(SUBMODULE_LIST);
        part = scratch.edit(Some(part), [(list, scratch.entry_at(tree, list)?)])?;
    }

    // With a mistyped pattern, a linter would find no file, and so no fault.
    let files = scratch.files(part)?;
    let names = (files.iter())
        .filter(|(path, entry)| entry.mode != Mode::Symlink || paths.contains(path.as_ref()))
        .flat_map(|(path, _)| linked.aliases(path.as_ref()).chain([path.clone()]));
    if let [pattern, ..] = paths.unmatched(names)[..] {
        observer.note(Note::PathsUnmatched { check, pattern });
        return Ok(tree);
    }
    Ok(part)
}

/// A walk that keeps of a tree what one of two sets of paths holds.
struct Filter<'a> {
    scratch: &'a Scratch,
    kept: [&'a LinkedPaths<'a>; 2],
    /// The CI's definition is kept too.
    is_on_ci: bool,
}

impl Filter<'_> {
    /// Returns what is kept of `tree`, which lies at `directory`.
    fn entries(&self, directory: &[u8], tree: TreeId) -> Result<BTreeMap<BString, Entry>> {
        within_depth(directory)?;
        let all = self.scratch.entries(Some(tree))?;
        let mut kept = BTreeMap::new();
        for (name, entry) in &all {
            if let Some(entry) = self.entry(join(directory, name).as_ref(), *entry)? {
                kept.insert(name.clone(), entry);
            }
        }
        // Attributes decide how the files beside and below them are written.
        if !kept.is_empty() {
            kept.extend(all.into_iter().filter(|(name, _)| is_attributes_file(name.as_ref())));
        }
        Ok(kept)
    }

    fn entry(&self, path: &BStr, entry: Entry) -> Result<Option<Entry>> {
        let may_keep_below = || self.kept.iter().any(|set| set.may_contain_below(path));
        let Some(tree) = entry.as_tree() else {
            // A submodule is kept whole, if a pattern may reach into it.
            let is_kept = self.kept.iter().any(|set| set.contains(path))
                || (self.is_on_ci && is_ci_definition(path))
                || (entry.mode == Mode::Submodule && may_keep_below());
            return Ok(is_kept.then_some(entry));
        };
        if self.kept.iter().any(|set| set.contains_all_below(path)) {
            return Ok(Some(entry));
        } else if !may_keep_below() && !self.is_on_ci {
            return Ok(None);
        }
        let inner = self.entries(path, tree)?;
        if inner.is_empty() {
            return Ok(None);
        }
        Ok(Some(Entry { id: self.scratch.write_tree(inner)?.into(), ..entry }))
    }
}

/// Lists the paths that differ between `passed` and `tree`, one to a line. In any doubt it returns
/// `None`, and the check must do everything.
pub(super) fn changed_since(
    passed: TreeId,
    tree: TreeId,
    table: &CheckTable,
    scratch: &Scratch,
) -> Option<Vec<u8>> {
    let files = scratch.delta(passed, tree).ok()?.files;
    let links = scratch.links(tree).ok()?;
    let affects_other_paths = |(path, change): (&BString, &FileChange)| {
        [change.old, change.new].into_iter().flatten().any(|entry| !entry.is_regular())
            || !table.incremental.contains(path.as_ref())
            || is_attributes_file(path.as_ref())
            || links.lead_to(path.as_ref())
            || table.trusted.contains(path.as_ref())
    };
    // A line break would make two paths of one.
    let can_list = files.keys().all(|path| path.find_byteset("\n\r").is_none());
    (can_list && !files.is_empty() && !files.iter().any(affects_other_paths))
        .then(|| files.keys().flat_map(|path| path.iter().chain(b"\n")).copied().collect())
}

/// If `tree` edits `trusted` files of `base`, returns their paths and the tree with the base's copies
/// put back. `temporary` is a folder to work in.
pub(super) fn restore_trusted(
    trusted: &PathSet,
    base: TreeId,
    tree: TreeId,
    scratch: &Scratch,
    temporary: &Path,
) -> Result<Option<(Vec<String>, TreeId)>> {
    if trusted.is_empty() {
        return Ok(None);
    }
    let trusted = scratch.links(base)?.follow(trusted);
    let mut edited = scratch.delta(base, tree)?.files;
    // Attributes can alter a file as it is checked out, without any edit to it.
    let mut is_converted = false;
    if edited.keys().any(|path| is_attributes_file(path.as_ref())) {
        let files = scratch.files(base)?;
        let paths = files.keys().map(AsRef::as_ref).filter(|path| trusted.contains(path)).collect();
        is_converted = !scratch.same_conversions([base, tree], &paths, temporary)?;
    }
    edited.retain(|path, _| {
        trusted.contains(path.as_ref()) || (is_converted && is_attributes_file(path.as_ref()))
    });
    if edited.is_empty() {
        return Ok(None);
    }
    let originals = edited.iter().map(|(path, change)| (path.as_ref(), change.old));
    let restored = scratch.edit(Some(tree), originals)?;
    Ok(Some((edited.keys().map(ToString::to_string).collect(), restored)))
}
