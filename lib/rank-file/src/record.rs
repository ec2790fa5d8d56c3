//! The event model. A call is one record for each thing that it did, and at least one.

use bytemuck::{Pod, Zeroable};
use rankfold_mpi_api::Function;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, FromRepr};

use crate::tick::Tick;

/// A communicator, window or file, numbered by the rank that recorded it. Never reused.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Pod, Zeroable, Serialize, Deserialize,
)]
#[repr(transparent)]
pub struct CommId(pub u32);

impl CommId {
    pub const NONE: Self = Self(0);
    pub const WORLD: Self = Self(1);
}

/// A rank within a communicator (its remote group, if it has one), or a special value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable, Serialize, Deserialize)]
#[repr(transparent)]
pub struct Peer(pub i32);

impl Peer {
    /// No peer: `MPI_PROC_NULL`, or an operation without one.
    pub const NONE: Self = Self(-1);
    /// `MPI_ANY_SOURCE`.
    pub const ANY: Self = Self(-2);
    /// `MPI_ROOT`: this rank is the root of a collective on an inter-communicator.
    pub const ROOT: Self = Self(-3);

    pub fn rank(self) -> Option<u32> {
        self.0.try_into().ok()
    }
}

/// `MPI_ANY_TAG`, and the tag of an operation that has none.
pub const ANY_TAG: i32 = -1;

/// The source that made a record. It says what the record's `id` means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromRepr)]
#[repr(u8)]
pub enum Domain {
    /// The id is a position in the table of MPI functions. In all other domains it names a [`crate::Mark`].
    Mpi,
    Process,
    Region,
    OpenMp,
    File,
    Device,
}

/// What a record of an MPI call did. Fields of [`Shape`] that are not named here are unused.
/// Files store these by number, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumCount, FromRepr)]
#[repr(u8)]
pub enum Op {
    /// Nothing but time, on `comm` if set: also any call that failed without effect.
    Plain,
    /// `MPI_Init` or `MPI_Init_thread`, or the `MPI_Session_init` that comes before any other.
    Init,
    /// The `MPI_Finalize` or `MPI_Session_finalize` that leaves nothing of MPI initialised.
    Finalize,
    /// `bytes` to `peer` with `tag`. With [`Peer::NONE`] there is no message, and no bytes.
    Send,
    /// When blocking, `received` bytes truly came from `peer` with `tag`. Otherwise these are as
    /// posted, perhaps wildcards, and the request's [`Op::Done`] has the truth.
    Receive,
    /// The receiving half of `MPI_Isendrecv`: as a started receive, but it shares its `handle` with
    /// the send before it, and one [`Op::Done`] ends both. Libraries leave that status unreliable,
    /// so take `peer`, `tag` and `received` from here unless they are wildcards.
    PairedReceive,
    /// A probe found a message from `peer` with `tag` and left it there.
    Probe,
    /// A matched probe took the message from `peer` with `tag`, and named it `handle`.
    /// It stands for the receive in posting order. `received` is zero: the receive has the bytes.
    MatchedProbe,
    /// Receives the message that a matched probe named `bytes`. When blocking, `received` came.
    MatchedReceive,
    /// The collectives follow. Each has `bytes` sent and `received`; `peer` is the root, if any.
    Barrier,
    AllToAll,
    OneToAll,
    AllToOne,
    /// A collective without a wait state: scans, neighbourhood exchanges, making and freeing objects.
    OtherCollective,
    /// One-sided or file access: `bytes` put or written, `received` got or read. `peer` is the target.
    Transfer,
    /// Starts the prepared request `handle`. If `bytes` is not zero, that is its handle from now on.
    Start,
    /// Request `handle` completed; it may be an inactive one. If it was a receive, `received` bytes came
    /// from `peer` with `tag`. If not, ignore those three.
    Done,
    /// Request `handle` completed as cancelled, or in error, and moved no message.
    Aborted,
    /// `MPI_Cancel` was called on `handle`. Its completion says whether that worked.
    Cancel,
    /// `MPI_Request_free` of `handle`. An active request goes on, with no completion to come.
    Free,
    /// A run of tests or probes that found nothing; probes have `comm`, `peer` and `tag` as asked.
    /// In a [`Record`], `bytes` counts the calls and `received` the ticks inside them. `handle` is a
    /// packed [`crate::BetweenPolls`].
    Polls,
}

/// When a record's operation happens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromRepr)]
#[repr(u8)]
pub enum Mode {
    /// Within the call.
    Blocking,
    /// From this call until request `handle` is done.
    Started,
    /// At each [`Op::Start`] of request `handle`. Its bytes count then, not here.
    Prepared,
    /// As prepared, but the n-th such send on an envelope pairs with the n-th such receive for good.
    Partitioned,
}

impl Op {
    pub fn is_collective(self) -> bool {
        matches!(
            self,
            Self::Barrier | Self::AllToAll | Self::OneToAll | Self::AllToOne | Self::OtherCollective
        )
    }
}

/// Everything about a record but its times. Programs repeat few shapes, so chunks list each once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Shape {
    /// The return address in the program, or zero if it is unknown. No address has the highest bit set,
    /// so those values are kept for the numbers of call paths.
    pub site: u64,
    /// What this is a record of, within its [`Domain`].
    pub id: u16,
    pub(crate) op: u8,
    pub(crate) flags: u8,
    pub comm: CommId,
    pub peer: Peer,
    pub tag: i32,
    pub bytes: u64,
    pub received: u64,
    /// The library's own request or message handle. Several live requests may share one.
    pub handle: u64,
}

impl Shape {
    const MODE: u8 = 0b11;
    const MORE: u8 = 1 << 2;
    const HIDDEN: u8 = 1 << 3;
    const DOMAIN_SHIFT: u32 = 4;

    /// A call of the MPI function at this position in the table.
    #[inline]
    pub const fn new(function: u16, site: u64) -> Self {
        Self::in_domain(Domain::Mpi, function, site)
    }

    #[inline]
    pub const fn in_domain(domain: Domain, id: u16, site: u64) -> Self {
        Self {
            site,
            id,
            op: Op::Plain as u8,
            flags: (domain as u8) << Self::DOMAIN_SHIFT | Mode::Blocking as u8,
            comm: CommId::NONE,
            peer: Peer::NONE,
            tag: ANY_TAG,
            bytes: 0,
            received: 0,
            handle: 0,
        }
    }

    #[inline]
    #[must_use]
    pub const fn doing(self, op: Op, mode: Mode) -> Self {
        Self { op: op as u8, flags: self.flags & !Self::MODE | mode as u8, ..self }
    }

    /// Marks a record that is not the last of its call.
    #[inline]
    #[must_use]
    pub const fn with_more(self) -> Self {
        Self { flags: self.flags | Self::MORE, ..self }
    }

    #[must_use]
    pub(crate) const fn without_more(self) -> Self {
        Self { flags: self.flags & !Self::MORE, ..self }
    }

    /// Marks a call made while recording was paused: it keeps messages paired, and counts nowhere.
    #[inline]
    #[must_use]
    pub const fn hidden_if(self, hidden: bool) -> Self {
        Self { flags: self.flags | (hidden as u8 * Self::HIDDEN), ..self }
    }

    /// The reader passes on no record whose domain is unknown.
    #[inline]
    pub fn domain(&self) -> Domain {
        Domain::from_repr(self.flags >> Self::DOMAIN_SHIFT).unwrap_or(Domain::Process)
    }

    #[inline]
    pub fn is_mpi(&self) -> bool {
        self.flags >> Self::DOMAIN_SHIFT == Domain::Mpi as u8
    }

    /// `None` for a mark.
    #[inline]
    pub fn function(&self) -> Option<Function> {
        self.is_mpi().then_some(Function(self.id))
    }

    #[inline]
    pub fn op(&self) -> Op {
        Op::from_repr(self.op).unwrap_or(Op::Plain)
    }

    #[inline]
    pub fn mode(&self) -> Mode {
        Mode::from_repr(self.flags & Self::MODE).unwrap_or(Mode::Blocking)
    }

    #[inline]
    pub fn has_more(&self) -> bool {
        self.flags & Self::MORE != 0
    }

    #[inline]
    pub fn is_hidden(&self) -> bool {
        self.flags & Self::HIDDEN != 0
    }

    /// Whether a last record of this shape counts among the rank's calls: it is MPI's, and not hidden.
    #[inline]
    pub fn is_counted(&self) -> bool {
        self.flags & !(Self::MODE | Self::MORE) == 0
    }

    /// Whether the two are the same operation of one function, from one site and on one communicator.
    #[inline]
    pub fn is_like(&self, other: &Self) -> bool {
        let ([a, b, ..], [x, y, ..]) = (self.words(), other.words());
        (a ^ x) | (b ^ y) == 0
    }

    /// Makes a run of probes stand for `other` too, with wildcards where the two asked differently.
    #[inline]
    pub fn widen(&mut self, other: &Self) {
        // One word holds both.
        if self.words()[2] != other.words()[2] {
            self.peer = if self.peer == other.peer { self.peer } else { Peer::ANY };
            self.tag = if self.tag == other.tag { self.tag } else { ANY_TAG };
        }
    }

    /// Whether it prepares a persistent request, or gives one a new handle.
    #[inline]
    pub(crate) fn prepares(&self) -> bool {
        matches!(self.mode(), Mode::Prepared | Mode::Partitioned)
            || (self.op() == Op::Start && self.bytes != 0)
    }

    pub(crate) fn is_valid(&self) -> bool {
        let has_domain = Domain::from_repr(self.flags >> Self::DOMAIN_SHIFT).is_some();
        has_domain && Op::from_repr(self.op).is_some()
    }

    #[inline]
    pub(crate) fn words(&self) -> [u64; 6] {
        bytemuck::cast(*self)
    }
}

/// One cache line of the live buffer. Only the last record of a call needs times.
#[derive(Clone, Copy, Debug, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Record {
    pub shape: Shape,
    pub enter: Tick,
    pub leave: Tick,
}
