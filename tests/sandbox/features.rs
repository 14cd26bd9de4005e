//! What a check can ask for works in the sandbox too.

use serde_json::json;

use super::{User, sandboxed};

#[test]
#[ignore = "needs bubblewrap"]
fn checks_with_a_service_on_one_port_run_side_by_side() {
    let ask = "git ls-remote git://127.0.0.1:9418/";
    let rest = format!(
        "setup = 'git init -q --bare ~/served; git push -q ~/served HEAD:refs/heads/served'
         service = 'exec git daemon --listen=127.0.0.1 --export-all --base-path=$HOME/served'
         ready = '{ask}'
         [sandbox]\nwrite = ['~/meeting']"
    );
    // Each waits for the other, so both servers are up at once.
    let run = format!(
        "mktemp -p ~/meeting; until [ $(ls ~/meeting | wc -l) = 2 ]; do sleep 0.02; done
         {ask} | grep $(git rev-parse HEAD)"
    );
    for user in User::all() {
        let world = sandboxed(&run, &rest, "mkdir ~/meeting");
        world.pull(2, "echo 2 >two");
        let ran = user.json(&world, "tree-health 1 2 --jobs 2").run().exits(0);
        assert_eq!(ran.each("verdict"), json!(["pass", "pass"]));
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn history_submodules_and_junit_are_there() {
    let run = r#"git log --format=%s $LANDGATE_BASE..HEAD^2; git describe --tags $LANDGATE_BASE
        git -C lib show HEAD:name; git status --porcelain; touch $TMPDIR/a /tmp/b ~/c
        echo '<testsuite><testcase name="t"><failure/></testcase></testsuite>' >junit.xml"#;
    let script = "(git init -q ../lib; cd ../lib; echo library >name; save)
        git -c protocol.file.allow=always submodule -q add ../lib lib";
    for user in User::all() {
        let world = sandboxed(run, "history = true\njunit = 'junit.xml'", script);
        world.author("git tag v1 main; git push -q origin v1");
        let ran = user.json(&world, "tree-health 1").run();
        assert_eq!(ran.check_log(0), "change 1\nv1\nlibrary\n", "{user:?}");
        assert_eq!(ran.check(0, "verdict"), "fail");
        assert_eq!(ran.check(0, "tests")["total"], 1);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn limits_and_endings_are_read_as_they_are_outside() {
    for user in User::all() {
        for (run, rest, cause) in [
            ("sleep 600", "timeout = '300ms'", "timed out"),
            ("head -c 200M /dev/zero | tail | sleep 600", "memory = '50MiB'", "memory"),
            ("kill -KILL $$", "", "KILL"),
            ("no-such-program", "", "127"),
            ("true", "setup = 'exit 1'", "`setup`"),
            ("true", "service = 'exit 3'\nready = 'false'", "exited 3"),
        ] {
            let world = sandboxed(run, rest, "");
            user.json(&world, "tree-health 1").run().gives_no_verdict(cause);
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_verdict_is_reused_only_under_the_same_sandbox() {
    let world = sandboxed("true", "", "");
    world.sh("cp landgate.toml ../net.toml; echo 'network = true' >>../net.toml");
    let cached = |flags| world.json(&format!("tree-health 1 {flags}")).exits(0).check(0, "cached");
    assert_eq!([cached(""), cached("--config ../net.toml"), cached("")], [false, false, true]);
    assert_eq!(world.json("tree-health 1").check(0, "sandboxed"), true);
}

#[test]
#[ignore = "needs bubblewrap"]
fn why_env_tries_variables_in_the_sandbox() {
    let world = sandboxed("true", "", "echo >~/outside");
    let call = world.landgate("--json why-env -- sh -c 'test ! -e ~/outside && test -z \"$FLIP\"'");
    assert_eq!(call.env("FLIP", "1").run().exits(1).report()["deciding"], json!(["FLIP"]));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_partial_clone_gives_what_it_has() {
    for filter in ["blob:none", "tree:0"] {
        let files = "mkdir src; echo old >src/a; save; echo new >src/a";
        let world = super::sandboxed(
            "git show HEAD:src/a; git rev-list --count main",
            "history = true",
            files,
        );
        world.sh_in(
            ".",
            &format!(
                "git -C remote.git config uploadpack.allowFilter true; rm -rf clone
                 git clone -q --filter={filter} file://$ROOT/remote.git clone"
            ),
        );
        assert_eq!(world.json("tree-health 1").exits(0).check_log(0), "new\n2\n", "{filter}");
    }
}
