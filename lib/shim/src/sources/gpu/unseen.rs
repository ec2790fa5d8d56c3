//! Notices a GPU whose work was not recorded, since the time that a rank waits for it passes for computing.

use std::ffi::{CStr, c_int};

use rankfold_launch::CUDA_VARIABLE;

use super::recording::{SWITCH, say_unseen};
use super::{cuda, opencl};
use crate::modules;
use crate::symbols::{Scope, dynamic};

/// Whether the process has made a context on one of NVIDIA's devices. Having the driver loaded says nothing,
/// since MPI libraries load it to list the devices.
fn has_used_cuda() -> Option<bool> {
    const DEINITIALIZED: c_int = 4;
    type ContextState = extern "C" fn(device: c_int, flags: &mut u32, is_active: &mut c_int) -> c_int;
    let address = Scope::of(&modules::named("libcuda.so")?.name)?.find(c"cuDevicePrimaryCtxGetState")?;
    // SAFETY: that is the function's type. It starts nothing, and fails if the driver has not been started.
    let state = unsafe { std::mem::transmute::<usize, ContextState>(address) };
    let is_active = |device| {
        let mut is_active = 0;
        match state(device, &mut 0, &mut is_active) {
            0 => Some(is_active != 0),
            // The process is exiting, and had started the driver.
            DEINITIALIZED => Some(true),
            _ => None,
        }
    };
    Some((0..).map_while(is_active).any(|is_active| is_active))
}

/// Whether the process has the `runtime`, and code that can call its `launch`.
fn can_launch(runtime: &str, launch: &CStr) -> bool {
    // SAFETY: the loader keeps each module while it is visited.
    let calls_it =
        |module| (!unsafe { dynamic::references(&module, |name| name == launch) }.is_empty()).then_some(());
    modules::named(runtime).is_some() && modules::find_map(calls_it).is_some()
}

/// A runtime that has started our part for it is left out, since that part speaks for itself.
pub fn explain() {
    const ADVICE: &str = "Waiting for a GPU counts as computing. To see it, record with --gpu.";
    if !cuda::has_called() && has_used_cuda() == Some(true) {
        say_unseen(if SWITCH.is_on() {
            format!("CUDA work is not recorded: {CUDA_VARIABLE} names another tool, or was changed.")
        } else {
            format!("The program used CUDA. {ADVICE}")
        });
    }
    if !opencl::has_called() && can_launch("libOpenCL", c"clEnqueueNDRangeKernel") {
        let reason = "None is recorded: it never started OpenCL, or its loader takes no layers, as before ocl-icd 2.3.";
        say_unseen(format!(
            "The program can launch OpenCL kernels. {}",
            if SWITCH.is_on() { reason } else { ADVICE }
        ));
    }
    if can_launch("libamdhip64", c"hipLaunchKernel") {
        say_unseen(
            "The program can launch HIP kernels, which are not recorded. Waiting for them counts as computing.",
        );
    }
}
