//! What `order` does not do twice, counted from the stages that `--verbose` shows.

use std::fs;

use crate::support::World;

/// 1 to 4 edit lines of `shared` that are far apart, 5 the same line as 1, and 6 another file.
fn world() -> World {
    let world = World::new("seq 40 >shared; seq 9 >other");
    for (number, line) in [(1, 1), (2, 10), (3, 20), (4, 30), (5, 1)] {
        world.pull(number, &format!("sed -i {line}s/$/-{number}/ shared"));
    }
    world.pull(6, "echo 6 >>other");
    world
}

/// How many landings, and how many files, `order` gave git to merge.
fn merges(world: &World, arguments: &str) -> (usize, usize) {
    let ran = world.landgate(&format!("order --verbose {arguments}")).run().exits(0);
    let count = |stage: &str| {
        let rest = ran
            .stderr
            .lines()
            .filter_map(|line| line.split_once(&format!("s {stage}")))
            .map(|(_, rest)| rest);
        rest.filter_map(|rest| {
            if rest.is_empty() {
                Some(1)
            } else {
                rest.strip_prefix(" (")?.strip_suffix(')')?.parse().ok()
            }
        })
        .sum()
    };
    (count("merging"), count("merging files that two changes edit"))
}

#[test]
fn a_new_or_pushed_change_costs_only_its_own_pairs() {
    let world = world();
    assert_eq!(merges(&world, "1 2 3 4 6"), (5, 6));
    assert_eq!(merges(&world, "1 2 3 4 6"), (0, 0));
    assert_eq!(merges(&world, "1 2 3 4 5 6"), (1, 4));
    world.pull(2, "sed -i 11s/$/-again/ shared");
    assert_eq!(merges(&world, "1 2 3 4 5 6"), (1, 4));
    assert_eq!(merges(&world, "1 2 3 4 5 6 --rerun"), (6, 10));
}

#[test]
fn pairs_outlive_a_move_of_the_base_that_spares_their_file() {
    let world = world();
    assert_eq!(merges(&world, "1 2 3"), (3, 3));
    world.advance("echo more >>other");
    assert_eq!(merges(&world, "1 2 3"), (3, 0));
    world.advance("echo more >>shared");
    assert_eq!(merges(&world, "1 2 3"), (3, 6));
}

#[test]
fn damaged_answers_cost_time_only() {
    let world = world();
    let expected = world.json("order 1 2 3 4 5 6").report();
    let damages: [fn(String) -> String; 2] =
        [|text| text.replace(":true", ":false"), |text| text[..text.len() / 2].to_owned()];
    for damage in damages {
        let stored = world
            .everything_under("state")
            .into_iter()
            .filter(|path| path.parent().unwrap().ends_with("forecast"));
        let damaged = stored.filter(|file| {
            let text = fs::read_to_string(file).unwrap();
            fs::write(file, damage(text.clone())).unwrap();
            damage(text.clone()) != text
        });
        assert!(damaged.count() > 0);
        assert_eq!(world.json("order 1 2 3 4 5 6").report(), expected);
    }
}

#[test]
fn the_objects_that_forecasting_writes_are_thrown_away() {
    let world = world();
    let tree = world.json("order 1 2").report()["tree"].as_str().unwrap().to_owned();
    let is_kept = || {
        world
            .everything_under("state")
            .iter()
            .any(|path| path.ends_with(format!("{}/{}", &tree[..2], &tree[2..])))
    };
    assert!(!is_kept());
    world.landgate("sequence 1 2 -- true").run().exits(0);
    assert!(is_kept());
}
