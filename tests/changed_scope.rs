//! `LANDGATE_CHANGED`: what differs from the last tree that passed, or else nothing at all.

use crate::support::World;

const RUN: &str = r#"
if [ -n "${LANDGATE_CHANGED+set}" ]; then paste -sd, "$LANDGATE_CHANGED"; else echo unset; fi
test ! -e unmeasurable || exit 125
test ! -e bug"#;

fn scope(world: &World, arguments: &str) -> String {
    world.json(&format!("tree-health {arguments}")).check_log(0).trim().to_owned()
}

#[test]
fn only_a_pass_moves_the_record() {
    // The base is judged after a failure, and must not pass, or it would mend a spoilt record.
    let world = World::with_guard(&format!("{RUN}\ntest $(ls | wc -l) -gt 1 || exit 125"), "", "");
    for (number, file) in [(2, "unmeasurable"), (3, "bug"), (4, "'a b'"), (5, "five")] {
        world.pull(number, &format!("touch {file}"));
    }
    assert_eq!(scope(&world, "1"), "unset");
    assert_eq!(scope(&world, "2"), "one,unmeasurable");
    assert_eq!(scope(&world, "3"), "bug,one");
    assert_eq!(scope(&world, "4"), "a b,one");
    assert_eq!(world.json("tree-health 1").check(0, "cached"), true);
    assert_eq!(scope(&world, "5"), "five,one");
}

#[test]
fn in_any_doubt_it_is_unset() {
    let world = World::with_guard(RUN, "trusted = ['judge']", "touch judge");
    world.pull(2, "touch two");
    world.pull(3, "touch $'line\\nbreak'");
    world.pull(4, "echo edited >judge");
    world.pull(5, "touch five");
    assert_eq!(scope(&world, "1"), "unset");
    let with_another_key = world.landgate("--json tree-health 2 --pass-env X").env("X", "1").run();
    assert_eq!(with_another_key.check_log(0), "unset\n");
    for arguments in ["2 --rerun", "4", "3"] {
        assert_eq!(scope(&world, arguments), "unset", "{arguments}");
    }
    world.json("tree-health 1").exits(0);
    world.sh_in("state", "rm -r */scratch.git");
    assert_eq!(scope(&world, "5"), "unset");

    let world = World::with_guard(RUN, "history = true", "");
    world.pull(2, "touch two");
    assert_eq!([scope(&world, "1"), scope(&world, "2")], ["unset", "unset"]);
}
