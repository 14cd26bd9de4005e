//! The files in `recipes/`, run as users would run them. `.ci/run` lints the workflows.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use landgate_test_forges::{
    Access, Account, Fake, GitHubRules, Head, NewPull, Protection, TestForge,
};
use nix::sys::signal::Signal;
use serde_json::json;
use yaml_rust2::Yaml;

use crate::support::workflow::{self, Release, parse_yaml};
use crate::support::{Hosted, Invocation, OnGitea, World, wait_until};

pub const RECIPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/recipes");

fn policy(more: &str) -> String {
    format!(
        "cat >landgate.toml <<END\n[guard.lint]\nrun = 'test ! -e left -o ! -e right'\n\
         [suite.tests]\nrun = 'echo >>$ROOT/runs; test ! -e bad'\n{more}\nEND"
    )
}

/// With the words that tell it where the fake forge is.
fn install_landgate(world: &World, flags: &str) {
    let command_first = r#"[ "$1" != --json ] || set -- "$2" "$1" "${@:3}""#;
    let real = env!("CARGO_BIN_EXE_landgate");
    world.install("landgate", &format!("{command_first}\nexec {real} \"$1\" {flags} \"${{@:2}}\""));
}

fn hosted(forge: Fake, more: &str) -> (Hosted, Account) {
    hosted_with(forge, &policy(more))
}

/// `script` writes the files of `main`. The account is the bot's.
fn hosted_with(forge: Fake, script: &str) -> (Hosted, Account) {
    let hosted = Hosted::new(forge, script);
    let api = if hosted.forge.kind() == "gitlab" { "api/v4" } else { "api/v3" };
    install_landgate(
        &hosted,
        &format!("--forge-url {}/{api} --repo {}", hosted.forge.url(), hosted.forge.repo()),
    );
    let bot = hosted.forge.add_account("bot", Access::Write);
    (hosted, bot)
}

/// Of its three pull requests, only the first can land.
fn queue(forge: Fake) -> (Hosted, Account) {
    let (hosted, bot) = hosted(forge, "[merge]\nmethod = 'squash'\n[queue]\nlabel = 'ready'");
    ["touch one", "touch bad", "touch unlabelled"]
        .into_iter()
        .for_each(|script| _ = hosted.open(NewPull::default(), script));
    [1, 2].into_iter().for_each(|number| hosted.forge.add_label(number, "ready"));
    (hosted, bot)
}

pub fn recipe(path: &str) -> String {
    fs::read_to_string(format!("{RECIPES}/{path}")).unwrap()
}

/// Joins all of GitLab's files, with the one that holds the templates first.
fn gitlab_pipeline() -> String {
    let files = ["template", "gitlab-ci", "queue-sandbox", "queue-no-sandbox"];
    files.map(|name| recipe(&format!("gitlab/{name}.yml"))).concat()
}

/// Prepares one of GitLab's jobs, with the `before_script` of its templates and their variables set.
fn gitlab_job(world: &World, name: &str) -> Invocation {
    fn lines(script: &Yaml) -> String {
        match script.as_vec() {
            Some(parts) => parts.iter().map(lines).collect(),
            None => format!("{}\n", script.as_str().unwrap()),
        }
    }
    let pipeline = parse_yaml(&gitlab_pipeline());
    let job = &pipeline[format!("landgate:{name}").as_str()];
    let lineage = std::iter::successors(Some(job), |it| Some(&pipeline[it["extends"].as_str()?]));
    let before = lineage.map(|it| &it["before_script"]).find(|it| it.is_array()).unwrap();
    fs::write(world.path("job.sh"), lines(before) + &lines(&job["script"])).unwrap();
    let release = Release::serve(world);
    let job = world.binary("bash", "-eo pipefail ../job.sh").env("TMPDIR", &world.root);
    job.env("LANDGATE_URL", release.url).env("LANDGATE_SHA256", release.sha256)
}

/// Prepares a job of GitLab's that pushes, so that the project's URL leads to the world's remote.
fn gitlab_landing_job(world: &World, name: &str, bot: &Account) -> Invocation {
    world.sh("git config url.$ROOT/remote.insteadOf file://oauth2@/project");
    gitlab_job(world, name)
        .env("GITLAB_TOKEN", &bot.token)
        .env("CI_PROJECT_URL", "file:///project")
        .env("LANDGATE_EMAIL", "bot@example.invalid")
}

/// Prepares a job of GitHub's or Gitea's, with landgate's archive filled in as a user would.
fn job(world: &World, file: &str, name: &str, contexts: &[(&str, &str)]) -> Invocation {
    let Release { url, sha256 } = &Release::serve(world);
    let text = recipe(file).replace("ARCHIVE_URL", url).replace("ARCHIVE_SHA256", sha256);
    let variables = [
        ("vars.LANDGATE_URL", url.as_str()),
        ("vars.LANDGATE_SHA256", sha256),
        ("vars.LANDGATE_EMAIL", "bot@example.invalid"),
    ];
    workflow::job(world, &text, name, &[&variables, contexts].concat())
}

fn secret(bot: &Account) -> (&'static str, &str) {
    ("secrets.LANDGATE_TOKEN", &bot.token)
}

/// Returns what a workflow is told about pull request 1.
fn first_pull(head: &str) -> [(&'static str, &str); 3] {
    [
        ("github.event.pull_request.number", "1"),
        ("github.event.pull_request.head.sha", head),
        ("github.base_ref", "main"),
    ]
}

fn hand_over_the_report(world: &World) {
    world.sh_in(".", "mkdir -p measured; mv report.json measured; rm -r state runs");
}

#[test]
fn the_hook_stops_a_branch_that_breaks_with_the_base_as_it_is_now() {
    try_the_hook(&format!("cp {RECIPES}/pre-push .git/hooks"));
}

#[test]
#[ignore = "needs pre-commit"]
fn pre_commit_runs_the_hook() {
    let world = try_the_hook(&format!(
        "git init -q $ROOT/hooks; cp -r {RECIPES} {RECIPES}/../.pre-commit-hooks.yaml $ROOT/hooks
         rev=$(cd $ROOT/hooks; save; git rev-parse HEAD)
         echo \"repos: [{{repo: $ROOT/hooks, rev: '$rev', hooks: [id: landgate]}}]\" >.pre-commit-config.yaml
         pre-commit install --hook-type pre-push"
    ));
    world.sh("git checkout -q topic");
    let by_hand = world.binary("pre-commit", "run --hook-stage pre-push").run();
    assert!(by_hand.exits(1).stdout.contains("lint: exited 1"));
}

/// `script` installs the hook. In the end, the branch `topic` breaks with the base.
fn try_the_hook(script: &str) -> World {
    let world = World::new(&policy(""));
    install_landgate(&world, "");
    world.sh(&format!("{script}\ngit checkout -qb topic; touch left; save"));
    let push = |what: &str| world.binary("git", &format!("push -q origin {what}")).run();
    push("topic").exits(0);

    world.advance("touch right");
    // What is pushed is judged, and not what is checked out.
    world.sh("git commit -q --allow-empty -m more; git tag later; git checkout -q --detach; rm left; save");
    assert!(push("topic:other").exits(1).stdout.contains("lint: exited 1"));
    push("later :topic").exits(0);
    world.sh("git checkout -q --orphan pages; touch left right; save");
    push("pages").exits(0);
    push(":pages").exits(0);
    assert_eq!(
        world.sh("git ls-remote --refs origin | cut -f2"),
        "refs/heads/main\nrefs/tags/later"
    );
    world
}

/// Prepares one round of the vote loop.
fn vote_loop(world: &World, bot: &Account) -> Invocation {
    let script = world.binary(&format!("{RECIPES}/vote-loop"), "");
    script.env("GH_TOKEN", &bot.token).env("PAUSE", "0")
}

/// Prepares the job of GitHub's that votes on pull request 1, and signs if the world has a `key`.
fn vote_job(world: &World, bot: &Account) -> Invocation {
    let head = world.sh_in("remote.git", "git rev-parse refs/pull/1/head");
    // A secret's value often lacks the last newline, without which ssh-keygen refuses a key.
    let key = fs::read_to_string(world.path("key")).unwrap_or_default();
    let secrets = [secret(bot), ("secrets.LANDGATE_SSH_KEY", key.trim())];
    job(world, "github/vote-sandbox.yml", "vote", &[&first_pull(&head)[..], &secrets].concat())
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_loop_approves_what_passes_once_for_each_landing_tree() {
    let (hosted, bot) = hosted_with(Fake::github(), &scripted_policy("[votes]\nmin = 2"));
    hosted.open(NewPull::default(), "touch one");
    hosted.open(NewPull::default(), "echo false >test.sh");
    let round = || vote_loop(&hosted, &bot).run().exits(0).stdout.matches("approved #1").count();
    assert_eq!([round(), round()], [1, 0]);
    let votes = hosted.by(&bot, "votes --json").run().each("votes");
    assert_eq!([&votes[0]["counted"], &votes[1]["counted"]], [&json!(1), &json!(0)]);
    hosted.advance("touch newer");
    assert_eq!(round(), 1);
}

/// Writes a policy whose suite is `test.sh`, which a pull request can replace.
fn scripted_policy(more: &str) -> String {
    format!(
        "echo true >test.sh\ncat >landgate.toml <<END\n[suite.tests]\nrun = 'sh test.sh'\n{more}\nEND"
    )
}

/// Returns a script that makes the suite look for the bot's token in the clone's config, and in the
/// environment of the landgate that started it. The suite names each place that has it, and fails.
fn token_search(world: &World, bot: &Account) -> String {
    // The checkout action leaves the token in the clone, though under another key.
    world.sh(&format!("git config checkout.token {}", bot.token));
    let (config, token) = (world.path("clone/.git/config"), &bot.token);
    format!(
        r#"cat >test.sh <<'END'
if grep -qs {token} {}; then found=config; fi
pid=$$
while [ "$pid" -gt 1 ] && [ "$(cat /proc/$pid/comm)" != landgate ]; do
    pid=$(sed -n 's/^PPid:\s*//p' /proc/$pid/status)
done
if grep -qs {token} /proc/$pid/environ; then found=$found,environment; fi
test -z "$found" || {{ echo "found in $found"; exit 1; }}
END"#,
        config.display()
    )
}

/// Sees that the suite of pull request 1 finds the token in both places when there is no sandbox.
#[track_caller]
fn assert_token_is_found(plan_suite: Invocation) {
    let checks = plan_suite.run().exits(1).each("checks");
    let log = fs::read_to_string(checks[0][0]["log"].as_str().unwrap()).unwrap();
    assert!(log.contains("found in config,environment"), "{log}");
}

/// Sets up a stranger's labelled and approved pull request, which passes only if it cannot find the token.
fn with_prying_stranger(forge: Fake) -> (Hosted, Account) {
    let (hosted, bot) = hosted_with(forge, &scripted_policy("[queue]\nlabel = 'ready'"));
    let stranger = hosted.forge.add_account("stranger", Access::None);
    hosted.forge.open_pull(&stranger, NewPull::default());
    hosted.forge.set_head(1, Head::Live(hosted.path("remote.git")));
    hosted.push(1, &format!("touch strange\n{}", token_search(&hosted, &bot)));
    hosted.forge.add_label(1, "ready");
    assert_token_is_found(hosted.by(&bot, "plan-suite 1 --trust --json"));
    hosted.forge.approve(1, &hosted.author);
    (hosted, bot)
}

/// Runs `job` on the stranger's pull request, a failing one and one that is not admitted. Only the
/// stranger's may land.
fn assert_stranger_lands(forge: Fake, prepare: impl Fn(&Hosted, &Account) -> Invocation) {
    let (hosted, bot) = with_prying_stranger(forge);
    // This one makes the suite fail by the policy, since an edit of `test.sh` would conflict.
    hosted.open(NewPull::default(), "touch bad; sed -i s/sh.test.sh/false/ landgate.toml");
    hosted.forge.add_label(2, "ready");
    hosted.open(NewPull::default(), "touch unlabelled");
    prepare(&hosted, &bot).run().exits(0);
    let files = hosted.sh_in("remote.git", "git ls-tree --name-only main");
    assert_eq!(files, "landgate.toml\nstrange\ntest.sh");
    let committer = hosted.sh_in("remote.git", "git log -1 --format='%cn <%ce>' main");
    assert_eq!(committer, "landgate <bot@example.invalid>");
}

#[test]
#[ignore = "needs bubblewrap"]
fn githubs_one_job_lands_a_strangers_change_and_keeps_the_token_from_it() {
    assert_stranger_lands(Fake::github(), |hosted, bot| {
        job(hosted, "github/queue-sandbox.yml", "land", &[secret(bot)])
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn gitlabs_one_job_lands_a_strangers_change_and_keeps_the_token_from_it() {
    assert_stranger_lands(Fake::gitlab(), |hosted, bot| gitlab_landing_job(hosted, "queue", bot));
}

#[test]
#[ignore = "needs bubblewrap, and Gitea: run cargo xtask gitea"]
fn giteas_one_job_lands_a_change_and_keeps_the_token_from_it() {
    let site = OnGitea::new(&scripted_policy("[queue]\nlabel = 'ready'"));
    let bot = site.gitea.add_account("queue", Access::Write);
    install_landgate(&site, "");
    site.sh(&format!("git remote set-url origin {}", site.gitea.clone_url(&bot)));
    site.open(1, &format!("touch strange\n{}", token_search(&site, &bot)));
    site.gitea.add_label(1, "ready");
    assert_token_is_found(site.by(&bot, "plan-suite 1 --json"));

    let contexts = [secret(&bot), ("github.server_url", &site.gitea.url())];
    job(&site, "gitea/queue-sandbox.yml", "land", &contexts).run().exits(0);
    let files = site.author("git fetch -q origin main; git ls-tree --name-only FETCH_HEAD");
    assert_eq!(files, "README.md\nlandgate.toml\nstrange\ntest.sh");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_services_watcher_lands_a_strangers_change_and_keeps_the_token_from_it() {
    let (hosted, bot) = with_prying_stranger(Fake::github());
    hosted.sh("git config user.name Queue; git config user.email queue@example.invalid");
    let unit = recipe("landgate-queue.service");
    let command = unit.lines().find_map(|it| it.strip_prefix("ExecStart=/usr/local/bin/landgate "));
    let mut watcher = hosted.by(&bot, command.unwrap()).spawn();
    wait_until("the queue has given its verdict", || {
        !hosted.forge.comments(1).is_empty() || watcher.child.try_wait().unwrap().is_some()
    });
    watcher.signal(Signal::SIGTERM);
    watcher.wait().exits(143);
    let files = hosted.sh_in("remote.git", "git ls-tree --name-only main");
    assert_eq!(files, "landgate.toml\nstrange\ntest.sh");
}

#[test]
#[ignore = "needs bubblewrap"]
fn both_voters_approve_a_strangers_change_and_keep_the_token_from_it() {
    for voter in [vote_loop, vote_job] {
        let (hosted, bot) = with_prying_stranger(Fake::github());
        voter(&hosted, &bot).run().exits(0);
        hosted.by(&bot, "votes 1").run().exits(0);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_queues_job_reuses_the_pass_that_either_voter_has_signed() {
    let signing_loop = |world: &World, bot: &Account| {
        vote_loop(world, bot).env("LANDGATE_SIGNING_KEY", world.path("key"))
    };
    for voter in [signing_loop, vote_job] {
        let more = "share = true\ntoolchain = 'uname'\n[votes]\nmin = 1\n\
                    [share]\nsigners = ['$(cat $ROOT/key.pub)']";
        let new_key = "ssh-keygen -q -t ed25519 -N '' -C voter-key -f $ROOT/key";
        let (hosted, bot) =
            hosted_with(Fake::github(), &format!("{new_key}\n{}", scripted_policy(more)));
        hosted.open(NewPull::default(), "touch one");
        voter(&hosted, &bot).run().exits(0);

        hosted.sh_in(".", "rm -r state");
        let ran = job(&hosted, "github/queue-sandbox.yml", "land", &[secret(&bot)]).run().exits(0);
        assert!(ran.transcript().contains("voter-key"), "{}", ran.transcript());
        hosted.sh_in("remote.git", "git cat-file -e main:one");
    }
}

/// A voter names every pull request, and that clears it for a `ci` check.
#[test]
#[ignore = "needs jq"]
fn neither_voter_pushes_a_change_to_the_ci() {
    for voter in [vote_loop, vote_job] {
        let (hosted, bot) =
            hosted(Fake::github(), "[suite.fleet]\n'ci'\t= ['test']\ntimeout = '1s'");
        hosted.open(NewPull::default(), "touch one");
        let (ran, builds) = hosted.with_ci(voter(&hosted, &bot), |_| ());
        assert!(ran.exits(2).stderr.contains("A ci check would push"));
        assert!(builds.is_empty(), "{builds:?}");
    }
}

#[test]
#[ignore = "needs jq"]
fn one_workflow_measures_with_no_token_and_another_votes() {
    let (hosted, bot) = hosted(Fake::github(), "");
    let head = hosted.open(NewPull::default(), "touch one");
    job(&hosted, "gitea/pull-request.yml", "measure", &first_pull(&head)).run().exits(0);
    hosted.sh_in(".", "rm summary");
    job(&hosted, "github/pull-request.yml", "measure", &first_pull(&head)).run().exits(0);
    assert!(
        fs::read_to_string(hosted.path("summary"))
            .unwrap()
            .starts_with("### landgate vote: would approve")
    );

    hand_over_the_report(&hosted);
    let contexts = [secret(&bot), ("github.event.workflow_run.head_sha", &head)];
    job(&hosted, "github/vote-no-sandbox.yml", "vote", &contexts).run().exits(0);
    hosted.by(&bot, "votes 1").run().exits(0);
    assert!(!hosted.path("runs").exists());
}

#[test]
#[ignore = "needs jq"]
fn the_queues_jobs_that_hold_the_token_run_no_check() {
    let (hosted, bot) = queue(Fake::github());
    run_githubs_queue(&hosted, &bot);
}

#[test]
#[ignore = "needs jq"]
fn the_queues_jobs_merge_into_a_protected_base_on_github() {
    let (hosted, bot) = queue(Fake::github());
    hosted.advance("echo \"land = 'forge'\" >>landgate.toml");
    let statuses = vec!["landgate"];
    hosted.forge.protect(Protection { approvals: 1, statuses, ..Protection::default() });
    // No job without a token can read a classic rule.
    hosted.forge.set_github_rules(GitHubRules { is_classic: true, ..GitHubRules::default() });
    let reviewer = hosted.forge.add_account("reviewer", Access::Write);
    [1, 2].into_iter().for_each(|number| hosted.forge.approve(number, &reviewer));
    run_githubs_queue(&hosted, &bot);
    assert_eq!(hosted.forge.page(1).state, "merged");
}

#[test]
#[ignore = "needs jq"]
fn the_queues_jobs_take_branches_too() {
    let (hosted, bot) = queue(Fake::github());
    hosted.advance("echo \"branches = 'land/*'\" >>landgate.toml");
    hosted.author("git checkout -qb land/x main; touch x; save; git push -q origin land/x");
    let file = "github/queue-no-sandbox.yml";
    job(&hosted, file, "admit", &[secret(&bot)]).run().exits(0);
    let output = fs::read_to_string(hosted.path("output")).unwrap();
    let changes = output.trim().strip_prefix("changes=").unwrap();
    job(&hosted, file, "measure", &[("needs.admit.outputs.changes", changes)]).run().exits(0);
    hand_over_the_report(&hosted);
    job(&hosted, file, "land", &[secret(&bot)]).run().exits(0);
    hosted.sh_in("remote.git", "git cat-file -e main:x; git cat-file -e main:one");
}

#[test]
fn gitlabs_check_is_about_the_commit_of_its_pipeline() {
    let (hosted, _) = hosted(Fake::gitlab(), "");
    hosted.open(NewPull::default(), "touch one");
    let head = hosted.sh_in("remote.git", "git rev-parse refs/merge-requests/1/head");
    for (commit, code) in [(head, 0), (hosted.sh_in("remote.git", "git rev-parse main"), 2)] {
        let job = gitlab_job(&hosted, "merge-request").env("CI_COMMIT_SHA", commit);
        let job = job.env("CI_MERGE_REQUEST_IID", "1");
        job.env("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main").run().exits(code);
    }
}

/// Runs the three jobs, and sees that only the first pull request lands.
fn run_githubs_queue(hosted: &Hosted, bot: &Account) {
    let file = "github/queue-no-sandbox.yml";
    job(hosted, file, "admit", &[secret(bot)]).run().exits(0);
    assert!(!hosted.path("runs").exists());
    let output = fs::read_to_string(hosted.path("output")).unwrap();
    let changes = output.trim().strip_prefix("changes=").unwrap();
    job(hosted, file, "measure", &[("needs.admit.outputs.changes", changes)]).run().exits(0);

    hand_over_the_report(hosted);
    job(hosted, file, "land", &[secret(bot)]).run().exits(0);
    assert_eq!(hosted.sh_in("remote.git", "git ls-tree --name-only main"), "landgate.toml\none");
    assert!(!hosted.path("runs").exists());
}

#[test]
#[ignore = "needs jq"]
fn gitlabs_jobs_that_hold_the_token_run_no_check() {
    let (hosted, bot) = queue(Fake::gitlab());
    gitlab_job(&hosted, "admit").env("GITLAB_TOKEN", &bot.token).run().exits(0);
    assert!(!hosted.path("runs").exists());
    gitlab_job(&hosted, "measure").run().exits(0);

    hosted.sh_in(".", "rm -r state runs");
    gitlab_landing_job(&hosted, "land", &bot).run().exits(0);
    assert_eq!(hosted.sh_in("remote.git", "git ls-tree --name-only main"), "landgate.toml\none");
    assert!(!hosted.path("runs").exists());
}

/// Starts a server on loopback that refuses every login. It returns its URL and the logins that it gets.
fn login_prompt() -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (heard, logins)) = (format!("http://{}", listener.local_addr().unwrap()), channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            for line in lines.take_while(|line| !line.is_empty()) {
                _ = line.strip_prefix("Authorization: Basic ").map(|it| heard.send(it.to_owned()));
            }
            let headers = "WWW-Authenticate: Basic realm=\"git\"\r\nContent-Length: 0";
            _ = write!(stream, "HTTP/1.1 401 No\r\n{headers}\r\nConnection: close\r\n\r\n");
        }
    });
    (url, logins)
}

#[test]
#[ignore = "needs curl"]
fn gitlabs_template_runs_no_archive_but_the_pinned_one() {
    let world = World::new("touch a");
    world.install("landgate", "echo started as $0");
    let train = || gitlab_job(&world, "merge-train");
    assert!(train().run().exits(0).stdout.contains(&format!("as {}/tmp.", world.root.display())));
    for wrong in [&"0".repeat(64), "", "SHA256"] {
        assert!(!train().env("LANDGATE_SHA256", wrong).run().exits(1).stdout.contains("started"));
    }
}

#[test]
#[ignore = "needs curl"]
fn gitlabs_landing_job_logs_in_with_its_token_however_the_runner_supplies_its_own() {
    let (server, logins) = login_prompt();
    let with_token = server.replace("://", "://gitlab-ci-token:job@");
    for runners_settings in [
        format!("[url \"{with_token}\"]\ninsteadOf = {server}"),
        format!(
            "[credential \"{server}\"]\nusername = gitlab-ci-token\nhelper =\nhelper = \"!f() {{ echo password=job; }}; f\""
        ),
    ] {
        let (hosted, bot) = queue(Fake::gitlab());
        fs::write(hosted.path("runner.conf"), &runners_settings).unwrap();
        fs::write(hosted.path("measured"), hosted.landgate("queue 1 --json").run().stdout).unwrap();
        hosted.sh("mv $ROOT/measured report.json; git config credential.interactive never
             git config include.path $ROOT/runner.conf");
        gitlab_job(&hosted, "land")
            .env("GITLAB_TOKEN", &bot.token)
            .env("CI_PROJECT_URL", format!("{server}/acme/widgets"))
            .env("LANDGATE_EMAIL", "bot@example.invalid")
            .run()
            .exits(2);
        let login = hosted.sh(&format!("printf oauth2:{} | base64", bot.token));
        // Before it asks a helper, git tries the user with no password.
        assert_eq!(logins.try_iter().last(), Some(login), "{runners_settings}");
    }
}

/// GitLab starts no pipeline for jobs in `.pre` or `.post` alone.
#[test]
fn gitlabs_recipe_makes_a_pipeline_by_itself_and_sets_nothing_for_other_jobs() {
    let pipeline = gitlab_pipeline();
    let keys = pipeline.lines().filter(|line| line.starts_with(|c| c != ' ' && c != '#'));
    assert!(keys.map(|key| key.trim_start_matches('.')).all(|key| key.starts_with("landgate")));
    let jobs = jobs(&pipeline, "");
    assert!(jobs[0].1.contains("\n  stage: test\n  needs: []\n"));
    for (name, job) in &jobs[1..] {
        assert!(job.contains("\n  extends: .landgate") && !job.contains("\n  stage:"), "{name}");
        // A job that cannot be interrupted keeps GitLab from cancelling a superseded pipeline.
        assert_eq!(job.contains("MERGE_REQUEST"), job.contains("interruptible: true"), "{name}");
    }
    let mut schedules = pipeline.lines().filter(|line| line.contains("== \"schedule\""));
    assert!(schedules.all(|rule| rule.ends_with("&& $LANDGATE_QUEUE")));
}

/// The name and text of each job. Its first line is `indent` and then the name.
fn jobs<'a>(text: &'a str, indent: &str) -> Vec<(&'a str, &'a str)> {
    let heading = regex::Regex::new(&format!(r"(?m)^{indent}([\w.:-]+):$")).unwrap();
    let names = heading.captures_iter(text).map(|found| found.get(1).unwrap().as_str());
    names.zip(heading.split(text).skip(1)).collect()
}

/// Whether the job has a landgate command that runs the policy's checks outside the sandbox.
fn measures(job: &str) -> bool {
    let pattern = r"(landgate|args:( >-\s+)?) ?(vote|queue|sequence|tree-health|plan-suite) .*";
    let command = regex::Regex::new(pattern).unwrap();
    let mut commands = command.find_iter(job).map(|found| found.as_str());
    commands.any(|command| {
        ![" --report ", " -- true", " --sandbox"].iter().any(|it| command.contains(it))
    })
}

#[test]
fn no_job_that_measures_outside_the_sandbox_is_given_the_token() {
    let (mut measuring, mut holding) = (BTreeSet::new(), BTreeSet::new());
    let mut sort = |name: String, job: &str, has_token: bool| {
        measuring.extend(measures(job).then(|| name.clone()));
        holding.extend(has_token.then_some(name));
    };
    for forge in ["github", "gitea"] {
        for file in fs::read_dir(format!("{RECIPES}/{forge}")).unwrap().map(Result::unwrap) {
            if file.path().extension().is_none_or(|it| it != "yml") {
                continue;
            }
            let workflow = fs::read_to_string(file.path()).unwrap();
            let (top, rest) = workflow.split_once("\njobs:").unwrap();
            for (name, job) in jobs(rest, "  ") {
                let has_token = format!("{top}{job}").contains("secrets.LANDGATE_TOKEN");
                sort(format!("{forge}/{} {name}", file.file_name().display()), job, has_token);
            }
        }
    }
    // On GitLab the token belongs to an environment, which one template names.
    let pipeline = gitlab_pipeline();
    for (name, job) in jobs(&pipeline, "") {
        let marks =
            ["\n  environment:", "extends: .landgate-with-token", "extends: .landgate-landing"];
        let has_token = marks.iter().any(|mark| job.contains(mark));
        sort(format!("gitlab {name}"), job, has_token);
    }
    assert_eq!(
        Vec::from_iter(&measuring),
        [
            "gitea/pull-request.yml measure",
            "gitea/queue-no-sandbox.yml measure",
            "github/merge-group.yml measure",
            "github/pull-request.yml measure",
            "github/queue-no-sandbox.yml measure",
            "gitlab landgate:measure",
            "gitlab landgate:merge-request",
            "gitlab landgate:merge-train",
        ]
    );
    assert_eq!(
        Vec::from_iter(&holding),
        [
            "gitea/queue-no-sandbox.yml admit",
            "gitea/queue-no-sandbox.yml land",
            "gitea/queue-sandbox.yml land",
            "github/queue-no-sandbox.yml admit",
            "github/queue-no-sandbox.yml land",
            "github/queue-sandbox.yml land",
            "github/vote-no-sandbox.yml vote",
            "github/vote-sandbox.yml vote",
            "gitlab .landgate-landing",
            "gitlab .landgate-with-token",
            "gitlab landgate:admit",
            "gitlab landgate:land",
            "gitlab landgate:queue",
        ]
    );
    assert!(measuring.is_disjoint(&holding));
    // There, a scheduled job's own token can push.
    let queue = recipe("gitea/queue-no-sandbox.yml");
    assert!(queue.contains("persist-credentials: ${{ secrets.LANDGATE_READ_TOKEN != '' }}"));
}

#[test]
fn on_github_a_fork_needs_no_variable_and_the_token_sits_in_an_environment() {
    let read = |name: &str| recipe(&format!("github/{name}.yml"));
    for name in [
        "pull-request",
        "merge-group",
        "queue-sandbox",
        "queue-no-sandbox",
        "queue-wake",
        "vote-sandbox",
        "vote-no-sandbox",
    ] {
        for (job, text) in jobs(read(name).split_once("\njobs:").unwrap().1, "  ") {
            let is_in_environment = text.contains("\n    environment: landgate\n");
            assert_eq!(is_in_environment, text.contains("secrets."), "{name} {job}");
        }
    }
    assert!(!read("pull-request").contains("{{ vars."));
}

/// On these events, GitHub runs the pull request's own copy of the workflow.
#[test]
fn on_github_no_workflow_that_a_pull_request_can_edit_uses_a_secret() {
    let mut editable = BTreeSet::new();
    for file in fs::read_dir(format!("{RECIPES}/github")).unwrap().map(Result::unwrap) {
        if file.path().extension().is_none_or(|it| it != "yml") {
            continue;
        }
        let text = fs::read_to_string(file.path()).unwrap();
        let on = &parse_yaml(&text)["on"];
        let starts_on = |event| on.as_str() == Some(event) || !on[event].is_badvalue();
        if ["pull_request", "pull_request_review", "merge_group"].into_iter().any(starts_on) {
            assert!(!text.contains("secrets."), "{text}");
            editable.insert(file.file_name());
        }
    }
    assert_eq!(Vec::from_iter(editable), ["merge-group.yml", "pull-request.yml", "queue-wake.yml"]);
}

#[test]
#[ignore = "needs curl"]
fn a_merge_group_is_judged_by_the_policy_of_the_base() {
    let world = World::new(&policy(""));
    install_landgate(&world, "");
    for (script, code) in [("touch one", 0), ("touch bad; sed -i s/bad/worse/ landgate.toml", 1)] {
        let head = world.sh(&format!(
            "git checkout -q --detach origin/main; {script}; save; git rev-parse HEAD"
        ));
        let group = [
            ("github.event.merge_group.head_sha", head.as_str()),
            ("github.event.merge_group.base_ref", "refs/heads/main"),
        ];
        job(&world, "github/merge-group.yml", "measure", &group).run().exits(code);
    }
}
