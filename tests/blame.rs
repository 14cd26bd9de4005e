//! A failure is put down to the change that brings it, and to no other.

use serde_json::Value;

use crate::support::World;

#[test]
fn a_red_base_is_not_blamed_on_a_change() {
    let world = World::with_guard("test ! -e bug", "", "touch bug");
    let ran = world.json("tree-health 1").exits(1);
    assert_eq!(ran.report()["base"]["verdict"], "fail");
    assert_eq!(ran.check(0, "inherited"), true);
    let text = world.landgate("tree-health 1").run().stdout;
    assert!(text.contains("the base fails already") && !text.contains("#1 fails"), "{text}");
}

#[test]
fn the_base_is_judged_only_when_something_fails() {
    let world = World::with_guard("test ! -e bug", "", "");
    world.pull(2, "touch bug");
    assert_eq!(world.json("tree-health 1").exits(0).report()["base"]["verdict"], "skipped");
    let ran = world.json("tree-health 2").exits(1);
    assert_eq!(ran.report()["base"]["verdict"], "pass");
    assert_eq!(ran.check(0, "inherited"), Value::Null);
}

#[test]
fn an_unmeasured_base_leaves_a_failure_a_failure() {
    let world = World::with_guard("test -e one || exit 125; false", "", "");
    assert_eq!(world.json("tree-health 1").exits(1).report()["base"]["verdict"], "unmeasured");
}

#[test]
fn an_unmeasured_step_does_not_pass_the_bases_failure_to_the_next() {
    let world = World::with_guard("test ! -e one || test -e two || exit 125; false", "", "");
    world.pull(2, "touch two");
    assert_eq!(world.json("sequence 1 2").exits(2).check(1, "inherited"), true);
}

#[test]
fn a_step_that_breaks_what_an_earlier_one_mended_is_to_blame() {
    let world = World::with_guard("test -e one; test ! -e two", "", "");
    world.pull(2, "touch two");
    let ran = world.json("sequence 1 2").exits(1);
    assert_eq!([ran.check(1, "verdict"), ran.check(1, "inherited")], ["fail".into(), Value::Null]);
}
