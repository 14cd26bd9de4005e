//! What the queue makes of one change.

use std::fmt;

use super::trials::Trial;
use crate::model::ids::CommitId;
use crate::model::landing::Conflict;
use crate::model::votes::{NextAction, RequiredCheck};

/// Changes are known by their places in the list that was given.
#[derive(Clone, Debug)]
pub enum Fate {
    Lands,
    /// It has already, as this commit.
    Landed(CommitId),
    /// A squash or a rebase of it would change nothing.
    Empty,
    /// Nothing is known against it.
    Waits(Wait),
    Held(Hold),
}

#[derive(Clone, Debug)]
pub struct Hold {
    /// The changes that it fails or conflicts together with, of which none can be dropped.
    pub with: Vec<usize>,
    /// The tree that does not pass, or else the conflict.
    pub evidence: std::result::Result<Trial, Conflict>,
}

#[derive(Clone, Debug)]
pub enum Wait {
    IsNoPullRequest,
    IsNotOpen,
    IsAgainst(String),
    IsDraft,
    LacksLabel(String),
    HeadIsDisputed,
    VetoedBy(Vec<String>),
    LacksVotes {
        has: usize,
        needs: usize,
    },
    /// No approval is on the patch that it lands today.
    LacksNewVote,
    NotGreen(Vec<RequiredCheck>),
    /// A change that is held back must not land by way of another. This is its label.
    Contains(String),
    BaseDoesNotPass,
}

impl Fate {
    pub(super) fn conflicts_alone(conflict: Conflict) -> Self {
        Self::Held(Hold { with: Vec::new(), evidence: Err(conflict) })
    }
}

impl Wait {
    /// `None` unless it is something that `votes` tells of.
    pub fn next_action(&self) -> Option<NextAction> {
        match self {
            Self::IsDraft => Some(NextAction::LeaveDraft),
            Self::VetoedBy(_) => Some(NextAction::AnswerVeto),
            Self::LacksVotes { .. } => Some(NextAction::Vote),
            Self::LacksNewVote => Some(NextAction::VoteAgain),
            Self::NotGreen(checks) if checks.iter().any(RequiredCheck::has_failed) => {
                Some(NextAction::FixChecks)
            }
            Self::NotGreen(_) => Some(NextAction::AwaitChecks),
            _ => None,
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IsNoPullRequest => {
                write!(f, "the policy asks for votes or checks, which only a pull request can have")
            }
            Self::IsNotOpen => write!(f, "it is no longer open"),
            Self::IsAgainst(branch) => write!(f, "it is against `{branch}`"),
            Self::IsDraft => write!(f, "it is a draft"),
            Self::LacksLabel(label) => write!(f, "it lacks the label `{label}`"),
            Self::HeadIsDisputed => write!(f, "the forge and its ref disagree about its head"),
            Self::VetoedBy(voters) => write!(f, "it is vetoed by {}", voters.join(", ")),
            Self::LacksVotes { has, needs } => write!(f, "it has {has} of {needs} votes"),
            Self::LacksNewVote => {
                write!(f, "what it lands has changed with the base, so it needs a new vote")
            }
            Self::NotGreen(checks) => {
                let names: Vec<&str> = checks.iter().map(|check| check.name.as_str()).collect();
                write!(f, "its required check `{}` is not green", names.join("`, `"))
            }
            Self::Contains(label) => write!(f, "it contains {label}, which is held back"),
            Self::BaseDoesNotPass => write!(f, "the base does not pass"),
        }
    }
}
