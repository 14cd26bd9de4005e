//! Reads a pull request's description, which is Markdown, for what belongs in a commit message.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// These words close an issue on at least one of GitHub, GitLab and Gitea.
const CLOSING_WORDS: [&str; 16] = [
    "close",
    "closes",
    "closed",
    "closing",
    "fix",
    "fixes",
    "fixed",
    "fixing",
    "resolve",
    "resolves",
    "resolved",
    "resolving",
    "implement",
    "implements",
    "implemented",
    "implementing",
];

/// Removes the HTML comments, which the forge does not show. Templates put their instructions there.
pub fn without_comments(description: &str) -> String {
    visible(description, |code| code)
}

/// Lists the phrases that close an issue, such as `Fixes #7`. Each is as it was written, so that a forge
/// does with it what it would have done with the description.
pub(super) fn closing_references(description: &str) -> Vec<String> {
    let mut phrases = Vec::new();
    for line in visible(description, |_| "\n").lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        for (at, word) in words.iter().enumerate() {
            let word = word.trim_start_matches(['(', '[', '*', '_']).replace(['*', '_'], "");
            if CLOSING_WORDS.contains(&word.trim_end_matches(':').to_lowercase().as_str())
                && let Some(list) = issue_list(&words[at + 1..])
            {
                phrases.push(format!("{word} {list}"));
            }
        }
    }
    phrases
}

/// The references that `words` start with. GitLab takes several, as in `issues #1, #2 and #3`.
fn issue_list(words: &[&str]) -> Option<String> {
    let mut list = None;
    for (at, word) in words.iter().enumerate() {
        let bare = word.trim_end_matches(|end: char| end.is_ascii_punctuation());
        if bare.split(',').all(is_reference) {
            list = Some([&words[..at], &[bare]].concat().join(" "));
            if !matches!(&word[bare.len()..], "" | ",") {
                break;
            }
        } else if !matches!(*word, "and" | "issue" | "issues" | ",") {
            break;
        }
    }
    list
}

/// A reference is `#7`, `!7`, `GH-7`, `owner/name#7` or an issue's address.
fn is_reference(word: &str) -> bool {
    let before = word.trim_end_matches(|end: char| end.is_ascii_digit());
    let is_path = |path: &str| path.chars().all(|it| it.is_alphanumeric() || "/._-".contains(it));
    let is_address = ["/issues/", "/work_items/", "/pull/", "/pulls/"]
        .iter()
        .any(|end| before.starts_with("http") && before.ends_with(end));
    before.len() < word.len()
        && (before.strip_suffix(['#', '!']).is_some_and(is_path) || before == "GH-" || is_address)
}

/// Leaves out the comments, and puts what `show_code` gives in place of each piece of code.
fn visible<'d>(description: &'d str, show_code: impl Fn(&'d str) -> &'d str) -> String {
    let mut shown = String::new();
    let mut done = 0;
    for code in code_in(description) {
        done = copy_text(description, done..code.start, &mut shown);
        // Otherwise a comment has swallowed the code.
        if done == code.start {
            shown += show_code(&description[code.clone()]);
            done = code.end;
        }
    }
    copy_text(description, done..description.len(), &mut shown);
    shown
}

/// Finds the code between backticks or fences. Indented text is not taken for code, since commit
/// messages are read too, and are often indented.
fn code_in(description: &str) -> Vec<Range<usize>> {
    let mut code = Vec::new();
    for (event, place) in Parser::new(description).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))))
        {
            code.push(place);
        }
    }
    code
}

/// Adds this `part` of the description to `shown`, without comments. Returns where it stopped, which is
/// past the part if a comment goes on after it.
fn copy_text(description: &str, part: Range<usize>, shown: &mut String) -> usize {
    let mut at = part.start;
    while at < part.end {
        let text = &description[at..part.end];
        if let Some((before, _)) = text.split_once("<!--")
            && let Some((_, after)) = description[at + before.len()..].split_once("-->")
        {
            *shown += before;
            at = description.len() - after.len();
        } else {
            *shown += text;
            at = part.end;
        }
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closing_references_are_kept_as_written() {
        for (description, phrases) in [
            ("This fixes #7.\r\nCLOSES: o/r#8, and more", &["fixes #7", "CLOSES: o/r#8"][..]),
            (
                "- Implements issues #1, #2 and g/p#3 at last",
                &["Implements issues #1, #2 and g/p#3"],
            ),
            (
                "(resolved https://h.test/o/r/-/issues/9) #4",
                &["resolved https://h.test/o/r/-/issues/9"],
            ),
            ("**Fixes** #1. #2 stays", &["Fixes #1"]),
            ("a < b, ` fix #3", &["fix #3"]),
            ("See #7, prefixes #8, fixes UTF-8, fix the #9, fixes #", &[]),
            ("<!-- Fixes #1 -->\n`fixes #2`\n```\nfixes #3\n```", &[]),
            ("~~~\nfixes #1\n~~~\n``a ` fixes #2``", &[]),
            ("A stray `.\n\nFixes #1\n\nAnd `code`.", &["Fixes #1"]),
            ("Merge it\n\n    Fixes #1", &["Fixes #1"]),
        ] {
            assert_eq!(closing_references(description), phrases, "{description}");
        }
    }

    #[test]
    fn a_comment_in_code_is_shown() {
        assert_eq!(without_comments("a<!-- `b\n -->c `<!-- d -->` <!--"), "ac `<!-- d -->` <!--");
    }

    #[test]
    fn code_in_a_comment_is_not() {
        assert_eq!(without_comments("a <!--\n\n`b` `c`\n\n--> `d`"), "a  `d`");
    }
}
