//! Runs merges with `git merge-tree`, many to a process and on all cores.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::slice;

use bstr::{BStr, BString, ByteSlice};
use rayon::prelude::*;

use super::command::parse;
use super::merge_submodules::{MergedSubmodule, SubmoduleMerger};
use super::scratch::{Attributes, Commit, NewCommit, Scratch};
use crate::events::Note;
use crate::model::{CommitId, Conflict, Entry, MergedHeads, Mode, Tip, TreeId};
use crate::{Error, Result};

/// The two sides of one merge.
#[derive(Clone, Debug)]
pub struct MergeJob {
    pub ours: Tip,
    pub theirs: CommitId,
    /// With `None`, git finds the merge base.
    pub merge_base: Option<CommitId>,
    /// These commits of theirs count as ours too.
    pub merged: MergedHeads,
}

impl MergeJob {
    pub fn new(ours: Tip, theirs: CommitId) -> Self {
        Self { ours, theirs, merge_base: None, merged: MergedHeads::default() }
    }
}

/// The result of one merge.
#[derive(Clone, Debug, PartialEq)]
pub enum Merged {
    Clean(TreeId),
    /// It comes with its files if it is only about what they hold.
    Conflict(Conflict, Option<Unmerged>),
}

/// A merge that is complete but for the content of some regular files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unmerged {
    /// This has conflict markers in them.
    pub tree: TreeId,
    pub files: Vec<UnmergedFile>,
}

/// The versions of a file in conflict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnmergedFile {
    pub path: BString,
    /// There is none if both sides have added the file.
    pub original: Option<Entry>,
    pub ours: Entry,
    pub theirs: Entry,
}

/// A runner of `git merge-tree` in the scratch repository.
#[derive(Clone, Copy)]
pub struct MergeTree<'a> {
    pub scratch: &'a Scratch,
    /// If this is set, `.gitattributes` may choose how a file is merged.
    pub honour_attributes: bool,
    /// Temporary work trees go in this folder.
    pub temporary: &'a Path,
    /// Without this, a submodule that the two sides move to different commits is a conflict.
    pub submodules: Option<SubmoduleMerger<'a>>,
}

/// What `git merge-tree` says of one merge.
struct MergeTreeAnswer {
    is_clean: bool,
    /// Where a path is in conflict, this tree has markers or our side.
    tree: TreeId,
    /// Maps each path in conflict to its entries at the merge base, on our side and on theirs.
    unmerged: BTreeMap<BString, [Option<Entry>; 3]>,
    messages: Vec<ConflictMessage>,
}

/// One thing that git says about a conflict.
struct ConflictMessage {
    paths: Vec<BString>,
    text: String,
    /// The conflict is in what a file holds, and not in a rename, a mode or the like.
    is_about_content: bool,
}

impl MergeTree<'_> {
    /// Returns the results in the order of `jobs`. `done` is told the size of each finished batch.
    pub fn merge_all(&self, jobs: &[MergeJob], done: impl Fn(usize) + Sync) -> Result<Vec<Merged>> {
        let in_process = jobs.par_iter().map(|job| self.merge_in_process(job));
        let in_process: Vec<Option<TreeId>> = in_process.collect::<Result<_>>()?;
        let clean =
            |(index, tree): (usize, &Option<TreeId>)| Some((index, Merged::Clean((*tree)?)));
        let clean: Vec<(usize, Merged)> = in_process.iter().enumerate().filter_map(clean).collect();
        done(clean.len());

        // `git merge` obeys the attributes that are checked out, which are those of our side.
        // `merge-tree` reads them only from a work tree, so each set gets one.
        let mut groups: BTreeMap<Attributes, Vec<usize>> = BTreeMap::new();
        for (index, job) in
            jobs.iter().enumerate().filter(|(index, _)| in_process[*index].is_none())
        {
            groups.entry(self.attributes(job.ours.tree)?).or_default().push(index);
        }
        let size =
            (jobs.len() - clean.len()).div_ceil(4 * rayon::current_num_threads()).clamp(4, 256);
        let mut batches = Vec::new();
        for (attributes, indexes) in &groups {
            batches.extend(indexes.chunks(size).map(|chunk| (attributes, chunk)));
        }

        let answers = batches.into_par_iter().with_max_len(1).map(|(attributes, indexes)| {
            let work_tree = attributes.work_tree(self.scratch, self.temporary)?;
            let batch = indexes.iter().map(|&index| self.with_explicit_base(&jobs[index]));
            let batch: Vec<MergeJob> = batch.collect::<Result<_>>()?;
            let merged = self.merge_batch(&work_tree, &batch)?;
            done(batch.len());
            Ok(indexes.iter().copied().zip(merged).collect::<Vec<_>>())
        });
        let mut answers = answers.collect::<Result<Vec<_>>>()?.concat();
        answers.extend(clean);
        answers.sort_by_key(|(index, _)| *index);
        Ok(answers.into_iter().map(|(_, merged)| merged).collect())
    }

    /// Returns those of `paths` that have a `merge` attribute in `ours`.
    pub fn with_merge_rules(
        &self,
        ours: TreeId,
        paths: &BTreeSet<&BStr>,
    ) -> Result<BTreeSet<BString>> {
        let rules =
            self.attributes(ours)?.values_for(paths, &["merge"], self.scratch, self.temporary)?;
        Ok(rules.into_iter().map(|[path, ..]| path).collect())
    }

    /// Lists what `git rebase` would pick, oldest first: no merges, and no patch that `onto` has.
    /// With `merged` heads it is `git rebase --onto`, which leaves those out and compares no patches.
    pub fn commits_to_replay(
        &self,
        onto: CommitId,
        head: CommitId,
        merged: &[CommitId],
    ) -> Result<Vec<CommitId>> {
        let list = ["rev-list", "--reverse", "--topo-order", "--no-merges"];
        if !merged.is_empty() {
            let git = self.scratch.git().args(list).args(["--stdin", &format!("{onto}..{head}")]);
            let git = git.input_lines(merged.iter().map(|it| format!("^{it}")));
            let listing = self.scratch.walk(git, self.scratch.shortcut_to(head))?;
            return listing.lines().map(parse).collect();
        }
        // Whether two patches are the same depends on the attributes that are checked out.
        let attributes = self.attributes(self.scratch.tip(head)?.tree)?;
        let work_tree = attributes.work_tree(self.scratch, self.temporary)?;
        let git = (self.scratch.git().in_work_tree(&work_tree)).args(list).args([
            "--right-only",
            "--cherry-pick",
            &format!("{onto}...{head}"),
            "--",
        ]);
        let shortcut = self.scratch.shortcut_past_other_patches(head, self.temporary)?;
        self.scratch.walk(git, shortcut)?.lines().map(parse).collect()
    }

    /// Lists the paths in which `commit` differs from the automatic merge of its parents.
    pub fn edits_in_merge(&self, commit: &Commit) -> Result<Vec<String>> {
        let against = match commit.parents.len() {
            0 | 1 => return Ok(Vec::new()),
            2 => "--diff-merges=remerge",
            // git does not merge an octopus again, but it can list what differs from every parent.
            _ => "--diff-merges=combined",
        };
        let attributes = self.attributes(self.scratch.tip(commit.parents[0])?.tree)?;
        let work_tree = attributes.work_tree(self.scratch, self.temporary)?;
        let listing = (self.scratch.git().in_work_tree(&work_tree))
            .args(["show", against, "--format=", "--name-only", "--no-renames", "-z"])
            .args([&commit.id.to_string(), "--"])
            .output()?;
        let paths = listing.split_str("\0").filter(|path| !path.is_empty());
        Ok(paths.map(|path| path.as_bstr().to_string()).collect())
    }

    /// Spares a process where the merge base is known, and the two sides do not touch each other.
    fn merge_in_process(&self, job: &MergeJob) -> Result<Option<TreeId>> {
        let Some(base) = job.merge_base else { return Ok(None) };
        let base = self.scratch.tip(base)?;
        let theirs = self.scratch.tip(job.theirs)?;
        self.scratch.merge_if_disjoint([base.tree, job.ours.tree, theirs.tree])
    }

    /// git 2.39 has no `--merge-base`, so our side gets a stand-in commit on top of that base. Without
    /// one, the stand-in has the merged heads among its parents.
    fn with_explicit_base(&self, job: &MergeJob) -> Result<MergeJob> {
        let parents = match (job.merge_base, &job.merged.as_parents[..]) {
            (Some(base), _) => vec![base],
            (None, []) => return Ok(job.clone()),
            (None, merged) => [&[job.ours.commit], merged].concat(),
        };
        let ours = self.scratch.write_commit(NewCommit::new(job.ours.tree, &parents))?;
        Ok(MergeJob::new(ours, job.theirs))
    }

    fn attributes(&self, tree: TreeId) -> Result<Attributes> {
        if self.honour_attributes {
            self.scratch.attributes(tree)
        } else {
            Ok(Attributes::default())
        }
    }

    fn merge_batch(&self, work_tree: &Path, jobs: &[MergeJob]) -> Result<Vec<Merged>> {
        let mut answers = Vec::new();
        while answers.len() < jobs.len() {
            answers.extend(self.run_merge_tree(work_tree, &jobs[answers.len()..])?.0);
            // One bad pair ends a batch, and git may lose the answers before it. So the first
            // unanswered pair is run alone.
            if let Some(job) = jobs.get(answers.len()) {
                let (mut alone, stderr) = self.run_merge_tree(work_tree, slice::from_ref(job))?;
                let unrelated =
                    Some(Conflict::unrelated()).filter(|it| stderr.contains(&it.reason));
                let answer = alone.pop().or(unrelated.map(|it| Merged::Conflict(it, None)));
                let failed = || Error::scratch(format_args!("merging {}: {stderr}", job.theirs));
                answers.push(answer.ok_or_else(failed)?);
            }
        }
        Ok(answers)
    }

    /// Returns the complete answers, and standard error. git's exit code tells nothing.
    fn run_merge_tree(&self, work_tree: &Path, jobs: &[MergeJob]) -> Result<(Vec<Merged>, String)> {
        let finished = (self.scratch.git().in_work_tree(work_tree).keeping_its_heap())
            // Without `--messages`, the first pair decides whether the whole batch gets messages.
            .args(["merge-tree", "--stdin", "--messages"])
            .input_lines(jobs.iter().map(|job| format!("{} {}", job.ours.commit, job.theirs)))
            .run()?;
        let complete_fields = finished.stdout.split_inclusive(|&byte| byte == 0);
        let mut fields = complete_fields.filter_map(|field| field.strip_suffix(b"\0"));
        let answers = jobs.iter().map_while(|job| read_answer(&mut fields, job));
        let merged = answers.map(|answer| self.merge_submodules(answer)).collect::<Result<_>>()?;
        Ok((merged, finished.stderr))
    }

    /// Completes git's answer with the submodules that it could not merge for want of their history.
    fn merge_submodules(&self, answer: MergeTreeAnswer) -> Result<Merged> {
        let MergeTreeAnswer { is_clean, tree, unmerged, mut messages } = answer;
        if is_clean {
            return Ok(Merged::Clean(tree));
        }
        let mut paths = Vec::new();
        let mut files = Vec::new();
        let mut merged = Vec::new();
        let mut reasons = Vec::new();
        let mut is_provisional = false;
        for (path, entries) in &unmerged {
            let commits = entries.iter().flatten().filter(|entry| entry.mode == Mode::Submodule);
            let commits: Vec<CommitId> = commits.map(|entry| CommitId(entry.id.0)).collect();
            let (Some(submodules), Ok(commits)) = (self.submodules, commits[..].try_into()) else {
                paths.push(path.to_string());
                if let &[original, Some(ours), Some(theirs)] = entries
                    && entries.iter().flatten().all(|entry| entry.is_regular())
                {
                    files.push(UnmergedFile { path: path.clone(), original, ours, theirs });
                }
                continue;
            };
            messages.retain(|message| message.paths != slice::from_ref(path));
            let reason = match submodules.merge(path.as_bstr(), commits)? {
                MergedSubmodule::At(commit) => {
                    let entry = Entry { mode: Mode::Submodule, id: commit.into() };
                    merged.push((path.as_bstr(), Some(entry)));
                    continue;
                }
                MergedSubmodule::Conflict(reason) => reason,
                MergedSubmodule::Unknown(reason) => {
                    submodules.fetcher.observer.note(Note::SubmoduleNotMerged(&reason));
                    is_provisional = true;
                    reason
                }
            };
            paths.push(path.to_string());
            reasons.push(reason);
        }
        let is_about_content =
            files.len() == paths.len() && messages.iter().all(|message| message.is_about_content);
        let mut unmerged = None;
        if is_about_content && !(merged.is_empty() && files.is_empty()) {
            let tree = self.scratch.edit(Some(tree), merged)?;
            if files.is_empty() {
                return Ok(Merged::Clean(tree));
            }
            unmerged = Some(Unmerged { tree, files });
        }
        reasons.splice(..0, messages.into_iter().map(|message| message.text));
        let conflict = Conflict { is_provisional, ..Conflict::new(paths, reasons.join("\n")) };
        Ok(Merged::Conflict(conflict, unmerged))
    }
}

fn read_answer<'a>(
    fields: &mut impl Iterator<Item = &'a [u8]>,
    job: &MergeJob,
) -> Option<MergeTreeAnswer> {
    let clean: u8 = parse(fields.next()?).ok()?;
    let tree = parse(fields.next()?).ok()?;
    let sides = [(job.ours.commit.to_string(), "the base"), (job.theirs.to_string(), "the change")];

    let mut unmerged: BTreeMap<BString, [Option<Entry>; 3]> = BTreeMap::new();
    // Each of these fields is `MODE ID STAGE`, a tab and a path.
    while let field @ [_, ..] = fields.next()? {
        let (entry, path) = field.split_once_str("\t")?;
        // A file that is in a directory's way is listed under the name that git moved it to.
        let aside = sides.iter().find_map(|(id, _)| path.rfind(format!("~{id}")));
        let entries = unmerged.entry(path[..aside.unwrap_or(path.len())].into()).or_default();
        let [mode, id, stage] = Vec::from_iter(entry.split_str(" "))[..] else { return None };
        let mode = match mode {
            b"100644" => Mode::File,
            b"100755" => Mode::Executable,
            b"160000" => Mode::Submodule,
            _ => Mode::Symlink,
        };
        if aside.is_none() {
            let stage = parse::<usize>(stage).ok()?.checked_sub(1)?;
            *entries.get_mut(stage)? = Some(Entry { mode, id: parse(id).ok()? });
        }
    }

    let mut messages = Vec::new();
    // The closing field is empty, or holds the advice that git gives about submodules.
    while let Ok(path_count) = parse::<usize>(fields.next()?) {
        let paths = fields.take(path_count).map(BString::from).collect();
        let kind = fields.next()?;
        let message = fields.next()?;
        if kind.starts_with(b"CONFLICT") {
            let message = message.trim().as_bstr().to_string();
            let plain = |text: String, (id, name): &(String, &str)| {
                text.replace(&format!("~{id}"), "").replace(id, name)
            };
            let text = sides.iter().fold(message, plain);
            let is_about_content = kind == b"CONFLICT (contents)" || kind == b"CONFLICT (binary)";
            messages.push(ConflictMessage { paths, text, is_about_content });
        }
    }
    Some(MergeTreeAnswer { is_clean: clean == 1, tree, unmerged, messages })
}
