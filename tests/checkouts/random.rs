//! Seeded random trees go through one warm slot, and each verdict equals that of a fresh clone.

use fastrand::Rng;
use nix::sys::signal::Signal;

use super::{add_a_name_too_long, watch_checkouts};
use crate::support::World;

/// Like make, it passes over a source that is older than its target, and it writes a target before it
/// knows whether the source is good. So its output is right after a pass, and misleads after any
/// other end. `cache` is warm, and a tree may track files in it too.
const BUILD: &str = r#"
mkdir -p cache; stale=
for source in src/* cache/*.src; do
    test -f $source || continue
    target=cache/$(echo $source | tr / -).o
    if test $target -nt $source; then echo kept $source; else stale="$stale $source"; fi
done
test -z "$stale" || sleep 0.02
for source in $stale; do echo object >cache/$(echo $source | tr / -).o; done
if rm "$HOME/hang" 2>/dev/null; then echo $$ >"$HOME/hanging"; exec sleep 60; fi
for source in $stale; do
    case $(cat $source) in
        bad) exit 1;;
        worse) for target in cache/*.o; do echo garbage >$target; done; exit 1;;
    esac
done
for source in $stale; do test "$(cat $source)" != unmeasurable || exit 125; done
for needed in $(cat needs); do test -e $needed || exit 1; done
! grep -s garbage cache/*.o"#;

const SOURCES: [&str; 6] = ["src/a", "src/b", "src/c", "cache/x.src", "cache/y.src", "lib/l"];

/// A script that makes one edit to a tree.
fn edit(random: &mut Rng) -> String {
    let [path, other] = [(); 2].map(|()| random.choice(SOURCES).unwrap());
    let write = |text: &str| format!("rm -rf {path}; echo {text} >{path}");
    let script = match random.u8(..20) {
        0..5 => write(&format!("good{}", random.u32(..))),
        5..8 => write("bad"),
        8..10 => write("worse"),
        10 => write("unmeasurable"),
        11..13 => format!("rm -rf {path}"),
        13 => format!("rm -rf {path}; ln -s ../{other} {path}"),
        14 => format!("rm -rf {path}; mkdir {path}; echo good >{path}/inner"),
        15..18 => format!("echo {} >needs", random.choice(["cache/x.src", "cache/y.src"]).unwrap()),
        _ => "true".to_owned(),
    };
    format!("mkdir -p src cache lib; {script}")
}

fn verdict_in_a_fresh_clone(world: &World, number: u32) -> &'static str {
    let script = format!(
        "rm -rf fresh; git clone -q --template= -b pr{number} author fresh; cd fresh
         sh build.sh >/dev/null && echo 0 || echo $?"
    );
    match world.sh_in(".", &script).as_str() {
        "0" => "pass",
        "125" => "unmeasured",
        _ => "fail",
    }
}

/// Has a run on the pull request end without a verdict, in the way that `kind` picks.
fn disturb(world: &World, number: u32, kind: u32) {
    let command = world.landgate(&format!("--json tree-health {number}"));
    let (signal, code) = [(Signal::SIGINT, Some(130)), (Signal::SIGKILL, None)][kind as usize % 2];
    match kind {
        0 | 1 => {
            world.sh_in("home", "rm -f hanging; touch hang");
            let running = command.spawn();
            assert!(world.process("hanging").is_alive());
            running.signal(signal);
            assert_eq!(running.wait().code, code);
        }
        2 | 3 => {
            world.sh_in("home", &format!("echo {} >signal", &signal.as_str()[3..]));
            assert_eq!(command.run().code, code);
        }
        _ => {
            add_a_name_too_long(world, number);
            command.run().gives_no_verdict("cannot be checked out");
        }
    }
}

fn verdicts_equal_those_of_a_fresh_clone(seed: u64) {
    let world = World::with_guard(
        r#"pwd >>"$HOME/places"; sh build.sh"#,
        "warm = ['cache']",
        &format!(
            "mkdir src lib; touch needs; for file in src/a src/b lib/l; do echo good >$file; done
             cat >build.sh <<'END'{BUILD}\nEND"
        ),
    );
    watch_checkouts(&world);
    let mut random = Rng::with_seed(seed);
    let (mut last_pass, mut last) = ("main".to_owned(), "main".to_owned());
    let mut story = format!("seed {seed}");
    let (mut failures, mut warm_after_no_pass) = (0, 0);
    for number in 1..=30 {
        // A tree that is made from one that did not pass is the most likely to be misled by it.
        let start = if random.u8(..3) == 0 { &last } else { &last_pass }.clone();
        let script = format!("{}; echo {number} >number", edit(&mut random));
        story += &format!("\n#{number} from {start}: {script}");
        world.pull_from(&start, number, &script);
        let follows_a_pass = last == last_pass;
        last = format!("pr{number}");
        if number % 3 == 0 {
            let kind = number / 3 % 5;
            story += &format!(" (disturbed in way {kind})");
            disturb(&world, number, kind);
            continue;
        }
        let ran = world.json(&format!("tree-health {number}"));
        let right = verdict_in_a_fresh_clone(&world, number);
        assert_eq!(ran.check(0, "verdict"), right, "{story}\n{}", ran.check_log(0));
        warm_after_no_pass += usize::from(!follows_a_pass && ran.check_log(0).contains("kept"));
        failures += usize::from(right == "fail");
        if right == "pass" {
            last_pass.clone_from(&last);
        }
    }
    assert!(failures >= 3 && warm_after_no_pass >= 3, "{failures}, {warm_after_no_pass}: {story}");
    let places = world.told("places");
    assert!(places.len() > 20 && places.iter().all(|place| *place == places[0]), "{places:?}");
}

#[test]
fn first_seed() {
    verdicts_equal_those_of_a_fresh_clone(1);
}

#[test]
fn second_seed() {
    verdicts_equal_those_of_a_fresh_clone(2);
}

#[test]
fn third_seed() {
    verdicts_equal_those_of_a_fresh_clone(3);
}
