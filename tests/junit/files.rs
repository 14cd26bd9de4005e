//! JUnit files as runners write them, and as they go wrong.

use std::fs;

use serde_json::json;

use super::owners;
use crate::support::{Ran, World};

const PASSING: &str = r#"<testsuite><testcase classname="c" name="n"/></testsuite>"#;

/// Judges pull request 1 by a command that exits 0, and leaves `files` for it alone.
fn judge(world: &World, files: &[&[u8]]) -> Ran {
    world.sh_in("home", "rm -rf out; mkdir out");
    for (number, file) in files.iter().enumerate() {
        fs::write(world.path(&format!("home/out/TEST-{number}.xml")), file).unwrap();
    }
    world.json("plan-suite 1 --junit 'out/TEST-*.xml' -- sh -c 'test -e one && cp -R ~/out .'")
}

fn world() -> World {
    World::with_policy("", "")
}

#[test]
fn the_files_of_real_runners_are_read() {
    let world = world();
    let surefire = [
        include_str!("fixtures/TEST-shop.DoorTest.xml"),
        include_str!("fixtures/TEST-shop.TillTest.xml"),
    ];
    let of_pytest = ["test_shop::test_greets[two words - dash]", "test_shop::test_pays"];
    let of_surefire = ["shop.DoorTest::greets", "shop.TillTest::pays"];
    let cases: [(&[&str], usize, &[&str], &str); 4] = [
        (&[include_str!("fixtures/nextest.xml")], 3, &["shop::greets"], "left == right"),
        (&[include_str!("fixtures/pytest.xml")], 3, &of_pytest, "- hello"),
        (&[include_str!("fixtures/node.xml")], 2, &["test::greets - in two words"], "'bye' !=="),
        (&surefire, 3, &of_surefire, "expected:<[hello]>"),
    ];
    for (files, total, failed, said) in cases {
        let read = |save: fn(&str) -> String| {
            let files: Vec<String> = files.iter().map(|file| save(file)).collect();
            let files: Vec<&[u8]> = files.iter().map(String::as_bytes).collect();
            judge(&world, &files).exits(1).check(0, "tests")
        };
        let tests = read(str::to_owned);
        assert_eq!(owners(&tests), json!([total, failed, []]));
        assert!(tests["failures"][0]["lines"].to_string().contains(said), "{tests}");
        assert_eq!(read(|file| format!("\u{feff}{}", file.replace('\n', "\r\n"))), tests);
    }
}

#[test]
fn ids_stay_whole() {
    let file = r#"<testsuite><testcase name="a - b&#10;c" classname="d e"><error/></testcase></testsuite>"#;
    let ran = judge(&world(), &[file.as_bytes()]).exits(1);
    assert_eq!(ran.check(0, "tests")["new"], json!(["d e::a - b\nc"]));
}

#[test]
fn a_test_that_the_runner_retried_is_flaky() {
    let file = PASSING.replace("/>", "><flakyFailure/></testcase>");
    assert_eq!(judge(&world(), &[file.as_bytes()]).exits(0).check(0, "flaky"), true);
}

#[test]
fn a_runner_that_writes_every_attempt_and_exits_0_gives_a_flaky_pass() {
    let (failed, passed) = ("<testcase name='n'><failure/></testcase>", "<testcase name='n'/>");
    let suite =
        |name, cases: &[&str]| format!("<testsuite name='{name}'>{}</testsuite>", cases.concat());
    let (world, retried) = (world(), suite("s", &[failed, failed, passed]));
    let ran = judge(&world, &[retried.as_bytes()]).exits(0);
    assert_eq!(ran.check(0, "flaky"), true);
    assert_eq!(owners(&ran.check(0, "tests")), json!([1, [], []]));
    assert_eq!(ran.check(0, "tests")["flaky"], json!(["::n"]));
    world.json("plan-suite 1 --junit 'out/*' -- sh -c 'cp -R ~/out .; false'").exits(1);

    let namesakes =
        format!("<testsuites>{}{}</testsuites>", suite("a", &[failed]), suite("b", &[passed]));
    judge(&world, &[namesakes.as_bytes()]).exits(1);
    judge(&world, &[suite("s", &[passed, failed]).as_bytes()]).exits(1);
    judge(&world, &[suite("s", &[failed]).as_bytes(), suite("s", &[passed]).as_bytes()]).exits(1);
}

#[test]
fn a_file_that_shows_no_passing_test_is_never_a_pass() {
    let world = world();
    judge(&world, &[PASSING.as_bytes()]).exits(0);
    judge(&world, &[]).gives_no_verdict("wrote no JUnit file");
    let deep = "<testsuite>".repeat(100);
    for (file, cause) in [
        (&b"<testsuites/>"[..], "no test ran"),
        (b"<testsuite><testcase><skipped/></testcase></testsuite>", "no test ran"),
        (b"", "holds no <testsuite>"),
        (b"{\"tests\": 3}", "holds no <testsuite>"),
        (b"<project><testcase/></project>", "its root is not"),
        (b"<testsuite><testcase/>", "cut short"),
        (b"<testsuite>\n<testcase></testsuite>", "line 2"),
        (b"<testsuite failures='1'><testcase/></testsuite>", "counts failures"),
        (b"\xff\xfe<\0t\0", "UTF-8"),
        (deep.as_bytes(), "nest more than"),
    ] {
        judge(&world, &[file]).gives_no_verdict(cause);
    }
    judge(&world, &[PASSING.as_bytes(), b"<testsuite"]).gives_no_verdict("out/TEST-1.xml");
    let huge = "plan-suite 1 --junit j -- dd if=/dev/null of=j bs=1048576 seek=257";
    world.json(huge).gives_no_verdict("256 MiB");
}

#[test]
fn an_old_file_is_never_read() {
    let run = format!("test ! -e one || {{ mkdir -p out; echo '{PASSING}' >out/j.xml; }}");
    let world = World::with_guard(&run, "junit = 'out/*.xml'\nwarm = ['out']", "");
    world.pull(2, "touch two");
    world.json("tree-health 1").exits(0);
    assert!(world.kept_in("slots").iter().any(|path| path.ends_with("out/j.xml")));
    world.json("tree-health 2").gives_no_verdict("wrote no JUnit file");

    let tracked = format!("mkdir out; echo '{PASSING}' >out/j.xml");
    let world = World::with_guard(&run, "junit = 'out/*.xml'", &tracked);
    world.pull(2, "touch two");
    world.json("tree-health 2").gives_no_verdict("wrote no JUnit file");
    world.json("tree-health 1").exits(0);
}

#[test]
fn what_a_test_prints_may_be_in_any_encoding() {
    let file = [
        &b"<testsuite><testcase name='n'><system-out>"[..],
        b"\xcf\xf0\xe8\xe2\xe5\xf2",
        b"</system-out></testcase></testsuite>",
    ];
    judge(&world(), &[&file.concat()]).exits(0);
}

#[test]
fn an_exit_code_that_counts_the_failures_is_no_signal() {
    let world = world();
    for (failures, code, verdict) in
        [(130, 130, "fail"), (127, 127, "fail"), (1, 130, "unmeasured")]
    {
        let cases = (0..failures).map(|it| format!("<testcase name='{it}'><failure/></testcase>"));
        let file = format!("<testsuite>{}</testsuite>", cases.collect::<String>());
        fs::write(world.path("home/j.xml"), file).unwrap();
        let ran =
            world.json(&format!("plan-suite 1 --junit j.xml -- sh -c 'cp ~/j.xml .; exit {code}'"));
        assert_eq!(ran.check(0, "verdict"), verdict, "{failures} failures, exit {code}");
    }
}

#[test]
fn a_passing_namesake_is_not_taken_for_a_retry() {
    for (suite, class) in [("", "test"), ("db", "test"), ("a.test.ts", "a.test.ts")] {
        let case = format!("<testcase classname='{class}' name='connects'>");
        let file = format!(
            "<testsuite name='{suite}'>{case}<failure/></testcase>{case}</testcase></testsuite>"
        );
        let ran = judge(&world(), &[file.as_bytes()]).exits(1);
        assert_eq!(ran.check(0, "tests")["total"], 2);
    }
}
