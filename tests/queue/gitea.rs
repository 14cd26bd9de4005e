//! From the vote to the closed pull request, on the real Gitea.

use landgate_test_forges::{Access, Account, TestForge};
use serde_json::{Value, json};

use super::{give_identity, project};
use crate::junit::RUNNER;
use crate::support::OnGitea;

/// With a pull request for each of `scripts`, and the account that runs the queue.
fn site(start: &str, scripts: &[&str]) -> (OnGitea, Account) {
    let site = OnGitea::new(start);
    let bot = site.gitea.add_account("queue", Access::Write);
    give_identity(&site);
    site.sh(&format!("git remote set-url origin {}", site.gitea.clone_url(&bot)));
    (1..).zip(scripts).for_each(|(number, script)| site.open(number, script));
    (site, bot)
}

fn get(site: &OnGitea, path: &str) -> Value {
    site.gitea.call("GET", &format!("repos/{}/{path}", site.gitea.repo()), Value::Null)
}

fn states(site: &OnGitea, count: u64) -> Value {
    (1..=count).map(|number| get(site, &format!("pulls/{number}"))["state"].clone()).collect()
}

#[track_caller]
fn only_comment(site: &OnGitea, number: u64) -> String {
    let comments = get(site, &format!("issues/{number}/comments"));
    assert_eq!(comments.as_array().unwrap().len(), 1, "{comments}");
    comments[0]["body"].as_str().unwrap().to_owned()
}

fn on_main(site: &OnGitea, git: &str) -> String {
    site.author(&format!("git fetch -q origin main; git {git} FETCH_HEAD"))
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn what_is_voted_for_lands_by_each_method() {
    for (method, new_commits, may_be_told) in
        [("merge", "5", false), ("squash", "2", true), ("rebase", "3", false)]
    {
        let start = project(&format!("[merge]\nmethod = '{method}'\n[votes]\nmin = 1"));
        let (site, bot) = site(&start, &["touch a; save; touch b", "touch c", "touch unvoted"]);
        if may_be_told {
            site.gitea.allow_manual_merges();
        }
        let base = site.advance("touch newer");
        for number in [1, 2] {
            site.by(&bot, &format!("vote {number}")).run().exits(0);
        }
        assert_eq!(states(&site, 3), json!(["open", "open", "open"]));

        let ran = site.by(&bot, "queue --land --json").run().exits(0);
        assert_eq!(ran.each("state"), json!(["landed", "landed", "waits"]), "{method}");
        assert_eq!(states(&site, 3), json!(["closed", "closed", "open"]), "{method}");
        assert_eq!(on_main(&site, "log -1 --format=%T"), ran.report()["tree"]);
        assert_eq!(on_main(&site, &format!("rev-list --count ^{base}")), new_commits);
        assert!(only_comment(&site, 2).contains(&on_main(&site, "rev-parse")));
        assert_eq!(get(&site, "pulls/2")["merged"], may_be_told, "{method}");

        let again = site.by(&bot, "queue --land --json").run().exits(0);
        assert_eq!(again.each("state"), json!(["waits"]));
    }
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn a_held_back_one_has_one_comment_with_its_partner_and_its_test() {
    let clash = "mkdir t; touch t/fine; if [ -e left -a -e right ]; then echo no >t/doors; fi";
    let policy = format!("[suite.s]\nrun = '''{clash}{RUNNER}'''\njunit = 'out/junit.xml'");
    let start = format!("cat >landgate.toml <<'END'\n{policy}\nEND");
    let (site, bot) = site(&start, &["touch left", "touch right"]);

    site.by(&bot, "queue 1 2 --land").run().exits(1);
    assert_eq!(states(&site, 2), json!(["closed", "open"]));
    let comment = only_comment(&site, 2);
    assert!(comment.contains("fails together with #1") && comment.contains("doors"), "{comment}");

    site.by(&bot, "queue 2 --land").run().exits(1);
    assert!(only_comment(&site, 2).contains("doors"));
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn a_protected_branch_refuses_and_nothing_is_closed() {
    let (site, bot) = site(&project(""), &["touch one"]);
    let rules = format!("repos/{}/branch_protections", site.gitea.repo());
    site.gitea.call("POST", &rules, json!({ "rule_name": "main", "enable_push": false }));
    let base = on_main(&site, "rev-parse");

    let ran = site.by(&bot, "queue 1 --land").run().refuses("protected branch main");
    assert!(ran.stderr.contains("let this account push") && !ran.stderr.contains(&bot.token));
    assert_eq!((on_main(&site, "rev-parse"), states(&site, 1)), (base, json!(["open"])));
    assert!(only_comment(&site, 1).contains("the remote refuses to move the base"));
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn a_worker_drives_a_ci_check_and_no_branch_is_left() {
    let policy = "[suite.fleet]\nci = ['test']\ntimeout = '2m'\n[queue]\nlabel = 'ready'";
    let start = format!("cat >landgate.toml <<'END'\n{policy}\nEND");
    let (site, bot) = site(&start, &["touch one", "touch bad", "touch three"]);
    (1..=3).for_each(|number| site.gitea.add_label(number, "ready"));

    let (ran, builds) = site.with_ci(site.by(&bot, "queue --land --jobs 2 --json"), |build| {
        for state in ["pending", if build.has("bad") { "failure" } else { "success" }] {
            site.gitea.add_status(&build.commit, "test", state);
        }
    });
    assert_eq!(ran.exits(1).each("state"), json!(["landed", "held", "landed"]));
    assert_eq!(states(&site, 3), json!(["closed", "open", "closed"]));
    let landed = on_main(&site, "ls-tree --name-only");
    assert!(builds.iter().any(|build| build.files.join("\n") == landed), "{builds:?}");
    assert!(only_comment(&site, 2).contains("failed on the CI"));
}
