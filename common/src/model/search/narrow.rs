//! Bisection, with as many cuts a round as there are jobs.

/// Finds an `n` in `good..bad` that is good while `n + 1` is not.
///
/// The two ends are taken on trust and never asked about. Nothing is inferred from order, so the
/// result holds even where good and bad alternate.
pub fn last_good<E>(
    mut good: usize,
    mut bad: usize,
    jobs: usize,
    mut are_good: impl FnMut(&[usize]) -> Result<Vec<bool>, E>,
) -> Result<usize, E> {
    while bad - good > 1 {
        let width = bad - good;
        let parts = width.min(jobs.saturating_add(1));
        let cuts: Vec<usize> = (1..parts).map(|part| good + width * part / parts).collect();
        let first_bad = match are_good(&cuts)?.iter().rposition(|&is_good| is_good) {
            Some(last) => {
                good = cuts[last];
                last + 1
            }
            None => 0,
        };
        bad = cuts.get(first_bad).copied().unwrap_or(bad);
    }
    Ok(good)
}
