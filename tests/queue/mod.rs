//! `queue`: the search, landing, admission on a forge, and landing from a report.

mod admission;
pub mod flakes;
mod force_push;
mod gitea;
pub mod holds;
mod journal;
mod landing;
mod lanes;
mod messages;
mod poisoned;
mod policy_edits;
mod protect;
mod reports;
mod search;
mod stacks;
pub mod watch;

use crate::support::World;

/// The suite counts its runs in `../runs`, obeys a `../during` script once, and fails during an
/// `../outage`, on a file called `bad*`, or on `left` and `right` together. `more` is added to the policy.
pub fn project(more: &str) -> String {
    format!(
        r#"echo 0 >shared
cat >suite.sh <<END
echo run >>\$HOME/../runs
if mv \$HOME/../during \$HOME/../doing 2>/dev/null; then bash \$HOME/../doing; fi
test -e \$HOME/../outage && exit 1
test -e hang && sleep 600
ls bad* 2>/dev/null && test ! -e repair && exit 1
test ! -e left -o ! -e right
END
chmod +x suite.sh
cat >landgate.toml <<'END'
[guard.lint]
run = "test ! -e untidy"
[suite.tests]
run = "./suite.sh"
{more}
END"#
    )
}

pub fn give_identity(world: &World) {
    world.sh("git config user.name Lander; git config user.email lander@example.invalid");
}

fn world() -> World {
    let world = World::new(&project(""));
    give_identity(&world);
    world
}

/// A world whose queue takes the branches `land/*`. `more` is added to `[queue]`.
pub fn with_branches(more: &str) -> World {
    let world = World::new(&project(&format!("[queue]\nbranches = 'land/*'\n{more}")));
    give_identity(&world);
    world
}

/// Pushes what `script` does on top of the first commit to `land/NAME`.
pub fn offer(world: &World, name: &str, script: &str) {
    world.author(&format!(
        "git checkout -q -B {name} main\n{script}\nsave {name}; git push -qf origin HEAD:refs/heads/land/{name}"
    ));
}

pub fn suite_runs(world: &World) -> usize {
    std::fs::read_to_string(world.path("runs")).unwrap_or_default().lines().count()
}

/// Has the next suite run do `script` in the contributor's clone.
pub fn during_the_suite(world: &World, script: &str) {
    let identity = "export GIT_{AUTHOR,COMMITTER}_NAME=Other GIT_{AUTHOR,COMMITTER}_EMAIL=other@example.invalid";
    let script = format!("cd {}\n{identity}\n{script}", world.path("author").display());
    std::fs::write(world.path("during"), script).unwrap();
}

fn remote(world: &World, arguments: &str) -> String {
    world.sh_in("remote.git", &format!("git {arguments}"))
}

/// The files that changes have brought to the remote's `main`.
fn landed_files(world: &World) -> String {
    let files = remote(world, "ls-tree --name-only main");
    files
        .lines()
        .filter(|file| !["landgate.toml", "shared", "suite.sh"].contains(file))
        .collect::<Vec<_>>()
        .join(" ")
}
