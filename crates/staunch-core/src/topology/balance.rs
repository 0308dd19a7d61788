//! The shape of a grid that is as near to a cube as it can be.

/// `count` factors of `product`, largest first. The gap between the largest and the smallest is the
/// least possible, and among such lists this is the first in dictionary order. `None` if there are
/// none.
pub fn balanced_factors(product: u32, count: usize) -> Option<Vec<u32>> {
    let small: Vec<_> = (1..=product.isqrt()).filter(|&it| product.is_multiple_of(it)).collect();
    let mut divisors: Vec<_> = small.iter().flat_map(|&it| [it, product / it]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    // No number has as many factors above 1 as it has bits.
    let searched = count.min(u32::BITS as usize);
    let mut search = Search { divisors: &divisors, chosen: Vec::new(), best: None };
    search.extend(product, searched as u32);
    let mut factors = search.best?;
    factors.resize(count, 1);
    Some(factors)
}

struct Search<'a> {
    /// In rising order.
    divisors: &'a [u32],
    chosen: Vec<u32>,
    best: Option<Vec<u32>>,
}

fn gap(factors: &[u32]) -> u32 {
    factors.first().zip(factors.last()).map_or(0, |(largest, smallest)| largest - smallest)
}

impl Search<'_> {
    /// Tries the ways to make `rest` of `count` more factors.
    fn extend(&mut self, rest: u32, count: u32) {
        if let (Some(best), [largest, ..]) = (&self.best, &self.chosen[..]) {
            // To do better, every factor must be at least this.
            let least = largest.saturating_sub(gap(best)).saturating_add(1);
            if gap(&self.chosen) >= gap(best) || least.saturating_pow(count) > rest {
                return;
            }
        }
        if count == 0 {
            if rest == 1 {
                self.best = Some(self.chosen.clone());
            }
            return;
        }
        let limit = self.chosen.last().map_or(rest, |&last| last.min(rest));
        for &factor in self.divisors.iter().take_while(|&&it| it <= limit) {
            if rest.is_multiple_of(factor) && factor.saturating_pow(count) >= rest {
                self.chosen.push(factor);
                self.extend(rest / factor, count - 1);
                self.chosen.pop();
            }
        }
    }
}
