//! Which ranks a worker is asked to fold.

use rankfold_rank_file::{RankPaths, Run};

/// One worker's part of a run. No rank may be in two shares; a rank in none is missing.
#[derive(Clone, Debug)]
pub struct Share {
    /// Size of `MPI_COMM_WORLD`.
    pub ranks: u32,
    /// May be empty.
    pub files: Vec<RankPaths>,
    /// One sentence for each file that was left out.
    pub damage: Vec<String>,
}

impl Share {
    /// An even part of a run whose files every worker can see. Neighbouring ranks stay together.
    pub fn of(run: &Run, worker: usize, workers: usize) -> Self {
        let bound = |worker: usize| run.files.len() * worker / workers;
        Self {
            ranks: run.ranks,
            files: run.files[bound(worker)..bound(worker + 1)].to_vec(),
            damage: if worker == 0 { run.damage.clone() } else { Vec::new() },
        }
    }

    /// One for each worker, of about equal bytes, since one rank may make half of all calls.
    pub fn by_size(run: &Run, workers: usize) -> Vec<Self> {
        let size = |paths: &RankPaths| std::fs::metadata(paths.file()).map_or(0, |file| file.len()).max(1);
        let sizes: Vec<u128> = run.files.iter().map(|paths| size(paths).into()).collect();
        let mut shares = vec![Self { ranks: run.ranks, files: Vec::new(), damage: Vec::new() }; workers];
        shares[0].damage.clone_from(&run.damage);
        let (total, mut before) = (sizes.iter().sum::<u128>(), 0);
        for (paths, size) in run.files.iter().zip(sizes) {
            shares[((before + size / 2) * workers as u128 / total) as usize].files.push(paths.clone());
            before += size;
        }
        shares
    }
}
