//! The memory behind one thread's buffer: a mapped live file, or plain memory that is copied to one.

use std::fs::File;
use std::io::{self, Write};
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use rankfold_launch::{Directory, RunDirectory};
use rankfold_rank_file::run::live_file_name;
use rankfold_rank_file::{FileHeader, LiveHeader, LiveState, Record};
use rustix::fs::FallocateFlags;

use super::clock;
use super::view::BufferView;
use crate::kept_file::KeptFile;

/// Btrfs and ZFS need new space to overwrite old, so on a full disk a store could raise `SIGBUS`.
const COPY_ON_WRITE_SYSTEMS: [u32; 2] = [0x9123_683e, 0x2fc1_2fc1];

/// Not on the stack, which may be as small as 16 KiB.
static ZEROS: [u8; 32 << 10] = [0; 32 << 10];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Backing {
    /// Until its thread's next event after the rank has a file.
    MemoryForNow,
    MemoryForGood,
    File,
}

pub struct BufferMemory {
    pub number: u16,
    memory: MmapRaw,
    backing: Backing,
    /// The live file of a buffer in memory, and the sequence number in it. It stays open, since opening
    /// a file behind the program's back could take a descriptor number that it counts on.
    copy: Option<(KeptFile, u32)>,
}

/// Makes a file of `bytes` that starts with what `fill` writes, and maps it so that no store can fault.
pub fn map_live_file(
    directory: &Directory,
    name: &str,
    file: &FileHeader,
    bytes: usize,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<MmapRaw> {
    directory.replace(name, |live| {
        if COPY_ON_WRITE_SYSTEMS.contains(&(rustix::fs::fstatfs(&*live)?.f_type as u32))
            || crate::fault::is_planted("mmap", file.rank)
        {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // A store into a hole would raise `SIGBUS` on a full disk, so every block is taken now.
        match rustix::fs::fallocate(&*live, FallocateFlags::empty(), 0, bytes as u64) {
            Ok(()) | Err(rustix::io::Errno::OPNOTSUPP) => {}
            Err(error) => return Err(error.into()),
        }
        fill(live)?;
        let unfilled = bytes - io::Seek::stream_position(live)? as usize;
        (0..unfilled)
            .step_by(ZEROS.len())
            .try_for_each(|at| live.write_all(&ZEROS[..ZEROS.len().min(unfilled - at)]))?;
        MmapOptions::new().populate().map_raw(&*live)
    })
}

impl BufferMemory {
    pub fn new(number: u16, sequence: u32, capacity: usize) -> io::Result<Self> {
        let bytes = size_of::<LiveHeader>() + capacity * size_of::<Record>();
        let memory = MmapOptions::new().len(bytes).map_anon()?.into();
        let new = Self { number, memory, backing: Backing::MemoryForNow, copy: None };
        // SAFETY: no other thread knows of it yet.
        unsafe { (*new.view().header()).scale = clock::scale_from_origin() };
        new.view().set_state(LiveState::empty(sequence, false));
        Ok(new)
    }

    pub fn view(&self) -> BufferView {
        // SAFETY: a mapping of the right size, which is dropped only by its thread.
        unsafe { BufferView::at(self.memory.as_mut_ptr(), self.memory.len()) }
    }

    /// The same empty buffer with room for `capacity` records, in memory for now. Only its own thread may call this.
    pub fn grown(&self, capacity: usize) -> io::Result<Self> {
        let larger = Self::new(self.number, 0, capacity)?;
        // SAFETY: this thread is the only writer of the one, and no other knows of the other yet.
        unsafe { std::ptr::copy_nonoverlapping(self.view().header(), larger.view().header(), 1) };
        Ok(larger)
    }

    /// For when the rank gets another file. The heartbeat copies the buffer until its thread has moved it.
    pub fn leave_file(&mut self) {
        (self.backing, self.copy) = (Backing::MemoryForNow, None);
    }

    fn name(&self, file: &FileHeader) -> String {
        live_file_name(file.rank, self.number.into())
    }

    /// Only the buffer's own thread may call this, and must then take the new view.
    pub fn move_to_file(&mut self, run: &RunDirectory, file: &FileHeader) -> io::Result<()> {
        self.backing = Backing::MemoryForGood;
        self.show_life();
        let fill = |live: &mut File| Self::write_whole(live, self.view(), &self.header_now(file, false));
        let mapped = map_live_file(&run.ranks()?, &self.name(file), file, self.memory.len(), fill);
        match mapped {
            Ok(memory) => (self.memory, self.backing, self.copy) = (memory, Backing::File, None),
            Err(_) => self.copy_to_file(run, file, false)?,
        }
        Ok(())
    }

    /// Lets a reader tell how long the open call has lasted.
    pub fn show_life(&self) {
        let header = self.view().header();
        // SAFETY: aligned words, which are written only here, under the lock of the output.
        unsafe {
            AtomicU64::from_ptr(&raw mut (*header).scale.rate)
                .store(clock::scale_from_origin().rate, Ordering::Relaxed);
            AtomicU64::from_ptr(&raw mut (*header).alive_ns).store(clock::host_ns(), Ordering::Relaxed);
        }
    }

    pub fn is_in_file(&self) -> bool {
        self.backing == Backing::File
    }

    /// `is_last` if no record can follow this copy.
    pub fn copy_to_file(&mut self, run: &RunDirectory, file: &FileHeader, is_last: bool) -> io::Result<()> {
        let header = self.header_now(file, self.backing == Backing::MemoryForGood && !is_last);
        let (view, sequence) = (self.view(), header.state.sequence());
        if let Some((kept, written)) = &mut self.copy
            && let Some(live) = kept.get()
        {
            // The state never counts records that are not in place.
            if std::mem::replace(written, sequence) != sequence {
                let empty = LiveState::empty(sequence, header.state.continues());
                live.write_all_at(bytemuck::bytes_of(&empty), offset_of!(LiveHeader, state) as u64)?;
            }
            live.write_all_at(
                bytemuck::cast_slice(view.records(header.state)),
                size_of::<LiveHeader>() as u64,
            )?;
            return live.write_all_at(bytemuck::bytes_of(&*header), 0);
        }
        let write =
            |live: &mut File| Self::write_whole(live, view, &header).and_then(|()| KeptFile::copy_of(live));
        self.copy = Some((run.ranks()?.replace(&self.name(file), write)?, sequence));
        Ok(())
    }

    fn header_now(&self, file: &FileHeader, is_copy: bool) -> Box<LiveHeader> {
        let view = self.view();
        let state = view.state();
        let mut header = bytemuck::zeroed_box::<LiveHeader>();
        // SAFETY: plain bytes. If the thread moved on meanwhile, its open call is dropped below.
        unsafe { std::ptr::copy_nonoverlapping(view.header(), &raw mut *header, 1) };
        header.state = if view.state() == state { state } else { state.closed() };
        (header.file, header.is_copy) = (*file, is_copy.into());
        header
    }

    fn write_whole(live: &mut File, view: BufferView, header: &LiveHeader) -> io::Result<()> {
        live.write_all(bytemuck::bytes_of(header))?;
        live.write_all(bytemuck::cast_slice(view.records(header.state)))
    }

    /// The mapping stays valid, for a thread that is still within a call.
    pub fn remove_file(&self, directory: &Directory, file: &FileHeader) {
        let _ = directory.remove(&self.name(file));
    }
}
