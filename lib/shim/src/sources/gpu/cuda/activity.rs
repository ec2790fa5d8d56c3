//! What the device did. CUPTI writes it into buffers of ours, and hands each back once all its records have times.

use std::ffi::{CStr, c_char};
use std::ops::Range;

use rankfold_rank_file::{
    Anchor, Definition, Device, DeviceOperation, Label, LaunchId, Mark, Queue, Tick, TickScale,
};

use super::cupti::Cupti;
use super::launch_times;
use crate::recorder::{self, clock};
use crate::sources::events::as_own_work;
use crate::sources::gpu::operations;
use crate::sources::gpu::recording::NAMES;

const COPY: u32 = 1;
const FILL: u32 = 2;
const DEVICE: u32 = 8;
/// Kind 3 has the same records, but makes kernels run one at a time.
const CONCURRENT_KERNEL: u32 = 10;
const PEER_COPY: u32 = 22;
pub const KINDS: [u32; 5] = [DEVICE, CONCURRENT_KERNEL, COPY, FILL, PEER_COPY];

/// Room for about 300 kernels.
const BUFFER_BYTES: usize = 64 << 10;

#[derive(bytemuck::Zeroable)]
#[repr(C)]
struct Buffer {
    /// First, so that CUPTI's pointer is also one to the whole.
    records: [u64; BUFFER_BYTES / size_of::<u64>()],
    requested: Anchor,
}

/// Where a kind of record has its fields, in bytes. Later versions of CUPTI only add fields at the end.
struct Layout {
    bytes: Option<usize>,
    device: usize,
    stream: usize,
    correlation: usize,
}

const START: usize = 16;
const END: usize = 24;
const KERNEL_LAYOUT: Layout = Layout { bytes: None, device: 40, stream: 48, correlation: 92 };
const KERNEL_NAME: usize = 104;
const COPY_LAYOUT: Layout = Layout { bytes: Some(8), device: 32, stream: 40, correlation: 44 };
const COPY_DIRECTION: usize = 4;
const PEER_COPY_LAYOUT: Layout = Layout { correlation: 60, ..COPY_LAYOUT };
const DEVICE_NUMBER: usize = 112;
const DEVICE_NAME: usize = 136;

/// A record that CUPTI's iterator has given, in a buffer that is still there.
struct Record(*const u8);

impl Record {
    fn at<T: bytemuck::Pod>(&self, offset: usize) -> T {
        // SAFETY: callers give only the offsets that records of this kind have.
        unsafe { self.0.add(offset).cast::<T>().read_unaligned() }
    }

    fn text_at(&self, offset: usize) -> &[u8] {
        let text = self.at::<usize>(offset) as *const c_char;
        // SAFETY: CUPTI keeps the names of kernels and devices for as long as it runs.
        if text.is_null() { b"(unnamed)" } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
    }

    fn kind(&self) -> u32 {
        self.at(0)
    }

    fn device(&self) -> Device {
        Device {
            number: self.at(DEVICE_NUMBER),
            name: String::from_utf8_lossy(self.text_at(DEVICE_NAME)).into_owned(),
        }
    }

    /// The operation, and its time by CUPTI's clock.
    fn operation(&self) -> Option<(DeviceOperation, Range<u64>)> {
        let (mark, layout, label) = match self.kind() {
            CONCURRENT_KERNEL => (Mark::Kernel, KERNEL_LAYOUT, NAMES.of(self.text_at(KERNEL_NAME))),
            COPY => (copy_mark(self.at(COPY_DIRECTION)), COPY_LAYOUT, Label::NONE),
            PEER_COPY => (Mark::CopyBetweenDevices, PEER_COPY_LAYOUT, Label::NONE),
            FILL => (Mark::Fill, COPY_LAYOUT, Label::NONE),
            _ => return None,
        };
        let operation = DeviceOperation {
            mark,
            label,
            queue: Queue { device: self.at(layout.device), number: self.at(layout.stream) },
            launch: LaunchId::new(self.at::<u32>(layout.correlation).into()),
            bytes: layout.bytes.map_or(0, |offset| self.at(offset)),
        };
        Some((operation, self.at(START)..self.at(END)))
    }
}

/// From `CUpti_ActivityMemcpyKind`, in which an array is a kind of the device's memory.
fn copy_mark(direction: u8) -> Mark {
    match direction {
        1 | 3 => Mark::CopyToDevice,
        2 | 4 => Mark::CopyToHost,
        5..=8 => Mark::CopyWithinDevice,
        10 => Mark::CopyBetweenDevices,
        _ => Mark::OtherCopy,
    }
}

/// The present by CUPTI's clock, which time servers bend, and by ours.
fn anchor(cupti: &Cupti) -> Anchor {
    clock::anchor_of(|| {
        let mut ns = 0;
        (cupti.timestamp)(&mut ns);
        Tick(ns)
    })
}

pub extern "C" fn requested(records: &mut *mut u8, bytes: &mut usize, most_records: &mut usize) {
    // With no buffer, CUPTI drops records and counts them.
    (*records, *bytes, *most_records) = (std::ptr::null_mut(), 0, 0);
    as_own_work(|| {
        let (requested, mut buffer) = (anchor(Cupti::get()?), bytemuck::try_zeroed_box::<Buffer>().ok()?);
        buffer.requested = requested;
        (*records, *bytes) = (Box::into_raw(buffer).cast(), BUFFER_BYTES);
        Some(())
    });
}

/// # Safety
/// `records` is from [`requested`], or null, and CUPTI has filled the first `used` bytes.
pub unsafe extern "C" fn completed(context: usize, stream: u32, records: *mut u8, _: usize, used: usize) {
    as_own_work(|| {
        let cupti = Cupti::get()?;
        let mut dropped = 0;
        (cupti.dropped_records)(context, stream, &mut dropped);
        operations::count_lost(dropped as u64);
        // SAFETY: `requested` leaked this box, and CUPTI is done with it.
        let mut buffer = unsafe { Box::from_raw(std::ptr::NonNull::new(records)?.as_ptr().cast::<Buffer>()) };
        let (mut record, mut found) = (std::ptr::null(), Vec::new());
        // SAFETY: the iterator goes on from the record that it gave last. It knows each version's sizes.
        while unsafe { (cupti.next_record)(buffer.records.as_mut_ptr().cast(), used, &mut record) } == 0 {
            let record = Record(record);
            if record.kind() == DEVICE {
                recorder::define(&Definition::Device(record.device()));
            }
            found.extend(record.operation());
        }
        store(found, scale_between(buffer.requested, anchor(cupti)));
        Some(())
    });
}

/// Time servers change a clock's rate by far less than this allows. Beyond it the clock was set, or the two
/// moments are too close to tell a rate.
fn scale_between(requested: Anchor, completed: Anchor) -> TickScale {
    let (fitted, same_rate) = (TickScale::through(completed, requested), TickScale::NANOSECONDS.rate);
    let is_plausible = fitted.rate.abs_diff(same_rate) < same_rate / 1000;
    if is_plausible { fitted } else { TickScale { rate: same_rate, ..fitted } }
}

/// Moves all the operations later together, if that is needed to start none before its launch.
fn store(mut found: Vec<(DeviceOperation, Range<u64>)>, cupti_clock: TickScale) {
    let all = found.len();
    // Work that had not ended by a forced flush has no times, nor has any for which the device had no room.
    found.retain(|(_, time)| time.start != 0 && time.end >= time.start);
    operations::count_lost((all - found.len()) as u64);
    let (own_clock, host_ns) = (clock::scale(), |ns| cupti_clock.ns(Tick(ns)));
    let early_ns = |(operation, time): &(DeviceOperation, Range<u64>)| {
        Some(own_clock.ns(launch_times::of(operation.launch?)?).saturating_sub(host_ns(time.start)))
    };
    let shift_ns = found.iter().filter_map(early_ns).max().unwrap_or(0);
    found.sort_by_key(|(_, time)| time.start);
    let tick = |ns| own_clock.tick(host_ns(ns) + shift_ns);
    operations::store(
        found.into_iter().map(|(operation, time)| (operation, tick(time.start)..tick(time.end))),
    );
}
