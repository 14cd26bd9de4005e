//! What a release handed to others: reports, reviews, comments, commits and branches.

use std::fs;

use landgate_test_forges::{Remark, TestForge};
use serde_json::json;

use super::interface::released_runs;
use super::{FIRST_CHANGE, RELEASES, Release, Scene, TODAY};

/// Saves the release's report of that run as `$ROOT/report`.
fn save_report(release: Release, scene: &Scene, arguments: &str) {
    let run = released_runs(release).into_iter().find(|run| run["arguments"] == arguments).unwrap();
    fs::write(scene.path("report"), run["report"].to_string()).unwrap();
}

#[test]
fn each_gates_report_is_current_until_the_base_moves() {
    for release in RELEASES {
        let scene = Scene::today();
        let gates = [
            ("order 1 3 4", 0),
            ("sequence 1 4", 1),
            ("tree-health 1 3", 0),
            ("landing-diff 1 --patch", 0),
            ("plan-suite 1 3", 0),
            ("plan-suite 2", 1),
        ];
        for verdict in ["current", "stale"] {
            for (arguments, code) in gates {
                save_report(release, &scene, arguments);
                let ran = scene.run("verify $ROOT/report").exits(if verdict == "stale" {
                    1
                } else {
                    code
                });
                assert_eq!(ran.report()["freshness"]["verdict"], verdict, "{arguments}");
            }
            scene.advance("true");
        }
    }
}

#[test]
fn a_report_votes_and_lands_without_a_check_being_run() {
    for release in RELEASES {
        let scene = Scene::today();
        save_report(release, &scene, "vote 1 --dry-run");
        scene.run("vote 1 $FORGE --report $ROOT/report").exits(0);
        assert_eq!(scene.run("votes 1 $FORGE").exits(0).each("votes")[0]["counted"], 1);

        save_report(release, &scene, "queue 1 2 3 4");
        let ran = scene.run("queue 1 2 3 4 $FORGE --land --report $ROOT/report").exits(1);
        let state = |id: &str| {
            let changes = ran.report()["changes"].take();
            changes.as_array().unwrap().iter().find(|it| it["id"] == id).unwrap()["state"].clone()
        };
        assert_eq!(["1", "2", "3", "4"].map(state), ["landed", "held", "landed", "held"]);
        assert!(scene.forge.comments(2)[0].contains("young::it"), "{:?}", scene.forge.comments(2));
        scene.run("verify $ROOT/report --landed").exits(0);
        assert_eq!(scene.told("runs"), [""; 0]);
        scene.run("plan-suite 2").exits(1);
        assert_ne!(scene.told("runs"), [""; 0]);
    }
}

#[test]
fn a_vote_counts_and_is_carried_over_a_rebase_and_a_veto_stands() {
    for release in RELEASES {
        for scene in Scene::on_each_forge(TODAY) {
            let kind = scene.forge.kind();
            let votes = || scene.run("votes 1 $FORGE").each("votes")[0].take();
            let counts = || ["counted", "current", "carried"].map(|key| votes()[key].take());
            assert_eq!(counts(), [0, 0, 0]);
            let approval = release.sample(&format!("{kind}-vote.md"));
            match kind {
                "github" => scene.forge.add_review(1, &scene.bot, Remark::Approval, &approval),
                _ => scene.forge.add_comment(1, &scene.bot, &approval),
            }
            assert_eq!(counts(), [1, 1, 0], "{kind}");
            scene.push(1, FIRST_CHANGE);
            assert_eq!(counts(), [1, 1, 1], "{kind}");

            // On GitHub a veto is the forge's own request for changes.
            if kind == "gitlab" {
                scene.forge.add_comment(1, &scene.bot, &release.sample("gitlab-veto.md"));
                assert_eq!(votes()["vetoes"], json!(["bot"]));
            }
        }
    }
}

#[test]
fn the_queues_comment_is_rewritten_and_not_doubled() {
    for release in RELEASES {
        for scene in Scene::on_each_forge(TODAY) {
            let held = release.sample(&format!("{}-held.md", scene.forge.kind()));
            scene.forge.add_comment(2, &scene.bot, &held);
            assert_eq!(scene.forge.comments(2), [held]);
            scene.push(2, "touch mended");
            scene.run("queue 2 $FORGE --land").exits(0);
            let comments = scene.forge.comments(2);
            assert!(comments.len() == 1 && comments[0].contains(&scene.main()), "{comments:?}");
        }
    }
}

#[test]
fn a_head_that_it_landed_by_any_method_does_not_land_again() {
    for release in RELEASES {
        for method in ["merge", "squash", "rebase"] {
            let scene = Scene::today();
            let queue = format!("queue 1 --method {method}");
            assert_eq!(scene.run(&queue).exits(0).each("state"), json!(["lands"]));
            release.import(&format!("{method}.txt"), &scene);
            let landed = scene.main();
            // Were it landed again, it would now be more than an empty change.
            let tip = scene.advance("git pull -q origin main; git rm -q one");
            let ran = scene.run(&format!("{queue} --land")).exits(0);
            assert_eq!(
                json!([ran.each("state"), ran.each("commit"), scene.main()]),
                json!([["landed-earlier"], [landed], tip]),
                "{method}"
            );
        }
    }
}

#[test]
fn its_branch_for_the_ci_is_swept_once_it_has_expired() {
    let expiry = regex::Regex::new(r"\d{10}").unwrap();
    for release in RELEASES {
        let scene = Scene::today();
        release.import("ci-branch.txt", &scene);
        let (commit, name) = scene.candidate_branches().remove(0);
        let [past, ahead] = ["1000000000", "9000000000"].map(|time| expiry.replace(&name, time));
        scene.sh_in(
        "remote.git",
        &format!("git update-ref -d {name}; git update-ref {past} {commit}; git update-ref {ahead} {commit}"),
    );
        assert_eq!(scene.candidate_branches().len(), 2);
        scene.advance(r#"printf '[guard.fleet]\nci = ["build"]\ntimeout = "1ms"' >landgate.toml"#);
        scene.run("tree-health 1 $FORGE").gives_no_verdict("did not appear");
        assert_eq!(scene.candidate_branches(), [(commit, ahead.into_owned())]);
    }
}
