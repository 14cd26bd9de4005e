//! The `.gitattributes` files of a tree.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::scratch::Scratch;
use crate::Result;
use crate::error::InState;
use crate::model::digest::key;
use crate::model::ids::{ObjectId, TreeId};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Attributes(Vec<(BString, ObjectId)>);

impl Scratch {
    pub(super) fn attributes(&self, tree: TreeId) -> Result<Attributes> {
        let files = self.landmarks(tree)?.into_iter().filter(|(_, entry)| entry.is_regular());
        Ok(Attributes(files.map(|(path, entry)| (path, entry.id)).collect()))
    }
}

impl Attributes {
    pub fn digest(&self) -> String {
        key().with_all(self.0.iter().flat_map(|(path, id)| [path.as_slice(), id.as_ref()])).finish()
    }

    pub fn mention(&self, scratch: &Scratch, word: &str) -> Result<bool> {
        for (_, id) in &self.0 {
            if scratch.blob(*id)?.contains_str(word) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Makes `folder` a work tree that holds these files and no others.
    pub fn write_to(&self, scratch: &Scratch, folder: &Path) -> Result<()> {
        for (path, id) in &self.0 {
            let file = folder.join(OsStr::from_bytes(path));
            fs::create_dir_all(file.parent().unwrap_or(folder)).in_state(&file)?;
            fs::write(&file, scratch.blob(*id)?).in_state(&file)?;
        }
        Ok(())
    }
}
