//! `submit` of a pull request, whose queue runs elsewhere and under another account.

use landgate_test_forges::Access;
use serde_json::json;

use crate::queue::watch::Watcher;
use crate::queue::{give_identity, project, suite_runs};
use crate::support::{Invocation, Site, Team, on_every_forge, wait_until};

on_every_forge!(it_is_labelled_and_followed_to_its_answer);

fn team(site: Site, more: &str) -> Team {
    let team = Team::new(
        site,
        &project(&format!("[merge]\nmethod = 'squash'\n[queue]\nlabel = 'ready'\n{more}")),
    );
    give_identity(&team);
    team
}

/// It has a state folder of its own, so that it can learn nothing from the queue's journal.
fn submit(team: &Team, arguments: &str) -> Invocation {
    team.run_as(&team.reviewer, &format!("submit --json {arguments}"))
        .env("LANDGATE_STATE_DIR", team.path("authors-state"))
}

fn it_is_labelled_and_followed_to_its_answer(site: Site) {
    let team = team(site, "");
    // This one makes the label exist.
    team.offer("echo red >shared");
    let [good, bad, blue] =
        ["touch good", "touch bad-file", "echo blue >shared"].map(|it| team.open(it));

    submit(&team, &format!("{good} --wait 1s")).run().refuses("--wait ran out");
    assert_eq!(suite_runs(&team), 0);
    let following = submit(&team, &good.to_string()).spawn();
    let watcher = Watcher::of(&team, "watcher", team.run("queue --land --watch --every 200ms"));
    let commit = following.wait().exits(0).each("commit")[0].clone();
    team.on_main("log -1");
    assert!(team.author(&format!("git show --stat {}", commit.as_str().unwrap())).contains("good"));
    assert_eq!(submit(&team, &good.to_string()).run().exits(0).each("commit")[0], commit);

    let ran = submit(&team, &bad.to_string()).run().exits(1);
    assert_eq!(ran.check(0, "excerpt"), json!(["bad-file"]));
    let ran = submit(&team, &blue.to_string()).run().exits(3);
    assert_eq!((ran.each("with"), ran.each("conflicts")), (json!([["1"]]), json!([["shared"]])));
    watcher.stop();
    assert!(team.everything_under("authors-state").iter().all(|it| !it.ends_with("slots")));
}

#[test]
fn a_red_base_a_push_and_a_removed_label_each_end_the_wait() {
    let team = team(Site::GitHub, "");
    let [first, second] = ["touch a", "touch b"].map(|script| team.open(script));
    let is_labelled = |number: u64| {
        let report = team.run("queue --json -- true").run();
        report.each("state")[number as usize - 1] != "waits"
    };
    let following = submit(&team, "1").spawn();
    wait_until("it has the label", || is_labelled(first));
    team.push(first, "touch more");
    following.wait().refuses("#1 was pushed to");
    let following = submit(&team, "2").spawn();
    wait_until("it has the label", || is_labelled(second));
    team.forge().remove_label(second, "ready");
    following.wait().refuses("#2 has left the queue");

    team.advance("touch bad");
    team.run("queue --land").run().exits(1);
    submit(&team, "1").run().refuses("the base is red");
}

#[test]
fn a_strangers_copy_of_the_queues_comment_is_not_believed() {
    let team = team(Site::GitHub, "");
    team.offer("touch bad");
    team.run("queue --land").run().exits(1);
    let hold = team.page(1).comments.remove(0);
    let number = team.open("touch good");
    let [held, head] = ["topic-1", "topic-2"].map(|it| team.author(&format!("git rev-parse {it}")));
    let stranger = team.forge().add_account("stranger", Access::None);
    team.forge().add_comment(number, &stranger, &hold.replace(&held, &head));
    submit(&team, "2 --wait 1s").run().refuses("--wait ran out");
    team.forge().add_comment(number, &team.bot, &hold.replace(&held, &head));
    submit(&team, "2").run().exits(1);
}
