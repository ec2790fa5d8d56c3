//! No rank file or live file may make the reader panic, hang or allocate without bound.
//!
//! Random bytes would never pass a checksum or unpack, so the input is a list of pieces that are
//! framed here as `schemas/rank-file.md` says, and then damaged.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use rankfold_rank_file::{Decompressor, Event, FORMAT_VERSION, FileHeader, LiveImage, RankFile, Run, RunId};

/// Each piece begins with one of these letters, and ends at the next `SEPARATOR`.
const DEFINITION: u8 = b'D';
const RECORDS: u8 = b'R';
const MEASUREMENTS: u8 = b'M';
const TAIL: u8 = b'T';
const RING: u8 = b'S';
const LIVE: u8 = b'L';
const CUT: u8 = b'C';
const SEPARATOR: u8 = 0xfe;
/// Parts the fields of a piece.
const FIELD: u8 = 0xfd;

/// A chunk with sound checksums. `fields` fill its header from the flag of continuation on.
fn chunk(salt: u32, kind: u8, fields: &[u8], payload: &[u8]) -> Vec<u8> {
    let mut chunk = [b"\xF0RKC", &[kind][..], fields].concat();
    chunk.resize(40, 0);
    chunk[12..16].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    chunk.extend(crc32fast::hash(payload).to_le_bytes());
    chunk.extend((crc32fast::hash(&chunk) ^ salt).to_le_bytes());
    [&chunk, payload].concat()
}

fn records(salt: u32, piece: &[u8]) -> Vec<u8> {
    let mut fields = piece.splitn(5, |&byte| byte == FIELD);
    let mut field = || fields.next().unwrap_or_default();
    let front = field();
    let columns = [(); 3].map(|()| zstd::bulk::compress(field(), -5).unwrap());
    chunk(salt, RECORDS_KIND, front, &[&columns.concat(), field()].concat())
}

const DEFINITION_KIND: u8 = 0;
const RECORDS_KIND: u8 = 1;
const MEASUREMENTS_KIND: u8 = 2;
const SNAPSHOT_KIND: u8 = 3;

/// The first field follows the file's header, and the second is the records.
fn live(header: &FileHeader, piece: &[u8]) -> Vec<u8> {
    let mut fields = piece.splitn(2, |&byte| byte == FIELD);
    let mut image = [header.bytes(), fields.next().unwrap_or_default()].concat();
    image.resize(std::mem::offset_of!(LiveImage, records), 0);
    image.extend(fields.next().unwrap_or_default());
    image
}

/// A sound snapshot, in which each `#` is a number that the input chooses.
fn snapshot(changes: &[u8]) -> String {
    let shape =
        r##"{"site":#,"id":#,"op":#,"flags":#,"comm":#,"peer":#,"tag":0,"bytes":#,"received":#,"handle":#}"##;
    let record = format!(r#"{{"shape":{shape},"enter":#,"leave":#}}"#);
    let total = format!(r#"{{"shape":{shape},"calls":#,"messages":#,"inside_ns":#}}"#);
    let calls = format!(r#"{{"kept":[{record},{record},{record}],"totals":[{total}],"busy_ns":#}}"#);
    let thread = format!(r#"{{"first_sequence":#,"continues":false,"next_sequence":#,"calls":{calls}}}"#);
    let template = format!(
        r#"{{"from_ns":#,"threads":{{"0":{thread}}},"definitions":[],"is_damaged":false,"first_comm":#,
        "measurements":{{"measurements":[[#,#,#]],"ring_position":#}},"persistent":{{"1":[[#,{shape}]]}}}}"#
    );
    let mut numbers =
        changes.iter().map(|&byte| if byte < 192 { byte.into() } else { u64::MAX >> (byte - 192) });
    let fill = |part: &str| match part.strip_suffix('#') {
        Some(text) => format!("{text}{}", numbers.next().unwrap_or(0)),
        None => part.to_owned(),
    };
    template.split_inclusive('#').map(fill).collect()
}

fn read(rank: RankFile) {
    for communicator in rank.communicators.iter() {
        assert!(communicator.members.iter().take(100).flatten().all(|member| member < RANKS));
    }
    rank.measurements.read(|_| ());
    let mut decompressor = Decompressor::default();
    for mut thread in rank.threads {
        let mut now_ns = 0;
        while let Some(event) = thread.next_event(&mut decompressor) {
            if let Event::Call(call) = event {
                assert!(!call.shapes.is_empty());
                assert!(now_ns <= call.enter_ns && call.enter_ns <= call.leave_ns);
                assert!(call.inside_ns <= call.leave_ns - call.enter_ns);
                assert!(call.work_ns() <= call.leave_ns - call.enter_ns - call.inside_ns);
                now_ns = call.leave_ns;
            }
        }
    }
}

const RANKS: u32 = 4;

fuzz_target!(|data: &[u8]| {
    static RUN: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let ranks = RUN.path().join("ranks");
    _ = fs::remove_dir_all(&ranks);
    fs::create_dir(&ranks).unwrap();

    let version = if data.first() == Some(&b'1') { 1 } else { FORMAT_VERSION };
    let header = FileHeader::of_version(version, RunId(1), 0, RANKS);
    let mut salt = u32::from_le_bytes(*header.bytes().last_chunk().unwrap());
    let mut file = header.bytes().to_vec();
    for piece in data.split(|&byte| byte == SEPARATOR) {
        match piece {
            [DEFINITION, text @ ..] => file.extend(chunk(salt, DEFINITION_KIND, &[], text)),
            [RECORDS, rest @ ..] => file.extend(records(salt, rest)),
            [MEASUREMENTS, rest @ ..] => file.extend(chunk(salt, MEASUREMENTS_KIND, &[], rest)),
            [TAIL, changes @ ..] => {
                file.extend(chunk(salt, DEFINITION_KIND, &[], br#"{"bounded":{"from_ns":1}}"#));
                file.extend(chunk(
                    salt,
                    SNAPSHOT_KIND,
                    &[],
                    &zstd::bulk::compress(snapshot(changes).as_bytes(), -5).unwrap(),
                ));
                // The pieces that follow are the chunks of generation 0.
                salt ^= 1;
            }
            [RING, rest @ ..] => {
                file.extend(chunk(salt, DEFINITION_KIND, &[], br#"{"source":{"sampling":{"period_ns":1}}}"#));
                let mut ring = [header.bytes(), rest].concat();
                ring.resize(8 * rankfold_rank_file::measure::Ring::WORDS, 0);
                fs::write(ranks.join("0.samples"), ring).unwrap();
            }
            [LIVE, thread, rest @ ..] => {
                fs::write(ranks.join(format!("0.{}.live", thread % 4)), live(&header, rest)).unwrap();
            }
            [CUT, bytes] => file.truncate(file.len().saturating_sub(usize::from(*bytes))),
            junk => file.extend(junk),
        }
    }
    fs::write(ranks.join("0.rkf"), file).unwrap();

    let files = Run::discover(&[&ranks]).map(|run| run.files).unwrap_or_default();
    files.iter().filter_map(|paths| RankFile::open(paths).ok()).for_each(read);
});
