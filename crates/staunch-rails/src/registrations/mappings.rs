//! Which of the process's memory is watched.
//!
//! Only private anonymous memory qualifies: a file or a shared mapping can lose its pages through
//! another process. A mapping is watched whole, since to watch a part would split it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::time::{Duration, Instant};

use super::watch::Watch;

/// Each list is forgotten when it grows this long, and is then learnt again.
const REMEMBERED: usize = 256;
/// Nothing says when a mapping that could not be watched has gone, so it is tried again after this.
const REFUSAL_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Mappings {
    watched: Vec<Range<usize>>,
    refused: Vec<Range<usize>>,
    first_refusal: Option<Instant>,
}

impl Mappings {
    /// Sees to it that `range`, which is in use, is watched, and says whether it is.
    pub fn cover(&mut self, watch: &Watch, range: &Range<usize>) -> bool {
        let mut next = range.start;
        while next < range.end {
            let known = self.watched.iter().find(|it| it.contains(&next)).cloned();
            let Some(mapping) = known.or_else(|| self.add(watch, next)) else { return false };
            next = mapping.end;
        }
        true
    }

    fn add(&mut self, watch: &Watch, address: usize) -> Option<Range<usize>> {
        if self.refused.iter().any(|it| it.contains(&address)) {
            return None;
        }
        let (before, is_fit) = mapping_at(address)?;
        // Another thread may have changed its extent meanwhile.
        let after = (is_fit && watch.add(before.clone()).is_ok()).then(|| mapping_at(address));
        let (list, mapping, is_watched) = match after.flatten() {
            Some((after, true)) => (&mut self.watched, after, true),
            _ => (&mut self.refused, before, false),
        };
        if list.len() >= REMEMBERED {
            list.clear();
        }
        list.push(mapping.clone());
        if !is_watched {
            self.first_refusal.get_or_insert_with(Instant::now);
        }
        is_watched.then_some(mapping)
    }

    pub fn forget(&mut self, lost: &Range<usize>) {
        let remains =
            |it: &Range<usize>| [it.start..it.end.min(lost.start), it.start.max(lost.end)..it.end];
        let remains = self.watched.iter().flat_map(remains).filter(|it| !it.is_empty());
        self.watched = remains.take(REMEMBERED).collect();
    }

    pub fn forget_old_refusals(&mut self) {
        if self.first_refusal.take_if(|time| time.elapsed() > REFUSAL_TIME).is_some() {
            self.refused.clear();
        }
    }
}

/// The mapping that holds `address`, and whether it is writable, private and anonymous.
fn mapping_at(address: usize) -> Option<(Range<usize>, bool)> {
    let lines = BufReader::new(File::open("/proc/thread-self/maps").ok()?).split(b'\n');
    let mut all = lines.map_while(Result::ok).filter_map(|it| parse(&String::from_utf8_lossy(&it)));
    all.find(|it| it.0.contains(&address))
}

fn parse(line: &str) -> Option<(Range<usize>, bool)> {
    let mut fields = line.split_ascii_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let [start, end] = [start, end].map(|it| usize::from_str_radix(it, 16).ok());
    let (rights, inode) = (fields.next()?, fields.nth(2)?);
    Some((start?..end?, rights.starts_with("rw") && rights.ends_with('p') && inode == "0"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writable_private_anonymous_memory_is_fit() {
        for (rest, is_fit) in [
            ("rw-p 00000000 00:00 0", true),
            ("rw-p 00000000 00:00 0    [heap]", true),
            ("r--p 00000000 00:00 0", false),
            ("rw-s 00000000 00:01 0    /SYSV00000000 (deleted)", false),
            ("rw-p 00001000 08:01 77   /a file", false),
        ] {
            assert_eq!(parse(&format!("1000-a000 {rest}")), Some((0x1000..0xa000, is_fit)));
        }
    }

    #[test]
    fn a_loss_leaves_what_lies_on_either_side() {
        let mut mappings = Mappings { watched: vec![0..10, 20..30, 40..50], ..Mappings::default() };
        mappings.forget(&(5..30));
        mappings.forget(&(42..44));
        assert_eq!(mappings.watched, [0..5, 40..42, 44..50]);
    }
}
