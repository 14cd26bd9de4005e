//! Resolves a merge's conflicts by the policy's `[resolve]` tables.
//!
//! That takes two steps, since a rebase is many merges. `keep = "both"` applies to each of them. A command runs
//! once, on the tree that the last one gives.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bstr::{BStr, BString, ByteSlice};

use super::own_edits::OwnEdits;
use super::resolutions::{Resolutions, ResolveTables};
use crate::Result;
use crate::config::{FILE_NAME, ResolveTable};
use crate::git::{MergeJob, MergeTree, Scratch, Unmerged};
use crate::model::{
    Candidate, CheckResult, Conflict, Entry, Measurement, Mode, PendingResolution, Resolution,
    Resolved, TreeId, key, usual_table,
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

/// What the commands have made of a merged tree.
enum Written {
    Tree(TreeId),
    NotYet(PendingResolution),
    Failed(Box<CheckResult>),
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
        // A table could do nothing about a file that one side has deleted, or the like.
        let Some(Unmerged { tree, files }) = unmerged else { return Ok(Err(conflict)) };
        conflict.advice = advice_on(&conflict.paths, &tables);
        if !files.iter().all(|file| tables.cover(file.path.as_ref())) {
            return Ok(Err(conflict));
        }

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
                    "`keep = \"both\"` does not apply to {path}, where a side or one of its commits does more than add whole lines"
                ));
                return Ok(Err(conflict));
            }
        }
        covered.reasons.push(conflict.reason);
        merge_tree.scratch.edit(Some(tree), edits).map(Ok)
    }

    /// Completes `tree`, which `job` has given, and sees that nothing of the change is lost.
    pub(super) fn finish(
        &self,
        scratch: &Scratch,
        job: &MergeJob,
        mut tree: TreeId,
        covered: &Covered,
    ) -> Result<Result<(TreeId, Resolved), Conflict>> {
        let paths: Vec<String> = covered.kept.union(&covered.left).cloned().collect();
        if paths.is_empty() {
            return Ok(Ok((tree, Resolved::default())));
        }
        let own = OwnEdits::of(scratch, job)?;
        for path in &covered.kept {
            let Some(own) = &own else { break };
            if let Some(line) = own.withdrawn_line_in(tree, path)? {
                let cause =
                    format!("to keep both would bring back `{:.80}` in {path}", line.to_string());
                return Ok(Err(Conflict { advice: vec![cause], ..covered.conflict_in(paths) }));
            }
        }
        let mut resolved = Resolved { paths, ..Resolved::default() };
        if covered.left.is_empty() {
            return Ok(Ok((tree, resolved)));
        }

        // A later commit of a rebase may have edited them without a conflict.
        tree = covered.with_copies_from(job.ours.tree, tree, scratch)?;
        let conflict = covered.conflict_in(Vec::from_iter(covered.left.iter().cloned()));
        if tree == job.ours.tree {
            let paths = first_few(&conflict.paths);
            let cause =
                format!("it edits nothing but {paths}, so to write that anew would undo it");
            return Ok(Err(Conflict { advice: vec![cause], ..conflict }));
        }
        let digest = Some(self.resolutions.tables().digest.clone());
        let mut conflict = Conflict { resolvable_by: digest.clone(), ..conflict };
        match self.commands {
            Commands::NotRun => return Ok(Err(conflict)),
            Commands::Assumed => {
                let tree =
                    covered.with_copies_from(scratch.tip(job.theirs)?.tree, tree, scratch)?;
                return Ok(Ok((tree, Resolved { assumed: digest, ..resolved })));
            }
            Commands::Stored | Commands::Run(_) => {}
        }

        conflict.is_provisional = true;
        match self.apply_commands(scratch, tree, covered, own.as_ref(), &mut resolved)? {
            Written::Tree(tree) => return Ok(Ok((tree, resolved))),
            Written::NotYet(pending) => conflict.pending = Some(Box::new(pending)),
            Written::Failed(failure) => conflict.resolver = Some(failure),
        }
        Ok(Err(conflict))
    }

    /// Puts in `tree` what each table's command has written for the files that are left to it.
    fn apply_commands(
        &self,
        scratch: &Scratch,
        mut tree: TreeId,
        covered: &Covered,
        own: Option<&OwnEdits<'_>>,
        resolved: &mut Resolved,
    ) -> Result<Written> {
        let tables = self.resolutions.tables();
        for (name, table) in &tables.by_name {
            let is_its_own = |path: &&String| {
                tables.covering(path.as_str().into()).is_some_and(|it| it.0 == name)
            };
            let paths: Vec<&String> = covered.left.iter().filter(is_its_own).collect();
            if paths.is_empty() {
                continue;
            }
            let json = serde_json::to_vec(table).expect("a table is plain data");
            let key = key().with(json).with(tree).finish();
            let resolution = match self.resolutions.outcome(&key) {
                Some(Ok(resolution)) => resolution,
                Some(Err(failure)) => return Ok(Written::Failed(Box::new(failure))),
                None => {
                    return Ok(Written::NotYet(PendingResolution {
                        table: name.clone(),
                        key,
                        tree,
                    }));
                }
            };
            let failed = |reason: String| {
                let name = ResolveTable::check_name(name);
                Ok(Written::Failed(Box::new(CheckResult::new(
                    &name,
                    Measurement::Fail { reason },
                    None,
                ))))
            };
            match apply(&resolution, table, tree, scratch)? {
                Some(written) => tree = written,
                None => {
                    return failed("what is on record for it is outside its `paths`".to_owned());
                }
            }
            for path in paths {
                if let Some(own) = own
                    && let Some(line) = own.removed_line_in(tree, path)?
                {
                    let line = line.trim().to_str_lossy();
                    return failed(format!(
                        "it would undo the change's own edit of `{line:.80}` in {path}"
                    ));
                }
            }
            resolved.paths.extend(resolution.files.keys().cloned());
            resolved.written.push(resolution);
        }
        resolved.paths.sort();
        resolved.paths.dedup();
        Ok(Written::Tree(tree))
    }
}

impl Covered {
    fn conflict_in(&self, paths: Vec<String>) -> Conflict {
        Conflict::new(paths, self.reasons.join("\n"))
    }

    /// Gives `tree` the copy that `source` has of each file that is left to a command.
    fn with_copies_from(&self, source: TreeId, tree: TreeId, scratch: &Scratch) -> Result<TreeId> {
        let mut edits = Vec::new();
        for path in self.left.iter().map(BStr::new) {
            // A file that the other side has moved is not there, and keeps the copy that git has chosen.
            if let Some(entry) = scratch.entry_at(source, path)?.filter(|entry| entry.is_regular())
            {
                edits.push((path, Some(entry)));
            }
        }
        scratch.edit(Some(tree), edits)
    }
}

/// Writes the files of `resolution` into `tree`. It may come from a saved report, so this returns `None` unless it
/// keeps to the table's paths.
fn apply(
    resolution: &Resolution,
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
