//! Each rank's own numbers for its definitions. They count from zero.

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $id:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $id(pub u32);

        impl $id {
            #[inline(always)]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// Of a `Site`.
    SiteId,
    /// Of a `Communicator`.
    CommunicatorId,
    /// Of a `Subject`.
    SubjectId,
}

impl CommunicatorId {
    /// Also stands for one whose definition is lost.
    pub const NONE: Self = Self(0);
    pub const WORLD: Self = Self(1);
}
