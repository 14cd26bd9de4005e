//! A command of the policy fails when any part of it fails.

use serde_json::json;

use crate::support::World;

/// Pull request 1 leaves `test.sh` passing, and 2 breaks it.
fn world() -> World {
    let world = World::with_policy("", "echo true >test.sh");
    world.pull(2, "echo false >test.sh");
    world
}

fn set_policy(world: &World, run: &str, rest: &str) {
    let policy = format!("[guard.g]\nrun = '''\n{run}\n'''\n{rest}");
    std::fs::write(world.path("policy"), policy).unwrap();
}

#[test]
fn a_failure_in_any_line_or_part_fails_the_check() {
    let world = world();
    for run in [
        "sh test.sh\necho done",
        "sh test.sh; echo done",
        "sh test.sh | tee log",
        "sh test.sh && echo passed\n\n# The end.\necho done",
        "test -e test.sh && sh test.sh && echo passed\necho done",
        "! grep false test.sh\necho done",
        "for it in test.sh /dev/null; do\n  sh $it && echo passed\ndone",
        "if true; then (sh test.sh && echo passed; echo done); fi",
        "for it in test.sh /dev/null; do ! grep false $it; done",
        "(sh test.sh; echo more) && echo passed",
        "sh test.sh && exit_code=0\necho done",
        "{ echo line; sh test.sh; } | grep -v Warning && echo passed\necho done",
        "set +e +o pipefail\nsh test.sh | tee log\nexit ${PIPESTATUS[0]}",
        "ls | sort | uniq\n! grep false test.sh\necho done 2>&1",
        "sh - <<END && echo passed\n. ./test.sh\nEND\necho done",
        "check() { sh test.sh && echo passed; echo done; }\ncheck",
        "! { cat test.sh; yes $(cat test.sh) | head -200000 || :; } | grep false | head -5",
        "out=$(sh test.sh; echo more)",
        "for it in test.sh /dev/null; do\n  sh $it\ndone",
        "cat <<END\n! one\nEND\nsh \\\n  test.sh &&\n  echo passed\necho done",
        "set +e\nsh test.sh\nstatus=$?\necho done\nexit $status",
    ] {
        set_policy(&world, run, "");
        let ran = world.json("tree-health 1 2 --config ../policy");
        assert_eq!(ran.each("verdict"), json!(["pass", "fail"]), "{run}");
    }
}

#[test]
fn a_reader_that_stops_early_does_not_turn_a_match_into_a_pass() {
    let world = world();
    let search = "{ cat test.sh; seq 200000; } | grep -q false";
    for run in [
        format!("! {search}"),
        format!("(cd . && ! {search})"),
        format!("f() {{ ! {search}; }}\nf"),
        format!("if {search}; then exit 1; fi"),
        format!("if {search}; then exit 1; else echo clean; fi"),
        format!("{search} || exit 0\nfalse"),
        format!("{search} && exit 1\necho clean"),
    ] {
        set_policy(&world, &run, "");
        let ran = world.json("tree-health 1 2 --config ../policy");
        assert_eq!(ran.each("verdict"), json!(["pass", "fail"]), "{run}");
    }
    set_policy(&world, "seq 200000 | head -1", "");
    let ran = world.json("tree-health 1 --config ../policy").exits(1);
    assert!(ran.check(0, "reason").to_string().contains("cut short"), "{}", ran.stdout);
}

#[test]
fn a_search_that_never_ran_is_not_taken_to_have_found_nothing() {
    let world = world();
    for (run, verdict) in [
        ("! no-such-grep TODO", "unmeasured"),
        ("! grep -r true test.sh no-such-folder", "fail"),
        ("! git diff no-such-branch | grep TODO", "fail"),
        ("git diff no-such-branch | grep TODO && exit 1\necho clean", "fail"),
    ] {
        set_policy(&world, run, "");
        let ran = world.json("tree-health 1 --config ../policy");
        assert_eq!(ran.check(0, "verdict"), verdict, "{run}");
    }
}

#[test]
fn a_failure_that_the_script_expects_is_none() {
    let world = world();
    for run in [
        "false || true\necho done",
        "seq 200000 | head -1 || true",
        "test -e nothing && exit 1\n[ -e nothing ] && rm nothing\necho done",
        "! grep TODO test.sh | grep -v allowed",
        "if grep TODO test.sh | sort; then exit 1; fi",
        "if ! false | tee log; then echo handled; else false; fi",
        "seq 200000 | head -1 || echo handled",
        "if seq 200000 | grep -q 1; then echo found; else false; fi",
        "ready() { test -e up && true; }\nuntil ready; do touch up; done",
        "[ -d web ] && cd web && make\necho done",
        "for it in false true; do $it && echo up && break; done",
        "f() { false && echo a; echo b; }\nf || true",
        "! git ls-files | xargs grep TODO | grep -v vendor",
        "set +e\nfalse && echo a\ntest $? = 1",
        "text=$(<test.sh) && test $text = true",
        "mkdir -p build && cd $_",
        "set +e +o pipefail\nfalse\nfalse | true",
    ] {
        set_policy(&world, run, "");
        assert_eq!(world.json("tree-health 1 --config ../policy").code, Some(0), "{run}");
    }
}

#[test]
fn every_command_of_a_check_is_as_strict() {
    let world = world();
    for key in ["setup", "toolchain"] {
        set_policy(&world, "true", &format!("{key} = 'sh test.sh | cat; echo done'"));
        world.json("tree-health 1 --config ../policy").exits(0);
        world
            .json("tree-health 2 --config ../policy")
            .gives_no_verdict(&format!("`{key}` exited 1"));
    }
    let service = "service = 'sleep 600'\nready = 'false | cat'\nready_timeout = '200ms'";
    set_policy(&world, "true", service);
    world.json("tree-health 1 --config ../policy").gives_no_verdict("not ready");
}

#[test]
fn the_tree_cannot_bring_its_own_shell_and_errors_name_the_scripts_own_line() {
    let world = world();
    world.pull(3, "mkdir bin; echo '#!/bin/sh' >bin/bash; chmod +x bin/bash");
    set_policy(&world, "true\n\nno-such-command", "[env]\nset = { PATH = '{tree}/bin' }");
    let ran = world.json("tree-health 3 --config ../policy").gives_no_verdict("127");
    assert_eq!(ran.check_log(0), "bash: line 3: no-such-command: command not found\n");
}
