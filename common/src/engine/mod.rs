//! Resolves changes, lands them and judges the trees. Knows nothing of arguments or output.

mod base;
mod changes;
mod control;
mod forecast;
mod judge;
mod judgement;
mod keep;
mod land;
mod measure;
mod plan;
mod policy;
mod pulls;
mod remotes;
mod scope;
mod session;
mod subject;
mod tries;
mod verdict_key;
mod workplace;

pub use base::Base;
pub use changes::{Changes, Selection};
pub use control::{Control, Controlled};
pub use forecast::Forecast;
pub use judge::{Judge, JudgeOptions};
pub use judgement::{CheckResult, Judgement};
pub use keep::KeptFolder;
pub use land::Lander;
pub use plan::{OnConflict, Plan, Step};
pub use policy::{Policy, PolicyOrigin};
pub use pulls::Pulls;
pub use session::{Request, Session};
pub use subject::Subject;
pub use workplace::Workplace;
