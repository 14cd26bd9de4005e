//! `--serve`: what the pages show, to whom, and what the server refuses.

use std::io::Write;
use std::net::TcpStream;

use landgate_test_forges::NewPull;

use super::{SERVE, ask, beside, get, link, page_of, watch};
use crate::queue::watch::{WATCH, Watcher};
use crate::queue::{give_identity, offer, with_branches};
use crate::support::{Site, Team, wait_until};

const MARKUP: &str = "<script>alert(1)</script>";

/// Its suite prints a secret and some markup, and fails in the middle of a long log if there is a file `bad`.
pub(super) fn team_with_long_log(site: Site) -> Team {
    let team = Team::new(
        site,
        &format!(
            r#"cat >landgate.toml <<'END'
[env]
secret = ["KEY"]
[suite.tests]
run = """
echo "key $KEY {MARKUP}"; seq -f 'test %g passed' 3000
if test -e bad; then echo 'FAIL: the cart adds up to 41, and not to 42'; seq -f 'cleaning up %g' 500; exit 1; fi"""
[queue]
label = "ready"
END"#
        ),
    );
    give_identity(&team);
    team
}

#[test]
fn a_held_changes_page_leads_to_its_whole_log_and_all_of_it_stays_text() {
    let team = team_with_long_log(Site::GitHub);
    team.open_from("main", NewPull::default(), "touch bad");
    team.fake().edit_pull(1, MARKUP, "");
    team.forge().add_label(1, "ready");
    team.offer("touch good");
    let mut invocation = team.run(&format!("{WATCH} {SERVE}"));
    invocation.command.env("KEY", "hunter2-hunter2");
    let watcher = Watcher::of(&team, "watcher", invocation);
    watcher.says("held back");
    watcher.says("landed");
    let page = page_of(&team);

    let queue = get(&page).1;
    assert!(queue.contains("Held back") && queue.contains("Time in line"), "{queue}");
    let address = link(&page, &queue, "#1");
    let change = get(&address).1;
    assert!(change.contains("the cart adds up to 41"), "{change}");
    let log = get(&link(&page, &change, "See this in the whole log")).1;
    assert!(log.contains("test 1 passed") && log.contains("cleaning up 500"));
    assert!(log.contains(r#"<mark id="failure">FAIL: the cart adds up"#));
    let root = team.path("").display().to_string();
    for html in [&queue, &change, &log] {
        assert!(html.contains("alert(1)") && !html.contains("<script"), "{html:.3000}");
        assert!(!html.contains("hunter2") && !html.contains(&root), "{html:.3000}");
    }

    // A change's key opens neither the queue's page, nor another change's, nor another file.
    let key = address.split(['/', '?']).nth(4).unwrap();
    let other = link(&page, &queue, "#2");
    assert_eq!(get(&other).0, 200);
    for wrong in [
        beside(&page, &format!("queue/{key}")),
        beside(&page, "queue/"),
        beside(&page, ""),
        address.replace("id=1", "id=2"),
        format!("{address}&log=../../../../etc/passwd"),
    ] {
        assert_eq!(get(&wrong).0, 404, "{wrong}");
    }
    for open in ["health", "metrics"] {
        let (status, text) = get(&beside(&page, open));
        assert!(status == 200 && !text.contains("main") && !text.contains("alert"), "{text}");
    }
    let metrics = get(&beside(&page, "metrics")).1;
    assert!(
        metrics.contains("\nlandgate_landed_total 1\n")
            && metrics.contains("\nlandgate_changes_held 1\n")
    );
}

#[test]
fn a_slow_a_huge_or_a_writing_request_is_refused_while_changes_land() {
    let world = with_branches("");
    let watcher = Watcher::start(&world, SERVE);
    let page = page_of(&world);
    let host = page.split('/').nth(2).unwrap();
    let huge = format!("GET /health HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(100_000));
    assert!(!ask(host, &huge).contains("200"));
    assert!(ask(host, "POST /health HTTP/1.0\r\n\r\n").contains(" 405 "));
    assert!(
        ask(host, "GET /health HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n").contains(" 413 ")
    );

    let mut slow: Vec<TcpStream> = (0..200).map(|_| TcpStream::connect(host).unwrap()).collect();
    slow.iter_mut().for_each(|stream| _ = stream.write_all(b"GET /hea"));
    offer(&world, "a", "touch a");
    watcher.lands("a");
    wait_until("the slow ones are cut off", || {
        ask(host, "GET /health HTTP/1.0\r\n\r\n").contains(" 200 ")
    });
}

#[test]
fn an_address_that_cannot_be_used_is_refused_at_once() {
    let world = with_branches("");
    world.landgate(&format!("{WATCH} --serve 8080")).run().refuses("cannot serve at `8080`");
    for url in ["example.com", "https://me:secret@example.com", "https://example.com/a)b"] {
        let ran = world.landgate(&format!("{WATCH} {SERVE} --public-url '{url}'")).run().exits(2);
        assert!(ran.stderr.contains("give one like"), "{}", ran.stderr);
    }
}

#[test]
#[ignore = "needs promtool"]
fn the_metrics_pass_promtool() {
    let team = team_with_long_log(Site::GitHub);
    team.offer("touch good");
    let watcher = watch(&team, SERVE);
    watcher.says("landed");
    std::fs::write(team.path("metrics"), get(&beside(&page_of(&team), "metrics")).1).unwrap();
    team.sh("grep -q landgate_healthy ../metrics; promtool check metrics <../metrics");
}
