//! Commands, flags, exit codes, and the keys of reports and policies.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use landgate_test_forges::TestForge;
use regex::Regex;
use serde_json::{Value, json};

use super::{FIRST, LATEST, MAKEFILE, RELEASES, Release, Scene, TODAY};
use crate::support::World;

/// For each command or JSON object, the names that it has.
pub type Names = BTreeMap<String, BTreeSet<String>>;

/// Each command's flags, from its help. A flag that has a fixed set of values is listed with each.
pub fn flags(program: &str) -> Names {
    let world = World::empty();
    let help = |command: &str| {
        let call = world.binary(program, &format!("{command} --help")).in_folder("home");
        call.run().exits(0).stdout
    };
    let command = Regex::new(r"(?m)^  ([a-z-]+)  ").unwrap();
    let flag = Regex::new(r"(?m)^ {2,6}(-\w\b)?(?:, )?(--[a-z-]+)?( <)?").unwrap();
    let values = Regex::new(r"\[possible\s+values:([^\]]+)\]").unwrap();
    let top = help("");
    let commands = command.captures_iter(&top).map(|found| found[1].to_owned());
    let flags_of = |command: String| {
        let help = help(&command);
        let mut names = BTreeSet::new();
        for found in flag.captures_iter(&help) {
            let takes_value = if found.get(3).is_some() { "=" } else { "" };
            let spellings = found.get(1).into_iter().chain(found.get(2));
            names.extend(spellings.map(|name| format!("{}{takes_value}", name.as_str())));
        }
        for found in values.captures_iter(&help) {
            names.extend(found[1].split(',').map(|value| format!("={}", value.trim())));
        }
        (command, names)
    };
    commands.filter(|command| command != "help").map(flags_of).collect()
}

/// The keys of each object that a JSON Schema describes, and after `=` the values of each enumeration.
pub fn keys(schema: &Value) -> Names {
    let mut names = Names::new();
    let mut left = vec![("$".to_owned(), schema)];
    while let Some((path, part)) = left.pop() {
        let target = part["$ref"].as_str().and_then(|name| schema.pointer(&name[1..]));
        let choices =
            ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| part[key].as_array());
        left.extend(choices.flatten().chain(target).map(|part| (path.clone(), part)));
        for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
            left.extend(part.get(key).map(|part| (format!("{path}{step}"), part)));
        }
        for (key, part) in part["properties"].as_object().into_iter().flatten() {
            names.entry(path.clone()).or_default().insert(key.clone());
            left.push((format!("{path}.{key}"), part));
        }
        let values = part["enum"].as_array().into_iter().flatten().chain(part.get("const"));
        for value in values.filter_map(Value::as_str) {
            names.entry(path.clone()).or_default().insert(format!("={value}"));
        }
    }
    names
}

/// Each line of the sample is a command or an object, and then its names.
#[track_caller]
fn assert_all_are_kept(file: &str, today: &Names) {
    let mut lost = Vec::new();
    for release in RELEASES {
        let released = release.sample(file);
        assert!(released.lines().count() > 8);
        for line in released.lines() {
            let (owner, names) = line.split_once(' ').unwrap();
            for name in names.split(' ') {
                if !today.get(owner).is_some_and(|names| names.contains(name)) {
                    lost.push(format!("{}: {owner} {name}", release.0));
                }
            }
        }
    }
    assert!(lost.is_empty(), "{file}: {lost:#?}");
}

#[test]
fn every_command_and_flag_is_kept() {
    assert_all_are_kept("flags.txt", &flags(TODAY));
}

#[test]
fn every_key_of_the_report_and_the_policy_is_kept() {
    let schemas = BTreeMap::from(landgate::schemas());
    for name in ["report", "config"] {
        assert_all_are_kept(&format!("{name}-keys.txt"), &keys(schemas[name].as_value()));
    }
}

/// Each run's `arguments`, exit `code` and `report`, in the order in which they were made.
pub(super) fn released_runs(release: Release) -> Vec<Value> {
    release
        .sample("reports.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Keys whose values are prose, or differ from run to run. Only their kind must stay.
const VARYING: [&str; 14] = [
    "run",
    "reused",
    "log",
    "logs",
    "seconds",
    "peak_memory_bytes",
    "reason",
    "message",
    "remedy",
    "notes",
    "text",
    "attempts",
    "cleaned",
    "bytes",
];

/// All that `old` says, `new` says too. It may say more.
#[track_caller]
pub fn assert_says_all_of(old: &Value, new: &Value, varying: &[&str], place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            // The first release reused every stored failure, which kept a flake for ever. And which
            // tree shows a held change's failure is up to the search.
            let is_failure = old.get("verdict") == Some(&json!("fail"));
            let is_held = is_failure && old.get("state") == Some(&json!("held"));
            for (key, old) in old {
                let place = format!("{place}.{key}");
                let new = new.get(key).unwrap_or_else(|| panic!("{place} is gone"));
                let may_differ = (is_failure && key == "cached") || (is_held && key == "tree");
                if !varying.contains(&key.as_str()) && !may_differ {
                    assert_says_all_of(old, new, varying, &place);
                } else if key != "peak_memory_bytes" {
                    // That one is null if the check ended before the first sample.
                    assert_eq!(std::mem::discriminant(old), std::mem::discriminant(new), "{place}");
                }
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (at, (old, new)) in old.iter().zip(new).enumerate() {
                assert_says_all_of(old, new, varying, &format!("{place}[{at}]"));
            }
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

/// Makes one of the runs in `reports.jsonl`. Its report stays in `$ROOT/last`, for the next to read.
pub fn make_run(scene: &Scene, arguments: &str) -> Value {
    if arguments.starts_with("refs") {
        scene.sh("git update-ref refs/pr/1 main");
    }
    let date = "2024-01-02T00:00:00Z";
    let ran = scene.call(arguments).env("GIT_AUTHOR_DATE", date).env("GIT_COMMITTER_DATE", date);
    let ran = ran.run();
    fs::write(scene.path("last"), &ran.stdout).unwrap();
    let report = ran.stdout.replace(scene.root.to_str().unwrap(), "$ROOT");
    let report: Value = serde_json::from_str(&report).unwrap();
    json!({ "arguments": arguments, "code": ran.code, "report": report })
}

#[test]
fn the_same_runs_give_the_same_exit_codes_and_reports() {
    for release in RELEASES {
        let scene = Scene::today();
        let runs = released_runs(release);
        let codes: BTreeSet<u64> = runs.iter().filter_map(|run| run["code"].as_u64()).collect();
        assert_eq!(codes, BTreeSet::from([0, 1, 2, 3]));
        for run in runs {
            let arguments = run["arguments"].as_str().unwrap();
            let place = format!("{}: {arguments}", release.0);
            let mut varying = VARYING.to_vec();
            // A suite without `incremental` runs every test anyway, so `control` reuses its pass.
            if arguments.starts_with("control") {
                varying.push("cached");
            }
            assert_says_all_of(&run, &make_run(&scene, arguments), &varying, &place);
        }
    }
}

fn adopt_every_key(release: Release, scene: &Scene) {
    let policy = release.path("every-key.toml");
    scene.advance(&format!("cat '{policy}' >landgate.toml; mkdir ~/tools ~/downloads"));
}

pub(super) fn assert_every_key_rules(release: Release, scene: &Scene) {
    adopt_every_key(release, scene);
    let ran = scene.call("tree-health 1").env("GIVEN", "a").env("KEY", "hunter2").run().exits(0);
    assert!(ran.check_log(0).contains("given a, key ***\n"), "{}", ran.check_log(0));
    assert_eq!(
        json!([ran.report()["method"], ran.check(0, "tests")["total"]]),
        json!(["squash", 1])
    );

    let votes = &scene.run("votes 1 $FORGE").exits(1).each("votes")[0];
    assert_eq!(json!([votes["needed"], votes["required_checks"][0]["name"]]), json!([2, "build"]));
    let reason = &scene.run("queue $FORGE").exits(0).each("reason")[0];
    assert!(reason.as_str().unwrap().contains("`ready`"), "{reason}");

    let (ran, builds) = scene.with_ci(scene.call("plan-suite 1 $FORGE"), |build| {
        scene.forge.add_status(&build.commit, "build", "success");
    });
    assert_eq!((ran.exits(0).check(0, "name"), builds.len()), (json!("fleet"), 1));
}

#[test]
fn a_policy_with_every_key_loads() {
    for release in RELEASES {
        let policy = release.sample("every-key.toml");
        let keys = release.sample("config-keys.txt");
        for key in keys.split_whitespace().filter(|word| !word.starts_with(['$', '='])) {
            let is_set = [format!("\n{key} = "), format!("\n[{key}")]
                .iter()
                .any(|start| format!("\n{policy}").contains(start));
            assert!(is_set, "the sample of {release:?} lacks `{key}`");
        }
        let scene = Scene::today();
        adopt_every_key(release, &scene);
        assert_eq!(scene.run("order 1").exits(0).report()["method"], "squash");
    }
}

#[test]
fn the_first_releases_policy_with_every_key_rules() {
    assert_every_key_rules(FIRST, &Scene::today());
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_latest_releases_policy_with_every_key_rules() {
    assert_every_key_rules(LATEST, &Scene::today());
}

#[test]
fn the_policy_that_init_wrote_gives_true_verdicts() {
    for release in RELEASES {
        let world = World::with_policy(&release.sample("init.toml"), MAKEFILE);
        world.pull(2, "touch bug");
        world.json("plan-suite 1").exits(0);
        assert_eq!(world.json("plan-suite 2").exits(1).report()["base"]["verdict"], "pass");
    }
}

#[test]
fn the_policy_that_init_wrote_for_several_projects_loads() {
    let world = World::with_policy(&LATEST.sample("init-projects.toml"), "");
    assert!(world.json("order 1").exits(0).report()["policy"]["digest"].is_string());
}
