//! Changes that alter what a check sees, or what a rebase skips, without editing the file itself.

use serde_json::json;

use crate::support::World;

const SUBMODULE: &str =
    "git init -q -b main ../lib; (cd ../lib; echo 'test ! -e bad' >check.sh; save)
    git -c protocol.file.allow=always submodule -q add $ROOT/lib vendor/lib";

fn policy(table: &str) -> String {
    format!("cat >landgate.toml <<'END'\n[guard.check]\n{table}\nEND")
}

#[test]
fn a_link_that_leads_elsewhere_does_not_meet_an_old_build() {
    let world = World::new(&format!(
        "echo true >good.sh; echo false >bad.sh; ln -s good.sh impl.sh\n{}",
        policy(
            "run = 'test out -nt impl.sh || cp impl.sh out; sleep 0.02; touch out; sh out'\nwarm = ['out']"
        )
    ));
    world.pull(1, "touch other");
    world.pull(2, "ln -sf bad.sh impl.sh");
    assert_eq!(world.json("tree-health 1 2").each("verdict"), json!(["pass", "fail"]));
}

#[test]
fn a_removed_submodule_does_not_stay_in_a_warm_folder() {
    let world = World::new(&format!(
        "{SUBMODULE}\n{}",
        policy("run = 'cat vendor/lib/check.sh'\nwarm = ['vendor']")
    ));
    world.pull(1, "touch other");
    world.pull(2, "git rm -q vendor/lib");
    assert_eq!(world.json("tree-health 1 2").each("verdict"), json!(["pass", "fail"]));
}

#[test]
fn attributes_cannot_alter_a_trusted_file() {
    let world = World::new(&format!(
        "echo eval >banned.txt; echo fine >code\n{}",
        policy("run = '! grep -Ff banned.txt code'\ntrusted = ['banned.txt']")
    ));
    world.pull(1, "echo eval >code; echo '*.txt text eol=crlf' >.gitattributes");
    world.pull(2, "echo '*.bat text eol=crlf' >.gitattributes");
    assert_eq!(world.json("tree-health 1").exits(1).report()["notes"].as_array().unwrap().len(), 1);
    assert_eq!(world.json("tree-health 2").exits(0).report()["notes"], json!([]));
}

#[test]
fn a_trusted_script_may_lie_in_a_submodule() {
    let world = World::new(&format!(
        "{SUBMODULE}\n{}",
        policy("run = 'sh vendor/lib/check.sh'\ntrusted = ['vendor/lib/check.sh']")
    ));
    world.pull(1, "(cd ../lib; echo true >check.sh; save); git -C vendor/lib pull -q; touch bad");
    let ran = world.json("tree-health 1").exits(1);
    assert!(
        ran.stderr.contains("edits vendor/lib") && !ran.stderr.contains("does not have"),
        "{}",
        ran.stderr
    );
}

#[test]
fn a_rebase_compares_patches_by_the_attributes_of_the_head() {
    let world = World::new("seq 40 >lock; echo 'lock -diff' >.gitattributes");
    world.pull(1, "sed -i s/^10$/ten/ lock");
    world.advance(
        "sed -i s/^35$/x/ lock; save; git cherry-pick pr1 >/dev/null; sed -i s/^ten$/10/ lock",
    );
    let tree = world.author("git checkout -q pr1; git rebase -q main; git rev-parse HEAD^{tree}");
    let ran = world.json("sequence 1 --method rebase -- true");
    assert_eq!((ran.each("tree"), ran.each("empty")), (json!([tree]), json!([false])));
}
