//! What `submit` takes, and what it says.

use serde_json::json;

use super::*;
use crate::queue::suite_runs;

#[test]
fn work_that_is_not_committed_is_refused_with_its_paths() {
    let world = world(Base::Remote, "");
    world.sh("git worktree add -q -b topic ../topic main; cd ../topic; mkdir src; touch src/new");
    for flags in ["", ".", "topic"] {
        submit_in(&world, "topic", flags).run().refuses("not committed: src/new");
    }
    world.sh_in("topic", "save; echo 1 >shared");
    submit_in(&world, "topic", "").run().refuses("not committed: shared");
    let ran = submit_in(&world, "topic", "topic").run().exits(0);
    assert!(ran.stderr.contains("is not submitted: shared"), "{}", ran.stderr);
}

#[test]
fn only_a_commit_of_its_own_has_landed_earlier() {
    let world = world(Base::Local, "[merge]\nmethod = 'squash'");
    work_tree(&world, "topic", "touch topic");
    let commit = submit_in(&world, "topic", "--json").run().exits(0).each("commit");
    let again = submit_in(&world, "topic", "--json").run().exits(0);
    assert_eq!((again.each("state"), again.each("commit")), (json!(["landed-earlier"]), commit));

    work_tree(&world, "by-hand", "touch by-hand");
    let merge = world.sh("git branch fresh; git merge -q --no-ff by-hand; git rev-parse HEAD");
    assert_eq!(world.json("submit by-hand").exits(0).each("commit"), json!([merge]));
    for name in ["fresh", "main"] {
        world.json(&format!("submit {name}")).refuses("has nothing to land");
    }
    world.sh("git checkout -qb copy main~2; touch topic; save copy; git checkout -q main");
    world.json("submit copy").refuses("has nothing to land");

    world.sh("git revert --no-edit main~");
    world.json("submit topic").refuses("has nothing to land");
}

#[test]
fn head_lands_under_the_name_of_its_branch() {
    for command in ["submit HEAD", "queue HEAD --land"] {
        let world = world(Base::Remote, "");
        work_tree(&world, "topic", "touch topic");
        world.landgate(command).in_folder("topic").run().exits(0);
        assert_eq!(on_base(&world, Base::Remote, "log -1 --format=%s main"), "Merge topic");
    }
}

#[test]
fn a_failure_with_what_has_landed_since_says_so_and_the_next_command_shows_it() {
    let world = world(Base::Remote, "");
    for name in ["mine", "a", "left", "b", "c"] {
        work_tree(&world, name, &format!("touch {}", name.replace("mine", "right")));
    }
    for name in ["a", "left", "b", "c"] {
        submit_in(&world, name, "").run().exits(0);
    }
    let text = submit_in(&world, "mine", "").run().exits(1).stdout;
    assert!(
        text.starts_with("mine is held back: it fails together with left, which has landed"),
        "{text}"
    );
    assert!(text.contains("the base has moved") && !text.contains("alone"), "{text}");

    let change = submit_in(&world, "mine", "--json").run().exits(1).report()["changes"][0].take();
    assert_eq!(
        json!([change["state"], change["with"], change["next"]]),
        json!(["held", ["left"], "fix-checks"])
    );
    assert!(change["reason"].as_str().unwrap().contains("the base has moved"));
    let suite = "if bash suite.sh; then echo passes; else echo fails; fi";
    assert_eq!(world.sh_in("mine", suite), "passes");
    world.sh_in("mine", change["next_command"].as_str().unwrap());
    assert_eq!(world.sh_in("mine", suite), "fails");
}

#[test]
fn a_commit_that_was_red_anyway_is_not_named_as_the_partner() {
    let world = world(Base::Local, "");
    work_tree(&world, "mine", "touch right");
    world.sh("touch a; save; touch bad; save; rm bad; save; touch left; save");
    let ran = submit_in(&world, "mine", "--json").run().exits(1);
    assert_eq!(ran.each("with"), json!([null]));
    assert!(ran.stdout.contains("the base has moved"), "{}", ran.stdout);
}

#[test]
fn submitting_again_does_not_bring_back_what_a_force_push_took_out() {
    let world = world(Base::Local, "");
    work_tree(&world, "secret", "touch secret");
    submit_in(&world, "secret", "").run().exits(0);
    world.sh("git reset -q --hard HEAD~");
    for _ in 0..2 {
        submit_in(&world, "secret", "").run().refuses("taken out of the base by a force-push");
    }
}

#[test]
fn a_failure_of_its_own_is_not_put_down_to_the_base() {
    let world = world(Base::Local, "");
    work_tree(&world, "bad", "touch bad-file");
    work_tree(&world, "other", "touch other");
    submit_in(&world, "other", "").run().exits(0);
    let ran = submit_in(&world, "bad", "--json").run().exits(1);
    assert_eq!((ran.each("with"), ran.each("commit")), (json!([[]]), json!([null])));
    assert_eq!(ran.each("checks")[0][1]["excerpt"], json!(["bad-file"]));
    assert!(!ran.stdout.contains("has moved"), "{}", ran.stdout);

    // Submitting it again has it tested again, as naming it does.
    world.sh("touch repair; save");
    submit_in(&world, "bad", "").run().exits(0);
}

#[test]
fn a_conflict_names_its_partner_and_costs_no_run() {
    let world = world(Base::Remote, "");
    for (name, script) in
        [("red", "echo red >shared"), ("a", "touch a"), ("blue", "echo blue >shared")]
    {
        work_tree(&world, name, script);
    }
    for name in ["red", "a"] {
        submit_in(&world, name, "").run().exits(0);
    }
    for _ in 0..2 {
        let change =
            submit_in(&world, "blue", "--json").run().exits(3).report()["changes"][0].take();
        let said = json!([change["with"], change["conflicts"], change["next"]]);
        assert_eq!(said, json!([["red"], ["shared"], "mend-conflict"]));
    }
    assert_eq!(suite_runs(&world), 2);
    assert_eq!(world.json("queue blue").exits(3).each("next"), json!(["mend-conflict"]));
}

#[test]
fn a_red_base_is_nobodys_fault_and_its_repair_lands() {
    let world = world(Base::Local, "");
    world.sh("touch bad; save");
    work_tree(&world, "topic", "touch topic");
    work_tree(&world, "repair", "rm bad");
    let ran = submit_in(&world, "topic", "--json").run().refuses("the base is red");
    assert_eq!(
        json!([ran.each("state"), ran.report()["base"]["verdict"]]),
        json!([["waits"], "fail"])
    );
    submit_in(&world, "repair", "").run().exits(0);
    submit_in(&world, "topic", "").run().exits(0);
}

#[test]
fn the_first_policy_lands_by_its_own_checks() {
    let world = World::new("printf 'test:\\n\\tsh test.sh\\n' >Makefile; touch test.sh");
    give_identity(&world);
    world.landgate("init").run().exits(0);
    assert!(world.sh("cat landgate.toml").contains("protect = [\"landgate.toml\"]"));
    world.sh("git checkout -qb policy; save");
    world.landgate("submit").run().exits(0);
    world.sh("echo '# more' >>landgate.toml; save");
    world.landgate("submit").run().refuses("consent to edit landgate.toml");
}
