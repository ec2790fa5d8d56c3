//! The registry of communicators, windows and files, and the identity that all members work out alike.
//!
//! Members make objects on a parent in the same order, so "the n-th with these members on that parent"
//! names one without a word between them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use rankfold_launch::digest;
use rankfold_rank_file::{CommId, Communicator, Definition, Members};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::members::{Membership, Neighbours, World};
use super::registry::{Asking, COMMS_FREED, announce};
use crate::sources::mpi::library::{Library, Own};
use crate::{locked, recorder};

/// How many objects have been made with each key.
type Births = Mutex<FxHashMap<u64, u64>>;

pub struct Comm {
    pub id: CommId,
    pub size: usize,
    /// How many ranks a peer is one of: the remote group's, if there is one.
    pub peers: usize,
    pub membership: Arc<Membership>,
    identity: u64,
    births: Births,
}

static BY_HANDLE: Mutex<FxHashMap<usize, Arc<Comm>>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
static ORPHAN_BIRTHS: Births = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
static NEXT_ID: AtomicU32 = AtomicU32::new(CommId::WORLD.0 + 1);

pub fn find(handle: usize, asking: Asking) -> Option<Arc<Comm>> {
    let known = locked(&BY_HANDLE).get(&handle).cloned();
    // Made by a function that is not wrapped, or beneath another call.
    known.or_else(|| register(Library::get().filter(|_| asking == Asking::Allowed)?, handle, None, 0))
}

pub fn forget(handle: usize) -> Option<Arc<Comm>> {
    let comm = locked(&BY_HANDLE).remove(&handle);
    comm.inspect(|_| announce(&COMMS_FREED))
}

pub fn remember(handle: usize, comm: Arc<Comm>) {
    let replaced = locked(&BY_HANDLE).insert(handle, comm);
    if replaced.is_some() {
        announce(&COMMS_FREED);
    }
}

/// Registers what `MPI_Init` makes. Returns whether this world was spawned by another.
pub fn register_predefined(library: &Library, world: World) -> bool {
    let (rank, members) = (world.rank as usize, Members::all(world.ranks));
    let everyone = Membership { rank, members, remote: None, neighbours: Neighbours::default() };
    define(library.handles.comm_world, CommId::WORLD, 0, Arc::new(everyone));
    if let Some(alone) = register(library, library.handles.comm_self, None, 1) {
        recorder::define(&Definition::Name { comm: alone.id, name: "MPI_COMM_SELF".to_owned() });
    }
    // SAFETY: it takes only a place for its answer.
    let parent = unsafe { library.ask::<usize>(Own::Comm_get_parent, &[]) }.ok();
    let parent = parent.filter(|&parent| parent != library.handles.comm_null);
    parent.map(|parent| register(library, parent, None, 0)).is_some()
}

/// For a communicator that the library has just made or accepted.
pub fn register(
    library: &Library,
    handle: usize,
    parent: Option<&Arc<Comm>>,
    label: u64,
) -> Option<Arc<Comm>> {
    // SAFETY: as above.
    let membership = unsafe { Membership::of(library, handle) }.ok()?;
    // The two sides of a new inter-communicator come from different parents.
    let parent = parent.filter(|parent| membership.remote.is_none() || parent.membership.remote.is_some());
    Some(register_child(handle, parent, label, Arc::new(membership)))
}

/// For an object with its parent's members. It need not be ready for use.
pub fn register_copy(handle: usize, parent: &Arc<Comm>) -> Arc<Comm> {
    register_child(handle, Some(parent), 0, parent.membership.clone())
}

fn register_child(
    handle: usize,
    parent: Option<&Arc<Comm>>,
    label: u64,
    membership: Arc<Membership>,
) -> Arc<Comm> {
    let sides = [digest(&membership.members), membership.remote.as_ref().map_or(0, digest)];
    let key = digest((parent.map(|parent| parent.identity), label, sides.iter().min(), sides.iter().max()));
    let births = parent.map_or(&ORPHAN_BIRTHS, |parent| &parent.births);
    let birth = *locked(births).entry(key).and_modify(|count| *count += 1).or_default();
    define(handle, CommId(NEXT_ID.fetch_add(1, Ordering::Relaxed)), digest((key, birth)), membership)
}

fn define(handle: usize, id: CommId, identity: u64, membership: Arc<Membership>) -> Arc<Comm> {
    let (members, remote) = (membership.members.clone(), membership.remote.clone());
    let (size, peers) = (members.len() as usize, remote.as_ref().unwrap_or(&members).len() as usize);
    recorder::define(&Definition::Communicator(Communicator { id, identity, members, remote }));
    let comm = Arc::new(Comm { id, size, peers, membership, identity, births: Births::default() });
    remember(handle, comm.clone());
    comm
}
