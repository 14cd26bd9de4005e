//! `--on-event`, and the recipe that posts to a chat.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::queue::watch::Watcher;
use crate::queue::{offer, with_branches};
use crate::recipes::RECIPES;
use crate::support::{World, wait_until};

const HOOK: &str = "--on-event 'cat >>$ROOT/home/events'";

/// Waits for `count` events, and returns all that there are.
fn events(world: &World, count: usize) -> Vec<Value> {
    wait_until("the command has heard", || world.told("events").len() >= count);
    world.told("events").iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn it_hears_once_of_each_landing_hold_pause_and_red_base() {
    let world = with_branches("");
    offer(&world, "good", "echo 1 >shared");
    let watcher = Watcher::start(&world, HOOK);
    events(&world, 1);
    offer(&world, "bad", "touch bad");
    events(&world, 2);
    offer(&world, "rival", "echo 2 >shared");
    events(&world, 3);
    world.json("queue --pause release").exits(0);
    events(&world, 4);
    world.json("queue --resume").exits(0);
    events(&world, 5);
    world.author("git checkout -q main; git pull -q origin main");
    world.advance("touch bad-push");
    events(&world, 6);
    world.advance("rm bad-push");
    events(&world, 7);
    watcher.says("paused      the queue: by Lander at 20");
    watcher.stop();

    let heard = events(&world, 7);
    let gist: Vec<Value> = heard.iter().map(|it| json!([it["event"], it["change"]])).collect();
    let expected = json!([
        ["landed", "origin/land/good"],
        ["held", "origin/land/bad"],
        ["held", "origin/land/rival"],
        ["paused", null],
        ["resumed", null],
        ["base-red", null],
        ["recovered", null]
    ]);
    assert_eq!(json!(gist), expected);
    assert!(heard.iter().all(|it| it["base"] == "origin/main" && it["time"].is_string()));
    assert!(heard[1]["text"].as_str().unwrap().contains("tests: exited 1"), "{}", heard[1]);
}

#[test]
fn a_single_run_tells_it_too_and_a_failure_is_only_noted() {
    let world = with_branches("");
    offer(&world, "a", "touch a");
    let ran = world.json("queue --land --on-event 'cat >>$ROOT/home/events; exit 7'").exits(0);
    assert_eq!(events(&world, 1)[0]["commit"], ran.report()["landed"]);
    assert!(ran.report()["notes"].to_string().contains("--on-event has failed"), "{}", ran.stdout);
}

#[test]
fn a_command_that_hangs_delays_no_landing() {
    let world = with_branches("");
    let hang = "echo >>$ROOT/home/began; while test -d $ROOT/home -a ! -e $ROOT/released; do sleep 0.05; done";
    let watcher = Watcher::start(&world, &format!("--on-event '{hang}'"));
    offer(&world, "a", "touch a");
    wait_until("it hangs", || world.told("began").len() == 1);
    offer(&world, "b", "touch b");
    watcher.lands("a b");
    assert_eq!(world.told("began").len(), 1);
    world.sh("touch ../released");
    wait_until("it hears of the second", || world.told("began").len() == 2);
}

#[test]
#[ignore = "needs jq and curl"]
fn the_recipe_posts_a_hold_and_mentions_nobody() {
    let world = with_branches("");
    offer(&world, "a", "touch a");
    world.author("git checkout -q main; touch bad; save; git push -q origin 'HEAD:refs/heads/land/<!channel>@all'");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let hook = format!(
        "CHAT_WEBHOOK=http://{}/hook {RECIPES}/post-to-chat",
        listener.local_addr().unwrap()
    );
    let running = world.landgate(&format!("queue --land --on-event '{hook}'")).spawn();

    listener.set_nonblocking(true).unwrap();
    let mut accepted = None;
    wait_until("it posts", || {
        accepted = listener.accept().ok();
        accepted.is_some()
    });
    let mut reader = BufReader::new(accepted.unwrap().0);
    let head = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).last();
    let body: Value = serde_json::from_reader(reader.by_ref().take(length.unwrap())).unwrap();
    reader.get_mut().write_all(b"HTTP/1.0 200 OK\r\n\r\n").unwrap();
    drop(reader);
    running.wait().exits(1);
    let text = body["text"].as_str().unwrap();
    assert!(
        text.contains("is held back") && !text.contains('<') && !text.contains("@all"),
        "{text}"
    );
}
