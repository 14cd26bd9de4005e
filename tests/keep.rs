//! `plan-suite --keep`.

use crate::support::World;

#[test]
fn the_kept_checkout_holds_the_printed_tree_and_needs_nothing_else() {
    let world = World::with_policy("[suite.s]\nrun = 'touch litter; test ! -e one'", "");
    let report = world.json("plan-suite 1 --keep ../kept").exits(1).report();
    assert_eq!(report["kept"], world.path("kept").to_str().unwrap());
    let tree = world.sh_in(
        "kept",
        "rm -rf ../state ../clone; git fsck; git status --porcelain; git rev-parse 'HEAD^{tree}'",
    );
    assert_eq!(report["tree"], tree);
}

#[test]
fn a_folder_that_exists_or_is_in_the_repository_is_refused_and_so_is_steps() {
    let world = World::with_policy("", "");
    let keep = |rest: &str| world.landgate(&format!("plan-suite 1 --keep {rest} -- true")).run();
    world.sh_in("home", "echo mine >file");
    keep("../home").refuses("exists already");
    keep("inside").refuses("inside the repository");
    assert!(keep("../kept --steps").exits(2).stderr.contains("--steps"));
    assert_eq!(world.told("file"), ["mine"]);
    assert!(!world.path("kept").exists() && !world.path("clone/inside").exists());
}
