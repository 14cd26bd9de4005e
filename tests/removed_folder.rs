//! The current folder is removed under a run, which goes on or names the true cause.

use serde_json::json;

use crate::queue::watch::Watcher;
use crate::queue::{give_identity, project};
use crate::support::{World, wait_until};

const WATCH: &str = "queue --land --watch --every 50ms";

/// The clone has an empty folder `inner`, and the queue takes the branches `land/*`.
fn world() -> World {
    let world = World::new(&project("[queue]\nbranches = 'land/*'"));
    give_identity(&world);
    world.sh("mkdir inner");
    world
}

/// Offers a change that adds the file `name`, and waits until it has landed.
#[track_caller]
fn land(world: &World, name: &str) {
    world.author(&format!(
        "git checkout -q -B {name} main; touch {name}; save; git push -q origin HEAD:land/{name}"
    ));
    wait_until(&format!("{name} has landed"), || {
        world.sh_in("remote.git", &format!("git ls-tree --name-only main {name}")) == name
    });
}

#[test]
fn a_run_goes_on_without_the_folder_that_it_started_in() {
    // Losing its objects makes the run start afresh, and look for the repository again.
    let remove = "cd $HOME/..; if rmdir clone/inner; then rm -r state/*/scratch.git/objects/??; fi";
    let world = World::with_guard(remove, "", "touch file");
    give_identity(&world);
    world.sh("mkdir inner");
    let ran = world.landgate("queue 1 --land --json").in_folder("clone/inner").run();
    assert!(!world.path("clone/inner").exists());
    assert_eq!(ran.exits(0).each("state"), json!(["landed"]));
}

#[test]
fn a_run_whose_clone_is_removed_says_so() {
    let world = World::with_guard("rm -rf $HOME/../clone", "", "touch file");
    world.landgate("tree-health 1").run().refuses("clone has been removed");
}

#[test]
fn a_run_that_starts_in_a_removed_folder_says_so() {
    let world = world();
    world.install(
        "vanish",
        &format!(r#"rmdir "$PWD"; exec '{}' "$@""#, env!("CARGO_BIN_EXE_landgate")),
    );
    let vanish = world.path("bin/vanish");
    let landgate = world.binary(vanish.to_str().unwrap(), "order").in_folder("clone/inner");
    landgate.run().refuses("the current folder has been removed");
}

#[test]
fn a_watcher_finds_its_repository_again_without_the_folder_that_it_started_in() {
    let world = world();
    let watcher = Watcher::of(&world, "watcher", world.landgate(WATCH).in_folder("clone/inner"));
    land(&world, "one");
    world.sh("rmdir inner");
    land(&world, "two");
    // This makes the watcher start afresh, as it also does from time to time.
    world.sh_in(".", "mv state/*/scratch.git old-scratch.git");
    land(&world, "three");
    watcher.stop();
}

#[test]
fn a_watcher_whose_clone_is_removed_says_so_and_goes_on_once_it_is_back() {
    let world = world();
    let watcher = Watcher::of(&world, "watcher", world.landgate(WATCH));
    land(&world, "one");
    world.sh_in(".", "cp -R clone copy; rm -rf clone");
    watcher.says("clone has been removed");
    world.sh_in(".", "mv copy clone");
    land(&world, "two");
    watcher.stop();
}
