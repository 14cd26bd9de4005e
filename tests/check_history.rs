//! The commits that a check can see.

use crate::support::World;

#[test]
fn without_history_there_is_one_commit_made_from_the_tree_alone() {
    let world = World::with_guard(
        r#"git rev-list --all --count; git for-each-ref; echo "${LANDGATE_BASE-unset}"
           git rev-parse HEAD 'HEAD^{tree}'"#,
        "",
        "",
    );
    world.sh("git tag v1");
    world.pull(2, "echo draft >one; save draft; echo 1 >one");
    let first = world.json("tree-health 1").exits(0);
    let log = first.check_log(0);
    assert!(log.starts_with("1\nunset\n"), "{log}");
    assert_eq!(first.each("tree")[0], log.lines().last().unwrap());
    assert_eq!(world.json("tree-health 2 --rerun").exits(0).check_log(0), log);
}

#[test]
fn with_history_there_are_the_landing_commits_the_tags_and_the_base() {
    let world = World::with_guard(
        r#"echo "$LANDGATE_BASE"; git log --no-merges --format=%s "$LANDGATE_BASE"..HEAD
           git describe --abbrev=0; git tag; git rev-list --count "$LANDGATE_BASE""#,
        "history = true",
        "",
    );
    world.sh("git tag local");
    let base = world.advance("echo new >new");
    world.author("git tag -am release v2; git push -q origin v2");
    let log = world.json("tree-health 1").exits(0).check_log(0);
    assert_eq!(log, format!("{base}\nchange 1\nv2\nlocal\nv2\n2\n"));
}

#[test]
fn with_history_the_base_has_its_usual_names() {
    let guard = "! git diff --name-only origin/main...HEAD | grep migrations/
        git rev-parse main origin/main upstream/main origin $LANDGATE_BASE | uniq";
    let world = World::with_guard(guard, "history = true", "");
    world.pull(2, "mkdir migrations; touch migrations/1");
    let base = world.advance("touch new");
    assert_eq!(world.json("tree-health 1").exits(0).check_log(0), format!("{base}\n"));
    assert_eq!(world.json("tree-health 2").exits(1).check_log(0), "migrations/1\n");

    // On another base there is no `origin/main`, and `!` must not make a pass of that.
    world.author("git push -q origin main:release");
    let ran = world.json("tree-health 1 --base origin/release").exits(1);
    assert_eq!(ran.check(0, "reason"), "exited 128");
    let named = "git rev-parse release origin/release origin | uniq";
    let ran = world.json(&format!("tree-health 1 --base origin/release -- sh -c '{named}'"));
    assert_eq!(ran.exits(0).check_log(0), format!("{base}\n"));
}

fn partial_clone(world: &World) {
    world.sh_in(
        ".",
        "git -C remote.git config uploadpack.allowFilter true; rm -rf clone
         git clone -q --no-checkout --filter=blob:none file://$ROOT/remote.git clone
         git -C clone rev-list --objects --missing=print HEAD | grep -q '^?'",
    );
}

#[test]
fn a_partial_clone_gives_a_whole_tree_and_the_diffs_since_the_base() {
    let world = World::new("echo kept >kept; echo old >edited");
    world.pull(1, "echo draft >edited; save draft; echo new >edited");
    partial_clone(&world);
    let before = world.fingerprint("clone");
    let check = "cat kept edited && git log -p $LANDGATE_BASE..HEAD";
    let log = world.json(&format!("tree-health 1 -- sh -c '{check}'")).exits(0).check_log(0);
    assert!(log.starts_with("kept\nnew\n") && log.contains("-old\n+draft\n"), "{log}");

    world.json("plan-suite 1 --keep $ROOT/kept -- true").exits(0);
    assert_eq!(world.fingerprint("clone"), before);
    assert_eq!(world.sh_in(".", "rm -rf state clone; git -C kept show HEAD:kept"), "kept");
}

#[test]
fn files_that_a_partial_clone_cannot_get_leave_the_tree_unmeasured() {
    let world = World::new("echo kept >kept");
    partial_clone(&world);
    let ran = world.json("tree-health HEAD --offline -- true").gives_no_verdict("partial clone");
    assert!(!ran.stdout.contains("rebuilding"), "{}", ran.stdout);
}
