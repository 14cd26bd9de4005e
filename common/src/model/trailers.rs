//! Takes the trailers out of an author's message, and drops the lines that no author may land.

use bstr::{BString, ByteSlice};

use crate::Result;

/// This trailer gives a head that has landed. It goes on a change's last commit.
pub const HEAD_TRAILER: &str = "Landgate-Head";
/// This trailer names the change. It goes on each of the change's commits.
pub const CHANGE_TRAILER: &str = "Landgate-Change";
/// This trailer marks a commit whose own tree was not tested. It gives the tested tree that the rest of
/// its batch leads to.
pub const BATCH_TRAILER: &str = "Landgate-Batch";
/// This trailer gives a path whose conflict was resolved. It goes on a change's last commit.
pub const RESOLVED_TRAILER: &str = "Landgate-Resolved";
/// GitHub runs no checks on a commit with this trailer.
pub(super) const SKIP_TRAILER: &str = "skip-checks";

/// An author's message, in two parts. Its lines end in LF.
#[derive(Clone, Debug, Default)]
pub struct Message {
    pub(super) text: BString,
    /// Each is as the author wrote it, with any folded lines.
    pub(super) trailers: Vec<BString>,
}

impl Message {
    /// `ask_git` gives what `git interpret-trailers --parse` prints for a message.
    pub fn parse(raw: &[u8], ask_git: impl FnOnce(&BString) -> Result<BString>) -> Result<Self> {
        let text = raw.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "");
        let text = BString::from([text.trim(), b"\n"].concat());
        let mut lines: Vec<&[u8]> = text.lines().collect();
        let may_have_trailers = lines[1..].iter().any(|line| line.contains(&b':'));
        let parsed = if may_have_trailers { ask_git(&text)? } else { BString::default() };

        // git prints trailers in a form of its own, in which a URL is broken. So each is looked up.
        let mut trailers = Vec::new();
        let mut end = lines.len();
        for (key, value) in parsed.lines().rev().filter_map(split) {
            let starts_it =
                |line: &&[u8]| split(line).is_some_and(|it| it.0 == key && value.starts_with(it.1));
            let Some(start) = lines[..end].iter().rposition(|it| !is_folded(it) && starts_it(it))
            else {
                continue;
            };
            let folded = lines[start + 1..end].iter().take_while(|line| is_folded(line)).count();
            trailers.push(BString::from(bstr::join("\n", lines.drain(start..=start + folded))));
            end = start;
        }
        trailers.reverse();
        trailers.retain(|trailer| !is_barred(trailer, false));
        let kept = lines.iter().enumerate().filter(|(at, line)| !is_barred(line, *at == 0));
        Ok(Self { text: bstr::join("\n", kept.map(|(_, line)| line)).trim().into(), trailers })
    }

    /// The same without its first line.
    pub(super) fn without_subject(&self) -> Self {
        let rest = self.text.split_once_str("\n").map_or(&[][..], |(_, rest)| rest);
        Self { text: rest.trim().into(), trailers: self.trailers.clone() }
    }
}

/// Tells whether `message` has a `Landgate-*` line, which only the queue may write.
pub fn has_reserved_line(message: &[u8]) -> bool {
    message.lines().enumerate().any(|(at, line)| is_reserved(line, at == 0))
}

/// Lists what follows `key` on each line of `message` that starts with it. The queue lets no other line of its
/// commits start with one of its keys, and a forge may add trailers after them.
pub fn values_of<'m>(message: &'m [u8], key: &'m str) -> impl Iterator<Item = &'m [u8]> {
    message.lines().filter_map(move |line| line.strip_prefix(key.as_bytes())?.strip_prefix(b": "))
}

/// Lists the values for `key` among the `Landgate-*` lines that `message` ends in, last first.
pub fn closing_values<'m>(message: &'m [u8], key: &str) -> impl Iterator<Item = &'m [u8]> {
    let ours = message.trim_end().lines().rev().take_while(|line| line.starts_with(b"Landgate-"));
    ours.filter_map(split).filter(move |it| it.0 == key.as_bytes()).map(|(_, value)| value)
}

/// Splits a line at its first colon, if a single word stands before that.
pub(super) fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (key, value) = line.split_once_str(":")?;
    (!key.trim().contains(&b' ')).then(|| (key.trim(), value.trim()))
}

pub(super) fn has_key(line: &[u8], key: &str) -> bool {
    split(line).is_some_and(|it| it.0.eq_ignore_ascii_case(key.as_bytes()))
}

fn is_folded(line: &[u8]) -> bool {
    line.first().is_some_and(u8::is_ascii_whitespace) && !line.trim().is_empty()
}

/// An author must not be able to say that some other head has landed, nor to keep CI off the base.
fn is_barred(line: &[u8], is_subject: bool) -> bool {
    is_reserved(line, is_subject) || has_key(line, SKIP_TRAILER)
}

/// A subject may start with the name of a package, as in `landgate-common: fix a typo`.
fn is_reserved(line: &[u8], is_subject: bool) -> bool {
    if is_subject {
        return [HEAD_TRAILER, CHANGE_TRAILER, BATCH_TRAILER, RESOLVED_TRAILER]
            .iter()
            .any(|key| has_key(line, key));
    }
    split(line).is_some_and(|(key, _)| key.to_ascii_lowercase().starts_with(b"landgate-"))
}
