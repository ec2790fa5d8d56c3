//! What the fold saw, as fixed-size events that can be sorted by time.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub rank: u32,
    pub number: u16,
}

/// One run of a collective, the same on all its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instance {
    pub context: u64,
    pub sequence: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub thread: Thread,
    pub site: u32,
    pub length_ns: u64,
    pub is_fruitless_poll: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub cause: Thread,
    pub waiter: Thread,
    pub site: u32,
    pub wait_ns: u64,
    pub in_collective: bool,
    /// The waiter was doing nothing else when its cause arrived, so the critical path crosses here.
    pub was_held: bool,
}

/// Events of one moment come in the order of these variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A collective ends for a member that needed the others.
    Departure { rank: u32, instance: Instance },
    /// A call begins.
    Call(Call),
    /// `from` posts something without which a call of `to` cannot end, as it does `lead_ns` later.
    Offer { from: u32, to: u32, lead_ns: u64 },
    /// A collective begins for a member. It `gives` if others need it, and `takes` if it needs others.
    Arrival { rank: u32, instance: Instance, gives: bool, takes: bool },
    /// The cause of a wait arrives.
    Wait(Wait),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Packed {
    /// The time, then three bits for the variant.
    pub order: u64,
    wide: u64,
    narrow: [u32; 3],
    halves: [u16; 2],
}

/// Thread numbers leave the top bit of a half free.
const FLAG: u16 = 1 << 15;

impl Packed {
    #[inline]
    pub fn new(at_ns: u64, event: Event) -> Self {
        let flagged = |thread: Thread, flag: bool| thread.number | if flag { FLAG } else { 0 };
        let (variant, wide, narrow, halves) = match event {
            Event::Departure { rank, instance } => {
                (0, instance.context, [rank, instance.sequence, 0], [0; 2])
            }
            Event::Call(Call { thread, site, length_ns, is_fruitless_poll }) => {
                (1, length_ns, [thread.rank, 0, site], [flagged(thread, is_fruitless_poll), 0])
            }
            Event::Offer { from, to, lead_ns } => (2, lead_ns, [from, to, 0], [0; 2]),
            Event::Arrival { rank, instance, gives, takes } => (
                3,
                instance.context,
                [rank, instance.sequence, 0],
                [gives, takes].map(|flag| FLAG * u16::from(flag)),
            ),
            Event::Wait(Wait { cause, waiter, site, wait_ns, in_collective, was_held }) => (
                4,
                wait_ns,
                [cause.rank, waiter.rank, site],
                [flagged(cause, in_collective), flagged(waiter, was_held)],
            ),
        };
        Self { order: at_ns << 3 | variant, wide, narrow, halves }
    }

    /// The time and the event, with its call site renumbered by `sites`.
    #[inline]
    pub fn unpack(self, sites: impl Fn(u32) -> u32) -> (u64, Event) {
        let Self { order, wide, narrow: [rank, second, site], halves } = self;
        let thread = |at: usize| Thread { rank: self.narrow[at], number: halves[at] & !FLAG };
        let [flag, other_flag] = halves.map(|half| half & FLAG != 0);
        let instance = Instance { context: wide, sequence: second };
        let event = match order & 7 {
            0 => Event::Departure { rank, instance },
            1 => Event::Call(Call {
                thread: thread(0),
                site: sites(site),
                length_ns: wide,
                is_fruitless_poll: flag,
            }),
            2 => Event::Offer { from: rank, to: second, lead_ns: wide },
            3 => Event::Arrival { rank, instance, gives: flag, takes: other_flag },
            _ => Event::Wait(Wait {
                cause: thread(0),
                waiter: thread(1),
                site: sites(site),
                wait_ns: wide,
                in_collective: flag,
                was_held: other_flag,
            }),
        };
        (order >> 3, event)
    }
}
