//! Guesses what a mistyped word was meant to be.

/// The end of a message about `word`: "; did you mean `…`?", or nothing if no candidate is near.
///
/// The `prefix` goes before the one that is offered. It is not compared, since any two that shared
/// it would look alike.
pub fn did_you_mean<S: AsRef<str>>(
    prefix: &str,
    word: &str,
    candidates: impl IntoIterator<Item = S>,
) -> String {
    let word = word.to_lowercase();
    let distance = |candidate: &S| strsim::osa_distance(&word, &candidate.as_ref().to_lowercase());
    let most = (word.len() / 3).clamp(1, 3);
    let nearest = candidates.into_iter().min_by_key(distance).filter(|it| distance(it) <= most);
    nearest.map(|it| format!("; did you mean `{prefix}{}`?", it.as_ref())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_word_is_offered() {
        let rails = ["shm", "fabric", "verbs", "tcp"];
        assert_eq!(did_you_mean("", "TPC", rails), "; did you mean `tcp`?");
        assert_eq!(did_you_mean("--", "verb", rails), "; did you mean `--verbs`?");
        assert_eq!(did_you_mean("--", "ucx", rails), "");
        assert_eq!(did_you_mean("", "", rails), "");
    }
}
