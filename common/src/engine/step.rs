//! Turns a tested step of a plan into the commits, or the message, that it lands with.

use bstr::BString;

use super::Inputs;
use crate::Result;
use crate::config::MessageSource;
use crate::git::{Commit, Committer, NewCommit, split_identity};
use crate::model::{Change, CommitId, LandingMessage, Method, Tip, TreeId, without_comments};

/// One change of a plan, between the tips that the queue built to test it.
pub(super) struct Step<'a> {
    pub change: &'a Change,
    /// The heads of other pull requests that land inside it.
    pub carried: &'a [CommitId],
    /// The paths whose conflicts were resolved.
    pub resolved: &'a [String],
    pub before: Tip,
    pub after: Tip,
    /// The tested tree that later steps lead to, if this step lands before them and is itself untested.
    pub batch: Option<TreeId>,
}

impl Step<'_> {
    /// Commits on top of `onto` what the step did.
    pub fn commit(&self, inputs: &Inputs<'_>, committer: &Committer<'_>, onto: Tip) -> Result<Tip> {
        self.write(inputs, onto, |new| committer.commit(new))
    }

    /// Does the same with any writer of commits.
    pub fn write(
        &self,
        inputs: &Inputs<'_>,
        onto: Tip,
        write: impl Fn(NewCommit<'_>) -> Result<Tip>,
    ) -> Result<Tip> {
        let scratch = inputs.merger.scratch();
        let &Self { before, after, .. } = self;
        let commit = |tree, parents: &[_], author: Option<&[u8]>, message: BString| {
            write(NewCommit { tree, parents, author, message: &message })
        };
        match inputs.merger.method {
            _ if before == after => Ok(onto),
            Method::Merge => {
                commit(after.tree, &[onto.commit, self.change.head], None, self.message(inputs)?)
            }
            Method::Squash => {
                let own = inputs.merger.squashed([before, after], self.change.head)?;
                let message = self.squash_message(inputs, &own)?;
                commit(after.tree, &[onto.commit], Some(&own[0].author), message)
            }
            Method::Rebase => {
                let facts = self.facts(inputs)?;
                let picks = scratch.first_parents_since(before.commit, after.commit)?;
                picks.iter().try_fold(onto, |onto, pick| {
                    let pick = scratch.commit_in_utf8(pick.commit)?;
                    let message = scratch.parse_message(&pick.message)?;
                    let message = facts.replayed(message, pick.id == after.commit);
                    commit(pick.tree, &[onto.commit], Some(&pick.author), message)
                })
            }
        }
    }

    /// The message of the step's merge commit or squash.
    pub fn message(&self, inputs: &Inputs<'_>) -> Result<BString> {
        if inputs.merger.method != Method::Squash {
            return Ok(self.facts(inputs)?.merge());
        }
        let own = inputs.merger.squashed([self.before, self.after], self.change.head)?;
        self.squash_message(inputs, &own)
    }

    fn squash_message(&self, inputs: &Inputs<'_>, own: &[Commit]) -> Result<BString> {
        let parse = |message: &[u8]| inputs.merger.scratch().parse_message(message);
        let messages: Vec<_> = own.iter().map(|it| parse(&it.message)).collect::<Result<_>>()?;
        let description = match inputs.policy.config.merge.message {
            MessageSource::Commits => None,
            MessageSource::Description => {
                // git sees no trailer in a message's first paragraph.
                let body = without_comments(&self.change.description);
                Some(parse(format!("Subject\n\n{body}").as_bytes())?)
            }
        };
        Ok(self.facts(inputs)?.squash(&messages, description.as_ref(), &co_authors(own)))
    }

    fn facts(&self, inputs: &Inputs<'_>) -> Result<LandingMessage<'_>> {
        let &Self { change, carried, resolved, batch, .. } = self;
        // A run that has asked the forge for no title does not go looking for one now.
        let number_prefix =
            if change.title.is_some() { inputs.forge.number_prefix()? } else { '#' };
        Ok(LandingMessage { change, carried, resolved, batch, number_prefix })
    }
}

/// Lists all authors but the first, each once.
fn co_authors(commits: &[Commit]) -> Vec<BString> {
    let identities = commits.iter().filter_map(|commit| split_identity(&commit.author));
    let authors =
        identities.map(|(name, email, _)| BString::from([name, b" <", email, b">"].concat()));
    indexmap::IndexSet::<_>::from_iter(authors).into_iter().skip(1).collect()
}
