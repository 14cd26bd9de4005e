//! Replaces secrets in a stream, wherever its writes happen to end.

use std::io::{self, Write};

use bstr::ByteSlice;

const MASK: &[u8] = b"***";

pub(super) struct Masked<W: Write> {
    inner: W,
    secrets: Vec<Vec<u8>>,
    /// The stream's last bytes, which may be the start of a secret.
    held: Vec<u8>,
    /// So many of them belong to a secret whose mask is already written.
    covered: usize,
}

pub(super) fn masked(text: &str, secrets: &[Vec<u8>]) -> String {
    let mut stream = Masked::new(Vec::new(), secrets.to_vec());
    // Writing to memory cannot fail.
    let bytes = stream.write_all(text.as_bytes()).and_then(|()| stream.finish());
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}

impl<W: Write> Masked<W> {
    pub fn new(inner: W, secrets: Vec<Vec<u8>>) -> Self {
        Self { inner, secrets, held: Vec::new(), covered: 0 }
    }

    /// Another stream with the same secrets.
    pub fn alike<V: Write>(&self, inner: V) -> Masked<V> {
        Masked::new(inner, self.secrets.clone())
    }

    /// What is behind the mask.
    pub fn inner(&mut self) -> &mut W {
        &mut self.inner
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.release(self.held.len())?;
        Ok(self.inner)
    }

    /// Writes the first `length` held bytes. Secrets that overlap become one mask.
    fn release(&mut self, length: usize) -> io::Result<()> {
        let mut found = Vec::new();
        for secret in &self.secrets {
            let mut from = 0;
            while let Some(start) =
                self.held[from..].find(secret).map(|at| from + at).filter(|&start| start < length)
            {
                found.push((start, start + secret.len()));
                from = start + 1;
            }
        }
        found.sort_unstable();

        let mut done = self.covered;
        for (start, end) in found {
            if start >= done {
                self.inner.write_all(&self.held[done..start])?;
                self.inner.write_all(MASK)?;
            }
            done = done.max(end);
        }
        self.inner.write_all(&self.held[done.min(length)..length])?;
        self.covered = done.saturating_sub(length);
        self.held.drain(..length);
        Ok(())
    }
}

impl<W: Write> Write for Masked<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.extend_from_slice(bytes);
        let undecided = self.secrets.iter().map(|secret| secret.len() - 1).max().unwrap_or(0);
        self.release(self.held.len().saturating_sub(undecided))?;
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
        let text = b"a hunter2 b hunter2hunter2 c hunter2fast d hunt";
        for size in 1..=text.len() {
            let mut masked = Masked::new(Vec::new(), vec![b"hunter2".to_vec(), b"r2fast".to_vec()]);
            text.chunks(size).for_each(|chunk| masked.write_all(chunk).unwrap());
            assert_eq!(masked.finish().unwrap().as_bstr(), "a *** b ****** c *** d hunt", "{size}");
        }
    }
}
