//! The JSON that `--json` prints. It is only ever written: a saved one is read by `SavedReport`.
//!
//! The doc comments become the descriptions in `docs/schema/report.json`.

use std::ops::Not;

use landgate_common::Error;
use landgate_common::engine::{
    CastVote, Control, Diagnosis, Effort, LaterConflict, PushDiff, TreeLanding, VariableSearch,
};
use landgate_common::model::leaks::{Family, PinnedSize};
use landgate_common::model::{
    ChangeId, ChangeResult, ChangeStatus, CheckResult, CommitId, Conditions, Conflict, FileStat,
    Findings, FlakyCheck, Method, NextAction, Outcome, PolicyUsed, QueueEntry, RequiredCheck,
    Resolution, Stats, TreeId, Verdict,
};
use landgate_common::starter::FirstPolicy;
use landgate_common::store::{AttemptStatus, Cleaned};
use schemars::JsonSchema;
use serde::Serialize;

use crate::queue_report::{QueueReport, StoryLine};

/// The report of one run of landgate.
#[derive(Serialize, JsonSchema)]
#[schemars(title = "Report")]
pub struct ReportDocument<'a> {
    pub schema: u64,
    pub command: &'a str,
    pub outcome: Outcome,
    #[serde(flatten)]
    pub report: &'a Report,
    pub notes: &'a [String],
    pub error: Option<&'a Error>,
}

/// The keys that a command fills in. Most belong to one command, and are absent for the others.
#[derive(Default, Serialize, JsonSchema)]
pub struct Report {
    pub base: Option<BaseReport>,
    /// The remote that pull requests were read from.
    pub remote: Option<String>,
    pub method: Option<Method>,
    pub policy: Option<PolicyUsed>,
    pub changes: Vec<ChangeReport>,
    /// The plan's final tree.
    pub tree: Option<TreeId>,
    /// The ids of the changes to land, in order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Vec<ChangeId>>,
    /// The last commit that `queue` moved the base to, or `null`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub landed: Option<Option<CommitId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// The ids of each two changes that `sweep` found to pass alone and fail together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pairs: Option<Vec<[ChangeId; 2]>>,
    /// What the checks said of those pairs, and of any that could not be measured together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub together: Option<Vec<PairReport>>,
    /// Whether the queue is paused, after `--pause` or `--resume`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// The folder in which `--keep` left a checkout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub freshness: Option<Freshness>,
    /// What each suite says of a change's tests without the rest of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control: Option<Vec<Control>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vote: Option<CastVote>,
    /// The names of the variables that flip a verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deciding: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inquiries: Option<Vec<VariableSearch>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queues: Option<Vec<QueueReport>>,
    /// The address of the queues' page, while a watcher serves it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<Stats>,
    /// When the journal begins, if `stats` was asked to look further back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal_begins: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<Vec<AttemptStatus>>,
    /// The checks that have both failed and passed on one tree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flaky: Option<Vec<FlakyCheck>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub init: Option<FirstPolicy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doctor: Option<Vec<Diagnosis>>,
    /// The families of leaked refs, as they were found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub families: Option<Vec<Family>>,
    /// What all leaked refs together keep alive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinned: Option<PinnedSize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pruned: Option<PrunedReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleaned: Option<Vec<Cleaned>>,
    /// The script that `completions` wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// What the commands of `[resolve]` tables wrote, so that a reader of the report need not run them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resolutions: Vec<Resolution>,
    pub env: EnvReport,
}

/// The commit that the changes were merged into.
#[derive(Serialize, JsonSchema)]
pub struct BaseReport {
    r#ref: String,
    commit: CommitId,
    tree: TreeId,
    /// Its verdict by the checks that failed elsewhere, or `skipped` if none did.
    verdict: Verdict,
    checks: Vec<CheckResult>,
}

/// What became of the caller's environment.
#[derive(Default, Serialize, JsonSchema)]
pub struct EnvReport {
    /// The names of the caller's variables that checks were not given.
    dropped: Vec<String>,
}

/// What a run found out about one change.
#[derive(Serialize, JsonSchema)]
pub struct ChangeReport {
    id: ChangeId,
    /// A pull request's title, if the forge was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    head: CommitId,
    /// Its head was made from a work tree's files, and is in no repository of the user's.
    #[serde(skip_serializing_if = "Not::not")]
    uncommitted: bool,
    /// The tree after it, alone or as a step.
    tree: Option<TreeId>,
    conflicts: Vec<String>,
    /// The paths whose conflicts a `[resolve]` table has resolved in that tree.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resolved: Vec<String>,
    /// Its conflict takes only the `run` of such a table, which this command does not start.
    #[serde(skip_serializing_if = "Not::not")]
    resolvable: bool,
    /// How that `run` failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    resolver: Option<CheckResult>,
    /// Which table would resolve its conflict, or why one does not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    advice: Vec<String>,
    /// Why it conflicts, in git's words; or what it waits for in the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// It lands nothing.
    pub empty: bool,
    /// It conflicts, and nobody named it.
    #[serde(skip_serializing_if = "Not::not")]
    left_out: bool,
    pub verdict: Verdict,
    checks: Vec<CheckResult>,
    /// The steps just before this failing one that gave no verdict or ran no test. Any may be the cause.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    suspects: Vec<ChangeId>,
    /// The changes that conflict once this one has landed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dirties: Option<Vec<LaterConflict>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lands: Option<Vec<FileStat>>,
    /// The paths whose diff from base to head is not what lands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reads_backwards: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    /// The part of its patch that comes from resolving conflicts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<PushDiff>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub votes: Option<VotesReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<NextAction>,
    /// The shell command that its author should run next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_command: Option<String>,
    /// The tests that no longer run with it, or with the changes that it was tested with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost_tests: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<QueueState>,
    /// The changes that it fails or conflicts together with, of which none can be dropped. It is `null`
    /// until they are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with: Option<Option<Vec<ChangeId>>>,
    /// The commit that it landed as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<CommitId>,
    /// The base whose queue `status` has found it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// What has happened to it there, oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub story: Option<Vec<StoryLine>>,
}

/// Two changes that each pass alone, and do not pass together.
#[derive(Serialize, JsonSchema)]
pub struct PairReport {
    /// Their ids, in the order in which they were merged.
    pub changes: [ChangeId; 2],
    pub tree: TreeId,
    pub verdict: Verdict,
    pub checks: Vec<CheckResult>,
    /// The shell command that shows it.
    pub command: String,
}

/// Where a change stands in the queue. The text lists changes in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum QueueState {
    /// It is in the plan.
    Lands,
    /// This run landed it.
    Landed,
    /// It fails, conflicts or cannot be measured: see `verdict` and `with`.
    Held,
    /// Nothing is known against it: see `reason`.
    Waits,
    /// A squash or a rebase of it changes nothing.
    Empty,
    LandedEarlier,
}

/// The votes on one pull request.
#[derive(Serialize, JsonSchema)]
pub struct VotesReport {
    /// The number of approvals that hold.
    pub counted: usize,
    /// How many of them were cast on another head.
    pub carried: usize,
    /// How many of them were cast on today's landing tree.
    pub current: usize,
    pub needed: usize,
    pub ready: bool,
    pub vetoes: Vec<String>,
    pub ignored: Vec<IgnoredVote>,
    pub required_checks: Vec<RequiredCheck>,
}

/// A review that is not counted, and why.
#[derive(Serialize, JsonSchema)]
pub struct IgnoredVote {
    pub voter: String,
    pub reason: String,
}

/// What `verify` found.
#[derive(Serialize, JsonSchema)]
pub struct Freshness {
    pub verdict: FreshnessVerdict,
    pub reasons: Vec<String>,
    pub recommended_action: String,
    /// With `--landed`, what became of each tree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrivals: Option<Vec<TreeLanding>>,
}

/// Whether a saved report still holds.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FreshnessVerdict {
    Current,
    Stale,
    Unknown,
}

/// What `refs --prune` removed.
#[derive(Serialize, JsonSchema)]
pub struct PrunedReport {
    pub prefix: String,
    pub refs: usize,
    /// The file in which they were saved first.
    pub bundle: String,
    /// The shell command that brings them back.
    pub restore: String,
}

impl Report {
    /// The keys that every command with changes has.
    pub fn of(findings: &Findings) -> Self {
        let Conditions { base, remote, method, policy, dropped_variables, .. } =
            findings.conditions.clone();
        let verdict = Verdict::of(&findings.base_checks);
        let checks = findings.base_checks.clone();
        let written = findings.changes.iter().flat_map(|change| &change.resolved.written);
        let commit = base.tip.commit;
        let tree = base.tip.tree;
        Self {
            base: Some(BaseReport { r#ref: base.name, commit, tree, verdict, checks }),
            remote,
            method: Some(method),
            policy: Some(policy),
            changes: findings.changes.iter().map(ChangeReport::of).collect(),
            tree: findings.tree,
            resolutions: written.map(|it| Resolution::clone(it)).collect(),
            env: EnvReport { dropped: dropped_variables },
            ..Self::default()
        }
    }

    /// Has `add` fill in a command's own keys of each change, from the matching one of `details`.
    pub fn with_each<T>(mut self, details: &[T], add: impl Fn(&mut ChangeReport, &T)) -> Self {
        for (change, detail) in self.changes.iter_mut().zip(details) {
            add(change, detail);
        }
        self
    }
}

impl QueueState {
    pub fn of(status: &ChangeStatus) -> Self {
        match status {
            ChangeStatus::Lands(_) => Self::Lands,
            ChangeStatus::Landed { .. } => Self::Landed,
            ChangeStatus::LandedEarlier(_) => Self::LandedEarlier,
            ChangeStatus::Empty(_) => Self::Empty,
            ChangeStatus::Waits(_) => Self::Waits,
            ChangeStatus::Held { .. } => Self::Held,
        }
    }
}

impl ChangeReport {
    /// Fills in the keys that say where the change stands in the queue.
    pub fn add_status(&mut self, QueueEntry { status, .. }: &QueueEntry) {
        self.state = Some(QueueState::of(status));
        self.commit = status.commit();
        self.next = status.next_action();
        if let Some(lost) = status.step().and_then(|step| step.lost_tests.as_ref()) {
            self.lost_tests.clone_from(&lost.tests);
        }
        match status {
            ChangeStatus::Empty(_) => self.empty = true,
            ChangeStatus::Waits(reason) => self.reason = Some(reason.to_string()),
            ChangeStatus::Held { with, .. } => self.with = Some(with.clone()),
            _ => {}
        }
    }

    pub fn of(result: &ChangeResult) -> Self {
        let conflict = result.conflict();
        let is_assumed = result.resolved.assumed.is_some();
        Self {
            id: result.change.id.clone(),
            title: result.change.title.clone(),
            head: result.change.head,
            uncommitted: result.change.is_uncommitted,
            tree: if is_assumed { None } else { result.tree() },
            resolved: if is_assumed { Vec::new() } else { result.resolved.paths.clone() },
            resolvable: is_assumed || conflict.is_some_and(Conflict::is_resolvable),
            resolver: conflict.and_then(|it| it.resolver.as_deref().cloned()),
            advice: conflict.map(|it| it.advice.clone()).unwrap_or_default(),
            conflicts: conflict.map(|it| it.paths.clone()).unwrap_or_default(),
            reason: conflict.map(|it| it.reason.clone()),
            empty: result.is_empty(),
            left_out: result.is_left_out(),
            verdict: result.verdict(),
            checks: result.checks.clone(),
            suspects: result.suspects.clone(),
            dirties: None,
            lands: None,
            reads_backwards: None,
            patch: None,
            resolution: None,
            since: None,
            votes: None,
            next: None,
            next_command: None,
            lost_tests: Vec::new(),
            base: None,
            story: None,
            state: None,
            with: None,
            commit: None,
        }
    }
}
