//! Formats counts, lists and durations, and escapes untrusted text, for the terminal and for
//! comments on a forge.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use anstream::adapter::strip_str;
use url::Url;

const MAX_BLOCK_BYTES: usize = 6_000;

/// In the reason of a `ci` check, this is followed by the address of its run and a closing bracket.
pub const BEFORE_CI_LINK: &str = " on the CI (";

/// An invisible character that keeps a mention, a reference or a link from being one.
const JOINER: char = '\u{2060}';

/// A number with its noun, as in `2 changes`.
pub fn count(number: usize, one: &str, several: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { several })
}

/// Lists the first few items, and says how many more there are.
pub fn first_few(items: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 3;
    let shown: Vec<&str> = items.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Lists the first `most` lines, and says how many more there are.
pub fn first_lines(mut lines: Vec<String>, most: usize) -> String {
    if lines.len() > most {
        let more = lines.split_off(most).len();
        lines.push(format!("… and {more} more"));
    }
    lines.join("\n")
}

/// A ref as users type it, such as `origin/main`.
pub fn short_ref(name: &str) -> &str {
    ["refs/remotes/", "refs/heads/", "refs/tags/"]
        .into_iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name)
}

pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        ..10 => format!("{seconds:.1}s"),
        whole @ ..120 => format!("{whole}s"),
        whole => format!("{}m {}s", whole / 60, whole % 60),
    }
}

/// A wait or an age, to no more than two figures, as in `40s`, `12m` or `3h`.
pub fn rough_duration(time: Duration) -> String {
    match time.as_secs().max(1) {
        seconds @ ..90 => format!("{seconds}s"),
        seconds @ ..5_400 => format!("{}m", (seconds + 30) / 60),
        seconds @ ..172_800 => format!("{}h", (seconds + 1_800) / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// The last `bytes` of a log, without colours.
pub fn log_end(log: &Path, bytes: u64) -> io::Result<String> {
    let mut file = File::open(log)?;
    let mut end = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
    file.take(bytes).read_to_end(&mut end)?;
    Ok(strip_str(&String::from_utf8_lossy(&end)).to_string())
}

/// Spells out the characters that a terminal would obey, or that would reorder the text around it.
pub fn escape_controls(text: &str) -> String {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Turns users' text into one line in which nothing is markup, HTML, a link, a mention or a reference.
pub fn escape_markdown(raw: &str) -> String {
    let characters: Vec<char> = escape_controls(raw).chars().collect();
    let mut safe = String::new();
    for (at, &character) in characters.iter().enumerate() {
        let is_word = |at: Option<usize>| {
            at.and_then(|at| characters.get(at)).is_some_and(|c| c.is_alphanumeric())
        };
        let follows_word = is_word(at.checked_sub(1));
        let precedes_word = is_word(Some(at + 1));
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

/// Escapes one of landgate's own sentences, which may hold users' text. What it has in backticks is shown as
/// code, and the address of a run on the CI stays a link.
pub fn sentence_in_markdown(sentence: &str) -> String {
    let link = sentence.strip_suffix(')').and_then(|rest| rest.rsplit_once(BEFORE_CI_LINK));
    if let Some((before, url)) =
        link.and_then(|(before, url)| Some((before, Url::parse(url).ok()?)))
        && matches!(url.scheme(), "http" | "https")
    {
        let url = url.as_str().replace('|', "%7C");
        return format!("{} [on the CI](<{url}>)", sentence_in_markdown(before));
    }
    // A bar would end a table's cell, even in code.
    let part = |(index, part): (usize, &str)| {
        if index % 2 == 1 && !part.is_empty() && !part.contains('|') {
            format!("`{}`", escape_controls(part))
        } else {
            escape_markdown(part)
        }
    };
    sentence.split('`').enumerate().map(part).collect()
}

/// Puts `content` in a Markdown code block that nothing in it can close.
pub fn fenced(language: &str, content: &str) -> String {
    let kept = &content[..content.floor_char_boundary(MAX_BLOCK_BYTES)];
    let line =
        |line: &str| line.split('\t').map(escape_controls).collect::<Vec<_>>().join("\t") + "\n";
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
            assert_eq!(escape_markdown(raw).replace(JOINER, "·"), safe);
        }
    }

    #[test]
    fn a_sentence_keeps_its_code_and_its_link_to_the_ci() {
        for (raw, safe) in [
            (
                "`a_b` failed on the CI (https://ci/1?a=<b>)",
                "`a_b` failed [on the CI](<https://ci/1?a=%3Cb%3E>)",
            ),
            ("`x` @all `y` on the CI (javascript:z)", "`x` @·all `y` on the CI (javascript:·z)"),
            ("`one ` @all [two](http://b)`", "`one ` @·all \\[two\\](http:·//b)"),
        ] {
            assert_eq!(sentence_in_markdown(raw).replace(JOINER, "·"), safe);
        }
    }

    #[test]
    fn a_block_cannot_be_closed_from_inside() {
        assert_eq!(fenced("text", "````\n@all"), "`````text\n````\n@all\n`````");
    }
}
