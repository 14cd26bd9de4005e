//! Compares the policy that a change brings with the base's.

use std::path::Path;

use super::{Check, Config, EnvTable, HostPath, LandBy, SandboxTable};

impl Config {
    /// The same policy, but with no variable, path or network that `base` does not give. `passes_by_default`
    /// tells the variables that checks get from the caller without being named.
    pub fn confined_to(&self, base: &Self, passes_by_default: fn(&str) -> bool) -> Self {
        let mut env = EnvTable { set: self.env.set.clone(), ..EnvTable::default() };
        for name in &base.env.secret {
            if self.env.secret.contains(name) || self.env.pass.contains(name) {
                env.secret.push(name.clone());
            }
        }
        for name in &base.env.pass {
            if self.env.secret.contains(name) {
                env.secret.push(name.clone());
            } else if self.env.pass.contains(name) {
                env.pass.push(name.clone());
            }
        }
        // A value that the base sets hides the caller's, which may be a secret.
        for (name, value) in &base.env.set {
            if passes_by_default(name.as_str())
                || env.secret.contains(name)
                || env.pass.contains(name)
            {
                env.set.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }
        let sandbox = match (&self.sandbox, &base.sandbox) {
            (Some(own), Some(base)) => Some(SandboxTable {
                network: own.network && base.network,
                read: overlapping(&base.read, &own.read),
                write: overlapping(&base.write, &own.write),
            }),
            (own, base) => own.clone().or(base.clone()),
        };
        Self { env, sandbox, ..self.clone() }
    }

    /// Lists the checks that may go another way under this policy than under `base`: those that are new or
    /// edited, and all local ones if they get other variables or another sandbox.
    pub fn checks_altered_since(&self, base: &Self) -> Vec<Check> {
        let has_same_setting = self.env == base.env && self.sandbox == base.sandbox;
        let earlier = base.all_checks();
        let mut checks = self.all_checks();
        checks.retain(|check| {
            let is_same = earlier.iter().any(|other| other.is_same(check));
            !is_same || (check.local().is_some() && !has_same_setting)
        });
        checks
    }

    /// Says why a queue that runs under `base` could not go on under this policy, and names the key.
    pub fn obstacle_to_queue(&self, base: &Self, has_forge: bool) -> Option<String> {
        if self.all_checks().is_empty() && !base.all_checks().is_empty() {
            return Some("it has no check left, so nothing could land after it".to_owned());
        }
        // A job that only measures may not be told of the forge that such a base must have.
        let has_forge = has_forge || (base.has_admission_rule() && base.queue.branches.is_none());
        let admits_by_itself = |policy: &Self| {
            policy.queue.branches.is_some() || (has_forge && policy.has_admission_rule())
        };
        if admits_by_itself(base) && !admits_by_itself(self) {
            let keys = if has_forge {
                "`[queue] branches`, `label` and `approvals`, and `[votes] min`, would all be unset"
            } else {
                "`[queue] branches` would be unset"
            };
            return Some(format!("{keys}, so the queue could admit nothing after it"));
        }
        let key = self.key_that_needs_forge()?;
        if has_forge || base.key_that_needs_forge().is_some() {
            return None;
        }
        Some(format!("{key} needs a forge, and the queue has none, so nothing could land after it"))
    }

    /// Names a key that asks for something that only a forge can tell or do.
    pub fn key_that_needs_forge(&self) -> Option<&'static str> {
        if self.queue.land == LandBy::Forge {
            return Some("`[queue] land`");
        }
        self.key_that_needs_reviews()
    }

    /// Names a key that asks for something that only a pull request can have.
    pub fn key_that_needs_reviews(&self) -> Option<&'static str> {
        if self.votes.min.is_some_and(|min| min > 0) {
            Some("`[votes] min`")
        } else if !self.votes.required_checks.is_empty() {
            Some("`[votes] required_checks`")
        } else if self.queue.approvals > 0 {
            Some("`[queue] approvals`")
        } else {
            None
        }
    }
}

/// Lists those of `given` that lie inside or around one of `wanted`.
fn overlapping(given: &[HostPath], wanted: &[HostPath]) -> Vec<HostPath> {
    let mut paths = given.to_vec();
    paths.retain(|path| {
        let path = path.expand(Path::new("/~"));
        let mut wanted = wanted.iter().map(|it| it.expand(Path::new("/~")));
        wanted.any(|it| it.starts_with(&path) || path.starts_with(&it))
    });
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUITE: &str = "[suite.s]\nrun = 'true'\n";

    fn is_proxy(name: &str) -> bool {
        name == "HTTPS_PROXY"
    }

    fn policy(rest: &str) -> Config {
        Config::parse(format!("{SUITE}{rest}").as_bytes(), "it").unwrap()
    }

    #[test]
    fn an_edit_gains_no_variable_path_or_network() {
        let base = policy("[env]\npass = ['A', 'B']\nsecret = ['S']\n[sandbox]\nread = ['/opt/x']");
        let greedy = policy(
            "[env]\npass = ['A', 'S', 'C']\nsecret = ['T']\nset = { N = '1' }
             [sandbox]\nnetwork = true\nread = ['/opt', '/etc']\nwrite = ['/opt/x']",
        );
        let expected = policy(
            "[env]\npass = ['A']\nsecret = ['S']\nset = { N = '1' }\n[sandbox]\nread = ['/opt/x']",
        );
        let confined = greedy.confined_to(&base, is_proxy);
        assert_eq!((confined.env, confined.sandbox), (expected.env, expected.sandbox));
        assert_eq!(policy("").confined_to(&base, is_proxy).sandbox, base.sandbox);

        let hides_proxy = policy("[env]\nset = { HTTPS_PROXY = '', N = '1' }");
        let confined = policy("").confined_to(&hides_proxy, is_proxy);
        assert_eq!(confined.env, policy("[env]\nset = { HTTPS_PROXY = '' }").env);
    }

    #[test]
    fn every_local_check_is_run_again_under_other_variables() {
        let altered = |own: &str| policy(own).checks_altered_since(&policy("")).len();
        assert_eq!(
            ["", "[env]\nset = { N = '1' }", "[sandbox]", "[queue]\nbatch = 2"].map(altered),
            [0, 1, 1, 0]
        );
    }

    #[test]
    fn an_edit_that_would_stop_the_queue_is_named_by_its_key() {
        let branches = "[queue]\nbranches = 'land/*'";
        for (base, own, has_forge, key) in [
            (branches, "", false, Some("`[queue] branches`")),
            (branches, "[queue]\nlabel = 'ready'", false, Some("`[queue] branches`")),
            (branches, "[queue]\nlabel = 'ready'", true, None),
            ("[votes]\nmin = 1", "[votes]\nmin = 0", true, Some("`[votes] min`")),
            ("", "[queue]\napprovals = 1", false, Some("`[queue] approvals`")),
            ("", "[queue]\nland = 'forge'", false, Some("`[queue] land`")),
            ("", "[queue]\nland = 'forge'", true, None),
        ] {
            let obstacle = policy(own).obstacle_to_queue(&policy(base), has_forge);
            assert_eq!(obstacle.is_some(), key.is_some(), "{own}");
            assert!(obstacle.unwrap_or_default().contains(key.unwrap_or_default()), "{own}");
        }
    }
}
