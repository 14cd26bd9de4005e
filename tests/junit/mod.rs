//! Blame by test.

mod files;
mod harness;
mod quarantine;

use serde_json::{Value, json};

use crate::support::World;

/// A runner: each file in `t/` is a test. It fails, with the file's text, unless that is empty.
pub const RUNNER: &str = r#"
code=0; mkdir -p out
{ echo '<testsuite name="s">'
  for test in t/*; do
    printf '<testcase classname="%s" name="it">' "${test#t/}"
    if [ -s "$test" ]; then code=1; echo "<failure>$(cat "$test")</failure>"; fi
    echo '</testcase>'
  done
  echo '</testsuite>'; } >out/junit.xml
test ! -e crash || { rm out/junit.xml; exit 3; }
exit $code"#;

fn suite(rest: &str, script: &str) -> World {
    let policy = format!("[suite.s]\nrun = '''{RUNNER}'''\njunit = 'out/junit.xml'\n{rest}");
    World::with_policy(&policy, &format!("mkdir t; touch t/fine\n{script}"))
}

fn owners(tests: &Value) -> Value {
    json!([tests["total"], tests["new"], tests["inherited"]])
}

#[test]
fn on_a_red_base_each_failure_is_put_down_to_its_owner() {
    let world = suite("", "echo old news >t/old");
    world.pull(2, "echo fresh damage >t/young");
    for cached in [false, false, true] {
        let ran = world.json("plan-suite 2").exits(1);
        assert_eq!(owners(&ran.check(0, "tests")), json!([3, ["young::it"], ["old::it"]]));
        assert_eq!(
            [ran.check(0, "inherited"), ran.check(0, "cached")],
            [Value::Null, cached.into()]
        );
    }
    let text = world.landgate("plan-suite 2").run().stdout;
    assert!(text.starts_with("the plan of 1 change fails\n"), "{text}");
    assert!(
        text.contains("new: young::it\n      | fresh damage\n      inherited: old::it"),
        "{text}"
    );
    assert!(text.contains("rerun  landgate plan-suite 2 --keep "), "{text}");

    let innocent = world.json("plan-suite 1").exits(1);
    assert_eq!(owners(&innocent.check(0, "tests")), json!([2, [], ["old::it"]]));
    assert_eq!(innocent.check(0, "inherited"), true);

    let steps = world.json("plan-suite 2 1 --steps").exits(1);
    assert_eq!(owners(&steps.check(1, "tests")), json!([3, [], ["old::it", "young::it"]]));
}

#[test]
fn a_crash_is_not_excused_by_the_bases_failing_test() {
    let world = suite("", "echo old >t/old");
    world.pull(2, "touch crash");
    let ran = world.json("plan-suite 2").exits(1);
    assert_eq!(ran.check(0, "inherited"), Value::Null);
    assert!(ran.check(0, "reason").as_str().unwrap().contains("wrote no JUnit file"));
}

#[test]
fn the_rerun_line_brings_the_failure_back_in_the_kept_checkout() {
    let world = suite("setup = 'echo $WHERE >where'\n[env]\nset = { WHERE = '{tree}/x' }", "");
    world.pull(2, "echo broken >t/young");
    let text = world.landgate("plan-suite 2 --keep $ROOT/kept").run().exits(1).stdout;
    let rerun = text.split_once("\nrerun  ").unwrap().1.lines().next().unwrap();
    let said = world.sh(&format!("({rerun}) || cat $ROOT/kept/where $ROOT/kept/out/junit.xml"));
    assert!(said.contains("/kept/x\n") && said.contains("<failure>broken"), "{said}");
}

#[test]
fn a_secret_is_masked_though_xml_has_escaped_it() {
    let world = suite("[env]\nsecret = ['KEY']", "");
    world.pull(2, "echo 'bad key hunter&amp;two' >t/young");
    let ran = world.landgate("--json plan-suite 2").env("KEY", "hunter&two").run().exits(1);
    assert_eq!(ran.check(0, "tests")["failures"][0]["lines"], json!(["bad key ***"]));
    world.sh_in("state", "grep -rqF --include='*.json' 'bad key ***' .");
    assert_eq!(world.sh_in("state", "grep -rl --include='*.json' hunter . || true"), "");
}

#[test]
fn control_names_the_new_tests_that_prove_nothing() {
    let world =
        suite("tests = ['t']\nsetup = 'test ! -e fix || test ! -e t/real || : >t/real'", "");
    world.pull(2, "touch fix t/idle; echo unfixed >t/real");
    let control = &world.json("control 2").exits(0).report()["control"][0];
    assert_eq!(control["prove_nothing"], json!(["idle::it"]));
    assert_eq!(control["check"]["tests"]["new"], json!(["real::it"]));
    let text = world.landgate("control 2").run().stdout;
    assert!(text.contains("proves nothing: idle::it"), "{text}");

    // The base's own failure is no evidence for a new test.
    world.advance("echo unfixed >t/real");
    world.pull(3, "touch fix t/idle");
    world.json("control 3").exits(1);
}

#[test]
fn a_failure_does_not_excuse_its_namesakes() {
    let failing = |suite: &str| {
        format!(
            "<testsuite name='{suite}'><testcase name='works'><failure/></testcase></testsuite>"
        )
    };
    let file = |suites: &[&str]| {
        let suites: String = suites.iter().map(|suite| failing(suite)).collect();
        format!("echo \"<testsuites>{suites}</testsuites>\" >results")
    };
    let world = World::with_guard("cp results j.xml", "junit = 'j.xml'", &file(&["door"]));
    world.pull(2, &file(&["till"]));
    world.pull(3, &file(&["door", "door"]));
    let ran = world.json("tree-health 2 3").exits(1);
    assert_eq!(owners(&ran.check(0, "tests")), json!([1, ["::works"], []]));
    assert_eq!(
        owners(&ran.check(1, "tests")),
        json!([2, ["door > ::works (2 of 2)"], ["door > ::works (1 of 2)"]])
    );
}

#[test]
fn tests_that_vanish_are_new_damage_on_a_red_base() {
    let world = suite("", "echo old >t/old; touch t/loads");
    world.pull(2, "rm t/loads");
    let ran = world.json("plan-suite 2").exits(1);
    assert_eq!(owners(&ran.check(0, "tests")), json!([2, [], ["old::it"]]));
    assert_eq!(ran.check(0, "tests")["vanished"], json!(["loads::it"]));
    assert_eq!(ran.check(0, "inherited"), Value::Null);
    let text = world.landgate("plan-suite 2").run().stdout;
    assert!(text.starts_with("the plan of 1 change fails\n"), "{text}");
    assert!(text.contains("vanished: loads::it"), "{text}");
}

#[test]
fn a_vanished_namesake_or_a_test_that_was_not_run_is_new_damage_too() {
    let file = |cases: &str| {
        format!(
            "echo \"<testsuite><testcase name='old'><failure/></testcase>{cases}</testsuite>\" >results"
        )
    };
    let (twin, not_run) = ("<testcase name='twin'/>", "<testcase name='twin' status='notrun'/>");
    let world =
        World::with_guard("cp results j.xml; false", "junit = 'j.xml'", &file(&twin.repeat(2)));
    world.pull(2, &file(twin));
    world.pull(3, &file(&not_run.repeat(2)));
    let ran = world.json("tree-health 1 2 3").exits(1);
    assert_eq!([0, 1, 2].map(|it| ran.check(it, "inherited") == true), [true, false, false]);
}

#[test]
fn a_crash_is_not_excused_by_a_base_that_fails_after_its_tests() {
    let results = "echo \"<testsuite><testcase name='it'/></testsuite>\" >results";
    let world = World::with_guard("cp results j.xml; false", "junit = 'j.xml'", results);
    world.pull(2, "rm results");
    let ran = world.json("tree-health 1 2").exits(1);
    assert_eq!([0, 1].map(|it| ran.check(it, "inherited") == true), [true, false]);
}

#[test]
fn a_step_that_mends_the_build_is_not_blamed_for_what_the_broken_build_hid() {
    let world = suite("", "echo red >t/old");
    world.pull(2, "touch crash");
    world.pull_from("pr2", 3, "rm crash");
    let ran = world.json("plan-suite 2 3 --steps").exits(1);
    assert_eq!(owners(&ran.check(1, "tests")), json!([2, [], ["old::it"]]));
    assert_eq!(ran.check(1, "inherited"), true);

    world.pull(4, "touch crash; echo red >t/young");
    world.pull_from("pr4", 5, "rm crash");
    let ran = world.json("plan-suite 1 4 5 --steps").exits(1);
    assert_eq!(owners(&ran.check(2, "tests")), json!([3, ["young::it"], ["old::it"]]));
    assert_eq!(ran.each("suspects"), json!([null, null, ["4"]]));
}

/// pytest reports a file that it cannot import as one failing test, in place of those in it.
#[test]
fn a_step_that_mends_an_import_is_not_blamed_for_the_tests_that_it_hid() {
    let world = suite("", "echo red >t/old");
    world.pull(2, "rm t/old; echo no such module >t/collection");
    world.pull_from("pr2", 3, "rm t/collection; echo red >t/old");
    let ran = world.json("plan-suite 2 3 --steps").exits(1);
    assert_eq!(owners(&ran.check(1, "tests")), json!([2, [], ["old::it"]]));
    assert_eq!([0, 1].map(|it| ran.check(it, "inherited") == true), [false, true]);
}
