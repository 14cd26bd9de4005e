//! Help, completions, and output in a terminal and into a pipe.

use std::fs::File;
use std::process::Stdio;

use landgate_test_forges::{Fake, NewPull};

use crate::support::{Hosted, Invocation, World, finish, watch_terminal};

/// All that an 80-column terminal is sent.
fn in_terminal(invocation: Invocation) -> String {
    watch_terminal(invocation, 80, |_| {})
}

#[test]
fn every_help_has_examples_and_fits_80_columns() {
    let world = World::empty();
    let all = landgate::command_line();
    let mut faults = Vec::new();
    for command in all.get_subcommands().chain([&all]) {
        let name = command.get_name().trim_start_matches("landgate");
        let help =
            world.landgate(&format!("{name} --help")).in_folder("home").run().exits(0).stdout;
        let (_, examples) = help.split_once("Examples:\n").unwrap_or_else(|| panic!("{help}"));
        assert!(examples.contains(&format!("landgate {name}")), "{help}");
        // clap would wrap a long example, and break its command.
        let written = command.get_after_help().unwrap().to_string();
        let lines = help.lines().chain(written.lines());
        faults.extend(
            lines.filter(|line| line.chars().count() > 80).map(|line| format!("{name}: {line}")),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn bash_completes_a_flag() {
    let world = World::empty();
    let script = world.landgate("completions bash").in_folder("home").run().exits(0).stdout;
    std::fs::write(world.path("script"), script).unwrap();
    let ask = r#"set +e; source ./script; COMP_WORDS=(landgate refs --pr); COMP_CWORD=2
                 _landgate landgate --pr refs; echo "${COMPREPLY[@]}""#;
    assert_eq!(world.sh_in(".", ask), "--prune");
}

#[test]
fn every_shell_has_a_script() {
    let world = World::empty();
    for (shell, its_own) in [
        ("zsh", "#compdef landgate"),
        ("fish", "complete -c landgate"),
        ("elvish", "edit:completion"),
        ("powershell", "Register-ArgumentCompleter"),
    ] {
        let ran = world.landgate(&format!("completions {shell}")).in_folder("home").run().exits(0);
        assert!(ran.stdout.contains(its_own) && ran.stdout.contains("plan-suite"), "{shell}");
    }
}

#[test]
fn a_bar_counts_the_checks_and_is_gone_before_the_answer() {
    let run = "test -e one || until test -e ~/seen; do sleep 0.02; done";
    let world = World::with_guard(run, "timeout = '30s'", "");
    world.pull(2, "touch two");
    let shown = watch_terminal(world.landgate("tree-health 1 2 --format markdown"), 80, |shown| {
        if shown.contains("] 1/2 checking") {
            File::create(world.path("home/seen")).unwrap();
        }
    });
    let (_, after) = shown.rsplit_once("\x1b[2K").unwrap();
    assert!(after.starts_with("### landgate tree-health: 2 of 2"), "{shown:?}");
}

#[test]
fn quiet_verbose_and_color_say_how_much_is_shown_and_how() {
    let world = World::new("touch a");
    world.sh("git checkout -qb topic; seq -f 'file%02g' 20 | xargs touch; save");
    let run = |flag: &str| world.landgate(&format!("landing-diff topic --offline {flag}")).run();
    let (plain, quiet, verbose) = (run("").exits(0), run("--quiet"), run("--verbose"));
    assert!(plain.stderr.starts_with("note ") && plain.stderr.lines().count() == 1);
    assert!(plain.stdout.contains("and 8 more") && !plain.stdout.contains("file20"));
    assert_eq!(quiet.stderr + &quiet.stdout, plain.stdout.split_inclusive('\n').next().unwrap());
    assert!(verbose.stderr.contains("s fetching\n") && verbose.stdout.contains("file20"));
    assert!(!plain.stdout.contains('\x1b') && run("--color always").stdout.contains("\x1b[32m"));
}

#[test]
fn prose_is_wrapped_in_a_terminal_and_nowhere_else() {
    let world = World::new("echo 1 >file");
    let arguments = "refs --color never --prune refs/a-family-with-a-long-name";
    assert_eq!(world.landgate(arguments).run().stderr.lines().count(), 2);
    let shown = in_terminal(world.landgate(&format!("{arguments} --quiet")));
    assert_eq!(
        shown,
        "error  no ref under refs/a-family-with-a-long-name is leaked; any that a refspec
       or a HEAD names is protected
remedy `landgate refs` lists the families that can be pruned, such as refs/pr/\n"
    );
}

#[test]
fn commands_and_paths_stay_whole_and_no_color_is_obeyed() {
    let world = World::new("echo 1 >file");
    world.sh("git update-ref refs/pr/1 main");
    let (green, bundle) = ("\x1b[32m", world.path(&"a long name ".repeat(8)));
    let prune = world.landgate(&format!("refs --prune refs/pr --bundle '{}'", bundle.display()));
    let shown = in_terminal(prune.env("NO_COLOR", "1"));
    assert!(!shown.contains(green) && shown.contains(&format!("bundle {}\n", bundle.display())));
    world.sh(shown.lines().find_map(|line| line.strip_prefix("undo")).unwrap());
    assert!(in_terminal(world.landgate("refs --prune refs/pr")).contains(green));
}

#[test]
fn a_closed_pipe_leaves_the_exit_code_as_it_was() {
    let world = World::new("echo 1 >file");
    world.sh("git update-ref refs/pr/1 main");
    for (arguments, code) in [
        ("refs", 1),
        ("refs --json", 1),
        ("refs --format markdown", 1),
        ("completions zsh", 0),
        ("--help", 0),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = world.landgate(arguments).command;
        let ran = finish(command.stdout(closed).stderr(Stdio::piped()).spawn().unwrap());
        assert_eq!((ran.status.code(), &ran.stderr[..]), (Some(code), &b""[..]), "{arguments}");
    }
}

#[test]
fn a_closed_standard_error_does_not_stop_the_checks() {
    let world = World::with_guard("test ! -e one", "", "");
    let (_, closed) = std::io::pipe().unwrap();
    let mut command = world.landgate("tree-health 1 --verbose").command;
    let ran = finish(command.stdout(Stdio::piped()).stderr(closed).spawn().unwrap());
    assert_eq!(ran.status.code(), Some(1));
    assert!(ran.stdout.starts_with(b"0 of 1 change passes alone"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_pass_that_cannot_be_written_is_unmeasured() {
    let world = World::with_policy("", "");
    world.json("order 1").exits(0);
    let full = File::options().write(true).open("/dev/full").unwrap();
    let mut command = world.landgate("order 1 --json").command;
    let ran = finish(command.stdout(full).stderr(Stdio::piped()).spawn().unwrap());
    assert_eq!(ran.status.code(), Some(2));
    assert!(ran.stderr.starts_with(b"error  cannot write the report"));
}

#[test]
fn a_terminal_is_shown_the_words_that_a_pipe_is_and_they_fit() {
    let world = World::with_policy("guard.g.run = 'true'\nsuite.s.run = 'true'", "");
    for command in ["order 1", "tree-health 1", "plan-suite 1", "queue 1", "vote 1 --dry-run"] {
        let call = || world.landgate(command).env("NO_COLOR", "1");
        // From now on its verdicts are reused, so no time is shown.
        call().run().exits(0);
        let shown = in_terminal(call());
        let after_the_bar = shown.rsplit("\x1b[2K").next().unwrap();
        assert!(after_the_bar.contains("\nbase "), "{shown}");
        assert!(
            after_the_bar.split_whitespace().eq(call().run().stdout.split_whitespace()),
            "{shown}"
        );
        assert!(after_the_bar.lines().all(|line| line.chars().count() <= 80), "{shown}");
    }
}

#[test]
fn wide_characters_and_a_lone_backtick_leave_rows_aligned_and_wrapped() {
    let hosted = Hosted::new(Fake::github(), "");
    hosted.open(NewPull { title: &"漢".repeat(60), ..NewPull::default() }, "echo 1 >a");
    let title = format!("`{}", "word ".repeat(12));
    hosted.open(NewPull { title: &title, ..NewPull::default() }, "echo 2 >a");
    let columns = |text: &str| text.chars().count() + text.matches('漢').count();
    for (command, part) in [("order", "漢漢"), ("doctor", "isolation")] {
        let shown = in_terminal(hosted.anonymous(command).env("NO_COLOR", "1"));
        let mut lines = shown.rsplit("\x1b[2K").next().unwrap().lines();
        assert!(lines.clone().any(|line| line.contains(part)), "{shown}");
        assert!(lines.all(|line| columns(line) <= 80 || line.starts_with("next")), "{shown}");
    }

    hosted.sh("git checkout -qb 漢漢漢; touch b; git add b; git commit -qm b; git branch b");
    let text = hosted.landgate("landing-diff 漢漢漢 b").run().exits(0).stdout;
    assert!(text.contains("  漢漢漢  merges") && text.contains("  b       merges"), "{text}");
}

#[test]
fn a_watching_queue_shows_what_runs_and_who_waits() {
    let suite =
        "until test ! -e slow -o -e ~/go; do sleep 0.02; done; test ! -e slow || kill $(cat ~/pid)";
    let world = World::with_policy(
        &format!("suite.s.run = '{suite}'\nqueue = {{ branches = 'land/*', batch = 1 }}"),
        "",
    );
    world.sh("git config user.name Lander; git config user.email lander@example.invalid");
    for (branch, file) in [("a", "a"), ("b", "slow"), ("c", "c")] {
        world.author(&format!(
            "git checkout -q -B x main; touch {file}; save; git push -q origin x:land/{branch}"
        ));
    }
    world.intercept("ls-remote", r#"echo $PPID >$ROOT/home/pid; exec git "$@""#);
    let shown = watch_terminal(world.landgate("queue --land --watch"), 80, |shown| {
        if shown.contains("2. origin/land/c  lands in about") {
            std::fs::write(world.path("home/go"), "").unwrap();
        }
    });
    assert!(
        shown.contains("2 changes in line, 1 run under way") && shown.contains("s  origin/land/b"),
        "{shown}"
    );
}
