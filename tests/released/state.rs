//! The records in a state folder.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::interface::assert_says_all_of;
use super::{PINNED_GIT, SAMPLES, Scene};

/// The one file below `folder` whose name ends so.
#[track_caller]
pub fn only(scene: &Scene, folder: &Path, ending: &str) -> PathBuf {
    let mut files = scene.everything_under(folder.to_str().unwrap());
    files.retain(|file| file.to_str().unwrap().ends_with(ending));
    assert_eq!(files.len(), 1, "{ending}: {files:?}");
    files.remove(0)
}

fn released(folder: &str) -> PathBuf {
    Path::new(SAMPLES).join("state").join(folder)
}

fn content(record: &Path) -> Value {
    serde_json::from_slice::<Value>(&fs::read(record).unwrap()).unwrap()["content"].take()
}

/// The record of the verdict that failed.
pub fn failing_verdict(scene: &Scene) -> PathBuf {
    let mut records = scene.kept_in("verdicts");
    records.retain(|file| file.extension().is_some_and(|kind| kind == "json"));
    records.into_iter().find(|file| content(file)["passed"] == false).unwrap()
}

fn copy_into_the_state(scene: &Scene, folder: &str) {
    let (from, to) = (released(folder), scene.state());
    scene.sh(&format!("rm -rf '{0}/{folder}'; cp -R '{1}' '{0}'", to.display(), from.display()));
}

#[test]
fn an_attempt_is_listed_whole() {
    let scene = Scene::today();
    scene.run("order 1").exits(0);
    copy_into_the_state(&scene, "logs");
    let [attempt] = &scene.attempts()[..] else { panic!("one attempt was stored") };
    let sample = only(&scene, &released("logs"), "attempt.json");
    assert_says_all_of(&content(&sample), attempt, &[], "attempt");
    assert!(sample.parent().unwrap().ends_with(attempt["id"].as_str().unwrap()));
    assert_eq!(json!([attempt["state"], attempt["outcome"]]), json!(["finished", "finding"]));
}

#[test]
fn its_caches_are_passed_over() {
    let scene = Scene::today();
    scene.intercept("version", PINNED_GIT);
    let order = || {
        let ran = scene.run("order 1 3 4 --verbose").exits(0);
        let has_merged = ["s merging (", "s merging files"].map(|stage| ran.stderr.contains(stage));
        (ran.report(), has_merged)
    };
    let (report, _) = order();
    assert_eq!(order(), (report.clone(), [false; 2]));
    for folder in ["forecast", "precedents", "verdicts"] {
        copy_into_the_state(&scene, folder);
    }
    assert_eq!(order(), (report, [true; 2]));
    let ran = scene.run("plan-suite 2").exits(1);
    assert_eq!([ran.check(0, "cached"), ran.report()["notes"].take()], [json!(false), json!([])]);
}
