//! SIGKILL at fifty seeded moments.

use std::fs::{self, File};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::{Process, World};

/// Moments are counted in steps, so that they do not depend on the machine's speed: a step is a git
/// or a check. A short sleep then moves the kill to somewhere within that step.
fn kill_at_ten_moments(seed: u64) {
    let world = World::with_guard(
        r#"sleep 600 >/dev/null 2>&1 & echo $! >>"$HOME/daemons"; echo check >>"$HOME/steps"
           test ! -e litter; touch litter; test ! -e bug"#,
        "",
        "",
    );
    world.install("git", r#"echo git >>"$ROOT/home/steps"; PATH=${PATH#*:} exec git "$@""#);
    let before = world.fingerprint("clone");
    let mut random = fastrand::Rng::with_seed(seed);
    let mut steps = None;
    let mut killed = 0;
    while killed < 10 {
        // A new head and tree each time, so that there is something to fetch, merge and judge.
        let (file, code) = if random.bool() { ("bug", 1) } else { ("fine", 0) };
        world.pull(1, &format!("echo {} >{file}; : >$HOME/steps", random.u64(..)));
        let mut running = world.landgate("tree-health 1").spawn();
        let Some(steps) = steps else {
            running.wait().exits(code);
            steps = Some(world.told("steps").len());
            continue;
        };
        let step = random.usize(1..=steps);
        while world.told("steps").len() < step && running.child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(500));
        }
        std::thread::sleep(Duration::from_micros(random.u64(..4_000)));
        if running.child.try_wait().unwrap().is_some() {
            continue;
        }
        running.signal(Signal::SIGKILL);
        killed += usize::from(running.wait().code.is_none());
        assert_eq!(world.fingerprint("clone"), before, "step {step}");

        let verdict = if code == 0 { "pass" } else { "fail" };
        assert_eq!(world.json("tree-health 1").exits(code).each("verdict"), json!([verdict]));
        assert_eq!(world.fingerprint("clone"), before, "step {step}");
        assert_nothing_is_left(&world, step);
    }
    let attempts = world.attempts();
    assert!(attempts.iter().any(|attempt| attempt["state"] == "abandoned"));
    assert!(attempts.iter().all(|attempt| attempt["state"] != "running"));
}

fn assert_nothing_is_left(world: &World, step: usize) {
    let daemons = world.told("daemons");
    let is_alive = |pid: &String| Process(Pid::from_raw(pid.parse().unwrap())).is_alive();
    assert!(!daemons.is_empty() && !daemons.iter().any(is_alive), "step {step}");
    fs::write(world.path("home/daemons"), daemons.last().unwrap().clone() + "\n").unwrap();
    assert_eq!(world.scratch_refs(), [] as [std::path::PathBuf; 0], "step {step}");
    assert!(world.kept_in("runs").is_empty(), "step {step}");
    for path in world.everything_under("state") {
        let name = path.file_name().unwrap().to_string_lossy();
        assert!(!name.ends_with(".lock") && name != "busy", "step {step}: {}", path.display());
        if path.is_file() && fs::metadata(&path).unwrap().len() == 0 {
            let probe = File::open(&path).unwrap();
            probe.try_lock().unwrap();
            probe.unlock().unwrap();
        }
    }
}

#[test]
fn a_killed_runs_git_is_ended_but_not_a_daemon_that_it_started() {
    let world = World::with_policy("", "");
    world.intercept(
        "fetch",
        r#"test -e "$ROOT/home/git" && exec git "$@"
           set -m; sleep 600 >/dev/null 2>&1 & echo $! >"$ROOT/home/daemon"
           echo $$ >"$ROOT/home/git"; exec sleep 600"#,
    );
    let running = world.landgate("order 1").spawn();
    let (git, daemon) = (world.process("git"), world.process("daemon"));
    running.signal(Signal::SIGKILL);
    running.wait();
    assert!(git.is_alive());
    world.json("order 1").exits(0);
    assert!(!git.is_alive() && daemon.is_alive());
    kill(daemon.0, Signal::SIGKILL).unwrap();
}

/// Five tests, so that they run side by side.
macro_rules! seeds {
    ($($name:ident = $seed:literal),*) => {
        $(#[test]
        fn $name() {
            kill_at_ten_moments($seed);
        })*
    };
}

seeds!(first_ten = 1, second_ten = 2, third_ten = 3, fourth_ten = 4, fifth_ten = 5);
