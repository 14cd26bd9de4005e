//! Excuses a run in which only quarantined tests failed, once the base's tests show that it was whole.

use crate::Result;
use crate::model::{CheckResult, TestRun, Verdict};
use crate::text::first_few;

/// Gives the verdict on `result`, whose failures are all excusable. `removed_lines` returns what the change
/// has taken out of the base's files.
pub(super) fn excuse(
    result: CheckResult,
    on_base: CheckResult,
    removed_lines: impl FnOnce() -> Result<String>,
) -> Result<CheckResult> {
    if on_base.verdict == Verdict::Unmeasured {
        let why = "only quarantined tests failed, but the base's tests are not known";
        let reason = on_base.reason.map(|it| format!("{why}: {it}"));
        return Ok(CheckResult { reason, ..on_base });
    }
    let doubt = match (&result.tests, &on_base.tests) {
        (Some(here), Some(on_base)) => {
            match &lost_tests(&here.run, &on_base.run, removed_lines)?[..] {
                [] => return Ok(CheckResult { verdict: Verdict::Pass, reason: None, ..result }),
                lost => format!("have run: it lacks {}", first_few(lost)),
            }
        }
        _ => "are known to have run".to_owned(),
    };
    let reason = result.reason.map(|it| format!("{it}, and not all of the base's tests {doubt}"));
    Ok(CheckResult { reason, ..result })
}

/// Lists the base's tests that did not run, although the change has neither renamed nor removed them. A
/// runner that breaks off, or that cannot load a file, leaves such tests out in silence.
fn lost_tests(
    run: &TestRun,
    on_base: &TestRun,
    removed_lines: impl FnOnce() -> Result<String>,
) -> Result<Vec<String>> {
    let mut lost = run.without_renamed(run.lacks_of_tree(on_base), on_base);
    if !lost.is_empty() {
        let removed = removed_lines()?;
        lost.retain(|id| !has_word(&removed, on_base.name_in_source(id)));
    }
    Ok(lost)
}

fn has_word(text: &str, word: &str) -> bool {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    let stands_alone = |(start, _): (usize, &str)| {
        !text[..start].ends_with(is_in_word) && !text[start + word.len()..].starts_with(is_in_word)
    };
    !word.is_empty() && text.match_indices(word).any(stands_alone)
}
