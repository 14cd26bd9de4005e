//! The two ways to forecast a queue with plain git.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::queue::Queue;
use super::{git, timed};

/// A process for every pair takes minutes, so it is timed on so many and scaled up.
const SAMPLED_PAIRS: usize = 400;

pub struct Truth {
    pub mergeable: Vec<String>,
    /// The change that lands, and the one that it puts in conflict.
    pub conflicts: BTreeSet<(String, String)>,
}

/// One fetch, and every ordered pair in one `git merge-tree`.
pub fn one_batch(queue: &Queue) -> Result<(Truth, f64)> {
    let clone = &queue.fresh_clone("batch")?;
    timed(|| {
        let refspecs: String = queue.numbers.iter().map(|number| refspec(number) + "\n").collect();
        git(clone, &["fetch", "-q", "--stdin", "origin"], &refspecs)?;
        let trees = merge_all(clone, queue.numbers.iter().map(|number| ("HEAD", number.as_str())))?;
        let mut landed = Vec::new();
        for (number, tree) in
            queue.numbers.iter().zip(trees).filter_map(|(number, tree)| Some((number, tree?)))
        {
            let commit = [
                "commit-tree",
                &tree,
                "-p",
                "HEAD",
                "-p",
                &format!("refs/pr/{number}"),
                "-m",
                number,
            ];
            landed.push((number, git(clone, &commit, "")?.trim().to_owned()));
        }
        let pairs = || {
            landed
                .iter()
                .flat_map(|first| landed.iter().map(move |then| (first, then)))
                .filter(|(first, then)| first != then)
        };
        let merged = merge_all(
            clone,
            pairs().map(|((_, commit), (number, _))| (commit.as_str(), number.as_str())),
        )?;
        let conflicts = pairs().zip(merged).filter(|(_, tree)| tree.is_none());
        Ok(Truth {
            conflicts: conflicts
                .map(|((first, then), _)| (first.0.clone(), then.0.clone()))
                .collect(),
            mergeable: landed.iter().map(|(number, _)| (*number).clone()).collect(),
        })
    })
}

/// A fetch and a merge for each change, then a process for each unordered pair.
pub fn process_per_pair(queue: &Queue, mergeable: &[String]) -> Result<f64> {
    let clone = &queue.fresh_clone("script")?;
    let merge = |ours: &str, number: &str| {
        git(clone, &["merge-tree", "--write-tree", ours, &format!("refs/pr/{number}")], "")
            .map(drop)
    };
    let ((), landings) = timed(|| {
        for number in &queue.numbers {
            git(clone, &["fetch", "-q", "origin", &refspec(number)], "")?;
            merge("HEAD", number)?;
        }
        Ok(())
    })?;
    let pairs: Vec<(usize, usize)> =
        (0..mergeable.len()).flat_map(|one| (0..one).map(move |other| (one, other))).collect();
    let sample = fastrand::Rng::with_seed(1).choose_multiple(&pairs, SAMPLED_PAIRS);
    let ((), sampled) = timed(|| {
        for &&(one, other) in &sample {
            merge(&format!("refs/pr/{}", mergeable[one]), &mergeable[other])?;
        }
        Ok(())
    })?;
    Ok(landings + sampled * pairs.len() as f64 / sample.len().max(1) as f64)
}

fn refspec(number: &str) -> String {
    format!("+refs/pull/{number}/head:refs/pr/{number}")
}

/// For each revision and pull request, their merged tree unless they conflict.
fn merge_all<'a>(
    clone: &Path,
    pairs: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<Vec<Option<String>>> {
    let input: String = pairs.map(|(ours, number)| format!("{ours} refs/pr/{number}\n")).collect();
    let output = git(clone, &["merge-tree", "--stdin", "--name-only", "--no-messages"], &input)?;
    let tree = |record: &str| record.strip_prefix("1\0").map(str::to_owned);
    Ok(output.split_terminator("\0\0").map(tree).collect())
}
