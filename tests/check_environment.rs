//! What a check is given of its caller's environment, as seen from inside it.

use std::fs;

use crate::support::World;

#[test]
fn only_allowed_variables_reach_a_check() {
    const DROPPED: [&str; 10] = [
        "BASH_ENV",
        "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER",
        "GH_TOKEN",
        "GITHUB_TOKEN",
        "GITLAB_TOKEN",
        "GOFLAGS",
        "PROJECT_FAST_TESTS",
        "PYTEST_ADDOPTS",
        "PYTHONOPTIMIZE",
        "RUSTUP_TOOLCHAIN",
    ];
    let world = World::with_policy("", "");
    let mut call = world.landgate("--json tree-health 1 -- env").env("CARGO_HOME", "/cargo");
    for name in DROPPED.into_iter().chain(["TZ", "LANG", "TMPDIR"]) {
        call = call.env(name, "/the-callers");
    }
    let ran = call.run().exits(0);

    let log = ran.check_log(0);
    let mut names: Vec<&str> = log.lines().map(|line| line.split_once('=').unwrap().0).collect();
    names.sort_unstable();
    assert_eq!(
        names.join(" "),
        "CARGO_HOME CI HOME LANDGATE_BASE LANDGATE_SLOT LANG PATH TMPDIR TZ"
    );
    for given in ["CARGO_HOME=/cargo\n", "CI=true\n", "TZ=UTC\n", ".UTF-8\n"] {
        assert!(log.contains(given), "{log}");
    }
    assert!(!log.contains("the-callers") && !ran.stdout.contains("the-callers"));
    let dropped = ran.report()["env"]["dropped"].as_array().unwrap().clone();
    assert!(DROPPED.iter().all(|name| dropped.contains(&(*name).into())), "{dropped:?}");
}

#[test]
fn the_user_toolchains_proxies_and_certificates_are_let_through() {
    let names = "USER LOGNAME RUSTUP_HOME JAVA_HOME GOPATH XDG_CACHE_HOME npm_config_cache \
                 http_proxy HTTPS_PROXY no_proxy SSL_CERT_FILE NODE_EXTRA_CA_CERTS";
    let world = World::with_policy("", "");
    let call = world.landgate("--json tree-health 1 -- env");
    let ran = names.split(' ').fold(call, |call, name| call.env(name, "/given")).run().exits(0);
    let (log, dropped) = (ran.check_log(0), ran.report()["env"]["dropped"].to_string());
    assert!(dropped.contains("GIT_CONFIG_NOSYSTEM"), "{dropped}");
    for name in names.split(' ') {
        assert!(log.lines().any(|line| line == format!("{name}=/given")), "{name}: {log}");
        assert!(!dropped.contains(name), "{dropped}");
    }
}

#[test]
fn the_policy_and_the_caller_can_let_more_through() {
    let world = World::with_guard(
        r#"echo "$A $B ${C-unset} $TZ"; test "$SOURCES" = "$PWD/src""#,
        "[env]\npass = ['A']\nset = { SOURCES = '{tree}/src', TZ = 'Asia/Tokyo' }",
        "",
    );
    let call = world.landgate("--json tree-health 1 --pass-env B");
    let ran = call.env("A", "a").env("B", "b").env("C", "c").run().exits(0);
    assert_eq!(ran.check_log(0), "a b unset Asia/Tokyo\n");
}

#[test]
fn forge_tokens_and_repository_variables_cannot_be_let_through() {
    let world = World::with_policy("[env]\nsecret = ['GH_TOKEN']", "");
    world.landgate("tree-health 1 -- true").run().refuses("GH_TOKEN is a forge token");
    let ran = world.landgate("tree-health 1 --pass-env GIT_DIR -- true").run().exits(2);
    assert!(ran.stderr.contains("your own repository"), "{}", ran.stderr);
    let ran = world.landgate("tree-health 1 --pass-env LANDGATE_CHANGED -- true").run().exits(2);
    assert!(ran.stderr.contains("only landgate"), "{}", ran.stderr);
}

#[test]
fn a_secret_reaches_the_check_and_nothing_else() {
    const SECRET: &str = "s3cr3t-of-the-caller";
    let world = World::with_guard(
        r#"echo "$KEY" | tee "$HOME/seen" "$TMPDIR/key" untracked >>.npmrc
           echo "out $KEY"; echo "err $KEY" >&2; echo "$https_proxy"; test ! -e one"#,
        "toolchain = 'echo $KEY'\n[env]\nsecret = ['KEY']",
        "echo registry >.npmrc",
    );
    let run = |arguments| {
        let proxy = format!("http://me:{SECRET}-too@127.0.0.1:9");
        world.landgate(arguments).env("KEY", SECRET).env("https_proxy", proxy).run().exits(1)
    };
    let (json, text) = (run("--json tree-health 1"), run("tree-health 1 --rerun --verbose"));

    assert_eq!(world.told("seen"), [SECRET]);
    assert_eq!(json.check_log(0), "out ***\nerr ***\nhttp://***@127.0.0.1:9\n");
    assert!(text.stdout.contains("out ***"), "{}", text.stdout);
    assert!(!(json.transcript() + &text.transcript()).contains(SECRET));
    assert!(world.has_stored("out ***"));
    for file in world.everything_under("state") {
        let content = fs::read(&file).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&content).contains(SECRET), "{}", file.display());
    }
}

#[test]
fn input_is_closed_and_tmpdir_starts_empty() {
    let world =
        World::with_guard(r#"test -z "$(cat)$(ls -A "$TMPDIR")"; touch "$TMPDIR/left""#, "", "");
    world.pull(2, "echo 2 >two");
    world.landgate("tree-health 1 2").input("typed by the caller\n").run().exits(0);
}

#[test]
fn a_suite_run_from_a_hook_cannot_reach_the_repository_or_the_next_tree() {
    let world = World::with_guard(
        r#"test -z "$(git tag)$(git stash list)$(git config --local left.over)$(ls .git/hooks)"
           test ! -e sub/.git; test -z "$(git status --porcelain)"; ls >>"$HOME/seen"
           git init -q; git init -q sub; git config user.name x; git config user.email x@x
           git tag left; git config left.over yes; echo edit >>sub/file; git stash -q
           git update-index --assume-unchanged sub/file; echo edit >>sub/file
           touch .git/hooks/post-checkout"#,
        "",
        "mkdir sub; echo file >sub/file",
    );
    world.pull(2, "echo 2 >two");
    let before = world.fingerprint("clone");
    let call = world.landgate("tree-health 1 2").in_folder("home");
    let call = call.env("GIT_DIR", world.path("clone/.git"));
    call.env("GIT_INDEX_FILE", world.path("clone/.git/index")).run().exits(0);

    assert_eq!(world.told("seen"), ["landgate.toml", "one", "sub", "landgate.toml", "sub", "two"]);
    assert_eq!(world.fingerprint("clone"), before);
}

#[test]
fn tools_from_the_users_checkout_are_not_on_the_path() {
    let world = World::with_guard("! command -v own-tool", "", "");
    world.sh("mkdir -p .venv/bin; cp /bin/true .venv/bin/own-tool");
    let path =
        format!("{}/clone/.venv/bin:{}", world.root.display(), std::env::var("PATH").unwrap());
    let run =
        |flag| world.landgate(&format!("--json tree-health 1 {flag}")).env("PATH", &path).run();
    assert!(run("--pass-env PATH").exits(1).stdout.contains("PATH holds"));
    let notes = run("").exits(0).report()["notes"].to_string();
    assert!(notes.contains("clone/.venv/bin is in your checkout"), "{notes}");
}

#[test]
#[ignore = "needs python3 with venv"]
fn an_editable_install_of_the_checkout_does_not_stand_in_for_the_tree() {
    let world = World::with_guard("python3 -c 'import shop'", "", "mkdir src; touch src/shop.py");
    world.pull(2, "echo 'raise SystemExit(1)' >src/shop.py");
    world.sh("python3 -m venv --without-pip ../venv; echo $PWD/src >$(echo ../venv/lib/*/site-packages)/shop.pth");
    world.sh("cd /; $ROOT/venv/bin/python3 -c 'import shop'");
    let path = format!("{}/venv/bin:{}", world.root.display(), std::env::var("PATH").unwrap());
    let ran = world.landgate("--json tree-health 1 2").env("PATH", path).run().exits(1);
    assert_eq!(ran.each("verdict"), serde_json::json!(["pass", "fail"]));
}
