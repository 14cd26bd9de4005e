//! Keeps users' text from being read as Markdown.

use crate::render::text;

const MOST_BLOCK_BYTES: usize = 6_000;

/// Keeps a mention, a reference or a link from being one, and shows as nothing.
const JOINER: char = '\u{2060}';

/// Users' text, as one line in which nothing is markup, HTML, a link, a mention or a reference.
pub fn inert(raw: &str) -> String {
    let characters: Vec<char> = text::inert(raw).chars().collect();
    let mut safe = String::new();
    for (at, &character) in characters.iter().enumerate() {
        let is_word = |at: Option<usize>| {
            at.and_then(|at| characters.get(at)).is_some_and(|c| c.is_alphanumeric())
        };
        let (follows_word, precedes_word) = (is_word(at.checked_sub(1)), is_word(Some(at + 1)));
        let precedes_space = characters.get(at + 1).is_none_or(|next| *next == ' ');
        match character {
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            '_' if follows_word && precedes_word => safe.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '{' | '}' => {
                safe.extend(['\\', character])
            }
            // At the start of a line these open a block, or one of GitLab's quick actions.
            '#' | '-' | '+' | '=' | '/' if at == 0 => safe.extend([JOINER, character]),
            _ => safe.push(character),
        }
        let is_sigil = matches!(character, '@' | '#' | '!' | '%' | '&' | '~' | '$' | ':');
        if (is_sigil && !precedes_space) || safe.ends_with("www") {
            safe.push(JOINER);
        }
    }
    safe
}

/// A block that nothing in `content` can close.
pub fn fenced(language: &str, content: &str) -> String {
    let kept = &content[..content.floor_char_boundary(MOST_BLOCK_BYTES)];
    let line = |line: &str| line.split('\t').map(text::inert).collect::<Vec<_>>().join("\t") + "\n";
    let lines: String = kept.split_terminator('\n').map(line).collect();
    let fence = "`".repeat(lines.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    let rest =
        if kept.len() < content.len() { "\n\nThat is cut short; `--json` has it all." } else { "" };
    format!("{fence}{language}\n{lines}{fence}{rest}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text() {
        for (raw, safe) in [
            ("test_one: exited 1", "test_one: exited 1"),
            ("@all fixes #5 and !6", "@·all fixes #·5 and !·6"),
            ("[a](http://b) www.c", "\\[a\\](http:·//b) www·.c"),
            ("<img> *a* _b_ `c` | &lt;", "&lt;img&gt; \\*a\\* \\_b\\_ \\`c\\` \\| &amp;·lt;"),
            ("/merge\n/close \u{1b}[2J", "·/merge\\\\n/close \\\\u\\{1b\\}\\[2J"),
        ] {
            assert_eq!(inert(raw).replace(JOINER, "·"), safe);
        }
    }

    #[test]
    fn a_block_cannot_be_closed_from_inside() {
        assert_eq!(fenced("text", "````\n@all"), "`````text\n````\n@all\n`````");
    }
}
