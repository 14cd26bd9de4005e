//! `status --check` and `/health` turn bad when a queue needs a person, and good again when it is mended.

use landgate_test_forges::Fault;
use nix::sys::signal::Signal;
use serde_json::json;

use super::{SERVE, beside, block_suite, get, page_of, queue_of, watch};
use crate::forge_queue::batches::after_the_first_merge;
use crate::forge_queue::{BY_FORGE, LABEL, team};
use crate::queue::watch::{WATCH, Watcher};
use crate::queue::{offer, suite_runs, with_branches};
use crate::support::{Site, World, wait_until};

/// Waits until both name only this `problem`, and returns what `status --check` prints.
#[track_caller]
fn has_problem(world: &World, page: &str, problem: &str) -> String {
    let expected = (503, format!("{problem}\n"));
    wait_until(&format!("/health says {problem}"), || get(&beside(page, "health")) == expected);
    assert_eq!(queue_of(world)["problems"][0]["kind"], problem);
    world.landgate("status --check").run().exits(1).stdout
}

#[track_caller]
fn is_healthy(world: &World, page: &str) {
    wait_until("/health is good", || get(&beside(page, "health")).0 == 200);
    world.json("status --check").exits(0);
}

#[test]
fn a_watcher_that_is_gone_is_missed_until_another_starts_or_the_state_is_cleaned() {
    let world = with_branches("");
    world.json("status --check").exits(0);
    let watcher = Watcher::start(&world, SERVE);
    let page = page_of(&world);
    is_healthy(&world, &page);
    drop(watcher);
    let said = world.landgate("status --check").run().exits(1).stdout;
    assert!(said.starts_with("the watcher of origin/main has died"), "{said}");
    world.json("status").exits(0);
    world.json("clean").exits(0);
    world.json("status --check").exits(1);

    let watcher = Watcher::start(&world, SERVE);
    let again = page_of(&world);
    is_healthy(&world, &again);
    assert_eq!(page.rsplit('/').next(), again.rsplit('/').next(), "the key outlasts a restart");
    watcher.stop();
    assert_eq!(world.json("status --check").exits(1).report()["queues"][0]["state"], "stopped");
    world.json("clean").exits(0);
    world.json("status --check").exits(0);
}

#[test]
fn a_watcher_that_has_stopped_looking_is_stuck() {
    let world = with_branches("");
    let watcher = world.landgate(WATCH).spawn();
    wait_until("it watches", || queue_of(&world)["state"] == "watching");
    watcher.signal(Signal::SIGSTOP);
    wait_until("it seems stuck", || {
        world.sh("touch -d '1 minute ago' ../state/*/journal/*/watcher");
        queue_of(&world)["problems"][0]["kind"] == "watcher-stuck"
    });
    watcher.signal(Signal::SIGCONT);
    wait_until("it looks again", || queue_of(&world)["healthy"] == true);
    watcher.signal(Signal::SIGTERM);
    watcher.wait();
}

#[test]
fn a_forge_that_is_down_is_named() {
    let team = team(Site::GitHub, "merge", LABEL);
    let watcher = watch(&team, &format!("{SERVE} --on-event 'cat >>$ROOT/home/events'"));
    let page = page_of(&team);
    is_healthy(&team, &page);
    team.fake().spoil(|_| Some(Fault::Status(503)));
    let said = has_problem(&team, &page, "keeps-failing");
    assert!(said.contains("keeps failing") && said.contains("503"), "{said}");
    team.fake().spoil(|_| None);
    is_healthy(&team, &page);
    wait_until("both are told", || team.told("events").len() == 2);
    assert!(team.told("events")[0].starts_with(r#"{"event":"error""#));
    assert!(team.told("events")[1].starts_with(r#"{"event":"recovered""#));

    let time = regex::Regex::new(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ  ").unwrap();
    let errors = watcher.read("err");
    assert!(errors.contains("error") && errors.lines().all(|it| time.is_match(it)), "{errors}");
}

#[test]
fn an_outage_is_seen_by_a_single_run_and_by_a_watcher_that_starts_in_it() {
    let world = with_branches("");
    let hook = "--on-event 'cat >>$ROOT/home/events'";
    let land = || world.json(&format!("queue --land {hook}"));
    let problem = || queue_of(&world)["problems"][0]["kind"].clone();
    land().exits(0);
    world.sh("mv ../remote.git ../away");
    land().exits(2);
    land().exits(2);
    assert_eq!(problem(), "keeps-failing");
    world.sh("mv ../away ../remote.git");
    land().exits(0);
    world.json("status --check").exits(0);

    world.sh("mv ../remote.git ../away");
    let _watcher = Watcher::start(&world, hook);
    wait_until("it is in trouble", || problem() == "keeps-failing");
    world.sh("mv ../away ../remote.git");
    wait_until("all is told", || world.told("events").len() == 4);
    let events = world.told("events");
    let kinds: Vec<&str> = events.iter().map(|it| it.split('"').nth(3).unwrap()).collect();
    assert_eq!(kinds, ["error", "recovered", "error", "recovered"]);
}

#[test]
fn a_second_watcher_counts_only_once_it_has_taken_over() {
    let world = with_branches("");
    let first = Watcher::start(&world, "");
    first.says("watching");
    let second = Watcher::of(&world, "second", world.landgate(&format!("{WATCH} {SERVE}")));
    second.says("watching");
    assert_eq!(queue_of(&world)["url"], json!(null));
    first.stop();
    is_healthy(&world, &page_of(&world));
    drop(second);
    assert_eq!(queue_of(&world)["state"], "died");
}

#[test]
fn an_idle_watcher_notices_a_red_base_and_its_repair() {
    let world = with_branches("");
    let watcher = Watcher::start(&world, SERVE);
    let page = page_of(&world);
    let red = world.advance("touch bad-push");
    let said = has_problem(&world, &page, "base-red");
    assert!(said.contains(&format!("is red at {}, tests: exited 1", &red[..7])), "{said}");
    let log = queue_of(&world)["checks"][1]["log"].as_str().unwrap().to_owned();
    assert!(said.contains(&log) && std::fs::read_to_string(log).unwrap().contains("bad-push"));

    let green = world.advance("rm bad-push");
    wait_until("it passes", || queue_of(&world)["verdict"] == "pass");
    is_healthy(&world, &page);
    watcher.says(&format!("green       the base: at {}", &green[..7]));
}

#[test]
fn the_base_is_not_measured_for_its_own_sake_after_a_landing_or_ahead_of_a_change() {
    let world = with_branches("");
    let watcher = Watcher::start(&world, "");
    offer(&world, "a", "touch a");
    watcher.lands("a");
    watcher.stop();
    let watcher = Watcher::start(&world, "");
    watcher.says("watching");
    assert_eq!(
        json!([queue_of(&world)["verdict"], queue_of(&world)["running"]]),
        json!(["pass", []])
    );
    assert_eq!(suite_runs(&world), 1);

    block_suite(&world);
    world.author("git checkout -q main; git pull -q origin main");
    world.advance("touch pushed");
    wait_until("the base is being measured", || world.path("blocked").exists());
    offer(&world, "b", "touch b");
    watcher.lands("a b pushed");
}

#[test]
fn only_a_pause_that_the_queue_has_made_itself_needs_a_person() {
    let team = team(Site::GitHub, "squash", &format!("{BY_FORGE}\nsteps = false"));
    team.offer("touch bad");
    team.offer("touch repair");
    after_the_first_merge(&team, "kill -KILL $PPID");
    assert_eq!(team.run("queue --land").run().code, None);
    team.forge().remove_label(2, "ready");
    let _watcher = watch(&team, SERVE);
    let page = page_of(&team);
    wait_until("it pauses", || queue_of(&team)["pause"]["by_queue"] == true);
    team.author("git checkout -q main; git pull -q origin main");
    team.advance("rm bad");
    assert!(has_problem(&team, &page, "paused-itself").contains("has paused itself"));
    team.run("queue --resume").run().exits(0);
    is_healthy(&team, &page);

    team.sh("git config user.name Ada; git config user.email ada@example.invalid");
    team.run("queue --pause release").run().exits(0);
    wait_until("it is paused", || queue_of(&team)["pause"]["by"] == "Ada");
    is_healthy(&team, &page);
}
