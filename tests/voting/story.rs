//! Three bots vote, the base moves, one votes again, the author rebases, and then pushes an edit.

use landgate_test_forges::{Access, Account, Gitea, NewPull, TestForge};

use super::{EDIT, Poll, assert_standing, start};
use crate::support::{Invocation, World, wait_until};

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
    let (gitea, world) = (Gitea::personal(), World::empty());
    let author = gitea.add_account("author", Access::Write);
    let public = format!("{}/{}.git", gitea.url(), gitea.repo());
    world.sh_in(
        ".",
        &format!("git clone -q {} author; git clone -q {public} clone", gitea.clone_url(&author)),
    );
    world.advance(&start(VOTES));
    let push = |script: &str| {
        world.author(&format!(
            "git checkout -q -B topic main\n{script}\nsave; git push -qf origin topic; git rev-parse HEAD"
        ))
    };
    let await_ref = |head: String| {
        let listed = || world.sh("git ls-remote origin refs/pull/1/head");
        wait_until("Gitea has moved the pull request's ref", || listed().starts_with(&head));
    };
    push(EDIT);
    await_ref(gitea.open_pull_from(&author, "topic", NewPull::default()).head);

    // No flag: the remote's URL and the variables are enough.
    let landgate = |bot: &Account, line: &str| {
        world.landgate(line).env("GITEA_URL", gitea.url()).env("GITEA_TOKEN", &bot.token)
    };
    story(&world, &gitea, landgate, |script| await_ref(push(script)));
}
