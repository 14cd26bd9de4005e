//! A pass that one machine has signed stands in for a run on another, and nothing else does.

use landgate_test_forges::{Access, TestForge};
use serde_json::{Value, json};

use super::sandboxed;
use crate::support::{Invocation, OnGitea, Ran, World};

const REF: &str = "refs/landgate-passes/v1";

/// The guard shares its passes, and the base trusts the key `ci` but not the key `stranger`.
fn world_running(run: &str) -> World {
    let world = sandboxed(run, "share = true\ntoolchain = 'echo 1.0'", "");
    world.sh_in(
        ".",
        "for name in ci stranger; do ssh-keygen -qt ed25519 -N '' -C $name -f $name; done",
    );
    world.advance(r#"printf '[share]\nsigners = ["%s"]\n' "$(cat ../ci.pub)" >>landgate.toml"#);
    world
}

fn world() -> World {
    world_running("true")
}

/// `landgate --json` with an empty state folder, and a `HOME` and `PATH` of its own.
fn new_machine(world: &World, arguments: &str) -> Invocation {
    let home = world.sh_in(".", "mktemp -d $ROOT/machine.XXXXXX");
    let path = format!("{home}/bin:{}", std::env::var("PATH").unwrap());
    let call = world.landgate(&format!("--json {arguments}")).env("PATH", path);
    call.env("LANDGATE_STATE_DIR", format!("{home}/state")).env("HOME", home)
}

fn sign(world: &World, change: u32, key: &str) -> Ran {
    new_machine(world, &format!("tree-health {change} --sign-with $ROOT/{key}")).run()
}

fn look_up(world: &World, change: u32) -> Ran {
    new_machine(world, &format!("tree-health {change}")).run()
}

fn records(world: &World) -> Vec<String> {
    let lines = world.sh_in("remote.git", &format!("git grep -h '' {REF} -- || :"));
    lines.lines().map(str::to_owned).collect()
}

/// Runs `script` on the ref's files, and pushes what it makes of them.
fn edit_records(world: &World, script: &str) {
    world.sh_in(
        ".",
        &format!(
            "rm -rf edit; git init -q edit; cd edit; git pull -q ../remote.git {REF}
             {script}
             save; git push -qf ../remote.git HEAD:{REF}"
        ),
    );
}

#[track_caller]
fn assert_ran(ran: &Ran, note: &str) {
    assert_eq!((ran.check(0, "cached"), ran.check(0, "signed_by")), (json!(false), Value::Null));
    assert!(ran.report()["notes"].to_string().contains(note), "{}", ran.report()["notes"]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_pass_on_uncommitted_work_is_not_signed() {
    let world = world();
    let sign = || new_machine(&world, "tree-health . --sign-with $ROOT/ci").run().exits(0);
    world.sh("touch private");
    assert_ran(&sign(), "uncommitted work is not shared");
    assert_eq!(records(&world).len(), 0);
    world.sh("save");
    sign();
    assert_eq!(records(&world).len(), 1);
}

#[test]
#[ignore = "needs bubblewrap"]
fn another_machine_lands_a_signed_tree_without_a_run() {
    let world = world();
    let before = world.fingerprint("clone");
    let call = new_machine(&world, "tree-health 1").env("LANDGATE_SIGNING_KEY", world.path("ci"));
    assert_ran(&call.run().exits(0), "");
    assert_eq!(records(&world).len(), 1);

    let ran = new_machine(&world, "queue 1 --land").run().exits(0);
    assert_eq!((ran.check(0, "cached"), ran.check(0, "signed_by")), (json!(true), json!("ci")));
    assert_eq!(ran.report()["effort"]["run"], 0);
    assert_eq!(ran.report()["tree"], world.sh_in("remote.git", "git rev-parse main^{tree}"));
    assert_eq!(world.fingerprint("clone"), before);
    let is_parked = |path: &std::path::PathBuf| {
        path.is_file() && path.to_str().unwrap().contains("scratch.git/refs/")
    };
    assert!(!world.everything_under(".").iter().any(is_parked));
}

#[test]
#[ignore = "needs Gitea: run cargo xtask gitea"]
fn on_gitea_a_bots_vote_spares_the_queue_its_run() {
    let site = OnGitea::new(
        r#"ssh-keygen -qt ed25519 -N '' -C bot -f ../key; cat >landgate.toml <<END
suite.tests = { run = "true", share = true, toolchain = "echo 1.0" }
votes.min = 1
sandbox = {}
share.signers = ["$(cat ../key.pub)"]
END"#,
    );
    let bot = site.gitea.add_account("bot", Access::Write);
    site.sh(&format!(
        "git remote set-url origin {}; git config user.name Bot; git config user.email bot@example.invalid",
        site.gitea.clone_url(&bot)
    ));
    site.open(1, "touch one");
    site.by(&bot, "vote 1 --sign-with ../key").run().exits(0);
    let second = new_machine(&site, "vote 1 --dry-run").env("GITEA_URL", site.gitea.url());
    assert!(second.run().exits(0).stdout.contains("- tests: signed by bot"));

    let queue = new_machine(&site, "queue --land").env("GITEA_URL", site.gitea.url());
    let ran = queue.env("GITEA_TOKEN", &bot.token).run().exits(0);
    assert_eq!((ran.each("state"), ran.check(0, "signed_by")), (json!(["landed"]), json!("bot")));
    assert_eq!(ran.report()["effort"]["run"], 0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_signer_counts_only_while_the_base_lists_it() {
    // With `paths` the key stays the same when the policy is edited.
    let world = world();
    world.advance("sed -i \"s/^share = true/&\\npaths = ['one']/\" landgate.toml");
    sign(&world, 1, "ci").exits(0);
    world.advance("echo '# A remark.' >>landgate.toml");
    assert!(world.landgate("tree-health 1").run().exits(0).stdout.contains("g signed by ci"));
    world.advance(r#"sed -i "s|$(cat ../ci.pub)|$(cat ../stranger.pub)|" landgate.toml"#);
    assert_ran(&world.json("tree-health 1").exits(0), "its signer is not in the base's");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_pass_counts_only_within_the_bases_max_age() {
    // With `paths` the key stays the same when the policy is edited.
    let world = world();
    world.advance("sed -i \"s/^share = true/&\\npaths = ['one']/\" landgate.toml");
    sign(&world, 1, "ci").exits(0);
    world.advance("echo \"max_age = '1h'\" >>landgate.toml");
    assert_eq!(look_up(&world, 1).check(0, "signed_by"), "ci");
    world.advance("sed -i \"s/'1h'/'1s'/\" landgate.toml");
    crate::support::wait_until("it is too old", || {
        look_up(&world, 1).check(0, "signed_by").is_null()
    });
    assert_ran(&look_up(&world, 1).exits(0), "older than");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_change_cannot_add_its_own_signer() {
    let world = world();
    world.pull(2, r#"sed -i "s|^signers = \[|&'$(cat ../stranger.pub)', |" landgate.toml"#);
    assert_ran(&sign(&world, 2, "stranger").exits(0), "nobody will reuse its passes");
    assert_eq!(records(&world).len(), 1);
    assert_ran(&new_machine(&world, "queue 2").run().exits(0), "its signer is not in the base's");
    world.author("git show pr2:landgate.toml >../own.toml");
    let with_own = new_machine(&world, "tree-health 2 --config ../own.toml").run();
    assert_ran(&with_own, "its signer is not in the base's");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_record_that_was_tampered_with_is_passed_over() {
    let world = world();
    world.pull(2, "echo 2 >two");
    sign(&world, 2, "ci").exits(0);
    let other = records(&world).remove(0);
    world.sh_in("remote.git", &format!("git update-ref -d {REF}"));
    sign(&world, 1, "ci").exits(0);
    let sound = records(&world).remove(0);
    let [format, _, key, time, signature] = sound.split(' ').collect::<Vec<_>>()[..] else {
        panic!()
    };
    let [.., other_time, other_signature] = other.split(' ').collect::<Vec<_>>()[..] else {
        panic!()
    };
    let at = |shift: i64| time.parse::<i64>().unwrap() + shift;
    for (line, note) in [
        (format!("{format} 1 {key} {time}"), "it is damaged"),
        (format!("{format} 1 {key} {time} "), "its signer is not"),
        (format!("{format} 1 {key} {time} {}", &signature[..120]), "does not match"),
        (format!("{format} 1 {key} {} {signature}", at(1)), "does not match"),
        (format!("{format} 1 {key} {other_time} {other_signature}"), "does not match"),
        (format!("{format} 1 {key} {} {signature}", at(-8 * 86400)), "older than"),
        (format!("{format} 1 {key} {} {signature}", at(86400)), "in the future"),
        (format!("{format} 2 {key} {time} {signature}"), "does not read"),
    ] {
        edit_records(&world, &format!("echo '{line}' >{}", &key[..2]));
        assert_ran(&look_up(&world, 1).exits(0), note);
    }
    edit_records(&world, &format!("printf 'nonsense\\r\\n\\n{sound}\\r\\n' >{}", &key[..2]));
    assert_eq!(look_up(&world, 1).check(0, "signed_by"), "ci");

    world.sh_in("remote.git", &format!("git update-ref {REF} main:landgate.toml"));
    assert_ran(&sign(&world, 1, "ci").exits(0), "it is damaged");
    assert_eq!(look_up(&world, 1).check(0, "signed_by"), "ci");
}

#[test]
#[ignore = "needs bubblewrap"]
fn another_toolchain_or_variable_is_another_key() {
    let world = world();
    world.sh_in(".", "mkdir tools; echo 1.0 >tools/version");
    world.advance(
        r#"sed -i "s|echo 1.0|cat $ROOT/tools/version|; s|^\[sandbox\]|&\nread = ['$ROOT/tools']|" landgate.toml
           printf '[env]\npass = ["MODE"]\n' >>landgate.toml"#,
    );
    sign(&world, 1, "ci").exits(0);
    assert_eq!(look_up(&world, 1).check(0, "signed_by"), "ci");
    assert_ran(&new_machine(&world, "tree-health 1").env("MODE", "fast").run(), "");
    assert_ran(&new_machine(&world, "tree-health 1 --rerun").run(), "");
    world.sh_in(".", "echo 2.0 >tools/version");
    assert_ran(&look_up(&world, 1), "");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_fault_of_this_machine_is_not_blamed_on_the_first_tree_without_a_shared_pass() {
    let world = world_running("tool");
    world.pull(2, "echo 2 >two");
    world.install("tool", "true");
    world.json("tree-health main 1 --sign-with ../ci").exits(0);
    world.install("tool", "false");
    let call = world.landgate("--json sequence 1 2").env("LANDGATE_STATE_DIR", world.path("other"));
    let ran = call.run();
    assert_eq!(ran.report()["base"]["verdict"], "fail");
    assert_eq!([0, 1].map(|step| ran.check(step, "inherited")), [true, true]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_a_clean_pass_is_shared() {
    let run = "test ! -e red; test ! -e edit || echo >>landgate.toml
        test ! -e flaky || test -e /$(cat flaky)/second || { touch /$(cat flaky)/second; false; }";
    let world = world_running(run);
    world.advance(
        r#"mkdir ../runs; sed -i "s|^share = true|&\nretries = 1|; s|^\[sandbox\]|&\nwrite = ['$ROOT/runs']|" landgate.toml"#,
    );
    world.pull(2, "touch red");
    world.pull(3, "touch edit");
    world.pull(4, "echo $ROOT/runs >flaky");
    // A failure has the base measured, whose pass is a clean one.
    sign(&world, 2, "ci").exits(1);
    let of_base = records(&world);
    assert_eq!(of_base.len(), 1);
    assert_ran(&sign(&world, 3, "ci").exits(0), "since it altered tracked files");
    assert_eq!(sign(&world, 4, "ci").exits(0).check(0, "flaky"), true);
    assert_eq!(records(&world), of_base);
    assert_ran(&look_up(&world, 2).exits(1), "");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_pass_of_a_tree_that_has_failed_here_is_not_shared() {
    let world = world_running("test ! -e one || tool");
    world.install("tool", "false");
    world.json("tree-health 1 --sign-with ../ci").exits(1);
    let of_base = records(&world);
    assert_eq!(of_base.len(), 1);
    world.install("tool", "true");
    let ran = world.json("tree-health 1 --sign-with ../ci --rerun");
    assert_eq!((ran.check(0, "verdict"), ran.check(0, "flaky")), ("pass".into(), true.into()));
    assert_eq!(records(&world), of_base);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_run_that_will_be_signed_sees_no_key_and_no_list_of_changes() {
    let world = world_running(
        "echo ${LANDGATE_CHANGED:+list}; cat ~/keys/ci 2>/dev/null || :; cat ~/keys/other",
    );
    world.sh_in(".", "mkdir ~/keys; cp ci ~/keys; echo other >~/keys/other");
    world.advance("sed -i \"s|^\\[sandbox\\]|&\\nread = ['~/keys']|\" landgate.toml");
    world.advance("sed -i \"s|^share = true|&\\nincremental = ['*']|\" landgate.toml");
    (2..=3).for_each(|number| _ = world.pull(number, &format!("echo >change{number}")));
    world.json("queue 1 --land").exits(0);
    let log = world.json("tree-health 2 --sign-with $ROOT/home/keys/ci").exits(0).check_log(0);
    assert_eq!(log, "\nother\n");
    world.json("queue 2 --land").exits(0);
    assert!(world.json("tree-health 3").exits(0).check_log(0).starts_with("list\n-----BEGIN"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn eight_machines_push_at_once_and_all_are_kept() {
    let world = world();
    (2..=8).for_each(|number| _ = world.pull(number, &format!("echo >change{number}")));
    let calls =
        (1..=8).map(|it| new_machine(&world, &format!("tree-health {it} --sign-with ../ci")));
    let running = Vec::from_iter(Vec::from_iter(calls).into_iter().map(Invocation::spawn));
    running.into_iter().for_each(|it| assert_eq!(it.wait().exits(0).report()["notes"], json!([])));
    let ran = new_machine(&world, "tree-health 1 2 3 4 5 6 7 8").run().exits(0);
    assert!((0..8).all(|index| ran.check(index, "signed_by") == "ci"), "{}", ran.stdout);
}

/// Puts made-up records in place of the file that the pass of pull request 1 goes into, and has that pass
/// signed again. Each group is a number of records, and how many hours their time is ahead of the signer's
/// clock. It returns how many of each group are left.
fn sign_beside(world: &World, groups: &[(usize, i64)]) -> Vec<usize> {
    sign(world, 1, "ci").exits(0);
    let own = records(world).pop().unwrap();
    let [_, _, key, time, signature] = own.split(' ').collect::<Vec<_>>()[..] else { panic!() };
    let record = |hours: i64| {
        let time = time.parse::<i64>().unwrap() + hours * 3600;
        format!("landgate-pass 1 {} {time} {signature}", &key[..2].repeat(32))
    };
    let text = groups.iter().map(|&(count, hours)| format!("{}\n", record(hours)).repeat(count));
    std::fs::write(world.path("records"), String::from_iter(text)).unwrap();
    edit_records(world, &format!("cp ../records {}", &key[..2]));
    assert_eq!(records(world).len(), groups.iter().map(|(count, _)| count).sum::<usize>());

    sign(world, 1, "ci").exits(0);
    assert_eq!(look_up(world, 1).check(0, "signed_by"), "ci");
    let kept = records(world);
    groups
        .iter()
        .map(|&(_, hours)| kept.iter().filter(|it| **it == record(hours)).count())
        .collect()
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_signer_whose_clock_is_wrong_keeps_the_fresh_records_of_others() {
    // It is an hour slow, a year slow, or a year fast.
    for hours in [1, 8760, -8760] {
        assert_eq!(sign_beside(&world(), &[(40, hours)]), [40], "{hours}");
    }
    // It is a year fast, and has signed several times since the others did.
    assert_eq!(sign_beside(&world(), &[(40, -8760), (14, 0)]), [40, 14]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn old_records_go_as_new_ones_come_and_the_ref_has_no_history() {
    let world = world();
    assert_eq!(sign_beside(&world, &[(40, -8 * 24), (5, -6 * 24), (15, -1)]), [0, 5, 15]);
    assert_eq!(world.sh_in("remote.git", &format!("git rev-list --count {REF}")), "1");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_full_file_loses_only_its_first_record() {
    let world = world();
    sign(&world, 1, "ci").exits(0);
    let room = (1 << 20) / (records(&world)[0].len() + 1);
    assert_eq!(sign_beside(&world, &[(1, 8760), (room - 1, 8761)]), [0, room - 1]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_record_of_a_later_format_is_kept() {
    let world = world();
    sign(&world, 1, "ci").exits(0);
    edit_records(&world, "echo \"landgate-pass 2 cd $(date +%s) new\" >$(ls)");
    sign(&world, 1, "ci").exits(0);
    let kept = records(&world);
    assert!(kept.len() == 2 && kept[0].ends_with(" new"), "{kept:?}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_push_that_is_refused_is_a_note() {
    let world = world();
    world.sh_in("remote.git", "git config receive.hideRefs refs/landgate-passes");
    let sign = |flags| world.json(&format!("tree-health 1 --sign-with ../ci {flags}")).exits(0);
    assert_ran(&sign(""), "a pass was not shared");
    world.sh_in("remote.git", "git config --unset receive.hideRefs");
    assert!(sign("").report()["notes"].to_string().contains("--rerun"));
    sign("--rerun");
    assert_eq!((records(&world).len(), &sign("").report()["notes"]), (1, &json!([])));
}

#[test]
#[ignore = "needs ssh-keygen"]
fn a_key_that_cannot_be_used_is_refused_before_any_run() {
    let world = world();
    world.sh_in(".", "ssh-keygen -qt ed25519 -N passphrase -f locked");
    world.landgate("tree-health 1 --sign-with ../locked").run().refuses("cannot sign");
    let key = world.sh_in(".", "cat ci");
    let ran = world.landgate("tree-health 1").env("LANDGATE_SIGNING_KEY", &key).run();
    assert!(!ran.refuses("not a file").stderr.contains(key.lines().nth(1).unwrap()));
    for command in ["control", "why-env"] {
        let ran = world.landgate(&format!("{command} 1 --sign-with ../ci")).run().exits(2);
        assert!(ran.stderr.contains("shares no pass"), "{}", ran.stderr);
    }
    world.advance("sed -i '/^.sandbox/d' landgate.toml");
    world.landgate("tree-health 1 --sign-with ../ci").run().refuses("only in the sandbox");
    world.advance("sed -i '/^toolchain/d' landgate.toml");
    world.landgate("tree-health 1").run().refuses("`share` without `toolchain`");
}
