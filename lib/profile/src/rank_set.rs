//! Sets of ranks, written as people write them: `0-3,8`.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

/// Ranks as ascending ranges, such as "0-3,8". The empty set is the empty string.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RankSet(Vec<RangeInclusive<u32>>);

impl RankSet {
    pub fn from_ranges(ranges: impl IntoIterator<Item = RangeInclusive<u32>>) -> Self {
        let mut sorted: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        sorted.sort_unstable_by_key(|range| *range.start());
        sorted.dedup_by(|next, kept| {
            let touches = *next.start() <= kept.end().saturating_add(1);
            if touches {
                *kept = *kept.start()..=*kept.end().max(next.end());
            }
            touches
        });
        sorted.shrink_to_fit();
        Self(sorted)
    }

    pub fn ranges(&self) -> &[RangeInclusive<u32>] {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().cloned().flatten()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|range| (range.end() - range.start()) as usize + 1).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, rank: u32) -> bool {
        let index = self.0.partition_point(|range| *range.end() < rank);
        self.0.get(index).is_some_and(|range| range.contains(&rank))
    }

    /// This set, less `rank`.
    #[must_use]
    pub fn without(&self, rank: u32) -> Self {
        Self::from_ranges(self.0.iter().flat_map(|range| {
            let below = rank.checked_sub(1).map(|last| *range.start()..=last.min(*range.end()));
            let above = rank.checked_add(1).map(|first| first.max(*range.start())..=*range.end());
            below.into_iter().chain(above)
        }))
    }

    /// The set for a sentence: "rank 3", "ranks 0-3,8", or its first ranges and a count of the rest.
    pub fn phrase(&self) -> String {
        const SHOWN_RANGES: usize = 6;
        let shown = Self(self.0.iter().take(SHOWN_RANGES).cloned().collect());
        match (self.len(), self.len() - shown.len()) {
            (0, _) => "no rank".to_owned(),
            (1, _) => format!("rank {shown}"),
            (_, 0) => format!("ranks {shown}"),
            (_, more) => format!("ranks {shown} and {more} more"),
        }
    }
}

impl FromIterator<u32> for RankSet {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        Self::from_ranges(ranks.into_iter().map(|rank| rank..=rank))
    }
}

impl fmt::Display for RankSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().map(|range| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
        out.pad(&parts.collect::<Vec<_>>().join(","))
    }
}

impl FromStr for RankSet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
            match (first.trim().parse::<u32>(), last.trim().parse::<u32>()) {
                (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
                (Ok(first), Ok(last)) => Err(format!("{first}-{last} runs backwards; write {last}-{first}")),
                _ => Err(format!("{:?} is not a rank or a range; write ranks like 0-3,8", part.trim())),
            }
        };
        let ranges = text.split(',').filter(|part| !part.trim().is_empty()).map(range);
        Ok(Self::from_ranges(ranges.collect::<Result<Vec<_>, _>>()?))
    }
}

impl From<RankSet> for String {
    fn from(set: RankSet) -> String {
        set.to_string()
    }
}

impl TryFrom<String> for RankSet {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn reads_what_people_type() {
        assert_eq!(" 8, 0 - 2,3,".parse::<RankSet>().unwrap().to_string(), "0-3,8");
        assert!("3-1".parse::<RankSet>().unwrap_err().contains("backwards"));
        assert!("0..3".parse::<RankSet>().unwrap_err().contains("0-3,8"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn holds_exactly_its_ranks(ranks in proptest::collection::btree_set(0u32..60, 0..40)) {
            let set: RankSet = ranks.iter().rev().copied().collect();
            prop_assert!(set.iter().eq(ranks.iter().copied()));
            prop_assert!((0..61).all(|rank| set.contains(rank) == ranks.contains(&rank)));
            prop_assert_eq!(set.to_string().parse::<RankSet>(), Ok(set));
        }
    }
}
