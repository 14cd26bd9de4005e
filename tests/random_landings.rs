//! On random histories, every landing is what git itself makes in a checkout.

use serde_json::Value;

use crate::support::histories::{History, seeds};

const BRANCHES: usize = 4;

#[test]
fn merges_are_those_of_git_merge() {
    agrees_with("merge", "git merge -q --no-ff --no-edit $1");
}

#[test]
fn squashes_are_those_of_git_merge_squash() {
    agrees_with("squash", "git merge -q --squash $1 && git commit -q --allow-empty -m squash");
}

#[test]
fn rebases_are_those_of_git_rebase() {
    agrees_with("rebase", "git rebase -q $tip $(git rev-parse $1)");
}

/// `land` puts the branch `$1` on `$tip`, which is checked out.
fn agrees_with(method: &str, land: &str) {
    let mut all = Vec::new();
    for seed in seeds(8) {
        let History { world, branches } = History::random(seed, BRANCHES);
        let names = branches.join(" ");
        let order = world.json(&format!("order {names} --method {method}"));
        let plan = order.report()["plan"].as_array().unwrap().clone();
        let plan: Vec<&str> = plan.iter().map(|id| id.as_str().unwrap()).collect();
        let sequence = world.json(&format!("sequence {names} --method {method} -- true"));

        // Each branch alone, then the sequence up to its first conflict, then the advised plan.
        // On a few histories `git merge` dies, and leaves its index locked.
        let by_git = world.sh(&format!(
            "git config maintenance.auto false
             step() {{
                 git checkout -qf --detach $tip
                 if {{ {land}; }} >/dev/null 2>&1; then tip=$(git rev-parse HEAD); git rev-parse HEAD:
                 else rm -rf .git/{{rebase-merge,index.lock}}; git reset -q --hard; git clean -qfd; echo conflict; false; fi
             }}
             for branch in {names}; do tip=main; step $branch || true; done; echo
             tip=main; for branch in {names}; do step $branch || break; done; echo
             tip=main; for branch in {}; do step $branch; done; echo end",
            plan.join(" ")
        ));
        let by_git: Vec<Vec<&str>> =
            by_git.split("\n\n").map(|part| part.lines().collect()).collect();
        let context = format!("seed {seed}, {method}");
        assert_eq!(landings(&order.report()), by_git[0], "alone: {context}");
        assert_eq!(landings(&sequence.report()), by_git[1], "in turn: {context}");
        let last = by_git[2].iter().rev().nth(1).copied();
        assert_eq!(order.report()["tree"].as_str(), last, "the plan: {context}");
        all.extend(landings(&order.report()));
    }
    let conflicts = all.iter().filter(|landing| *landing == "conflict").count();
    assert!(0 < conflicts && conflicts < all.len(), "the seeds must give both answers");
}

/// A tree's id or `conflict`, for each change that was reached.
fn landings(report: &Value) -> Vec<String> {
    let landing = |change: &Value| {
        let conflict = (change["verdict"] == "conflict").then_some("conflict");
        change["tree"].as_str().or(conflict).map(str::to_owned)
    };
    report["changes"].as_array().unwrap().iter().filter_map(landing).collect()
}
