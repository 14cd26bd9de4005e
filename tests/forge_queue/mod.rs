//! A team's day with the queue, on both fakes and on the real Gitea.

mod authors;
pub mod batches;
mod branches;
mod day;
mod gitea;
mod github;
mod gitlab;
mod rules;
mod several_bases;
mod strangers;
mod tokens;

use landgate_test_forges::Protection;

use crate::queue::{give_identity, project};
use crate::support::{Ran, Site, Team};

pub const LABEL: &str = "[queue]\nlabel = 'ready'";
pub const BY_FORGE: &str = "[queue]\nlabel = 'ready'\nland = 'forge'";

/// A team whose policy has the queue's usual checks, `method`, and `queue` as its last table.
pub fn team(site: Site, method: &str, queue: &str) -> Team {
    let team = Team::new(site, &project(&format!("[merge]\nmethod = '{method}'\n{queue}")));
    if !queue.contains("land = 'forge'") {
        give_identity(&team);
    }
    team
}

/// Nobody may push, and a merge needs one approval and the status `build`.
fn usual_protection() -> Protection {
    Protection {
        approvals: 1,
        statuses: vec!["build"],
        dismisses_stale_approvals: true,
        ..Protection::default()
    }
}

pub fn land(team: &Team) -> Ran {
    team.run("queue --land --json").run()
}

/// The files that changes have brought to `main`.
fn landed_files(team: &Team) -> String {
    let own = ["README.md", "landgate.toml", "shared", "suite.sh"];
    let files = team.on_main("ls-tree --name-only");
    Vec::from_iter(files.lines().filter(|file| !own.contains(file))).join(" ")
}

/// The queue's one comment, without its hidden lines.
#[track_caller]
pub fn comment(team: &Team, number: u64) -> String {
    let mut ours = team.page(number).comments;
    ours.retain(|body| body.starts_with("<!-- landgate-queue 1 -->"));
    assert_eq!(ours.len(), 1, "#{number}: {ours:?}");
    Vec::from_iter(ours[0].lines().filter(|line| !line.starts_with("<!--"))).join("\n")
}

#[track_caller]
pub fn says(team: &Team, number: u64, parts: &[&str]) {
    let comment = comment(team, number);
    assert!(
        parts.iter().all(|part| comment.contains(part)),
        "#{number} lacks {parts:?}:\n{comment}"
    );
}

/// Holds the `landgate` status against `start`. On GitLab there must be none.
#[track_caller]
pub fn has_status(team: &Team, number: u64, start: &str) {
    let statuses = team.page(number).statuses;
    match team.forge().kind() {
        "gitlab" => assert_eq!(statuses, [""; 0]),
        _ => assert!(
            statuses.last().is_some_and(|it| it.starts_with(start)),
            "#{number}: {statuses:?}"
        ),
    }
}
