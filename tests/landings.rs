//! What one change lands, and what may and may not alter that.

use serde_json::json;

use crate::support::World;

const METHODS: [&str; 3] = ["merge", "squash", "rebase"];

#[test]
fn a_conflicted_path_has_its_real_name() {
    let write = |text: &str| {
        format!(r#"for name in $'a\tb' 'c"d' $'e\nf' größe; do echo {text} >"$name"; done"#)
    };
    let world = World::new(&write("old"));
    world.pull(1, &write("theirs"));
    world.pull(2, "echo file >place");
    world.advance(&format!("{}; mkdir place; echo 1 >place/inner", write("ours")));
    for method in METHODS {
        let ran = world.json(&format!("order 1 2 --method {method}")).exits(3);
        assert_eq!(ran.each("conflicts"), json!([["a\tb", "c\"d", "e\nf", "größe"], ["place"]]));
    }
}

#[test]
fn a_conflict_with_no_path_has_gits_reason() {
    let world = World::new("mkdir old; seq 9 >old/a; seq 20 29 >old/b");
    world.pull(1, "echo new >old/c");
    world.pull(2, "git checkout -q --orphan other; git rm -qrf .; echo 1 >unrelated");
    world.advance("mkdir x y; git mv old/a x; git mv old/b y");
    for method in METHODS {
        let ran = world.json(&format!("order 1 2 --method {method}")).exits(3);
        assert_eq!(ran.each("verdict"), json!(["conflict", "conflict"]));
        assert_eq!(ran.each("conflicts"), json!([[], []]));
        let reasons = ran.each("reason").to_string();
        assert!(reasons.contains("rename split") && reasons.contains("unrelated"), "{reasons}");
    }
}

#[test]
fn a_change_that_lands_nothing_is_empty() {
    let world = World::new("echo 1 >a");
    world.pull(1, "echo 1 >merged");
    world.pull(2, "echo 1 >squashed");
    world.pull(3, "echo 2 >a; save; echo 1 >a");
    world.pull(4, "echo 1 >new");
    world.advance("git merge -q pr1; echo 1 >squashed");
    for method in METHODS {
        let ran = world.json(&format!("order 1 2 3 4 --method {method}")).exits(0);
        assert_eq!(ran.each("empty"), json!([true, true, true, false]));
    }
}

#[test]
fn the_bases_newer_work_reads_backwards_and_does_not_land() {
    let world = World::new("seq 30 >both; echo 1 >base");
    world.pull(1, "echo 1 >own; sed -i 1s/$/x/ both");
    world.advance("echo 2 >base; sed -i 30s/$/y/ both");
    let ran = world.json("landing-diff 1").exits(0);
    assert_eq!(
        ran.each("lands")[0],
        json!([
            { "path": "both", "status": "M", "added": 1, "removed": 1 },
            { "path": "own", "status": "A", "added": 1, "removed": 0 },
        ])
    );
    assert_eq!(ran.each("reads_backwards")[0], json!(["base", "both"]));
    world.json("landing-diff 1 --strict").exits(1);
}

#[test]
fn a_rename_says_from_where_and_a_binary_file_has_no_counts() {
    let world = World::new("seq 30 >old; echo 1 >gone");
    world.pull(1, r"git mv old new; rm gone; printf '\0' >binary");
    let ran = world.json("landing-diff 1 --strict").exits(0);
    assert_eq!(
        ran.each("lands")[0],
        json!([
            { "path": "binary", "status": "A", "added": null, "removed": null },
            { "path": "gone", "status": "D", "added": 0, "removed": 1 },
            { "path": "new", "from": "old", "status": "R", "added": 0, "removed": 0 },
        ])
    );
}

#[test]
fn a_childs_deletion_does_not_land_after_its_parent_was_squashed() {
    let world = World::new("echo 1 >a");
    world.pull(1, "echo 1 >temporary");
    world.pull_from("pr1", 2, "rm temporary; echo 2 >a");
    world.json("plan-suite 1 2 --method squash -- test -f temporary").exits(0);
    world.json("plan-suite 1 2 --method merge -- test ! -f temporary").exits(0);
    world.advance("git merge -q --squash pr1");
    let ran = world.json("landing-diff 2").exits(0);
    assert_eq!(
        ran.each("lands")[0],
        json!([{ "path": "a", "status": "M", "added": 1, "removed": 1 }])
    );
    assert_eq!(ran.each("reads_backwards")[0], json!(["temporary"]));
}

#[test]
fn the_method_is_the_bases_unless_a_flag_names_one() {
    let world = World::new("echo 1 >a");
    world.pull(1, "echo 2 >a; save; echo 1 >a");
    world.advance(r#"echo 3 >a; printf '[merge]\nmethod = "rebase"\n' >landgate.toml"#);
    assert_eq!(world.json("order 1").exits(3).report()["method"], "rebase");
    assert_eq!(world.json("order 1 --method merge").exits(0).report()["method"], "merge");
}

#[test]
fn the_bases_attributes_rule_a_merge_unless_the_policy_says_no() {
    let world = World::new("echo 1 >log");
    world.pull(1, "echo theirs >>log");
    world.pull(2, "echo theirs >>log; echo 'log merge=union' >.gitattributes");
    world.advance("echo ours >>log");
    assert_eq!(world.json("order 1 2").each("conflicts"), json!([["log"], ["log"]]));
    world.advance("echo 'log merge=union' >.gitattributes");
    world.json("order 1").exits(0);
    world.advance(r"printf '[merge]\nattributes = false\n' >landgate.toml");
    world.json("order 1").exits(3);
}

#[test]
fn nothing_of_the_users_alters_a_landing() {
    let world = World::new("mkdir old; seq 9 >old/a; echo 1 >log; seq 30 60 >b");
    world.pull(1, "echo new >old/c");
    world.pull(2, "echo theirs >>log");
    world.pull(3, "sed -i 1s/$/x/ b");
    world.advance("git mv old new; git mv b moved; echo ours >>log");
    let answers = || {
        world.sh("rm -rf ../state");
        METHODS.map(|method| {
            let invocation = world.landgate(&format!("order 1 2 3 --json --method {method}"));
            invocation.run().exits(3).report()["changes"].clone()
        })
    };
    let plain = answers();
    assert_eq!([0, 1].map(|change| &plain[0][change]["verdict"]), ["conflict"; 2]);

    world.sh(r#"git fetch -q origin refs/pull/2/head; git replace FETCH_HEAD main
         mkdir -p ~/.config/git ~/hooks .git/info
         echo '* merge=union' | tee .gitattributes .git/info/attributes >~/.config/git/attributes
         printf '#!/bin/sh\nexit 1\n' >~/hooks/reference-transaction; chmod +x ~/hooks/*
         for file in .git/config ~/.gitconfig; do
             for setting in 'merge.directoryRenames true' 'merge.renames false' 'merge.default union' \
                 'commit.gpgSign true' 'user.useConfigOnly true' "core.hooksPath $HOME/hooks"
             do git config -f $file $setting; done
         done"#);
    assert_eq!(answers(), plain);
    let from_a_git_alias =
        world.landgate("order 2").env("GIT_CONFIG_PARAMETERS", "'merge.default'='union'");
    from_a_git_alias.run().exits(3);
}
