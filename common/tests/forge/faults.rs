//! A forge that limits, fails, redirects or talks nonsense.

use landgate_common::ErrorKind;
use landgate_common::model::ReviewKind::Approval;

use landgate_test_forges::{Access, Fake, Fault, NewPull, TestForge};

use crate::Scene;

fn on_both_fakes(test: impl Fn(&Fake, &Scene<'_>)) {
    for fake in [Fake::github(), Fake::gitlab()] {
        test(&fake, &Scene::on(&fake));
    }
}

/// The end of the path to which a review is posted.
fn reviews(fake: &Fake) -> &'static str {
    if fake.kind() == "github" { "/reviews" } else { "/notes" }
}

fn posts_to(fake: &Fake, part: &str) -> usize {
    fake.requests().iter().filter(|it| it.method == "POST" && it.url.path().contains(part)).count()
}

#[test]
fn a_list_of_250_takes_three_requests() {
    on_both_fakes(|fake, scene| {
        (1..250).for_each(|_| drop(fake.open_pull(&scene.author, NewPull::default())));
        let (forge, before) = (scene.forge(), fake.requests().len());
        assert_eq!(forge.open_pulls("main").unwrap().len(), 250);
        assert_eq!(fake.requests().len() - before, 3);
    });
}

#[test]
fn a_short_rate_limit_is_waited_out_and_a_long_one_reported() {
    on_both_fakes(|fake, scene| {
        let forge = scene.forge();
        fake.fail_next("POST", reviews(fake), Fault::RateLimit(1));
        scene.review(Approval, "vote");
        assert_eq!(scene.verdicts().len(), 1);
        assert!(scene.notes().contains("waiting 1s"), "{}", scene.notes());

        fake.fail_next("GET", "", Fault::RateLimit(3600));
        let error = forge.open_pulls("main").unwrap_err();
        assert_eq!((error.kind, &*error.remedy), (ErrorKind::Forge, "try again in 1h"));
    });
}

#[test]
fn a_read_is_tried_three_times_and_never_cut_short() {
    on_both_fakes(|fake, scene| {
        (0..100).for_each(|_| drop(fake.open_pull(&scene.author, NewPull::default())));
        let forge = scene.forge();
        fake.fail_next("GET", "&page=2", Fault::Status(502));
        fake.fail_next("GET", "&page=2", Fault::LostAnswer);
        assert_eq!(forge.open_pulls("main").unwrap().len(), 101);
        assert_eq!(fake.faults_left(), 0);

        (0..3).for_each(|_| fake.fail_next("GET", "&page=2", Fault::Status(500)));
        assert!(forge.open_pulls("main").unwrap_err().message.contains("Something went wrong"));
    });
}

#[test]
fn a_post_whose_answer_is_lost_is_not_repeated() {
    on_both_fakes(|fake, scene| {
        let forge = scene.forge();
        fake.fail_next("POST", reviews(fake), Fault::LostAnswer);
        scene.review(Approval, "vote\r\n/path\n");
        assert_eq!((scene.verdicts().len(), posts_to(fake, reviews(fake))), (1, 1));

        fake.fail_next("POST", "/1/", Fault::LostAnswer);
        forge.post_comment(scene.number, "held back").unwrap();
        assert_eq!(forge.comments(scene.number).unwrap().len(), 1);
        assert_eq!(fake.faults_left(), 0);
    });
}

#[test]
fn a_post_that_never_arrived_is_repeated_though_an_older_one_is_the_same() {
    on_both_fakes(|fake, scene| {
        scene.review(Approval, "vote");
        fake.fail_next("POST", reviews(fake), Fault::LostRequest);
        scene.review(Approval, "vote");
        assert_eq!((scene.verdicts().len(), posts_to(fake, reviews(fake))), (2, 3));
    });
}

#[test]
fn a_post_that_may_be_under_way_is_not_repeated() {
    on_both_fakes(|fake, scene| {
        fake.fail_next("POST", reviews(fake), Fault::Status(504));
        let error = scene.forge().post_review(scene.number, scene.head, Approval, "vote");
        assert!(error.unwrap_err().remedy.contains("may yet arrive"));
        assert_eq!(posts_to(fake, reviews(fake)), 1);
    });
}

#[test]
fn no_request_follows_a_reply_to_another_host() {
    on_both_fakes(|fake, scene| {
        let (forge, other) = (scene.forge(), Fake::github());
        for fault in [Fault::Redirect(other.url()), Fault::NextPageAt(other.url())] {
            fake.fail_next("GET", "", fault);
            assert!(forge.open_pulls("main").unwrap_err().message.contains("another host"));
        }
        assert_eq!(other.requests().len(), 0);

        fake.fail_next("GET", "", Fault::Redirect(fake.url()));
        assert_eq!(forge.open_pulls("main").unwrap().len(), 1);
        assert_eq!(fake.requests().last().unwrap().token(), Some(&*scene.bot.token));

        (0..6).for_each(|_| fake.fail_next("GET", "", Fault::Redirect(fake.url())));
        assert!(forge.open_pulls("main").unwrap_err().message.contains("307"));
    });
}

#[test]
fn a_post_follows_a_301_on_the_same_host_only() {
    on_both_fakes(|fake, scene| {
        let (forge, other) = (scene.forge(), Fake::github());
        fake.fail_next("POST", "/1/", Fault::Moved(other.url()));
        assert!(forge.post_comment(1, "lost").unwrap_err().message.contains("another host"));
        assert_eq!(other.requests().len(), 0);
        fake.fail_next("POST", "/1/", Fault::Moved(fake.url()));
        forge.post_comment(1, "hello").unwrap();
        assert_eq!(fake.comments(1), ["hello"]);
    });
}

#[test]
fn nonsense_is_an_error_without_the_token_or_escapes() {
    on_both_fakes(|fake, scene| {
        let forge = scene.forge();
        let echo = format!("\"\\u001b[2J {}\"", scene.bot.token);
        let huge = format!("[{}]", " ".repeat(33 << 20));
        for body in ["", "null", "{}", "[{}]", "<html>Sign in</html>", &echo, &huge] {
            fake.fail_next("GET", reviews(fake), Fault::Garbage(body.into()));
            let message = forge.reviews(scene.number).unwrap_err().message;
            assert!(message.contains("unexpected reply"), "{message}");
            assert!(!message.contains("secret-of") && !message.contains('\x1b'), "{message}");
        }
        scene.review(Approval, "vote");
        let refusal = r#"{"errors": [{"message": "Over the limit"}]}"#;
        fake.fail_next("POST", "graphql", Fault::Garbage(refusal.into()));
        assert!(forge.reviews(scene.number).unwrap_err().message.contains("Over the limit"));
    });
}

#[test]
fn a_missing_scope_names_the_scope() {
    on_both_fakes(|fake, scene| {
        fake.make_read_only(&scene.bot);
        let error = scene.forge().post_comment(scene.number, "hello").unwrap_err();
        assert!(error.message.contains("access token"), "{error:?}");
        assert!(error.remedy.contains("scope"), "{error:?}");
    });
}

#[test]
fn a_hidden_repository_is_not_an_empty_one() {
    on_both_fakes(|fake, scene| {
        fake.make_private();
        let forge = scene.forge_with(&fake.add_account("stranger", Access::None).token);
        assert!(forge.open_pulls("main").unwrap_err().remedy.contains("can see the repository"));
        assert!(forge.has_write_access(&scene.bot.login).is_err());
    });
}

#[test]
fn no_event_holds_the_token() {
    on_both_fakes(|fake, scene| {
        fake.fail_next("GET", "", Fault::Status(502));
        scene.forge().open_pulls("main").unwrap();
        assert_eq!(fake.requests().last().unwrap().token(), Some(&*scene.bot.token));
        let events = scene.listener.events.lock().unwrap();
        assert!(events.contains("Request {") && events.contains("RequestFailed"), "{events}");
        assert!(!events.contains(&scene.bot.token), "{events}");
    });
}
