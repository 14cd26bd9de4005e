use serde_json::Value;

use super::draft::Draft;
use super::project::Project;
use crate::Result;

struct Manager {
    name: &'static str,
    locks: &'static [&'static str],
    /// Installs exactly what the lock file says.
    locked_install: &'static str,
    how_to_get: &'static str,
}

const NPM: Manager = Manager {
    name: "npm",
    locks: &["package-lock.json", "npm-shrinkwrap.json"],
    locked_install: "npm ci",
    how_to_get: "install Node.js with npm",
};

const MANAGERS: [Manager; 4] = [
    Manager {
        name: "pnpm",
        locks: &["pnpm-lock.yaml"],
        locked_install: "pnpm install --frozen-lockfile",
        how_to_get: "run `corepack enable pnpm`, or `npm install -g pnpm`",
    },
    Manager {
        name: "yarn",
        locks: &["yarn.lock"],
        // Yarn 2 and later take this for `--immutable`.
        locked_install: "yarn install --frozen-lockfile",
        how_to_get: "run `corepack enable yarn`",
    },
    Manager {
        name: "bun",
        locks: &["bun.lock", "bun.lockb"],
        locked_install: "bun install --frozen-lockfile",
        how_to_get: "run `npm install -g bun`",
    },
    NPM,
];

pub fn draft(project: &Project<'_>) -> Result<Option<Draft>> {
    if !project.has("package.json") {
        return Ok(None);
    }
    let package = project.json("package.json")?;
    let is_locked = |manager: &&Manager| manager.locks.iter().any(|lock| project.has(lock));
    let declared = package["packageManager"].as_str().and_then(|named| named.split('@').next());
    let manager = (MANAGERS.iter().find(|manager| Some(manager.name) == declared))
        .or(MANAGERS.iter().find(is_locked))
        .unwrap_or(&NPM);
    let name = manager.name;
    let setup = match is_locked(&manager) {
        true => manager.locked_install.to_owned(),
        false => format!("{name} install"),
    };
    let mut draft = Draft {
        project: "Node",
        comment: "Node. An install leaves patches and generated files, so `node_modules` is not warm.",
        tools: vec![(name, manager.how_to_get)],
        setup: Some(setup),
        toolchain: match name {
            "bun" => "bun --version".into(),
            _ => format!("node --version && {name} --version"),
        },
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
        draft.guard(format!("node-{guard}"), format!("{name} run {guard}"));
    }
    if let Some(test) = script("test").filter(|test| !test.contains("no test specified")) {
        // Tests may import what is built, which a clean checkout lacks.
        let builds_itself =
            [Some(test), script("pretest")].into_iter().flatten().any(|s| s.contains("build"));
        let mut run = match script("build") {
            Some(_) if !builds_itself => format!("{name} run build && {name} run test"),
            _ => format!("{name} run test"),
        };
        let flags = junit_flags(test, &package);
        if let Some(flags) = flags {
            run = format!("{run}{} {flags}", if name == "npm" { " --" } else { "" });
        }
        draft.suite("node-test", run, flags.map(|_| "junit.xml"));
    }
    Ok(Some(draft))
}

/// Added flags reach only a script's last command, so it must be the only one.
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
