//! `--land`: only a tested tree lands, and nothing lands twice.

use serde_json::{Value, json};

use super::{during_the_suite, landed_files, project, remote, suite_runs, world};
use crate::support::World;

fn two_changes() -> World {
    let world = world();
    world.pull(1, "touch one; GIT_AUTHOR_NAME=Ada save first; echo 1 >one");
    world.pull(2, "touch two");
    world.advance("touch newer");
    world
}

/// Puts `script` around git's push. In it, `push` is the real one.
fn around_the_push(world: &World, script: &str) {
    world.install(
        "git",
        &format!("PATH=${{PATH#*:}}; arguments=(\"$@\"); push() {{ git \"${{arguments[@]}}\"; }}
                  if [ \"$1\" = push ] && mkdir $ROOT/pushed 2>/dev/null; then {script}; else exec git \"$@\"; fi"),
    );
}

#[test]
fn each_method_lands_the_tested_tree_with_its_authors_kept() {
    for (method, log) in [
        ("merge", "Merge pull request #2, Lander, Lander\nMerge pull request #1, Lander, Lander"),
        ("squash", "change 2 (#2), Tester, Lander\nfirst (#1), Ada, Lander"),
        ("rebase", "change 2, Tester, Lander\nchange 1, Tester, Lander\nfirst, Ada, Lander"),
    ] {
        let world = two_changes();
        let (base, before) = (remote(&world, "rev-parse main"), world.fingerprint("clone"));
        let report = world.json(&format!("queue 1 2 --land --method {method}")).exits(0).report();
        assert_eq!(report["landed"], remote(&world, "rev-parse main"));
        assert_eq!(report["tree"], remote(&world, "rev-parse main^{tree}"));
        assert_eq!(
            remote(&world, &format!("log --first-parent --format='%s, %an, %cn' {base}..main")),
            log
        );
        assert_eq!(world.fingerprint("clone"), before);
        let is_ref = |path: &&std::path::PathBuf| {
            path.is_file() && path.to_string_lossy().contains("scratch.git/refs")
        };
        assert_eq!(world.everything_under("state").iter().find(is_ref), None);

        let again = world.json(&format!("queue 1 2 --land --method {method}")).exits(0);
        assert_eq!(
            (again.each("state"), again.report().get("landed")),
            (json!(["landed-earlier", "landed-earlier"]), Some(&Value::Null))
        );
        assert_eq!(again.each("commit")[1], remote(&world, "rev-parse main"));
    }
}

#[test]
fn commits_are_signed_as_the_lander_signs_and_need_an_identity() {
    let world = World::new(&project(""));
    world.pull(1, "touch one");
    world.json("queue 1 --land").refuses("no identity");
    assert_eq!(suite_runs(&world), 0);

    super::give_identity(&world);
    world.install("signer", "cat >/dev/null; echo -e '\\n[GNUPG:] SIG_CREATED ' >&2; echo -e '-----BEGIN PGP SIGNATURE-----\\nsigned\\n-----END PGP SIGNATURE-----'");
    world.sh("git config commit.gpgSign true; git config gpg.program signer");
    world.json("queue 1 --land").exits(0);
    assert!(remote(&world, "cat-file commit main").contains("gpgsig -----BEGIN"));
}

#[test]
fn when_the_base_moves_during_the_suite_the_new_tree_is_tested() {
    let world = world();
    world.pull(1, "touch left");
    world.pull(2, "touch two");
    during_the_suite(
        &world,
        "git checkout -q main; touch right; git add -A; git commit -qm right; git push -q origin main",
    );
    let ran = world.json("queue 1 2 --land").exits(1);
    assert!(ran.stderr.contains("the base has moved; planning again"), "{}", ran.stderr);
    assert_eq!(landed_files(&world), "right two");
}

#[test]
fn when_the_base_moves_at_the_last_moment_the_lease_stops_the_push() {
    let world = world();
    world.pull(1, "touch left");
    world
        .author("git checkout -q main; touch right; save; git push -q origin HEAD:refs/heads/next");
    around_the_push(&world, "git --git-dir=$ROOT/remote.git update-ref refs/heads/main next; push");
    assert_eq!(world.json("queue 1 --land").exits(1).each("verdict"), json!(["fail"]));
    assert_eq!(landed_files(&world), "right");
}

#[test]
fn a_head_that_moves_during_the_suite_does_not_land_untested() {
    let world = world();
    world.pull(1, "touch one");
    during_the_suite(
        &world,
        "touch bad; git add -A; git commit -qm bad; git push -q origin HEAD:refs/pull/1/head",
    );
    assert!(world.json("queue 1 --land").exits(1).stderr.contains("the head of #1 has moved"));
    assert_eq!(landed_files(&world), "");
}

#[test]
fn a_base_that_will_not_hold_still_ends_the_run() {
    let world = world();
    world.pull(1, "touch one");
    during_the_suite(
        &world,
        "git checkout -q main; echo x >>busy; git add -A; git commit -qm busy; git push -q origin main; cp ../doing ../during",
    );
    world.json("queue 1 --land").refuses("nothing has landed");
    assert_eq!((landed_files(&world).as_str(), suite_runs(&world)), ("busy", 3));
}

#[test]
fn after_a_kill_just_after_the_push_nothing_lands_twice() {
    for method in ["merge", "squash", "rebase"] {
        let world = two_changes();
        around_the_push(&world, "push; kill -KILL $PPID");
        let arguments = format!("queue 1 2 --land --method {method}");
        assert_eq!(world.json(&arguments).code, None);
        assert_eq!(landed_files(&world), "newer one two");
        // Were it landed again, it would now be more than an empty change.
        let tip = world.author("git checkout -q main; git pull -q origin main; git rm -q two; save; git push -q origin main; git rev-parse HEAD");
        assert_eq!(
            world.json(&arguments).exits(0).each("state"),
            json!(["landed-earlier", "landed-earlier"])
        );
        assert_eq!(remote(&world, "rev-parse main"), tip);
    }
}

#[test]
fn a_push_whose_answer_is_lost_is_seen_to_have_landed() {
    let world = two_changes();
    around_the_push(
        &world,
        "push >/dev/null; echo 'fatal: the remote end hung up unexpectedly' >&2; exit 128",
    );
    assert_eq!(
        world.json("queue 1 --land").exits(0).report()["landed"],
        remote(&world, "rev-parse main")
    );
    assert!(world.path("pushed").exists(), "no answer was lost");
}

#[test]
fn a_push_that_went_elsewhere_is_no_landing() {
    let world = two_changes();
    world.sh("git clone -q --bare ../remote.git ../other.git; git config remote.origin.pushurl $ROOT/other.git");
    assert_eq!(
        world.json("queue 1 --land").refuses("does not hold it").report()["landed"],
        Value::Null
    );
}

#[test]
fn two_queues_at_once_never_land_an_untested_tree() {
    let world = world();
    world.pull(1, "touch left");
    world.pull(2, "touch right");
    let runs = [1, 2].map(|number| world.landgate(&format!("queue {number} --land")).spawn());
    let mut codes = runs.map(|run| run.wait().code);
    codes.sort();
    assert_eq!(codes, [Some(0), Some(1)]);
    assert!(["left", "right"].contains(&landed_files(&world).as_str()));
}

#[test]
fn a_protected_branchs_refusal_comes_with_its_remedy() {
    let world = two_changes();
    world.sh_in("remote.git", "mkdir hooks; echo -e '#!/bin/sh\\necho main is protected; exit 1' >hooks/pre-receive; chmod +x hooks/*");
    let ran = world.json("queue 1 --land").refuses("main is protected");
    assert!(ran.stderr.contains("let this account push"));
    assert_eq!(landed_files(&world), "newer");
}

#[test]
fn what_cannot_be_landed_safely_is_refused_before_any_check() {
    let world = two_changes();
    world.sh("git checkout -qb topic; touch mine; save");
    world.json("queue --land").refuses("anybody's work");
    for flag in ["--config landgate.toml", "--pass-env EXTRA", "-- true"] {
        world.json(&format!("queue 1 --land {flag}")).refuses("only the base's landgate.toml");
    }
    world.json("queue 1 --land --base HEAD~1").refuses("is no branch");
    world.json("queue topic --land --offline").refuses("--offline");
    world.advance("printf '[votes]\\nmin = 1\\n' >>landgate.toml");
    world.json("queue 1 --land").refuses("needs a forge");
    assert_eq!(suite_runs(&world), 0);
}
