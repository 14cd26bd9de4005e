//! What the merge queue can decide about a change, and why.

use std::fmt;
use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::model::change::{Change, ChangeId};
use crate::model::findings::{ChangeResult, MergeResult};
use crate::model::ids::{CommitId, TreeId};
use crate::model::landing::Conflict;
use crate::model::pull::{PullRequest, PullState};
use crate::model::resolution::Resolved;
use crate::model::verdict::{CheckResult, Measurement, Verdict};
use crate::model::votes::{NextAction, RequiredCheck};
use crate::text::first_few;

/// One head of a change, and where it stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueEntry {
    pub change: Change,
    pub status: ChangeStatus,
}

/// Where a change stands in the queue, with the evidence for that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeStatus {
    /// It is in the plan, which has passed.
    Lands(PassedStep),
    /// The queue landed it, as this commit.
    Landed { commit: CommitId, step: PassedStep },
    /// It was in the base already, as this commit.
    LandedEarlier(CommitId),
    /// A squash or a rebase of it changes nothing: on the base, or as this step of a plan.
    Empty(Option<PassedStep>),
    /// Nothing is known against it, but it cannot land yet.
    Waits(WaitReason),
    /// It fails, conflicts or cannot be measured together `with` these changes, of which none can be
    /// dropped. If there are none, it does so alone. They are `None` until they are known.
    Held { cause: HoldCause, with: Option<Vec<ChangeId>> },
}

/// One step of a plan that has passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PassedStep {
    pub tree: TreeId,
    /// The tree is that of the step before.
    pub is_empty: bool,
    /// There are none if only a later step was tested. A suite that the landing does not affect is left out.
    pub checks: Vec<CheckResult>,
    /// It affects no suite, and there is no guard.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub needs_no_check: bool,
    #[serde(default, skip_serializing_if = "Resolved::is_empty")]
    pub resolved: Resolved,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_tests: Option<LostTests>,
}

/// The tests that ran before some changes, and no longer run after them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LostTests {
    pub tests: Vec<String>,
    /// The changes that were tested together. It may be the doing of any of them.
    pub by: Vec<ChangeId>,
}

/// A pause of the queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    pub reason: Option<String>,
    /// The git identity of whoever paused it.
    pub by: Option<String>,
    /// When that was, in RFC 3339.
    pub since: Option<String>,
    /// The queue has paused itself, since the base may be red.
    pub by_queue: bool,
}

/// What shows that a change must be held back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HoldCause {
    Conflict(Conflict),
    /// These checks did not all pass on this tree.
    Checks {
        tree: TreeId,
        checks: Vec<CheckResult>,
    },
    /// Its commits or its files cannot be read or merged.
    Error(Error),
}

/// Why a change waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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
    /// It is untrusted, and nothing but a label asks for its head to land.
    IsUntrusted,
    /// It is untrusted, and the checks would run it outside the sandbox or on the CI.
    NeedsSandbox,
    /// It edits these paths, which `protect` names, and has no consent.
    EditsProtected(Vec<String>),
    /// These tests no longer run with it, the policy has `protect_tests`, and it has no consent.
    LosesTests(Vec<String>),
    /// It has commits of the default branch, which has this name, that the base lacks.
    BringsDefaultBranch(String),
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
    /// It would bring back this commit, which somebody has taken out of the base.
    ContainsDropped(CommitId),
    /// The remote or the forge answers for other changes, and fails for this one.
    NoAnswer(Error),
    BaseDoesNotPass,
    PolicyDoesNotLoad,
    Paused(Pause),
    /// It is being tested, or waits for a runner.
    InLine,
    /// It has failed, and that is being confirmed.
    Suspected,
    /// It conflicts with changes ahead of it, which may yet fail to land. These edit the files in conflict.
    ConflictsAhead(Vec<ChangeId>),
    /// It was in line when a signal ended the watcher.
    QueueHasStopped,
    /// Its queue runs on another machine, and has said this of it, if anything.
    Elsewhere(Option<String>),
    /// It contains this change, on which the queue has yet to decide.
    AwaitsParent(ChangeId),
    /// The remote refused it, and has taken nothing else since.
    Refused,
}

/// The name under which a merge that the forge refuses is shown like a failed check.
pub const MERGE_CHECK: &str = "merge";
/// The same for a landing commit that git refuses to make.
pub const COMMIT_CHECK: &str = "commit";
/// The same for landgate's own work on a tree, which leaves that tree unmeasured if it fails.
pub const OWN_WORK: &str = "landgate";

/// The branch whose existence on the remote pauses the queues of all bases.
pub const PAUSE_BRANCH: &str = "refs/heads/landgate-pause";
/// With a base's name after it, this is the branch that pauses only the queue of that base.
pub const BASE_PAUSE_PREFIX: &str = "refs/heads/landgate-paused/";

impl PassedStep {
    pub fn new(tree: TreeId, is_empty: bool, checks: Vec<CheckResult>) -> Self {
        let resolved = Resolved::default();
        Self { tree, is_empty, checks, needs_no_check: false, resolved, lost_tests: None }
    }

    /// Whether its own tree has passed, and not only that of a later step.
    pub fn is_tested(&self) -> bool {
        self.needs_no_check || !self.checks.is_empty()
    }
}

impl QueueEntry {
    pub fn new(change: &Change, status: ChangeStatus) -> Self {
        Self { change: change.clone(), status }
    }

    pub fn waits(change: &Change, reason: WaitReason) -> Self {
        Self::new(change, ChangeStatus::Waits(reason))
    }

    pub fn id(&self) -> &ChangeId {
        &self.change.id
    }

    /// Its evidence, in the form in which every command reports on a change.
    pub fn result(&self) -> ChangeResult {
        let change = &self.change;
        let (merge, checks) = match self.status.clone() {
            ChangeStatus::Lands(step)
            | ChangeStatus::Landed { step, .. }
            | ChangeStatus::Empty(Some(step)) => {
                (MergeResult::Clean { tree: step.tree, is_empty: step.is_empty }, step.checks)
            }
            ChangeStatus::Held { cause: HoldCause::Checks { tree, checks }, .. } => {
                (MergeResult::Clean { tree, is_empty: false }, checks)
            }
            ChangeStatus::Held { cause: HoldCause::Conflict(conflict), .. } => {
                (MergeResult::Conflict { conflict, is_left_out: !change.is_named }, Vec::new())
            }
            ChangeStatus::Held { cause: HoldCause::Error(error), .. } => {
                (MergeResult::NotMerged, vec![own_failure(error)])
            }
            ChangeStatus::LandedEarlier(_) | ChangeStatus::Empty(None) | ChangeStatus::Waits(_) => {
                (MergeResult::NotMerged, Vec::new())
            }
        };
        let resolved = self.status.step().map(|step| step.resolved.clone()).unwrap_or_default();
        ChangeResult { checks, resolved, ..ChangeResult::new(change, merge) }
    }
}

/// Shows an error in landgate's own work on a tree like a check that gave no verdict.
pub fn own_failure(error: Error) -> CheckResult {
    CheckResult::new(OWN_WORK, Measurement::unmeasured(error.message, error.remedy), None)
}

impl ChangeStatus {
    pub fn held_alone(cause: HoldCause) -> Self {
        Self::Held { cause, with: Some(Vec::new()) }
    }

    /// The commit that the change landed as, in this run or before.
    pub fn commit(&self) -> Option<CommitId> {
        match *self {
            Self::Landed { commit, .. } | Self::LandedEarlier(commit) => Some(commit),
            _ => None,
        }
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Held { cause: HoldCause::Conflict(_), .. })
    }

    /// Whether it is held back for a conflict that a table's command has failed to resolve.
    pub fn is_held_by_resolver(&self) -> bool {
        matches!(self, Self::Held { cause: HoldCause::Conflict(it), .. } if it.resolver.is_some())
    }

    /// Whether the change has done its part and waits only for the queue, so that its arrival counts.
    pub fn keeps_turn(&self) -> bool {
        let Self::Waits(reason) = self else { return false };
        matches!(
            reason,
            WaitReason::InLine
                | WaitReason::Suspected
                | WaitReason::ConflictsAhead(_)
                | WaitReason::QueueHasStopped
                | WaitReason::AwaitsParent(_)
                | WaitReason::Contains(_)
                | WaitReason::Refused
                | WaitReason::NoAnswer(_)
                | WaitReason::WorkInTheWay { .. }
                | WaitReason::BaseDoesNotPass
                | WaitReason::PolicyDoesNotLoad
                | WaitReason::Paused(_)
        )
    }

    /// The step of a plan that it is, or was.
    pub fn step(&self) -> Option<&PassedStep> {
        match self {
            Self::Lands(step) | Self::Landed { step, .. } | Self::Empty(Some(step)) => Some(step),
            _ => None,
        }
    }

    /// What it needs next, in the words of `landgate votes`, if those have one for it.
    pub fn next_action(&self) -> Option<NextAction> {
        let reason = match self {
            Self::Waits(reason) => reason,
            Self::Held { cause: HoldCause::Conflict(_), .. } => {
                return Some(NextAction::MendConflict);
            }
            Self::Held { cause: HoldCause::Checks { checks, .. }, .. }
                if Verdict::of(checks) == Verdict::Fail =>
            {
                return Some(NextAction::FixChecks);
            }
            Self::Held { .. } => return Some(NextAction::AwaitChecks),
            _ => return None,
        };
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
        matches!(
            self,
            Self::InLine
                | Self::Suspected
                | Self::ConflictsAhead(_)
                | Self::QueueHasStopped
                | Self::AwaitsParent(_)
                | Self::HeadIsDisputed
                | Self::NoAnswer(_)
        )
    }

    /// Whether nobody has asked for the change to land here, so that it is no news that it does not.
    pub fn is_not_asking(&self) -> bool {
        matches!(self, Self::IsNotOpen | Self::IsAgainst(_) | Self::IsDraft | Self::LacksLabel(_))
    }

    /// What the author can do, as a clause.
    pub fn remedy(&self) -> Option<String> {
        let remedy = match self {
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
            Self::IsUntrusted | Self::NeedsSandbox => {
                "ask a maintainer for a review, and again after each push"
            }
            Self::BringsDefaultBranch(_) => {
                "if it is meant for this base, rebase only its own commits onto it, or open a pull request"
            }
            Self::IsBehind => "merge the base into it, or rebase it",
            Self::ForgeWouldDiffer => {
                "once all that it is stacked on has landed, rebase its own commits onto the base"
            }
            Self::UnfitMessage => "reword those commits",
            Self::LandsNothing(_) => {
                "if that was reverted, revert the revert in a new commit; otherwise close it, or delete the branch"
            }
            Self::Contains(_) => "get that one to land, or take its commits out",
            Self::BaseDoesNotPass => "wait for a repair of the base, or offer one",
            Self::Paused(Pause { by: Some(by), by_queue: false, .. }) => {
                &format!("wait, or ask {by}, who paused it")
            }
            Self::Paused(Pause { by_queue: true, .. }) => {
                "wait, or ask a maintainer to look at the base"
            }
            Self::Paused(_) => "wait, or ask who paused it",
            Self::EditsProtected(_) => "ask a maintainer for consent, or take those edits out",
            Self::LosesTests(_) => "bring those tests back, or ask a maintainer for consent",
            Self::Refused => "ask a maintainer to run `landgate doctor` with the queue's token",
            Self::ContainsDropped(_) => {
                "rebase only its other commits onto the base. If that commit is meant to come back, ask a maintainer"
            }
            Self::PolicyDoesNotLoad => {
                "wait for a repair of `landgate.toml`, or offer one that edits nothing else, and ask a maintainer to review it"
            }
            Self::HeadIsDisputed => {
                "if that lasts, push to it again; if it is so for every pull request, check `[forge] pr_ref`"
            }
            Self::IsNotOpen | Self::NoAnswer(_) | Self::AwaitsParent(_) => return None,
            Self::QueueHasStopped => "wait, or ask a maintainer to start it again",
            Self::InLine | Self::Suspected | Self::ConflictsAhead(_) | Self::Elsewhere(_) => {
                return None;
            }
        };
        Some(remedy.to_owned())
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
            Self::IsUntrusted => {
                write!(f, "it comes from a fork, and no writer has approved its present head")
            }
            Self::NeedsSandbox => write!(
                f,
                "it comes from a fork, no writer has approved its present head, and the checks are not all in the sandbox"
            ),
            Self::BringsDefaultBranch(name) => {
                write!(f, "it would bring commits of `{name}` with it")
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
            Self::PolicyDoesNotLoad => write!(f, "the base's policy does not load"),
            Self::ContainsDropped(commit) => {
                write!(
                    f,
                    "it contains {}, which was taken out of the base by a force-push",
                    commit.short()
                )
            }
            Self::NoAnswer(error) => write!(f, "it cannot be read for now: {error}"),
            Self::Paused(Pause { reason: None, .. }) => write!(f, "the queue is paused"),
            Self::Paused(Pause { reason: Some(reason), .. }) => {
                write!(f, "the queue is paused: {reason}")
            }
            Self::EditsProtected(paths) => {
                write!(f, "it needs a maintainer's consent to edit {}", first_few(paths))
            }
            Self::LosesTests(tests) => {
                write!(f, "it needs a maintainer's consent to remove or skip {}", first_few(tests))
            }
            Self::InLine => write!(f, "it is in line to be tested"),
            Self::Suspected => {
                write!(f, "a test run with it has failed, and that is being confirmed")
            }
            Self::ConflictsAhead(rivals) if rivals.is_empty() => {
                write!(f, "it conflicts with a change that is ahead in line")
            }
            Self::ConflictsAhead(rivals) => {
                let rivals = ChangeId::labels(rivals);
                write!(f, "it conflicts with {rivals}, ahead of it in line")
            }
            Self::QueueHasStopped => write!(f, "the queue has stopped, and it keeps its place"),
            Self::Elsewhere(Some(word)) => write!(f, "{word}"),
            Self::Elsewhere(None) => write!(f, "the queue has said nothing of it yet"),
            Self::AwaitsParent(id) => {
                write!(f, "it contains {}, which has yet to pass", id.label())
            }
            Self::Refused => write!(f, "the remote refuses to move the base"),
        }
    }
}
