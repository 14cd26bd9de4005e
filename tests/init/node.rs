//! What `init` writes for Node.

use super::{
    UNSET, catches, fails_for_its_lock_file, leaves_unset, resolves_its_lock_file, writes,
};
use crate::support::World;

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
            r#"printf '\xef\xbb\xbf{{{more}"scripts": {{"test": "vitest", "lint": "x"}}}}' > package.json; touch a.test.js"#
        )
    };
    let npm = ["npm ci", "npm run lint", "npm run test -- --reporter", "junit ="];
    writes(&format!("{}; touch package-lock.json", package("")), &npm, &["warm ="]);
    writes(&format!("{}; touch yarn.lock", package("")), &["yarn install --frozen"], &["npm"]);
    let declared = package(r#""packageManager": "pnpm@9.0.0", "#);
    writes(
        &format!("{declared}; touch yarn.lock"),
        &[r#""pnpm install""#],
        &["yarn", "pnpm --version"],
    );
    let scripts = r#"echo '{"scripts": {"check": "x", "build": "y"}}' > package.json"#;
    writes(scripts, &["guard.node-check"], &["build"]);
}

#[test]
fn a_test_script_that_tests_nothing_is_not_taken() {
    let package = |scripts: &str| {
        format!(
            "touch a.test.js; cat > package.json <<'END'\n{{\"scripts\": {{{scripts}}}}}\nEND\n"
        )
    };
    for scripts in [
        r#""test": "echo \"Error: no test specified\" && exit 1""#,
        r#""test": "true""#,
        r#""test": "echo 'later; jest' && exit 0""#,
        r#""test": "npm run lint && tsc", "lint": "eslint .""#,
    ] {
        leaves_unset(&package(scripts), "no `test` script that runs tests");
    }
    writes(&package(r#""test": "tape | tap-spec""#), &["has a pipe"], &[UNSET]);
    let hidden = r#""test": "npm run unit", "unit": "jest || echo failed""#;
    leaves_unset(&package(hidden), "can pass with a failing test");
    leaves_unset(&package(r#""test": "jest a & jest b & wait""#), "can pass with a failing test");
    let lenient = package(r#""test": "jest --passWithNoTests", "lint": "x""#);
    writes(&lenient, &["&& jest; else", "stricter copy"], &[UNSET]);
    leaves_unset(&format!("{lenient} rm a.test.js"), "no suite was found");
    let both = r#"mkdir a; touch a.test.js; echo '{"scripts": {"test": "x"}}' > a/package.json
        echo '{"workspaces": ["a"], "scripts": {"test": "jest && npm test -ws"}}' > package.json"#;
    writes(both, &["suite.node-test", "suite.node-workspaces"], &[]);
}

#[test]
#[ignore = "needs npm"]
fn a_failure_is_seen_behind_a_fallback_and_in_a_package_that_the_root_skips() {
    let test = r#"echo 'if (require("fs").existsSync(__dirname + "/bug")) throw 1' >"#;
    let root = r#"echo '{"scripts": {"test": "node test.js || true"}}' > package.json"#;
    catches(&format!("{root}; {test} test.js"), "touch bug");
    catches(
        &format!(
            r#"mkdir -p packages/{{a,b}}
               echo '{{"workspaces": ["packages/*"], "scripts": {{"test": "npm test --workspace a"}}}}' > package.json
               for name in a b; do
                   echo '{{"name": "'$name'", "scripts": {{"test": "node test.js"}}}}' > packages/$name/package.json
                   {test} packages/$name/test.js
               done"#
        ),
        "touch packages/b/bug",
    );
}

#[test]
#[ignore = "needs npm"]
fn a_script_that_mends_the_fault_that_it_finds_fails() {
    let lint = r#"echo 'if [ "$(cat code)" != tidy ]; then echo tidy > code; fi' > tidy; echo tidy > code"#;
    // The install alters a tracked file too, which is no fault of the linter's.
    let scripts = r#""prepare": "echo new > stamp", "lint": "sh tidy", "test": "node a.test.js""#;
    let world = World::new(&format!(
        r#"{lint}; touch stamp a.test.js; echo '{{"scripts": {{{scripts}}}}}' > package.json"#
    ));
    world.pull(1, "touch fine");
    world.pull(2, "echo untidy > code");
    world.landgate("init").run().exits(0);
    world.landgate("tree-health 1").run().exits(0);
    world.landgate("tree-health 2").run().exits(1);

    let scripts = r#"echo '{"scripts": {"pretest": "npm run tidy", "tidy": "sh tidy --fix", "test": "node a.test.js"}}' > package.json"#;
    let package = format!("{lint}; touch a.test.js; {scripts}");
    catches(&package, "echo untidy > code");
    let root = r#"echo '{"workspaces": ["a"]}' > package.json"#;
    catches(&format!("{root}; mkdir a; (cd a; {package})"), "echo untidy > a/code");
}

#[test]
#[ignore = "needs npm"]
fn an_edit_to_a_lenient_test_script_is_followed() {
    catches(
        r#"echo '{"scripts": {"test": "node test.js || true"}}' > package.json; touch test.js"#,
        r#"echo '{"scripts": {"test": "node test.js && node missing.js"}}' > package.json"#,
    );
}

/// The package `a` has a test, `b` hides its test's failure, and `c` has npm's placeholder.
const WORKSPACE: &str = r#"mkdir -p packages/{a,b,c}; touch packages/{a,b}/test.js; echo node_modules > .gitignore
    echo '{"name": "a", "version": "1.0.0", "scripts": {"test": "node test.js"}}' > packages/a/package.json
    echo '{"name": "b", "version": "1.0.0", "scripts": {"test": "node test.js || true"}}' > packages/b/package.json
    echo '{"name": "c", "version": "1.0.0", "scripts": {"test": "echo no test specified && exit 1"}}' > packages/c/package.json
    echo '{"private": true, "workspaces": ["packages/*"]}' > package.json"#;

#[track_caller]
fn tests_a_new_package_and_refuses_a_stale_lock(start: &str, install: &str) {
    let add = |test: &str| {
        format!(
            r#"mkdir packages/new; echo '{test}' > packages/new/test.js
               echo '{{"name": "new", "version": "1.0.0", "scripts": {{"test": "node test.js"}}}}' > packages/new/package.json
               {install}"#
        )
    };
    let script = format!("{WORKSPACE}\n{start}\n{install}");
    let world = catches(&script, &add("throw 1"));
    world.pull(3, &add(""));
    world.landgate("plan-suite 3").run().exits(0);
    world.pull(4, "echo 'throw 1' > packages/b/test.js");
    world.landgate("plan-suite 4").run().exits(1);

    let edit = r#"mkdir lib; echo '{"name": "lib", "version": "1.0.0"}' > lib/package.json
        sed -i 's|^{|{"dependencies": {"lib": "file:../../lib"},|' packages/a/package.json"#;
    fails_for_its_lock_file(&World::new(&script), "node-lock", edit, install);
}

#[test]
#[ignore = "needs npm"]
fn npm_tests_a_new_package_and_refuses_a_stale_lock() {
    let offline = r"printf 'offline=true\naudit=false\nupdate-notifier=false\n' > .npmrc";
    tests_a_new_package_and_refuses_a_stale_lock(offline, "npm install");
}

#[test]
#[ignore = "needs pnpm"]
fn pnpm_tests_a_new_package_and_refuses_a_stale_lock() {
    let start = r"printf 'packages:\n  - packages/*\noffline: true\nupdateNotifier: false\n' > pnpm-workspace.yaml";
    tests_a_new_package_and_refuses_a_stale_lock(start, "pnpm install");
}

#[test]
#[ignore = "needs yarn"]
fn yarn_tests_a_new_package_and_refuses_a_stale_lock() {
    let offline = r"printf -- '--install.offline true\ndisable-self-update-check true\n' > .yarnrc
        echo update-notifier=false > .npmrc";
    tests_a_new_package_and_refuses_a_stale_lock(offline, "yarn install");
}

#[test]
fn type_declarations_are_no_tests_and_a_package_that_only_pins_pyright_is_no_project() {
    let python = "mkdir tests; touch setup.py tests/test_a.py tests/a.d.ts";
    let lint = r#"echo '{"scripts": {"lint": "x"}}' > package.json"#;
    writes(&format!("{python}; {lint}"), &["guard.node-lint"], &[UNSET]);
    let pin = r#"echo '{"scripts": {"check": "pyright"}, "devDependencies": {"pyright": "1"}}' > package.json"#;
    writes(&format!("{python}; {pin}"), &["found for package.json"], &["guard.node"]);
}

#[test]
#[ignore = "needs npm"]
fn a_package_without_tests_is_built_for_those_that_import_it() {
    let workspace = r#"mkdir app lib; echo '{"workspaces": ["app", "lib"]}' > package.json
        echo '{"name": "lib", "scripts": {"build": "cp source.js built.js"}}' > lib/package.json
        echo '{"name": "app", "scripts": {"test": "node a.test.js"}}' > app/package.json
        touch lib/source.js; echo 'require("../lib/built.js")' > app/a.test.js"#;
    catches(workspace, "echo 'throw 1' > lib/source.js");
}

#[test]
#[ignore = "needs npm"]
fn conflicts_in_the_npm_lock_are_resolved() {
    let install = "npm install --package-lock-only --offline";
    let world = World::new(&format!(
        r#"for n in 1 2 3; do mkdir -p vendor/dep$n; echo '{{"version": "1.0.0"}}' > vendor/dep$n/package.json; done
           printf '{{"scripts": {{"test": "node -v"}}, "dependencies": {{\n \n\n  \n\n   \n"z": "file:vendor/dep1"}}}}' > package.json
           {install}"#
    ));
    let add = format!(
        r#"sed -i "$((2 * n))c \"dep$n\": \"file:vendor/dep$n\"," package.json
           cp package.json $ROOT; {install}; cp $ROOT/package.json ."#
    );
    resolves_its_lock_file(&world, "package-lock.json", &add, "npm ci --offline --dry-run");
}
