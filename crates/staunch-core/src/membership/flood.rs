//! Spreads news to every living member, whoever dies meanwhile.
//!
//! Each member that has the news tells the first living member at or after each power-of-two
//! distance. The long hops make it fast. The hop of one closes a ring, and since every member
//! repeats this when its neighbours change, the ring alone makes it certain.

use super::View;
use crate::Rank;

#[derive(Debug, Default)]
pub struct Flood {
    /// The neighbours that have been sent the latest news.
    told: Vec<Rank>,
}

impl Flood {
    /// The news has changed, so everyone must be told again.
    pub fn renew(&mut self) {
        self.told.clear();
    }

    /// The neighbours to tell now. Call it again whenever the view changes.
    pub fn next_targets(&mut self, view: &View) -> Vec<Rank> {
        let known = self.told.len();
        for power in 0..view.size.next_power_of_two().ilog2() {
            let neighbour = view.round_the_ring(1 << power, &view.gone);
            if let Some(rank) = neighbour.filter(|rank| !self.told.contains(rank)) {
                self.told.push(rank);
            }
        }
        self.told[known..].to_vec()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_each_neighbour_once_and_routes_round_the_dead() {
        let (mut flood, mut view) = (Flood::default(), View::new(5, 9));
        assert_eq!(flood.next_targets(&view), [6, 7, 0, 4]);
        [6, 7].into_iter().for_each(|rank| view.mark_dead(rank));
        assert_eq!(flood.next_targets(&view), [8]);
        assert_eq!(flood.next_targets(&view), []);
        flood.renew();
        assert_eq!(flood.next_targets(&view), [8, 0, 4]);
    }
}
