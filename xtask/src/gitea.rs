//! Starts a throw-away Gitea on loopback, and runs the tests that need one.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, iter, thread};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// Gitea refuses to run as root.
const NOBODY: u32 = 65534;
const ADMIN: &str = "root-admin";
const TICK: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// Run the recipes under act and gitlab-ci-local instead, on a network that has only loopback
    #[arg(long)]
    runners: bool,

    /// Arguments for `cargo test`, in place of `--workspace`
    #[arg(last = true)]
    cargo_args: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    // A signal must not skip the guards that stop the server.
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
    }

    let home = tempfile::Builder::new().prefix("landgate-gitea-").tempdir()?;
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let url = format!("http://127.0.0.1:{port}");
    let password: String = iter::repeat_with(fastrand::alphanumeric).take(24).collect();
    install(home.path(), port, &password)?;
    let _server = serve(home.path(), &url, &interrupted)?;

    let mut tests = crate::build::tool(env!("CARGO"));
    tests.arg("test").args(&args.cargo_args);
    if args.cargo_args.is_empty() {
        tests.arg("--workspace");
    }
    if !args.cargo_args.iter().any(|arg| arg == "--") {
        tests.arg("--");
    }
    let chosen: &[&str] =
        if args.runners { &["runners::"] } else { &["gitea", "--skip", "runners::"] };
    tests.arg("--ignored").args(chosen).env("LANDGATE_TEST_GITEA_URL", &url);
    tests.env("LANDGATE_TEST_GITEA_ADMIN", format!("{ADMIN}:{password}"));
    let status = Group::start(&mut tests)?.wait(&interrupted)?;
    ensure!(status.success(), "the tests against Gitea failed");
    Ok(())
}

fn install(home: &Path, port: u16, password: &str) -> Result<()> {
    let config = home.join("app.ini");
    let template = include_str!("gitea.ini").replace("{port}", &port.to_string());
    fs::write(&config, template.replace("{home}", &home.to_string_lossy()))?;
    if geteuid().is_root() {
        chown(home, Some(NOBODY), Some(NOBODY))?;
        chown(&config, Some(NOBODY), Some(NOBODY))?;
    }
    let create_admin = format!(
        "admin user create --admin --username {ADMIN} --password {password} \
         --email admin@example.com --must-change-password=false"
    );
    for step in ["migrate", &create_admin] {
        let output = gitea(home).args(step.split(' ')).output().context(
            "cannot run `gitea`: put it on PATH, in a folder that the user `nobody` can read",
        )?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(output.status.success(), "setting Gitea up failed:\n{said}");
    }
    Ok(())
}

fn serve(home: &Path, url: &str, interrupted: &AtomicBool) -> Result<Group> {
    let log_path = home.join("web.log");
    let log = File::create(&log_path)?;
    let mut server = Group::start(gitea(home).arg("web").stdout(log.try_clone()?).stderr(log))?;
    let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(TICK * 20));
    let agent = ureq::Agent::from(config.build());
    let start = Instant::now();
    while agent.get(format!("{url}/api/healthz")).call().is_err() {
        ensure!(!interrupted.load(Ordering::SeqCst), "interrupted");
        if server.0.try_wait()?.is_some() || start.elapsed() > Duration::from_secs(60) {
            bail!("Gitea did not come up:\n{}", fs::read_to_string(log_path)?);
        }
        thread::sleep(TICK);
    }
    Ok(server)
}

fn gitea(home: &Path) -> Command {
    let mut command = Command::new("gitea");
    command.arg("--config").arg(home.join("app.ini")).current_dir(home);
    command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("HOME", home).env("GITEA_WORK_DIR", home).env("USER", "gitea");
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// A process and all that it starts, killed on drop.
struct Group(Child);

impl Group {
    fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(command.stdin(Stdio::null()).process_group(0).spawn()?))
    }

    fn wait(mut self, interrupted: &AtomicBool) -> Result<ExitStatus> {
        loop {
            ensure!(!interrupted.load(Ordering::SeqCst), "interrupted");
            match self.0.try_wait()? {
                Some(status) => return Ok(status),
                None => thread::sleep(TICK),
            }
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGKILL);
        let _ = self.0.wait();
    }
}
