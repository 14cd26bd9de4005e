//! The messages and the authors of the commits that land, and what a `history` check sees of them.

use landgate_test_forges::{Account, NewPull};
use serde_json::json;

use super::admission::on_each_forge;
use super::{landed_files, remote, world};
use crate::support::{Hosted, World};

const METHODS: [&str; 3] = ["merge", "squash", "rebase"];

/// Makes pull request 1 of one commit for each of `messages`, which `printf` expands.
fn offer_commits(world: &World, messages: &[&str]) {
    let commit = |(number, message)| {
        format!(
            "touch file{number}; git add -A
             printf -- '{message}' | git commit -q --cleanup=verbatim --allow-empty-message -F -\n"
        )
    };
    let commits: String = messages.iter().enumerate().map(commit).collect();
    world.author(&format!(
        "git checkout -q -B pr1 main\n{commits}git push -qf origin HEAD:refs/pull/1/head"
    ));
}

/// The message at the tip of the base without our own trailers, which git must read at its end.
#[track_caller]
fn landed_message(world: &World) -> String {
    let message = remote(world, "log -1 --format=%B main");
    let (rest, ours) = message.split_at(message.rfind("Landgate-Change: ").unwrap());
    assert!(ours.ends_with(&format!("\nLandgate-Head: {}", world.author("git rev-parse pr1"))));
    let parsed = remote(world, "log -1 --format=%B main | git interpret-trailers --parse");
    assert!(parsed.ends_with(ours), "{message}");
    rest.trim_end().to_owned()
}

/// Lands a pull request on GitHub, and gives its message.
fn land_pull(policy: &str, method: &str, pull: NewPull<'_>, script: &str) -> String {
    let (hosted, bot) = on_github(policy);
    hosted.open(pull, script);
    hosted.by(&bot, &format!("queue 1 --land --method {method}")).run().exits(0);
    landed_message(&hosted)
}

fn on_github(policy: &str) -> (Hosted, Account) {
    on_each_forge(policy).remove(0)
}

#[test]
fn a_subject_that_looks_like_a_trailer_does_not_hide_ours() {
    let world = world();
    offer_commits(&world, &["one", "fix(core): two"]);
    world.json("queue 1 --land --method squash").exits(0);
    assert_eq!(landed_message(&world), "one (#1)\n\nfix(core): two");

    world.advance("git pull -q origin main; git revert --no-edit HEAD");
    let again = world.json("queue 1 --land --method squash").exits(0);
    assert_eq!((again.each("state"), landed_files(&world)), (json!(["landed-earlier"]), "".into()));
}

#[test]
fn a_squash_ends_in_every_trailer_once() {
    let world = world();
    world.pull(
        1,
        r"touch a; save $'One\n\nWhy\n\nSigned-off-by: A <a@a>\nReviewed-by: R\n  folded\nCo-authored-by: Bob <tester@example.invalid>'
          touch b; GIT_AUTHOR_NAME=Bob save $'Two\n\nsigned-off-by:A <a@a>\nhttps://example.invalid/x'
          touch c; GIT_AUTHOR_NAME=Cy save $'Three\n\nNote: no trailer\nsince this is prose'
          touch d; save $'Four\n\nSigned-off-by: D <d@d>\n(cherry picked from commit 1234567)'",
    );
    world.json("queue 1 --land --method squash").exits(0);
    assert_eq!(
        landed_message(&world),
        "One (#1)\n\nWhy\n\nTwo\n\nThree\n\nNote: no trailer\nsince this is prose\n\n\
         Four\n\n(cherry picked from commit 1234567)\n\nchange 1\n\n\
         Signed-off-by: A <a@a>\nReviewed-by: R\n  folded\nCo-authored-by: Bob <tester@example.invalid>\n\
         https://example.invalid/x\nSigned-off-by: D <d@d>\nCo-authored-by: Cy <tester@example.invalid>"
    );
    let keys = remote(&world, "log -1 --format='%(trailers:keyonly)' main");
    assert_eq!(keys.lines().count(), 8, "{keys}");
}

#[test]
fn odd_messages_keep_their_text_and_their_trailers() {
    let scissors = "# ------------------------ >8 ------------------------";
    for (written, landed) in [
        ("", "Land pull request #1".to_owned()),
        (r"\n\nOne\r\n\r\nWhy\r\n\r\nAcked-by: A\r\n", "One\n\nWhy\n\nAcked-by: A".to_owned()),
        (r"One\n\n---\nMore\n\nAcked-by: A\n", "One\n\n ---\nMore\n\nAcked-by: A".to_owned()),
        (
            &format!(r"One\n\nAcked-by: A\n{scissors}\nAcked-by: B\n"),
            format!("One\n\n {scissors}\nAcked-by: B\n\nAcked-by: A"),
        ),
        (
            r"landgate-common: one\n\n landgate-head : 1\nWhy\n\nLandgate-Other: 2\n more\nskip-checks:true\n",
            "landgate-common: one\n\nWhy".to_owned(),
        ),
    ] {
        for method in ["squash", "rebase"] {
            let world = world();
            offer_commits(&world, &[written]);
            world.json(&format!("queue 1 --land --method {method}")).exits(0);
            assert_eq!(landed_message(&world).replace(" (#1)", ""), landed, "{method}");
        }
    }
}

#[test]
fn a_commit_in_another_encoding_lands_in_utf8() {
    for (method, has_moved) in [("squash", true), ("rebase", true), ("rebase", false)] {
        let world = world();
        world.author(
            r"git checkout -q -b pr1; touch one; git add -A; name=$(printf '\351\327\301\316')
              printf '\364\305\315\301\n\nAcked-by: %s\n' $name |
                  GIT_AUTHOR_NAME=$name git -c i18n.commitEncoding=KOI8-R commit -q -F -
              git push -q origin HEAD:refs/pull/1/head",
        );
        if has_moved {
            world.advance("touch newer");
        }
        world.sh_in("home", "git config --file .gitconfig i18n.commitEncoding KOI8-R");
        world.json(&format!("queue 1 --land --method {method}")).exits(0);
        assert_eq!(landed_message(&world).replace(" (#1)", ""), "Тема\n\nAcked-by: Иван");
        assert_eq!(
            remote(&world, "log -1 --format='%an <%ae> %at%e' main"),
            "Иван <tester@example.invalid> 1704067200"
        );
    }
}

#[test]
fn no_marker_that_skips_ci_lands_in_a_working_form() {
    let world = world();
    let markers = "[skip ci] [CI Skip] [no ci] [skip actions] [actions skip] [skip-ci] [ci_skip]";
    offer_commits(&world, &["One", markers]);
    world.json("queue 1 --land --method rebase").exits(0);
    assert_eq!(landed_message(&world), markers.replace('[', "(").replace(']', ")"));

    let pull = || NewPull { title: "Tidy [skip\tci]", ..NewPull::default() };
    let script = "touch one; save 'One [ci skip]'";
    assert_eq!(land_pull("", "merge", pull(), script), "Merge pull request #1: Tidy (skip ci)");
    assert_eq!(
        land_pull("", "squash", pull(), script),
        "Tidy (skip ci) (#1)\n\nOne (ci skip)\n\nchange 1"
    );
}

#[test]
fn the_descriptions_closing_references_land_under_every_method() {
    let description = "<!-- Fixes #1 -->\r\nThis fixes #7, at last. See #8.\r\n\r\nCloses o/r#9";
    let subjects = ["Merge pull request #1: A change", "A change (#1)\n\nchange 1", "change 1"];
    for (method, text) in METHODS.into_iter().zip(subjects) {
        let pull = NewPull { description, ..NewPull::default() };
        assert_eq!(
            land_pull("", method, pull, "touch one"),
            format!("{text}\n\nfixes #7\nCloses o/r#9")
        );
    }
}

#[test]
fn the_description_can_be_the_body_of_a_squash() {
    let land = |description| {
        let (policy, pull) = ("[merge]\nmessage = 'description'", NewPull::default());
        let script = r"touch one; save $'One\n\nSigned-off-by: A'";
        land_pull(policy, "squash", NewPull { description, ..pull }, script)
    };
    assert_eq!(
        land(
            "<!-- Say why. -->\r\nWhy [no ci]\r\n\r\n---\r\nFixes #7\r\nLandgate-Head: 1\r\n\r\n\
             Acked-by: B\r\nskip-checks: true"
        ),
        "A change (#1)\n\nWhy (no ci)\n\n ---\nFixes #7\n\nSigned-off-by: A\nAcked-by: B"
    );
    assert_eq!(land("<!-- Say why. -->"), "A change (#1)\n\nOne\n\nchange 1\n\nSigned-off-by: A");
}

#[test]
fn a_history_guard_judges_the_title_that_becomes_the_subject() {
    let policy = r#"[merge]
method = 'squash'
[guard.subjects]
run = '! git log --format=%s $LANDGATE_BASE..HEAD | grep ^WIP'
history = true"#;
    let (hosted, bot) = on_github(policy);
    hosted.open(NewPull { title: "WIP", ..NewPull::default() }, "touch one");
    hosted.open(NewPull::default(), "touch two; save WIP; save() { :; }");
    // Named, they have no titles in a gate. Those verdicts must not be reused once they have.
    let verdicts = |command| hosted.by(&bot, command).run().exits(1).each("verdict");
    assert_eq!(verdicts("tree-health 1 2 --json"), json!(["pass", "fail"]));
    assert_eq!(verdicts("tree-health --json"), json!(["fail", "pass"]));

    // This report is of a time when #2 had another title.
    let report = hosted.by(&bot, "queue 2 --json").run().exits(0).stdout;
    std::fs::write(hosted.path("report.json"), report.replace("A change", "Older")).unwrap();
    hosted.by(&bot, "queue 2 --land --report ../report.json").run().refuses("title of #2");

    hosted.by(&bot, "queue 1 2 --land").run().exits(1);
    assert_eq!(landed_files(&hosted), "two");
}

#[test]
fn a_history_check_sees_the_messages_authors_and_parents_that_land() {
    let log = "log --first-parent --format=%an%n%B%p";
    let policy = format!(
        "[suite.log]\nrun = 'git {log} $LANDGATE_BASE..HEAD >$HOME/../seen'\nhistory = true"
    );
    // A commit that the queue makes gets its id only when it lands.
    let id = regex::Regex::new(r"(?m)^[0-9a-f]{7}\b").unwrap();
    let without_ids = |log: String| id.replace_all(&log, "id").into_owned();
    for method in METHODS {
        let (hosted, bot) = on_github(&policy);
        let pull = NewPull { description: "Fixes #7", ..NewPull::default() };
        hosted.open(
            pull,
            r"touch one; GIT_AUTHOR_NAME=Ada save $'One [no ci]\n\nAcked-by: A'; touch 1",
        );
        hosted.open(NewPull::default(), "git reset -q --hard pr1; touch two");
        let base = hosted.advance("touch newer");
        hosted.by(&bot, &format!("queue 1 2 --land --method {method}")).run().exits(0);

        assert_eq!(
            without_ids(hosted.sh_in(".", "cat seen")),
            without_ids(remote(&hosted, &format!("{log} {base}..main"))),
            "{method}"
        );
    }
}

#[test]
fn a_title_that_is_edited_while_the_change_is_tested_lands_as_it_is_then() {
    let history =
        "[guard.subject]\nrun = 'git log -1 --format=%s >>$HOME/subjects'\nhistory = true";
    for guard in ["", history] {
        let policy = format!("[merge]\nmethod = 'squash'\nmessage = 'description'\n{guard}");
        let (hosted, bot) = super::admission::on_each_forge(&policy).remove(0);
        hosted.open(
            NewPull { title: "Old", description: "Before.", ..NewPull::default() },
            "touch one",
        );
        super::during_the_suite(
            &hosted,
            "touch ../began; until test -e ../edited; do sleep 0.02; done",
        );
        let running = hosted.by(&bot, "queue 1 --land").spawn();
        crate::support::wait_until("the suite runs", || hosted.path("began").exists());
        hosted.forge.edit_pull(1, "New", "After.");
        hosted.sh("touch ../edited");
        running.wait().exits(0);
        let message = super::remote(&hosted, "log -1 --format=%B main");
        assert!(message.starts_with("New (#1)\n\nAfter."), "{message}");
        assert_eq!(
            hosted.told("subjects").last().is_some_and(|it| it == "New (#1)"),
            !guard.is_empty()
        );
    }
}
