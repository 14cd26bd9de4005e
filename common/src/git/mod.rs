//! Everything that knows git.
//!
//! git2 reads and writes objects in the scratch repository, where a process for each would be too
//! slow. The git command does every merge, fetch and checkout: libgit2's merges differ from git's,
//! and it knows neither credential helpers nor every kind of repository.

mod checkout;
mod command;
mod committer;
mod edits;
mod fetch;
mod jj;
mod local_branch;
mod merge;
mod merge_files;
mod merge_submodules;
mod own_objects;
mod push;
mod remote;
mod scratch;
mod settings;
mod sources;
mod user_checkout;
mod user_objects;
mod user_repo;
mod work_tree;

pub use checkout::{Checkout, Content, Filled, Refs, TouchedFiles};
pub use command::require_supported_git;
pub use committer::{Committer, split_identity};
pub use edits::WatchedCheckout;
pub use fetch::Fetcher;
pub use jj::JjWorkspace;
pub use local_branch::LocalBranch;
pub use merge::{MergeJob, MergeTree, Merged, Unmerged};
pub use merge_files::Versions;
pub use merge_submodules::{SubmoduleFetches, SubmoduleMerger};
pub use own_objects::Common;
pub use push::{PushResult, RefUpdate};
pub use remote::{Remote, RemoteRefs, is_outage};
pub use scratch::{Commit, NewCommit, Scratch, ScratchMode, within_depth};
pub use sources::Sources;
pub use user_checkout::Obstacle;
pub use user_objects::UserObjects;
pub use user_repo::{FirstFound, TrackingName, UserRepo};
pub use work_tree::{Unfit, WorkTree, WorkTreeCommit};
