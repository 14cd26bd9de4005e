//! `clean`.

use nix::sys::signal::Signal;

use crate::support::World;

const WAITS: &str =
    r#"echo $$ >"$HOME/check"; until test -e "$HOME/go"; do sleep 0.02; done; cat one"#;

#[test]
fn it_frees_everything_says_how_much_and_costs_only_time() {
    let world = World::with_guard("head -c 500000 /dev/zero >target", "warm = ['target']", "");
    assert_eq!(world.json("clean").exits(0).report()["cleaned"][0]["freed_bytes"], 0);
    assert!(!world.path("state").exists());

    world.json("tree-health 1").exits(0);
    let stored = || -> u64 {
        let files = world.everything_under("state").into_iter().filter(|path| path.is_file());
        files.map(|file| file.metadata().unwrap().len()).sum()
    };
    let before = stored();
    assert!(before > 500_000);
    assert_eq!(world.json("clean").exits(0).report()["cleaned"][0]["freed_bytes"], before);
    assert_eq!(stored(), 0);
    assert_eq!(world.json("tree-health 1").exits(0).check(0, "cached"), false);
}

#[test]
fn a_live_run_is_not_disturbed() {
    let world = World::with_guard(WAITS, "", "");
    world.json("tree-health 1 --warm big -- sh -c 'echo x >big'").exits(0);
    let has_idle_slot = || world.kept_in("slots").iter().any(|path| path.ends_with("big"));
    assert!(has_idle_slot());
    let running = world.landgate("--json tree-health 1").spawn();
    world.process("check");
    assert_eq!(world.json("clean").exits(0).report()["cleaned"][0]["live_runs"], 1);
    assert!(!has_idle_slot());
    world.sh_in("home", "touch go");
    assert_eq!(running.wait().exits(0).check_log(0), "1\n");
}

#[test]
fn all_needs_no_repository_ends_a_killed_runs_check_and_spares_strangers() {
    let world = World::with_guard(WAITS, "", "");
    let mut running = world.landgate("tree-health 1").spawn();
    let check = world.process("check");
    running.signal(Signal::SIGKILL);
    running.child.wait().unwrap();
    let scratch = world.state().join("scratch.git");
    world.sh_in(".", "rm -rf clone; mkdir -p state/mine/verdicts");
    assert!(check.is_alive() && scratch.exists());
    world.landgate("clean --all").in_folder("home").run().exits(0);
    assert!(!check.is_alive() && !scratch.exists());
    assert!(world.path("state/mine/verdicts").exists());
}
