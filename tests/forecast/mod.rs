//! `order` skips merges and reuses answers. Each of its answers must equal the merged one.

mod clauses;
mod files;
mod incremental;
mod plans;
mod random;

use landgate_common::Observer;
use landgate_common::engine::{Merger, Resolutions};
use landgate_common::events::Event;
use landgate_common::git::{MergeJob, MergeTree, Scratch, ScratchMode, UserRepo};
use landgate_common::model::{CommitId, Method, Tip};
use landgate_common::store::State;
use serde_json::{Value, json};

use crate::support::World;

struct Unwatched;

impl Observer for Unwatched {
    fn on(&self, _: Event<'_>) {}
}

/// Holds `order` on local branches against merging every pair, and the plan, in full. Those merges
/// are the ones that other tests hold against `git merge` and `git rebase`. Gives the report.
#[track_caller]
fn assert_exact(world: &World, branches: &[&str], method: Method, context: &str) -> Value {
    let ran = world.json(&format!("order --method {method} {}", branches.join(" ")));
    let report = ran.report();
    assert_eq!(report["error"], Value::Null, "{context}");

    let user = UserRepo::discover(Some(&world.path("clone"))).unwrap();
    let scratch = &Scratch::open(&world.path("truth.git"), &user, ScratchMode::Reuse).unwrap();
    let merge_tree =
        MergeTree { scratch, honour_attributes: true, temporary: &world.root, submodules: None };
    let resolutions = &Resolutions::new(State::at(world.path("no-state")));
    let merger = Merger::new(merge_tree, method, resolutions, &Unwatched);
    let commit = |name: &str| -> CommitId { user.resolve(&[name]).unwrap()[0].unwrap() };
    let heads: Vec<CommitId> = user.resolve(branches).unwrap().into_iter().flatten().collect();
    let base = scratch.tip(commit("main")).unwrap();

    let alone: Vec<Option<Tip>> = merger
        .merge_each(&heads.iter().map(|&head| MergeJob::new(base, head)).collect::<Vec<_>>())
        .unwrap()
        .iter()
        .map(|landing| landing.tip())
        .collect();
    let trees: Vec<_> = alone.iter().map(|tip| tip.map(|tip| tip.tree)).collect();
    assert_eq!(ran.each("tree"), json!(trees), "{context}, {method}");

    let mergeable = || (0..heads.len()).filter(|&at| alone[at].is_some());
    let pairs: Vec<(usize, usize)> = mergeable()
        .flat_map(|first| mergeable().map(move |then| (first, then)))
        .filter(|(first, then)| first != then)
        .collect();
    let jobs: Vec<MergeJob> = pairs
        .iter()
        .map(|&(first, then)| MergeJob::new(alone[first].unwrap(), heads[then]))
        .collect();
    let mut dirties = vec![Vec::new(); heads.len()];
    for ((first, then), landing) in pairs.into_iter().zip(merger.merge_each(&jobs).unwrap()) {
        dirties[first].extend(
            landing
                .conflict()
                .map(|conflict| json!({ "id": branches[then], "paths": conflict.paths })),
        );
    }
    assert_eq!(ran.each("dirties"), json!(dirties), "{context}, {method}");

    let plan = report["plan"].as_array().unwrap();
    let head_of = |id: &Value| heads[branches.iter().position(|branch| id == branch).unwrap()];
    let landed = plan
        .iter()
        .try_fold(base, |tip, id| merger.merge_as_forge(tip, head_of(id)).unwrap().tip());
    let tree = landed.unwrap_or_else(|| panic!("the plan conflicts: {context}, {method}")).tree;
    assert_eq!(report["tree"], json!((!plan.is_empty()).then_some(tree)), "{context}, {method}");
    report
}

/// A repository with no remote. In `script`, `on NAME [START]` starts a branch or goes back to
/// `main`, and `text A B` prints those numbered lines.
fn local(script: &str) -> World {
    let world = World::empty();
    world.sh_in(
        ".",
        &format!(
            "git init -q --template= -b main clone; cd clone; n=0
             on() {{ git checkout -q -B $1 ${{2:-main}}; }}
             text() {{ seq -f 'this is line %g' $1 $2; }}
             save() {{ git add -A; git commit -q --allow-empty -m \"step $((n += 1))\"; }}
             {script}"
        ),
    );
    world
}
