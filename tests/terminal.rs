//! Help, completions, and output in a terminal and into a pipe.

use std::fs::File;
use std::io::Read;
use std::process::Stdio;

use nix::pty::{Winsize, openpty};

use crate::support::{Invocation, World};

/// All that an 80-column terminal is sent.
fn in_terminal(invocation: Invocation) -> String {
    let size = Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = openpty(&size, None).unwrap();
    let mut command = invocation.env("TERM", "xterm").command;
    command.stdout(terminal.slave.try_clone().unwrap()).stderr(terminal.slave);
    let mut child = command.spawn().unwrap();
    drop(command);
    let mut shown = Vec::new();
    // On Linux its end is an error.
    _ = File::from(terminal.master).read_to_end(&mut shown);
    child.wait().unwrap();
    String::from_utf8_lossy(&shown).replace("\r\n", "\n")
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
        let ran = command.stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((ran.status.code(), &ran.stderr[..]), (Some(code), &b""[..]), "{arguments}");
    }
}
