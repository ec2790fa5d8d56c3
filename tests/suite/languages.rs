//! The same program gives the same counts in each language.

use std::collections::BTreeMap;

use rankfold_profile::Profile;
use rankfold_tests::{Family, Job, Mpi, ProfileExt, built};

/// Checks the calls of `ring.c`. A language's own runtime may add the functions in `others`.
#[track_caller]
fn check_ring(job: &Job, others: &[&str]) -> Profile {
    let run = job.run();
    assert_eq!(run.stdout, "total 20\n");
    let profile = run.profile();
    profile.assert_whole();
    let mut counts = profile.call_counts();
    counts.retain(|name, _| !others.contains(name));
    let init = if counts.contains_key("MPI_Init") { "MPI_Init" } else { "MPI_Init_thread" };
    let once = [init, "MPI_Barrier", "MPI_Finalize"].map(|name| (name, 2));
    let each_round = ["MPI_Irecv", "MPI_Send", "MPI_Wait", "MPI_Allreduce"].map(|name| (name, 20));
    assert_eq!(counts, once.into_iter().chain(each_round).collect::<BTreeMap<_, _>>());
    let bytes = ["MPI_Send", "MPI_Irecv", "MPI_Allreduce"].map(|name| profile.bytes(name));
    assert_eq!(bytes, [(240, 0), (0, 240), (80, 80)]);
    assert_eq!(profile.pairs(), [(0, 1, 10, 120), (1, 0, 10, 120)]);
    profile
}

/// Checks that calls are placed on the line of `file` that makes them.
#[track_caller]
fn check_sites(profile: &Profile, file: &str) {
    let text = std::fs::read_to_string(rankfold_tests::source(file)).unwrap();
    // gfortran's own tables put a call whose arguments are all variables, such as the wait, on another line.
    for function in ["MPI_Irecv", "MPI_Send", "MPI_Allreduce"] {
        let line = text.lines().position(|line| line.contains(&format!("{function}("))).unwrap() as u32 + 1;
        let sites: Vec<_> = profile.call_sites.iter().filter(|site| site.function == function).collect();
        let [site] = sites[..] else { panic!("{sites:?}") };
        assert!(site.location.file.as_ref().is_some_and(|path| path.ends_with(file)), "{site:?}");
        assert_eq!(site.location.line, Some(line), "{site:?}");
    }
}

/// The standard ABI has no Fortran bindings yet, and no wheel of mpi4py.
fn with_bindings() -> impl Iterator<Item = Mpi> {
    Mpi::all().into_iter().filter(|mpi| mpi.family() != Family::Standard)
}

/// Intel has that module only for its own compiler.
fn has_f08(mpi: Mpi) -> bool {
    mpi != Mpi::Intel
}

#[test]
fn c_and_cpp() {
    for mpi in Mpi::all() {
        for file in ["ring.c", "languages/ring.cpp"] {
            check_sites(&check_ring(&mpi.job(file), &[]), file);
        }
    }
}

#[test]
fn fortran_through_each_binding() {
    const FILE: &str = "languages/ring.F90";
    for mpi in with_bindings() {
        for binding in ["-DHEADER", "-DMODULE"].into_iter().chain(has_f08(mpi).then_some("-DF08")) {
            let program =
                mpi.compile(FILE, &[binding, "-fallow-argument-mismatch", "-ffree-line-length-none"]);
            check_sites(&check_ring(&Job::new(mpi, program), &[]), FILE);
        }
    }
}

#[test]
fn python() {
    for mpi in with_bindings() {
        check_ring(&mpi.job("languages/ring.py"), &[]);
    }
}

#[test]
fn python_finds_no_function_that_the_library_lacks() {
    for mpi in with_bindings() {
        let job = mpi.job("languages/features.py").ranks(1);
        assert_eq!(job.run().stdout, job.untraced().run().stdout);
    }
}

#[test]
fn rust() {
    check_ring(
        &Job::new(Mpi::SYSTEM, built("ring", "ring")),
        &["MPI_Comm_create_keyval", "MPI_Comm_free_keyval"],
    );
}

#[test]
fn datatypes_that_a_binding_makes_for_an_array_section_are_not_the_programs() {
    for mpi in with_bindings().filter(|&mpi| has_f08(mpi)) {
        let profile = mpi.job("languages/sections.f90").run().profile();
        let names =
            ["Init", "Irecv", "Send", "Wait", "Type_contiguous", "Type_commit", "Type_free", "Finalize"];
        let counts: BTreeMap<_, _> =
            profile.call_counts().into_iter().map(|(name, calls)| (&name[4..], calls)).collect();
        assert_eq!(counts, names.map(|name| (name, 2)).into());
        assert_eq!(profile.bytes("MPI_Send"), (80, 0));
    }
}
