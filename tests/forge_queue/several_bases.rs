//! Each base has a queue of its own, with its own pause, status and comments.

use landgate_test_forges::NewPull;
use serde_json::{Value, json};

use super::{LABEL, comment, has_status, land, landed_files, says, team};
use crate::queue::watch::Watcher;
use crate::support::{Site, Team, on_every_forge, wait_until};

const RELEASE: &str = "--base origin/release";

on_every_forge!(two_watchers_serve_a_day_side_by_side);

fn with_release(site: Site, queue: &str) -> Team {
    let team = team(site, "merge", queue);
    team.author(
        "git checkout -q -b release main; touch left; save release; git push -q origin release",
    );
    team.sh("git fetch -q origin");
    team
}

fn offer(team: &Team, start: &str, base: &str, script: &str) -> u64 {
    let number = team.open_from(start, NewPull { base, ..NewPull::default() }, script);
    team.forge().add_label(number, "ready");
    number
}

fn release_has(team: &Team, file: &str) -> bool {
    let files = team.author("git fetch -q origin release; git ls-tree --name-only FETCH_HEAD");
    files.lines().any(|it| it == file)
}

#[test]
fn a_head_that_is_held_on_one_base_stays_red_when_it_lands_on_the_other() {
    let team = with_release(Site::GitHub, LABEL);
    team.advance("touch elsewhere");
    team.author("git checkout -q release; git rm -q left; save; git push -q origin release");
    team.advance("touch left");
    let start = team.author("git merge-base main release");
    offer(&team, &start, "main", "touch right");
    offer(&team, "topic-1", "release", "");
    land(&team).exits(1);
    team.run(&format!("queue --land {RELEASE}")).run().exits(0);
    assert!(release_has(&team, "right"));
    has_status(&team, 1, "failure");
    let requests = team.fake().requests();
    let sent = requests.iter().filter(|it| it.method == "POST" && it.body["state"] == "success");
    let names: Vec<&Value> = sent.map(|it| &it.body["context"]).collect();
    assert!(!names.is_empty() && names.iter().all(|it| *it == "landgate/release"), "{names:?}");
}

#[test]
fn a_pause_with_base_is_for_that_base_and_one_without_for_all() {
    let team = with_release(Site::GitHub, "[queue]\nlabel = 'ready'\nbranches = 'landgate-*/*'");
    offer(&team, "main", "main", "touch one");
    offer(&team, "release", "release", "touch two");
    let on_release =
        |flags: &str| team.run(&format!("queue {flags} {RELEASE} --json")).run().exits(0);

    on_release("--pause freeze");
    assert!(team.has_branch("landgate-paused/release") && !team.has_branch("landgate-pause"));
    assert_eq!(on_release("--land").each("reason"), json!(["the queue is paused: freeze"]));
    assert_eq!(land(&team).exits(0).each("state"), json!(["landed"]));

    team.run("queue --pause all").run().exits(0);
    assert_eq!(on_release("--resume").report()["paused"], true);
    assert_eq!(on_release("--land").each("reason"), json!(["the queue is paused: all"]));
    team.run("queue --pause own --base origin/main").run().exits(0);
    team.run("queue --resume").run().exits(0);
    assert!(!team.has_branch("landgate-paused/main"));
    assert_eq!(on_release("--land").each("state"), json!(["landed"]));
}

#[test]
fn a_branch_does_not_bring_the_default_branch_to_another_base() {
    let team = with_release(Site::GitHub, "[queue]\nbranches = 'land/*'");
    team.advance("touch unreleased");
    for (name, start) in [("feature", "main"), ("fix", "release")] {
        team.author(&format!(
            "git checkout -q -b {name} {start}; touch {name}; save; git push -q origin HEAD:refs/heads/land/{name}"
        ));
    }
    let ran = team.run(&format!("queue --land {RELEASE} --json")).run().exits(0);
    assert_eq!(ran.each("reason"), json!(["it would bring commits of `main` with it", null]));
    assert!(release_has(&team, "fix") && !release_has(&team, "unreleased"));
    team.run(&format!("queue --land {RELEASE} --allow origin/land/feature")).run().exits(0);
    assert!(release_has(&team, "unreleased"));
}

/// `left` and `right` fail together, and only `release` has `left`.
fn two_watchers_serve_a_day_side_by_side(site: Site) {
    let team = with_release(site, LABEL);
    let watch = |base: &str| {
        let command = format!("queue --land --watch --every 200ms --base origin/{base}");
        Watcher::of(&team, base, team.run(&command))
    };
    let (main, release) = (watch("main"), watch("release"));
    let is_told = |number: u64, text: &str| {
        wait_until(&format!("#{number} says {text}"), || {
            team.page(number).comments.iter().any(|it| it.contains(text))
        });
    };

    let backport = offer(&team, "release", "release", "touch fix");
    is_told(backport, "Landed");

    let on_release = offer(&team, "main", "release", "touch right");
    let on_main = offer(&team, &format!("topic-{on_release}"), "main", "");
    is_told(on_release, "Held back");
    is_told(on_main, "Landed");

    team.run(&format!("queue --pause freeze {RELEASE}")).run().exits(0);
    let frozen = offer(&team, "release", "release", "touch late");
    is_told(frozen, "paused: freeze");
    let stranger = team.offer_as_stranger("touch strange");
    is_told(stranger, "comes from a fork");
    team.approve(stranger);
    is_told(stranger, "Landed");
    team.run(&format!("queue --resume {RELEASE}")).run().exits(0);
    is_told(frozen, "Landed");

    team.author("git fetch -q origin");
    let merge_back = offer(&team, "origin/release", "main", "");
    is_told(merge_back, "Held back");
    team.push(merge_back, "git rm -q left");
    is_told(merge_back, "Landed");

    assert_eq!(landed_files(&team), "fix late right strange");
    assert!(!release_has(&team, "right") && !release_has(&team, "strange"));
    says(&team, on_release, &["Held back"]);
    let touches =
        |watcher: &Watcher<'_>, number| watcher.read("out").contains(&format!("#{number}"));
    for number in [backport, on_release, frozen] {
        assert!(touches(&release, number) && !touches(&main, number), "{}", comment(&team, number));
    }
    for number in [on_main, stranger, merge_back] {
        assert!(touches(&main, number) && !touches(&release, number), "{}", comment(&team, number));
    }
    for base in ["main", "release"] {
        let red = team.author(&format!(
            "git fetch -q origin {base}
            for commit in $(git rev-list --first-parent FETCH_HEAD); do
                if [ $(git ls-tree $commit left right | wc -l) = 2 ]; then echo $commit; fi
            done"
        ));
        assert_eq!(red, "", "{base}");
    }
}
