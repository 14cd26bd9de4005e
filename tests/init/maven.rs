//! What `init` writes for Maven.

use super::{closed_port, writes};
use crate::support::World;

#[test]
fn a_maven_module_that_a_change_removes_is_not_taken_from_the_users_repository() {
    writes(
        "mkdir -p a/src/test; touch a/src/test/A.java; echo '<module>a</module>' > pom.xml",
        &[
            "-Dmaven.repo.local=.repository test-compile",
            "-Dmaven.repo.local=.repository --fail-at-end test",
            r#"warm = [".repository"]"#,
        ],
        &[],
    );
}

#[test]
#[ignore = "needs mvn"]
fn a_failed_download_is_unmeasured_and_a_broken_pom_fails() {
    let port = closed_port();
    let world = World::new(&format!(
        "mkdir -p .mvn src/test; touch src/test/A.java; echo '--settings=settings.xml' > .mvn/maven.config
         echo '<settings><mirrors><mirror><id>down</id><mirrorOf>*</mirrorOf>
               <url>http://127.0.0.1:{port}</url></mirror></mirrors></settings>' > settings.xml
         echo '<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId>
               <version>1</version></project>' > pom.xml"
    ));
    world.pull(1, "touch fine");
    world.pull(2, "echo '<project>' > pom.xml");
    world.landgate("init").run().exits(0);
    let down = world.landgate("plan-suite 1").run().exits(2);
    assert!(down.stdout.contains("could not be resolved"), "{}", down.stdout);
    world.landgate("plan-suite 2").run().exits(1);
}

#[test]
fn what_a_maven_build_installs_does_not_stay_warm() {
    let world = World::new("mkdir -p src/test; touch pom.xml src/test/A.java a.jar");
    world.pull(1, "touch other");
    world.pull(2, "rm a.jar");
    // As `install-file` does, it copies a jar of the tree into the local repository.
    world.install(
        "mvn",
        r#"[[ $* = *--version ]] && exit
           repository=$HOME/.m2; [[ $* = *repo.local=.repository* ]] && repository=.repository
           mkdir -p $repository/{a,b} target/surefire-reports
           [ -f $repository/b/b.jar ] || echo | tee $repository/b/b.jar >> $ROOT/downloads
           cp a.jar $repository/a && touch $repository/a/maven-metadata-local.xml
           echo '<testsuite><testcase name="a"/></testsuite>' > target/surefire-reports/TEST-a.xml
           test -f $repository/a/a.jar"#,
    );
    world.landgate("init").run().exits(0);
    world.landgate("plan-suite 1").run().exits(0);
    world.landgate("plan-suite 2").run().exits(1);
    assert_eq!(world.sh("wc -l < $ROOT/downloads"), "1");
}
