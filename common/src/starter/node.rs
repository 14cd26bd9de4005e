//! Drafts the checks for a Node package or workspace.

use serde_json::Value;

use super::draft::{Draft, some_of};
use super::project::{Project, is_test, matches, strings};
use super::shell::{hides_failure, may_run_tests, mends, quote, without_mending};
use crate::Result;

/// With one of these, a script passes when a test fails or when there is none.
const EXCUSES: [&str; 6] = [
    " --passWithNoTests=true",
    " --passWithNoTests",
    " --pass-with-no-tests",
    " --if-present",
    " || true",
    " || exit 0",
];
/// These look for test files, so without any they run nothing.
const RUNNERS: [&str; 5] = ["jest", "mocha", "node --test", "react-scripts test", "vitest"];
/// A script with one of these runs the scripts of the workspace's packages.
const FANS_OUT: [&str; 8] =
    ["--filter", "--recursive", "workspace", " -ws", "lerna ", "pnpm -r", "npm test -w", "turbo "];

/// A package manager for Node.
struct PackageManager {
    name: &'static str,
    locks: &'static [&'static str],
    /// This command installs exactly what the lock file says.
    locked_install: &'static str,
    /// This command writes the lock file anew, but only if it is stale.
    update_lock: &'static str,
    how_to_get: &'static str,
}

const NPM: PackageManager = PackageManager {
    name: "npm",
    locks: &["package-lock.json", "npm-shrinkwrap.json"],
    locked_install: "npm ci",
    update_lock: "npm ci --dry-run --ignore-scripts || npm install --package-lock-only --ignore-scripts",
    how_to_get: "install Node.js with npm",
};

const MANAGERS: [PackageManager; 4] = [
    PackageManager {
        name: "pnpm",
        locks: &["pnpm-lock.yaml"],
        locked_install: "pnpm install --frozen-lockfile",
        update_lock: "pnpm install --lockfile-only --ignore-scripts --frozen-lockfile \
                      || pnpm install --lockfile-only --ignore-scripts --no-frozen-lockfile",
        how_to_get: "run `corepack enable pnpm`, or `npm install -g pnpm`",
    },
    PackageManager {
        name: "yarn",
        locks: &["yarn.lock"],
        // Yarn 2 and later treat this flag as `--immutable`.
        locked_install: "yarn install --frozen-lockfile",
        update_lock: "yarn install --ignore-scripts --frozen-lockfile || yarn install --ignore-scripts",
        how_to_get: "run `corepack enable yarn`",
    },
    PackageManager {
        name: "bun",
        locks: &["bun.lock", "bun.lockb"],
        locked_install: "bun install --frozen-lockfile",
        update_lock: "bun install --frozen-lockfile --dry-run || bun install --ignore-scripts",
        how_to_get: "run `npm install -g bun`",
    },
    NPM,
];

pub fn draft(project: &Project<'_>) -> Result<Option<Draft>> {
    let package = project.json("package.json")?;
    // Such a package only pins a checker for Python, which fails outside the project's environment.
    let tools = package["devDependencies"].as_object();
    if tools.is_some_and(|tools| tools.keys().eq(["pyright"]))
        && package["scripts"]["test"].is_null()
    {
        return Ok(None);
    }
    let is_locked = |manager: &&PackageManager| manager.locks.iter().any(|lock| project.has(lock));
    let declared = package["packageManager"].as_str().and_then(|named| named.split('@').next());
    let manager = (MANAGERS.iter().find(|manager| Some(manager.name) == declared))
        .or(MANAGERS.iter().find(is_locked))
        .unwrap_or(&NPM);
    let name = manager.name;
    let setup = if is_locked(&manager) {
        manager.locked_install.to_owned()
    } else {
        format!("{name} install")
    };
    let mut draft = Draft {
        comment: "Node. An install leaves patches and generated files, so `node_modules` is not warm.",
        tools: vec![(name.into(), manager.how_to_get)],
        setup: Some(setup),
        toolchain: match name {
            "bun" => "bun --version".into(),
            // The tree pins the manager's version, which would have to be downloaded to say so.
            _ if declared == Some(name) && name != "npm" => "node --version".into(),
            _ => format!("node --version && {name} --version"),
        },
        inherits: &[".*rc", ".*rc.*", "*.config.*", "package.json", "pnpm-*", "tsconfig*"],
        ..Draft::default()
    };

    let script = |name: &str| package["scripts"][name].as_str();
    let is_defined = |name: &&str| script(name).is_some();
    let mut guards: Vec<&str> =
        ["lint", "typecheck", "type-check"].into_iter().filter(is_defined).collect();
    if guards.is_empty() {
        guards.extend(["check", "build"].into_iter().find(is_defined));
    }
    for guard in guards {
        let mut run = format!("{name} run {guard}");
        // A linter may be told to mend in a file that is not read here.
        if ["lint", "check"].contains(&guard) || script_mends(&package, guard) {
            run = without_mending(&run);
        }
        draft.guard(&format!("node-{guard}"), run);
    }

    let inner = project.folders_with("package.json");
    let patterns = workspaces(project, &package)?;
    let is_member = |folder: &&str| {
        let (excluded, listed): (Vec<_>, Vec<_>) =
            patterns.iter().partition(|it| it.starts_with('!'));
        listed.iter().any(|pattern| matches(pattern, folder))
            && !excluded.iter().any(|pattern| matches(&pattern[1..], folder))
    };
    draft.members = inner.iter().copied().filter(is_member).map(str::to_owned).collect();
    let mut has_tested_member = false;
    let mut special = Vec::new();
    let mut unknown = Vec::new();
    for folder in &draft.members {
        let member = project.at(folder);
        let Ok(package) = member.json("package.json") else { continue };
        match tests(&member, &package, name, false) {
            Tests::Script(_) => has_tested_member = true,
            Tests::Strict(run) => {
                has_tested_member = true;
                special.push((folder.clone(), run));
            }
            Tests::Unknown(_) => unknown.push(folder.clone()),
            Tests::None => {}
        }
    }

    let own = tests(project, &package, name, true);

    let usual = format!("{name} run test");
    let test = script("test").unwrap_or_default();
    let only_fans_out = !draft.members.is_empty()
        && FANS_OUT.iter().any(|sign| test.contains(sign))
        && !has_test_files(project, &inner);
    match own {
        // The members' scripts are run one by one below, where none can be skipped or filtered out.
        _ if only_fans_out => {}
        Tests::Script(mut run) => {
            let flags = junit_flags(test, &package);
            if let Some(flags) = flags {
                run = format!("{run}{} {flags}", if name == "npm" { " --" } else { "" });
            }
            if script_mends(&package, "test") {
                run = without_mending(&run);
            }
            draft.suite("node-test", run, flags.map(|_| "junit.xml"));
            if test.replace("||", "").contains('|') {
                draft.doubt(
                    "the `test` script has a pipe, of which only the last command can fail it",
                    &[],
                );
            }
            if !has_test_files(project, &[]) {
                draft.doubt(
                    "no file looks like a test, so see that the `test` script runs some",
                    &[],
                );
            }
        }
        Tests::Strict(run) => {
            draft.suite("node-test", run, None);
            let text = "the `test` script can pass when it should not, so a stricter copy is run";
            draft.doubt(text, &[&usual]);
        }
        Tests::Unknown(why) => {
            let scripts = package["scripts"].as_object().into_iter().flat_map(|it| it.keys());
            let others =
                scripts.filter(|script| script.contains("test") || script.contains("spec"));
            let mut others: Vec<String> =
                others.map(|it| format!("{name} run {}", quote(it))).collect();
            others.push("node --test".into());
            draft.unset_suite(
                "node-test",
                why,
                &others.iter().map(String::as_str).collect::<Vec<_>>(),
            );
        }
        Tests::None => {}
    }
    if has_tested_member {
        let run = test_members(name, script("build").is_some(), &special);
        let may_mend = |folder: &String| {
            project.at(folder).json("package.json").is_ok_and(|it| script_mends(&it, "test"))
        };
        let run = if draft.members.iter().any(may_mend) {
            format!("git add -u\n{run}git diff --exit-code\n")
        } else {
            run
        };
        draft.suite("node-workspaces", run, None);
        if name != "pnpm" {
            draft.tools.push((NPM.name.into(), NPM.how_to_get));
        }
    }
    if !unknown.is_empty() {
        let folders = some_of(&unknown.iter().map(String::as_str).collect::<Vec<_>>());
        let why =
            format!("these packages have tests, but no script that is sure to run them: {folders}");
        let has_own = draft.suites().any(|suite| suite.name == "node-test");
        if has_own {
            draft.doubt(format!("{why}; see that the root's script does"), &[])
        } else {
            draft.unset_suite("node-packages", why, &[])
        }
    }
    if !draft.checks.is_empty()
        && let Some(lock) = manager.locks.iter().find(|lock| project.has(lock))
    {
        let update = match name {
            "yarn" if project.source(lock).contains("\n__metadata:") => {
                "yarn install --mode=update-lockfile"
            }
            // With `--frozen-lockfile`, Yarn 1 overlooks the packages of a workspace.
            "yarn" if !patterns.is_empty() => "yarn install --ignore-scripts",
            _ => manager.update_lock,
        };
        draft.lock_guard("node-lock", lock, update);
    }
    Ok(Some(draft))
}

/// Writes a script that tests each package that the workspace has when it runs, so a new one too.
/// `special` has the folders that need another command than their `test` script, with that command.
fn test_members(manager: &str, root_builds: bool, special: &[(String, String)]) -> String {
    // npm reads the workspaces of Yarn and Bun too.
    let list = if manager == "pnpm" { "pnpm -r exec pwd" } else { "npm exec --workspaces -c pwd" };
    let mut lines = Vec::new();
    if root_builds {
        lines.push(format!("{manager} run build"));
    }
    lines.push(format!("folders=$({list})"));
    let for_each_package =
        [r#"while read -r -u 3 folder; do"#, r#"  cd "$folder""#].map(String::from);
    let done = r#"done 3<<< "$folders""#;
    // A package's tests may import any other package, also one that has no tests.
    if !root_builds {
        let build = print_script("build");
        lines.extend(for_each_package.clone());
        lines.push(format!(r#"  if [ -n "$({build})" ]; then {manager} run build; fi"#));
        lines.push(done.into());
    }
    lines.extend(for_each_package);
    lines.push(format!(
        r#"  case $({}) in "" | *"no test specified"*) continue ;; esac"#,
        print_script("test")
    ));
    for (folder, run) in special {
        lines.push(format!("  if [[ $folder = */{} ]]; then ({run}); continue; fi", quote(folder)));
    }
    lines.push(format!("  {manager} run test"));
    lines.push(done.into());
    lines.join("\n") + "\n"
}

/// Writes a command that prints a script of the package in the current folder.
fn print_script(name: &str) -> String {
    format!(r#"node -p 'require("./package.json").scripts?.{name} ?? ""'"#)
}

/// Whether a script, or one that runs with it, mends the faults that it finds.
fn script_mends(package: &Value, name: &str) -> bool {
    let hooks = [format!("pre{name}"), name.to_owned(), format!("post{name}")];
    let mut called = hooks.iter().flat_map(|hook| called_scripts(package, hook));
    called.any(|name| mends(package["scripts"][name].as_str().unwrap_or_default()))
}

/// Lists the patterns for the members of a workspace.
fn workspaces(project: &Project<'_>, package: &Value) -> Result<Vec<String>> {
    let yaml = project.text("pnpm-workspace.yaml")?;
    let items = (yaml.lines().skip_while(|line| !line.starts_with("packages:")).skip(1))
        .filter_map(|line| line.split('#').next().filter(|line| !line.trim().is_empty()))
        .map_while(|line| Some(line.trim().strip_prefix('-')?.trim().trim_matches(['"', '\''])));
    let listed = strings(&package["workspaces"]).chain(strings(&package["workspaces"]["packages"]));
    Ok(listed.chain(items).map(str::to_owned).collect())
}

/// How the tests of one package are run.
enum Tests {
    None,
    /// This command runs its `test` script.
    Script(String),
    /// This command is that script, without the parts that excuse a failure.
    Strict(String),
    /// It has tests, and this is why no command was found for them.
    Unknown(&'static str),
}

fn has_test_files(project: &Project<'_>, apart: &[&str]) -> bool {
    // No runner for JavaScript goes by Python's prefix, so `test_mail.tsx` is not a test by its name.
    let extensions = "cjs coffee cts js jsx mjs mts ts tsx";
    let mut sources = project.files_outside(apart).filter(|file| !file.ends_with(".d.ts"));
    sources.any(|file| is_test(&file.replace("/test_", "/"), extensions))
}

fn tests(project: &Project<'_>, package: &Value, manager: &str, may_build: bool) -> Tests {
    let script = |name: &str| package["scripts"][name].as_str().unwrap_or_default();
    let test = script("test");
    let called = called_scripts(package, "test");
    let unknown = |why| {
        if has_test_files(project, &project.folders_with("package.json")) {
            Tests::Unknown(why)
        } else {
            Tests::None
        }
    };
    let is_call = |command: &str| script_called_by(package, command).is_some();
    let mut commands = called.iter().flat_map(|name| script(name).split("&&"));
    if !commands.any(|command| !is_call(command) && may_run_tests(command)) {
        return unknown("it has test files, but no `test` script that runs tests");
    }
    let is_lenient =
        |text: &str| hides_failure(text) || EXCUSES.iter().any(|excuse| text.contains(excuse));
    let finds_tests = |name: &&str| RUNNERS.iter().any(|runner| script(name).contains(runner));
    if !has_test_files(project, &[])
        && called.iter().any(|it| finds_tests(it) || is_lenient(script(it)))
    {
        return Tests::None;
    }

    // Tests may import what is built, which a clean checkout lacks.
    let builds_itself = [test, script("pretest")].iter().any(|it| it.contains("build"));
    let first = |name: &str, is_needed: bool| {
        if is_needed && !script(name).is_empty() {
            format!("{manager} run {name} && ")
        } else {
            String::new()
        }
    };
    let build = first("build", may_build && !builds_itself);
    if !called.iter().any(|name| is_lenient(script(name))) {
        return Tests::Script(format!("{build}{manager} run test"));
    }
    let strict = EXCUSES.iter().fold(test.to_owned(), |text, excuse| text.replace(excuse, ""));
    if is_lenient(&strict) || called[1..].iter().any(|name| is_lenient(script(name))) {
        return Tests::Unknown("the `test` script can pass with a failing test, or with none");
    }
    let before = first("pretest", true);
    let path = r#"export PATH="$PWD/node_modules/.bin:$(npm root)/.bin:$PATH""#;
    let mut strict = format!("{before}{path} && {}", strict.trim());
    if script_mends(package, "test") {
        strict = without_mending(&strict);
    }
    // Once the script has been edited, the copy no longer stands for it.
    let is_unedited = format!(r#"[ "$({})" = {} ]"#, print_script("test"), quote(test));
    Tests::Strict(format!("{build}if {is_unedited}; then {strict}; else {manager} run test; fi"))
}

/// Lists `start` and the scripts that it calls, directly or not.
fn called_scripts<'p>(package: &'p Value, start: &'p str) -> Vec<&'p str> {
    let mut called = vec![start];
    let mut next = 0;
    while let Some(name) = called.get(next) {
        let commands = package["scripts"][name].as_str().unwrap_or_default().split(['&', '|', ';']);
        for name in commands.filter_map(|command| script_called_by(package, command)) {
            if !called.contains(&name) {
                called.push(name);
            }
        }
        next += 1;
    }
    called
}

fn script_called_by<'c>(package: &Value, command: &'c str) -> Option<&'c str> {
    let mut words = command.split_whitespace().filter(|it| *it != "run" && !it.starts_with('-'));
    let is_manager = words.next().is_some_and(|word| MANAGERS.iter().any(|it| it.name == word));
    words
        .next()
        .filter(|name| is_manager && *name != "test" && package["scripts"][name].is_string())
}

/// Returns the flags that make a test script write JUnit. Flags reach only a script's last command,
/// so the script must have just one.
fn junit_flags(script: &str, package: &Value) -> Option<&'static str> {
    if script.contains(['&', ';', '|']) || script.contains("reporter") {
        return None;
    }
    match script.split_whitespace().collect::<Vec<_>>()[..] {
        ["node", "--test"] => Some(
            "--test-reporter=spec --test-reporter-destination=stdout \
             --test-reporter=junit --test-reporter-destination=junit.xml",
        ),
        ["vitest", ..] => Some("--reporter=default --reporter=junit --outputFile.junit=junit.xml"),
        ["jest", ..]
            if package["devDependencies"]["jest-junit"].is_string()
                && package["jest-junit"].is_null() =>
        {
            Some("--reporters=default --reporters=jest-junit")
        }
        _ => None,
    }
}
