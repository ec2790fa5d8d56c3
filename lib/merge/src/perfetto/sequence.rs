//! The events of one track, as a sequence with its own clock and interned names.

use rankfold_fold::timeline::Counter;
use rankfold_fold::{SiteId, SubjectId};
use rankfold_profile::Location;
use rustc_hash::FxHashMap;

use super::blocks::Blocks;
use super::proto::clock_snapshot::Clock;
use super::proto::track_event::Type;
use super::proto::{
    ClockSnapshot, DebugAnnotation, InternedData, InternedName, SourceLocation, TracePacket,
    TracePacketDefaults, TrackEvent, TrackEventDefaults,
};

const BOOTTIME: u32 = 6;
const OWN_CLOCK: u32 = 64;
const STATE_CLEARED: u32 = 1;

/// Builds one event at a time: set what it has, then [`Self::emit`] it.
pub struct Sequence<'a> {
    blocks: &'a mut Blocks,
    /// Used again for each event, with the memory of its lists.
    packet: TracePacket,
    now_ns: u64,
    /// Names are constants, so their address tells them apart.
    event_names: FxHashMap<*const str, u64>,
    /// A track has these or those, so their numbers cannot clash.
    subjects: FxHashMap<SubjectId, u64>,
    argument_names: FxHashMap<*const str, u64>,
    texts: FxHashMap<u32, u64>,
    locations: FxHashMap<u32, u64>,
}

/// The number of `key` in `known`. If it is new, `add` puts it into `packet`.
fn intern<K: Eq + std::hash::Hash>(
    known: &mut FxHashMap<K, u64>,
    key: K,
    packet: &mut TracePacket,
    add: impl FnOnce(&mut InternedData, Option<u64>),
) -> Option<u64> {
    let next = known.len() as u64 + 1;
    let add_next = || {
        add(packet.interned_data.get_or_insert_default(), Some(next));
        next
    };
    Some(*known.entry(key).or_insert_with(add_next))
}

fn named(iid: Option<u64>, name: &str) -> InternedName {
    InternedName { iid, name: Some(name.to_owned()) }
}

impl<'a> Sequence<'a> {
    /// `origin_ns` becomes time zero.
    pub fn open(track: u32, origin_ns: u64, blocks: &'a mut Blocks) -> Self {
        let clock =
            |id| Clock { clock_id: Some(id), timestamp: Some(0), is_incremental: Some(id == OWN_CLOCK) };
        let packet = TracePacket { trusted_packet_sequence_id: Some(track), ..TracePacket::default() };
        blocks.add(&TracePacket {
            sequence_flags: Some(STATE_CLEARED),
            clock_snapshot: Some(ClockSnapshot { clocks: vec![clock(BOOTTIME), clock(OWN_CLOCK)] }),
            trace_packet_defaults: Some(TracePacketDefaults {
                track_event_defaults: Some(TrackEventDefaults { track_uuid: Some(track.into()) }),
                timestamp_clock_id: Some(OWN_CLOCK),
            }),
            ..packet.clone()
        });
        let [event_names, argument_names] = Default::default();
        let [texts, locations] = Default::default();
        Self {
            blocks,
            packet,
            now_ns: origin_ns,
            event_names,
            subjects: FxHashMap::default(),
            argument_names,
            texts,
            locations,
        }
    }

    pub fn event(&mut self) -> &mut TrackEvent {
        self.packet.track_event.get_or_insert_default()
    }

    pub fn name(&mut self, name: &'static str) -> &mut Self {
        let add = |data: &mut InternedData, iid| data.event_names.push(named(iid, name));
        self.event().name_iid = intern(&mut self.event_names, name, &mut self.packet, add);
        self
    }

    pub fn subject<N: AsRef<str>>(&mut self, subject: SubjectId, name: impl FnOnce() -> N) {
        let add = |data: &mut InternedData, iid| data.event_names.push(named(iid, name().as_ref()));
        self.event().name_iid = intern(&mut self.subjects, subject, &mut self.packet, add);
    }

    pub fn location(&mut self, SiteId(key): SiteId, location: &Location) -> &mut Self {
        let add = |data: &mut InternedData, iid| {
            let Location { caller, file, line } = location.clone();
            let location =
                SourceLocation { iid, file_name: file, function_name: Some(caller), line_number: line };
            data.source_locations.push(location);
        };
        self.event().source_location_iid = intern(&mut self.locations, key, &mut self.packet, add);
        self
    }

    fn argument(
        &mut self,
        name: &'static str,
        uint_value: Option<u64>,
        string_value_iid: Option<u64>,
    ) -> &mut Self {
        let add = |data: &mut InternedData, iid| data.debug_annotation_names.push(named(iid, name));
        let name_iid = intern(&mut self.argument_names, name, &mut self.packet, add);
        self.event().debug_annotations.push(DebugAnnotation { name_iid, uint_value, string_value_iid });
        self
    }

    /// Adds an argument, if there is a `value`.
    pub fn number(&mut self, name: &'static str, value: impl Into<Option<u64>>) -> &mut Self {
        match value.into() {
            None => self,
            value => self.argument(name, value, None),
        }
    }

    /// `key` stands for `text` throughout the sequence.
    pub fn text(&mut self, name: &'static str, key: u32, text: &str) -> &mut Self {
        let add = |data: &mut InternedData, iid| data.debug_annotation_string_values.push(named(iid, text));
        let iid = intern(&mut self.texts, key, &mut self.packet, add);
        self.argument(name, None, iid)
    }

    /// Writes the event at `at_ns`, or at the time of the one before if that is later.
    pub fn emit(&mut self, kind: Type, at_ns: u64) {
        self.packet.timestamp = Some(at_ns.saturating_sub(self.now_ns));
        self.now_ns = self.now_ns.max(at_ns);
        self.event().r#type = Some(kind as i32);
        self.blocks.add(&self.packet);
        self.packet.interned_data = None;
        prost::Message::clear(self.event());
    }

    /// As [`Self::emit`], for a packet that holds no track event.
    pub fn emit_packet(&mut self, packet: TracePacket, at_ns: u64) {
        let TracePacket { trusted_packet_sequence_id, .. } = self.packet;
        let timestamp = Some(at_ns.saturating_sub(self.now_ns));
        self.now_ns = self.now_ns.max(at_ns);
        self.blocks.add(&TracePacket { timestamp, trusted_packet_sequence_id, ..packet });
    }

    pub fn counter(&mut self, counter: &Counter) {
        let starts = (0..).map(|at| counter.start_ns + at * counter.step_ns);
        let mut last = None;
        for (at_ns, mean) in starts.zip(counter.means.iter().copied()).chain([(counter.end_ns, 0.0)]) {
            if last.replace(mean) != Some(mean) {
                self.event().double_counter_value = Some(mean);
                self.emit(Type::Counter, at_ns);
            }
        }
    }
}
