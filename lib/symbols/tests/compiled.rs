//! Small programs whose calls stand on known lines print their own return addresses.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::UNIX_EPOCH;

use object::Object;
use rankfold_symbols::{Module, Problem, Symbols};

/// Stands in for an MPI function.
const PROBE: &str = r#"#include <stdio.h>
extern char __ehdr_start;
void probe(void) { printf("%ld\n", (long)((char *)__builtin_return_address(0) - &__ehdr_start)); }
"#;

const C: &str = "void probe(void); volatile int sink;
static inline __attribute__((always_inline)) void inlined(void) {
    probe();
    sink++; }
__attribute__((noinline)) static void hidden(void) { probe();
    sink++; }
int main(void) { inlined(); hidden(); }
";

struct Built {
    directory: tempfile::TempDir,
    module: Module,
    offsets: Vec<u64>,
}

impl Built {
    /// Writes `files`, runs `script` to make `app` from them and probe.o, and runs `app`.
    fn new(files: &[(&str, &str)], script: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        for (name, text) in files.iter().chain(&[("probe.c", PROBE)]) {
            let path = directory.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let mut built = Self { directory, module: Module::default(), offsets: Vec::new() };
        let printed = built.shell(&format!("cc -fPIC -c probe.c && {script} && ./app"));
        built.offsets = printed.lines().map(|line| line.parse().unwrap()).collect();
        let path = built.path("app");
        let bytes = fs::read(&path).unwrap();
        let modified = path.metadata().unwrap().modified().unwrap();
        built.module = Module {
            build_id: object::File::parse(&*bytes).unwrap().build_id().unwrap().unwrap_or_default().to_vec(),
            modified_ns: modified.duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64,
            path: path.to_str().unwrap().to_owned(),
        };
        built
    }

    fn c(script: &str) -> Self {
        Self::new(&[("a.c", C)], script)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn shell(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-c", script]).current_dir(&self.directory).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn expect(&self, places: &[impl AsRef<str>], problem: Option<&str>) {
        self.expect_with(&mut Symbols::default(), places, problem);
    }

    #[track_caller]
    fn expect_with(&self, known: &mut Symbols, places: &[impl AsRef<str>], problem: Option<&str>) {
        let wanted = [(self.module.clone(), self.offsets.iter().copied().collect())].into();
        let problems = known.look_up(&wanted, &self.path("debug"));
        let shown =
            self.offsets.iter().map(|&offset| known.call_site(&self.module, offset)).map(|place| match place
                .line
            {
                Some(_) => format!("{} {}", place.caller, place.short()),
                None => place.caller.clone(),
            });
        assert_eq!(shown.collect::<Vec<_>>(), places.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        match (problem, &problems[..]) {
            (Some(words), [Problem::Unavailable { reason, .. }]) => {
                assert!(reason.contains(words), "{reason}")
            }
            (wanted, found) => assert_eq!((wanted, found), (None, &[][..])),
        }
    }

    fn bare_offsets(&self) -> Vec<String> {
        self.offsets.iter().map(|offset| format!("app+{offset:#x}")).collect()
    }
}

const C_LINES: [&str; 2] = ["inlined a.c:3", "hidden a.c:5"];

#[test]
fn c_lines_survive_optimisation_and_every_way_of_storing_dwarf() {
    for flags in ["-O0 -g", "-O2 -g", "-O2 -gdwarf-4", "-O2 -g -gz", "-O2 -g -gsplit-dwarf", "-O2 -g1"] {
        Built::c(&format!("cc {flags} a.c probe.o -o app")).expect(&C_LINES, None);
    }
}

#[test]
fn without_dwarf_only_a_symbol_that_covers_the_call_names_it() {
    let built = Built::c("cc -O2 -rdynamic a.c probe.o -o app");
    built.expect(&["main", "hidden"], None);
    built.shell("strip app");
    built.expect(&["main", &built.bare_offsets()[1]], None);
}

#[test]
fn a_rebuilt_or_deleted_program_gives_offsets_and_says_why() {
    for id in ["sha1", "none"] {
        let compile = format!("cc -g -Wl,--build-id={id} a.c probe.o -o app");
        let built = Built::c(&compile);
        built.expect(&C_LINES, None);
        built.shell(&format!("sed -i '1i\\\\' a.c && {compile} && touch -d tomorrow app"));
        built.expect(&built.bare_offsets(), Some("rebuilt"));
        built.shell("rm app");
        built.expect(&built.bare_offsets(), Some("not there"));
    }
}

#[test]
fn what_is_known_only_gets_better() {
    let built = Built::c("cc -O2 -g a.c probe.o -o full && objcopy --strip-debug full app");
    let known = &mut Symbols::default();
    for (change, places) in [
        ("true", ["main", "hidden"]),
        ("strip app", ["main", "hidden"]),
        ("rm app", ["main", "hidden"]),
        ("cp full app", C_LINES),
        ("echo > app", C_LINES),
    ] {
        built.shell(change);
        built.expect_with(known, &places, None);
    }
}

#[test]
fn a_debuglink_is_followed_only_to_the_matching_file() {
    for id in ["sha1", "none"] {
        let split = format!(
            "cc -g -Wl,--build-id={id} a.c probe.o -o full && objcopy --only-keep-debug full app.dbg"
        );
        let built = Built::c(&format!("{split} && objcopy -S --add-gnu-debuglink=app.dbg full app"));
        built.expect(&C_LINES, None);
        built.shell(&format!("sed -i '1i\\\\' a.c && {split}"));
        built.expect(&built.bare_offsets(), None);
    }
}

#[test]
fn a_debug_file_found_by_build_id_outlives_the_program() {
    let built = Built::c("cc -g -Wl,--build-id=0xab12cd34 a.c probe.o -o app");
    built.shell(
        "mkdir -p debug/.build-id/ab && objcopy --only-keep-debug app debug/.build-id/ab/12cd34.debug",
    );
    for change in ["strip app", "rm app"] {
        built.shell(change);
        built.expect(&C_LINES, None);
    }
}

#[test]
fn inlined_cpp_bindings_give_way_to_the_users_line() {
    let binding =
        r#"extern "C" void probe(); inline __attribute__((always_inline)) void send() { probe(); }"#;
    let source = "#include \"boost/mpi/send.hpp\"\nvolatile int sink;
        namespace sim { template <class T> struct Grid { __attribute__((noinline)) void swap(T) {
            send();
            sink = 1; } }; }
        int main() { sim::Grid<int>().swap(1); }";
    let files = [("boost/mpi/send.hpp", binding), ("a.cpp", source)];
    Built::new(&files, "c++ -O2 -g a.cpp probe.o -o app").expect(&["sim::Grid<int>::swap a.cpp:4"], None);
}

#[test]
fn inlined_rsmpi_gives_way_to_the_users_line() {
    let binding = r#"extern "C" { fn probe(); } #[inline(always)] pub fn send() { unsafe { probe() } }"#;
    let source = "#[path = \"mpi-0.8.0/src/lib.rs\"] mod binding;\nfn main() {\nbinding::send();\n}";
    let files = [("mpi-0.8.0/src/lib.rs", binding), ("a.rs", source)];
    Built::new(&files, "rustc -g -Clink-arg=probe.o a.rs -o app").expect(&["a::main a.rs:3"], None);
}

#[test]
fn fortran_procedures_read_as_written() {
    let source = "module halo
          interface; subroutine probe() bind(c); end subroutine; end interface
        contains
          subroutine exchange(); call probe(); end subroutine
        end module
        subroutine solve(); use halo; call probe(); end subroutine
        program model; use halo; call exchange(); call solve(); end program\n";
    Built::new(&[("a.f90", source)], "gfortran -g a.f90 probe.o -o app")
        .expect(&["halo::exchange a.f90:4", "solve a.f90:6"], None);
}
