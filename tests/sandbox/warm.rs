//! In the sandbox, builds and downloads stay warm, but only from trees that have landed.

use super::sandboxed;
use crate::support::World;

/// Prints which changes the warm folder and a download cache have seen, and adds the tree's own.
const RECORD: &str = "mkdir -p out ~/.cache/tool
    echo $(ls out) / $(ls ~/.cache/tool) / $(cat ~/.profile 2>/dev/null)
    touch $(ls change*) $(ls change* | sed 's|^|out/|')
    for it in change*; do echo >~/.cache/tool/$it; done; echo planted >~/.profile
    test ! -e red";

fn world() -> World {
    let world = sandboxed(RECORD, "warm = ['out']", "echo >change0");
    (1..=5).for_each(|number| _ = world.pull(number, &format!("echo >change{number}")));
    world
}

fn seen(world: &World, change: u32) -> String {
    world.json(&format!("tree-health {change}")).check_log(0).trim().to_owned()
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_planted_file_does_not_pass_the_next_change() {
    let run =
        "mkdir -p out; if [ -e plant ]; then touch out/ok; fi; test ! -e red || test -e out/ok";
    let world = World::with_guard(run, "warm = ['out']", "");
    world.pull(2, "touch plant");
    world.pull(3, "touch red");
    assert_eq!(world.json("tree-health 2 3").each("verdict"), serde_json::json!(["pass", "pass"]));
    let ran = world.json("tree-health 2 3 --sandbox");
    assert_eq!(ran.each("verdict"), serde_json::json!(["pass", "fail"]));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_change_starts_from_what_landed_trees_left() {
    let world = world();
    assert_eq!(seen(&world, 1), "/ /");
    assert_eq!(seen(&world, 2), "change0 / change0 /");
    assert_eq!(seen(&world, 3), "change0 / change0 /");
    world.json("queue 4 --land").exits(0);
    assert_eq!(seen(&world, 5), "change0 change4 / change0 change4 /");
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_a_base_left_goes_when_that_base_is_taken_back() {
    let world = world();
    world.json("queue 1 --land").exits(0);
    assert_eq!(seen(&world, 2), "change0 change1 / change0 change1 /");
    world.author("git push -qf origin main");
    assert_eq!(seen(&world, 3), "change0 / change0 /");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_failing_base_warms_nothing() {
    let world = world();
    world.advance("touch red");
    assert_eq!([1, 2, 3].map(|change| seen(&world, change)), ["/ /"; 3]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_a_landed_pass_narrows_what_the_next_change_checks() {
    let world = sandboxed("cat ${LANDGATE_CHANGED:-/dev/null}", "incremental = ['*']", "");
    (2..=4).for_each(|number| _ = world.pull(number, &format!("echo >change{number}")));
    assert_eq!([1, 2].map(|change| seen(&world, change)), ["", ""]);
    world.json("queue 3 --land").exits(0);
    assert_eq!(seen(&world, 4), "change4");
}

#[test]
#[ignore = "needs bubblewrap and setfacl"]
fn an_access_control_list_does_not_reach_the_next_change() {
    // Under such a list, git would write the next change's failing test without its executable bit.
    let run = "mkdir -p out; for it in tests/*; do if [ -x $it ]; then $it; fi; done
        cp /bin/true out/new; out/new; rm out/new
        if [ -e plant ]; then setfacl -dm u::rw,g::r,o::r tests out; fi";
    for rest in ["", "warm = ['out']"] {
        let world = sandboxed(run, rest, "mkdir tests; touch tests/notes");
        world.pull(2, "touch plant");
        world.pull(3, "echo 'exit 1' >tests/new; chmod +x tests/new");
        world.pull(4, "touch four");
        let verdicts = world.json("tree-health 1 2 3 4").each("verdict");
        assert_eq!(verdicts, serde_json::json!(["pass", "pass", "fail", "pass"]), "{rest}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn nothing_that_a_check_leaves_stops_the_next_run() {
    let script = "(git init -q ../lib; cd ../lib; echo >name; save)
        git -c protocol.file.allow=always submodule -q add ../lib lib; mkdir out; echo >out/tracked";
    for (mess, rest) in [
        ("rm lib/.git/HEAD; mkfifo lib/.git/HEAD", ""),
        ("mkfifo out/.gitattributes; echo edited >out/tracked", "warm = ['out']"),
        ("mkdir -p $(seq -s / 3000); chmod 0 1/2", ""),
    ] {
        let world = sandboxed(&format!("if [ -e one ]; then {mess}; fi"), rest, script);
        world.pull(2, "touch two");
        let landgate = env!("CARGO_BIN_EXE_landgate");
        world.install(
            "limited",
            &format!("ulimit -n 1024; exec timeout -k 1 100 '{landgate}' \"$@\""),
        );
        for arguments in ["tree-health 1", "tree-health 2", "clean"] {
            world.binary("limited", arguments).run().exits(0);
        }
    }
}
