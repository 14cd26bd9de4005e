//! What each way for a check to end means, and that nothing of it is left.

use std::fs;

use landgate_common::config::Config;
use serde_json::json;

use crate::support::World;

#[test]
fn an_end_that_says_nothing_of_the_tree_gives_no_verdict() {
    let world = World::with_policy("", "");
    world.json("tree-health 1 -- no-such-command").gives_no_verdict("could not start");
    for (script, cause) in [
        ("no-such-command", "127"),
        ("./one", "126"),
        ("exit 125", "125"),
        ("kill -KILL $$", "SIGKILL"),
        ("kill -TERM $$", "SIGTERM"),
        ("exit 129", "SIGHUP"),
        ("exit 130", "SIGINT"),
        ("exit 137", "SIGKILL"),
    ] {
        world.json(&format!("tree-health 1 -- sh -c '{script}'")).gives_no_verdict(cause);
    }
}

#[test]
fn any_other_end_fails() {
    let world = World::with_policy("", "");
    for (script, reason) in [
        ("exit 2", "exited 2"),
        ("exit 139", "exited 139"),
        ("ulimit -c 0; kill -ABRT $$", "died of SIGABRT"),
    ] {
        let ran = world.json(&format!("tree-health 1 -- sh -c '{script}'")).exits(1);
        assert_eq!(ran.check(0, "reason"), reason);
    }
}

#[test]
fn an_unmeasured_tree_outranks_a_failing_one_and_stops_no_other() {
    let world = World::with_guard("test ! -e one || exit 125; test ! -e two", "", "");
    world.pull(2, "echo 2 >two");
    world.pull(3, "echo 3 >three");
    let ran = world.json("tree-health 1 2 3").exits(2);
    assert_eq!(ran.each("verdict"), json!(["unmeasured", "fail", "pass"]));
    world.advance("echo other >three");
    assert_eq!(world.json("tree-health 1 3").exits(2).each("verdict")[1], "conflict");
}

#[test]
fn setup_runs_first_and_its_failure_is_not_the_trees() {
    let world = World::with_guard(
        r#"test -e prepared; echo ran >>"$HOME/runs""#,
        "setup = 'test ! -e two && touch prepared'",
        "",
    );
    world.pull(2, "echo 2 >two");
    world.json("tree-health 1").exits(0);
    world.json("tree-health 2").gives_no_verdict("`setup` exited 1");
    assert_eq!(world.told("runs").len(), 1);
}

#[test]
fn a_check_past_its_time_is_unmeasured_even_if_it_then_exits_0() {
    let world = World::with_guard("trap 'exit 0' TERM; sleep 600 & wait", "timeout = '300ms'", "");
    world.json("tree-health 1").gives_no_verdict("timed out after 300ms");
    world.json("tree-health 1 --timeout 200ms -- sleep 600").gives_no_verdict("after 200ms");
}

#[test]
fn by_default_a_guard_has_ten_minutes_and_a_suite_sixty() {
    let policy = Config::parse(b"guard.g.run = 'true'\nsuite.s.run = 'true'", "it").unwrap();
    let checks = policy.all_checks();
    let seconds = checks.iter().map(|check| check.local().unwrap().timeout().as_secs());
    assert_eq!(seconds.collect::<Vec<_>>(), [600, 3600]);
}

#[test]
fn no_process_outlives_its_check() {
    let world = World::with_guard(
        r#"sleep 600 & echo $! >"$HOME/holds-the-output"
           env -i sleep 600 & echo $! >"$HOME/unmarked"
           sh -c 'trap "" TERM; echo $$ >"$HOME/ignores-term"; exec sleep 600' &
           sh -c 'trap "sleep 0.3; echo TERM >~/tidied; exit" TERM
                  echo $$ >"$HOME/tidies-up"; sleep 600 & wait' &
           perl -MPOSIX -e 'fork and exit; setsid; exec @ARGV' \
               sh -c 'echo $$ >"$HOME/daemon"; exec sleep 600' >/dev/null 2>&1
           until test -e "$HOME/go"; do sleep 0.02; done"#,
        "",
        "",
    );
    let running = world.landgate("tree-health 1").spawn();
    let names = ["holds-the-output", "unmarked", "ignores-term", "tidies-up", "daemon"];
    let alive = || names.map(|name| world.process(name).is_alive());
    assert_eq!(alive(), [true; 5]);
    world.sh_in("home", "touch go");
    running.wait().exits(0);
    assert_eq!(alive(), [false; 5]);
    assert_eq!(world.told("tidied"), ["TERM"]);
}

#[test]
fn output_that_is_not_text_is_logged_as_it_is() {
    let world = World::with_guard(r"printf 'a\377\000\033[2Jb'; exit 1", "", "");
    let log = world.json("tree-health 1").exits(1).check(0, "log");
    assert_eq!(fs::read(log.as_str().unwrap()).unwrap(), b"a\xff\0\x1b[2Jb");
    assert!(!world.landgate("tree-health 1").run().exits(1).stdout.contains('\x1b'));
}

#[test]
#[cfg(target_os = "linux")]
fn a_flood_of_output_fills_neither_memory_nor_the_disk() {
    let world = World::with_guard(
        r#"echo first; head -c 1G /dev/zero; echo last
           awk '/VmHWM/ { print $2 }' /proc/$PPID/status >"$HOME/kilobytes""#,
        "",
        "",
    );
    let log = world.json("tree-health 1").exits(0).check(0, "log");
    let log = fs::read(log.as_str().unwrap()).unwrap();
    assert!(log.starts_with(b"first\n") && log.ends_with(b"last\n"));
    assert_eq!(log.len() >> 20, 64);
    assert!(world.told("kilobytes")[0].parse::<u32>().unwrap() < 128 << 10);
}
