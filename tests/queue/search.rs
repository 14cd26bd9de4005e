//! What can land, and who is blamed for the rest.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{project, suite_runs, world};
use crate::support::World;

/// Each change adds a file, which `special` may name. Gives the report.
fn queue_of_32(special: &[(usize, &str)]) -> (Value, usize) {
    let world = world();
    let file = |number| {
        special
            .iter()
            .find(|(at, _)| *at == number)
            .map_or(format!("f{number}"), |(_, name)| name.to_string())
    };
    let commit = |number| {
        format!(
            "commit refs/pull/{number}/head\ncommitter T <t@example.invalid> 1800000000 +0000\ndata 0\nfrom refs/heads/main^0\nM 644 inline {}\ndata 0\n",
            file(number)
        )
    };
    world.sh_in(
        "remote.git",
        &format!(
            "git fast-import --quiet <<'END'\n{}END",
            (1..=32).map(commit).collect::<String>()
        ),
    );
    let numbers: Vec<String> = (1..=32).map(|number| number.to_string()).collect();
    (world.json(&format!("queue {}", numbers.join(","))).report(), suite_runs(&world))
}

#[test]
fn a_good_queue_takes_one_run() {
    let (report, runs) = queue_of_32(&[]);
    assert_eq!(
        (report["plan"].as_array().unwrap().len(), runs, &report["outcome"]),
        (32, 1, &json!("pass"))
    );
    assert_eq!(report.get("landed"), Some(&Value::Null));
}

/// The machine's own tests try every position.
#[test]
fn one_bad_change_in_32_takes_at_most_eleven_runs() {
    let (report, runs) = queue_of_32(&[(13, "bad")]);
    assert_eq!(
        (report["plan"].as_array().unwrap().len(), &report["changes"][12]["with"]),
        (31, &json!([]))
    );
    assert!(1 < runs && runs <= 11, "{runs}");
}

#[test]
fn a_bad_pair_in_32_takes_at_most_eighteen_runs_and_holds_back_the_later_one() {
    let (report, runs) = queue_of_32(&[(6, "left"), (27, "right")]);
    assert_eq!(
        (report["plan"].as_array().unwrap().len(), &report["changes"][26]["with"]),
        (31, &json!(["6"]))
    );
    assert!(1 < runs && runs <= 18, "{runs}");
}

#[test]
fn the_text_names_who_breaks_with_whom() {
    let world = world();
    for (number, script) in (1..).zip([
        "touch left",
        "echo 2 >shared",
        "touch right",
        "echo 4 >shared",
        "touch untidy",
        "touch six",
    ]) {
        world.pull(number, script);
    }
    let preview = world.landgate("queue 1 2 3 4 5 6").run().transcript();
    let date = "2024-01-02T00:00:00Z";
    let landing = world
        .landgate("queue 1 2 3 6 --land")
        .env("GIT_AUTHOR_DATE", date)
        .env("GIT_COMMITTER_DATE", date)
        .run()
        .transcript();
    let again = world.landgate("queue 1 2 --land").run().transcript();
    assert_snapshot!([preview, landing, again].join("\n\n"));
}

#[test]
fn a_rival_gets_its_turn_when_the_change_that_kept_it_out_fails() {
    let world = world();
    world.pull(1, "echo 1 >shared; touch bad");
    world.pull(2, "echo 2 >shared");
    let ran = world.json("queue 1 2").exits(1);
    assert_eq!(
        (ran.each("verdict"), &ran.report()["plan"]),
        (json!(["fail", "pass"]), &json!(["2"]))
    );
}

#[test]
fn a_red_base_blames_nobody_unless_the_plan_repairs_it() {
    let world = world();
    world.advance("touch bad");
    world.pull(1, "touch one");
    world.pull(2, "touch repair");
    let ran = world.json("queue 1").exits(1);
    assert_eq!(
        (&ran.report()["base"]["verdict"], ran.each("state")),
        (&json!("fail"), json!(["waits"]))
    );
    assert_eq!(world.json("queue 1 2").exits(0).report()["plan"], json!(["1", "2"]));
}

#[test]
fn with_steps_every_tree_on_the_way_has_passed() {
    let world = world();
    world.pull(1, "touch bad");
    world.pull(2, "touch repair");
    assert_eq!(world.json("queue 1 2").exits(0).report()["plan"], json!(["1", "2"]));
    let ran = world.json("queue 1 2 --steps").exits(1);
    assert_eq!(
        (ran.each("verdict"), &ran.report()["plan"]),
        (json!(["fail", "pass"]), &json!(["2"]))
    );
}

#[test]
fn a_change_that_hangs_the_suite_or_deletes_it_is_held_back_as_unmeasured() {
    let world = World::new(&project("timeout = '3s'"));
    super::give_identity(&world);
    world.pull(1, "touch hang");
    world.pull(2, "touch two");
    world.pull(3, "rm suite.sh");
    let ran = world.json("queue 1 2 3 --land --jobs 2").exits(2);
    assert_eq!(ran.each("verdict"), json!(["unmeasured", "pass", "unmeasured"]));
    assert_eq!(super::landed_files(&world), "two");
}

#[test]
fn a_base_that_cannot_be_measured_holds_nobody_back() {
    let world = world();
    world.advance("rm suite.sh");
    world.pull(1, "touch one");
    assert_eq!(
        world.json("queue 1").refuses("no verdict on the base").each("state"),
        json!(["waits"])
    );
}

#[test]
fn a_held_back_change_does_not_land_inside_another() {
    let world = world();
    world.pull(1, "touch bad");
    world.pull_from("pr1", 2, "touch two");
    world.pull(3, "touch three");
    world.pull_from("pr3", 4, "touch four");
    let ran = world.json("queue 4 2 1 3").exits(1);
    assert_eq!(
        (ran.each("state"), &ran.report()["plan"]),
        (json!(["lands", "waits", "held", "lands"]), &json!(["3", "4"]))
    );
}

#[test]
fn a_conflict_gives_3_only_if_the_change_was_named() {
    let world = world();
    world.sh("git checkout -qb topic; echo topic >shared; save; git checkout -q main");
    world.advance("echo base >shared");
    assert_eq!(world.json("queue topic").exits(3).each("with"), json!([[]]));
    assert_eq!(world.json("queue").exits(0).each("left_out"), json!([true]));
}

#[test]
fn an_outage_blames_nobody_and_is_not_remembered() {
    let world = world();
    for number in 1..=3 {
        world.pull(number, &format!("touch f{number}"));
    }
    world.json("queue 1 --land").exits(0);
    world.sh("touch ../outage");
    let ran = world.json("queue 2 3 --land").refuses("no longer passes");
    assert_eq!(ran.each("verdict"), json!(["skipped", "skipped"]));
    world.sh("rm ../outage");
    assert_eq!(world.json("queue 2 3").exits(0).report()["plan"], json!(["2", "3"]));
}

#[test]
fn the_repair_of_a_base_without_a_verdict_lands_from_second_place() {
    for (policy, flags) in [("[queue]\nbatch = 1", ""), ("", "--steps")] {
        let world = World::new(&project(policy));
        super::give_identity(&world);
        world.advance("sed -i '1i test -e repair || exit 127' suite.sh");
        world.pull(1, "touch one");
        world.pull(2, "touch repair");
        let ran = world.json(&format!("queue 1 2 --land {flags}")).exits(0);
        assert_eq!(ran.report()["plan"], json!(["2", "1"]), "{flags}");
    }
}

#[test]
fn the_policy_can_ask_for_steps() {
    let world = World::new(&project("[queue]\nsteps = true"));
    world.pull(1, "touch bad");
    world.pull(2, "touch repair");
    assert_eq!(world.json("queue 1 2").exits(1).report()["plan"], json!(["2"]));
}
