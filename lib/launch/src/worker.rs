//! What a rank and the worker process that folds for it say to each other.
//!
//! The rank sends a [`Task`]. The worker then sends [`Message`]s, until one says how it ended. A swap of
//! bytes among all workers goes like this:
//!
//! 1. The worker sends [`Message::Swap`], and the length of its part for each rank.
//! 2. The ranks exchange those lengths through MPI, and each tells its worker what lengths to expect.
//! 3. For each of the [`batches`], the worker sends the outgoing pieces, the rank exchanges them through
//!    MPI, and the worker reads the incoming pieces.
//!
//! So a rank never holds more than one batch, however much the workers have to say.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Makes `rankfold-run` a worker. Another release, installed while the job ran, does not know this one's.
pub const ARGUMENT: &str = concat!("--worker-", env!("CARGO_PKG_VERSION"));

/// The most that a batch holds in each direction.
pub const BATCH_BYTES: usize = 256 << 10;
/// This bounds the requests that a rank has open in MPI.
const BATCH_PIECES: usize = 128;

/// Ends every part that is not empty. A rank whose worker dies in the middle of a swap must still send
/// what the others expect, and sends zeros.
pub const END_OF_PART: u8 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Task {
    /// The run directory.
    pub directory: OsString,
    /// The same, as the user would type it.
    pub shown_directory: OsString,
    pub run: u64,
    /// `None` if this is the only worker, and folds every rank that it finds.
    pub part: Option<Part>,
    /// The rank kills the worker after this long.
    pub time_allowed: Duration,
    pub memory_allowed: Option<u64>,
    /// A test has asked this worker to fail.
    pub has_planted_fault: bool,
}

/// The rank that one of a job's workers folds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Part {
    pub rank: u32,
    pub ranks: u32,
    /// The threads that may have left a live file.
    pub live_threads: Vec<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Swap,
    /// The first worker gives the lines for the user, and the others nothing.
    Folded(String),
    /// The fold would not end in the time allowed.
    TooSlow,
    /// The cause, as a phrase.
    Failed(String),
}

pub fn send(stream: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(value)?;
    stream.write_all(&[&(json.len() as u32).to_ne_bytes()[..], &json].concat())
}

pub fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut length = 0u32;
    stream.read_exact(bytemuck::bytes_of_mut(&mut length))?;
    let mut json = vec![0; length as usize];
    stream.read_exact(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

/// Some bytes of the part that goes to, or comes from, `peer`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub peer: usize,
    pub bytes: Range<usize>,
}

#[derive(Debug, Default)]
pub struct Batch {
    pub outgoing: Vec<Piece>,
    pub incoming: Vec<Piece>,
}

pub fn total_bytes(pieces: &[Piece]) -> usize {
    pieces.iter().map(|piece| piece.bytes.len()).sum()
}

/// Cuts one rank's side of a swap into batches, given the length of its parts for and from each rank.
///
/// A rank sends to the rank that is one above it and receives from the one below, then two above and two
/// below, and so on. All ranks thus order all pieces alike, and both ends of the first unfinished piece
/// are always at work on it. So ranks that finish each batch before they begin the next cannot deadlock.
pub fn batches<'a>(
    rank: usize,
    outgoing: &'a [u64],
    incoming: &'a [u64],
) -> impl Iterator<Item = Batch> + 'a {
    let ranks = outgoing.len();
    let steps = (1..ranks).flat_map(move |distance| {
        let (to, from) = ((rank + distance) % ranks, (rank + ranks - distance) % ranks);
        (0..outgoing[to].max(incoming[from]) as usize).step_by(BATCH_BYTES).map(move |start| {
            let piece = |peer, length: u64| {
                let bytes = start..(start + BATCH_BYTES).min(length as usize);
                (!bytes.is_empty()).then_some(Piece { peer, bytes })
            };
            (piece(to, outgoing[to]), piece(from, incoming[from]))
        })
    });
    let fits = |pieces: &[Piece], next: &Option<Piece>| {
        pieces.len() < BATCH_PIECES && total_bytes(pieces) + total_bytes(next.as_slice()) <= BATCH_BYTES
    };
    let mut steps = steps.peekable();
    std::iter::from_fn(move || {
        steps.peek()?;
        let mut batch = Batch::default();
        while let Some((sent, received)) =
            steps.next_if(|(sent, received)| fits(&batch.outgoing, sent) && fits(&batch.incoming, received))
        {
            batch.outgoing.extend(sent);
            batch.incoming.extend(received);
        }
        Some(batch)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn lengths() -> impl Strategy<Value = Vec<Vec<u64>>> {
        let length = || prop_oneof![Just(0), 1..1000u64, 1..4 * BATCH_BYTES as u64, Just(BATCH_BYTES as u64)];
        (1..9usize).prop_flat_map(move |ranks| vec(vec(length(), ranks), ranks))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// Plays an MPI that buffers nothing: a piece moves only while both ends have it in their batch.
        #[test]
        fn every_byte_arrives_once_and_no_rank_waits_for_ever(lengths in lengths()) {
            let ranks = lengths.len();
            let plan = |rank: usize| {
                let incoming: Vec<_> = lengths.iter().map(|row| row[rank]).collect();
                batches(rank, &lengths[rank], &incoming).collect()
            };
            let mut plans: Vec<VecDeque<Batch>> = (0..ranks).map(plan).collect();
            for batch in plans.iter().flatten() {
                prop_assert!(total_bytes(&batch.outgoing).max(total_bytes(&batch.incoming)) <= BATCH_BYTES);
            }
            let mut arrived = vec![vec![0; ranks]; ranks];
            while plans.iter().any(|plan| !plan.is_empty()) {
                let matched = (0..ranks).find_map(|from| {
                    plans[from].front()?.outgoing.iter().find_map(|sent| {
                        let received = Piece { peer: from, bytes: sent.bytes.clone() };
                        let is_awaited = plans[sent.peer].front()?.incoming.contains(&received);
                        is_awaited.then(|| (sent.clone(), received))
                    })
                });
                let (sent, received) = matched.expect("a deadlock");
                let (from, to) = (received.peer, sent.peer);
                prop_assert_eq!(arrived[from][to], sent.bytes.start as u64);
                arrived[from][to] = sent.bytes.end as u64;
                plans[from][0].outgoing.retain(|piece| *piece != sent);
                plans[to][0].incoming.retain(|piece| *piece != received);
                for plan in &mut plans {
                    plan.retain(|batch| batch.outgoing.len() + batch.incoming.len() > 0);
                }
            }
            (0..ranks).for_each(|rank| arrived[rank][rank] = lengths[rank][rank]);
            prop_assert_eq!(arrived, lengths);
        }
    }
}
