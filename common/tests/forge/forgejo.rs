//! Where Forgejo has drifted from Gitea.

use landgate_common::forge::{EnvVars, Forge, Hints, locate};
use landgate_common::model::CheckState::{Failure, Inconclusive, Success};
use landgate_common::model::MergeObstacle;
use landgate_test_forges::Forgejo;

use crate::Listener;

fn on_forgejo(test: impl Fn(&dyn Forge)) {
    let (server, listener) = (Forgejo::start(), Listener::default());
    let url = server.url();
    let hints = Hints { forge_url: Some(&url), repo: Some("acme/widgets"), ..Hints::default() };
    let location = locate(hints, &EnvVars::new(), &listener).unwrap().unwrap();
    test(&*location.connect(&listener));
}

#[test]
fn a_null_among_the_pull_requests_hides_only_itself() {
    on_forgejo(|forge| {
        assert_eq!(forge.open_pulls("main").unwrap().len(), 2);
        assert_eq!(forge.recent_pulls().unwrap().len(), 2);
        assert!(!forge.all_open_pulls().unwrap().is_whole);
    });
}

#[test]
fn a_skipped_or_cancelled_job_gives_no_verdict() {
    on_forgejo(|forge| {
        let runs = forge.checks("1".repeat(40).parse().unwrap()).unwrap();
        let states = Vec::from_iter(runs.iter().map(|run| run.state));
        assert_eq!(states, [Inconclusive, Failure, Success, Inconclusive]);
    });
}

#[test]
fn a_dependency_binds_where_issues_are_off_and_a_skipped_job_does_not() {
    on_forgejo(|forge| {
        let pulls = forge.open_pulls("main").unwrap();
        assert_eq!(forge.obstacles(&pulls[0]), Ok(Vec::new()));
        let obstacles = forge.obstacles(&pulls[1]).unwrap();
        let [MergeObstacle::Other { problem, .. }] = &obstacles[..] else {
            panic!("{obstacles:?}")
        };
        assert_eq!(problem, "it depends on #1, which is open");
    });
}
