//! Describes the patch between two trees: as text and line counts for people, and as a digest that
//! survives a rebase and nothing else.
//!
//! `git patch-id` is no such digest. It ignores whitespace, and its three lines of context change
//! when the base edits nearby, yet do not tell two similar places apart.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use bstr::{BString, ByteSlice};
use git2::{DiffOptions, Patch};

use super::Scratch;
use crate::git::command::{Git, parse};
use crate::model::{Entry, FileChange, FileStat, KeyBuilder, TreeId, key};
use crate::{Error, Result};

impl Scratch {
    pub fn file_stats(&self, old: TreeId, new: TreeId) -> Result<Vec<FileStat>> {
        let listing = self.diff_tree(&["-z", "--raw", "--numstat"], old, new).output()?;
        read_stats(&listing).ok_or_else(|| Error::scratch("`diff-tree` gave unexpected output"))
    }

    pub fn patch(&self, old: TreeId, new: TreeId) -> Result<BString> {
        self.diff_tree(&["--patch"], old, new).set("core.quotePath", "false").output()
    }

    fn diff_tree(&self, format: &[&str], old: TreeId, new: TreeId) -> Git {
        let git = self.git().args(["diff-tree", "-r", "--find-renames"]);
        git.args(format).args([old.to_string(), new.to_string()])
    }

    /// Maps each file's new path to the digest of its part of the patch.
    pub fn file_digests(&self, old: TreeId, new: TreeId) -> Result<BTreeMap<BString, String>> {
        let mut files = self.delta(old, new)?.files;
        let mut origins = HashMap::new();
        // A renamed file must not count as all of its lines, which the base may edit.
        if files.values().any(|file| file.old.is_none())
            && files.values().any(|file| file.new.is_none())
        {
            for stat in self.file_stats(old, new)? {
                let to = BString::from(stat.path);
                if let Some(from) = stat.from.map(BString::from)
                    && files.get(&to).is_some_and(|file| file.old.is_none())
                    && files.get(&from).is_some_and(|file| file.new.is_none())
                {
                    let old = files.remove(&from).and_then(|file| file.old);
                    files.entry(to.clone()).and_modify(|file| file.old = old);
                    origins.insert(to, from);
                }
            }
        }
        let digest = |(path, file): (BString, FileChange)| {
            let modes = [file.old, file.new].map(|side| side.map_or(0, |entry| entry.mode as u32));
            let modes = if modes[0] == modes[1] { [0, 0] } else { modes };
            let digest = (key().with(origins.get(&path).unwrap_or(&path)).with(&path))
                .with_all(modes.map(u32::to_le_bytes))
                .with(self.edit_digest(file)?.finish());
            Ok((path, digest.finish()))
        };
        files.into_iter().map(digest).collect()
    }

    fn edit_digest(&self, file: FileChange) -> Result<KeyBuilder> {
        let id = |side: Option<Entry>| side.map(|entry| entry.id.to_string()).unwrap_or_default();
        let complete = key().with("whole").with(id(file.old)).with(id(file.new));
        match file.old.zip(file.new) {
            Some((old, new)) if old.id == new.id => Ok(key()),
            Some((old, new)) if old.is_regular() && new.is_regular() => {
                Ok(line_digest(&self.blob(old.id)?, &self.blob(new.id)?)?.unwrap_or(complete))
            }
            _ => Ok(complete),
        }
    }
}

/// git lists every file's raw record first, and then their counts in the same order.
fn read_stats(listing: &[u8]) -> Option<Vec<FileStat>> {
    let mut fields = listing.split_str("\0").peekable();
    let mut stats = Vec::new();
    while let Some(record) = fields.next_if(|field| field.starts_with(b":")) {
        let status = char::from(*record.rsplit_str(" ").next()?.first()?);
        let mut name = || fields.next().map(|name| name.as_bstr().to_string());
        let from = if status == 'R' { Some(name()?) } else { None };
        stats.push(FileStat { path: name()?, status, from, added: None, removed: None });
    }
    for stat in &mut stats {
        let mut counts = fields.next()?.split_str("\t").map(|count| parse(count).ok());
        stat.added = counts.next()?;
        stat.removed = counts.next()?;
        if stat.from.is_some() {
            fields.nth(1)?;
        }
    }
    Some(stats)
}

/// These amounts of context are tried in turn, until the context is unique in the file. The base
/// cannot alter the first: had it edited one of those two lines, the change would conflict.
const CONTEXT_SIZES: [usize; 6] = [1, 2, 3, 4, 8, 16];

/// Returns `None` for files that git2 will not compare by line, such as binary ones.
fn line_digest(old: &[u8], new: &[u8]) -> Result<Option<KeyBuilder>> {
    let mut options = DiffOptions::new();
    let patch = Patch::from_buffers(old, None, new, None, Some(options.context_lines(0)))?;
    let [old, new] = [old, new].map(|text| text.lines_with_terminator().collect::<Vec<_>>());
    let mut positions = Positions { lines: &old, by_context_size: HashMap::new() };
    let mut digest = key();
    for index in 0..patch.num_hunks() {
        let (hunk, _) = patch.hunk(index)?;
        let removed = span(hunk.old_start(), hunk.old_lines());
        let added = span(hunk.new_start(), hunk.new_lines());
        digest =
            positions.describe(removed.start, digest).with_all(&old[removed]).with_all(&new[added]);
    }
    Ok((patch.num_hunks() > 0).then_some(digest))
}

/// A hunk counts lines from 1, and one without lines names the line before it.
fn span(start: u32, lines: u32) -> Range<usize> {
    let start = (start - u32::from(lines > 0)) as usize;
    start..start + lines as usize
}

/// The lines before a position, and those after it.
type LinesAround<'a> = (&'a [&'a [u8]], &'a [&'a [u8]]);

/// An index that identifies the positions between a file's lines by context, and not by number.
struct Positions<'a> {
    lines: &'a [&'a [u8]],
    by_context_size: HashMap<usize, HashMap<LinesAround<'a>, Vec<usize>>>,
}

impl Positions<'_> {
    fn describe(&mut self, position: usize, digest: KeyBuilder) -> KeyBuilder {
        let lines = self.lines;
        let mut found = LinesAround::default();
        let mut rank = 0;
        for size in CONTEXT_SIZES {
            let around = |position: usize| {
                let end = lines.len().min(position + size);
                (&lines[position.saturating_sub(size)..position], &lines[position..end])
            };
            let index = self.by_context_size.entry(size).or_insert_with(|| {
                let mut index: HashMap<_, Vec<usize>> = HashMap::new();
                for at in 0..=lines.len() {
                    index.entry(around(at)).or_default().push(at);
                }
                index
            });
            found = around(position);
            let alike = &index[&found];
            rank = alike.partition_point(|&other| other < position) as u64;
            if alike.len() == 1 {
                break;
            }
        }
        digest.with_all(found.0).with_all(found.1).with(rank.to_le_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(old: &str, new: &str) -> Option<String> {
        line_digest(old.as_bytes(), new.as_bytes()).unwrap().map(KeyBuilder::finish)
    }

    #[test]
    fn no_two_edits_of_one_file_share_a_digest() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..40 {
            // So few kinds of line that most places look alike.
            let kinds = &["a\n", "b\n", "a \n", "a\r\n", "a"][..random.usize(1..=5)];
            let old: Vec<&str> =
                (0..random.usize(1..60)).map(|_| kinds[random.usize(..kinds.len())]).collect();
            let mut seen = HashMap::new();
            for _ in 0..100 {
                let mut new = old.clone();
                let at = random.usize(..=old.len());
                let end = old.len().min(at + random.usize(..2));
                new.splice(at..end, random.choice(["x\n", " x\n", "x", "a\n", ""]));
                let new = new.concat();
                let first = seen.entry(digest(&old.concat(), &new)).or_insert_with(|| new.clone());
                assert_eq!(*first, new, "from {old:?}");
            }
        }
    }

    #[test]
    fn the_bases_own_edits_leave_it_alone() {
        let before = digest("a\nb\nc\nd\ne\n", "a\nb\nC\nd\ne\n");
        assert!(before.is_some());
        assert_eq!(before, digest("0\n1\nA\nb\nc\nd\nE\n", "0\n1\nA\nb\nC\nd\nE\n"));
    }
}
