//! What a look-up among many shared passes adds to a warm run.

use std::collections::BTreeMap;
use std::fs;
use std::iter::repeat_with;
use std::path::Path;

use anyhow::{Result, ensure};
use landgate_common::model::{PASSES_REF, SharedPass};

use super::queue::{Queue, Shape};
use super::{WARM_UP_ROUNDS, command, compare, git, passing_run};

const UNSHARED: &str = "[sandbox]\n[suite.tests]\nrun = 'true'\ntoolchain = 'true'\n";
const SIDES: [&str; 5] =
    ["no look-up", "a hit, the ref has moved", "a hit", "a miss", "a miss, the ref has moved"];
const ROUNDS: u16 = 21;
const CHANGES_PER_ROUND: usize = 6;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 10_000)]
    passes: usize,
}

pub fn race(args: &Args, binary: &Path) -> Result<()> {
    let changes = 1 + CHANGES_PER_ROUND * (WARM_UP_ROUNDS + usize::from(ROUNDS));
    let queue = Queue::generate(changes, 30, Shape::Apart)?;
    let keygen = ["-q", "-t", "ed25519", "-N", "", "-C", "bench", "-f", "../key"];
    ensure!(command("ssh-keygen", &queue.clone).args(keygen).status()?.success(), "no key");
    let signer = fs::read_to_string(queue.path("key.pub"))?;
    let policy = format!("{UNSHARED}share = true\n[share]\nsigners = ['{}']\n", signer.trim());
    queue.commit_on_main("refs/heads/main", "landgate.toml", &policy)?;
    fs::write(queue.path("unshared.toml"), UNSHARED)?;

    let sign =
        |change| passing_run(binary, &queue, "signer", &[change, "--sign-with", "../key"], false);
    let read =
        |arguments: &[&str], is_hit| passing_run(binary, &queue, "reader", arguments, is_hit);
    sign(&queue.numbers[0])?;
    multiply_pass(&queue.remote, args.passes)?;
    compare(SIDES, ROUNDS, |round| {
        // Each run has a tree of its own, since a local verdict would spare it the look-up.
        let change = |index: usize| &*queue.numbers[1 + round * CHANGES_PER_ROUND + index];
        Ok([
            read(&[change(0), "--config", "../unshared.toml"], false)?,
            sign(change(1)).and(sign(change(2))).and_then(|_| read(&[change(1)], true))?,
            read(&[change(2)], true)?,
            read(&[change(3)], false)?,
            sign(change(4)).and_then(|_| read(&[change(5)], false))?,
        ])
    })
}

/// Replaces the remote's one pass with `count` like it, each with a random key and signature.
fn multiply_pass(remote: &Path, count: usize) -> Result<()> {
    let line = git(remote, &["grep", "-h", "", PASSES_REF], "")?;
    let Ok(mut pass) = SharedPass::parse(line.trim()) else { anyhow::bail!("no pass was shared") };
    let mut random = fastrand::Rng::with_seed(1);
    let mut files: BTreeMap<String, String> = BTreeMap::new();
    for _ in 0..count {
        let key: String = repeat_with(|| random.digit(16)).take(pass.key.len()).collect();
        // Only the last 64 bytes differ between the signatures of one Ed25519 key.
        for byte in pass.signature.iter_mut().rev().take(64) {
            *byte = random.u8(..);
        }
        let copy = SharedPass { key: &key, time: pass.time, signature: pass.signature.clone() };
        *files.entry(SharedPass::file_name(&key).into()).or_default() += &format!("{copy}\n");
    }
    let mut stream =
        format!("commit {PASSES_REF}\ncommitter bench <bench@localhost> now\ndata 0\n");
    for (name, text) in files {
        stream += &format!("M 644 inline {name}\ndata {}\n{text}", text.len());
    }
    git(remote, &["fast-import", "--quiet", "--force", "--date-format=now"], &stream).map(drop)
}
