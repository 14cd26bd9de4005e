//! What GitLab does beyond what its description says.

use super::{BY_FORGE, land, team};
use crate::queue::watch::Watcher;
use crate::support::{Site, wait_until};

#[test]
fn a_retry_that_leaves_the_date_alone_is_heard() {
    let team = team(Site::GitLab, "squash", BY_FORGE);
    team.offer("touch one");
    team.fake().refuse_merge(1, "Not on a Friday");
    land(&team).exits(1);

    let seen = team.fake().requests().len();
    let watcher = Watcher::of(&team, "watcher", team.run("queue --land --watch --every 300ms"));
    // A dozen looks take longer than a date in whole seconds stays in doubt.
    wait_until("it has looked a dozen times", || {
        let requests = team.fake().requests().split_off(seen);
        requests.iter().filter(|it| it.url.as_str().contains("target_branch=main")).count() >= 12
    });
    team.fake().add_undated_comment(1, team.contributor(), "/landgate retry");
    wait_until("it is merged", || team.page(1).state == "merged");
    watcher.stop();
}
