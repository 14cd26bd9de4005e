//! Many work trees that submit at once.

use nix::sys::signal::Signal;
use serde_json::json;

use super::*;
use crate::queue::suite_runs;
use crate::queue::watch::Watcher;

/// Starts all of `names`, of which the first does the work until the rest are in line.
fn submit_all(world: &World, names: &[String]) -> Vec<Running> {
    let mut running = vec![start_blocked(world, &names[0], "--json")];
    running.extend(names[1..].iter().map(|name| submit_in(world, name, "--json").spawn()));
    await_submissions(world, names.len());
    release_suite(world);
    running
}

fn green_work_trees(world: &World, count: usize) -> Vec<String> {
    let names: Vec<String> = (1..=count).map(|number| format!("w{number:02}")).collect();
    for name in &names {
        work_tree(world, name, &format!("touch {name}"));
    }
    names
}

#[test]
fn twelve_work_trees_land_in_at_most_four_runs() {
    for base in [Base::Remote, Base::Local] {
        let world = world(base, "");
        let names = green_work_trees(&world, 12);
        for (name, running) in names.iter().zip(submit_all(&world, &names)) {
            let ran = running.wait().exits(0);
            assert_eq!((ran.each("id"), ran.each("state")), (json!([name]), json!(["landed"])));
            let commit = ran.each("commit")[0].as_str().unwrap().to_owned();
            assert_eq!(
                on_base(&world, base, &format!("log -1 --format=%s {commit}")),
                format!("Merge {name}")
            );
            assert_eq!(ran.report()["notes"], json!([]));
        }
        let mut landed = landed(&world, base);
        landed.sort();
        assert_eq!(landed, names);
        assert!(suite_runs(&world) <= 4, "{} runs", suite_runs(&world));
    }
}

#[test]
fn each_hears_its_own_answer() {
    let world = world(Base::Local, "");
    let mut names = green_work_trees(&world, 3);
    for (name, script) in [
        ("bad", "touch bad"),
        ("left", "touch left"),
        ("right", "touch right"),
        ("red", "echo red >shared"),
        ("blue", "echo blue >shared"),
    ] {
        work_tree(&world, name, script);
        names.push(name.to_owned());
    }
    let answers: Vec<_> = submit_all(&world, &names).into_iter().map(Running::wait).collect();
    let answer = |name: &str| {
        let ran = &answers[names.iter().position(|it| it == name).unwrap()];
        (ran.code.unwrap(), ran.each("with")[0].clone())
    };
    assert_eq!(answer("bad"), (1, json!([])));
    for (pair, code) in [(["left", "right"], 1), (["red", "blue"], 3)] {
        let [winner, loser] = if answer(pair[0]).0 == 0 { pair } else { [pair[1], pair[0]] };
        assert_eq!((answer(winner).0, answer(loser)), (0, (code, json!([winner]))));
    }
    assert_eq!(landed(&world, Base::Local).len(), 5);
}

#[test]
fn every_survivor_of_random_kills_is_answered_and_nothing_lands_twice() {
    for (seed, base) in [(1, Base::Remote), (2, Base::Local)] {
        let mut dice = fastrand::Rng::with_seed(seed);
        let world = world(base, "[queue]\nbatch = 2");
        let names = green_work_trees(&world, 8);
        let first = start_blocked(&world, &names[0], "");
        let mut rest: Vec<_> =
            names[1..].iter().map(|it| (it, submit_in(&world, it, "").spawn())).collect();
        await_submissions(&world, names.len());
        first.signal(Signal::SIGKILL);
        release_suite(&world);
        for _ in 0..3 {
            let runs = suite_runs(&world);
            wait_until("the work goes on", || {
                suite_runs(&world) > runs
                    || rest.iter_mut().all(|it| it.1.child.try_wait().unwrap().is_some())
            });
            // The one that does the work is the last in line.
            let victim = if dice.bool() { rest.len() - 1 } else { dice.usize(..rest.len()) };
            let (_, mut running) = rest.remove(victim);
            _ = running.child.kill();
            running.wait();
        }
        let survivors: Vec<&String> =
            rest.into_iter().map(|(name, it)| (name, it.wait().exits(0)).0).collect();
        let landed = landed(&world, base);
        for name in &names {
            let times = landed.iter().filter(|it| *it == name).count();
            assert!(times == 1 || (times == 0 && !survivors.contains(&name)), "{name}: {landed:?}");
        }
        assert!(!landed.contains(&names[0]), "a killed submitter's change is withdrawn");
        first.wait();
    }
}

#[test]
fn a_watcher_does_the_work_instead() {
    let world = world(Base::Remote, "[queue]\nbranches = 'land/*'");
    work_tree(&world, "good", "touch good");
    work_tree(&world, "bad", "touch bad");
    // It looks for other work so seldom that only a submission can wake it.
    let watcher = Watcher::of(&world, "watcher", world.landgate("queue --land --watch --every 1h"));
    watcher.says("watching");
    submit_in(&world, "good", "").run().exits(0);
    watcher.says("landed      good");
    submit_in(&world, "bad", "").run().exits(1);
    watcher.says("held back   bad");
    watcher.stop();

    work_tree(&world, "later", "touch later");
    submit_in(&world, "later", "").run().exits(0);
}

#[test]
fn a_submitter_takes_over_from_a_watcher_that_is_killed() {
    let world = world(Base::Remote, "[queue]\nbranches = 'land/*'");
    work_tree(&world, "a", "touch a");
    let watcher = Watcher::start(&world, "--json");
    wait_until("it watches", || watcher.read("err").contains("watching"));
    let running = start_blocked(&world, "a", "");
    watcher.kill();
    running.wait().exits(0);
    assert_eq!(landed(&world, Base::Remote), ["a"]);
}
