//! Lanes: where suites have `paths`, a change waits only for its own.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use serde_json::json;

use super::watch::Watcher;
use super::{give_identity, offer, remote};
use crate::support::{World, wait_until};

/// A suite notes its name and the files that it finds in `../runs`, and in `../passes` if it passes. It waits while
/// `../block-NAME` exists. It fails if it can take a file out of `../flakes`, and on a `bad*` without a `repair`.
const SUITE: &str = r#"
root=$HOME/..; seen="$1 $(git ls-files | xargs)"
echo "$seen" >>$root/runs
while test -e $root/block-$1; do sleep 0.02; done
for flake in $root/flakes/*; do rm $flake 2>/dev/null && exit 1; done
case $seen in */repair*) ;; */bad*) exit 1 ;; esac
echo "$seen" >>$root/passes"#;

/// Each suite has a name and its `paths`. `more` is added to `[queue]`.
fn monorepo(suites: &[(&str, Vec<&str>)], more: &str) -> World {
    let mut policy = String::new();
    for (name, paths) in suites {
        policy +=
            &format!("[suite.{name}]\nrun = 'bash $HOME/../suite {name}'\npaths = {paths:?}\n");
    }
    policy += &format!("[queue]\nbranches = 'land/*'\n{more}");
    let folders = "for it in api docs lib web; do mkdir $it; touch $it/0; done";
    let world = World::with_policy(&policy, folders);
    fs::write(world.path("suite"), SUITE).unwrap();
    give_identity(&world);
    world
}

fn two_projects(more: &str) -> World {
    monorepo(&[("api", vec!["api", "lib"]), ("web", vec!["web", "lib"])], more)
}

/// The files that changes have brought to the remote's `main`.
fn landed(world: &World) -> String {
    let files = remote(world, "ls-tree -r --name-only main");
    Vec::from_iter(files.lines().filter(|it| it.contains('/') && !it.ends_with("/0"))).join(" ")
}

fn runs_of(world: &World, suite: &str) -> Vec<String> {
    let runs = fs::read_to_string(world.path("runs")).unwrap_or_default();
    runs.lines().filter(|line| line.starts_with(suite)).map(str::to_owned).collect()
}

#[test]
fn other_lanes_land_while_a_suite_runs_and_status_says_who_waits_behind_whom() {
    let world = two_projects("[guard.lint]\nrun = 'test ! -e docs/untidy'");
    fs::write(world.path("block-api"), "").unwrap();
    let _watcher = Watcher::start(&world, "--jobs 4");
    offer(&world, "a", "touch api/a");
    wait_until("it runs", || runs_of(&world, "api").len() == 1);
    offer(&world, "b", "touch web/b");
    offer(&world, "c", "touch docs/c");
    offer(&world, "d", "touch docs/untidy");
    offer(&world, "e", "touch lib/e");
    wait_until("they have landed", || landed(&world) == "docs/c web/b");

    let status = || world.json("status").report()["queues"][0].clone();
    wait_until("the last is in line", || status()["line"][1]["id"] == "origin/land/e");
    let place = &status()["line"][1];
    assert_eq!(place["suites"], json!(["api", "web"]));
    assert_eq!(place["behind"], json!({"api": "origin/land/a"}));
    let text = world.landgate("status").run().stdout;
    assert!(text.contains("behind origin/land/a (api)"), "{text}");
    offer(&world, "f", "touch web/f");
    let has_passed = "has passed (web), behind origin/land/e (web)";
    wait_until(has_passed, || world.landgate("status").run().stdout.contains(has_passed));

    fs::remove_file(world.path("block-api")).unwrap();
    wait_until("all have landed", || landed(&world) == "api/a docs/c lib/e web/b web/f");
    let of_a = runs_of(&world, "api").into_iter().filter(|run| run == "api api/0 api/a lib/0");
    assert_eq!(of_a.count(), 1, "its run has outlasted the other landings");
    wait_until("the guard has held one back", || status()["held"][0]["id"] == "origin/land/d");
}

#[test]
fn a_failure_costs_no_run_of_another_suite() {
    for flags in ["", "--steps"] {
        let world = two_projects("");
        for (name, file) in [("a", "api/a"), ("b", "web/b"), ("c", "api/bad"), ("d", "api/d")] {
            offer(&world, name, &format!("touch {file}"));
        }
        let ran = world.json(&format!("queue --land --jobs 1 {flags}")).exits(1);
        assert_eq!(ran.each("state"), json!(["landed", "landed", "held", "landed"]));
        assert_eq!(runs_of(&world, "web"), ["web lib/0 web/0 web/b"]);
    }
}

#[test]
fn a_red_suite_stops_only_the_changes_that_affect_it() {
    let world = two_projects("");
    world.advance("touch api/bad");
    offer(&world, "a", "touch lib/a");
    offer(&world, "b", "touch web/b");
    let ran = world.json("queue --land").exits(1);
    assert_eq!(ran.each("state"), json!(["waits", "landed"]));
    assert_eq!(ran.each("reason")[0], "the base does not pass");
    assert!(world.landgate("status --check").run().exits(1).stdout.contains("api: exited 1"));

    offer(&world, "c", "touch api/repair");
    world.json("queue --land").exits(0);
    assert_eq!(landed(&world), "api/bad api/repair lib/a web/b");
    world.landgate("status --check").run().exits(0);
}

#[test]
fn a_suite_counts_as_red_until_it_has_passed_itself() {
    let world = two_projects("");
    world.advance("touch api/bad web/bad");
    offer(&world, "a", "touch api/a");
    world.json("queue --land").exits(1);
    remote(&world, "branch -D land/a");
    offer(&world, "b", "touch web/b");
    world.json("queue --land").exits(1);
    let status = world.landgate("status --check").run().exits(1).stdout;
    assert!(status.contains("api: exited 1") && status.contains("web: exited 1"), "{status}");

    offer(&world, "c", "touch web/repair");
    world.json("queue --land");
    assert_eq!(landed(&world), "api/bad web/b web/bad web/repair");
    assert!(!world.landgate("status").run().stdout.contains("passes at"));
}

#[test]
fn a_submitter_hears_of_a_red_suite_while_another_lane_is_busy() {
    let world = two_projects("");
    world.advance("touch api/bad");
    fs::write(world.path("block-web"), "").unwrap();
    offer(&world, "w", "touch web/w");
    let _watcher = Watcher::start(&world, "--jobs 4");
    wait_until("it runs", || runs_of(&world, "web").len() == 1);
    world.sh("git switch -qc own && touch api/own && git add . && git commit -qm own");
    world.json("submit --wait 60s").refuses("the base is red");
}

/// A submitter that gets its answer ends the runs that it has started for the others.
#[test]
fn the_submitter_with_the_slow_suite_takes_over_so_that_it_starts_again_only_once() {
    let names = ["web", "api", "docs"];
    let world = monorepo(&names.map(|name| (name, vec![name])), "");
    let [web, api, docs] = names.map(|name| {
        fs::write(world.path(&format!("block-{name}")), "").unwrap();
        world.sh(&format!("git switch -qc {name} main; touch {name}/new; save {name}"));
        let submitter = world.landgate(&format!("submit {name} --jobs 4")).spawn();
        wait_until("its suite runs", || runs_of(&world, name).len() == 1);
        submitter
    });
    fs::remove_file(world.path("block-web")).unwrap();
    web.wait().exits(0);
    wait_until("another has taken over", || runs_of(&world, "api").len() == 2);
    fs::remove_file(world.path("block-docs")).unwrap();
    docs.wait().exits(0);
    fs::remove_file(world.path("block-api")).unwrap();
    api.wait().exits(0);
    assert_eq!(runs_of(&world, "api").len(), 2);
}

#[test]
fn an_edit_to_trusted_files_starts_only_that_lane_over() {
    let world = two_projects("");
    world.advance(
        r#"sed -i '/^.suite.web/a trusted = ["web/t"]' landgate.toml; mkdir web/t; touch web/t/0"#,
    );
    fs::write(world.path("block-api"), "").unwrap();
    offer(&world, "a", "touch api/a");
    let _watcher = Watcher::start(&world, "--jobs 4");
    wait_until("it runs", || runs_of(&world, "api").len() == 1);
    offer(&world, "b", "touch web/t/b");
    wait_until("it has landed", || landed(&world) == "web/t/b");
    offer(&world, "c", "touch web/c");
    wait_until("the next has landed", || landed(&world) == "web/c web/t/b");
    assert_eq!(runs_of(&world, "api").len(), 1);
}

/// The second change passes with the first base's trusted files and with its own, but not with those between.
#[test]
fn a_pass_with_the_trusted_files_of_an_earlier_base_does_not_count() {
    let policy = "[suite.api]\nrun = 'bash $HOME/../suite api'\npaths = ['api']\n\
        [suite.web]\nrun = 'bash $HOME/../suite web && ! test -e web/t/strict -a -e web/sloppy'\n\
        paths = ['web']\ntrusted = ['web/t']\n[queue]\nbranches = 'land/*'";
    let world = World::with_policy(policy, "mkdir -p api web/t; touch api/0 web/t/0");
    fs::write(world.path("suite"), SUITE).unwrap();
    give_identity(&world);
    fs::write(world.path("block-api"), "").unwrap();
    offer(&world, "a", "touch web/t/strict");
    fs::write(world.path("block-web"), "").unwrap();
    let _watcher = Watcher::start(&world, "--jobs 4");
    wait_until("it runs", || !runs_of(&world, "web").is_empty());
    offer(&world, "b", "git merge -q a; git rm -q web/t/strict; touch web/sloppy api/b");
    wait_until("that runs too", || runs_of(&world, "web").iter().any(|it| it.contains("sloppy")));
    fs::remove_file(world.path("block-web")).unwrap();
    wait_until("the first has landed", || landed(&world) == "web/t/strict");
    fs::remove_file(world.path("block-api")).unwrap();
    let status = || world.json("status").report()["queues"][0].clone();
    wait_until("the second is held back", || status()["held"][0]["id"] == "origin/land/b");
}

/// Alone, the second change edits only `web`. After the first, git takes its edit along to `api`.
#[test]
fn a_suite_that_a_change_affects_only_after_another_is_run_all_the_same() {
    let world = two_projects("");
    world.advance("mkdir web/old; seq 9 >web/old/one; seq 20 30 >web/old/two");
    offer(&world, "a", "git mv web/old/one api/one");
    offer(&world, "b", "echo 10 >>web/old/one");
    world.json("queue --land --steps").exits(0);
    assert_eq!(remote(&world, "show main:api/one").lines().last(), Some("10"));
    let with_the_file = runs_of(&world, "api").into_iter().filter(|run| run.contains("api/one"));
    assert_eq!(with_the_file.count(), 2);
}

#[test]
fn a_report_must_show_just_the_suites_that_its_plan_affects() {
    let world = two_projects("");
    offer(&world, "a", "touch api/a");
    offer(&world, "b", "touch docs/b");
    let report = world.json("queue").exits(0).report();
    assert!(runs_of(&world, "web").is_empty());
    let land = |report: String| {
        fs::write(world.path("report.json"), report).unwrap();
        world.json("queue --land --report ../report.json")
    };
    land(report.to_string().replace("\"name\":\"api\"", "\"name\":\"web\""))
        .refuses("does not show `api`");
    land(report.to_string()).exits(0);
    assert_eq!(landed(&world), "api/a docs/b");
}

#[test]
fn each_suite_that_a_landing_affects_has_passed_on_its_inputs_in_the_landed_tree() {
    const FOLDERS: [&str; 4] = ["api", "docs", "lib", "web"];
    for seed in 0..3 {
        let mut dice = Rng::with_seed(seed);
        let mut some_folders = |most: usize| {
            let count = dice.usize(1..=most);
            dice.choose_multiple(FOLDERS, count)
        };
        let suites = ["one", "two", "three"].map(|name| (name, some_folders(2)));
        let world = monorepo(&suites, if seed == 2 { "[merge]\nmethod = 'squash'" } else { "" });
        let record = "while read old new ref; do test $ref != refs/heads/main || echo $old $new >>../tips; done";
        world.sh(&format!(
            "mkdir -p ../remote.git/hooks; cd ../remote.git/hooks; printf '#!/bin/sh\\n%s\\n' '{record}' >post-receive; chmod +x post-receive; mkdir ../../flakes"
        ));

        let mut good = BTreeSet::new();
        let mut watcher = Watcher::start(&world, "--jobs 3");
        for change in 0..9 {
            let count = dice.usize(1..=2);
            let folders = dice.choose_multiple(FOLDERS, count);
            let name = if dice.u8(..5) == 0 { "bad" } else { "good" };
            let files = Vec::from_iter(folders.iter().map(|it| format!("{it}/{name}{change}")));
            offer(&world, &change.to_string(), &format!("touch {}", files.join(" ")));
            if name == "good" {
                good.extend(files);
            }
            if change == 3 {
                fs::write(world.path("flakes/one"), "").unwrap();
            }
            if dice.u8(..4) == 0 {
                drop(watcher);
                watcher = Watcher::start(&world, "--jobs 3");
            }
        }
        wait_until("all good changes have landed", || {
            good.is_subset(&landed(&world).split(' ').map(str::to_owned).collect())
        });
        drop(watcher);

        let passes = fs::read_to_string(world.path("passes")).unwrap();
        let mut checked = 0;
        for landing in fs::read_to_string(world.path("tips")).unwrap().lines() {
            let (old, new) = landing.split_once(' ').unwrap();
            for (name, paths) in &suites {
                let files_at = |commit: &str| {
                    let files = remote(
                        &world,
                        &format!("ls-tree -r --name-only {commit} {}", paths.join(" ")),
                    );
                    format!("{name} {}", files.replace('\n', " ").trim())
                };
                let inputs = files_at(new);
                if inputs != files_at(old) {
                    assert!(passes.lines().any(|it| it == inputs), "seed {seed}: {inputs}");
                    checked += 1;
                }
            }
        }
        assert!(checked > 0, "seed {seed}");
    }
}
