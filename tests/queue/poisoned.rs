//! Whatever is wrong with one change holds back that change, and no other.

use fastrand::Rng;
use landgate_test_forges::{Account, Fault, Head, NewPull, TestForge};
use serde_json::{Value, json};

use super::admission::on_each_forge;
use super::holds::install_hook;
use super::watch::{WATCH, Watcher};
use super::{landed_files, offer, with_branches};
use crate::support::{Hosted, World, wait_until};

/// Each script leaves in `$head` a commit on top of `main` that cannot land.
const NAMELESS_AUTHOR: &str = r#"touch nameless; git add -A
    head=$(printf 'tree %s\nparent %s\nauthor  <> 1 +0000\ncommitter A <a@a> 1 +0000\n\nx\n' $(git write-tree) $(git rev-parse main) |
        git hash-object -t commit -w --stdin --literally)"#;
const DEEP_FOLDERS: &str = r#"git update-index --add --cacheinfo 100644,$(git rev-parse main:shared),$(printf 'd/%.0s' $(seq 520))f
    head=$(git commit-tree -p main -m deep $(git write-tree))"#;
const NO_COMMIT: &str = "head=$(git rev-parse main:shared)";
const DOT_GIT: &str = r#"tree=$( (git ls-tree main; printf '100644 blob %s\t.git\n' $(git rev-parse main:shared)) | git mktree)
    head=$(git commit-tree -p main -m dot-git $tree)"#;
const UNRELATED: &str =
    "touch unrelated; git add -A; head=$(git commit-tree -m root $(git write-tree))";

/// Pushes the commit that `script` makes to `name` on the remote.
fn push_odd(world: &World, script: &str, name: &str) -> String {
    world.author(&format!(
        "git checkout -q --detach main\n{script}\ngit reset -q --hard; git clean -qfd; git push -qf origin $head:{name}; echo $head"
    ))
}

#[test]
fn an_odd_commit_is_named_and_the_others_land() {
    for (script, method, cause) in [
        (NAMELESS_AUTHOR, "squash", "git cannot make the commit"),
        (NAMELESS_AUTHOR, "rebase", "git cannot make the commit"),
        (DEEP_FOLDERS, "merge", "more than 512 deep"),
        (DOT_GIT, "merge", ".git"),
    ] {
        let world = with_branches(&format!("[merge]\nmethod = '{method}'"));
        offer(&world, "a", "touch a");
        push_odd(&world, script, "refs/heads/land/b");
        offer(&world, "c", "touch c");
        let ran = world.json("queue --land");
        assert_eq!(
            ran.each("state"),
            json!(["landed", "held", "landed"]),
            "{script}\n{}",
            ran.stderr
        );
        assert!(ran.report()["changes"][1].to_string().contains(cause), "{}", ran.stdout);
        assert!(ran.code != Some(0) && landed_files(&world) == "a c", "{script}");
    }
}

#[test]
fn a_deep_local_branch_keeps_no_other_from_landing() {
    let world = with_branches("");
    world.sh(&format!(
        "git checkout -q --detach main\n{DEEP_FOLDERS}\ngit reset -q --hard; git branch deep $head"
    ));
    world.sh("git checkout -q main; touch moved; save; git checkout -qb good; touch good; save; git checkout -q main");
    let ran = world.json("queue --land --branches --base main").exits(2);
    assert_eq!(ran.each("state"), json!(["held", "landed"]));
}

#[test]
fn a_pull_request_whose_ref_is_missing_or_elsewhere_waits() {
    for (hosted, bot) in on_each_forge("[queue]\nlabel = 'ready'") {
        for number in 1..=4 {
            let head = hosted.open(NewPull::default(), &format!("touch f{number}"));
            hosted.forge.set_head(number, Head::Fixed(head));
        }
        for number in [2, 3, 4] {
            hosted.forge.add_label(number, "ready");
        }
        hosted.author(&format!(
            "git push -qf origin :{} :{} main:{}",
            hosted.pull_ref(1),
            hosted.pull_ref(2),
            hosted.pull_ref(3)
        ));
        hosted.push(3, "touch pushed");
        let watcher = Watcher::of(&hosted, "watcher", hosted.by(&bot, WATCH));
        watcher.lands("f4");
        for number in [2, 3] {
            watcher.says(&format!("#{number}: the forge and its ref disagree"));
        }
    }
}

/// Opens pull requests that cannot land, each for another reason. Returns what must be said of each.
fn open_poisoned(hosted: &Hosted, good: usize, dice: &mut Rng) -> Vec<(u64, &'static str)> {
    let committed = |script: &str| format!("{script}; save; head=$(git rev-parse HEAD)");
    let mut changes = vec![
        (NAMELESS_AUTHOR.to_owned(), "cannot make the commit"),
        (DEEP_FOLDERS.to_owned(), "512 deep"),
        (NO_COMMIT.to_owned(), "no commit"),
        (DOT_GIT.to_owned(), ".git"),
        (UNRELATED.to_owned(), "unrelated"),
        (committed("touch bad"), "exited 1"),
        (committed("touch untidy"), "lint"),
        (committed("rm suite.sh"), "127"),
        (committed("echo nonsense >>landgate.toml"), "does not load"),
        (committed("sed -i /label/d landgate.toml"), "could admit nothing"),
        (committed("touch refused"), "no such files"),
        (committed("touch no-ref"), "disagree"),
        (committed("touch no-reviews"), "cannot be read"),
        (committed("echo lost >lost-blob"), "cannot be read"),
    ];
    changes.extend((0..good).map(|index| (committed(&format!("touch f{index}")), "")));
    dice.shuffle(&mut changes);

    let mut poisoned = Vec::new();
    for (script, cause) in changes {
        let number = hosted.forge.open_pull(&hosted.author, NewPull::default()).number;
        let head = push_odd(hosted, &script, &hosted.pull_ref(number));
        hosted.forge.set_head(number, Head::Fixed(head.clone()));
        hosted.forge.add_label(number, "ready");
        if script.contains("no-ref") {
            hosted.sh_in("remote.git", &format!("git update-ref -d {}", hosted.pull_ref(number)));
        } else if script.contains("lost-blob") {
            let remove = format!(
                "blob=$(git rev-parse {head}:lost-blob); rm objects/${{blob::2}}/${{blob:2}}"
            );
            hosted.sh_in("remote.git", &remove);
        } else if script.contains("no-reviews") {
            hosted.sh_in("home", &format!("echo {number} >no-reviews"));
        }
        if !cause.is_empty() {
            poisoned.push((number, cause));
        }
    }
    poisoned
}

/// Has any call to git fail, stall, or lose its answer, by chance, until twelve have.
fn spoil_git(world: &World, seed: u64) {
    world.install(
        "git",
        &format!(
            r#"PATH=${{PATH#*:}}
            echo >>$ROOT/home/calls; RANDOM=$(( {seed} * 100000 + $(stat -c %s $ROOT/home/calls) ))
            if (( RANDOM % 40 == 0 )) && test -e $ROOT/home/spoil && (( $(wc -l <$ROOT/home/spoil) < 12 )); then
                echo "$*" >>$ROOT/home/spoil
                case $(( RANDOM % 4 )) in 0) exec sleep 600;; 1) git "$@" >/dev/null;; esac
                echo 'fatal: an injected fault' >&2; exit 128
            fi
            exec git "$@""#
        ),
    );
}

fn spoil_forge(hosted: &Hosted, seed: u64) {
    let mut dice = Rng::with_seed(seed);
    let broken = format!("/pulls/{}/reviews", hosted.told("no-reviews")[0]);
    let mut left = 8;
    hosted.forge.spoil(move |request| {
        if request.url.path().ends_with(&broken) {
            return Some(Fault::Status(422));
        }
        if left == 0 || dice.u8(..20) > 0 {
            return None;
        }
        left -= 1;
        dice.choice([
            Fault::Status(500),
            Fault::Status(404),
            Fault::LostAnswer,
            Fault::LostRequest,
            Fault::Silence,
            Fault::Garbage("{".into()),
        ])
    });
}

fn good_changes_land_among_poisoned_ones(seed: u64) {
    let (hosted, bot): (Hosted, Account) =
        on_each_forge("[merge]\nmethod = 'squash'\n[queue]\nlabel = 'ready'").remove(0);
    let poisoned = open_poisoned(&hosted, 5, &mut Rng::with_seed(seed));
    install_hook(
        &hosted,
        "git cat-file -e $new:refused 2>/dev/null && echo no such files here && exit 1",
    );
    spoil_git(&hosted, seed);
    spoil_forge(&hosted, seed);
    let invocation = hosted.by(&bot, "queue --land --watch --every 300ms --json --jobs 2");
    let watcher = Watcher::of(&hosted, "watcher", invocation.env("LANDGATE_NETWORK_TIMEOUT", "2s"));
    // An error before the first look is a mistake in the set-up, and ends a watcher.
    watcher.says("watching");
    hosted.sh_in("home", "touch spoil");

    let mut good: Vec<String> = (0..5).map(|index| format!("f{index}")).collect();
    for index in 0..5 {
        wait_until("the next has landed", || landed_files(&hosted).split(' ').count() > index);
    }
    watcher.lands(&good.join(" "));
    let is_named = |report: &Value, (number, cause): (u64, &str)| {
        let mut changes = report["changes"].as_array().unwrap().iter();
        changes
            .any(|change| change["id"] == *number.to_string() && change.to_string().contains(cause))
    };
    for &change in &poisoned {
        // A refusal is a change's own only if the remote takes another push afterwards.
        if change.1 == "no such files" {
            watcher.says(&format!("#{}: ", change.0));
            hosted.open(NewPull::default(), "touch later");
            hosted.forge.add_label(poisoned.len() as u64 + 6, "ready");
            good.push("later".to_owned());
        }
        wait_until(&format!("#{} is named for {}", change.0, change.1), || {
            watcher.reports().iter().any(|report| is_named(report, change))
        });
    }
    watcher.lands(&good.join(" "));
    assert!(hosted.told("spoil").len() > 3, "too few calls to git were spoilt");
    let subjects = super::remote(&hosted, "log --format=%s main");
    assert_eq!(subjects.lines().count(), good.len() + 1, "{subjects}");
}

/// `LANDGATE_TEST_SEEDS=1,2,3` tries others.
#[test]
fn good_changes_land_among_poisoned_ones_whatever_git_and_the_forge_do() {
    let seeds = std::env::var("LANDGATE_TEST_SEEDS").unwrap_or("1".to_owned());
    for seed in seeds.split(',') {
        good_changes_land_among_poisoned_ones(seed.parse().unwrap());
    }
}
