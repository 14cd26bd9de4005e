//! The user's `git gc` takes away objects that a `history` check borrows from the clone.

use super::verdict;
use crate::support::World;

/// This one passes, but fails if it cannot read the commits.
const READS: (&str, &str) = (r#"git log -p "$LANDGATE_BASE"..HEAD"#, "pass");
/// This one fails, but passes if it cannot read the commits.
const SEARCHES: (&str, &str) =
    (r#"if git log -p "$LANDGATE_BASE"..HEAD | grep password; then exit 1; fi"#, "fail");

/// A check runs it once, if `$HOME/collect` exists.
const COLLECT: &str = r#"if rm "$HOME/collect" 2>/dev/null; then (cd "$HOME/../clone"
    git branch -qD borrowed; git reflog expire --expire=now --all; git gc -q --prune=now); fi"#;

/// Pull request 1 has two commits, and the clone's branch `borrowed` is at `commit` of them.
fn borrowing(policy: &str, commit: &str) -> (World, String) {
    let world = World::with_policy(policy, "");
    world.pull(1, "echo password >one; save draft; echo 1 >one");
    let id = world.author(&format!(
        "git push -q ../clone {commit}:refs/heads/borrowed; git rev-parse {commit}"
    ));
    assert!(clone_has(&world, &id));
    (world, id)
}

fn clone_has(world: &World, id: &str) -> bool {
    world.sh(&format!("git cat-file -t {id} || true")) == "commit"
}

fn guard(name: &str, run: &str, rest: &str) -> String {
    format!("[guard.{name}]\nrun = '''\n{run}\n'''\n{rest}\n")
}

/// The run that meets the loss may be unmeasured. The one after it finds no wrong verdict stored.
#[track_caller]
fn assert_no_wrong_verdict(world: &World, lost: &str, right: &str) {
    let ran = world.json("tree-health 1");
    assert!(!clone_has(world, lost));
    assert!(ran.code == Some(2) || ran.each("verdict")[0] == right, "{}", ran.stdout);
    assert_ne!(ran.each("verdict")[0], if right == "pass" { "fail" } else { "pass" });
    let again = world.json("tree-health 1");
    assert_eq!(again.each("verdict")[0], right, "{}", again.stdout);
}

fn lose_during_the_check((run, right): (&str, &str)) {
    for commit in ["pr1^", "pr1"] {
        let policy = guard("history", &format!("{COLLECT}\n{run}"), "history = true");
        let (world, id) = borrowing(&policy, commit);
        world.sh_in("home", "touch collect");
        assert_no_wrong_verdict(&world, &id, right);
    }
}

#[test]
fn a_loss_during_a_check_is_not_blamed_on_the_change() {
    lose_during_the_check(READS);
}

#[test]
fn a_loss_during_a_check_gives_no_false_pass() {
    lose_during_the_check(SEARCHES);
}

#[test]
fn a_loss_earlier_in_the_run_gives_no_wrong_verdict() {
    for (run, right) in [READS, SEARCHES] {
        let policy = guard("first", COLLECT, "") + &guard("history", run, "history = true");
        let (world, id) = borrowing(&policy, "pr1^");
        world.sh_in("home", "touch collect");
        assert_no_wrong_verdict(&world, &id, right);
    }
}

#[test]
fn a_loss_between_runs_gives_no_wrong_verdict() {
    for (run, right) in [READS, SEARCHES] {
        let (world, id) = borrowing(&guard("history", run, "history = true"), "pr1^");
        assert_eq!(verdict(&world, 1), right);
        // On a new base the verdict is not reused, but the head is not fetched again.
        world.advance("touch newer");
        world.sh_in("home", &format!("touch collect; {COLLECT}"));
        assert_no_wrong_verdict(&world, &id, right);
    }
}

#[test]
fn a_broken_ref_that_no_check_needs_alters_no_verdict() {
    let world = World::with_guard("true", "", "");
    world.sh("git checkout -qb topic; touch new; save");
    world.sh(&format!("echo {} >.git/refs/heads/broken", "1".repeat(40)));
    world.json("tree-health topic --base main --offline").exits(0);
}
