//! A queue of branches: what is held back and let in again, urgent changes, pauses and refusals.

use landgate_test_forges::TestForge;
use serde_json::json;

use super::admission::{on_each_forge, open_all};
use super::watch::Watcher;
use super::{
    during_the_suite, give_identity, landed_files, offer, remote, suite_runs, with_branches, world,
};
use crate::support::{World, wait_until};

fn branches(world: &World) -> String {
    remote(world, "branch --format='%(refname:short)'").replace('\n', " ")
}

pub fn install_hook(world: &World, script: &str) {
    let hook = format!("#!/bin/sh\nread old new ref\n{script}\nexit 0");
    world.sh_in(
        "remote.git",
        &format!("mkdir -p hooks; cat >hooks/pre-receive <<'END'\n{hook}\nEND\nchmod +x hooks/*"),
    );
}

#[test]
fn a_push_to_a_matching_branch_lands_with_no_forge() {
    let world = with_branches("");
    offer(&world, "a", "touch a");
    offer(&world, "b", "git reset -q --hard a; touch b");
    world.author("git checkout -qb other main; touch other; save; git push -q origin other");
    let before = world.fingerprint("clone");
    let ran = world.json("queue --land").exits(0);
    assert_eq!(ran.report()["plan"], json!(["origin/land/a", "origin/land/b"]));
    assert_eq!(
        (landed_files(&world), branches(&world)),
        ("a b".into(), "land/a land/b main other".into())
    );
    assert_eq!(
        world.json("queue --land").exits(0).each("state"),
        json!(["landed-earlier", "landed-earlier"])
    );
    assert_eq!(world.fingerprint("clone"), before);
}

#[test]
fn a_branch_is_deleted_once_it_has_landed_unless_it_has_moved() {
    let world = with_branches("delete_branches = true");
    ["a", "bad", "moves"]
        .into_iter()
        .for_each(|name| offer(&world, name, &format!("touch {name}")));
    world.author(
        "git push -q origin main:refs/heads/land/new; git checkout -q moves; touch more; save
                  git push -q origin HEAD:refs/hidden/more",
    );
    let hook = "#!/bin/sh\ngit cat-file -e main:moves && git update-ref refs/heads/land/moves refs/hidden/more";
    world.sh_in(
        "remote.git",
        &format!("mkdir hooks; echo '{hook}' >hooks/post-receive; chmod +x hooks/*"),
    );
    world.json("queue --land").exits(1);
    assert_eq!(
        (landed_files(&world), branches(&world)),
        ("a moves".into(), "land/bad land/moves land/new main".into())
    );
}

#[test]
fn named_branches_land_in_turn_though_the_first_are_deleted() {
    let world = with_branches("delete_branches = true\nbatch = 1");
    ["a", "b", "c"].into_iter().for_each(|name| offer(&world, name, &format!("touch {name}")));
    let ran = world.json("queue --land -j 2 origin/land/a origin/land/b origin/land/c").exits(0);
    assert_eq!(ran.each("state"), json!(["landed", "landed", "landed"]));
    assert_eq!(branches(&world), "main");
}

#[test]
fn a_parent_that_arrives_while_its_child_is_tested_lands_once() {
    let world = with_branches("[merge]\nmethod = 'squash'");
    world.author("git checkout -qb parent main; touch a; save parent");
    offer(&world, "child", "git reset -q --hard parent; touch b");
    during_the_suite(&world, "git push -q origin parent:refs/heads/land/parent");
    let ran = world.json("queue --land").exits(0);
    assert_eq!(ran.report()["plan"], json!(["origin/land/parent", "origin/land/child"]));
}

#[test]
fn a_preview_leaves_the_holds_of_the_queue_that_lands_as_they_are() {
    let world = with_branches("");
    offer(&world, "a", "touch bad");
    world.json("queue --land").exits(1);
    for flags in ["--method squash", "--steps"] {
        let before = suite_runs(&world);
        world.json(&format!("queue {flags}")).exits(1);
        let after = suite_runs(&world);
        world.json("queue --land").exits(1);
        assert!(after > before && suite_runs(&world) == after, "{flags}");
    }
}

#[test]
fn a_change_that_takes_the_last_check_out_of_the_policy_is_held_back() {
    let world = world();
    world.pull(1, "echo 'version = 1' >landgate.toml");
    world.pull(2, "touch two");
    let ran = world.json("queue 1 2 --land").exits(1);
    assert_eq!(ran.each("state"), json!(["held", "landed"]));
    assert!(ran.check(0, "reason").as_str().unwrap().contains("no check left"));
    std::fs::write(world.path("report.json"), world.json("vote 1 --dry-run").exits(0).stdout)
        .unwrap();
    world.json("queue 1 --land --report ../report.json").refuses("no check left");
}

#[test]
fn batch_bounds_the_changes_in_a_tested_tree() {
    let world = with_branches("batch = 2");
    ["a", "b", "c", "d", "e"]
        .into_iter()
        .for_each(|name| offer(&world, name, &format!("touch {name}")));
    let report = world.json("queue --land").exits(0).report();
    assert_eq!((suite_runs(&world), landed_files(&world)), (3, "a b c d e".into()));
    assert_eq!(report["landed"], remote(&world, "rev-parse main"));
    std::fs::write(world.path("report.json"), report.to_string()).unwrap();
    world.json("verify ../report.json --landed").exits(0);
}

#[test]
fn a_held_change_costs_no_run_until_it_is_let_in_again() {
    let world = with_branches("");
    offer(&world, "a", "touch left");
    offer(&world, "b", "touch right");
    offer(&world, "c", "git reset -q --hard b; touch child");
    let runs_of = |arguments: &str| {
        let before = suite_runs(&world);
        let ran = world.json(&format!("queue {arguments}")).exits(1);
        let is_b = |change: &&serde_json::Value| change["id"] == "origin/land/b";
        let report = ran.report();
        let held = report["changes"].as_array().unwrap().iter().find(is_b).unwrap().clone();
        assert!(std::path::Path::new(held["checks"][1]["log"].as_str().unwrap()).is_file());
        (suite_runs(&world) > before, held["with"].clone())
    };
    assert_eq!(runs_of("--land"), (true, json!(["origin/land/a"])));
    for arguments in ["--land", ""] {
        assert_eq!(runs_of(arguments), (false, json!(["origin/land/a"])));
    }
    assert!(world.landgate("queue").run().stdout.contains("--retry CHANGE lets it in"));
    for arguments in ["--retry origin/land/b", "--rerun", "origin/land/b"] {
        assert_eq!(runs_of(&format!("--land {arguments}")), (true, json!([])), "{arguments}");
    }
    assert_eq!(runs_of("--land"), (false, json!([])));
    world.json("queue --retry land/b").refuses("is not among the queue's changes");
    assert_eq!(landed_files(&world), "left");

    offer(&world, "b", "touch mended");
    world.author("git push -q origin :land/c");
    world.json("queue --land").exits(0);
    assert_eq!(landed_files(&world), "left mended");
}

#[test]
fn a_hold_ends_if_its_partner_does_not_land_or_the_policy_changes() {
    let world = with_branches("");
    offer(&world, "a", "touch left");
    offer(&world, "b", "touch right");
    assert_eq!(world.json("queue").exits(1).each("with"), json!([null, ["origin/land/a"]]));
    offer(&world, "a", "touch untidy");
    assert_eq!(world.json("queue --land").exits(1).each("state"), json!(["held", "landed"]));
    world.author("git checkout -q main; git pull -q origin main");
    world.advance("sed -i 's/test ! -e untidy/true/' landgate.toml");
    assert_eq!(world.json("queue --land").exits(0).each("state")[0], "landed");
}

const GIVES_NO_VERDICT: &str = "echo 'echo run >>$HOME/tries; exit 125' >suite.sh";

#[test]
fn an_unmeasured_change_is_tried_again_at_once_and_then_after_a_pause() {
    let world = with_branches("");
    offer(&world, "a", GIVES_NO_VERDICT);
    let tries = [(); 3].map(|()| {
        assert_eq!(world.json("queue --land").exits(2).each("state"), json!(["held"]));
        world.told("tries").len()
    });
    assert_eq!(tries, [1, 2, 2]);
}

#[test]
fn a_change_that_breaks_setup_stays_out_after_three_tries_and_is_told_that_it_is_the_cause() {
    let suite =
        "[suite.s]\nsetup = 'test ! -e stale || { echo run >>$HOME/tries; false; }'\nrun = 'true'";
    let world = World::with_policy(&format!("{suite}\n[queue]\nbranches = 'land/*'"), "");
    give_identity(&world);
    offer(&world, "a", "touch stale");
    let watcher = Watcher::start(&world, "");
    wait_until("it is held a third time", || {
        watcher.read("out").matches("held back   origin/land/a: cannot be tested alone").count()
            == 3
    });
    for name in ["b", "c", "d"] {
        offer(&world, name, &format!("touch {name}"));
        watcher.says(&format!("landed      origin/land/{name}"));
    }
    drop(watcher);
    world.json("queue --land").refuses("look for the cause in this change");
    assert_eq!(world.told("tries").len(), 3);
    world.json("queue --land --retry origin/land/a").exits(2);
    assert_eq!(world.told("tries").len(), 4);
}

#[test]
fn the_retry_of_an_unmeasured_change_goes_behind_the_others_and_apart_from_them() {
    let world = with_branches("");
    offer(&world, "a", GIVES_NO_VERDICT);
    world.json("queue --land").exits(2);
    offer(&world, "b", "touch b");
    install_hook(&world, "wc -l <../home/tries >>../home/landed-after");
    world.json("queue --land").exits(2);
    assert_eq!(world.told("landed-after"), ["1"]);
    assert!(world.told("tries").len() > 1);
}

#[test]
fn a_hold_from_a_clock_that_was_ahead_is_retried() {
    let world = with_branches("");
    offer(&world, "a", GIVES_NO_VERDICT);
    for _ in 0..3 {
        world.json("queue --land").exits(2);
    }
    assert_eq!(world.told("tries").len(), 2);
    world.sh_in("state", r#"sed -i 's/"held_at":./"held_at":9/' */journal/*/*.jsonl"#);
    world.json("queue --land").exits(2);
    assert_eq!(world.told("tries").len(), 3);
}

#[test]
fn a_preview_makes_no_hold_and_lifts_one_only_with_retry() {
    let world = with_branches("");
    offer(&world, "a", "touch bad");
    let runs_of = |arguments: &str| {
        let before = suite_runs(&world);
        assert_eq!(
            world.json(&format!("queue {arguments}")).exits(1).each("state"),
            json!(["held"])
        );
        suite_runs(&world) > before
    };
    assert_eq!(["", "--land", "--land"].map(runs_of), [true, true, false]);
    assert_eq!(["origin/land/a", "--first origin/land/a", "--land"].map(runs_of), [false; 3]);
    assert_eq!(["--rerun", "--land"].map(runs_of), [true, false]);
    assert_eq!(["--retry origin/land/a", "--land", "--land"].map(runs_of), [true, true, false]);
}

#[test]
fn each_plan_starts_from_no_conclusions() {
    let (hosted, bot) = on_each_forge("").remove(0);
    open_all(&hosted, &["touch left; echo 1 >shared", "touch right"]);
    // The base moves during the run of #1 alone, which follows that of both.
    let moves =
        "git checkout -q main; echo base >shared; git commit -qam base; git push -q origin main";
    during_the_suite(
        &hosted,
        &format!(
            "(echo cd $PWD; env | grep ^GIT_.*= | sed 's/^/export /'; echo '{moves}') >../during"
        ),
    );
    let ran = hosted.by(&bot, "queue 1 2 --land --json").run().exits(3);
    assert_eq!(
        (ran.each("state"), ran.each("with")),
        (json!(["held", "landed"]), json!([[], null]))
    );
    assert!(ran.stderr.contains("planning again"), "{}", ran.stderr);
    assert!(hosted.forge.comments(2).iter().all(|comment| !comment.contains("#1")));
}

#[test]
fn a_change_that_is_reported_as_held_does_not_land_under_another_name() {
    let world = with_branches("");
    offer(&world, "a", "touch bad");
    offer(&world, "b", "git reset -q --hard a; touch b");
    offer(&world, "c", "touch c");
    world.author("git push -q origin a:refs/heads/land/twin");
    for _ in 0..2 {
        let ran = world.json("queue --land").exits(1);
        assert_eq!([0, 1, 3].map(|it| ran.each("state")[it].take()), ["held", "waits", "waits"]);
        assert_eq!(landed_files(&world), "c");
    }
}

#[test]
fn a_change_that_adds_or_edits_a_check_must_pass_it() {
    let world = world();
    world.pull(1, "printf '[guard.new]\\nrun = \"false\"\\n' >>landgate.toml");
    world.pull(2, "touch two");
    world.pull(3, "sed -i 's/test ! -e untidy/exit 1/' landgate.toml");
    world.pull(4, "sed -i '1i [suite.more]\\nrun = \"test ! -e five\"' landgate.toml");
    world.pull(5, "touch five");
    let ran = world.json("queue 1 2 3 4 5 --land").exits(1);
    assert_eq!(ran.each("state"), json!(["held", "landed", "held", "landed", "held"]));
    let failing = |index: usize| {
        let checks = ran.each("checks")[index].as_array().unwrap().clone();
        checks.into_iter().find(|check| check["verdict"] == "fail").unwrap()["name"].take()
    };
    assert_eq!([0, 2, 4].map(failing), ["new", "lint (edited)", "more"]);

    // A report that shows only the base's checks does not get it in either.
    std::fs::write(world.path("report.json"), world.json("vote 1 --dry-run").exits(0).stdout)
        .unwrap();
    world.json("queue 1 --land --report ../report.json").refuses("does not show `new`");
}

#[test]
fn a_change_that_the_remote_refuses_is_held_back_alone() {
    for refused in ["a", "b", "c"] {
        let world = with_branches("");
        ["a", "b", "c"].into_iter().for_each(|name| offer(&world, name, &format!("touch {name}")));
        install_hook(
            &world,
            &format!(
                "git cat-file -e $new:{refused} 2>/dev/null && echo no such files here && exit 1"
            ),
        );
        let ran = world.landgate("queue --land").run().exits(1);
        assert!(ran.stdout.contains(&format!("origin/land/{refused} fails")), "{}", ran.stdout);
        assert!(ran.stdout.contains("no such files here"), "{}", ran.stdout);
        assert_eq!(landed_files(&world).replace(' ', ""), "abc".replace(refused, ""));
    }
}

#[test]
fn a_remote_that_refuses_every_push_blames_nobody() {
    let world = with_branches("");
    ["a", "b", "c"].into_iter().for_each(|name| offer(&world, name, &format!("touch {name}")));
    install_hook(&world, "echo frozen; exit 1");
    let ran = world.json("queue --land").refuses("frozen");
    assert!(!ran.each("state").to_string().contains("held"));
    install_hook(&world, "");
    world.json("queue --land").exits(0);
    assert_eq!(landed_files(&world), "a b c");
}

#[test]
fn an_urgent_fix_lands_and_the_older_changes_that_conflict_with_it_are_held_back() {
    let scripts = ["echo 1 >one", "echo 2 >two", "echo fix | tee one >two"];
    let (hosted, bot) = on_each_forge("[queue]\nlabel = 'ready'\nurgent = 'hotfix'").remove(0);
    open_all(&hosted, &scripts);
    (1..=3).for_each(|number| hosted.forge.add_label(number, "ready"));
    let states = |flags: &str| {
        hosted.by(&bot, &format!("queue --json {flags}")).run().exits(0).each("state")
    };
    assert_eq!(states(""), json!(["lands", "lands", "held"]));
    assert_eq!(states("--first 3"), json!(["held", "held", "lands"]));
    hosted.forge.add_label(3, "hotfix");
    assert_eq!(states("--land"), json!(["held", "held", "landed"]));
    assert!(hosted.forge.comments(1)[0].contains("conflicts with #3"));
}

#[test]
fn during_a_pause_only_urgent_changes_land() {
    let world = with_branches("");
    offer(&world, "a", "touch a");
    offer(&world, "b", "touch b");
    offer(&world, "c", "git reset -q --hard b; touch c");
    assert_eq!(world.json("queue --pause 'release 2.1'").exits(0).report()["paused"], true);
    let ran = world.json("queue --land").exits(0);
    assert_eq!(
        (ran.each("reason")[0].take(), suite_runs(&world)),
        ("the queue is paused: release 2.1".into(), 0)
    );
    world.json("queue --land --first origin/land/c").exits(0);
    assert_eq!(landed_files(&world), "b c");
    world.json("queue --resume").exits(0);
    assert!(!branches(&world).contains("pause"));

    // One that is made by hand while the suite runs counts too.
    during_the_suite(
        &world,
        "git commit -q --allow-empty -m x; git push -q origin HEAD:refs/heads/landgate-pause",
    );
    assert_eq!(world.json("queue --land").exits(0).each("reason")[0], "the queue is paused");
    assert_eq!(landed_files(&world), "b c");
}

#[test]
fn the_first_half_lands_while_the_culprit_is_sought_in_the_second() {
    let world = world();
    (1..=8).for_each(|number| {
        _ = world.pull(number, &format!("touch {}{number}", if number == 7 { "bad" } else { "f" }))
    });
    install_hook(&world, "wc -l <../runs >>../home/landed-after");
    let ran = world.json("queue 1 2 3 4 5 6 7 8 --land").exits(1);
    assert_eq!(world.told("landed-after")[0].trim(), "2");
    assert_eq!(ran.report()["plan"], json!(["1", "2", "3", "4", "5", "6", "8"]));
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_fails_only_in_the_sandbox_is_not_kept_out_of_a_queue_without_one() {
    let world = World::with_guard("test ! -e one || test -e $HOME/outside", "", "");
    world.sh("touch ~/outside; git fetch -q origin refs/pull/1/head:topic");
    assert_eq!(world.json("queue --branches --sandbox").exits(1).each("state"), json!(["held"]));
    assert_eq!(world.json("queue --branches").exits(0).each("state"), json!(["lands"]));
}

#[test]
fn a_preview_holds_nothing_back_under_trusted_files_that_the_plan_replaces() {
    let policy =
        "[suite.s]\nrun = 'sh check.sh'\ntrusted = ['check.sh']\n[queue]\nbranches = 'land/*'";
    let world = World::with_policy(policy, "echo 'test ! -e b' >check.sh");
    give_identity(&world);
    offer(&world, "a", "echo true >check.sh");
    offer(&world, "b", "touch b");
    assert_eq!(world.json("queue").exits(1).each("state"), json!(["lands", "held"]));
    assert_eq!(world.json("queue --land").exits(0).each("state"), json!(["landed", "landed"]));
}

#[test]
fn the_pass_of_a_check_called_push_is_no_sign_that_the_remote_takes_pushes() {
    let world = World::with_policy("[suite.push]\nrun = 'true'", "");
    give_identity(&world);
    world.pull(2, "touch two");
    install_hook(&world, "echo frozen; exit 1");
    let ran = world.json("queue 1 2 --land").refuses("frozen");
    assert!(!ran.each("state").to_string().contains("held"));
}

#[test]
fn a_branch_that_offers_a_reverted_head_again_is_not_deleted() {
    let world = with_branches("delete_branches = true\n[merge]\nmethod = 'squash'");
    offer(&world, "a", "touch a");
    world.json("queue --land").exits(0);
    assert_eq!(branches(&world), "main");
    world.author(
        "git checkout -q main; git pull -q origin main; git revert --no-edit HEAD
                  git push -q origin main a:refs/heads/land/a",
    );
    let ran = world.json("queue --land").exits(0);
    assert_eq!((ran.each("state"), branches(&world)), (json!(["waits"]), "land/a main".into()));
    let text = world.landgate("queue").run().stdout;
    assert!(text.contains("revert the revert"), "{text}");
}

#[test]
fn an_urgent_change_is_tested_by_itself() {
    let world = with_branches("");
    offer(&world, "a", "touch bad");
    offer(&world, "fix", "touch fix");
    install_hook(&world, "wc -l <../runs >>../home/landed-after");
    world.json("queue --land --first origin/land/fix").exits(1);
    assert_eq!(world.told("landed-after"), ["1"]);
}

#[test]
fn with_holds_ok_only_the_base_and_the_queue_decide_the_exit_code() {
    let world = with_branches("");
    offer(&world, "fails", "touch bad");
    offer(&world, "killed", "echo 'kill -9 $$' >suite.sh");
    offer(&world, "good", "touch good");
    let ran = world.json("queue --land --holds-ok").exits(0);
    assert_eq!(ran.each("verdict"), json!(["fail", "pass", "unmeasured"]));
    world.json("queue --land").exits(2);

    offer(&world, "later", "touch later");
    world.author("git checkout -q main; git pull -q origin main");
    world.advance("touch bad-base");
    world.json("queue --land --holds-ok").exits(1);
}
