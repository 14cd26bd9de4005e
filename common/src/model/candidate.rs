//! A tree that could land, together with the changes that make it.

use std::iter;
use std::sync::Arc;

use super::change::{Change, Trust};
use super::landing::Tip;
use super::resolution::Resolved;

/// The base with some changes merged into it, in order. This is what checks run on.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub tip: Tip,
    pub base: Tip,
    last: Option<Arc<CandidateStep>>,
}

/// One node of a linked list of changes, which lets the steps of a plan share their beginnings.
#[derive(Debug)]
struct CandidateStep {
    change: Change,
    tip: Tip,
    resolved: Resolved,
    before: Option<Arc<CandidateStep>>,
}

impl Candidate {
    pub fn base(tip: Tip) -> Self {
        Self { tip, base: tip, last: None }
    }

    /// The candidate that results when merging `change` into this one gives `tip`.
    pub fn then(&self, change: &Change, tip: Tip, resolved: Resolved) -> Self {
        Self {
            tip,
            base: self.base,
            last: Some(Arc::new(CandidateStep {
                change: change.clone(),
                tip,
                resolved,
                before: self.last.clone(),
            })),
        }
    }

    /// Its changes, the last one first.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.nodes().map(|step| &step.change)
    }

    /// The last of its changes that is untrusted.
    pub fn untrusted_change(&self) -> Option<&Change> {
        self.changes().find(|change| change.trust == Trust::Untrusted)
    }

    /// Its changes in order, each with the tip that merging it gave, and the conflicts that were resolved.
    pub fn steps(&self) -> impl Iterator<Item = (&Change, Tip, &Resolved)> {
        let nodes = Vec::from_iter(self.nodes()).into_iter().rev();
        nodes.map(|step| (&step.change, step.tip, &step.resolved))
    }

    /// The conflicts that were resolved for its last change.
    pub fn resolved(&self) -> Resolved {
        self.last.as_ref().map(|step| step.resolved.clone()).unwrap_or_default()
    }

    fn nodes(&self) -> impl Iterator<Item = &CandidateStep> {
        iter::successors(self.last.as_deref(), |step| step.before.as_deref())
    }

    /// Messages name a candidate after its last change.
    pub fn label(&self) -> String {
        self.changes().next().map_or("the base".to_owned(), Change::label)
    }
}
