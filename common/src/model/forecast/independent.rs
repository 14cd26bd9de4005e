//! The largest set of vertices with no edge between them.
//!
//! Hard in general, but conflicts cluster around single hunks, so nearly every vertex has
//! neighbours that all conflict with each other, and can be taken without a search.

use std::collections::BTreeSet;

pub(super) type Vertices = BTreeSet<usize>;

pub(super) struct Solver<'a> {
    neighbours: &'a [Vertices],
    effort_left: usize,
}

impl<'a> Solver<'a> {
    /// After `effort` looks at a neighbour, the rest is chosen greedily.
    pub fn new(neighbours: &'a [Vertices], effort: usize) -> Self {
        Self { neighbours, effort_left: effort }
    }

    /// Whether every answer so far was exact.
    pub fn is_exact(&self) -> bool {
        self.effort_left > 0
    }

    /// Of the largest sets, the one that keeps the lowest vertices.
    pub fn best(&mut self, among: &Vertices) -> Vertices {
        let mut best = self.any_largest(among.clone());
        let mut open = among.clone();
        while let Some(&vertex) = open.first() {
            if !best.contains(&vertex) && self.is_exact() {
                let part = self.component(vertex, &open);
                let rest = self.any_largest(self.without_neighbourhood(&part, vertex));
                if rest.len() + 1 >= best.intersection(&part).count() {
                    best.retain(|other| !part.contains(other));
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
        let mut unsure: Vertices = open.clone();
        while let Some(vertex) = unsure.pop_first() {
            if open.contains(&vertex) && self.is_safe_to_take(vertex, &open) {
                chosen.insert(vertex);
                for gone in self.take(vertex, &mut open) {
                    unsure.extend(self.around(gone, &open));
                }
            }
        }
        while let Some(&first) = open.first() {
            let part = self.component(first, &open);
            open.retain(|vertex| !part.contains(vertex));
            chosen.extend(self.branch(part));
        }
        chosen
    }

    fn branch(&mut self, mut part: Vertices) -> Vertices {
        let mut by_degree: Vec<usize> = part.iter().copied().collect();
        by_degree.sort_by_cached_key(|&vertex| self.around(vertex, &part).len());
        let Some(&busiest) = by_degree.last().filter(|_| self.is_exact()) else {
            return by_degree
                .into_iter()
                .filter(|&vertex| {
                    part.contains(&vertex) && !self.take(vertex, &mut part).is_empty()
                })
                .collect();
        };
        let mut with = self.any_largest(self.without_neighbourhood(&part, busiest));
        with.insert(busiest);
        part.remove(&busiest);
        let without = if self.is_exact() { self.any_largest(part) } else { self.branch(part) };
        if with.len() > without.len() { with } else { without }
    }

    /// At most one of neighbours that all conflict can be had, and this vertex is as good as any.
    fn is_safe_to_take(&mut self, vertex: usize, open: &Vertices) -> bool {
        let around = self.around(vertex, open);
        let mut pairs = around
            .iter()
            .enumerate()
            .flat_map(|(at, one)| around[..at].iter().map(move |other| (*one, other)));
        pairs.all(|(one, other)| {
            self.effort_left = self.effort_left.saturating_sub(1);
            self.is_exact() && self.neighbours[one].contains(other)
        })
    }

    /// Removes the vertex and its neighbours from `open`, and gives them.
    fn take(&mut self, vertex: usize, open: &mut Vertices) -> Vec<usize> {
        let mut gone = self.around(vertex, open);
        gone.push(vertex);
        gone.iter().for_each(|vertex| _ = open.remove(vertex));
        gone
    }

    fn without_neighbourhood(&self, open: &Vertices, vertex: usize) -> Vertices {
        open.difference(&self.neighbours[vertex])
            .copied()
            .filter(|other| *other != vertex)
            .collect()
    }

    fn around(&mut self, vertex: usize, open: &Vertices) -> Vec<usize> {
        self.effort_left = self.effort_left.saturating_sub(1 + self.neighbours[vertex].len());
        self.neighbours[vertex].intersection(open).copied().collect()
    }

    fn component(&mut self, start: usize, open: &Vertices) -> Vertices {
        let mut found = Vertices::from([start]);
        let mut ahead = vec![start];
        while let Some(vertex) = ahead.pop() {
            ahead.extend(self.around(vertex, open).into_iter().filter(|&next| found.insert(next)));
        }
        found
    }
}
