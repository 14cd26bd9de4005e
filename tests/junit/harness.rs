//! One signature with many victims, and retries.

use serde_json::{Value, json};

use super::suite;
use crate::support::World;

#[test]
fn unrelated_tests_with_one_message_point_at_the_harness_unless_the_base_is_green() {
    let world = suite("", "");
    world.pull(2, "for n in 1 2 3; do echo \"no socket /run/$n/db after ${n}ms\" >t/a$n; done");
    world.pull(3, "for n in 1 2 3; do echo \"assert $n == 0\" >t/a$n; done");
    let shared = json!([{
        "signature": "no socket <path> after <n>",
        "tests": ["a1::it", "a2::it", "a3::it"],
        "earlier": [],
    }]);
    for command in ["check 2", "plan-suite 2", "queue 2"] {
        assert!(!world.landgate(command).run().exits(1).stdout.contains("harness"), "{command}");
    }
    world.advance("echo old news >t/old");
    assert_eq!(world.json("plan-suite 2").exits(1).check(0, "tests")["harness"], shared);
    assert!(world.landgate("plan-suite 2").run().stdout.contains("harness is the likely cause"));
    let tests = world.json("plan-suite 3").exits(1).check(0, "tests");
    assert_eq!((&tests["new"], &tests["harness"]), (&shared[0]["tests"], &Value::Null));
}

#[test]
fn so_does_one_message_that_moves_between_runs() {
    let world = suite("setup = 'test ! -e one || echo port $$ is taken >t/$(cat ~/victim)'", "");
    let harness = |victim: &str| {
        world.sh(&format!("echo {victim} >~/victim"));
        world.json("plan-suite 1 --rerun").exits(1).check(0, "tests")["harness"].clone()
    };
    assert_eq!([harness("a"), harness("a")], [Value::Null, Value::Null]);
    assert_eq!(harness("b")[0]["earlier"], json!(["a::it"]));
}

#[test]
fn a_pass_on_a_retry_is_flaky_and_starts_from_a_clean_checkout() {
    let run = "test ! -e litter; touch litter; echo >>~/runs; test $(wc -l <~/runs) -gt 1";
    World::with_guard(run, "", "").json("tree-health 1").exits(1);

    let world = World::with_guard(run, "retries = 3", "");
    for _ in ["measured", "reused"] {
        assert_eq!(world.json("tree-health 1").exits(0).check(0, "flaky"), true);
    }
    assert_eq!(world.told("runs").len(), 2);
}

#[test]
fn retries_end_and_only_a_failure_gets_them() {
    for (code, exit, runs) in [(1, 1, 3), (125, 2, 1)] {
        let run = format!("test -e one || exit 0; echo >>~/runs; exit {code}");
        let world = World::with_guard(&run, "retries = 2", "");
        assert_eq!(world.json("tree-health 1").exits(exit).check(0, "flaky"), Value::Null);
        assert_eq!(world.told("runs").len(), runs);
    }
}
