//! Finds the statements of a bash script, and where each of their pipelines starts and ends.
//!
//! Text is put into the script at those places, so they must be exact. tree-sitter's grammar joins some
//! lines and rejects others that bash takes, and brush's parser gives no place for a redirection.

use std::ops::Range;

/// The parser is recursive, and no script that a person wrote nests so deeply.
const MAX_DEPTH: usize = 64;

/// These words end a list of statements.
const CLOSERS: &[&str] = &["}", "do", "done", "elif", "else", "esac", "fi", "then"];
/// The longer come first.
const REDIRECTIONS: &[&str] =
    &["&>>", "<<<", "<<-", "&>", "<<", ">>", ">&", "<&", ">|", "<>", "<", ">"];

/// Pipelines that are joined by `&&` and `||`.
pub(super) struct Statement<'s> {
    pub pipelines: Vec<Pipeline<'s>>,
    /// It ends in `&`.
    pub is_in_background: bool,
}

/// Commands that are joined by `|`.
pub(super) struct Pipeline<'s> {
    pub commands: Vec<ShellCommand<'s>>,
    pub is_negated: bool,
    pub bytes: Range<usize>,
    /// This is past any `!` or `time`.
    pub first_command_at: usize,
    pub is_before_or: bool,
}

#[derive(Default)]
pub(super) struct ShellCommand<'s> {
    /// The words as they are written, without leading variables and without redirections. A compound
    /// command has only its opening word, such as `if` or `{`.
    pub words: Vec<&'s str>,
    /// The offset at which the first of them ends.
    pub name_end: usize,
    pub is_compound: bool,
    /// The statements within it, which include those of `$(…)`.
    pub blocks: Vec<(BlockKind, Vec<Statement<'s>>)>,
}

/// What some statements are to the command that they stand in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BlockKind {
    Body,
    IfCondition,
    LoopCondition,
    FunctionBody,
}

/// Returns `None` for a script with a syntax error, which is bash's to report.
pub(super) fn parse(script: &str) -> Option<Vec<Statement<'_>>> {
    let mut parser = ScriptParser { script, at: 0, depth: 0, here_documents: Vec::new() };
    let statements = parser.statements()?;
    parser.rest().is_empty().then_some(statements)
}

/// Each method returns `None` where the script is not as it must be.
struct ScriptParser<'s> {
    script: &'s str,
    at: usize,
    depth: usize,
    /// The last lines of the documents that follow the present line, and whether tabs may precede each.
    here_documents: Vec<(String, bool)>,
}

impl<'s> ScriptParser<'s> {
    fn statements(&mut self) -> Option<Vec<Statement<'s>>> {
        self.nested(|parser| {
            let mut statements = Vec::new();
            loop {
                parser.skip_lines();
                let rest = parser.rest();
                if rest.is_empty()
                    || rest.starts_with([')', ';'])
                    || CLOSERS.contains(&parser.peek())
                {
                    return Some(statements);
                }
                statements.push(parser.statement()?);
            }
        })
    }

    fn statement(&mut self) -> Option<Statement<'s>> {
        let mut pipelines = Vec::new();
        loop {
            let mut pipeline = self.pipeline()?;
            pipeline.is_before_or = self.take("||");
            let is_last = !pipeline.is_before_or && !self.take("&&");
            pipelines.push(pipeline);
            if is_last {
                break;
            }
            self.skip_lines();
        }
        let is_in_background = self.take("&");
        if !self.rest().starts_with(";;") && !self.rest().starts_with(";&") {
            self.take(";");
        }
        Some(Statement { pipelines, is_in_background })
    }

    fn pipeline(&mut self) -> Option<Pipeline<'s>> {
        let start = self.at;
        if self.take_word("time") {
            self.take_word("-p");
        }
        let is_negated = self.take_word("!");
        self.skip_blanks();
        let first_command_at = self.at;
        let mut commands = Vec::new();
        loop {
            commands.push(self.command()?);
            let bytes = start..self.at;
            self.skip_blanks();
            if self.rest().starts_with("||") || !(self.take("|&") || self.take("|")) {
                return Some(Pipeline {
                    commands,
                    is_negated,
                    bytes,
                    first_command_at,
                    is_before_or: false,
                });
            }
            self.skip_lines();
        }
    }

    /// Reads one command, and stops just after its last word.
    fn command(&mut self) -> Option<ShellCommand<'s>> {
        let start = self.at;
        let mut command = self.nested(Self::compound_command)?;
        loop {
            let end = self.at;
            self.skip_blanks();
            if self.redirection(&mut command)? {
                continue;
            } else if command.is_compound
                && !self.peek().starts_with(|it: char| it.is_ascii_digit())
            {
                self.at = end;
                return Some(command);
            }
            let word = self.word(&mut command)?;
            let is_descriptor =
                word.bytes().all(|it| it.is_ascii_digit()) && self.rest().starts_with(['<', '>']);
            if word.is_empty() {
                if command.words.len() == 1 && self.take("(") {
                    self.take(")").then_some(())?;
                    return self.function_body();
                }
                self.at = end;
                return (end > start).then_some(command);
            } else if is_descriptor || (command.words.is_empty() && is_assignment(word)) {
                continue;
            } else if command.words.is_empty() {
                command.name_end = self.at;
            }
            command.words.push(word);
        }
    }

    /// Returns an empty command if no compound one starts here.
    fn compound_command(&mut self) -> Option<ShellCommand<'s>> {
        let opener =
            ["((", "("].into_iter().find(|it| self.rest().starts_with(it)).unwrap_or(self.peek());
        let mut command =
            ShellCommand { words: vec![opener], is_compound: true, ..ShellCommand::default() };
        let start = self.at;
        self.at += opener.len();
        match opener {
            "((" => self.skip_past(')').and_then(|()| self.skip_past(')'))?,
            "(" => self.block(BlockKind::Body, ")", &mut command)?,
            "{" => self.block(BlockKind::Body, "}", &mut command)?,
            "[[" => {
                while !self.take_word("]]") {
                    if self.word(&mut command)?.is_empty() {
                        self.next()?;
                    }
                }
            }
            "if" => loop {
                self.block(BlockKind::IfCondition, "then", &mut command)?;
                command.blocks.push((BlockKind::Body, self.statements()?));
                if self.take_word("else") {
                    break self.block(BlockKind::Body, "fi", &mut command)?;
                } else if !self.take_word("elif") {
                    break self.take_word("fi").then_some(())?;
                }
            },
            "while" | "until" | "for" | "select" => {
                if matches!(opener, "for" | "select") {
                    self.skip_blanks();
                    self.word(&mut command)?;
                }
                // What follows a loop's variable reads like a command.
                self.take(";");
                self.block(BlockKind::LoopCondition, "do", &mut command)?;
                self.block(BlockKind::Body, "done", &mut command)?;
            }
            "case" => self.case_items(&mut command)?,
            "function" => {
                self.skip_blanks();
                self.word(&mut command)?;
                self.take("()");
                return self.function_body();
            }
            _ => {
                self.at = start;
                return Some(ShellCommand::default());
            }
        }
        Some(command)
    }

    fn block(
        &mut self,
        kind: BlockKind,
        closer: &str,
        command: &mut ShellCommand<'s>,
    ) -> Option<()> {
        command.blocks.push((kind, self.statements()?));
        self.take(closer).then_some(())
    }

    fn function_body(&mut self) -> Option<ShellCommand<'s>> {
        self.skip_lines();
        let mut body = self.nested(Self::command)?;
        for (kind, _) in body.blocks.iter_mut().filter(|(kind, _)| *kind == BlockKind::Body) {
            *kind = BlockKind::FunctionBody;
        }
        Some(body)
    }

    fn case_items(&mut self, command: &mut ShellCommand<'s>) -> Option<()> {
        self.skip_blanks();
        self.word(command)?;
        self.skip_lines();
        self.take_word("in").then_some(())?;
        loop {
            self.skip_lines();
            if self.take_word("esac") {
                return Some(());
            }
            self.take("(");
            self.skip_past(')')?;
            command.blocks.push((BlockKind::Body, self.statements()?));
            _ = self.take(";;&") || self.take(";;") || self.take(";&");
        }
    }

    /// Tells whether there was a redirection to read.
    fn redirection(&mut self, command: &mut ShellCommand<'s>) -> Option<bool> {
        let rest = self.rest();
        let Some(&operator) = REDIRECTIONS.iter().find(|it| rest.starts_with(*it)) else {
            return Some(false);
        };
        if rest.starts_with("<(") || rest.starts_with(">(") {
            return Some(false);
        }
        self.at += operator.len();
        self.skip_blanks();
        let target = self.word(command)?;
        if matches!(operator, "<<" | "<<-") {
            self.here_documents.push((target.replace(['\'', '"', '\\'], ""), operator == "<<-"));
        }
        Some(true)
    }

    /// Reads a word, which is empty if none starts here. The scripts within it are added to `command`.
    fn word(&mut self, command: &mut ShellCommand<'s>) -> Option<&'s str> {
        let start = self.at;
        let mut is_quoted = false;
        while let Some(character) = self.rest().chars().next() {
            let rest = self.rest();
            let is_process = !is_quoted && (rest.starts_with("<(") || rest.starts_with(">("));
            // An array or a pattern has its brackets within the word, as in `a=(b c)` and `!(a)`.
            let is_list = character == '('
                && self.script[start..self.at].ends_with(['=', '?', '*', '+', '@', '!']);
            if is_process || (rest.starts_with("$(") && !rest.starts_with("$((")) {
                self.at += 2;
                self.block(BlockKind::Body, ")", command)?;
            } else if character == '"' {
                self.at += 1;
                is_quoted = !is_quoted;
            } else if is_quoted && !rest.starts_with(['\\', '`']) && !rest.starts_with("${") {
                self.next();
            } else if is_separator(character) && !is_list {
                break;
            } else {
                self.skip_one()?;
            }
        }
        (!is_quoted).then(|| &self.script[start..self.at])
    }

    /// Skips one character, or all of the quotation or the brackets that it opens.
    fn skip_one(&mut self) -> Option<()> {
        match self.next()? {
            '\\' => _ = self.next(),
            '\'' => self.at += self.rest().find('\'')? + 1,
            '`' => self.skip_escaped_past('`')?,
            '"' => self.nested(Self::skip_rest_of_quotation)?,
            '(' => self.skip_past(')')?,
            '$' if self.rest().starts_with('\'') => {
                self.next().and_then(|_| self.skip_escaped_past('\''))?
            }
            '$' if self.rest().starts_with('{') => self.skip_past('}')?,
            '$' if self.rest().starts_with("((") => {
                self.next().and_then(|_| self.skip_past(')'))?
            }
            _ => {}
        }
        Some(())
    }

    fn skip_past(&mut self, closer: char) -> Option<()> {
        self.nested(|parser| {
            while !parser.rest().starts_with(closer) {
                if parser.rest().starts_with('\n') {
                    parser.skip_lines();
                } else {
                    parser.skip_one()?;
                }
            }
            parser.next().map(drop)
        })
    }

    fn skip_rest_of_quotation(&mut self) -> Option<()> {
        while !self.rest().starts_with('"') {
            let rest = self.rest();
            if rest.starts_with("$(") {
                self.at += 2;
                self.skip_past(')')?;
            } else if rest.starts_with(['\\', '`']) || rest.starts_with("${") {
                self.skip_one()?;
            } else {
                self.next()?;
            }
        }
        self.next().map(drop)
    }

    fn skip_escaped_past(&mut self, closer: char) -> Option<()> {
        loop {
            match self.next()? {
                '\\' => _ = self.next(),
                character if character == closer => return Some(()),
                _ => {}
            }
        }
    }

    /// Skips spaces, continued lines and a comment, but not the end of the line.
    fn skip_blanks(&mut self) {
        loop {
            let rest = self.rest();
            if rest.starts_with([' ', '\t']) {
                self.at += 1;
            } else if rest.starts_with("\\\n") {
                self.at += 2;
            } else if rest.starts_with('#') {
                self.at += rest.find('\n').unwrap_or(rest.len());
            } else {
                return;
            }
        }
    }

    /// Skips blank lines too, and the here-documents that follow a line.
    fn skip_lines(&mut self) {
        while self.take("\n") {
            for (last_line, may_indent) in std::mem::take(&mut self.here_documents) {
                for line in self.rest().split_inclusive('\n') {
                    self.at += line.len();
                    let line = if may_indent { line.trim_start_matches('\t') } else { line };
                    if line.trim_end_matches('\n') == last_line {
                        break;
                    }
                }
            }
        }
    }

    fn take(&mut self, text: &str) -> bool {
        self.skip_blanks();
        let is_there = self.rest().starts_with(text);
        if is_there {
            self.at += text.len();
        }
        is_there
    }

    fn take_word(&mut self, word: &str) -> bool {
        self.skip_blanks();
        self.peek() == word && self.take(word)
    }

    /// Returns what would be the next word if it had no quotes.
    fn peek(&self) -> &'s str {
        self.rest().split(is_separator).next().unwrap_or_default()
    }

    fn next(&mut self) -> Option<char> {
        let character = self.rest().chars().next()?;
        self.at += character.len_utf8();
        Some(character)
    }

    fn rest(&self) -> &'s str {
        &self.script[self.at..]
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }
}

fn is_separator(character: char) -> bool {
    " \t\n;&|<>()".contains(character)
}

fn is_assignment(word: &str) -> bool {
    let Some((name, _)) = word.split_once('=') else { return false };
    name.trim_end_matches('+').chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}
