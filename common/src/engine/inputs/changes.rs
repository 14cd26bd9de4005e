//! Turns the names of changes, or a default choice of them, into commits that the scratch repository
//! has.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::forge::ForgeAccess;
use super::remotes::{RefTarget, Remotes};
use super::work_trees::WorkTrees;
use crate::engine::Merger;
use crate::events::{Note, Stage};
use crate::forge::Forge;
use crate::git::Fetcher;
use crate::model::{
    Base, Change, ChangeId, ChangeName, CommitId, Lineage, Method, ObjectId, PullRequest,
    PullState, Pulls, Tip, TreeId, address, check_change_count,
};
use crate::text::first_lines;
use crate::{Error, ErrorKind, Result, RetryPolicy};

const LAG_REMEDY: &str =
    "run again in a moment; if it stays so, check --remote and `[forge] pr_ref`";

/// Which changes the user asks about.
#[derive(Clone, Debug)]
pub enum Selection {
    Named(Vec<ChangeName>),
    /// The local branches that are not in the base yet.
    Branches,
    /// The work trees that differ from the base, as they are on disk.
    WorkTrees,
    /// The forge's open pull requests against the base. Without a forge, it means `Branches`.
    Default,
}

/// A [`Selection`], pinned to commits.
#[derive(Clone, Debug)]
pub(crate) struct Changes {
    pub list: Vec<Change>,
    /// Nobody named them, so one that conflicts is nobody's mistake.
    pub by_default: bool,
    /// All pull requests that are open against the base, drafts too, if the list came from the forge.
    pub pulls: Option<Pulls>,
}

/// Finds changes on the remotes, on the forge and in the user's repository.
pub(crate) struct ChangeFinder<'a> {
    pub remotes: &'a Remotes<'a>,
    pub base: &'a Base,
    pub forge: &'a ForgeAccess<'a>,
    pub merger: Merger<'a>,
}

impl Selection {
    /// Selects `changes` again, wherever their heads are by now.
    pub(crate) fn of<'c>(changes: impl IntoIterator<Item = &'c Change>) -> Self {
        Self::Named(changes.into_iter().map(Change::name).collect())
    }

    /// Whether it takes any work tree.
    pub(crate) fn has_work_trees(&self) -> bool {
        match self {
            Self::Named(names) => names.iter().any(|name| matches!(name, ChangeName::Path(_))),
            other => matches!(other, Self::WorkTrees),
        }
    }

    /// The remote commits that pinning it is likely to want, so that they can come with the base.
    pub(super) fn remote_heads(&self, remotes: &Remotes<'_>) -> Result<Vec<RefTarget>> {
        let Self::Named(names) = self else { return Ok(Vec::new()) };
        names.iter().filter_map(|name| on_remote(name, remotes).transpose()).collect()
    }
}

/// Gives `change` the title and the description of its pull request, if that is among `pulls`.
pub(crate) fn set_title(change: &mut Change, pulls: &Pulls) {
    if let Some(pull) = change.pull_in(pulls) {
        change.title = Some(pull.title.clone());
        change.description = pull.description.clone();
    }
}

impl ChangeFinder<'_> {
    pub fn pin(&self, selection: &Selection) -> Result<Changes> {
        let (list, pulls) = match selection {
            Selection::Named(names) => (self.named(names)?, None),
            Selection::Default if let Some(forge) = self.forge.client()? => {
                let (pulls, heads) = self.open_pulls(&*forge)?;
                let mut list = self.fetch_pulls(&heads)?;
                for change in &mut list {
                    set_title(change, &pulls);
                }
                (list, Some(pulls))
            }
            Selection::Default | Selection::Branches => (self.branches()?, None),
            Selection::WorkTrees => (self.not_landed(self.work_trees()?.all()?)?, None),
        };
        list.par_iter().try_for_each(|change| self.require_history(change))?;
        Ok(Changes { list, by_default: !matches!(selection, Selection::Named(_)), pulls })
    }

    /// Pins the commit that `submit` is given, or else the one that is checked out here. With it come the paths
    /// that are not committed, if it is checked out here. Work that would seem to be submitted is refused.
    pub fn pin_to_submit(&self, name: Option<&ChangeName>) -> Result<(Change, Vec<String>)> {
        let scratch = self.merger.scratch();
        let differing = |head: CommitId, files: TreeId| -> Result<Vec<String>> {
            let delta = scratch.delta(scratch.tip(head)?.tree, files)?;
            Ok(delta.files.keys().map(ToString::to_string).collect())
        };
        let work_trees = self.work_trees()?;
        let (change, uncommitted) = match name {
            Some(name @ ChangeName::Revision(_)) => {
                let mut named = self.named_commits(std::slice::from_ref(name))?;
                let Change { id, head, lasting_name, .. } =
                    named.remove(&name.id()).expect("it was found");
                let change = ChangeName::Revision(lasting_name.unwrap_or(id.to_string())).at(head);
                // There may be no work tree here, or one that is in the middle of something.
                let mut uncommitted = Vec::new();
                if let Ok(here) = work_trees.checked_out(".") {
                    let working_copy = here.jj.map(|jj| jj.revisions("@")).transpose()?;
                    if working_copy.iter().flatten().any(|it| it.commit == head) {
                        refuse_if_any(
                            &differing(head, here.files)?,
                            "run `jj status`, which records it",
                        )?;
                    } else if here.change.head == head {
                        uncommitted = differing(head, here.files)?;
                    }
                }
                (change, uncommitted)
            }
            path => {
                let here =
                    work_trees.checked_out(&path.map_or(".".into(), |it| it.id().to_string()))?;
                let remedy = match here.jj {
                    Some(_) => "run `jj commit`",
                    None => {
                        "commit it, or remove it. To land only what is committed, name the branch"
                    }
                };
                refuse_if_any(&differing(here.change.head, here.files)?, remedy)?;
                (here.change, Vec::new())
            }
        };
        self.require_history(&change)?;
        Ok((change, uncommitted))
    }

    /// Fetches the heads of pull requests, given by their numbers.
    pub fn fetch_pulls(&self, heads: &BTreeMap<u64, RefTarget>) -> Result<Vec<Change>> {
        self.remotes.fetch(heads.values(), false)?;
        let name = |number| ChangeName::Pull { number, pin: None, repository: None };
        heads.iter().map(|(&number, target)| self.change_at(&name(number), target)).collect()
    }

    /// Finds a head that was pushed over. No ref leads to it any more, so its id is also looked for
    /// among the heads of earlier runs, and on the remote.
    pub fn old_head(&self, typed: &str) -> Result<CommitId> {
        if let ChangeName::Path(path) = ChangeName::parse(typed)? {
            return Ok(self.work_trees()?.named(&path)?.head);
        }
        let name = ChangeName::Revision(typed.to_owned());
        let Remotes { user, fetcher, main, .. } = self.remotes;
        if user.tracking_name(typed)?.is_some() || user.resolve(&[typed])?[0].is_some() {
            // An old head has no work tree, so nothing is said of uncommitted edits.
            let old = Vec::from_iter(self.named_commits(&[name])?.into_values()).swap_remove(0);
            self.require_history(&old)?;
            return Ok(old.head);
        }
        let gone = |cause: &str| {
            Error::change(
                format!("cannot find the old head: {cause}"),
                "give --since its whole id, or fetch it from a clone that still has it",
            )
        };
        let unknown = || gone(&format!("`{typed}` names no commit here"));
        let id: ObjectId =
            fetcher.expand_fetched_id(typed).or(typed.parse().ok()).ok_or_else(unknown)?;
        let target = RefTarget { id, remote: main.clone(), suffix: String::new() };
        self.remotes.fetch([&target], false).map_err(|error| match error.kind {
            ErrorKind::Remote => gone(&error.message),
            _ => error,
        })?;
        let head = if fetcher.scratch.has(id)? { fetcher.scratch.peel(id, "")? } else { None };
        let head = head.ok_or_else(unknown)?;
        self.require_history(&name.at(head))?;
        Ok(head)
    }

    /// Reads a pull request as the forge has it now. It must be open, and against the base.
    pub fn open_pull(&self, forge: &dyn Forge, number: u64) -> Result<PullRequest> {
        let pull = forge.pull(number)?;
        let base = self.base.branch_name()?;
        let (problem, remedy) = match pull.state {
            PullState::Open if pull.base == base => return Ok(pull),
            PullState::Open => {
                (format!("is against `{}`, not `{base}`", pull.base), "name its base with --base")
            }
            PullState::Closed => {
                ("is closed".to_owned(), "leave it out; if it has not landed, reopen it")
            }
            PullState::Merged => ("has landed already".to_owned(), "leave it out"),
        };
        Err(Error::change(format!("#{number} {problem}"), remedy))
    }

    /// Looks again, and fails unless the pull request is still open against the base and at `head`.
    pub fn confirm_head(&self, forge: &dyn Forge, number: u64, head: CommitId) -> Result<()> {
        let mut retry = RetryPolicy::default();
        self.remotes.forget_listings();
        loop {
            let target = self.remotes.pull_head(number)?;
            if target.as_ref().is_none_or(|target| target.id != head.into()) {
                return Err(Error::change(
                    format!("the head of #{number} moved from {} meanwhile", head.short()),
                    "run again, to measure the new head",
                ));
            }
            let pull = self.open_pull(forge, number)?;
            if pull.head == head {
                return Ok(());
            }
            self.remotes.wait_for_ref(&lag(&pull, target.as_ref()), LAG_REMEDY, &mut retry)?;
        }
    }

    /// Lists the pull requests against the base, and finds the heads of those that are no drafts.
    fn open_pulls(&self, forge: &dyn Forge) -> Result<(Pulls, BTreeMap<u64, RefTarget>)> {
        self.remotes.fetcher.observer.stage(Stage::ListingPulls, 0);
        let mut pulls = Pulls::new();
        let mut heads = BTreeMap::new();
        let mut retry = RetryPolicy::default();
        // If the forge and a ref disagree, either may be behind, so each round asks both.
        loop {
            let mut listed = forge.open_pulls(self.base.branch_name()?)?;
            check_change_count(listed.iter().filter(|pull| !pull.draft).count())?;
            listed.retain(|pull| !heads.contains_key(&pull.number));
            let mut mismatch = None;
            for pull in listed {
                let head = if pull.draft { None } else { self.remotes.pull_head(pull.number)? };
                if pull.draft || head.as_ref().is_some_and(|head| head.id == pull.head.into()) {
                    if let Some(head) = head {
                        heads.insert(pull.number, head);
                    }
                    pulls.insert(pull.number, pull);
                } else {
                    mismatch.get_or_insert_with(|| lag(&pull, head.as_ref()));
                }
            }
            let Some(mismatch) = mismatch else { return Ok((pulls, heads)) };
            self.remotes.wait_for_ref(&mismatch, LAG_REMEDY, &mut retry)?;
        }
    }

    fn work_trees(&self) -> Result<WorkTrees<'_>> {
        WorkTrees::list(self.remotes.user, self.merger)
    }

    fn named(&self, names: &[ChangeName]) -> Result<Vec<Change>> {
        let (paths, others): (Vec<_>, Vec<_>) =
            names.iter().cloned().partition(|name| matches!(name, ChangeName::Path(_)));
        let mut changes = self.named_commits(&others)?;
        if names.iter().any(|name| name.pull().is_none()) {
            let work_trees = self.work_trees()?;
            work_trees
                .note_edits_to(&Vec::from_iter(changes.values().filter(|it| it.pull.is_none())))?;
            let pinned = paths.par_iter().map(|path| work_trees.named(&path.id()));
            for change in pinned.collect::<Result<Vec<_>>>()? {
                changes.insert(change.id.clone(), Change { is_named: true, ..change });
            }
        }
        // A change has the position of its first name.
        Ok(names.iter().filter_map(|name| changes.remove(&name.id())).collect())
    }

    fn named_commits(&self, names: &[ChangeName]) -> Result<BTreeMap<ChangeId, Change>> {
        let mut retry = RetryPolicy::default();
        let targets: Vec<RefTarget> = loop {
            let targets = self.locate(names)?;
            match names.iter().zip(&targets).find_map(|(name, it)| off_its_pin(name, it.as_ref())) {
                None => break targets.into_iter().flatten().collect(),
                Some(mismatch) => {
                    let remedy = "look at what was pushed, and pin the head that you mean";
                    self.remotes.wait_for_ref(&mismatch, remedy, &mut retry)?;
                }
            }
        };
        self.remotes.fetch(&targets, false)?;

        // If both `12` and `12@3fa9c1e` are named, the pin holds.
        let mut changes = BTreeMap::new();
        for (name, target) in names.iter().zip(targets) {
            let mut change = Change { is_named: true, ..self.change_at(name, &target)? };
            change.lasting_name = self.remotes.user.lasting_name(&change.id, change.head)?;
            let first: &mut Change = changes.entry(name.id()).or_insert_with(|| change.clone());
            first.pin = first.pin.take().or(change.pin);
        }
        Ok(changes)
    }

    /// Finds what each name points at. Only a pinned pull request may be missing, since it may be
    /// about to appear.
    fn locate(&self, names: &[ChangeName]) -> Result<Vec<Option<RefTarget>>> {
        let remotes = self.remotes;
        let user = self.remotes.user;
        let mut targets = Vec::new();
        let mut local = Vec::new();
        for (index, name) in names.iter().enumerate() {
            let target = on_remote(name, remotes)?;
            match (name, &target) {
                (ChangeName::Pull { number, pin, .. }, None)
                    if pin.is_none() || remotes.offline =>
                {
                    return Err(no_such_pull(*number, remotes)?);
                }
                (ChangeName::Pull { .. } | ChangeName::Path(_), _) => {}
                (ChangeName::Revision(typed), Some(_)) => remotes.warn_of_local_branch(typed)?,
                (ChangeName::Revision(typed), None) => match user.tracking_name(typed)? {
                    Some(name) => {
                        let branch = format!("branch `{}`", name.branch);
                        return Err(missing(remotes.lacks(&name.remote, &branch)));
                    }
                    None => local.push((index, typed.as_str())),
                },
            }
            targets.push(target);
        }
        let revisions: Vec<&str> = local.iter().map(|(_, revision)| *revision).collect();
        for ((index, revision), commit) in local.into_iter().zip(user.resolve_changes(&revisions)?)
        {
            let commit =
                commit.ok_or_else(|| missing(format!("`{revision}` names no commit here")))?;
            targets[index] = Some(RefTarget::local(commit));
        }
        Ok(targets)
    }

    fn change_at(&self, name: &ChangeName, target: &RefTarget) -> Result<Change> {
        let head = self.remotes.fetcher.scratch.peel(target.id, &target.suffix)?;
        Ok(name.at(head.ok_or_else(|| missing(format!("`{}` names no commit", name.id())))?))
    }

    fn branches(&self) -> Result<Vec<Change>> {
        let user = self.remotes.user;
        let Fetcher { scratch, observer, .. } = self.remotes.fetcher;
        let branches = user.refs(&["refs/heads"])?;
        let heads: Vec<CommitId> = branches.values().map(|id| CommitId(id.0)).collect();
        let outside = scratch.commits_outside(self.base.tip.commit, &heads)?;

        let tags = user.refs(&["refs/tags"])?;
        let mut changes = Vec::new();
        let mut ids = HashSet::new();
        for (full_name, head) in branches.keys().zip(heads).filter(|(_, it)| outside.contains(it)) {
            // An id must mean the same change when it is typed back.
            let short = full_name.trim_start_matches("refs/heads/");
            let is_shadowed = tags.contains_key(&format!("refs/tags/{short}"))
                || user.tracking_name(short)?.is_some();
            let mut names = [short, full_name].into_iter().skip(usize::from(is_shadowed));
            let name = names.find_map(ChangeName::if_read_as_revision).unwrap_or_else(|| {
                observer.note(Note::BranchCannotBeTyped(short));
                ChangeName::Revision(head.to_string())
            });
            if ids.insert(name.id()) {
                changes.push(name.at(head));
            }
        }
        let changes = self.not_landed(changes)?;
        check_change_count(changes.len())?;
        self.work_trees()?.note_all_edits()?;
        Ok(changes)
    }

    /// Drops the changes that are in the base, and those that a squash or a rebase has landed.
    fn not_landed(&self, changes: Vec<Change>) -> Result<Vec<Change>> {
        let scratch = self.merger.scratch();
        let base = self.base.tip;
        let lineages = scratch.lineages(base.commit, changes.iter().map(|change| change.head))?;
        let has_landed = |change: &Change, lineage: &Lineage| -> Result<bool> {
            if lineage.commits.is_empty() || lineage.landed.iter().any(|it| it.head == change.head)
            {
                return Ok(true);
            }
            // Others leave no trailer. A merge can tell, and is needed only if the base has changed
            // every file that the change does.
            let Some(fork) = lineage.only_merge_base().filter(|it| *it != base.commit) else {
                return Ok(false);
            };
            let edits =
                scratch.delta(scratch.tip(fork)?.tree, scratch.tip(change.head)?.tree)?.files;
            for (path, edit) in &edits {
                if scratch.entry_at(base.tree, path.as_ref())? == edit.old {
                    return Ok(false);
                }
            }
            let merger = Merger { method: Method::Merge, ..self.merger };
            let lands_nothing = |tip: Tip| tip.tree == base.tree;
            Ok(!edits.is_empty() && merger.merge(base, change)?.tip().is_some_and(lands_nothing))
        };
        let open = |(change, lineage): (Change, Arc<Lineage>)| {
            match has_landed(&change, &lineage) {
                Ok(true) => Ok(None),
                // A change that is past a limit is refused later, and by its name.
                Ok(false) | Err(Error { kind: ErrorKind::Limit, .. }) => Ok(Some(change)),
                Err(error) => Err(error),
            }
        };
        changes.into_par_iter().zip(lineages).map(open).filter_map(Result::transpose).collect()
    }

    pub fn require_history(&self, change: &Change) -> Result<()> {
        if !self.remotes.fetcher.scratch.may_hide_merge_base(self.base.tip.commit, change.head)? {
            return Ok(());
        }
        let label = change.label();
        Err(Error::repository(
            format!("this shallow clone's history ends before {label} and the base meet"),
            "run without --offline, or deepen the clone with `git fetch --unshallow`",
        ))
    }
}

fn refuse_if_any(uncommitted: &[String], remedy: &str) -> Result<()> {
    if uncommitted.is_empty() {
        return Ok(());
    }
    let paths = first_lines(uncommitted.to_vec(), 10).replace('\n', ", ");
    Err(Error::change(
        format!("nothing is submitted, since this work is not committed: {paths}"),
        remedy,
    ))
}

fn on_remote(name: &ChangeName, remotes: &Remotes<'_>) -> Result<Option<RefTarget>> {
    match name {
        ChangeName::Pull { number, repository, .. } => {
            if let Some(named) = repository {
                require_same_repository(named, remotes)?;
            }
            remotes.pull_head(*number)
        }
        ChangeName::Revision(typed) => match remotes.user.tracking_name(typed)? {
            Some(name) => Ok(remotes.tracked(&name)?.map(|tracked| tracked.target)),
            None => Ok(None),
        },
        ChangeName::Path(_) => Ok(None),
    }
}

/// Refuses the URL of another repository's pull request. A host can have many names, so only the
/// path is compared.
fn require_same_repository(named: &str, remotes: &Remotes<'_>) -> Result<()> {
    let remote = remotes.require_main()?;
    let url = remotes.user.configured_url(remote).as_deref().and_then(address::parse);
    match url.map(|url| address::repository_path(&url).to_lowercase()) {
        Some(ours) if !named.to_lowercase().ends_with(&format!("/{ours}")) => Err(Error::change(
            format!("that pull request belongs to {named}, but remote `{remote}` is {ours}"),
            "choose its remote with --remote NAME, or name it by its number",
        )),
        _ => Ok(()),
    }
}

/// Says what is wrong if a pinned pull request is not at its pin.
fn off_its_pin(name: &ChangeName, target: Option<&RefTarget>) -> Option<String> {
    let number = name.pull()?;
    let pin = name.pin()?;
    match target {
        Some(target) if target.id.to_string().starts_with(pin) => None,
        Some(target) => Some(format!("#{number} is at {}, not at {pin:.7}", target.id.short())),
        None => Some(format!("#{number} has no ref on the remote")),
    }
}

/// Says how the forge and the ref of `pull` disagree.
pub(crate) fn lag(pull: &PullRequest, target: Option<&RefTarget>) -> String {
    let found = target.map_or("is missing".into(), |target| format!("is at {}", target.id.short()));
    format!("the forge lists #{} at {}, but its ref {found}", pull.number, pull.head.short())
}

fn no_such_pull(number: u64, remotes: &Remotes<'_>) -> Result<Error> {
    let pull = format!("pull request #{number} (no {})", remotes.pull_refs(number).join(" or "));
    let remote = remotes.require_main()?;
    let is_gitlabs = |(name, _): (&str, _)| name.starts_with("refs/merge-requests/");
    let remedy = if remotes.offline {
        "run without --offline"
    } else if remotes.listing(remote)?.refs.iter().any(is_gitlabs)
        || remotes.user.configured_url(remote).is_some_and(|url| url.contains("gitlab"))
    {
        "check the number, and --remote; GitLab deletes this ref 14 days after a merge request is \
         closed or merged, so name the branch of an older one"
    } else {
        "check the number, and --remote"
    };
    Ok(Error::change(remotes.lacks(remote, &pull), remedy))
}

fn missing(message: String) -> Error {
    let remedy = "name a pull request (12), a branch, a commit or a work tree (./x); `git branch --all` lists branches, and a command goes after `--`";
    Error::change(message, remedy)
}
