//! Splits a time into a one-byte size class, which compresses well, and low bits, which do not.

/// A class fixes a value's length and this many bits after its leading one.
const MANTISSA: u32 = 2;
/// Values are capped so that their low bits always fit one 64-bit access.
const MAX_VALUE: u64 = (1 << 58) - 1;

#[derive(Default)]
pub(crate) struct TimeWriter {
    classes: Vec<u8>,
    low_bits: Vec<u8>,
    values: usize,
    bits: usize,
    /// The bits of the last, partly filled byte.
    pending: u64,
}

impl TimeWriter {
    pub fn reset(&mut self, most_values: usize) {
        self.classes.resize(most_values, 0);
        self.low_bits.resize(most_values * 7 + 8, 0);
        (self.values, self.bits, self.pending) = (0, 0, 0);
    }

    #[inline(always)]
    pub fn push(&mut self, value: u64) {
        let value = value.min(MAX_VALUE);
        let width = (value | 1 << MANTISSA).ilog2() - MANTISSA;
        self.classes[self.values] = ((u64::from(width) << MANTISSA) + (value >> width)) as u8;
        self.values += 1;

        let (byte, used) = (self.bits / 8, self.bits % 8);
        let word = self.pending | (value & ((1 << width) - 1)) << used;
        self.low_bits[byte..byte + 8].copy_from_slice(&word.to_le_bytes());
        self.bits += width as usize;
        self.pending = word >> ((used + width as usize) & !7);
    }

    pub fn classes(&self) -> &[u8] {
        &self.classes[..self.values]
    }

    pub fn low_bits(&self) -> &[u8] {
        &self.low_bits[..self.bits.div_ceil(8)]
    }
}

/// Zero bytes that must follow the low bits, so that the last of them can be read as a word.
pub(crate) const PADDING: usize = 8;

/// A position in a column of classes and in its low bits.
#[derive(Clone, Copy, Default)]
pub(crate) struct TimeReader {
    pub class: usize,
    pub bit: usize,
}

impl TimeReader {
    #[inline(always)]
    pub fn next(&mut self, classes: &[u8], low_bits: &[u8]) -> Option<u64> {
        let class = u64::from(*classes.get(self.class)?);
        let width = (class >> MANTISSA).saturating_sub(1).min(55);
        let word = u64::from_le_bytes(*low_bits.get(self.bit / 8..)?.first_chunk()?);
        let low = word >> (self.bit % 8) & ((1 << width) - 1);
        self.class += 1;
        self.bit += width as usize;
        Some((class - (width << MANTISSA)) << width | low)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn values_of_every_size_come_back(values in prop::collection::vec((any::<u64>(), 6..64u32), 0..200)) {
            let values: Vec<u64> = values.iter().map(|(value, shift)| value >> shift).collect();
            let mut writer = TimeWriter::default();
            writer.reset(values.len());
            values.iter().for_each(|&value| writer.push(value));
            let padded = [writer.low_bits(), &[0; PADDING]].concat();
            let mut reader = TimeReader::default();
            let read: Vec<u64> = std::iter::from_fn(|| reader.next(writer.classes(), &padded)).collect();
            prop_assert_eq!(read, values);
        }
    }
}
