//! Tells whether a failing run was a test runner's ordinary failure, which is all that `quarantine` may
//! excuse. Anything else that went wrong would hide behind the failing test.

use std::path::Path;

use bstr::ByteSlice;

use super::script::only_command;
use super::syntax::ShellCommand;
use crate::config::Program;
use crate::process::Exit;

/// Most runners exit 1 when tests fail, ctest exits 8, and nextest 100. A script may swallow that.
const ORDINARY_EXITS: [i32; 4] = [0, 1, 8, 100];

/// These make a runner stop at a failure.
const STOPPING_FLAGS: &[&str] = &[
    "--bail",
    "--exitfirst",
    "--fail-fast",
    "--max-fail",
    "--maxfail",
    "--stepwise",
    "--stop-on-defect",
    "--stop-on-failure",
    "--sw",
    "-failfast",
];

/// A config file can ask for the same. pytest, nextest and Maven then say one of these.
const STOPPING_MESSAGES: &[&str] = &["! stopping after ", " not run due to ", ".. SKIPPED"];

const NODE_REPORT: &str = "landgate.tap";

/// How the `run` command of a check ended, when tests have failed.
pub(super) struct FailedRun<'a> {
    pub command: &'a Program,
    pub exit: Exit,
    pub failures: usize,
    /// Node's own count, which has the tests that fail after their subtests have passed.
    pub counted_failures: usize,
    pub is_pytest: bool,
    /// Its `TMPDIR`.
    pub tmp: &'a Path,
    /// The end of what it printed.
    pub output: &'a [u8],
}

impl FailedRun<'_> {
    /// Says what speaks against excusing it, if anything does.
    pub fn objection(&self) -> Option<&'static str> {
        // Only a policy has a quarantine.
        let Program::Shell(script) = self.command else { return None };
        let Some(runner) = lone_runner(script) else {
            return Some("`run` has other commands beside the test runner");
        };
        let says_so = STOPPING_MESSAGES.iter().any(|message| self.output.contains_str(message));
        if !self.has_ordinary_exit() {
            Some("that is not how a runner reports failing tests")
        } else if self.counted_failures > self.failures || has_failed_hook(self.tmp) {
            Some("a hook or a parent test has failed too")
        } else if says_so || runner.iter().any(|word| self.stops_early(word)) {
            Some("the runner stops at a failure, so later tests may not have run")
        } else {
            None
        }
    }

    fn has_ordinary_exit(&self) -> bool {
        match self.exit {
            // mocha and Meson exit with the number of failures. pytest's higher codes are all errors.
            Exit::Exited(code @ 2..125) if code as usize == self.failures => !self.is_pytest,
            Exit::Exited(code) => ORDINARY_EXITS.contains(&code),
            _ => false,
        }
    }

    fn stops_early(&self, word: &str) -> bool {
        let (flag, value) = word.split_once('=').unwrap_or((word, ""));
        if STOPPING_FLAGS.contains(&flag) {
            return !matches!(value, "0" | "false" | "all");
        }
        // pytest's `-x` may be joined to other letters, as in `-xvs`.
        let letters = word.strip_prefix('-').unwrap_or_default();
        self.is_pytest && letters.contains('x') && letters.chars().all(|it| "xvsql".contains(it))
    }
}

/// Returns the words of the test runner, if `script` has no other command. It looks into `sh -c`.
fn lone_runner(script: &str) -> Option<Vec<String>> {
    let words = shlex::split(&only_command(script)?.words.join(" "))?;
    let is_shell = |pair: &[String]| {
        pair[0].ends_with("sh") && pair[1].starts_with('-') && pair[1].ends_with('c')
    };
    match words.windows(2).position(is_shell) {
        Some(shell) => lone_runner(words.get(shell + 2)?),
        None => Some(words),
    }
}

/// Node's JUnit file shows nothing of a hook that fails after a suite's tests. So where the runner is Node,
/// this returns a command that also writes a report which does.
pub(super) fn with_second_report(command: &Program) -> Option<Program> {
    let Program::Shell(script) = command else { return None };
    let ShellCommand { words, name_end, .. } = only_command(script)?;
    if words[0] != "node" || !words.iter().any(|it| it.starts_with("--test-reporter-destination")) {
        return None;
    }
    let (node, rest) = script.split_at(name_end);
    let flags =
        format!(r#"--test-reporter=tap --test-reporter-destination="$TMPDIR/{NODE_REPORT}""#);
    Some(Program::Shell(format!("{node} {flags}{rest}")))
}

fn has_failed_hook(tmp: &Path) -> bool {
    let report = tmp.join(NODE_REPORT);
    report.symlink_metadata().is_ok_and(|it| it.is_file())
        && std::fs::read(report).is_ok_and(|it| it.contains_str("failureType: 'hookFailed'"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn objection(script: &str, exit: Exit, is_pytest: bool) -> &'static str {
        let command = &Program::Shell(script.to_owned());
        let tmp = Path::new("/nowhere");
        FailedRun { command, exit, failures: 3, counted_failures: 0, is_pytest, tmp, output: b"" }
            .objection()
            .unwrap_or("")
    }

    #[test]
    fn the_runner_must_be_the_only_command() {
        for script in [
            "pytest",
            "cd 'a && b' && A=1 pytest -k 'a; b' 2>&1",
            "set -e\n\n# Isn't it; slow?\ncd web || exit\npytest \\\n  tests # a | b\n",
            ". .venv/bin/activate && pytest -n $(nproc)",
            "sh -c 'cd a && pytest'",
            "PYTHONPATH=src\nexport PYTHONPATH\npytest",
        ] {
            assert_eq!(objection(script, Exit::Exited(1), true), "", "{script}");
        }
        for script in [
            "pytest && sh e2e.sh",
            "pytest; ./lint",
            "pytest\n./lint",
            "make && pytest",
            "pytest | tee log",
            "pytest & ./lint",
            "pytest && cd other",
            "uv run bash -ec 'pytest && ./lint'",
            "for it in a b; do pytest $it; done",
            "pytest 'open",
        ] {
            assert!(
                objection(script, Exit::Exited(1), true).contains("other commands"),
                "{script}"
            );
        }
    }

    #[test]
    fn only_the_exit_of_failing_tests_is_ordinary() {
        for (exit, is_pytest, is_ordinary) in [
            (Exit::Exited(100), false, true),
            (Exit::Exited(3), false, true),
            (Exit::Exited(3), true, false),
            (Exit::Exited(2), false, false),
            (Exit::Exited(134), false, false),
            (Exit::Signalled(6), false, false),
        ] {
            assert_eq!(objection("runner", exit, is_pytest).is_empty(), is_ordinary, "{exit:?}");
        }
    }

    #[test]
    fn a_flag_that_stops_the_runner_is_seen() {
        for (script, stops) in [
            ("pytest -x", true),
            ("pytest -xvs", true),
            ("pytest --maxfail 2", true),
            ("pytest --maxfail=0 -rx -Xdev", false),
            ("cargo nextest run --no-fail-fast", false),
        ] {
            let objection = objection(script, Exit::Exited(1), true);
            assert_eq!(objection.contains("stops at"), stops, "{script}");
        }
    }
}
