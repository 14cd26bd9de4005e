//! The JSON Schemas describe what landgate really writes and reads.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::World;

fn schema(name: &str) -> Value {
    landgate::schemas().into_iter().find(|schema| schema.0 == name).unwrap().1.to_value()
}

#[test]
fn real_reports_are_valid_and_a_wrong_one_is_not() {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:report", schema("report")).unwrap();
    let index = compiler.compile("urn:report", &mut schemas).unwrap();

    let world = World::with_policy("[guard.g]\nrun = 'test ! -e two'\n[suite.s]\nrun = 'true'", "");
    world.pull(2, "echo 2 >two");
    world.pull(3, "echo 3 >one");
    world.sh("git update-ref refs/pr/1 main");
    let mut report = world.json("plan-suite 1").exits(0).report();
    std::fs::write(world.path("report.json"), report.to_string()).unwrap();
    for (arguments, code) in [
        ("order 1 2 3", 0),
        ("sequence 1 3", 3),
        ("tree-health 1 2", 1),
        ("landing-diff 1 --patch", 0),
        ("queue 1 2", 1),
        ("verify $ROOT/report.json", 0),
        ("order 99", 2),
        ("refs --prune refs/pr", 0),
        ("status", 0),
        ("clean", 0),
    ] {
        let real = world.json(arguments).exits(code).report();
        schemas.validate(&real, index).unwrap_or_else(|error| panic!("{arguments}: {error:#}"));
    }
    schemas.validate(&report, index).unwrap();
    report["changes"][0]["head"] = json!("3fa9c1e");
    assert!(schemas.validate(&report, index).is_err());
}

/// The parser lists the keys of a table when it meets one that it does not know.
#[test]
fn the_configs_schema_has_exactly_the_keys_that_load() {
    let schema = schema("config");
    let mut tables = vec![(String::new(), &schema)];
    for (name, property) in schema["properties"].as_object().unwrap() {
        let target = |value: &Value| schema.pointer(&value["$ref"].as_str()?[1..]);
        tables.extend(target(property).map(|table| (format!("[{name}]"), table)));
        let named = target(&property["additionalProperties"]);
        if name == "resolve" {
            tables.push((format!("[{name}.x]"), named.unwrap()));
        } else if let Some(check) = named {
            for (variant, key) in ["run = 'true'", "ci = ['a']"].into_iter().enumerate() {
                let table = target(&check["anyOf"][variant]).unwrap();
                tables.push((format!("[{name}.x]\n{key}"), table));
            }
        }
    }
    assert!(tables.len() > 6);
    for (header, table) in tables {
        let text = format!("{header}\nunheard_of = 1");
        let error = landgate_common::config::Config::parse(text.as_bytes(), "it").unwrap_err();
        let (_, known) = error.message.split_once("expected").unwrap();
        let load: BTreeSet<&str> = known.split('`').skip(1).step_by(2).collect();
        let keys = table["properties"].as_object().unwrap().keys();
        assert_eq!(keys.map(String::as_str).collect::<BTreeSet<_>>(), load, "{header}");
        assert_eq!(table["additionalProperties"], false, "{header}");
    }
}
