//! `protect` and `protect_tests`, and the note on lost tests.

use serde_json::json;

use super::{give_identity, landed_files, project};
use crate::support::{Site, Team, World};

/// Each file in `t/` is a test. It is skipped if it says `skip`, and fails if a file of its name is in the root.
const RUNNER: &str = r#"
echo run >>$HOME/../runs; code=0
{ echo '<testsuite name="s">'
  for test in t/*; do
    name=${test#t/}; printf '<testcase classname="%s" name="%s">' "${name%-*}" "${name#*-}"
    if grep -q skip "$test"; then echo '<skipped/>'; elif [ -e "$name" ]; then code=1; echo '<failure/>'; fi
    echo '</testcase>'
  done
  echo '</testsuite>'; } >junit.xml
exit $code"#;

fn with_tests(queue: &str) -> World {
    let policy = format!("[suite.s]\nrun = '''{RUNNER}'''\njunit = 'junit.xml'\n[queue]\n{queue}");
    let world = World::with_policy(
        &policy,
        "mkdir t; touch t/cart-adds t/cart-sums t/till-opens t/door-shuts",
    );
    give_identity(&world);
    world
}

#[test]
fn a_test_that_is_deleted_or_skipped_is_named_and_a_renamed_one_is_not() {
    let world = with_tests("");
    world.pull(2, "touch cart-adds; rm t/cart-adds");
    world.pull(3, "touch till-opens; echo skip >t/till-opens");
    world.pull(4, "mv t/cart-sums t/cart-totals");
    for (number, lost) in
        [(2, json!(["cart::adds"])), (3, json!(["till::opens"])), (4, json!(null))]
    {
        for command in ["check", "queue --land"] {
            let ran = world.json(&format!("{command} {number}")).exits(0);
            assert_eq!(ran.each("lost_tests")[0], lost, "{command} {number}");
            let note = format!(
                "#{number} removes or skips 1 test: {}",
                lost[0].as_str().unwrap_or_default()
            );
            assert_eq!(
                ran.report()["notes"],
                if lost.is_null() { json!([]) } else { json!([note]) }
            );
        }
    }
    world.sh("git pull -q; git checkout -qb mine; git rm -q t/cart-totals; save");
    assert!(
        world
            .landgate("submit")
            .run()
            .exits(0)
            .stderr
            .contains("mine removes or skips 1 test: cart::totals")
    );
}

#[test]
fn with_protect_tests_only_the_change_that_loses_one_waits() {
    for command in ["queue", "queue --land"] {
        let world = with_tests("protect_tests = true");
        // In one batch, the new test of 2 could pass for a renaming of the one that 4 deletes.
        world.pull(2, "touch t/cart-empties");
        world.pull(3, "mv t/till-opens t/till-unlocks");
        world.pull(4, "touch cart-adds; rm t/cart-adds");
        world.pull(5, "touch five");
        let ran = world.json(&format!("{command} 1 2 3 4 5")).exits(0);
        let state = if command == "queue" { "lands" } else { "landed" };
        assert_eq!(ran.each("state"), json!([state, state, state, "waits", state]));
        assert_eq!(
            ran.each("reason")[3],
            "it needs a maintainer's consent to remove or skip cart::adds"
        );
    }
}

#[test]
fn consent_is_for_one_head_and_nobody_is_told_to_give_it_to_themselves() {
    let world = with_tests("protect_tests = true");
    world.sh("git checkout -qb mine; echo skip >t/cart-adds; save");
    let refused = world.landgate("submit").run().refuses("consent to remove or skip cart::adds");
    let queued = world.landgate("queue mine --allow mine").run().exits(0);
    assert!(!refused.stderr.contains("--allow") && queued.stdout.contains("can land"));
    world.sh("echo skip >t/cart-sums; save");
    world.landgate("submit").run().refuses("cart::sums");
    world.landgate("submit HEAD~").run().refuses("cart::adds");
    world.sh("git reset -q --hard HEAD~");
    world.landgate("submit").run().exits(0);
}

#[test]
fn deleting_the_test_is_no_repair_of_a_red_base() {
    let world = with_tests("protect_tests = true");
    world.advance("touch cart-adds");
    world.pull(2, "rm t/cart-adds");
    assert_eq!(world.json("queue 2 --land").each("state"), json!(["waits"]));
    world.pull(3, "rm cart-adds");
    assert_eq!(world.json("queue 3 --land").exits(0).each("state"), json!(["landed"]));
}

#[test]
fn a_new_test_does_not_stand_in_for_a_skipped_one() {
    let world = with_tests("protect_tests = true");
    world.pull(2, "touch cart-adds t/cart-empties; echo skip >t/cart-adds");
    assert_eq!(world.json("queue 2 --land").each("state"), json!(["waits"]));
}

#[test]
fn the_repair_of_a_base_that_does_not_build_keeps_the_tests_from_before() {
    let policy = format!(
        "[suite.s]\nrun = '''test ! -e broken || exit 1\n{RUNNER}'''\njunit = 'junit.xml'\n[queue]\nprotect_tests = true"
    );
    let world = World::with_policy(&policy, "mkdir t; touch t/cart-adds t/till-opens");
    give_identity(&world);
    world.advance("touch broken");
    world.pull(2, "rm broken t/cart-adds");
    assert_eq!(world.json("queue 2 --land").each("state"), json!(["waits"]));
    world.pull(3, "rm broken");
    assert_eq!(world.json("queue 3 --land").exits(0).each("state"), json!(["landed"]));
}

#[test]
fn a_policy_that_protects_anything_protects_itself() {
    for key in ["protect_tests = true", "protect = ['ci']"] {
        let world = with_tests(key);
        world.pull(2, "sed -i /^protect/d landgate.toml");
        let reason = "it needs a maintainer's consent to edit landgate.toml";
        assert_eq!(world.json("queue 2 --land").each("reason"), json!([reason]));
    }
}

#[test]
fn protect_tests_needs_junit() {
    let world = World::with_policy("[suite.s]\nrun = 'true'\n[queue]\nprotect_tests = true", "");
    world.json("check 1").refuses("no check has `junit`");
}

#[test]
fn an_edit_that_would_switch_the_suite_off_waits_and_the_broken_change_after_it_is_held() {
    let world = World::new(&project("[queue]\nprotect = ['landgate.toml', 'ci']"));
    give_identity(&world);
    world.pull(1, "sed -i 's#./suite.sh#true#' landgate.toml");
    world.pull(2, "touch bad");
    assert!(
        world
            .landgate("check 1")
            .run()
            .exits(0)
            .stderr
            .contains("only with a maintainer's consent")
    );
    let ran = world.json("queue 1 2 --land").exits(1);
    assert_eq!(ran.each("state"), json!(["waits", "held"]));
    assert_eq!(ran.each("reason")[0], "it needs a maintainer's consent to edit landgate.toml");
    assert_eq!(world.json("queue 1 --land --allow 1").exits(0).each("state"), json!(["landed"]));
}

#[test]
fn an_edit_that_follows_a_rename_into_a_protected_folder_waits_too() {
    let world = World::new(&format!("{}\nseq 20 >script", project("[queue]\nprotect = ['ci']")));
    give_identity(&world);
    world.pull(1, "echo 21 >>script");
    world.pull(2, "touch two");
    world.advance("mkdir ci; mv script ci");
    let ran = world.json("queue 1 2 --land").exits(0);
    assert_eq!(ran.each("state"), json!(["waits", "landed"]));
    assert_eq!(ran.each("reason")[0], "it needs a maintainer's consent to edit ci/script");
    assert_eq!(landed_files(&world), "ci two");
}

#[test]
fn on_a_forge_another_writers_approval_is_consent() {
    let team =
        Team::new(Site::GitHub, &project("[queue]\nlabel = 'ready'\nprotect = ['suite.sh']"));
    give_identity(&team);
    let number = team.offer("echo true >suite.sh");
    let land = || team.run("queue --land --json").run().exits(0).each("state");
    assert_eq!(land(), json!(["waits"]));
    assert!(team.page(number).comments[0].contains("consent to edit suite.sh"));
    team.approve(number);
    assert_eq!(land(), json!(["landed"]));
}
