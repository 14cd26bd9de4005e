//! One job measures, and another votes.

use std::fs;

use landgate_test_forges::{Fake, NewPull};

use super::{EDIT, Poll};

impl Poll {
    fn save(&self, arguments: &str) {
        fs::write(self.path("report.json"), self.json(arguments).stdout).unwrap();
    }

    #[track_caller]
    fn refuses_report(&self, cause: &str) {
        self.by(&self.bot, "vote 1 --report $ROOT/report.json").run().refuses(cause);
        assert_eq!(self.posted(), [""; 0]);
    }
}

#[test]
fn a_dry_run_needs_no_forge_and_its_report_votes_without_a_run() {
    for poll in Poll::on_each("") {
        let report = poll.anonymous("vote 1 --dry-run --json").run().exits(0).stdout;
        assert!(poll.forge.requests().is_empty());
        poll.sh_in(".", "rm -r runs state");
        poll.by(&poll.bot, "vote 1 --report -").input(report).run().exits(0);
        assert!(!poll.path("runs").exists());
        assert!(poll.posted()[0].contains("as a saved report shows"));
        poll.stands(1, 0, "land");
    }
}

#[test]
fn a_report_must_show_each_of_the_policys_checks_passing_on_that_tree() {
    let poll = Poll::new(Fake::github(), "");
    poll.open(NewPull::default(), "touch two");
    let lax = "[guard.lint]\nrun = 'true'\n[suite.tests]\nrun = 'true'";
    fs::write(poll.path("lax.toml"), lax).unwrap();
    for (arguments, cause) in [
        ("tree-health 1", "does not show `tests`"),
        ("plan-suite 1", "does not show `lint`"),
        ("order 1", "does not show `lint`"),
        ("vote 1 --veto --dry-run", "does not show `lint`"),
        ("vote 2 --dry-run", "holds #2"),
        ("plan-suite 1 -- true", "was made with"),
        ("plan-suite 1 --pass-env EXTRA", "was made with"),
        ("plan-suite 1 --config $ROOT/lax.toml", "the policy was a local file"),
    ] {
        poll.save(arguments);
        poll.refuses_report(cause);
    }
    poll.push(1, "touch bad");
    poll.save("vote 1 --dry-run");
    poll.refuses_report("`tests` does not pass");
}

#[test]
fn a_stale_report_is_refused() {
    let poll = Poll::new(Fake::github(), "");
    poll.save("vote 1 --dry-run");
    poll.push(1, &format!("{EDIT}; touch more"));
    poll.refuses_report("the head of #1 moved");
    poll.save("vote 1 --dry-run");
    poll.advance("touch newer");
    poll.refuses_report("the base moved");
}
