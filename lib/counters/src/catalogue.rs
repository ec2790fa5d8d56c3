//! The events that Linux names alike on all processors, under perf's names and PAPI's.

use perf_event_open_sys::bindings::*;

use crate::event::Event;

/// The first name is the usual one.
const HARDWARE: &[(&[&str], u32, &str)] = &[
    (&["cycles", "cpu-cycles"], PERF_COUNT_HW_CPU_CYCLES, "processor cycles"),
    (&["instructions"], PERF_COUNT_HW_INSTRUCTIONS, "instructions completed"),
    (&["ref-cycles"], PERF_COUNT_HW_REF_CPU_CYCLES, "cycles at the nominal frequency"),
    (&["bus-cycles"], PERF_COUNT_HW_BUS_CYCLES, "bus cycles"),
    (&["cache-references"], PERF_COUNT_HW_CACHE_REFERENCES, "accesses, mostly to the last level of cache"),
    (&["cache-misses"], PERF_COUNT_HW_CACHE_MISSES, "misses, mostly of the last level of cache"),
    (&["branches", "branch-instructions"], PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "branches completed"),
    (&["branch-misses"], PERF_COUNT_HW_BRANCH_MISSES, "mispredicted branches"),
    (
        &["stalled-cycles-frontend"],
        PERF_COUNT_HW_STALLED_CYCLES_FRONTEND,
        "cycles without an instruction to issue",
    ),
    (
        &["stalled-cycles-backend"],
        PERF_COUNT_HW_STALLED_CYCLES_BACKEND,
        "cycles stalled on execution or memory",
    ),
];

const SOFTWARE: &[(&[&str], u32, &str)] = &[
    (&["task-clock"], PERF_COUNT_SW_TASK_CLOCK, "nanoseconds on a CPU"),
    (&["cpu-clock"], PERF_COUNT_SW_CPU_CLOCK, "the same, by the CPU's own timer"),
    (&["page-faults", "faults"], PERF_COUNT_SW_PAGE_FAULTS, "page faults"),
    (&["minor-faults"], PERF_COUNT_SW_PAGE_FAULTS_MIN, "page faults served from memory"),
    (&["major-faults"], PERF_COUNT_SW_PAGE_FAULTS_MAJ, "page faults that read a disk"),
    (&["context-switches", "cs"], PERF_COUNT_SW_CONTEXT_SWITCHES, "times that a thread left its CPU"),
    (&["cpu-migrations", "migrations"], PERF_COUNT_SW_CPU_MIGRATIONS, "moves to another CPU"),
];

const CACHES: &[(&str, u32, &str)] = &[
    ("L1-dcache", PERF_COUNT_HW_CACHE_L1D, "the level 1 data cache"),
    ("L1-icache", PERF_COUNT_HW_CACHE_L1I, "the level 1 instruction cache"),
    ("LLC", PERF_COUNT_HW_CACHE_LL, "the last level of cache"),
    ("dTLB", PERF_COUNT_HW_CACHE_DTLB, "the data TLB"),
    ("iTLB", PERF_COUNT_HW_CACHE_ITLB, "the instruction TLB"),
    ("node", PERF_COUNT_HW_CACHE_NODE, "local memory"),
];

const CACHE_ACCESSES: &[(&str, u32, u32, &str)] = &[
    ("loads", PERF_COUNT_HW_CACHE_OP_READ, PERF_COUNT_HW_CACHE_RESULT_ACCESS, "loads from"),
    ("load-misses", PERF_COUNT_HW_CACHE_OP_READ, PERF_COUNT_HW_CACHE_RESULT_MISS, "loads that miss"),
    ("stores", PERF_COUNT_HW_CACHE_OP_WRITE, PERF_COUNT_HW_CACHE_RESULT_ACCESS, "stores to"),
    ("store-misses", PERF_COUNT_HW_CACHE_OP_WRITE, PERF_COUNT_HW_CACHE_RESULT_MISS, "stores that miss"),
];

/// PAPI defines its presets for each processor. These are the nearest of the kernel's events.
const PRESETS: &[(&str, &str)] = &[
    ("PAPI_TOT_CYC", "cycles"),
    ("PAPI_TOT_INS", "instructions"),
    ("PAPI_REF_CYC", "ref-cycles"),
    ("PAPI_BR_INS", "branches"),
    ("PAPI_BR_MSP", "branch-misses"),
    ("PAPI_L1_DCM", "L1-dcache-load-misses"),
    ("PAPI_L1_LDM", "L1-dcache-load-misses"),
    ("PAPI_L1_STM", "L1-dcache-store-misses"),
    ("PAPI_L1_ICM", "L1-icache-load-misses"),
    ("PAPI_L3_TCA", "cache-references"),
    ("PAPI_L3_TCM", "cache-misses"),
    ("PAPI_L3_LDM", "LLC-load-misses"),
    ("PAPI_TLB_DM", "dTLB-load-misses"),
    ("PAPI_TLB_IM", "iTLB-load-misses"),
    ("PAPI_LD_INS", "L1-dcache-loads"),
    ("PAPI_SR_INS", "L1-dcache-stores"),
    ("PAPI_RES_STL", "stalled-cycles-backend"),
];

pub struct Listed {
    pub name: String,
    pub meaning: String,
    pub event: Event,
    other_names: &'static [&'static str],
}

pub fn listed() -> Vec<Listed> {
    let entry = |name: &str, other_names, kind, config, meaning: String| Listed {
        name: name.to_owned(),
        event: Event::new(name, kind, config),
        meaning,
        other_names,
    };
    let mut all = Vec::new();
    for (kind, events) in [(PERF_TYPE_HARDWARE, HARDWARE), (PERF_TYPE_SOFTWARE, SOFTWARE)] {
        for &(names, config, meaning) in events {
            all.push(entry(names[0], &names[1..], kind, config.into(), meaning.to_owned()));
        }
    }
    for (cache, id, place) in CACHES {
        for (access, operation, result, what) in CACHE_ACCESSES {
            let config = u64::from(id | operation << 8 | result << 16);
            all.push(entry(
                &format!("{cache}-{access}"),
                &[],
                PERF_TYPE_HW_CACHE,
                config,
                format!("{what} {place}"),
            ));
        }
    }
    let preset = |(name, same): &(&str, &str)| {
        let attributes = all.iter().find(|listed| listed.name == *same)?.event.attributes;
        Some(entry(name, &[], attributes.type_, attributes.config, format!("counted as {same}")))
    };
    let presets: Vec<_> = PRESETS.iter().filter_map(preset).collect();
    all.into_iter().chain(presets).collect()
}

pub fn find(name: &str) -> Option<Event> {
    let plain = |name: &str| name.to_ascii_lowercase().replace('_', "-");
    let is_it = |listed: &Listed| {
        listed.other_names.iter().chain([&listed.name.as_str()]).any(|known| plain(known) == plain(name))
    };
    listed().into_iter().find(is_it).map(|listed| listed.event)
}
