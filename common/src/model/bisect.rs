//! Bisects a list of candidates, such as environment variables, for the few that flip a verdict.

/// A search repeats its answer until it has made this many runs. That is what finding one candidate
/// among 128 takes, with the fewest repeats.
const MIN_RUNS: usize = 12;
/// The answer is repeated at least this often for each candidate in it, since a longer search gives
/// a flaky check more chances to mislead.
const MIN_REPEATS: usize = 2;

/// The result of a bisection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bisection {
    /// The verdict is the same with all of the candidates as with none.
    Nothing,
    /// These candidates, in ascending order, flip the verdict, and each of them is needed.
    Deciding(Vec<usize>),
    /// One set of candidates gave both verdicts.
    Flaky,
}

/// Bisects the candidates `0..count`. `passes` runs the check with some of them, and is first
/// called with none.
pub fn bisect<E>(
    count: usize,
    mut passes: impl FnMut(&[usize]) -> Result<bool, E>,
) -> Result<Bisection, E> {
    let mut trials = Trials { passes: &mut passes, done: Vec::new() };
    let all: Vec<usize> = (0..count).collect();
    let baseline = trials.run(&[])?;
    if trials.run(&all)? == baseline {
        let reproduced = trials.reproduce([&all[..], &[]])?;
        return Ok(if reproduced { Bisection::Nothing } else { Bisection::Flaky });
    } else if all.is_empty() {
        return Ok(Bisection::Flaky);
    }
    let found = trials.search(&all, baseline)?;
    let times = MIN_RUNS.saturating_sub(trials.done.len()).max(MIN_REPEATS * found.len());
    // Each set runs twice in a row, which catches a verdict that merely alternates.
    let pattern = [&found[..], &[], &[], &found[..]];
    let reproduced = trials.reproduce(pattern.into_iter().cycle().take(times))?;
    Ok(if reproduced { Bisection::Deciding(found) } else { Bisection::Flaky })
}

/// The runs of one bisection, with the verdict of each.
struct Trials<'a, E> {
    passes: &'a mut dyn FnMut(&[usize]) -> Result<bool, E>,
    done: Vec<(Vec<usize>, bool)>,
}

impl<E> Trials<'_, E> {
    fn run(&mut self, set: &[usize]) -> Result<bool, E> {
        let passed = (self.passes)(set)?;
        self.done.push((set.to_vec(), passed));
        Ok(passed)
    }

    /// Returns the first verdict for `set`, and runs the check if there is none yet.
    fn verdict(&mut self, set: &[usize]) -> Result<bool, E> {
        match self.done.iter().find(|(done, _)| done == set) {
            Some(&(_, passed)) => Ok(passed),
            None => self.run(set),
        }
    }

    /// Tells whether each set gives its first verdict again.
    fn reproduce<'s>(&mut self, sets: impl IntoIterator<Item = &'s [usize]>) -> Result<bool, E> {
        for set in sets {
            if self.verdict(set)? != self.run(set)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Finds the shortest prefix that flips the verdict, whose last candidate must be needed. If
    /// that one is not enough, the search repeats among the candidates before it.
    fn search(&mut self, mut left: &[usize], baseline: bool) -> Result<Vec<usize>, E> {
        let mut found = Vec::new();
        while self.verdict(&found)? == baseline {
            let mut too_few = 0;
            let mut enough = left.len();
            while enough - too_few > 1 {
                let half = too_few.midpoint(enough);
                if self.verdict(&[&left[..half], &found].concat())? == baseline {
                    too_few = half;
                } else {
                    enough = half;
                }
            }
            found.insert(0, left[too_few]);
            left = &left[..too_few];
        }
        self.minimise(found, baseline)
    }

    /// One candidate may have been needed only to undo another that has since been ruled out.
    fn minimise(&mut self, found: Vec<usize>, baseline: bool) -> Result<Vec<usize>, E> {
        for spare in 0..found.len() {
            let rest = [&found[..spare], &found[spare + 1..]].concat();
            if self.verdict(&rest)? != baseline {
                return self.minimise(rest, baseline);
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    /// Returns the result and the number of runs.
    fn narrowed(count: usize, mut passes: impl FnMut(&[usize]) -> bool) -> (Bisection, usize) {
        let mut runs = 0;
        let Ok(found) = bisect(count, |set| {
            runs += 1;
            Ok::<_, Infallible>(passes(set))
        });
        (found, runs)
    }

    #[test]
    fn one_among_a_hundred_takes_twelve_runs_in_either_direction() {
        for count in 1..=128 {
            for (culprit, baseline) in (0..count).flat_map(|at| [(at, true), (at, false)]) {
                let (found, runs) = narrowed(count, |set| set.contains(&culprit) != baseline);
                assert_eq!(found, Bisection::Deciding(vec![culprit]));
                assert!(runs <= 12, "{runs} runs for {culprit} of {count}");
            }
        }
    }

    #[test]
    fn candidates_that_decide_only_together_are_all_found() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in [2, 3, 4].repeat(300) {
            let mut culprits = random.choose_multiple(0..100, size);
            culprits.sort();
            let (found, runs) = narrowed(100, |set| culprits.iter().all(|one| set.contains(one)));
            assert!(runs <= 2 + 11 * size, "{runs} runs for {culprits:?}");
            assert_eq!(found, Bisection::Deciding(culprits));
        }
    }

    #[test]
    fn under_any_steady_rule_the_answer_flips_it_and_has_nothing_to_spare() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2_000 {
            let table = random.u64(..);
            let passes =
                |set: &[usize]| table >> set.iter().map(|at| 1 << at).sum::<u32>() & 1 == 1;
            match narrowed(6, passes).0 {
                Bisection::Flaky => panic!("{table:b} is steady"),
                Bisection::Nothing => assert_eq!(passes(&[]), passes(&[0, 1, 2, 3, 4, 5])),
                Bisection::Deciding(found) => {
                    assert_ne!(passes(&found), passes(&[]));
                    for spare in &found {
                        let rest: Vec<usize> =
                            found.iter().copied().filter(|at| at != spare).collect();
                        assert_eq!(passes(&rest), passes(&[]), "{table:b}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_verdict_that_alternates_or_changes_once_is_flaky() {
        for count in 0..=128 {
            for rule in [|run| run % 2 == 0, |run| run == 1, |run| run == 2] as [fn(u32) -> bool; 3]
            {
                let mut runs = 1..;
                let (found, _) = narrowed(count, |_| runs.next().is_some_and(rule));
                assert_eq!(found, Bisection::Flaky, "{count}");
            }
        }
    }

    #[test]
    fn a_coin_is_seldom_put_down_to_a_candidate() {
        let mut random = fastrand::Rng::with_seed(3);
        let findings = (0..2_000).map(|_| narrowed(100, |_| random.bool()).0);
        let blamed = findings.filter(|found| matches!(found, Bisection::Deciding(_))).count();
        assert!(blamed < 2_000 / 10, "{blamed}");
    }
}
