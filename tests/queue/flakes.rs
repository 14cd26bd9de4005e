//! Flakes and outages blame nobody, and are put on record.

use serde_json::{Value, json};

use super::{during_the_suite, give_identity, landed_files, suite_runs, world};
use crate::junit::RUNNER;
use crate::support::World;

/// A suite with JUnit, in which each file in `t/` is a test. The test `t/dice` fails in the runs whose
/// numbers `$HOME/unlucky` lists. `rest` is added to the suite's table.
fn with_dice(rest: &str, script: &str) -> World {
    let dice = r#"echo run >>$HOME/../runs
        if test -e t/dice && grep -qsx $(wc -l <$HOME/../runs) $HOME/unlucky; then echo unlucky >t/dice; fi"#;
    with_runner(dice, rest, script)
}

/// The suite's runner, `runner.sh`, does `first` before it runs the tests in `t/`.
pub fn with_runner(first: &str, rest: &str, script: &str) -> World {
    let policy = format!("[suite.s]\nrun = 'sh runner.sh'\njunit = 'out/junit.xml'\n{rest}");
    let files =
        format!("cat >runner.sh <<'END'\n{first}{RUNNER}\nEND\nmkdir t; touch t/fine\n{script}");
    let world = World::with_policy(&policy, &files);
    give_identity(&world);
    world
}

#[test]
fn eight_good_changes_all_land_though_the_first_run_fails() {
    let world = world();
    (1..=8).for_each(|number| _ = world.pull(number, &format!("touch f{number}")));
    during_the_suite(&world, "touch ../outage");
    // The outage ends with the one run that it fails.
    world.advance("sed -i 's|^test -e .*outage|rm $HOME/../outage|' suite.sh");
    let ran = world.json("queue 1 2 3 4 5 6 7 8 --land").exits(0);
    assert_eq!(landed_files(&world), "f1 f2 f3 f4 f5 f6 f7 f8");
    assert!(suite_runs(&world) > 1 && ran.check(7, "verdict") == "pass");
    assert_eq!(ran.report()["changes"][7]["checks"][1]["flaky"], true);
}

#[test]
fn with_one_run_in_twenty_failing_only_the_bad_are_held_back_and_the_test_is_named() {
    let world = with_dice("", "touch t/dice");
    let mut random = fastrand::Rng::with_seed(3);
    let unlucky: Vec<String> =
        (0..8).map(|it| (1 + it * 20 + random.usize(..20)).to_string()).collect();
    std::fs::write(world.path("home/unlucky"), unlucky.join("\n") + "\n").unwrap();
    for first in (1..=40).step_by(2) {
        let is_bad = first % 14 == 7;
        world.pull(first, &format!("{} >t/new{first}", if is_bad { "echo broken" } else { ":" }));
        world.pull(first + 1, &format!("touch f{first}"));
        let ran =
            world.json(&format!("queue {first} {} --land --steps", first + 1)).exits(is_bad.into());
        assert_eq!(ran.each("state"), json!([if is_bad { "held" } else { "landed" }, "landed"]));
    }
    let flaky = &world.json("status").exits(0).report()["flaky"][0];
    assert_eq!(
        json!([flaky["name"], flaky["tests"][0]["id"]]),
        json!(["s", "dice::it"]),
        "{flaky}"
    );
    assert!((0.01..0.1).contains(&flaky["rate"].as_f64().unwrap()), "{flaky}");
    assert!(world.landgate("status").run().stdout.contains("%  dice::it\n"));
}

#[test]
fn the_run_after_an_outage_passes_without_rerun() {
    for (command, key, innocent) in [
        ("plan-suite 1", "/checks/0/inherited", json!(true)),
        ("queue 1", "/state", json!("waits")),
        ("queue 1 --land", "/state", json!("waits")),
    ] {
        let world = world();
        world.pull(1, "touch one");
        world.sh("touch ../outage");
        let ran = world.json(command).exits(1);
        assert_eq!(ran.report()["base"]["verdict"], "fail");
        assert_eq!(ran.report()["changes"][0].pointer(key), Some(&innocent), "{command}");
        world.sh("rm ../outage");
        world.json(command).exits(0);
    }
}

#[test]
fn a_failure_that_two_other_runs_have_seen_holds_nothing_back() {
    let world = world();
    world.pull(1, "touch one");
    world.sh("touch ../outage");
    for _ in 0..2 {
        world.json("plan-suite 1").exits(1);
    }
    world.sh("rm ../outage");
    assert_eq!(world.json("plan-suite 1").exits(1).check(0, "cached"), true);
    world.json("queue 1 --land").exits(0);
}

#[test]
fn a_change_whose_own_new_test_is_flaky_is_held_back() {
    let world = with_dice("", "");
    world.pull(2, "touch t/dice");
    world.sh_in("home", "echo 1 >unlucky");
    let ran = world.json("queue 1 2 --land").exits(1);
    assert_eq!(ran.each("state"), json!(["landed", "held"]));
    assert_eq!(
        [ran.check(1, "flaky"), ran.check(1, "tests")["new"].take()],
        [json!(true), json!(["dice::it"])]
    );

    // The same flake in a test that the base has is nobody's fault.
    let world = with_dice("", "touch t/dice");
    world.sh_in("home", "echo 1 >unlucky");
    assert_eq!(
        world.json("queue 1 --land").exits(0).check(0, "tests")["flaky"],
        json!(["dice::it"])
    );
}

#[test]
fn a_change_with_a_flaky_test_is_not_held_back_again_for_the_old_failure() {
    let world = with_dice("", "");
    world.pull(1, "touch t/dice");
    world.sh_in("home", "echo 1 >unlucky");
    world.json("queue 1 --land").exits(1);
    world.json("queue 1 --land").exits(0);
}

#[test]
fn an_outage_does_not_make_a_new_test_flaky() {
    let world = with_dice("", "touch t/dice");
    world.pull(1, "touch t/new");
    world.advance(r"sed -i 's|echo unlucky >t/dice|echo down \| tee t/* >/dev/null|' runner.sh");
    world.sh_in("home", "echo 1 >unlucky");
    let flaky = world.json("queue 1 --land").exits(0).check(0, "tests")["flaky"].take();
    assert_eq!(flaky, json!(["dice::it", "fine::it", "new::it"]));
}

#[test]
fn a_flaky_test_that_is_earlier_in_the_plan_is_not_blamed_on_the_next_change() {
    for flags in ["", "--land"] {
        let world = with_dice("[queue]\nbatch = 1", "");
        world.pull(1, "touch t/dice");
        world.pull(2, "touch two");
        world.sh_in("home", "echo 2 >unlucky");
        let ran = world.json(&format!("queue 1 2 {flags}")).exits(0);
        assert_eq!(ran.check(1, "tests")["flaky"], json!(["dice::it"]));
    }
}

#[test]
fn a_run_that_broke_off_in_a_quarantined_test_warms_nothing() {
    let build =
        "test -e built/stamp || { mkdir -p built; touch built/stamp; ! test -e bad || rm t/fine; }";
    let rest = "warm = ['built']\nquarantine = ['slow::it']";
    let world = with_runner(build, rest, "echo timeout >t/slow");
    world.pull(1, "touch bad");
    for _ in 0..2 {
        let reason = world.json("plan-suite 1 --rerun").exits(1).check(0, "reason");
        assert!(reason.as_str().unwrap().ends_with("it lacks fine::it"), "{reason}");
    }
}

#[test]
fn quarantine_excuses_only_the_listed_tests_and_only_in_a_whole_run() {
    let world = with_dice("quarantine = ['slow::it']", "echo timeout >t/slow");
    world.pull(2, "echo broken >t/fine");
    world.pull(3, "rm t/fine");
    let ran = world.json("plan-suite 1").exits(0);
    let tests = ran.check(0, "tests");
    assert_eq!(
        json!([tests["quarantined"], tests["new"], ran.check(0, "reason")]),
        json!([["slow::it"], [], Value::Null])
    );
    let runs = suite_runs(&world);
    assert!(
        world.landgate("queue 1").run().exits(0).stdout.contains("slow::it failed in quarantine")
    );
    assert_eq!(suite_runs(&world), runs, "an excused failure is reused like a pass");

    assert_eq!(world.json("plan-suite 2").exits(1).check(0, "tests")["new"], json!(["fine::it"]));
    let reason = world.json("plan-suite 3").exits(1).check(0, "reason");
    assert!(reason.as_str().unwrap().contains("not all of the base's tests"), "{reason}");
    assert_eq!(
        world.json("queue 1 2 3 --land").exits(1).each("state"),
        json!(["landed", "held", "held"])
    );
}

#[test]
fn keys_that_would_do_nothing_are_refused() {
    let world = world();
    world.pull(1, "touch one");
    for (policy, cause) in [
        ("[suite.s]\nrun = 'true'\nquarantine = ['a::b']", "without `junit`"),
        ("[queue]\nbranches = 'land/*'\nland = 'forge'", "merges only pull requests"),
        ("[queue]\nbranches = 'refs/heads/land/*'", "would match no branch"),
        ("[queue]\nbranches = 'origin/land/*'", "would match no branch"),
        ("[queue]\nurgent = ''", "`urgent` is empty"),
        ("[queue]\nbatch = 0", "line 2"),
    ] {
        std::fs::write(world.path("policy"), policy).unwrap();
        world.json("queue 1 --config ../policy").refuses(cause);
    }
}

/// A suite that quarantines `a::it`. While `$HOME/crash` exists that test fails, and the runner stops there.
fn with_crash(script: &str) -> World {
    let crash =
        "test ! -e hang || exit 125; if test -e $HOME/crash; then rm t/*; echo crash >t/a; fi";
    with_runner(crash, "quarantine = ['a::it']", &format!("touch t/a\n{script}"))
}

#[test]
fn a_run_of_the_base_that_breaks_off_does_not_excuse_a_change_whose_run_does() {
    let world = with_crash("");
    world.json("plan-suite origin/main").exits(0);
    world.pull(2, "echo broken >t/fine");
    world.sh_in("home", "touch crash");
    let before = world.sh_in("remote.git", "git rev-parse main");
    world.json("queue 2 --land").refuses("no longer passes on a tree that it passed before");
    let reason = world.json("plan-suite 2").exits(1).check(0, "reason");
    assert!(reason.as_str().unwrap().ends_with("it lacks fine::it"), "{reason}");
    assert_eq!(world.sh_in("remote.git", "git rev-parse main"), before);
}

#[test]
fn a_quarantined_failure_is_no_failure_though_the_base_is_unmeasured() {
    let world = with_crash("touch hang; echo red >t/a");
    world.pull(2, "rm hang");
    let ran = world.json("plan-suite 2").exits(2);
    assert_eq!(ran.check(0, "verdict"), "unmeasured");
    assert!(ran.check(0, "reason").to_string().contains("the base's tests are not known"));
}

/// Like `with_dice`, but the runner skips `t/dice` when told what has changed, unless that is `src`.
fn with_test_selection(rest: &str) -> World {
    let world = with_dice(&format!("incremental = ['*']\n{rest}"), "touch t/dice");
    let select =
        r#"test -z "$LANDGATE_CHANGED" || grep -qx src "$LANDGATE_CHANGED" || rm t/dice; "#;
    world.advance(&format!("sed -i 's,echo run,{select}&,' runner.sh"));
    world.json("plan-suite origin/main").exits(0);
    world.advance("touch notes");
    world
}

#[test]
fn a_check_with_a_quarantine_runs_every_test() {
    for (rest, total) in [("", 1), ("quarantine = ['slow::it']", 2)] {
        let ran = with_test_selection(rest).json("plan-suite 1").exits(0);
        assert_eq!(ran.check(0, "tests")["total"], total, "{rest}");
    }
}

#[test]
fn a_flaky_test_that_the_bases_run_skipped_is_not_the_changes() {
    let world = with_test_selection("retries = 1");
    world.json("plan-suite origin/main").exits(0);
    world.pull(2, "touch src");
    world.sh_in("home", &format!("echo {} >unlucky", suite_runs(&world) + 1));
    let ran = world.json("queue 2 --land").exits(0);
    assert_eq!(ran.check(0, "tests")["flaky"], json!(["dice::it"]));
}

#[test]
fn a_change_comes_back_once_its_failing_test_has_proved_flaky_on_another_tree() {
    // The test fails with the file `one` while `$HOME/unlucky` exists, and the first time with `two`.
    let dice = r#"for file in one two; do
        test ! -e $file || echo run >>$HOME/$file
    done
    if test -e one -a -e $HOME/unlucky || test -e two -a "$(wc -l <$HOME/two)" = 1; then echo unlucky >t/dice; fi
    "#;
    let world = with_runner(dice, "[queue]\nbranches = 'land/*'", "touch t/dice");
    world.sh_in("home", "touch unlucky two");
    super::offer(&world, "one", "touch one");
    assert_eq!(world.json("queue --land").exits(1).each("state"), json!(["held"]));
    world.sh_in("home", "rm unlucky");
    assert_eq!(world.json("queue --land").exits(1).each("state"), json!(["held"]));

    super::offer(&world, "two", "touch two");
    assert_eq!(world.json("queue --land").each("state")[1], "landed");
    assert_eq!(world.json("queue --land").exits(0).each("state")[0], "landed");
}
