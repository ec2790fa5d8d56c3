//! Finds the MPI library at the program's first call, and the definitions that our exports hide.

use std::ffi::{CStr, CString};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use rankfold_mpi_api::abi::{self, Abi, Handle, LANDMARK, MAX_LIBRARY_VERSION_BYTES, SUCCESS};
use rustc_hash::FxHashSet;

use super::{LIBRARY, Library, OWN_NAMES, binding, call_with_words, out};
use crate::arch::Caller;
use crate::fault::catch_panic;
use crate::modules;
use crate::sources::mpi::exports::{EXPORTS, Export};
use crate::symbols::Scope;

/// The program began with an MPI that gets the calls of every module.
static IS_GLOBAL: AtomicBool = AtomicBool::new(false);

pub fn on_load() {
    // Open MPI makes itself global later, which rebinds no loaded module.
    IS_GLOBAL.store(Scope::AFTER_US.find(c"MPI_Init").is_some(), Ordering::Relaxed);
    binding::correct_first_modules();
}

/// Whether `module` was loaded apart with a serial stand-in for MPI, as MUMPS has. A real MPI may be
/// loaded beside it, and must not get its calls.
pub fn has_private_stub(module: &CStr) -> bool {
    stub_scope(module).is_some()
}

fn stub_scope(module: &CStr) -> Option<Scope> {
    if IS_GLOBAL.load(Ordering::Relaxed) {
        return None;
    }
    Scope::of(module).filter(|scope| scope.find(c"MPI_Init").is_some() && scope.find(LANDMARK).is_none())
}

/// The definition in the caller's own serial stand-in, if it has one.
#[cold]
#[inline(never)]
pub fn private_stub(export: &Export, caller: Caller) -> Option<usize> {
    let find = || {
        stub_scope(&modules::containing(caller.return_address)?.name)?
            .find(&CString::new(export.name()?).ok()?)
    };
    if export.is_profiling || IS_GLOBAL.load(Ordering::Relaxed) { None } else { catch_panic(find)? }
}

/// The definition that `export` hides, or else the error code for a call that cannot be made.
/// `refuse` is told the title of a library whose ABI is unknown.
pub fn link(export: &Export, refuse: fn(&str)) -> Result<usize, i32> {
    static LINKED: Once = Once::new();
    let next = || Some(export.linked.load(Ordering::Acquire)).filter(|&next| next != 0);
    if next().is_none() {
        catch_panic(|| {
            let name = CString::new(export.name()?).ok()?;
            let scope = Scope::providing(LANDMARK).or_else(|| Scope::providing(&name))?;
            LINKED.call_once(|| link_all(scope, refuse));
            Some(())
        });
    }
    next().ok_or_else(|| Library::get().map_or(abi::STANDARD.err_other, |library| library.abi.err_other))
}

fn link_all(scope: Scope, refuse: fn(&str)) {
    let (mut absent, mut found) = (FxHashSet::default(), Vec::new());
    for export in &EXPORTS {
        let Some(name) = export.name().and_then(|name| CString::new(name).ok()) else { continue };
        // Another tool that was preloaded comes before the library.
        match Scope::AFTER_US.find(&name).or_else(|| scope.find(&name)) {
            Some(next) => found.push((export, next)),
            None => drop(absent.insert(name)),
        }
    }
    catch_panic(|| match identify(scope) {
        Ok(library) => drop(LIBRARY.set(library)),
        Err(title) => refuse(&title),
    });
    // Only now, so that a thread that finds its function linked also finds the library identified.
    let is_counting = crate::sources::counters::is_wanted();
    for (export, next) in found {
        export.linked.store(next, Ordering::Release);
        export.next.store(if is_counting { 0 } else { next }, Ordering::Release);
    }
    binding::withdraw(&absent);
}

/// Fails with the library's own account of itself.
fn identify(outer: Scope) -> Result<Library, String> {
    let landmark = outer.find(LANDMARK).ok_or("it has no profiling interface")?;
    let module = modules::containing(landmark);
    let scope = module.as_ref().and_then(|module| Scope::of(&module.name)).unwrap_or(outer);
    let mut version = vec![0u8; MAX_LIBRARY_VERSION_BYTES + 1];
    // SAFETY: no ABI allows longer text, and this may be called before `MPI_Init`.
    unsafe { call_with_words(landmark, &[out(&mut version[..]), out(&mut 0i32)]) };
    let version = CStr::from_bytes_until_nul(&version).unwrap_or_default().to_string_lossy();
    let title = title_of(&version);

    // A layer that translates another ABI repeats the version text of the library beneath it, and may link
    // to that library. So a symbol proves an ABI only if the module that takes the calls defines it.
    let addresses = module.map(|module| module.range()).unwrap_or_default();
    let find_here = |name| scope.find(name).filter(|address| addresses.contains(address));
    let find_handle = |handle| match handle {
        Handle::Value(value) => Some(value),
        // An executable may hold the one copy of a variable that counts.
        Handle::AddressOf(name) => find_here(name).map(|own| Scope::GLOBAL.find(name).unwrap_or(own)),
    };
    let is_mpich = abi::MPICH_FAMILY.iter().any(|name| version.contains(name));
    let abi: Abi = if find_here(c"PMPI_Abi_get_version").is_some_and(has_standard_abi) {
        abi::STANDARD
    } else if is_mpich && find_here(abi::MPICH_LANDMARK).is_some() {
        abi::MPICH
    } else {
        abi::OPEN_MPI
    };
    let find_own = |names: &&[&str]| {
        names.iter().find_map(|name| scope.find(&CString::new(format!("PMPI_{name}")).ok()?)).unwrap_or(0)
    };
    Ok(Library {
        handles: abi.handles.try_map(find_handle).ok_or_else(|| title.clone())?,
        handle_mask: usize::MAX >> (usize::BITS as usize - 8 * abi.handle_bytes),
        abi,
        title,
        addresses,
        own: OWN_NAMES.iter().map(find_own).collect(),
    })
}

/// The first line of a version text, and the next if the first only leads up to it.
fn title_of(version: &str) -> String {
    let leads_on = version.lines().next().is_some_and(|line| line.trim_end().ends_with(':'));
    let lines = version.lines().take(1 + usize::from(leads_on));
    let words = lines.flat_map(|line| line.split(", package").take(1)).flat_map(str::split_whitespace);
    words.collect::<Vec<_>>().join(" ")
}

/// MPICH has `MPI_Abi_get_version` whichever ABI it was built for, and answers -1 for its own.
fn has_standard_abi(get_version: usize) -> bool {
    let (mut major, mut minor) = (0i32, 0i32);
    // SAFETY: it writes two ints, and may be called before `MPI_Init`.
    unsafe { call_with_words(get_version, &[out(&mut major), out(&mut minor)]) == SUCCESS && major == 1 }
}
