//! `run`: a command writes the file anew.

use std::fs;

use serde_json::json;

use super::{CHANGELOG, add_dependency, add_entry, on_main, project};
use crate::queue::offer;
use crate::queue::watch::Watcher;
use crate::support::{World, wait_until};

/// The command counts its runs in `resolved`, and does what a change's `also` says.
fn with_lock(more: &str) -> World {
    let run =
        "echo >>$HOME/resolved; cp lock $HOME/found; ls deps >lock; test ! -e also || . ./also";
    project(&format!("[resolve.lock]\npaths = ['lock']\nrun = '{run}'\n{more}"))
}

fn runs(world: &World) -> usize {
    fs::read(world.path("home/resolved")).unwrap_or_default().len()
}

#[test]
fn each_command_that_runs_checks_resolves_and_the_result_is_stored() {
    let world = with_lock("");
    world.pull(1, &add_dependency("a"));
    world.advance(&add_dependency("b"));
    let forecast = world.json("order 1").exits(3);
    assert_eq!((forecast.each("resolvable"), runs(&world)), (json!([true]), 0));

    let diff = world.json("landing-diff 1").exits(0);
    assert!(diff.each("resolution")[0].as_str().unwrap().ends_with(" 0\n+a\n b\n"));
    assert_eq!(world.told("found"), ["0", "b"], "it starts from the base's copy");
    for command in ["check", "tree-health", "sequence", "plan-suite --rerun", "sweep", "queue"] {
        let ran = world.json(&format!("{command} 1")).exits(0);
        assert_eq!(
            (ran.each("tree"), ran.each("resolved")),
            (diff.each("tree"), json!([["lock"]]))
        );
    }
    assert_eq!(runs(&world), 1);
}

#[test]
fn changes_that_each_add_a_dependency_land_in_one_run_by_each_method() {
    for method in ["merge", "squash", "rebase"] {
        let world = with_lock(&format!("{CHANGELOG}[merge]\nmethod = '{method}'"));
        world.pull(1, &add_dependency("a"));
        world.pull(2, &format!("{}; {}", add_dependency("b"), add_entry("b")));
        // Its lock file comes in a commit of its own, before the reason for it.
        world.pull(3, &format!("echo c >>lock; save; touch deps/c; {}", add_entry("c")));
        assert_eq!(world.json("order 1 2").each("dirties")[0][0]["resolvable"], true);
        let ran = world.json("queue --land 1 2 3").exits(0);
        assert_eq!(ran.each("resolved"), json!([null, ["lock"], ["CHANGELOG.md", "lock"]]));
        assert_eq!((on_main(&world, "show main:lock").as_str(), runs(&world)), ("0\na\nb\nc", 2));

        world.sh(&format!("git checkout -qb mine; {}; save", add_dependency("d")));
        assert!(world.landgate("submit").run().exits(0).stdout.contains("resolved lock"));
    }
}

#[test]
fn nothing_lands_from_a_command_that_goes_wrong() {
    let world = with_lock("timeout = '2s'\n[env]\nsecret = ['REGISTRY_KEY']");
    let cases = [
        ("echo no such version; exit 1", "exited 1"),
        ("sleep 600", "timed out"),
        ("echo \"<<<<<<< ours\" >>lock", "it left conflict markers in lock"),
        ("echo more >>CHANGELOG.md", "it altered CHANGELOG.md, outside its `paths`"),
        ("touch new", "it altered new, outside its `paths`"),
        ("rm lock; ln -s $HOME/found lock", "it left lock as no regular file"),
        ("echo $REGISTRY_KEY >>lock", "it wrote a secret to lock"),
        ("git checkout -q lock", "would undo the change's edit"),
    ];
    for ((also, _), number) in cases.iter().zip(1..) {
        world.pull(number, &format!("{}; echo '{also}' >also", add_dependency("a")));
    }
    world.pull(9, "echo pinned >>lock");
    let base = world.advance(&add_dependency("b"));
    let land = |changes: &str| {
        let queue = world.landgate(&format!("queue --land --json {changes}"));
        queue.env("REGISTRY_KEY", "0123456789abcdef").run()
    };
    let ran = land("1 2 3 4 5 6 7 8 9").exits(3);
    for (index, (_, cause)) in cases.iter().enumerate() {
        let reason = ran.each("resolver")[index]["reason"].to_string();
        assert!(reason.contains(cause), "{cause}: {reason}");
    }
    assert!(ran.each("advice")[8].to_string().contains("it edits nothing but lock"));
    assert_eq!(on_main(&world, "rev-parse main"), base);
    assert!(!world.has_stored("0123456789abcdef"));
    let text = world.landgate("check 1").run().exits(3).stdout;
    assert!(text.contains("resolve.lock: exited 1") && text.contains("no such version"), "{text}");

    world.pull(
        10,
        &format!("{}; echo junk >.gitignore; echo 'touch junk' >also", add_dependency("A")),
    );
    world.advance(&add_dependency("Aa"));
    land("10").exits(0);
}

#[test]
fn a_command_that_hangs_holds_up_no_look_and_is_not_run_again_until_asked() {
    let world = with_lock("[queue]\nbranches = 'land/*'");
    let wait = "while test -e $HOME/../block; do sleep 0.02; done; test -e $HOME/../mended";
    offer(&world, "a", &format!("{}; echo '{wait}' >also", add_dependency("a")));
    world.advance(&add_dependency("b"));
    fs::write(world.path("block"), "").unwrap();
    let watcher = Watcher::start(&world, "--jobs 2");
    watcher.says("to resolve a conflict");
    offer(&world, "b", "touch b");
    watcher.says("queued      origin/land/b");
    fs::remove_file(world.path("block")).unwrap();
    watcher.says("held back   origin/land/a");
    watcher.says("landed      origin/land/b");

    let before = runs(&world);
    offer(&world, "c", "touch c");
    watcher.says("landed      origin/land/c");
    assert_eq!(runs(&world), before);
    fs::write(world.path("mended"), "").unwrap();
    world.landgate("queue --retry origin/land/a").run();
    wait_until("it has landed", || on_main(&world, "show main:lock") == "0\na\nb");
}

#[test]
fn a_job_that_lands_a_report_runs_no_command() {
    let world = with_lock("");
    world.pull(1, &add_dependency("a"));
    world.pull(2, &add_dependency("b"));
    let report = world.json("queue 1 2").exits(0).stdout;
    fs::remove_dir_all(world.path("state")).unwrap();
    let land = |report: &str| {
        fs::write(world.path("report.json"), report).unwrap();
        world.json("queue --land --report ../report.json 1 2")
    };
    land(&report.replace("\"lock\": \"", "\"CHANGELOG.md\": \"")).refuses("the report is refused");
    land(&report).exits(0);
    assert_eq!((on_main(&world, "show main:lock").as_str(), runs(&world)), ("0\na\nb", 1));
}

#[test]
#[ignore = "needs bubblewrap"]
fn in_the_sandbox_a_command_cannot_reach_the_machine() {
    let run = "ls deps >lock; ! cat OUTSIDE";
    let world = project("");
    let run = run.replace("OUTSIDE", &world.path("author/lock").display().to_string());
    world.advance(&format!(
        "echo \"[resolve.lock]\npaths = ['lock']\nrun = '{run}'\" >>landgate.toml"
    ));
    world.pull(1, &add_dependency("a"));
    world.advance(&add_dependency("b"));
    world.json("check 1").exits(3);
    assert_eq!(world.json("check 1 --sandbox").exits(0).each("resolved"), json!([["lock"]]));
}

#[test]
fn a_bump_that_only_the_lock_file_has_is_never_lost() {
    let add = "for it in $(ls deps); do grep -q ^$it lock || echo $it >>lock; done";
    let world = project(&format!("[resolve.lock]\npaths = ['lock', 'other']\nrun = '{add}'"));
    world.advance("echo 'pin 1' >other; printf 'pin 1\\n\\n0\\n' >lock");
    world.pull(1, &format!("touch deps/a; {add}; sed -i 's/pin 1/pin 2/' lock"));
    world.pull(2, &format!("touch deps/a; {add}; echo 'pin 2' >other"));
    world.advance(&format!("touch deps/b; {add}"));
    let ran = world.json("landing-diff 1 2 --patch").exits(3);
    assert!(ran.each("resolver")[0]["reason"].to_string().contains("own edit of `pin 1` in lock"));
    assert!(ran.each("patch")[1].to_string().contains("+pin 2"), "that file has merged cleanly");
}

#[test]
fn a_watcher_tries_again_after_an_outage() {
    let world =
        with_lock("setup = 'rm $HOME/../outage && exit 1 || true'\n[queue]\nbranches = 'land/*'");
    offer(&world, "a", &add_dependency("a"));
    world.advance(&add_dependency("b"));
    fs::write(world.path("outage"), "").unwrap();
    let watcher = Watcher::start(&world, "");
    watcher.says("held back   origin/land/a");
    watcher.says("landed      origin/land/a");
}
