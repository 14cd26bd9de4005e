//! What `init` writes for projects in subfolders.

use serde_json::json;

use super::{CARGO, MAKE, PYTHON, UNSET, catches, leaves_unset, policy, writes};
use crate::support::World;

/// Each project's tests run its file `check`, and count their runs.
const WEB_AND_API: &str = r#"mkdir web api shared; echo true | tee shared/check settings
    for name in web api; do
        printf 'test:\n\tsh check\n' > $name/Makefile
        printf 'set -e; echo >> %s\ntest ! -e bug\n' $ROOT/$name-runs > $name/check
    done"#;

#[test]
fn projects_in_subfolders_get_a_check_each_with_paths() {
    let world = catches(WEB_AND_API, "touch api/bug");
    let runs = |name: &str| world.sh(&format!("wc -l < $ROOT/{name}-runs"));
    // Both ran with the new file at the root and on the base, and only one with its bug.
    assert_eq!([runs("web"), runs("api")], ["2", "3"]);
    world.pull(3, "touch web/bug");
    world.landgate("plan-suite 3").run().exits(1);
    assert_eq!([runs("web"), runs("api")], ["3", "3"]);

    writes(
        &format!(
            r#"mkdir web api; (cd api; {PYTHON}; touch requirements.txt)
               echo '{{"scripts": {{"test": "vitest"}}}}' > web/package.json; touch web/a.test.ts"#
        ),
        &[
            "suite.api-pytest",
            r#"paths = ["*", "!web"]"#,
            "suite.web-node-test",
            r#"paths = ["*", "!api"]"#,
            "web/junit.xml",
        ],
        &[UNSET],
    );
}

#[test]
fn paths_hold_all_that_a_project_reads_outside_its_folder() {
    for (reads, bug) in [
        ("echo 'test ! -e ../api/old' >> web/check", "touch api/old"),
        ("echo 'cd ..; test ! -e api/old' >> web/check", "touch api/old"),
        ("echo 'test ! -e ../*/old' >> web/check", "touch api/old"),
        ("echo 'sh ../shared/check' >> web/check", "echo false > shared/check"),
        ("echo 'sh ../settings' >> web/check", "echo false > settings"),
        ("echo 'test ! -e ../.new' >> web/check", "touch .new"),
        (
            "echo 'sh ../settings' >> web/check; echo 'test ! -e ../api/old' > settings",
            "touch api/old",
        ),
        ("ln -s ../api web/link; echo 'test ! -e link/old' >> web/check", "touch api/old"),
    ] {
        catches(&format!("{WEB_AND_API}\n{reads}"), bug);
    }
}

#[test]
fn a_folders_name_stays_text() {
    let script = r#"for name in '-a [b] $(c)' $'x"\n[suite.y]' é è; do
            mkdir ./"$name"; printf 'test:\n\ttest ! -e bug\n' > ./"$name"/Makefile
        done"#;
    catches(script, "touch './-a [b] $(c)/bug'");
}

#[test]
fn a_project_that_init_cannot_test_is_not_passed_over() {
    let ruby = "mkdir -p api/spec; touch api/Gemfile api/spec/a_spec.rb";
    let world = leaves_unset(&format!("{MAKE}; {ruby}"), "no rules for Ruby");
    assert!(policy(&world).contains("#   run = \"cd api && bundle exec rake\""));
    leaves_unset(
        &format!("{MAKE}; mkdir web; echo '{{' > web/package.json"),
        "cannot read web/package.json",
    );
    let stray = "mkdir api e2e; touch api/{go.mod,a_test.go} e2e/test_login.py";
    leaves_unset(stray, "no suite runs them: e2e/test_login.py");
    let sample = "mkdir -p examples/a; touch examples/a/{go.mod,a_test.go}";
    writes(&format!("{MAKE}; {sample}"), &["examples/a/: taken for samples"], &["go test"]);
}

#[test]
fn a_change_that_starts_to_read_another_project_fails_and_is_told_why() {
    let reads = "echo 'test \"$(cat ../api/schema)\" = good' >> web/check";
    let world = World::new(&format!("{WEB_AND_API}; echo good > api/schema"));
    world.pull(1, reads);
    world.landgate("init").run().exits(0);
    let ran = world.landgate("plan-suite 1").run().exits(1);
    let said = ran.stdout + &ran.stderr;
    assert!(said.contains("`paths`") && said.contains("api/schema"), "{said}");
}

#[test]
fn a_new_file_at_the_root_is_seen_and_an_edit_to_the_docs_costs_no_run() {
    let script = format!("{WEB_AND_API}; mkdir docs; touch docs/guide");
    let world = catches(&script, "echo false > new; echo 'sh ../new' >> web/check");
    world.pull(3, "echo true > new; echo 'sh ../new' >> web/check");
    world.landgate("plan-suite 3").run().exits(0);
    world.landgate("plan-suite main").run().exits(0);
    let runs = world.sh("cat $ROOT/*-runs | wc -l");
    world.pull(4, "echo more > docs/guide");
    world.landgate("plan-suite 4").run().exits(0);
    assert_eq!(world.sh("cat $ROOT/*-runs | wc -l"), runs);
}

#[test]
fn each_folder_with_a_project_file_and_no_checks_is_named_with_the_reason() {
    let world = World::new(&format!(
        "{CARGO}; echo '[workspace]' > Cargo.toml
         mkdir -p member examples/{{a,b}} vendor/{{a,b}} tests/input .tool site gems native
         touch member/Cargo.toml {{examples,vendor}}/{{a,b}}/go.mod tests/input/go.mod .tool/go.mod
         touch gems/Gemfile native/Makefile; echo {{}} > site/package.json"
    ));
    let skipped = |folders: &[&str], reason: &str| json!({"folders": folders, "reason": reason});
    assert_eq!(
        world.json("init").exits(0).report()["init"]["passed_over"],
        json!([
            skipped(&["native/"], "Makefile is taken for a part of another build"),
            skipped(&[".tool/"], "in a hidden folder"),
            skipped(&["gems/"], "no tests or checks were found for Gemfile"),
            skipped(&["site/"], "no tests or checks were found for package.json"),
            skipped(&["vendor/"], "taken for other people's code, or the input of tests"),
            skipped(&["examples/a/", "examples/b/"], "taken for samples, benchmarks or docs"),
            skipped(&["tests/input/"], "taken for the input of tests"),
        ])
    );
    assert!(policy(&world).contains("#   .tool/: in a hidden folder"));
    world.sh("rm landgate.toml");
    assert!(world.landgate("init").run().exits(0).stdout.contains(".tool/: in a hidden folder"));
}
