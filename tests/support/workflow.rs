//! Runs the jobs of GitHub's and Gitea's workflows, and landgate's action in them, as a runner would.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use sha2::{Digest, Sha256};
use yaml_rust2::{Yaml, YamlLoader};

use super::{Invocation, World};

/// An archive that is served on loopback.
pub struct Release {
    pub url: String,
    pub sha256: String,
}

impl Release {
    /// Its `landgate` is the script of that name in the world's `bin`. As on a forge, its address
    /// redirects to the file.
    pub fn serve(world: &World) -> Self {
        let pack = "mkdir -p top/bin; cp bin/landgate top/bin; tar -czf release.tar.gz top";
        world.sh_in(".", pack);
        let archive = fs::read(world.path("release.tar.gz")).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let release = Self {
            url: format!("http://{}/landgate.tar.gz", listener.local_addr().unwrap()),
            sha256: format!("{:x}", Sha256::digest(&archive)),
        };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: String = lines.take_while(|line| !line.is_empty()).collect();
                let (status, body): (_, &[u8]) = match head.split(' ').nth(1) {
                    Some("/landgate.tar.gz") => ("302 Found\r\nLocation: /file", &[]),
                    Some("/file") => ("200 OK", &archive),
                    _ => ("404 Not Found", &[]),
                };
                let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\n\r\n");
                _ = stream.write_all(&[head.as_bytes(), body].concat());
            }
        });
        release
    }
}

pub fn parse_yaml(text: &str) -> Yaml {
    YamlLoader::load_from_str(text).unwrap().remove(0)
}

/// The values of expressions, by names such as `github.base_ref`.
type Contexts = BTreeMap<String, String>;

/// Prepares the job called `name`, in the user's clone. Steps that use GitHub's own actions are left
/// out. `RUNNER_TEMP` is the world's root, which also holds the job's `output` and `summary`.
pub fn job(world: &World, workflow: &str, name: &str, contexts: &[(&str, &str)]) -> Invocation {
    // No test may install a package or change a setting of the machine.
    for program in ["apt-get", "sudo", "sysctl"] {
        if !world.path("bin").join(program).exists() {
            world.install(program, "");
        }
    }
    let workflow = parse_yaml(workflow);
    let mut contexts: Contexts = contexts.iter().map(|&(k, v)| (k.into(), v.into())).collect();
    contexts.insert("runner.temp".into(), world.root.display().to_string());
    let env = expand_each(&workflow["env"], &contexts);
    contexts.extend(env.iter().map(|(name, value)| (format!("env.{name}"), value.clone())));

    let script = script(&workflow["jobs"][name]["steps"], &env, &contexts);
    fs::write(world.path("job.sh"), format!(": >$GITHUB_PATH\n{script}")).unwrap();
    (world.binary("bash", "-e ../job.sh").env("RUNNER_TEMP", &world.root))
        .env("GITHUB_PATH", world.path("path"))
        .env("GITHUB_OUTPUT", world.path("output"))
        .env("GITHUB_STEP_SUMMARY", world.path("summary"))
}

/// Returns a script that runs each step in a shell of its own.
fn script(steps: &Yaml, outer_env: &Contexts, contexts: &Contexts) -> String {
    let of_step = |step: &Yaml| {
        if step["uses"].as_str().is_some_and(|action| action.starts_with("actions/")) {
            return String::new();
        }
        assert!(step["if"].is_badvalue(), "conditions on steps are not supported");
        let mut env = outer_env.clone();
        match step["uses"].as_str() {
            Some(action) => {
                assert!(action.ends_with("/landgate@COMMIT"), "{action}");
                env.extend(expand_each(&step["env"], contexts));
                action_script(expand_each(&step["with"], contexts), &env)
            }
            None => {
                env.extend(expand_each(&step["env"], contexts));
                let run = step["run"].as_str().unwrap();
                assert!(!run.contains("${{"), "an expression would be read as code in: {run}");
                let env = Vec::from_iter(env.iter().map(|(name, value)| format!("{name}={value}")));
                let words =
                    env.iter().map(String::as_str).chain(["bash", "-eo", "pipefail", "-c", run]);
                let command = shlex::try_join(words).unwrap();
                format!("env {command}\nPATH=$(tr '\\n' : <$GITHUB_PATH)$PATH\n")
            }
        }
    };
    steps.as_vec().unwrap().iter().map(of_step).collect()
}

fn action_script(mut with: Contexts, env: &Contexts) -> String {
    let action = parse_yaml(include_str!("../../action.yml"));
    let inputs = action["inputs"].as_hash().unwrap().iter().map(|(name, input)| {
        let (name, default) = (name.as_str().unwrap(), input["default"].as_str());
        let value = with.remove(name).unwrap_or_else(|| default.unwrap_or_default().into());
        (format!("inputs.{name}"), value)
    });
    let inputs = inputs.collect();
    assert!(with.is_empty(), "the action has no such input: {with:?}");
    script(&action["runs"]["steps"], env, &inputs)
}

/// Replaces the expressions in each value of a table. A secret or a variable that is not set is empty,
/// and so is the output of a step.
fn expand_each(table: &Yaml, contexts: &Contexts) -> Contexts {
    let expression = regex::Regex::new(r"\$\{\{ (?:steps\.\S+ \|\| )?(.*?) \}\}").unwrap();
    let value_of = |found: &regex::Captures| match (&found[1], contexts.get(&found[1])) {
        (_, Some(value)) => value.clone(),
        (name, None) if name.starts_with("secrets.") || name.starts_with("vars.") => String::new(),
        (name, None) => panic!("the test gives no value for {name}"),
    };
    let entries = table.as_hash().into_iter().flatten().map(|(name, value)| {
        let text = match value {
            Yaml::Boolean(value) => value.to_string(),
            value => expression.replace_all(value.as_str().unwrap(), value_of).into_owned(),
        };
        (name.as_str().unwrap().to_owned(), text)
    });
    entries.collect()
}
