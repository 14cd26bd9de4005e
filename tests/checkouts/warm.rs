//! A check finds its warm paths as the last passing run left them.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{add_a_name_too_long, verdict, watch_checkouts};
use crate::support::World;

/// Pull request 2 adds `cache/dep`. Pull request 3 needs that file and lacks it.
fn with_a_missing_file() -> World {
    let world = World::with_guard(
        "mkdir -p cache; touch cache/built; test ! -e needs || cat cache/dep",
        "warm = ['cache']",
        "",
    );
    world.sh("git config user.name Lander; git config user.email lander@example.invalid");
    world.pull(2, "mkdir cache; echo dep >cache/dep");
    world.pull(3, "touch needs");
    watch_checkouts(&world);
    world
}

#[track_caller]
fn assert_the_file_was_written_and_does_not_help(world: &World) {
    assert!(world.told("written").iter().any(|path| path.ends_with("tree/cache/dep")));
    let before = world.sh_in("remote.git", "git rev-parse main");
    assert_eq!(world.json("queue 3 --land").exits(1).each("verdict"), json!(["fail"]));
    assert_eq!(world.sh_in("remote.git", "git rev-parse main"), before);
}

#[test]
fn a_file_from_a_checkout_that_failed_does_not_stay() {
    for has_passed_before in [true, false] {
        let world = with_a_missing_file();
        if has_passed_before {
            assert_eq!(verdict(&world, 1), "pass");
        }
        add_a_name_too_long(&world, 2);
        world.json("tree-health 2").gives_no_verdict("cannot be checked out");
        assert_the_file_was_written_and_does_not_help(&world);
    }
}

#[test]
fn a_file_from_a_checkout_that_was_interrupted_does_not_stay() {
    for (signal, code) in [("INT", Some(130)), ("KILL", None)] {
        let world = with_a_missing_file();
        assert_eq!(verdict(&world, 1), "pass");
        world.sh_in("home", &format!("echo {signal} >signal"));
        assert_eq!(world.json("tree-health 2").code, code);
        assert_the_file_was_written_and_does_not_help(&world);
    }
}

#[test]
fn the_target_of_a_failed_recipe_is_not_trusted() {
    // This is what make does with the rule `out/log: test.sh` and the recipe `sh test.sh >out/log`.
    let world = World::with_policy(
        "[suite.tests]
         run = 'mkdir -p out; test out/log -nt test.sh || { sleep 0.05; sh test.sh >out/log; }'
         warm = ['out']",
        "echo true >test.sh",
    );
    world.sh("git config user.name Lander; git config user.email lander@example.invalid");
    world.pull(1, "echo false >test.sh");
    world.pull(2, "echo words >docs");
    assert_eq!(world.json("queue 1 2 --land").exits(1).each("verdict"), json!(["fail", "pass"]));
    assert_eq!(world.sh_in("remote.git", "git show main:test.sh main:docs"), "true\nwords");
}

/// It prints the warm folder as it finds it. A tree with `spoil` then alters all that can be altered
/// there, and ends as that file says. The first tree without it builds.
const SPOILER: &str = r#"
show() { find out | sort | while read -r path; do
    if test -L $path; then echo $path $(readlink $path)
    elif test -d $path; then stat -c '%n %a' $path
    else echo $(stat -c '%n %a %y' $path) $(cat $path); fi
done; }
test ! -e out || show
if test -e spoil; then
    echo new >out/added; mkdir -p out/new/deep; rm -r out/deleted out/folder; rmdir out/empty
    cp -p out/disguised "$TMPDIR/was"; echo evil >out/disguised; touch -r "$TMPDIR/was" out/disguised
    echo more >>out/edited; touch out/touched; chmod 600 out/tool; ln -sfn edited out/link
    rm out/replaced; mkdir out/replaced; chmod 500 out/locked
    show >"$HOME/spoilt"; . ./spoil
elif test ! -e out; then
    mkdir -p out/folder out/empty out/locked; ln -s tool out/link
    for name in deleted disguised edited touched tool replaced folder/file locked/file; do
        echo good >out/$name
    done
    chmod 755 out/tool; touch -d 2020-02-02 out/touched; show >"$HOME/built"
fi"#;

fn is_put_back_after(ending: &str, spoil: impl Fn(&World)) {
    let world = World::with_guard(SPOILER, "warm = ['out']", "");
    world.pull(2, &format!("echo '{ending}' >spoil"));
    world.pull(3, "touch three");
    assert_eq!(verdict(&world, 1), "pass");
    spoil(&world);
    let (built, spoilt) = (world.told("built"), world.told("spoilt"));
    assert!(built.len() > 10 && spoilt.len() > 10 && built != spoilt, "{built:?}\n{spoilt:?}");
    let found = world.json("tree-health 3").exits(0).check_log(0);
    assert_eq!(found.lines().collect::<Vec<_>>(), built);
}

#[test]
fn what_a_failed_run_altered_is_put_back_without_a_cold_build() {
    is_put_back_after("exit 1", |world| assert_eq!(verdict(world, 2), "fail"));
}

#[test]
fn what_an_unmeasured_run_altered_is_put_back() {
    is_put_back_after("exit 125", |world| assert_eq!(verdict(world, 2), "unmeasured"));
}

#[test]
fn what_an_interrupted_or_killed_run_altered_is_put_back() {
    for (signal, code) in [(Signal::SIGINT, Some(130)), (Signal::SIGKILL, None)] {
        is_put_back_after("echo $$ >$HOME/check; exec sleep 60", |world| {
            let running = world.landgate("tree-health 2").spawn();
            assert!(world.process("check").is_alive());
            running.signal(signal);
            assert_eq!(running.wait().code, code);
        });
    }
}

#[test]
fn a_retry_does_not_see_what_the_failed_try_wrote() {
    let world = World::with_guard(
        r#"mkdir -p out; test -e bug || { touch out/built; exit; }
           echo $(ls out) >>"$HOME/tries"; test -e out/done || { touch out/done; exit 1; }"#,
        "warm = ['out']\nretries = 1",
        "",
    );
    world.pull(2, "touch bug");
    assert_eq!([verdict(&world, 1), verdict(&world, 2)], ["pass", "fail"]);
    assert_eq!(world.told("tries"), ["built", "built"]);
}

#[test]
fn checks_that_are_given_other_values_do_not_share_warm_files() {
    let world = World::with_guard(
        r#"mkdir -p out; test -e out/mode || echo "${MODE-none}" >out/mode
           echo x >>out/runs; echo $(cat out/mode out/runs)"#,
        "warm = ['out']",
        "",
    );
    let log = |number: u32, mode: Option<&str>| {
        world.pull(number, &format!("touch file{number}"));
        let flag = if mode.is_some() { "--pass-env MODE" } else { "" };
        let command = world.landgate(&format!("--json tree-health {number} {flag}"));
        command.env("MODE", mode.unwrap_or_default()).run().exits(0).check_log(0)
    };
    assert_eq!([log(1, Some("lax")), log(2, Some("lax"))], ["lax x\n", "lax x x\n"]);
    assert_eq!([log(3, Some("strict")), log(4, None)], ["strict x\n", "none x\n"]);
}

#[test]
fn a_command_does_not_share_warm_files_with_the_policys_check() {
    let world = World::with_guard("mkdir -p out; ls out; touch out/policy", "warm = ['out']", "");
    world.pull(2, "touch two");
    world.pull(3, "touch three");
    assert_eq!(world.json("tree-health 1 2").exits(0).check_log(1), "policy\n");
    let command = "tree-health 1 --warm out -- sh -c 'mkdir -p out; touch out/command; ls out'";
    assert_eq!(world.json(command).exits(0).check_log(0), "command\n");
    assert!(!world.json("tree-health 3").exits(0).check_log(0).contains("command"));
}

#[test]
fn what_a_check_writes_beside_its_checkout_is_gone_for_the_next() {
    for rest in ["", "warm = ['out']"] {
        let run = "mkdir -p ../build; touch ../build/$(ls -d one two 2>/dev/null); ls ../build";
        let world = World::with_guard(run, rest, "");
        world.pull(2, "touch two");
        let ran = world.json("tree-health 1 2").exits(0);
        assert_eq!([ran.check_log(0), ran.check_log(1)], ["one\n", "two\n"], "{rest}");
    }
}

#[test]
fn the_date_of_a_tracked_folder_goes_on_showing_that_a_file_was_removed() {
    // This is what make does with a target that depends on the folder `data`.
    let run = "test built.o -nt data || { sleep 0.05; test -e data/b; touch built.o; }";
    for rest in ["retries = 1", "toolchain = 'true'", ""] {
        let rest = format!("warm = ['*.o']\n{rest}");
        let world = World::with_guard(run, &rest, "mkdir data; touch data/a data/b");
        world.pull(2, "rm data/b");
        world.pull(3, "rm data/b; touch docs");
        world.pull(4, "touch docs");
        let verdicts = [1, 2, 3, 4].map(|number| verdict(&world, number));
        assert_eq!(verdicts, ["pass", "fail", "fail", "pass"], "{rest}");
    }
}

#[test]
fn hard_links_pipes_and_swapped_folders_are_put_back() {
    let world = World::with_guard(
        "test -e out || { mkdir -p out/a out/b; echo a >out/a/f; echo b >out/b/f
             touch -r out/a/f out/b/f; echo 1 >out/one; ln out/one out/two; mkfifo out/pipe; }
         test out/one -ef out/two; test -p out/pipe; cat out/a/f out/b/f out/two
         test -e bug || exit 0
         echo 2 >out/one; rm out/pipe; mv out/a out/c; mv out/b out/a; mv out/c out/b; exit 1",
        "warm = ['out']",
        "",
    );
    world.pull(2, "touch bug");
    world.pull(3, "touch three");
    assert_eq!([verdict(&world, 1), verdict(&world, 2)], ["pass", "fail"]);
    assert_eq!(world.json("tree-health 3").exits(0).check_log(0), "a\nb\n1\n");
}

#[test]
fn why_env_does_not_hand_one_trys_output_to_the_next() {
    let world = World::with_policy(
        "[suite.s]\nwarm = ['out']\nrun = 'test -e out || { test -z \"$FLIP\" && touch out; }'",
        "",
    );
    let ran = world.landgate("--json why-env").env("FLIP", "1").run().exits(1);
    assert_eq!(ran.report()["deciding"], json!(["FLIP"]));
}
