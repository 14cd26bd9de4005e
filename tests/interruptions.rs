//! Signals, and runs side by side.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Running, World, wait_until};

/// Its check hangs until `$HOME/go` exists.
fn hanging() -> World {
    World::with_guard(
        r#"test ! -e litter; touch litter; test -e "$HOME/go" && exit
           trap 'exit 0' TERM; sleep 600 & echo $! >"$HOME/child"; wait"#,
        "",
        "",
    )
}

fn has_litter(world: &World) -> bool {
    world.kept_in("slots").iter().any(|path| path.ends_with("litter"))
}

#[test]
fn a_signal_ends_the_check_and_the_run_with_128_and_its_number() {
    let world = hanging();
    let before = world.fingerprint("clone");
    for (signal, code) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143), (Signal::SIGHUP, 129)] {
        let running = world.landgate("--json tree-health 1").spawn();
        let child = world.process("child");
        assert!(child.is_alive() && !world.kept_in("runs").is_empty() && has_litter(&world));
        assert_eq!(world.attempts()[0]["state"], "running");
        running.signal(signal);
        assert_eq!(running.wait().exits(code).report()["error"]["kind"], "interrupted");
        assert!(!child.is_alive() && world.kept_in("runs").is_empty());
        let attempt = world.attempts().remove(0);
        assert_eq!(
            json!([attempt["state"], attempt["signal"]]),
            json!(["interrupted", code - 128])
        );
        world.sh_in("home", "rm child");
    }
    assert_eq!(world.fingerprint("clone"), before);
    world.sh_in("home", "touch go");
    assert_eq!(world.json("tree-health 1").exits(0).check(0, "cached"), false);
}

#[test]
fn the_next_run_clears_what_a_killed_one_left() {
    let world = hanging();
    let before = world.fingerprint("clone");
    let running = world.landgate("tree-health 1").spawn();
    let child = world.process("child");
    running.signal(Signal::SIGKILL);
    assert_eq!(running.wait().code, None);
    assert!(child.is_alive() && !world.kept_in("runs").is_empty() && has_litter(&world));
    assert_eq!(world.attempts()[0]["state"], "abandoned");

    world.sh_in("home", "touch go");
    assert_eq!(world.json("tree-health 1").exits(0).check(0, "cached"), false);
    assert!(!child.is_alive() && world.kept_in("runs").is_empty());
    assert_eq!(world.fingerprint("clone"), before);
}

#[test]
fn a_signal_at_any_moment_spoils_neither_the_repository_nor_the_next_run() {
    // A step is a git or a check. The base is judged last, and its check waits while `hold` exists,
    // so no run can end before its signal.
    let world = World::with_guard(
        r#"echo check >>"$HOME/steps"; test ! -e bug; test ! -e one || exit 0
           while test -e "$HOME/hold"; do touch "$HOME/held"; sleep 0.02; done"#,
        "",
        "",
    );
    world.install("git", r#"echo git >>"$ROOT/home/steps"; PATH=${PATH#*:} exec git "$@""#);
    world.pull(2, "touch bug");
    let before = world.fingerprint("clone");
    world.json("tree-health 1 2 --jobs 2").exits(1);
    let steps = world.told("steps").len();
    let mut random = fastrand::Rng::with_seed(7);
    for signal in [Signal::SIGKILL, Signal::SIGINT, Signal::SIGTERM].repeat(4) {
        world.advance(&format!("echo {} >moved", random.u64(..)));
        world.sh_in("home", "rm -f steps held; touch hold");
        let running = world.landgate("tree-health 1 2 --jobs 2").spawn();
        let step = random.usize(1..=steps);
        wait_until("the run has come to its step", || {
            world.told("steps").len() >= step || world.path("home/held").exists()
        });
        running.signal(signal);
        let code = (signal != Signal::SIGKILL).then_some(128 + signal as i32);
        assert_eq!(running.wait().code, code, "{signal} at step {step}");
        world.sh_in("home", "rm hold");
        assert_eq!(world.json("tree-health 1 2").exits(1).each("verdict"), json!(["pass", "fail"]));
    }
    for state in ["interrupted", "abandoned"] {
        assert!(world.attempts().iter().any(|attempt| attempt["state"] == state), "{state}");
    }
    assert!(world.kept_in("runs").is_empty());
    assert_eq!(world.fingerprint("clone"), before);
}

#[test]
fn eight_runs_at_once_agree_and_share_their_verdicts() {
    let world = World::with_guard(
        r#"echo ran >>"$HOME/runs"; until test -e "$HOME/go"; do sleep 0.02; done; test ! -e bug"#,
        "",
        "",
    );
    world.pull(2, "touch bug");
    let before = world.fingerprint("clone");
    let runs: Vec<Running> =
        (0..8).map(|_| world.landgate("--json tree-health 1 2").spawn()).collect();
    wait_until("all eight are running", || {
        world.attempts().iter().filter(|attempt| attempt["state"] == "running").count() == 8
    });
    world.sh_in("home", "touch go");
    for running in runs {
        assert_eq!(running.wait().exits(1).each("verdict"), json!(["pass", "fail"]));
    }
    assert_eq!(world.told("runs").len(), 4, "the base, the pass, and the failure twice");
    assert!(world.kept_in("runs").is_empty());
    assert_eq!(world.fingerprint("clone"), before);
}

#[test]
fn jobs_judge_trees_side_by_side_each_in_its_own_checkout() {
    let world = World::with_guard(
        r#"pwd >>"$HOME/started"
           until test "$(wc -l <"$HOME/started")" -ge 2; do sleep 0.02; done; test ! -e bug"#,
        "timeout = '1m'",
        "",
    );
    world.pull(2, "touch bug");
    let ran = world.json("tree-health 1 2 --jobs 2").exits(1);
    assert_eq!(ran.each("verdict"), json!(["pass", "fail"]));
    assert_ne!(world.told("started")[0], world.told("started")[1]);
}

#[test]
fn by_default_one_check_runs_at_a_time() {
    let run = r#"echo check >>"$HOME/started"; until test -e "$HOME/go"; do sleep 0.02; done"#;
    let world = World::with_guard(run, "", "");
    world.pull(2, "touch two");
    let running = world.landgate("tree-health 1 2").spawn();
    wait_until("a check has started", || !world.told("started").is_empty());
    // A whole other run takes longer than the first would need to start its second check.
    let other = world.landgate("tree-health 1 2 -- true");
    other.env("LANDGATE_STATE_DIR", world.path("other")).run().exits(0);
    assert_eq!(world.told("started").len(), 1);
    world.sh_in("home", "touch go");
    running.wait().exits(0);
    assert_eq!(world.told("started").len(), 2);
}
