//! A pull request from the fork of somebody who cannot write meets no token and no secret, and does not land
//! on a label alone.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use landgate_test_forges::{Fault, NewPull};
use serde_json::json;

use super::{LABEL, comment, land, landed_files, says, team};
use crate::queue::watch::Watcher;
use crate::queue::{give_identity, suite_runs};
use crate::support::{Site, Team, on_every_forge};

on_every_forge!(a_label_does_not_outlast_a_push);

fn a_label_does_not_outlast_a_push(site: Site) {
    let team = team(site, "merge", LABEL);
    team.offer_as_stranger("touch first");
    team.offer("touch own");
    assert_eq!(land(&team).exits(0).each("state"), json!(["waits", "landed"]));
    says(&team, 1, &["comes from a fork, and no writer", "ask a maintainer for a review"]);
    assert!(!comment(&team, 1).contains("--allow"));

    team.approve(1);
    team.push(1, "touch second");
    assert_eq!(land(&team).exits(0).each("state"), json!(["waits"]));
    assert_eq!(suite_runs(&team), 1);

    team.approve(1);
    assert_eq!(land(&team).exits(0).each("state"), json!(["landed"]));
    assert_eq!(landed_files(&team), "first own second");
}

#[test]
fn neither_a_name_nor_a_vote_runs_it_beside_the_token_but_allow_does() {
    let team = team(Site::GitHub, "merge", "[votes]\nmin = 1");
    team.offer_as_stranger("touch first");
    for command in ["vote 1", "vote 1 --dry-run", "plan-suite", "plan-suite 1", "sweep"] {
        let ran = team.run(command).run().exits(2);
        assert!(ran.stdout.contains("--trust") || ran.stderr.contains("--trust"), "{command}");
    }
    team.run("queue 1 --land --trust").run().refuses("--allow");
    assert_eq!(suite_runs(&team), 0);

    team.run("vote 1 --trust").run().exits(0);
    assert_eq!(suite_runs(&team), 1);
    let ran = team.run("queue 1 --land --rerun --json").run().exits(0);
    assert!(ran.each("reason")[0].as_str().unwrap().contains("not all in the sandbox"));
    assert_eq!(suite_runs(&team), 1);

    team.run("queue --allow 1").run().exits(0);
    team.run("plan-suite 1").run().exits(0);
    assert_eq!(land(&team).exits(0).each("state"), json!(["landed"]));
}

#[test]
fn a_gate_measures_the_others() {
    let team = team(Site::GitLab, "merge", "");
    team.offer_as_stranger("touch first");
    team.offer("touch own");
    let ran = team.run("tree-health --json").run().exits(2);
    assert_eq!(ran.each("verdict"), json!(["unmeasured", "pass"]));
}

#[test]
fn allow_is_not_given_again_when_the_first_look_fails() {
    let team = team(Site::GitHub, "merge", LABEL);
    team.offer_as_stranger("touch first");
    let outage = team.path("forge-outage");
    std::fs::write(&outage, "").unwrap();
    let is_down = outage.clone();
    team.fake().spoil(move |request| {
        (is_down.exists() && request.url.path().ends_with("/pulls")).then_some(Fault::Status(403))
    });
    let command = "queue 1 --allow 1 --land --watch --every 50ms";
    let watcher = Watcher::of(&team, "watcher", team.run(command));
    watcher.says("403");
    team.push(1, "touch second");
    std::fs::remove_file(outage).unwrap();
    watcher.says("comes from a fork");
    assert_eq!(suite_runs(&team), 0);
}

fn sandboxed(policy: &str) -> Team {
    let team =
        Team::new(Site::GitHub, &format!("cat >landgate.toml <<'END'\n{policy}\n[sandbox]\nEND"));
    give_identity(&team);
    team
}

#[test]
#[ignore = "needs bubblewrap"]
fn in_the_sandbox_a_name_is_for_one_head_and_a_label_for_none() {
    let team = sandboxed(&format!("[suite.s]\nrun = 'test ! -e bad'\n{LABEL}"));
    team.offer_as_stranger("touch bad");
    assert_eq!(land(&team).exits(0).each("state"), json!(["waits"]));
    let watcher = Watcher::of(&team, "watcher", team.run("queue 1 --land --watch --every 50ms"));
    watcher.says("held back");
    team.push(1, "git mv bad later");
    watcher.says("comes from a fork");
    drop(watcher);
    team.run("queue 1 --land").run().exits(0);
    assert_eq!(landed_files(&team), "later");
}

#[test]
#[ignore = "needs bubblewrap"]
fn it_gets_no_secret_and_is_tested_apart_until_it_has_consent() {
    let run = "run = 'test -n \"${KEY-}\" || ! ls needs-* 2>/dev/null'";
    let team = sandboxed(&format!("[suite.s]\n{run}\n[env]\nsecret = ['KEY']\n{LABEL}"));
    let queue = |names: &str| {
        let command = format!("queue {names} --land --watch --every 50ms");
        Watcher::of(&team, "watcher", team.run(&command).env("KEY", "a-long-secret"))
    };
    team.offer_as_stranger("touch needs-key");
    team.offer("touch own");
    let watcher = queue("1 2");
    watcher.says("held back   #1");
    assert_eq!(landed_files(&team), "own");
    assert!(!watcher.read("out").contains("#2, #1") && !watcher.read("out").contains("#1, #2"));
    crate::support::wait_until("its author is told", || !team.page(1).comments.is_empty());
    says(&team, 1, &["gets no secret"]);

    team.approve(1);
    watcher.says("landed      #1");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_pass_without_the_secrets_speaks_for_no_other_change() {
    let run = "run = 'test -z \"${KEY-}\" || test ! -e bad'";
    let team = sandboxed(&format!("[suite.s]\n{run}\n[env]\nsecret = ['KEY']"));
    let run = |command: &str| team.run(command).env("KEY", "a-long-secret").run();
    team.offer_as_stranger("touch strange");
    team.offer("touch bad");
    team.open_from("topic-1", NewPull::default(), "touch carrier");

    let carried = run("queue 3 --land --json").exits(0);
    assert_eq!(carried.each("reason"), json!(["it contains #1, which is held back"]));
    std::fs::write(team.path("report"), run("plan-suite 1 2 --json").exits(0).stdout).unwrap();
    run("queue 1 2 --land --report ../report").refuses("mixes changes");

    team.advance("touch bad");
    team.open("touch fine");
    run("queue 4 1 --land").exits(1);
    assert_eq!(landed_files(&team), "bad");
}

#[test]
#[ignore = "needs bubblewrap and slirp4netns"]
fn its_setup_has_a_network_that_does_not_lead_to_the_hosts_loopback() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let name = format!("landgate-test-{port}");
    let _socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    // slirp4netns shows the host's loopback as 10.0.2.2, unless it is told not to.
    let team = sandboxed(&format!(
        r#"[guard.g]
run = "true"
setup = """
if (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; then echo loopback; fi
if grep -q {name} /proc/net/unix; then echo socket; fi
if grep -q tap0 /proc/net/route && grep -q 10.0.2.3 /etc/resolv.conf; then
    echo own
    if (: </dev/tcp/10.0.2.2/{port}) 2>/dev/null; then echo gateway; fi
fi
"""
"#
    ));
    team.offer("touch same");
    team.offer_as_stranger("touch same");
    let reached = |number: u64| {
        let log = team.run(&format!("tree-health {number} --json")).run().exits(0).check_log(0);
        ["loopback", "socket", "own", "gateway"].map(|word| log.lines().any(|line| line == word))
    };
    assert_eq!(reached(1), [true, true, false, false]);
    assert_eq!(reached(2), [false, false, true, false]);

    team.install("slirp4netns", "exit 1");
    team.run("tree-health 2 --rerun --json").run().gives_no_verdict("slirp4netns");
}
