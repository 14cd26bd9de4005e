//! A submodule is filled in at its pinned commit, or the tree is unmeasured.

use crate::support::{Eavesdropper, World};

/// `pin PATH URL COMMIT` adds a submodule, with no need to reach it.
const PIN: &str = r#"pin() {
    git config -f .gitmodules "submodule.$1.path" "$1"; git config -f .gitmodules "submodule.$1.url" "$2"
    mkdir -p "$1"; git update-index --add --cacheinfo "160000,$3,$1"
}"#;
const NOWHERE: &str = "1111111111111111111111111111111111111111";

/// The base pins `lib` one commit before its tip, and `lib` pins `inner`.
fn world() -> World {
    World::with_guard(
        "cat lib/version lib/inner/name; git status --porcelain; touch lib/litter",
        "",
        &format!(
            "{PIN}
             (git init -q ../inner; cd ../inner; echo inner >name; save)
             (git init -q ../lib; cd ../lib; pin inner ../inner $(git -C ../inner rev-parse HEAD)
              for version in 1 2; do echo $version >version; save; done)
             pin lib ../lib $(git -C ../lib rev-parse HEAD~)"
        ),
    )
}

#[test]
fn nested_submodules_with_relative_addresses_are_filled_in_as_pinned() {
    let world = world();
    world.pull(2, &format!("{PIN}; pin lib ../lib $(git -C ../lib rev-parse HEAD)"));
    world.pull(
        3,
        "git rm -q lib; mkdir -p lib/inner; echo 3 >lib/version; echo plain >lib/inner/name",
    );
    world.pull(4, "echo 4 >four");
    let before = world.fingerprint("clone");
    let ran = world.json("tree-health 1 2 3 4").exits(0);
    assert_eq!(
        [0, 1, 2, 3].map(|index| ran.check_log(index)),
        ["1\ninner\n", "2\ninner\n", "3\nplain\n", "1\ninner\n"]
    );
    assert_eq!(world.fingerprint("clone"), before);
}

#[test]
fn a_kept_checkout_keeps_its_submodules() {
    let world = world();
    world.json("plan-suite 1 --keep ../kept -- true").exits(0);
    let kept = "rm -rf ../state ../inner; git status --porcelain; git -C lib/inner show HEAD:name";
    assert_eq!(world.sh_in("kept", kept), "inner");
}

#[test]
fn a_submodule_that_cannot_be_had_leaves_that_tree_unmeasured() {
    let world = world();
    world.json("tree-health HEAD --offline").gives_no_verdict("has not been fetched");
    for (script, cause) in [
        (format!("pin lib ../lib {NOWHERE}"), "submodule lib cannot be filled in"),
        (format!("pin lib ../gone {NOWHERE}"), "submodule lib cannot be filled in"),
        ("git rm -q .gitmodules".to_owned(), "gives no address"),
    ] {
        world.pull(2, &format!("{PIN}; {script}"));
        assert_eq!(
            world.json("tree-health 2 1").gives_no_verdict(cause).check(1, "verdict"),
            "pass"
        );
    }
    world.json("tree-health HEAD --offline").exits(0);
}

#[test]
fn credentials_go_to_an_address_that_the_base_names_and_not_to_a_changes_own() {
    let server = Eavesdropper::start();
    let world = World::with_guard("true", "", "");
    world.sh_in("home", "git config -f .gitconfig http.extraHeader 'Authorization: from-home'");
    world.sh("git config http.extraHeader 'Authorization: from-clone'");
    let add = format!("{PIN}; pin lib {}/lib.git {NOWHERE}", server.url);

    world.pull(2, &add);
    world.json("tree-health 2").gives_no_verdict("submodule lib");
    let heard = server.heard();
    assert!(heard.contains("GET /lib.git") && !heard.contains("Authorization"), "{heard}");

    world.advance(&add);
    world.json("tree-health 1").gives_no_verdict("submodule lib");
    let heard = server.heard();
    assert!(heard.contains("from-home") && heard.contains("from-clone"), "{heard}");
}
