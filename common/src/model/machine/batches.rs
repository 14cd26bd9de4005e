//! Chooses which prefix of which lane to test next.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::lines::Lines;
use super::protocol::{Lane, Plan, Priority, Purpose, Trial, TrialStage};
use super::{Machine, odds};

/// A batch ends before a change that has to wait for a suite this many times as long as any before it.
const MUCH_SLOWER: f64 = 1.5;

/// While others are running in its lane, a run must promise this much information, in nats, to be started.
const MIN_GAIN: f64 = 0.15;
/// This much will do for a runner that no lane wants.
const MIN_GAIN_WHEN_IDLE: f64 = 0.03;

/// What runs have shown of one lane, and are about to show.
struct Progress {
    /// The longest length that has passed.
    passed: usize,
    /// The lengths whose suite is running.
    running: BTreeSet<usize>,
    /// The shortest failure that no longer pass has settled.
    failed: Option<usize>,
    /// The lengths that have passed or may still do so.
    hopeful: BTreeSet<usize>,
}

impl Machine {
    /// Chooses among the changes that have passed all of their suites, and wait for no other. They are more than
    /// a batch only if no fewer can land without another run.
    pub(super) fn choose_front(&self, lines: &Lines) -> Plan {
        let passes: Vec<_> = self.lanes.iter().map(|it| it.passes(self.options.steps)).collect();
        let cleared = lines.largest_cut(|lane, limit| longest_up_to(&passes[lane.0], limit));
        let all = lines.changes_in(&cleared);
        let Some(batch) = all.get(..self.options.batch.get()) else { return all };
        let most = lines.cut_of(batch);
        let within_batch = lines
            .largest_cut(|lane, limit| longest_up_to(&passes[lane.0], limit.min(most[lane.0])));
        let fewer = lines.changes_in(&within_batch);
        if fewer.is_empty() { all } else { fewer }
    }

    /// Chooses a run of the whole gate. Changes that have passed their suites need just one.
    pub(super) fn next_of_whole(&self, lines: &Lines) -> Option<Trial> {
        if self.red.repair.is_some() {
            return None;
        }
        let progress = self.progress(Lane::WHOLE);
        let longest = self.longest_batch(lines, Lane::WHOLE);
        if self.has_suite_lanes() && progress.failed.is_none() && !self.options.steps {
            let is_due = longest > 0 && progress.running.is_empty();
            return is_due.then(|| self.prefix(lines, Lane::WHOLE, longest, TrialStage::Suites));
        }
        self.next_in_lane(lines, Lane::WHOLE, &progress, longest, MIN_GAIN)
    }

    /// Chooses a run of one suite.
    pub(super) fn next_of_suite(&self, lines: &Lines) -> Option<Trial> {
        let progress: Vec<Progress> = self.all_lanes().map(|lane| self.progress(lane)).collect();
        let new = self.most_pressing(lines, &progress, MIN_GAIN);
        let priority = |trial: &Trial| lines.at(trial.lane, 0).priority;
        if let Some(trial) = self.next_to_complete(lines, &progress)
            && new.as_ref().is_none_or(|new| priority(&trial) <= priority(new))
        {
            return Some(trial);
        }
        new.or_else(|| self.next_to_split(lines, &progress))
            .or_else(|| self.most_pressing(lines, &progress, MIN_GAIN_WHEN_IDLE))
    }

    /// A batch lands only with a pass in every lane that it touches. This finds one of those that is missing,
    /// so that what has begun is finished first.
    fn next_to_complete(&self, lines: &Lines, progress: &[Progress]) -> Option<Trial> {
        if self.options.steps {
            return None;
        }
        let complete =
            lines.largest_cut(|lane, limit| longest_up_to(&progress[lane.0].hopeful, limit));
        let mut begun = Vec::new();
        for lane in self.suite_lanes() {
            for &length in progress[lane.0].hopeful.range(complete[lane.0] + 1..) {
                begun.push((lines.at(lane, 0).rank, Reverse(length), lane));
            }
        }
        begun.sort();

        let longest: Vec<usize> =
            self.all_lanes().map(|it| self.longest_batch(lines, it)).collect();
        let round_up = |lane: Lane, least: usize| {
            let Progress { hopeful, failed, .. } = &progress[lane.0];
            let can_pass = failed.is_none() && least <= longest[lane.0];
            hopeful.range(least..).next().copied().or(can_pass.then_some(least))
        };
        for (_, Reverse(length), lane) in begun {
            let Some(cut) = lines.smallest_cut(lane, length, round_up) else { continue };
            let mut missing: Vec<Lane> = self.suite_lanes().collect();
            missing.retain(|it| cut[it.0] > 0 && !progress[it.0].hopeful.contains(&cut[it.0]));
            let by_length = |a: &Lane, b: &Lane| self.length_of(*a).total_cmp(&self.length_of(*b));
            let Some(lane) = missing.into_iter().rev().max_by(by_length) else { continue };

            // The changes behind them come along, as far as they need no other suite.
            let worthwhile =
                self.next_in_lane(lines, lane, &progress[lane.0], longest[lane.0], MIN_GAIN);
            let limit = worthwhile.map_or(0, |trial| trial.plan.len());
            let mut length = cut[lane.0];
            while length < limit && lines.at(lane, length).places.len() == 1 {
                length += 1;
            }
            return Some(self.prefix(lines, lane, length, TrialStage::Suites));
        }
        None
    }

    /// Serves the lane whose change should have landed soonest. So a quick suite goes before a slow one, but
    /// only for so long, and no change starves.
    fn most_pressing(&self, lines: &Lines, progress: &[Progress], min_gain: f64) -> Option<Trial> {
        let slowest = self.slowest_awaited(lines);
        let mut best: Option<((Priority, f64, f64), Trial)> = None;
        for lane in self.suite_lanes() {
            let progress = &progress[lane.0];
            let mut longest = self.longest_batch(lines, lane);
            let covered = progress.hopeful.last().copied().unwrap_or(0);
            let slowest_at = |place: usize| slowest[lines.at(lane, place).rank];
            if progress.failed.is_none() {
                let is_slower =
                    |place: &usize| slowest_at(*place) > MUCH_SLOWER * slowest_at(covered);
                longest = (covered..longest).find(is_slower).unwrap_or(longest);
            }
            let Some(trial) = self.next_in_lane(lines, lane, progress, longest, min_gain) else {
                continue;
            };

            let waiting = progress.hopeful.range(..trial.plan.len()).last().copied().unwrap_or(0);
            let first = lines.at(lane, waiting);
            let due = self.entries[first.rank].arrived + slowest[first.rank];
            // Of the suites of one change, the longest is started first.
            let order = (first.priority, due, -self.length_of(lane));
            if best.as_ref().is_none_or(|(other, _)| order < *other) {
                best = Some((order, trial));
            }
        }
        best.map(|(_, trial)| trial)
    }

    /// Changes that have passed all of their suites may have done so only in a batch with one that has not.
    /// This runs a suite again without that one.
    fn next_to_split(&self, lines: &Lines, progress: &[Progress]) -> Option<Trial> {
        let cut = lines.largest_cut(|lane, limit| limit.min(progress[lane.0].passed));
        let lane = self.suite_lanes().find(|lane| {
            let length = cut[lane.0];
            let is_known = self.lanes[lane.0].seen.iter().any(|seen| {
                seen.plan.len() == length && (seen.is_pass() || seen.failure.is_some())
            });
            length > 0 && !is_known && !progress[lane.0].running.contains(&length)
        })?;
        Some(self.prefix(lines, lane, cut[lane.0], TrialStage::Suites))
    }

    /// Gives for each change, by its rank, the length of the slowest suite that it or any change that it waits
    /// for must pass.
    fn slowest_awaited(&self, lines: &Lines) -> Vec<f64> {
        let mut of_lane: Vec<f64> = self.all_lanes().map(|lane| self.length_of(lane)).collect();
        let mut slowest = vec![0.0; self.entries.len()];
        for member in &lines.members {
            let lanes = || member.places.iter().map(|(lane, _)| lane.0);
            let length = lanes().map(|lane| of_lane[lane]).fold(0.0, f64::max);
            for lane in lanes() {
                of_lane[lane] = length;
            }
            slowest[member.rank] = length;
        }
        slowest
    }

    /// Chooses the prefix of `lane` that is most worth a run, up to the length `longest`.
    fn next_in_lane(
        &self,
        lines: &Lines,
        lane: Lane,
        progress: &Progress,
        longest: usize,
        min_gain: f64,
    ) -> Option<Trial> {
        let Progress { passed, ref running, failed, .. } = *progress;
        let evidence = &self.lanes[lane.0];
        // No suite runs while a guard's failure is being traced.
        if let Some((good, bad)) = evidence.guard_bounds(passed) {
            if self.line_runs(lane).any(|trial| trial.stage == TrialStage::Guards) {
                return None;
            }
            return Some(self.prefix(lines, lane, good.midpoint(bad), TrialStage::Guards));
        }
        if longest <= passed {
            return None;
        }

        // The odds are those of the changes behind the prefix that has passed.
        let ahead: BTreeSet<usize> = running.range(passed + 1..).map(|it| it - passed).collect();
        let mut length = if self.options.steps {
            let is_known = |length: usize| {
                let mut seen = evidence.seen.iter();
                seen.any(|it| it.plan.len() == length && it.stage == TrialStage::Suites)
            };
            let end = failed.unwrap_or(longest).min(longest);
            (1..=end).find(|&length| !running.contains(&length) && !is_known(length))
        } else {
            let failures = evidence.failures_after(passed);
            let failures = failures.map(|(seen, failure)| (seen.plan.len() - passed, failure));
            let best = odds::most_telling_prefix(
                longest - passed,
                failures,
                &ahead,
                &self.rates,
                self.suspects,
                min_gain,
            );
            best.map(|length| passed + length)
        };
        // If nothing else is worth a run, the first change has failed and may have been unlucky.
        if length.is_none() && ahead.is_empty() {
            length = Some(passed + 1);
        }
        Some(self.prefix(lines, lane, length?, TrialStage::Suites))
    }

    fn progress(&self, lane: Lane) -> Progress {
        let evidence = &self.lanes[lane.0];
        let mut hopeful = evidence.passes(self.options.steps);
        let passed = hopeful.last().copied().unwrap_or(0);
        let suites = self.line_runs(lane).filter(|trial| trial.stage == TrialStage::Suites);
        let running: BTreeSet<usize> = suites.map(|trial| trial.plan.len()).collect();
        let failed = evidence.failures_after(passed).map(|(seen, _)| seen.plan.len()).min();
        hopeful.extend(running.range(..failed.unwrap_or(usize::MAX)));
        Progress { passed, running, failed, hopeful }
    }

    /// The runs under way that test a prefix of `lane`.
    pub(super) fn line_runs(&self, lane: Lane) -> impl Iterator<Item = &Trial> {
        let trials = self.runs.values().map(|run| &run.trial);
        trials.filter(move |trial| trial.purpose == Purpose::Line && trial.lane == lane)
    }

    pub(super) fn prefix(
        &self,
        lines: &Lines,
        lane: Lane,
        length: usize,
        stage: TrialStage,
    ) -> Trial {
        let plan = lines.of(lane)[..length].to_vec();
        Trial { landings: self.landings, lane, plan, stage, purpose: Purpose::Line }
    }

    /// How many seconds the suite of `lane` takes. One that has never passed counts as quick, and is soon measured.
    fn length_of(&self, lane: Lane) -> f64 {
        let suite = self.lanes[lane.0].suite.as_ref();
        suite.and_then(|name| self.rates.lengths.get(name)).copied().unwrap_or(0.0)
    }
}

fn longest_up_to(lengths: &BTreeSet<usize>, limit: usize) -> usize {
    lengths.range(..=limit).last().copied().unwrap_or(0)
}
