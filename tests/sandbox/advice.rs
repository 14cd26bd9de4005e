//! What the user is told where the sandbox is in the way, or cannot be made.

use std::net::TcpListener;

use serde_json::Value;

use super::sandboxed;
use crate::support::{Ran, World};

fn diagnosis(ran: &Ran) -> Value {
    let parts = ran.report()["doctor"].take();
    parts.as_array().unwrap().iter().find(|it| it["part"] == "sandbox").unwrap().clone()
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_failure_names_the_key_that_mends_it() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect =
        format!("bash -c ': </dev/tcp/127.0.0.1/{}'", server.local_addr().unwrap().port());
    for (run, table, remedy, mended) in [
        ("cat ~/data/rows", "", "`[sandbox] read`", "read = ['~/data/rows']"),
        ("touch ~/data/new", "read = ['~/data']", "`write`", "write = ['~/data']"),
        (&connect, "", "`network`", "network = true"),
    ] {
        let world =
            sandboxed(run, &format!("[sandbox]\n{table}"), "mkdir ~/data; echo >~/data/rows");
        let said = world.landgate("tree-health 1").env("COLUMNS", "500").run().stdout;
        let said = Vec::from_iter(said.split_whitespace()).join(" ");
        assert!(said.contains(remedy), "{said}");
        world.advance(&format!("echo \"{mended}\" >>landgate.toml"));
        world.json("tree-health 1").exits(0);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_remedy_that_knows_the_cause_gets_no_hint() {
    let remedy =
        |run, rest| sandboxed(run, rest, "").json("tree-health 1").check(0, "remedy").to_string();
    assert!(remedy("exit 127", "").contains("mend PATH; the sandbox hides"));
    assert!(remedy("sleep 600", "timeout = '200ms'").ends_with("(--timeout for a command)\""));
    assert!(!remedy("false", "[sandbox]\nnetwork = true").contains("network"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_setup_that_a_change_edits_is_told_that_it_has_no_network_yet() {
    let world = sandboxed("true", "setup = 'test ! -e red'", "");
    world.pull(2, "sed -i 's/test ! -e red/false/' landgate.toml");
    world.pull(3, "touch red");
    let remedy = "no network until it lands";
    assert!(world.json("queue 2").stdout.contains(remedy));
    let said = world.json("queue 3").stdout;
    assert!(said.contains("mend `setup`") && !said.contains(remedy), "{said}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn write_must_name_a_folder_that_holds_nothing_of_the_callers() {
    let world = sandboxed("true", "[sandbox]\nwrite = ['~/absent']", "");
    world.json("tree-health 1").gives_no_verdict("does not exist");
    world.advance("sed -i \"s|~/absent|$ROOT|\" landgate.toml");
    world.json("tree-health 1").gives_no_verdict("would let it alter");
    world.advance("sed -i \"s|$ROOT|~/|\" landgate.toml");
    world.landgate("tree-health 1").run().refuses("would undo the sandbox");
}

#[test]
#[ignore = "needs bubblewrap"]
fn doctor_finds_that_a_sandbox_can_be_made() {
    assert_eq!(diagnosis(&sandboxed("true", "", "").json("doctor").exits(0))["health"], "ok");
}

#[test]
fn where_no_sandbox_can_be_made_nothing_runs() {
    let world = sandboxed("echo >~/ran", "", "");
    world.install("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
    let ran = world.json("tree-health 1").gives_no_verdict("could not be put in a sandbox");
    assert!(ran.check(0, "remedy").is_string());
    let main = world.sh_in("remote.git", "git rev-parse main");
    world.json("queue 1 --land").exits(2);
    assert_eq!(world.sh_in("remote.git", "git rev-parse main"), main);
    assert!(world.told("ran").is_empty());

    let found = diagnosis(&world.json("doctor").exits(1));
    assert!(found["message"].as_str().unwrap().contains("uid map") && found["remedy"].is_string());

    let without = World::with_guard("true", "", "");
    without.install("bwrap", "exit 1");
    assert_eq!(diagnosis(&without.json("doctor").exits(0))["health"], "limited");
}

#[test]
fn without_bubblewrap_the_remedy_is_to_install_it() {
    let world = sandboxed("true", "", "");
    world.sh_in("bin", "ln -s $(command -v git sh) .");
    let ran = world.landgate("--json tree-health 1").env("PATH", world.path("bin")).run();
    let remedy = ran.gives_no_verdict("could not be put in a sandbox").check(0, "remedy");
    assert!(remedy.as_str().unwrap().contains(if cfg!(target_os = "linux") {
        "install"
    } else {
        "Linux"
    }));
}
