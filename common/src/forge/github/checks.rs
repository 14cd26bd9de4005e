//! Reads a commit's check runs and statuses, and picks the one that decides for each name.

use std::collections::HashMap;

use serde::Deserialize;

use crate::Result;
use crate::forge::http::Api;
use crate::forge::shared;
use crate::model::{CheckRun, CheckState, CommitId};

/// The newest run of each name from each source, with the deciding ones last.
pub struct CheckRuns(Vec<RankedRun>);

impl CheckRuns {
    pub fn read(api: &Api<'_>, commit: CommitId) -> Result<Self> {
        let runs = check_runs(api, commit)?;
        let mut suites = HashMap::new();
        let has_repeated_name =
            runs.iter().any(|run| *suites.entry(&run.name).or_insert(run.suite()) != run.suite());
        let workflows = if has_repeated_name { workflow_runs(api, commit)? } else { Vec::new() };
        let statuses: Vec<RawStatus> =
            api.linked_list(&api.in_repo(format!("commits/{commit}/statuses")))?;

        let runs = runs.into_iter().map(|run| run.rank(&workflows));
        let mut all: Vec<RankedRun> = runs.chain(statuses.into_iter().map(Into::into)).collect();
        all.sort_by(|a, b| a.order.cmp(&b.order));
        let newest: HashMap<_, RankedRun> =
            all.into_iter().map(|it| ((it.run.name.clone(), it.source.clone()), it)).collect();
        let mut newest: Vec<RankedRun> = newest.into_values().collect();
        newest.sort_by_key(|it| (it.severity, it.started.clone(), it.order.1));
        Ok(Self(newest))
    }

    /// Returns the deciding run for each name, sorted by name. With `app`, only its runs count.
    ///
    /// A commit status and jobs in several workflows can all be called `test`. The one that happened
    /// to start last must not hide the others.
    pub fn deciding(&self, app: Option<i64>) -> Vec<CheckRun> {
        let counts = |ranked: &&RankedRun| match ranked.reporter {
            Reporter::App(id) => app.is_none() || app == id,
            Reporter::UnknownApp => true,
            Reporter::Person => app.is_none(),
        };
        shared::last_of_each_name(self.0.iter().filter(counts).map(|ranked| ranked.run.clone()))
    }
}

pub fn workflow_yet_to_report(
    api: &Api<'_>,
    commit: CommitId,
    names: &[String],
) -> Result<Option<String>> {
    let mut workflows = workflow_runs(api, commit)?;
    workflows.retain(|workflow| workflow.status.as_deref() != Some("completed"));
    if workflows.is_empty() {
        return Ok(None);
    }
    let runs = check_runs(api, commit)?;
    for workflow in workflows {
        let has_job = |name: &String| {
            runs.iter().any(|run| run.name == *name && run.suite() == workflow.check_suite_id)
        };
        if !names.iter().all(has_job) {
            return Ok(Some(api.printable(workflow.name.unwrap_or_default())));
        }
    }
    Ok(None)
}

fn check_runs(api: &Api<'_>, commit: CommitId) -> Result<Vec<RawRun>> {
    let reply = api.first_page(&api.in_repo(format!("commits/{commit}/check-runs")))?;
    if reply.status == 403 && reply.message().contains("personal access token") {
        return Err(api.error(
            format!("does not show check runs to this token: {}", reply.message()),
            "a fine-grained token cannot be given the Checks permission: use a classic token with \
             the `repo` scope, or an app's token with read on Checks",
        ));
    }
    Ok(api.pages_from::<RunPage>(reply)?.into_iter().flat_map(|page| page.check_runs).collect())
}

/// A token without the Actions permission gets an empty list. No run then supersedes another, which
/// is the stricter reading.
fn workflow_runs(api: &Api<'_>, commit: CommitId) -> Result<Vec<WorkflowRun>> {
    let path = api.in_repo(format!("actions/runs?head_sha={commit}"));
    let pages = api.pages_if_shown::<WorkflowPage>(&path)?.unwrap_or_default();
    Ok(pages.into_iter().flat_map(|page| page.workflow_runs).collect())
}

/// One page of a commit's check runs.
#[derive(Deserialize)]
struct RunPage {
    check_runs: Vec<RawRun>,
}

/// A check run in GitHub's JSON.
#[derive(Deserialize)]
struct RawRun {
    id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    started_at: Option<String>,
    html_url: Option<String>,
    check_suite: Option<Id>,
    app: Option<Id>,
}

/// A check suite or an app, of which only the id is needed.
#[derive(Deserialize)]
struct Id {
    id: i64,
}

/// One page of a commit's workflow runs.
#[derive(Deserialize)]
struct WorkflowPage {
    workflow_runs: Vec<WorkflowRun>,
}

/// One run of a workflow, with all its attempts. Its jobs are the runs of one check suite.
#[derive(Deserialize)]
struct WorkflowRun {
    check_suite_id: Option<i64>,
    workflow_id: u64,
    name: Option<String>,
    status: Option<String>,
    event: String,
    /// A new attempt sets this anew.
    run_started_at: Option<String>,
}

/// A commit status in GitHub's JSON.
#[derive(Deserialize)]
struct RawStatus {
    #[serde(flatten)]
    status: shared::Status,
    creator: Option<Creator>,
}

/// The account that set a status.
#[derive(Deserialize)]
struct Creator {
    r#type: String,
}

/// Where a check comes from. A run replaces only older runs from the same source.
#[derive(Clone, PartialEq, Eq, Hash)]
enum RunSource {
    Workflow { id: u64, event: String },
    CheckSuite(Option<i64>),
    Statuses,
}

/// Who reported a check. A rule can accept a check from one app only.
enum Reporter {
    App(Option<i64>),
    /// A status tells that an app set it, but not the app's id.
    UnknownApp,
    Person,
}

/// How bad a run's state is. Among runs with one name the worst decides, and then the newest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    /// The run passed, was skipped by a filter, or may have been cancelled by a newer run.
    Harmless,
    NoVerdict,
    Pending,
    Failed,
}

/// A check run or commit status, with what ranks it against others of the same name.
struct RankedRun {
    run: CheckRun,
    source: RunSource,
    reporter: Reporter,
    severity: Severity,
    /// The start of its workflow's run and its own id, which order the runs of one source.
    order: (Option<String>, u64),
    /// Runs from two sources can be compared only by time.
    started: Option<String>,
}

impl RawRun {
    fn suite(&self) -> Option<i64> {
        self.check_suite.as_ref().map(|suite| suite.id)
    }

    fn rank(self, workflows: &[WorkflowRun]) -> RankedRun {
        let suite = self.suite();
        let workflow = workflows.iter().find(|it| suite.is_some() && it.check_suite_id == suite);
        let is_waived = matches!(self.conclusion.as_deref(), Some("skipped" | "neutral"));
        let (state, severity) = match self.conclusion.as_deref() {
            _ if self.status != "completed" => (CheckState::Pending, Severity::Pending),
            Some("success") => (CheckState::Success, Severity::Harmless),
            Some("failure") => (CheckState::Failure, Severity::Failed),
            Some("cancelled") if workflow.is_none() => {
                (CheckState::Inconclusive, Severity::Harmless)
            }
            _ if is_waived => (CheckState::Inconclusive, Severity::Harmless),
            _ => (CheckState::Inconclusive, Severity::NoVerdict),
        };
        let is_waived = is_waived && state == CheckState::Inconclusive;
        RankedRun {
            run: CheckRun { name: self.name, state, is_waived, url: self.html_url },
            source: workflow.map_or(RunSource::CheckSuite(suite), |it| RunSource::Workflow {
                id: it.workflow_id,
                event: it.event.clone(),
            }),
            reporter: Reporter::App(self.app.map(|app| app.id)),
            severity,
            order: (workflow.and_then(|it| it.run_started_at.clone()), self.id),
            started: self.started_at,
        }
    }
}

impl From<RawStatus> for RankedRun {
    fn from(RawStatus { status, creator }: RawStatus) -> Self {
        let run = status.run();
        let severity = match run.state {
            CheckState::Success => Severity::Harmless,
            CheckState::Inconclusive => Severity::NoVerdict,
            CheckState::Pending => Severity::Pending,
            CheckState::Failure => Severity::Failed,
        };
        let is_app = creator.is_some_and(|creator| creator.r#type == "Bot");
        Self {
            run,
            source: RunSource::Statuses,
            reporter: if is_app { Reporter::UnknownApp } else { Reporter::Person },
            severity,
            order: (None, status.id),
            started: Some(status.created_at),
        }
    }
}
