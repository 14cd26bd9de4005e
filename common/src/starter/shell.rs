//! Writes shell commands, and tells from a project's own whether they can be running tests.

use super::project::{is_among, split};

/// These programs run no tests: they print, move files, compile or lint.
const NOT_TESTS: &str = ": ar biome c++ cc cd chmod clang clang++ cp echo eslint exit export false flake8 \
    g++ gcc ln mkdir mv mypy prettier printf rimraf rm ruff set shellcheck standard stylelint touch \
    true tsc tslint vue-tsc xo";

const MENDING_FLAGS: &str =
    "--apply --apply-unsafe --fix --update --update-snapshots --updateSnapshot --write";

/// Quotes a name from the project's files as one shell word.
pub fn quote(name: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(name).unwrap_or_default().into_owned()
}

/// Returns `command` as it must be written to run in `folder`.
pub fn in_folder(folder: &str, command: &str) -> String {
    let dot = if folder.starts_with('-') { "./" } else { "" };
    let cd = format!("cd {dot}{}", quote(folder));
    match folder {
        "" => command.to_owned(),
        _ if command.contains('\n') => format!("{cd}\n{command}"),
        _ if command.contains("||") => format!("{cd}; {command}"),
        _ => format!("{cd} && {command}"),
    }
}

/// Makes `command` fail if it alters a tracked file, as a linter does that mends what it finds. What
/// `setup` has altered is staged first, so that it does not count.
pub fn without_mending(command: &str) -> String {
    format!("git add -u && {command} && git diff --exit-code")
}

/// Whether `script` asks a linter to mend what it finds, or a runner to write its snapshots anew.
pub fn mends(script: &str) -> bool {
    let mut words = script.split([' ', '\t', '\n', ';', '=', '"', '\'']);
    words.any(|word| is_among(word, MENDING_FLAGS))
        || (script.contains(" -u") && (script.contains("jest") || script.contains("vitest")))
}

/// Writes a `setup` for a tool that downloads as it builds. It fails only if the output of `build`
/// matches `failed_download`. Any other failure is the tree's, and `run` meets it again.
pub fn download_by_building(build: &str, failed_download: &str) -> String {
    format!(
        "if ! {build} > \"$TMPDIR/log\" 2>&1; then\n  \
           if grep -E '{failed_download}' \"$TMPDIR/log\"; then exit 1; fi\n\
         fi\n"
    )
}

/// Removes what is quoted, so that only a script's own syntax is left.
fn unquoted(script: &str) -> String {
    let mut open = None;
    let is_kept = |c: &char| match open {
        Some(quote) if quote == *c => open.take().is_some(),
        Some(_) => false,
        None => {
            open = Some(*c).filter(|c| ['"', '\''].contains(c));
            true
        }
    };
    script.chars().filter(is_kept).collect::<String>().replace(">&", ">")
}

/// Lists the program that each command of `script` starts.
pub fn programs(script: &str) -> Vec<String> {
    let program = |command: &str| {
        let mut words = command.split_whitespace();
        words.find(|word| !word.contains('=') && *word != "npx").map(str::to_owned)
    };
    unquoted(script).split(['&', '|', ';', '\n']).filter_map(program).collect()
}

/// Whether any command of `script` is one that could be a test.
pub fn may_run_tests(script: &str) -> bool {
    programs(script).iter().any(|program| !is_among(split(program).1, NOT_TESTS))
}

/// Whether `script` can exit 0 although a test in it has failed.
pub fn hides_failure(script: &str) -> bool {
    let script = unquoted(script);
    let script = script.trim().trim_end_matches(';');
    // A bare `wait` succeeds whatever the jobs in the background did.
    let jobs = script.replace("&&", ";").replace("&>", ">");
    if jobs.contains('&') && script.ends_with("wait") {
        return true;
    }
    let keeps_status = ["set -e", "pipefail", "$?", "exit 1", "exit $"];
    if keeps_status.iter().any(|sign| script.contains(sign)) {
        return false;
    }
    if programs(script).iter().any(|program| is_among(program, "for while")) {
        return !script.contains("|| exit") || script.contains("exit 0");
    }
    let is_list = !programs(script).iter().any(|program| is_among(program, "case if {"));
    let ends = script.match_indices(['|', ';']).map(|(at, _)| script.split_at(at));
    ends.into_iter().any(|(before, after)| {
        // A TAP reporter fails if the tests that it reads of did.
        let last = programs(after).pop().unwrap_or_default();
        may_run_tests(before)
            && (!may_run_tests(after)
                || is_among(&last, "cat head tail tee")
                || (is_list && after.starts_with(';')))
            && last != "false"
    })
}
