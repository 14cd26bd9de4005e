//! What admission may need to know of a change, from git or from the forge.
//!
//! Each fact costs a process or a request, so none is sought before a rule asks for it.

use crate::Error;
use crate::model::landing::{Conflict, Landing};
use crate::model::protection::MergeObstacle;
use crate::model::queue::status::WaitReason;
use crate::model::votes::RequiredCheck;

/// A request for the field of [`Facts`] that has the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    EditsPolicy,
    LandsOnlyPolicy,
    LandsProtected,
    LostByRebase,
    Merge,
    IsReverted,
    BringsDefaultBranch,
    Reviews,
    ForgeObstacles,
    ForgeMerge,
    IsByWriter,
    IsApprovedAtHead,
    IsVetoed,
    NeedsPullRequest,
    NeedsUpToDate,
}

/// The answers so far about one head of a change. The groups differ in how long they stay true.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Seeking an answer has failed, though git and the forge work for other changes.
    pub error: Option<Error>,
    /// A plan that has passed has shown that this head must wait for consent, for this reason.
    pub needs_consent: Option<WaitReason>,
    pub of_head: HeadFacts,
    pub on_base: BaseFacts,
    pub of_pull: PullFacts,
    pub of_look: LookFacts,
}

/// These last as long as the head does.
#[derive(Clone, Debug, Default)]
pub struct HeadFacts {
    /// Finding this out reads all that the change edits, and so shows that it can be read.
    pub edits_policy: Option<bool>,
    /// It differs in a protected path from where it branched off. This is found along with `edits_policy`.
    pub edits_protected: bool,
    pub lost_by_rebase: Option<Option<Conflict>>,
}

/// These last until the base moves.
#[derive(Clone, Debug, Default)]
pub struct BaseFacts {
    /// What comes of landing it alone.
    pub merge: Option<Landing>,
    /// Its landing tree differs from the base's in the policy, and in nothing else.
    pub lands_only_policy: Option<bool>,
    /// The protected paths in which its landing tree differs from the base's.
    pub lands_protected: Option<Vec<String>>,
    /// The base has undone its earlier landing.
    pub is_reverted: Option<bool>,
    /// It has commits of the default branch that the base lacks.
    pub brings_default_branch: Option<bool>,
    /// The forge would not merge it when it was about to land, for this reason.
    pub refusal: Option<WaitReason>,
}

/// These last until the forge shows the pull request as updated.
#[derive(Clone, Debug, Default)]
pub struct PullFacts {
    pub reviews: Option<ReviewCount>,
    pub forge_obstacles: Option<Vec<MergeObstacle>>,
    pub forge_merge: Option<ForgeMerge>,
    pub is_by_writer: Option<bool>,
    /// A writer other than its author has approved this very head, and not by a landgate vote.
    pub is_approved_at_head: Option<bool>,
}

/// These are sought again at every look.
#[derive(Clone, Debug, Default)]
pub struct LookFacts {
    /// The remote has no ref for this pull request.
    pub lacks_ref: bool,
    /// It would overwrite work in a checkout of the base.
    pub work_in_the_way: Option<WaitReason>,
    pub is_vetoed: Option<bool>,
    /// The forge's rules let only pull requests land.
    pub needs_pull_request: Option<bool>,
    /// The forge's rules let only a branch land that contains the base.
    pub needs_up_to_date: Option<bool>,
}

/// What the reviews and the checks of a pull request come to.
#[derive(Clone, Debug, Default)]
pub struct ReviewCount {
    pub vetoes: Vec<String>,
    pub votes: usize,
    /// One of the votes is on the patch that it lands today.
    pub has_vote_on_patch: bool,
    /// The approvals by writers, counted up to the number that the policy asks for.
    pub approvals: usize,
    /// The checks that the policy requires, and that are not green.
    pub not_green: Vec<RequiredCheck>,
}

/// How the forge's own merge of a pull request compares with the queue's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForgeMerge {
    IsSame,
    GivesAnotherTree,
    /// Its rebase would keep a message that the queue would have mended.
    KeepsUnfitMessage,
}
