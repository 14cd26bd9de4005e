//! A change that contains a landed head, or an earlier step, lands only its own commits.

use landgate_common::Observer;
use landgate_common::engine::{Merger, Resolutions};
use landgate_common::events::Event;
use landgate_common::git::{MergeTree, Scratch, ScratchMode, UserRepo};
use landgate_common::model::Method;
use landgate_common::store::State;
use landgate_test_forges::{NewPull, TestForge};
use serde_json::json;

use super::admission::on_each_forge;
use super::{landed_files, remote, world};
use crate::support::World;

/// These methods land copies, so git does not see that a head has landed.
const COPYING: [&str; 2] = ["squash", "rebase"];

/// Ada's #1 writes a line and adds `tmp.txt`. Bob's #2, on top, rewrites the line and deletes the file.
fn stack() -> World {
    let world = world();
    world.pull(
        1,
        "export GIT_AUTHOR_NAME=Ada; echo draft >shared; save draft; echo 1 >shared; touch tmp.txt",
    );
    world.pull_from("pr1", 2, "export GIT_AUTHOR_NAME=Bob; echo 2 >shared; rm tmp.txt");
    world.advance("touch newer");
    world
}

fn land(world: &World, changes: &str, method: &str) {
    let ran = world.json(&format!("queue {changes} --land --method {method}")).exits(0);
    assert_eq!(ran.each("state"), json!(vec!["landed"; changes.split(' ').count()]), "{method}");
}

/// Commits what `script` does on top of the remote's `main`, as the queue has left it.
fn on_main(world: &World, script: &str) {
    world.advance(&format!("git pull -q --ff-only origin main\n{script}"));
}

#[test]
fn a_child_lands_its_own_commits_in_one_run_or_in_two() {
    for (method, runs) in COPYING.iter().flat_map(|it| [(it, &["2 1"][..]), (it, &["1", "2"])]) {
        let world = stack();
        runs.iter().for_each(|changes| land(&world, changes, method));
        assert_eq!(landed_files(&world), "newer", "{method} {runs:?}");
        assert_eq!(remote(&world, "show main:shared"), "2");
        let (head, number) = (world.author("git rev-parse pr2"), *method == "squash");
        let number = if number { " (#2)" } else { "" };
        assert_eq!(
            remote(&world, "log -1 --format='%an%n%B' main"),
            format!("Bob\nchange 2{number}\n\nLandgate-Change: #2\nLandgate-Head: {head}")
        );
        assert_eq!(remote(&world, "log -1 --format=%an main~"), "Ada");
    }
}

#[test]
fn a_child_that_only_undoes_its_parent_is_not_empty() {
    for method in COPYING {
        let world = world();
        world.pull(1, "touch tmp.txt");
        world.pull_from("pr1", 2, "rm tmp.txt");
        world.advance("touch newer");
        land(&world, "1 2", method);
        assert_eq!(landed_files(&world), "newer", "{method}");
    }
}

#[test]
fn a_stack_lands_one_step_at_a_time_and_from_a_report() {
    let world = stack();
    on_main(&world, "printf '[queue]\\nbatch = 1\\n' >>landgate.toml");
    let preview = world.json("queue 1 2 --method squash").exits(0);
    land(&world, "1 2", "squash");
    assert_eq!(preview.report()["tree"], remote(&world, "rev-parse main:"));

    let world = stack();
    let report = world.json("queue 1 2 --method squash").exits(0).stdout;
    std::fs::write(world.path("report.json"), report).unwrap();
    world.json("verify ../report.json --method squash").exits(0);
    world.json("queue 1 2 --land --method squash --report ../report.json").exits(0);
    assert_eq!(remote(&world, "show main:shared"), "2");
}

#[test]
fn the_queue_orders_a_stack_as_it_will_land() {
    let world = stack();
    world.pull(3, "echo 3 >shared");
    let ran = world.json("queue 3 1 2 --method squash").exits(3);
    assert_eq!(ran.report()["plan"], json!(["1", "2"]));
}

#[test]
fn the_gates_count_a_landed_head_as_merged_but_not_an_earlier_step() {
    for method in ["merge", "squash", "rebase"] {
        let world = stack();
        world.pull(3, "touch three");
        world.json("sequence 1 2 --method squash").exits(3);
        assert_eq!(world.json("order 1 2 --method squash").report()["plan"], json!(["1"]));

        land(&world, "1", "squash");
        let tree = world.author(
            "git fetch -q origin; git rebase -q --onto origin/main pr1 pr2^0; git rev-parse HEAD:",
        );
        for command in ["order", "order", "tree-health", "sequence", "landing-diff"] {
            let ran = world.json(&format!("{command} 2 --method {method}")).exits(0);
            assert_eq!(ran.each("tree"), json!([tree]), "{command} {method}");
        }
        let [order, sequence] = ["order", "sequence"]
            .map(|it| world.json(&format!("{it} 3 2 --method {method}")).exits(0).report());
        assert_eq!((&order["plan"], &order["tree"]), (&json!(["3", "2"]), &sequence["tree"]));
    }
}

#[test]
fn two_children_of_a_landed_head_conflict_only_by_their_own_commits() {
    let world = stack();
    world.pull_from("pr1", 3, "touch three");
    world.pull_from("pr1", 4, "echo 4 >shared");
    land(&world, "1", "squash");
    for method in ["merge", "squash", "rebase"] {
        let order = world.json(&format!("order 2 3 4 --method {method}"));
        let in_shared = |id| json!([{ "id": id, "paths": ["shared"] }]);
        assert_eq!(order.each("dirties"), json!([in_shared("4"), [], in_shared("2")]), "{method}");
        let sequence = world.json(&format!("sequence 2 3 --method {method}")).exits(0);
        assert_eq!(order.report()["tree"], sequence.report()["tree"], "{method}");
    }
}

#[test]
fn a_veto_of_one_child_does_not_hold_back_another_once_their_parent_has_landed() {
    let (hosted, bot) = on_each_forge("[merge]\nmethod = 'squash'").remove(0);
    hosted.open(NewPull::default(), "touch one; save; touch 1");
    for file in ["two", "three"] {
        hosted.open(NewPull::default(), &format!("git reset -q --hard pr1; touch {file}"));
    }
    hosted.forge.request_changes(2, &bot);
    for number in [1, 3] {
        hosted.by(&bot, &format!("queue {number} --land")).run().exits(0);
    }
    assert_eq!(landed_files(&hosted), "1 one three");
}

#[test]
fn of_a_branch_that_goes_on_after_its_landing_only_the_new_commits_land() {
    for method in COPYING {
        let world = stack();
        land(&world, "1", method);
        // The last of these has the patch of a commit that has landed.
        let again = "echo draft >shared; rm tmp.txt; save back; echo 1 >shared; touch tmp.txt";
        world.pull_from("pr1", 1, &format!("touch more; save more; {again}"));
        land(&world, "1", method);
        assert_eq!(landed_files(&world), "more newer tmp.txt", "{method}");

        // The author now merges the base, in which somebody has edited the same line.
        on_main(&world, "echo theirs >shared");
        world.pull_from("pr1", 1, "git merge -q -X theirs main -m sync; echo last >shared");
        land(&world, "1", method);
        assert_eq!(remote(&world, "show main:shared"), "last");
        assert_eq!(remote(&world, "log --format=%B main | grep -c '^draft'"), "1", "{method}");
    }
}

#[test]
fn a_push_after_a_revert_lands_all_of_a_squash_again_but_a_child_does_not() {
    for revert in ["git revert --no-edit HEAD", "git rm -q one"] {
        let world = world();
        world.pull(1, "touch one");
        world.pull_from("pr1", 2, "touch two");
        land(&world, "1", "squash");
        on_main(&world, revert);
        let tree_of = |change: &str| {
            let order = world.json(&format!("order {change} --method squash"));
            let tree = &order.each("tree")[0];
            assert_eq!(&order.report()["tree"], tree);
            let diff = world.json(&format!("landing-diff {change} --method squash"));
            assert_eq!(&diff.each("tree")[0], tree);
            tree.clone()
        };
        assert_eq!(tree_of("1"), remote(&world, "rev-parse main:"));
        // The same commit is a child under one name, and a push to #1 under the other.
        let as_child = tree_of("2");
        world.author("git push -qf origin pr2:refs/pull/1/head");
        assert_ne!(tree_of("1"), as_child);

        world.pull_from("pr1", 1, "touch mended");
        land(&world, "2", "squash");
        assert_eq!(landed_files(&world), "two");
        land(&world, "1", "squash");
        assert_eq!(landed_files(&world), "mended one two");
    }
}

#[test]
fn a_revert_is_still_seen_when_its_lines_have_been_edited_since() {
    for (first, code) in [("git revert --no-edit HEAD", 3), ("true", 0)] {
        let world = world();
        world.pull(1, "echo 1 >shared");
        land(&world, "1", "squash");
        on_main(&world, &format!("{first}; echo other >shared"));
        world.pull_from("pr1", 1, "touch mended");
        world.json("queue 1 --method squash").exits(code);
    }
}

#[test]
fn a_line_that_the_first_release_wrote_outside_a_trailer_block_counts() {
    let world = stack();
    world.author(
        r#"git checkout -q main; git merge -q --squash pr1
           save "$(printf 'one (#1)\n\nfix(core): two\nLandgate-Change: #1\nLandgate-Head: %s' $(git rev-parse pr1))"
           test -z "$(git log -1 --format='%(trailers)')"
           save "$(printf 'A note\n\nLandgate-Head: %s\n\nis what it would say' $(git rev-parse pr2))"
           git push -q origin main"#,
    );
    let ran = world.json("queue 1 2 --land --method squash").exits(0);
    assert_eq!(ran.each("state"), json!(["landed-earlier", "landed"]));
    assert_eq!(landed_files(&world), "newer");
}

#[test]
fn the_base_is_searched_for_trailers_once_for_all_changes() {
    let world = world();
    (1..=5).for_each(|number| _ = world.pull(number, &format!("touch file{number}")));
    world.advance("touch newer");
    world.intercept("rev-list", r#"echo "$*" >>$ROOT/calls; exec git "$@""#);
    for command in ["order", "tree-health", "sequence", "queue"] {
        let calls = |changes: &str| {
            world.sh_in(".", "rm -rf state");
            world.json(&format!("{command} {changes} --method squash")).exits(0);
            world.sh_in(".", "grep -c -e --grep -e --parents calls; rm calls")
        };
        assert_eq!(calls("1 2 3 4 5"), calls("1"), "{command}");
    }
}

struct Unwatched;

impl Observer for Unwatched {
    fn on(&self, _: Event<'_>) {}
}

#[test]
fn a_rebase_loses_the_edits_in_a_merge_commit() {
    let world = world();
    world.sh(
        "on() { git checkout -q -b $1 start; touch $1; save $1; }; git branch start
         on side; on other; git checkout -q main; echo 1 >shared; save
         on plain; git merge -q main -m sync
         on edits; git merge -q --no-commit main; touch slipped; save sync
         git checkout -q -b octopus main
         git merge -q --no-commit side other; touch slipped; save sync
         git checkout -q main; touch slipped; save; git branch -m main later; git branch main later~",
    );
    let user = UserRepo::discover(Some(&world.path("clone"))).unwrap();
    let scratch = &Scratch::open(&world.path("own.git"), &user, ScratchMode::Reuse).unwrap();
    let merge_tree =
        MergeTree { scratch, honour_attributes: true, temporary: &world.root, submodules: None };
    let commit = |name: &str| user.resolve(&[name]).unwrap()[0].unwrap();
    for (method, base, head, lost) in [
        (Method::Rebase, "main", "edits", &["slipped"][..]),
        (Method::Rebase, "main", "octopus", &["slipped"]),
        (Method::Rebase, "main", "plain", &[]),
        (Method::Rebase, "later", "edits", &[]),
        (Method::Squash, "main", "edits", &[]),
    ] {
        let resolutions = &Resolutions::new(State::at(world.path("no-state")));
        let merger = Merger::new(merge_tree, method, resolutions, &Unwatched);
        let found = merger.lost_by_rebase(scratch.tip(commit(base)).unwrap(), commit(head));
        let paths = found.unwrap().map(|conflict| conflict.paths).unwrap_or_default();
        assert_eq!(paths, lost, "{method} {base} {head}");
    }
}
