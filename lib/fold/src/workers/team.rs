//! What workers do together, on top of their one exchange: fail, reduce and broadcast.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::exchange::Exchange;
use crate::error::Error;

/// The last byte of every part that is not empty says what the rest is.
const DATA: u8 = 0;
const FAILURE: u8 = 1;
/// A worker holds no more than this many others' values at a time.
const FAN: usize = 8;

pub struct Team<'a> {
    exchange: &'a mut dyn Exchange,
    /// The others know of a failure, or cannot be told, so no swap may follow.
    has_parted: bool,
}

impl Team<'_> {
    /// Runs `work` in step with the other workers. If one fails or panics, all return an error.
    pub fn run<T>(
        exchange: &mut dyn Exchange,
        work: impl FnOnce(&mut Team<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut team = Team { exchange, has_parted: false };
        let result = catch_unwind(AssertUnwindSafe(|| work(&mut team))).unwrap_or_else(|_| {
            Err(Error::Failed(
                "the fold met a fault of its own. Please report it; the rank files are intact".into(),
            ))
        });
        match result {
            Ok(value) => team.swap(team.empty_parts()).map(|_| value),
            Err(error) if team.has_parted => Err(error),
            Err(error) => {
                // Whichever swap the others have reached, this is the one that they meet.
                let part = [error.to_string().as_bytes(), &[FAILURE]].concat();
                Err(team.deliver(vec![part; team.workers()]).err().unwrap_or(error))
            }
        }
    }

    pub fn worker(&self) -> usize {
        self.exchange.worker()
    }

    pub fn workers(&self) -> usize {
        self.exchange.workers()
    }

    pub fn empty_parts(&self) -> Vec<Vec<u8>> {
        vec![Vec::new(); self.workers()]
    }

    /// As [`Exchange::swap`], but fails if another worker has.
    pub fn swap(&mut self, mut outgoing: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, Error> {
        outgoing.iter_mut().filter(|part| !part.is_empty()).for_each(|part| part.push(DATA));
        self.deliver(outgoing)
    }

    fn deliver(&mut self, outgoing: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, Error> {
        self.has_parted = true;
        let mut incoming = self.exchange.swap(outgoing).map_err(Error::Exchange)?;
        for part in &mut incoming {
            if part.pop() == Some(FAILURE) {
                return Err(Error::Failed(String::from_utf8_lossy(part).into_owned()));
            }
        }
        self.has_parted = false;
        Ok(incoming)
    }

    /// Sends each value to the worker that `worker_of` names, and returns those sent to this one.
    pub fn route<T: Serialize + DeserializeOwned>(
        &mut self,
        values: impl Iterator<Item = T>,
        worker_of: impl Fn(&T) -> usize,
    ) -> Result<Vec<T>, Error> {
        let mut lists: Vec<Vec<T>> = (0..self.workers()).map(|_| Vec::new()).collect();
        values.for_each(|value| lists[worker_of(&value)].push(value));
        let part = |list: &Vec<T>| if list.is_empty() { Ok(Vec::new()) } else { pack(list) };
        let mut received = Vec::new();
        for part in self
            .swap(lists.iter().map(part).collect::<Result<_, _>>()?)?
            .iter()
            .filter(|part| !part.is_empty())
        {
            received.extend(unpack::<Vec<T>>(part)?);
        }
        Ok(received)
    }

    /// The distances between workers at each level of a tree whose root is worker 0.
    fn strides(&self) -> Vec<usize> {
        std::iter::successors(Some(1), |stride| Some(stride * FAN))
            .take_while(|&stride| stride < self.workers())
            .collect()
    }

    /// Merges all workers' values, in their order. Worker 0 alone gets the result.
    pub fn reduce<T: Serialize + DeserializeOwned>(
        &mut self,
        value: T,
        merge: impl Fn(&mut T, T),
    ) -> Result<Option<T>, Error> {
        let mut held = Some(value);
        for stride in self.strides() {
            let parent = self.worker() - self.worker() % (stride * FAN);
            let mut outgoing = self.empty_parts();
            if let Some(value) = held.take_if(|_| parent != self.worker()) {
                outgoing[parent] = pack(&value)?;
            }
            for part in self.swap(outgoing)?.into_iter().filter(|part| !part.is_empty()) {
                merge(held.as_mut().expect("only holders are sent to"), unpack(&part)?);
            }
        }
        Ok(held)
    }

    /// Gives every worker the value of worker 0, which alone passes one.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&mut self, value: Option<T>) -> Result<T, Error> {
        let mut packed = value.as_ref().filter(|_| self.workers() > 1).map_or(Ok(Vec::new()), pack)?;
        for stride in self.strides().into_iter().rev() {
            let mut outgoing = self.empty_parts();
            let children = outgoing.iter_mut().skip(self.worker()).step_by(stride).take(FAN).skip(1);
            children.for_each(|part| part.clone_from(&packed));
            packed.extend(self.swap(outgoing)?.concat());
        }
        value.map_or_else(|| unpack(&packed), Ok)
    }

    /// Gives each worker its own of worker 0's `values`, of which there is one for each. Others' are ignored.
    pub fn scatter<T: Serialize + DeserializeOwned>(&mut self, values: Vec<T>) -> Result<T, Error> {
        let outgoing = if self.worker() == 0 {
            values.iter().map(pack).collect::<Result<_, _>>()?
        } else {
            self.empty_parts()
        };
        unpack(&self.swap(outgoing)?[0])
    }

    /// As [`Self::reduce`], but every worker gets the result.
    pub fn all_reduce<T: Serialize + DeserializeOwned>(
        &mut self,
        value: T,
        merge: impl Fn(&mut T, T),
    ) -> Result<T, Error> {
        if self.workers() == 1 || self.workers() > FAN {
            let reduced = self.reduce(value, merge)?;
            return self.broadcast(reduced);
        }
        // A few workers save a swap by each telling all.
        let parts = self.swap(vec![pack(&value)?; self.workers()])?;
        let mut merged = unpack(&parts[0])?;
        for part in &parts[1..] {
            merge(&mut merged, unpack(part)?);
        }
        Ok(merged)
    }
}

/// Merges one worker's map into another's.
pub fn merge_maps<K: Ord, V>(all: &mut BTreeMap<K, V>, own: BTreeMap<K, V>, merge: impl Fn(&mut V, V)) {
    for (key, value) in own {
        match all.entry(key) {
            Entry::Occupied(mut known) => merge(known.get_mut(), value),
            Entry::Vacant(new) => drop(new.insert(value)),
        }
    }
}

fn pack<T: Serialize>(value: &T) -> Result<Vec<u8>, Error> {
    // With names, since the profile leaves some fields out when they are empty.
    rmp_serde::to_vec_named(value).map_err(Error::failed)
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    rmp_serde::from_slice(bytes).map_err(Error::failed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workers::exchange::ThreadExchange;

    fn on_threads<T: Send>(
        workers: usize,
        work: impl Fn(&mut Team<'_>) -> Result<T, Error> + Sync,
    ) -> Vec<Result<T, String>> {
        std::thread::scope(|scope| {
            let start = |mut exchange| {
                let work = &work;
                scope.spawn(move || Team::run(&mut exchange, work).map_err(|error| error.to_string()))
            };
            let threads: Vec<_> = ThreadExchange::group(workers).into_iter().map(start).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }

    #[test]
    fn values_merge_in_order_at_every_depth_of_the_tree() {
        for workers in [1, 2, 8, 9, 70] {
            let results = on_threads(workers, |team| team.all_reduce(vec![team.worker()], Vec::extend));
            assert_eq!(results, vec![Ok((0..workers).collect()); workers]);
        }
    }

    #[test]
    fn one_failure_reaches_all_whenever_it_comes() {
        for step in 0..3 {
            let results = on_threads(11, |team| {
                (0..3).try_for_each(|at| {
                    team.all_reduce(1, |sum, one| *sum += one)?;
                    if (at, team.worker()) == (step, 9) { Err(Error::failed("disk full")) } else { Ok(()) }
                })
            });
            assert_eq!(results, vec![Err("disk full".to_owned()); 11]);
        }
    }

    #[test]
    fn a_panic_hangs_nobody() {
        let results = on_threads(3, |team| team.all_reduce(1 / team.worker(), |_, _| ()));
        assert!(results.iter().all(|result| result.as_ref().is_err_and(|text| text.contains("fault"))));
    }
}
