//! Gives a sandbox a network of its own, which leads to other hosts but not to this one's loopback or abstract
//! sockets. `unshare` makes the namespace, and slirp4netns carries its traffic.

use std::fs;
use std::io::{self, PipeWriter, Read};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use command_fds::{CommandFdExt, FdMapping};

use super::capture::spawn;
use super::signals;

/// What `/etc/resolv.conf` must say there. slirp4netns passes the questions on to the host's resolver.
pub const RESOLV_CONF: &str = "nameserver 10.0.2.3\n";

const START_LIMIT: Duration = Duration::from_secs(30);

/// The programs that it takes.
#[derive(Clone)]
pub struct SlirpPrograms {
    pub unshare: PathBuf,
    pub slirp4netns: PathBuf,
}

/// A running slirp4netns.
pub(super) struct Slirp {
    child: Child,
    /// It ends when this is closed, as it is if landgate is killed.
    _lifeline: PipeWriter,
}

impl SlirpPrograms {
    /// The command that runs `program` in a new network namespace.
    pub(super) fn in_new_namespace(&self, program: &Path) -> Command {
        let mut command = Command::new(&self.unshare);
        command.args(["--user", "--map-current-user", "--net", "--"]).arg(program);
        command
    }

    /// Connects the namespace of `owner`, which is such a command. It returns `None` if that has failed.
    pub(super) fn connect(&self, owner: &mut Child) -> io::Result<Option<Slirp>> {
        let start = Instant::now();
        let ours = fs::read_link("/proc/self/ns/net")?;
        let theirs = format!("/proc/{}/ns/net", owner.id());
        while !fs::read_link(&theirs).is_ok_and(|namespace| namespace != ours) {
            if owner.try_wait()?.is_some() {
                return Ok(None);
            } else if start.elapsed() > START_LIMIT {
                return Err(io::Error::other("`unshare` has made no network namespace"));
            }
            std::thread::sleep(signals::TICK / 20);
        }

        let (their_ready, mut ready) = UnixStream::pair()?;
        let (their_lifeline, lifeline) = io::pipe()?;
        let mut command = Command::new(&self.slirp4netns);
        command.env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command.args(["--configure", "--mtu=65520", "--disable-host-loopback", "--enable-seccomp"]);
        command.args(["--ready-fd=3", "--exit-fd=4", &owner.id().to_string(), "tap0"]);
        let given = vec![
            FdMapping { parent_fd: their_ready.into(), child_fd: 3 },
            FdMapping { parent_fd: their_lifeline.into(), child_fd: 4 },
        ];
        command.fd_mappings(given).map_err(io::Error::other)?;
        let slirp = Slirp { child: spawn(&mut command)?, _lifeline: lifeline };
        // The command keeps the other end open, and the read would not end if slirp4netns failed.
        drop(command);
        ready.set_read_timeout(Some(START_LIMIT))?;
        ready.read_exact(&mut [0]).map_err(|_| {
            io::Error::other(
                "slirp4netns has given it no network; it must be able to open /dev/net/tun",
            )
        })?;
        Ok(Some(slirp))
    }
}

impl Drop for Slirp {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
