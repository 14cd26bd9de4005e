//! `refs`: counts the refs that other tools have left in the user's repository, and removes some.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::engine::{Invocation, Workspace};
use crate::events::{Note, Stage};
use crate::git::UserObjects;
use crate::model::leaks::{Family, PinnedSize, Prefix, Ref};
use crate::model::{Conclude, Conclusion, ObjectId};
use crate::store::State;
use crate::{Error, Result, files};

const LIST_THEM: &str = "`landgate refs` lists the families that can be pruned, such as refs/pr/";

/// The leaked refs as they were found, and what came of removing some.
pub struct RefsResult {
    /// The families, the largest first.
    pub families: Vec<Family>,
    /// What all of them keep alive. That is more than their sum where they share objects.
    pub pinned: PinnedSize,
    /// This is `None` unless a prune was asked for.
    pub pruned: Option<Result<Pruned>>,
}

/// The refs that were removed, and all that it takes to restore them.
pub struct Pruned {
    pub prefix: Prefix,
    pub refs: usize,
    pub git_dir: PathBuf,
    pub bundle: PathBuf,
    /// In a shallow clone, a file of lines that its `shallow` file needs before the bundle is fetched.
    pub shallow: Option<PathBuf>,
    /// Each symbolic ref with its target, since a bundle cannot hold those.
    pub symbolic: Vec<(String, String)>,
}

/// With `prune`, the leaked refs under that prefix are saved in `bundle` and then removed.
pub fn refs(
    invocation: &Invocation<'_>,
    prune: Option<&str>,
    bundle: Option<&Path>,
) -> Result<RefsResult> {
    let prefix = prune.map(parse_prefix).transpose()?;
    invocation.attempt(true, |workspace| {
        workspace.observer.stage(Stage::WeighingRefs, 0);
        let (leaked, kept) = workspace.user.leaked_and_kept()?;
        let objects = UserObjects::open(&workspace.user, &workspace.run.folder)?;
        let mut tips: BTreeMap<&[u8], Vec<ObjectId>> = BTreeMap::new();
        for leak in &leaked {
            tips.entry(leak.family()).or_default().push(leak.id);
        }
        let (prefixes, groups): (Vec<_>, Vec<_>) = tips.into_iter().unzip();
        let (sizes, pinned) = if groups.is_empty() {
            Default::default()
        } else {
            objects.pinned_sizes(&groups, kept)?
        };

        let mut families: Vec<Family> = (prefixes.iter().zip(&groups).zip(sizes))
            .map(|((prefix, tips), weight)| Family {
                prefix: prefix.as_bstr().to_string(),
                refs: tips.len(),
                weight,
            })
            .collect();
        families.sort_by_key(|family| std::cmp::Reverse(family.weight.bytes));
        let pruned =
            prefix.as_ref().map(|prefix| remove(workspace, &objects, &leaked, prefix, bundle));
        Ok(RefsResult { families, pinned, pruned })
    })
}

fn parse_prefix(text: &str) -> Result<Prefix> {
    let refusal = |cause| Error::usage(cause, LIST_THEM);
    let prefix: Prefix = text.parse().map_err(refusal)?;
    match prefix.owner() {
        Some(owner) => Err(refusal(format!("{prefix} is protected: {owner} keeps data there"))),
        None => Ok(prefix),
    }
}

/// Saves the leaked refs under `prefix`, and then removes them at the values that were seen.
fn remove(
    workspace: &Workspace<'_>,
    objects: &UserObjects<'_>,
    leaked: &[Ref],
    prefix: &Prefix,
    bundle: Option<&Path>,
) -> Result<Pruned> {
    let Workspace { user, observer, .. } = workspace;
    let chosen: Vec<&Ref> = leaked.iter().filter(|leak| prefix.covers(&leak.name)).collect();
    if chosen.is_empty() {
        let cause = format!(
            "no ref under {prefix} is leaked; any that a refspec or a HEAD names is protected"
        );
        return Err(Error::usage(cause, LIST_THEM));
    }
    // Tools like `git stash` keep their data in a reflog, and a bundle cannot hold one.
    if let Some(commit) = user.held_by_reflogs_of(&chosen)?.map(|commit| commit.short()) {
        return Err(Error::usage(
            format!(
                "a reflog under {prefix} holds {commit}, which no ref does, so it would be lost"
            ),
            "put a branch on it, or let it go with `git reflog expire --expire=now REF`",
        ));
    }
    let bundle = bundle_path(workspace, bundle)?;
    let direct: Vec<&Ref> = chosen.iter().copied().filter(|leak| leak.target.is_none()).collect();
    observer.stage(Stage::SavingBundle, 0);
    let shallow = objects.bundle(&direct, &bundle)?;

    observer.stage(Stage::RemovingRefs, 0);
    let refused = |stderr| {
        let message = format!("git refused to remove the refs: {stderr}");
        Error::repository(message, "stop whatever is writing them, and prune again")
    };
    // A signal may come just after git has removed them, so any failure names the bundle.
    user.delete_refs(&chosen, refused).inspect_err(|_| observer.note(Note::RefsSaved(&bundle)))?;
    let symbolic = |leak: &&Ref| Some((leak.name.to_string(), leak.target.as_ref()?.to_string()));
    let symbolic = chosen.iter().filter_map(symbolic).collect();
    let prefix = prefix.clone();
    let git_dir = user.common_dir.clone();
    Ok(Pruned { prefix, refs: chosen.len(), git_dir, bundle, shallow, symbolic })
}

fn bundle_path(workspace: &Workspace<'_>, chosen: Option<&Path>) -> Result<PathBuf> {
    let refusal = |cause: String| {
        let message = format!("there is no safe place for the bundle: {cause}");
        Error::usage(message, "give --bundle a new file outside the state folder")
    };
    let by_default = || {
        let folder =
            dirs::data_dir()?.join("landgate/bundles").join(workspace.state.root.file_name()?);
        Some(folder.join(format!("{}.bundle", workspace.run.token)))
    };
    let path = (chosen.map(Path::to_owned).or_else(by_default))
        .ok_or_else(|| refusal("there is no home folder".into()))?;
    let path = files::real_path(&path).map_err(|cause| refusal(cause.to_string()))?;
    if path.starts_with(State::home()?) {
        return Err(refusal(format!("{} is in the state folder", path.display())));
    }
    Ok(path)
}

impl Conclude for RefsResult {
    fn conclusion(&self) -> Conclusion {
        match &self.pruned {
            Some(Err(error)) => Conclusion::Unmeasured(error.clone()),
            pruned => Conclusion::pass_if(pruned.is_some() || self.families.is_empty()),
        }
    }
}
