//! Builds what a release ships for this platform, an archive and a wheel, and tries both as a user would.

use std::env::{self, consts};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::{build, generate};

const MAX_ARCHIVE_BYTES: usize = 8_000_000;

/// Each shell looks for completions at this path under `share`.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/landgate"),
    ("fish", "fish/vendor_completions.d/landgate.fish"),
    ("zsh", "zsh/site-functions/_landgate"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Package an unoptimised build, to test the packaging quickly
    #[arg(long)]
    debug: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no parent")?;
    let xtask = env::current_exe()?;
    let target = xtask.ancestors().nth(2).context("xtask is outside a target folder")?;
    let dist = target.join("dist");
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    let binary = build_wheel(source, target, &dist, args.debug)?;

    let name = format!("landgate-{}-{}-{}", env!("CARGO_PKG_VERSION"), consts::ARCH, consts::OS);
    let archive = archive(Path::new(&name), &binary)?;
    ensure!(
        args.debug || archive.len() <= MAX_ARCHIVE_BYTES,
        "the archive has {} bytes, which is over the limit of {MAX_ARCHIVE_BYTES}",
        archive.len()
    );
    let checksum = format!("{:x}  {name}.tar.gz\n", Sha256::digest(&archive));
    fs::write(dist.join(format!("{name}.tar.gz.sha256")), checksum)?;
    fs::write(dist.join(format!("{name}.tar.gz")), archive)?;

    let folder = tempfile::Builder::new().prefix("landgate-dist-").tempdir()?;
    let mut trial = Command::new("bash");
    trial.arg(source.join("xtask/src/dist/try.sh")).arg(&dist).current_dir(&folder);
    ensure!(trial.status()?.success(), "what was built in {} does not work", dist.display());
    for file in fs::read_dir(&dist)? {
        let file = file?;
        println!("{:>9} bytes  {}", file.metadata()?.len(), file.path().display());
    }
    Ok(())
}

/// Has maturin build the binary and write its wheel to `dist`. Returns the binary's path.
fn build_wheel(source: &Path, target: &Path, dist: &Path, is_debug: bool) -> Result<PathBuf> {
    let (profile, folder) = if is_debug { ("dev", "debug") } else { ("release", "release") };
    let mut maturin = build::tool("maturin");
    maturin.current_dir(source).args(["build", "--locked", "--profile", profile]);
    maturin.arg("--target-dir").arg(target).arg("--out").arg(dist);
    maturin.args(["--compatibility", "pypi", "--auditwheel", "check"]);
    if cfg!(target_os = "linux") {
        // These reach only the last link, so build scripts and macros are not linked statically.
        maturin.args(["--", "-Ctarget-feature=+crt-static", "-Clink-arg=packaging/static-glibc.c"]);
    }
    let status = maturin.status().context("cannot start maturin: run `pip install maturin`")?;
    ensure!(status.success(), "the build failed");
    Ok(target.join(folder).join("landgate"))
}

/// Lays the files out under `top` as under a prefix such as `~/.local`.
fn archive(top: &Path, binary: &Path) -> Result<Vec<u8>> {
    let mut shared = generate::man_pages(Path::new("man/man1"))?;
    for (shell, path) in COMPLETIONS {
        let script = Command::new(binary).args(["completions", shell]).output()?;
        ensure!(script.status.success(), "landgate gave no completions for {shell}");
        shared.insert(path.into(), script.stdout);
    }

    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    let program = fs::read(binary)?;
    let executable = &mut header(EntryType::Regular, 0o755, &program);
    tar.append_data(executable, top.join("bin/landgate"), &*program)?;
    for gate in landgate::GATES {
        let link = &mut header(EntryType::Symlink, 0o777, &[]);
        tar.append_link(link, top.join(format!("bin/landgate-{gate}")), "landgate")?;
    }
    for (path, content) in shared {
        let file = &mut header(EntryType::Regular, 0o644, &content);
        tar.append_data(file, top.join("share").join(path), &*content)?;
    }
    Ok(tar.into_inner()?.finish()?)
}

/// The owner and the date are fixed, so that the same binary gives the same archive.
fn header(kind: EntryType, mode: u32, content: &[u8]) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(content.len() as u64);
    header.set_uid(0);
    header.set_gid(0);
    // GNU tar warns of a date of zero.
    header.set_mtime(1_000_000_000);
    header
}
