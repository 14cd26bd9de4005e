//! Fetched heads are parked under refs, and none is left however a run ends.

use std::fs;

use nix::sys::signal::Signal;

use crate::support::{Running, World, wait_until};

/// Each fetch is real, lists the parked ids in `parked`, and then does `then`. Pull request 3
/// conflicts with the base.
fn watched(then: &str) -> World {
    let world = World::new("echo 1 >a");
    world.pull(1, "echo 1 >b");
    world.pull(2, "echo 1 >c");
    world.pull(3, "echo theirs >a");
    world.advance("echo ours >a");
    world.intercept(
        "fetch",
        &format!(
            r#"git "$@" || exit; echo fetch >>$ROOT/fetches
               git for-each-ref --format='%(objectname)' refs/landgate >$ROOT/parked
               {then}"#
        ),
    );
    world
}

#[track_caller]
fn assert_was_parked(world: &World, branches: &str) {
    let parked = fs::read_to_string(world.path("parked")).unwrap();
    for id in world.author(&format!("git rev-parse {branches}")).lines() {
        assert!(parked.contains(id), "{id} is not among\n{parked}");
    }
}

/// A run that is held inside its fetch, with its refs parked, for as long as `held` exists.
fn held() -> (World, Running) {
    let world =
        watched(r#"[ -z "$HOLD" ] || { touch $HOLD; while [ -e $HOLD ]; do sleep 0.02; done; }"#);
    let running = world.landgate("order 1").env("HOLD", world.path("held")).spawn();
    wait_until("the fetch is held", || world.path("held").exists());
    assert_was_parked(&world, "main pr1");
    assert_eq!(world.scratch_refs().len(), 2);
    (world, running)
}

#[test]
fn all_heads_come_in_one_fetch() {
    let world = watched("");
    world.json("order 1 2 3").exits(3);
    assert_was_parked(&world, "main pr1 pr2 pr3");
    assert_eq!(fs::read_to_string(world.path("fetches")).unwrap(), "fetch\n");
}

#[test]
fn no_ref_is_left_on_any_exit_code() {
    let world = watched("");
    let before = world.fingerprint("clone");
    for (code, arguments) in
        (0..).zip(["1 -- true", "1 -- test ! -f b", "1 99 -- true", "1 3 -- true"])
    {
        world.sh_in(".", "rm -rf state parked");
        world.json(&format!("sequence {arguments}")).exits(code);
        assert_was_parked(&world, "main pr1");
        assert!(world.scratch_refs().is_empty(), "after exit {code}");
    }
    assert_eq!(world.fingerprint("clone"), before);
}

#[test]
fn no_ref_is_left_by_a_fetch_that_fails_halfway() {
    let world = watched(
        "for ref in $GIT_DIR/refs/landgate/*/*; do :; done; mv $ref $ref.lock
         echo 'fatal: out of luck' >&2; exit 128",
    );
    world.json("order 1 2").refuses("out of luck");
    assert_was_parked(&world, "main pr1 pr2");
    assert!(world.scratch_refs().is_empty());
}

#[test]
fn no_ref_is_left_after_sigterm() {
    let (world, running) = held();
    running.signal(Signal::SIGTERM);
    running.wait().exits(143);
    assert!(world.scratch_refs().is_empty());
}

#[test]
fn the_next_run_sweeps_up_after_sigkill() {
    let (world, running) = held();
    running.signal(Signal::SIGKILL);
    assert_eq!(running.wait().code, None);
    fs::remove_file(world.path("held")).unwrap();
    assert_eq!(world.scratch_refs().len(), 2);
    world.json("order 2").exits(0);
    assert!(world.scratch_refs().is_empty());
}

#[test]
fn a_live_runs_refs_are_not_swept() {
    let (world, running) = held();
    let parked = world.scratch_refs();
    world.json("order 2").exits(0);
    assert_eq!(world.scratch_refs(), parked);
    fs::remove_file(world.path("held")).unwrap();
    running.wait().exits(0);
    assert!(world.scratch_refs().is_empty());
}
