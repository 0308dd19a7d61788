//! Type maps, against a list of every primitive and marker.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

#[derive(Clone, Debug, Default)]
struct Naive {
    /// Each primitive's displacement and size, which is also its alignment.
    entries: Vec<(isize, usize)>,
    markers: Vec<(isize, isize)>,
    /// Where the padding of each part ends.
    ends: Vec<isize>,
}

impl Naive {
    fn placed<'a>(parts: impl Iterator<Item = (&'a Self, isize)>) -> Self {
        let mut whole = Self::default();
        for (part, by) in parts {
            whole.entries.extend(part.entries.iter().map(|&(at, size)| (at + by, size)));
            whole.markers.extend(part.markers.iter().map(|&(lb, ub)| (lb + by, ub + by)));
            if !part.entries.is_empty() {
                whole.ends.push(part.lower_bound() + part.extent() + by);
            }
        }
        whole
    }

    fn repeated(&self, count: usize, stride: isize) -> Self {
        Self::placed((0..count as isize).map(|index| (self, index * stride)))
    }

    fn true_bounds(&self) -> Range<isize> {
        let lower = self.entries.iter().map(|it| it.0).min();
        let upper = self.entries.iter().map(|it| it.0 + it.1 as isize).max();
        lower.unwrap_or(0)..upper.unwrap_or(0)
    }

    fn lower_bound(&self) -> isize {
        self.markers.iter().map(|it| it.0).min().unwrap_or(self.true_bounds().start)
    }

    fn extent(&self) -> isize {
        let alignment = self.entries.iter().map(|it| it.1).max().unwrap_or(1);
        let Range { start, end } = self.true_bounds();
        let end = self.ends.iter().copied().fold(end, isize::max);
        let padded = end.abs_diff(start).next_multiple_of(alignment) as isize;
        self.markers.iter().map(|it| it.1 - self.lower_bound()).max().unwrap_or(padded)
    }

    fn bytes(&self) -> Vec<isize> {
        self.entries.iter().flat_map(|&(at, size)| at..at + size as isize).collect()
    }
}

fn number(encoding: Encoding, native: u8, external: u8) -> TypeMap {
    TypeMap::primitive(Primitive { encoding, parts: 1, native, external }, native.into())
}

fn plain(size: u8) -> TypeMap {
    number(Encoding::Plain, size, size)
}

fn maps() -> impl Strategy<Value = (TypeMap, Naive)> {
    let leaf = (0..5_u32).prop_map(|power| {
        (plain(1_u8 << power), Naive { entries: vec![(0, 1_usize << power)], ..Naive::default() })
    });
    // Multiples of four often make blocks touch, or fall into step.
    let bytes = || prop_oneof![-40..40_isize, (-2..6_isize).prop_map(|it| 4 * it)];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            (inner.clone(), 0..5_usize, bytes()).prop_map(|((map, naive), count, stride)| {
                (map.repeated(count, stride).unwrap(), naive.repeated(count, stride))
            }),
            (inner.clone(), 0..6_usize).prop_map(|((map, naive), count)| {
                (map.contiguous(count).unwrap(), naive.repeated(count, naive.extent()))
            }),
            (inner.clone(), bytes(), bytes()).prop_map(|((map, naive), lb, extent)| {
                let markers = vec![(lb, lb + extent)];
                (map.resized(lb, extent).unwrap(), Naive { markers, ..naive })
            }),
            vec((inner, bytes()), 0..5).prop_map(|parts| {
                let maps = parts.iter().map(|((map, _), by)| map.clone().shifted(*by));
                let naives = parts.iter().map(|((_, naive), by)| (naive, *by));
                (TypeMap::joined(maps).unwrap(), Naive::placed(naives))
            }),
        ]
    })
}

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

/// Packs and unpacks the first `len` of the bytes that should lie at `places`.
fn check_moves(map: &TypeMap, places: &[isize], len: usize) {
    let lowest = places.iter().min().map_or(0, |it| it - 8);
    let places: Vec<_> = places.iter().map(|it| (it - lowest) as usize).collect();
    let mut memory = pattern(places.iter().max().map_or(0, |it| it + 9));
    let mut packed = vec![255; len + 1];
    // SAFETY: the memory covers every place.
    unsafe { map.pack(memory.as_ptr().wrapping_offset(-lowest), (&mut packed[..len]).into()) };
    let expected: Vec<_> = places[..len].iter().map(|&at| memory[at]).chain([255]).collect();
    assert_eq!(packed, expected);

    let (message, mut expected) = (pattern(len), vec![255; memory.len()]);
    places.iter().zip(&message).for_each(|(&at, &byte)| expected[at] = byte);
    memory.fill(255);
    // SAFETY: as above.
    unsafe { map.unpack(message[..].into(), memory.as_mut_ptr().wrapping_offset(-lowest)) };
    assert_eq!(memory, expected);
}

/// As [`check_moves`], with cursors that go `piece` bytes at a time.
fn check_pieces(map: &TypeMap, places: &[isize], len: usize, piece: usize) {
    let lowest = places.iter().min().map_or(0, |it| it - 8);
    let places: Vec<_> = places.iter().map(|it| (it - lowest) as usize).collect();
    let mut memory = pattern(places.iter().max().map_or(0, |it| it + 9));
    // SAFETY: the memory covers every place.
    let source =
        unsafe { ScatteredSource::new(map, memory.as_ptr().wrapping_offset(-lowest), len) };
    let (mut source, mut room) = (source.unwrap(), vec![0; piece]);
    let expected: Vec<_> = places[..len].iter().map(|&at| memory[at]).collect();
    for (index, chunk) in expected.chunks(piece).enumerate() {
        let mut rest = Vec::new();
        source.append_to(&mut rest);
        assert_eq!(rest, expected[index * piece..]);
        assert_eq!(source.pack_next((&mut room[..]).into()).to_vec(), chunk);
    }
    assert_eq!(source.left(), 0);

    let (message, mut expected) = (pattern(len + 3), vec![255; memory.len()]);
    places[..len].iter().zip(&message).for_each(|(&at, &byte)| expected[at] = byte);
    memory.fill(255);
    // SAFETY: as above.
    let sink =
        unsafe { ScatteredSink::new(map, memory.as_mut_ptr().wrapping_offset(-lowest), len) };
    let mut sink = sink.unwrap();
    message.chunks(piece).for_each(|chunk| sink.unpack_next(chunk.into()));
    assert_eq!(memory, expected);
}

/// As [`check_pieces`], in a window that is just long enough.
fn check_footprint(map: &TypeMap, count: usize, places: &[isize], piece: usize) {
    let origin = places.iter().min().map_or(0, |&lowest| -lowest.min(0));
    let places: Vec<_> = places.iter().map(|it| (it + origin) as usize).collect();
    let mut window = pattern(places.iter().max().map_or(0, |it| it + 1));
    let mut listing = Footprint::of(map, count).unwrap();
    let fits = |len| listing.clone().place(origin as u64, usize::MAX, len);
    assert!(window.is_empty() || !fits(window.len() - 1));
    assert!(listing.place(origin as u64, usize::MAX, window.len()));
    let mut packing = listing.clone();
    for expected in places.chunks(piece) {
        assert!(listing.as_run().is_none_or(|offset| offset == expected[0]));
        let (mut listed, mut packed) = (Vec::new(), vec![0; expected.len()]);
        listing.take_runs(|offset, len| {
            let len = len.min(piece - listed.len());
            listed.extend(offset..offset + len);
            len
        });
        assert_eq!(listed, expected);
        packing.pack_next((&mut window[..]).into(), (&mut packed[..]).into());
        assert_eq!(packed, Vec::from_iter(expected.iter().map(|&at| window[at])));
    }
    assert_eq!((listing.left(), packing.left()), (0, 0));
}

proptest! {
    #[test]
    fn measures_agree((map, naive) in maps()) {
        prop_assert_eq!(map.size(), naive.bytes().len());
        prop_assert_eq!(map.external_size(), map.size());
        prop_assert_eq!(map.true_bounds(), naive.true_bounds());
        prop_assert_eq!((map.lower_bound(), map.extent()), (naive.lower_bound(), naive.extent()));
    }

    #[test]
    fn any_front_of_an_array_moves((map, naive) in maps(), count in 0..4_usize, cut: usize) {
        let array = naive.repeated(count, naive.extent());
        let places = array.bytes();
        prop_assert_eq!(map.reach(count), Ok(array.true_bounds()));
        prop_assert_eq!(map.is_contiguous(count), places.is_sorted_by(|a, b| a + 1 == *b));
        check_moves(&map, &places, places.len());
        check_moves(&map, &places, cut % (places.len() + 1));
    }

    #[test]
    fn an_array_moves_in_any_pieces((map, naive) in maps(), count in 0..4_usize, cut: usize, piece in 1..40_usize) {
        let places = naive.repeated(count, naive.extent()).bytes();
        check_pieces(&map, &places, places.len(), piece);
        check_pieces(&map, &places, cut % (places.len() + 1), piece);
    }

    #[test]
    fn a_footprint_lists_and_moves_its_bytes_in_any_pieces((map, naive) in maps(), count in 0..4_usize, piece in 1..40_usize) {
        let places = naive.repeated(count, naive.extent()).bytes();
        check_footprint(&map, count, &places, piece);
        check_footprint(&map.flattened(), count, &places, piece);
    }

    #[test]
    fn primitives_are_counted((map, naive) in maps()) {
        let mut bytes = 0;
        for (index, (_, size)) in naive.repeated(2, 0).entries.into_iter().enumerate() {
            prop_assert_eq!(map.bytes_in(index), Some(bytes));
            prop_assert_eq!(map.primitives_in(bytes), Some(index));
            prop_assert_eq!(map.primitives_in(bytes + 1), (size == 1).then_some(index + 1));
            bytes += size;
        }
    }

    #[test]
    fn a_share_is_what_dealing_gives(axes in vec((1..9_usize, 1..5_usize, 1..4_usize, 0..3_usize), 1..4)) {
        let (mut selections, mut places, mut stride) = (Vec::new(), vec![0], 1);
        for (size, run, processes, coordinate) in axes {
            let coordinate = coordinate % processes;
            selections.push(Selection::share(size, Distribution { run, processes, coordinate }));
            let dealt = (0..size).filter(|index| index / run % processes == coordinate);
            places = dealt.flat_map(|index| places.iter().map(move |at| at + index as isize * stride)).collect();
            stride *= size as isize;
        }
        let map = plain(1).selected(&selections).unwrap();
        prop_assert_eq!((map.size(), map.lower_bound(), map.extent()), (places.len(), 0, stride));
        check_moves(&map, &places, places.len());
    }
}

#[test]
fn a_vector_that_is_long_enough_to_be_prefetched_moves() {
    for (size, stride) in [(8, 72), (65, -130), (256, 512), (2048, 2049), (2049, -4096)] {
        let count = (256_usize << 10).div_ceil(size) + 3;
        let map = plain(1).contiguous(size).unwrap().repeated(count, stride).unwrap();
        let block = |index| (0..size as isize).map(move |at| index * stride + at);
        let places: Vec<_> = (0..count as isize).flat_map(block).collect();
        check_moves(&map, &places, places.len());
        check_pieces(&map, &places, places.len() - 5, 50_001);
    }
}

#[test]
fn every_block_size_moves() {
    for size in 1..=70 {
        let map = plain(1).contiguous(size).unwrap().repeated(3, -80).unwrap();
        let places: Vec<_> = [0, -80, -160].iter().flat_map(|&at| at..at + size as isize).collect();
        check_moves(&map, &places, places.len());
    }
}

#[test]
fn regular_maps_stay_small() {
    let vector = plain(8).repeated(1 << 30, 16).unwrap();
    assert_eq!((vector.size(), vector.layout.nodes()), (8 << 30, 2));
    assert_eq!(vector.repeated(100, 16 << 30).unwrap().layout.nodes(), 2);
    let indexed = |step: isize| {
        TypeMap::joined((0..1000_isize).map(|at| plain(4).shifted(at * step))).unwrap()
    };
    assert_eq!([4, 12].map(|step| indexed(step).layout.nodes()), [1, 2]);
    let face = [(64, 0, 64), (64, 0, 64), (64, 5, 1)].map(|(a, b, c)| Selection::range(a, b, c));
    assert!(plain(8).selected(&face.map(Option::unwrap)).unwrap().is_contiguous(1));
}

#[test]
fn overflow_is_an_error() {
    let half = plain(1).contiguous(1 << 62).unwrap();
    let far = |by| plain(1).shifted(by);
    for result in [
        half.contiguous(2),
        half.repeated(2, 0),
        plain(1).repeated(3, isize::MAX),
        plain(1).repeated(usize::MAX, isize::MIN),
        plain(1).resized(1, isize::MAX),
        far(isize::MAX),
        TypeMap::joined([Ok(half.clone()), Ok(half.clone())]),
        TypeMap::joined([far(isize::MIN), far(0)]),
        half.selected(&[Selection::range(4, 0, 1).unwrap()]),
    ] {
        assert_eq!(result.err(), Some(TooLarge::Overflow));
    }
    assert_eq!(half.reach(2), Err(TooLarge::Overflow));
}

#[test]
fn the_deepest_map_fits_a_thread() {
    let deeper = |map: &TypeMap| TypeMap::joined([Ok(plain(1)), map.clone().shifted(2)]);
    let deepest = (0..MAX_DEPTH).fold(plain(2), |map, _| deeper(&map).unwrap());
    assert_eq!(deeper(&deepest).err(), Some(TooLarge::Depth));
    let end = 2 * MAX_DEPTH as isize;
    let places: Vec<_> = (0..=end).step_by(2).chain([end + 1]).collect();
    check_moves(&deepest, &places, places.len());
    // SAFETY: it has no bytes.
    assert!(unsafe { ScatteredSource::new(&deepest, std::ptr::null(), 0) }.is_none());
}

/// Converts one number both ways, and gives what came back.
fn round_trip(map: &TypeMap, native: &[u8], external: &[u8]) -> Vec<u8> {
    let (mut found, mut back) = (vec![0; external.len()], vec![0; native.len()]);
    map.to_external(native.into(), (&mut found[..]).into());
    assert_eq!(found, external);
    map.from_external(external.into(), (&mut back[..]).into());
    back
}

#[test]
fn external_integers_are_big_endian_and_narrow() {
    let native = (-2_i64).to_ne_bytes();
    assert_eq!(round_trip(&number(Encoding::Signed, 8, 4), &native, &[255, 255, 255, 254]), native);
    let back = round_trip(&number(Encoding::Plain, 8, 4), &native, &[255, 255, 255, 254]);
    assert_eq!(back, 0xffff_fffe_u64.to_ne_bytes());
}

#[test]
fn extended_numbers_become_quadruple() {
    let map = number(Encoding::Extended, 16, 16);
    // -1.5, infinity, a NaN and the least subnormal.
    for (extended, quadruple) in [
        (0xbfff_c000 << 48, 0xbfff_8000 << 96),
        (0x7fff_8000 << 48, 0x7fff_0000 << 96),
        (0x7fff_c000 << 48, 0x7fff_8000 << 96),
        (1, 1 << 49),
    ] {
        let native = u128::to_ne_bytes(extended);
        assert_eq!(round_trip(&map, &native, &u128::to_be_bytes(quadruple)), native);
    }
    // Just under 2 rounds up to it, a tie goes to even, and a NaN stays one.
    for (quadruple, extended) in [
        ((0x4000 << 112) - 1, 0x4000_8000 << 48),
        ((0x3fff << 112) + (1 << 48), 0x3fff_8000 << 48),
        ((0x7fff << 112) + 1, 0x7fff_c000 << 48),
    ] {
        let mut native = [0; 16];
        map.from_external(u128::to_be_bytes(quadruple)[..].into(), (&mut native[..]).into());
        assert_eq!(u128::from_ne_bytes(native), extended);
    }
}
