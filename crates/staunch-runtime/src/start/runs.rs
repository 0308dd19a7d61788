//! Lists of numbers as text, short for the ways in which launchers place ranks.
//!
//! The text is `LENGTH,RUN,RUN...`, and its runs repeat until the list has that length. A run is
//! `FIRST.STEP.COUNT.EACH`: `COUNT` rising values, each `EACH` times over. Eight ranks in blocks on
//! two hosts are `8,0.1.2.4`, and dealt out in turn they are `8,0.1.2.1`.

use std::fmt::Write;
use std::iter::repeat_n;

pub(super) fn encode(list: &[u32]) -> String {
    let mut text = list.len().to_string();
    let groups = list[..period(list)].chunk_by(|a, b| a == b);
    let mut groups = groups.map(|group| (group[0], group.len())).peekable();
    while let Some((first, each)) = groups.next() {
        let step = groups.peek().map_or(0, |&(second, _)| second.saturating_sub(first));
        let (mut last, mut count) = (first, 1);
        while let Some((value, _)) =
            groups.next_if(|&(value, len)| len == each && Some(value) == last.checked_add(step))
        {
            (last, count) = (value, count + 1);
        }
        _ = write!(text, ",{first}.{step}.{count}.{each}");
    }
    text
}

/// Gives `None` for text that is malformed, or that describes more than `max_len` numbers.
pub(super) fn decode(text: &str, max_len: usize) -> Option<Vec<u32>> {
    let mut parts = text.split(',');
    let len = parts.next()?.parse().ok().filter(|&len| len <= max_len)?;
    let mut list = Vec::with_capacity(len);
    for run in parts {
        let fields: Vec<u32> = run.split('.').map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let [first, step, count, each @ (1..)] = fields[..] else { return None };
        if u64::from(count) * u64::from(each) > (len - list.len()) as u64 {
            return None;
        }
        for index in 0..count {
            list.extend(repeat_n(first.checked_add(step.checked_mul(index)?)?, each as usize));
        }
    }
    Some(list.into_iter().cycle().take(len).collect()).filter(|list: &Vec<_>| list.len() == len)
}

/// The length of the shortest prefix that gives the whole list when repeated.
fn period(list: &[u32]) -> usize {
    // For each prefix, the length of the longest shorter one that it ends with.
    let mut borders = vec![0; list.len()];
    for end in 1..list.len() {
        let mut border = borders[end - 1];
        while border > 0 && list[border] != list[end] {
            border = borders[border - 1];
        }
        borders[end] = border + usize::from(list[border] == list[end]);
    }
    list.len() - borders.last().unwrap_or(&0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(list: &[u32]) -> String {
        let text = encode(list);
        assert_eq!(decode(&text, list.len()).as_deref(), Some(list), "{text}");
        text
    }

    #[test]
    fn the_usual_placements_are_short_at_any_size() {
        let placed =
            |host_of: fn(u32) -> u32| round_trip(&Vec::from_iter((0..99_999).map(host_of)));
        assert_eq!(placed(|rank| rank / 100), "99999,0.1.999.100,999.0.1.99");
        assert_eq!(placed(|rank| rank % 1000), "99999,0.1.1000.1");
        assert_eq!(placed(|rank| rank / 4 % 1000), "99999,0.1.1000.4");
        assert_eq!(round_trip(&[3, 1003, 2003]), "3,3.1000.3.1");
    }

    #[test]
    fn every_short_list_comes_back() {
        for len in 0..=7 {
            for digits in 0..4_usize.pow(len) {
                let value = |at| [0, 1, 2, u32::MAX][digits / 4_usize.pow(at) % 4];
                round_trip(&Vec::from_iter((0..len).map(value)));
            }
        }
    }

    #[test]
    fn malformed_text_is_refused() {
        let overflow = "2,4294967295.1.2.1";
        for text in ["", "x", "2", "9,0.1.9.1", "2,0.1.3.1", "2,0.1.2", "2,0.1.2.0", overflow] {
            assert_eq!(decode(text, 8), None, "{text}");
        }
    }
}
