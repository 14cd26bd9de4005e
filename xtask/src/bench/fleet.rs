//! Many work trees that `submit` at once, beside the same work landed one at a time under a lock.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::{command, compare, git, timed};

#[derive(clap::Args)]
pub struct Args {
    /// The seconds that the suite takes
    #[arg(long, default_value_t = 1.0)]
    suite: f64,
    /// The rounds of a lone `submit`
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

/// A clone with a remote, whose suite counts its runs.
struct Fleet<'a> {
    folder: TempDir,
    binary: &'a Path,
}

/// What one work tree was told, and after how many seconds.
struct Answer {
    name: String,
    code: i32,
    with: Value,
    seconds: f64,
}

pub fn run(args: &Args, binary: &Path) -> Result<()> {
    println!("{:34}{:>7}{:>6}{:>12}{:>10}", "", "landed", "runs", "median wait", "last");
    for (title, size, has_faults) in [("12 green", 12, false), ("50 with faults", 50, true)] {
        for (way, is_locked) in [("submit", false), ("one at a time", true)] {
            let fleet = Fleet::new(binary, args.suite)?;
            let names = fleet.add_work_trees(size, has_faults)?;
            let mut answers = fleet.land_all(&names, is_locked)?;
            require_true_answers(&answers, is_locked)?;
            answers.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            println!(
                "{:34}{:7}{:6}{:10.1} s{:8.1} s",
                format!("{title}, {way}"),
                answers.iter().filter(|answer| answer.code == 0).count(),
                fs::read_to_string(fleet.path("runs"))?.lines().count(),
                answers[size / 2].seconds,
                answers[size - 1].seconds
            );
        }
    }

    println!();
    let fleet = Fleet::new(binary, 0.0)?;
    compare(["queue NAME --land", "a lone submit"], args.rounds, |round| {
        let land = |name: &str, words: &[&str]| -> Result<f64> {
            fleet.add_work_tree(name, name, "")?;
            let (answer, seconds) = timed(|| fleet.ask(name, words))?;
            ensure!(answer.0 == 0, "{name} has not landed");
            Ok(seconds)
        };
        let named = format!("named{round}");
        Ok([
            land(&named, &["queue", &named, "--land"])?,
            land(&format!("lone{round}"), &["submit"])?,
        ])
    })?;
    println!("\na waiting submit uses {:.2}% of a processor", share_of_a_waiter(binary)? * 100.0);
    Ok(())
}

impl<'a> Fleet<'a> {
    fn new(binary: &'a Path, suite_seconds: f64) -> Result<Self> {
        let fleet = Self { folder: tempfile::tempdir()?, binary };
        let clone = &fleet.path("clone");
        git(fleet.folder.path(), &["init", "-q", "--bare", "-b", "main", "remote.git"], "")?;
        git(fleet.folder.path(), &["init", "-q", "-b", "main", "clone"], "")?;
        git(clone, &["remote", "add", "origin", &fleet.path("remote.git").to_string_lossy()], "")?;
        let mut run = "true".to_owned();
        if suite_seconds > 0.0 {
            run = format!(
                "echo >>{}; sleep {suite_seconds}; test ! -e bad; test ! -e left -o ! -e right",
                fleet.path("runs").display()
            );
        }
        fs::write(clone.join("landgate.toml"), format!("[suite.tests]\nrun = '{run}'\n"))?;
        git(clone, &["add", "-A"], "")?;
        git(clone, &["commit", "-qm", "First"], "")?;
        git(clone, &["push", "-q", "origin", "main"], "")?;
        Ok(fleet)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// With faults, three are bad, two conflict, and two fail only together.
    fn add_work_trees(&self, size: usize, has_faults: bool) -> Result<Vec<String>> {
        let mut names: Vec<String> = (0..size).map(|number| format!("good{number}")).collect();
        if has_faults {
            let faulty = ["bad1", "bad2", "bad3", "red", "blue", "left", "right"];
            names.splice(..faulty.len(), faulty.map(str::to_owned));
            fastrand::shuffle(&mut names);
        }
        for name in &names {
            match name.as_str() {
                "red" | "blue" => self.add_work_tree(name, "colour", name)?,
                "bad1" | "bad2" | "bad3" => self.add_work_tree(name, &format!("bad/{name}"), "")?,
                _ => self.add_work_tree(name, name, "")?,
            }
        }
        Ok(names)
    }

    fn add_work_tree(&self, name: &str, file: &str, text: &str) -> Result<()> {
        let folder = &self.path(name);
        let add = ["worktree", "add", "-q", "-b", name, &folder.to_string_lossy(), "main"];
        git(&self.path("clone"), &add, "")?;
        fs::create_dir_all(folder.join(file).parent().context("a file has a folder")?)?;
        fs::write(folder.join(file), text)?;
        git(folder, &["add", "-A"], "")?;
        git(folder, &["commit", "-qm", name], "").map(drop)
    }

    /// Starts all at once. If it `is_locked`, each runs `queue NAME --land` while it holds one lock.
    fn land_all(&self, names: &[String], is_locked: bool) -> Result<Vec<Answer>> {
        let lock = &Mutex::new(());
        let land = |name: &String| -> Result<Answer> {
            let ((code, with), seconds) = timed(|| {
                if !is_locked {
                    return self.ask(name, &["submit"]);
                }
                let _alone = lock.lock();
                self.ask(name, &["queue", name, "--land"])
            })?;
            Ok(Answer { name: name.clone(), code, with, seconds })
        };
        thread::scope(|scope| {
            let threads: Vec<_> =
                names.iter().map(|name| scope.spawn(move || land(name))).collect();
            threads.into_iter().map(|it| it.join().ok().context("a thread has crashed")?).collect()
        })
    }

    /// The exit code of landgate in a work tree, and the partners that it names.
    fn ask(&self, name: &str, words: &[&str]) -> Result<(i32, Value)> {
        let output = self.landgate(name).arg("--json").args(words).output()?;
        let mut report: Value = serde_json::from_slice(&output.stdout)?;
        Ok((output.status.code().unwrap_or(-1), report["changes"][0]["with"].take()))
    }

    fn landgate(&self, name: &str) -> Command {
        let mut landgate = command(self.binary, &self.path(name));
        landgate.env("LANDGATE_STATE_DIR", self.path("state"));
        landgate
    }
}

/// A change that lands alone under a lock is told no partner.
fn require_true_answers(answers: &[Answer], is_locked: bool) -> Result<()> {
    let has_landed = |name: &str| answers.iter().any(|it| it.name == name && it.code == 0);
    for Answer { name, code, with, .. } in answers {
        let (wanted, partners) = match name.as_str() {
            "bad1" | "bad2" | "bad3" => (1, vec![]),
            "left" if has_landed("right") => (1, vec!["right"]),
            "right" if has_landed("left") => (1, vec!["left"]),
            "red" if has_landed("blue") => (3, vec!["blue"]),
            "blue" if has_landed("red") => (3, vec!["red"]),
            _ => (0, vec![]),
        };
        let is_true = *code == wanted && (is_locked || *with == Value::from(partners));
        ensure!(is_true, "{name} exited {code}, with {with}");
    }
    Ok(())
}

/// The share of one processor that a `submit` takes while it waits behind another.
fn share_of_a_waiter(binary: &Path) -> Result<f64> {
    const WATCHED: Duration = Duration::from_secs(5);
    let fleet = Fleet::new(binary, 9.0)?;
    let mut children = Vec::new();
    for name in ["first", "second"] {
        fleet.add_work_tree(name, name, "")?;
        children.push(fleet.landgate(name).arg("submit").stdout(Stdio::null()).spawn()?);
        thread::sleep(Duration::from_millis(1500));
    }
    // On Linux, the first number in this file is the nanoseconds that a thread has run for.
    let nanoseconds = || -> Result<u64> {
        let mut sum = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", children[1].id()))? {
            let text = fs::read_to_string(thread?.path().join("schedstat"))?;
            sum += text.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
        Ok(sum)
    };
    let before = nanoseconds()?;
    thread::sleep(WATCHED);
    let used = nanoseconds()?.saturating_sub(before);
    for mut child in children {
        child.wait()?;
    }
    Ok(used as f64 / WATCHED.as_nanos() as f64)
}
