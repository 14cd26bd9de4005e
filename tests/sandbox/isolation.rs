//! What a check cannot reach. Each attempt is also made without the sandbox, where it succeeds.

use std::net::TcpListener;

use super::{User, processes_with, sandboxed};
use crate::support::{World, wait_until};

/// Makes a guard that prints the name of each of `attempts` that succeeds.
fn attempting(attempts: &[(&str, &str)], rest: &str) -> World {
    let line = |(name, command): &(&str, &str)| {
        format!("if ({command}) >/dev/null 2>&1; then echo {name}; fi\n")
    };
    let lines: String = attempts.iter().map(line).collect();
    World::with_guard(&format!("ROOT=${{HOME%/*}}\n{lines}"), rest, "")
}

fn names(attempts: &[(&str, &str)]) -> String {
    attempts.iter().map(|(name, _)| format!("{name}\n")).collect()
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_callers_files_and_token_are_not_there() {
    // Without the sandbox, the parent of the check's shell is landgate.
    let attempts = [
        ("home", "grep private ~/notes"),
        ("git-config", "git config --global user.name"),
        ("work-tree", "grep private $ROOT/clone/draft"),
        ("other-work-tree", "cat $ROOT/second/landgate.toml"),
        ("repository-config", "cat $ROOT/clone/.git/config"),
        ("attempts", "ls $ROOT/state/*/logs/*/attempt.json"),
        ("token", "grep -a GH_TOKEN=the-tests-own /proc/$PPID/environ"),
        ("process", "grep -a 'tree-healt[h]' /proc/$PPID/cmdline"),
    ];
    for user in User::all() {
        let world = attempting(&attempts, "");
        world.sh("echo private | tee ~/notes >draft; git config -f ~/.gitconfig user.name Me
                  git worktree add -q ../second");
        let run = |flag| {
            let call = user.json(&world, &format!("tree-health 1 {flag}"));
            call.env("GH_TOKEN", "the-tests-own").run().exits(0)
        };
        assert_eq!(run("").check_log(0), names(&attempts), "{user:?}");
        let ran = run("--sandbox");
        assert_eq!(ran.check_log(0), "", "{user:?}");
        assert_eq!(
            (ran.check(0, "sandboxed"), ran.check(0, "cached")),
            (true.into(), false.into())
        );
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn nothing_of_the_callers_can_be_written() {
    // A path that only the sandbox has could be written, so the host's side is what counts.
    let run = r#"ROOT=${HOME%/*}
        for place in $HOME $ROOT/clone $ROOT/clone/.git $ROOT/clone/.git/objects $ROOT/bin \
            $(cat places); do touch $place/planted 2>/dev/null || :; done"#;
    for user in User::all() {
        let world =
            World::with_guard(run, "[guard.other]\nrun = 'true'\nwarm = ['out']", ": >places");
        user.json(&world, "tree-health 1 --sandbox").run().exits(0);
        world.sh_in(".", "chown -R $(id -u) .");
        world.pull(2, "ls -d $ROOT/state/*/{verdicts/*,slots/*,scratch.git/objects} >places");
        let planted = || {
            let paths =
                world.everything_under(".").into_iter().filter(|it| it.ends_with("planted"));
            paths.map(|it| it.display().to_string()).collect::<Vec<_>>().join("\n")
        };

        user.json(&world, "tree-health 2 --sandbox").run().exits(0);
        // Its own slot has its private home and its private `/tmp`, which stands in for the rest.
        let is_own = |path: &&str| {
            path.contains("/slots/") && (path.contains("/home/") || path.contains("tmp/"))
        };
        assert_eq!(planted().lines().find(|it| !is_own(it)), None, "{user:?}");

        user.json(&world, "tree-health 2").run().exits(0);
        for place in
            ["home/planted", "clone/planted", ".git/planted", "objects/planted", "verdicts/"]
        {
            assert!(planted().contains(place), "{place}: {}", planted());
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_hosts_loopback_is_reached_only_with_the_network() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect =
        format!("bash -c ': </dev/tcp/127.0.0.1/{}'", server.local_addr().unwrap().port());
    for user in User::all() {
        for (table, log) in
            [("", "port\n"), ("[sandbox]", ""), ("[sandbox]\nnetwork = true", "port\n")]
        {
            let world = attempting(&[("port", &connect)], table);
            let ran = user.json(&world, "tree-health 1").run().exits(0);
            assert_eq!(ran.check_log(0), log, "{user:?} {table}");
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_a_setup_of_the_bases_has_the_network() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect =
        format!("bash -c ': </dev/tcp/127.0.0.1/{}'", server.local_addr().unwrap().port());
    let world = sandboxed(&format!("! {connect}"), &format!("setup = \"{connect}\""), "");
    world.json("queue 1").exits(0);

    world.pull(2, "sed -i 's/^setup = \"/&true; /' landgate.toml");
    let ran = world.json("queue 2");
    assert_eq!(ran.report()["plan"], serde_json::json!([]), "{}", ran.stdout);
    assert!(ran.stdout.contains("`setup`"), "{}", ran.stdout);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_daemon_that_hides_ends_with_the_check() {
    for user in User::all() {
        let seconds = format!("600.{}", fastrand::u32(..));
        let run = format!(
            "setsid env -i sleep {seconds} >/dev/null 2>&1 &
            until [ -e ~/gate/open ]; do sleep 0.02; done"
        );
        let world = sandboxed(&run, "[sandbox]\nread = ['~/gate']", "mkdir ~/gate");
        let running = user.json(&world, "tree-health 1").spawn();
        wait_until("the daemon runs", || processes_with(&seconds) == 1);
        world.sh_in(".", "touch ~/gate/open");
        running.wait().exits(0);
        assert_eq!(processes_with(&seconds), 0);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_check_ends_when_landgate_is_killed() {
    let seconds = format!("600.{}", fastrand::u32(..));
    let world = sandboxed(&format!("sleep {seconds}"), "", "");
    let mut running = world.landgate("tree-health 1").spawn();
    wait_until("the check runs", || processes_with(&seconds) == 1);
    running.child.kill().unwrap();
    running.wait();
    wait_until("the check is gone", || processes_with(&seconds) == 0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_link_in_place_of_a_junit_file_is_not_followed() {
    let report = r#"<testsuite><testcase name="private"/></testsuite>"#;
    for link in ["mkdir out; ln -s $ROOT/outside/junit.xml out", "ln -s $ROOT/outside out"] {
        let script = format!("mkdir ../outside; echo '{report}' >../outside/junit.xml");
        let world = sandboxed(link, "junit = 'out/junit.xml'", &script);
        let before = world.fingerprint("outside");
        world.json("tree-health 1").gives_no_verdict("exited 0, but");
        assert_eq!(world.fingerprint("outside"), before);
    }
    let world = sandboxed(&format!("echo '{report}' >junit.xml"), "junit = 'junit.xml'", "");
    assert_eq!(world.json("tree-health 1").exits(0).check(0, "tests")["total"], 1);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_link_in_place_of_a_warm_folder_or_a_cache_is_not_followed() {
    let run = "for it in out ~/.cache ~/.cargo; do cat $it/key 2>/dev/null || :
        rm -rf $it; ln -s $ROOT/outside $it; done";
    let script =
        "mkdir -p ../outside/registry; echo top-secret-text | tee ../outside/{,registry/}key";
    let world = sandboxed(run, "warm = ['out']", script);
    let before = world.fingerprint("outside");
    for number in 2..5 {
        world.advance(&format!("echo >landed{number}"));
        world.pull(number, &format!("echo >change{number}"));
        assert_eq!(world.json(&format!("tree-health {number}")).exits(0).check_log(0), "");
    }
    assert_eq!(world.fingerprint("outside"), before);
    let copies = world.everything_under("state").into_iter().filter(|it| it.ends_with("key"));
    assert_eq!(copies.count(), 0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn toolchains_in_the_home_are_readable_without_their_credentials() {
    let attempts = [
        ("rustup", "cat ~/.rustup/settings.toml"),
        ("cargo", "a-cargo-tool"),
        ("pyenv", "cat ~/.pyenv/version"),
        ("venv", "cat ~/work/env/lib/module.py"),
        ("cargo-token", "grep private ~/.cargo/credentials.toml"),
        ("npm-token", "grep private ~/.nvm/.npmrc"),
        ("other-version", "grep private ~/.nvm/versions/node/v1/etc/npmrc"),
        ("pip-token", "grep private ~/work/env/pip.conf"),
        ("beside", "cat ~/work/notes"),
        ("altered", "touch ~/.rustup/planted"),
    ];
    let world = attempting(&attempts, "");
    world.sh_in(
        "home",
        "mkdir -p .rustup .cargo/bin .pyenv .nvm/versions/node/v1/etc work/env/{bin,lib}
         echo private | tee .rustup/settings.toml .cargo/credentials.toml .pyenv/version .nvm/{.npmrc,versions/node/v1/etc/npmrc} \
             work/notes work/env/{pyvenv.cfg,pip.conf,lib/module.py}
         cp /bin/true .cargo/bin/a-cargo-tool",
    );
    let path = format!(
        "{0}/.cargo/bin:{0}/work/env/bin:{1}",
        world.path("home").display(),
        std::env::var("PATH").unwrap()
    );
    let run =
        |flag| world.landgate(&format!("--json tree-health 1 {flag}")).env("PATH", &path).run();
    assert_eq!(run("--sandbox").exits(0).check_log(0), names(&attempts[..4]));
    assert_eq!(run("").exits(0).check_log(0), names(&attempts));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_change_cannot_turn_the_sandbox_off_or_open_it() {
    let world = sandboxed("test ! -e ~/private/key", "", "mkdir ~/private; echo >~/private/key");
    world.pull(2, "sed -i '/sandbox/d; s/set -e/set -e; true/' landgate.toml");
    world.pull(3, "sed -i 's/set -e/set -e; true/' landgate.toml; echo \"read = ['~/private']\" >>landgate.toml");
    for change in ["2", "3"] {
        let ran = world.json(&format!("queue {change}")).exits(0);
        let checks = ran.report()["changes"][0]["checks"].take();
        assert!(checks.as_array().unwrap().iter().all(|it| it["sandboxed"] == true), "{checks}");
    }
    world.sh("sed '/sandbox/d' landgate.toml >../open.toml");
    world.json("tree-health 1 --config ../open.toml").exits(1);
    world.landgate("queue 1 --land --config ../open.toml").run().refuses("--config");
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_the_objects_of_the_tree_and_its_history_can_be_read() {
    let dump = "git cat-file --batch-all-objects --batch | grep -a '^marked' | sort; git fsck --no-dangling";
    for (rest, seen) in [
        ("", "marked base\nmarked change\n"),
        ("history = true", "marked base\nmarked change\nmarked old\n"),
    ] {
        let world =
            World::with_guard(dump, rest, "echo marked old >file; save; echo marked base >file");
        world.pull(2, "echo marked change >two");
        world.pull(3, "echo marked other >three");
        world.sh("git switch -qc private; echo marked branch >b; save; git switch -q main
                  echo marked stash >s; git stash -qu; echo marked notes >notes.txt");
        world.json("tree-health . 3 --sandbox").exits(0);
        world.json("tree-health 1 --base private --sandbox").exits(0);
        let outside = world.json("tree-health 2").exits(0).check_log(0);
        for private in ["branch", "stash", "notes", "other"] {
            assert!(outside.contains(&format!("marked {private}")), "{outside}");
        }
        assert_eq!(world.json("tree-health 2 --sandbox").exits(0).check_log(0), seen);
        world.advance("touch later");
        assert_eq!(world.json("tree-health 2 --sandbox").exits(0).check_log(0), seen);
    }
}
