//! A landing tree that newly has two paths which differ only in case gets a note.

use crate::queue::{give_identity, project};
use crate::support::World;

const PLANS: [&str; 5] = ["order", "order", "sequence", "plan-suite", "queue"];
const ALONE: [&str; 2] = ["tree-health", "landing-diff"];

/// The base has had `old/x` and `old/X` from the start.
fn world() -> World {
    let world = World::new(&format!("{}\nmkdir docs old; touch docs/a old/x old/X", project("")));
    give_identity(&world);
    world
}

/// The paths that each note names.
#[track_caller]
fn noted(world: &World, arguments: &str) -> Vec<String> {
    let report = world.json(arguments).exits(0).report();
    let pair = regex::Regex::new("both `(.*)` and `(.*)`, which macOS").unwrap();
    let notes = report["notes"].as_array().unwrap().iter();
    let found = notes.filter_map(|note| pair.captures(note.as_str()?));
    let mut pairs = Vec::from_iter(found.map(|found| format!("{} {}", &found[1], &found[2])));
    pairs.sort();
    pairs
}

#[test]
fn two_changes_add_them() {
    for method in ["merge", "squash", "rebase"] {
        let world = world();
        world.pull(1, "mkdir src; touch docs/setup.md src/one é");
        world.pull(2, "mkdir Src; touch docs/SETUP.md Src/two É old/y");
        for command in ALONE {
            assert_eq!(noted(&world, &format!("{command} 1 2 --method {method}")), [""; 0]);
        }
        for command in PLANS.into_iter().chain(["queue --land"]) {
            assert_eq!(
                noted(&world, &format!("{command} 1 2 --method {method}")),
                ["Src src", "docs/SETUP.md docs/setup.md", "É é"],
                "{command} {method}"
            );
        }
    }
}

#[test]
fn a_change_and_the_base_add_them() {
    let world = world();
    world.pull(1, "mkdir -p new/deep; touch docs/SETUP.md Docs new/deep/{b,B}");
    world.advance("touch docs/setup.md");
    for method in ["merge", "squash", "rebase"] {
        for command in PLANS.into_iter().chain(ALONE) {
            assert_eq!(
                noted(&world, &format!("{command} 1 --method {method}")),
                ["Docs docs", "docs/SETUP.md docs/setup.md", "new/deep/B new/deep/b"],
                "{command} {method}"
            );
        }
    }
}

#[test]
fn order_names_them_for_a_change_that_its_plan_leaves_out() {
    let world = world();
    world.pull(1, "echo 1 >shared");
    world.pull(2, "echo 2 >shared; touch docs/A");
    assert_eq!(world.json("order 1 2").report()["plan"], serde_json::json!(["1"]));
    assert_eq!(noted(&world, "order 1 2"), ["docs/A docs/a"]);
}

#[test]
fn a_rename_to_another_case_gets_no_note_and_thousands_of_pairs_get_ten() {
    let world = world();
    world.pull(1, "git mv docs Docs; echo edited >old/x");
    world.pull(2, "touch {n,N}{1..1000}");
    for command in PLANS.into_iter().chain(ALONE) {
        assert_eq!(noted(&world, &format!("{command} 1")), [""; 0], "{command}");
    }
    assert_eq!(noted(&world, "order 2").len(), 10);
}
