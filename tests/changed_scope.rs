//! `LANDGATE_CHANGED`: what differs from the last tree that passed, or else nothing at all.

use crate::support::World;

const RUN: &str = r#"
if [ -n "${LANDGATE_CHANGED+set}" ]; then paste -sd, "$LANDGATE_CHANGED"; else echo unset; fi
test ! -e unmeasurable || exit 125
test ! -e bug"#;

const EVERY_FILE: &str = "incremental = ['*']\n";

fn scope(world: &World, arguments: &str) -> String {
    world.json(&format!("tree-health {arguments}")).check_log(0).trim().to_owned()
}

#[test]
fn only_a_pass_moves_the_record() {
    // The base is judged after a failure, and must not pass, or it would mend a spoilt record.
    let world =
        World::with_guard(&format!("{RUN}\ntest $(ls | wc -l) -gt 1 || exit 125"), EVERY_FILE, "");
    for (number, file) in [(2, "unmeasurable"), (3, "bug"), (4, "'a b'"), (5, "five")] {
        world.pull(number, &format!("touch {file}"));
    }
    assert_eq!(scope(&world, "1"), "unset");
    assert_eq!(scope(&world, "2"), "one,unmeasurable");
    assert_eq!(scope(&world, "3"), "bug,one");
    assert_eq!(scope(&world, "4"), "a b,one");
    assert_eq!(world.json("tree-health 1").check(0, "cached"), true);
    assert_eq!(scope(&world, "5"), "five,one");
}

#[test]
fn in_any_doubt_it_is_unset() {
    let world = World::with_guard(RUN, &format!("{EVERY_FILE}trusted = ['judge']"), "touch judge");
    world.pull(2, "touch two");
    world.pull(3, "touch $'line\\nbreak'");
    world.pull(4, "echo edited >judge");
    world.pull(5, "touch five");
    assert_eq!(scope(&world, "1"), "unset");
    let with_another_key = world.landgate("--json tree-health 2 --pass-env X").env("X", "1").run();
    assert_eq!(with_another_key.check_log(0), "unset\n");
    for arguments in ["2 --rerun", "4", "3"] {
        assert_eq!(scope(&world, arguments), "unset", "{arguments}");
    }
    world.json("tree-health 1").exits(0);
    world.sh_in("state", "rm -r */scratch.git");
    assert_eq!(scope(&world, "5"), "unset");

    let world = World::with_guard(RUN, &format!("{EVERY_FILE}history = true"), "");
    world.pull(2, "touch two");
    assert_eq!([scope(&world, "1"), scope(&world, "2")], ["unset", "unset"]);
}

#[test]
fn a_change_to_the_linters_settings_has_everything_checked() {
    let lint = r#"for file in $(cat "${LANDGATE_CHANGED:-/dev/null}"); do echo "only $file"; done
        test -n "${LANDGATE_CHANGED-}" || ! grep -f .lintrc a.ts"#;
    let files = "echo banned >.lintrc; echo var >a.ts";
    for (rest, log) in [("", ""), ("incremental = ['*.ts']", "only b.ts\n")] {
        let world = World::with_guard(lint, rest, files);
        world.pull(2, "touch b.ts");
        world.pull(3, "echo var >>.lintrc; touch b.ts");
        world.json("tree-health origin/main").exits(0);
        let narrowed = world.json("tree-health 2").exits(0);
        assert_eq!(narrowed.check_log(0), log);
        assert_eq!(narrowed.check(0, "narrowed") == true, !log.is_empty());
        world.json("tree-health 3").exits(1);
    }
}

#[test]
fn what_paths_hides_is_not_listed() {
    let world =
        World::with_guard(RUN, "paths = ['src']\nincremental = ['src']", "mkdir src; touch src/a");
    world.pull(2, "touch src/b README");
    assert_eq!([scope(&world, "1"), scope(&world, "2")], ["unset", "src/b"]);
}

#[test]
fn a_narrowed_run_with_no_test_to_run_passes() {
    for narrowed in [
        "exit 0",
        "echo '<testsuite/>' >j.xml; exit 0",
        "echo '<testsuite name=\"pytest\"/>' >j.xml; exit 5",
    ] {
        let run = format!(
            "if test -n \"${{LANDGATE_CHANGED-}}\" -o -e everything; then {narrowed}; fi
             echo '<testsuite><testcase/></testsuite>' >j.xml"
        );
        let world = World::with_guard(&run, "junit = 'j.xml'\nincremental = ['one']", "");
        world.pull(2, "touch everything");
        world.json("tree-health origin/main").exits(0);
        assert_eq!(world.json("tree-health 1").exits(0).check(0, "narrowed"), true);
        assert_ne!(world.json("tree-health 2").check(0, "verdict"), "pass", "{narrowed}");
    }
}

#[test]
fn a_narrowed_pass_is_no_evidence_against_an_outage() {
    let run = r#"test -n "${LANDGATE_CHANGED-}" || test ! -e "$HOME/outage""#;
    let policy = format!("[suite.s]\nrun = '{run}'\nincremental = ['*.md']\n[queue]\nbatch = 1");
    let world = World::with_policy(&policy, "");
    world.sh("git config user.name Lander; git config user.email lander@example.invalid");
    (2..=4).for_each(|number| _ = world.pull(number, &format!("touch {number}.md")));
    world.json("plan-suite origin/main").exits(0);
    world.sh_in("home", "touch outage");
    let ran = world.json("queue 1 2 3 4 --land");
    assert_eq!(ran.each("state")[0], "waits", "{}", ran.stdout);
    assert_eq!(ran.report()["base"]["verdict"], "fail");
}
