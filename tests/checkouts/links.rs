//! A file can change for a check without an edit to the path by which the check knows it.

use serde_json::json;

use super::verdict;
use crate::support::World;

/// Each is a pattern, the path that the check reads, and links by which it leads to `real/app.ini`.
const ON_THE_WAY: [&str; 3] = ["conf/app.ini", "conf/app.ini", "ln -s real conf"];
const THE_FILE: [&str; 3] = ["app.ini", "app.ini", "ln -s real/app.ini app.ini"];
const IN_A_FOLDER: [&str; 3] = ["conf", "conf/app.ini", "mkdir conf; ln -s ../real/app.ini conf"];
const THE_FOLDER: [&str; 3] = ["conf", "conf/app.ini", "ln -s real conf"];
const A_CHAIN: [&str; 3] = [
    "conf/*.ini",
    "conf/app.ini",
    "mkdir conf; ln -s ../next conf/app.ini; ln -s via/app.ini next; ln -s real via",
];
const LAYOUTS: [[&str; 3]; 5] = [ON_THE_WAY, THE_FILE, IN_A_FOLDER, THE_FOLDER, A_CHAIN];

const FILES: &str = "mkdir real other; echo true >real/app.ini; echo false >other/app.ini";

#[test]
fn paths_count_the_files_that_links_lead_to_and_no_others() {
    for [pattern, file, links] in LAYOUTS {
        let rest = format!("paths = ['{pattern}']");
        let world = World::with_guard(&format!("sh {file}"), &rest, &format!("{FILES}; {links}"));
        world.pull(2, "echo false >real/app.ini");
        world.pull(3, "echo words >other/docs");
        assert_eq!([verdict(&world, 1), verdict(&world, 2)], ["pass", "fail"], "{links}");
        assert_eq!(world.json("tree-health 3").exits(0).check(0, "cached"), true, "{links}");
    }
}

#[test]
fn a_link_on_the_way_is_followed_even_if_the_pattern_matches_another_file() {
    let world = World::with_guard(
        "sh conf/app.ini",
        "paths = ['conf*']",
        &format!("{FILES}; touch configure; ln -s real conf"),
    );
    world.pull(2, "echo false >real/app.ini");
    assert_eq!([verdict(&world, 1), verdict(&world, 2)], ["pass", "fail"]);
}

#[test]
fn paths_count_a_link_in_the_middle_of_a_chain() {
    let [pattern, file, links] = A_CHAIN;
    let rest = format!("paths = ['{pattern}']");
    let world = World::with_guard(&format!("sh {file}"), &rest, &format!("{FILES}; {links}"));
    world.pull(2, "ln -sfn other via");
    assert_eq!([verdict(&world, 1), verdict(&world, 2)], ["pass", "fail"]);
}

#[test]
fn links_that_lead_nowhere_or_in_a_circle_do_no_harm() {
    let links = "mkdir conf; cd conf; ln -s a b; ln -s b a; ln -s . self; ln -s ../later soon
                 ln -s ../../../beyond out; cd ..";
    let world = World::with_guard("test ! -e conf/soon", "paths = ['conf']", links);
    world.pull(2, "touch later");
    assert_eq!([verdict(&world, 1), verdict(&world, 2)], ["pass", "fail"]);
}

#[test]
fn a_change_cannot_edit_a_trusted_file_behind_a_link() {
    for [pattern, file, links] in LAYOUTS {
        let files = format!("{FILES}; echo 'test ! -e bug' >real/app.ini; {links}");
        let rest = format!("trusted = ['{pattern}']");
        let world = World::with_guard(&format!("sh {file}"), &rest, &files);
        world.pull(2, "echo true >real/app.ini; touch bug");
        assert_eq!(world.json("tree-health 1").exits(0).report()["notes"], json!([]), "{links}");
        assert_eq!(verdict(&world, 2), "fail", "{links}");
    }
}

#[test]
fn a_change_cannot_turn_a_link_on_the_way_to_a_trusted_file() {
    for ([pattern, file, links], link) in [(A_CHAIN, "via"), (ON_THE_WAY, "conf")] {
        let files = format!("{FILES}; echo 'test ! -e bug' >real/app.ini; {links}");
        let rest = format!("trusted = ['{pattern}']");
        let world = World::with_guard(&format!("sh {file}"), &rest, &files);
        world.pull(2, &format!("echo true >other/app.ini; ln -sfn other {link}; touch bug"));
        assert_eq!([verdict(&world, 1), verdict(&world, 2)], ["pass", "fail"], "{links}");
    }
}

/// The base has what `files` writes. After an ordinary edit `LANDGATE_CHANGED` is set.
#[track_caller]
fn assert_all_is_checked_after(files: &str, edit: &str) {
    let run = r#"if [ -n "${LANDGATE_CHANGED+set}" ]; then paste -sd, "$LANDGATE_CHANGED"; else echo unset; fi"#;
    let world = World::with_guard(run, "incremental = ['*']", files);
    world.pull(2, "touch two");
    world.pull(3, edit);
    let ran = world.json("tree-health 1 2 3").exits(0);
    assert_eq!([ran.check_log(1), ran.check_log(2)], ["one,two\n", "unset\n"], "{edit}");
}

#[test]
fn the_list_of_changed_paths_is_unset_if_attributes_differ() {
    let files = "mkdir sub; echo true >sub/a.sh";
    assert_all_is_checked_after(files, "echo '*.sh eol=crlf' >.gitattributes");
    assert_all_is_checked_after(files, "echo '*.sh eol=crlf' >sub/.gitattributes");
    assert_all_is_checked_after("echo '*.sh eol=crlf' >.gitattributes", "rm .gitattributes");
}

#[test]
fn the_list_of_changed_paths_is_unset_if_a_link_differs() {
    let files = format!("{FILES}; ln -s real conf");
    assert_all_is_checked_after(&files, "ln -sfn other conf");
    assert_all_is_checked_after(&files, "rm conf");
}

#[test]
fn the_list_of_changed_paths_is_unset_if_a_file_behind_a_link_differs() {
    for [_, _, links] in [THE_FILE, THE_FOLDER, A_CHAIN] {
        assert_all_is_checked_after(&format!("{FILES}; {links}"), "echo false >real/app.ini");
    }
}

#[test]
fn the_list_of_changed_paths_is_unset_if_a_submodule_differs() {
    assert_all_is_checked_after(
        "git init -q -b main ../lib; (cd ../lib; echo 1 >file; save)
         git -c protocol.file.allow=always submodule -q add $ROOT/lib lib",
        "(cd ../lib; echo 2 >file; save); git -C lib pull -q",
    );
}
