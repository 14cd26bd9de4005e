use landgate_test_forges::Fake;
use nix::sys::signal::Signal;

use super::{hosted, policy};
use crate::support::{Hosted, wait_until};

fn one_change() -> Hosted {
    hosted(Fake::github(), &policy("guard", ""), &["touch one"])
}

#[test]
fn a_signal_removes_the_branch_during_the_wait_and_during_the_push() {
    for push in ["exec git \"$@\"", "git \"$@\"; if mkdir $ROOT/once; then exec sleep 600; fi"] {
        let hosted = one_change();
        hosted.intercept("push", push);
        let running = hosted.anonymous("tree-health 1").spawn();
        wait_until("it is pushed", || {
            !hosted.forge.requests().is_empty() || hosted.path("once").exists()
        });
        wait_until("the branch is there", || hosted.candidate_branches().len() == 1);
        running.signal(Signal::SIGTERM);
        let ran = running.wait();
        assert!(ran.stderr.contains("interrupted"), "{}", ran.stderr);
        assert_eq!(hosted.candidate_branches(), []);
    }
}

#[test]
fn only_expired_branches_of_ours_are_swept() {
    let hosted = one_change();
    let running = hosted.anonymous("tree-health 1").spawn();
    wait_until("the branch is there", || hosted.candidate_branches().len() == 1);
    running.signal(Signal::SIGKILL);
    running.wait();
    let (commit, unexpired) = hosted.candidate_branches().remove(0);
    let named = |rest: &str| format!("refs/heads/landgate-ci/{rest}");
    let [expired, pushed_to, other] =
        [&format!("1000-{commit}"), &format!("2000-{commit}"), "3000-mine"].map(named);
    for (name, target) in [(&expired, &*commit), (&pushed_to, "main"), (&other, &commit)] {
        hosted.sh_in("remote.git", &format!("git update-ref {name} {target}"));
    }
    assert_eq!(hosted.candidate_branches().len(), 4);

    hosted.advance(&policy("guard", "timeout = '1ms'"));
    hosted.anonymous("tree-health 1 --json").run().gives_no_verdict("did not appear");
    let mut kept = [unexpired, pushed_to, other];
    kept.sort();
    let left: Vec<String> = hosted.candidate_branches().into_iter().map(|(_, name)| name).collect();
    assert_eq!(left, kept);
}

#[test]
fn a_refused_push_is_unmeasured_and_a_refused_removal_is_noted() {
    let hosted = hosted(Fake::github(), &policy("guard", "timeout = '1ms'"), &["touch one"]);
    hosted.sh_in("remote.git", "git config receive.hideRefs refs/heads/landgate-ci");
    let ran = hosted.anonymous("tree-health 1 --json").run().gives_no_verdict("hidden ref");
    assert!(!ran.stderr.contains("not removed"), "{}", ran.stderr);

    hosted.sh_in(
        "remote.git",
        "git config --unset receive.hideRefs; git config receive.denyDeletes true",
    );
    assert!(hosted.anonymous("tree-health 1").run().stderr.contains("was not removed"));
}
