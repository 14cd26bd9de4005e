//! `refs`: the census.

mod pruning;

use serde_json::{Value, json};

use crate::support::World;

/// `leak REF FILE [START]` points REF at a new commit that adds FILE, and leaves no other trace.
const LEAK: &str = r#"leak() {
    export GIT_INDEX_FILE=$ROOT/index; git read-tree "${3:-main}"
    git update-index --add --cacheinfo "100644,$(echo "$2" | git hash-object -w --stdin),$2"
    git update-ref "$1" "$(git commit-tree -m "$2" -p "${3:-main}" "$(git write-tree)")"
    unset GIT_INDEX_FILE
}"#;

fn leaky(script: &str) -> World {
    let world = World::new("echo 1 >file");
    world.leak(script);
    world
}

impl World {
    fn leak(&self, script: &str) -> String {
        self.sh(&format!("{LEAK}\n{script}"))
    }

    /// Each family's refs and commits, by its prefix.
    fn families(&self) -> Value {
        let report = self.json("refs").report();
        let entry = |family: &Value| {
            (
                family["prefix"].as_str().unwrap().to_owned(),
                json!([family["refs"], family["commits"]]),
            )
        };
        Value::Object(report["families"].as_array().unwrap().iter().map(entry).collect())
    }
}

#[test]
fn each_family_is_charged_with_what_it_alone_keeps_alive() {
    let world = leaky(
        "leak refs/pr/1 a; leak refs/pr/2 b refs/pr/1; git update-ref refs/pr/3 main; git pack-refs --all
         leak refs/gate/run-1/x/head c refs/pr/1; leak refs/gate/run-2/x/head d
         git update-ref refs/alone main",
    );
    let before = world.fingerprint("clone");
    assert_eq!(
        world.families(),
        json!({"refs/pr/": [3, 1], "refs/gate/": [2, 2], "refs/alone": [1, 0]})
    );
    let report = world.json("refs").exits(1).report();
    let bytes = |range| {
        json!(
            world
                .sh(&format!("git rev-list --objects --disk-usage {range}"))
                .parse::<u64>()
                .unwrap()
        )
    };
    assert_eq!(report["families"][1]["bytes"], bytes("refs/pr/2 ^refs/pr/1"));
    assert_eq!(report["pinned"], json!({"commits": 4, "bytes": bytes("--all ^main")}));
    let text = world.landgate("refs").run().stdout;
    assert!(text.starts_with("6 leaked refs in 3 families, pinning 4 commits"), "{text}");
    assert!(
        text.contains("shared 1 commit") && text.ends_with("refs --prune refs/gate/\n"),
        "{text}"
    );
    assert_eq!(world.fingerprint("clone"), before);
}

#[test]
fn a_file_from_the_distant_past_is_not_charged() {
    let world = leaky(
        "seq 20000 >big; save; old=$(git rev-parse HEAD:big); git rm -q big; save; save
         git update-ref refs/tmp/tree $(printf '100644 blob %s\\tagain\\n' $old | git mktree)",
    );
    let size =
        world.sh("git rev-parse refs/tmp/tree | git cat-file --batch-check='%(objectsize:disk)'");
    assert_eq!(world.json("refs").report()["families"][0]["bytes"].to_string(), size);
}

#[test]
fn every_worktree_keeps_its_commits_alive_and_a_reflog_does_not() {
    let world = leaky(
        "leak refs/pr/1 a; leak refs/pr/2 b; git checkout -q refs/pr/1; git checkout -q main",
    );
    assert_eq!(world.families(), json!({"refs/pr/": [2, 2]}));
    world.sh("git worktree add -q --detach ../other refs/pr/1; git -C ../other update-ref refs/bisect/bad refs/pr/2");
    assert_eq!(world.families(), json!({"refs/pr/": [2, 0]}));
}

#[test]
fn refs_that_somebody_has_a_use_for_are_not_leaked() {
    let world = leaky(
        "for name in notes/x stash prefetch/x rewritten/x namespaces/a/b top-bases/x jj/keep/1 bugs/1 exps/a changes/01/1/1 pull/1/head shared/x named/end; do
             git update-ref refs/$name main
         done
         git config --add remote.origin.fetch '+refs/pull/*/head:refs/pull/*/head'
         git config remote.origin.push 'refs/shared/*:refs/shared/*'
         git symbolic-ref refs/named/link refs/named/end; git symbolic-ref HEAD refs/named/link",
    );
    assert_eq!(world.json("refs").exits(0).report()["families"], json!([]));
    world.sh("git update-ref refs/pull/1/merge main; git update-ref refs/headset/1 main");
    assert_eq!(world.families(), json!({"refs/pull/": [1, 0], "refs/headset/": [1, 0]}));
}
