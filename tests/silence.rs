//! No call to git or a forge can hang, and a slow one is waited for.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use crate::queue::give_identity;
use crate::queue::watch::Watcher;
use crate::support::{Invocation, World, wait_until};

fn impatient(world: &World, arguments: &str) -> Invocation {
    world.landgate(arguments).env("LANDGATE_NETWORK_TIMEOUT", "1s")
}

/// The remote is reached through a stand-in for ssh, which does `first` before it runs `$command`.
fn behind_ssh(first: &str) -> World {
    let world = World::with_policy("[suite.s]\nrun = 'true'\n[queue]\nbranches = 'land/*'", "");
    give_identity(&world);
    world.install("ssh", &format!("command=${{@: -1}}\n{first}\nexec sh -c \"$command\""));
    world.sh("git remote set-url origin ssh://remote.invalid$ROOT/remote.git; git config ssh.variant simple");
    world.sh("git config core.sshCommand $ROOT/bin/ssh");
    world
}

#[test]
fn a_remote_that_accepts_and_says_nothing_is_given_up_on() {
    let world = World::with_guard("true", "", "");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for scheme in ["git", "http"] {
        let url = format!("{scheme}://{}/a.git", silent.local_addr().unwrap());
        world.sh(&format!("git remote set-url origin {url}"));
        let ran = impatient(&world, "tree-health 1").run().refuses("git did nothing for 1s");
        assert!(ran.stderr.contains("LANDGATE_NETWORK_TIMEOUT"), "{}", ran.stderr);
    }
}

#[test]
fn a_watcher_says_so_ends_the_connection_and_goes_on() {
    let world = behind_ssh("if test -e ~/silent; then echo $$ >~/ssh; exec sleep 600; fi");
    let watcher =
        Watcher::of(&world, "watcher", impatient(&world, "queue --land --watch --every 50ms"));
    watcher.says("watching");
    world.sh_in("home", "touch silent");
    let ssh = world.process("ssh");
    watcher.says("git did nothing for 1s");
    wait_until("ssh has ended", || !ssh.is_alive());
    world.sh_in("home", "rm silent");
    world.author("git push -q origin pr1:refs/heads/land/one");
    watcher.says("landed");
}

#[test]
fn a_push_whose_answer_never_comes_has_landed_if_the_remote_shows_it() {
    let world = behind_ssh("");
    world.sh_in(
        "remote.git",
        "mkdir hooks; printf '#!/bin/sh\\nexec sleep 600' >hooks/post-receive; chmod +x hooks/*",
    );
    world.sh_in("remote.git", "git config receive.keepAlive 0");
    let ran = impatient(&world, "--json queue 1 --land").run().exits(0);
    assert_eq!(ran.each("state")[0], "landed");
}

#[test]
fn a_remote_that_only_keeps_the_connection_alive_is_given_up_on() {
    let world = behind_ssh(
        "exec perl -e 'open NULL, \">/dev/null\"; syswrite NULL, 0 while select(undef, undef, undef, 0.4) >= 0'",
    );
    impatient(&world, "order 1").run().refuses("git did nothing");
}

#[test]
#[cfg(target_os = "linux")]
fn a_slow_transfer_that_makes_progress_is_waited_for() {
    let trickle = "perl -e 'while (sysread STDIN, $_, 8) { syswrite STDOUT, $_; select undef, undef, undef, 0.1 }'";
    let world = behind_ssh("mkdir ~/slowed 2>/dev/null && command=\"$command\"' | slowly'");
    world.install("slowly", trickle);
    impatient(&world, "order 1").run().exits(0);
    assert!(world.path("home/slowed").exists());
}

#[test]
fn a_forge_may_be_slow_but_not_silent() {
    let world = World::with_policy("[forge]\nkind = 'gitea'", "");
    let ask = |forge: &TcpListener| {
        let url = format!("http://{}", forge.local_addr().unwrap());
        impatient(&world, &format!("order --forge-url {url} --repo a/b"))
    };
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    ask(&silent).run().refuses("did not answer");

    let slow = TcpListener::bind("127.0.0.1:0").unwrap();
    let call = ask(&slow);
    std::thread::spawn(move || {
        for mut stream in slow.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).count();
            _ = write!(
                stream,
                "HTTP/1.1 200 OK\r\nContent-Length: 16\r\nConnection: close\r\n\r\n"
            );
            for byte in b"[              ]" {
                _ = stream.write_all(&[*byte]);
                std::thread::sleep(Duration::from_millis(100));
            }
        }
    });
    call.run().refuses("no pull request is open");
}

#[test]
fn a_limit_that_is_no_time_is_refused() {
    let world = World::with_policy("", "");
    for value in ["60", "0s", "soon"] {
        world
            .landgate("order 1")
            .env("LANDGATE_NETWORK_TIMEOUT", value)
            .run()
            .refuses("not a time limit");
    }
    world.landgate("order 1").env("LANDGATE_NETWORK_TIMEOUT", "").run().exits(0);
}
