//! Asks git and the forge what admission wants to know. If that fails for one change and not for the rest,
//! the error becomes a fact about that change.

use std::collections::{BTreeSet, HashSet};

use super::fact_cache::FactCache;
use super::listing::Listing;
use super::setup::Setup;
use crate::config::FILE_NAME;
use crate::engine::inputs::RefTarget;
use crate::engine::stacks::is_reverted;
use crate::engine::trials::unless_of_change;
use crate::engine::{ChangeFinder, Commands, Merger, VoteCounter, protect};
use crate::error::Owner;
use crate::events::Note;
use crate::forge::Forge;
use crate::git::RemoteRefs;
use crate::model::{
    Base, Change, CommitId, Facts, ForgeMerge, HeadFacts, Method, PullRequest, Question, Readiness,
    Review, ReviewCount, StackGraph, Tip, TreeId, has_reserved_line, ordinary_approvals, skips_ci,
};
use crate::{Error, ErrorKind, Result};

/// If the remote or the forge fails for more changes than this in one look, the fault is taken to be its own.
const MAX_FAILURES: usize = 10;

/// Finds the facts for one look.
pub(super) struct FactFinder<'a> {
    setup: Setup<'a>,
    /// No code runs before a change is admitted, not even to resolve its conflicts.
    merger: Merger<'a>,
    base: &'a Base,
    listing: &'a Listing<'a>,
    forge: Option<(&'a dyn Forge, VoteCounter<'a>)>,
    failures: usize,
    /// A preview goes on without rules that its token cannot read.
    skips_forge_rules: bool,
    needs_pull_request: Option<bool>,
}

impl<'a> FactFinder<'a> {
    pub fn new(setup: Setup<'a>, base: &'a Base, listing: &'a Listing<'a>) -> Self {
        let votes = &setup.inputs.policy.config.votes;
        let merger = setup.inputs.merger.with(Commands::Assumed);
        let forge = listing.forge.as_deref();
        Self {
            setup,
            merger,
            base,
            listing,
            forge: forge.map(|it| (it, VoteCounter::new(it, votes, merger, base.tip))),
            failures: 0,
            skips_forge_rules: false,
            needs_pull_request: None,
        }
    }

    /// Fetches `changes` in one go, and one by one if that fails.
    pub fn fetch(&mut self, changes: &[&Change], cache: &mut FactCache) -> Result<()> {
        let remotes = &self.setup.inputs.remotes;
        let mut wanted = changes.to_vec();
        wanted.retain(|it| self.listing.to_fetch.contains(&it.id) && cache.is_readable(it));
        if wanted.is_empty() {
            return Ok(());
        }
        let remote = remotes.require_main()?;
        let targets = Vec::from_iter(wanted.iter().map(|it| RefTarget::on(remote, it.head.into())));
        match remotes.fetch(&targets, false) {
            Ok(()) => return Ok(()),
            Err(error) if error.owner() == Owner::Change => {}
            Err(error) => _ = self.require_service(error)?,
        }
        let suspects = self.setup.suspects;
        for (change, target) in wanted.into_iter().zip(&targets) {
            match suspects.try_twice(change.head, || remotes.fetch([target], false)) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => cache.fail_to_read(change, error),
                Err(error) => cache.fail_to_read(change, self.require_service(error)?),
            }
        }
        Ok(())
    }

    /// Reads which of `changes` have landed, and which commits the others have.
    pub fn stack_graph(&self, changes: &[&Change], cache: &mut FactCache) -> Result<StackGraph> {
        let scratch = &self.setup.workspace.scratch;
        let base = self.base.tip.commit;
        let mut open = changes.to_vec();
        open.retain(|change| cache.is_readable(change) && !cache.landed.contains_key(&change.head));
        for change in &open {
            if !scratch.has_commit(change.head)? {
                let remedy = "push a commit to it";
                cache.fail_to_read(change, Error::change("its head is no commit", remedy));
            }
        }
        open.retain(|change| cache.is_readable(change));
        if unless_of_change(scratch.lineages(base, open.iter().map(|it| it.head)))?.is_none() {
            for change in &open {
                let read = || scratch.lineages(base, [change.head]);
                if let Err(error) = self.setup.suspects.try_twice(change.head, read)? {
                    cache.fail_to_read(change, error);
                }
            }
            open.retain(|change| cache.is_readable(change));
        }

        let heads: Vec<CommitId> = open.iter().map(|change| change.head).collect();
        let mut graph = StackGraph { landed: cache.landed.clone(), ..StackGraph::default() };
        if !heads.is_empty() {
            graph.landed.extend(scratch.named_in_trailers(base, &heads)?);
        }
        let lineages = scratch.lineages(base, heads.iter().copied())?;
        let contained =
            BTreeSet::from_iter(lineages.iter().flat_map(|it| &it.landed).map(|it| it.head));
        let copied = scratch.lineages(base, contained.iter().copied())?;
        graph.copied.extend(contained.into_iter().zip(copied));
        graph.lineages.extend(heads.into_iter().zip(lineages));
        for change in changes.iter().filter(|change| !cache.is_readable(change)) {
            graph.add_unread(change.head);
        }
        let landed = changes.iter().filter_map(|it| Some((it.head, graph.landed_as(it)?)));
        cache.landed = landed.collect();
        Ok(graph)
    }

    pub fn answer_all(
        &mut self,
        questions: &[(Change, Question)],
        graph: &StackGraph,
        cache: &mut FactCache,
    ) -> Result<()> {
        // Merges share their git processes.
        let mut to_merge = Vec::new();
        let mut others = Vec::new();
        let mut asked = HashSet::new();
        for (change, question) in questions.iter().filter(|(change, _)| asked.insert(&change.id)) {
            if *question == Question::Merge {
                to_merge.push(change);
            } else {
                others.push((change, *question));
            }
        }
        let merged = self.merger.merge_changes(self.base.tip, to_merge.clone());
        match unless_of_change(merged)? {
            Some(landings) => {
                for (change, landing) in to_merge.into_iter().zip(landings) {
                    cache.of(change).on_base.merge = Some(landing);
                }
            }
            None => others.extend(to_merge.into_iter().map(|change| (change, Question::Merge))),
        }

        let suspects = self.setup.suspects;
        for (change, question) in others {
            let answer = || self.answer(change, question, graph, cache.of(change));
            match suspects.try_twice(change.head, answer) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => cache.fail(change, error),
                Err(error) => cache.fail(change, self.require_service(error)?),
            }
        }
        Ok(())
    }

    /// Hands back `error` if the remote or the forge that gave it still answers another request. Otherwise
    /// it is no one change's, and this fails with it.
    pub fn require_service(&mut self, error: Error) -> Result<Error> {
        let remotes = &self.setup.inputs.remotes;
        let workspace = self.setup.workspace;
        self.failures += 1;
        let answers = match (error.kind, &self.forge) {
            _ if self.failures > MAX_FAILURES => false,
            (ErrorKind::Forge, Some((forge, _))) => forge.recent_pulls().is_ok(),
            (ErrorKind::Remote, _) => match &remotes.listing(remotes.require_main()?)?.remote {
                Some(it) => RemoteRefs::list(it, &workspace.scratch, workspace.observer).is_ok(),
                None => false,
            },
            _ => false,
        };
        if answers { Ok(error) } else { Err(error) }
    }

    fn answer(
        &mut self,
        change: &Change,
        question: Question,
        graph: &StackGraph,
        facts: &mut Facts,
    ) -> Result<()> {
        let merger = self.merger;
        let base = self.base.tip;
        match question {
            Question::EditsPolicy => self.read_edits(change, &mut facts.of_head)?,
            Question::LandsProtected => {
                let mut paths = Vec::new();
                if let Some(tree) = self.landing_tree(change, facts)? {
                    paths = protect::edits(self.setup.inputs, base.tree, tree)?;
                }
                facts.on_base.lands_protected = Some(paths);
            }
            Question::LandsOnlyPolicy => {
                let mut is_only_policy = false;
                if let Some(tree) = self.landing_tree(change, facts)? {
                    is_only_policy =
                        merger.scratch().delta(base.tree, tree)?.files.keys().eq([FILE_NAME]);
                }
                facts.on_base.lands_only_policy = Some(is_only_policy);
            }
            Question::LostByRebase => {
                facts.of_head.lost_by_rebase = Some(merger.lost_by_rebase(base, change.head)?);
            }
            Question::Merge => facts.on_base.merge = Some(merger.merge(base, change)?),
            Question::IsReverted => {
                let commit = graph.landed_as(change).expect("it is asked only of what has landed");
                facts.on_base.is_reverted = Some(is_reverted(merger.merge_tree, base, commit)?);
            }
            Question::NeedsPullRequest => {
                facts.of_look.needs_pull_request = Some(self.needs_pull_request()?);
            }
            Question::Reviews => {
                let tree = self.landing_tree(change, facts)?;
                let tree = tree.expect("reviews are counted only for what merges");
                facts.of_pull.reviews = Some(self.count_reviews(change, tree)?);
            }
            Question::ForgeObstacles => {
                let (forge, _, pull) = self.on_forge(change);
                let obstacles =
                    if self.skips_forge_rules { Ok(Vec::new()) } else { forge.obstacles(pull) };
                facts.of_pull.forge_obstacles = Some(match obstacles {
                    Err(error) if error.kind == ErrorKind::Forge && !self.setup.mode().lands() => {
                        merger.observer.note(Note::RulesNotRead(&error));
                        self.skips_forge_rules = true;
                        Vec::new()
                    }
                    obstacles => obstacles?,
                });
            }
            Question::ForgeMerge => {
                let tree = self.landing_tree(change, facts)?;
                facts.of_pull.forge_merge = Some(self.forge_merge(change, tree)?);
            }
            Question::NeedsUpToDate => {
                let (forge, _, pull) = self.on_forge(change);
                let needs = !self.skips_forge_rules
                    && forge.rules(&pull.base)?.needs_up_to_date == Some(true);
                facts.of_look.needs_up_to_date = Some(needs);
            }
            Question::IsVetoed => {
                let (_, votes, pull) = self.on_forge(change);
                let tally = votes.readiness(pull, change.head, None, 0)?.tally;
                facts.of_look.is_vetoed = Some(tally.vetoes().next().is_some());
            }
            Question::IsByWriter => {
                let (_, votes, pull) = self.on_forge(change);
                facts.of_pull.is_by_writer = Some(votes.is_writer(&pull.author)?);
            }
            Question::IsApprovedAtHead => {
                let (_, votes, pull) = self.on_forge(change);
                facts.of_pull.is_approved_at_head = Some(votes.is_approved_at(pull, change.head)?);
            }
            Question::BringsDefaultBranch => {
                let brings = self.brings_default_branch(change, graph)?;
                facts.on_base.brings_default_branch = Some(brings);
            }
        }
        Ok(())
    }

    fn on_forge(&self, change: &Change) -> (&'a dyn Forge, &VoteCounter<'a>, &'a PullRequest) {
        let known = self.forge.as_ref().zip(change.pull_in(&self.listing.pulls));
        let ((forge, votes), pull) = known.expect("it is asked only of a pull request on a forge");
        (*forge, votes, pull)
    }

    fn read_edits(&self, change: &Change, facts: &mut HeadFacts) -> Result<()> {
        let scratch = &self.setup.workspace.scratch;
        let finder = ChangeFinder { base: self.base, ..self.setup.inputs.finder() };
        if self.listing.to_fetch.contains(&change.id) && change.pull.is_some() {
            finder.require_history(change)?;
        }
        let lineage = &scratch.lineages(self.base.tip.commit, [change.head])?[0];
        let mut edits_policy = false;
        if let Some(&fork) = lineage.merge_bases.first() {
            let before = scratch.tip(fork)?.tree;
            let after = scratch.tip(change.head)?.tree;
            edits_policy = scratch.delta(before, after)?.files.keys().any(|it| it == FILE_NAME);
            facts.edits_protected = !protect::edits(self.setup.inputs, before, after)?.is_empty();
        }
        facts.edits_policy = Some(edits_policy);
        Ok(())
    }

    fn brings_default_branch(&self, change: &Change, graph: &StackGraph) -> Result<bool> {
        let remotes = &self.setup.inputs.remotes;
        let Some(remote) = self.base.remote() else { return Ok(false) };
        let refs = &remotes.listing(remote)?.refs;
        let tip = refs.default_branch().and_then(|name| refs.get(&format!("refs/heads/{name}")));
        let Some(tip) = tip else { return Ok(false) };
        remotes.fetch([&RefTarget::on(remote, tip)], false)?;
        let shared = self.setup.workspace.scratch.merge_bases(change.head, CommitId(tip.0))?;
        Ok(shared.iter().any(|commit| graph.lineages[&change.head].commits.contains(commit)))
    }

    /// The tree that `change` lands alone, unless it conflicts.
    fn landing_tree(&self, change: &Change, facts: &Facts) -> Result<Option<TreeId>> {
        let landing = match &facts.on_base.merge {
            Some(landing) => landing.clone(),
            None => self.merger.merge(self.base.tip, change)?,
        };
        Ok(landing.tip().map(|tip| tip.tree))
    }

    /// The forge's rules hold for a queue of branches too, which may have no token.
    fn needs_pull_request(&mut self) -> Result<bool> {
        if self.needs_pull_request.is_none()
            && let Some(forge) = self.setup.inputs.forge.client()?
        {
            let rules = forge.rules(self.base.branch_name()?)?;
            self.needs_pull_request = Some(rules.needs_pull_request);
        }
        Ok(self.needs_pull_request == Some(true))
    }

    /// `tree` is what the head lands alone.
    fn count_reviews(&self, change: &Change, tree: TreeId) -> Result<ReviewCount> {
        let (forge, votes, pull) = self.on_forge(change);
        let reviews = forge.reviews(pull.number)?;
        let needed = self.setup.inputs.policy.config.votes.min.unwrap_or(0);
        let Readiness { tally, mut checks, .. } =
            votes.readiness_by(&reviews, pull, pull.head, Some(tree), needed)?;
        checks.retain(|check| !check.is_green());
        Ok(ReviewCount {
            vetoes: tally.vetoes().map(ToString::to_string).collect(),
            votes: tally.approvals().count(),
            has_vote_on_patch: tally.approvals().any(|approval| approval.is_same_patch),
            approvals: self.count_approvals(change, &reviews, tree)?,
            not_green: checks,
        })
    }

    fn count_approvals(&self, change: &Change, reviews: &[Review], tree: TreeId) -> Result<usize> {
        let (_, votes, pull) = self.on_forge(change);
        let needed = self.setup.inputs.policy.config.queue.approvals;
        let mut count = 0;
        for (account, head) in ordinary_approvals(reviews, &pull.author) {
            if count < needed
                && votes.is_writer(account)?
                && (head == pull.head || self.lands_same_patch(change, head, tree)?)
            {
                count += 1;
            }
        }
        Ok(count)
    }

    /// Whether an `earlier` head makes the same edits to the base as `tree` does. One that is gone does not.
    fn lands_same_patch(&self, change: &Change, earlier: CommitId, tree: TreeId) -> Result<bool> {
        let inputs = self.setup.inputs;
        let base = self.base.tip;
        let earlier = match inputs.finder().old_head(&earlier.to_string()) {
            Err(error) if error.kind == ErrorKind::Change => return Ok(false),
            found => Change { head: found?, ..change.clone() },
        };
        let Some(then) = self.merger.merge(base, &earlier)?.tip() else { return Ok(false) };
        let patch = |head, tree| self.merger.patch_digest(base, head, tree);
        Ok(patch(earlier.head, then.tree)? == patch(change.head, tree)?)
    }

    /// `tree` is what the queue's own merge gives, if that is clean.
    fn forge_merge(&self, change: &Change, tree: Option<TreeId>) -> Result<ForgeMerge> {
        let merger = self.merger;
        let base = self.base.tip;
        let Some(tree) = tree else { return Ok(ForgeMerge::GivesAnotherTree) };
        if !forge_would_land(merger, base, change.head, tree)? {
            return Ok(ForgeMerge::GivesAnotherTree);
        }
        if merger.method != Method::Rebase {
            return Ok(ForgeMerge::IsSame);
        }
        // A forge keeps each message as it is: with a `Landgate-*` line, or at the tip with one that skips CI.
        let own = merger.merge_tree.commits_to_replay(base.commit, change.head, &[])?;
        for &id in &own {
            let message = merger.scratch().commit_in_utf8(id)?.message;
            if has_reserved_line(&message) || (own.last() == Some(&id) && skips_ci(&message)) {
                return Ok(ForgeMerge::KeepsUnfitMessage);
            }
        }
        Ok(ForgeMerge::IsSame)
    }
}

/// Whether the forge's merge button, pressed for `head` while the base is at `onto`, would give `tree`.
pub(super) fn forge_would_land(
    merger: Merger<'_>,
    onto: Tip,
    head: CommitId,
    tree: TreeId,
) -> Result<bool> {
    // Whatever the method, a forge offers the button only if a plain merge has no conflict.
    let plain = Merger { method: Method::Merge, ..merger };
    let is_offered =
        merger.method != Method::Rebase || plain.merge_as_forge(onto, head)?.tip().is_some();
    Ok(is_offered && merger.merge_as_forge(onto, head)?.tip().is_some_and(|tip| tip.tree == tree))
}
