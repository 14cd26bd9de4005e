//! Resolves a merge's conflicts by the policy's `[resolve]` tables.
//!
//! That takes two steps, since a rebase is many merges. `keep = "both"` applies to each of them. A command runs
//! once, on the tree that the last one gives.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bstr::{BStr, BString, ByteSlice};

use super::resolutions::{Resolutions, ResolveTables};
use crate::Result;
use crate::config::{FILE_NAME, ResolveTable};
use crate::git::{MergeTree, Scratch, Unmerged};
use crate::model::{
    Candidate, CommitId, Conflict, Entry, Mode, PendingResolution, Resolution, Resolved, TreeId,
    key, usual_table,
};
use crate::text::first_few;

/// How one merger resolves conflicts.
#[derive(Clone, Copy)]
pub struct Resolving<'a> {
    pub(super) resolutions: &'a Resolutions,
    pub(super) commands: Commands<'a>,
}

/// What a merge does about a conflict that it takes a command to resolve.
#[derive(Clone, Copy)]
pub(super) enum Commands<'a> {
    /// The conflict stays.
    NotRun,
    /// It counts as resolved, with the change's own copy of the file. That tree is good only for estimates.
    Assumed,
    /// It is resolved if the command has run before. Otherwise the conflict says which run it waits for.
    Stored,
    Run(&'a dyn RunsCommands),
}

/// Something that can run the command of a table.
pub(super) trait RunsCommands: Sync {
    /// Afterwards its outcome is known. The last change of `candidate` is the one that conflicts.
    fn run(&self, pending: &PendingResolution, candidate: &Candidate) -> Result<()>;
}

/// The conflicts of one change that the tables cover.
#[derive(Default)]
pub(super) struct Covered {
    /// The files in which the lines of both sides have been kept.
    kept: BTreeSet<String>,
    /// The files that a command is to write, and git's words about them.
    left: BTreeSet<String>,
    reasons: Vec<String>,
}

impl Resolving<'_> {
    /// Takes in one merge. Unless its conflict stays, this returns its tree, with our copy of each file that is
    /// left to a command.
    pub(super) fn cover(
        &self,
        merge_tree: MergeTree<'_>,
        mut conflict: Conflict,
        unmerged: Option<Unmerged>,
        covered: &mut Covered,
    ) -> Result<Result<TreeId, Conflict>> {
        let tables = self.resolutions.tables();
        conflict.advice = advice_on(&conflict.paths, &tables);
        let is_covered = |it: &Unmerged| it.files.iter().all(|it| tables.resolve(it.path.as_ref()));
        let Some(Unmerged { tree, files }) = unmerged.filter(is_covered) else {
            return Ok(Err(conflict));
        };

        let mut edits = Vec::new();
        for file in &files {
            let path = file.path.to_string();
            if tables.have_command_for(file.path.as_ref()) {
                edits.push((file.path.as_bstr(), Some(file.ours)));
                covered.left.insert(path);
            } else if let Some(entry) = merge_tree.keep_both(file, tree)? {
                edits.push((file.path.as_bstr(), Some(entry)));
                covered.kept.insert(path);
            } else {
                conflict.advice.push(format!(
                    "`keep = \"both\"` does not apply to {path}, where a side does more than add lines"
                ));
                return Ok(Err(conflict));
            }
        }
        covered.reasons.push(conflict.reason);
        merge_tree.scratch.edit(Some(tree), edits).map(Ok)
    }

    /// Has the commands write their files in `tree`, which `head` gives on top of the tree `before`.
    pub(super) fn finish(
        &self,
        scratch: &Scratch,
        before: TreeId,
        head: CommitId,
        mut tree: TreeId,
        Covered { kept, left, reasons }: &Covered,
    ) -> Result<Result<(TreeId, Resolved), Conflict>> {
        let mut resolved =
            Resolved { paths: kept.union(left).cloned().collect(), ..Resolved::default() };
        if left.is_empty() {
            return Ok(Ok((tree, resolved)));
        }
        let tables = self.resolutions.tables();
        let mut conflict = Conflict::new(Vec::from_iter(left.iter().cloned()), reasons.join("\n"));
        let names: BTreeSet<&String> =
            left.iter().filter_map(|path| Some(tables.covering(path.as_str().into())?.0)).collect();
        let is_written =
            |path: &BStr| tables.covering(path).is_some_and(|(name, _)| names.contains(name));

        let mut edits = scratch.delta(tree, before)?;
        edits.files.retain(|path, _| is_written(path.as_ref()));
        tree = scratch.edit(Some(tree), edits.edits())?;
        resolved.paths.extend(edits.files.keys().map(ToString::to_string));
        if tree == before {
            conflict.advice.push(format!(
                "it edits nothing but {}, so to write that anew would undo it",
                first_few(&conflict.paths)
            ));
            return Ok(Err(conflict));
        }

        conflict.resolvable_by = Some(tables.digest.clone());
        match self.commands {
            Commands::NotRun => return Ok(Err(conflict)),
            Commands::Assumed => {
                let mut own = scratch.delta(tree, scratch.tip(head)?.tree)?;
                own.files.retain(|path, _| resolved.paths.contains(&path.to_string()));
                own.files.retain(|path, _| is_written(path.as_ref()));
                tree = scratch.edit(Some(tree), own.edits())?;
                resolved.assumed = conflict.resolvable_by;
            }
            Commands::Stored | Commands::Run(_) => {
                conflict.is_provisional = true;
                for (name, table) in tables.by_name.iter().filter(|(name, _)| names.contains(name))
                {
                    let json = serde_json::to_vec(table).expect("a table is plain data");
                    let key = key().with(json).with(tree).finish();
                    let resolution = match self.resolutions.outcome(&key) {
                        Some(Ok(resolution)) => resolution,
                        Some(Err(failure)) => {
                            conflict.resolver = Some(Box::new(failure));
                            return Ok(Err(conflict));
                        }
                        None => {
                            let table = name.clone();
                            conflict.pending =
                                Some(Box::new(PendingResolution { table, key, tree }));
                            return Ok(Err(conflict));
                        }
                    };
                    let Some(written) = apply(&resolution, table, tree, scratch)? else {
                        conflict
                            .advice
                            .push(format!("what `resolve.{name}` wrote is not fit to use"));
                        return Ok(Err(conflict));
                    };
                    tree = written;
                    resolved.paths.extend(resolution.files.keys().cloned());
                    resolved.written.push(resolution);
                }
            }
        }
        resolved.paths.sort();
        resolved.paths.dedup();
        Ok(Ok((tree, resolved)))
    }
}

/// Writes the files of `resolution` into `tree`. It may come from a saved report, so this returns `None` unless it
/// keeps to the table's paths.
fn apply(
    resolution: &Arc<Resolution>,
    table: &ResolveTable,
    tree: TreeId,
    scratch: &Scratch,
) -> Result<Option<TreeId>> {
    let mut edits: Vec<(BString, Option<Entry>)> = Vec::new();
    for (path, content) in &resolution.files {
        let old = scratch.entry_at(tree, path.as_str().into())?;
        let is_odd =
            |part: &str| matches!(part, "" | "." | "..") || part.eq_ignore_ascii_case(".git");
        if !table.paths.contains(path.as_str().into())
            || path.split('/').any(is_odd)
            || old.is_some_and(|entry| !entry.is_regular())
        {
            return Ok(None);
        }
        let mut entry = None;
        if let Some(content) = content {
            let Ok(content) = STANDARD.decode(content) else { return Ok(None) };
            let mode = old.map_or(Mode::File, |entry| entry.mode);
            entry = Some(Entry { mode, id: scratch.write_blob(&content)? });
        }
        edits.push((path.as_str().into(), entry));
    }
    let written = scratch.edit(Some(tree), edits.iter().map(|(path, it)| (path.as_bstr(), *it)))?;
    // A path below a file would have put a folder in that file's place.
    let edited = scratch.delta(tree, written)?.files;
    Ok(edited.keys().all(|path| table.paths.contains(path.as_ref())).then_some(written))
}

/// Says which of the `paths` in conflict a table could resolve, and why none does.
fn advice_on(paths: &[String], tables: &ResolveTables) -> Vec<String> {
    let mut advice = Vec::new();
    for path in paths {
        match tables.covering(path.as_str().into()) {
            Some((name, _)) if tables.are_off => advice.push(format!(
                "`resolve.{name}` does not apply with `land = \"forge\"`, since the forge cannot make such a tree"
            )),
            None if !tables.are_off => advice.extend(usual_table(path).map(|table| {
                format!("to have such conflicts resolved, add to {FILE_NAME}: {table}")
            })),
            _ => {}
        }
    }
    advice
}
