//! Where a check's checkout and `TMPDIR` lie decides no verdict.

use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;

use crate::support::{Invocation, World};

fn with_default_state(world: &World, arguments: &str) -> Invocation {
    let mut call = world.landgate(&format!("--json {arguments}"));
    call.command.env_remove("LANDGATE_STATE_DIR");
    call
}

#[test]
fn by_default_the_checkout_is_below_no_hidden_folder_and_outside_the_home() {
    let world =
        World::with_guard("pwd -P; mkdir -p out; ls out; touch out/built", "warm = ['out']", "");
    world.pull(2, "touch two");
    let ran = with_default_state(&world, "tree-health 1 2").run().exits(0);
    let checkout = PathBuf::from(ran.check_log(0).trim());
    assert!(!checkout.to_string_lossy().contains("/."), "{}", checkout.display());
    assert!(!checkout.starts_with(&world.root) && checkout.join("two").exists());
    assert!(ran.check_log(1).ends_with("\nbuilt\n"));

    with_default_state(&world, "clean").run().exits(0);
    assert!(!checkout.ancestors().nth(2).unwrap().exists());
}

#[test]
fn checkouts_in_the_default_state_folder_itself_are_pruned() {
    let world = World::with_guard("true", "", "");
    let home = world.path("home").join(if cfg!(target_os = "macos") {
        "Library/Caches"
    } else {
        ".cache"
    });
    world.landgate("tree-health 1").env("LANDGATE_STATE_DIR", home.join("landgate")).run().exits(0);
    let has_slots = || world.everything_under("home").iter().any(|path| path.ends_with("slots"));
    assert!(has_slots());
    world.sh_in("home", "find . -name pruned -delete");
    with_default_state(&world, "order 1").run().exits(0);
    assert!(!has_slots());
}

#[test]
fn a_socket_fits_where_pytest_would_put_it_however_long_the_state_folders_path() {
    let bind = r#"folder=$TMPDIR/pytest-of-somebody/pytest-0/test_with_a_name_cut_at_thirty0; mkdir -p $folder
        perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0); bind(S, pack_sockaddr_un($ARGV[0]))' $folder/server.sock
        test -S $folder/server.sock"#;
    let world = World::with_guard(bind, "", "");
    let state = world.path(&"long".repeat(30));
    world.landgate("tree-health 1").env("LANDGATE_STATE_DIR", state).run().exits(0);
}

#[test]
fn tmpdir_is_private_and_goes_with_its_check_even_after_a_kill() {
    let run = r#"touch $TMPDIR/file; ls -ld $TMPDIR | cut -c-10; echo $TMPDIR >>~/tmp
        test -e ~/go || { echo $$ >~/pid; sleep 600; }"#;
    let world = World::with_guard(run, "", "");
    let running = world.landgate("tree-health 1").spawn();
    world.process("pid");
    running.signal(Signal::SIGKILL);
    running.wait();
    assert!(Path::new(&world.told("tmp")[0]).join("file").exists());

    world.sh_in("home", "touch go");
    assert_eq!(world.json("tree-health 1").exits(0).check_log(0), "drwx------\n");
    assert_eq!(
        world.told("tmp").iter().map(|it| Path::new(it).exists()).collect::<Vec<_>>(),
        [false; 2]
    );
}

#[test]
fn a_slot_starts_afresh_before_the_system_would_delete_its_old_files() {
    let world = World::with_guard("mkdir -p out; ls out; touch out/built", "warm = ['out']", "");
    let seen = || world.json("tree-health 1 --rerun").exits(0).check_log(0);
    assert_eq!([seen(), seen()], ["", "built\n"]);
    world.sh_in("state", "touch -t 202001010000 */slots/*/begun");
    assert_eq!([seen(), seen()], ["", "built\n"]);
}
