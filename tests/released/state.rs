//! The records in a state folder.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::interface::assert_says_all_of;
use super::{LATEST, PINNED_GIT, RELEASES, Scene};
use crate::support::World;

/// The one file below `folder` whose name ends so.
#[track_caller]
pub fn only(scene: &Scene, folder: &Path, ending: &str) -> PathBuf {
    let mut files = scene.everything_under(folder.to_str().unwrap());
    files.retain(|file| file.to_str().unwrap().ends_with(ending));
    assert_eq!(files.len(), 1, "{ending}: {files:?}");
    files.remove(0)
}

pub fn content(record: &Path) -> Value {
    serde_json::from_slice::<Value>(&fs::read(record).unwrap()).unwrap()["content"].take()
}

/// A verdict's key holds `PATH` and `HOME`. Here the policy sets them, so the keys of a release are the
/// same on every machine of one platform.
pub fn world_with_portable_keys() -> World {
    World::with_guard("true", "[env]\nset = { PATH = '/usr/bin:/bin', HOME = '/' }", "")
}

#[test]
fn a_verdict_is_never_reused() {
    let world = world_with_portable_keys();
    let run = || world.json("tree-health 1").exits(0);
    run();
    assert_eq!(run().check(0, "cached"), true);
    for release in RELEASES {
        release.restore("verdicts", &world);
        release.restore("precedents", &world);
        let ran = run();
        assert_eq!(ran.check(0, "cached"), false, "{release:?}");
        assert_eq!(ran.report()["notes"], json!([]));
    }
}

#[test]
fn a_forecast_is_merged_again() {
    let scene = Scene::today();
    scene.intercept("version", PINNED_GIT);
    let order = || {
        let ran = scene.run("order 1 3 4 --verbose").exits(0);
        let has_merged = ["s merging (", "s merging files"].map(|stage| ran.stderr.contains(stage));
        (ran.report(), has_merged)
    };
    let (report, _) = order();
    assert_eq!(order(), (report.clone(), [false; 2]));
    for release in RELEASES {
        release.restore("forecast", &scene);
        assert_eq!(order(), (report.clone(), [true; 2]), "{release:?}");
    }
}

#[test]
fn an_attempt_is_listed_whole() {
    let scene = Scene::today();
    scene.run("order 1").exits(0);
    for release in RELEASES {
        release.restore("logs", &scene);
        let [attempt] = &scene.attempts()[..] else { panic!("one attempt was stored") };
        let sample = only(&scene, Path::new(&release.path("state/logs")), "attempt.json");
        assert_says_all_of(&content(&sample), attempt, &[], "attempt");
        assert!(sample.parent().unwrap().ends_with(attempt["id"].as_str().unwrap()));
        assert_eq!(json!([attempt["state"], attempt["outcome"]]), json!(["finished", "finding"]));
    }
}

#[test]
fn flakiness_is_listed_whole() {
    let scene = Scene::today();
    scene.run("order 1").exits(0);
    LATEST.restore("flakiness", &scene);
    let listed: Value = serde_json::from_str(&LATEST.sample("flaky.json")).unwrap();
    assert_eq!(listed[0]["tests"][0]["id"], "young::it");
    assert_says_all_of(&listed, &scene.run("status").exits(0).report()["flaky"], &[], "flaky");
}
