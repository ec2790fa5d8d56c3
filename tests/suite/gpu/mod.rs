//! `--gpu`: OpenCL on a real asynchronous device, and CUDA and NCCL from tapes.

mod cuda;
mod opencl;

use std::collections::BTreeMap;

use rankfold_profile::{Gpu, Profile};
use rankfold_tests::Run;

#[track_caller]
fn gpu(profile: &Profile) -> &Gpu {
    profile.gpu.as_ref().unwrap_or_else(|| panic!("no GPU work was recorded: {:?}", profile.notes))
}

fn kernel_calls(profile: &Profile) -> BTreeMap<&str, u64> {
    gpu(profile).kernels.iter().map(|kernel| (kernel.name.as_str(), kernel.calls)).collect()
}

/// The calls and bytes of each kind.
fn copies(profile: &Profile) -> BTreeMap<&str, (u64, u64)> {
    gpu(profile).copies.iter().map(|copy| (copy.name.as_str(), (copy.calls, copy.bytes))).collect()
}

/// Its kind and ranks.
fn first_finding(run: &Run) -> [String; 2] {
    let text = run.report(["--csv", "findings"]).succeeded().stdout;
    let mut rows = csv::Reader::from_reader(text.as_bytes()).into_deserialize::<BTreeMap<String, String>>();
    let row = rows.next().unwrap_or_else(|| panic!("no finding:\n{}", run.report([]).stdout)).unwrap();
    ["kind", "ranks"].map(|column| row[column].clone())
}

/// The arrows that run forward from a thread's launch to a queue, as "launch > operation, count".
fn arrows(run: &Run) -> Vec<String> {
    let [errors, arrows] = rankfold_tests::queries(
        &run.trace(),
        [
            "select name from stats where value > 0 and severity != 'info' union select name from slice where dur < 0",
            "select a.name || ' > ' || b.name || ', ' || count(*) arrow from flow
             join slice a on a.id = slice_out join slice b on b.id = slice_in
             join thread_track t on t.id = b.track_id join thread using (utid)
             where thread.name glob 'Rank * GPU *' and a.ts <= b.ts group by a.name, b.name order by 1",
        ],
    );
    assert!(errors.is_empty(), "{errors:?}");
    arrows.iter().map(|row| row["arrow"].as_str().unwrap().to_owned()).collect()
}
