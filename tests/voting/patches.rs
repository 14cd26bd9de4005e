//! When two heads land the same patch: for the votes, and for `landing-diff --since`.

use landgate_test_forges::Fake;
use serde_json::json;

use super::{EDIT, Poll};
use crate::support::World;

const FILES: &str = r"printf '\0a' > image; seq 100 140 > old; ln -s a link
    for name in f g; do printf '%s\n{\n\n}\n' $name; done > code";

/// An edit of each kind.
const EDITS: &str = r"sed -i 's/^20$/twenty/' numbers; printf '\0b' > image; ln -sf b link
    mv old new; echo 141 >> new; sed -i '3a call' code; echo x > added";

#[test]
fn a_rebase_carries_approvals_and_any_other_push_does_not() {
    let poll = Poll::new(Fake::github(), "");
    poll.advance(FILES);
    let old = poll.push(1, EDITS);
    poll.vote(&poll.bot, "");
    let since = || poll.json(&format!("landing-diff 1 --since {old:.8}"));

    // Within git's usual three lines of context, and in the file that the change renames.
    poll.advance("sed -i 's/^18$/a\\nb/; s/^22$/c/' numbers; sed -i 1d old; chmod +x numbers");
    poll.push(1, EDITS);
    poll.stands(1, 1, "vote-again");
    assert_eq!(since().exits(0).each("since")[0]["paths"], json!([]));

    for (further, path) in [
        ("sed -i 's/twenty/twenty /' numbers", "numbers"),
        ("sed -i 's/twenty/twenty\\r/' numbers", "numbers"),
        ("sed -i '/call/d' code; sed -i '7a call' code", "code"),
        (r"printf '\0c' > image", "image"),
        ("ln -sf c link", "link"),
        ("chmod +x added", "added"),
        ("printf x > added", "added"),
        ("touch empty", "empty"),
    ] {
        poll.push(1, &format!("{EDITS}\n{further}"));
        poll.stands(0, 0, "vote");
        assert_eq!(since().exits(1).each("since")[0]["paths"], json!([path]), "{further}");
    }
}

#[test]
fn since_shows_the_push_without_the_bases_movement() {
    let world = World::new("seq 40 > numbers");
    let old = world.pull(1, EDIT);
    world.author("git push -q origin HEAD:refs/heads/kept");
    world.advance("touch newer");
    world.pull(1, &format!("{EDIT}; sed -i 's/^30$/thirty/' numbers"));
    // Only the remote has the old head.
    let ran = world.landgate(&format!("landing-diff 1 --since {old}")).run();
    insta::assert_snapshot!(ran.transcript());

    world
        .json(&format!("landing-diff 1 --since {}", "1".repeat(7)))
        .refuses("cannot find the old head");
    world.json(&format!("landing-diff 1 origin/kept --since {old}")).refuses("about one change");
}

#[test]
fn a_push_that_mends_a_conflict_is_not_mechanical() {
    let world = World::new("seq 40 > numbers");
    world.pull(1, &format!("{EDIT}; touch same"));
    world.author("git push -q origin HEAD:refs/heads/kept");
    world.advance("sed -i 's/^20$/XX/' numbers");
    world.pull(1, "sed -i 's/XX/twenty/' numbers; touch same");
    let since = &world.json("landing-diff 1 --since origin/kept").exits(1).each("since")[0];
    assert_eq!((&since["conflicts"], &since["paths"]), (&json!(["numbers"]), &json!(["numbers"])));
}
