//! Landing on a local branch brings its checkouts along, and keeps all of the user's work.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::queue::watch::Watcher;
use crate::support::{World, wait_until};

const LAND: &str = "queue topic --base main --land";
/// Adds a submodule's entry at the path `$1`, with an empty folder as in a fresh clone.
const GITLINK: &str = r#"gitlink() {
    mkdir -p $1; git update-index --add --cacheinfo 160000,$(git rev-parse origin/main),$1
    git config -f .gitmodules submodule.$1.path $1
    git config -f .gitmodules submodule.$1.url $ROOT/remote.git
}"#;

/// The branches `one`, `left` and `right` each add that file. The last two fail together. The suite
/// counts its runs, and runs `$HOME/meanwhile` once if that is there.
fn with_main_checked_out() -> World {
    let policy = "[suite.tests]\nrun = 'echo >>$HOME/runs; if mv $HOME/meanwhile $HOME/once; then sh $HOME/once; fi; test ! -e left -o ! -e right'";
    let files = "echo 0 >shared; echo 0 >other; mkdir folder; echo 0 >folder/file";
    let world = World::with_policy(policy, files);
    world.sh("git config user.name Lander; git config user.email lander@example.invalid
              for name in one left right; do git checkout -qb $name main; echo 1 >$name; save; done
              git checkout -q main");
    world
}

/// The branch `topic` does `change`, and then the user does `work` on `main`.
fn with_topic(change: &str, work: &str) -> World {
    let world = with_main_checked_out();
    world.sh(&format!(
        "{GITLINK}\nignore() {{ mkdir -p .git/info; echo $1 >>.git/info/exclude; }}
         git checkout -qb topic\n{change}\nsave; git checkout -q main\n{work}"
    ));
    world
}

/// Has the next run of the suite do `script` in the user's checkout.
fn during_the_suite(world: &World, script: &str) {
    let script = format!("cd {}\n{script}", world.path("clone").display());
    std::fs::write(world.path("home/meanwhile"), script).unwrap();
}

/// The landing is refused with `cause`, before any suite runs and without a byte changed.
#[track_caller]
fn is_refused_at_once(world: &World, cause: &str) -> String {
    let before = world.fingerprint("clone");
    let ran = world.json(LAND).refuses(cause);
    assert_eq!(world.told("runs").len(), 0, "{cause}");
    assert_eq!(world.fingerprint("clone"), before, "{cause}");
    ran.stderr
}

#[track_caller]
fn lands(world: &World) {
    let report = world.json(LAND).exits(0).report();
    let check = "git fsck --no-dangling; git diff --quiet topic main; git rev-parse main";
    assert_eq!(report["landed"], world.sh(check));
}

#[test]
fn an_ignored_or_untracked_file_in_the_way_is_named_before_any_suite_runs() {
    let to_file = "rm -r folder; echo new >folder";
    for (change, work, path) in [
        ("echo new >.env", "ignore .env; echo mine >.env", ".env"),
        ("echo new >.env", "echo mine >.env", ".env"),
        ("echo new >.env", "ignore .env; ln -s nowhere .env", ".env"),
        ("ln -s other data", "ignore data; mkdir -p data/a; echo mine >data/a/b", "data/a/b"),
        ("echo new >data", "ignore data; git init -q --template= data", "data/.git/HEAD"),
        ("mkdir data; echo new >data/x", "ignore data; echo mine >data", "data"),
        ("mkdir data; echo new >data/x", "ignore data; ln -s $ROOT/home data", "data"),
        ("mkdir data; echo new >data/x", "ignore data; mkdir data; echo mine >data/x", "data/x"),
        ("gitlink data", "ignore data; echo mine >data", "data"),
        ("gitlink data", "ignore data; mkdir -p data; echo mine >data/x", "data/x"),
        (to_file, "ignore build; echo mine >folder/build", "folder/build"),
        ("echo new >'-a *é'", "echo mine >'-a *é'", "-a *é"),
    ] {
        let world = with_topic(change, work);
        let cause = format!("ignored {}", world.path("clone").join(path).display());
        assert!(is_refused_at_once(&world, &cause).contains("move away"));
        world.sh(&format!("mv './{path}' $ROOT/kept; rm -rf data"));
        lands(&world);
    }
}

#[test]
fn an_edit_to_a_path_that_the_landing_touches_is_named_before_any_suite_runs() {
    let edit = "echo new >shared";
    for (change, work, path) in [
        (edit, "echo mine >shared", "shared"),
        (edit, "echo mine >shared; git add shared; echo 0 >shared", "shared"),
        (edit, "echo new >shared; git add shared", "shared"),
        (edit, "rm shared", "shared"),
        (edit, "chmod +x shared", "shared"),
        (edit, "git mv shared renamed", "shared"),
        ("rm shared", "echo mine >shared", "shared"),
        ("echo new >new", "echo mine >new; git add -N new", "new"),
        ("echo new >new", "mkdir new; touch new/x; git add new; rm -r new", "new/x"),
        ("mkdir new; touch new/x", "touch new; git add new; rm new", "new"),
        (edit, "git update-index --assume-unchanged shared; echo mine >shared", "shared"),
        (edit, "git update-index --skip-worktree shared; echo mine >shared", "shared"),
        (edit, "git sparse-checkout set --no-cone /other; echo mine >shared", "shared"),
    ] {
        let world = with_topic(change, work);
        let cause = format!("your edit to {}", world.path("clone").join(path).display());
        let said = is_refused_at_once(&world, &cause);
        assert!(said.contains("commit or stash"));
        assert_eq!(
            said.contains("git update-index --no-"),
            work.contains("update-index"),
            "{said}"
        );
    }
}

#[test]
fn work_that_the_landing_does_not_touch_stays_exactly_as_it_was() {
    let look = "git status --porcelain --ignored -uall; git diff; git diff --cached
                git ls-files -v | grep -v '^H' || true; grep -r mine . --exclude-dir=.git | sort";
    for work in [
        "echo mine >other",
        "echo staged >other; git add other; echo mine >other",
        "echo mine >new; git add new",
        "echo mine >new; git add -N new",
        "git mv other renamed",
        "git rm -q --cached other",
        "rm other",
        "git update-index --assume-unchanged other; echo mine >other",
        "git update-index --skip-worktree other; echo mine >other",
        "git update-index --split-index; echo mine >other",
        "ignore build; echo mine >folder/build; mkdir data; echo mine >data/build",
        "mkdir -p data/x; echo mine >other; git config merge.autoStash true",
        // These flags are on a file that the landing does touch, and that has only a new date.
        "git update-index --assume-unchanged shared; touch -d 2001-01-01 shared",
        "git update-index --skip-worktree shared; touch -d 2001-01-01 shared",
    ] {
        let world =
            with_topic("echo new >shared; rm -r folder; mkdir data; echo new >data/x", work);
        let before = world.sh(look);
        assert_ne!(before, "", "{work}");
        lands(&world);
        assert_eq!(world.sh(look), before, "{work}");
        assert_eq!(world.sh("test ! -e folder/file; cat shared data/x"), "new\nnew", "{work}");
    }
}

#[test]
fn a_sparse_checkout_stays_sparse() {
    for flags in ["--sparse-index", "--no-sparse-index"] {
        let change = "echo new | tee shared folder/file folder/added";
        let world =
            with_topic(change, &format!("git sparse-checkout set {flags} x; echo mine >other"));
        lands(&world);
        assert_eq!(
            world.sh("test ! -e folder; cat shared; git status --porcelain"),
            "new\n M other"
        );
    }
}

#[test]
fn a_submodule_keeps_its_work() {
    let world = with_main_checked_out();
    world.sh(&format!(
        "{GITLINK}; git clone -q $ROOT/remote.git sub; gitlink sub; save
         git -C sub commit -q --allow-empty -m next; git -C sub push -q origin HEAD:next
         git checkout -qb topic; save; git checkout -qb file main; git rm -q --cached sub
         git update-index --add --cacheinfo 100644,$(git rev-parse :other),sub; git commit -qm file
         git symbolic-ref HEAD refs/heads/main; git reset -q
         git submodule -q init; git config submodule.recurse true; echo mine >sub/shared"
    ));
    world.json("queue file --base main --land").refuses("clone/sub/");
    lands(&world);
    assert_eq!(world.sh("cat sub/shared"), "mine");
}

/// `main` gets two commits, and `side` two that conflict with them. `topic` adds a file to `main`.
fn with_a_conflict() -> World {
    let world = with_main_checked_out();
    world.sh("git checkout -qb side; for n in a b; do echo $n >shared; save; done
              git checkout -q main; for n in 1 2; do echo $n >shared; save; done
              git checkout -qb topic; touch new; save; git checkout -q main");
    world
}

#[test]
fn a_command_that_is_under_way_on_the_branch_refuses_the_landing_in_any_work_tree() {
    let rebase = "GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -i";
    let stacked = "git checkout -q --detach; git commit -q --allow-empty -m above";
    for (start, command, end) in [
        (&*format!("{rebase} HEAD~2"), "rebase", "--abort"),
        (&format!("{stacked}; {rebase} --update-refs HEAD~3"), "rebase", "--abort"),
        ("! git rebase --apply side", "rebase", "--abort"),
        ("! git merge side", "merge", "--abort"),
        ("git merge --no-commit one", "merge", "--abort"),
        ("git bisect start HEAD HEAD~2", "bisect", "reset"),
        ("! git cherry-pick side", "cherry-pick", "--abort"),
        (
            "! git cherry-pick side~ side; git commit -qam resolved; git branch -f topic $(git commit-tree -p @ -m t topic:)",
            "cherry-pick",
            "--quit",
        ),
        ("! git revert HEAD~", "revert", "--abort"),
        ("! git format-patch -1 --stdout side | git am", "am", "--abort"),
    ] {
        for folder in ["clone", "linked"] {
            let world = with_a_conflict();
            if folder == "linked" {
                world.sh("git checkout -q topic~2; git worktree add -q ../linked main");
            }
            world.sh_in(folder, start);
            let cause = format!("`git {command}` in {}", world.path(folder).display());
            is_refused_at_once(&world, &cause);
            world.sh_in(folder, &format!("git {command} {end}"));
            lands(&world);
        }
    }
}

#[test]
fn a_command_that_is_under_way_on_another_branch_is_left_to_go_on() {
    for (start, end) in [
        ("! git rebase main", "git rebase --abort"),
        ("! git merge main", "git merge --abort"),
        ("git bisect start HEAD HEAD~2", "test -e $(git rev-parse --git-path BISECT_START)"),
    ] {
        let world = with_a_conflict();
        world.sh(&format!("git worktree add -q ../linked side; cd ../linked; {start}"));
        lands(&world);
        world.sh_in("linked", end);
    }
}

#[test]
fn a_checkout_in_which_git_cannot_move_files_refuses_the_landing() {
    for (work, cause) in [
        ("! git merge --squash side", "clone/shared has a conflict"),
        ("touch .git/index.lock", "clone/.git/index.lock"),
        ("rm .git/index", "never checked out"),
    ] {
        let world = with_a_conflict();
        world.sh(work);
        is_refused_at_once(&world, cause);
    }
}

#[test]
fn a_missing_work_tree_refuses_only_a_landing_on_its_own_branch() {
    let world = with_topic(
        "touch new",
        "git checkout -q left; git worktree add -q ../linked main; mv ../linked ../moved
         git worktree add -q ../gone one; rm -r ../gone",
    );
    assert!(is_refused_at_once(&world, "linked, which is missing").contains("git worktree repair"));
    world.sh_in("moved", "git worktree repair");
    lands(&world);
    assert_eq!(world.sh_in("moved", "git status --porcelain; ls new"), "new");
}

#[test]
fn each_checkout_of_the_branch_moves_or_none_does() {
    let work = "git worktree add -qf ../twice main; ignore new; echo mine >../twice/new";
    let world = with_topic("touch new", work);
    is_refused_at_once(&world, "twice/new");
    world.sh("rm ../twice/new");
    lands(&world);
    for folder in ["clone", "twice"] {
        assert_eq!(world.sh_in(folder, "git status --porcelain; ls new"), "new");
    }
}

#[test]
fn the_checkout_is_found_wherever_the_git_directory_is() {
    let linked = "git worktree add -q ../linked topic";
    let world = with_topic("touch new", linked);
    world.landgate(LAND).in_folder("linked").run().exits(0);
    assert_eq!(world.sh("git status --porcelain; ls new"), "new");

    let world =
        with_topic("touch new", &format!("git init -q --separate-git-dir ../apart; {linked}"));
    world.landgate(LAND).in_folder("linked").run().refuses("run landgate in that work tree");
    lands(&world);
    assert_eq!(world.sh("git status --porcelain; ls new"), "new");

    let bare = "git clone -q --bare . ../bare.git; cat .git/config >>../home/.gitconfig";
    let world = with_topic("touch new", bare);
    world.landgate(LAND).in_folder("bare.git").run().exits(0);
    world.sh_in("bare.git", "git diff --quiet main topic; test ! -e new -a ! -e ../new");
}

#[test]
fn a_pull_request_lands_in_a_shallow_or_partial_clone() {
    for flag in ["--depth=1", "--filter=blob:none"] {
        let world = with_main_checked_out();
        world.advance("echo 2 >other");
        world.pull(2, "echo new >shared");
        world.sh_in(
            ".",
            &format!(
                "git -C remote.git config uploadpack.allowFilter true; rm -rf clone
             git clone -q {flag} file://$ROOT/remote.git clone; cd clone
             git config user.name Lander; git config user.email lander@example.invalid"
            ),
        );
        world.json("queue 2 --base main --land").exits(0);
        assert_eq!(
            world.sh("rm -r ../state; git fsck --no-dangling; git status -s; cat shared"),
            "new"
        );
    }
}

#[test]
fn what_gets_in_the_way_while_the_suite_runs_is_kept() {
    for (script, cause) in [
        ("echo mine >.env", "clone/.env"),
        ("echo mine >shared", "clone/shared"),
        ("echo mine >other; git bisect start", "`git bisect`"),
    ] {
        let world = with_topic("echo new | tee .env shared", "ignore .env");
        let before = world.sh("git rev-parse main");
        during_the_suite(&world, script);
        world.json(LAND).refuses(cause);
        assert_eq!(world.told("runs").len(), 1);
        let after = world.sh("git rev-parse main; grep -rh -e mine -e new . --exclude-dir=.git");
        assert_eq!(after, format!("{before}\nmine"));
    }
}

#[test]
fn what_gets_in_the_way_while_a_hook_runs_is_kept() {
    let world = with_topic("echo new >.env", "ignore .env");
    install_hook(&world, "update", "echo mine >.env");
    world.json(LAND).refuses("clone/.env");
    assert_eq!(world.sh("cat .env; git status --porcelain"), "mine");
}

#[test]
fn only_the_change_that_is_in_the_way_waits_with_what_is_stacked_on_it() {
    let work =
        "git checkout -qb child topic; touch child; save; git checkout -q main; echo mine >.env";
    let world = with_topic("echo new >.env", work);
    let ran = world.json("queue topic child one --base main --land").refuses("clone/.env");
    assert_eq!(ran.each("state"), json!(["waits", "waits", "landed"]));
    assert_eq!(world.told("runs").len(), 1);
    assert_eq!(world.sh("test ! -e child; cat .env one"), "mine\n1");
}

#[test]
fn a_preview_pays_no_heed_to_the_checkout_and_its_report_does() {
    let world = with_topic("echo new >.env", "ignore .env; echo mine >.env; echo mine >other");
    let report = world.json("queue topic --base main").exits(0).stdout;
    std::fs::write(world.path("report.json"), report).unwrap();
    let land = format!("{LAND} --report $ROOT/report.json");
    world.json(&land).refuses("clone/.env");
    assert_eq!(world.sh("cat .env; rm .env"), "mine");
    world.json(&land).exits(0);
    assert_eq!(world.sh("cat .env other"), "new\nmine");
}

#[test]
fn a_watcher_holds_nothing_back_and_lands_once_the_way_is_clear() {
    for (work, cause, remedy) in [
        ("echo mine >.env", "clone/.env", "rm .env"),
        ("git bisect start", "`git bisect`", "git bisect reset"),
    ] {
        let world = with_topic("echo new >.env", &format!("git branch -qD left right; {work}"));
        let watch = world.landgate("queue --branches --base main --land --watch --every 50ms");
        let watcher = Watcher::of(&world, "watcher", watch);
        watcher.says(cause);
        if cause.ends_with(".env") {
            wait_until("the other change lands", || world.path("clone/one").exists());
        }
        world.sh(remedy);
        wait_until("both land", || {
            world.sh("git ls-tree --name-only main .env one") == ".env\none"
        });
        assert!(!watcher.stop().contains("held"));
        assert_eq!(world.kept_in("held").iter().find(|path| path.is_file()), None);
    }
}

#[test]
fn a_remote_that_is_a_checkout_on_this_machine_keeps_its_work_too() {
    let update = "git config receive.denyCurrentBranch updateInstead";
    for (work, cause, runs) in [
        (format!("{update}; echo .env >.gitignore; echo mine >.env"), "author/.env", 0),
        (format!("{update}; echo mine >other; git bisect start >&2"), "`git bisect`", 0),
        // git itself refuses these.
        (format!("{update}; echo mine >other"), "the remote has that branch checked out", 1),
        ("echo mine >other".to_owned(), "the remote has that branch checked out", 1),
    ] {
        let world = with_topic("echo new >.env", "git remote set-url origin ../author");
        let before = world.author(&format!("git checkout -q main; {work}; git rev-parse main"));
        world.json("queue topic --land").refuses(cause);
        assert_eq!(world.told("runs").len(), runs);
        let after = world.author("git rev-parse main; grep -rh mine . --exclude-dir=.git");
        assert_eq!(after, format!("{before}\nmine"));

        world.author(&format!("{update}; git bisect reset; git reset -q --hard; rm -f .env"));
        world.json("queue topic --land").exits(0);
        assert_eq!(world.author("cat .env"), "new");
    }
}

#[test]
fn the_repositorys_hooks_hear_of_a_landing_as_of_a_push() {
    let world = with_topic(
        "touch new",
        "mkdir '../my hooks'; git config core.hooksPath \"$ROOT/my hooks\"",
    );
    let old = world.sh(r#"for name in pre-receive update post-receive post-update push-to-checkout; do
            echo "echo $name \$PWD \$GIT_DIR \$* \$(cat) \$(ls ../new 2>/dev/null) >>$ROOT/home/hooks" >"../my hooks/$name"
        done; chmod +x ../my\ hooks/*; git rev-parse main"#);
    lands(&world);
    let new = world.sh("git rev-parse main");
    let place = format!("{} .", world.path("clone/.git").display());
    assert_eq!(
        world.told("hooks"),
        [
            format!("pre-receive {place} {old} {new} refs/heads/main"),
            format!("update {place} refs/heads/main {old} {new}"),
            format!("post-receive {place} {old} {new} refs/heads/main ../new"),
            format!("post-update {place} refs/heads/main ../new"),
        ]
    );
    assert_eq!(world.sh("git rev-parse 'HEAD@{1}' 'main@{1}'"), format!("{old}\n{old}"));
}

#[test]
fn a_hook_that_declines_is_quoted() {
    for hook in ["pre-receive", "update"] {
        let world = with_topic("touch new", "");
        install_hook(&world, hook, "echo not on a Friday; exit 1");
        world.json(LAND).refuses(&format!("the `{hook}` hook declined: not on a Friday"));
        world.sh("test ! -e new; git diff --quiet main origin/main");
    }
}

/// The checkout passes `*.up` through a filter, which runs `script` when it comes to a file that says `new`.
fn with_a_filter(script: &str) -> World {
    let world = with_main_checked_out();
    world.sh("echo '*.up filter=up' >.gitattributes; echo old >z.up; save; git checkout -qb topic
              rm -r folder other; mkdir other; echo new | tee added folder other/inner shared z.up; save
              git checkout -q main; echo mine >staged; git add staged");
    world.install(
        "smudge",
        &format!("text=$(cat); if test $text = new; then {script}; fi; echo ${{text^^}}"),
    );
    world
        .sh("git config filter.up.smudge $ROOT/bin/smudge; git config filter.up.clean 'tr A-Z a-z'
              git config filter.up.required true; rm z.up; git checkout -q z.up");
    world
}

#[test]
fn a_checkout_that_fails_half_way_is_taken_back() {
    let world = with_a_filter("test -e $ROOT/mended || { cat added >$ROOT/home/written; exit 1; }");
    let look = "git rev-parse main; git status --porcelain; cat shared other folder/file z.up";
    let before = world.sh(look);
    world.json(LAND).refuses("smudge filter up failed");
    assert_eq!(world.told("written"), ["new"]);
    assert_eq!(world.sh(look), before);

    world.sh("touch $ROOT/mended");
    lands(&world);
    assert_eq!(world.sh("git status --porcelain; cat z.up"), "A  staged\nNEW");
}

/// Waits, once, until the test removes `$ROOT/held`. It first writes its git's process id to `$HOME/git`.
const HOLD: &str =
    "if mkdir $ROOT/once 2>/dev/null; then touch $ROOT/held; echo $PPID >$ROOT/home/git
                    while test -e $ROOT/held; do sleep 0.02; done; fi";

fn hold_the_update(world: &World) {
    install_hook(world, "reference-transaction", &format!("test $1 = prepared || exit 0\n{HOLD}"));
}

#[test]
fn the_next_landing_takes_back_one_that_was_killed() {
    for is_half_written in [true, false] {
        let world = with_a_filter(if is_half_written { HOLD } else { "true" });
        if !is_half_written {
            hold_the_update(&world);
        }
        let mut first = world.landgate(LAND).spawn();
        world.process("git");
        first.signal(Signal::SIGKILL);
        first.child.wait().unwrap();
        world.sh(&format!("kill {}; rm $ROOT/held", world.told("git")[0]));
        assert_eq!(world.sh("cat added shared; echo mine >shared"), "new\nnew");

        world.json("queue one --base main --land").exits(0);
        assert_eq!(world.sh("git status --porcelain"), "M shared\nA  staged");
        assert_eq!(world.sh("cat one shared other folder/file z.up"), "1\nmine\n0\n0\nOLD");
        world.sh("test ! -e .git/landgate-landing");
    }
}

#[test]
fn a_kill_just_after_the_branch_has_moved_takes_nothing_back() {
    let world = with_topic("touch new", "");
    install_hook(
        &world,
        "reference-transaction",
        &format!("test $1 = committed || exit 0\n{HOLD}"),
    );
    let mut first = world.landgate(LAND).spawn();
    world.process("git");
    first.signal(Signal::SIGKILL);
    first.child.wait().unwrap();
    world.sh("rm $ROOT/held; test -e .git/landgate-landing");
    world.json("queue one --base main --land").exits(0);
    assert_eq!(world.sh("git status --porcelain; ls new one"), "new\none");
}

#[test]
fn a_signal_lets_the_branch_follow_its_files() {
    let world = with_topic("touch new", "");
    hold_the_update(&world);
    let first = world.landgate(LAND).spawn();
    world.process("git");
    first.signal(Signal::SIGTERM);
    world.sh("rm $ROOT/held");
    first.wait();
    assert_eq!(world.sh("git status --porcelain; git diff main topic; ls new"), "new");
}

/// The hook runs `script` at the top of the user's checkout, with none of git's variables.
fn install_hook(world: &World, name: &str, script: &str) {
    world.install("hook", &format!("unset ${{!GIT_@}}; cd $ROOT/clone\n{script}"));
    world.sh(&format!("mkdir -p .git/hooks; mv ../bin/hook .git/hooks/{name}"));
}

/// The update of `main` is refused, after `script`. `$HOME/status` tells how the checkout stood.
fn refuse_the_update(world: &World, script: &str) {
    let hook = format!(
        "grep -q ' refs/heads/main$' && test $1 = prepared || exit 0
         git status --porcelain >$ROOT/home/status\n{script}\nexit 1"
    );
    install_hook(world, "reference-transaction", &hook);
}

/// `left` is held in its `update` hook while `second` lands. Gives both exit codes, sorted.
fn race(world: &World, second: &str, state: &str) -> [Option<i32>; 2] {
    install_hook(world, "update", HOLD);
    let first = world.landgate("queue left --base main --land").spawn();
    world.process("git");
    let second = world.landgate(&format!("queue {second} --base main --land"));
    let mut second = second.env("LANDGATE_STATE_DIR", world.path(state)).spawn();
    wait_until("the second landing ends", || second.child.try_wait().unwrap().is_some());
    world.sh("rm $ROOT/held");
    let mut codes = [first.wait().code, second.wait().code];
    codes.sort();
    codes
}

#[test]
#[cfg(target_os = "linux")]
fn a_landing_waits_for_one_that_has_moved_the_files_and_not_yet_the_branch() {
    let world = with_main_checked_out();
    hold_the_update(&world);
    let first = world.landgate("queue left --base main --land").spawn();
    world.process("git");
    let second = world.landgate("queue one --base main --land").spawn();
    // The lock is on the git directory, which a landing holds open while it waits.
    wait_until("the second landing waits", || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", second.child.id())).unwrap().flatten();
        open.filter_map(|it| it.path().read_link().ok()).any(|it| it == world.path("clone/.git"))
    });
    assert_eq!(world.sh("git status --porcelain; rm $ROOT/held"), "A  left");
    first.wait().exits(0);
    second.wait().exits(0);
    assert_eq!(world.sh("git status --porcelain; cat left one"), "1\n1");
}

#[test]
fn two_landings_at_once_both_land_and_leave_the_checkout_clean() {
    for state in ["state", "another-state"] {
        let world = with_main_checked_out();
        let codes = race(&world, "one", state);
        assert_eq!(world.sh("git status --porcelain"), "", "{state}");
        assert_eq!((codes, world.sh("cat left one").as_str()), ([Some(0); 2], "1\n1"));
    }
}

#[test]
fn the_loser_of_two_landings_leaves_nothing_staged() {
    for state in ["state", "another-state"] {
        let world = with_main_checked_out();
        let codes = race(&world, "right", state);
        assert_eq!(world.sh("git status --porcelain"), "", "{state}");
        assert_eq!(codes, [Some(0), Some(1)]);
        assert!(world.path("clone/left").exists() != world.path("clone/right").exists());
    }
}

#[test]
fn a_commit_that_the_user_makes_at_the_last_moment_is_not_undone() {
    let world = with_main_checked_out();
    let commit = "mkdir $ROOT/once 2>/dev/null || exit 0; echo mine >shared; git commit -qam mine";
    install_hook(&world, "update", commit);
    let ran = world.json("queue one --base main --land");
    assert_eq!(world.sh("git status --porcelain; cat shared"), "mine");
    assert_eq!(ran.exits(0).report()["landed"], world.sh("test -e one; git rev-parse main"));
}

#[test]
fn a_refused_update_leaves_the_checkout_as_it_was() {
    let world = with_main_checked_out();
    let before = world.sh("echo mine >untracked; git rev-parse main");
    refuse_the_update(&world, "");
    world.json("queue one --base main --land").refuses("nothing has landed");
    assert_eq!(world.told("status"), ["A  one", "?? untracked"]);
    assert_eq!(
        world.sh("git rev-parse main; git status --porcelain"),
        format!("{before}\n?? untracked")
    );
}

#[test]
fn edits_that_are_staged_during_a_refused_update_stay() {
    for file in ["shared", "one"] {
        let world = with_main_checked_out();
        refuse_the_update(&world, &format!("echo mine >{file}; git add {file}"));
        world.json("queue one --base main --land").exits(2);
        assert_eq!(world.told("status"), ["A  one"]);
        assert_eq!(world.sh(&format!("git show :{file}; cat {file}")), "mine\nmine");
        assert_eq!(world.sh("git diff --cached --name-only"), file);
    }
}

#[test]
fn a_failure_before_or_after_the_files_move_is_undone_whatever_changes_places() {
    let look = "git status --porcelain; git ls-files -sv
                find . -name .git -prune -o -printf '%y %p\\n' | sort; grep -r . * | sort";
    for (change, work) in [
        ("rm -r shared folder; mkdir shared; touch shared/inner folder", ""),
        ("mv folder real; ln -s real folder", ""),
        ("git rm -qr shared folder; gitlink shared; gitlink folder", ""),
        ("chmod +x shared; echo new >folder/file", "git update-index --assume-unchanged shared"),
        (
            "echo new | tee shared folder/file folder/added",
            "git sparse-checkout set --sparse-index x",
        ),
    ] {
        for have_files_moved in [true, false] {
            let world =
                with_topic(change, &format!("rm -rf folder shared; git checkout -q .; {work}"));
            let before = world.sh(&format!("echo mine >other; {look}"));
            if have_files_moved {
                refuse_the_update(&world, "");
            } else {
                let fail = "test -e .git/landgate-landing && mkdir $ROOT/once && exit 1";
                world.intercept("read-tree", &format!("{fail}; exec git \"$@\""));
            }
            world.json(LAND).refuses("nothing has landed");
            assert_eq!(world.told("status").len() > 1, have_files_moved, "{change}");
            assert_eq!(world.sh(look), before, "{change}");
        }
    }
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_are_filled_in() {
    let track = "git lfs install --local; git lfs track '*.bin'; echo large >big.bin";
    let world = with_topic(track, "echo mine >other");
    lands(&world);
    assert!(world.sh("git show main:big.bin").contains("oid sha256:"));
    assert_eq!(world.sh("cat big.bin; git status --porcelain"), "large\n M other");
}

#[test]
fn a_landing_is_reported_even_if_its_record_cannot_be_written() {
    let world = with_main_checked_out();
    install_hook(
        &world,
        "post-receive",
        "cd $ROOT/state/*/logs/*; rm attempt.json; mkdir attempt.json",
    );
    let report = world.json("queue one --base main --land").exits(0).report();
    assert_eq!(report["landed"], world.sh("test -e one; git rev-parse main"));
    assert!(report["notes"].to_string().contains("not on record"), "{report}");
}
