//! `--format markdown`.

use insta::assert_snapshot;

use crate::support::World;

#[test]
fn every_gate_has_a_report_in_which_users_text_stays_text() {
    let world = World::new("echo 0 >'*a*|@all'");
    world.pull(1, "echo 1 >'*a*|@all'");
    world.sh(
        r#"git checkout -qb '@team/<b>"]'; echo '```' >'*a*|@all'; save; git checkout -q main"#,
    );
    let branch = r#"'@team/<b>"]'"#;
    let mut transcript = String::new();
    for arguments in [
        format!("order 1 {branch}"),
        format!("landing-diff {branch} --patch"),
        format!("sequence 1 {branch} -- true"),
        format!("tree-health 1 {branch} -- sh -c 'cat ./*; grep -q [01] ./*'"),
        "plan-suite 1 -- true".to_owned(),
        "plan-suite 9 -- true".to_owned(),
    ] {
        let ran = world.landgate(&format!("--format markdown {arguments}")).run();
        transcript +=
            &format!("$ landgate {arguments}\n{}\n\n", ran.transcript().replace('\u{2060}', "·"));
    }
    assert_snapshot!(transcript);
}
