//! Which changes the queue may land at all.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::desk::{Desk, asks_the_forge};
use super::fate::{Fate, Wait};
use super::kinship::Kinship;
use crate::engine::{Changes, Pulls, Session};
use crate::forge::Forge;
use crate::model::change::Change;
use crate::model::ids::CommitId;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It may run in a job that has no token, and then leaves votes to the job that lands.
    Preview,
    Landing,
}

pub struct Admission {
    /// The changes that are not admitted, by their places in the list.
    pub settled: BTreeMap<usize, Fate>,
    /// What the forge says of the changes, and of all open pull requests, if it was asked.
    pub pulls: Pulls,
    /// By a change's id, the heads of the open pull requests that land with it though they are not
    /// in the list.
    pub carried: BTreeMap<String, Vec<CommitId>>,
}

impl Admission {
    pub fn of(session: &Session<'_>, changes: &Changes, purpose: Purpose) -> Result<Self> {
        session.place.observer.stage("admitting", 0);
        let forge = forge_for(session, changes, purpose)?;
        let mut pulls = changes.pulls.clone().unwrap_or_default();
        // After the list come the other open pull requests, which a change may contain.
        let mut all = changes.list.clone();
        if let Some(forge) = &forge {
            all.extend(with_the_others(session, &**forge, changes, &mut pulls)?);
        }
        let kinship = Kinship::of(session, &all)?;

        let desk = Desk::new(session, forge.as_deref(), &pulls, purpose, changes.by_default);
        let mut settled = BTreeMap::new();
        for (place, change) in changes.list.iter().enumerate() {
            let fate = match kinship.landed_as(place) {
                Some(commit) => Some(Fate::Landed(commit)),
                None => desk.objection_to(change)?,
            };
            settled.extend(fate.map(|fate| (place, fate)));
        }

        let admitted: Vec<usize> =
            (0..changes.list.len()).filter(|place| !settled.contains_key(place)).collect();
        let mut carried: BTreeMap<String, Vec<CommitId>> = BTreeMap::new();
        let mut carriers = Vec::new();
        for (place, other) in kinship.relatives(&admitted) {
            let is_held = if !kinship.contains(place, other) {
                // A push to a vetoed parent must not set free the child that has its older commits.
                let is_older = all[place].pull.is_none() || all[other].pull < all[place].pull;
                is_older
                    && kinship.share_unvouched(place, other, &admitted)
                    && desk.is_vetoed(&all[other])?
            } else if other < changes.list.len() {
                settled.contains_key(&other)
            } else {
                carried.entry(all[place].id.clone()).or_default().push(all[other].head);
                desk.objection_to(&all[other])?.is_some()
            };
            carriers
                .extend(is_held.then(|| (place, Fate::Waits(Wait::Contains(all[other].label())))));
        }
        settled.extend(carriers);
        Ok(Self { settled, pulls, carried })
    }
}

/// Enters in `pulls` those of `changes` and all open ones, and gives the open ones that are not listed.
fn with_the_others(
    session: &Session<'_>,
    forge: &dyn Forge,
    changes: &Changes,
    pulls: &mut Pulls,
) -> Result<Vec<Change>> {
    if changes.pulls.is_none() {
        let open = forge.open_pulls(session.base_branch()?)?;
        pulls.extend(open.into_iter().map(|pull| (pull.number, pull)));
    }
    let numbers: BTreeSet<u64> = changes.list.iter().filter_map(|change| change.pull).collect();
    let remotes = session.remotes();

    let mut targets = BTreeMap::new();
    for &number in pulls.keys().filter(|number| !numbers.contains(number)) {
        targets.extend(remotes.pull_target(number)?.map(|target| (number, target)));
    }
    for number in numbers {
        if let Entry::Vacant(not_open) = pulls.entry(number) {
            not_open.insert(forge.pull(number)?);
        }
    }
    remotes.pulls(&targets)
}

/// The forge that admission may ask. Refuses a landing whose conditions could not be checked.
fn forge_for<'a>(
    session: &Session<'a>,
    changes: &Changes,
    purpose: Purpose,
) -> Result<Option<Box<dyn Forge + 'a>>> {
    let config = &session.policy.config;
    let location = session.forge_location()?;
    let has_token = session.has_forge_token()?;
    if purpose == Purpose::Preview {
        if !has_token && (location.is_some() || asks_the_forge(session)) {
            let note = "without a token for the forge, votes, vetoes and required checks are \
                        left to --land";
            session.place.observer.note(note.into());
        }
        return if has_token && session.base_branch().is_ok() { session.forge() } else { Ok(None) };
    }

    let is_guarded = config.queue.label.is_some() || config.votes.min.is_some_and(|min| min > 0);
    if changes.by_default
        && !(is_guarded && changes.list.iter().all(|change| change.pull.is_some()))
    {
        return Err(Error::new(
            ErrorKind::Usage,
            "with no change named, --land would land anybody's work",
            "name the changes; or, on a forge, set `[queue] label` or `[votes] min` in the base's policy",
        ));
    }
    if location.is_none() && !asks_the_forge(session) && !changes.by_default {
        return Ok(None);
    }
    let forge = session.require_forge()?;
    if !has_token {
        return Err(Error::new(
            ErrorKind::Forge,
            "landing needs a token for the forge, to count vetoes and to close what has landed",
            "set GH_TOKEN, GITLAB_TOKEN or GITEA_TOKEN",
        ));
    }
    Ok(Some(forge))
}
