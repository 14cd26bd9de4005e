//! What the engine reports while it works. It never prints: `gates` puts these events into words.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use crate::Error;
use crate::model::{
    Candidate, Change, ChangeId, CommitId, Findings, ForgeKind, PassFault, Records, StaleReason,
};

/// A listener for the events of a run.
pub trait Observer: Sync {
    fn on(&self, event: Event<'_>);
}

/// Something that has happened in a run.
#[derive(Debug)]
pub enum Event<'a> {
    /// A stage has begun. The number counts its steps, and is 0 if they cannot be counted.
    Stage(Stage<'a>, usize),
    /// This many more steps of the current stage are done.
    Advanced(usize),
    Note(Note<'a>),
    Detail(Detail<'a>),
    /// The run knows this much so far. If it ends in an error, its report still says so.
    Found(&'a Findings),
    /// A submitted change still waits in the queue that has these records.
    Queued {
        change: &'a Change,
        records: &'a Records,
    },
}

/// A part of a run that the progress bar names.
#[derive(Debug)]
pub enum Stage<'a> {
    Fetching,
    Deepening,
    ListingPulls,
    ReadingWorkTrees,
    ReadingHistory,
    Merging,
    MergingAgain,
    FindingOverlaps,
    MergingFiles,
    MergingPairs,
    ChoosingOrder,
    MergingPlan,
    Comparing,
    Checking(&'a [&'a Candidate]),
    CheckingTestsAlone,
    Sweeping {
        changes: usize,
        done: usize,
        total: usize,
    },
    TryingVariables {
        check: &'a str,
        run: usize,
        given: usize,
        total: usize,
    },
    CountingVotes,
    /// The command of the `[resolve]` table with this name is running.
    Resolving(&'a str),
    Admitting,
    Landing,
    /// A pull request is being waited for, and the queue's comment on it begins with this.
    Following(&'a str, Option<&'a str>),
    NotifyingForge,
    WeighingRefs,
    SavingBundle,
    RemovingRefs,
    Cleaning,
}

/// A warning that belongs in the report.
#[derive(Debug)]
pub enum Note<'a> {
    NotPruned(&'a Error),
    OutcomeNotRecorded(&'a Error),
    RebuildingScratch(&'a Error),
    WarmPathsNotSaved(&'a Error),
    Offline,
    RemoteSilent {
        remote: &'a str,
        cause: &'a str,
        pause: Duration,
    },
    RefLags {
        mismatch: &'a str,
        pause: Duration,
    },
    RateLimited(ForgeKind, Duration),
    ForgeBusy(ForgeKind, Duration),
    PullUnreadable(&'a Error),
    ApprovalNotSet(&'a Error),
    WorkTreePolicyUsed,
    WorkTreePolicyIgnored,
    LocalBranchHasSameName(&'a str),
    BranchCannotBeTyped(&'a str),
    /// The change is checked out, with edits, in the work tree at this path.
    UncommittedEdits(&'a Change, &'a str),
    /// The work trees at these paths have edits.
    EditsLeftOut(&'a [String]),
    /// A work tree's path, and what keeps it from being measured.
    WorkTreeLeftOut(&'a str, &'a str),
    OutsideSparseCheckout(&'a str),
    SubmodulesEdited(&'a str, &'a [String]),
    UncommittedPassNotShared,
    VetoesNotRead,
    OrderMayNotBeBest,
    /// Both sides of a merge move a submodule, whose commits cannot be compared for this reason.
    SubmoduleNotMerged(&'a str),
    /// A landing tree newly has these two paths.
    CaseCollision(&'a [String; 2]),
    PolicyEdited,
    /// The base's attributes name this merge driver of the user's config.
    MergeDriverIgnored(&'a str),
    /// A `-- COMMAND` with these words was given in this subfolder of the work tree.
    CommandRunsAtRoot(&'a Path, &'a [&'a OsStr]),
    TrustedEdited {
        check: &'a str,
        paths: &'a [String],
    },
    TrustedMissing {
        check: &'a str,
        pattern: &'a str,
    },
    PathsUnmatched {
        check: &'a str,
        pattern: &'a str,
    },
    /// This check has `history`, and so its `paths` and `incremental` save no work.
    HistoryReadsEverything(&'a str),
    /// This `id` in a check's `quarantine` fits several tests.
    QuarantineAmbiguous {
        check: &'a str,
        id: &'a str,
        fits: &'a [String],
    },
    /// This folder on the caller's `PATH` is in their checkout.
    TakenOffPath(&'a Path),
    CheckoutReachable {
        cause: &'a str,
        remedy: &'a str,
    },
    NothingToSign,
    SignerNotListed,
    PassAlteredFiles(&'a str),
    /// A pass of this check was stored before, and is not on the remote.
    StoredPassNotShared(&'a str),
    PassNotShared(&'a Error),
    PassesNotRead(&'a Error),
    PassIgnored(PassFault),
    CiCheckLeftOut(&'a str),
    CiBranchLeft {
        name: &'a str,
        cause: &'a str,
    },
    VoterCannotWrite(&'a str),
    AccountNotShared(&'a str),
    VotesNotChecked,
    PlanningAgain(&'a StaleReason),
    BaseMovesTooOften,
    BranchNotDeleted(&'a str),
    PushedWhileLanding(u64),
    /// This commit landed the change before, and has been reverted.
    OnlyNewCommitsLand(&'a Change, CommitId),
    NotRetargeted(u64, &'a str),
    RulesNotRead(&'a Error),
    StatusNotSet(&'a Error),
    HalfLanded {
        commit: CommitId,
        by_others: usize,
    },
    BaseIsNoBranch(&'a str),
    ReportUsedCommand,
    ReportPassedVariables(&'a [String]),
    ReportDidNotPass,
    ReportHeadGone(&'a Change),
    RefsSaved(&'a Path),
    WaitingForOtherSuites,
    /// With these changes, these tests no longer run.
    TestsLost {
        changes: &'a [ChangeId],
        tests: &'a [String],
    },
    ProtectedPathsEdited(&'a [String]),
    ProtectedTestsLost,
    /// These paths are not committed in the work tree of the change that is submitted.
    NotSubmitted(&'a [String]),
    /// `submit` goes on waiting, although this stands in the way.
    StillWaiting(&'a str),
    QueueInTrouble(&'a Error),
    /// The command of `--on-event` has not heard of an event, for this cause.
    HookFailed(&'a str),
}

/// A small step, which only `--verbose` shows.
#[derive(Debug)]
pub enum Detail<'a> {
    Request { method: &'a str, path: &'a str },
    RequestFailed(&'a Error),
    CheckStarted { check: &'a str, candidate: &'a Candidate, folder: &'a Path },
    WaitingForCi { check: &'a str, candidate: &'a Candidate, branch: &'a str },
}

impl Note<'_> {
    /// Whether it is about one of the run's changes, and not about the repository, the policy or the machine.
    pub fn is_about_a_change(&self) -> bool {
        matches!(
            self,
            Self::PolicyEdited
                | Self::TrustedEdited { .. }
                | Self::CaseCollision(_)
                | Self::SubmoduleNotMerged(_)
                | Self::OnlyNewCommitsLand(..)
                | Self::TestsLost { .. }
        )
    }
}

impl dyn Observer + '_ {
    pub fn stage(&self, stage: Stage<'_>, steps: usize) {
        self.on(Event::Stage(stage, steps));
    }

    pub fn advance(&self, steps: usize) {
        self.on(Event::Advanced(steps));
    }

    pub fn note(&self, note: Note<'_>) {
        self.on(Event::Note(note));
    }

    pub fn detail(&self, detail: Detail<'_>) {
        self.on(Event::Detail(detail));
    }
}
