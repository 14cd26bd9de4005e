//! A submodule that both sides move merges as it does for `git merge` with the submodule checked out.

use landgate_test_forges::{Fake, NewPull};
use serde_json::{Value, json};

use crate::queue::give_identity;
use crate::queue::watch::Watcher;
use crate::support::{Eavesdropper, Hosted, World, wait_until};

const METHODS: [&str; 3] = ["merge", "squash", "rebase"];
const COMMANDS: [&str; 6] =
    ["order", "tree-health", "sequence", "plan-suite", "landing-diff", "queue"];

/// The submodule's history is `first`, `a`, `b` and `c`, with `aside` on top of `a`. The base pins `a`.
const PROJECT: &str = r#"
(git init -q -b main ../lib; cd ../lib
 for name in first a b c; do echo $name >version; save; git tag $name; done
 git checkout -qb other a; echo aside >version; save; git tag aside)
git config -f .gitmodules submodule.lib.path vendor/lib; git config -f .gitmodules submodule.lib.url ../lib
mkdir -p vendor/lib; git update-index --add --cacheinfo 160000,$(git -C ../lib rev-parse a),vendor/lib
printf 'guard.g.run = "cat vendor/lib/version"\nsuite.s.run = "true"\n' >landgate.toml"#;

fn pin(tag: &str) -> String {
    format!("git update-index --cacheinfo 160000,$(git -C ../lib rev-parse {tag}),vendor/lib")
}

fn world() -> World {
    let world = World::new(PROJECT);
    give_identity(&world);
    world
}

/// The tree that `git merge` makes of pull request 1, with the submodule checked out.
fn merged_by_git(world: &World) -> Value {
    let tree = world.sh_in(
        ".",
        "git -c protocol.file.allow=always clone -q --recurse-submodules remote.git truth; cd truth
         git fetch -q --no-recurse-submodules origin refs/pull/1/head
         if git merge -q --no-edit FETCH_HEAD >&2; then git rev-parse HEAD:; fi",
    );
    if tree.is_empty() { Value::Null } else { json!(tree) }
}

fn landed_version(world: &World) -> String {
    world.sh_in("lib", "git show $(git -C ../remote.git rev-parse main:vendor/lib):version")
}

/// Runs every command under every method, and returns the tree that all of them and git agree on.
fn assert_as_git(world: &World) -> Value {
    let tree = merged_by_git(world);
    for method in METHODS {
        for command in COMMANDS {
            let ran = world.json(&format!("{command} 1 --method {method}"));
            assert_eq!(ran.each("tree")[0], tree, "{command} {method}: {}", ran.stdout);
            ran.exits(if tree.is_null() { 3 } else { 0 });
        }
    }
    tree
}

#[test]
fn the_commit_that_contains_the_other_lands() {
    for (of_base, of_change) in [("c", "b"), ("b", "c")] {
        let world = world();
        world.pull(1, &format!("{}; touch one", pin(of_change)));
        world.advance(&pin(of_base));
        let before = world.fingerprint("clone");
        assert!(assert_as_git(&world).is_string());
        world.json("queue 1 --land").exits(0);
        assert_eq!(landed_version(&world), "c");
        assert_eq!(world.fingerprint("clone"), before);
    }
}

#[test]
fn commits_that_have_diverged_or_go_backwards_conflict() {
    for (of_change, cause) in [("aside", "neither contains the other"), ("first", "forwards")] {
        let world = world();
        world.pull(1, &pin(of_change));
        world.advance(&pin("c"));
        assert_eq!(assert_as_git(&world), Value::Null);
        let ran = world.json("order 1");
        assert_eq!(ran.each("conflicts"), json!([["vendor/lib"]]));
        assert!(ran.each("reason").to_string().contains(cause), "{}", ran.stdout);
    }
}

#[test]
fn a_conflict_beside_it_stays_and_is_the_only_one_named() {
    let world = world();
    world.pull(1, &format!("{}; echo 1 >file", pin("b")));
    world.advance(&format!("{}; echo 2 >file", pin("c")));
    let ran = world.json("order 1").exits(3);
    assert_eq!(ran.each("conflicts"), json!([["file"]]));
    assert!(!ran.stdout.contains("vendor"), "{}", ran.stdout);
}

#[test]
fn two_changes_that_move_it_land_together() {
    for method in METHODS {
        let world = world();
        for (number, tag) in [(1, "c"), (2, "b"), (3, "aside")] {
            world.pull(number, &format!("{}; touch {tag}", pin(tag)));
        }
        let order = world.json(&format!("order 1 2 3 --method {method}")).exits(0);
        assert_eq!(order.report()["plan"], json!(["1", "2"]));
        assert_eq!(order.each("dirties")[0], json!([{ "id": "3", "paths": ["vendor/lib"] }]));
        let queue = world.json(&format!("queue 1 2 3 --land --method {method}")).exits(3);
        assert_eq!(queue.each("state"), json!(["landed", "landed", "held"]));
        assert_eq!(queue.report()["tree"], order.report()["tree"]);
        assert_eq!(landed_version(&world), "c");
    }
}

#[test]
fn a_submodule_that_cannot_be_fetched_is_a_conflict_only_until_it_can() {
    for method in METHODS {
        let world = world();
        world.pull(1, &format!("{}; touch one", pin("b")));
        world.pull(2, &pin("c"));
        // The user's checkout has all the commits, which must make no difference.
        world.sh("git -c protocol.file.allow=always submodule -q update --init");
        let order = |changes: &str| world.json(&format!("order {changes} --method {method}"));

        world.sh("mv ../lib ../away");
        let ran = order("1 2").exits(0);
        assert_eq!(ran.report()["plan"], json!(["1"]));
        assert!(ran.report()["notes"].to_string().contains("until it can be fetched"));
        world.sh("mv ../away ../lib");
        assert_eq!(order("1 2").exits(0).report()["plan"], json!(["1", "2"]));

        world.advance(&pin("c"));
        world.sh("rm -r ../state; mv ../lib ../away");
        order("1").exits(3);
        world.sh("mv ../away ../lib");
        order("1").exits(0);
    }
}

#[test]
fn a_watcher_lands_the_change_once_the_submodule_can_be_fetched() {
    let world = world();
    world.advance("echo 'queue.branches = \"land/*\"' >>landgate.toml");
    world.pull(1, &pin("c"));
    world.advance(&pin("b"));
    world.author("git push -q origin pr1:refs/heads/land/one; mv ../lib ../away");
    let watcher =
        Watcher::of(&world, "watcher", world.landgate("queue --land --watch --every 50ms"));
    let says = |text| std::fs::read_to_string(world.path("watcher.out")).unwrap().contains(text);
    wait_until("it is held", || says("held"));
    world.author("mv ../away ../lib");
    wait_until("it has landed", || says("landed"));
    assert_eq!(watcher.stop().matches("held").count(), 1);
    assert_eq!(landed_version(&world), "c");
}

#[test]
fn a_merge_goes_to_no_address_that_a_change_chose() {
    let server = Eavesdropper::start();
    let world = world();
    let redirect = format!("git config -f .gitmodules submodule.lib.url {}/lib.git", server.url);
    world.pull(1, &format!("{}; {redirect}", pin("c")));
    world.advance(&pin("b"));
    world.json("order 1").exits(0);
    assert_eq!(server.heard(), "");
}

#[test]
fn it_stays_a_conflict_where_the_forge_merges() {
    let hosted = Hosted::new(Fake::github(), PROJECT);
    hosted.open(NewPull::default(), &pin("c"));
    hosted.advance(&pin("b"));
    hosted.by(&hosted.author, "order 1").run().exits(0);
    hosted.advance("echo 'queue.land = \"forge\"' >>landgate.toml");
    hosted.by(&hosted.author, "queue 1 --land").run().exits(3);
}
