//! `check`, the lines that it shows of a failure, and the turns that suites take.

use std::fs;

use serde_json::json;

use crate::queue::{project, suite_runs};
use crate::support::{World, wait_until};

#[test]
fn it_runs_the_whole_gate_on_this_work_tree_and_alters_nothing() {
    let world = World::new(&project(""));
    world.sh("touch untidy bad");
    let before = [world.fingerprint("clone"), world.fingerprint("remote.git")];
    let ran = world.json("check").exits(1);
    assert_eq!((ran.each("id"), ran.check(0, "name")), (json!(["."]), json!("lint")));
    assert_eq!(suite_runs(&world), 0);
    assert_eq!([world.fingerprint("clone"), world.fingerprint("remote.git")], before);

    world.sh("rm untidy");
    let text = world.landgate("check").run().exits(1).stdout;
    assert!(
        text.starts_with("this work tree fails on origin/main\n") && text.contains("| bad"),
        "{text}"
    );
    world.sh("mv bad right");
    let text = world.landgate("check").run().exits(0).stdout;
    assert!(text.ends_with("landgate submit  # once this work is committed\n"), "{text}");

    world.advance("touch left");
    let text = world.landgate("check").run().exits(1).stdout;
    assert!(text.contains("has moved") && text.contains("git merge origin/main"), "{text}");
    world.advance("echo 1 >shared");
    world.sh("echo 2 >shared");
    world.json("check").exits(3);
}

#[test]
fn several_changes_are_checked_together_and_a_red_base_is_named() {
    let world = World::new(&project(""));
    world.pull(1, "touch left");
    world.pull(2, "touch right");
    world.json("check 1").exits(0);
    assert_eq!(world.json("check 1 2").exits(1).each("verdict"), json!(["skipped", "fail"]));
    world.advance("touch bad");
    assert!(
        world
            .landgate("check 1")
            .run()
            .exits(1)
            .stdout
            .starts_with("#1 fails, and so does origin/main")
    );
}

#[test]
fn an_edit_to_the_policy_must_pass_its_own_checks_as_in_the_queue() {
    let world = World::new(&project(""));
    world.sh("printf '[suite.new]\\nrun = \"false\"\\n' >>landgate.toml");
    assert!(world.landgate("check").run().exits(1).stdout.contains("new: exited 1"));
}

#[test]
fn help_lists_every_command_and_these_two_first() {
    let help = World::empty().landgate("--help").in_folder("home").run().exits(0).stdout;
    let mut listed: Vec<&str> =
        help.lines().filter_map(|it| it.strip_prefix("  ")?.split(' ').next()).collect();
    listed.retain(|word| landgate::command_line().find_subcommand(word).is_some());
    assert_eq!(listed[..2], ["check", "submit"]);
    assert_eq!(listed.len(), landgate::command_line().get_subcommands().count());
}

#[test]
fn suites_of_all_processes_take_turns_in_order_and_guards_do_not_wait() {
    let suite =
        "name=$(ls n*); echo $name >>~/began; until test -e ~/go-$name; do sleep 0.05; done";
    let world =
        World::with_policy(&format!("[guard.g]\nrun = 'true'\n[suite.s]\nrun = '{suite}'"), "");
    let turns = || world.kept_in("turns").iter().filter(|it| !it.ends_with("numbering")).count();
    let mut running = Vec::new();
    for number in 2..=5 {
        world.pull(number, &format!("touch n{number}"));
        running.push(world.landgate(&format!("check {number} --jobs 2")).spawn());
        wait_until("it has asked", || {
            world.path("home/began").exists() && turns() == running.len()
        });
    }
    wait_until("two have begun", || world.told("began").len() >= 2);
    world.json("tree-health 1").exits(0);
    assert_eq!(world.told("began"), ["n2", "n3"]);

    // A process that is killed gives up its turn.
    running[0].child.kill().unwrap();
    wait_until("the third has begun", || world.told("began").len() >= 3);
    assert_eq!(world.told("began"), ["n2", "n3", "n4"]);
    for number in 2..=5 {
        fs::write(world.path(&format!("home/go-n{number}")), "").unwrap();
    }
    let codes: Vec<_> = running.into_iter().map(|it| it.wait().code).collect();
    assert_eq!(codes, [None, Some(0), Some(0), Some(0)]);
}

/// Checks what `script` does to a base whose suite has these `keys`, and expects a short answer with `cause`.
#[track_caller]
fn shows(keys: &str, base: &str, script: &str, cause: &str) {
    let world = World::with_policy(&format!("[suite.s]\n{keys}"), base);
    world.sh(script);
    let ran = world.landgate("check").run();
    let text = ran.stdout.clone() + &ran.stderr;
    assert!(ran.code != Some(0) && text.contains(cause) && text.len() < 1_500, "{keys}\n{text}");
}

#[test]
#[ignore = "needs pytest"]
fn pytests_error_is_shown_with_and_without_junit() {
    let base = "echo 'total = 3' >shop.py; for n in $(seq 12); do printf 'def test_%s():\\n    import shop\\n    assert shop.total == 3\\n' $n; done >test_shop.py";
    for junit in ["", "junit = 'j.xml'"] {
        let keys = &format!("run = 'pytest --junitxml=j.xml'\n{junit}");
        shows(
            keys,
            base,
            "sed -i '1i from shop import gone' test_shop.py",
            "ImportError: cannot import name 'gone'",
        );
        shows(keys, base, "echo 'total = 2' >shop.py", "assert 2 == 3");
    }
}

#[test]
#[ignore = "needs npm"]
fn the_first_failure_of_node_and_npm_is_shown() {
    let base = r#"echo 'exports.total = 3' >shop.js; echo '{"name":"x"}' >package.json
        echo '{"name":"x","lockfileVersion":3,"packages":{"":{"name":"x"}}}' >package-lock.json
        echo "const t = require('node:test'), a = require('assert'), s = require('./shop');
              t('sums', () => a.strictEqual(s.total, 3)); for (let n = 0; n < 40; n++) t('fine' + n, () => {})" >a.test.js"#;
    let reporters = "--test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit --test-reporter-destination=j.xml";
    for keys in
        ["run = 'node --test'", &format!("run = 'node --test {reporters}'\njunit = 'j.xml'")]
    {
        shows(keys, base, "echo 'exports.total = 2' >shop.js", "2 !== 3");
        shows(keys, base, "rm shop.js", "Cannot find module './shop'");
    }
    let lacks_lock = r#"mkdir dep; echo '{"name":"dep","version":"1.0.0"}' >dep/package.json
        echo '{"name":"x","dependencies":{"dep":"file:dep"}}' >package.json"#;
    shows(
        "setup = 'npm ci --offline'\nrun = 'true'",
        base,
        lacks_lock,
        "Missing: dep@1.0.0 from lock file",
    );
}
