//! Times, counts and sets of ranks, in words.

use std::collections::BTreeSet;

pub fn duration(us: u64) -> String {
    let seconds = us / 1_000_000;
    match us {
        ..1_000 => format!("{us} us"),
        1_000..1_000_000 => format!("{:.1} ms", us as f64 / 1e3),
        1_000_000..120_000_000 => format!("{:.2} s", us as f64 / 1e6),
        _ if seconds < 7200 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// For a noun whose plural adds an s.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as `rank 3` or `ranks 0-2,5`.
pub fn ranks(ranks: impl IntoIterator<Item = u32>) -> String {
    let ranks = Vec::from_iter(BTreeSet::from_iter(ranks));
    let runs = ranks.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, Vec::from_iter(runs).join(","))
}

/// The first few different names.
pub fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const MOST: usize = 4;
    let names = Vec::from_iter(BTreeSet::from_iter(names));
    match names.split_at_checked(MOST) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// A file's text must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
