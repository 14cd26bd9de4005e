//! Answers questions about ancestry, also in a shallow clone.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use bstr::ByteSlice;
use rayon::prelude::*;

use super::{Commit, Scratch};
use crate::git::command::parse;
use crate::model::{Ancestry, CommitId, HEAD_TRAILER, LandedHead, Lineage, Tip, closing_values};
use crate::{Error, Result};

const MAX_HEADS_TO_BOUND: usize = 64;

/// Each commit that a trailer names, with the commit that names it.
pub(super) type Named = Vec<(CommitId, CommitId)>;

impl Scratch {
    /// Returns no base for unrelated histories, and several for criss-cross ones.
    pub fn merge_bases(&self, one: CommitId, other: CommitId) -> Result<Vec<CommitId>> {
        self.merge_bases_with(one, &[other])
    }

    /// Returns the merge bases that `one` would have with a merge of all the `others`.
    pub fn merge_bases_with(&self, one: CommitId, others: &[CommitId]) -> Result<Vec<CommitId>> {
        let git = self.git().args(["merge-base", "--all", &one.to_string()]);
        let found = git.args(others.iter().map(CommitId::to_string)).run()?;
        match found.code {
            Some(1) => Ok(Vec::new()),
            _ => found.or(Error::scratch)?.lines().map(parse).collect(),
        }
    }

    /// Lists the commits that `heads` reach and `base` does not.
    pub fn commits_outside(
        &self,
        base: CommitId,
        heads: &[CommitId],
    ) -> Result<BTreeSet<CommitId>> {
        let git = self.git().args(["rev-list", "--stdin", &format!("^{base}")]);
        git.input_lines(heads).output()?.lines().map(parse).collect()
    }

    /// Lists the commits that a branch at `tip` has been at since `old`, oldest first.
    pub fn first_parents_since(&self, old: CommitId, tip: CommitId) -> Result<Vec<Tip>> {
        let git = self.git().args(["rev-list", "--first-parent", "--reverse"]);
        let listing = git.args([format!("{old}..{tip}")]).output()?;
        listing.lines().map(|line| self.tip(parse(line)?)).collect()
    }

    /// Finds where each of `heads` leaves `base`. The answers are cached.
    pub fn lineages(
        &self,
        base: CommitId,
        heads: impl IntoIterator<Item = CommitId>,
    ) -> Result<Vec<Arc<Lineage>>> {
        *self.latest_base.lock() = Some(base);
        let heads: Vec<CommitId> = heads.into_iter().collect();
        let known = |&head: &CommitId| self.lineages.lookup(&(base, head));
        let new: Vec<CommitId> = heads.iter().copied().filter(|it| known(it).is_none()).collect();
        if !new.is_empty() {
            let ancestry = Ancestry::new(base, self.history(base, &new)?);
            let mut lineages: Vec<_> = new.par_iter().map(|&head| ancestry.lineage(head)).collect();
            let own: HashSet<&CommitId> = lineages.iter().flat_map(|it| &it.commits).collect();
            let own = own.into_par_iter().map(|&id| Ok((id, self.commit(id)?)));
            let own: HashMap<CommitId, Commit> = own.collect::<Result<_>>()?;
            self.find_landed(base, &own, &mut lineages)?;
            (new.par_iter().zip(&mut lineages))
                .try_for_each(|(&head, lineage)| self.find_conflicted(head, &own, lineage))?;
            for (head, lineage) in new.into_iter().zip(lineages) {
                self.lineages.insert((base, head), Arc::new(lineage));
            }
        }
        Ok(heads.iter().filter_map(known).collect())
    }

    /// Takes an answer that `lineages` gave in an earlier run, under the same shallow boundary.
    pub fn remember_lineage(&self, base: CommitId, head: CommitId, lineage: Lineage) {
        self.lineages.insert((base, head), Arc::new(lineage));
    }

    /// Marks the commits of `lineage` that have a conflict of jj's. `own` has them all.
    fn find_conflicted(
        &self,
        head: CommitId,
        own: &HashMap<CommitId, Commit>,
        lineage: &mut Lineage,
    ) -> Result<()> {
        lineage.conflicted.extend(lineage.commits.iter().filter(|id| own[id].has_jj_conflict));
        if !lineage.commits.contains(&head) || lineage.conflicted.contains(&head) {
            return Ok(());
        }
        // A commit that git makes from a conflicted one loses the header, but keeps the folders that
        // hold the conflict's sides. Those that the base has had are not the change's doing.
        let first_side = |tree| self.entry_at(tree, ".jjconflict-side-0".into());
        let Some(side) = first_side(own[&head].tree)? else { return Ok(()) };
        for &merge_base in &lineage.merge_bases {
            if first_side(self.tip(merge_base)?.tree)? == Some(side) {
                return Ok(());
            }
        }
        lineage.conflicted.push(head);
        Ok(())
    }

    /// Marks the commits of `lineages` that have landed on `base` as copies. `own` has them all.
    fn find_landed(
        &self,
        base: CommitId,
        own: &HashMap<CommitId, Commit>,
        lineages: &mut [Lineage],
    ) -> Result<()> {
        // A commit lands later than the one that it forked from, even if the base was merged in since.
        let parents = own.values().flat_map(|commit| &commit.parents).copied();
        let forks: BTreeSet<_> =
            parents.filter(|it| *it != base && !own.contains_key(it)).collect();
        if forks.is_empty() {
            return Ok(());
        }
        let named = self.named_in_trailers(base, &Vec::from_iter(forks))?;
        let places: HashMap<CommitId, usize> =
            named.iter().enumerate().rev().map(|(place, (head, _))| (*head, place)).collect();
        for lineage in lineages {
            let found = BTreeSet::from_iter(lineage.commits.iter().filter_map(|it| places.get(it)));
            let landed = found.into_iter().map(|&place| named[place]);
            lineage.landed = landed.map(|(head, commit)| LandedHead { head, commit }).collect();
        }
        Ok(())
    }

    /// Lists each commit that a `Landgate-Head` trailer in the first-parent history of `tip` names, with the
    /// commit that names it, newest first. It may leave out commits that are older than all of `heads`.
    pub fn named_in_trailers(&self, tip: CommitId, heads: &[CommitId]) -> Result<Named> {
        let key = HEAD_TRAILER;
        let mut arguments = self.older_history(tip, heads)?;
        arguments.push(format!("--grep=^{key}: "));
        let asked = (tip, arguments);
        if let Some(named) = self.named.lock().get(&asked) {
            return Ok(named.clone());
        }
        let format = format!("--format=%H %(trailers:key={key},valueonly,separator=%x20)");
        let git = self.git().args(["rev-list", "--first-parent", "--no-commit-header", &format]);
        let listing = git.args(&asked.1).args([tip.to_string()]).output()?;
        let mut named = Vec::new();
        for (commit, values) in listing.lines().filter_map(|line| line.split_once_str(" ")) {
            let commit = parse(commit)?;
            let pair = |value: &[u8]| Some((parse(value).ok()?, commit));
            if values.is_empty() {
                // The first release sometimes wrote its lines where git sees no trailer.
                named.extend(closing_values(&self.commit(commit)?.message, key).filter_map(pair));
            } else {
                named.extend(values.split_str(" ").filter_map(pair));
            }
        }
        let mut known = self.named.lock();
        known.retain(|(other, _), _| *other == tip);
        known.insert(asked, named.clone());
        Ok(named)
    }

    /// Finds the commit in the history of `base` whose trailer names `head`.
    pub fn landing_by_trailer(&self, base: CommitId, head: CommitId) -> Result<Option<CommitId>> {
        let named = self.named_in_trailers(base, &[head])?;
        Ok(named.iter().find(|(landed, _)| *landed == head).map(|&(_, commit)| commit))
    }

    /// Returns what to give `git rev-list` so that it leaves out the history from before `base` and all
    /// of `heads` part. For many heads, finding that point costs more than it saves.
    fn older_history(&self, base: CommitId, heads: &[CommitId]) -> Result<Vec<String>> {
        if heads.len() > MAX_HEADS_TO_BOUND {
            return Ok(Vec::new());
        }
        let ancestor = self.common_ancestor(&[&[base], heads].concat())?;
        // In a shallow clone the parents may be missing, which `^@` allows for.
        Ok(ancestor.iter().map(|ancestor| format!("^{ancestor}^@")).collect())
    }

    /// Finds a commit that all of `commits` contain.
    pub(super) fn common_ancestor(&self, commits: &[CommitId]) -> Result<Option<CommitId>> {
        let git = self.git().args(["merge-base", "--octopus"]);
        let found = git.args(commits.iter().map(CommitId::to_string)).run()?;
        Ok(parse(&found.stdout).ok())
    }

    /// Lists the commits that tell where `heads` leave `base`, each with its parents, parents first.
    fn history(
        &self,
        base: CommitId,
        heads: &[CommitId],
    ) -> Result<Vec<(CommitId, Vec<CommitId>)>> {
        let git =
            self.git().args(["rev-list", "--parents", "--topo-order", "--reverse", "--stdin"]);
        let read = |line: &[u8]| {
            let mut ids = line.split_str(" ");
            Ok((parse(ids.next().unwrap_or_default())?, ids.map(parse).collect::<Result<_>>()?))
        };
        git.args(self.older_history(base, heads)?)
            .input_lines(heads.iter().chain([&base]))
            .output()?
            .lines()
            .map(read)
            .collect()
    }

    /// Tells whether the shallow boundary may hide the true merge base of `base` and `head`.
    pub fn may_hide_merge_base(&self, base: CommitId, head: CommitId) -> Result<bool> {
        let boundary = self.shallow();
        if boundary.is_empty() {
            return Ok(false);
        }
        let apart = self.git().args(["rev-list", &format!("{base}...{head}")]).output()?;
        let reaches_boundary =
            apart.lines().any(|line| parse(line).is_ok_and(|id| boundary.contains(&id)));
        Ok(reaches_boundary || self.merge_bases(base, head)?.len() > 1)
    }
}
