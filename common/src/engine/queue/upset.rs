//! The last look before a push.

use super::admission::{Admission, Purpose};
use crate::Result;
use crate::engine::{Changes, Selection, Session};
use crate::model::change::Change;

impl Session<'_> {
    /// What has happened since `plan` was admitted, if it can no longer land as it was tested.
    pub fn upset(&self, changes: &Changes, plan: &[&Change]) -> Result<Option<String>> {
        let names = Selection::Named(plan.iter().map(|change| change.name()).collect());
        let now = Session::open(self.place, &self.request, &names)?;
        if now.base.tip != self.base.tip {
            return Ok(Some("the base has moved".to_owned()));
        }
        let list = now.changes(&names)?.list;
        if let Some((moved, _)) = plan.iter().zip(&list).find(|(then, now)| then.head != now.head) {
            return Ok(Some(format!("the head of {} has moved", moved.label())));
        }
        let admission = Admission::of(
            &now,
            &Changes { list, by_default: changes.by_default, pulls: None },
            Purpose::Landing,
        )?;
        Ok(admission
            .settled
            .keys()
            .next()
            .map(|&place| format!("{} is no longer admitted", plan[place].label())))
    }
}
