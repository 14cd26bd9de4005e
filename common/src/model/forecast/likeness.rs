//! Whether git could take one file for another, renamed.
//!
//! git cuts a file into chunks, at each newline and after 64 bytes, and hashes them into 107,927
//! buckets. Two files are alike if the bytes in their common buckets make up half of the larger.
//! We need git's buckets, since their collisions add to its score. Where its versions or the
//! attributes could alter the score, the answer is `Perhaps`, and git is asked.

use bstr::ByteSlice;

const LONGEST_CHUNK: usize = 64;
const BUCKETS: u32 = 107_927;
const UNLIKE_BELOW_PERCENT: usize = 48;
const ALIKE_FROM_PERCENT: usize = 52;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    Unlike,
    Perhaps,
    Alike,
}

pub struct Signature {
    size: usize,
    /// git ignores the CR of a CRLF only in what it takes for text, so there may be two readings.
    readings: Vec<Reading>,
}

struct Reading {
    /// Each bucket with its bytes, sorted.
    buckets: Vec<(u32, usize)>,
    /// A last chunk with no newline, which git has counted only since 2.44.
    unfinished: usize,
}

/// Files that differ so much in size need not be read.
pub fn sizes_rule_out(one: usize, other: usize) -> bool {
    one.min(other) * 100 < one.max(other) * UNLIKE_BELOW_PERCENT
}

impl Signature {
    pub fn of(content: &[u8]) -> Self {
        let as_text =
            content.contains_str("\r\n").then(|| Reading::of(&content.replace("\r\n", "\n")));
        Self {
            size: content.len(),
            readings: [Reading::of(content)].into_iter().chain(as_text).collect(),
        }
    }

    pub fn likeness(&self, other: &Self) -> Likeness {
        let (mut least, mut most) = (usize::MAX, 0);
        for (one, other) in self
            .readings
            .iter()
            .flat_map(|one| other.readings.iter().map(move |other| (one, other)))
        {
            let common = one.bytes_in_common(other);
            least = least.min(common);
            most = most.max(common + one.unfinished + other.unfinished);
        }
        let larger = self.size.max(other.size);
        if most * 100 < larger * UNLIKE_BELOW_PERCENT {
            Likeness::Unlike
        } else if larger > 0 && least * 100 >= larger * ALIKE_FROM_PERCENT {
            Likeness::Alike
        } else {
            Likeness::Perhaps
        }
    }
}

impl Reading {
    fn of(content: &[u8]) -> Self {
        let mut chunks: Vec<&[u8]> =
            content.lines_with_terminator().flat_map(|line| line.chunks(LONGEST_CHUNK)).collect();
        let unfinished = chunks
            .pop_if(|last| last.len() < LONGEST_CHUNK && !last.ends_with(b"\n"))
            .map_or(0, <[u8]>::len);
        let mut buckets: Vec<(u32, usize)> =
            chunks.into_iter().map(|chunk| (bucket(chunk), chunk.len())).collect();
        buckets.sort_unstable();
        let merged = buckets
            .chunk_by(|one, other| one.0 == other.0)
            .map(|run| (run[0].0, run.iter().map(|chunk| chunk.1).sum()));
        Self { buckets: merged.collect(), unfinished }
    }

    fn bytes_in_common(&self, other: &Self) -> usize {
        let (mut ours, mut theirs, mut common) = (0, 0, 0);
        while let (Some(one), Some(other)) = (self.buckets.get(ours), other.buckets.get(theirs)) {
            common += if one.0 == other.0 { one.1.min(other.1) } else { 0 };
            ours += usize::from(one.0 <= other.0);
            theirs += usize::from(other.0 <= one.0);
        }
        common
    }
}

/// A 64-bit value turned by seven bits a byte, each added to its upper half, and then folded.
fn bucket(chunk: &[u8]) -> u32 {
    let state = chunk
        .iter()
        .fold(0_u64, |state, &byte| state.rotate_left(7).wrapping_add(u64::from(byte) << 32));
    ((state >> 32) as u32).wrapping_add((state as u32).wrapping_mul(97)) % BUCKETS
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(numbers: std::ops::Range<u32>, end: &str) -> Signature {
        Signature::of(
            numbers.map(|number| format!("line {number}{end}")).collect::<String>().as_bytes(),
        )
    }

    #[test]
    fn half_in_common_is_left_to_git() {
        let file = lines(100..200, "\n");
        assert_eq!(file.likeness(&lines(140..240, "\n")), Likeness::Alike);
        assert_eq!(file.likeness(&lines(150..250, "\n")), Likeness::Perhaps);
        assert_eq!(file.likeness(&lines(160..260, "\n")), Likeness::Unlike);
    }

    #[test]
    fn so_is_what_depends_on_line_endings() {
        assert_eq!(lines(100..200, "\n").likeness(&lines(100..200, "\r\n")), Likeness::Perhaps);
        assert_eq!(
            Signature::of(b"no newline").likeness(&Signature::of(b"no newline")),
            Likeness::Perhaps
        );
    }
}
