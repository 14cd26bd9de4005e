//! Tokens that a command makes, apps, and what `doctor` says of each kind of token.

use landgate_test_forges::Protection;

use super::{BY_FORGE, land, team};
use crate::queue::watch::{WATCH, Watcher};
use crate::support::{Site, Team, wait_until};

const APP_TOKEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/recipes/github/app-token");

#[track_caller]
fn leaves_no_secret(team: &Team) {
    assert_eq!(team.sh_in(".", "grep -rl secret-of state watcher.* 2>/dev/null || true"), "");
}

#[test]
fn a_watcher_outlives_the_token_that_the_recipe_mints() {
    let team = team(Site::GitHub, "squash", BY_FORGE);
    let fake = team.fake();
    team.sh_in(".", "openssl genrsa -out key.pem 2048 2>/dev/null");
    let command = format!("{WATCH} --token-command '{APP_TOKEN} Iv1 $ROOT/key.pem acme/widgets'");
    let api = format!("{}/api/v3", team.forge().url());
    team.offer("touch one");
    let watcher =
        Watcher::of(&team, "watcher", team.run_without_token(&command).env("GITHUB_API_URL", api));
    wait_until("the first is told", || !team.page(1).comments.is_empty());
    fake.end_app_tokens();
    team.offer("touch two");
    wait_until("the second is merged", || team.page(2).state == "merged");
    assert!(!watcher.read("err").contains("401"), "{}", watcher.read("err"));
    watcher.stop();
    leaves_no_secret(&team);

    let mut mints = fake.requests();
    mints.retain(|request| request.url.path().ends_with("/access_tokens"));
    assert_eq!(mints.len(), 2);
    assert_eq!(mints[0].body["repositories"][0], "widgets");
    let (signed, signature) = mints[0].token().unwrap().rsplit_once('.').unwrap();
    let claims = signed.split_once('.').unwrap().1;
    let verified = team.sh_in(
        ".",
        &format!(
            "decode() {{ text=$1; while (( ${{#text}} % 4 )); do text+==; done; tr _- /+ <<<$text | openssl base64 -d -A; }}
             decode {signature} >signature; printf %s {signed} | openssl dgst -sha256 -prverify key.pem -signature signature
             decode {claims} | jq -c '[.iss, .iat < now, .exp > now, .exp < now + 600]'"
        ),
    );
    assert_eq!(verified, "Verified OK\n[\"Iv1\",true,true,true]");
}

#[test]
fn a_token_command_has_no_shell_and_a_deadline_and_shows_no_secret() {
    let team = team(Site::GitHub, "squash", BY_FORGE);
    team.offer("touch one");
    let token = &team.bot.token;
    for (command, cause) in [
        (format!("sh -c 'echo {token}; echo {token} >&2; exit 3'"), "has failed"),
        (format!("echo {token} | cat"), "characters that no token has"),
        ("true".into(), "has printed no token"),
        ("no-such-program".into(), "cannot be run"),
        ("echo 'open".into(), "a quote that does not end"),
        ("echo secret-of-nobody".into(), "the token from --token-command is refused"),
        ("sleep 600".into(), "was idle for 2s"),
    ] {
        let call = team.run(&format!("queue --land --token-command \"{command}\""));
        let limit = if command.starts_with("sleep") { "2s" } else { "60s" };
        let ran = call.env("LANDGATE_NETWORK_TIMEOUT", limit).run().refuses(cause);
        assert!(!ran.transcript().contains("secret-of"), "{}", ran.transcript());
    }
    leaves_no_secret(&team);
    land(&team).exits(0);
}

#[test]
fn an_app_passes_doctor_and_lands() {
    let team = team(Site::GitHub, "squash", BY_FORGE);
    team.protect(Protection::default());
    team.offer("touch one");
    let app = team.fake().app();
    let run = |arguments| team.run(arguments).env("GITHUB_TOKEN", &app.token).run();
    let said = run("doctor").exits(0).stdout;
    assert!(said.contains("lander[bot]'s, an app") && said.contains("can land"), "{said}");
    run("queue --land").exits(0);
    assert_eq!(team.page(1).state, "merged");

    // GitHub then hides the merge settings, and nothing else tells what an app may do.
    team.fake().withhold_permission("contents=write");
    let said = run("doctor").exits(0).stdout;
    assert!(said.contains("cannot tell whether the base lets its account merge"), "{said}");
    run("queue --land").exits(0);
}

#[test]
fn doctor_finds_a_token_that_cannot_read_a_required_check() {
    let team = team(Site::GitHub, "squash", BY_FORGE);
    team.fake().withhold_permission("checks=read");
    team.run("doctor").run().exits(0);
    team.protect(Protection { statuses: vec!["build"], ..Protection::default() });
    let said = team.run("doctor").run().exits(1).stdout;
    assert!(said.contains("cannot land") && said.contains("use a classic token"), "{said}");
}
