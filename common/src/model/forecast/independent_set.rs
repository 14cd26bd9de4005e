//! Finds a maximum independent set: the largest set of vertices with no edge between them.
//!
//! The problem is hard in general. But conflicts cluster around single hunks, so nearly every
//! vertex has neighbours that all conflict with each other, and can be taken without a search.

use std::collections::BTreeSet;

/// A set of vertices, by index.
pub(super) type Vertices = BTreeSet<usize>;

/// A branch-and-reduce solver with a budget of work.
pub(super) struct Solver<'a> {
    neighbours: &'a [Vertices],
    effort_left: usize,
}

impl<'a> Solver<'a> {
    /// Once the solver has visited `effort` neighbours, it chooses the rest greedily.
    pub fn new(neighbours: &'a [Vertices], effort: usize) -> Self {
        Self { neighbours, effort_left: effort }
    }

    /// Tells whether every answer so far was exact.
    pub fn is_exact(&self) -> bool {
        self.effort_left > 0
    }

    /// Returns a largest independent set. Ties go to the set with the lowest vertices.
    pub fn best(&mut self, among: &Vertices) -> Vertices {
        let mut best = self.any_largest(among.clone());
        let mut open = among.clone();
        while let Some(&vertex) = open.first() {
            if !best.contains(&vertex) && self.is_exact() {
                let component = self.component(vertex, &open);
                let rest = self.any_largest(self.without_neighbourhood(&component, vertex));
                if rest.len() + 1 >= best.intersection(&component).count() {
                    best.retain(|other| !component.contains(other));
                    best.extend(rest.into_iter().chain([vertex]));
                }
            }
            if best.contains(&vertex) {
                self.take(vertex, &mut open);
            }
            open.remove(&vertex);
        }
        best
    }

    fn any_largest(&mut self, mut open: Vertices) -> Vertices {
        let mut chosen = Vertices::new();
        let mut to_check: Vertices = open.clone();
        while let Some(vertex) = to_check.pop_first() {
            if open.contains(&vertex) && self.is_safe_to_take(vertex, &open) {
                chosen.insert(vertex);
                for removed in self.take(vertex, &mut open) {
                    to_check.extend(self.open_neighbours(removed, &open));
                }
            }
        }
        while let Some(&first) = open.first() {
            let component = self.component(first, &open);
            open.retain(|vertex| !component.contains(vertex));
            chosen.extend(self.branch(component));
        }
        chosen
    }

    fn branch(&mut self, mut component: Vertices) -> Vertices {
        let mut by_degree: Vec<usize> = component.iter().copied().collect();
        by_degree.sort_by_cached_key(|&vertex| self.open_neighbours(vertex, &component).len());
        let busiest = match by_degree.last() {
            Some(&busiest) if self.is_exact() => busiest,
            _ => {
                by_degree.retain(|&it| {
                    component.contains(&it) && !self.take(it, &mut component).is_empty()
                });
                return by_degree.into_iter().collect();
            }
        };
        let mut with = self.any_largest(self.without_neighbourhood(&component, busiest));
        with.insert(busiest);
        component.remove(&busiest);
        let without =
            if self.is_exact() { self.any_largest(component) } else { self.branch(component) };
        if with.len() > without.len() { with } else { without }
    }

    /// Tells whether the vertex's neighbours all conflict with each other. If so, at most one of
    /// them can be chosen, and this vertex is as good as any.
    fn is_safe_to_take(&mut self, vertex: usize, open: &Vertices) -> bool {
        let open_neighbours = self.open_neighbours(vertex, open);
        let mut pairs = open_neighbours
            .iter()
            .enumerate()
            .flat_map(|(at, one)| open_neighbours[..at].iter().map(move |other| (*one, other)));
        pairs.all(|(one, other)| {
            self.effort_left = self.effort_left.saturating_sub(1);
            self.is_exact() && self.neighbours[one].contains(other)
        })
    }

    /// Removes the vertex and its neighbours from `open`, and returns them.
    fn take(&mut self, vertex: usize, open: &mut Vertices) -> Vec<usize> {
        let mut removed = self.open_neighbours(vertex, open);
        removed.push(vertex);
        for vertex in &removed {
            open.remove(vertex);
        }
        removed
    }

    fn without_neighbourhood(&self, open: &Vertices, vertex: usize) -> Vertices {
        open.difference(&self.neighbours[vertex]).copied().filter(|&it| it != vertex).collect()
    }

    fn open_neighbours(&mut self, vertex: usize, open: &Vertices) -> Vec<usize> {
        self.effort_left = self.effort_left.saturating_sub(1 + self.neighbours[vertex].len());
        self.neighbours[vertex].intersection(open).copied().collect()
    }

    fn component(&mut self, start: usize, open: &Vertices) -> Vertices {
        let mut found = Vertices::from([start]);
        let mut stack = vec![start];
        while let Some(vertex) = stack.pop() {
            stack.extend(
                self.open_neighbours(vertex, open).into_iter().filter(|&next| found.insert(next)),
            );
        }
        found
    }
}
