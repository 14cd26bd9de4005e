//! `init`: a first policy that loads, fits the project, and gives a true verdict.

mod cargo;
mod cmake_and_meson;
mod go;
mod make;
mod maven;
mod monorepos;
mod node;
mod python;

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use serde_json::json;

use crate::support::World;

const MAKE: &str =
    r"printf 'test := no\nall:\n\ttouch built\ncheck:\n\ttest -f built -a ! -f bug\n' > Makefile";
const PYTHON: &str = "mkdir tests; touch tests/test_a.py";
const CARGO: &str = "mkdir -p src; touch Cargo.toml; echo '#[test] fn a() {}' > src/lib.rs";
/// This is in the command of a suite that the user has to fill in.
const UNSET: &str = "exit 125";

fn policy(world: &World) -> String {
    fs::read_to_string(world.path("clone/landgate.toml")).unwrap()
}

#[track_caller]
fn writes(script: &str, present: &[&str], absent: &[&str]) {
    let world = World::new(script);
    world.landgate("init").run().exits(0);
    let policy = policy(&world);
    assert!(present.iter().all(|part| policy.contains(part)), "{present:?}\n{policy}");
    assert!(!absent.iter().any(|part| policy.contains(part)), "{absent:?}\n{policy}");
}

/// Asserts that `init` gives `why`, in its output and in the file, for a suite with no command.
#[track_caller]
fn leaves_unset(script: &str, why: &str) -> World {
    let world = World::new(script);
    let report = world.json("init").exits(0).report();
    let policy = policy(&world);
    assert!(report["init"]["unsure"].to_string().contains(why), "{report}");
    assert!(report["init"]["missing"].to_string().contains("no tree passes"), "{report}");
    assert!(policy.contains(why) && policy.contains(UNSET), "{policy}");
    world
}

/// Asserts that a harmless change passes under the new policy, and that one that runs `bug` fails.
#[track_caller]
fn catches(script: &str, bug: &str) -> World {
    let world = World::new(script);
    world.pull(1, "touch fine");
    world.pull(2, bug);
    with_cargo(&world);
    world.landgate("init").run().exits(0);
    world.landgate("plan-suite 1").run().exits(0);
    assert_eq!(world.json("plan-suite 2").exits(1).report()["base"]["verdict"], "pass");
    world
}

/// Goes past rustup, which has no toolchain in this home.
fn with_cargo(world: &World) {
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    world.sh(&format!("ln -s '{toolchain}'/{{cargo,rustc,rustdoc}} $ROOT/bin"));
}

/// Asserts that the queue holds back a change that runs `edit` and keeps the old lock file, as a
/// failure of `guard`, and that it lands one that runs `update` too.
#[track_caller]
fn fails_for_its_lock_file(world: &World, guard: &str, edit: &str, update: &str) {
    world.landgate("init").run().exits(0);
    world.sh("git config user.name Queue; git config user.email queue@example.invalid");
    world.advance("cp $ROOT/clone/landgate.toml .");
    world.pull(1, edit);
    world.pull(2, &format!("{edit}\n{update}"));
    let base = world.author("git rev-parse main");
    let tip = || world.sh_in("remote.git", "git rev-parse main");
    let held = world.landgate("queue --land 1").run().exits(1);
    assert!(held.stdout.contains(guard), "{}", held.stdout);
    assert_eq!(tip(), base);
    world.landgate("queue --land 2").run().exits(0);
    assert_ne!(tip(), base);
}

/// Asserts that three changes land in one run, each of which does `add` for the package `dep$n`, and so conflicts
/// with the others in `lock`. That must then pass the tool's `strict` check.
#[track_caller]
fn resolves_its_lock_file(world: &World, lock: &str, add: &str, strict: &str) {
    world.landgate("init").run().exits(0);
    world.sh("git config user.name Queue; git config user.email queue@example.invalid");
    world.advance("cp $ROOT/clone/landgate.toml .");
    for number in 1..=3 {
        world.pull(number, &format!("n={number}\n{add}"));
    }
    let ran = world.json("queue --land 1 2 3").exits(0);
    assert_eq!(ran.each("resolved"), json!([null, [lock], [lock]]));
    let text = world
        .author(&format!("git checkout -q main; git pull -q origin main; {strict}; cat {lock}"));
    assert!(["dep1", "dep2", "dep3"].iter().all(|name| text.contains(name)), "{text}");
}

#[test]
fn changelogs_near_the_top_get_a_table() {
    let script =
        format!("{MAKE}; mkdir -p docs src; touch CHANGES.rst docs/changelog.md src/history.txt");
    let table =
        "[resolve.changelog]\npaths = [\"CHANGES.rst\", \"docs/changelog.md\"]\nkeep = \"both\"";
    writes(&script, &[table], &["history.txt"]);
    writes(MAKE, &[], &["[resolve"]);
}

/// Gives a port on loopback where nothing listens.
fn closed_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[test]
fn the_policy_gives_true_verdicts_with_no_edit() {
    let world = World::new(&format!("{MAKE}; mkdir sub; touch sub/file"));
    world.pull(1, "touch fine");
    world.pull(2, "touch bug");
    world.landgate("plan-suite 1").run().refuses("landgate init");
    let ran = world.landgate("--json init").in_folder("clone/sub").run().exits(0);
    assert_eq!(ran.report()["init"]["projects"], json!(["Make"]));
    assert_eq!(world.sh("git status --porcelain"), "?? landgate.toml");
    world.landgate("tree-health 1 2").run().exits(0);
    world.landgate("plan-suite 1").run().exits(0);
    assert_eq!(world.json("plan-suite 1 2").exits(1).report()["base"]["verdict"], "pass");
}

#[test]
fn nothing_is_overwritten_or_written_through_a_link() {
    let world = World::new(MAKE);
    for script in ["echo mine > landgate.toml", "ln -sf elsewhere landgate.toml"] {
        world.sh(script);
        let before = world.fingerprint("clone");
        world.landgate("init").run().refuses("exists already");
        assert_eq!(world.fingerprint("clone"), before);
    }
}

#[test]
fn with_nothing_to_go_by_it_says_what_to_write() {
    for (script, cause) in [
        ("touch README", "[suite.tests]"),
        (
            r#"echo '{"scripts": {"test": "echo no test specified"}}' > package.json"#,
            "Node project",
        ),
        ("mkdir -p src/test; touch build.gradle src/test/A.java", "run = \"./gradlew test\""),
        ("mkdir -p examples/a; touch examples/a/go.mod", "examples/a/: taken for samples"),
        ("echo '{' > package.json", "cannot read package.json"),
    ] {
        let world = World::new(script);
        world.sh("touch Cargo.toml");
        world.landgate("init").run().refuses(cause);
        assert!(!world.path("clone/landgate.toml").exists());
    }
}

#[test]
fn what_is_missing_is_named() {
    let world = World::new("touch go.mod");
    world.sh("ln -s $(command -v git) $ROOT/bin/git");
    let ran =
        world.landgate("--format markdown init").env("PATH", world.path("bin")).run().exits(0);
    for missing in ["is not on PATH: install Go", "no suite was found"] {
        assert!(ran.stdout.contains(missing), "{}", ran.stdout);
    }
}

#[test]
fn cargo_go_and_maven_get_the_tools_that_they_use() {
    writes(
        &format!("{CARGO}; echo 'test: ; cargo test' > Makefile"),
        &["cargo test", "target/debug/"],
        &["nextest", "make"],
    );
    writes(
        "mkdir .config src; touch Cargo.toml; echo '#[test]' > src/lib.rs
         printf '[profile.ci.junit]\\r\\npath = \"r.xml\"' > .config/nextest.toml",
        &["--profile ci", "target/nextest/ci/r.xml", "--doc"],
        &[],
    );
    writes(
        "mkdir -p src/test; touch pom.xml mvnw src/test/A.java go.mod a_test.go",
        &["./mvnw -B", "--fail-at-end test", "surefire-reports", "go vet", "go test"],
        &["mvn -B"],
    );
}

#[test]
fn tests_behind_a_tag_or_a_feature_are_run_or_offered() {
    let go = "touch go.mod; echo '//go:build linux && slow' > a_test.go";
    writes(go, &["\nrun = \"go test -count=1 -tags slow ./...\""], &[]);
    writes(&format!("{go}; touch b_test.go"), &["#   run = \"go test -count=1 -tags slow"], &[]);
    let gated = r#"mkdir tests; touch Cargo.toml; echo '#![cfg(feature = "x")]' > tests/a.rs"#;
    let all = "run = \"cargo test --workspace --no-fail-fast --all-features";
    writes(gated, &[&format!("\n{all}")], &[]);
    writes(&format!("{gated}; {CARGO}"), &[&format!("#   {all}")], &[]);
}

#[test]
fn no_tree_passes_under_guards_alone() {
    let world = leaves_unset("echo 'all: ; true' > Makefile", "no suite was found");
    world.pull(1, "touch fine");
    world.landgate("tree-health 1").run().exits(0);
    assert!(world.json("plan-suite 1").exits(2).stdout.contains("\"unmeasured\""));
    for project in ["touch Cargo.toml", "touch go.mod", "touch setup.py", "touch CMakeLists.txt"] {
        leaves_unset(project, "no suite was found");
    }
}
