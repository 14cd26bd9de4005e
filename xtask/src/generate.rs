//! The man pages and JSON Schemas under `docs/`, made from the code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap_mangen::Man;

/// All that is in these is generated.
const FOLDERS: [&str; 2] = ["man", "schema"];

#[derive(clap::Args)]
pub struct Args {
    /// Write nothing, and fail if any file is out of date
    #[arg(long)]
    check: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("docs");
    let wanted = files(&docs)?;
    let found = FOLDERS.iter().flat_map(|folder| fs::read_dir(docs.join(folder))).flatten();
    let mut stale: BTreeSet<PathBuf> = found.flatten().map(|entry| entry.path()).collect();
    stale.extend(wanted.keys().cloned());
    stale.retain(|path| fs::read(path).ok().as_ref() != wanted.get(path));
    ensure!(!args.check || stale.is_empty(), "run `cargo xtask generate` to update {stale:#?}");

    for folder in FOLDERS {
        fs::create_dir_all(docs.join(folder))?;
    }
    for path in stale {
        match wanted.get(&path) {
            Some(content) => fs::write(path, content)?,
            None => fs::remove_file(path)?,
        }
    }
    Ok(())
}

/// Returns each man page by its path in `folder`.
pub fn man_pages(folder: &Path) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut files = BTreeMap::new();
    let mut all = landgate::command_line().disable_help_subcommand(true);
    all.build();
    for command in all.get_subcommands().chain([&all]) {
        let man = Man::new(command.clone());
        let mut page = Vec::new();
        man.render(&mut page)?;
        files.insert(folder.join(man.get_filename()), page);
    }
    Ok(files)
}

fn files(docs: &Path) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut files = man_pages(&docs.join("man"))?;
    for (name, schema) in landgate::schemas() {
        let json = serde_json::to_string_pretty(&schema)? + "\n";
        files.insert(docs.join(format!("schema/{name}.json")), json.into());
    }
    Ok(files)
}
