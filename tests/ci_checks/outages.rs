use landgate_test_forges::{Fake, Fault};

use super::{hosted, policy, run};
use crate::support::Hosted;

/// One request is tried three times, so this many faults spoil two of them.
const TWO_REQUESTS: usize = 6;

fn one_change(forge: Fake, more: &str) -> Hosted {
    hosted(forge, &policy("guard", more), &["touch one"])
}

fn fail(hosted: &Hosted, times: usize, path: &str, fault: &Fault) {
    for _ in 0..times {
        hosted.forge.fail_next("GET", path, fault.clone());
    }
}

#[test]
fn an_outage_during_the_wait_is_logged_once_and_outlasted() {
    for (forge, fault) in
        [(Fake::github(), Fault::Status(502)), (Fake::gitlab(), Fault::LostRequest)]
    {
        let hosted = one_change(forge, "");
        fail(&hosted, TWO_REQUESTS, "/commits/", &fault);
        let (ran, builds) = run(&hosted, "tree-health 1");
        let log = ran.exits(0).check_log(0);
        assert_eq!(log.matches("the forge is down").count(), 1, "{log}");
        assert_eq!((hosted.forge.faults_left(), builds.len()), (0, 1));
    }
}

#[test]
fn an_outage_until_the_timeout_is_the_reason_for_no_verdict() {
    let hosted = one_change(Fake::github(), "timeout = '1s'");
    fail(&hosted, 100, "/commits/", &Fault::Status(503));
    run(&hosted, "tree-health 1")
        .0
        .gives_no_verdict("down when the timeout of 1s")
        .gives_no_verdict("answered 503");
}

#[test]
fn a_refusal_is_not_waited_out() {
    let hosted = one_change(Fake::github(), "");
    fail(&hosted, 1, "/commits/", &Fault::Status(401));
    assert!(run(&hosted, "tree-health 1").0.exits(2).stdout.contains("answered 401"));
}

#[test]
fn an_outage_while_asking_who_vouches_is_outlasted() {
    let hosted = one_change(Fake::github(), "");
    fail(&hosted, TWO_REQUESTS, "/permission", &Fault::Status(502));
    assert_eq!(run(&hosted, "tree-health").0.exits(0).check(0, "verdict"), "pass");
    assert_eq!(hosted.forge.faults_left(), 0);
}

#[test]
fn a_push_that_is_lost_or_whose_answer_is_lost_is_made_again() {
    for first_push in [":", r#"git "$@" >/dev/null"#] {
        let hosted = one_change(Fake::github(), "");
        hosted.intercept(
            "push",
            &format!(
                r#"mkdir $ROOT/once 2>/dev/null || exec git "$@"
                   {first_push}; echo 'fatal: the remote end hung up unexpectedly' >&2; exit 128"#
            ),
        );
        let (ran, builds) = run(&hosted, "tree-health 1");
        assert!(ran.exits(0).check_log(0).contains("hung up unexpectedly"));
        assert_eq!(builds.len(), 1);
    }
}
