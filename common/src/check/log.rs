//! Writes a check's log, with secrets masked and with a limit on its size.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::mask::{Masked, Secrets};
use crate::Result;
use crate::error::InState;

/// A log keeps this much of its start, and as much of its end.
const KEPT_BYTES: usize = 32 << 20;
const TAIL_BYTES: usize = 256 << 10;

/// The log file of one run of a check.
pub struct Log {
    pub path: PathBuf,
    pub(super) sink: Masked<Bounded<File>>,
    /// The last bytes as they were printed, so that masking alters nothing that is read from them.
    tail: VecDeque<u8>,
}

impl Log {
    pub fn create(path: &Path, secrets: Secrets) -> Result<Self> {
        let file = File::create(path).in_state(path)?;
        let sink = Masked::new(Bounded::new(file, KEPT_BYTES), secrets);
        Ok(Self { path: path.to_owned(), sink, tail: VecDeque::new() })
    }

    /// Adds a line of landgate's own.
    pub fn note(&mut self, text: &str) -> Result<()> {
        self.write_line(text).in_state(&self.path)
    }

    pub(super) fn write_line(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.sink, "landgate: {text}")
    }

    pub(super) fn unmasked_tail(&mut self) -> &[u8] {
        self.tail.make_contiguous()
    }

    pub fn finish(self) -> Result<PathBuf> {
        self.sink.finish().and_then(Bounded::finish).in_state(&self.path)?;
        Ok(self.path)
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write_all(bytes)?;
        self.tail.extend(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

/// A writer that keeps only the start and the end of a stream. The start goes straight to the file,
/// so that a running check can be watched.
pub(super) struct Bounded<W: Write> {
    inner: W,
    kept: usize,
    written: usize,
    end: VecDeque<u8>,
    omitted: u64,
}

impl<W: Write> Bounded<W> {
    fn new(inner: W, kept: usize) -> Self {
        Self { inner, kept, written: 0, end: VecDeque::new(), omitted: 0 }
    }

    fn finish(mut self) -> io::Result<W> {
        if self.omitted > 0 {
            writeln!(self.inner, "\nlandgate: {} bytes left out", self.omitted)?;
        }
        io::copy(&mut self.end, &mut self.inner)?;
        Ok(self.inner)
    }
}

impl<W: Write> Write for Bounded<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room_at_start = self.kept - self.written;
        let taken = bytes.len().min(if room_at_start > 0 { room_at_start } else { self.kept });
        if room_at_start > 0 {
            self.inner.write_all(&bytes[..taken])?;
            self.written += taken;
        } else {
            let excess = (self.end.len() + taken).saturating_sub(self.kept);
            self.end.reserve_exact(self.kept - self.end.len());
            self.end.drain(..excess);
            self.end.extend(&bytes[..taken]);
            self.omitted += excess as u64;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(text: &str, size: usize) -> String {
        let mut log = Bounded::new(Vec::new(), 4);
        text.as_bytes().chunks(size).for_each(|chunk| log.write_all(chunk).unwrap());
        String::from_utf8(log.finish().unwrap()).unwrap()
    }

    #[test]
    fn the_start_and_the_end_are_kept() {
        for size in 1..16 {
            assert_eq!(logged("abcdefgh", size), "abcdefgh");
            assert_eq!(logged("abcdefghijklmno", size), "abcd\nlandgate: 7 bytes left out\nlmno");
        }
    }
}
