//! Runs the command of a `[resolve]` table like a check, and takes the files that it writes.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bstr::ByteSlice;

use super::local::LocalRunner;
use super::runner::{CheckJob, LoggedRun, Reuse};
use super::{CheckOptions, Checker};
use crate::config::Check;
use crate::engine::{Commands, Inputs, Merger, RunsCommands, Workspace};
use crate::events::Stage;
use crate::git::WatchedCheckout;
use crate::model::{
    Candidate, CheckResult, Measurement, PathSet, PendingResolution, Resolution, Verdict,
};
use crate::process::Cancel;
use crate::text::first_few;
use crate::{Result, TreeError};

const MAX_FILE_BYTES: u64 = 32 << 20;
const MARKERS: [&str; 2] = ["<<<<<<< ", ">>>>>>> "];

/// What it takes to run the commands of one policy's tables.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Resolver<'a> {
    pub workspace: &'a Workspace<'a>,
    pub inputs: &'a Inputs<'a>,
    pub options: &'a CheckOptions,
}

/// Maps each path that a command wrote to its content in base64, if it still has one.
type Files = BTreeMap<String, Option<String>>;

impl RunsCommands for Resolver<'_> {
    fn run(&self, pending: &PendingResolution, candidate: &Candidate) -> Result<()> {
        self.workspace.observer.stage(Stage::Resolving(&pending.table), 0);
        self.run_unless_known(pending, candidate, &Cancel::default()).map(drop)
    }
}

impl Resolver<'_> {
    /// The merger of its inputs, which now runs the commands that it needs.
    pub fn merger(&self) -> Merger<'_> {
        self.inputs.merger.with(Commands::Run(self))
    }

    /// Afterwards the outcome is known. This returns the result of the run, unless another has got there first.
    pub fn run_unless_known(
        &self,
        pending: &PendingResolution,
        candidate: &Candidate,
        cancel: &Cancel,
    ) -> Result<Option<CheckResult>> {
        let Workspace { state, resolutions, .. } = self.workspace;
        let _reserved = state.reserve_resolution(&pending.key, cancel)?;
        if resolutions.outcome(&pending.key).is_some() {
            return Ok(None);
        }
        let table = &self.inputs.policy.config.resolve[&pending.table];
        let check = table.as_check(&pending.table).expect("only a table with `run` is pending");
        let name = check.name.clone();
        let checks = vec![Check::Local(Box::new(check.clone()))];
        let checker = Checker::new(self.workspace, self.inputs, checks, self.options)?;
        let job =
            CheckJob { candidate, tree: pending.tree, rerun: true, reuse: Reuse::Nothing, cancel };
        let runnable = checker.checks[0].for_job(&job);
        let runner = LocalRunner { context: runnable.context.clone(), check };

        let mut files = Files::new();
        let mut result = match checker.refusal_to_run(runnable, &job) {
            Some(refusal) => CheckResult::new(&name, refusal, None),
            None => match run(&runner, &job, &table.paths, &mut files) {
                Ok(LoggedRun { result, log, seconds, .. }) => CheckResult {
                    seconds,
                    ..CheckResult::new(&name, result.measurement, Some(&log))
                },
                Err(TreeError::Unmeasured { reason, remedy, log }) => {
                    CheckResult::new(&name, Measurement::unmeasured(reason, remedy), log.as_deref())
                }
                Err(TreeError::Fatal(error)) => return Err(error),
            },
        };
        result = runnable.runner.annotate(result);
        result.excerpt = checker.context.excerpt(&result);
        if result.verdict == Verdict::Pass {
            state.keep_resolution(&Resolution { key: pending.key.clone(), files })?;
        } else {
            resolutions.note_failure(&pending.key, result.clone());
        }
        Ok(Some(result))
    }
}

/// Runs the command in a checkout of its own. It fails unless what it does to `paths` is fit to land, which is then
/// put in `files`.
fn run(
    runner: &LocalRunner<'_>,
    job: &CheckJob<'_>,
    paths: &PathSet,
    files: &mut Files,
) -> Result<LoggedRun, TreeError> {
    let context = &runner.context;
    if let Some(sandbox) = &context.sandbox {
        sandbox.require_possible()?;
    }
    // The command may write a secret there. Failing to remove that alters no outcome.
    let slot = scopeguard::guard(context.state.take_private_slot()?, |slot| _ = slot.empty());
    runner.fill(&slot, job)?;
    let checkout = WatchedCheckout::new(context.scratch, &slot.tree(), job.tree)?;
    job.cancel.note_work();
    LoggedRun::of(context.new_log(&runner.check.name)?, |log| {
        let mut result = runner.run_once(&slot, job, &context.environment, None, log)?;
        if result.measurement == Measurement::Pass {
            match written_files(runner, job, &checkout, paths)? {
                Ok(written) => *files = written,
                Err(reason) => {
                    log.note(&reason)?;
                    result.measurement = Measurement::Fail { reason };
                }
            }
        }
        Ok(result)
    })
}

/// Reads what the command has written, or says why that cannot land.
fn written_files(
    LocalRunner { context, .. }: &LocalRunner<'_>,
    job: &CheckJob<'_>,
    checkout: &WatchedCheckout<'_>,
    paths: &PathSet,
) -> Result<Result<Files, String>> {
    let edited = checkout.edited_paths(&context.run.folder)?;
    let elsewhere = edited.iter().filter(|it| !paths.contains(it.as_ref()) || it.to_str().is_err());
    let elsewhere: Vec<String> = elsewhere.map(ToString::to_string).collect();
    if !elsewhere.is_empty() {
        return Ok(Err(format!("it altered {}, outside its `paths`", first_few(&elsewhere))));
    }

    let mut files = Files::new();
    for path in &edited {
        if !checkout.has(path.as_ref()) {
            files.insert(path.to_string(), None);
            continue;
        }
        let Some(new) = checkout.read(path.as_ref(), MAX_FILE_BYTES)? else {
            return Ok(Err(format!("it left {path} as no regular file, or larger than 32 MiB")));
        };
        let old = match context.scratch.entry_at(job.tree, path.as_ref())? {
            Some(entry) if entry.is_regular() => Some(context.scratch.blob(entry.id)?),
            _ => None,
        };
        let added = |flaw: &dyn Fn(&[u8]) -> bool| flaw(&new) && !old.as_deref().is_some_and(flaw);
        if added(&|text| text.lines().any(|it| MARKERS.iter().any(|m| it.starts_with_str(m)))) {
            return Ok(Err(format!("it left conflict markers in {path}")));
        } else if added(&|text| context.secrets.mask(&text.to_str_lossy()) != text.to_str_lossy()) {
            return Ok(Err(format!("it wrote a secret to {path}")));
        }
        let new = checkout.as_committed(path.as_ref(), &new)?;
        if old.as_ref() != Some(&new) {
            files.insert(path.to_string(), Some(STANDARD.encode(new)));
        }
    }
    if files.is_empty() {
        return Ok(Err(
            "it left the base's copy as it is, which would undo the change's edit".into()
        ));
    }
    Ok(Ok(files))
}
