//! Three bots vote, the base moves, one votes again, the author rebases, and then pushes an edit.

use landgate_test_forges::{Access, Account, TestForge};

use super::{EDIT, Poll, assert_standing, start};
use crate::support::{Invocation, OnGitea, World};

const VOTES: &str = "min = 3";

/// `push` replaces the head of pull request 1 with what a script does on top of `main`.
fn story(
    world: &World,
    forge: &dyn TestForge,
    landgate: impl Fn(&Account, &str) -> Invocation,
    push: impl Fn(&str),
) {
    let bots = ["ann", "bob", "cy"].map(|name| forge.add_account(name, Access::Write));
    let vote = |bot: usize, flags| landgate(&bots[bot], &format!("vote 1 {flags}")).run().exits(0);
    let votes = || landgate(&bots[0], "votes --json").run();

    assert_standing(votes(), 0, 0, "vote");
    vote(0, "");
    vote(1, "");
    assert_standing(votes(), 2, 0, "vote");
    vote(2, "");
    assert_standing(votes(), 3, 0, "land");

    world.advance("sed -i '1i zero' numbers");
    assert_standing(votes(), 3, 0, "vote-again");
    vote(0, "");
    assert_standing(votes(), 3, 0, "land");

    push(EDIT);
    assert_standing(votes(), 3, 3, "land");
    let text = landgate(&bots[0], "votes").run().stdout;
    assert_eq!(text.matches("carried over").count(), 3, "{text}");

    vote(1, "--veto");
    push(&format!("{EDIT}; touch more"));
    assert_standing(votes(), 0, 0, "answer-veto");
    vote(1, "");
    assert_standing(votes(), 1, 0, "vote");
    forge.dismiss_review(1, &bots[1]);
    assert_standing(votes(), 0, 0, "vote");
}

#[test]
fn three_bots_vote_on_the_fakes() {
    for poll in Poll::on_each(VOTES) {
        story(
            &poll,
            &poll.forge,
            |bot, line| poll.by(bot, line),
            |script| _ = poll.push(1, script),
        );
    }
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn three_bots_vote_on_gitea() {
    let site = OnGitea::new(&start(VOTES));
    site.open(1, EDIT);
    story(&site, &site.gitea, |bot, line| site.by(bot, line), |script| site.push(1, script));
}
