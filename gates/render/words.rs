//! Small pieces of English.

use textwrap::core::display_width;

pub fn count(number: usize, one: &str, several: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { several })
}

/// The first few, and how many more there are.
pub fn some(items: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 3;
    let shown: Vec<&str> = items.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The same, one to a line.
pub fn first_lines(mut lines: Vec<String>, most: usize) -> String {
    if lines.len() > most {
        let more = lines.split_off(most).len();
        lines.push(format!("… and {more} more"));
    }
    lines.join("\n")
}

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

/// In quotes, and short enough to leave room on its line.
pub fn title(title: &str) -> String {
    const COLUMNS: usize = 50;
    let ends = title.char_indices().map(|(start, character)| start + character.len_utf8());
    let fitting = ends.take_while(|&end| display_width(&title[..end]) <= COLUMNS).last();
    let (shown, rest) = title.split_at(fitting.unwrap_or(0));
    format!("\"{shown}{}\"", if rest.is_empty() { "" } else { "…" })
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}
