//! Closes the ways in which `set -eo pipefail` lets a script of the policy pass with a failure.
//!
//! Those options overlook the left side of `&&`, and all that follows a `!`. They also give a wrong answer
//! to `git diff | grep -q x`: grep stops at its first match, git dies of SIGPIPE, and the condition is
//! false. So text is put into the script, without altering its line numbers. In effect:
//!
//! ```text
//! make && make test         { make || exit; } && make test
//! ! git diff | grep -q x    { ! { git diff | grep -q x || landgate_tested …; } || exit; }
//! ```

use super::syntax::{self, BlockKind, Pipeline, ShellCommand, Statement};

/// `landgate_tested` takes the highest status that each part of a pipeline may have, and then the statuses.
/// It returns what `pipefail` would, had no writer died of SIGPIPE.
const PRELUDE: &str = r#"
landgate_tested() {
    local IFS=' ' limit limits=$1 status=0;
    for limit in $limits; do
        shift;
        if (($1 == 0 || ($1 == 141 && $# > 1))); then continue; fi;
        status=$1;
        if ((status > limit)) && [[ $- == *e* && -o pipefail ]]; then exit $status; fi;
    done;
    return $status;
};
shopt -s inherit_errexit 2>/dev/null || true;
"#;

/// These exit 1 if they find nothing, and with more if they could not search.
const SEARCHES: &[&str] = &["egrep", "fgrep", "grep", "rg"];
/// Before `&&`, these and a search are the short form of an `if`.
const TESTS: &[&str] = &["((", "[", "[[", "hash", "test", "type", "which"];
/// So is any command whose `&&` leads to one of these.
const JUMPS: &[&str] = &["break", "continue", "exit", "return"];
/// These only prepare the shell.
const PREPARATIONS: &[&str] = &[".", "cd", "exit", "export", "set", "source", "unset"];

const FOUND_NOTHING: u8 = 1;
const XARGS_FOUND_NOTHING: u8 = 123;
/// Higher statuses mean that a command was not found, could not be run, or was killed.
const ORDINARY_FAILURE: u8 = 125;
const ANY_STATUS: u8 = u8::MAX;

/// What a script does with a command's failure.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnFailure {
    /// Nothing, so the failure must end it.
    Stop,
    /// It is the condition of an `if`.
    Branch,
    /// `||`, `!` or a loop handles it.
    Handle,
}

/// Where in a script some statements stand.
#[derive(Clone, Copy)]
struct Place {
    on_failure: OnFailure,
    /// They are within the left side of `&&`, where bash stops for no failure at all.
    is_before_and: bool,
    is_in_function: bool,
}

/// The text that is to be put into a script, by offset.
struct Insertions {
    texts: Vec<(usize, String)>,
    /// The script looks at the statuses of a pipeline itself, so nothing may overwrite them.
    reads_statuses: bool,
}

/// Returns `script` in a form that fails when any part of it does. It is for `bash -eo pipefail`.
pub(super) fn strict(script: &str) -> String {
    let mut insertions =
        Insertions { texts: Vec::new(), reads_statuses: script.contains("PIPESTATUS") };
    let top = Place { on_failure: OnFailure::Stop, is_before_and: false, is_in_function: false };
    for statement in syntax::parse(script).unwrap_or_default() {
        insertions.add_to(&statement, top);
    }
    let mut strict: String = PRELUDE.lines().map(|line| format!("{} ", line.trim())).collect();
    if script.contains("export -f") {
        strict += "export -f landgate_tested; ";
    }
    insertions.texts.sort_by_key(|(at, _)| *at);
    let mut copied = 0;
    for (at, text) in insertions.texts {
        strict += &script[copied..at];
        strict += &text;
        copied = at;
    }
    strict + &script[copied..]
}

/// Returns the one command of `script` that does more than prepare the shell, if there is only one.
pub(super) fn only_command(script: &str) -> Option<ShellCommand<'_>> {
    let mut only = None;
    let pipelines = syntax::parse(script)?.into_iter().flat_map(|it| it.pipelines);
    for command in pipelines.flat_map(|it| it.commands) {
        if only.is_some() || command.is_compound {
            return None;
        } else if !command.words.is_empty() && !is_one_of(&command, PREPARATIONS) {
            only = Some(command);
        }
    }
    only
}

impl Insertions {
    fn add_to(&mut self, statement: &Statement<'_>, place: Place) {
        for (index, pipeline) in statement.pipelines.iter().enumerate() {
            let later = &statement.pipelines[index + 1..];
            let mut on_failure = place.on_failure;
            if pipeline.is_before_or || later.iter().any(|it| it.is_before_or) {
                on_failure = OnFailure::Handle;
            } else if on_failure == OnFailure::Stop && is_short_if(pipeline, later) {
                on_failure = OnFailure::Branch;
            }
            let is_before_and = place.is_before_and || !later.is_empty();
            let must_stop = on_failure == OnFailure::Stop
                && (is_before_and || pipeline.is_negated)
                && !statement.is_in_background
                && !pipeline.commands.iter().all(is_only_redirection);

            // Where two texts go to one offset, the outer must open first and close last.
            if must_stop {
                self.texts.push((pipeline.bytes.start, "{ ".to_owned()));
            }
            if on_failure != OnFailure::Stop || pipeline.is_negated {
                self.correct_search(pipeline, on_failure);
            }
            if must_stop {
                let stop = if place.is_in_function { "return" } else { "exit" };
                let text = format!(" || case $- in *e*) {stop};; *) (exit);; esac; }}");
                self.texts.push((pipeline.bytes.end, text));
            }

            let on_failure = if pipeline.is_negated { OnFailure::Handle } else { on_failure };
            for command in &pipeline.commands {
                self.add_within(command, Place { on_failure, is_before_and, ..place });
            }
        }
    }

    fn add_within(&mut self, command: &ShellCommand<'_>, place: Place) {
        for (kind, statements) in &command.blocks {
            let inner = match kind {
                BlockKind::IfCondition if place.on_failure == OnFailure::Stop => {
                    Place { on_failure: OnFailure::Branch, ..place }
                }
                BlockKind::Body | BlockKind::IfCondition => place,
                BlockKind::LoopCondition => Place { on_failure: OnFailure::Handle, ..place },
                BlockKind::FunctionBody => Place {
                    on_failure: OnFailure::Stop,
                    is_before_and: false,
                    is_in_function: true,
                },
            };
            for statement in statements {
                self.add_to(statement, inner);
            }
        }
    }

    /// Keeps a pipeline whose failure is expected from hiding a search that was cut short, or never ran.
    fn correct_search(&mut self, pipeline: &Pipeline<'_>, on_failure: OnFailure) {
        let commands = &pipeline.commands;
        let is_needed = match commands.len() {
            1 => on_failure == OnFailure::Stop,
            _ => commands.iter().any(|it| highest_status_of_search(it).is_some()),
        };
        if !is_needed || (self.reads_statuses && on_failure != OnFailure::Stop) {
            return;
        }
        let mut limits = Vec::new();
        for (index, command) in commands.iter().enumerate() {
            let is_last = index + 1 == commands.len();
            let limit = match (on_failure, highest_status_of_search(command)) {
                (OnFailure::Handle, _) => ANY_STATUS,
                (OnFailure::Branch, _) if is_last => ANY_STATUS,
                (_, Some(limit)) => limit,
                (_, None) if is_last => ORDINARY_FAILURE,
                (_, None) => 0,
            };
            limits.push(limit.to_string());
        }
        let call =
            format!(r#" || landgate_tested '{}' "${{PIPESTATUS[@]}}"; }}"#, limits.join(" "));
        self.texts.push((pipeline.first_command_at, " { ".to_owned()));
        self.texts.push((pipeline.bytes.end, call));
    }
}

/// bash reads the file in `$(<file)` only if nothing else stands there.
fn is_only_redirection(command: &ShellCommand<'_>) -> bool {
    command.words.is_empty() && command.blocks.is_empty()
}

fn is_one_of(command: &ShellCommand<'_>, names: &[&str]) -> bool {
    command.words.first().is_some_and(|name| names.contains(name))
}

/// If `command` is a search, returns the status with which it says that it found nothing.
fn highest_status_of_search(command: &ShellCommand<'_>) -> Option<u8> {
    let has_search = command.words.iter().any(|word| SEARCHES.contains(word));
    match *command.words.first()? {
        "xargs" if has_search => Some(XARGS_FOUND_NOTHING),
        "find" | "git" if has_search => Some(FOUND_NOTHING),
        name if SEARCHES.contains(&name) => Some(FOUND_NOTHING),
        _ => None,
    }
}

/// Tells whether `pipeline` only decides whether the `later` ones of its statement run.
fn is_short_if(pipeline: &Pipeline<'_>, later: &[Pipeline<'_>]) -> bool {
    later.last().is_some_and(|last| is_test(pipeline) || jumps(last))
}

fn is_test(pipeline: &Pipeline<'_>) -> bool {
    let Some(last) = pipeline.commands.last() else { return false };
    if is_one_of(last, &["{", "("]) {
        return pipelines_within(last).all(is_test);
    }
    pipeline.is_negated
        || is_one_of(last, TESTS)
        || last.words.starts_with(&["command", "-v"])
        || highest_status_of_search(last).is_some()
}

fn jumps(pipeline: &Pipeline<'_>) -> bool {
    let Some(first) = pipeline.commands.first() else { return false };
    is_one_of(first, JUMPS)
        || (is_one_of(first, &["{"]) && pipelines_within(first).last().is_some_and(jumps))
}

fn pipelines_within<'a>(command: &'a ShellCommand<'a>) -> impl Iterator<Item = &'a Pipeline<'a>> {
    command.blocks.iter().flat_map(|(_, statements)| statements).flat_map(|it| &it.pipelines)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Shows each place at which the script is made to stop as `<…>`, and each corrected search as `«…»`.
    fn rewritten(script: &str) -> String {
        let strict = strict(script);
        let (_, own) = strict.split_once("2>/dev/null || true; ").unwrap();
        own.replace(" || case $- in *e*) exit;; *) (exit);; esac; }", ">")
            .replace(" || case $- in *e*) return;; *) (exit);; esac; }", " returns>")
            .replace(" || landgate_tested", "")
            .replace(r#" "${PIPESTATUS[@]}"; }"#, "»")
            .replace("  { ", " «")
            .replace("{ ", "<")
    }

    #[test]
    fn it_stops_where_bash_would_overlook_a_failure() {
        for (script, strict) in [
            ("a >f 2>&1 && b | c && d", "<a >f 2>&1> && <b | c> && d"),
            ("a || b && c", "a || <b> && c"),
            ("[ a ] && b && c", "[ a ] && <b> && c"),
            ("(a & b; c) && d", "<(a & <b>; <c>)> && d"),
            ("echo \"$(a && b)\"", "echo \"$(<a> && b)\""),
            ("a <<'X' && b\nc && d\nX\ne && f", "<a <<'X'> && b\nc && d\nX\n<e> && f"),
            ("f() (a && b)", "f() (<a returns> && b)"),
            ("! a # b", "<! «a '125'»> # b"),
            ("a | b | c\n! grep d\ne 2>&1", "a | b | c\n<! «grep d '1'»>\ne 2>&1"),
            ("! a | xargs grep b | head", "<! «a | xargs grep b | head '0 123 125'»>"),
            ("if rg a | rg b; then c; fi", "if «rg a | rg b '1 255'»; then c; fi"),
        ] {
            assert_eq!(rewritten(script), strict);
        }
    }

    #[test]
    fn no_construct_keeps_it_from_reading_on() {
        for line in [
            "time { a; }",
            "time for a in b 'c d'; do e; done 2>f",
            "for ((i = 0; i < 3; i++))\ndo a; done",
            "for a do b; done; for c; do d; done",
            "cat >o <<< \"a\"",
            "cat <<-A >o; cat <<B\n\tit's && )\n\tA\n\"\nB",
            r"[ \( -f a -o a \> b \) ]",
            "[[ a =~ ^(b|c)$ && ! -e d ]]",
            "echo !(a.txt) $'it\\'s' `a 'b'` ${a:-\"}\"} $((1 << (2))) \"$((1))\" a#b é",
            "a=(b 'c)'\n  # It's d.\n) e+=f",
            "diff <(a) >(b) |& c &",
            "case $a in (b | 'c)') d ;& e) ;; *) f;; esac",
            "function f { a; }; g()\n{ b; }",
            "if a; then b; elif c; then d; else e; fi",
            "while a; do b; done <c",
            "a \\\n  b | # It's c.\n  c",
        ] {
            let strict = strict(&format!("{line}\nlast && one"));
            assert!(strict.contains(&format!("{line}\n{{ last || case")), "{line}");
        }
    }

    #[test]
    fn a_failure_that_is_handled_is_left_alone() {
        let deep = format!("{}a && b{}", "( ".repeat(100_000), " )".repeat(100_000));
        for script in [
            "a && b || c",
            "{ a && b; c; } || d",
            "[ a ] && [[ b && c ]] && ((d)) && test e && type f && g",
            "{ [ a ] || [ b ]; } && c",
            "a && b && break",
            "a && { b; exit 1; }",
            "if a && ! b; then c; elif d && e; then f; fi",
            "while a && b; do c; done",
            "echo 'a && b' \"! c\"",
            "a && 'b",
            &deep,
        ] {
            assert!(strict(script).ends_with(&format!("|| true; {script}")), "{script:.80}");
        }
    }
}
