//! Which changes the queue may land at all.

use std::collections::BTreeMap;

use super::landed::Standing;
use super::sift::Fate;
use crate::engine::{Changes, Pulls, Selection, Session, Teller};
use crate::forge::Forge;
use crate::model::change::{Change, ChangeName, label};
use crate::model::pull::{PullRequest, PullState};
use crate::model::votes::{NextAction, RequiredCheck};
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
    /// What the forge says of the pull requests among the changes, if it was asked.
    pub pulls: Pulls,
}

impl Admission {
    pub fn of(session: &Session<'_>, changes: &Changes, purpose: Purpose) -> Result<Self> {
        session.place.observer.stage("admitting", 0);
        let forge = forge_for(session, changes, purpose)?;
        let standings = session.standings(&changes.list)?;
        let landed = standings
            .iter()
            .enumerate()
            .filter_map(|(place, standing)| Some((place, Fate::Landed(standing.landed_as?))));
        let mut admission =
            Self { settled: landed.collect(), pulls: changes.pulls.clone().unwrap_or_default() };

        let mut others = Pulls::new();
        if let Some(forge) = &forge {
            others = forge
                .open_pulls(session.base_branch()?)?
                .into_iter()
                .map(|pull| (pull.number, pull))
                .collect();
            for number in changes.list.iter().filter_map(|change| change.pull) {
                admission
                    .pulls
                    .insert(number, others.remove(&number).map_or_else(|| forge.pull(number), Ok)?);
            }
        }
        let mut desk = Desk {
            session,
            teller: forge.as_deref().map(|forge| Teller::new(session, forge)),
            purpose,
        };
        for (place, change) in changes.list.iter().enumerate() {
            if !admission.settled.contains_key(&place) {
                let pull = change.pull.and_then(|number| admission.pulls.get(&number));
                let wait = desk.wait_of(change, pull, changes.by_default)?;
                admission.settled.extend(wait.map(|wait| (place, Fate::Waits(wait))));
            }
        }
        admission.hold_carriers(&mut desk, &changes.list, &standings, &others)?;
        Ok(admission)
    }

    /// What waits must not land by way of a change that contains it. `others` are the open pull
    /// requests that were not asked about.
    fn hold_carriers(
        &mut self,
        desk: &mut Desk<'_>,
        changes: &[Change],
        standings: &[Standing],
        others: &Pulls,
    ) -> Result<()> {
        let is_waiting = |place: &usize| matches!(self.settled.get(place), Some(Fate::Waits(_)));
        let mut waiting: BTreeMap<_, String> = (0..changes.len())
            .filter(is_waiting)
            .map(|place| (changes[place].head, changes[place].label()))
            .collect();
        let admitted: Vec<usize> =
            (0..changes.len()).filter(|place| !self.settled.contains_key(place)).collect();
        for pull in others.values().filter(|pull| {
            admitted.iter().any(|&place| standings[place].lineage.own.contains(&pull.head))
        }) {
            let carried =
                Change { id: pull.number.to_string(), head: pull.head, pull: Some(pull.number) };
            if desk.wait_of(&carried, Some(pull), false)?.is_some() {
                waiting.insert(pull.head, label(&carried.id));
            }
        }
        for place in admitted {
            let parent = standings[place].lineage.own.iter().find_map(|commit| waiting.get(commit));
            self.settled.extend(parent.map(|parent| (place, Fate::carrying(parent))));
        }
        Ok(())
    }
}

struct Desk<'a> {
    session: &'a Session<'a>,
    teller: Option<Teller<'a>>,
    purpose: Purpose,
}

impl Desk<'_> {
    /// What `change` waits for, if anything. Naming a change stands in for the label, and no more.
    fn wait_of(
        &mut self,
        change: &Change,
        pull: Option<&PullRequest>,
        needs_label: bool,
    ) -> Result<Option<String>> {
        let session = self.session;
        let config = &session.policy.config;
        let Some(pull) = pull else {
            let is_barred = self.purpose == Purpose::Landing && asks_the_forge(session);
            return Ok(is_barred.then(|| {
                "the policy asks for votes or checks, which only a pull request can have".to_owned()
            }));
        };
        let missing_label = config
            .queue
            .label
            .as_ref()
            .filter(|wanted| needs_label && !pull.labels.contains(wanted));
        let wait = match (pull.state, missing_label) {
            (PullState::Closed | PullState::Merged, _) => "it is no longer open".to_owned(),
            _ if pull.base != session.base_branch()? => format!("it is against `{}`", pull.base),
            _ if pull.draft => "it is a draft".to_owned(),
            (_, Some(label)) => format!("it lacks the label `{label}`"),
            _ if pull.head != change.head => {
                "the forge and its ref disagree about its head".to_owned()
            }
            _ => return self.wait_for_voters(change, pull),
        };
        Ok(Some(wait))
    }

    fn wait_for_voters(&mut self, change: &Change, pull: &PullRequest) -> Result<Option<String>> {
        let session = self.session;
        let Some(teller) = &mut self.teller else { return Ok(None) };
        let tree =
            session.lander().land(session.base.tip, change.head)?.tip().map(|landed| landed.tree);
        let standing = teller.standing(
            pull,
            change.head,
            tree,
            session.policy.config.votes.min.unwrap_or(0),
        )?;
        let list = |items: Vec<String>| items.join(", ");
        let not_green = standing.checks.iter().filter(|check| !RequiredCheck::is_green(check));
        let not_green: Vec<String> = not_green.map(|check| format!("`{}`", check.name)).collect();
        Ok(match standing.next {
            // It cannot land, and the search will say why.
            NextAction::MendConflict => None,
            NextAction::AnswerVeto => Some(format!(
                "it is vetoed by {}",
                list(standing.tally.vetoes().map(ToString::to_string).collect())
            )),
            NextAction::Vote => Some(format!(
                "it has {} of {} votes",
                standing.tally.approvals().count(),
                standing.needed
            )),
            // The votes need not be on today's landing tree: the queue measures the one that lands.
            _ if not_green.is_empty() => None,
            _ => Some(format!("its required check {} is not green", list(not_green))),
        })
    }
}

fn asks_the_forge(session: &Session<'_>) -> bool {
    let votes = &session.policy.config.votes;
    votes.min.is_some_and(|min| min > 0) || !votes.required_checks.is_empty()
}

/// The forge that admission may ask. Refuses a landing whose conditions could not be checked.
fn forge_for<'a>(
    session: &Session<'a>,
    changes: &Changes,
    purpose: Purpose,
) -> Result<Option<Box<dyn Forge + 'a>>> {
    let config = &session.policy.config;
    let location = session.forge_location()?;
    let has_token = location.is_some_and(|location| location.token_source().is_some());
    if purpose == Purpose::Preview {
        if !has_token && (location.is_some() || asks_the_forge(session)) {
            session.place.observer.note("without a token for the forge, votes, vetoes and required checks are left to --land".into());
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

impl Session<'_> {
    /// What has happened since `plan` was admitted, if it can no longer land as it was tested.
    pub fn upset(&self, changes: &Changes, plan: &[&Change]) -> Result<Option<String>> {
        let names = Selection::Named(
            plan.iter().map(|change| ChangeName::parse(&change.id)).collect::<Result<_>>()?,
        );
        let now = Session::open(self.place, &self.request, &names)?;
        if now.base.tip != self.base.tip {
            return Ok(Some("the base has moved".to_owned()));
        }
        let list = now.changes(&names)?.list;
        if let Some((moved, _)) = plan.iter().zip(&list).find(|(then, now)| then.head != now.head) {
            return Ok(Some(format!("the head of {} has moved", moved.label())));
        }
        let admission = Admission::of(
            &now,
            &Changes { list, by_default: changes.by_default, pulls: None },
            Purpose::Landing,
        )?;
        Ok(admission
            .settled
            .keys()
            .next()
            .map(|&place| format!("{} is no longer admitted", plan[place].label())))
    }
}
