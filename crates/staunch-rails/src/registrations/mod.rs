//! Keeps registrations of the program's memory for reuse, where the kernel tells of its unmapping.

mod mappings;
mod watch;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rustix::process::{Resource, getrlimit};
use staunch_core::memory::Source;

use self::mappings::Mappings;
use self::watch::Watch;

const MOST_KEPT: usize = 256;
/// Of a limit on locked memory, this much is left to the rails, and half of the rest to transfers.
const RESERVED_BYTES: u64 = 16 << 20;

/// Has every registration of this process end with its transfer. It must come before the first.
pub fn keep_no_registrations() {
    Watch::forbid();
}

struct Kept<R> {
    range: Range<usize>,
    /// Peers may read it.
    is_exposed: bool,
    region: Arc<R>,
}

impl<R> Kept<R> {
    fn serves(&self, range: &Range<usize>, is_exposed: bool) -> bool {
        if is_exposed {
            // A peer gets no key to more than it is sent.
            self.is_exposed && self.range == *range
        } else {
            self.range.start <= range.start && range.end <= self.range.end
        }
    }
}

pub struct Registrations<R> {
    /// The most recently used is first.
    kept: VecDeque<Kept<R>>,
    most_bytes: usize,
    mappings: Mappings,
    /// Absent until the first transfer.
    watch: Option<&'static Watch>,
    losses_seen: usize,
    forks_seen: usize,
}

impl<R> Default for Registrations<R> {
    /// It keeps none.
    fn default() -> Self {
        Self::within(0)
    }
}

impl<R> Registrations<R> {
    /// If registration `pins` memory, they keep within a share of the limit on that.
    pub fn new(pins: bool) -> Self {
        let limit = getrlimit(Resource::Memlock).current.filter(|_| pins).unwrap_or(u64::MAX);
        Self::within(
            usize::try_from(limit.saturating_sub(RESERVED_BYTES) / 2).unwrap_or(usize::MAX),
        )
    }

    fn within(most_bytes: usize) -> Self {
        let (kept, mappings) = Default::default();
        Self { kept, most_bytes, mappings, watch: None, losses_seen: 0, forks_seen: 0 }
    }

    /// A registration for a transfer: a kept one, or else one from `register`.
    ///
    /// `register` is told whether the result will be kept. If so it must let the adapter write, or
    /// it might be of pages that the program's next write replaces.
    pub fn get<E>(
        &mut self,
        bytes: Source<'_>,
        is_exposed: bool,
        mut register: impl FnMut(bool) -> Result<R, E>,
    ) -> Result<Arc<R>, E> {
        let range = bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len();
        let watch = (range.len() <= self.most_bytes).then(Watch::get).flatten();
        if let Some(watch) = watch.filter(|watch| watch.is_current()) {
            self.watch = Some(watch);
            self.drop_lost();
            let found = self.kept.iter().position(|it| it.serves(&range, is_exposed));
            if let Some(kept) = found.and_then(|at| self.kept.remove(at)) {
                let region = kept.region.clone();
                self.kept.push_front(kept);
                return Ok(region);
            }
            if self.mappings.cover(watch, &range)
                && let Ok(region) = register(true).map(Arc::new)
            {
                self.keep(Kept { range, is_exposed, region: region.clone() });
                return Ok(region);
            }
        }
        self.with_room(|| register(false)).map(Arc::new)
    }

    /// Makes something that pins memory, if need be at the cost of all that are kept.
    pub fn with_room<T, E>(&mut self, mut make: impl FnMut() -> Result<T, E>) -> Result<T, E> {
        make().or_else(|error| {
            if self.kept.is_empty() {
                return Err(error);
            }
            self.clear();
            make()
        })
    }

    fn keep(&mut self, new: Kept<R>) {
        self.kept.retain(|old| !new.serves(&old.range, old.is_exposed));
        self.kept.push_front(new);
        let mut total = 0_usize;
        let fit = self.kept.iter().take(MOST_KEPT).take_while(|it| {
            total = total.saturating_add(it.range.len());
            total <= self.most_bytes
        });
        self.kept.truncate(fit.count());
    }

    /// Has this one end with the transfers that are using it.
    pub fn forget(&mut self, region: &Arc<R>) {
        self.kept.retain(|it| !Arc::ptr_eq(&it.region, region));
    }

    /// The same for all.
    pub fn clear(&mut self) {
        self.kept.clear();
    }

    /// For now and then, so that memory which the program has freed does not stay pinned.
    pub fn tidy(&mut self) {
        self.drop_lost();
        self.mappings.forget_old_refusals();
    }

    fn drop_lost(&mut self) {
        let Some(watch) = self.watch else { return };
        // Not every driver pins pages in the way that keeps them with the parent.
        let forks = Watch::forks();
        if std::mem::replace(&mut self.forks_seen, forks) != forks {
            self.clear();
        }
        let Some(losses) = watch.losses(self.losses_seen) else { return };
        for lost in losses.since(self.losses_seen) {
            self.kept.retain(|it| it.range.end <= lost.start || lost.end <= it.range.start);
            self.mappings.forget(&lost);
        }
        self.losses_seen = losses.count;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keep(all: &mut Registrations<()>, range: Range<usize>, is_exposed: bool) -> Vec<usize> {
        all.keep(Kept { range, is_exposed, region: Arc::default() });
        all.kept.iter().map(|it| it.range.start).collect()
    }

    #[test]
    fn the_oldest_and_the_needless_give_way() {
        let mut all = Registrations::within(100);
        keep(&mut all, 0..40, false);
        keep(&mut all, 110..120, true);
        assert_eq!(keep(&mut all, 100..140, false), [100, 110, 0]);
        assert_eq!(keep(&mut all, 90..140, true), [90, 110, 0]);
        assert_eq!(keep(&mut all, 200..220, true), [200, 90, 110]);

        let mut all = Registrations::within(usize::MAX);
        (0..2 * MOST_KEPT).for_each(|at| _ = keep(&mut all, at..at + 1, false));
        assert_eq!(all.kept.len(), MOST_KEPT);
    }

    #[test]
    fn kept_registrations_make_room_for_one_that_fails() {
        let mut all = Registrations::within(100);
        keep(&mut all, 0..40, false);
        let kept = Arc::downgrade(&all.kept[0].region);
        assert_eq!(
            all.with_room(|| if kept.strong_count() > 0 { Err(()) } else { Ok(()) }),
            Ok(())
        );
    }
}
