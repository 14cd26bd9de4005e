//! Change ids and workspaces in a repository that jj shares with git.

use serde_json::json;

use super::*;

const JJ: &str = "export JJ_USER=Tester JJ_EMAIL=tester@example.invalid\n";

fn colocated() -> World {
    let world = world(Base::Remote, "");
    world.sh(&format!("{JJ} jj git init --colocate; jj workspace add ../second"));
    world
}

fn change_id(world: &World, folder: &str, revision: &str) -> String {
    world.sh_in(folder, &format!("{JJ} jj log --no-graph -r {revision} -T 'change_id.short(8)'"))
}

#[test]
#[ignore = "needs jj"]
fn a_change_id_is_checked_and_submitted() {
    let world = colocated();
    world.sh(&format!(
        "{JJ} touch bad; jj commit -m bad; jj new main; touch good; jj describe -m good"
    ));
    let [bad, good] = ["'files(bad)'", "@"].map(|it| change_id(&world, "clone", it));
    world.json(&format!("check {bad}")).exits(1);
    world.json(&format!("check {good}")).exits(0);

    world.sh("touch unrecorded");
    world.json("submit @").refuses("not committed: unrecorded");
    world.sh("rm unrecorded");
    assert_eq!(world.json("submit @").exits(0).each("id"), json!([good]));
    assert_eq!(landed(&world, Base::Remote), [good]);
}

#[test]
#[ignore = "needs jj"]
fn a_workspace_is_checked_as_it_is_on_disk_and_its_last_commit_is_submitted() {
    let world = colocated();
    let in_second = |arguments: &str| world.landgate(arguments).in_folder("second").run();
    world.sh_in("second", "touch bad");
    let before = [world.fingerprint("clone"), world.fingerprint("second")];
    in_second("check").exits(1);
    world.json("check ../second").exits(1);
    world.json("check").exits(0);
    in_second("submit").refuses("not committed: bad");
    assert_eq!([world.fingerprint("clone"), world.fingerprint("second")], before);

    world.sh_in("second", &format!("{JJ} rm bad; echo mine >shared; jj commit -m mine"));
    world.advance("echo theirs >shared");
    let next = in_second("submit --json").exits(3).each("next_command")[0].clone();
    world.sh_in("second", &format!("{JJ}{}\necho both >shared; jj squash", next.as_str().unwrap()));
    in_second("submit").exits(0);
    assert_eq!(on_base(&world, Base::Remote, "show main:shared"), "both");
    assert_eq!(landed(&world, Base::Remote), [change_id(&world, "second", "@-")]);
}
