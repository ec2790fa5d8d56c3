//! Asks the library who is in a communicator. All of it is local, and adds no traffic.

use std::io;
use std::sync::OnceLock;

use rankfold_rank_file::Members;

use crate::sources::mpi::library::{Library, Own, out};

/// A group handle of our own.
struct Group<'a>(&'a Library, usize);

impl Drop for Group<'_> {
    fn drop(&mut self) {
        // SAFETY: it is ours to free.
        let _ = unsafe { self.0.call(Own::Group_free, &[out(&mut self.1)]) };
    }
}

impl Group<'_> {
    fn number(&self, function: Own) -> io::Result<u32> {
        // SAFETY: a live group, and an int for the answer.
        unsafe { self.0.ask(function, &[self.1]) }
    }
}

/// The process set that ranks are numbered in, and this process's place there.
#[derive(Clone, Copy)]
pub struct World {
    /// Kept for the life of the process, since a program with sessions has no other way to it.
    group: usize,
    pub rank: u32,
    pub ranks: u32,
}

static WORLD: OnceLock<World> = OnceLock::new();

impl World {
    /// For a library that has just been initialised, as a whole or for `session`.
    pub fn find(library: &Library, session: Option<usize>) -> io::Result<Self> {
        // SAFETY: a live session, or else the world model is initialised.
        let group = unsafe {
            match session {
                Some(session) => {
                    library.ask(Own::Group_from_session_pset, &[session, c"mpi://WORLD".as_ptr() as usize])
                }
                None => library.ask(Own::Comm_group, &[library.handles.comm_world]),
            }
        }?;
        let kept = std::mem::ManuallyDrop::new(Group(library, group));
        let world = Self { group, rank: kept.number(Own::Group_rank)?, ranks: kept.number(Own::Group_size)? };
        Ok(*WORLD.get_or_init(|| world))
    }
}

pub struct Membership {
    pub rank: usize,
    pub members: Members,
    pub remote: Option<Members>,
    pub neighbours: Neighbours,
}

/// For each block of a neighbourhood collective, whether there is a process at the other end.
#[derive(Default)]
pub struct Neighbours {
    pub sources: Vec<bool>,
    pub destinations: Vec<bool>,
}

impl Membership {
    /// # Safety
    /// `comm` is a live communicator.
    pub unsafe fn of(library: &Library, comm: usize) -> io::Result<Self> {
        // SAFETY: by the contract; each is asked only of the kind of communicator that has an answer.
        unsafe {
            let group = |function| library.ask(function, &[comm]).map(|group| Group(library, group));
            let own = group(Own::Comm_group)?;
            let (rank, members) = (own.number(Own::Group_rank)? as usize, in_world(&own)?);
            Ok(if library.ask::<i32>(Own::Comm_test_inter, &[comm])? != 0 {
                let remote = Some(in_world(&group(Own::Comm_remote_group)?)?);
                Self { rank, members, remote, neighbours: Neighbours::default() }
            } else {
                Self { rank, members, remote: None, neighbours: neighbours(library, comm, rank)? }
            })
        }
    }
}

fn in_world(group: &Group) -> io::Result<Members> {
    let world = WORLD.get().ok_or_else(|| io::Error::other("MPI is not initialised"))?;
    let mut own: Vec<i32> = (0..group.number(Own::Group_size)? as i32).collect();
    let mut translated = vec![0i32; own.len()];
    let words = [group.1, own.len(), out(&mut own[..]), world.group, out(&mut translated[..])];
    // SAFETY: two live groups, and two arrays of the length given.
    unsafe { group.0.call(Own::Group_translate_ranks, &words) }?;
    Ok(translated.into_iter().map(|rank| rank.try_into().ok()).collect())
}

unsafe fn neighbours(library: &Library, comm: usize, rank: usize) -> io::Result<Neighbours> {
    let (abi, mut sources, mut destinations) = (&library.abi, 0i32, 0i32);
    // SAFETY: a live intra-communicator, asked only about the topology that it has.
    unsafe {
        let topology: i32 = library.ask(Own::Topo_test, &[comm])?;
        if topology == abi.cart {
            let mut present = Vec::new();
            for dimension in 0..library.ask::<u32>(Own::Cartdim_get, &[comm])? as usize {
                library.call(
                    Own::Cart_shift,
                    &[comm, dimension, 1, out(&mut sources), out(&mut destinations)],
                )?;
                present.extend([sources != abi.proc_null, destinations != abi.proc_null]);
            }
            return Ok(Neighbours { sources: present.clone(), destinations: present });
        } else if topology == abi.graph {
            sources = library.ask(Own::Graph_neighbors_count, &[comm, rank])?;
            destinations = sources;
        } else if topology == abi.dist_graph {
            library.ask::<i32>(
                Own::Dist_graph_neighbors_count,
                &[comm, out(&mut sources), out(&mut destinations)],
            )?;
        }
    }
    Ok(Neighbours { sources: vec![true; sources as usize], destinations: vec![true; destinations as usize] })
}
