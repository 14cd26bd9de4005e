//! No token, and no piece of a secret, is shown, posted or kept.

use nix::sys::signal::Signal;

use crate::support::{Site, Team, World, on_every_forge};

const SECRET: &str = "sk_live_498b1d0e6a52f7c3e9ac7759c0f3bd81";

#[test]
fn a_secret_that_is_shortened_wrapped_or_encoded_is_masked() {
    let run =
        r#"echo "'${KEY:0:12}...${KEY: -13}'"; echo $KEY | fold -w 20; printf %s $KEY | base64"#;
    let world = World::with_guard(run, "[env]\nsecret = ['KEY']", "");
    let ran = world.landgate("--json tree-health 1").env("KEY", SECRET).run().exits(0);
    assert_eq!(ran.check_log(0), "'***...***'\n***\n***\n***==\n");
}

#[test]
#[cfg(target_os = "linux")]
fn landgates_own_environment_shows_no_token() {
    let world =
        World::with_guard(r"tr '\0' '\n' </proc/$PPID/environ | grep ^G..._ | sort", "", "");
    let call = world.landgate("--json tree-health 1").env("GRID_TOKEN", SECRET);
    let ran = call.env("GRID_SIZE", "1234567890").run().exits(0);
    assert_eq!(ran.check_log(0), "GRID_SIZE=1234567890\nGRID_TOKEN=***\n");
}

#[cfg(target_os = "linux")]
on_every_forge!(the_queues_comment_shows_no_token);

#[cfg(target_os = "linux")]
fn the_queues_comment_shows_no_token(site: Site) {
    let run = r#"tr '\0' '\n' </proc/$PPID/environ | grep _TOKEN= | tee ~/printed; test ! -e bug"#;
    let policy = format!("[suite.s]\nrun = '''{run}'''\n[queue]\nlabel = 'ready'");
    let team = Team::new(site, &format!("cat >landgate.toml <<'END'\n{policy}\nEND"));
    team.sh("git config user.name Lander; git config user.email lander@example.invalid");
    let number = team.offer("touch bug");
    let ran = team.run("queue --land").run().exits(1);
    assert!(team.told("printed")[0].contains(&team.bot.token));
    for shown in [team.page(number).comments.concat(), ran.transcript()] {
        assert!(shown.contains("_TOKEN=***") && !shown.contains(&team.bot.token), "{shown}");
    }
}

#[test]
fn a_token_or_a_password_that_is_only_passed_is_masked_too() {
    let world =
        World::with_guard("echo $NPM_TOKEN $DB test", "[env]\npass = ['NPM_TOKEN', 'DB']", "");
    let call = world.landgate("--json tree-health 1").env("NPM_TOKEN", SECRET);
    let ran = call.env("DB", "postgres://app:test@db/app").run().exits(0);
    assert_eq!(ran.check_log(0), "*** postgres://app***db/app test\n");
}

#[test]
fn the_password_in_the_remotes_address_is_masked() {
    let world =
        World::with_guard("git config -f $HOME/../clone/.git/config remote.origin.url", "", "");
    let url = format!("https://bot:{SECRET}@forge.invalid/a.git");
    world.sh(&format!(
        "git remote set-url origin {url}; git config url.$ROOT/remote.git.insteadOf {url}"
    ));
    let log = world.json("tree-health 1").exits(0).check_log(0);
    assert_eq!(log, "https://bot:***@forge.invalid/a.git\n");
}

#[test]
fn a_pass_with_an_empty_secret_is_not_reused_where_there_is_a_real_one() {
    let run = r#"echo "${KEY-unset}"; test -z "${KEY-}" || test ! -e one"#;
    let world = World::with_guard(run, "[env]\nsecret = ['KEY']", "");
    let with = |value| world.landgate("--json tree-health 1").env("KEY", value).run();
    assert_eq!(with("").exits(0).check_log(0), "unset\n");
    assert_eq!(world.json("tree-health 1").exits(0).check(0, "cached"), true);
    with(SECRET).exits(1);
}

#[test]
fn what_a_killed_check_wrote_a_secret_to_is_removed_by_the_next_run() {
    let run = "echo $KEY >.npmrc; echo $$ >~/pid; sleep 600";
    let world = World::with_guard(run, "[env]\nsecret = ['KEY']", "");
    let running = world.landgate("tree-health 1").env("KEY", SECRET).spawn();
    world.process("pid");
    running.signal(Signal::SIGKILL);
    running.wait();
    assert!(world.has_stored(SECRET));
    world.json("order 1").exits(0);
    assert!(!world.has_stored(SECRET));
}
