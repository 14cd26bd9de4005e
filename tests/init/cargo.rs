//! What `init` writes for Cargo.

use super::{catches, fails_for_its_lock_file, policy, resolves_its_lock_file, with_cargo};
use crate::support::World;

#[test]
fn a_binary_that_a_change_removes_does_not_stay_warm() {
    catches(
        r#"mkdir -p src/bin tests; printf '[package]\nname = "a"\nedition = "2021"' > Cargo.toml
           echo 'fn main() {}' > src/bin/tool.rs
           echo '#[test] fn built() { std::fs::metadata("target/debug/tool").unwrap(); }' > tests/a.rs"#,
        "rm src/bin/tool.rs",
    );
}

#[test]
fn a_cargo_package_that_the_root_does_not_test_gets_its_own_suite() {
    let packages = r##"for name in root member apart; do
            mkdir -p $name/src; printf '[package]\nname = "%s"\nedition = "2021"\n' $name > $name/Cargo.toml
            echo '#[test] fn a() { assert!(std::fs::metadata("bug").is_err()); }' > $name/src/lib.rs
        done
        mv root/* .; printf '[workspace]\nmembers = ["member"]\nexclude = ["apart"]' >> Cargo.toml"##;
    let world = catches(packages, "touch member/bug");
    world.pull(3, "touch apart/bug");
    world.landgate("plan-suite 3").run().exits(1);
    assert!(!policy(&world).contains("cd member"));
}

const PACKAGE: &str = r#"mkdir -p src; printf '[package]\nname = "a"\nedition = "2021"\n' > Cargo.toml
    echo '#[test] fn a() {}' > src/lib.rs"#;

#[test]
fn an_example_or_a_library_that_a_change_removes_does_not_stay_warm() {
    let finds = |path: &str| {
        format!(
            r#"{PACKAGE}; mkdir tests
               echo '#[test] fn built() {{ std::fs::metadata({path}).unwrap(); }}' > tests/a.rs"#
        )
    };
    let example = finds(r#""target/debug/examples/tool""#);
    catches(
        &format!("{example}; mkdir examples; echo 'fn main() {{}}' > examples/tool.rs"),
        "rm -r examples",
    );
    let library = finds(r#"format!("target/debug/deps/libold{}", std::env::consts::DLL_SUFFIX)"#);
    let table = r#"printf '[lib]\nname = "old"\ncrate-type = ["lib", "cdylib"]' >> Cargo.toml"#;
    catches(&format!("{library}; {table}"), "sed -i s/old/new/ Cargo.toml");
}

/// This makes the package in the current folder include a file that its build script writes.
const GENERATES: &str = r#"echo 'fn main() {
        std::fs::write(std::env::var("OUT_DIR").unwrap() + "/old.rs", "").unwrap();
    }' > build.rs
    echo 'include!(concat!(env!("OUT_DIR"), "/old.rs"));' >> src/lib.rs"#;

#[test]
fn a_file_that_a_build_script_no_longer_writes_does_not_stay_warm() {
    catches(&format!("{PACKAGE}; {GENERATES}"), "sed -i s/old.rs/new.rs/ build.rs");
    // This package is in the tree, but is no member of the workspace.
    let inner = format!(
        r#"{PACKAGE}; printf '[dependencies]\nb = {{ path = "vendor/b" }}' >> Cargo.toml
           mkdir -p vendor/b; (cd vendor/b; {PACKAGE}; sed -i 's/"a"/"b"/' Cargo.toml; {GENERATES})"#
    );
    catches(&inner, "sed -i s/old.rs/new.rs/ vendor/b/build.rs");
}

#[test]
fn a_dependency_from_outside_the_tree_is_built_once() {
    let world = catches(
        &format!(
            r#"git init -q $ROOT/b
               (cd $ROOT/b; {PACKAGE}; sed -i 's/"a"/"b"/' Cargo.toml
                echo 'fn main() {{ std::process::Command::new("sh").args(["-c", "echo >> '$ROOT'/builds"]).status().unwrap(); }}' > build.rs
                save)
               {PACKAGE}; printf '[dependencies]\nb = {{ git = "file://%s/b" }}' $ROOT >> Cargo.toml"#
        ),
        "echo '#[test] fn a() { panic!() }' > src/lib.rs",
    );
    assert_eq!(world.sh("wc -l < $ROOT/builds"), "1");
}

#[test]
fn a_stale_cargo_lock_fails() {
    let lock = format!("PATH=$(dirname '{}'):$PATH cargo generate-lockfile", env!("CARGO"));
    let world = World::new(&format!("{PACKAGE}; {lock}"));
    with_cargo(&world);
    fails_for_its_lock_file(
        &world,
        "cargo-lock",
        r#"echo 'version = "2.0.0"' >> Cargo.toml"#,
        &lock,
    );
}

#[test]
fn the_first_test_of_a_package_that_had_none_is_run() {
    let untested = format!("mkdir tool; (cd tool; {PACKAGE}; : > src/lib.rs)");
    let tested = r"mkdir web; printf 'test:\n\ttest ! -e bug\n' > web/Makefile";
    catches(
        &format!("{untested}; {tested}"),
        "echo '#[test] fn a() { panic!() }' > tool/src/lib.rs",
    );
}

#[test]
fn conflicts_in_the_cargo_lock_are_resolved() {
    let cargo = format!("PATH=$(dirname '{}'):$PATH cargo", env!("CARGO"));
    let world = World::new(&format!(
        r#"{PACKAGE}; printf '[dependencies]\n#1\n\n#2\n\n#3\n' >> Cargo.toml
           for n in 1 2 3; do
             mkdir -p $ROOT/dep$n/src; touch $ROOT/dep$n/src/lib.rs
             printf '[package]\nname = "dep%s"\n' $n > $ROOT/dep$n/Cargo.toml
           done
           {cargo} fetch"#
    ));
    with_cargo(&world);
    let add = format!(r#"sed -i "s|^#$n|dep$n.path = '$ROOT/dep$n'|" Cargo.toml; {cargo} fetch"#);
    resolves_its_lock_file(&world, "Cargo.lock", &add, &format!("{cargo} fetch --locked"));
}
