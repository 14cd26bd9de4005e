//! The next command works, and is as careful as the one that suggests it.

use std::fs;

use landgate_test_forges::{Access, Fake, NewPull, TestForge};

use crate::support::{Hosted, Invocation, World};

const POLICY: &str = "guard.g.run = 'true'\nsuite.s.run = 'true'";

/// Its arguments.
#[track_caller]
fn next(call: Invocation) -> String {
    let text = call.run().stdout;
    let next = text.lines().last().and_then(|line| line.strip_prefix("next   landgate "));
    next.unwrap_or_else(|| panic!("{text}")).to_owned()
}

#[test]
fn what_has_nothing_to_land_is_not_to_be_submitted() {
    let world = World::with_policy(POLICY, "true");
    assert_eq!(next(world.landgate("check")), "check  # once there is something to land");
    world.sh("touch new");
    assert_eq!(next(world.landgate("check")), "submit  # once this work is committed");
}

#[test]
fn a_pin_is_kept() {
    let hosted = Hosted::new(Fake::github(), &format!("echo \"{POLICY}\" >landgate.toml"));
    let bot = hosted.forge.add_account("bot", Access::Write);
    let pinned = format!("1@{:.9}", hosted.open(NewPull::default(), "touch one"));
    for command in [
        "order",
        "sequence",
        "tree-health",
        "landing-diff",
        "plan-suite",
        "queue",
        "votes",
        "vote",
        "votes",
    ] {
        let next = next(hosted.by(&bot, &format!("{command} {pinned}")));
        assert!(next.contains(&pinned), "{command}: {next}");
    }
}

#[test]
fn a_job_that_takes_a_report_is_not_told_to_run_the_checks() {
    let world = World::with_policy(POLICY, "");
    fs::write(world.path("clone/r"), world.json("queue 1").exits(0).stdout).unwrap();
    assert_eq!(next(world.landgate("queue --report r")), "queue 1 --land --report r");
    assert_eq!(next(world.landgate("vote 1 --dry-run --report r")), "vote 1 --report r");
}

#[test]
fn no_landing_is_suggested_that_would_be_refused() {
    let world = World::with_policy(POLICY, "");
    assert_eq!(next(world.landgate("queue 1")), "queue 1 --land");
    for flags in ["-- true", "--pass-env V", "--config landgate.toml"] {
        assert_eq!(next(world.landgate(&format!("queue 1 {flags}"))), "queue 1", "{flags}");
    }
}

#[test]
fn in_a_fresh_clone_with_no_forge_there_is_still_something_to_run() {
    for policy in [POLICY, "guard.g.run = 'true'", ""] {
        let world = World::with_policy(policy, "");
        for command in ["doctor", "queue -- true"] {
            world.landgate(&next(world.landgate(command))).run().exits(0);
        }
    }
}
