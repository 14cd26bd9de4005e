//! Works out `paths` for the projects in subfolders. A check cannot read what `paths` leaves out, so
//! that is only the docs and the other projects, and only if this one shows no sign of reading them.

use std::collections::BTreeSet;

use super::draft::Draft;
use super::project::{Project, is_among, is_within, join, matches, split};

/// Each file is searched for each part's name, so with more parts the whole tree counts instead.
const MAX_PARTS: usize = 300;
/// A larger file is data, and is not searched for names.
const MAX_BYTES: u64 = 4 << 20;
/// Code with one of these can reach the root, from where a bare name is enough to read a folder.
const CLIMBS: &[&str] = &[
    "\"..\"",
    "'..'",
    "\"../\"",
    "'../'",
    "/..\"",
    "/..'",
    "/..)",
    "/..\n",
    "/.. ",
    " ..\n",
    "=..",
    "-I..",
    "cd ..",
    "(..)",
    ".parent",
    "dirname(",
    "show-toplevel",
];

pub fn assign(repository: &Project<'_>, drafts: &mut [Draft]) {
    let all: BTreeSet<String> = drafts.iter().map(|draft| draft.folder.clone()).collect();
    let tested: Vec<String> =
        drafts.iter().filter(|it| it.tests().is_some()).map(|it| it.folder.clone()).collect();
    let inner = || all.iter().map(String::as_str).filter(|folder| !folder.is_empty());
    let is_outermost = |folder: &&str| !inner().any(|it| it != *folder && is_within(folder, it));
    let projects: Vec<&str> = inner().filter(is_outermost).collect();
    // A project at the root may pass anything on to those inside it.
    if projects.len() < 2 || tested.iter().any(String::is_empty) {
        return;
    }
    let parts: BTreeSet<&str> = repository.files().map(|file| part_of(file, &projects)).collect();
    if parts.len() > MAX_PARTS {
        return;
    }
    let parts: Vec<Subproject<'_>> =
        parts.iter().map(|it| Subproject::new(repository, it, &parts)).collect();
    for draft in drafts.iter_mut().filter(|draft| projects.contains(&draft.folder.as_str())) {
        draft.paths = paths(draft, &parts, &projects);
    }
}

/// Returns the project that `file` is in, or else the largest folder around it that holds none.
fn part_of<'f>(file: &'f str, projects: &[&str]) -> &'f str {
    let mut folders = file.match_indices('/').map(|(end, _)| &file[..end]);
    let is_whole = |folder: &&str| {
        projects.contains(folder) || !projects.iter().any(|project| is_within(project, folder))
    };
    folders.find(is_whole).unwrap_or(file)
}

/// A project, or a file or folder outside all projects, with the other parts that its text names.
struct Subproject<'a> {
    path: &'a str,
    names: BTreeSet<&'a str>,
}

impl<'a> Subproject<'a> {
    fn new(repository: &Project<'_>, path: &'a str, parts: &BTreeSet<&'a str>) -> Self {
        let mut as_path = BTreeSet::new();
        let mut as_word = BTreeSet::new();
        let mut climbs = false;
        let files = repository.below(path).map(|file| join(path, file));
        for file in files.chain(repository.has(path).then(|| path.to_owned())) {
            let Ok(metadata) = repository.on_disk(&file).symlink_metadata() else {
                // The file is not checked out, so it could name anything.
                return Self { path, names: parts.clone() };
            };
            if metadata.len() > MAX_BYTES || split(&file).1.ends_with(".md") {
                continue;
            }
            let text = match repository.on_disk(&file).read_link() {
                Ok(target) => target.to_string_lossy().into_owned(),
                Err(_) => repository.source(&file),
            };
            climbs |= file == path || CLIMBS.iter().any(|sign| text.contains(sign));
            for &part in parts {
                for before in text_before(&text, split(part).1) {
                    as_word.insert(part);
                    let before = before.trim_end_matches('/');
                    let before = before.strip_suffix(split(part).0).unwrap_or(before);
                    if before.trim_end_matches(['/', '\\']).ends_with("..") {
                        as_path.insert(part);
                    }
                }
            }
            // A wildcard after `..` can stand for any part.
            if text.contains("../*") {
                as_path.extend(parts);
            }
        }
        Self { path, names: if climbs { &as_word | &as_path } else { as_path } }
    }
}

/// For each place where `word` stands as a whole word, returns all the text before it.
fn text_before<'t>(text: &'t str, word: &'t str) -> impl Iterator<Item = &'t str> {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    (text.match_indices(word).map(|(at, _)| (&text[..at], &text[at + word.len()..])))
        .filter(move |(before, after)| {
            !before.ends_with(is_letter) && !after.starts_with(is_letter)
        })
        .map(|(before, _)| before)
}

fn paths(draft: &Draft, parts: &[Subproject<'_>], projects: &[&str]) -> Vec<String> {
    let is_inherited = |path: &str| draft.inherits.iter().any(|it| matches(it, split(path).1));
    let is_start = |path: &&str| *path == draft.folder || is_inherited(path);
    let mut read: BTreeSet<&str> = parts.iter().map(|part| part.path).filter(is_start).collect();
    while let Some(more) = (parts.iter().filter(|part| read.contains(part.path)))
        .find(|part| !part.names.is_subset(&read))
    {
        read.extend(&more.names);
    }

    let mut paths = vec!["*".to_owned()];
    for part in parts {
        let is_sibling = projects.contains(&part.path) || is_among(part.path, "doc docs");
        // No pattern can spell a name with one of these.
        let is_spelled = !part.path.contains(['\\', char::REPLACEMENT_CHARACTER]);
        if is_sibling && is_spelled && !read.contains(part.path) {
            paths.push(format!("!{}", globset::escape(part.path)));
        }
    }
    if paths.len() == 1 { Vec::new() } else { paths }
}
