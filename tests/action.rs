//! `action.yml`, with an archive that is served on loopback.

use std::fs;

use serde_json::json;

use crate::support::workflow::{self, Release};
use crate::support::{Invocation, World};

/// Serves an archive whose landgate is the real one, and leaves none on `PATH`.
fn released() -> (World, Release) {
    let world = World::new("touch a");
    let real = env!("CARGO_BIN_EXE_landgate");
    world.install("landgate", &format!("touch $ROOT/started; exec {real} \"$@\""));
    let release = Release::serve(&world);
    world.install("landgate", "echo 'not the installed one'; exit 127");
    (world, release)
}

/// Prepares a job that uses the action, and then prints landgate's help. `inputs` replace the pins.
fn action(world: &World, release: &Release, inputs: &[(&str, &str)]) -> Invocation {
    let mut with = json!({"url": release.url, "sha256": release.sha256});
    inputs.iter().for_each(|&(name, value)| with[name] = value.into());
    let steps = json!([{"uses": "us/landgate@COMMIT", "with": with}, {"run": "landgate --help"}]);
    workflow::job(world, &json!({"jobs": {"it": {"steps": steps}}}).to_string(), "it", &[])
}

#[test]
#[ignore = "needs curl"]
fn it_installs_landgate_for_later_steps_and_leaves_the_checkout_alone() {
    let (world, release) = released();
    let before = world.fingerprint("clone");
    assert!(action(&world, &release, &[]).run().exits(0).stdout.contains("Usage: landgate"));
    assert_eq!(world.fingerprint("clone"), before);
}

#[test]
#[ignore = "needs curl"]
fn it_unpacks_and_runs_no_archive_but_the_pinned_one() {
    let (world, release) = released();
    let unpacked = || world.sh_in(".", "find . -path './landgate.*/bin/landgate'");
    let (other, missing) = ("0".repeat(64), format!("{}.missing", release.url));
    for (input, value, message) in [
        ("sha256", other.as_str(), format!("SHA-256 is {}, not {other}", release.sha256)),
        ("sha256", "", "not pinned".into()),
        ("sha256", &release.sha256[..63], "not pinned".into()),
        ("url", "", "not pinned".into()),
        ("url", &missing, "404".into()),
    ] {
        let ran = action(&world, &release, &[(input, value)]).run();
        assert!(ran.code != Some(0) && ran.stderr.contains(&message), "{}", ran.transcript());
        assert!(unpacked().is_empty() && !world.path("started").exists());
    }
    action(&world, &release, &[]).run().exits(0);
    assert!(!unpacked().is_empty() && world.path("started").exists());
}

#[test]
#[ignore = "needs curl"]
fn its_arguments_stay_text_and_its_exit_code_is_landgates() {
    let (world, release) = released();
    let branch = r#"$(touch${IFS}run)`touch${IFS}run`;'"&{a,b}"#;
    let mut push = world.binary("git", "push -q origin");
    push.command.arg(format!("HEAD:refs/heads/{branch}"));
    push.run().exits(0);
    let head = world.pull(1, "touch b");
    let args = format!("tree-health 1\r\n  --base origin/{branch}\n-- test -e *\n");
    action(&world, &release, &[("args", &args), ("report", "../my report")]).run().exits(1);
    let report = fs::read(world.path("my report")).unwrap();
    let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    assert_eq!(report["changes"][0]["head"], head);
    assert!(report["base"]["ref"].as_str().unwrap().ends_with(branch), "{report}");
    assert_eq!(world.sh("ls"), "a");
}

#[test]
#[ignore = "needs curl"]
fn the_signing_key_is_a_private_file_for_as_long_as_landgate_runs() {
    let world = World::new("touch a");
    let look = "[ $1 != vote ] || { stat -c %a $LANDGATE_SIGNING_KEY; cat $LANDGATE_SIGNING_KEY; \
                echo \"[$SSH_KEY]\"; echo $LANDGATE_SIGNING_KEY >$ROOT/where; exit 1; }";
    world.install("landgate", look);
    let inputs = [("args", "vote"), ("signing-key", "one\r\ntwo")];
    let ran = action(&world, &Release::serve(&world), &inputs).run().exits(1);
    assert_eq!(ran.stdout, "600\none\ntwo\n[]\n");
    assert!(!fs::exists(world.sh_in(".", "cat where")).unwrap());
}

#[test]
#[ignore = "needs curl and bubblewrap"]
fn it_changes_the_machine_only_when_told_to_allow_the_sandbox() {
    let (world, release) = released();
    world.install("sudo", "\"$@\"");
    world.install("sysctl", "if [ $1 = -n ]; then echo 1; else echo $1 >$ROOT/changed; fi");
    action(&world, &release, &[]).run().exits(0);
    assert!(!world.path("changed").exists());
    action(&world, &release, &[("allow-sandbox", "true")]).run().exits(0);
    assert_eq!(world.sh_in(".", "cat changed"), "kernel.apparmor_restrict_unprivileged_userns=0");
}

#[test]
#[ignore = "needs curl"]
fn it_refuses_an_input_that_it_would_have_to_ignore() {
    let (world, release) = released();
    for (input, value) in [("allow-sandbox", "yes"), ("report", "report.json")] {
        let ran = action(&world, &release, &[(input, value)]).run().exits(2);
        assert!(ran.stderr.contains(input), "{}", ran.stderr);
    }
}
