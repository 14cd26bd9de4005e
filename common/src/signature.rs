//! Makes and verifies the SSH signatures of shared passes, with `ssh-keygen`.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::error::InState;
use crate::model::{PASS_FORMAT, Signer};
use crate::process::{capture, signals};
use crate::{Error, Result};

pub fn sign(key: &Path, statement: &str) -> Result<Vec<u8>> {
    // The path is not quoted, since somebody may have given the key itself.
    if !key.is_file() {
        let remedy = "give --sign-with or LANDGATE_SIGNING_KEY the path of an SSH private key";
        return Err(Error::usage("the signing key is not a file", remedy));
    }
    let mut command = ssh_keygen("sign");
    // A key's passphrase must not be asked for in the middle of a run.
    command.env("SSH_ASKPASS_REQUIRE", "force").env("SSH_ASKPASS", "false").arg("-f").arg(key);
    let Output { status, stdout, stderr } = run(command, statement)?;
    let armoured = String::from_utf8_lossy(&stdout);
    let encoded: String = armoured.lines().filter(|line| !line.starts_with("-----")).collect();
    let signature = if status.success() { STANDARD.decode(encoded).ok() } else { None };
    signature.ok_or_else(|| {
        let stderr = String::from_utf8_lossy(&stderr);
        Error::usage(
            format!("the signing key cannot sign: {}", stderr.lines().last().unwrap_or_default()),
            "use a key with mode 600 and no passphrase, or the `.pub` file of one that ssh-agent holds",
        )
    })
}

/// `temporary` is a folder to work in.
pub fn verify(
    signer: &Signer,
    statement: &str,
    signature: &[u8],
    temporary: &Path,
) -> Result<bool> {
    let folder = tempfile::tempdir_in(temporary).in_state(temporary)?;
    let [allowed, armoured] = ["allowed", "signature"].map(|name| folder.path().join(name));
    let encoded = STANDARD.encode(signature);
    let text = format!("-----BEGIN SSH SIGNATURE-----\n{encoded}\n-----END SSH SIGNATURE-----\n");
    fs::write(&armoured, text).in_state(&armoured)?;
    fs::write(&allowed, format!("signer {}\n", signer.public_key())).in_state(&allowed)?;
    let mut command = ssh_keygen("verify");
    command.args(["-I", "signer", "-f"]).arg(allowed).arg("-s").arg(armoured);
    Ok(run(command, statement)?.status.success())
}

fn ssh_keygen(action: &str) -> Command {
    let mut command = Command::new("ssh-keygen");
    command.args(["-Y", action, "-n", PASS_FORMAT]);
    command
}

fn run(mut command: Command, input: &str) -> Result<Output> {
    let output = capture(&mut command, input.into());
    signals::check()?;
    output.map_err(|cause| {
        Error::usage(format!("cannot run ssh-keygen: {cause}"), "install OpenSSH 8.4 or newer")
    })
}
