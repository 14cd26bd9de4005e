//! `init`: a first policy that loads, fits the project, and gives a true verdict.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::World;

const MAKE: &str =
    r"printf 'test := no\nall:\n\ttouch built\ncheck:\n\ttest -f built -a ! -f bug\n' > Makefile";
const PYTHON: &str = "mkdir tests; touch tests/test_a.py";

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
        &format!("touch Cargo.toml; {MAKE}"),
        &["cargo test", r#"["target"]"#],
        &["nextest", "make"],
    );
    writes(
        "mkdir .config src; touch Cargo.toml src/lib.rs
         printf '[profile.ci.junit]\\r\\npath = \"r.xml\"' > .config/nextest.toml",
        &["--profile ci", "target/nextest/ci/r.xml", "--doc"],
        &[],
    );
    writes(
        "mkdir -p src/test; touch pom.xml mvnw src/test/A.java go.mod a_test.go",
        &["./mvnw -B --fail-at-end test", "surefire-reports", "go vet", "go test"],
        &["warm ="],
    );
}

#[test]
fn a_binary_that_a_change_removes_does_not_stay_warm() {
    let world = World::new(
        r#"mkdir -p src/bin tests; printf '[package]\nname = "a"\nedition = "2021"' > Cargo.toml
           echo 'fn main() {}' > src/bin/tool.rs
           echo '#[test] fn built() { std::fs::metadata("target/debug/tool").unwrap(); }' > tests/a.rs"#,
    );
    world.pull(1, "touch other");
    world.pull(2, "rm src/bin/tool.rs");
    // Past rustup, which has no toolchain in this home.
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    world.sh(&format!("ln -s '{toolchain}'/{{cargo,rustc}} $ROOT/bin"));
    world.landgate("init").run().exits(0);
    world.landgate("plan-suite 1").run().exits(0);
    world.landgate("plan-suite 1 --rerun").run().exits(0);
    assert_eq!(world.json("plan-suite 2").exits(1).report()["base"]["verdict"], "pass");
}

#[test]
fn every_go_module_is_tested_or_named() {
    let modules = "mkdir -p sub testdata/x; touch {.,sub,testdata/x}/go.mod a_test.go";
    let ran = World::new(modules).json("init").exits(0);
    assert!(ran.stdout.contains("these Go modules are not tested: sub;"), "{}", ran.stdout);

    let world = World::new(&format!("{modules}; rm go.mod; touch go.work"));
    assert!(!world.json("init").exits(0).stdout.contains("not tested"));
    assert!(policy(&world).contains("go test -count=1 $(go list -m -f '{{.Path}}/...')"));
}

#[test]
fn vendored_go_modules_are_not_downloaded() {
    writes("touch go.mod", &["go mod download"], &[]);
    writes("mkdir vendor; touch go.mod vendor/modules.txt", &["go vet"], &["download"]);
}

#[test]
fn a_maven_module_that_a_change_removes_is_not_taken_from_the_users_repository() {
    writes(
        "mkdir -p a/src/test; touch a/src/test/A.java; echo '<module>a</module>' > pom.xml",
        &[
            "-Dmaven.repo.local=.repository test-compile",
            "-Dmaven.repo.local=.repository --fail-at-end test",
            r#"warm = [".repository"]"#,
        ],
        &[],
    );
}

#[test]
fn a_patch_that_a_change_removes_does_not_stay_in_node_modules() {
    let world =
        World::new(r#"echo '{"scripts": {"test": "x"}}' > package.json; touch yarn.lock patch"#);
    world.pull(1, "touch other");
    world.pull(2, "rm patch");
    // As Yarn with patch-package does, it leaves alone what is installed already.
    world.install("node", "");
    world.install(
        "yarn",
        "case $1 in
         install) mkdir -p node_modules; cp patch node_modules || true ;;
         run) test -f node_modules/patch ;;
         esac",
    );
    world.landgate("init").run().exits(0);
    world.landgate("plan-suite 1").run().exits(0);
    world.landgate("plan-suite 2").run().exits(1);
}

#[test]
fn node_follows_its_lock_file_and_package_manager() {
    let package = |more: &str| {
        format!(
            r#"printf '\xef\xbb\xbf{{{more}"scripts": {{"test": "vitest", "lint": "x"}}}}' > package.json"#
        )
    };
    let npm = ["npm ci", "npm run lint", "npm run test -- --reporter", "junit ="];
    writes(&format!("{}; touch package-lock.json", package("")), &npm, &["warm ="]);
    writes(&format!("{}; touch yarn.lock", package("")), &["yarn install --frozen"], &["npm"]);
    let declared = package(r#""packageManager": "pnpm@9.0.0", "#);
    writes(&format!("{declared}; touch yarn.lock"), &[r#""pnpm install""#], &["yarn"]);
    let scripts = r#"echo '{"scripts": {"check": "x", "build": "y"}}' > package.json"#;
    writes(scripts, &["guard.node-check"], &["build"]);
}

#[test]
fn python_installs_what_the_project_declares() {
    let with = |pyproject: &str, more: &str| {
        format!("{PYTHON}; printf '{pyproject}' > pyproject.toml; {more}")
    };
    let extras = r#"[project]\nname = "a"\noptional-dependencies = { dev = [], tests = [] }"#;
    let groups = r"[dependency-groups]\ntest = []";
    writes(&with(extras, ""), &["-e '.[tests]'", "--junitxml"], &["history", "uv "]);
    writes(
        &with(groups, "touch requirements-dev.txt"),
        &["-r requirements-dev.txt --group test"],
        &["-e ."],
    );
    writes(&with(groups, "touch uv.lock"), &["uv sync --group test"], &["-m venv"]);
    writes(
        &with("[tool.poetry.group.test]", "touch poetry.lock"),
        &["poetry install --with test"],
        &[],
    );
    let script = r#"echo "setup(use=setuptools_scm, extras_require={'testing': []})" > setup.py"#;
    writes(&with("", script), &["-e '.[testing]'", "history = true"], &[]);
}

#[test]
fn a_dependency_that_a_change_drops_does_not_stay_warm() {
    let world = World::new(&format!("{PYTHON}; echo needed > requirements.txt"));
    world.pull(1, "touch other");
    world.pull(2, "echo another > requirements.txt");
    // Stand-ins, since the real ones would ask an index for pytest.
    world.install(
        "python3",
        "[ $1 = -VV ] || { echo made >> $ROOT/made; rm -rf .venv; mkdir -p .venv/bin; touch .venv/bin/activate; }",
    );
    world.install("pip", "touch .venv/$(cat requirements.txt)");
    world.install(
        "python",
        r#"echo '<testsuite><testcase name="a"/></testsuite>' > junit.xml; test -f .venv/needed"#,
    );
    world.landgate("init").run().exits(0);
    world.landgate("plan-suite 1").run().exits(0);
    world.landgate("plan-suite 1 --rerun").run().exits(0);
    assert_eq!(world.sh("cat $ROOT/made"), "made");
    world.landgate("plan-suite 2").run().exits(1);
}
