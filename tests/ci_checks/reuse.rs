//! `paths` and `reuse_head`, by which the CI is not asked about the same files twice.

use landgate_test_forges::{Fake, NewPull, TestForge};
use serde_json::json;

use super::{hosted, policy, run};

#[test]
fn the_queue_asks_only_about_a_change_that_touches_the_paths() {
    let script = format!("mkdir api; touch api/0; {}", policy("suite", "paths = ['api']"));
    let hosted =
        hosted(Fake::github(), &script, &["touch README", "touch api/1 bad", "touch api/2"]);
    let (ran, builds) = run(&hosted, "queue --land 1");
    assert_eq!((ran.exits(0).each("state"), builds.len()), (json!(["landed"]), 0));
    let (ran, builds) = run(&hosted, "queue --land 2 3");
    assert_eq!(ran.exits(1).each("state"), json!(["held", "landed"]));
    assert!(builds[0].has("README"), "the CI gets every file");

    // The CI's own definition is among the inputs of every check on it.
    hosted.open(NewPull::default(), "touch Jenkinsfile");
    let (ran, _) = run(&hosted, "queue --land 4");
    assert!(ran.exits(2).stdout.contains("edits the CI's own definition"));
}

#[test]
fn a_green_head_counts_only_if_it_has_the_files_that_would_land() {
    for (more, on_base, state, asked) in [
        ("reuse_head = true", "", "success", 0),
        ("reuse_head = true\npaths = ['api']", "touch README", "success", 0),
        ("reuse_head = true", "touch README", "success", 1),
        ("reuse_head = true", "", "failure", 1),
        ("", "", "success", 1),
    ] {
        let script = format!("mkdir api; touch api/0; {}", policy("suite", more));
        let hosted = hosted(Fake::github(), &script, &[]);
        let head = hosted.open(NewPull::default(), "touch api/1");
        hosted.forge.add_status(&head, "build", "success");
        hosted.forge.add_status(&head, "test", state);
        if !on_base.is_empty() {
            hosted.advance(on_base);
        }
        let (ran, builds) = run(&hosted, "queue --land 1");
        assert_eq!(builds.len(), asked, "{more}, {on_base}, {state}");
        assert_eq!(ran.exits(0).check(0, "cached"), asked == 0);
    }
}
