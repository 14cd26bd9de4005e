//! How the files of a diff read.

use landgate_common::git::diff::FileStat;

use super::words;

pub fn line(file: &FileStat) -> String {
    let from = file.from.as_ref().map(|from| format!("{from} => ")).unwrap_or_default();
    let counts = file
        .added
        .zip(file.removed)
        .map_or("binary".to_owned(), |(added, removed)| format!("+{added} -{removed}"));
    format!("{} {from}{}  {counts}", file.status, file.path)
}

pub fn size(files: &[FileStat]) -> String {
    if files.is_empty() {
        return "nothing".to_owned();
    }
    let added: u64 = files.iter().filter_map(|file| file.added).sum();
    let removed: u64 = files.iter().filter_map(|file| file.removed).sum();
    format!("{}, +{added} -{removed}", words::count(files.len(), "file", "files"))
}
