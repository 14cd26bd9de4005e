//! `submit` of branches and commits, from the work trees of one clone.

mod answers;
mod fleet;
mod jj;
mod pulls;
mod waiting;

use std::fs;

use crate::queue::{give_identity, project};
use crate::support::{Invocation, Running, World, wait_until};

/// Whether the base is the remote's `main`, or that of a clone with no remote.
#[derive(Clone, Copy, PartialEq)]
enum Base {
    Remote,
    Local,
}

/// `more` is added to the queue's usual policy.
fn world(base: Base, more: &str) -> World {
    let world = World::new(&project(more));
    give_identity(&world);
    if base == Base::Local {
        world.sh("git remote remove origin");
    }
    world
}

/// Makes the work tree `NAME` on a branch of that name, and commits there what `script` does.
fn work_tree(world: &World, name: &str, script: &str) -> String {
    world.sh(&format!(
        "git worktree add -q -b {name} ../{name} main; cd ../{name}\n{script}\nsave {name}; git rev-parse HEAD"
    ))
}

fn submit_in(world: &World, folder: &str, flags: &str) -> Invocation {
    world.landgate(&format!("submit {flags}")).in_folder(folder)
}

/// Runs git in the repository that has the base.
fn on_base(world: &World, base: Base, arguments: &str) -> String {
    let folder = if base == Base::Remote { "remote.git" } else { "clone" };
    world.sh_in(folder, &format!("git {arguments}"))
}

/// The changes that the base's trailers name, in the order in which they landed.
fn landed(world: &World, base: Base) -> Vec<String> {
    let format = "--format='%(trailers:key=Landgate-Change,valueonly)'";
    let names = on_base(world, base, &format!("log --first-parent --reverse {format} main"));
    names.split_whitespace().map(str::to_owned).collect()
}

/// Has the next run of the suite wait for [`release_suite`].
pub fn block_suite(world: &World) {
    let script = "touch $HOME/../blocked; while test -e $HOME/../blocked -a ! -e $HOME/../released; do sleep 0.05; done";
    fs::write(world.path("during"), script).unwrap();
}

fn release_suite(world: &World) {
    fs::write(world.path("released"), "").unwrap();
}

/// Submits from `folder`, and returns once that command does the queue's work, and its suite is blocked.
fn start_blocked(world: &World, folder: &str, flags: &str) -> Running {
    block_suite(world);
    let running = submit_in(world, folder, flags).spawn();
    wait_until("the suite has begun", || world.path("blocked").exists());
    running
}

/// Waits until the journal has had this many submissions.
fn await_submissions(world: &World, count: usize) {
    wait_until("all are submitted", || {
        let segments =
            world.kept_in("journal").into_iter().filter_map(|it| fs::read_to_string(it).ok());
        segments.collect::<String>().matches(r#""event":"submitted""#).count() >= count
    });
}
