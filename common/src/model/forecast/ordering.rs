//! Finds the order that lands the most changes.

use std::collections::BTreeMap;

use super::independent_set::{Solver, Vertices};

/// The solver's budget, which lasts about a second. It counts steps and not time, so that every
/// machine gives the same plan.
const EFFORT: usize = 20_000_000;
/// Cycles of one-way conflicts are rare. After this many tries, each is broken at its last change.
const MAX_TRIES: usize = 64;

/// Which changes cannot land after which. A change is an index into the given order.
pub struct Constraints {
    /// For each change, those that cannot land after it: it puts them in conflict, or contains them.
    not_after: Vec<Vertices>,
}

/// An order in which changes can land.
#[derive(Debug, PartialEq, Eq)]
pub struct Order {
    pub changes: Vec<usize>,
    /// This is false if the conflicts were too tangled to rule out a longer order.
    pub is_longest: bool,
}

impl Constraints {
    pub fn new(changes: usize) -> Self {
        Self { not_after: vec![Vertices::new(); changes] }
    }

    pub fn forbid(&mut self, first: usize, then: usize) {
        self.not_after[first].insert(then);
    }

    pub fn allows(&self, first: usize, then: usize) -> bool {
        !self.not_after[first].contains(&then)
    }

    /// Returns the longest allowed order. Ties go to the given order.
    pub fn best_order(&self) -> Order {
        let neighbours = self.mutual_conflicts();
        let mut search =
            Search { constraints: self, solver: Solver::new(&neighbours, EFFORT), tries: 0 };
        let changes = search.best((0..neighbours.len()).collect());
        Order { changes, is_longest: search.solver.is_exact() && search.tries <= MAX_TRIES }
    }

    /// Returns, for each change, those that can land neither before nor after it.
    fn mutual_conflicts(&self) -> Vec<Vertices> {
        let mutual = |one: usize| {
            self.not_after[one].iter().copied().filter(|&other| !self.allows(other, one)).collect()
        };
        (0..self.not_after.len()).map(mutual).collect()
    }

    /// Orders `chosen` as given, but puts each change after all that cannot follow it. The error
    /// holds a cycle that makes this impossible.
    fn arrange(&self, chosen: &Vertices) -> Result<Vec<usize>, Vec<usize>> {
        let mut order = Vec::new();
        let mut is_placed: BTreeMap<usize, bool> = BTreeMap::new();
        for &next in chosen {
            let mut path = vec![next];
            while let Some(&change) = path.last().filter(|it| is_placed.get(it) != Some(&true)) {
                is_placed.insert(change, false);
                let mut must_precede = self.not_after[change].intersection(chosen);
                match must_precede.find(|other| is_placed.get(other) != Some(&true)) {
                    Some(other) if is_placed.contains_key(other) => {
                        return Err(path.into_iter().skip_while(|it| it != other).collect());
                    }
                    Some(&other) => path.push(other),
                    None => {
                        is_placed.insert(change, true);
                        order.extend(path.pop());
                    }
                }
            }
        }
        Ok(order)
    }
}

/// The state of the search for the best order.
struct Search<'a> {
    constraints: &'a Constraints,
    solver: Solver<'a>,
    tries: usize,
}

impl Search<'_> {
    fn best(&mut self, among: Vertices) -> Vec<usize> {
        let mut cycle = match self.constraints.arrange(&self.solver.best(&among)) {
            Ok(order) => return order,
            Err(cycle) => cycle,
        };
        // One change of the cycle must be left out.
        cycle.sort_unstable_by(|one, other| other.cmp(one));
        self.tries += cycle.len();
        cycle.truncate(if self.tries > MAX_TRIES { 1 } else { cycle.len() });
        let orders = cycle.into_iter().map(|gone| {
            self.best(among.iter().copied().filter(|&change| change != gone).collect())
        });
        let rank = |order: &Vec<usize>| {
            (std::cmp::Reverse(order.len()), order.iter().copied().collect::<Vertices>())
        };
        orders.min_by_key(rank).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(seed: u64, changes: usize, percent: u32) -> Constraints {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut constraints = Constraints::new(changes);
        for (one, other) in (0..changes).flat_map(|one| (0..one).map(move |other| (one, other))) {
            if random.u32(..100) < percent {
                let ways = [&[(one, other)][..], &[(other, one)], &[(one, other), (other, one)]];
                for &(first, then) in ways[random.usize(..4).min(2)] {
                    constraints.forbid(first, then);
                }
            }
        }
        constraints
    }

    fn assert_allowed(constraints: &Constraints, order: &[usize]) {
        for (at, &first) in order.iter().enumerate() {
            let may_follow = |&then: &usize| then != first && constraints.allows(first, then);
            assert!(order[at + 1..].iter().all(may_follow));
        }
    }

    /// Repeatedly removes a change that all the others may follow.
    fn can_be_ordered(constraints: &Constraints, set: &Vertices) -> bool {
        let mut left = set.clone();
        while let Some(&first) =
            left.iter().find(|&&first| left.iter().all(|&then| constraints.allows(first, then)))
        {
            left.remove(&first);
        }
        left.is_empty()
    }

    #[test]
    fn it_is_the_longest_and_ties_go_to_the_order_given() {
        for seed in 0..200 {
            let constraints = random(seed, 8, 20 + seed as u32 % 50);
            let subsets = (0..1 << 8)
                .map(|bits| (0..8).filter(|bit| bits >> bit & 1 == 1).collect::<Vertices>());
            let possible = subsets.filter(|set| can_be_ordered(&constraints, set));
            let best =
                possible.min_by_key(|set| (std::cmp::Reverse(set.len()), set.clone())).unwrap();

            let order = constraints.best_order();
            assert_allowed(&constraints, &order.changes);
            assert!(order.is_longest, "seed {seed}");
            assert_eq!(order.changes.into_iter().collect::<Vertices>(), best, "seed {seed}");
        }
    }

    #[test]
    fn a_change_moves_forward_only_as_far_as_it_must() {
        let mut constraints = Constraints::new(4);
        constraints.forbid(1, 3);
        assert_eq!(constraints.best_order().changes, [0, 3, 1, 2]);
    }

    #[test]
    fn out_of_effort_it_still_gives_an_allowed_order_and_says_so() {
        let constraints = random(1, 120, 8);
        let neighbours = constraints.mutual_conflicts();
        let mut search =
            Search { constraints: &constraints, solver: Solver::new(&neighbours, 1_000), tries: 0 };
        let order = search.best((0..120).collect());
        assert_allowed(&constraints, &order);
        assert!(order.len() > 20 && !search.solver.is_exact());
    }
}
