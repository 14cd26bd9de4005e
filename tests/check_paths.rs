//! A check with `paths` finds only those files, so a read that they omit cannot get a stale pass.

use serde_json::json;

use crate::support::World;

const LIST: &str = "find . -name .git -prune -o ! -type d -print | sort | cut -c3- | paste -sd' '";

const MONOREPO: &str = "mkdir -p web api/schemas docs; echo true >web/test.sh
    touch api/schema api/schemas/user api/.gitattributes docs/guide check.sh .gitattributes";

#[test]
fn the_checkout_has_the_paths_the_trusted_files_and_their_attributes() {
    let world = World::with_policy("", MONOREPO);
    for (rest, files) in [
        ("paths = ['web']", ".gitattributes web/test.sh"),
        ("paths = ['web']\ntrusted = ['check.sh']", ".gitattributes check.sh web/test.sh"),
        (
            "paths = ['*', '!api', '!docs', '!gone']",
            ".gitattributes check.sh landgate.toml one web/test.sh",
        ),
        (
            "paths = ['api', '!api/schema*', '*/user']",
            ".gitattributes api/.gitattributes api/schemas/user",
        ),
    ] {
        let run = format!(
            "{LIST}; git status --short; git log --all --format= --name-only | paste -sd' '"
        );
        std::fs::write(world.path("policy"), format!("[guard.g]\nrun = '''{run}'''\n{rest}"))
            .unwrap();
        let log = world.json("tree-health 1 --config ../policy").exits(0).check_log(0);
        assert_eq!(log, format!("{files}\n{files}\n"), "{rest}");
    }
}

#[test]
fn a_history_check_gets_the_whole_tree() {
    let world =
        World::with_guard("test -e docs/guide", "paths = ['web']\nhistory = true", MONOREPO);
    let notes = world.json("tree-health 1").exits(0).report()["notes"].to_string();
    assert!(notes.contains("checks the whole tree"), "{notes}");
}

#[test]
fn a_change_that_reads_a_hidden_file_is_told_so() {
    let policy = "[suite.web]\nrun = 'cd web && sh test.sh'\npaths = ['*', '!api']";
    let world = World::with_policy(policy, MONOREPO);
    world.sh("git config user.name Lander; git config user.email lander@example.invalid");
    world.pull(2, "echo 'cat ../api/schema' >web/test.sh");
    world.pull(3, "echo 'test -e ../api/schema' >web/test.sh");
    world.pull(4, "echo 'cat ../api/schema; false' >web/test.sh");
    for (pull, is_told) in [(2, true), (3, true), (4, false)] {
        let reason = world.json(&format!("plan-suite {pull}")).exits(1).check(0, "reason");
        assert_eq!(reason.to_string().contains("`paths` lack api/schema"), is_told, "{reason}");
    }
    let text = world.landgate("queue 1 2 --land").run().exits(1).stdout;
    assert!(text.contains("1 of 2 changes landed") && text.contains("lack api/schema"), "{text}");
}

#[test]
fn a_base_that_passes_only_whole_is_said_to_lack_paths() {
    for (run, verdict) in
        [("test $(ls | wc -l) -gt 1", "fail"), ("d=docs; . $d/guide || exit 127", "unmeasured")]
    {
        let world = World::with_guard(run, "paths = ['web']", MONOREPO);
        let ran = world.json("tree-health origin/main");
        assert_eq!(ran.check(0, "verdict"), verdict);
        assert!(ran.check(0, "reason").to_string().contains("`paths` lack"), "{}", ran.stdout);
    }
}

#[test]
fn warm_paths_do_not_carry_what_another_check_could_see() {
    let build = "run = 'mkdir -p out; cp api/schema out 2>/dev/null || :; ls out'\nwarm = ['out']";
    let world = World::with_policy(
        &format!("[guard.a]\n{build}\n[guard.b]\n{build}\npaths = ['web']"),
        MONOREPO,
    );
    let checks = world.json("tree-health 1").exits(0).report()["changes"][0]["checks"].take();
    let log =
        |index: usize| std::fs::read_to_string(checks[index]["log"].as_str().unwrap()).unwrap();
    assert_eq!([log(0), log(1)], ["schema\n", ""]);
}

#[test]
fn patterns_that_would_do_nothing_are_refused() {
    let world = World::with_policy("", "");
    for (rest, cause) in [
        ("paths = ['!api']", "nothing to take out"),
        ("warm = ['a', '!a/b']", "`!` pattern in `warm`"),
    ] {
        std::fs::write(world.path("policy"), format!("[guard.g]\nrun = 'true'\n{rest}")).unwrap();
        world.json("tree-health 1 --config ../policy").refuses(cause);
    }
}

const FILES: [&str; 8] = ["top", "a/x", "a/y.md", "a/in/z", "b/x", "b/in/z.md", "c/x", "c/y.md"];
const LINKS: [(&str, &str); 3] = [("a/link", "../b/x"), ("c/dir", "../a/in"), ("link", "c")];
const PATTERNS: [&str; 11] =
    ["*", "a", "b", "c", "a/in", "*.md", "*/x", "top", "b/in/z.md", "link/x", "c/dir"];

/// The check's verdict hangs on all that it tries to read, whether that is there or not.
#[test]
fn with_random_paths_and_reads_a_verdict_is_always_that_of_a_fresh_run() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..10 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut paths = vec![random.choice(PATTERNS).unwrap().to_owned()];
        for _ in 0..random.usize(..4) {
            let sign = if random.bool() { "!" } else { "" };
            paths.push(format!("{sign}{}", random.choice(&PATTERNS[1..]).unwrap()));
        }
        let mut reads = Vec::new();
        for _ in 0..4 {
            let file = random
                .choice(FILES.iter().chain(&["a/link", "c/dir/z", "link/x"]).collect::<Vec<_>>())
                .unwrap();
            reads.push(match random.u8(..5) {
                0 => format!("ls -R {}", random.choice(["a", "b", "c"]).unwrap()),
                1 => format!("git show HEAD:{file}"),
                _ => format!("cat {file}"),
            });
        }
        let run = format!(
            "sum=$({{ {} || :; }} 2>/dev/null | cksum | cut -d' ' -f1); echo $sum; test $((sum % 3)) != 0",
            reads.join(" || :; ")
        );
        let mut files = "mkdir -p a/in b/in c".to_owned();
        files.extend(FILES.map(|file| format!("; echo {file} >{file}")));
        files.extend(LINKS.map(|(link, target)| format!("; ln -s {target} {link}")));
        let world = World::with_guard(&run, &format!("paths = {paths:?}"), &files);
        for number in 2..=9 {
            let file = random.choice(FILES).unwrap();
            let edit = match random.u8(..8) {
                0 => format!("rm {file}"),
                1 => format!("touch {file}.new"),
                2 => "ln -sfn ../top a/link".to_owned(),
                3 => format!("echo '* text eol=crlf' >$(dirname {file})/.gitattributes"),
                _ => format!("echo {number} >>{file}"),
            };
            world.pull(number, &edit);
        }

        let reused = world.json("tree-health 1 2 3 4 5 6 7 8 9");
        for index in 0..9 {
            let call = world.landgate(&format!("--json tree-health {}", index + 1));
            let fresh = call.env("LANDGATE_STATE_DIR", world.path(&format!("fresh{index}"))).run();
            assert_eq!(
                json!([reused.check(index, "verdict"), reused.check_log(index)]),
                json!([fresh.check(0, "verdict"), fresh.check_log(0)]),
                "seed {seed}, change {}, {paths:?}, {reads:?}",
                index + 1
            );
            seen.insert(format!(
                "{} {}",
                reused.check(index, "verdict"),
                reused.check(index, "cached")
            ));
        }
    }
    assert_eq!(seen.len(), 4, "passes and failures must each be both run and reused: {seen:?}");
}
