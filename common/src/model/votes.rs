//! Votes on landing trees: how a review records a vote, which votes still count, and what a pull
//! request needs next.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::ids::{CommitId, TreeId};
use crate::model::landing::Method;
use crate::model::pull::{
    Authorship, CheckRun, CheckState, PullRequest, Review, ReviewKind, hidden_line,
    parse_hidden_line,
};

/// The number is the version of the record's format, and of the definition of `PatchDigest`.
const RECORD_FORMAT: &str = "landgate-vote 1";

/// A hash that is equal for two patches that make the same edits in the same places, on any base.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PatchDigest(pub(crate) String);

/// A name that tells apart the bots that share an account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct VoterName(String);

/// The machine-readable first line of a review, which says exactly what was voted on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VoteRecord {
    /// The account, pull request and branch are recorded so that a copy counts nowhere else.
    pub account: String,
    #[serde(rename = "as")]
    pub name: Option<VoterName>,
    pub pull: u64,
    pub branch: String,
    pub base: CommitId,
    pub head: CommitId,
    pub method: Method,
    /// A veto of a change that conflicts has no tree and no patch.
    pub tree: Option<TreeId>,
    pub patch: Option<PatchDigest>,
}

impl VoteRecord {
    /// Builds a review's body: this record as a hidden comment, and then `text`.
    pub fn to_body(&self, text: &str) -> String {
        format!("{}\n\n{text}", hidden_line(RECORD_FORMAT, self))
    }

    /// Parses a review's body. Only its first line is read, where no quoted text can be.
    pub fn parse(body: &str) -> Option<Self> {
        parse_hidden_line(RECORD_FORMAT, body.lines().next()?)
    }
}

impl FromStr for VoterName {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if matches!(name.len(), 1..=64) && name.chars().all(is_plain) {
            return Ok(Self(name.to_ascii_lowercase()));
        }
        Err("expected up to 64 letters, digits, dots, hyphens and underscores")
    }
}

impl TryFrom<String> for VoterName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.parse()
    }
}

impl fmt::Display for VoterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The current state of the pull request whose votes are counted.
pub struct VoteTarget<'a> {
    pub pull: &'a PullRequest,
    /// The head according to the pull request's ref, which the forge's API can lag behind.
    pub head: CommitId,
    /// This is `None` if the change conflicts.
    pub landing: Option<LandingPatch>,
    pub shared_accounts: &'a [String],
}

/// The tree that a change would land, and the digest of its diff from the base.
pub struct LandingPatch {
    pub tree: TreeId,
    pub patch: PatchDigest,
}

/// An account, or one named bot on a shared account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Voter {
    pub account: String,
    /// Only a shared account has several voters.
    pub name: Option<VoterName>,
}

/// What a voter's reviews amount to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vote {
    Approval(Approval),
    Veto,
    Ignored(IgnoreReason),
}

/// An approval that counts, and how closely it matches what would land now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Approval {
    /// It was cast on another head, which landed the same patch.
    pub is_carried: bool,
    /// It was cast on the patch that would land now, which a move of the base can alter.
    pub is_same_patch: bool,
    /// It was cast on the current landing tree.
    pub is_current: bool,
}

/// Why a review is not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IgnoreReason {
    Outdated,
    NoRecord,
    ForeignRecord,
    Edited,
    Dismissed,
    ByAuthor,
    NotAWriter,
}

/// Each voter's latest vote.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(pub BTreeMap<Voter, Vote>);

impl Tally {
    /// Counts `reviews`, which are oldest first. `is_writer` is asked only about accounts whose
    /// vote would count.
    pub fn count<E>(
        target: &VoteTarget<'_>,
        reviews: &[Review],
        mut is_writer: impl FnMut(&str) -> Result<bool, E>,
    ) -> Result<Self, E> {
        let mut votes = BTreeMap::new();
        for review in reviews {
            let record = VoteRecord::parse(&review.body);
            let voter = target.voter(review, record.as_ref());
            if let Some(vote) = target.vote(review, record.as_ref(), votes.get(&voter).copied()) {
                votes.insert(voter, vote);
            }
        }
        for (voter, vote) in votes.iter_mut().filter(|(_, vote)| !matches!(vote, Vote::Ignored(_)))
        {
            if voter.account.eq_ignore_ascii_case(&target.pull.author) {
                *vote = Vote::Ignored(IgnoreReason::ByAuthor);
            } else if !is_writer(&voter.account)? {
                *vote = Vote::Ignored(IgnoreReason::NotAWriter);
            }
        }
        Ok(Self(votes))
    }

    pub fn approvals(&self) -> impl Iterator<Item = Approval> {
        self.0.values().filter_map(|vote| match vote {
            Vote::Approval(approval) => Some(*approval),
            _ => None,
        })
    }

    pub fn vetoes(&self) -> impl Iterator<Item = &Voter> {
        self.0.iter().filter(|(_, vote)| **vote == Vote::Veto).map(|(voter, _)| voter)
    }
}

/// Lists the accounts, other than `author`, whose last word is an approval that is no vote. Each comes with
/// the head that it approved.
pub fn ordinary_approvals<'r>(reviews: &'r [Review], author: &str) -> Vec<(&'r str, CommitId)> {
    let mut approved: BTreeMap<&str, Option<CommitId>> = BTreeMap::new();
    for review in reviews.iter().filter(|review| !review.account.eq_ignore_ascii_case(author)) {
        if review.dismissed || review.kind == ReviewKind::RequestForChanges {
            approved.remove(&*review.account);
        } else if review.kind == ReviewKind::Approval && VoteRecord::parse(&review.body).is_none() {
            approved.insert(&review.account, review.head);
        }
    }
    approved.into_iter().filter_map(|(account, head)| Some((account, head?))).collect()
}

impl VoteTarget<'_> {
    fn voter(&self, review: &Review, record: Option<&VoteRecord>) -> Voter {
        let is_shared =
            self.shared_accounts.iter().any(|shared| shared.eq_ignore_ascii_case(&review.account));
        let name = record.filter(|record| is_shared && self.is_own(review, record));
        Voter { account: review.account.clone(), name: name.and_then(|record| record.name.clone()) }
    }

    /// The branch is not compared, so that a veto can be lifted after the base branch is changed.
    fn is_own(&self, review: &Review, record: &VoteRecord) -> bool {
        record.account.eq_ignore_ascii_case(&review.account) && record.pull == self.pull.number
    }

    /// Returns the voter's vote after `review`, or `None` if the `earlier` vote stands.
    fn vote(
        &self,
        review: &Review,
        record: Option<&VoteRecord>,
        earlier: Option<Vote>,
    ) -> Option<Vote> {
        let ignored = |why| Some(Vote::Ignored(why));
        match (review.kind, record) {
            // GitHub forgets a dismissed review's kind. An older vote must not come back.
            _ if review.dismissed => ignored(IgnoreReason::Dismissed),
            (ReviewKind::Comment, _) => None,
            (ReviewKind::RequestForChanges, _) => Some(Vote::Veto),
            _ if review.authorship == Authorship::EditedByOther => {
                if earlier == Some(Vote::Veto) {
                    None
                } else {
                    ignored(IgnoreReason::Edited)
                }
            }
            (_, Some(record)) if self.is_own(review, record) && record.branch == self.pull.base => {
                Some(self.approval(record))
            }
            // An approval without a valid record lifts a veto, but leaves an earlier vote as it is.
            _ if matches!(earlier, Some(Vote::Approval(_))) => None,
            (_, Some(_)) => ignored(IgnoreReason::ForeignRecord),
            (_, None) => ignored(IgnoreReason::NoRecord),
        }
    }

    /// An equal tree is not enough: a push that undoes the base's newer work restores an old tree.
    fn approval(&self, record: &VoteRecord) -> Vote {
        let lands = self.landing.as_ref();
        let is_carried = record.head != self.head;
        let is_same_patch = lands.is_some_and(|lands| record.patch.as_ref() == Some(&lands.patch));
        if record.tree.is_none() || (is_carried && !is_same_patch) {
            return Vote::Ignored(IgnoreReason::Outdated);
        }
        let is_current = is_same_patch && record.tree == lands.map(|lands| lands.tree);
        Vote::Approval(Approval { is_carried, is_same_patch, is_current })
    }
}

impl fmt::Display for Voter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.account)?;
        if let Some(name) = &self.name {
            write!(f, " as {name}")?;
        }
        Ok(())
    }
}

impl fmt::Display for IgnoreReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Outdated => "a push has changed what lands",
            Self::NoRecord => {
                "it is a plain approval, or a vote in a form that this landgate cannot read"
            }
            Self::ForeignRecord => "its record is another voter's, pull request's or branch's",
            Self::Edited => "somebody else has edited it",
            Self::Dismissed => "it was dismissed",
            Self::ByAuthor => "it is the author's",
            Self::NotAWriter => "the account has no write access",
        })
    }
}

/// What a pull request needs next: the first of these that applies. The author's work comes before
/// the voters', since a push voids their votes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NextAction {
    MendConflict,
    AnswerVeto,
    FixChecks,
    LeaveDraft,
    /// It has too few approvals.
    Vote,
    /// It has enough approvals, but none on the current landing tree.
    VoteAgain,
    /// A required check is absent, running, or ended without a verdict.
    AwaitChecks,
    Land,
}

/// A check on the forge that the policy requires, with its state on the head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RequiredCheck {
    pub name: String,
    /// The state is absent if the forge has no check of this name.
    pub state: Option<CheckState>,
}

impl RequiredCheck {
    /// Looks up `name` in `runs`, which holds one run for each name.
    pub fn find(name: &str, runs: &[CheckRun]) -> Self {
        let state = runs
            .iter()
            .find(|run| run.name == name)
            .map(|run| if run.is_waived { CheckState::Success } else { run.state });
        Self { name: name.to_owned(), state }
    }

    pub fn has_failed(&self) -> bool {
        self.state == Some(CheckState::Failure)
    }

    pub fn is_green(&self) -> bool {
        self.state == Some(CheckState::Success)
    }
}

/// A pull request's votes and required checks, and what it needs next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Readiness {
    pub tally: Tally,
    pub needed: usize,
    pub checks: Vec<RequiredCheck>,
    pub next: NextAction,
}

impl Readiness {
    pub fn new(
        target: &VoteTarget<'_>,
        tally: Tally,
        needed: usize,
        checks: Vec<RequiredCheck>,
    ) -> Self {
        let is_current = tally.approvals().any(|approval| approval.is_current);
        let actions = [
            (target.landing.is_none(), NextAction::MendConflict),
            (tally.vetoes().next().is_some(), NextAction::AnswerVeto),
            (checks.iter().any(RequiredCheck::has_failed), NextAction::FixChecks),
            (target.pull.draft, NextAction::LeaveDraft),
            (tally.approvals().count() < needed, NextAction::Vote),
            (needed > 0 && !is_current, NextAction::VoteAgain),
            (!checks.iter().all(RequiredCheck::is_green), NextAction::AwaitChecks),
        ];
        let next = actions.into_iter().find_map(|(applies, next)| applies.then_some(next));
        Self { tally, needed, checks, next: next.unwrap_or(NextAction::Land) }
    }

    pub fn is_ready(&self) -> bool {
        self.next == NextAction::Land
    }
}
