//! Makes the samples of the latest release with its binary. `README.md` says how to run it.

use std::fs;
use std::path::{Path, PathBuf};

use landgate_common::model::PASSES_REF;
use landgate_test_forges::{Fake, TestForge};

use super::interface::{Names, assert_every_key_rules, flags, keys, make_run};
use super::passes::world_that_trusts;
use super::state::{only, world_with_portable_keys};
use super::{LATEST, MAKEFILE, PINNED_GIT, Scene};
use crate::support::World;

/// A Cargo, an npm, a Python and a Go project, side by side.
const PROJECTS: &str = r#"mkdir -p api/src web tools cli
printf '[package]\nname = "api"\nversion = "1.0.0"\n' >api/Cargo.toml; touch api/Cargo.lock api/src/lib.rs
echo '{"scripts": {"test": "node --test", "lint": "eslint ."}}' >web/package.json; echo {} >web/package-lock.json
printf '[project]\nname = "tools"\n[tool.pytest.ini_options]\n' >tools/pyproject.toml; touch tools/uv.lock tools/test_it.py
echo 'module cli' >cli/go.mod; echo 'package cli' >cli/it_test.go"#;

const RUNS: [&str; 23] = [
    "order 1 3 4",
    "sequence 1 4",
    "tree-health 1 3",
    "landing-diff 1 --patch",
    "plan-suite 2",
    "plan-suite 1 3",
    "verify $ROOT/last",
    "plan-suite 1 -- no-such-command",
    "order 99",
    "control 2",
    "why-env",
    "vote 1 --dry-run",
    "vote 1 $FORGE",
    "votes 1 3 $FORGE",
    "sweep 1 2 3 4",
    "queue --pause 'release 2.1'",
    "queue 1",
    "queue --resume",
    "queue 1 2 3 4",
    "queue 1 --land",
    "refs",
    "status -n 1",
    "clean",
];

fn write(name: &str, content: impl AsRef<[u8]>) {
    let file = PathBuf::from(LATEST.path(name));
    fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, content)).unwrap();
}

fn write_names(name: &str, names: Names) {
    let line = |(owner, names)| format!("{owner} {}\n", Vec::from_iter(names).join(" "));
    write(name, names.into_iter().map(line).collect::<String>());
}

#[test]
#[ignore = "rewrites the samples, and needs the release"]
fn the_samples() {
    let release = std::env::var("LANDGATE_RELEASE").unwrap();
    let program = &format!("{release}/target/release/landgate");
    write_names("flags.txt", flags(program));
    for name in ["report", "config"] {
        let schema = fs::read(format!("{release}/docs/schema/{name}.json")).unwrap();
        write_names(&format!("{name}-keys.txt"), keys(&serde_json::from_slice(&schema).unwrap()));
    }
    let scene = Scene::new(program, Fake::github());
    write("reports.jsonl", RUNS.map(|run| format!("{}\n", make_run(&scene, run))).concat());
    assert_every_key_rules(LATEST, &Scene::new(program, Fake::github()));

    for (name, files) in [("init.toml", MAKEFILE), ("init-projects.toml", PROJECTS)] {
        let world = World::new(files);
        world.binary(program, "init").run().exits(0);
        write(name, fs::read(world.path("clone/landgate.toml")).unwrap());
    }

    _ = fs::remove_dir_all(LATEST.path("state"));
    posts(program);
    commits(program);
    state(program);
    queue(program);
    passes(program);
}

/// Saves the remote's commits in `range`.
fn export(world: &World, name: &str, range: &str) {
    let export = format!("git fast-export --reference-excluded-parents {range} >../exported");
    world.sh_in("remote.git", &export);
    write(&format!("{name}.txt"), fs::read(world.path("exported")).unwrap());
}

/// Saves one file of the state folder.
fn keep(world: &World, file: &Path) {
    let name = Path::new("state").join(file.strip_prefix(world.state()).unwrap());
    write(name.to_str().unwrap(), fs::read(file).unwrap());
}

/// Saves the records and logs in one folder of the state.
fn keep_all(world: &World, folder: &str) {
    for file in world.kept_in(folder) {
        if file.extension().is_some_and(|kind| kind == "json" || kind == "log") {
            keep(world, &file);
        }
    }
}

fn posts(program: &str) {
    for scene in Scene::on_each_forge(program) {
        let kind = scene.forge.kind();
        let post = |name: &str, arguments: &str, code: i32| {
            scene.run(arguments).exits(code);
            let requests = scene.forge.requests();
            let body = requests.iter().rev().find_map(|request| request.body["body"].as_str());
            write(&format!("{kind}-{name}.md"), body.unwrap());
        };
        post("vote", "vote 1 $FORGE", 0);
        if kind == "gitlab" {
            post("veto", "vote 1 $FORGE --veto", 0);
        }
        post("held", "queue 2 $FORGE --land", 1);
    }
}

fn commits(program: &str) {
    for method in ["merge", "squash", "rebase"] {
        let scene = Scene::new(program, Fake::github());
        let base = scene.main();
        scene.run(&format!("queue 1 --land --method {method}")).exits(0);
        export(&scene, method, &format!("main ^{base} ^refs/pull/1/head"));
    }
    let scene = Scene::new(program, Fake::github());
    fs::write(scene.path("policy"), "[guard.fleet]\nci = ['build']").unwrap();
    let (ran, _) = scene.with_ci(scene.call("tree-health 1 $FORGE --config ../policy"), |build| {
        let name = scene.candidate_branches().remove(0).1;
        export(&scene, "ci-branch", &format!("{name} ^{}", scene.main()));
        scene.forge.add_status(&build.commit, "build", "success");
    });
    ran.exits(0);
}

fn state(program: &str) {
    let scene = Scene::new(program, Fake::github());
    // It passes once, with a `sleep` that mends the test, so that the failure is marked flaky.
    scene.install("sleep", ": >t/young");
    scene.run("plan-suite 2").exits(0);
    scene.sh_in(".", "rm -r bin/sleep state/*/logs");
    scene.run("plan-suite 2 --rerun").exits(1);
    keep(&scene, &only(&scene, &scene.state().join("logs"), "attempt.json"));
    keep_all(&scene, "flakiness");
    write("flaky.json", format!("{}\n", scene.run("status").exits(0).report()["flaky"]));

    scene.intercept("version", PINNED_GIT);
    scene.run("order 1 3 4").exits(0);
    keep_all(&scene, "forecast");

    let world = world_with_portable_keys();
    world.binary(program, "tree-health 1").run().exits(0);
    keep_all(&world, "verdicts");
    keep_all(&world, "precedents");
}

fn queue(program: &str) {
    for scene in Scene::on_each_forge(program) {
        scene.offer(&[2], "");
        scene.run("queue $FORGE --land");
        write(&format!("{}-hold.md", scene.forge.kind()), &scene.forge.comments(2)[0]);
        if scene.forge.kind() == "github" {
            keep_all(&scene, "held");
        }
    }

    let scene = Scene::new(program, Fake::github());
    scene.run("queue --pause 'release 2.1'").exits(0);
    export(&scene, "pause", "landgate-pause");

    let scene = Scene::new(program, Fake::github());
    scene.offer(&[1, 3], "land = \"forge\"");
    let base = scene.main();
    scene.run("queue $FORGE --land --method squash").exits(0);
    scene.sh_in("remote.git", "git update-ref refs/heads/main main~");
    export(&scene, "half-a-batch", &format!("main ^{base}"));
}

fn passes(program: &str) {
    let keys = World::empty();
    keys.sh_in(".", "ssh-keygen -qt ed25519 -N '' -C released -f key");
    let signer = keys.sh_in(".", "cat key.pub");
    let world = world_that_trusts(&signer);
    let sign = format!("tree-health main 1 --sign-with {}", keys.path("key").display());
    world.binary(program, &sign).run().exits(0);
    write("signer.pub", format!("{signer}\n"));
    export(&world, "passes", PASSES_REF);
}
