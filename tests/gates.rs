//! What each gate prints, whole.

use insta::assert_snapshot;

use crate::support::World;

/// 1 renames a function and 2 adds a caller of its old name; 3 conflicts with the base, and 4 with 1.
fn world() -> World {
    let world = World::new(
        r#"echo 'greet() { echo hello; }' >lib.sh; mkdir uses; echo greet >uses/a; echo old >README
           printf '%s\n' '[guard.calls]' 'run = "bash check.sh"' '[suite.tests]' 'run = "bash check.sh"' >landgate.toml
           echo '. ./lib.sh; for f in uses/*; do . $f 2>/dev/null || { echo "$f: no such function"; exit 1; }; done' >check.sh"#,
    );
    world.pull(1, "sed -i s/greet/welcome/ lib.sh uses/a");
    world.pull(2, "echo greet >uses/b");
    world.pull(3, "echo theirs >README");
    world.pull(4, "sed -i s/hello/hi/ lib.sh");
    world.advance("echo new >README");
    world
}

#[test]
fn each_gate_puts_the_answer_first_and_the_next_command_last() {
    let world = world();
    let mut transcript = String::new();
    for arguments in [
        "order 1 2 3 4",
        "tree-health 1 2 3",
        "sequence 1 2",
        "sequence 1 4 2",
        "landing-diff 1 --patch",
        "plan-suite 1 2",
        "plan-suite 2 4",
        "plan-suite 2 -- no-such-command",
        "order 1 99",
    ] {
        transcript += &format!(
            "$ landgate {arguments}\n{}\n\n",
            world.landgate(arguments).run().transcript()
        );
    }
    assert_snapshot!(transcript);
}

#[test]
fn the_json_report_has_the_contracts_keys() {
    assert_snapshot!(world().json("sequence 1 2 3").transcript());
}

#[test]
fn a_failure_after_an_unmeasured_step_may_be_either_steps() {
    let world = World::new("touch a");
    world.pull(1, "touch broken hidden");
    world.pull(2, "touch shown");
    let check = "-- sh -c 'test -e hidden -a ! -e shown && exit 125; test ! -e broken'";
    assert_eq!(
        world.json(&format!("sequence 1 2 {check}")).each("suspects")[1],
        serde_json::json!(["1"])
    );
    assert!(
        world.landgate(&format!("sequence 1 2 {check}")).run().stdout.contains("#1 or #2 fails")
    );
}

#[test]
fn the_next_command_keeps_a_pin() {
    let world = World::new("touch a");
    let pinned = format!("1@{:.9}", world.pull(1, "touch b"));
    let said = world.landgate(&format!("sequence {pinned} -- true")).run().stdout;
    assert!(said.ends_with(&format!("landgate plan-suite {pinned} -- true\n")), "{said}");
}
