//! Reads a report that an earlier run saved. It makes sure of the report's form; whether to believe
//! it is decided in `trust.rs`.
//!
//! The job that wrote it may have run a fork's code. So its names are checked like those on the
//! command line, and the paths in it are never opened.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::{
    Change, ChangeId, ChangeName, ChangeResult, ChangeStatus, CheckResult, CommitId, Conflict,
    HoldCause, MergeResult, Method, Outcome, PolicyUsed, QueueEntry, Resolution, Tip, TreeId,
    Verdict, check_change_count,
};
use crate::{Error, Result};

const MAX_BYTES: u64 = 256 << 20;
const SAVE_AGAIN: &str =
    "save the standard output of a gate: `landgate plan-suite 12 --json >FILE`";

/// What a saved report claims.
#[derive(Clone)]
pub struct SavedReport {
    pub command: String,
    pub base: Tip,
    pub policy: PolicyUsed,
    /// The changes that its trees hold, in landing order.
    pub changes: Vec<ChangeResult>,
    /// It says that it passed, and nothing in it says otherwise.
    pub(super) passed: bool,
    pub(super) base_name: String,
    pub(super) remote: Option<String>,
    pub(super) method: Method,
    pub(super) layout: Layout,
    pub(super) plan: Option<Vec<ChangeId>>,
    pub(super) tree: Option<TreeId>,
    /// Every change that it mentions.
    pub(super) listed: HashSet<ChangeId>,
    /// The changes that a queue found to have landed already.
    pub(super) landed_earlier: Vec<Change>,
    /// The changes that a queue held back.
    pub(super) held: Vec<QueueEntry>,
    /// What the commands of `[resolve]` tables wrote for its trees.
    pub(super) resolutions: Vec<Resolution>,
}

/// What the tree of each change in a report is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    /// It is the base with that change alone.
    Alone,
    /// It is a step of a plan.
    InTurn,
    /// It is a step of the queue's plan, in which earlier steps count as merged.
    Queued,
}

/// The one key that is read first, since the keys of another schema may mean anything.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Header {
    schema: u64,
}

/// The keys of a report that are read.
#[derive(Deserialize)]
struct ReportJson {
    command: String,
    outcome: Outcome,
    base: Option<BaseJson>,
    remote: Option<String>,
    method: Option<Method>,
    policy: Option<PolicyUsed>,
    changes: Vec<ChangeJson>,
    tree: Option<TreeId>,
    plan: Option<Vec<ChangeId>>,
    vote: Option<VoteJson>,
    #[serde(default)]
    resolutions: Vec<Resolution>,
    error: Option<IgnoredAny>,
}

/// The keys of `base` that are read.
#[derive(Deserialize)]
struct BaseJson {
    r#ref: String,
    commit: CommitId,
    tree: TreeId,
}

/// The key of `vote` that is read.
#[derive(Deserialize)]
struct VoteJson {
    veto: bool,
}

/// The keys of a change that are read.
#[derive(Deserialize)]
struct ChangeJson {
    id: ChangeId,
    title: Option<String>,
    head: CommitId,
    tree: Option<TreeId>,
    conflicts: Vec<String>,
    reason: Option<String>,
    empty: bool,
    #[serde(default)]
    left_out: bool,
    verdict: Verdict,
    checks: Vec<CheckResult>,
    state: Option<String>,
    with: Option<Vec<ChangeId>>,
}

impl SavedReport {
    /// The version of the report's format, which is written and read.
    pub const SCHEMA: u64 = 1;

    /// Reads a report that holds at least one change. The path `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        let saved = Self::read_even_if_empty(path)?;
        if saved.changes.is_empty() {
            let message = format!("{} holds no change that would land", name_of(path));
            return Err(Error::report(message, SAVE_AGAIN));
        }
        Ok(saved)
    }

    /// Reads a queue's report, which may have nothing to land and still something to tell.
    pub fn read_even_if_empty(path: &Path) -> Result<Self> {
        let name = name_of(path);
        let text = load(path)?;
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Err(Error::report(format!("{name} is empty"), SAVE_AGAIN));
        }
        let broken = |error: serde_json::Error| {
            let what =
                if error.is_data() { "is not a landgate report" } else { "is not whole JSON" };
            Error::report(format!("{name} {what}: {:.300}", error.to_string()), SAVE_AGAIN)
        };
        let Header { schema } = serde_json::from_str(text).map_err(broken)?;
        let ours = Self::SCHEMA;
        if schema != ours {
            return Err(Error::report(
                format!("{name} has schema {schema}, and this landgate reads schema {ours}"),
                if schema > ours { "upgrade landgate" } else { SAVE_AGAIN },
            ));
        }
        let report = serde_json::from_str(text).map_err(broken)?;
        Self::new(report).map_err(|cause| Error::report(format!("{name} {cause}"), SAVE_AGAIN))
    }

    /// The changes that its trees hold, at the heads that they had then.
    pub(super) fn pinned(&self) -> Vec<Change> {
        self.changes.iter().map(|result| result.change.clone()).collect()
    }

    /// The error is the end of a sentence that starts with the file's name.
    fn new(report: ReportJson) -> Result<Self, String> {
        let layout = match report.command.as_str() {
            "tree-health" | "landing-diff" | "order" | "vote" => Layout::Alone,
            "sequence" | "plan-suite" => Layout::InTurn,
            "check" | "queue" => Layout::Queued,
            other => return Err(format!("is of `{other:.40}`, which says nothing of a landing")),
        };
        let (Some(base), Some(method)) = (report.base, report.method) else {
            return Err("is of a run that ended before it had a base".into());
        };
        let policy = report.policy.ok_or("does not say which policy ruled")?;

        let all = &report.changes;
        let plan = report.plan.as_deref().unwrap_or_default();
        check_change_count(all.len().max(plan.len()))
            .map_err(|error| format!("holds too many changes: {error}"))?;
        let mut listed = HashSet::new();
        if let Some(twice) = all.iter().find(|change| !listed.insert(change.id.clone())) {
            return Err(format!("lists `{:.80}` twice", twice.id));
        }
        let counted = || all.iter().filter(|change| !change.left_out);
        let find = |id: &ChangeId| {
            let change = counted().find(|change| change.id == *id);
            change.ok_or_else(|| format!("plans `{id:.80}`, which is not among its changes"))
        };
        let planned: Vec<&ChangeJson> = plan.iter().map(find).collect::<Result<_, _>>()?;
        // A queue's trees hold only its plan.
        let is_queue = report.plan.is_some() && layout == Layout::Queued;
        let in_trees = if is_queue { planned } else { counted().collect() };

        let in_state = |state| all.iter().filter(move |it| it.state.as_deref() == Some(state));
        let mut held = Vec::new();
        for change in in_state("held").filter(|change| !plan.contains(&change.id)) {
            let ChangeResult { change: pinned, merge, checks, .. } = change.result()?;
            let cause = match merge {
                MergeResult::Clean { tree, .. } => HoldCause::Checks { tree, checks },
                MergeResult::Conflict { conflict, .. } => HoldCause::Conflict(conflict),
                MergeResult::NotMerged => {
                    let CheckResult { reason, remedy, .. } =
                        checks.into_iter().next().unwrap_or_default();
                    HoldCause::Error(Error::change(
                        reason.unwrap_or_default(),
                        remedy.unwrap_or_default(),
                    ))
                }
            };
            held.push(QueueEntry::new(
                &pinned,
                ChangeStatus::Held { cause, with: change.with.clone() },
            ));
        }
        let landed_earlier = in_state("landed-earlier").map(|it| it.result().map(|it| it.change));
        Ok(Self {
            passed: report.outcome == Outcome::Pass
                && report.error.is_none()
                && report.vote.is_none_or(|vote| !vote.veto)
                && in_trees.iter().all(|change| change.passed()),
            changes: in_trees.into_iter().map(ChangeJson::result).collect::<Result<_, _>>()?,
            held,
            resolutions: report.resolutions,
            landed_earlier: landed_earlier.collect::<Result<_, _>>()?,
            base: Tip { commit: base.commit, tree: base.tree },
            base_name: base.r#ref,
            command: report.command,
            remote: report.remote,
            plan: report.plan,
            tree: report.tree,
            method,
            policy,
            layout,
            listed,
        })
    }
}

impl ChangeJson {
    fn passed(&self) -> bool {
        Outcome::from(self.verdict) == Outcome::Pass
            && self.tree.is_some()
            && self.checks.iter().all(|check| check.verdict == Verdict::Pass)
    }

    fn result(&self) -> Result<ChangeResult, String> {
        let name = ChangeName::parse(&self.id).ok().filter(|name| name.id() == self.id);
        let name = name.ok_or("has a change whose id is neither a number nor a revision")?;
        let merge = match self.tree {
            Some(tree) => MergeResult::Clean { tree, is_empty: self.empty },
            None if self.verdict == Verdict::Conflict => {
                let paths = self.conflicts.clone();
                let reason = self.reason.clone().unwrap_or_default();
                MergeResult::Conflict {
                    conflict: Conflict::new(paths, reason),
                    is_left_out: self.left_out,
                }
            }
            None => MergeResult::NotMerged,
        };
        // Its logs are on another machine.
        let reused = |check: &CheckResult| CheckResult { cached: true, log: None, ..check.clone() };
        let change = Change { title: self.title.clone(), ..name.at(self.head) };
        let checks = self.checks.iter().map(reused).collect();
        Ok(ChangeResult { checks, ..ChangeResult::new(&change, merge) })
    }
}

fn name_of(path: &Path) -> String {
    match path.to_str() {
        Some("-") => "the report on standard input".to_owned(),
        _ => format!("the report {}", path.display()),
    }
}

fn load(path: &Path) -> Result<String> {
    let name = name_of(path);
    let unreadable =
        |cause| Error::report(format!("cannot read {name}: {cause}"), "check its path");
    let within_limit = |bytes: u64| match bytes {
        ..=MAX_BYTES => Ok(()),
        _ => Err(Error::limit(
            format!("{name} is larger than 256 MiB"),
            "measure fewer changes in a run, and leave out --patch",
        )),
    };
    let source: Box<dyn Read> = if path.as_os_str() == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(path).map_err(unreadable)?;
        within_limit(file.metadata().map_err(unreadable)?.len())?;
        Box::new(file)
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    within_limit(bytes.len() as u64)?;
    String::from_utf8(bytes)
        .map_err(|_| Error::report(format!("{name} is not UTF-8"), "save it as UTF-8"))
}
