//! How much of the disk a rank may take.

use std::fs::File;
use std::io;

use rankfold_rank_file::{LiveImage, SMALLEST_BOUND};

/// By default the ranks together take one part in this many of the space that is free as they start.
const PARTS: u64 = 20;
/// Each rank's share of a file system that does not tell its size.
const UNTOLD_SHARE: u64 = 1 << 30;
/// ext4, XFS, Btrfs, ZFS, tmpfs and overlayfs, which only the ranks of one host write to.
const LOCAL_SYSTEMS: [u32; 6] = [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0x0102_1994, 0x794c_7630];
/// A host with twice as many still takes only a tenth of its disk.
const RANKS_OF_A_HOST: u32 = 256;
const LIVE_FILE_BYTES: u64 = size_of::<LiveImage>() as u64;

/// The bound of the rank file `file` in a job of `ranks`, given `--max-disk`. The main thread's live file
/// takes the rest of the rank's share.
pub fn bound(file: &File, ranks: u32, max_disk: Option<u64>) -> io::Result<u64> {
    let share = max_disk.map_or_else(|| default_share(file, ranks), Ok)?;
    Ok(share.saturating_sub(LIVE_FILE_BYTES))
}

fn default_share(file: &File, ranks: u32) -> io::Result<u64> {
    let Some(system) = rustix::fs::fstatfs(file).ok().filter(|system| system.f_blocks > 0) else {
        return Ok(UNTOLD_SHARE);
    };
    let is_local = LOCAL_SYSTEMS.contains(&(system.f_type as u32));
    let sharers = if is_local { ranks.min(RANKS_OF_A_HOST) } else { ranks };
    let free_each = system.f_bavail.saturating_mul(system.f_frsize as u64) / u64::from(sharers);
    if free_each < 2 * (SMALLEST_BOUND + LIVE_FILE_BYTES) {
        return Err(io::Error::other(
            "the trace could take over half of the free space, so it needs --max-disk",
        ));
    }
    Ok(free_each / PARTS)
}
