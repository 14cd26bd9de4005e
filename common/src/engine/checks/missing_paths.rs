//! Finds out whether a check did not pass because its `paths` hide a file that it reads.

use std::collections::BTreeSet;

use bstr::BStr;

use super::local::LocalRunner;
use super::runner::{CheckJob, CheckRunner};
use crate::model::{CheckResult, Delta, Measurement};
use crate::text::{first_few, log_end};
use crate::{Result, TreeError};

/// So much of the end of a log is searched for the names of hidden files.
const SEARCHED_BYTES: u64 = 256 << 10;

/// Adds the cause to `result`, if the check passes once it is given the whole tree. That costs a run, so
/// it is tried only on the base, and where the log or the change names something that is hidden.
pub(super) fn explain(
    result: CheckResult,
    scoped: &LocalRunner<'_>,
    unscoped: &dyn CheckRunner,
    job: &CheckJob<'_>,
) -> Result<CheckResult> {
    let scratch = scoped.context.scratch;
    let visible = scoped.visible_part(job.tree)?;
    let has_timed_out = result.seconds >= scoped.check.timeout().as_secs_f64();
    if visible == job.tree || has_timed_out {
        return Ok(result);
    }
    let Some(log) = &result.log else { return Ok(result) };

    let hidden = scratch.delta(job.tree, visible)?;
    let mut named =
        paths_named(&log_end(log.as_ref(), SEARCHED_BYTES).unwrap_or_default(), &hidden);
    let base = job.candidate.base.tree;
    if named.is_empty() {
        let change = scratch.delta(scoped.visible_part(base)?, visible)?;
        named = paths_named(&scratch.added_lines(&change)?, &hidden);
    }
    if (named.is_empty() && job.tree != base) || !passes(unscoped, job)? {
        return Ok(result);
    }

    let what = match &Vec::from_iter(named)[..] {
        [] => "something that it reads".to_owned(),
        paths => first_few(paths),
    };
    let cause = format!("it passes on the whole tree, so its `paths` lack {what}");
    let remedy = format!(
        "`paths` hides all other files from `{}`; add what it reads there, and land that first",
        result.name
    );
    let reason = result.reason.map(|ending| format!("{ending}; {cause}"));
    Ok(CheckResult { reason, remedy: Some(remedy), ..result })
}

/// This run is no verdict of the policy's, so it is neither stored nor counted.
fn passes(runner: &dyn CheckRunner, job: &CheckJob<'_>) -> Result<bool> {
    match runner.key(job).and_then(|key| runner.run(job, &key)) {
        Ok(run) => Ok(run.result.measurement == Measurement::Pass),
        Err(TreeError::Unmeasured { .. }) => Ok(false),
        Err(TreeError::Fatal(error)) => Err(error),
    }
}

/// Lists the files and folders that `text` names, and that `hidden` removes.
fn paths_named(text: &str, hidden: &Delta) -> BTreeSet<String> {
    let is_file = |path: &str| hidden.files.contains_key(BStr::new(path));
    let is_folder = |path: &str| hidden.removed_directories.contains(BStr::new(path));
    let mut found = BTreeSet::new();
    for word in text.split(|c: char| c.is_whitespace() || "'\"`‘’:,;()[]{}<>=".contains(c)) {
        let word = word.trim_end_matches(['.', '/']);
        // A path may start from any folder, so each of its endings is tried, longest first. The bare name
        // of a folder is too common a word to count.
        let mut endings = word.match_indices('/').map(|(slash, _)| &word[slash + 1..]);
        if is_file(word) {
            found.insert(word.to_owned());
        } else if let Some(path) = endings.find(|path| is_file(path) || is_folder(path)) {
            found.insert(path.to_owned());
        }
    }
    found
}
