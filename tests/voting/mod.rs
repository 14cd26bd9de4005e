//! `vote`, `votes` and `landing-diff --since`.

mod casting;
mod counting;
mod patches;
mod reports;
mod story;

use std::ops::Deref;

use landgate_test_forges::{Access, Account, Fake, NewPull, TestForge};
use serde_json::{Value, json};

use crate::support::{Hosted, Ran};

/// The suite runs `$ROOT/during` if a test has written it, and fails on a tree that holds `bad`.
fn start(votes: &str) -> String {
    format!(
        r#"seq 40 > numbers; cat > landgate.toml <<END
[guard.lint]
run = "test ! -e untidy"
[suite.tests]
run = "echo >> $ROOT/runs; [ ! -e $ROOT/during ] || sh $ROOT/during; test ! -e bad"
[votes]
{votes}
END"#
    )
}

const EDIT: &str = "sed -i 's/^20$/twenty/' numbers";

/// Pull request 1 is open, and `bot` can write.
struct Poll {
    hosted: Hosted,
    bot: Account,
    head: String,
}

impl Deref for Poll {
    type Target = Hosted;

    fn deref(&self) -> &Hosted {
        &self.hosted
    }
}

impl Poll {
    /// `votes` is the policy's table of that name.
    fn new(forge: Fake, votes: &str) -> Self {
        let hosted = Hosted::new(forge, &start(votes));
        let head = hosted.open(NewPull::default(), EDIT);
        Self { bot: hosted.forge.add_account("bot", Access::Write), hosted, head }
    }

    fn on_each(votes: &str) -> impl Iterator<Item = Self> {
        [Fake::github, Fake::gitlab].into_iter().map(move |start| Self::new(start(), votes))
    }

    fn writer(&self, name: &str) -> Account {
        self.forge.add_account(name, Access::Write)
    }

    #[track_caller]
    fn vote(&self, account: &Account, flags: &str) -> Ran {
        self.by(account, &format!("vote 1 {flags}")).run().exits(0)
    }

    fn votes(&self) -> Ran {
        self.by(&self.bot, "votes 1 --json").run()
    }

    #[track_caller]
    fn stands(&self, counted: u32, carried: u32, next: &str) {
        assert_standing(self.votes(), counted, carried, next);
    }

    /// The bodies of the reviews that landgate has sent.
    fn posted(&self) -> Vec<String> {
        let requests = self.forge.requests().into_iter().filter(|it| it.method == "POST");
        requests.filter_map(|request| Some(request.body["body"].as_str()?.to_owned())).collect()
    }
}

#[track_caller]
fn assert_standing(ran: Ran, counted: u32, carried: u32, next: &str) {
    let change = &ran.report()["changes"][0];
    let votes: &Value = &change["votes"];
    assert_eq!(
        json!([votes["counted"], votes["carried"], change["next"], votes["ready"]]),
        json!([counted, carried, next, next == "land"]),
        "{}",
        ran.stdout
    );
    ran.exits(match next {
        "land" => 0,
        "mend-conflict" => 3,
        _ => 1,
    });
}
