//! Narrows "this change fails after all of these" down to the few changes that it fails with.

use std::collections::{BTreeSet, HashMap};

use super::protocol::{
    Arrival, Key, Lane, Plan, Purpose, Trial, TrialFailure, TrialFailureKind, TrialStage,
};

/// Past this many partners the rest are named without a search, which bounds the runs.
const MAX_SEARCHED: usize = 4;

/// The search for one held change's partners, among what landed while it waited.
///
/// It is written as if it could wait for runs. Where it lacks an answer it returns the run that would
/// give it, and is then called again from the top.
pub struct PartnerSearch {
    pub key: Key,
    /// Its latest run has given no result: it is under way, or was stopped.
    pub has_open_run: bool,
    lane: Lane,
    failure: TrialFailure,
    rival: Option<Key>,
    /// The search builds on the base as it was after this many landings.
    since: usize,
    is_base_good: bool,
    /// The changes of the lane that landed between that base and the failure, each with its landing's number.
    before: Vec<(Key, usize)>,
    /// Maps each plan that has been run to whether it showed the failure.
    answers: HashMap<Plan, bool>,
    asked: Plan,
}

/// Every change that the machine has been given.
type Arrivals = HashMap<Key, Arrival>;

impl PartnerSearch {
    pub fn new(
        arrival: &Arrival,
        (lane, failure): (Lane, TrialFailure),
        (since, is_base_good): (usize, bool),
        before: Vec<(Key, usize)>,
    ) -> Self {
        let key = arrival.key;
        let rival = arrival.rival;
        let answers = HashMap::new();
        let asked = Plan::new();
        let has_open_run = false;
        Self {
            key,
            has_open_run,
            lane,
            failure,
            rival,
            since,
            is_base_good,
            before,
            answers,
            asked,
        }
    }

    pub fn runs_checks(&self) -> bool {
        self.failure.stage > TrialStage::Merge
    }

    /// Returns the partners, or the run that is needed next.
    pub fn next(&mut self, arrivals: &Arrivals) -> Result<Vec<Key>, Trial> {
        self.partners(arrivals).map_err(|plan| {
            self.asked.clone_from(&plan);
            let stage = self.failure.stage;
            let purpose = Purpose::Partners(self.key);
            Trial { landings: self.since, lane: self.lane, plan, stage, purpose }
        })
    }

    /// Takes in the result of the run that it asked for.
    pub fn learn(&mut self, failure: Option<&TrialFailure>) {
        self.has_open_run = false;
        if !self.asked.is_empty() {
            let is_same = failure.is_some_and(|failure| failure.is_like(&self.failure));
            self.answers.insert(std::mem::take(&mut self.asked), is_same);
            return;
        }
        // Everything fails on a red base, so the search moves on to the landing that repaired it.
        if failure.is_some() {
            let repair = self.before.first().map_or(self.since, |&(_, landing)| landing);
            self.before.retain(|&(_, landing)| landing > repair);
            self.since = repair + 1;
            self.answers.clear();
        }
        self.is_base_good = true;
    }

    fn partners(&self, arrivals: &Arrivals) -> Result<Vec<Key>, Plan> {
        let own = &arrivals[&self.key].parents;
        let mut open: Plan = self.before.iter().map(|(key, _)| *key).collect();
        open.retain(|key| !own.contains(key));
        if open.is_empty()
            || matches!(
                self.failure.kind,
                TrialFailureKind::Refused | TrialFailureKind::AddsFlakyTest
            )
        {
            return Ok(Vec::new());
        }
        let everyone = open.len();
        let fails_with = |others: &[Key]| {
            if others.len() == everyone {
                return Ok(true);
            }
            let contained = others.iter().flat_map(|other| &arrivals[other].parents);
            let needed: BTreeSet<&Key> = others.iter().chain(own).chain(contained).collect();
            let before = self.before.iter().map(|(key, _)| *key).filter(|key| needed.contains(key));
            let plan: Plan = before.chain([self.key]).collect();
            self.answers.get(&plan).copied().ok_or(plan)
        };
        if fails_with(&[])? {
            return if self.is_base_good { Ok(Vec::new()) } else { Err(Plan::new()) };
        }
        if let Some(rival) = self.rival.filter(|rival| open.contains(rival))
            && fails_with(&[rival])?
        {
            return Ok(vec![rival]);
        }

        // The shortest prefix that shows the failure ends in a partner. If that one is not enough, the
        // next is among the changes before it.
        let mut found = Plan::new();
        while !open.is_empty() && !fails_with(&found)? {
            if found.len() == MAX_SEARCHED {
                found.splice(..0, open);
                break;
            }
            let mut too_few = 0;
            let mut enough = open.len();
            while enough - too_few > 1 {
                let half = too_few.midpoint(enough);
                if fails_with(&[&open[..half], &found].concat())? {
                    enough = half;
                } else {
                    too_few = half;
                }
            }
            let partner = open[too_few];
            found.insert(0, partner);
            open.truncate(too_few);
            // A change stands for all that it contains.
            open.retain(|key| !arrivals[&partner].parents.contains(key));
        }
        Ok(found)
    }
}
