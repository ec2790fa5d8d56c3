//! Times summed by key, cheap to add to and to join.

/// Repeated keys are summed whenever the list has doubled, so its size follows the distinct keys.
#[derive(Clone)]
pub struct TimeSums<K> {
    entries: Vec<(K, u64)>,
    distinct: usize,
}

impl<K> Default for TimeSums<K> {
    fn default() -> Self {
        Self { entries: Vec::new(), distinct: 0 }
    }
}

impl<K: Copy + Ord> TimeSums<K> {
    pub fn add(&mut self, key: K, ns: u64) {
        if self.entries.len() > 2 * self.distinct + 32 {
            self.sums();
        }
        if ns > 0 {
            self.entries.push((key, ns));
        }
    }

    pub fn absorb(&mut self, mut other: Self) {
        if other.entries.len() > self.entries.len() {
            std::mem::swap(self, &mut other);
        }
        other.entries.into_iter().for_each(|(key, ns)| self.add(key, ns));
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.distinct = 0;
    }

    /// Each key once, in order.
    pub fn sums(&mut self) -> &[(K, u64)] {
        self.entries.sort_unstable_by_key(|(key, _)| *key);
        self.entries.dedup_by(|next, kept| {
            let is_same = next.0 == kept.0;
            kept.1 = kept.1.saturating_add(if is_same { next.1 } else { 0 });
            is_same
        });
        self.distinct = self.entries.len();
        &self.entries
    }
}
