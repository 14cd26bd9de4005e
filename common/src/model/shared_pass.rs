//! The format of shared passes. One ref of the remote holds a commit without parents, whose tree has a
//! file for the first two letters of each key. Each line of such a file is one signed pass.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

pub const PASSES_REF: &str = "refs/landgate-passes/v1";

/// This word starts each line. As the namespace of the signature, it keeps that from any other use.
pub const PASS_FORMAT: &str = "landgate-pass";
const VERSION: &str = "1";

/// A signer's clock may be this far ahead of ours.
const MAX_CLOCK_SKEW: Duration = Duration::from_mins(10);

/// A line is dropped only if it has expired by the times of this many later ones. With 256 files, a
/// signer whose clock is fast would have to write thousands of passes in a row to drop a fresh one.
const CLOCKS_COMPARED: usize = 16;

/// A larger file counts as damaged. This one has room for 3,000 passes.
pub const MAX_PASS_FILE_BYTES: usize = 1 << 20;

/// In an SSH signature, the public key follows a magic word, a version and its own length.
const KEY_OFFSET: usize = 14;

/// The claim that a check passed.
pub struct SharedPass<'a> {
    /// A digest of the tree, the check and all else that can alter the verdict.
    pub key: &'a str,
    /// When it passed, in seconds since 1970.
    pub time: u64,
    /// An SSH signature of [`Self::statement`].
    pub signature: Vec<u8>,
}

/// Why a line does not count as a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassFault {
    Damaged,
    OtherVersion,
    TooOld,
    FromTheFuture,
    UnknownSigner,
    Forged,
}

impl<'a> SharedPass<'a> {
    pub fn file_name(key: &str) -> &str {
        &key[..2]
    }

    /// The text that is signed.
    pub fn statement(key: &str, time: u64) -> String {
        format!("{PASS_FORMAT} {VERSION} {key} {time}")
    }

    pub fn parse(line: &'a str) -> Result<Self, PassFault> {
        match line.split(' ').collect::<Vec<_>>()[..] {
            [PASS_FORMAT, VERSION, key, time, signature] => {
                let parts = time.parse().ok().zip(STANDARD.decode(signature).ok());
                parts
                    .map(|(time, signature)| Self { key, time, signature })
                    .ok_or(PassFault::Damaged)
            }
            [PASS_FORMAT, version, ..] if version != VERSION => Err(PassFault::OtherVersion),
            _ => Err(PassFault::Damaged),
        }
    }

    /// Returns the `text` of a file with this pass added, and without the lines that have expired.
    ///
    /// No one writer's clock is trusted: the present is the earliest time among the file's last lines.
    /// A line that lies ahead of it stays, unless the file is full. Then the first lines go.
    pub fn append_to(&self, text: &str, max_age: Duration) -> String {
        let own = self.to_string();
        // Every version has its time as the fourth word.
        let dated = |line| Some((line, str::split(line, ' ').nth(3)?.parse::<u64>().ok()?));
        let lines: Vec<(&str, u64)> = text.lines().chain([&*own]).filter_map(dated).collect();
        let last_times = lines.iter().rev().take(CLOCKS_COMPARED).map(|(_, time)| *time);
        let now = last_times.min().unwrap_or(self.time);

        let mut kept = Vec::new();
        let mut bytes = 0;
        for (line, time) in lines.into_iter().rev() {
            if Duration::from_secs(now.saturating_sub(time)) >= max_age {
                continue;
            }
            bytes += line.len() + 1;
            if bytes > MAX_PASS_FILE_BYTES {
                break;
            }
            kept.push(line);
        }
        kept.into_iter().rev().flat_map(|line| [line, "\n"]).collect()
    }

    /// Finds the one of `signers` that the pass names, unless it is too old. That proves nothing yet.
    pub fn claimed_signer<'s>(
        &self,
        signers: &'s [Signer],
        now: Duration,
        max_age: Duration,
    ) -> Result<&'s Signer, PassFault> {
        check_age(self.time, now, max_age)?;
        signers.iter().find(|it| it.is_named_in(&self.signature)).ok_or(PassFault::UnknownSigner)
    }
}

impl fmt::Display for SharedPass<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Self::statement(self.key, self.time), STANDARD.encode(&self.signature))
    }
}

fn check_age(time: u64, now: Duration, max_age: Duration) -> Result<(), PassFault> {
    let time = Duration::from_secs(time);
    if time > now + MAX_CLOCK_SKEW {
        Err(PassFault::FromTheFuture)
    } else if now.saturating_sub(time) >= max_age {
        Err(PassFault::TooOld)
    } else {
        Ok(())
    }
}

/// An SSH public key as its `.pub` file has it, such as "ssh-ed25519 AAAA… ci".
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Signer {
    algorithm: String,
    key: Vec<u8>,
    comment: String,
}

impl Signer {
    /// The key's comment, or else its fingerprint.
    pub fn name(&self) -> String {
        let fingerprint =
            || format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest(&self.key)));
        if self.comment.is_empty() { fingerprint() } else { self.comment.clone() }
    }

    pub fn public_key(&self) -> String {
        format!("{} {}", self.algorithm, STANDARD.encode(&self.key))
    }

    pub fn is_named_in(&self, signature: &[u8]) -> bool {
        signature.get(KEY_OFFSET..).is_some_and(|rest| rest.starts_with(&self.key))
    }
}

impl TryFrom<String> for Signer {
    type Error = &'static str;

    /// The error does not quote the text, which may be a private key.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut words = text.split_whitespace();
        let algorithm = words.next().unwrap_or_default().to_owned();
        let key = words.next().and_then(|key| STANDARD.decode(key).ok()).unwrap_or_default();
        // A key is a list of fields, each after its length. The first names the algorithm.
        let mut fields = Vec::new();
        let mut rest = &key[..];
        while let Some((length, tail)) = rest.split_first_chunk()
            && let Some((field, tail)) = tail.split_at_checked(u32::from_be_bytes(*length) as usize)
        {
            fields.push(field);
            rest = tail;
        }
        if !rest.is_empty() || fields.len() < 2 || fields[0] != algorithm.as_bytes() {
            return Err("a signer must be the whole line of a public key's `.pub` file");
        }
        Ok(Self { algorithm, comment: Vec::from_iter(words).join(" "), key })
    }
}
