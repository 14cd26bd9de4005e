//! The line as each lane sees it, and the sets of changes that can land together.
//!
//! A change waits for those ahead of it in each of its lanes. So a set can land only if it is a prefix of every
//! lane, and a length for each lane describes it. That is called a cut.

use std::collections::HashMap;

use super::protocol::{Key, Lane, Plan, Priority};

/// The length of a prefix for each lane.
pub type Cut = Vec<usize>;

/// The changes that may be tested now.
pub struct Lines {
    /// All of them, in the order of the queue.
    pub members: Vec<Member>,
    index: HashMap<Key, usize>,
    plans: Vec<Plan>,
}

/// A change in line.
pub struct Member {
    pub key: Key,
    pub priority: Priority,
    /// Its index among all of the machine's changes, in line or not.
    pub rank: usize,
    /// Each of its lanes, with the number of changes ahead of it there.
    pub places: Vec<(Lane, usize)>,
}

impl Lines {
    pub fn new(lanes: usize) -> Self {
        Self { members: Vec::new(), index: HashMap::new(), plans: vec![Plan::new(); lanes] }
    }

    /// Puts a change at the end of its `lanes`.
    pub fn push(&mut self, key: Key, priority: Priority, rank: usize, lanes: &[Lane]) {
        let mut places = Vec::new();
        for &lane in lanes {
            places.push((lane, self.plans[lane.0].len()));
            self.plans[lane.0].push(key);
        }
        self.index.insert(key, self.members.len());
        self.members.push(Member { key, priority, rank, places });
    }

    /// Sets the changes on which the whole gate is to run.
    pub fn set_whole(&mut self, plan: Plan) {
        self.plans[Lane::WHOLE.0] = plan;
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn of(&self, lane: Lane) -> &[Key] {
        &self.plans[lane.0]
    }

    pub fn get(&self, key: Key) -> Option<&Member> {
        Some(&self.members[*self.index.get(&key)?])
    }

    /// The change with this many others ahead of it in `lane`.
    pub fn at(&self, lane: Lane, place: usize) -> &Member {
        &self.members[self.index[&self.of(lane)[place]]]
    }

    /// How many changes at the front of `lane` may be tested together, up to `limit`.
    pub fn longest_batch(&self, lane: Lane, limit: usize) -> usize {
        let priority = |key: &Key| self.get(*key).map(|member| member.priority);
        let line = self.of(lane);
        let first = line.first().map(priority);
        line.iter().take(limit).take_while(|key| Some(priority(key)) == first).count()
    }

    /// Whether all of `plan` is in line, and none of it waits for any other change.
    pub fn can_land(&self, plan: &[Key]) -> bool {
        let mut cut = vec![0; self.plans.len()];
        for &key in plan {
            let Some(member) = self.get(key) else { return false };
            for &(lane, place) in &member.places {
                if place != cut[lane.0] {
                    return false;
                }
                cut[lane.0] += 1;
            }
        }
        true
    }

    /// Counts the changes of `plan` in each lane.
    pub fn cut_of(&self, plan: &[Key]) -> Cut {
        let mut cut = vec![0; self.plans.len()];
        for member in plan.iter().filter_map(|key| self.get(*key)) {
            for (lane, _) in &member.places {
                cut[lane.0] += 1;
            }
        }
        cut
    }

    pub fn changes_in(&self, cut: &Cut) -> Plan {
        self.members.iter().filter(|it| it.is_within(cut)).map(|it| it.key).collect()
    }

    /// Finds the largest cut whose lengths are all allowed. `round_down` gives a lane's longest allowed length
    /// up to some limit.
    pub fn largest_cut(&self, round_down: impl Fn(Lane, usize) -> usize) -> Cut {
        let longest = |(lane, plan): (usize, &Plan)| round_down(Lane(lane), plan.len());
        let mut cut: Cut = self.plans.iter().enumerate().map(longest).collect();
        loop {
            let before = cut.clone();
            for member in &self.members {
                if member.is_within(&cut) {
                    continue;
                }
                for &(lane, place) in &member.places {
                    if place < cut[lane.0] {
                        cut[lane.0] = round_down(lane, place);
                    }
                }
            }
            if cut == before {
                return cut;
            }
        }
    }

    /// Finds the smallest cut that has this `length` of `lane`. `round_up` gives the length to take of a lane
    /// that needs at least so many changes, or `None` if there can be no such cut.
    pub fn smallest_cut(
        &self,
        lane: Lane,
        length: usize,
        round_up: impl Fn(Lane, usize) -> Option<usize>,
    ) -> Option<Cut> {
        let mut cut = vec![0; self.plans.len()];
        cut[lane.0] = length;
        loop {
            let before = cut.clone();
            for member in self.members.iter().rev() {
                if member.places.iter().all(|&(lane, place)| place >= cut[lane.0]) {
                    continue;
                }
                for &(lane, place) in &member.places {
                    if place >= cut[lane.0] {
                        cut[lane.0] = round_up(lane, place + 1)?;
                    }
                }
            }
            if cut == before {
                return Some(cut);
            }
        }
    }
}

impl Member {
    fn is_within(&self, cut: &Cut) -> bool {
        self.places.iter().all(|&(lane, place)| place < cut[lane.0])
    }
}
