//! Kokkos, which loads the library that a variable names, and looks up these functions in it.

use std::env;
use std::ffi::{OsString, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use rankfold_launch::{KOKKOS_OLD_VARIABLE, KOKKOS_VARIABLE};
use rankfold_rank_file::{Label, Mark};

use super::annotate::{Api, Name, annotate};
use crate::symbols::Scope;

/// Kokkos reads only the old variable before 3.7. From then on it warns of that, and aborts if the two differ.
pub fn choose_variable() {
    let own = crate::modules::containing(choose_variable as *const () as usize);
    let own = own.map(|module| OsString::from_vec(module.name.to_bytes().to_vec()));
    let Some(own) = own.filter(|own| env::var_os(KOKKOS_VARIABLE).as_ref() == Some(own)) else { return };
    let is_old = || {
        let has = |name| Scope::GLOBAL.find(name).is_some();
        has(c"_ZN6Kokkos10initializeERiPPc")
            && !has(c"_ZN6Kokkos10initializeERKNS_22InitializationSettingsE")
            && !env::args_os().any(|word| word.as_bytes().starts_with(b"--kokkos-tools-lib"))
    };
    // SAFETY: libraries are still being set up, so the program has started no thread.
    unsafe {
        match env::var_os(KOKKOS_OLD_VARIABLE) {
            Some(old) if old == "rankfold" => env::set_var(KOKKOS_OLD_VARIABLE, own),
            None if is_old() => env::set_var(KOKKOS_OLD_VARIABLE, own),
            // A script between `rankfold-run` and the program has chosen another tool.
            Some(old) if old != own => env::remove_var(KOKKOS_VARIABLE),
            _ => {}
        }
    }
}

/// Kokkos would otherwise wait for the device at each event, which changes how the program runs.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_request_tool_settings(_count: u32, requires_global_fencing: &mut bool) {
    *requires_global_fencing = false;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_push_profile_region(name: *const c_char) {
    // SAFETY: Kokkos gives the name as a C string.
    annotate(Mark::Begin, unsafe { Name::at(name) }, Api::Kokkos.handle(0));
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_pop_profile_region() {
    annotate(Mark::End, Name::ANY, Api::Kokkos.handle(0));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_profile_event(name: *const c_char) {
    // SAFETY: Kokkos gives the name as a C string.
    annotate(Mark::Moment, unsafe { Name::at(name) }, 0);
}

macro_rules! kernels {
    ($($begin:ident $end:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $begin(name: *const c_char, _device: u32, _kernel: *mut u64) {
            // SAFETY: Kokkos gives the name as a C string.
            annotate(Mark::Begin, unsafe { Name::at(name) }, Api::KokkosKernel.handle(0));
        }

        #[unsafe(no_mangle)]
        extern "C" fn $end(_kernel: u64) {
            annotate(Mark::End, Name::ANY, Api::KokkosKernel.handle(0));
        }
    )*};
}

kernels! {
    kokkosp_begin_parallel_for kokkosp_end_parallel_for;
    kokkosp_begin_parallel_reduce kokkosp_end_parallel_reduce;
    kokkosp_begin_parallel_scan kokkosp_end_parallel_scan;
}

/// A section is known by its label.
#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_create_profile_section(name: *const c_char, section: *mut u32) {
    // SAFETY: Kokkos gives the name as a C string, and a place for the number.
    unsafe { section.write(Name::at(name).register().0) };
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_start_profile_section(section: u32) {
    annotate(Mark::RangeBegin, Name::Known(Label(section)), Api::Kokkos.handle(section.into()));
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_stop_profile_section(section: u32) {
    annotate(Mark::RangeEnd, Name::ANY, Api::Kokkos.handle(section.into()));
}
