//! `quarantine` excuses the tests that it lists, and nothing else.

use serde_json::json;

use crate::queue::flakes::with_runner;
use crate::support::World;

fn reason(world: &World, arguments: &str) -> String {
    world.json(arguments).exits(1).check(0, "reason").as_str().unwrap().to_owned()
}

fn set_policy(world: &World, run: &str, quarantine: &str) {
    let policy =
        format!("[suite.s]\nrun = '''{run}'''\njunit = 'j.xml'\nquarantine = ['{quarantine}']");
    std::fs::write(world.path("policy"), policy).unwrap();
}

#[test]
#[ignore = "needs node"]
fn nodes_namesakes_are_told_apart() {
    const NODE: &str = "node --test --test-reporter=junit --test-reporter-destination=j.xml";
    let tests = r#"echo "const { describe, it } = require('node:test'); const { existsSync } = require('fs');
        for (const name of ['db', 'mail']) describe(name, () => it('connects', () => {
            if (existsSync(name + '-is-down')) throw new Error('refused');
        }));" >a.test.js"#;
    let world = World::with_policy("", tests);
    world.pull(2, "touch db-is-down");
    world.pull(3, "touch mail-is-down");

    set_policy(&world, NODE, "test::connects");
    let ran = world.json("plan-suite 3 --config ../policy").exits(1);
    let mail = ran.check(0, "tests")["new"][0].as_str().unwrap().to_owned();
    assert!(mail.ends_with("mail > test::connects"), "{mail}");
    assert!(ran.report()["notes"].to_string().contains(&format!("`{mail}`")), "{}", ran.stdout);

    set_policy(&world, NODE, &mail);
    world.json("plan-suite 3 --config ../policy").exits(0);
    world.json("plan-suite 2 --config ../policy").exits(1);

    for hidden in [
        "t.describe('b', () => { t.after(() => { throw 1 }); t.it('fine', () => {}) })",
        "t.test('parent', async it => { await it.test('fine', () => {}); throw 1 })",
    ] {
        let test = format!("const t = require('node:test'); {hidden}");
        world.pull(4, &format!("touch mail-is-down; echo \"{test}\" >b.test.js"));
        let reason = reason(&world, "plan-suite 4 --config ../policy");
        assert!(reason.contains("a hook or a parent test"), "{reason}");
    }

    let swallowed = format!("sh -c '{NODE} | tee log'");
    world.json(&format!("plan-suite 2 --junit j.xml -- {swallowed}")).exits(1);
}

#[test]
#[ignore = "needs pytest"]
fn only_pytests_ordinary_failure_is_excused() {
    const PYTEST: &str = "pytest --junitxml=j.xml";
    let tests = r"printf 'def test_%s(): assert %s\n' first True slow False last True >test_a.py";
    let world = World::with_policy("", tests);
    let hook = |body: &str| {
        format!("printf 'import os\\ndef pytest_unconfigure(): {body}\\n' >conftest.py")
    };
    world.pull(2, &hook("os.abort()"));
    world.pull(3, &hook("os._exit(3)"));
    world.pull(4, r"printf '[pytest]\naddopts = -x\n' >pytest.ini");
    world.pull(5, "sed -i s/test_last/test_final/ test_a.py");
    world.pull(
        6,
        "git mv test_a.py test_b.py; grep slow test_b.py >test_a.py; sed -i /slow/d test_b.py",
    );
    world.pull(7, "sed -i /test_last/d test_a.py");

    set_policy(&world, &format!("cd . && {PYTEST}"), "test_a::test_slow");
    for pull in [1, 5, 6, 7] {
        let ran = world.json(&format!("plan-suite {pull} --config ../policy")).exits(0);
        assert_eq!(ran.check(0, "tests")["quarantined"], json!(["test_a::test_slow"]));
    }
    for (pull, cause) in [(2, "exited 134"), (3, "exited 3"), (4, "stops at a failure")] {
        let reason = reason(&world, &format!("plan-suite {pull} --config ../policy"));
        assert!(reason.contains(cause) && reason.contains("does not apply"), "{reason}");
    }
    for (rest, cause) in [("&& sh e2e.sh", "other commands"), ("-x >log", "stops at a failure")] {
        set_policy(&world, &format!("{PYTEST} {rest}"), "test_a::test_slow");
        let reason = reason(&world, "plan-suite 1 --config ../policy");
        assert!(reason.contains(cause), "{reason}");
    }
}

#[test]
fn a_renamed_test_is_not_lost_but_one_that_did_not_load_is() {
    let world = with_runner("", "quarantine = ['slow::it']", "echo timeout >t/slow");
    world.pull(2, "git mv t/fine t/renamed");
    world.pull(3, "sed -i '1i rm t/fine' runner.sh");
    let ran = world.json("queue 2 --land").exits(0);
    assert_eq!(ran.check(0, "tests")["quarantined"], json!(["slow::it"]));
    world.pull(3, "git pull -q origin main; sed -i '1i rm t/renamed' runner.sh");
    assert!(reason(&world, "plan-suite 3").ends_with("it lacks renamed::it"));
}

#[test]
fn only_the_real_failure_is_new() {
    let world = with_runner("", "quarantine = ['slow::it']", "touch t/slow");
    world.pull(2, "echo broken | tee t/fine >t/slow");
    let tests = world.json("plan-suite 2").exits(1).check(0, "tests");
    assert_eq!(json!([tests["new"], tests["quarantined"]]), json!([["fine::it"], ["slow::it"]]));
}

#[test]
fn it_works_among_100_000_tests() {
    let runner = r#"cat >many.sh <<'END'
        { echo "<testsuite><testcase name='slow'><failure/></testcase>"
          seq -f "<testcase classname='tests.integration.services.billing.test_invoices.TestInvoices' name='test_the_total_is_right[%g]'/>" 100000
          echo '</testsuite>'; } >j.xml; exit 1
END"#;
    let world = World::with_policy("", runner);
    set_policy(&world, "sh many.sh", "::slow");
    let ran = world.json("plan-suite 1 --config ../policy").exits(0);
    assert_eq!(ran.check(0, "tests")["total"], 100_001);
}

#[test]
fn a_secret_that_is_part_of_an_id_alters_no_verdict() {
    let rest = "quarantine = ['on_postgres::it']\n[env]\nsecret = ['DB', 'OTHER_DB']";
    let world = with_runner("", rest, "echo timeout >t/on_postgres; touch t/on_mariadb");
    world.pull(2, "echo broken >t/on_mariadb");
    for (pull, code) in [(1, 0), (2, 1)] {
        let call = world.landgate(&format!("--json plan-suite {pull}"));
        let ran = call.env("DB", "postgres").env("OTHER_DB", "mariadb").run().exits(code);
        assert!(ran.stdout.contains("on_***::it") && !ran.stdout.contains("postgres"));
    }
}

#[test]
fn a_removed_test_is_recognised_though_its_name_is_masked() {
    let runner = r#"cat >run.sh <<'END'
        { echo "<testsuite><testcase name='slow'><failure/></testcase>"
          sed "s|.*|<testcase name='&'/>|" names; echo '</testsuite>'; } >j.xml; exit 1
END
        echo on_postgres >names"#;
    let world = World::with_policy("", runner);
    world.pull(2, ": >names");
    set_policy(&world, "sh run.sh", "::slow");
    world.sh_in(".", r#"printf '\n[env]\nsecret = ["DB"]' >>policy"#);
    world.landgate("plan-suite 2 --config ../policy").env("DB", "postgres://db").run().exits(0);
}
