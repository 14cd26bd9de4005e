//! From a remote and the environment to a forge and a token. Only a fake is ever contacted.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use landgate_common::Result;
use landgate_common::forge::{Hints, Location, locate};
use landgate_common::model::ForgeKind::{self, GitHub, GitLab, Gitea};
use landgate_test_forges::{Fake, Fault, TestForge};

use crate::{Listener, Scene};

const TOKENS: &str =
    "GH_TOKEN=secret-1 GITHUB_TOKEN=secret-2 GITLAB_TOKEN=secret-3 GITEA_TOKEN=secret-4";

fn find(hints: Hints<'_>, env: &str) -> Result<Option<Location>> {
    let pairs = env.split(' ').filter_map(|pair| pair.split_once('='));
    let env = pairs.map(|(name, value)| (name.into(), value.into())).collect();
    let found = locate(hints, &env, &Listener::default());
    assert!(!format!("{found:?}").contains("secret"), "{found:?}");
    found
}

fn remote(url: &str, kind: Option<ForgeKind>) -> Hints<'_> {
    Hints { remote_url: Some(url), kind, ..Hints::default() }
}

fn describe(hints: Hints<'_>, env: &str) -> String {
    let found = find(hints, env).unwrap();
    found.map_or("none".into(), |it| format!("{} {} {}", it.kind, it.api_root(), it.repo))
}

#[test]
fn a_remote_tells_the_forge() {
    let github = "GitHub https://api.github.com/ o/r";
    let under_a_prefix = "GitLab https://x.test:8443/lab/api/v4/ g/s/r";
    for (url, kind, env, expected) in [
        ("https://github.com/o/r", None, "", github),
        ("https://me:secret@GitHub.com/o/r.git/", None, "", github),
        ("git@github.com:o/r.git", None, "", github),
        ("ssh://git@ssh.github.com:443/o/r.git", None, "", github),
        ("git@gitlab.com:g/s/r.git", None, "", "GitLab https://gitlab.com/api/v4/ g/s/r"),
        ("https://codeberg.org/o/r.git", None, "", "Gitea https://codeberg.org/api/v1/ o/r"),
        ("git@x.test:o/r", None, "GH_HOST=x.test", "GitHub https://x.test/api/v3/ o/r"),
        ("git@a.ghe.com:o/r", None, "GH_HOST=a.ghe.com", "GitHub https://api.a.ghe.com/ o/r"),
        ("https://x.test:8443/lab/g/s/r", None, "GITLAB_HOST=x.test:8443/lab", under_a_prefix),
        ("ssh://x.test:22/g/s/r", None, "CI_SERVER_URL=https://x.test:8443/lab", under_a_prefix),
        ("http://x.test/tea/o/r.git", Some(Gitea), "", "Gitea http://x.test/tea/api/v1/ o/r"),
        ("https://x.test/g/s/r", Some(GitLab), "", "GitLab https://x.test/api/v4/ g/s/r"),
        ("https://x.test/o/r", None, "", "none"),
        ("https://github.com.x.test/o/r", None, "", "none"),
        ("https://github.com@x.test/o/r", None, "", "none"),
        ("/srv/github.com:o/r", Some(GitHub), "", "none"),
        ("file:///srv/o/r", Some(GitHub), "", "none"),
    ] {
        assert_eq!(describe(remote(url, kind), env), expected, "{url}");
    }
}

#[test]
fn flags_tell_what_the_remote_does_not() {
    let flags = |forge_url, repo| Hints { forge_url, repo, ..remote("work:o/r.git", None) };
    for (hints, env, expected) in [
        (flags(Some("https://api.github.com"), None), "", "GitHub https://api.github.com/ o/r"),
        (flags(Some("x.test/api/v4"), Some("a/b/c")), "", "GitLab https://x.test/api/v4/ a/b/c"),
        (flags(None, Some("a/b")), "GITEA_URL=http://x.test", "Gitea http://x.test/api/v1/ a/b"),
    ] {
        assert_eq!(describe(hints, env), expected);
    }
    for (hints, remedy) in [
        (flags(None, Some("a/b")), "--forge-url"),
        (flags(Some("ftp://me:secret@x.test"), None), "https://"),
        (flags(Some("github.com"), Some("a/..")), "--repo"),
        (flags(Some("github.com"), Some("a/b?c")), "--repo"),
        (remote("https://me:secret@github.com/o", None), "--repo"),
    ] {
        assert!(find(hints, "").unwrap_err().remedy.contains(remedy));
    }
}

#[test]
fn a_token_goes_only_where_the_caller_said() {
    let actions = "GITHUB_SERVER_URL=https://x.test GITEA_ACTIONS=true";
    for (url, kind, env, expected) in [
        ("https://github.com/o/r", None, "", Some("GH_TOKEN")),
        ("https://github.com/o/r", None, "GH_TOKEN=", Some("GITHUB_TOKEN")),
        ("https://github.com/o/r", Some(GitLab), "", None),
        ("https://gitlab.com/o/r", None, "", Some("GITLAB_TOKEN")),
        ("https://codeberg.org/o/r", None, "", None),
        ("https://x.test/o/r", Some(GitHub), "", None),
        ("https://x.test/o/r", Some(GitHub), "GH_HOST=x.test", Some("GH_TOKEN")),
        ("http://x.test/o/r", Some(GitHub), "GH_HOST=x.test", None),
        ("https://x.test:8443/o/r", Some(GitHub), "GH_HOST=x.test", None),
        ("https://x.test/o/r", Some(GitHub), "GITEA_URL=https://x.test", None),
        ("git@x.test:o/r", None, "GITEA_URL=http://x.test:3000", Some("GITEA_TOKEN")),
        ("https://x.test/o/r", None, actions, Some("GITHUB_TOKEN")),
    ] {
        let location = find(remote(url, kind), &format!("{TOKENS} {env}")).unwrap().unwrap();
        assert_eq!(location.token_source(), expected, "{url} {kind:?} {env}");
    }
    assert_eq!(find(remote("https://x.test/o/r", None), actions).unwrap().unwrap().kind, Gitea);
    assert!(find(remote("git@github.com:o/r", None), "GH_TOKEN=secret\nmore").is_err());
}

#[test]
fn gh_is_asked_about_a_chosen_host_only() {
    let bin = tempfile::tempdir().unwrap();
    let gh = bin.path().join("gh");
    fs::write(&gh, "#!/bin/sh\n[ \"$*\" = 'auth token --hostname x.test' ] && echo secret\n")
        .unwrap();
    fs::set_permissions(&gh, fs::Permissions::from_mode(0o755)).unwrap();
    let source = |url, env: &str| {
        let env = format!("PATH={} {env}", bin.path().display());
        find(remote(url, Some(GitHub)), &env).unwrap().unwrap().token_source()
    };
    assert_eq!(source("git@x.test:o/r", "GH_HOST=x.test"), Some("`gh auth token`"));
    assert_eq!(source("git@x.test:o/r", ""), None);
    assert_eq!(source("git@github.com:o/r", ""), None);
}

#[test]
fn a_host_that_only_the_policy_names_is_read_without_a_token() {
    let fake = Fake::github();
    let (scene, url) = (Scene::on(&fake), format!("{}/{}.git", fake.url(), fake.repo()));
    let location = find(remote(&url, Some(GitHub)), TOKENS).unwrap().unwrap();
    let forge = location.connect(&scene.listener);
    assert_eq!(forge.open_pulls("main").unwrap().len(), 1);
    assert!(forge.account().unwrap_err().remedy.contains(&format!("GH_HOST={}", fake.url())));
    assert!(fake.requests().iter().all(|request| request.token().is_none()));
}

#[test]
fn a_commands_token_goes_to_no_host_that_only_the_policy_names() {
    let hints =
        Hints { token_command: Some("echo secret"), ..remote("git@x.test:o/r", Some(GitHub)) };
    assert!(find(hints, "").unwrap_err().remedy.contains("--forge-url"));
    let location = find(hints, "GH_HOST=x.test GH_TOKEN=other").unwrap().unwrap();
    assert_eq!(location.token().as_deref(), Some("secret"));
}

#[test]
fn a_server_that_is_no_forge_gets_no_token() {
    let fake = Fake::github();
    (0..3).for_each(|_| fake.fail_next("GET", "", Fault::Garbage("<html>".into())));
    let url = fake.url();
    let hints = Hints { forge_url: Some(&url), repo: Some("o/r"), ..Hints::default() };
    assert!(find(hints, TOKENS).unwrap_err().remedy.contains("[forge] kind"));
    assert!(fake.requests().iter().map(|request| request.token()).eq([None; 3]));
}
