//! Reads a script of the policy, and closes the ways in which `set -eo pipefail` lets a failure pass.
//!
//! Those options overlook the left side of `&&`, and all that follows a `!`. They also give a wrong answer
//! to `git diff | grep -q x`: grep stops at its first match, git dies of SIGPIPE, and the condition is
//! false. So calls of two functions are put into the script, without altering its line numbers:
//!
//! ```text
//! make && make test         make || landgate_failed && make test
//! ! git diff | grep -q x    ! { git diff | grep -q x || landgate_tested …; } || landgate_failed
//! ```

use std::ops::Range;

use tree_sitter::{Node, Parser, Tree};

/// `landgate_tested` takes the highest status that each part of a pipeline may have, and then the statuses.
/// It returns what `pipefail` would, had no writer died of SIGPIPE.
const FUNCTIONS: &str = r#"
landgate_failed() { local status=$?; [[ $- != *e* ]] || exit $status; return $status; };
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
const SEARCHES: &[&str] = &["egrep", "fgrep", "git grep", "grep", "rg"];
/// Before `&&`, these and a search are the short form of an `if`.
const TESTS: &[&str] = &["((", "[", "[[", "command -v", "test", "which"];
/// So is any command before `&&` and one of these.
const JUMPS: &[&str] = &["break", "continue", "exit", "return"];

/// These end a compound command. As a program's name, they show that its start was overlooked.
const CLOSERS: &[&str] = &["}", "done", "esac", "fi"];

/// The walk is recursive, and no script that a person wrote nests so deeply.
const MAX_DEPTH: usize = 200;

const FOUND_NOTHING: u8 = 1;
/// Higher statuses mean that a command was not found, could not be run, or was killed.
const ORDINARY_FAILURE: u8 = 125;
const ANY_STATUS: u8 = u8::MAX;

/// What a script does with a command's failure.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    /// Nothing, so the failure must end it.
    Statement,
    /// It is the condition of an `if`.
    Condition,
    /// It is handled by `||`, a loop or a function's caller.
    Handled,
}

/// Commands that are joined by `|`.
#[derive(Default)]
struct Pipeline<'t> {
    is_negated: bool,
    commands: Vec<Node<'t>>,
    /// This leaves out the `!`, and takes in the redirections.
    bytes: Range<usize>,
    /// The `&&` or `||` that follows it.
    operator: Option<Node<'t>>,
}

/// A script, and the text that is to be put into it.
struct Rewriter<'s> {
    script: &'s str,
    insertions: Vec<(usize, String)>,
    depth: usize,
    /// The walk is within the left side of `&&`, where bash ends the script for no failure at all.
    is_before_and: bool,
}

/// Returns `script` in a form that fails when any part of it does. It is for `bash -eo pipefail`.
pub(super) fn strict(script: &str) -> String {
    let mut rewriter = Rewriter { script, insertions: Vec::new(), depth: 0, is_before_and: false };
    if let Some(tree) = parse(script) {
        rewriter.visit_children(tree.root_node(), Context::Statement);
    }
    let mut strict: String = FUNCTIONS.lines().map(|line| format!("{} ", line.trim())).collect();
    rewriter.insertions.sort_by_key(|(at, _)| *at);
    let mut copied = 0;
    for (at, text) in rewriter.insertions {
        strict += &script[copied..at];
        strict += &text;
        copied = at;
    }
    strict + &script[copied..]
}

/// A command with its arguments, and without its variables and redirections.
pub(super) struct SimpleCommand {
    pub words: Vec<String>,
    /// The offset in the script at which the program's name ends.
    pub name_end: usize,
}

/// Returns the one command of `script` that does more than prepare the shell, if there is only one.
pub(super) fn only_command(script: &str) -> Option<SimpleCommand> {
    let tree = parse(script)?;
    let mut only = None;
    for statement in children(tree.root_node()).into_iter().filter(Node::is_named) {
        for command in pipelines(statement, script).into_iter().flat_map(|it| it.commands) {
            let prepares = match command.kind() {
                "comment" => continue,
                "command" => starts_with(command, &["cd", "set", "exit", ".", "source"], script),
                "declaration_command" | "unset_command" => true,
                "variable_assignment" | "variable_assignments" => true,
                _ => return None,
            };
            if only.is_some() {
                return None;
            } else if !prepares {
                only = Some(command);
            }
        }
    }
    let name = only?.child_by_field_name("name")?;
    let words = shlex::split(&script[name.start_byte()..only?.end_byte()])?;
    Some(SimpleCommand { words, name_end: name.end_byte() })
}

/// Returns `None` for a script with a syntax error, which is bash's to report, and for one that the
/// grammar gets wrong.
fn parse(script: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar suits the parser");
    // The grammar takes a brace after `!` for the name of a program.
    let tree = parser.parse(script.replace("! {", "  {"), None)?;
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        let is_misread =
            node.kind() == "command_name" && CLOSERS.contains(&&script[node.byte_range()]);
        if node.has_error() || is_misread {
            return None;
        }
        pending.extend(children(node));
    }
    Some(tree)
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

/// Splits a statement at each `&&` and `||`. The grammar nests these, `|`, `!` and redirections in ways
/// that bash does not, so they are read in the order in which they stand.
fn pipelines<'t>(statement: Node<'t>, script: &str) -> Vec<Pipeline<'t>> {
    let mut pipelines = Vec::new();
    let mut current = Pipeline::default();
    let mut pending = vec![statement];
    while let Some(node) = pending.pop() {
        match node.kind() {
            "list" | "pipeline" | "negated_command" | "redirected_statement" => {
                pending.extend(children(node).into_iter().rev());
            }
            "&&" | "||" => {
                current.operator = Some(node);
                pipelines.push(std::mem::take(&mut current));
            }
            "!" => current.is_negated = true,
            "|" | "|&" | "comment" => {}
            "file_redirect" | "herestring_redirect" => current.bytes.end = node.end_byte(),
            // The document lies within this node, so nothing can be put after the pipeline.
            "heredoc_redirect" => {
                current.bytes = 0..0;
                let rest = children(node).into_iter();
                let is_code = |it: &Node<'_>| !it.kind().contains("heredoc") && it.is_named();
                current.commands.extend(rest.filter(is_code));
                break;
            }
            _ => {
                if current.commands.is_empty() {
                    current.bytes.start = node.start_byte();
                    current.is_negated |= node.kind() == "compound_statement"
                        && script[..node.start_byte()].ends_with("! ");
                }
                current.bytes.end = node.end_byte();
                current.commands.push(node);
            }
        }
    }
    pipelines.push(current);
    pipelines
}

/// Tells whether `node` is a statement whose status the shell waits for.
fn is_in_foreground(node: Node<'_>) -> bool {
    let statements =
        ["command", "list", "pipeline", "redirected_statement", "subshell", "test_command"];
    statements.contains(&node.kind()) && node.next_sibling().is_none_or(|next| next.kind() != "&")
}

/// Tells whether `command` begins with one of `starts`, each of which is one or two words.
fn starts_with(command: Node<'_>, starts: &[&str], script: &str) -> bool {
    let from = command.child_by_field_name("name").unwrap_or(command).start_byte();
    let text = &script[from..command.end_byte()];
    let is_start = |start: &&str| match text.strip_prefix(start) {
        Some(rest) => rest.is_empty() || rest.starts_with([' ', '\t']) || *start == "((",
        None => false,
    };
    starts.iter().any(is_start)
}

impl Rewriter<'_> {
    /// Rewrites the statements that are within `node`.
    fn visit_children(&mut self, node: Node<'_>, context: Context) {
        if self.depth == MAX_DEPTH {
            return;
        }
        self.depth += 1;
        let is_function = node.parent().is_some_and(|it| it.kind() == "function_definition");
        let all = children(node);
        let last = all.iter().rfind(|it| it.is_named() && it.kind() != "comment");
        let mut inner = context;
        for child in &all {
            match child.kind() {
                "if" | "elif" if context == Context::Statement => inner = Context::Condition,
                "while" | "until" => inner = Context::Handled,
                "then" => inner = context,
                "do_group" => self.visit_children(*child, context),
                // A function returns the status of its last statement.
                _ if is_function && Some(child) == last => self.visit(*child, Context::Handled),
                _ if child.is_named() => self.visit(*child, inner),
                _ => {}
            }
        }
        self.depth -= 1;
    }

    fn visit(&mut self, statement: Node<'_>, context: Context) {
        let pipelines = pipelines(statement, self.script);
        for (index, pipeline) in pipelines.iter().enumerate() {
            let is_handled =
                pipelines[index..].iter().any(|it| it.operator.is_some_and(|it| it.kind() == "||"));
            let next = pipelines.get(index + 1);
            let context = match next {
                _ if is_handled => Context::Handled,
                Some(next) if context == Context::Statement && self.is_short_if(pipeline, next) => {
                    Context::Condition
                }
                _ => context,
            };
            let is_overlooked = next.is_some()
                || pipeline.is_negated
                || (self.is_before_and && is_in_foreground(statement));
            let was_before_and = self.is_before_and;
            self.is_before_and |= next.is_some();
            for &command in &pipeline.commands {
                self.visit_children(
                    command,
                    if pipeline.is_negated { Context::Handled } else { context },
                );
            }
            self.is_before_and = was_before_and;
            if pipeline.bytes.is_empty() {
                continue;
            }
            if context != Context::Statement || pipeline.is_negated {
                self.correct_test(pipeline, context);
            }
            if context == Context::Statement && is_overlooked {
                self.insertions.push((pipeline.bytes.end, " || landgate_failed".to_owned()));
            }
        }
    }

    fn is_short_if(&self, pipeline: &Pipeline<'_>, next: &Pipeline<'_>) -> bool {
        let is = |command: Option<&Node<'_>>, starts| {
            command.is_some_and(|it| starts_with(*it, starts, self.script))
        };
        let last = pipeline.commands.last();
        pipeline.is_negated
            || is(last, TESTS)
            || is(last, SEARCHES)
            || is(next.commands.first(), JUMPS)
    }

    /// Keeps a pipeline whose failure is expected from hiding a search that was cut short, or never ran.
    fn correct_test(&mut self, pipeline: &Pipeline<'_>, context: Context) {
        let is_search = |command: &Node<'_>| starts_with(*command, SEARCHES, self.script);
        let Some((last, writers)) = pipeline.commands.split_last() else { return };
        let is_needed =
            if writers.is_empty() { context == Context::Statement } else { is_search(last) };
        if !is_needed {
            return;
        }
        let mut limits = Vec::new();
        for writer in writers {
            limits.push(match context {
                Context::Handled => ANY_STATUS,
                _ if is_search(writer) => FOUND_NOTHING,
                _ => 0,
            });
        }
        limits.push(match context {
            Context::Statement if is_search(last) => FOUND_NOTHING,
            Context::Statement => ORDINARY_FAILURE,
            _ => ANY_STATUS,
        });
        let limits = Vec::from_iter(limits.iter().map(u8::to_string)).join(" ");
        let call = format!(r#" || landgate_tested '{limits}' "${{PIPESTATUS[@]}}"; }}"#);
        self.insertions.push((pipeline.bytes.start, "{ ".to_owned()));
        self.insertions.push((pipeline.bytes.end, call));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(script: &str) -> String {
        let strict = strict(script);
        let (_, own) = strict.split_once("2>/dev/null || true; ").unwrap();
        own.replace("landgate_", "").replace(r#" "${PIPESTATUS[@]}""#, "")
    }

    #[test]
    fn calls_go_where_bash_would_overlook_a_failure() {
        for (script, strict) in [
            ("a >f && b | c && d", "a >f || failed && b | c || failed && d"),
            ("a || b && c", "a || b || failed && c"),
            ("(a & b; c) && d", "(a & b || failed; c || failed) || failed && d"),
            ("! { a; b; }", "! { { a; b; } || tested '125'; } || failed"),
            ("echo \"$(a && b)\"", "echo \"$(a || failed && b)\""),
            ("a && cat <<X\nb && c\nX", "a || failed && cat <<X\nb && c\nX"),
            ("! a # b", "! { a || tested '125'; } || failed # b"),
            ("! a | grep b 2>&1", "! { a | grep b 2>&1 || tested '0 1'; } || failed"),
            ("if rg a | rg b; then c; fi", "if { rg a | rg b || tested '1 255'; }; then c; fi"),
            ("a | grep b || c", "{ a | grep b || tested '255 255'; } || c"),
            ("f() { a && b; c && d; }", "f() { a || failed && b; c && d; }"),
        ] {
            assert_eq!(rewritten(script), strict);
        }
    }

    #[test]
    fn a_failure_that_is_handled_is_left_alone() {
        for script in [
            "a && b || c",
            "{ a && b; c; } || d",
            "[ a ] && [[ b && c ]] && ((d)) && test e && f",
            "a && exit 1",
            "if a && ! b; then c; elif d && e; then f; fi",
            "while a && b; do c; done",
            "echo 'a && b' \"! c\"; case a in b | c) d ;; esac",
            "a && 'b",
            "! for a in b; do c; done",
        ] {
            assert_eq!(rewritten(script), script);
        }
    }
}
