//! Nothing that an earlier run, another run or a collection of garbage leaves decides a verdict.

mod links;
mod lost_objects;
mod random;
mod warm;

use crate::support::World;

/// The verdict on one pull request, landed alone.
#[track_caller]
fn verdict(world: &World, number: u32) -> String {
    let ran = world.json(&format!("tree-health {number}"));
    ran.check(0, "verdict").as_str().unwrap_or_else(|| panic!("{}", ran.stdout)).to_owned()
}

/// Adds to a pull request a file whose name has 300 letters. git writes all other files first.
fn add_a_name_too_long(world: &World, number: u32) {
    world.author(&format!(
        r#"blob=$(git hash-object -w /dev/null)
           tree=$((git ls-tree pr{number}; printf '100644 blob %s\t{}\n' $blob) | git mktree)
           git push -qf origin $(git commit-tree -p pr{number} -m long $tree):refs/pull/{number}/head"#,
        "z".repeat(300)
    ));
}

/// If `$HOME/signal` names a signal, landgate gets it during its next checkout, when git has
/// written the files but not yet the index. Each checkout lists what it left in `$HOME/written`.
fn watch_checkouts(world: &World) {
    world.intercept(
        "read-tree",
        r#"list() { find $ROOT/state/*/slots/*/tree -name .git -prune -o -print >$ROOT/home/written; }
           if ! test -e $ROOT/home/signal; then git "$@"; code=$?; list; exit $code; fi
           signal=$(cat $ROOT/home/signal); rm -f $ROOT/home/signal $ROOT/index
           test ! -e "$GIT_INDEX_FILE" || cp -p "$GIT_INDEX_FILE" $ROOT/index
           GIT_INDEX_FILE=$ROOT/index git "$@"; list
           kill -$signal $PPID; test $signal = KILL || exec sleep 60"#,
    );
}
