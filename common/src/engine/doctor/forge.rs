//! Whether the forge answers, and what the token may do there.

use super::chart::{Chart, Health, Part};
use crate::engine::Session;
use crate::{Error, ErrorKind};

pub(super) fn ask_forge(chart: &mut Chart, session: &Session<'_>) -> Option<()> {
    if session.request.offline {
        chart.enter(Part::Forge, Health::Untested, "not contacted (--offline)".into(), None);
        return None;
    }
    let Some(location) = chart.test(Part::Forge, session.forge_location())? else {
        let remedy = "to list pull requests and to vote, pass --forge-url URL";
        chart.limited(Part::Forge, "the remote is on none that is known", remedy);
        return None;
    };
    let forge = location.connect(session.place.observer);
    let branch = session.base_branch().unwrap_or("main");
    if chart.test(Part::Forge, forge.open_pulls(branch)).is_some() {
        chart.ok(Part::Forge, format!("{} answers at {}", location.kind, location.web_url()));
    }

    let Some(source) = location.token_source() else {
        let variable = format!("{}_TOKEN", location.kind).to_uppercase();
        let remedy =
            format!("to vote or land, set {variable}; docs/forges.md says where it may go");
        chart.limited(Part::Token, "there is none for this forge", &remedy);
        return None;
    };
    let account = chart.test(Part::Token, forge.account())?;
    let rights = forge.can_push().and_then(|can_push| match can_push {
        true => forge.has_write_access(&account),
        false => Err(Error::new(
            ErrorKind::Forge,
            format!("{source} is {account}'s, who cannot push, so votes by it do not count"),
            "give the account write access, or use another's token",
        )),
    });
    chart.test(Part::Token, rights)?;
    chart.ok(Part::Token, format!("{source} is {account}'s, who can push"));
    Some(())
}
