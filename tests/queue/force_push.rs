//! What somebody takes out of the base by a force-push does not come back by itself.

use serde_json::json;

use super::watch::Watcher;
use super::{during_the_suite, landed_files, offer, remote, with_branches};
use crate::support::{World, wait_until};

/// The file `secret` has landed from a branch that is still there, and another is made on top of the base.
fn after_a_leak(world: &World) -> String {
    let before = remote(world, "rev-parse main");
    offer(world, "leak", "touch secret");
    world.json("queue --land").exits(0);
    assert_eq!(landed_files(world), "secret");
    world.author("git fetch -q origin main; git checkout -qB later FETCH_HEAD; touch later; save");
    before
}

#[test]
fn a_change_that_landed_in_the_dropped_commits_or_contains_them_waits() {
    for method in ["merge", "squash", "rebase"] {
        let world = with_branches(&format!("[merge]\nmethod = '{method}'"));
        let before = after_a_leak(&world);
        world.author(&format!("git push -qf origin {before}:main later:refs/heads/land/later"));
        offer(&world, "other", "touch other");
        for _ in 0..2 {
            let ran = world.json("queue --land --rerun").exits(0);
            for index in [0, 1] {
                let reason = ran.each("reason")[index].to_string();
                assert!(reason.contains("taken out of the base"), "{method}: {reason}");
            }
            assert_eq!(landed_files(&world), "other");
        }
        // Neither a cleaned state folder nor a new head lets it in.
        world.json("clean").exits(0);
        offer(&world, "leak", "git reset -q --hard origin/land/leak; touch more");
        world.json("queue --land").exits(0);
        assert_eq!(landed_files(&world), "other");

        world.json("queue --land --retry origin/land/leak").exits(0);
        assert_eq!(landed_files(&world), "more other secret");
    }
}

#[test]
fn the_records_tell_what_was_dropped_if_its_commits_are_gone_everywhere() {
    let world = with_branches("[merge]\nmethod = 'squash'");
    let before = after_a_leak(&world);
    remote(&world, &format!("update-ref refs/heads/main {before}; git gc -q --prune=now"));
    world.json("clean").exits(0);
    assert_eq!(world.json("queue --land").exits(0).each("state"), json!(["waits"]));
    assert_eq!(
        world.json("queue --land origin/land/leak").exits(0).each("state"),
        json!(["landed"])
    );
}

#[test]
fn a_watcher_notices_and_a_retry_reaches_it() {
    let world = with_branches("");
    let before = remote(&world, "rev-parse main");
    let watcher = Watcher::start(&world, "");
    offer(&world, "leak", "touch secret");
    watcher.says("landed      origin/land/leak");
    remote(&world, &format!("update-ref refs/heads/main {before}"));
    watcher.says("rewritten");
    watcher.says("waits       origin/land/leak: it contains");
    offer(&world, "other", "touch other");
    watcher.lands("other");
    world.json("queue --retry origin/land/leak").exits(0);
    watcher.lands("other secret");
}

#[test]
fn a_clone_that_is_behind_does_not_look_like_a_force_push_offline() {
    let world = with_branches("");
    after_a_leak(&world);
    world.json("queue --offline").exits(0);
    assert!(world.has_stored("base-moved") && !world.has_stored("base-rewritten"));
}

#[test]
fn a_later_landing_that_survives_the_rewrite_excuses_only_what_is_stacked_on_it() {
    let world = with_branches("[merge]\nmethod = 'squash'");
    let before = after_a_leak(&world);
    world.author("git push -q origin later:refs/heads/land/later");
    world.json("queue --land").exits(0);
    world.author(&format!(
        "git fetch -q origin main; git checkout -q FETCH_HEAD; git rebase -q --onto {before} HEAD^; git push -qf origin HEAD:main"
    ));
    offer(&world, "a", "git reset -q --hard later^; touch on-the-secret");
    offer(&world, "b", "git reset -q --hard later; touch on-later");
    world.json("queue --land").exits(0);
    assert_eq!(landed_files(&world), "later on-later");
}

#[test]
fn what_a_preview_has_seen_on_the_base_counts() {
    let world = with_branches("");
    world.json("queue --land").exits(0);
    let before = remote(&world, "rev-parse main");
    world.advance("touch secret");
    offer(&world, "a", "touch a");
    world.json("queue").exits(0);
    remote(&world, &format!("update-ref refs/heads/main {before}"));
    assert_eq!(world.json("queue --land").exits(0).each("state"), json!(["waits"]));
}

#[test]
fn what_another_run_lands_and_loses_during_the_suite_does_not_land_again() {
    let world = with_branches("");
    let before = remote(&world, "rev-parse main");
    offer(&world, "a", "touch secret");
    offer(&world, "b", "touch b");
    during_the_suite(&world, "touch ../began; until test -e ../dropped; do sleep 0.02; done");
    let running = world.landgate("queue --land").spawn();
    wait_until("the suite runs", || world.path("began").exists());
    world.json("queue --land origin/land/a --jobs 2").exits(0);
    remote(&world, &format!("update-ref refs/heads/main {before}; touch ../dropped"));
    running.wait().exits(0);
    assert_eq!(landed_files(&world), "b");
}
