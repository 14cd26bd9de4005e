//! Merges a file in which both sides add lines at the same place, by keeping the lines of both.

use std::ops::Range;

use bstr::ByteSlice;

use super::forecast::hunks::Hunk;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// What one side puts in the place of some lines of the merge base.
#[derive(PartialEq, Eq)]
struct Edit<'a> {
    replaces: Range<usize>,
    lines: &'a [&'a [u8]],
}

/// Merges two versions of `original`, each of which comes with git's diff to it. It returns `None` if they meet at
/// a place where either does more than add lines.
pub fn keep_both(original: &[u8], sides: [(&[u8], &[Hunk]); 2]) -> Option<Vec<u8>> {
    let original: Vec<&[u8]> = original.lines_with_terminator().collect();
    let [our_lines, their_lines] =
        sides.map(|(text, _)| Vec::from_iter(text.lines_with_terminator()));
    let mut ours = edits(&our_lines, sides[0].1)?.into_iter().peekable();
    let mut theirs = edits(&their_lines, sides[1].1)?.into_iter().peekable();

    let mut merged: Vec<&[u8]> = Vec::new();
    let mut done = 0;
    loop {
        // As for git, two edits are at one place unless an unchanged line lies between them.
        let (replaces, lines) = match (ours.peek(), theirs.peek()) {
            (None, None) => break,
            (Some(our), their) if their.is_none_or(|it| our.replaces.end < it.replaces.start) => {
                ours.next().map(|it| (it.replaces, it.lines.to_vec()))?
            }
            (our, Some(their)) if our.is_none_or(|it| their.replaces.end < it.replaces.start) => {
                theirs.next().map(|it| (it.replaces, it.lines.to_vec()))?
            }
            _ => {
                let our = ours.next()?;
                let their = theirs.next()?;
                if our == their {
                    (our.replaces, our.lines.to_vec())
                } else if our.replaces.is_empty() && their.replaces.is_empty() {
                    (our.replaces, join(our.lines, their.lines)?)
                } else {
                    return None;
                }
            }
        };
        merged.extend(original.get(done..replaces.start)?);
        merged.extend(lines);
        done = replaces.end;
    }
    merged.extend(original.get(done..)?);
    Some(merged.concat())
}

/// A file that differs without a hunk is binary, and has no edits.
fn edits<'a>(lines: &'a [&'a [u8]], hunks: &[Hunk]) -> Option<Vec<Edit<'a>>> {
    let mut edits = Vec::new();
    let mut added = 0;
    let mut removed = 0;
    for hunk in hunks {
        let start = hunk.replaces.start + added - removed;
        let lines = lines.get(start..start + hunk.added_lines)?;
        edits.push(Edit { replaces: hunk.replaces.clone(), lines });
        added += hunk.added_lines;
        removed += hunk.replaces.len();
    }
    (!edits.is_empty()).then_some(edits)
}

/// Puts our lines before theirs. What both have added is written once only if it is all of one side's lines, or
/// whole paragraphs or headings at the start of both. Any other line belongs to its own entry.
fn join<'a>(ours: &[&'a [u8]], theirs: &[&'a [u8]]) -> Option<Vec<&'a [u8]>> {
    let has = |all: &[&[u8]], part: &[&[u8]]| all.starts_with(part) || all.ends_with(part);
    if has(ours, theirs) {
        return Some(ours.to_vec());
    } else if has(theirs, ours) {
        return Some(theirs.to_vec());
    }
    let alike = ours.iter().zip(theirs).take_while(|(our, their)| our == their).count();
    let is_blank = |line: &&[u8]| line.trim().is_empty();
    let is_heading = |line: &&[u8]| line.strip_prefix(BOM).unwrap_or(line).starts_with(b"#");
    let ends_a_part = |line: &&[u8]| is_blank(line) || is_heading(line);
    let mut shared = ours[..alike].iter().rposition(ends_a_part).map_or(0, |last| last + 1);
    // A blank line alone sets an entry apart from the one before, and theirs needs its own.
    if ours[..shared].iter().all(is_blank) {
        shared = 0;
    }
    // Without an ending, our last line would run into their first.
    ours.last()?.ends_with(b"\n").then(|| [ours, &theirs[shared..]].concat())
}
