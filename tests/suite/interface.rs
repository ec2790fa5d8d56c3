//! The whole interface, with exact counts, bytes and pairs. The programs state the answers.

use rankfold_mpi_api::Function;
use rankfold_tests::{Job, Mpi, ProfileExt, check_trace};

const PROGRAMS: [(&str, u32); 6] =
    [("point_to_point", 2), ("collectives", 3), ("objects", 3), ("one_sided", 2), ("files", 2), ("local", 2)];

/// Called by other topics, since they end the job or reach beyond it.
const ELSEWHERE: &[&str] = &[
    "MPI_Abort",
    "MPI_Comm_spawn",
    "MPI_Comm_spawn_multiple",
    "MPI_Open_port",
    "MPI_Close_port",
    "MPI_Comm_accept",
    "MPI_Comm_connect",
    "MPI_Comm_disconnect",
    "MPI_Publish_name",
    "MPI_Unpublish_name",
    "MPI_Lookup_name",
];
/// Only their argument lists are checked.
const UNTRIED: &[&str] = &["MPI_Comm_join", "MPI_Register_datarep"];

fn job(mpi: Mpi, (name, ranks): (&str, u32), flags: &[&str]) -> Job {
    Job::new(mpi, mpi.compile(&format!("interface/{name}.c"), flags)).ranks(ranks)
}

#[test]
fn each_function_counts_once_with_its_bytes() {
    for mpi in Mpi::all() {
        let mut untested = mpi.exported_functions();
        untested.retain(|name| Function::named(name).is_some());
        untested.retain(|name| !ELSEWHERE.contains(&&**name) && !UNTRIED.contains(&&**name));
        for program in PROGRAMS {
            let run = job(mpi, program, &[]).run_ledger();
            let profile = run.profile();
            untested.retain(|name| profile.calls(name) == 0);
            if program.0 == "point_to_point" {
                check_trace(&run.trace(), &profile);
            }
        }
        assert!(untested.is_empty(), "no program calls {untested:?} under {mpi:?}");
    }
}

#[test]
fn large_count_forms_count_under_the_plain_name() {
    for mpi in Mpi::all().into_iter().filter(|mpi| mpi.has_large_counts()) {
        for program in PROGRAMS {
            job(mpi, program, &["-DLARGE"]).run_ledger();
        }
    }
}

#[test]
fn calls_that_an_io_plugin_makes_are_not_the_programs() {
    job(Mpi::OpenMpi4, ("files", 2), &[]).env("OMPI_MCA_io", "romio321").run_ledger();
}

#[test]
fn calls_from_deeper_in_the_stack_count_after_a_handler_has_jumped() {
    for mpi in Mpi::all() {
        assert_eq!(mpi.job("deep_jump.c").run().profile().call_counts()["MPI_Bcast"], 6);
    }
}
