//! Small numbers for byte strings, kept for as long as a binding uses them.

use crate::base::Map;

#[derive(Clone, Debug, Default)]
pub struct Interner {
    symbols: Map<Box<[u8]>, Symbol>,
    free_numbers: Vec<u32>,
}

#[derive(Clone, Debug)]
struct Symbol {
    number: u32,
    uses: u32,
}

impl Interner {
    #[inline]
    pub fn get(&self, bytes: &[u8]) -> Option<u32> {
        self.symbols.get(bytes).map(|symbol| symbol.number)
    }

    pub fn acquire(&mut self, bytes: &[u8]) -> u32 {
        let unused = self.symbols.len() as u32;
        let symbol = self.symbols.entry(bytes.into()).or_insert_with(|| Symbol {
            number: self.free_numbers.pop().unwrap_or(unused),
            uses: 0,
        });
        symbol.uses += 1;
        symbol.number
    }

    pub fn release(&mut self, bytes: &[u8]) {
        let symbol = self.symbols.get_mut(bytes).expect("it was acquired");
        symbol.uses -= 1;
        if symbol.uses == 0 {
            self.free_numbers.push(symbol.number);
            self.symbols.remove(bytes);
        }
    }
}
