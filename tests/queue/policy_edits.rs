//! A change that edits the policy must not break the queue, and one with consent may mend it.

use landgate_test_forges::{Access, NewPull, TestForge};
use serde_json::json;

use super::admission::on_each_forge;
use super::flakes::with_runner;
use super::watch::Watcher;
use super::{give_identity, landed_files, offer, remote, suite_runs, with_branches};
use crate::support::{Ran, World};

const BRANCHES: &str = "[queue]\nbranches = 'land/*'";

fn with_policy(policy: &str) -> World {
    let world = World::with_policy(&format!("{BRANCHES}\n{policy}"), "");
    give_identity(&world);
    world
}

/// The name and the reason of the check that the first change is held back for.
#[track_caller]
fn failure(ran: &Ran) -> String {
    assert_eq!(ran.each("state")[0], "held", "{}", ran.stdout);
    let checks = ran.each("checks")[0].as_array().unwrap().clone();
    let check = checks.into_iter().find(|check| check["verdict"] != "pass").unwrap();
    format!("{}: {}", check["name"].as_str().unwrap(), check["reason"].as_str().unwrap())
}

#[test]
fn an_edit_that_would_break_the_queue_is_held_back_and_the_others_land() {
    for (edit, cause) in [
        ("sed -i 's/MODE =/MDOE =/' landgate.toml", "s (edited): exited 1"),
        (
            "printf '[sandbox]\\nwrite = [\"/no/such\"]\\n' >>landgate.toml",
            "`[sandbox] write` names",
        ),
        ("sed -i '/^branches/d' landgate.toml", "`[queue] branches` would be unset"),
        ("sed -i '/^branches/a approvals = 1' landgate.toml", "`[queue] approvals` needs a forge"),
        ("printf '[forge]\\npr_ref = \"refs/pul/{n}\"\\n' >>landgate.toml", "`[forge] pr_ref`"),
        ("rm landgate.toml", "no check left"),
    ] {
        let world =
            with_policy("[suite.s]\nrun = 'test \"$MODE\" = test'\n[env]\nset = { MODE = 'test' }");
        offer(&world, "a", edit);
        offer(&world, "b", "touch b");
        let ran = world.json("queue --land").exits(1);
        assert!(failure(&ran).contains(cause), "{edit}: {}", failure(&ran));
        assert_eq!(landed_files(&world), "b");
    }
}

#[test]
fn its_own_policy_gives_it_no_variable_that_the_bases_does_not() {
    let world = with_policy(
        "[suite.s]\nrun = 'echo \"$KEPT,$WANTED\" | tee -a $HOME/seen'\n[env]\nsecret = ['KEPT']",
    );
    offer(
        &world,
        "a",
        "sed -i \"s/^secret.*/pass = ['KEPT', 'WANTED']\\nset = { NEW = '1' }/\" landgate.toml",
    );
    let run = world.landgate("queue --land").env("KEPT", "a-long-secret").env("WANTED", "private");
    run.run().exits(0);
    assert_eq!(world.told("seen"), ["a-long-secret,"; 2]);
    assert!(!world.has_stored("a-long-secret"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn its_own_policy_opens_no_path_that_the_bases_does_not() {
    for edit in [
        "echo \"read = ['$ROOT/private/bin']\" >>landgate.toml; sed -i '/^.sandbox/i [env]\\nset = { A = \"1\" }' landgate.toml",
        "sed -i \"/^.sandbox/i [env]\\nset = { PATH = '$ROOT/private/bin:/usr/bin:/bin' }\" landgate.toml",
        "sed -i 's/^.sandbox.*/[env]\\nset = { A = \"1\" }/' landgate.toml",
    ] {
        let world = World::new(&format!(
            "mkdir -p $ROOT/private/bin; touch $ROOT/private/bin/key
             printf '%s\\n' \"{BRANCHES}\" '[suite.s]' \"run = 'test ! -e $ROOT/private/bin/key'\" '[sandbox]' >landgate.toml"
        ));
        offer(&world, "a", edit);
        let checks = world.json("queue").exits(0).each("checks")[0].take();
        assert_eq!(
            json!([checks[1]["name"], checks[1]["sandboxed"]]),
            json!(["s (edited)", true]),
            "{edit}"
        );
    }
}

#[test]
fn with_consent_a_quarantine_lands_on_a_red_base() {
    let world = with_runner(
        "",
        &format!("quarantine = ['old::it']\n{BRANCHES}"),
        "touch t/old; echo broken >t/red",
    );
    let quarantine = "sed -i 's/old::it/red::it/' landgate.toml";
    offer(&world, "a", quarantine);
    offer(&world, "b", "touch b");
    offer(&world, "c", &format!("{quarantine}; touch c"));
    let waiting = json!(["waits", "waits", "waits"]);
    assert_eq!(world.json("queue --land").exits(1).each("state"), waiting);
    assert_eq!(world.json("queue --land --allow origin/land/c").exits(1).each("state"), waiting);

    // Consent is for one head.
    world.json("queue --allow origin/land/a").exits(0);
    offer(&world, "a", &format!("{quarantine}; echo >>landgate.toml"));
    assert_eq!(world.json("queue --land").exits(1).each("state"), waiting);
    world.json("queue --land --allow origin/land/a").exits(0);
    assert!(landed_files(&world).starts_with("b c"));
}

#[test]
fn consent_excuses_nothing_while_the_base_passes() {
    let world = with_policy("[suite.s]\nrun = 'grep -q \"^# keep\" landgate.toml'\n# keep");
    offer(&world, "a", "sed -i \"s/^run.*/run = 'true'/; /^# keep/d\" landgate.toml");
    let ran = world.json("queue --land --allow origin/land/a").exits(1);
    assert_eq!(failure(&ran), "s: exited 1");
}

#[test]
fn a_policy_that_does_not_load_is_mended_through_a_watcher() {
    let world = with_branches("");
    let watcher = Watcher::start(&world, "");
    watcher.says("watching");
    world.advance("echo nonsense >>landgate.toml");
    watcher.says("does not load");
    offer(&world, "other", "touch other");
    offer(&world, "wrong", "sed -i '$d; s/test ! -e untidy/false/' landgate.toml");
    offer(&world, "mend", "sed -i '$d' landgate.toml");
    watcher.says("waits       origin/land/mend: the base's policy does not load");
    assert_eq!(suite_runs(&world), 0);

    world.json("queue --allow origin/land/wrong").exits(2);
    watcher.says("held back   origin/land/wrong: fails");
    world.json("queue --allow origin/land/mend");
    watcher.lands("other");
    watcher.says("recovered");
    assert!(!remote(&world, "show main:landgate.toml").contains("nonsense"));
}

#[test]
fn on_a_forge_only_another_writers_approval_of_the_head_is_consent() {
    for (hosted, bot) in on_each_forge("[queue]\nlabel = 'ready'") {
        hosted.advance("echo nonsense >>landgate.toml");
        hosted.open(NewPull::default(), "sed -i '$d' landgate.toml");
        hosted.forge.add_label(1, "ready");
        let writer = hosted.forge.add_account("writer", Access::Write);
        hosted.forge.approve(1, &hosted.forge.add_account("reader", Access::Read));
        let ran = hosted.by(&bot, "queue --land --json").run().refuses("does not load");
        assert_eq!(ran.each("state"), json!(["waits"]));
        let comment = &hosted.forge.comments(1)[0];
        assert!(comment.contains("does not load") && !comment.contains("--allow"), "{comment}");
        hosted.forge.approve(1, &writer);
        assert_eq!(
            hosted.by(&bot, "queue --land --json").run().exits(0).each("state"),
            json!(["landed"])
        );
    }
}

#[test]
fn a_new_policy_lets_in_only_the_changes_whose_failing_check_it_alters() {
    let world = with_branches("");
    offer(&world, "a", "touch bad");
    offer(&world, "b", "touch untidy");
    assert_eq!(world.json("queue --land").exits(1).each("state"), json!(["held", "held"]));
    let runs = suite_runs(&world);
    world.advance("sed -i 's/test ! -e untidy/true/' landgate.toml");
    assert_eq!(world.json("queue --land").exits(1).each("state"), json!(["held", "landed"]));
    assert_eq!(suite_runs(&world), runs + 1);
}

#[test]
fn a_repair_gets_no_variable_that_the_base_withholds() {
    let world = with_policy("[suite.s]\nrun = 'false'\n[env]\nset = { CARGO_HOME = 'hidden' }");
    let edit = r#"sed -i "s/^set.*/pass = ['DEPLOY']/; s|^run.*|run = 'echo \$DEPLOY,\$CARGO_HOME >\$HOME/seen'|" landgate.toml"#;
    offer(&world, "a", edit);
    let run = world.landgate("queue --land --allow origin/land/a");
    run.env("DEPLOY", "private").env("CARGO_HOME", "/private").run().exits(0);
    assert_eq!(world.told("seen"), [",hidden"]);
}

#[test]
fn a_repair_is_one_by_what_it_lands_and_not_by_its_own_diff() {
    let world = with_branches("[merge]\nmethod = 'squash'");
    offer(&world, "parent", "touch keep");
    world.json("queue --land").exits(0);
    world.author("git checkout -q main; git pull -q origin main");
    world.advance("echo nonsense >>landgate.toml");
    offer(&world, "sly", "git reset -q --hard parent; rm keep; echo nonsense >>landgate.toml");
    world.json("queue --land --allow origin/land/sly").refuses("does not load");
    assert_eq!(landed_files(&world), "keep");
}
