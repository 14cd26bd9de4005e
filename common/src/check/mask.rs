//! Masks secrets in what a check prints. Tools shorten, wrap and encode what they show, so every piece
//! of a secret is masked, and not only the whole.

use std::collections::BTreeSet;
use std::io::{self, Write};

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bstr::ByteSlice;

const MASK: &[u8] = b"***";

/// Shorter pieces would match ordinary words, and tell little of a secret.
const PIECE_CHARS: usize = 8;

/// What is searched for to mask some secrets. It is not `Debug`, since it holds them.
#[derive(Clone, Default)]
pub struct Secrets(Option<AhoCorasick>);

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut pieces = BTreeSet::new();
        for value in values {
            let value = value.as_ref().trim();
            if value.is_empty() {
                continue;
            } else if value.chars().count() < PIECE_CHARS {
                pieces.insert(value.to_vec());
                continue;
            }
            pieces.extend(pieces_of(value));
            // base64 takes three bytes at a time, so it writes a secret in one of three ways.
            for start in 0..3 {
                pieces.extend(pieces_of(STANDARD_NO_PAD.encode(&value[start..]).as_bytes()));
            }
        }
        if pieces.is_empty() {
            return Self(None);
        }
        Self(Some(
            AhoCorasick::new(pieces).expect("an environment is far too small to overflow it"),
        ))
    }

    pub fn mask(&self, text: &str) -> String {
        if !self.0.as_ref().is_some_and(|pieces| pieces.is_match(text)) {
            return text.to_owned();
        }
        let mut stream = Masked::new(Vec::new(), self.clone());
        // Writing to memory cannot fail.
        let bytes = stream.write_all(text.as_bytes()).and_then(|()| stream.finish());
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }
}

/// The indentation of a secret in JSON is no piece of it.
fn pieces_of(value: &[u8]) -> Vec<Vec<u8>> {
    let characters: Vec<(usize, usize, char)> = value.char_indices().collect();
    let mut pieces = Vec::new();
    for window in characters.windows(PIECE_CHARS) {
        let spaces = window.iter().filter(|(.., character)| character.is_whitespace()).count();
        if spaces <= PIECE_CHARS / 2 {
            pieces.push(value[window[0].0..window[PIECE_CHARS - 1].1].to_vec());
        }
    }
    pieces
}

/// A writer that replaces secrets, even those that are split between two writes.
pub(super) struct Masked<W: Write> {
    /// The masked bytes go to this stream.
    pub inner: W,
    secrets: Secrets,
    /// The stream's last bytes wait here, since they may be the start of a secret.
    pending: Vec<u8>,
    /// This many pending bytes belong to a secret whose mask is already written.
    covered: usize,
}

impl<W: Write> Masked<W> {
    pub fn new(inner: W, secrets: Secrets) -> Self {
        Self { inner, secrets, pending: Vec::new(), covered: 0 }
    }

    pub fn with_same_secrets<V: Write>(&self, inner: V) -> Masked<V> {
        Masked::new(inner, self.secrets.clone())
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.write_pending(self.pending.len())?;
        Ok(self.inner)
    }

    /// Writes the first `length` pending bytes. Pieces that overlap become one mask.
    fn write_pending(&mut self, length: usize) -> io::Result<()> {
        let mut found = Vec::new();
        if let Some(pieces) = &self.secrets.0 {
            let matches = pieces.find_overlapping_iter(&self.pending);
            found.extend(matches.filter(|it| it.start() < length).map(|it| (it.start(), it.end())));
        }
        found.sort_unstable();

        let mut done = self.covered;
        for (start, end) in found {
            if start >= done {
                self.inner.write_all(&self.pending[done..start])?;
                self.inner.write_all(MASK)?;
            }
            done = done.max(end);
        }
        self.inner.write_all(&self.pending[done.min(length)..length])?;
        self.covered = done.saturating_sub(length);
        self.pending.drain(..length);
        Ok(())
    }
}

impl<W: Write> Write for Masked<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(bytes);
        let undecided = self.secrets.0.as_ref().map_or(0, |pieces| pieces.max_pattern_len() - 1);
        self.write_pending(self.pending.len().saturating_sub(undecided))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_however_the_stream_is_cut() {
        let secrets = Secrets::new(["hunter2", "r2fast", "0123456789abcdef"]);
        let text = b"a hunter2 b hunter2hunter2 c hunter2fast d 23456789ab e 0123456 hunt";
        for size in 1..=text.len() {
            let mut masked = Masked::new(Vec::new(), secrets.clone());
            text.chunks(size).for_each(|chunk| masked.write_all(chunk).unwrap());
            let masked = masked.finish().unwrap();
            assert_eq!(masked.as_bstr(), "a *** b ****** c *** d *** e 0123456 hunt", "{size}");
        }
    }

    #[test]
    fn a_piece_is_eight_characters_and_not_eight_bytes() {
        let secrets = Secrets::new(["пароль-от-базы"]);
        assert_eq!(secrets.mask("пароль, ль-от-ба"), "пароль, ***");
    }

    #[test]
    fn a_secret_is_found_in_base64_wherever_it_starts() {
        let secrets = Secrets::new(["correct-horse-battery-staple"]);
        for user in ["a:", "ab:", "abc:"] {
            let encoded = STANDARD_NO_PAD.encode(format!("{user}correct-horse-battery-staple\n"));
            let masked = secrets.mask(&encoded);
            assert!(masked.contains("***") && masked.len() <= 15, "{masked}");
        }
    }

    #[test]
    fn indentation_is_not_masked() {
        let secrets = Secrets::new(["{\n          \"key\": \"0123456789\"\n}"]);
        assert_eq!(secrets.mask("          at 0123456789"), "          at ***");
    }
}
