//! The journal gives the records that the live queue had, however that ended.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;

use landgate_common::model::{ChangeId, ChangeStatus, QueueEvent, Records};
use landgate_common::store::State;
use serde_json::{Value, json};

use super::watch::Watcher;
use super::{landed_files, offer, with_branches};
use crate::support::{World, wait_until};

fn segment(world: &World) -> std::path::PathBuf {
    let mut files = world.kept_in("journal");
    files.retain(|file| file.extension().is_some_and(|it| it == "jsonl"));
    assert_eq!(files.len(), 1);
    files.remove(0)
}

/// The records after each whole line of the journal.
fn history(world: &World) -> Vec<Records> {
    let text = fs::read_to_string(segment(world)).unwrap();
    let mut history = vec![Records::default()];
    for line in text.split_inclusive('\n').skip(1).filter(|line| line.ends_with('\n')) {
        let mut records = history[history.len() - 1].clone();
        records.apply(&serde_json::from_str::<QueueEvent>(line).unwrap());
        history.push(records);
    }
    history
}

/// Whether `records` say of each change all that a watcher's `report` does.
fn agree(records: &Records, report: &Value) -> bool {
    report["changes"].as_array().unwrap().iter().all(|change| {
        let id: ChangeId = serde_json::from_value(change["id"].clone()).unwrap();
        let Some(entry) = records.entry(&id) else { return false };
        let (state, detail) = match &entry.status {
            ChangeStatus::Landed { commit, .. } => ("landed", json!(commit)),
            ChangeStatus::LandedEarlier(commit) => ("landed-earlier", json!(commit)),
            ChangeStatus::Waits(reason) => ("waits", json!(reason.to_string())),
            ChangeStatus::Held { with, .. } => ("held", json!(with)),
            _ => return false,
        };
        let key = match state {
            "waits" => "reason",
            "held" => "with",
            _ => "commit",
        };
        let result = entry.result();
        let stored = json!([state, detail, entry.change.head, result.tree(), result.verdict()]);
        stored
            == json!([
                change["state"],
                change[key],
                change["head"],
                change["tree"],
                change["verdict"]
            ])
    })
}

#[test]
fn replaying_it_gives_what_the_queue_showed_after_kills_and_torn_writes() {
    let world = with_branches("[merge]\nmethod = 'squash'");
    let mut dice = fastrand::Rng::with_seed(5);
    let scripts = ["touch left", "touch bad", "echo 1 >shared", "touch right", "echo 2 >shared"];
    let mut compared = 0;
    for round in 0..10 {
        let good = format!("touch f{round}");
        offer(&world, &round.to_string(), if round % 2 == 0 { scripts[round / 2] } else { &good });
        let watcher = Watcher::start(&world, "--json --jobs 2");
        let lines = dice.usize(2..14);
        wait_until("it has got some way", || {
            let said = watcher.read("err");
            said.lines().count() >= lines
                || said.contains(&format!("landed      origin/land/{round}"))
                || said.contains(&format!("held back   origin/land/{round}"))
        });
        let reports = watcher.kill();

        let history = history(&world);
        let replayed =
            State::at(world.state()).journal("refs/remotes/origin/main").replay().unwrap();
        assert_eq!(history.last(), Some(&replayed));
        let mut from = 0;
        for report in &reports {
            let found = history[from..].iter().position(|records| agree(records, report));
            from += found.unwrap_or_else(|| panic!("the journal never says {report}"));
            compared += 1;
        }
        let torn = r#"{"time":1,"event":"left","change":"origin/land/2"}"#;
        let mut file = File::options().append(true).open(segment(&world)).unwrap();
        file.write_all(&torn.as_bytes()[..dice.usize(1..=torn.len())]).unwrap();
    }
    assert!(compared >= 10, "{compared}");

    let watcher = Watcher::start(&world, "--json");
    wait_until("only held changes are left, as the journal has them", || {
        let Some(report) = watcher.reports().pop() else { return false };
        let changes = report["changes"].as_array().unwrap();
        let held = changes.iter().filter(|change| change["state"] == "held").count();
        held == 3
            && changes.iter().all(|change| change["state"] != "waits")
            && agree(history(&world).last().unwrap(), &report)
    });
    assert_eq!(landed_files(&world), "f1 f3 f5 f7 f9 left");
}

#[test]
fn a_watcher_writes_its_records_again_when_the_journal_is_removed() {
    let world = with_branches("");
    offer(&world, "a", "touch bad");
    let watcher = Watcher::start(&world, "");
    watcher.says("alone");
    fs::remove_dir_all(world.state().join("journal")).unwrap();
    offer(&world, "b", "touch b");
    watcher.says("landed      origin/land/b");
    drop(watcher);
    let ran = world.json("queue --land").exits(1);
    assert_eq!(json!([ran.each("state")[0], ran.report()["effort"]["run"]]), json!(["held", 0]));
}

#[test]
fn a_preview_writes_none() {
    let world = with_branches("");
    offer(&world, "a", "touch bad");
    world.json("queue").exits(1);
    assert_eq!(world.kept_in("journal"), [] as [std::path::PathBuf; 0]);
    world.json("queue --land").exits(1);
    assert!(history(&world).len() > 3);
}

#[test]
fn a_journal_of_version_1_opens_whole() {
    let world = with_branches("");
    offer(&world, "a", "touch a");
    world.json("queue --land").exits(0);
    let sample = include_str!("journal-1.jsonl");
    fs::write(segment(&world), sample).unwrap();

    let mut kinds = BTreeSet::new();
    for line in sample.lines().skip(1) {
        let stored: Value = serde_json::from_str(line).unwrap();
        let event: QueueEvent = serde_json::from_str(line).unwrap();
        assert_eq!(serde_json::to_value(event).unwrap(), stored);
        kinds.insert(stored["event"].as_str().unwrap().to_owned());
    }
    assert_eq!(kinds.len(), 24, "{kinds:?}");
    let records = State::at(world.state()).journal("refs/remotes/origin/main").replay().unwrap();
    assert_eq!(history(&world).last(), Some(&records));
    let record = |id: &str| records.get(&serde_json::from_value(json!(id)).unwrap()).unwrap();
    assert!(record("origin/land/bad").hold.as_ref().is_some_and(|hold| !hold.is_lifted));
    assert!(record("origin/land/good").allowed.is_some());
    assert_eq!(records.dropped().len(), 2);
}
