//! Which votes hold.

use landgate_test_forges::Remark::{Approval, Comment};
use landgate_test_forges::{Access, Fake, Fault, NewPull, TestForge};
use serde_json::json;

use super::{EDIT, Poll, assert_standing};

/// A posted review as its reader gets it, without the line that stands for its kind on GitLab.
fn as_read(body: &str) -> &str {
    &body[body.find("<!-- landgate-vote").unwrap()..]
}

#[test]
fn a_push_voids_approvals_and_a_veto_stands_until_its_voter_lifts_it() {
    for poll in Poll::on_each("") {
        let (critic, person) = (poll.writer("critic"), poll.writer("person"));
        poll.vote(&poll.bot, "");
        poll.stands(1, 0, "land");
        poll.vote(&critic, "--veto");
        poll.stands(1, 0, "answer-veto");
        poll.push(1, "touch other");
        poll.stands(0, 0, "answer-veto");
        poll.vote(&poll.bot, "");
        poll.forge.add_review(1, &critic, Comment, "Still thinking.");
        poll.stands(1, 0, "answer-veto");
        poll.vote(&critic, "");
        poll.stands(2, 0, "land");

        poll.forge.request_changes(1, &person);
        poll.stands(2, 0, "answer-veto");
        poll.vote(&person, "");
        poll.stands(3, 0, "land");
    }
}

#[test]
fn a_push_that_undoes_the_bases_work_is_void_though_its_tree_was_approved() {
    let poll = Poll::new(Fake::github(), "");
    let tree = poll.vote(&poll.bot, "--json").each("tree");
    poll.advance("touch fix");
    poll.push(1, &format!("{EDIT}; rm fix"));
    assert_eq!(poll.votes().each("tree"), tree);
    poll.stands(0, 0, "vote");
}

#[test]
fn only_a_writers_own_record_counts_and_only_once() {
    for poll in Poll::on_each("min = 2") {
        poll.vote(&poll.bot, "");
        poll.vote(&poll.bot, "--as another");
        poll.stands(1, 0, "vote");

        let posted = poll.posted().remove(0);
        let body = as_read(&posted);
        let of = |name: &str| body.replace("\"bot\"", &format!("\"{name}\""));
        let reader = poll.forge.add_account("reader", Access::Read);
        poll.forge.add_review(1, &reader, Approval, &of("reader"));
        poll.forge.add_review(1, &poll.author, Approval, &of("author"));
        poll.forge.add_review(1, &poll.writer("plain"), Approval, "Looks good.");
        poll.forge.add_review(1, &poll.writer("copier"), Approval, body);
        poll.forge.add_review(1, &poll.writer("quoter"), Approval, &format!("> {}", of("quoter")));
        poll.forge.add_review(
            1,
            &poll.writer("later"),
            Approval,
            &format!("See:\n{}", of("later")),
        );
        poll.forge.add_review(1, &poll.writer("talker"), Comment, &of("talker"));
        for (name, from, to) in [
            ("astray", "\"pull\":1", "\"pull\":2"),
            ("retargeted", "\"branch\":\"main\"", "\"branch\":\"release\""),
            ("newer", "landgate-vote 1", "landgate-vote 2"),
        ] {
            poll.forge.add_review(1, &poll.writer(name), Approval, &of(name).replace(from, to));
        }
        poll.vote(&poll.forge.add_account("stranger", Access::Read), "--veto");
        poll.stands(1, 0, "vote");

        // The same words do count from the right account, whatever its line ends.
        poll.forge.add_review(
            1,
            &poll.writer("honest"),
            Approval,
            &of("honest").replace('\n', "\r\n"),
        );
        poll.stands(2, 0, "land");
        let asking_more = poll.by(&poll.bot, "votes 1 --json --min 3").run();
        assert_eq!(asking_more.each("votes")[0]["needed"], 3);
        assert_standing(asking_more, 2, 0, "vote");
    }
}

#[test]
fn a_record_in_a_message_is_not_read() {
    for poll in Poll::on_each("shared_accounts = ['bot']") {
        poll.vote(&poll.bot, "--as one");
        let planted = as_read(&poll.posted()[0]).replace("\"one\"", "\"two\"");
        let mut vote = poll.by(&poll.bot, "vote 1 --as one");
        vote.command.args(["-m", &planted]);
        vote.run().exits(0);
        assert_eq!(poll.posted()[1].matches("<!-- landgate-vote").count(), 1);
        poll.stands(1, 0, "land");
    }
}

#[test]
fn bots_that_share_an_account_each_have_a_vote_and_a_veto() {
    for poll in Poll::on_each("min = 2\nshared_accounts = ['Bot']") {
        poll.vote(&poll.bot, "--as one --veto");
        poll.vote(&poll.bot, "--as two");
        poll.vote(&poll.bot, "--as three");
        poll.stands(2, 0, "answer-veto");
        assert_eq!(poll.votes().each("votes")[0]["vetoes"], json!(["bot as one"]));
        poll.vote(&poll.bot, "--as one");
        poll.stands(3, 0, "land");
    }
}

#[test]
fn a_dismissed_or_edited_approval_is_gone_and_no_older_one_takes_its_place() {
    for poll in Poll::on_each("") {
        poll.vote(&poll.bot, "-m first");
        poll.vote(&poll.bot, "-m second");
        poll.stands(1, 0, "land");
        poll.forge.dismiss_review(1, &poll.bot);
        poll.stands(0, 0, "vote");

        poll.vote(&poll.bot, "-m third");
        poll.stands(1, 0, "land");
        poll.forge.edit_posts(1, &poll.author, "third", "3rd");
        poll.stands(0, 0, "vote");
    }
}

#[test]
fn the_last_of_120_reviews_is_read_and_each_account_is_asked_about_once() {
    for poll in Poll::on_each("") {
        poll.open(NewPull::default(), "touch two");
        poll.by(&poll.bot, "vote 2").run().exits(0);
        poll.vote(&poll.bot, "");
        (0..118).for_each(|_| poll.forge.add_review(1, &poll.author, Comment, "Ping."));
        poll.vote(&poll.writer("critic"), "--veto");

        let before = poll.forge.requests().len();
        let ran = poll.by(&poll.bot, "votes --json").run().exits(1);
        assert_eq!(ran.each("next"), json!(["answer-veto", "land"]));
        let requests = poll.forge.requests().split_off(before);
        let about_bot = requests.iter().filter(|request| request.url.as_str().contains("bot"));
        assert_eq!(about_bot.count(), 1);
    }
}

#[test]
fn a_required_check_must_be_present_and_its_newest_run_green() {
    for poll in Poll::on_each("required_checks = ['build']") {
        let is_github = poll.forge.kind() == "github";
        poll.vote(&poll.bot, "");
        poll.forge.add_status(&poll.head, "other", "success");
        poll.stands(1, 0, "await-checks");
        match is_github {
            true => poll.forge.add_check_run(&poll.head, "build", Some("failure")),
            false => poll.forge.add_status(&poll.head, "build", "failed"),
        }
        poll.stands(1, 0, "fix-checks");
        match is_github {
            true => poll.forge.add_check_run(&poll.head, "build", Some("cancelled")),
            false => poll.forge.add_status(&poll.head, "build", "canceled"),
        }
        poll.stands(1, 0, "await-checks");
        poll.forge.add_status(&poll.head, "build", "success");
        poll.stands(1, 0, "land");

        poll.push(1, &format!("{EDIT}; save reworded"));
        poll.stands(1, 1, "await-checks");
    }
}

#[test]
fn reviews_that_cannot_be_read_are_not_an_absence_of_vetoes() {
    for poll in Poll::on_each("min = 0") {
        poll.stands(0, 0, "land");
        let path = if poll.forge.kind() == "github" { "/reviews" } else { "/notes" };
        for fault in [Fault::Status(403), Fault::Garbage("{}".into()), Fault::RateLimit(9999)] {
            poll.forge.fail_next("GET", path, fault);
            assert_eq!(poll.votes().exits(2).report()["error"]["kind"], "forge");
        }
    }
}

#[test]
fn a_draft_is_not_ready() {
    let poll = Poll::new(Fake::github(), "min = 0");
    poll.open(NewPull { draft: true, ..NewPull::default() }, "touch two");
    assert_standing(poll.anonymous("votes 2 --json").run(), 0, 0, "leave-draft");
}
