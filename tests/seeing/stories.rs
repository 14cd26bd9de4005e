//! `status`, `status CHANGE` and `stats`.

use serde_json::{Value, json};

use super::{block_suite, queue_of};
use crate::forge_queue::{LABEL, team};
use crate::queue::watch::Watcher;
use crate::queue::{offer, suite_runs, with_branches};
use crate::support::{Site, on_every_forge, wait_until};

on_every_forge!(the_forge_is_asked_about_a_pull_request_that_the_journal_lacks);

#[test]
fn status_shows_what_runs_the_line_the_holds_and_the_last_landing() {
    let world = with_branches("");
    offer(&world, "a", "touch a");
    offer(&world, "bad", "touch bad");
    let watcher = Watcher::start(&world, "");
    watcher.says("alone");
    wait_until("it rests", || queue_of(&world)["running"] == json!([]));
    block_suite(&world);
    offer(&world, "b", "touch b");
    wait_until("b is tested", || world.path("blocked").exists());
    offer(&world, "c", "touch c");
    watcher.says("queued      origin/land/c");

    let queue = queue_of(&world);
    let of_line = |key: &str| json!([queue["line"][0][key], queue["line"][1][key]]);
    assert_eq!(of_line("id"), json!(["origin/land/b", "origin/land/c"]));
    assert_eq!(of_line("testing"), json!([true, false]));
    let waits = of_line("expected_wait_seconds");
    assert!(waits[0].as_f64().unwrap() < waits[1].as_f64().unwrap(), "{waits}");
    assert_eq!(queue["running"][0]["changes"], json!(["origin/land/b"]));
    assert_eq!(queue["last_landing"]["id"], "origin/land/a");
    let text = world.landgate("status").run().exits(0).stdout;
    for part in ["the queue is healthy", "1. origin/land/b: being tested", "origin/land/bad: fails"]
    {
        assert!(text.contains(part), "{text}");
    }
    // Nothing runs in a queue that has died.
    drop(watcher);
    world.sh("touch ../released");
    assert_eq!(queue_of(&world)["running"], json!([]));
}

#[test]
fn a_story_outlasts_the_branch_and_reading_it_alters_nothing() {
    let world = with_branches("delete_branches = true");
    offer(&world, "a", "touch bad");
    world.json("queue --land").exits(1);
    let held = world.json("status land/a").exits(0).report()["changes"][0].take();
    assert_eq!(json!([held["state"], held["with"], held["verdict"]]), json!(["held", [], "fail"]));
    offer(&world, "a", "touch a");
    let commit = world.json("queue --land").exits(0).report()["landed"].take();
    world.json("queue --land").exits(0);

    let before = world.fingerprint("state");
    let change = world.json("status origin/land/a").exits(0).report()["changes"][0].take();
    assert_eq!(json!([change["state"], change["commit"]]), json!(["landed", commit]));
    let events =
        change["story"].as_array().unwrap().iter().map(|line| line["event"].as_str().unwrap());
    let mut events: Vec<&str> =
        events.filter(|it| !["testing", "failed", "waits"].contains(it)).collect();
    events.dedup();
    assert_eq!(events, ["queued", "held back", "queued", "passed", "landed"]);
    world.json("stats").exits(0);
    world.json("status nothing").refuses("no queue here has a record of `nothing`");
    assert_eq!(world.fingerprint("state"), before);
}

fn the_forge_is_asked_about_a_pull_request_that_the_journal_lacks(site: Site) {
    let team = team(site, "squash", LABEL);
    team.offer("touch good");
    team.offer("touch bad");
    team.open("touch other");
    team.run("queue --land").run().exits(1);
    team.sh("rm -r ../state");
    let runs = suite_runs(&team);
    let ran = team.run("status 1 2 3 --json").run().exits(0);
    assert_eq!(ran.each("state"), json!(["landed-earlier", "held", "waits"]));
    assert_eq!(ran.each("reason")[2], "it lacks the label `ready`");
    assert_eq!(suite_runs(&team), runs);
}

#[test]
fn stats_count_landings_holds_and_runs_in_the_time_asked_for() {
    let world = with_branches("");
    let stats =
        |flags: &str| world.json(&format!("stats {flags}")).exits(0).report()["stats"].take();
    assert_eq!(json!([stats("")["landed"], stats("")["median_wait_seconds"]]), json!([0, null]));
    offer(&world, "a", "echo 1 >shared");
    offer(&world, "b", "touch b");
    offer(&world, "bad", "touch bad");
    offer(&world, "rival", "echo 2 >shared");
    world.json("queue --land").exits(1);
    world.json("queue --land").exits(1);

    for (since, words) in [("7d", "7 days"), ("90m", "90 minutes"), ("60m", "1 hour")] {
        let said = world.landgate(&format!("stats --since {since}")).run().stdout;
        assert!(said.contains(&format!("2 held back in the last {words},")), "{said}");
    }
    let all = stats("");
    assert_eq!(json!([all["landed"], all["held"], all["runs"]]), json!([2, 2, suite_runs(&world)]));
    let causes = all["holds"].as_array().unwrap().iter().map(|it| it["cause"].as_str().unwrap());
    assert_eq!(causes.collect::<std::collections::BTreeSet<_>>(), ["conflict", "fail"].into());
    let is_suite = |it: &&Value| it["name"] == "tests";
    assert_eq!(
        all["checks"].as_array().unwrap().iter().find(is_suite).unwrap()["runs"],
        all["runs"]
    );
    assert!(all["median_wait_seconds"].as_f64().unwrap() > 0.0);

    // This makes every event a few decades old.
    world.sh(r#"sed -i 's/^{"time":1/{"time":/' ../state/*/journal/*/*.jsonl"#);
    assert_eq!([&stats("")["landed"], &stats("--since 100years")["landed"]], [0, 2]);
}
