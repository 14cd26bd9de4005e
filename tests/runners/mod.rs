//! The CI recipes as whole files, under programs that imitate the forges' runners: act for GitHub and
//! Gitea, and gitlab-ci-local. Their jobs run on this machine, with no container.

mod act;
mod gitea;
mod github;
mod gitlab;

use std::fs;

use landgate_test_forges::{Access, Account, Fake, NewPull, TestForge};

use crate::support::workflow::Release;
use crate::support::{Hosted, Ran, World};

const POLICY: &str = "cat >landgate.toml <<END
[guard.lint]
run = 'true'
[suite.tests]
run = 'test ! -e bad'
[merge]
method = 'squash'
[queue]
label = 'ready'
END";

/// The edits of three pull requests. The first two get the label, so only the first can land.
const PULLS: [&str; 3] = ["touch one", "touch bad", "touch unlabelled"];

/// Opens [`PULLS`] on a fake forge. The account is the bot's.
fn hosted(forge: Fake) -> (Hosted, Account) {
    let hosted = Hosted::new(forge, POLICY);
    PULLS.into_iter().for_each(|script| _ = hosted.open(NewPull::default(), script));
    [1, 2].into_iter().for_each(|number| hosted.forge.add_label(number, "ready"));
    let bot = hosted.forge.add_account("bot", Access::Write);
    (hosted, bot)
}

/// Serves the archive that the jobs install, and leaves no other landgate on `PATH`. That one adds
/// `flags`, has a new state folder each time, and notes each call that is made without a token.
fn release(world: &World, flags: &str) -> Release {
    // No flag keeps act from looking for a route to the internet. The table's first line is a heading.
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    assert!(
        routes.lines().count() <= 1,
        "the runners need a network with only loopback, as in .ci/run"
    );

    let real = env!("CARGO_BIN_EXE_landgate");
    let script = format!(
        r#"[ "$1" != --version ] || exec {real} --version
        [ -n "$GH_TOKEN$GITEA_TOKEN$GITLAB_TOKEN" ] || echo "$*" >>$ROOT/without-token
        words=()
        while [ $# -gt 0 ] && [ "$1" != -- ]; do words+=("$1"); shift; done
        LANDGATE_STATE_DIR=$(mktemp -d $ROOT/state.XXXXXX) exec {real} "${{words[@]}}" {flags} "$@""#
    );
    world.install("landgate", &script);
    let release = Release::serve(world);
    world.install("landgate", "echo 'not the installed one'; exit 127");
    // No test may install a package or change a setting of the machine.
    ["apt-get", "sudo", "sysctl"].into_iter().for_each(|program| world.install(program, ""));
    release
}

/// Sees that the first pull request has landed, and that the second is told why it has not.
#[track_caller]
fn assert_only_the_first_landed(world: &World, forge: &dyn TestForge, ran: &Ran) {
    let log = ran.transcript();
    let files = world.author("git fetch -q origin main; git ls-tree --name-only FETCH_HEAD");
    assert_eq!(files.replace("README.md\n", ""), "landgate.toml\none", "{log}");
    assert_eq!(world.author("git log -1 --format=%ce FETCH_HEAD"), "bot@example.invalid");
    assert_ne!(forge.page(1).state, "open", "{log}");
    assert!(forge.page(2).comments.concat().contains("tests"), "{log}");
}

/// Sees that, of a queue's three jobs, just the one that measures had no token.
#[track_caller]
fn assert_measured_without_token(world: &World) {
    let calls = world.sh_in(".", "cat without-token");
    assert!(
        calls.lines().count() == 1 && !calls.contains("--land") && !calls.contains("true"),
        "{calls}"
    );
}

/// Sees that the runner failed, and that its log has `cause`.
#[track_caller]
fn assert_red(ran: Ran, cause: &str) {
    let log = ran.exits(1).transcript();
    assert!(log.contains(cause), "{log}");
}
