//! With no change named, the gates take the forge's open pull requests.

use landgate_test_forges::{Fake, Fault, Head, NewPull, TestForge};
use serde_json::json;

use crate::support::{Hosted, World};

const START: &str = "echo a > a";

fn titled(title: &str) -> NewPull<'_> {
    NewPull { title, ..NewPull::default() }
}

#[test]
fn every_gate_takes_the_open_pull_requests_against_the_base() {
    for hosted in Hosted::on_each(START) {
        hosted.open(titled("Add \u{1b}[2Jone"), "touch one");
        hosted.open(NewPull { draft: true, ..titled("Not yet") }, "touch two");
        hosted.open(NewPull { base: "release", ..titled("Elsewhere") }, "touch three");
        hosted.open(titled("Landed"), "touch four");
        hosted.forge.mark_merged(4);
        hosted.open(titled("Add five"), "touch five");

        for gate in [
            "order --json",
            "landing-diff --json",
            "tree-health --json -- true",
            "sequence --json -- true",
            "plan-suite --json -- true",
        ] {
            let ran = hosted.anonymous(gate).run().exits(0);
            assert_eq!(ran.each("id"), json!(["1", "5"]));
            assert_eq!(ran.each("title"), json!(["Add \u{1b}[2Jone", "Add five"]));
        }
        let text = hosted.anonymous("order --color always").run().stdout;
        assert!(text.contains(r#""Add \u{1b}[2Jone""#) && text.contains("Add five"), "{text}");
    }
}

#[test]
fn named_changes_branches_and_offline_runs_never_ask_the_forge() {
    let hosted = Hosted::new(Fake::github(), START);
    hosted.open(titled("One"), "touch one");
    hosted.sh("git checkout -qb topic; touch local; save");
    for (arguments, id) in [("1", "1"), ("--branches", "topic"), ("--offline", "topic")] {
        let ran = hosted.anonymous(&format!("order --json {arguments}")).run().exits(0);
        assert_eq!(ran.each("id"), json!([id]));
    }
    assert!(hosted.forge.requests().is_empty());
    assert_eq!(hosted.anonymous("order --json").run().each("id"), json!(["1"]));
    assert!(!hosted.forge.requests().is_empty());
}

#[test]
fn all_of_250_pull_requests_are_read_in_three_requests() {
    for hosted in Hosted::on_each(START) {
        let head = hosted.author("git checkout -qb topic; touch one; save; git rev-parse HEAD");
        let mut refspecs = String::new();
        for _ in 0..250 {
            let number = hosted.forge.open_pull(&hosted.author, NewPull::default()).number;
            hosted.forge.set_head(number, Head::Fixed(head.clone()));
            refspecs += &format!(" HEAD:{}", hosted.pull_ref(number));
        }
        hosted.author(&format!("git push -q origin {refspecs}"));
        let ran = hosted.anonymous("tree-health --json --config /dev/null -- true").run().exits(0);
        assert_eq!(ran.each("id"), (1..=250).map(|n| n.to_string()).collect::<serde_json::Value>());
        assert_eq!(hosted.forge.requests().len(), 3);
    }
}

#[test]
fn a_ref_that_lags_behind_the_forge_is_waited_for() {
    let hosted = Hosted::new(Fake::github(), START);
    hosted.open(titled("One"), "touch one");
    let head = hosted
        .author("touch two; save; git push -q origin HEAD:refs/heads/soon; git rev-parse HEAD");
    hosted.forge.set_head(1, Head::Fixed(head.clone()));
    hosted.anonymous("order").run().refuses("gave up after 3 tries");

    let catch_up = format!("git -C $ROOT/remote.git update-ref refs/pull/1/head {head}");
    hosted.intercept("ls-remote", &format!("git \"$@\"; unset GIT_DIR; {catch_up}"));
    let ran = hosted.anonymous("order --json").run().exits(0);
    assert_eq!(ran.each("head"), json!([head]));
    assert!(ran.stderr.contains("looking again"), "{}", ran.stderr);
}

#[test]
fn a_forge_that_refuses_is_not_one_without_pull_requests() {
    for hosted in Hosted::on_each(START) {
        hosted.sh("git checkout -qb topic; touch local; save");
        hosted.anonymous("order").run().refuses("no pull request is open");
        hosted.forge.fail_next("GET", "", Fault::Status(401));
        let ran = hosted.anonymous("order --json").run().refuses("Something went wrong");
        assert_eq!(ran.report()["error"]["kind"], "forge");
    }
}

#[test]
fn the_policy_can_name_the_refs_of_pull_requests() {
    let world = World::new("printf '[forge]\\npr_ref = \"refs/changes/{n}/tip\"' > landgate.toml");
    world.pull(1, "touch usual");
    let head = world
        .author("touch own; save; git push -q origin HEAD:refs/changes/1/tip; git rev-parse HEAD");
    assert_eq!(world.json("order 1").exits(0).each("head"), json!([head]));
    world.json("order 2").refuses("no refs/changes/2/tip");
    world.advance("printf '[forge]\\npr_ref = \"refs/changes\"' > landgate.toml");
    world.json("order 1").refuses("line 2: expected a full ref");
}

#[test]
fn a_token_goes_to_a_host_that_a_variable_names_and_not_to_one_that_the_policy_does() {
    for hosted in Hosted::on_each(START) {
        hosted.open(titled("One"), "touch one");
        let (forge, token) = (&hosted.forge, &hosted.author.token);
        let url = format!("{}/{}.git", forge.url(), forge.repo());
        hosted.sh(&format!(
            "git remote set-url origin {url}; git config url.$ROOT/remote.git.insteadOf {url}"
        ));
        let order = || hosted.landgate("order --json").env(&forge.token_variable(), token);
        let last_token = || forge.requests().last().unwrap().token().map(str::to_owned);
        order().run().refuses("every local branch");

        let variables = match forge.kind() {
            "github" => ["GH_HOST", "GITHUB_SERVER_URL"],
            _ => ["GITLAB_HOST", "CI_SERVER_URL"],
        };
        for variable in variables {
            assert_eq!(order().env(variable, forge.url()).run().exits(0).each("id"), json!(["1"]));
            assert_eq!(last_token().as_ref(), Some(token), "{variable}");
        }
        hosted.advance(&format!("echo 'forge.kind = \"{}\"' >landgate.toml", forge.kind()));
        assert_eq!(order().run().exits(0).each("id"), json!(["1"]));
        assert_eq!(last_token(), None);
    }
}
