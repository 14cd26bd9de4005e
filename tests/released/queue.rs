//! What the latest release's queue left for its next run: holds, a pause and a half-landed batch.

use std::path::Path;

use landgate_test_forges::TestForge;
use serde_json::{Value, json};

use super::interface::assert_says_all_of;
use super::state::{content, only};
use super::{LATEST, Scene, TODAY};

const LAND: &str = "queue $FORGE --land";

/// The queue keeps pull request 2 out for all that `hold` says, and runs no check.
#[track_caller]
fn assert_holds(scene: &Scene, hold: &Value) {
    let change = scene.run(LAND).report()["changes"][1].take();
    assert_eq!(json!([change["id"], change["state"]]), json!(["2", "held"]));
    for key in ["head", "tree", "with", "checks"] {
        assert_says_all_of(&hold[key], &change[key], &["cached", "log"], key);
    }
    assert_eq!(scene.told("runs"), [""; 0]);
}

#[test]
fn a_hold_in_the_state_folder_holds_until_it_is_lifted() {
    let scene = Scene::today();
    scene.offer(&[2], "");
    scene.run("order 1").exits(0);
    LATEST.restore("held", &scene);
    let hold = content(&only(&scene, Path::new(&LATEST.path("state/held")), "hold.json"));
    assert_holds(&scene, &hold);
    let log = scene.run(LAND).report()["changes"][1]["checks"][1]["log"].take();
    assert_eq!(std::fs::read(log.as_str().unwrap()).unwrap().len(), 7);
    scene.run(&format!("{LAND} --retry 2"));
    assert_ne!(scene.told("runs"), [""; 0]);
}

#[test]
fn a_hold_in_a_comment_holds_until_a_comment_lifts_it() {
    for scene in Scene::on_each_forge(TODAY) {
        scene.offer(&[2], "");
        let comment = LATEST.sample(&format!("{}-hold.md", scene.forge.kind()));
        scene.forge.add_comment(2, &scene.bot, &comment);
        let line = comment.lines().nth(1).unwrap().strip_prefix("<!-- landgate-hold 1 ").unwrap();
        assert_holds(&scene, &serde_json::from_str(line.strip_suffix(" -->").unwrap()).unwrap());
        assert_eq!(scene.forge.comments(2).len(), 1);

        scene.forge.add_comment(2, &scene.author, "/landgate retry");
        scene.run(LAND);
        assert_ne!(scene.told("runs"), [""; 0]);
    }
}

#[test]
fn a_hold_in_a_comment_holds_on_a_base_that_is_not_the_default_branch() {
    for scene in Scene::on_each_forge(TODAY) {
        scene.offer(&[2], "");
        scene.sh_in("remote.git", "git branch trunk main; git symbolic-ref HEAD refs/heads/trunk");
        let comment = LATEST.sample(&format!("{}-hold.md", scene.forge.kind()));
        scene.forge.add_comment(2, &scene.bot, &comment);
        let ran = scene.run(&format!("{LAND} --base origin/main"));
        assert_eq!(ran.each("state")[1], "held");
        assert_eq!(scene.told("runs"), [""; 0]);
        assert_eq!(scene.forge.comments(2).len(), 1);
    }
}

#[test]
fn a_pause_lasts_with_its_reason_until_the_queue_is_resumed() {
    let scene = Scene::today();
    scene.offer(&[1], "");
    LATEST.import("pause.txt", &scene);
    let base = scene.main();
    let reason = scene.run(LAND).each("reason")[0].to_string();
    assert!(reason.contains("release 2.1") && scene.main() == base, "{reason}");
    scene.run("queue --resume").exits(0);
    assert_eq!(scene.run(LAND).exits(0).each("state")[0], "landed");
}

#[test]
fn a_batch_that_is_half_landed_is_noticed_and_finished() {
    let scene = Scene::today();
    scene.offer(&[3], "land = \"forge\"");
    LATEST.import("half-a-batch.txt", &scene);
    let half = scene.main();
    let tested = "git log -1 --format='%(trailers:key=Landgate-Batch,valueonly)' main";
    let tested = scene.sh_in("remote.git", tested);

    let notes = scene.run(&format!("{LAND} --method squash")).exits(0).report()["notes"].take();
    assert!(notes.to_string().contains(&format!("half landed at {}", &half[..7])), "{notes}");
    assert_eq!(scene.sh_in("remote.git", "git rev-parse main^{tree}"), tested);
}
