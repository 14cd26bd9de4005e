//! A change does not choose its judge.

use crate::support::World;

fn world() -> World {
    World::with_guard(
        "sh ci/check.sh",
        "trusted = ['ci']",
        "mkdir ci; echo 'test ! -e bug' >ci/check.sh",
    )
}

#[test]
fn a_change_that_rewrites_the_policy_is_judged_by_the_bases() {
    let world = world();
    world.pull(2, r#"touch bug; printf '[guard.g]\nrun = "true"\n' >landgate.toml"#);
    // As in CI, where the change is what is checked out.
    world.sh("git fetch -q origin refs/pull/2/head; git checkout -q FETCH_HEAD");
    let ran = world.json("tree-health 2").exits(1);
    assert!(ran.report()["notes"].to_string().contains("edits landgate.toml"), "{}", ran.stdout);
}

#[test]
fn a_change_that_disarms_a_trusted_script_is_judged_by_the_bases() {
    let world = world();
    for disarm in [
        "echo true >ci/check.sh",
        "rm -r ci",
        "rm -r ci; mkdir mine; echo true >mine/check.sh; ln -s mine ci",
    ] {
        world.pull(2, &format!("touch bug; {disarm}"));
        let ran = world.json("tree-health 2").exits(1);
        assert_eq!(ran.check(0, "reason"), "exited 1 with the base's trusted files");
        assert!(ran.report()["notes"].to_string().contains("ci/check.sh"), "{}", ran.stdout);
    }
}

#[test]
fn a_file_added_to_a_trusted_folder_has_no_say() {
    let world = world();
    world.advance("echo 'test -e ci/skip || test ! -e bug' >ci/check.sh");
    world.pull(2, "touch bug ci/skip");
    world.json("tree-health 2").exits(1);
}

#[test]
fn an_edited_trusted_script_must_pass_too() {
    let world = world();
    world.pull(2, "echo false >>ci/check.sh");
    world.pull(3, "echo 'test ! -e other-bug' >>ci/check.sh");
    let ran = world.json("tree-health 2 3").exits(1);
    assert_eq!(ran.check(0, "reason"), "exited 1 with the edited trusted files");
    assert_eq!(ran.check(1, "verdict"), "pass");
}

#[test]
fn a_change_that_leaves_a_policy_that_does_not_load_fails() {
    let world = world();
    world.pull(2, "echo 'tiemout = 1' >>landgate.toml");
    let checks = world.json("tree-health 2").exits(1).each("checks")[0].clone();
    assert_eq!([&checks[0]["verdict"], &checks[1]["verdict"]], ["pass", "fail"]);
    assert!(
        checks[1]["reason"].to_string().contains("line 7: unknown field `tiemout`"),
        "{checks}"
    );
}

#[test]
fn the_work_trees_policy_rules_only_where_the_base_has_none_and_never_in_ci() {
    let world = World::new("touch a");
    world.pull(1, "touch one");
    world.sh(r#"printf '[guard.own]\nrun = "true"' >landgate.toml"#);
    let ran = world.json("tree-health 1").exits(0);
    assert_eq!(ran.check(0, "name"), "own");
    assert!(ran.report()["notes"].to_string().contains("your work tree"), "{}", ran.stdout);
    world.landgate("tree-health 1").env("CI", "true").run().refuses("because CI is set");

    world.advance(r#"printf '[guard.bases]\nrun = "true"' >landgate.toml"#);
    assert_eq!(world.json("tree-health 1").exits(0).check(0, "name"), "bases");
}
