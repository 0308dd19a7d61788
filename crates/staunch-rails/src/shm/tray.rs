//! Nearby memory in which a payload of short runs is put together.
//!
//! A ring's lines are in its consumer's cache. Short copies would wait for each to come over.

use std::mem::MaybeUninit;

use staunch_core::memory::Sink;

use super::ring::LONGEST_FETCHING_COPY;

/// With more, data that comes from main memory stops flowing while the tray is copied.
#[repr(align(64))]
struct Bytes(#[expect(dead_code, reason = "reached through a sink")] [u8; 8 << 10]);

pub(super) struct Tray(Box<MaybeUninit<Bytes>>);

impl Tray {
    pub fn new() -> Self {
        Self(Box::new_uninit())
    }

    /// Does `fill(at, room)`, which copies `run` bytes at a time, by way of the tray if that pays.
    #[inline]
    pub fn fill(
        &mut self,
        (at, room): (usize, Sink<'_>),
        run: usize,
        fill: &mut impl FnMut(usize, Sink<'_>),
    ) {
        if room.len() <= LONGEST_FETCHING_COPY || run > LONGEST_FETCHING_COPY {
            return fill(at, room);
        }
        // SAFETY: only this view uses the box, and `fill` cannot keep it.
        let tray = unsafe { Sink::from_raw(self.0.as_mut_ptr().cast(), size_of::<Bytes>()) };
        for done in (0..room.len()).step_by(tray.len()) {
            let part = room.part(done, tray.len());
            fill(at + done, tray.part(0, part.len()));
            part.fill_from(tray.as_source());
        }
    }
}

#[test]
fn only_long_rooms_for_short_runs_are_filled_in_parts() {
    let payload: Vec<_> = (0..50_000).map(|at| (at % 251) as u8).collect();
    for (len, run, parts) in [(0, 8, 1), (2112, 8, 1), (40_000, 8, 5), (40_000, 4096, 1)] {
        let (mut bytes, mut calls) = (vec![255; len + 1], 0);
        Tray::new().fill((7, (&mut bytes[..len]).into()), run, &mut |at, room| {
            calls += 1;
            room.fill_from(payload[at..].into());
        });
        assert_eq!((bytes, calls), ([&payload[7..][..len], &[255]].concat(), parts));
    }
}
