//! `keep = "both"`.

use std::fs;

use fastrand::Rng;
use serde_json::json;

use super::{CHANGELOG, add_entry, on_main, project};
use crate::support::World;

#[test]
fn four_entries_at_one_place_land_in_one_run_by_each_method() {
    for method in ["merge", "squash", "rebase"] {
        let world = project(&format!("{CHANGELOG}[merge]\nmethod = '{method}'"));
        for number in 1..=4 {
            world
                .pull(number, &format!("{}; save; touch {number}", add_entry(&number.to_string())));
        }
        world.pull(5, "sed -i s/old/older/ CHANGELOG.md");
        let forecast = world.json("order 1 2 3 4 5").exits(0).report();
        assert_eq!(forecast["plan"], json!(["1", "2", "3", "4"]));
        assert_eq!(world.json("sequence 1 2 3 4").exits(0).report()["tree"], forecast["tree"]);

        let ran = world.json("queue --land 1 2 3 4 5").exits(3);
        let path = json!(["CHANGELOG.md"]);
        assert_eq!(ran.each("resolved"), json!([null, path, path, path, null]));
        assert!(ran.each("advice")[4].to_string().contains("does more than add whole lines"));
        assert_eq!(
            on_main(&world, "show main:CHANGELOG.md"),
            "# Changes\n- 1\n- 2\n- 3\n- 4\n- old"
        );
        assert_eq!(json!(on_main(&world, "rev-parse main^{tree}")), forecast["tree"]);
        assert!(on_main(&world, "log -1 main").contains("Landgate-Resolved: CHANGELOG.md"));
    }
}

#[test]
fn only_a_heading_or_a_whole_entry_that_both_add_is_written_once() {
    let cases = [
        ("## New\n\n- a\n\n", "## New\n\n- b\n\n", "## New\n\n- a\n\n- b\n\n"),
        ("- a\n", "- a\n- b\n", "- a\n- b\n"),
        (
            "- Fix\n  a\n  Thanks\n",
            "- Fix\n  b\n  Thanks\n",
            "- Fix\n  a\n  Thanks\n- Fix\n  b\n  Thanks\n",
        ),
        ("# New\r\n- a\r\n", "# New\r\n- b\r\n", "# New\r\n- a\r\n- b\r\n"),
    ];
    let world = World::with_policy("[resolve.all]\npaths = ['*']\nkeep = 'both'", "touch 0");
    let write = |texts: [&str; 4]| {
        let each = texts
            .iter()
            .zip(0..)
            .map(|(text, name)| format!("printf -- 'top\n{text}end\n' >{name}\n"));
        String::from_iter(each)
    };
    world.advance(&write([""; 4]));
    world.pull(1, &write(cases.map(|it| it.1)));
    world.advance(&write(cases.map(|it| it.0)));
    world.landgate("plan-suite 1 --keep ../kept -- true").run().exits(0);
    for ((.., expected), name) in cases.into_iter().zip(0..) {
        let merged = fs::read_to_string(world.path(&format!("kept/{name}"))).unwrap();
        assert_eq!(merged, format!("top\n{expected}end\n"));
    }
}

#[test]
fn a_line_that_the_change_has_taken_back_does_not_return_by_a_copy_of_its_first_commit() {
    let world = project(CHANGELOG);
    world.pull(1, &format!("{}; save; sed -i s/wrong/right/ CHANGELOG.md", add_entry("wrong")));
    world.advance(&add_entry("wrong"));
    let advice = world.json("check 1").exits(3).each("advice").to_string();
    assert!(advice.contains("would bring back `- wrong`"), "{advice}");
}

#[test]
fn order_names_just_the_pairs_whose_conflict_stays() {
    let world = project(CHANGELOG);
    world.pull(1, &add_entry("one"));
    world.pull(2, &add_entry("wrong"));
    world.pull(3, &format!("{}; save; sed -i s/wrong/right/ CHANGELOG.md", add_entry("wrong")));
    world.pull(4, "sed -i s/old/new/ CHANGELOG.md");
    world.pull(5, "sed -i s/old/newer/ CHANGELOG.md");
    let dirties = world.json("order 1 2 3 4 5").exits(0).each("dirties");
    for first in 1..=5 {
        let named = dirties[first - 1].as_array().unwrap();
        for then in (1..=5).filter(|then| *then != first) {
            let is_named = named.iter().any(|it| it["id"] == then.to_string().as_str());
            let merged = world.json(&format!("check {first} {then}")).each("conflicts");
            assert_eq!(is_named, merged != json!([[], []]), "{first} {then}");
        }
    }
    let after_the_second: Vec<_> =
        dirties[1].as_array().unwrap().iter().map(|it| &it["id"]).collect();
    assert_eq!(after_the_second, ["3", "4", "5"]);
}

/// A rebase skips the copy of the base's commit, and lands its revert.
#[test]
fn a_push_that_undoes_the_bases_edit_to_a_covered_file_is_seen() {
    for also_on_base in ["true", &add_entry("two")] {
        let world = project(&format!("{CHANGELOG}[merge]\nmethod = 'rebase'"));
        world.advance("seq 9 >>CHANGELOG.md");
        let old = world.pull(1, &add_entry("one"));
        let fix = world.advance("sed -i s/^9$/secure/ CHANGELOG.md");
        world.advance(&format!("{also_on_base}; touch more"));
        world.json(&format!("landing-diff 1 --since {old}")).exits(0);
        world.author(&format!(
            "git checkout -q pr1; git cherry-pick {fix}; git revert --no-edit HEAD; git push -q origin HEAD:refs/pull/1/head"
        ));
        let ran = world.json(&format!("landing-diff 1 --since {old}")).exits(1);
        assert_eq!(ran.each("since")[0]["paths"], json!(["CHANGELOG.md"]));
    }
}

/// Adds, removes and edits a few of `lines`. Each new line is unlike any other.
fn edited(lines: &[String], side: &str, dice: &mut Rng) -> String {
    let mut lines = lines.to_vec();
    for edit in 0..dice.usize(1..4) {
        let at = if dice.bool() { lines.len().min(1) } else { dice.usize(..=lines.len()) };
        let removed = usize::from(dice.u8(..4) == 0 && at < lines.len());
        let added =
            (0..dice.usize(usize::from(removed == 0)..3)).map(|it| format!("{side} {edit} {it}\n"));
        lines.splice(at..at + removed, added);
    }
    lines.concat()
}

#[test]
fn it_alters_no_clean_merge_and_resolves_only_where_both_sides_just_add_lines() {
    const FILES: usize = 120;
    let dice = &mut Rng::with_seed(1);
    let world = World::with_policy("[resolve.all]\npaths = ['f*']\nkeep = 'both'", "touch 0");
    for folder in ["old", "ours", "theirs"] {
        fs::create_dir(world.path(folder)).unwrap();
    }
    for file in 0..FILES {
        let line =
            |number: usize| if number % 3 == 2 { "\n".into() } else { format!("{number}\n") };
        let old: Vec<String> = (0..dice.usize(1..12)).map(line).collect();
        fs::write(world.path(&format!("old/f{file}")), old.concat()).unwrap();
        for side in ["ours", "theirs"] {
            fs::write(world.path(&format!("{side}/f{file}")), edited(&old, side, dice)).unwrap();
        }
    }
    world.sh(&format!(
        "cp ../old/* .; save old
        for n in $(seq 0 {}); do git checkout -qb b$n main; cp ../theirs/f$n .; git commit -qam b --allow-empty; done
        git checkout -q main; cp ../ours/* .; save ours",
        FILES - 1
    ));
    let names = Vec::from_iter((0..FILES).map(|file| format!("b{file}"))).join(" ");
    let report = world.json(&format!("landing-diff --base refs/heads/main {names}")).report();
    let scratch = world.state().join("scratch.git");

    let mut kinds = [0; 3];
    for (file, change) in report["changes"].as_array().unwrap().iter().enumerate() {
        let merged = world.sh(&format!(
            "tree=$(git -c merge.conflictStyle=diff3 merge-tree --write-tree --no-messages main b{file} | head -1 || true)
            git show $tree:f{file} >../merged; echo $tree"
        ));
        let text = fs::read_to_string(world.path("merged")).unwrap();
        let lines = Vec::from_iter(text.split_inclusive('\n'));
        let is_marker =
            |line: &&str| ["<<<", "|||", "===", ">>>"].iter().any(|it| line.starts_with(it));
        // Between these two markers, git shows the lines that a side has removed or edited.
        let has_old_lines =
            |pair: &[&str]| pair[0].starts_with("|||") && !pair[1].starts_with("===");
        if !lines.iter().any(is_marker) {
            assert_eq!((&change["tree"], &change["resolved"]), (&json!(merged), &json!(null)));
            kinds[0] += 1;
        } else if lines.windows(2).any(has_old_lines) {
            assert_eq!(change["verdict"], "conflict", "{text}");
            kinds[1] += 1;
        } else {
            let tree = change["tree"].as_str().unwrap_or_else(|| panic!("{text}"));
            world.sh(&format!("git -C {} show {tree}:f{file} >../merged", scratch.display()));
            let expected: String = lines.into_iter().filter(|line| !is_marker(line)).collect();
            assert_eq!(fs::read_to_string(world.path("merged")).unwrap(), expected);
            kinds[2] += 1;
        }
    }
    assert!(kinds.iter().all(|&count| count > 15), "{kinds:?}");
}
