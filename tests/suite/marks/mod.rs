//! Regions, OpenMP and file I/O in real jobs. The fold's own tests check the arithmetic exactly.

mod apis;
mod files;
mod openmp;
mod regions;

use rankfold_profile::{Profile, Region};

const MS: u64 = 1_000_000;

#[track_caller]
fn region<'a>(profile: &'a Profile, name: &str) -> &'a Region {
    let found = profile.regions.iter().find(|region| region.name == name);
    found.unwrap_or_else(|| panic!("no {name} in {:?}", paths(profile)))
}

/// Each node of the tree as "outer/inner CALLS", in order of the text.
fn paths(profile: &Profile) -> Vec<String> {
    let (mut path, mut paths) = (Vec::new(), Vec::new());
    for node in &profile.region_tree {
        path.truncate(node.depth as usize);
        path.push(node.region.name.as_str());
        paths.push(format!("{} {}", path.join("/"), node.region.calls));
    }
    paths.sort();
    paths
}

/// How many slices of each name the threads' `track`s hold, as "NAME COUNT".
fn slices(run: &rankfold_tests::Run, track: &str) -> Vec<String> {
    let sql = format!(
        "select s.name || ' ' || count(*) line from slice s join track t on s.track_id = t.id
         where t.name like 'Rank % {track}' group by s.name order by 1"
    );
    run.query(&sql).iter().map(|row| row["line"].as_str().unwrap().to_owned()).collect()
}
