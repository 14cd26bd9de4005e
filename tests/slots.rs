//! A reused checkout is as good as a new one, and cheaper.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::json;

use crate::support::World;

/// Pull requests 1 and 2 each add a file, so both trees must look the same to `check`.
fn sees_the_same_twice(check: &str, mess: &str, rest: &str, files: &str) -> World {
    let world = World::with_guard(&format!("{check}\n{mess}"), rest, files);
    world.pull(2, "echo 2 >two");
    let ran = world.json("tree-health 1 2").exits(0);
    assert_ne!(ran.check_log(0), "");
    assert_eq!(ran.check_log(1), ran.check_log(0));
    world
}

#[test]
fn untracked_files_of_the_user_or_an_earlier_tree_are_not_seen() {
    let world = World::with_guard(
        "git status --porcelain --ignored; test ! -e empty; test ! -e ../mine
         mkdir -p src/__pycache__ empty; touch src/__pycache__/a.pyc stray",
        "",
        "mkdir src; touch src/a.py; echo __pycache__ >.gitignore",
    );
    world.sh("touch mine; echo edit >src/a.py");
    world.pull(2, "echo 2 >two");
    let ran = world.json("tree-health 1 2").exits(0);
    assert_eq!(ran.check_log(0) + &ran.check_log(1), "");
}

#[test]
fn a_tracked_file_altered_in_the_same_second_at_the_same_size_is_restored() {
    let mess = r#"cp -p file "$TMPDIR/was"; echo evil >file; touch -r "$TMPDIR/was" file"#;
    let world = sees_the_same_twice("cat file", mess, "", "echo good >file");
    // A run may straddle a second, so that one try alone could prove nothing.
    for _ in 0..3 {
        let ran = world.json("tree-health 1 2 --rerun").exits(0);
        assert_eq!(ran.check_log(0) + &ran.check_log(1), "good\ngood\n");
    }
}

#[test]
fn what_a_check_made_read_only_is_restored_or_removed() {
    sees_the_same_twice(
        "test ! -e cache; ls -ld . src src/file src/tool | cut -c1-10",
        "mkdir -p cache/module; touch cache/module/file; chmod -R a-w .",
        "",
        "mkdir src; touch src/file src/tool; chmod +x src/tool",
    );
}

#[test]
fn links_that_a_check_left_are_not_followed() {
    let world = sees_the_same_twice(
        "cat src/file",
        r#"mkdir -p "$HOME/mine"; echo mine >>"$HOME/mine/file"; tree=$PWD
           if test -e one; then cd /; rm -r "$tree"; ln -s "$HOME/mine" "$tree"
           else rm -r src; ln -s "$HOME/mine" src; fi"#,
        "",
        "mkdir src; echo tracked >src/file",
    );
    world.json("tree-health 1 --rerun").exits(0);
    assert_eq!(world.told("mine/file"), ["mine"; 3]);
}

#[test]
fn moving_to_the_next_tree_touches_only_the_files_that_differ() {
    let world = World::with_guard("true", "", "mkdir src; echo a >src/same; echo a >src/edited");
    world.pull(2, "echo b >src/edited");
    let stamps_after = |change| {
        world.json(&format!("tree-health {change}")).exits(0);
        let files = world.kept_in("slots");
        ["tree/src/same", "tree/src/edited"].map(|name| {
            let file = files.iter().find(|file| file.ends_with(name)).unwrap().metadata().unwrap();
            (file.ino(), file.modified().unwrap())
        })
    };
    let (before, after) = (stamps_after(1), stamps_after(2));
    assert_eq!(before[0], after[0]);
    assert!(before[1].1 < after[1].1);
}

#[test]
fn warm_paths_alone_are_kept_and_only_for_checks_that_ask() {
    let world = World::with_guard(
        "mkdir -p build/cache; echo x >>build/cache/n; echo x >>build/n; cat build/cache/n build/n",
        "warm = ['build/cache']\n[guard.cold]\nrun = 'test ! -e build'",
        "",
    );
    world.pull(2, "echo 2 >two");
    let ran = world.json("tree-health 1 2").exits(0);
    assert_eq!([ran.check_log(0), ran.check_log(1)], ["x\nx\n", "x\nx\nx\n"]);
}

#[test]
fn a_file_that_one_tree_tracks_in_a_warm_folder_does_not_reach_the_next() {
    let world = World::with_guard("mkdir -p out; ls out; touch out/built", "warm = ['out']", "");
    world.pull(2, "mkdir out; touch out/tracked");
    world.pull(3, "mkdir out; touch out/tracked; echo '*.bat eol=crlf' >.gitattributes");
    for change in [2, 3] {
        let ran = world.json(&format!("tree-health {change} 1 --rerun")).exits(0);
        assert!(ran.check_log(0).contains("tracked"));
        assert_eq!(ran.check_log(1), "built\n");
    }
}

#[test]
fn new_attributes_apply_to_files_that_did_not_change() {
    let world = World::with_guard("cat file", "", "echo line >file");
    world.pull(2, "echo 'file eol=crlf' >.gitattributes");
    world.pull(3, "echo 3 >three");
    let ran = world.json("tree-health 1 2 3").exits(0);
    assert_eq!([0, 1, 2].map(|index| ran.check_log(index)), ["line\n", "line\r\n", "line\n"]);
}

#[test]
fn a_failing_tree_fails_in_the_cargo_target_of_a_passing_one() {
    let world = World::with_guard(
        "cargo check --offline --verbose",
        "warm = ['target']",
        r#"mkdir src; echo 'const _: () = assert!(1 == 1);' >src/lib.rs
           printf '[package]\nname = "a"\nedition = "2021"\n[workspace]\n' >Cargo.toml"#,
    );
    world.pull(2, "echo 2 >two");
    world.pull(3, "echo 'const _: () = assert!(1 == 2);' >src/lib.rs");
    let toolchain = Path::new(env!("CARGO")).parent().unwrap();
    let path = format!("{}:{}", toolchain.display(), std::env::var("PATH").unwrap());
    let ran = world.landgate("--json tree-health 1 2 3").env("PATH", path).run().exits(1);
    assert_eq!(ran.each("verdict"), json!(["pass", "pass", "fail"]));
    assert!(ran.check_log(1).contains("Fresh a"), "{}", ran.check_log(1));
    assert_eq!(ran.report()["base"]["verdict"], "pass");
}
