//! What a check with `history` sees: the commits that the queue would land, and names for the base.

use std::sync::OnceLock;

use bstr::BString;

use crate::Result;
use crate::engine::{Inputs, Step};
use crate::git::{Committer, NewCommit};
use crate::memo::Memo;
use crate::model::{Base, Candidate, Tip, key};

/// A writer of landing commits whose ids do not depend on the clock, so that verdicts can be reused.
/// Planning does without them, since each costs git processes.
pub(crate) struct LandingHistory<'a> {
    inputs: &'a Inputs<'a>,
    /// Maps a digest of a step, and of the commit that it goes on, to its last commit.
    steps: Memo<String, Tip>,
    /// The user is the author of merge commits, if git knows who that is.
    user: OnceLock<Option<BString>>,
}

impl<'a> LandingHistory<'a> {
    pub fn new(inputs: &'a Inputs<'a>) -> Self {
        Self { inputs, steps: Memo::default(), user: OnceLock::new() }
    }

    /// The last of the commits that `candidate` would land as.
    pub fn tip(&self, candidate: &Candidate) -> Result<Tip> {
        let mut before = candidate.base;
        let mut onto = candidate.base;
        for (change, after, resolved) in candidate.steps() {
            let step = Step {
                change,
                carried: &[],
                resolved: &resolved.paths,
                before,
                after,
                batch: None,
            };
            let digest = (key().with_all([onto.commit, before.commit, after.commit, change.head]))
                .with_all([&*change.id, &change.description])
                .with_all(&change.title);
            let write = || step.write(self.inputs, onto, |new| self.write(new));
            before = after;
            onto = self.steps.get(digest.finish(), write)?;
        }
        Ok(onto)
    }

    fn write(&self, new: NewCommit<'_>) -> Result<Tip> {
        let scratch = self.inputs.merger.scratch();
        if new.author.is_some() {
            return scratch.write_commit(new);
        }
        let user = self.user.get_or_init(|| Committer::author(self.inputs.remotes.user, scratch));
        scratch.write_commit(NewCommit { author: user.as_ref().map(|it| &it[..]), ..new })
    }
}

/// Lists the refs under which scripts look for the base. They do not depend on what the user calls
/// their remote, so a verdict does not either.
pub(super) fn usual_names(base: &Base) -> Vec<String> {
    let branch = base.own_name().strip_prefix("refs/heads/");
    let mut names = Vec::from_iter(branch.map(|name| format!("refs/heads/{name}")));
    for remote in ["origin", "upstream"] {
        for name in branch.into_iter().chain(["HEAD"]) {
            names.push(format!("refs/remotes/{remote}/{name}"));
        }
    }
    names
}
