//! Follows a tree's symbolic links, to find the files that a path pattern names by way of them.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BStr, BString, ByteSlice};

use super::path_set::PathSet;
use super::tree::join;

/// Linux gives up on a path after following this many links.
const MAX_LINKS_IN_A_PATH: usize = 40;

/// Maps the path of each symbolic link in a tree to its target, as written.
#[derive(Default)]
pub struct Links(pub BTreeMap<BString, BString>);

/// A [`PathSet`] together with all that it reaches through the links of one tree.
pub struct LinkedPaths<'a> {
    named: &'a PathSet,
    /// The links that were followed.
    links: BTreeSet<BString>,
    /// Each real path that a link leads to, with the name that it has through that link. Where the
    /// name is `None`, everything below the real path counts.
    targets: Vec<(BString, Option<BString>)>,
}

impl Links {
    pub fn follow<'a>(&self, named: &'a PathSet) -> LinkedPaths<'a> {
        let mut found = LinkedPaths { named, links: BTreeSet::new(), targets: Vec::new() };
        let mut pending = vec![(BString::default(), Some(BString::default()))];
        let mut visits: BTreeMap<&BString, usize> = BTreeMap::new();
        while let Some((folder, folder_name)) = pending.pop() {
            let from_folder = self.0.range(folder.clone()..).map(|(link, _)| link);
            for link in from_folder.take_while(|link| link.starts_with(&folder)) {
                let Some(rest) = below(&folder, link) else { continue };
                let name = folder_name.as_ref().map(|name| join(name, rest));
                let is_reached = |name: &BString| named.may_match_below(name.as_ref());
                let visits = visits.entry(link).or_default();
                if *visits == 2 || !name.as_ref().is_none_or(is_reached) {
                    continue;
                }
                // A link can have endless names, so from its second on its whole target counts.
                let name = if *visits == 0 { name } else { None };
                *visits += 1;
                if let Some(real) = self.resolve(link.as_ref(), &mut found.links) {
                    found.targets.push((real.clone(), name.clone()));
                    pending.push((real, name));
                }
            }
        }
        found
    }

    /// Whether some link leads to `path`, or to a folder that holds it.
    pub fn lead_to(&self, path: &BStr) -> bool {
        let resolve = |link: &BString| self.resolve(link.as_ref(), &mut BTreeSet::new());
        self.0.keys().filter_map(resolve).any(|real| below(&real, path).is_some())
    }

    /// Finds where `path` really is, and adds the links on the way to `followed`. It returns `None`
    /// for a path that leaves the tree or loops.
    fn resolve(&self, path: &BStr, followed: &mut BTreeSet<BString>) -> Option<BString> {
        let mut real: Vec<&[u8]> = Vec::new();
        let mut pending: Vec<&[u8]> = path.rsplit_str("/").collect();
        let mut links_left = MAX_LINKS_IN_A_PATH;
        while let Some(part) = pending.pop() {
            match part {
                b"" | b"." => continue,
                b".." => _ = real.pop()?,
                name => real.push(name),
            }
            if let Some((link, target)) = self.0.get_key_value(bstr::join("/", &real).as_bstr()) {
                followed.insert(link.clone());
                if target.starts_with(b"/") {
                    return None;
                }
                links_left = links_left.checked_sub(1)?;
                real.pop();
                pending.extend(target.rsplit_str("/"));
            }
        }
        Some(bstr::join("/", real).into())
    }
}

impl LinkedPaths<'_> {
    /// Whether `path` is named, is reached through a link, or is a link or submodule on the way.
    pub fn contains(&self, path: &BStr) -> bool {
        let is_named = |name: &BStr| self.named.contains(name) || self.named.reaches_into(name);
        let is_reached = |(real, name): &(BString, Option<BString>)| match below(real, path) {
            Some(rest) => name.as_ref().is_none_or(|name| is_named(join(name, rest).as_ref())),
            None => below(path, real).is_some(),
        };
        is_named(path) || self.links.contains(path) || self.targets.iter().any(is_reached)
    }

    /// Whether all that is inside `directory` is named, whatever that is.
    pub fn contains_all_below(&self, directory: &BStr) -> bool {
        self.named.contains_all_below(directory)
    }

    /// Whether something inside `directory` could be named, be reached, or be on the way.
    pub fn may_contain_below(&self, directory: &BStr) -> bool {
        let overlaps =
            |path: &BString| below(directory, path).is_some() || below(path, directory).is_some();
        self.named.may_match_below(directory)
            || self.links.iter().any(overlaps)
            || self.targets.iter().any(|(real, _)| overlaps(real))
    }

    /// The other names that `path` has through the links that were followed.
    pub fn aliases(&self, path: &BStr) -> impl Iterator<Item = BString> {
        let targets = self.targets.iter();
        targets.filter_map(move |(real, name)| Some(join(name.as_ref()?, below(real, path)?)))
    }
}

/// The rest of `path`, if it is `folder` or lies in it. The empty folder is the tree's root.
fn below<'p>(folder: &[u8], path: &'p [u8]) -> Option<&'p [u8]> {
    let rest = path.strip_prefix(folder)?;
    if folder.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix(b"/") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_reaches_what_it_would_in_a_checkout() {
        let files = ["conf", "hop", "real/app.ini", "real/other", "real/lib", "lib/a.sh", "README"];
        for (pattern, links, reached) in [
            ("conf/app.ini", "conf=real", "conf real/app.ini"),
            ("conf", "conf=hop/app.ini hop=./real/", "conf hop real/app.ini"),
            ("conf/*.sh", "conf=real real/lib=../lib", "conf real/lib lib/a.sh"),
            ("conf/conf/README", "conf=.", &files.join(" ")),
            ("conf/app.ini", "conf=hop hop=conf", "conf hop"),
            ("conf/app.ini", "conf=/real", "conf"),
            ("conf/app.ini", "conf=../real", "conf"),
            ("README", "conf=real", "README"),
        ] {
            let links = links.split(' ').filter_map(|link| link.split_once('='));
            let links = Links(links.map(|(link, target)| (link.into(), target.into())).collect());
            let named = PathSet::built_in([pattern]);
            let linked = links.follow(&named);
            let found: Vec<_> =
                files.into_iter().filter(|&it| linked.contains(it.into())).collect();
            assert_eq!(found.join(" "), reached, "{pattern}");
        }
    }
}
