//! The vocabulary of the table: what a function does, and what each argument means.

/// `MPI_Rget_accumulate` has the most.
pub const MAX_ARGUMENTS: usize = 13;

/// A position in the table, as rank files store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Function(pub u16);

/// The sort of work that a function's time counts as in reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    /// Initialises MPI or a session, before the measured time.
    Start,
    /// Finalises MPI or a session, after the measured time.
    End,
    Abort,
    /// Steers the profiler.
    Control,
    /// Also the packing and buffering of messages.
    PointToPoint,
    /// Starts, completes or asks about requests, whatever operations they stand for.
    Request,
    Collective,
    /// Access to a window, and its synchronisation.
    OneSided,
    File,
    /// Makes, changes or frees a datatype.
    Datatype,
    /// Makes, changes or frees a communicator, group, window or other object.
    Object,
}

/// What may have to happen on other ranks before an operation can end. For a function that only makes a
/// request, it is the call that completes the request which waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitsFor {
    /// The operation is local. So is a buffered send.
    Nothing,
    /// The other end of a message.
    Peer,
    /// All of the requests that the call is given.
    AllRequests,
    /// Any one of the requests that the call is given.
    AnyRequest,
    /// No member can leave before every member has entered.
    AllMembers,
    /// The same, unless the operation moves no data.
    AllMembersWithData,
    /// Any member may hold up any other, but one may also leave before the last has entered.
    SomeMembers,
    /// The members of a group that the program chose, such as that of an access epoch.
    Group,
    /// The target of one-sided access, or another origin that holds its lock.
    Target,
}

/// How a wrapper reads and records the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Init,
    Finalize,
    SessionInit,
    SessionFinalize,
    /// `MPI_Pcontrol`.
    Control,
    /// Takes time, and needs no matching call on all of a communicator.
    Local,
    /// Sends if it has a [`Role::Dest`], and receives if it has a [`Role::Source`].
    Message,
    Probe,
    MatchedReceive,
    /// Waits for requests, tests them, or asks for their statuses.
    Complete,
    /// Asks whether something has happened, and completes nothing.
    Peek,
    Start,
    Cancel,
    FreeRequest,
    Collective(Pattern),
    /// Collective, but moves none of the program's data.
    Together,
    /// As [`Self::Together`], and makes an object with the members of its communicator.
    Copy,
    /// One-sided or file access.
    Transfer,
}

/// Who sends what to whom in a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Barrier,
    Broadcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
    /// One block for all neighbours.
    Neighbours,
    /// A block for each neighbour.
    NeighboursEach,
}

/// Roles without `Recv` describe what is sent. Those named `New` or `Freed` are pointers to a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Passed on unread.
    X,
    Buffer,
    Count,
    Counts,
    Type,
    Types,
    RecvBuffer,
    RecvCount,
    RecvCounts,
    RecvType,
    RecvTypes,
    /// The type of the one element that is both sent and fetched.
    Element,
    Partitions,
    /// Zero pauses recording, and any other level resumes it.
    Level,
    /// The reduction, where `MPI_NO_OP` means that nothing is sent.
    Operation,
    Dest,
    Source,
    Root,
    Target,
    Tag,
    RecvTag,
    Comm,
    Win,
    File,
    /// Where the new request of a non-blocking call goes.
    Started,
    /// Where the new persistent request goes.
    Prepared,
    /// Points to the handle of a matched message.
    Matched,
    /// One request, by value.
    Request,
    Requests,
    RequestCount,
    Flag,
    Index,
    DoneCount,
    Indices,
    Status,
    Statuses,
    NewComm,
    NewWin,
    NewFile,
    /// A datatype that can now be used to move data.
    NewType,
    NewSession,
    FreedComm,
    FreedWin,
    FreedFile,
    FreedType,
    /// Text that tells apart calls that make communicators at one time.
    Label,
    /// The program's name for the object.
    Name,
}

const ROLES: usize = Role::Name as usize + 1;

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub function: Function,
    pub name: &'static str,
    /// There is also a form whose name ends in `_c`, and whose counts are 64 bits wide.
    pub has_large_form: bool,
    pub category: Category,
    pub kind: Kind,
    pub waits_for: WaitsFor,
    pub arity: usize,
    /// Counted from one, so that zero is "none".
    places: [u8; ROLES],
}

impl Row {
    pub(crate) const fn new(
        function: Function,
        name: &'static str,
        has_large_form: bool,
        category: Category,
        kind: Kind,
        waits_for: WaitsFor,
        roles: &[Role],
    ) -> Self {
        assert!(roles.len() <= MAX_ARGUMENTS);
        let mut places = [0; ROLES];
        let mut at = 0;
        while at < roles.len() {
            assert!(matches!(roles[at], Role::X) || places[roles[at] as usize] == 0);
            places[roles[at] as usize] = at as u8 + 1;
            at += 1;
        }
        Self { function, name, has_large_form, category, kind, waits_for, arity: roles.len(), places }
    }

    /// Whether the call carries out its operation, rather than making a request for it.
    #[inline(always)]
    pub const fn is_blocking(&self) -> bool {
        !self.has(Role::Started) && !self.has(Role::Prepared)
    }

    #[inline(always)]
    pub const fn frees(&self) -> bool {
        self.has(Role::FreedComm)
            || self.has(Role::FreedWin)
            || self.has(Role::FreedFile)
            || self.has(Role::FreedType)
    }

    /// Whether it makes or names a communicator, window, file or usable datatype.
    #[inline(always)]
    pub const fn defines(&self) -> bool {
        self.has(Role::NewComm) || self.has(Role::NewWin) || self.has(Role::NewType) || self.has(Role::Name)
    }

    /// The index of the argument with this role.
    #[inline(always)]
    pub const fn place(&self, role: Role) -> Option<usize> {
        (self.places[role as usize] as usize).checked_sub(1)
    }

    #[inline(always)]
    pub const fn has(&self, role: Role) -> bool {
        self.place(role).is_some()
    }
}
