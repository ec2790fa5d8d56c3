//! Sampled stacks, which the viewer makes flame graphs of, and meters as counter tracks.

use std::hash::BuildHasher;

use rankfold_fold::timeline::{Plot, RankTracks, ShownSample};
use rankfold_fold::{RankDefinitions, Stacks};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::blocks::Blocks;
use super::layout::{Layout, PID};
use super::proto::track_descriptor::ChildOrdering;
use super::proto::track_event::Type;
use super::proto::{
    Callstack, CounterDescriptor, Frame, InternedData, InternedName, Mapping, PerfSample, TracePacket,
    TrackDescriptor,
};
use super::sequence::Sequence;

const METERS: &str = "Resources and counters";
/// `MODE_USER`
const IN_PROGRAM: u32 = 2;

/// Describes a track that only holds others. Every worker gives it the same uuid, above those of the layout.
fn group(name: &str, parent_uuid: Option<u64>, ordering: ChildOrdering, blocks: &mut Blocks) -> u64 {
    let uuid = FxBuildHasher.hash_one(name) | 1 << 62;
    let (name, child_ordering) = (Some(name.to_owned()), Some(ordering as i32));
    let track = TrackDescriptor { uuid: Some(uuid), name, parent_uuid, child_ordering, ..Default::default() };
    blocks.add(&TracePacket { track_descriptor: Some(track), ..TracePacket::default() });
    uuid
}

/// Meters lie apart from the ranks' threads, so that those stay close together.
pub fn write_plots(plots: &[Plot], origin_ns: u64, layout: &mut Layout, blocks: &mut Blocks) {
    for plot in plots {
        let all = group(METERS, None, ChildOrdering::ByName, blocks);
        let track = TrackDescriptor {
            name: Some(plot.label.clone()),
            parent_uuid: Some(group(&plot.title, Some(all), ChildOrdering::ByRank, blocks)),
            sibling_order_rank: Some(plot.rank as i32),
            counter: Some(CounterDescriptor { y_axis_share_key: Some(plot.title.clone()), unit: None }),
            ..TrackDescriptor::default()
        };
        let mut sequence = Sequence::open(layout.track(track, blocks), origin_ns, blocks);
        for &(at_ns, value) in &plot.points {
            sequence.event().double_counter_value = Some(value);
            sequence.emit(Type::Counter, at_ns);
        }
    }
}

/// The sampler numbers threads in its own way, so all but the main one come after those that made calls.
fn sampled_threads(rank: &RankTracks, tracks: u32) -> impl Iterator<Item = (u32, &[ShownSample])> {
    let mut last = tracks.max(1) - 1;
    rank.samples.chunk_by(|a, b| a.thread == b.thread).map(move |samples| {
        last += u32::from(samples[0].thread > 0);
        (if samples[0].thread > 0 { last } else { 0 }, samples)
    })
}

/// How many thread ids the rank needs.
pub fn thread_ids(rank: &RankTracks, own: &RankDefinitions) -> u32 {
    sampled_threads(rank, own.tracks()).map(|(thread, _)| thread + 1).fold(own.tracks(), u32::max)
}

pub fn write_samples(
    rank: &RankTracks,
    own: &RankDefinitions,
    stacks: &Stacks,
    origin_ns: u64,
    layout: &mut Layout,
    blocks: &mut Blocks,
) {
    for (thread, samples) in sampled_threads(rank, own.tracks()) {
        let (number, tid) = match layout.tid(rank.rank, 0).filter(|_| thread == 0) {
            Some(tid) => (layout.next_number(), tid),
            None => {
                let name = format!("Rank {} sampled thread {}", rank.rank, samples[0].thread);
                layout.thread(rank.rank, thread, name, blocks)
            }
        };
        let mut sequence = Sequence::open(number, origin_ns, blocks);
        let (mut known_stacks, mut known_functions) = (FxHashSet::default(), FxHashSet::default());
        let mut modules = FxHashMap::default();
        let id = |index: u32| u64::from(index) + 1;
        for sample in samples {
            let mut describe = || {
                let mut data = InternedData::default();
                for function in
                    stacks.functions_of(sample.stack).filter(|&function| known_functions.insert(function))
                {
                    let (iid, name) = (Some(id(function)), &stacks.functions[function as usize]);
                    let mapping_id = *modules.entry(&name.module).or_insert_with(|| {
                        data.mapping_paths.push(InternedName { iid, name: Some(name.module.clone()) });
                        data.mappings.push(Mapping { iid, path_string_ids: vec![id(function)] });
                        iid
                    });
                    data.function_names.push(InternedName { iid, name: Some(name.name.clone()) });
                    data.frames.push(Frame { iid, function_name_id: iid, mapping_id, rel_pc: iid });
                }
                let mut frame_ids: Vec<_> = stacks.functions_of(sample.stack).map(id).collect();
                frame_ids.reverse();
                data.callstacks.push(Callstack { iid: Some(u64::from(sample.stack.0)), frame_ids });
                data
            };
            let interned_data = known_stacks.insert(sample.stack).then(&mut describe);
            let perf_sample = Some(PerfSample {
                pid: Some(PID),
                tid: Some(tid),
                callstack_iid: Some(u64::from(sample.stack.0)),
                cpu_mode: Some(IN_PROGRAM),
            });
            sequence.emit_packet(
                TracePacket { interned_data, perf_sample, ..TracePacket::default() },
                sample.at_ns,
            );
        }
    }
}
