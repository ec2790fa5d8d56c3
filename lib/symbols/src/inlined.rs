//! All the functions at an address: the one that was compiled there, and those inlined into it.

use addr2line::Loader;
use rankfold_profile::Location;

use crate::debug_file::DEBUG_ROOT;
use crate::{Module, debug_file, frames, open_unchanged};

/// Parts of the paths of standard libraries' and compilers' own sources.
const SYSTEM_PATHS: [&str; 5] = ["/usr/include/", "/include/c++/", "/lib/gcc/", "/lib/clang/", "/rustc/"];

fn is_system(frame: &Location) -> bool {
    frame.file.as_ref().is_some_and(|file| SYSTEM_PATHS.iter().any(|part| file.contains(part)))
}

/// For each of `return_offsets`, its frames from the outermost in. A frame that nothing names has no
/// caller. Also gives a sentence if the module's file is no longer the one that ran.
pub fn locate_inlined(module: &Module, return_offsets: &[u64]) -> (Vec<Vec<Location>>, Option<String>) {
    let calls: Vec<u64> = return_offsets.iter().map(|offset| offset.saturating_sub(1)).collect();
    let binary = open_unchanged(module);
    let debug = debug_file::find(module, binary.as_ref().ok(), DEBUG_ROOT.as_ref());
    let problem = (binary.as_ref().err().filter(|_| debug.is_none()))
        .map(|reason| format!("{} {reason}, so its sampled functions have no names.", module.path.display()));

    let files = || debug.iter().chain(&binary);
    let loader = files().filter(|file| file.has_dwarf()).find_map(|file| {
        Loader::new_with_sup(&file.path, debug_file::supplement(file, DEBUG_ROOT.as_ref())).ok()
    });
    let chain = |&call: &u64| {
        let (mut found, mut chain) = (loader.as_ref()?.find_frames(call).ok()?, Vec::new());
        while let Some(frame) = found.next().ok()? {
            chain.push(frames::location(&frame).ok()?);
        }
        Some(chain)
    };
    let mut chains: Vec<_> = calls.iter().map(|call| chain(call).unwrap_or_default()).collect();
    let mut outermost: Vec<_> = chains.iter_mut().map(|chain| chain.pop().unwrap_or_default()).collect();
    files().for_each(|file| file.name_from_symbols(&calls, &mut outermost));
    // What is inlined from the system's headers, or within its libraries, counts as its caller's own.
    let is_packaged = debug.as_ref().is_some_and(|file| file.path.starts_with(DEBUG_ROOT));
    for (chain, outermost) in chains.iter_mut().zip(outermost) {
        chain.retain(|frame| !is_packaged && !is_system(frame));
        chain.push(outermost);
        chain.reverse();
    }
    (chains, problem)
}
