//! What `init` writes for a Makefile.

use super::{UNSET, catches, leaves_unset, policy, writes};

#[test]
fn a_make_target_that_may_not_test_is_only_offered() {
    for (makefile, why) in [
        (r"test:\n\t@echo none; true", "shows no command that runs a test"),
        (r"test: test.c\n\t$(CC) -o $@ $<", "shows no command that runs a test"),
        (r"test:\n\t-./tests/run", "can exit 0 after a test has failed"),
        (r"test:\n\t./tests/run || true", "can exit 0"),
        (r"test:\n\t./tests/run | tee log", "can exit 0"),
        (r"test:\n\t./tests/run 1; ./tests/run 2", "can exit 0"),
        (r"test:\n\tfor t in tests/*; do \\\n $$t; done", "can exit 0"),
        (r"DEMO = show\ntest: $(DEMO)\n\t./$(DEMO)", "may run only a demo"),
    ] {
        let script = format!("mkdir tests; touch tests/run; printf '{makefile}' > Makefile");
        let policy = policy(&leaves_unset(&script, why));
        assert!(policy.contains("#   run = \"make test"), "{policy}");
    }
    let sound = r"test:\n\t-rm log\n\tfor t in tests/*; do $$t || exit 1; done";
    writes(&format!("printf '{sound}' > Makefile"), &["\nrun = \"make test\""], &[UNSET]);
}

#[test]
fn a_folder_with_the_targets_name_does_not_stop_make() {
    catches(
        r"mkdir test; echo 'test ! -e bug' > test/run; printf 'test:\r\n\tsh test/run\n' > Makefile",
        "touch bug",
    );
}

#[test]
fn a_makefile_that_includes_another_gets_a_doubt() {
    let make = r"printf 'test:\n\tsh check\n' > Makefile; touch check";
    writes(make, &["make test"], &["includes"]);
    writes(&format!("{make}; echo 'include rules.mk' >> Makefile"), &["Makefile includes"], &[]);
}

#[test]
fn a_target_that_mends_the_fault_that_it_finds_fails() {
    let files = "echo 'echo tidy > code' > tidy; echo tidy > code";
    let makefile = r"printf 'lint:\n\tsh tidy\ntest:\n\tsh tidy --fix\n' > Makefile";
    let world = catches(&format!("{files}; {makefile}"), "echo untidy > code");
    world.landgate("tree-health 1").run().exits(0);
    world.landgate("tree-health 2").run().exits(1);
}
