use super::*;

fn grid(axes: &[(u32, bool)]) -> Option<Grid> {
    Grid::new(axes.iter().map(|&(len, periodic)| Axis { len, periodic }).collect(), 24)
}

#[test]
fn a_grid_must_fit() {
    assert_eq!(grid(&[]).unwrap().size(), 1);
    assert_eq!(grid(&[(5, false), (5, false)]), None);
    assert_eq!(grid(&[(0, false)]), None);
    assert_eq!(grid(&[(1 << 16, true), (1 << 16, true), (3, true)]), None);
}

#[test]
fn coordinates_and_ranks_are_inverses() {
    let grid = grid(&[(2, false), (3, true), (4, false)]).unwrap();
    assert!(grid.coordinates(23).eq([1, 2, 3]));
    assert!(grid.coordinates(6).eq([0, 1, 2]));
    for rank in 0..24 {
        assert_eq!(grid.rank_at(grid.coordinates(rank).map(i64::from)), Some(rank));
    }
}

#[test]
fn only_periodic_axes_wrap() {
    let grid = grid(&[(2, false), (3, true)]).unwrap();
    assert_eq!((grid.rank_at([1, -1]), grid.rank_at([2, 0])), (Some(5), None));
    assert_eq!((grid.shift(4, 0, -1), grid.shift(4, 0, 1)), (Some(1), None));
    assert_eq!(grid.shift(4, 1, i32::MIN.into()), Some(5));
}

#[test]
fn slices_share_the_dropped_coordinates() {
    let whole = grid(&[(2, false), (3, true), (4, false)]).unwrap();
    let keep = [true, false, true];
    assert_eq!(whole.slice(17, &keep), (grid(&[(2, false), (4, false)]).unwrap(), 1));
    let fellows = (0..24).filter(|&rank| whole.slice(rank, &keep).1 == 1);
    assert!(fellows.eq([4, 5, 6, 7, 16, 17, 18, 19]));
}

#[test]
fn what_is_sent_up_a_grid_arrives_from_below() {
    let topology = Topology::Grid(grid(&[(1, true), (2, true), (3, false), (3, true)]).unwrap());
    for (from, to) in (0..18).flat_map(|from| (0..18).map(move |to| (from, to))) {
        let (sender, receiver) = (topology.neighbours(from), topology.neighbours(to));
        let sent = sender.sends().filter(|it| it.1 == to).map(|(block, _)| block ^ 1);
        assert!(sent.eq(receiver.receives().filter(|it| it.1 == from).map(|it| it.0)));
    }
}

#[test]
fn a_graph_keeps_its_order() {
    let neighbours = Topology::Graph(vec![vec![1, 0, 1], vec![0, 0]]).neighbours(0);
    assert!(neighbours.sends().eq([(0, 1), (1, 0), (2, 1)]));
    assert!(neighbours.receives().eq(neighbours.sends()));
}

#[test]
fn factors_are_as_close_as_any() {
    for product in 1..=400_u32 {
        let divisors = (1..=product).filter(|&a| product.is_multiple_of(a));
        let pairs = divisors.flat_map(|a| (1..=a).map(move |b| (a, b)));
        let triples = pairs.map(|(a, b)| vec![a, b, product / (a * b)]);
        let exact = triples.filter(|it| it[2] <= it[1] && it.iter().product::<u32>() == product);
        assert_eq!(balanced_factors(product, 3), exact.min_by_key(|it| it[0] - it[2]));
    }
}

#[test]
fn factors_at_the_extremes() {
    assert_eq!(balanced_factors(72, 2), Some(vec![9, 8]));
    assert_eq!(balanced_factors(1, 0), Some(vec![]));
    assert_eq!((balanced_factors(2, 0), balanced_factors(0, 2)), (None, None));
    assert_eq!(balanced_factors(i32::MAX as u32, 2), Some(vec![i32::MAX as u32, 1]));
    // The `int` with the most divisors.
    for count in [4, 8, 12, 16, 1000] {
        let factors = balanced_factors(2_095_133_040, count).unwrap();
        assert_eq!((factors.len(), factors.iter().product()), (count, 2_095_133_040));
    }
}
