//! The passes that the latest release signed. They stand in for no run, since the version is in their keys.

use std::fs;
use std::time::Duration;

use landgate_common::model::{PASSES_REF, SharedPass, Signer};
use landgate_common::signature;
use serde_json::json;

use super::LATEST;
use crate::support::World;

/// The guard shares its passes, and those of `signer` count for as long as anybody runs these tests.
pub fn world_that_trusts(signer: &str) -> World {
    let share = format!("[share]\nmax_age = '100years'\nsigners = [\n'{signer}',\n]");
    World::with_guard("true", &format!("share = true\ntoolchain = 'true'\n[sandbox]\n{share}"), "")
}

fn world() -> World {
    let world = world_that_trusts(LATEST.sample("signer.pub").trim());
    LATEST.import("passes.txt", &world);
    world
}

fn lines(world: &World) -> Vec<String> {
    let text = world.sh_in("remote.git", &format!("git grep -h '' {PASSES_REF}"));
    text.lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs ssh-keygen"]
fn its_lines_verify() {
    let world = world();
    let signers = [Signer::try_from(LATEST.sample("signer.pub")).unwrap()];
    let lines = lines(&world);
    assert_eq!(lines.len(), 2);
    for line in lines {
        let pass = SharedPass::parse(&line).unwrap();
        assert_eq!(pass.to_string(), line);
        let then = Duration::from_secs(pass.time);
        let signer = pass.claimed_signer(&signers, then, Duration::from_hours(1)).unwrap();
        let statement = SharedPass::statement(pass.key, pass.time);
        assert!(signature::verify(signer, &statement, &pass.signature, &world.root).unwrap());
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn they_spare_no_run_and_cause_no_note_and_a_new_signer_keeps_them() {
    let world = world();
    let released = lines(&world);
    // A reader and a writer open only the file of their own key, so every file gets the lines too.
    fs::write(world.path("lines"), released.join("\n") + "\n").unwrap();
    world.sh_in(
        ".",
        &format!(
            "git init -q edit; cd edit; git pull -q ../remote.git {PASSES_REF}
             for name in $(printf '%02x ' {{0..255}}); do test -e $name || cp ../lines $name; done
             save; git push -q ../remote.git HEAD:{PASSES_REF}"
        ),
    );
    let before = lines(&world);
    let runs_without_a_note = |arguments: &str| {
        let ran = world.json(arguments).exits(0);
        assert_eq!(json!([ran.check(0, "cached"), ran.report()["notes"]]), json!([false, []]));
    };
    runs_without_a_note("tree-health 1");

    world.advance(
        r#"ssh-keygen -qt ed25519 -N '' -f ../key; sed -i "s|^\]|'$(cat ../key.pub)']|" landgate.toml"#,
    );
    runs_without_a_note("tree-health 1 --sign-with ../key");
    let (kept, added): (Vec<_>, Vec<_>) =
        lines(&world).into_iter().partition(|line| released.contains(line));
    assert_eq!((kept, added.len()), (before, 1));
}
