//! Each common flag has its effect on every command that takes it.

use std::fs;

use landgate_test_forges::{Fake, NewPull};
use serde_json::json;

use crate::support::{Hosted, World};

const LOOKING: [&str; 2] = ["order 1", "landing-diff 1"];

/// With the kinds of check that each runs.
const JUDGING: [(&str, &[&str]); 6] = [
    ("sequence 1", &["guard"]),
    ("tree-health 1", &["guard"]),
    ("plan-suite 1", &["suite"]),
    ("control 1", &["suite"]),
    ("queue 1", &["guard", "suite"]),
    ("vote 1 --dry-run", &["guard", "suite"]),
];

fn every_command() -> impl Iterator<Item = &'static str> {
    LOOKING.into_iter().chain(JUDGING.map(|(command, _)| command)).chain(["why-env 1 --trust"])
}

/// Every check fails on the tests of pull request 1 alone, so that `control` passes too.
fn world(checks: &[(&str, &str)]) -> World {
    let table = |(name, run): &(&str, &str)| {
        format!("[{name}]\ntimeout = '20s'\nrun = '{run}; test -e fix -o ! -e tests'\n")
    };
    let world = World::with_policy(&checks.iter().map(table).collect::<String>(), "");
    world.pull(1, "mkdir tests; touch fix tests/new");
    world
}

#[test]
fn the_flags_say_what_lands_where_and_how() {
    // Only a rebase meets the conflict, only on `release`, and only `work` has the pull request.
    let hosted = Hosted::new(Fake::github(), "echo 1 >a");
    hosted.open(NewPull { base: "release", ..NewPull::default() }, "echo 2 >a; save; echo 1 >a");
    hosted.author("git checkout -qb release main; echo 3 >a; save; git push -q origin release");
    hosted.sh("git remote rename origin work; git clone -q --bare . ../fork.git
         git remote add origin $ROOT/fork.git");
    fs::write(hosted.path("policy"), "[guard.g]\nrun = 'true'\n[suite.s]\nrun = 'true'").unwrap();
    let flags = "--format json -C clone --remote work --base work/release --config ../policy";
    let run =
        |command: &str| hosted.by(&hosted.author, &format!("{command} {flags}")).in_folder(".");

    run("order 1").run().exits(0);
    for command in every_command().chain(["votes 1"]) {
        let report = run(&format!("{command} --method rebase")).run().exits(3).report();
        assert_eq!(
            json!([report["remote"], report["base"]["ref"], report["policy"]["origin"]]),
            json!(["work", "refs/remotes/work/release", "file"]),
            "{command}"
        );
    }
}

#[test]
fn offline_needs_no_remote_and_says_so() {
    let world = world(&[("guard.g", ":"), ("suite.s", ":")]);
    fs::write(world.path("report"), world.json("plan-suite 1").exits(0).stdout).unwrap();
    world.sh("git fetch -q origin refs/pull/1/head:refs/pull/1/head; rm -rf ../remote.git");
    world.json("order 1").refuses("cannot read from remote");
    for command in every_command().chain(["verify ../report"]) {
        let notes = &world.json(&format!("{command} --offline")).exits(0).report()["notes"];
        assert!(notes.to_string().contains("the base may be old"), "{command}: {notes}");
    }
}

#[test]
fn each_runs_its_kind_of_check_with_what_is_passed_and_again_only_with_rerun() {
    let world =
        world(&[("guard.g", "echo guard $V >>~/ran"), ("suite.s", "echo suite $V >>~/ran")]);
    for (command, kinds) in JUDGING {
        let ran = |flags: &str| {
            world.sh_in("home", "rm -f ran");
            let call = world.landgate(&format!("{command} {flags}"));
            call.env("V", command).run().exits(0);
            let mut told = world.told("ran");
            told.dedup();
            told
        };
        // The base's policy alone may judge a vote.
        let (flag, value) = match command.starts_with("vote") {
            true => ("", String::new()),
            false => ("--pass-env V", format!(" {command}")),
        };
        let expected: Vec<String> = kinds.iter().map(|kind| format!("{kind}{value}")).collect();
        assert_eq!(ran(flag), expected, "{command}");
        if command.starts_with("control") {
            // Its run without the change fails, and a failure is reused once two runs have seen it.
            assert_eq!(ran(flag), expected);
        }
        assert_eq!(ran(flag), [""; 0], "{command}");
        assert_eq!(ran(&format!("{flag} --rerun")), expected, "{command}");
    }
}

#[test]
fn jobs_runs_checks_that_wait_for_each_other() {
    let meet = |own, other| format!("touch ~/{own}; until test -e ~/{other}; do sleep 0.02; done");
    let world = world(&[
        ("guard.a", &meet("a", "b")),
        ("guard.b", &meet("b", "a")),
        ("suite.c", &meet("c", "d")),
        ("suite.d", &meet("d", "c")),
    ]);
    for (command, _) in JUDGING {
        world.sh_in("home", "rm -f a b c d");
        world.json(&format!("{command} --jobs 2 --rerun")).exits(0);
    }
}

#[test]
fn a_command_replaces_the_checks_and_without_either_nothing_is_measured() {
    let world = world(&[("guard.g", "exit 1"), ("suite.s", "exit 1")]);
    let check = "sh -c 'echo >>~/ran; test -e fix -o ! -e tests'";
    for (command, _) in JUDGING.iter().filter(|(command, _)| !command.starts_with("vote")) {
        world.sh_in("home", "rm -f ran");
        assert_eq!(
            world.json(&format!("{command} -- {check}")).exits(0).check(0, "name"),
            "command"
        );
        assert!(!world.told("ran").is_empty(), "{command}");
        world.json(&format!("{command} --config /dev/null")).refuses(" to run: /dev/null has no");
    }
}

#[test]
fn warm_keeps_a_commands_path_between_trees() {
    let world = World::with_policy("", "");
    world.pull(2, "touch two");
    let check = "-- sh -c 'mkdir -p out; ls out; touch out/built'";
    for (flag, seen) in [("", ""), ("--warm out", "built\n")] {
        assert_eq!(
            world.json(&format!("tree-health 1 2 {flag} {check}")).exits(0).check_log(1),
            seen
        );
    }
}

#[test]
fn a_flag_that_could_have_no_effect_is_bad_usage() {
    let world = World::empty();
    for (arguments, named) in [
        ("plan-suite 1 --timeout 1m", "COMMAND"),
        ("plan-suite 1 --junit out.xml", "COMMAND"),
        ("plan-suite 1 --warm out", "COMMAND"),
        ("plan-suite 1 --jobs 0", "--jobs"),
        ("order 1 --branches", "--branches"),
        ("order 1 --jobs 2", "--jobs"),
        ("order 1 --method octopus", "--method"),
        ("order 1 --json --format text", "--format"),
        ("order 1 --quiet --verbose", "--verbose"),
        ("vote 1 --veto --rerun", "--rerun"),
        ("vote 1 --report - --jobs 2", "--jobs"),
        ("queue --report - -- true", "COMMAND"),
        ("queue --report - --branches", "--branches"),
        ("queue --report - --timeout 1m", "--timeout"),
        ("vote 1 --veto --junit out.xml", "--junit"),
        ("vote 1 --report - --warm out", "--warm"),
        ("--json order 1 --format text", "--format"),
        ("--quiet order 1 --verbose", "--verbose"),
        ("doctor --method squash", "--method"),
        ("refs --bundle file", "--prune"),
        ("status --forge-url http://127.0.0.1", "CHANGE"),
        ("status 1 --check", "--check"),
        ("queue --on-event true", "--land"),
        ("queue --land --serve 127.0.0.1:0", "--watch"),
    ] {
        let ran = world.landgate(arguments).in_folder("home").run().exits(2);
        assert!(ran.stderr.contains(named) && ran.stderr.contains("--help"), "{}", ran.stderr);
    }
}
