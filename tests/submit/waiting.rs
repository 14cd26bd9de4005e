//! What happens while a submission waits: later commits, signals, `--wait` and pauses.

use nix::sys::signal::Signal;
use serde_json::json;

use super::*;
use crate::support::{World, watch_terminal};

/// Has each push make the file `pushing`, and then wait for [`release_suite`].
fn block_pushes(world: &World) {
    let hook = "touch $ROOT/pushing; until test -e $ROOT/released; do sleep 0.05; done";
    world.install("pre-receive", hook);
    world.sh_in("remote.git", "mkdir -p hooks; mv ../bin/pre-receive hooks");
}

#[test]
fn the_commit_that_was_submitted_lands_under_its_branchs_name() {
    let world = world(Base::Remote, "");
    let head = work_tree(&world, "topic", "touch done");
    let running = start_blocked(&world, "topic", "--json");
    world.sh_in("topic", "touch wip; save WIP");
    release_suite(&world);
    assert_eq!(running.wait().exits(0).each("head"), json!([head]));
    assert_eq!(
        on_base(&world, Base::Remote, "log -1 --format=%s%n%P main | cut -d' ' -f2"),
        format!("topic\n{head}")
    );
    assert!(!on_base(&world, Base::Remote, "ls-tree main").contains("wip"));
}

#[test]
fn two_commits_of_one_branch_each_get_their_answer_in_turn() {
    let world = world(Base::Local, "");
    work_tree(&world, "topic", "touch first");
    let first = start_blocked(&world, "topic", "--json");
    let same = submit_in(&world, "topic", "--json").spawn();
    await_submissions(&world, 2);
    world.sh_in("topic", "touch bad; save");
    let second = submit_in(&world, "topic", "--json").spawn();
    await_submissions(&world, 3);
    release_suite(&world);
    assert_eq!(first.wait().exits(0).each("commit"), same.wait().exits(0).each("commit"));
    second.wait().exits(1);
    assert_eq!(landed(&world, Base::Local), ["topic"]);
}

#[test]
fn a_signal_withdraws_the_change_whoever_does_the_work() {
    let world = world(Base::Remote, "");
    for name in ["worker", "waiter", "stays"] {
        work_tree(&world, name, &format!("touch {name}"));
    }
    let worker = start_blocked(&world, "worker", "");
    let [waiter, stays] = ["waiter", "stays"].map(|name| submit_in(&world, name, "").spawn());
    await_submissions(&world, 3);
    for (name, running) in [("waiter", waiter), ("worker", worker)] {
        running.signal(Signal::SIGINT);
        let said = running.wait().exits(130).stderr;
        assert!(said.contains(&format!("{name} is withdrawn")), "{said}");
    }
    stays.wait().exits(0);
    assert_eq!(landed(&world, Base::Remote), ["stays"]);
}

#[test]
fn a_signal_during_the_push_is_too_late_and_the_exit_code_says_so() {
    let world = world(Base::Remote, "");
    work_tree(&world, "topic", "touch topic");
    block_pushes(&world);
    let running = submit_in(&world, "topic", "").spawn();
    wait_until("it pushes", || world.path("pushing").exists());
    running.signal(Signal::SIGTERM);
    release_suite(&world);
    assert!(running.wait().exits(0).stdout.starts_with("topic has landed"));
}

#[test]
fn a_change_that_a_killed_command_was_pushing_is_not_called_withdrawn() {
    let world = world(Base::Remote, "");
    work_tree(&world, "topic", "touch topic");
    block_pushes(&world);
    let worker = submit_in(&world, "topic", "").spawn();
    wait_until("it pushes", || world.path("pushing").exists());
    let waiter = submit_in(&world, "topic", "").spawn();
    await_submissions(&world, 2);
    waiter.signal(Signal::SIGTERM);
    worker.signal(Signal::SIGKILL);
    let said = waiter.wait().stderr;
    release_suite(&world);
    wait_until("the push has gone through", || landed(&world, Base::Remote) == ["topic"]);
    assert!(said.contains("nobody knows whether it has") && !said.contains("withdrawn"), "{said}");
}

#[test]
fn when_the_wait_runs_out_the_change_is_withdrawn() {
    let world = world(Base::Local, "");
    work_tree(&world, "first", "touch first");
    work_tree(&world, "late", "touch late");
    let first = start_blocked(&world, "first", "");
    let ran =
        submit_in(&world, "late", "--wait 1s").run().refuses("--wait ran out before late landed");
    assert!(ran.stderr.contains("submit it again"), "{}", ran.stderr);
    release_suite(&world);
    first.wait().exits(0);
    assert_eq!(landed(&world, Base::Local), ["first"]);

    work_tree(&world, "slow", "touch hang");
    submit_in(&world, "slow", "--wait 1s").run().refuses("--wait ran out");
}

#[test]
fn a_local_base_can_be_paused_and_its_authors_are_told_whom_to_ask() {
    let world = world(Base::Local, "");
    work_tree(&world, "topic", "touch topic");
    let before = world.fingerprint("clone");
    world.landgate("queue --pause 'release 2.1'").run().exits(0);
    assert_eq!(world.fingerprint("clone"), before);
    let refused = submit_in(&world, "topic", "").run().refuses("the queue is paused: release 2.1");
    let queued = world.landgate("queue topic --land").run().exits(0);
    for said in [refused.stderr, queued.stdout] {
        assert!(
            said.contains("wait, or ask Lander, who paused it") && !said.contains("--resume"),
            "{said}"
        );
    }

    let patient = submit_in(&world, "topic", "--wait 10m").spawn();
    await_submissions(&world, 2);
    world.landgate("queue --resume").run().exits(0);
    patient.wait().exits(0);
}

#[test]
fn a_terminal_shows_the_place_what_runs_and_the_wait() {
    let world = world(Base::Local, "");
    for name in ["earlier", "ahead", "mine"] {
        work_tree(&world, name, &format!("touch {name}"));
    }
    submit_in(&world, "earlier", "").run().exits(0);
    let ahead = start_blocked(&world, "ahead", "");
    let pattern = regex::Regex::new(r"place 2 of 2; lands in about \d+s; testing ahead").unwrap();
    let shown = watch_terminal(submit_in(&world, "mine", "--wait 2m"), 100, |shown| {
        if pattern.is_match(shown) {
            release_suite(&world);
        }
    });
    assert!(shown.contains("mine has landed"), "{shown}");
    ahead.wait().exits(0);
}
