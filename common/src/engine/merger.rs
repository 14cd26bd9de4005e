//! Builds landing trees by merge, squash or rebase: for one change, for many at once, or as a step of a plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::slice;

use bstr::{BString, ByteSlice};
use rayon::prelude::*;

use super::own_edits::OwnEdits;
use super::resolutions::Resolutions;
use super::resolving::{Commands, Covered, Resolving};
use super::stacks::Stack;
use crate::events::{Note, Stage};
use crate::git::{Commit, MergeJob, MergeTree, Merged, NewCommit, Scratch};
use crate::model::{
    Candidate, Change, ChangeResult, CommitId, Conflict, Landing, MergedHeads, Method, PatchDigest,
    Resolved, Tip, TreeId, key,
};
use crate::{Observer, Result};

/// For a shorter plan it is not worth reading the base's whole history to find merge bases.
const LONG_PLAN: usize = 16;

/// Merges heads by one method. It writes only objects, and only to the scratch repository.
#[derive(Clone, Copy)]
pub struct Merger<'a> {
    pub merge_tree: MergeTree<'a>,
    pub method: Method,
    pub resolving: Resolving<'a>,
    pub observer: &'a dyn Observer,
}

/// The result of merging a list of changes.
pub(super) struct Merges {
    /// How each change merged, in the order given.
    pub results: Vec<ChangeResult>,
    /// The tree after each change that merged cleanly.
    pub candidates: Vec<Candidate>,
    /// The final tree, if the changes form a plan that no conflict stopped.
    pub last: Option<Candidate>,
}

/// Maps a head to its merge base, where no step of a plan can move that. Left to find one, git walks
/// back through every step so far, and a long plan takes quadratic time.
#[derive(Default)]
pub(super) struct FixedMergeBases(HashMap<CommitId, CommitId>);

/// A rebase in progress.
pub(super) struct Replay {
    pub so_far: Landing,
    /// Each commit so far, with the tree that it was picked onto.
    pub picked: Vec<(TreeId, Commit)>,
    /// The commits that are still to be picked, the next one last.
    left: Vec<Commit>,
    covered: Covered,
}

impl FixedMergeBases {
    pub fn job(&self, onto: Tip, head: CommitId, merged: MergedHeads) -> MergeJob {
        let merge_base = if merged.all.is_empty() { self.0.get(&head).copied() } else { None };
        MergeJob { ours: onto, theirs: head, merge_base, merged }
    }
}

impl<'a> Merger<'a> {
    /// Makes a merger that runs no command of a `[resolve]` table, and uses what those have written before.
    pub fn new(
        merge_tree: MergeTree<'a>,
        method: Method,
        resolutions: &'a Resolutions,
        observer: &'a dyn Observer,
    ) -> Self {
        let resolving = Resolving { resolutions, commands: Commands::Stored };
        Self { merge_tree, method, resolving, observer }
    }

    pub fn scratch(&self) -> &'a Scratch {
        self.merge_tree.scratch
    }

    /// The same merger, which deals in this way with the commands of `[resolve]` tables.
    pub(super) fn with(self, commands: Commands<'a>) -> Self {
        Self { resolving: Resolving { commands, ..self.resolving }, ..self }
    }

    /// Lands `change` alone on `base`, less what has landed there already.
    pub fn merge(&self, base: Tip, change: &Change) -> Result<Landing> {
        Ok(self.merge_changes(base, [change])?.swap_remove(0))
    }

    /// Does the same for each of `changes`.
    pub fn merge_changes<'c>(
        &self,
        base: Tip,
        changes: impl IntoIterator<Item = &'c Change>,
    ) -> Result<Vec<Landing>> {
        let changes: Vec<&Change> = changes.into_iter().collect();
        let stacks = self.stacks(base, changes.iter().copied())?;
        let job = |(change, stack): (&&Change, &Stack)| MergeJob {
            merged: stack.landed.clone(),
            ..MergeJob::new(base, change.head)
        };
        let jobs = Vec::from_iter(changes.iter().zip(&stacks).map(job));
        let mut landings = Vec::new();
        for (index, landing) in self.merge_each(&jobs)?.into_iter().enumerate() {
            let change = changes[index];
            landings.push(match self.unresolved_conflict(change.head, &stacks[index]) {
                Some(conflict) => Landing::Conflict(conflict),
                None => self.run_commands(landing, &jobs[index], &Candidate::base(base), change)?,
            });
        }
        Ok(landings)
    }

    /// Merges `change` by `job`, as the next step of `plan`. `stack` is that of its head.
    pub(super) fn merge_step(
        &self,
        job: &MergeJob,
        plan: &Candidate,
        change: &Change,
        stack: &Stack,
    ) -> Result<Landing> {
        if let Some(conflict) = self.unresolved_conflict(job.theirs, stack) {
            return Ok(Landing::Conflict(conflict));
        }
        let landing = self.run_commands(self.merge_job(job)?, job, plan, change)?;
        if let Some(tip) = landing.tip() {
            self.note_case_collisions(job.ours.tree, tip.tree)?;
        }
        Ok(landing)
    }

    /// If this merger runs commands, does `job` again after each that its `landing` waits for.
    fn run_commands(
        &self,
        mut landing: Landing,
        job: &MergeJob,
        plan: &Candidate,
        change: &Change,
    ) -> Result<Landing> {
        let Commands::Run(runner) = self.resolving.commands else { return Ok(landing) };
        while let Some(pending) = landing.conflict().and_then(|it| it.pending.as_ref()) {
            runner.run(pending, &plan.then(change, plan.tip, Resolved::default()))?;
            landing = self.merge_job(job)?;
        }
        Ok(landing)
    }

    /// A digest of what `head` lands, where it takes `base` to `tree`. It survives a rebase, and nothing else.
    pub fn patch_digest(&self, base: Tip, head: CommitId, tree: TreeId) -> Result<PatchDigest> {
        Ok(PatchDigest(key().with_all(self.file_digests(base, head, tree)?.values()).finish()))
    }

    /// The same for each file. What lands in one whose conflict is resolved varies with the base, so there the
    /// head's own edit counts.
    pub fn file_digests(
        &self,
        base: Tip,
        head: CommitId,
        tree: TreeId,
    ) -> Result<BTreeMap<BString, String>> {
        let tables = self.resolving.resolutions.tables();
        let mut digests = self.scratch().file_digests(base.tree, tree)?;
        if !digests.keys().any(|path| tables.cover(path.as_ref())) {
            return Ok(digests);
        }
        let job = &MergeJob::new(base, head);
        let landing = self.with(Commands::Assumed).merge_job(job)?;
        let (Landing::Clean(_, resolved), Some(own)) =
            (landing, OwnEdits::of(self.scratch(), job)?)
        else {
            return Ok(digests);
        };
        let mut own_digests = own.file_digests()?;
        for path in &resolved.paths {
            // A rebase can land edits that the head's own diff does not show.
            let is_own =
                tables.have_command_for(path.as_str().into()) || own.account_for(tree, path)?;
            if is_own
                && let Some((path, digest)) = own_digests.remove_entry(path.as_bytes().as_bstr())
            {
                digests.insert(path, digest);
            }
        }
        Ok(digests)
    }

    /// Returns the conflict if a commit that jj has left unresolved would enter the base's history.
    /// git sees none in such a commit, and merges it cleanly. A squash takes only the head's tree.
    pub(super) fn unresolved_conflict(&self, head: CommitId, stack: &Stack) -> Option<Conflict> {
        let would_land = |&&commit: &&CommitId| self.method != Method::Squash || commit == head;
        stack.lineage.conflicted.iter().find(would_land).copied().map(Conflict::unresolved_in_jj)
    }

    /// Notes the paths that differ only in case `after` a landing, and did not `before`.
    pub(super) fn note_case_collisions(&self, before: TreeId, after: TreeId) -> Result<()> {
        for pair in self.scratch().new_case_collisions(before, after)? {
            self.observer.note(Note::CaseCollision(&pair));
        }
        Ok(())
    }

    /// Finds what each of `changes` is stacked on, from one reading of the history.
    pub(super) fn stacks<'c>(
        &self,
        base: Tip,
        changes: impl IntoIterator<Item = &'c Change>,
    ) -> Result<Vec<Stack>> {
        let changes: Vec<&Change> = changes.into_iter().collect();
        self.scratch().lineages(base.commit, changes.iter().map(|change| change.head))?;
        changes.par_iter().map(|it| Stack::of(self.merge_tree, self.method, base, it)).collect()
    }

    /// Gives what a forge's merge button would: plain git, which knows nothing of trailers or stacks.
    pub fn merge_as_forge(&self, onto: Tip, head: CommitId) -> Result<Landing> {
        self.merge_job(&MergeJob::new(onto, head))
    }

    /// Returns a conflict in the paths that the merge commits of `head` edit beyond an automatic merge. A
    /// rebase leaves those commits out, and so loses the edits. The other methods lose nothing.
    pub fn lost_by_rebase(&self, base: Tip, head: CommitId) -> Result<Option<Conflict>> {
        if self.method != Method::Rebase {
            return Ok(None);
        }
        let scratch = self.scratch();
        let mut paths = BTreeSet::new();
        let Stack { lineage, landed } = Stack::of_head(scratch, base, head)?;
        let landed_commits = match &landed.all[..] {
            [] => BTreeSet::new(),
            heads => scratch.commits_outside(base.commit, heads)?,
        };
        for &id in lineage.commits.difference(&landed_commits) {
            paths.extend(self.merge_tree.edits_in_merge(&scratch.commit(id)?)?);
        }
        if paths.is_empty() {
            return Ok(None);
        }
        // An edit that the base has too, or that a later commit undid, is not lost.
        let job = MergeJob { merged: landed, ..MergeJob::new(base, head) };
        let rebased = self.with(Commands::Assumed).merge_job(&job)?;
        if rebased.is_provisional() {
            return Ok(rebased.conflict().cloned());
        }
        let rebased = rebased.tip().map(|tip| Merged::Clean(tip.tree));
        if rebased == self.merge_tree.merge_all(&[job], drop)?.pop() {
            return Ok(None);
        }
        let reason = "a rebase would lose the edits that one of its merge commits makes".into();
        Ok(Some(Conflict::new(Vec::from_iter(paths), reason)))
    }

    pub(super) fn merge_job(&self, job: &MergeJob) -> Result<Landing> {
        Ok(self.merge_each(slice::from_ref(job))?.swap_remove(0))
    }

    /// Does independent merges, which share their git processes. It looks for no landed head itself.
    pub fn merge_each(&self, jobs: &[MergeJob]) -> Result<Vec<Landing>> {
        if self.method == Method::Rebase {
            return Ok(self.rebase_each(jobs)?.into_iter().map(|replay| replay.so_far).collect());
        }
        let merged = self.merge_tree.merge_all(jobs, |count| self.observer.advance(count))?;
        let landing = |(job, merged): (&MergeJob, Merged)| {
            Ok(match self.resolve(job, merged)? {
                Ok((tree, resolved)) => Landing::Clean(self.commit(job, tree)?, resolved),
                Err(conflict) => Landing::Conflict(conflict),
            })
        };
        jobs.par_iter().zip(merged).map(landing).collect()
    }

    /// Resolves what it can of the conflicts in a merge or a squash.
    pub(super) fn resolve(
        &self,
        job: &MergeJob,
        merged: Merged,
    ) -> Result<Result<(TreeId, Resolved), Conflict>> {
        let mut covered = Covered::default();
        match self.cover(merged, &mut covered)? {
            Ok(tree) => self.resolving.finish(self.scratch(), job, tree, &covered),
            Err(conflict) => Ok(Err(conflict)),
        }
    }

    fn cover(&self, merged: Merged, covered: &mut Covered) -> Result<Result<TreeId, Conflict>> {
        match merged {
            Merged::Clean(tree) => Ok(Ok(tree)),
            Merged::Conflict(conflict, unmerged) => {
                self.resolving.cover(self.merge_tree, conflict, unmerged, covered)
            }
        }
    }

    /// Merges each change by itself into `base`. One that conflicts is left out unless it was named.
    pub(super) fn merge_alone(&self, base: Tip, changes: &[Change]) -> Result<Merges> {
        self.observer.stage(Stage::Merging, changes.len());
        let mut results = Vec::new();
        let mut candidates = Vec::new();
        for (change, landing) in changes.iter().zip(self.merge_changes(base, changes)?) {
            results.push(ChangeResult::merged(change, base.tree, &landing, !change.is_named));
            if let Landing::Clean(tip, resolved) = landing {
                candidates.push(Candidate::base(base).then(change, tip, resolved));
            }
        }
        let collisions =
            |it: &Candidate| self.scratch().new_case_collisions(base.tree, it.tip.tree);
        for pair in candidates.par_iter().map(collisions).collect::<Result<Vec<_>>>()?.concat() {
            self.observer.note(Note::CaseCollision(&pair));
        }
        Ok(Merges { results, candidates, last: None })
    }

    /// Finds the merge bases that hold for any plan of `changes` on `base`.
    pub(super) fn fixed_merge_bases(
        &self,
        base: Tip,
        changes: &[Change],
    ) -> Result<FixedMergeBases> {
        if changes.len() < LONG_PLAN || self.method == Method::Rebase {
            return Ok(FixedMergeBases::default());
        }
        let heads = changes.iter().map(|change| change.head);
        let lineages = self.scratch().lineages(base.commit, heads.clone())?;
        let mut owners: HashMap<CommitId, usize> = HashMap::new();
        for &commit in lineages.iter().flat_map(|lineage| &lineage.commits) {
            *owners.entry(commit).or_default() += 1;
        }
        // A commit that two changes share becomes the merge base once one of them has landed.
        let fixed = (heads.zip(&lineages))
            .filter(|(_, lineage)| lineage.commits.iter().all(|commit| owners[commit] == 1))
            .filter_map(|(head, lineage)| Some((head, lineage.only_merge_base()?)));
        Ok(FixedMergeBases(fixed.collect()))
    }

    /// Writes the commit that a merge or a squash leaves, given its tree.
    pub(super) fn commit(&self, job: &MergeJob, tree: TreeId) -> Result<Tip> {
        let scratch = self.scratch();
        let &MergeJob { ours, theirs, .. } = job;
        let changes_nothing = tree == ours.tree;
        match self.method {
            Method::Merge
                if changes_nothing && scratch.merge_bases(ours.commit, theirs)? == [theirs] =>
            {
                Ok(ours)
            }
            Method::Merge => scratch.write_commit(NewCommit {
                message: format!("Merge commit '{theirs}'\n").as_bytes(),
                ..NewCommit::new(tree, &[ours.commit, theirs])
            }),
            _ if changes_nothing => Ok(ours),
            _ if job.merged.all.is_empty() => scratch.write_commit(
                NewCommit::new(tree, &[ours.commit]).copying(&scratch.commit(theirs)?),
            ),
            _ => {
                let merged = job.merged.all.iter().map(|head| format!("{head}\n"));
                let message = stacked_squash_subject(theirs) + &String::from_iter(merged);
                let message = message.as_bytes();
                let parents = &[ours.commit];
                scratch.write_commit(NewCommit { message, ..NewCommit::new(tree, parents) })
            }
        }
    }

    /// Lists the commits that were squashed between two tips of a plan, oldest first. Merge commits are
    /// left out, unless there is nothing else.
    pub(super) fn squashed(
        &self,
        [before, after]: [Tip; 2],
        head: CommitId,
    ) -> Result<Vec<Commit>> {
        let message = self.scratch().commit(after.commit)?.message;
        let listed = message.strip_prefix(stacked_squash_subject(head).as_bytes());
        let id = |line: &[u8]| line.to_str().ok()?.parse().ok();
        let merged: Vec<CommitId> = listed.unwrap_or_default().lines().filter_map(id).collect();
        let own = self.merge_tree.commits_to_replay(before.commit, head, &merged)?;
        let own = if own.is_empty() { vec![head] } else { own };
        own.into_iter().map(|id| self.scratch().commit_in_utf8(id)).collect()
    }

    /// Rebases each head as a series of merges of single commits. All advance together, so that each
    /// round of picks shares its git processes.
    pub(super) fn rebase_each(&self, jobs: &[MergeJob]) -> Result<Vec<Replay>> {
        let mut replays: Vec<Replay> =
            jobs.par_iter().map(|job| self.begin_replay(job)).collect::<Result<_>>()?;
        loop {
            let round: Vec<(Tip, Commit, &mut Replay)> = (replays.iter_mut())
                .filter_map(|replay| Some((replay.so_far.tip()?, replay.left.pop()?, replay)))
                .collect();
            if round.is_empty() {
                for (job, replay) in jobs.iter().zip(&mut replays) {
                    self.finish_replay(job, replay)?;
                }
                return Ok(replays);
            }
            let picks = round.par_iter().map(|(tip, pick, _)| self.cherry_pick(*tip, pick));
            let merged = self.merge_tree.merge_all(&picks.collect::<Result<Vec<_>>>()?, drop)?;
            for ((tip, pick, replay), merged) in round.into_iter().zip(merged) {
                let merged = self.cover(merged, &mut replay.covered)?;
                replay.so_far = self.commit_pick(tip, &pick, merged)?;
                replay.picked.push((tip.tree, pick));
                let is_done = replay.left.is_empty() || replay.so_far.tip().is_none();
                self.observer.advance(usize::from(is_done));
            }
        }
    }

    fn begin_replay(&self, job: &MergeJob) -> Result<Replay> {
        let scratch = self.scratch();
        let &MergeJob { ours, theirs, .. } = job;
        let picks = self.merge_tree.commits_to_replay(ours.commit, theirs, &job.merged.all)?;
        let left: Vec<Commit> =
            picks.into_iter().rev().map(|id| scratch.commit_in_utf8(id)).collect::<Result<_>>()?;
        // `git rebase` would replay an unrelated history, but no forge lands one.
        let has_own_root = left.iter().any(|commit| commit.parents.is_empty());
        let so_far = if has_own_root && scratch.merge_bases(ours.commit, theirs)?.is_empty() {
            Landing::Conflict(Conflict::unrelated())
        } else {
            Landing::clean(ours)
        };
        Ok(Replay { so_far, picked: Vec::new(), left, covered: Covered::default() })
    }

    /// A cherry-pick is a merge whose base is the parent of `pick`.
    fn cherry_pick(&self, onto: Tip, pick: &Commit) -> Result<MergeJob> {
        let scratch = self.scratch();
        let (parent, theirs) = match pick.parents.first() {
            Some(&parent) => (parent, pick.id),
            None => {
                let root =
                    scratch.write_commit(NewCommit::new(scratch.edit(None, [])?, &[]))?.commit;
                (root, scratch.write_commit(NewCommit::new(pick.tree, &[root]))?.commit)
            }
        };
        Ok(MergeJob { merge_base: Some(parent), ..MergeJob::new(onto, theirs) })
    }

    fn commit_pick(
        &self,
        onto: Tip,
        pick: &Commit,
        merged: Result<TreeId, Conflict>,
    ) -> Result<Landing> {
        Ok(match merged {
            Err(conflict) => {
                let reason = format!("could not apply {}: {}", pick.id.short(), conflict.reason);
                Landing::Conflict(Conflict { reason, ..conflict })
            }
            // git keeps a commit that is in its place already, which a stacked change relies on.
            Ok(_) if pick.parents == [onto.commit] => Landing::clean(pick.tip()),
            Ok(tree) if tree == onto.tree => Landing::clean(onto),
            Ok(tree) => Landing::clean(
                self.scratch().write_commit(NewCommit::new(tree, &[onto.commit]).copying(pick))?,
            ),
        })
    }

    /// Puts what the commands of `[resolve]` tables write into the last commit of a rebase.
    fn finish_replay(&self, job: &MergeJob, replay: &mut Replay) -> Result<()> {
        let Some(tip) = replay.so_far.tip() else { return Ok(()) };
        let scratch = self.scratch();
        let finished = self.resolving.finish(scratch, job, tip.tree, &replay.covered)?;
        replay.so_far = match finished {
            Ok((tree, resolved)) if tree == tip.tree => Landing::Clean(tip, resolved),
            Ok((tree, resolved)) => {
                let last = scratch.commit(tip.commit)?;
                let amended = NewCommit::new(tree, &last.parents).copying(&last);
                Landing::Clean(scratch.write_commit(amended)?, resolved)
            }
            Err(conflict) => Landing::Conflict(conflict),
        };
        Ok(())
    }
}

/// In a plan, the squash of a stacked change lists below this subject the heads that counted as merged.
/// No author can write the same, since no commit can hold its own id.
fn stacked_squash_subject(head: CommitId) -> String {
    format!("Squash {head} without\n\n")
}
