//! Which commit is the base.

use serde_json::{Value, json};

use crate::support::World;

/// The remote's `main` has moved since the clone was made. Gives its new tip.
fn moved() -> (World, String) {
    let world = World::new("echo 1 >a");
    world.pull(1, "echo 1 >b");
    let tip = world.advance("echo 2 >a");
    (world, tip)
}

fn base(world: &World, flags: &str) -> Value {
    world.json(&format!("order 1 {flags}")).exits(0).report()["base"].clone()
}

#[test]
fn the_base_is_the_remotes_tip_now_and_the_tracking_ref_stays() {
    let (world, tip) = moved();
    assert_ne!(world.sh("git rev-parse origin/main"), tip);
    let before = world.fingerprint("clone");
    assert_eq!(base(&world, "")["commit"], tip);
    let tip = world.advance("echo 3 >a");
    assert_eq!(base(&world, "")["commit"], tip);
    assert_eq!(world.fingerprint("clone"), before);
}

#[test]
fn a_tracking_name_is_read_from_the_remote_in_any_spelling() {
    let (world, tip) = moved();
    world.author("git push -q origin main:refs/heads/feature/HEAD");
    for (typed, branch) in [
        ("origin/main", "main"),
        ("remotes/origin/main", "main"),
        ("refs/remotes/origin/main", "main"),
        ("origin/HEAD", "main"),
        ("origin", "main"),
        ("@{upstream}", "main"),
        ("origin/main~0", "main~0"),
        ("origin/feature/HEAD", "feature/HEAD"),
    ] {
        let base = base(&world, &format!("--base {typed}"));
        assert_eq!(base["commit"], tip, "{typed}");
        assert_eq!(base["ref"], format!("refs/remotes/origin/{branch}"));
    }
}

#[test]
fn a_local_branch_tag_or_commit_is_taken_as_it_is() {
    let (world, _) = moved();
    let old = world.sh("git tag -am release v1; git rev-parse main");
    for typed in ["main", "v1", &old] {
        assert_eq!(base(&world, &format!("--base {typed}"))["commit"], old);
    }
}

#[test]
fn a_local_namesake_of_the_remotes_branch_gets_a_warning() {
    let (world, tip) = moved();
    let old = world.sh("git branch origin/main main; git rev-parse main");
    let report = world.json("order 1 --base origin/main").exits(0).report();
    assert_eq!(report["base"]["commit"], tip);
    assert!(report["notes"][0].as_str().unwrap().contains("a local branch is also called"));
    assert_eq!(base(&world, "--base refs/heads/origin/main")["commit"], old);
}

#[test]
fn the_default_branch_is_the_one_that_the_remote_names_now() {
    let (world, _) = moved();
    let trunk = world.author(
        "git checkout -qb trunk; save trunk; git push -q origin trunk
         git -C ../remote.git symbolic-ref HEAD refs/heads/trunk; git rev-parse HEAD",
    );
    let base = base(&world, "");
    assert_eq!([&base["ref"], &base["commit"]], ["refs/remotes/origin/trunk", &trunk]);
}

#[test]
fn a_fork_lands_on_its_upstream_unless_told_otherwise() {
    let (world, tip) = moved();
    let old = world.sh("git clone -q --bare . ../fork.git; git remote rename origin upstream
         git remote add origin $ROOT/fork.git; git rev-parse main");
    assert_eq!(base(&world, "")["commit"], tip);
    assert_eq!(world.json("order main --remote origin").exits(0).report()["base"]["commit"], old);
}

#[test]
fn a_lone_remote_may_have_any_name_but_two_need_a_choice() {
    let (world, tip) = moved();
    world.sh("git remote rename origin work");
    assert_eq!(base(&world, "")["commit"], tip);
    world.sh("git remote add play $ROOT/remote.git");
    world.landgate("order 1").run().refuses("which remote");
    assert_eq!(base(&world, "--remote play")["commit"], tip);
}

#[test]
fn with_no_remote_the_base_is_main_or_else_master() {
    let world = World::new("echo 1 >a");
    world.sh("git remote remove origin; git branch master; git checkout -qb topic; save");
    let name = || world.json("order").exits(0).report()["base"]["ref"].clone();
    assert_eq!(name(), "refs/heads/main");
    world.sh("git branch -qD main");
    assert_eq!(name(), "refs/heads/master");
}

#[test]
fn offline_uses_what_the_clone_has_and_says_so() {
    let (world, _) = moved();
    let old = world.sh("git fetch -q origin refs/pull/1/head:refs/pull/1/head --refmap=
         git branch mine/head; rm -rf ../remote.git; git rev-parse origin/main");
    let ran = world.json("order 1 --offline").exits(0);
    assert_eq!(ran.report()["base"]["commit"], old);
    assert_eq!(ran.each("id"), json!(["1"]));
    assert!(ran.report()["notes"][0].as_str().unwrap().contains("the base may be old"));
    world.landgate("order 2 --offline").run().refuses("with --offline");
    world.landgate("order origin/mine/head --offline").run().refuses("no branch `mine/head`");
}
