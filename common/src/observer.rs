//! What the engine tells whoever is watching. It never prints.

pub trait Observer: Sync {
    /// A warning that belongs in the report.
    fn note(&self, text: String);

    /// A stage of `total` steps has begun; 0 where they cannot be counted.
    fn stage(&self, name: &str, total: usize);

    /// So many more steps of the current stage are done.
    fn advance(&self, steps: usize);

    /// Detail for `--verbose`.
    fn detail(&self, text: &str);
}
