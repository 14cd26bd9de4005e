//! `[resolve]` tables: conflicts in a changelog or a lock file that need no person.

mod commands;
mod keep_both;

use serde_json::json;

use crate::forge_queue::{LABEL, comment, land, says, team};
use crate::queue::give_identity;
use crate::support::{Site, World};

const CHANGELOG: &str = "[resolve.changelog]\npaths = ['CHANGELOG.md']\nkeep = 'both'\n";

/// A lock file is the sorted list of the files in `deps/`, which the suite insists on. `more` is added to the policy.
fn project(more: &str) -> World {
    let policy =
        format!("[guard.g]\nrun = 'true'\n[suite.s]\nrun = 'ls deps | cmp - lock'\n{more}");
    let files =
        "printf '# Changes\\n- old\\n' >CHANGELOG.md; mkdir deps; touch deps/0; ls deps >lock";
    let world = World::with_policy(&policy, files);
    give_identity(&world);
    world
}

fn add_entry(name: &str) -> String {
    format!("sed -i '1a - {name}' CHANGELOG.md")
}

fn add_dependency(name: &str) -> String {
    format!("touch deps/{name}; ls deps >lock")
}

fn on_main(world: &World, arguments: &str) -> String {
    world.sh_in("remote.git", &format!("git {arguments}"))
}

#[test]
fn a_conflict_that_no_table_covers_names_the_table_that_would() {
    let world = project("");
    world.pull(1, &format!("{}; echo 1 >uv.lock", add_entry("one")));
    world.advance(&format!("{}; echo 2 >uv.lock", add_entry("two")));
    for command in ["order", "check", "queue"] {
        let advice = world.json(&format!("{command} 1")).exits(3).each("advice")[0].to_string();
        assert!(advice.contains(r#"paths = [\"CHANGELOG.md\"] and keep = \"both\""#), "{advice}");
        assert!(advice.contains(r#"paths = [\"uv.lock\"] and run = \"uv lock\""#), "{advice}");
    }
    assert!(world.landgate("check 1").run().stdout.contains("[resolve.changelog-md]"));
}

#[test]
fn no_table_is_named_for_a_file_that_the_base_has_deleted() {
    let world = project("");
    world.pull(1, &add_entry("one"));
    world.advance("git rm -q CHANGELOG.md");
    let change = &world.json("check 1").exits(3).report()["changes"][0];
    assert_eq!((&change["conflicts"], &change["advice"]), (&json!(["CHANGELOG.md"]), &json!(null)));
}

#[test]
fn a_change_does_not_bring_its_own_table() {
    let world = project("");
    world.pull(1, &format!("{}; echo \"{CHANGELOG}\" >>landgate.toml", add_entry("one")));
    world.advance(&add_entry("two"));
    assert_eq!(world.json("check 1").exits(3).each("conflicts"), json!([["CHANGELOG.md"]]));
}

#[test]
fn a_merge_driver_of_the_users_gets_a_note() {
    let world = project("");
    world.advance("echo 'lock merge=mine' >.gitattributes");
    world.pull(1, "touch one");
    assert_eq!(world.json("order 1").exits(0).report()["notes"], json!([]));
    world.sh("git config merge.mine.driver true");
    assert!(world.landgate("order 1").run().stderr.contains("merge driver `mine` is ignored"));
}

#[test]
fn a_table_must_have_one_way() {
    let world = project("");
    for (keys, cause) in [
        ("paths = ['a']", "both `keep` and `run`, or neither"),
        ("paths = ['a']\nkeep = 'both'\nrun = 'true'", "both `keep` and `run`, or neither"),
        ("paths = ['a']\nkeep = 'ours'", "line 3: unknown variant `ours`"),
        ("paths = ['a']\nkeep = 'both'\ntimeout = '1s'", "`timeout` without `run`"),
        ("paths = []\nkeep = 'both'", "no `paths`"),
    ] {
        std::fs::write(world.path("policy"), format!("[resolve.r]\n{keys}")).unwrap();
        world.landgate("order main --config $ROOT/policy").run().refuses(cause);
    }
}

#[test]
fn a_vote_outlasts_a_resolution_but_not_a_push_to_that_file() {
    let team = team(Site::GitHub, "squash", &format!("{LABEL}\n[votes]\nmin = 1\n{CHANGELOG}"));
    team.advance("printf '# Changes\\n- old\\n' >CHANGELOG.md");
    for name in ["one", "two", "three"] {
        let number = team.offer(&add_entry(name));
        team.run(&format!("vote {number}")).run().exits(0);
    }
    team.push(3, "sed -i s/three/other/ CHANGELOG.md");
    team.run("queue --land 1").run().exits(0);
    let ran = land(&team).exits(0);
    assert_eq!(ran.each("state"), json!(["landed", "waits"]));
    says(&team, 2, &["Landed", "resolved its conflicts in", "CHANGELOG.md"]);
    assert!(!comment(&team, 1).contains("resolved"));
}

#[test]
fn what_the_forge_could_not_merge_stays_a_conflict() {
    for (table, attributes) in [(CHANGELOG, ""), ("", "CHANGELOG.md merge=union")] {
        let team = team(Site::GitHub, "merge", &format!("{LABEL}\nland = 'forge'\n{table}"));
        team.advance(&format!(
            "echo '# Changes' >CHANGELOG.md; echo '{attributes}' >.gitattributes"
        ));
        team.offer(&add_entry("one"));
        team.offer(&add_entry("two"));
        assert_eq!(land(&team).each("state"), json!(["landed", "held"]));
        says(&team, 2, &["conflicts with", "CHANGELOG.md"]);
        assert!(team.run("doctor").run().stdout.contains("the forge merges without"));
    }
}
