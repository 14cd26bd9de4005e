//! The state folder stays within its bounds.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::support::World;

impl World {
    /// Folders of long ago, oldest first, each with a sparse file of so many bytes.
    fn litter(&self, folder: &str, count: u64, bytes: u64) -> Vec<PathBuf> {
        let make = |number: u64| {
            let old = self.state().join(folder).join(format!("1999{number:05}"));
            fs::create_dir_all(&old).unwrap();
            File::create(old.join("old.log")).unwrap().set_len(bytes).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(number);
            File::open(&old).unwrap().set_modified(time).unwrap();
            old
        };
        (0..count).map(make).collect()
    }

    fn let_an_hour_pass(&self) {
        let earlier = SystemTime::now() - Duration::from_secs(3601);
        File::open(self.state().join("pruned")).unwrap().set_modified(earlier).unwrap();
    }
}

fn left(folders: &[PathBuf]) -> usize {
    let left = folders.iter().filter(|folder| folder.exists()).count();
    assert!(folders[folders.len() - left..].iter().all(|newer| newer.exists()));
    left
}

#[test]
fn the_oldest_go_once_there_are_too_many() {
    let world = World::with_guard("true", "", "");
    world.json("tree-health 1").exits(0);
    let (attempts, slots) = (world.litter("logs", 260, 1), world.litter("slots", 68, 1));
    assert_eq!(world.json("tree-health 1").exits(0).check(0, "cached"), true);
    assert_eq!((left(&attempts), left(&slots)), (199, 63));
    assert!(world.kept_in("runs").is_empty());
}

#[test]
fn the_oldest_go_once_they_are_too_large_but_not_every_run_looks() {
    let world = World::with_guard("true", "", "");
    world.json("tree-health 1").exits(0);
    let old = [("logs", 400 << 20), ("verdicts", 400 << 20), ("slots", 12 << 30)]
        .map(|(folder, bytes)| world.litter(folder, 4, bytes));
    world.json("order 1").exits(0);
    assert_eq!(old.each_ref().map(|old| left(old)), [4; 3]);
    world.let_an_hour_pass();
    assert_eq!(world.json("tree-health 1").exits(0).check(0, "cached"), true);
    assert_eq!(old.each_ref().map(|old| left(old)), [2; 3]);
}

#[test]
fn large_logs_bring_the_next_pruning_forward() {
    let world = World::with_guard("head -c 17000000 /dev/zero", "", "");
    world.json("tree-health 1").exits(0);
    let old = world.litter("verdicts", 1, 2 << 30);
    world.json("order 1").exits(0);
    assert_eq!(left(&old), 0);
}

#[test]
fn nothing_is_taken_from_under_a_live_run() {
    let world = World::with_guard(
        r#"echo $$ >"$HOME/check"; until test -e "$HOME/go"; do sleep 0.02; done; echo done"#,
        "",
        "",
    );
    let running = world.landgate("--json tree-health 1").spawn();
    world.process("check");
    // Newer than the live run, and enough to push it out.
    world.sh_in(".", "cd state/*/logs; mkdir $(seq 3000 3260)");
    let verdicts = world.litter("verdicts", 1, 2 << 30);
    world.let_an_hour_pass();
    world.json("order 1").exits(0);
    assert!(!world.state().join("logs/3000").exists() && left(&verdicts) == 1);

    world.sh_in("home", "touch go");
    assert_eq!(running.wait().exits(0).check_log(0), "done\n");
    world.json("order 1").exits(0);
    assert_eq!(left(&verdicts), 0);
}
