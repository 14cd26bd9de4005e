//! Files that several changes edit, with so few kinds of line that the choice of diff decides the merge.

use std::fs;

use fastrand::Rng;
use landgate_common::git::{MergeTree, Scratch, ScratchMode, UserRepo, Versions};
use landgate_common::model::Method;

use super::{assert_exact, local};
use crate::support::histories::seeds;

type Lines = Vec<&'static str>;

/// Some of them look like the syntax of a patch, and some sway git's heuristic for indentation.
const KINDS: [&str; 10] = [
    "a\n",
    "\n",
    "    b\n",
    "a\r\n",
    "}\n",
    "-- a/0\n",
    "++ b/0\n",
    "@@ -1 +1 @@\n",
    "\\ No newline at end of file\n",
    "diff --git a/0 b/0\n",
];

fn lines(random: &mut Rng, kinds: usize, count: usize) -> Lines {
    (0..count).map(|_| KINDS[random.usize(..kinds)]).collect()
}

/// Makes up to `edits` small edits within the first `reach` lines.
fn edited(random: &mut Rng, old: &Lines, kinds: usize, edits: usize, reach: usize) -> Lines {
    let mut new = old.clone();
    for _ in 0..random.usize(1..=edits) {
        let start = random.usize(..=new.len().min(reach));
        let (end, count) = (new.len().min(start + random.usize(..3)), random.usize(..3));
        new.splice(start..end, lines(random, kinds, count));
    }
    new
}

#[test]
fn two_diffs_tell_what_a_merge_would() {
    let world = local("save");
    let user = UserRepo::discover(Some(&world.path("clone"))).unwrap();
    let scratch = &Scratch::open(&world.path("truth.git"), &user, ScratchMode::Reuse).unwrap();
    let merge_tree =
        MergeTree { scratch, honour_attributes: false, temporary: &world.root, submodules: None };
    for seed in seeds(3) {
        let random = &mut Rng::with_seed(seed);
        let (mut files, mut texts): (Vec<Versions>, _) = Default::default();
        for _ in 0..25 {
            let kinds = random.usize(2..=KINDS.len());
            // A long file has a common end to cut off, and more copies of a line than git will index.
            let count = [random.usize(..6), random.usize(..40), 700][random.usize(..3)];
            let base = lines(random, kinds, count);
            let mut versions = vec![base.clone()];
            for _ in 0..8 {
                // A version that starts from another shares hunks with it.
                let start = if random.bool() { 0 } else { random.usize(..versions.len()) };
                versions.push(edited(random, &versions[start], kinds, 3, 40));
            }
            let text = |lines: &Lines| match random.u8(..40) {
                0 => format!("\0{}", lines.concat()),
                1..5 => lines.concat().trim_end_matches('\n').to_owned(),
                _ => lines.concat(),
            };
            let versions: Vec<String> = versions.iter().map(text).collect();
            let ids = versions.iter().map(|text| scratch.write_blob(text.as_bytes()).unwrap());
            let ids = Vec::from_iter(ids);
            for (ours, theirs) in (0..9).flat_map(|ours| (0..=ours).map(move |it| (ours, it))) {
                files.push([0, ours, theirs].map(|at| ids[at]));
                Vec::push(&mut texts, [0, ours, theirs].map(|at| versions[at].clone()));
            }
        }
        let said = merge_tree.file_conflicts(&files, drop).unwrap();
        let merged = merge_tree.merge_files(&files).unwrap();
        for (at, text) in texts.iter().enumerate() {
            assert_eq!(said[at], merged[at].is_none(), "seed {seed}: {text:?}");
        }
        assert!(said.contains(&true) && said.contains(&false));
    }
}

/// Here git2 often guesses wrong, and changes that merge in pairs often conflict in a plan.
#[test]
fn a_plan_that_is_merged_file_by_file_gives_gits_tree_wherever_a_change_joins_it() {
    for seed in seeds(4) {
        let random = &mut Rng::with_seed(seed);
        let world = local("mkdir d; save");
        let commit = |random: &mut Rng, start: &str, files: &mut [Lines; 3]| {
            world.sh(start);
            let mut script = String::new();
            for (name, file) in ["f", "g", "d/h"].into_iter().zip(files) {
                if random.u8(..3) > 0 {
                    *file = edited(random, file, 3, 2, usize::MAX);
                }
                fs::write(world.path("clone").join(name), file.concat()).unwrap();
                script += &match random.u8(..12) {
                    0 => format!("chmod +x {name};"),
                    1 => format!("echo new >d/new{};", random.u32(..)),
                    _ => String::new(),
                };
            }
            world.sh(&format!(
                "{script} git add -A; git commit -q --allow-empty -m {}",
                random.u32(..)
            ));
        };
        let mut files = [40, 60, 90].map(|count| lines(random, 3, count));
        let branches: Vec<String> = (0..12).map(|number| format!("b{number}")).collect();
        for some in branches.chunks(4) {
            commit(random, "git checkout -q main", &mut files);
            for branch in some {
                commit(random, &format!("git checkout -q -b {branch} main"), &mut files.clone());
            }
        }
        let branches: Vec<&str> = branches.iter().map(String::as_str).collect();
        for some in [&branches[2..11], &branches[2..], &branches[1..], &branches[..]] {
            assert_exact(&world, some, Method::Merge, &format!("seed {seed}, {some:?}"));
        }
    }
}

#[test]
fn a_wrong_guess_never_reaches_the_plan() {
    // git2 merges the first pair to another text than git does, and finds the second in conflict.
    for [base, one, other] in [["abbb", "ababb", "abb"], ["bbc", "c", "cbb"]] {
        let script = format!(
            "put() {{ {{ echo $1 | fold -w1; text 1 9; }} >f; save; }}
             put {base}; on A; put {one}; on B; put {other}; on C; echo c >>f; save"
        );
        let report = assert_exact(&local(&script), &["A", "B", "C"], Method::Merge, &script);
        assert_eq!(report["plan"].as_array().unwrap().len(), 3);
    }
}
