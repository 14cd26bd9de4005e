//! Predicts whether git would detect one file as a rename of another.
//!
//! git cuts a file into chunks, at each newline and after 64 bytes, and hashes them into 107,927
//! buckets. Two files are similar if the bytes in their common buckets make up half of the larger
//! one. The same buckets are used here, since their collisions add to git's score.
//!
//! Without this copy, a change to a file that the base has moved would be merged whole with every other
//! change. On real queues after a project has moved its sources, `order` then takes from 1.4 to 3.2 times
//! the processor time. `docs/performance.md` has the figures.

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

const LONGEST_CHUNK: usize = 64;
const BUCKETS: u32 = 107_927;
/// Within two points of git's threshold of 50%, only git can tell.
const DIFFERENT_BELOW_PERCENT: usize = 48;
const SIMILAR_FROM_PERCENT: usize = 52;

/// Whether two files are similar enough for git to detect a rename.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Similarity {
    Different,
    /// The answer could depend on git's version or on attributes, so git must be asked.
    Unsure,
    Similar,
}

/// What git's rename detection sees of a file.
pub struct Fingerprint {
    size: usize,
    /// git ignores the CR of a CRLF only in text files, so a file with CRLFs has two histograms.
    histograms: Vec<Histogram>,
}

/// The number of a file's bytes in each hash bucket.
struct Histogram {
    /// Each bucket with its count of bytes, sorted by bucket.
    buckets: Vec<(u32, usize)>,
    /// The length of a last chunk with no newline, which git has counted only since 2.44.
    unterminated: usize,
}

/// Tells whether two files differ so much in size that they need not be read.
pub fn sizes_rule_out(one: usize, other: usize) -> bool {
    one.min(other) * 100 < one.max(other) * DIFFERENT_BELOW_PERCENT
}

impl Fingerprint {
    pub fn of(content: &[u8]) -> Self {
        let as_text =
            content.contains_str("\r\n").then(|| Histogram::of(&content.replace("\r\n", "\n")));
        let histograms = [Histogram::of(content)].into_iter().chain(as_text).collect();
        Self { size: content.len(), histograms }
    }

    pub fn similarity(&self, other: &Self) -> Similarity {
        let mut least = usize::MAX;
        let mut most = 0;
        for ours in &self.histograms {
            for theirs in &other.histograms {
                let common = ours.bytes_in_common(theirs);
                least = least.min(common);
                most = most.max(common + ours.unterminated + theirs.unterminated);
            }
        }
        let larger = self.size.max(other.size);
        if most * 100 < larger * DIFFERENT_BELOW_PERCENT {
            Similarity::Different
        } else if larger > 0 && least * 100 >= larger * SIMILAR_FROM_PERCENT {
            Similarity::Similar
        } else {
            Similarity::Unsure
        }
    }
}

impl Histogram {
    fn of(content: &[u8]) -> Self {
        let mut chunks: Vec<&[u8]> =
            content.lines_with_terminator().flat_map(|line| line.chunks(LONGEST_CHUNK)).collect();
        let unterminated = chunks
            .pop_if(|last| last.len() < LONGEST_CHUNK && !last.ends_with(b"\n"))
            .map_or(0, <[u8]>::len);
        let mut buckets: Vec<(u32, usize)> =
            chunks.into_iter().map(|chunk| (bucket(chunk), chunk.len())).collect();
        buckets.sort_unstable();
        let merged = buckets
            .chunk_by(|one, other| one.0 == other.0)
            .map(|run| (run[0].0, run.iter().map(|chunk| chunk.1).sum()));
        Self { buckets: merged.collect(), unterminated }
    }

    fn bytes_in_common(&self, other: &Self) -> usize {
        let mut ours = 0;
        let mut theirs = 0;
        let mut common = 0;
        while let (Some(one), Some(other)) = (self.buckets.get(ours), other.buckets.get(theirs)) {
            common += if one.0 == other.0 { one.1.min(other.1) } else { 0 };
            ours += usize::from(one.0 <= other.0);
            theirs += usize::from(other.0 <= one.0);
        }
        common
    }
}

/// Hashes a chunk as git does: a 64-bit state is rotated by seven bits for each byte, the byte is
/// added to its upper half, and the two halves are folded together.
fn bucket(chunk: &[u8]) -> u32 {
    let state = chunk
        .iter()
        .fold(0_u64, |state, &byte| state.rotate_left(7).wrapping_add(u64::from(byte) << 32));
    ((state >> 32) as u32).wrapping_add((state as u32).wrapping_mul(97)) % BUCKETS
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(numbers: std::ops::Range<u32>, end: &str) -> Fingerprint {
        let text: String = numbers.map(|number| format!("line {number}{end}")).collect();
        Fingerprint::of(text.as_bytes())
    }

    #[test]
    fn half_in_common_is_left_to_git() {
        let file = lines(100..200, "\n");
        assert_eq!(file.similarity(&lines(140..240, "\n")), Similarity::Similar);
        assert_eq!(file.similarity(&lines(150..250, "\n")), Similarity::Unsure);
        assert_eq!(file.similarity(&lines(160..260, "\n")), Similarity::Different);
    }

    #[test]
    fn a_score_that_depends_on_line_endings_is_left_to_git() {
        assert_eq!(lines(100..200, "\n").similarity(&lines(100..200, "\r\n")), Similarity::Unsure);
        let unterminated = Fingerprint::of(b"no newline");
        assert_eq!(unterminated.similarity(&unterminated), Similarity::Unsure);
    }
}
