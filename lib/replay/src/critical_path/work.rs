//! What a thread spends time on.

/// An MPI call, or the computation between two, by the numbers of their call sites.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Work(u64);

impl Work {
    const NO_SITE: u32 = u32::MAX;

    pub fn call(site: u32) -> Self {
        Self::between(Self::NO_SITE, site)
    }

    pub fn between(after: u32, before: u32) -> Self {
        Self(u64::from(after) << 32 | u64::from(before))
    }

    /// The call before a computation. None for a call.
    pub fn after(self) -> Option<u32> {
        Some((self.0 >> 32) as u32).filter(|&site| site != Self::NO_SITE)
    }

    /// The call itself, or the one that ends the computation.
    pub fn site(self) -> u32 {
        self.0 as u32
    }
}

/// Work as one rank did it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RankWork {
    pub work: Work,
    pub rank: u32,
}
