//! What `init` writes for CMake and Meson.

use super::{catches, closed_port, leaves_unset, policy, writes};

/// The test passes unless `value.h` is edited, and `make test` only runs a demo.
const C_PROJECT: &str = r"mkdir tests; echo '#define VALUE 0' > value.h
    printf '#include <assert.h>\n#include <value.h>\nint main() { assert(!VALUE); }' > tests/a.c
    echo 'int main() {}' > demo.c; printf 'test: demo\n\t./demo\n' > Makefile";
const C_BUG: &str = "echo '#define VALUE 1' > value.h";

#[test]
#[ignore = "needs cmake"]
fn cmake_runs_the_real_tests_and_not_the_makefiles_demo() {
    let lists = r#"printf '%s\r\n' 'cmake_minimum_required(VERSION 3.21)' 'project(a C)' \
            'option(A_BUILD_TESTS "Build them" OFF)' 'option(A_FUZZ_TESTS "" OFF)' \
            'if(NOT CMAKE_BUILD_TYPE)' 'set(CMAKE_BUILD_TYPE Release)' 'endif()' \
            'if(A_BUILD_TESTS)' 'add_subdirectory(tests)' 'endif()' > CMakeLists.txt
        printf '%s\n' 'ENABLE_TESTING ()' 'include_directories(..)' 'add_executable(a a.c)' \
            'add_test(NAME a COMMAND a)' > tests/CMakeLists.txt"#;
    let world = catches(&format!("{C_PROJECT}\n{lists}"), C_BUG);
    assert!(!policy(&world).contains("FUZZ") && !policy(&world).contains("suite.make"));
    world.pull(3, "sed -i /add_test/d tests/CMakeLists.txt");
    world.landgate("plan-suite 3").run().exits(1);
}

#[test]
#[ignore = "needs meson"]
fn meson_runs_tests_that_are_off_by_default_and_does_not_pass_without_any() {
    let build = r#"printf '%s\n' "project('a', 'c')" "if get_option('tests').enabled()" \
            "test('a', executable('a', 'tests/a.c'))" endif > meson.build
        echo "option('tests', type: 'feature', value: 'disabled')" > meson_options.txt"#;
    let world = catches(&format!("{C_PROJECT}\n{build}"), C_BUG);
    world.pull(3, "sed -i /executable/d meson.build");
    assert!(world.json("plan-suite 3").exits(2).stdout.contains("\"unmeasured\""));
}

#[test]
fn cmake_and_meson_download_in_setup_and_need_a_declared_test() {
    let cmake = "echo 'FetchContent_Declare(x) include(CTest) add_test(a)' > CMakeLists.txt";
    writes(cmake, &["setup = \"cmake -S", "FULLY_DISCONNECTED=ON"], &[]);
    let meson = "mkdir subprojects; touch subprojects/x.wrap; echo 'test(a)' > meson.build";
    writes(meson, &["setup = \"meson subprojects download"], &[]);
    for build in ["echo 'enable_testing() # add_test(a)' > CMakeLists.txt", "touch meson.build"] {
        leaves_unset(&format!("{C_PROJECT}; {build}"), "declares no test");
    }
    let copied = "mkdir lib; echo 'project(l) option(L_TESTS)' > lib/CMakeLists.txt
        echo 'option(MY_APP_TESTS) option(MY_APP_SLOW_TESTS)' >> CMakeLists.txt";
    let flags = ["Debug -DMY_APP_TESTS=ON -DBUILD", "further options", "-DMY_APP_SLOW_TESTS=ON"];
    writes(&format!("{cmake}; {copied}"), &flags, &["-DL_TESTS"]);
}

#[test]
fn tests_behind_an_option_that_does_not_name_them_get_a_doubt() {
    let cmake = r#"echo 'option(UTILS "More" OFF) option(DOCS "More" OFF) include(CTest)
        if(DOCS) endif() add_test(a) if(UTILS) if(UNIX) endif() add_test(b) endif()' > CMakeLists.txt"#;
    writes(cmake, &["further options", "-DUTILS=ON"], &["-DDOCS"]);
}

#[test]
#[ignore = "needs cmake"]
fn a_failed_download_of_an_external_project_is_unmeasured_and_a_broken_build_fails() {
    let lists = |source: &str| {
        format!(
            "printf '%s\\n' 'cmake_minimum_required(VERSION 3.21)' 'project(a C)' 'include(CTest)' \
                 'include(ExternalProject)' 'include_directories(.)' 'add_executable(a tests/a.c)' \
                 'ExternalProject_Add(b {source} CONFIGURE_COMMAND true BUILD_COMMAND true INSTALL_COMMAND true)' \
                 'add_test(NAME a COMMAND a)' > CMakeLists.txt"
        )
    };
    let local = lists("URL ${CMAKE_SOURCE_DIR}/tests");
    let world = catches(&format!("{C_PROJECT}\n{local}"), "echo broken > value.h");
    world.pull(3, &lists(&format!("GIT_REPOSITORY http://127.0.0.1:{}/b.git", closed_port())));
    assert!(world.json("plan-suite 3").exits(2).stdout.contains("\"unmeasured\""));
}
