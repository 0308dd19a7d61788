//! A map for a few numbers that mostly come and go in rising order.

use std::collections::VecDeque;

#[derive(Debug)]
pub struct Numbered<T>(VecDeque<(u64, T)>);

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Numbered<T> {
    #[inline(always)]
    fn find(&self, number: u64) -> Result<usize, usize> {
        match self.0.back() {
            Some(&(last, _)) if last == number => Ok(self.0.len() - 1),
            Some(&(last, _)) if last > number => self.search(number),
            _ => Err(self.0.len()),
        }
    }

    #[inline(never)]
    fn search(&self, number: u64) -> Result<usize, usize> {
        self.0.binary_search_by_key(&number, |it| it.0)
    }

    #[inline]
    pub fn get(&self, number: u64) -> Option<&T> {
        Some(&self.0[self.find(number).ok()?].1)
    }

    #[inline]
    pub fn get_mut(&mut self, number: u64) -> Option<&mut T> {
        let index = self.find(number).ok()?;
        Some(&mut self.0[index].1)
    }

    #[inline(always)]
    pub fn get_or_insert_with(&mut self, number: u64, make: impl FnOnce() -> T) -> &mut T {
        let index = self.find(number).unwrap_or_else(|index| {
            if index == self.0.len() {
                self.0.push_back((number, make()));
            } else {
                self.0.insert(index, (number, make()));
            }
            index
        });
        &mut self.0[index].1
    }

    #[inline]
    pub fn remove(&mut self, number: u64) -> Option<T> {
        let removed = match self.find(number).ok()? {
            0 => self.0.pop_front(),
            index => self.0.remove(index),
        };
        removed.map(|(_, value)| value)
    }

    #[inline]
    pub fn remove_below(&mut self, number: u64) {
        while self.0.pop_front_if(|first| first.0 < number).is_some() {}
    }

    /// In rising order.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|&(number, _)| number)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn behaves_as_a_map(actions in prop::collection::vec((0..8_u8, 0..12_u64), 0..100)) {
            let (mut map, mut model) = (Numbered::default(), BTreeMap::new());
            for (value, (action, number)) in actions.into_iter().enumerate() {
                match action {
                    0 => {
                        map.remove_below(number);
                        model.retain(|&kept, _| kept >= number);
                    }
                    1..3 => prop_assert_eq!(map.remove(number), model.remove(&number)),
                    3 => prop_assert_eq!(map.get(number), model.get(&number)),
                    _ => prop_assert_eq!(
                        map.get_or_insert_with(number, || value),
                        model.entry(number).or_insert(value)
                    ),
                }
                prop_assert!(map.numbers().eq(model.keys().copied()));
            }
        }
    }
}
