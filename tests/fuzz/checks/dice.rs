//! A fuzzer's bytes, read as choices. Past their end, every choice is the first.

pub struct Dice<'i>(pub &'i [u8]);

impl<'i> Dice<'i> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        let high = if bound > 256 { self.byte() } else { 0 };
        usize::from(u16::from_be_bytes([high, self.byte()])) % bound.max(1)
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    pub fn bytes(&mut self, most: usize) -> &'i [u8] {
        let length = self.below(most + 1).min(self.0.len());
        self.0.split_off(..length).unwrap()
    }
}
