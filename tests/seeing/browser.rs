//! The way from a pull request on the real Gitea to the failing line of its log, in a real browser.

use std::path::Path;
use std::process::Command;

use landgate_test_forges::{NewPull, TestForge};

use super::pages::team_with_long_log;
use super::{link, page_of, serve_in_public, watch};
use crate::support::{Site, Team, wait_until};

/// Runs Chromium, which can reach nothing but loopback, and returns what it prints.
fn chromium(team: &Team, arguments: &[&str]) -> String {
    let output = Command::new("chromium")
        .args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--no-proxy-server",
            "--hide-scrollbars",
        ])
        .args([
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ])
        .arg(format!("--user-data-dir={}", team.path("chromium").display()))
        .args(arguments)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// With `LANDGATE_TEST_SCREENSHOTS`, it leaves pictures of each page in that folder.
#[test]
#[ignore = "needs Gitea and Chromium: run cargo xtask gitea"]
fn chromium_follows_a_status_on_gitea_to_the_failing_line() {
    let team = team_with_long_log(Site::Gitea);
    let offer = |title: &str, script: &str| {
        let number = team.open_from("main", NewPull { title, ..NewPull::default() }, script);
        team.forge().add_label(number, "ready");
    };
    offer("Round prices to whole cents", "touch bad");
    offer("Show the stock of each shop", "echo 1 >stock");
    let _watcher = watch(&team, &serve_in_public());
    offer("Count the stock at night", "echo 2 >stock");
    offer("Add a page for returns", "touch returns");
    let ends_in =
        |number, start| team.page(number).statuses.last().is_some_and(|it| it.starts_with(start));
    wait_until("all is decided", || {
        ends_in(1, "failure") && ends_in(3, "failure") && ends_in(4, "success")
    });

    let gitea = team.gitea();
    let open = |url: &str| chromium(&team, &["--dump-dom", url]);
    let queue = page_of(&team);
    let change =
        link(&queue, &open(&format!("{}/{}/pulls/1", gitea.url(), gitea.repo())), "Details");
    let log = link(&queue, &open(&change), "See this in the whole log");
    assert!(log.ends_with("#failure"), "{log}");
    assert!(open(&log).contains(r#"<mark id="failure">FAIL: the cart adds up to 41"#));
    assert_eq!(link(&queue, &open(&queue), "#1"), change);

    let Some(folder) = std::env::var_os("LANDGATE_TEST_SCREENSHOTS") else { return };
    // Chromium takes a blank picture of a page that has scrolled.
    let log = log.replace("#failure", "");
    for (name, url) in [("queue", &queue), ("change", &change), ("log", &log)] {
        for (shape, size, scheme) in [("wide", "1000,760", 1), ("narrow", "390,900", 0)] {
            let file = Path::new(&folder).join(format!("{name}-{shape}.png"));
            let flags = [
                format!("--screenshot={}", file.display()),
                format!("--window-size={size}"),
                format!("--blink-settings=preferredColorScheme={scheme}"),
            ];
            chromium(&team, &[&flags[0], &flags[1], &flags[2], url]);
        }
    }
}
