//! Lists the changes that ask to land. One whose ref is missing or lags is listed too, so that it alone waits.

use std::collections::HashSet;
use std::collections::btree_map::Entry;

use super::setup::Setup;
use crate::engine::inputs::{lag, set_title};
use crate::engine::{ChangeFinder, PolicyOrigin, Selection, trust};
use crate::events::{Note, Stage};
use crate::forge::Forge;
use crate::model::{
    Base, Change, ChangeId, ChangeName, CommitId, PullRequest, Pulls, Records, Submission,
    check_change_count,
};
use crate::{Error, ErrorKind, Result, RetryPolicy};

/// What the remote and the forge show at one moment.
#[derive(Default)]
pub(super) struct Listing<'a> {
    pub changes: Vec<Change>,
    /// The open pull requests that are not among `changes`, and that those may contain.
    pub others: Vec<Change>,
    /// What the forge says of the open pull requests, and of those among `changes`.
    pub pulls: Pulls,
    /// The pull requests for which the remote has no ref. They are listed at the heads that the forge gives.
    pub without_ref: HashSet<ChangeId>,
    /// The changes whose commits may have yet to be fetched from the main remote.
    pub to_fetch: HashSet<ChangeId>,
    /// There is none if admission may not ask it.
    pub forge: Option<Box<dyn Forge + 'a>>,
    /// The submissions as they stood, if this process serves them.
    pub submissions: Vec<Submission>,
    has_open_pulls: bool,
}

/// What the queue has seen of the changes that its command line names.
#[derive(Default)]
pub(super) struct Names {
    /// They have all been found once, so one that is missing now was withdrawn, and not mistyped.
    pub were_found: bool,
    /// The heads that they were first listed at. What the command line asks for them was done then, once.
    pub heads: Option<Vec<CommitId>>,
    /// These have landed. A later push under such a name is not urgent.
    pub landed: HashSet<ChangeId>,
}

impl<'a> Listing<'a> {
    pub fn read(setup: Setup<'a>, base: &Base, names: &Names) -> Result<Self> {
        let inputs = setup.inputs;
        let config = &inputs.policy.config;
        if setup.mode().lands() {
            trust::require_commits(setup.selection)?;
        }
        let finder = ChangeFinder { base, ..inputs.finder() };
        let mut listing = Self::default();
        match setup.selection {
            Selection::Named(named) if named.is_empty() => {}
            Selection::Named(named) => listing.changes = pin_named(setup, &finder, named, names)?,
            Selection::Default => {
                let has_branches = config.queue.branches.is_some();
                let forge = if has_branches && !config.has_admission_rule() {
                    None
                } else {
                    inputs.forge.client()?
                };
                if let Some(forge) = forge {
                    listing.pulls = open_pulls(setup, &*forge, base)?;
                    listing.has_open_pulls = true;
                    for pull in listing.pulls.clone().values().filter(|pull| !pull.draft) {
                        let change = listing.find_head(setup, pull)?;
                        listing.changes.push(change);
                    }
                } else if !has_branches {
                    listing.changes = finder.pin(&Selection::Default)?.list;
                }
                if has_branches {
                    let branches = inputs.queue_branches()?;
                    listing.to_fetch.extend(branches.iter().map(|branch| branch.id.clone()));
                    listing.changes.extend(branches);
                }
            }
            local => listing.changes = finder.pin(local)?.list,
        }
        Ok(listing)
    }

    /// Adds the submitted commits. Each takes the place of a branch of its name, wherever that is by now.
    pub fn add_submissions(&mut self, setup: Setup<'_>, records: &Records) {
        self.submissions.clone_from(&records.submissions);
        // A policy from one work tree must not judge the work of another.
        let only = match setup.inputs.policy.origin {
            PolicyOrigin::Base => None,
            _ => setup.request.submitter.as_ref(),
        };
        let own = records.submissions.iter().find(|it| Some(&it.run) == only);
        for Submission { change, .. } in records.current_submissions() {
            if own.is_none_or(|own| own.change.id == change.id) {
                self.changes.retain(|listed| listed.id != change.id);
                self.to_fetch.remove(&change.id);
                self.changes.push(Change { is_submitted: true, ..change.clone() });
            }
        }
    }

    /// Connects to the forge, if admission may ask it, and adds what that says of the pull requests.
    pub fn ask_forge(&mut self, setup: Setup<'a>, base: &Base) -> Result<()> {
        let forge = forge_to_ask(setup, &self.changes)?;
        if let Some(forge) = &forge {
            if !self.has_open_pulls {
                let open = forge.open_pulls(base.branch_name()?)?;
                self.pulls = open.into_iter().map(|pull| (pull.number, pull)).collect();
            }
            let listed: HashSet<u64> = self.changes.iter().filter_map(|it| it.pull).collect();
            for pull in self.pulls.clone().values().filter(|it| !listed.contains(&it.number)) {
                let other = self.find_head(setup, pull)?;
                self.others.push(other);
            }
            for number in listed {
                if let Entry::Vacant(not_open) = self.pulls.entry(number) {
                    not_open.insert(forge.pull(number)?);
                }
            }
        }
        for change in &mut self.changes {
            set_title(change, &self.pulls);
        }
        self.forge = forge;
        Ok(())
    }

    fn find_head(&mut self, setup: Setup<'_>, pull: &PullRequest) -> Result<Change> {
        let name = ChangeName::Pull { number: pull.number, pin: None, repository: None };
        let mut change = match setup.inputs.remotes.pull_head(pull.number)? {
            Some(target) => {
                self.to_fetch.insert(name.id());
                name.at(CommitId(target.id.0))
            }
            None => {
                self.without_ref.insert(name.id());
                name.at(pull.head)
            }
        };
        set_title(&mut change, &self.pulls);
        Ok(change)
    }
}

fn pin_named(
    setup: Setup<'_>,
    finder: &ChangeFinder<'_>,
    named: &[ChangeName],
    names: &Names,
) -> Result<Vec<Change>> {
    let mut named = named.to_vec();
    if setup.inputs.policy.config.queue.delete_branches {
        named.retain(|name| !names.landed.contains(&name.id()));
    }
    let may_be_withdrawn = names.were_found && setup.mode().is_watching();
    match finder.pin(&Selection::Named(named.clone())) {
        Err(Error { kind: ErrorKind::Change, .. }) if may_be_withdrawn => {}
        pinned => return Ok(pinned?.list),
    }
    let mut changes = Vec::new();
    for name in named {
        match finder.pin(&Selection::Named(vec![name])) {
            Err(Error { kind: ErrorKind::Change, .. }) => {}
            pinned => changes.extend(pinned?.list),
        }
    }
    Ok(changes)
}

/// Lists the open pull requests. A forge moves a ref a moment after the push, so a run that looks only once
/// waits a little for one that lags.
fn open_pulls(setup: Setup<'_>, forge: &dyn Forge, base: &Base) -> Result<Pulls> {
    let remotes = &setup.inputs.remotes;
    let observer = setup.workspace.observer;
    observer.stage(Stage::ListingPulls, 0);
    let mut retry = RetryPolicy::default();
    loop {
        let pulls = forge.open_pulls(base.branch_name()?)?;
        check_change_count(pulls.iter().filter(|pull| !pull.draft).count())?;
        let mut lagging = None;
        for pull in pulls.iter().filter(|it| !it.draft && setup.may_have_asked(it, None)) {
            let target = remotes.pull_head(pull.number)?;
            if target.as_ref().is_none_or(|target| target.id != pull.head.into()) {
                lagging = Some(lag(pull, target.as_ref()));
            }
        }
        if let Some(mismatch) = &lagging
            && !setup.mode().is_watching()
            && retry.pause(|pause| observer.note(Note::RefLags { mismatch, pause }))?
        {
            remotes.forget_listings();
            continue;
        }
        return Ok(pulls.into_iter().map(|pull| (pull.number, pull)).collect());
    }
}

/// Returns the forge if admission may ask it. It refuses a landing whose conditions cannot be checked.
fn forge_to_ask<'a>(setup: Setup<'a>, changes: &[Change]) -> Result<Option<Box<dyn Forge + 'a>>> {
    let inputs = setup.inputs;
    let config = &inputs.policy.config;
    let forge = &inputs.forge;
    let observer = setup.workspace.observer;
    let needs_forge = config.key_that_needs_reviews().is_some() || inputs.lands_by_forge();
    let is_wanted = forge.location()?.is_some() || needs_forge;
    let has_token = forge.has_token()?;
    // The forge is told nothing of a landing on a local base.
    let is_local = inputs.base.remote().is_none();
    if !setup.mode().lands() {
        if is_wanted && !has_token && (!is_local || needs_forge) {
            observer.note(Note::VotesNotChecked);
        }
        let may_ask = has_token && inputs.base.branch_name().is_ok();
        return if may_ask { forge.client() } else { Ok(None) };
    }

    let takes_local_branches = is_local && matches!(setup.selection, Selection::Branches);
    if setup.is_by_default() && !takes_local_branches && !have_all_asked(setup, changes)? {
        let instead = if is_local {
            "or add --branches for all local branches"
        } else {
            "or set `[queue] branches` in the base's policy, or on a forge `[queue] label`, `[queue] approvals` or `[votes] min`"
        };
        return Err(Error::usage(
            "with no change named, --land would land anybody's work",
            format!("name the changes that `landgate queue` lists; {instead}"),
        ));
    }
    let has_pulls = changes.iter().any(|change| change.pull.is_some());
    // Where the policy asks for votes or checks, a branch waits whatever the forge says.
    if is_local && !has_token && !(has_pulls && needs_forge) {
        if has_pulls && is_wanted {
            observer.note(Note::VetoesNotRead);
        }
        return Ok(None);
    }
    let are_branches = config.queue.branches.is_some()
        && changes.iter().all(|it| it.is_submitted || inputs.queue_branch(it).is_some());
    if (!is_wanted && !setup.is_by_default()) || (are_branches && !has_token && !needs_forge) {
        return Ok(None);
    }
    let client = forge.require_client()?;
    if !has_token {
        return Err(Error::forge(
            "landing needs a token for the forge, to count vetoes and to close what has landed",
            "set GH_TOKEN, GITLAB_TOKEN or GITEA_TOKEN",
        ));
    }
    Ok(Some(client))
}

/// Whether the policy has a rule by which each of `changes` asks to land.
fn have_all_asked(setup: Setup<'_>, changes: &[Change]) -> Result<bool> {
    let inputs = setup.inputs;
    let config = &inputs.policy.config;
    for change in changes.iter().filter(|change| !change.is_submitted) {
        // Only a writer can push a branch, so that stands in for a label.
        let has_asked = match inputs.queue_branch(change) {
            Some(name) => {
                let listing = inputs.remotes.listing(inputs.remotes.require_main()?)?;
                listing.refs.get(&name) == Some(change.head.into())
            }
            None => change.pull.is_some() && config.has_admission_rule(),
        };
        if !has_asked {
            return Ok(false);
        }
    }
    Ok(config.has_admission_rule() || config.queue.branches.is_some())
}
