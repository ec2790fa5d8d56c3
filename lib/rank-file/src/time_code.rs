//! Splits a time into a one-byte size class, which compresses well, and low bits, which do not.

/// A class fixes a value's length and this many bits after its leading one.
const MANTISSA: u32 = 2;
/// Values are capped so that their low bits always fit one 64-bit access.
const MAX_VALUE: u64 = (1 << 58) - 1;

/// A run of polls stores its count and its time inside as two more values.
const MOST_VALUES: usize = 4 * crate::CHUNK_RECORDS;
/// A power of two above what the most values need, so that an index can be masked instead of checked.
const LOW_BYTES: usize = MOST_VALUES * 8;

pub(crate) struct TimeWriter {
    classes: Box<[u8; MOST_VALUES]>,
    low_bits: Box<[u8; LOW_BYTES + 8]>,
    /// Of the two columns, as the last cursor left them.
    pub lengths: (usize, usize),
}

impl Default for TimeWriter {
    fn default() -> Self {
        Self { classes: bytemuck::zeroed_box(), low_bits: bytemuck::zeroed_box(), lengths: (0, 0) }
    }
}

/// Apart from the writer, so that its counts stay in registers.
pub(crate) struct TimeCursor<'a> {
    classes: &'a mut [u8; MOST_VALUES],
    low_bits: &'a mut [u8; LOW_BYTES + 8],
    values: usize,
    bits: usize,
    /// The bits of the last, partly filled byte.
    pending: u64,
}

impl TimeWriter {
    pub fn restart(&mut self) -> TimeCursor<'_> {
        TimeCursor {
            classes: &mut self.classes,
            low_bits: &mut self.low_bits,
            values: 0,
            bits: 0,
            pending: 0,
        }
    }

    pub fn classes(&self) -> &[u8] {
        &self.classes[..self.lengths.0]
    }

    pub fn low_bits(&self) -> &[u8] {
        &self.low_bits[..self.lengths.1]
    }
}

impl TimeCursor<'_> {
    #[inline(always)]
    pub fn push(&mut self, value: u64) {
        let class = &mut self.classes[self.values % MOST_VALUES];
        self.values += 1;
        // Where recording costs most, calls are short and close, and their times are their own classes.
        if value < 2 << MANTISSA {
            *class = value as u8;
            return;
        }
        let value = value.min(MAX_VALUE);
        let width = value.ilog2() - MANTISSA;
        *class = ((u64::from(width) << MANTISSA) + (value >> width)) as u8;

        let (byte, used) = (self.bits / 8 % LOW_BYTES, self.bits % 8);
        let word = self.pending | (value & ((1 << width) - 1)) << used;
        self.low_bits[byte..byte + 8].copy_from_slice(&word.to_le_bytes());
        self.bits += width as usize;
        self.pending = word >> ((used + width as usize) & !7);
    }

    pub fn lengths(self) -> (usize, usize) {
        (self.values, self.bits.div_ceil(8))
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
            let mut cursor = writer.restart();
            values.iter().for_each(|&value| cursor.push(value));
            writer.lengths = cursor.lengths();
            let padded = [writer.low_bits(), &[0; PADDING]].concat();
            let mut reader = TimeReader::default();
            let read: Vec<u64> = std::iter::from_fn(|| reader.next(writer.classes(), &padded)).collect();
            prop_assert_eq!(read, values);
        }
    }
}
