//! The queue at one moment: what runs, what each change waits behind, and when it can expect to land. No
//! decision rests on it.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::time::Duration;

use indexmap::IndexMap;

use super::activity::Activity;
use super::event::{RunReason, RunSummary};
use super::hold::Millis;
use crate::model::change::{Change, ChangeId};
use crate::text::first_few;

/// The queue at one moment.
#[derive(Debug)]
pub struct LiveQueue<'a> {
    /// The runs under way, each with its time so far.
    pub running: Vec<(&'a RunSummary, Duration)>,
    pub line: Vec<Place<'a>>,
}

/// A change in line.
#[derive(Debug)]
pub struct Place<'a> {
    pub change: &'a Change,
    /// The suites that it affects, if the queue has lanes.
    pub suites: Option<&'a [String]>,
    /// For each of those suites, the last change ahead of it that affects that one too.
    pub behind: Vec<(&'a ChangeId, &'a str)>,
    /// How many changes are ahead of it in the longest of its lanes.
    pub ahead: usize,
    /// A run is under way that it must pass to land.
    pub is_being_tested: bool,
    /// Each of its suites has passed with it.
    pub has_passed: bool,
    /// There is none until the length of a run is known.
    pub wait: Option<Duration>,
}

/// What the records say of a change in line.
pub(super) struct InLine<'a> {
    pub change: &'a Change,
    pub suites: Option<&'a [String]>,
    pub passed_suites: &'a BTreeSet<String>,
}

/// The changes so far of one suite, or of a queue without lanes.
#[derive(Default)]
struct LaneSoFar<'a> {
    last: Option<&'a ChangeId>,
    /// The wait of that last change, if it is known.
    wait: Option<Duration>,
    changes: usize,
    untested: usize,
}

impl<'a> LiveQueue<'a> {
    /// `in_line` is in the order of arrival.
    pub(super) fn new(activity: &'a Activity, in_line: Vec<InLine<'a>>, now: Millis) -> Self {
        let mut running = Vec::new();
        // Of the runs of one suite that have a change, the first to start is the first to end.
        let mut tested_for: HashMap<(&ChangeId, Option<&str>), Duration> = HashMap::new();
        for (run, started) in &activity.running {
            let elapsed = Duration::from_millis(now.saturating_sub(*started));
            running.push((run, elapsed));
            for id in run.changes.iter().filter(|_| run.reason == RunReason::Land) {
                tested_for.entry((id, run.suite.as_deref())).or_insert(elapsed);
            }
        }

        // A run that is late has still not ended.
        let rest = |suite: Option<&str>, elapsed: Duration| {
            activity.length_of(suite).map(|it| it.saturating_sub(elapsed).max(it / 10))
        };
        let jobs = activity.capacity.map_or(1, |it| it.jobs.get());
        let batch = activity.capacity.and_then(|it| it.batch).map_or(usize::MAX, NonZeroUsize::get);
        let mut until_free = Duration::ZERO;
        if running.len() >= jobs {
            let rests = running.iter().filter_map(|(run, time)| rest(run.suite.as_deref(), *time));
            until_free = rests.min().unwrap_or_default();
        }

        let mut lanes: HashMap<Option<&str>, LaneSoFar<'_>> = HashMap::new();
        let mut line = Vec::new();
        for InLine { change, suites, passed_suites } in in_line {
            let mut place = Place {
                change,
                suites,
                behind: Vec::new(),
                ahead: 0,
                is_being_tested: false,
                has_passed: suites.is_some_and(|suites| {
                    !suites.is_empty() && suites.iter().all(|it| passed_suites.contains(it))
                }),
                wait: Some(Duration::ZERO),
            };
            let mut own: Vec<Option<&str>> =
                suites.into_iter().flatten().map(|name| Some(name.as_str())).collect();
            if own.is_empty() || tested_for.contains_key(&(&change.id, None)) {
                own = vec![None];
            }
            for &suite in &own {
                let lane = lanes.entry(suite).or_default();
                place.behind.extend(lane.last.zip(suite));
                place.ahead = place.ahead.max(lane.changes);
                let wait = if let Some(&elapsed) = tested_for.get(&(&change.id, suite)) {
                    place.is_being_tested = true;
                    rest(suite, elapsed)
                } else if suite.is_some_and(|name| passed_suites.contains(name)) {
                    Some(Duration::ZERO)
                } else {
                    let rounds = 1 + lane.untested / batch.saturating_mul(jobs);
                    lane.untested += 1;
                    activity.length_of(suite).map(|each| until_free + each * rounds as u32)
                };
                place.wait = longer(place.wait, wait);
                if suite.is_some() && lane.last.is_some() {
                    place.wait = longer(place.wait, lane.wait);
                }
            }
            for suite in own {
                let lane = lanes.entry(suite).or_default();
                lane.last = Some(&change.id);
                lane.wait = place.wait;
                lane.changes += 1;
            }
            line.push(place);
        }
        if line.iter().all(|place| place.suites.is_none()) {
            line.sort_by_key(|place| !place.is_being_tested);
        }
        Self { running, line }
    }
}

impl Place<'_> {
    /// Names what it waits behind, as in "#7 (api, web), #9 (docs)". `label` words a change.
    pub fn describe_behind(&self, label: impl Fn(&ChangeId) -> String) -> Option<String> {
        let mut by_change: IndexMap<&ChangeId, Vec<String>> = IndexMap::new();
        for (id, suite) in &self.behind {
            by_change.entry(id).or_default().push((*suite).to_owned());
        }
        let part = |(id, suites): (&&ChangeId, &Vec<String>)| {
            format!("{} ({})", label(id), first_few(suites))
        };
        let parts: Vec<String> = by_change.iter().map(part).collect();
        (!parts.is_empty()).then(|| first_few(&parts))
    }
}

/// The longer of two waits is known only if both are.
fn longer(one: Option<Duration>, other: Option<Duration>) -> Option<Duration> {
    Some(one?.max(other?))
}
