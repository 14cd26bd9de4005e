//! The report: all that a run found, and the JSON that `--json` prints.

mod freshness;
mod policy;
mod pruned;
mod queue;
mod votes;

use std::ops::Not;

use landgate_common::Error;
use landgate_common::config::Program;
use landgate_common::engine::{
    CheckResult, Control, Diagnosis, Inquiry, Judge, Judgement, Pulls, Session, Since,
};
use landgate_common::git::diff::FileStat;
use landgate_common::model::change::{Change, label};
use landgate_common::model::ids::{CommitId, TreeId};
use landgate_common::model::landing::{Conflict, Landing, Method};
use landgate_common::model::leaks::{Family, Weight};
use landgate_common::model::verdict::{Outcome, Verdict};
use landgate_common::model::votes::NextAction;
use landgate_common::starter::Starter;
use landgate_common::store::{AttemptStatus, Cleaned};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use freshness::{Currency, Freshness};
pub use policy::{PolicyReport, PolicySource};
pub use pruned::PrunedReport;
pub use queue::{Effort, QueueState};
pub use votes::{CastReport, VotesReport};

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub schema: u32,
    pub command: String,
    pub outcome: Outcome,
    pub base: Option<BaseReport>,
    /// The one that pull requests were read from.
    pub remote: Option<String>,
    pub method: Option<Method>,
    pub policy: Option<PolicyReport>,
    pub changes: Vec<ChangeReport>,
    /// The plan's final tree.
    pub tree: Option<TreeId>,
    /// The ids of the changes to land, in order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Vec<String>>,
    /// The commit that `queue` moved the base to, or `null`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landed: Option<Option<CommitId>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// Where `--keep` left a checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub freshness: Option<Freshness>,
    /// What each suite says of a change's tests without the rest of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<Vec<Control>>,
    /// What `vote` cast, or would have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vote: Option<CastReport>,
    /// The names of the variables that flip a verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deciding: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inquiries: Option<Vec<Inquiry>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<Vec<AttemptStatus>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub init: Option<Starter>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doctor: Option<Vec<Diagnosis>>,
    /// The families of leaked refs, as they were found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub families: Option<Vec<Family>>,
    /// What all leaked refs together keep alive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pinned: Option<Weight>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pruned: Option<PrunedReport>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cleaned: Option<Vec<Cleaned>>,
    /// What `completions` wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    pub env: EnvReport,
    pub notes: Vec<String>,
    pub error: Option<Error>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BaseReport {
    #[serde(rename = "ref")]
    pub name: String,
    pub commit: CommitId,
    pub tree: TreeId,
    /// By the checks that failed elsewhere; `skipped` if none did.
    pub verdict: Verdict,
    pub checks: Vec<CheckResult>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct EnvReport {
    /// The names of the caller's variables that checks were not given.
    pub dropped: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangeReport {
    pub id: String,
    /// A pull request's, where the forge was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub head: CommitId,
    /// The tree after it, alone or as a step.
    pub tree: Option<TreeId>,
    pub conflicts: Vec<String>,
    /// Why it conflicts, in git's words; or what it waits for in the queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// It lands nothing.
    pub empty: bool,
    /// It conflicts, and nobody named it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub left_out: bool,
    pub verdict: Verdict,
    pub checks: Vec<CheckResult>,
    /// Unmeasured steps just before this failing one, any of which may have caused the failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<String>,
    /// The changes that conflict once this one has landed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dirties: Option<Vec<Dirtied>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lands: Option<Vec<FileStat>>,
    /// Paths whose diff from base to head is not what lands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads_backwards: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Since>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub votes: Option<VotesReport>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<NextAction>,
    /// What the queue made of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<QueueState>,
    /// The changes that it fails or conflicts together with, of which none can be dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub with: Option<Vec<String>>,
    /// The commit that it landed as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<CommitId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Dirtied {
    pub id: String,
    pub paths: Vec<String>,
}

impl Report {
    /// Unmeasured, until something says otherwise.
    pub fn new(command: &str) -> Self {
        Self {
            schema: SCHEMA,
            command: command.to_owned(),
            outcome: Outcome::Unmeasured,
            base: None,
            remote: None,
            method: None,
            policy: None,
            changes: Vec::new(),
            tree: None,
            plan: None,
            landed: None,
            effort: None,
            kept: None,
            freshness: None,
            control: None,
            vote: None,
            deciding: None,
            inquiries: None,
            attempts: None,
            init: None,
            doctor: None,
            families: None,
            pinned: None,
            pruned: None,
            cleaned: None,
            script: None,
            env: EnvReport::default(),
            notes: Vec::new(),
            error: None,
        }
    }

    pub fn begin(&mut self, session: &Session<'_>) {
        let base = &session.base;
        self.remote = session.pull_remote().map(str::to_owned);
        self.method = Some(session.method);
        self.policy = Some(PolicyReport::of(&session.policy));
        self.base = Some(BaseReport {
            name: base.name.clone(),
            commit: base.tip.commit,
            tree: base.tip.tree,
            verdict: Verdict::Skipped,
            checks: Vec::new(),
        });
    }

    pub fn enter(&mut self, changes: &[Change]) {
        self.changes = changes.iter().map(ChangeReport::new).collect();
    }

    /// Enters what the checks are given, and how they depart from the policy.
    pub fn judged_by(&mut self, judge: &Judge<'_>) {
        self.env.dropped.clone_from(&judge.environment.dropped);
        if let Some(policy) = &mut self.policy {
            policy.command =
                judge.local_checks().any(|check| matches!(check.table.run, Program::Direct { .. }));
            policy.pass_env =
                judge.options.pass_env.iter().map(|name| name.as_str().to_owned()).collect();
        }
    }

    pub fn entitle(&mut self, pulls: &Pulls) {
        for change in &mut self.changes {
            let pull = change.id.parse().ok().and_then(|number| pulls.get(&number));
            change.title = pull.map(|pull| pull.title.clone());
        }
    }

    pub fn base_judged(&mut self, judgement: Judgement) {
        if let Some(base) = &mut self.base {
            (base.verdict, base.checks) = (judgement.verdict(), judgement.checks);
        }
    }

    /// The changes that count towards the outcome.
    pub fn counted(&self) -> impl Iterator<Item = &ChangeReport> {
        self.changes.iter().filter(|change| !change.left_out)
    }

    /// Draws the outcome from the changes. The base only places blame, and has no part in it.
    pub fn conclude(&mut self) {
        self.outcome =
            self.counted().map(|change| change.verdict.into()).max().unwrap_or(Outcome::Pass);
        let mut checks = self
            .changes
            .iter()
            .flat_map(|change| change.checks.iter().map(move |check| (change, check)));
        if let Some((change, check)) =
            checks.find(|(_, check)| check.verdict == Verdict::Unmeasured)
        {
            self.fail_with(check.lack_of_verdict(&label(&change.id)));
        }
    }

    pub fn fail_with(&mut self, error: Error) {
        self.outcome = Outcome::Unmeasured;
        self.error = Some(error);
    }
}

impl ChangeReport {
    fn new(change: &Change) -> Self {
        Self {
            id: change.id.clone(),
            title: None,
            head: change.head,
            tree: None,
            conflicts: Vec::new(),
            reason: None,
            empty: false,
            left_out: false,
            verdict: Verdict::Skipped,
            checks: Vec::new(),
            suspects: Vec::new(),
            dirties: None,
            lands: None,
            reads_backwards: None,
            patch: None,
            since: None,
            votes: None,
            next: None,
            state: None,
            with: None,
            commit: None,
        }
    }

    pub fn label(&self) -> String {
        label(&self.id)
    }

    /// `leave_out` says what becomes of it if it conflicts.
    pub fn landed_on(&mut self, before: TreeId, landing: &Landing, leave_out: bool) {
        match landing {
            Landing::Clean(after) => {
                (self.tree, self.empty) = (Some(after.tree), after.tree == before)
            }
            Landing::Conflict(Conflict { paths, reason }) => {
                (self.conflicts, self.reason) = (paths.clone(), Some(reason.clone()));
                (self.verdict, self.left_out) = (Verdict::Conflict, leave_out);
            }
        }
    }

    pub fn judged(&mut self, judgement: Judgement) {
        (self.verdict, self.checks) = (judgement.verdict(), judgement.checks);
    }
}
