//! What the merge queue can decide about a change, and why.

use std::fmt;

use super::change::{Change, ChangeId};
use super::findings::{ChangeResult, MergeResult};
use super::ids::{CommitId, TreeId};
use super::landing::{Conflict, Landing, Tip};
use super::pull::{PullRequest, PullState};
use super::verdict::CheckResult;
use super::votes::{NextAction, RequiredCheck};

/// The queue's decision about one change, with the merge and the checks that it rests on.
#[derive(Clone, Debug)]
pub struct QueueEntry {
    pub status: ChangeStatus,
    pub result: ChangeResult,
}

/// Where a change stands in the queue.
#[derive(Clone, Debug, PartialEq)]
pub enum ChangeStatus {
    /// It is in the plan, which has passed.
    Lands,
    /// This run landed it, as this commit.
    Landed(CommitId),
    /// It was in the base already, as this commit.
    LandedEarlier(CommitId),
    /// A squash or a rebase of it would change nothing.
    Empty,
    /// Nothing is known against it, but it cannot land yet.
    Waits(WaitReason),
    /// It fails, conflicts or cannot be measured together `with` these changes, of which none can be
    /// dropped. If there are none, it does so alone. It is `None` until they are known.
    Held { with: Option<Vec<ChangeId>> },
}

/// Why a change waits.
#[derive(Clone, Debug, PartialEq)]
pub enum WaitReason {
    /// The policy asks for votes, approvals or checks.
    IsNoPullRequest,
    /// The forge's rules ask for reviews or statuses, or the forge is to merge.
    ForgeNeedsPullRequest,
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
    LacksApprovals {
        has: usize,
        needs: usize,
    },
    NotGreen(Vec<RequiredCheck>),
    /// Some other rule of the forge's is not met.
    Rule {
        problem: String,
        remedy: String,
    },
    /// It would overwrite work in a checkout of the base.
    WorkInTheWay {
        problem: String,
        remedy: String,
    },
    /// The forge merges only a branch that is up to date.
    IsBehind,
    /// A merge by the forge would not give the tree that the queue tests.
    ForgeWouldDiffer,
    /// A rebase by the forge would keep a message that must not reach the base.
    UnfitMessage,
    /// Its head is in the base's history already, by this commit, and not through this pull request.
    LandsNothing(CommitId),
    /// It contains this change, which is held back and must not land by way of another.
    Contains(ChangeId),
    BaseDoesNotPass,
    /// The queue is paused, for this reason if one was given.
    Paused(Option<String>),
    /// It is being tested, or waits for a runner.
    InLine,
    /// It has failed, and that is being confirmed.
    Suspected,
    /// It conflicts with a change ahead of it, which may yet fail to land.
    ConflictsAhead,
    /// The remote refused it, and has taken nothing else since.
    Refused,
}

/// The name under which a merge that the forge refuses is shown like a failed check.
pub const MERGE_CHECK: &str = "merge";

/// The branch whose existence on the remote pauses the queue.
pub const PAUSE_BRANCH: &str = "refs/heads/landgate-pause";

/// Why a plan that has passed can no longer land as it was tested.
#[derive(Clone, Debug)]
pub enum StaleReason {
    BaseMoved,
    HeadMoved(ChangeId),
    NoLongerAdmitted(ChangeId),
    /// Another change that this one contains has joined the queue, and must land first.
    NewParent(ChangeId),
    /// It was tested on top of another plan, and gives another tree on the commits that this landed as.
    TreeDiffers,
}

impl QueueEntry {
    /// An entry for a change that was decided without being merged.
    pub fn unmerged(change: &Change, status: ChangeStatus) -> Self {
        Self { status, result: ChangeResult::unmerged(change) }
    }

    pub fn waits(change: &Change, reason: WaitReason) -> Self {
        Self::unmerged(change, ChangeStatus::Waits(reason))
    }

    pub fn id(&self) -> &ChangeId {
        &self.result.change.id
    }

    /// The entry of a plan's step, which took the tree `before` to `tip`.
    pub fn step(change: &Change, before: TreeId, tip: Tip, checks: Vec<CheckResult>) -> Self {
        let result = ChangeResult::merged(change, before, &Landing::Clean(tip), false);
        Self { status: ChangeStatus::Lands, result: ChangeResult { checks, ..result } }
    }

    pub fn conflicts(change: &Change, with: Option<Vec<ChangeId>>, conflict: Conflict) -> Self {
        let merge = MergeResult::Conflict { conflict, is_left_out: !change.is_named };
        Self { status: ChangeStatus::Held { with }, result: ChangeResult::new(change, merge) }
    }
}

impl ChangeStatus {
    /// The commit that the change landed as, in this run or before.
    pub fn commit(&self) -> Option<CommitId> {
        match *self {
            Self::Landed(commit) | Self::LandedEarlier(commit) => Some(commit),
            _ => None,
        }
    }

    /// What `landgate votes` would advise, if the change waits for something that it reports.
    pub fn next_action(&self) -> Option<NextAction> {
        let Self::Waits(reason) = self else { return None };
        match reason {
            WaitReason::IsDraft => Some(NextAction::LeaveDraft),
            WaitReason::VetoedBy(_) => Some(NextAction::AnswerVeto),
            WaitReason::LacksVotes { .. } => Some(NextAction::Vote),
            WaitReason::LacksNewVote => Some(NextAction::VoteAgain),
            WaitReason::NotGreen(checks) if checks.iter().any(RequiredCheck::has_failed) => {
                Some(NextAction::FixChecks)
            }
            WaitReason::NotGreen(_) => Some(NextAction::AwaitChecks),
            _ => None,
        }
    }
}

impl WaitReason {
    /// Says why `pull` is not in the queue for `base`, going by its state and the `label` that it needs.
    pub fn of_state(pull: &PullRequest, base: &str, label: Option<&String>) -> Option<Self> {
        match label.filter(|label| !pull.has_label(label)) {
            _ if pull.state != PullState::Open => Some(Self::IsNotOpen),
            _ if pull.base != base => Some(Self::IsAgainst(pull.base.clone())),
            _ if pull.draft => Some(Self::IsDraft),
            label => label.cloned().map(Self::LacksLabel),
        }
    }

    /// Whether the change is with the queue, which will decide without anybody's help.
    pub fn is_brief(&self) -> bool {
        matches!(self, Self::InLine | Self::Suspected | Self::ConflictsAhead | Self::HeadIsDisputed)
    }

    /// What the author can do, as a clause.
    pub fn remedy(&self) -> Option<&str> {
        Some(match self {
            Self::IsNoPullRequest | Self::ForgeNeedsPullRequest => "open a pull request for it",
            Self::IsAgainst(_) => {
                "the queue retargets it when that branch lands, if it has the branch's last commit. Otherwise rebase its own commits onto the base, and retarget it"
            }
            Self::IsDraft => "mark it as ready for review",
            Self::LacksLabel(_) => "add the label when it is to land",
            Self::VetoedBy(_) => "answer that review, and get its author's approval",
            Self::LacksVotes { .. } | Self::LacksNewVote => "ask a committer for a `landgate vote`",
            Self::LacksApprovals { .. } => {
                "ask for a review. An approval from before a push that changed the diff must be given again"
            }
            Self::NotGreen(checks) if checks.iter().any(RequiredCheck::has_failed) => {
                "push a fix, or run the check again"
            }
            Self::NotGreen(_) => "wait for the check, or start it if it has not run",
            Self::Rule { remedy, .. } | Self::WorkInTheWay { remedy, .. } => remedy,
            Self::IsBehind => "merge the base into it, or rebase it",
            Self::ForgeWouldDiffer => {
                "once all that it is stacked on has landed, rebase its own commits onto the base"
            }
            Self::UnfitMessage => "reword those commits",
            Self::LandsNothing(_) => {
                "if that was reverted, revert the revert in a new commit; otherwise close it"
            }
            Self::Contains(_) => "get that one to land, or take its commits out",
            Self::BaseDoesNotPass => "wait for a repair of the base, or offer one",
            Self::Paused(_) => "wait, or ask a maintainer to run `landgate queue --resume`",
            Self::Refused => "ask a maintainer to run `landgate doctor` with the queue's token",
            Self::IsNotOpen | Self::HeadIsDisputed => return None,
            Self::InLine | Self::Suspected | Self::ConflictsAhead => return None,
        })
    }
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IsNoPullRequest => {
                write!(f, "the policy asks for votes or checks, which only a pull request can have")
            }
            Self::ForgeNeedsPullRequest => write!(f, "only a pull request can land on this base"),
            Self::LacksApprovals { has, needs } => write!(f, "it has {has} of {needs} approvals"),
            Self::Rule { problem, .. } | Self::WorkInTheWay { problem, .. } => {
                write!(f, "{problem}")
            }
            Self::IsBehind => {
                write!(f, "it is behind the base, and the forge asks for it to be up to date")
            }
            Self::ForgeWouldDiffer => {
                write!(
                    f,
                    "it needs a rebase, since the forge would not merge it to the tested tree"
                )
            }
            Self::UnfitMessage => write!(
                f,
                "a commit's message skips CI or has a `Landgate-*` line, which the forge's rebase would keep"
            ),
            Self::LandsNothing(commit) => {
                write!(
                    f,
                    "it lands nothing, since the base has had its commits since {}",
                    commit.short()
                )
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
            Self::Contains(id) => write!(f, "it contains {}, which is held back", id.label()),
            Self::BaseDoesNotPass => write!(f, "the base does not pass"),
            Self::Paused(None) => write!(f, "the queue is paused"),
            Self::Paused(Some(reason)) => write!(f, "the queue is paused: {reason}"),
            Self::InLine => write!(f, "it is in line to be tested"),
            Self::Suspected => write!(f, "it may have broken a run, which is being confirmed"),
            Self::ConflictsAhead => write!(f, "it conflicts with a change that is ahead in line"),
            Self::Refused => write!(f, "the remote refuses to move the base"),
        }
    }
}

impl fmt::Display for StaleReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BaseMoved => write!(f, "the base has moved"),
            Self::HeadMoved(id) => write!(f, "the head of {} has moved", id.label()),
            Self::NoLongerAdmitted(id) => write!(f, "{} is no longer admitted", id.label()),
            Self::NewParent(id) => write!(f, "a change that {} contains has arrived", id.label()),
            Self::TreeDiffers => {
                write!(f, "the plan's tree has changed with what landed before it")
            }
        }
    }
}
