//! Tells whether a failing run was a test runner's ordinary failure, which is all that `quarantine` may
//! excuse. Anything else that went wrong would hide behind the failing test.

use bstr::ByteSlice;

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

/// How the `run` command of a check ended, when tests have failed.
pub(super) struct FailedRun<'a> {
    pub command: &'a Program,
    pub exit: Exit,
    pub failures: usize,
    pub is_pytest: bool,
    /// The end of what it printed.
    pub output: &'a [u8],
}

impl FailedRun<'_> {
    /// Says what speaks against excusing it, if anything does.
    pub fn objection(&self) -> Option<&'static str> {
        // Only a policy has a quarantine.
        let Program::Shell(script) = self.command else { return None };
        let Some(runner) = only_command(script) else {
            return Some("`run` has other commands beside the test runner");
        };
        let says_so = STOPPING_MESSAGES.iter().any(|message| self.output.contains_str(message));
        if !self.has_ordinary_exit() {
            Some("that is not how a runner reports failing tests")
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

/// Returns the words of the one command in `script` that does more than prepare the shell. In doubt it
/// returns `None`.
fn only_command(script: &str) -> Option<Vec<String>> {
    let mut commands = Vec::new();
    for command in split_commands(script)? {
        let words = shlex::split(&command)?;
        let prepares =
            |first: &str| matches!(first, "cd" | "set" | "export" | "exit" | "." | "source");
        match words.first() {
            None => {}
            Some(first) if commands.is_empty() && prepares(first) => {}
            Some(_) => commands.push(words),
        }
    }
    let [only] = commands.try_into().ok()?;
    let is_shell = |pair: &[String]| {
        pair[0].ends_with("sh") && pair[1].ends_with('c') && pair[1].starts_with('-')
    };
    let only: Vec<String> = only;
    match only.windows(2).position(is_shell) {
        Some(shell) => only_command(only.get(shell + 2)?),
        None => Some(only),
    }
}

/// Splits `script` at each `;`, `&`, `|` and line break that is not quoted, and drops its comments.
fn split_commands(script: &str) -> Option<Vec<String>> {
    let mut commands = vec![String::new()];
    let mut quote = None;
    let mut characters = script.chars().peekable();
    while let Some(character) = characters.next() {
        let command = commands.last_mut()?;
        match (quote, character) {
            (None | Some('"'), '\\') => {
                command.extend([character, characters.next()?]);
                continue;
            }
            (Some(open), _) if character == open => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(character),
            (None, '#') if command.is_empty() || command.ends_with([' ', '\t']) => {
                while characters.next_if(|next| *next != '\n').is_some() {}
                continue;
            }
            // `2>&1` and `&>log` redirect the output.
            (None, '&') if command.ends_with('>') || characters.peek() == Some(&'>') => {}
            (None, ';' | '&' | '|' | '\n') => {
                commands.push(String::new());
                continue;
            }
            (None, _) => {}
        }
        command.push(character);
    }
    Some(commands)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn objection(script: &str, exit: Exit, is_pytest: bool) -> &'static str {
        let command = &Program::Shell(script.to_owned());
        FailedRun { command, exit, failures: 3, is_pytest, output: b"" }.objection().unwrap_or("")
    }

    #[test]
    fn the_runner_must_be_the_only_command() {
        for script in [
            "pytest",
            "cd 'a && b' && A=1 pytest -k 'a; b' 2>&1",
            "set -e\n\n# Isn't it; slow?\ncd web || exit\npytest \\\n  tests # a | b\n",
            ". .venv/bin/activate && pytest -n $(nproc)",
            "sh -c 'cd a && pytest'",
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
