//! `--watch`: it lands what arrives, and outlasts whatever happens around it.

use std::fs::{self, File};
use std::process::Child;
use std::time::Instant;

use landgate_test_forges::{Fault, Head, NewPull, TestForge};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::admission::on_each_forge;
use super::holds::install_hook;
use super::{during_the_suite, landed_files, offer, remote, suite_runs, with_branches};
use crate::support::{Invocation, World, wait_until};

pub const WATCH: &str = "queue --land --watch --every 50ms";

/// A watching queue, which is killed if the test fails.
pub struct Watcher<'w> {
    world: &'w World,
    child: Child,
    name: String,
}

impl<'w> Watcher<'w> {
    pub fn start(world: &'w World, flags: &str) -> Self {
        Self::of(world, "watcher", world.landgate(&format!("{WATCH} {flags}")))
    }

    pub fn of(world: &'w World, name: &str, mut invocation: Invocation) -> Self {
        let file = |kind| File::create(world.path(&format!("{name}.{kind}"))).unwrap();
        let child = invocation.command.stdout(file("out")).stderr(file("err")).spawn().unwrap();
        Self { world, child, name: name.to_owned() }
    }

    pub fn read(&self, kind: &str) -> String {
        fs::read_to_string(self.world.path(&format!("{}.{kind}", self.name))).unwrap()
    }

    #[track_caller]
    pub fn says(&self, text: &str) {
        wait_until(&format!("it says {text}"), || {
            (self.read("out") + &self.read("err")).contains(text)
        });
    }

    #[track_caller]
    pub fn lands(&self, files: &str) {
        wait_until(&format!("{files} have landed"), || landed_files(self.world) == files);
    }

    /// The whole lines that it has printed with `--json`.
    pub fn reports(&self) -> Vec<Value> {
        let output = self.read("out");
        let lines = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Kills it, and returns its reports.
    pub fn kill(mut self) -> Vec<Value> {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        self.reports()
    }

    pub fn stop(mut self) -> String {
        kill(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGTERM).unwrap();
        wait_until("it has ended", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(143), "{}", self.read("err"));
        self.read("out")
    }
}

impl Drop for Watcher<'_> {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{}{}", self.read("out"), self.read("err"));
        }
    }
}

/// Counts the calls that reach the remote, in `$HOME/calls`.
fn count_calls(world: &World) {
    let count = r#"case $1 in ls-remote|fetch|push) echo $1 >>$ROOT/home/calls; esac"#;
    world.install("git", &format!("PATH=${{PATH#*:}}; {count}; exec git \"$@\""));
}

fn wait_for_looks(world: &World, looks: usize) {
    let before = world.told("calls").len();
    wait_until("it has looked again", || world.told("calls").len() >= before + looks);
}

#[test]
fn it_lands_what_arrives_with_a_line_for_each_event() {
    let world = with_branches("delete_branches = true");
    let (before, watcher) = (world.fingerprint("clone"), Watcher::start(&world, ""));
    offer(&world, "a", "touch a");
    watcher.says("landed");
    // This one starts from a commit that the queue has made.
    world.author("git checkout -q main; git pull -q origin main");
    offer(&world, "b", "rm a; touch b");
    watcher.lands("b");
    wait_until("both are deleted", || !remote(&world, "branch").contains("land/"));
    watcher.says("landed      origin/land/b");
    let output = watcher.stop();
    let events: Vec<String> =
        output.lines().map(|line| line[22..].split(':').next().unwrap().to_owned()).collect();
    let of = |name| {
        ["queued", "testing", "passed", "landed"]
            .map(|event| format!("{event:12}origin/land/{name}"))
    };
    assert_eq!(events[0], "watching    origin/main");
    assert_eq!(events[1..9], [of("a"), of("b")].concat());
    assert_eq!(events[9..], ["stopped     the queue"]);
    assert_eq!(world.fingerprint("clone"), before);
    assert!(world.scratch_refs().is_empty() && world.kept_in("runs").is_empty());
}

#[test]
fn an_idle_look_does_not_read_the_history_again() {
    let world = with_branches("[merge]\nmethod = 'squash'");
    offer(&world, "a", "touch a");
    offer(&world, "b", "git reset -q --hard a; touch bad");
    let count = "case $1 in ls-remote) file=calls;; rev-list) file=readings;; *) file=other; esac";
    world.install(
        "git",
        &format!("PATH=${{PATH#*:}}; {count}; echo $1 >>$ROOT/home/$file; exec git \"$@\""),
    );
    let watcher = Watcher::start(&world, "--json");
    watcher.says(r#""with":[]"#);
    wait_for_looks(&world, 4);
    let readings = world.told("readings").len();
    assert!(readings > 0, "the first look must be seen to read it");
    wait_for_looks(&world, 4);
    assert_eq!((world.told("readings").len(), landed_files(&world)), (readings, "a".into()));
}

#[test]
fn with_json_each_change_of_state_is_a_report_on_one_line() {
    let world = with_branches("");
    offer(&world, "a", "touch left");
    offer(&world, "b", "touch right");
    let watcher = Watcher::start(&world, "--json");
    watcher.says(r#""with":["origin/land/a"]"#);
    assert!(watcher.read("err").contains("landed      origin/land/a"));
    let reports: Vec<Value> =
        watcher.stop().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut states: Vec<Value> =
        (reports.iter().flat_map(|report| report["changes"].as_array().unwrap()))
            .filter(|change| change["id"] == "origin/land/b")
            .map(|change| json!([change["state"], change.get("with").unwrap_or(&json!("absent"))]))
            .collect();
    states.dedup();
    assert_eq!(
        states,
        [json!(["waits", "absent"]), json!(["held", null]), json!(["held", ["origin/land/a"]])]
    );
    let landing = reports.iter().find(|report| report["plan"] == json!(["origin/land/a"])).unwrap();
    assert_eq!(landing["landed"], remote(&world, "rev-parse main"));
    assert!(reports.windows(2).all(|pair| pair[0]["changes"] != pair[1]["changes"]));
}

#[test]
fn a_held_change_costs_nothing_on_the_next_hundred_looks() {
    let (hosted, bot) = on_each_forge("[queue]\nlabel = 'ready'").remove(0);
    hosted.open(NewPull::default(), "touch bad");
    hosted.forge.add_label(1, "ready");
    count_calls(&hosted);
    let began = Instant::now();
    let watcher =
        Watcher::of(&hosted, "watcher", hosted.by(&bot, "queue --land --watch --every 1ms"));
    wait_until("it is told", || !hosted.forge.comments(1).is_empty());
    wait_for_looks(&hosted, 2);
    let (runs, calls, requests) =
        (suite_runs(&hosted), hosted.told("calls").len(), hosted.forge.requests().len());
    wait_for_looks(&hosted, 100);
    let (asked, looks) =
        (hosted.forge.requests().split_off(requests), hosted.told("calls").split_off(calls));
    assert_eq!((suite_runs(&hosted), hosted.forge.comments(1).len()), (runs, 1));
    assert!(looks.iter().all(|call| call == "ls-remote"), "{looks:?}");
    let (lists, others): (Vec<_>, Vec<_>) =
        asked.iter().map(|it| it.url.as_str()).partition(|url| url.contains("state=open"));
    // A look may have been under way when the count began.
    assert!(lists.len() <= looks.len() + 1, "{} in {} looks", lists.len(), looks.len());
    // The comments are read once more after two seconds, and the recent pull requests once a minute.
    assert!(others.len() as u64 <= 1 + began.elapsed().as_secs() / 60, "{others:?}");

    hosted.push(1, "touch mended");
    watcher.lands("mended");
    wait_until("it is told again", || hosted.forge.comments(1)[0].contains("Landed"));
}

#[test]
fn five_hundred_waiting_pull_requests_stay_within_the_rate_limit() {
    let (hosted, bot) = on_each_forge("[votes]\nmin = 1").remove(0);
    let heads = hosted.sh_in(
        "remote.git",
        r"for n in $(seq 500); do
              printf 'commit refs/pull/%s/head\ncommitter A <a@example.com> 0 +0000\ndata 0\n' $n
              printf 'from main\nM 644 inline f%s\ndata 0\n' $n
          done | git fast-import --quiet
          git rev-parse $(seq -f refs/pull/%g/head 500)",
    );
    for head in heads.lines() {
        let number = hosted.forge.open_pull(&hosted.author, NewPull::default()).number;
        hosted.forge.set_head(number, Head::Fixed(head.to_owned()));
    }
    count_calls(&hosted);
    let watcher = Watcher::of(&hosted, "watcher", hosted.by(&bot, WATCH));
    watcher.says("#500");
    wait_for_looks(&hosted, 2);
    let (at_first, began) = (hosted.forge.requests().len(), Instant::now());
    let calls = hosted.told("calls").len();
    wait_for_looks(&hosted, 10);
    drop(watcher);

    // GitHub allows 5,000 an hour. At the default pace, these figures come to 1,200 after the first look.
    let (looks, recounts) = (hosted.told("calls").len() - calls + 1, began.elapsed().as_secs() / 6);
    let later = hosted.forge.requests().len() - at_first;
    assert!((500..=600).contains(&at_first), "{at_first}");
    assert!(later <= 5 * looks + recounts as usize + 1, "{later} in {looks} looks");
}

#[test]
fn a_watcher_takes_a_change_that_another_run_lets_in_again() {
    let world = with_branches("");
    offer(&world, "a", "echo 'test -e $HOME/mended' >suite.sh; touch a");
    let watcher = Watcher::start(&world, "");
    watcher.says("held back");
    world.sh_in("home", "touch mended");
    world.json("queue --retry origin/land/a").exits(0);
    watcher.lands("a");
}

#[test]
fn a_later_push_under_the_name_of_an_urgent_change_waits_out_the_pause() {
    let world = with_branches("");
    offer(&world, "fix", "touch fix");
    world.json("queue --pause release").exits(0);
    let watcher = Watcher::start(&world, "--first origin/land/fix");
    watcher.lands("fix");
    offer(&world, "fix", "touch later");
    watcher.says("waits       origin/land/fix: the queue is paused");
}

#[test]
fn a_change_that_another_run_lands_is_not_called_withdrawn() {
    let world = with_branches("");
    offer(&world, "a", "touch a");
    world.json("queue --pause release").exits(0);
    let watcher = Watcher::start(&world, "");
    watcher.says("the queue is paused");
    world.json("queue --land --first origin/land/a").exits(0);
    watcher.says("landed      origin/land/a: earlier");
    assert!(!watcher.stop().contains("withdrawn"));
}

#[test]
fn it_has_not_recovered_until_the_remote_takes_a_push() {
    let world = with_branches("");
    offer(&world, "a", "touch a");
    install_hook(&world, "echo push >>../home/refused; echo frozen; exit 1");
    let watcher = Watcher::start(&world, "");
    wait_until("it has tried again", || world.told("refused").len() > 3);
    assert!(watcher.read("err").contains("frozen") && !watcher.read("out").contains("recovered"));
    install_hook(&world, "");
    watcher.lands("a");
    watcher.says("recovered");
}

#[test]
fn a_waiting_pull_request_lands_once_it_has_its_vote() {
    for (hosted, bot) in on_each_forge("[votes]\nmin = 1") {
        hosted.open(NewPull::default(), "touch one");
        let watcher = Watcher::of(&hosted, "watcher", hosted.by(&bot, WATCH));
        watcher.says("it has 0 of 1 votes");
        hosted.by(&bot, "vote 1").run().exits(0);
        watcher.lands("one");
    }
}

#[test]
fn it_outlasts_an_outage_of_the_suite_and_blames_nobody() {
    let world = with_branches("");
    offer(&world, "a", "touch a");
    let watcher = Watcher::start(&world, "--jobs 2");
    watcher.lands("a");
    world.sh("touch ../outage");
    ["b", "c", "d"].into_iter().for_each(|name| offer(&world, name, &format!("touch {name}")));
    watcher.says("no change is blamed");
    world.sh("rm ../outage");
    watcher.lands("a b c d");
    watcher.says("recovered");
    assert!(!watcher.stop().contains("held back"));
}

#[test]
fn it_outlasts_the_remote_and_a_broken_policy_and_heeds_a_new_one() {
    let world = with_branches("");
    world.sh_in(".", "mv remote.git away.git");
    let watcher = Watcher::start(&world, "");
    watcher.says("the queue keeps trying");
    world.sh_in(".", "mv away.git remote.git");
    offer(&world, "a", "touch a");
    watcher.lands("a");

    world.author("git checkout -q main; git pull -q origin main; cp landgate.toml ../good.toml");
    world.advance("echo nonsense >landgate.toml");
    watcher.says("does not load");
    offer(&world, "b", "touch b");
    world.advance("sed 's/untidy/b/' ../good.toml >landgate.toml");
    watcher.says("held back   origin/land/b");
    offer(&world, "c", "touch c");
    watcher.lands("a c");
}

#[test]
fn it_outlasts_the_forge() {
    let (hosted, bot) = on_each_forge("[queue]\nlabel = 'ready'").remove(0);
    count_calls(&hosted);
    let watcher = Watcher::of(&hosted, "watcher", hosted.by(&bot, WATCH));
    wait_for_looks(&hosted, 3);
    (0..3).for_each(|_| hosted.forge.fail_next("GET", "pulls", Fault::Status(500)));
    watcher.says("the queue keeps trying");
    hosted.open(NewPull::default(), "touch one");
    hosted.forge.add_label(1, "ready");
    watcher.lands("one");
}

#[test]
fn a_run_for_a_head_that_is_pushed_over_or_withdrawn_is_stopped() {
    let world = with_branches("");
    let watcher = Watcher::start(&world, "");
    for (name, is_withdrawn) in [("a", true), ("b", false)] {
        during_the_suite(&world, &format!("echo $$ >$HOME/{name}; exec sleep 600"));
        offer(&world, name, "touch old");
        let check = world.process(name);
        assert!(check.is_alive());
        match is_withdrawn {
            true => _ = world.author("git push -q origin :land/a"),
            false => offer(&world, name, "touch new"),
        }
        wait_until("the check has ended", || !check.is_alive());
    }
    watcher.lands("new");
    watcher.says("withdrawn   origin/land/a");
    watcher.says("stopped     origin/land/b");
}

#[test]
fn a_change_comes_back_by_itself_when_its_conflict_is_gone() {
    let world = with_branches("");
    offer(&world, "a", "echo a >shared; touch a");
    world.advance("echo base >shared");
    let watcher = Watcher::start(&world, "");
    watcher.says("held back   origin/land/a: conflict");
    offer(&world, "b", "echo 0 >shared");
    watcher.lands("a");
}

#[test]
fn a_base_that_never_holds_still_lands_nothing_and_a_note_says_why() {
    let world = with_branches("");
    offer(&world, "a", "touch a");
    during_the_suite(
        &world,
        "cp ../doing ../during; git checkout -q main; echo x >>busy; git add -A; git commit -qm busy
         git push -q origin main",
    );
    let watcher = Watcher::of(&world, "watcher", world.landgate("queue --land --watch"));
    watcher.says("more often than the suite takes");
    assert_eq!(landed_files(&world), "busy");
}

#[test]
fn two_watchers_that_are_killed_now_and_then_land_each_change_once_as_a_tested_tree() {
    let world = with_branches("[merge]\nmethod = 'squash'");
    world.advance("sed -i '1i git rev-parse HEAD^{tree} >>$HOME/tested' suite.sh");
    let record = "#!/bin/sh\nread old new ref; test $ref != refs/heads/main || git rev-parse $new^{tree} >>../home/tips";
    world.sh_in(
        "remote.git",
        &format!("mkdir hooks; echo '{record}' >hooks/post-receive; chmod +x hooks/*"),
    );
    count_calls(&world);
    let start = |name: &str| {
        let invocation = world.landgate(&format!("{WATCH} --jobs 2"));
        Watcher::of(&world, name, invocation.env("LANDGATE_STATE_DIR", world.path(name)))
    };
    let (names, mut random) = (["one", "two"], fastrand::Rng::with_seed(1));
    let mut watchers = names.map(|name| Some(start(name)));
    let mut good = Vec::new();
    for number in 10..26 {
        let name = format!("{}{number}", if number % 7 == 0 { "bad" } else { "f" });
        offer(&world, &name, &format!("touch {name}"));
        good.extend(name.starts_with('f').then_some(name));
        wait_for_looks(&world, random.usize(..6));
        if number % 2 == 0 {
            let index = random.usize(..2);
            watchers[index] = None;
            watchers[index] = Some(start(names[index]));
        }
    }
    watchers[0].as_ref().unwrap().lands(&good.join(" "));
    drop(watchers);
    let mut subjects: Vec<String> =
        remote(&world, "log --format=%s main").lines().map(Into::into).collect();
    subjects.retain(|subject| subject != "first" && subject != "advance");
    subjects.sort();
    assert_eq!(subjects, good);
    let (tested, tips) = (world.told("tested"), world.told("tips"));
    assert!(tips.len() > 1 && tips.iter().all(|tip| tested.contains(tip)), "{tips:?}");
}

#[test]
fn a_mistake_in_the_set_up_ends_it_at_once() {
    let world = super::world();
    world.landgate(WATCH).run().refuses("anybody's work");
    world.landgate(&format!("{WATCH} --format markdown")).run().refuses("no Markdown");
    world.landgate("queue --watch").run().exits(2);
}

#[test]
fn it_starts_afresh_when_its_state_folder_is_removed() {
    let world = with_branches("");
    let watcher = Watcher::start(&world, "");
    offer(&world, "a", "touch a");
    watcher.lands("a");
    during_the_suite(&world, "cd ..; mv state removed");
    offer(&world, "b", "touch b");
    watcher.lands("a b");
    assert!(world.path("removed").exists());
    assert!(!watcher.read("err").contains("PATH"), "{}", watcher.read("err"));
}

#[test]
fn it_starts_afresh_when_its_state_folder_is_removed_between_two_looks() {
    let world = with_branches("");
    let remove = "if [ $1 = ls-remote ] && rm $ROOT/remove 2>/dev/null; then mv $ROOT/state $ROOT/removed; fi";
    world.install("git", &format!("PATH=${{PATH#*:}}; {remove}; exec git \"$@\""));
    let watcher = Watcher::start(&world, "");
    watcher.says("watching");
    world.sh_in(".", "touch remove");
    watcher.says("has been removed");
    offer(&world, "a", "touch a");
    watcher.lands("a");
}

#[test]
fn the_order_of_arrival_outlasts_a_restart() {
    let world = with_branches("batch = 1");
    world.json("queue --pause release").exits(0);
    let watcher = Watcher::start(&world, "");
    for name in ["3", "2", "1"] {
        offer(&world, name, &format!("touch f{name}"));
        watcher.says(&format!("origin/land/{name}: the queue is paused"));
    }
    drop(watcher);
    world.json("queue --resume").exits(0);
    Watcher::start(&world, "").lands("f1 f2 f3");
    let landed =
        remote(&world, "log --reverse --format='%(trailers:key=Landgate-Change,valueonly)' main");
    assert_eq!(
        Vec::from_iter(landed.split_whitespace()),
        ["3", "2", "1"].map(|it| format!("origin/land/{it}"))
    );
}

#[test]
fn a_red_base_takes_two_repairs_that_arrive_one_after_the_other() {
    let world = with_branches("");
    world.advance("echo 'test -e one -a -e two' >>suite.sh");
    let watcher = Watcher::start(&world, "");
    offer(&world, "one", "touch one");
    watcher.says("origin/land/one: the base does not pass");
    offer(&world, "two", "touch two");
    watcher.lands("one two");
}

#[test]
fn a_named_branch_that_is_deleted_keeps_no_other_from_landing() {
    let world = with_branches("");
    offer(&world, "a", "touch bad");
    offer(&world, "b", "touch b");
    let watcher = Watcher::start(&world, "origin/land/a origin/land/b");
    watcher.lands("b");
    world.author("git push -q origin :land/a");
    offer(&world, "b", "touch later");
    watcher.lands("b later");
}

#[test]
fn only_the_latest_logs_of_a_long_run_stay_whole() {
    let world = with_branches("");
    let watcher = Watcher::start(&world, "");
    offer(&world, "a", "touch a");
    watcher.says("landed      origin/land/a");
    // The earlier logs are grown from outside, which takes no time and no room.
    let mut logs = world.kept_in("logs");
    logs.retain(|path| path.extension().is_some_and(|it| it == "log"));
    let size =
        |folder| world.kept_in(folder).iter().map(|it| it.metadata().unwrap().len()).sum::<u64>();
    for log in &logs {
        File::options().append(true).open(log).unwrap().set_len(300 << 20).unwrap();
    }
    assert!(size("logs").min(size("verdicts")) >= 600 << 20);
    offer(&world, "b", "touch b");
    watcher.lands("a b");
    assert!(size("logs").max(size("verdicts")) < 1 << 20);
    assert!(fs::read_to_string(&logs[0]).unwrap().contains("removed to save space"));
}

#[test]
fn a_parent_that_leaves_and_comes_back_does_not_keep_its_child_from_landing() {
    let world = with_branches("[merge]\nmethod = 'squash'");
    world.author(
        "git checkout -qb p main; git commit -q --allow-empty -m p
        git push -q origin p:refs/heads/land/p",
    );
    let watcher = Watcher::start(&world, "");
    watcher.says("empty       origin/land/p");
    world.author("git push -q origin :refs/heads/land/p");
    watcher.says("withdrawn   origin/land/p");
    during_the_suite(&world, "git push -q origin p:refs/heads/land/p");
    world.author("git checkout -qb c p; touch c; save c; git push -q origin c:refs/heads/land/c");
    watcher.lands("c");
    assert!(!watcher.read("err").contains("at each try"), "{}", watcher.read("err"));
}

#[test]
fn once_a_repair_has_landed_the_base_is_no_longer_reported_red() {
    let world = with_branches("");
    world.author("git checkout -q main; touch bad; save bad; git push -q origin main");
    offer(&world, "a", "touch a");
    let watcher = Watcher::start(&world, "--json");
    watcher.says("the base does not pass");
    offer(&world, "repair", "touch repair");
    watcher.says("landed      origin/land/a");
    offer(&world, "untidy", "touch untidy");
    let is_held = |report: &Value| report["changes"].to_string().contains(r#""state":"held""#);
    wait_until("it is held", || watcher.reports().last().is_some_and(is_held));
    let reports = watcher.kill();
    assert!(reports.iter().any(|it| it["base"].to_string().contains(r#""verdict":"fail""#)));
    let base = &reports[reports.len() - 1]["base"];
    assert!(!base.to_string().contains(r#""verdict":"fail""#), "{base}");
    assert_eq!(base["commit"], remote(&world, "rev-parse main"));
}
