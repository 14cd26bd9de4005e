//! A change's tests must fail without the rest of it.

use serde_json::json;

use crate::support::World;

fn world() -> World {
    let run = r#"test -z "$LANDGATE_CHANGED" || exit 125; for t in */*.sh; do sh $t || exit; done"#;
    World::with_policy(
        &format!("[suite.s]\nrun = '{run}'\nincremental = ['*']"),
        "mkdir tests; echo true >tests/a.sh",
    )
}

#[test]
fn tests_must_fail_without_the_change_and_pass_with_it() {
    let world = world();
    world.pull(2, "touch fix; echo 'test -e fix' >tests/b.sh");
    world.pull(3, "touch fix; echo true >tests/b.sh");
    world.pull(4, "touch fix; echo false >tests/b.sh");
    world.pull(5, "touch fix; echo 'test -e fix || exit 125' >tests/b.sh");
    assert_eq!(
        world.json("control 2").exits(0).report()["control"][0]["files"],
        json!(["tests/b.sh"])
    );
    let text = world.landgate("control 3").run().exits(1).stdout;
    assert!(text.starts_with("the tests of #3 pass without the change"), "{text}");
    assert!(text.contains("checks 2 run"), "{text}");
    world.json("control 4").refuses("fail with the change too");
    world.json("control 5").refuses("gave no verdict on the tests of #5 alone");
}

#[test]
fn the_flag_says_which_files_are_tests() {
    let world = world();
    world.pull(2, "touch fix; mkdir checks; echo 'test -e fix' >checks/b.sh; rm tests/a.sh");
    world.json("control 2").refuses("changes no test file");
    world.json("control 2 --tests checks").exits(0);
    world.json("control 1,2").refuses("takes one change");
    world.advance("echo other >one");
    world.json("control 1").exits(3);
}

#[test]
fn without_junit_a_red_base_is_no_evidence() {
    let world = world();
    world.advance("echo 'test -e fix' >tests/a.sh");
    world.pull(2, "touch fix; echo true >tests/b.sh");
    world.json("control 2").refuses("fails on the base as well");
}

#[test]
fn nor_is_a_failure_beside_an_unmeasured_base_or_outside_the_tests_as_there() {
    let passing = "echo '<testsuite><testcase name=\"a\"/></testsuite>' >j.xml";
    for (keys, start, cause) in [
        ("", "test -d tests || exit 125", "gave no verdict on the base"),
        ("junit = 'j.xml'", passing, "fails on the base as well"),
    ] {
        let policy = format!("[suite.s]\n{keys}\nrun = '''{start}; test -e fix'''");
        let world = World::with_policy(&policy, "");
        world.pull(2, "touch fix; mkdir tests; echo true >tests/b.sh");
        world.json("control 2").refuses(cause);
    }
}
