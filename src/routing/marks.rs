//! A set of small numbers that is emptied in constant time.

#[derive(Debug, Default)]
pub struct Marks {
    /// A number is a member if its stamp is `cleared + 1`.
    stamps: Vec<u32>,
    cleared: u32,
}

impl Marks {
    #[inline]
    pub fn clear(&mut self) {
        self.cleared += 1;
        if self.cleared == u32::MAX {
            *self = Self::default();
        }
    }

    /// Whether the number is new.
    #[inline]
    pub fn insert(&mut self, number: u32) -> bool {
        let index = number as usize;
        if index >= self.stamps.len() {
            self.stamps.resize(index + 1, 0);
        }
        std::mem::replace(&mut self.stamps[index], self.cleared + 1) != self.cleared + 1
    }

    #[inline]
    pub fn contains(&self, number: u32) -> bool {
        self.stamps.get(number as usize) == Some(&(self.cleared + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_member_returns_when_the_stamps_run_out() {
        let mut marks = Marks::default();
        marks.insert(1);
        marks.cleared = u32::MAX - 2;
        for _ in 0..4 {
            assert!(marks.insert(2) && !marks.insert(2));
            marks.clear();
            assert!((0..3).all(|number| !marks.contains(number)));
        }
    }
}
