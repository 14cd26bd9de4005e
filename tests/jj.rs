//! A commit in which jj has left a conflict unresolved is a conflict, although git merges it cleanly.

use serde_json::json;

use crate::queue::{give_identity, project};
use crate::support::World;

/// `conflict` commits what jj does: a folder for each side, our side's files, and a header that names the
/// trees. `resolve` takes the folders out again.
const JJ: &str = r#"
conflict() {
    for side in base-0 side-0 side-1; do mkdir .jjconflict-$side; echo $side >.jjconflict-$side/f; done
    echo side-0 >f; save conflicted
    trees=$(git rev-parse HEAD:.jjconflict-{side-0,base-0,side-1} | xargs)
    git reset -q $(git cat-file commit HEAD | sed "/^committer /a jj:trees $trees" | git hash-object -wt commit --stdin)
}
resolve() { git rm -rq .jjconflict-*; echo resolved >f; }
"#;
const COMMANDS: [&str; 6] =
    ["order", "tree-health", "sequence", "plan-suite", "landing-diff", "queue"];

/// Pull request 1 is sound, and 2 ends in what `script` commits.
fn world(script: &str) -> World {
    let world = World::new(&project(""));
    give_identity(&world);
    world.pull(1, "touch one");
    world.author(&format!(
        "{JJ} git checkout -qb pr2 main; {script}; git push -q origin HEAD:refs/pull/2/head"
    ));
    world
}

/// Every command calls 2 a conflict, and the queue lands 1 without it.
#[track_caller]
fn assert_conflicts(world: &World, method: &str, revision: &str) {
    let commit = world.author(&format!("git rev-parse --short=7 {revision}"));
    // The second forecast is a stored one.
    for command in COMMANDS.into_iter().chain(["order", "queue --land"]) {
        let ran = world.json(&format!("{command} 1 2 --method {method}")).exits(3);
        assert_eq!(ran.each("verdict")[1], "conflict", "{command} {method}");
        let reason = ran.each("reason")[1].to_string();
        assert!(reason.contains(&format!("{commit} has an unresolved jj conflict")), "{reason}");
    }
    let files = world.sh_in("remote.git", "git ls-tree --name-only main | xargs");
    assert_eq!(files, "landgate.toml one shared suite.sh");
}

#[test]
fn a_conflicted_head_is_a_conflict() {
    for method in ["merge", "squash", "rebase"] {
        assert_conflicts(&world("conflict"), method, "pr2");
    }
}

#[test]
fn so_is_a_copy_that_git_has_made_without_the_header() {
    let world = world("conflict; git reset -q $(git commit-tree HEAD: -p main -m copy)");
    assert!(!world.author("git cat-file commit pr2").contains("jj:trees"));
    assert_conflicts(&world, "squash", "pr2");
}

#[test]
fn a_conflict_that_a_later_commit_resolves_lands_only_by_squash() {
    let script = "touch first; save; conflict; resolve; save";
    for method in ["merge", "rebase"] {
        assert_conflicts(&world(script), method, "pr2~");
    }
    let world = world(script);
    for command in COMMANDS {
        world.json(&format!("{command} 1 2 --method squash")).exits(0);
    }
    let ran = world.json("queue 2 --land --method squash").exits(0);
    assert_eq!(ran.each("state"), json!(["landed"]));
    assert_eq!(world.sh_in("remote.git", "git show main:f"), "resolved");
}

#[test]
fn a_conflicted_commit_that_the_base_has_stops_no_other_change() {
    let world = world("conflict");
    world.advance("git merge -q pr2");
    world.pull(3, "touch three");
    world.pull(4, &format!("{JJ} resolve"));
    assert_eq!(world.json("queue 1 3 4 --land").exits(0).each("state"), json!(vec!["landed"; 3]));
}
