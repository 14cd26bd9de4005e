//! Changes that branched off long ago: the base's history since then is not read for each of them.

use serde_json::json;

use crate::queue::give_identity;
use crate::support::World;

const CHANGES: u32 = 8;
/// The base gains this many commits before the marked one, and as many after it.
const HALF: u32 = 40;

/// Each change adds a file to one of the first commits. The tag `middle` is on a commit far from both ends.
fn world() -> World {
    let world = World::new("touch file");
    give_identity(&world);
    for number in 1..=CHANGES {
        world.pull(number, &format!("echo {number} >file{number}"));
        world.advance(&format!("echo {number} >news"));
    }
    world.author(&format!(
        r#"for n in $(seq {last}); do
             echo 'commit refs/heads/main'
             echo "committer T <t@example.invalid> $((1710000000 + n)) +0000"
             echo 'data 0'
             test $n != 1 || echo 'from refs/heads/main^0'
             printf 'M 644 inline news\ndata <<END\nday %s\nEND\n' $n
           done | git fast-import --quiet
           git reset -q --hard; git tag middle main~{HALF}; git push -q origin main"#,
        last = 2 * HALF
    ));
    world
}

/// Counts the git commands that read the commit `middle`, as git's trace of reads from packs shows.
fn readings(world: &World, arguments: &str) -> u32 {
    world.sh_in(".", "rm -rf state traces; mkdir traces");
    world.json(arguments).exits(0);
    let middle = world.author("git rev-parse middle");
    world
        .sh(&format!(
            r#"index=$(ls .git/objects/pack/*.idx)
               offset=$(git show-index <$index | grep {middle} | cut -d' ' -f1)
               grep -lE "$(basename $index .idx).pack $offset$" ../traces/* | wc -l"#
        ))
        .parse()
        .unwrap()
}

#[test]
fn more_changes_do_not_make_git_read_the_history_more_often() {
    let world = world();
    world.sh("git fetch -q; git repack -qad");
    world.install(
        "git",
        r#"PATH=${PATH#*:}; GIT_TRACE_PACK_ACCESS=$ROOT/traces/$1-$$ exec git "$@""#,
    );
    for command in ["order --method rebase", "queue --method rebase", "tree-health --method rebase"]
    {
        let check = if command.starts_with("order") { "" } else { "-- true" };
        let few = readings(&world, &format!("{command} 1 2 3 4 {check}"));
        let many = readings(&world, &format!("{command} 1 2 3 4 5 6 7 8 {check}"));
        assert!(few > 0, "{command} must be seen to read it");
        assert_eq!(many, few, "{command}");
    }
}

#[test]
fn a_rebase_still_skips_a_patch_that_the_base_took_long_ago() {
    let world = World::new("touch file");
    world.pull(1, "echo 1 >picked; save picked; touch one");
    world.pull(2, "touch two");
    world.advance("echo 1 >picked");
    // Picked again, the commit would conflict with this.
    world.advance("echo 2 >picked");
    world.advance("touch newer");
    let ran = world.json("tree-health 1 2 --method rebase -- grep 2 picked").exits(0);
    assert_eq!(ran.each("verdict"), json!(["pass", "pass"]));
}
