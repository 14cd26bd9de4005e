//! How changes are named, and which are taken when none is.

use landgate_test_forges::{NewPull, TestForge};
use serde_json::json;

use crate::support::{Hosted, World};

fn two_pulls() -> (World, [String; 2]) {
    let world = World::new("echo 1 >a");
    let heads = [world.pull(12, "echo 1 >b"), world.pull(13, "echo 1 >c")];
    (world, heads)
}

#[test]
fn every_spelling_of_a_pull_request_names_its_head() {
    let (world, heads) = two_pulls();
    let pinned = format!("12@{:.7} 13", heads[0]);
    for names in [
        "12 13",
        "'#12' !13",
        "12,13",
        "12 13,12 '#13'",
        "https://forge.test/o/r/pull/12 13",
        &pinned,
    ] {
        let ran = world.json(&format!("order {names}")).exits(0);
        assert_eq!([ran.each("id"), ran.each("head")], [json!(["12", "13"]), json!(heads)]);
    }
}

#[test]
fn standard_input_may_be_saved_as_on_windows() {
    let (world, _) = two_pulls();
    let ran = world.landgate("order - --json").input("\u{feff}13\r\n\r\n#12\r\n").run().exits(0);
    assert_eq!(ran.each("id"), json!(["13", "12"]));
    world.landgate("order -").input("\r\n").run().refuses("the list of changes is empty");
}

#[test]
fn a_url_must_be_of_the_remotes_repository() {
    let (world, _) = two_pulls();
    world.sh("git remote set-url origin git@forge.test:o/r.git
         git config url.$ROOT/remote.git.insteadOf git@forge.test:o/r.git");
    world.json("order https://forge.test/O/r/pull/12/files").exits(0);
    world.landgate("order https://forge.test/o/other/pull/12").run().refuses("belongs to");
}

#[test]
fn a_merge_request_is_found_and_a_merge_ref_never_is() {
    let (world, heads) = two_pulls();
    world.author(
        "git push -q origin pr13:refs/merge-requests/7/head pr13:refs/pull/12/merge pr13:refs/pull/8/merge",
    );
    assert_eq!(world.json("order 12 !7").exits(0).each("head"), json!(heads));
    world.landgate("order 8").run().refuses("no pull request #8");
}

#[test]
fn a_force_push_between_runs_gives_the_new_head() {
    let (world, [old, _]) = two_pulls();
    assert_eq!(world.json("order 12").each("head"), json!([old]));
    let new = world.pull(12, "echo 2 >b");
    assert_eq!(world.json("order 12").each("head"), json!([new]));
}

#[test]
fn a_pinned_head_is_waited_for() {
    let (world, [_, new]) = two_pulls();
    world.intercept(
        "ls-remote",
        &format!("git \"$@\"; git --git-dir $ROOT/remote.git update-ref refs/pull/12/head {new}"),
    );
    let ran = world.json(&format!("order 12@{new}")).exits(0);
    assert_eq!(ran.each("head"), json!([new]));
    assert!(ran.stderr.contains("looking again"));
}

#[test]
fn a_pinned_head_that_never_comes_is_given_up() {
    let (world, [_, other]) = two_pulls();
    world.landgate(&format!("order 12@{other}")).run().refuses("gave up after 3 tries");
}

#[test]
fn a_revision_keeps_its_id_and_a_tracking_name_is_read_now() {
    let (world, [old, new]) = two_pulls();
    world.author("git push -q origin pr12:refs/heads/topic");
    world.sh("git fetch -q; git checkout -q topic");
    world.author("git push -qf origin pr13:refs/heads/topic");
    let ran = world.json(&format!("order topic origin/topic HEAD {old}")).exits(0);
    assert_eq!(ran.each("id"), json!(["topic", "origin/topic", "HEAD", old]));
    assert_eq!(ran.each("head"), json!([old, new, old, old]));
}

#[test]
fn uncommitted_edits_are_not_measured_and_get_a_note() {
    let world = World::new("echo 1 >a");
    let tree = world.sh("git checkout -qb topic; echo 2 >a; save; git rev-parse HEAD:");
    assert_eq!(world.json("order topic").report()["notes"], json!([]));
    world.sh("echo 3 >a");
    let report = world.json("order topic").exits(0).report();
    assert_eq!(report["tree"], tree);
    assert!(report["notes"][0].as_str().unwrap().contains("uncommitted edits"));
}

#[test]
fn looking_for_uncommitted_edits_runs_no_filter() {
    let world =
        World::new("echo 1 >a; echo 1 >b; printf 'a filter=one\\nb filter=two\\n' >.gitattributes");
    world.sh("git checkout -qb topic; save; touch -d 2001-01-01T00:00:00 a b
         git config filter.one.clean 'touch .git/one; cat'
         git config filter.two.process 'touch .git/two'");
    let before = world.fingerprint("clone");
    world.json("order topic").exits(0);
    assert_eq!(world.fingerprint("clone"), before);
    world.sh("git status || true; rm .git/one");
}

#[test]
fn a_name_is_never_read_as_an_option() {
    let (world, _) = two_pulls();
    let option = "--upload-pack=x";
    world.landgate(&format!("order -- {option}")).run().refuses("is not the name of a change");
    world.landgate("order -").input(option).run().refuses("is not the name of a change");
    world.landgate(&format!("order 12 --base={option}")).run().refuses("is not the name of a base");
    world.landgate(&format!("order 12 --remote={option}")).run().refuses("no remote called");
}

#[test]
fn the_default_set_is_the_local_branches_outside_the_base() {
    let world = World::new("echo 1 >a");
    world.sh("git branch landed; git tag v1
         for name in topic 12 v1; do git checkout -qb $name main; echo 1 >$name; save; done");
    let ran = world.json("order").exits(0);
    assert_eq!(ran.each("id"), json!(["refs/heads/12", "topic", "refs/heads/v1"]));
    assert_eq!(world.json("order --branches").each("head"), ran.each("head"));
    assert_eq!(
        world.json("order refs/heads/12 topic refs/heads/v1").each("head"),
        ran.each("head")
    );
}

#[test]
fn each_gate_is_a_binary_too() {
    let (world, _) = two_pulls();
    for (gate, binary, check) in [
        ("order", env!("CARGO_BIN_EXE_landgate-order"), ""),
        ("sequence", env!("CARGO_BIN_EXE_landgate-sequence"), "-- test -f b"),
        ("tree-health", env!("CARGO_BIN_EXE_landgate-tree-health"), "-- test -f b"),
        ("landing-diff", env!("CARGO_BIN_EXE_landgate-landing-diff"), ""),
        ("plan-suite", env!("CARGO_BIN_EXE_landgate-plan-suite"), "-- test -f b"),
    ] {
        let ran = world.binary(binary, &format!("12 --json -C clone {check}")).in_folder(".");
        let ran = ran.run().exits(0);
        assert_eq!(ran.report()["command"], gate);
        assert_eq!(ran.each("tree"), json!([world.author("git rev-parse pr12:")]));
    }
}

#[test]
fn a_link_to_landgate_is_the_gate_that_it_is_named_after() {
    let (world, _) = two_pulls();
    for (name, arguments) in [("landgate-order", "12"), ("landgate-0.2.0", "order 12")] {
        world.sh(&format!("ln -s {} $ROOT/bin/{name}", env!("CARGO_BIN_EXE_landgate")));
        let ran = world.binary(name, &format!("{arguments} --json")).run().exits(0);
        assert_eq!(ran.report()["command"], "order");
    }
}

#[test]
fn a_branch_whose_name_reads_as_several_changes_is_known_by_its_commit() {
    let world = World::with_policy("", "");
    let head = world
        .sh("git checkout -qb 1,2; touch new; git add new; git commit -qm new; git rev-parse HEAD");
    assert_eq!(world.json("order").exits(0).each("id"), json!([head.trim()]));
}

#[test]
fn a_missing_ref_of_a_merge_request_may_have_been_deleted_by_gitlab() {
    for hosted in Hosted::on_each("touch a") {
        hosted.open(NewPull::default(), "touch one");
        let report = hosted.landgate("order 2 --json").run().exits(2).stdout;
        assert_eq!(report.contains("14 days"), hosted.forge.kind() == "gitlab", "{report}");
    }
}
