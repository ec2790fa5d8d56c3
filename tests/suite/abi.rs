//! Our tables of constants and functions, against each real `mpi.h` and library.

use std::collections::BTreeMap;
use std::fs;

use rankfold_mpi_api::abi::{self, Abi, Handle, StatusPrivate};
use rankfold_mpi_api::{Function, ROWS, Role};
use rankfold_tests::{Family, Mpi};

fn our_values(abi: &Abi) -> Vec<(&'static str, String)> {
    let handles = [
        ("COMM_WORLD", abi.handles.comm_world),
        ("COMM_SELF", abi.handles.comm_self),
        ("COMM_NULL", abi.handles.comm_null),
        ("BYTE", abi.handles.byte),
        ("REQUEST_NULL", abi.handles.request_null),
        ("MESSAGE_NO_PROC", abi.handles.message_no_proc),
        ("NO_OP", abi.handles.no_op),
        ("ERRORS_RETURN", abi.handles.errors_return),
    ];
    let handles = handles.map(|(name, handle)| match handle {
        Handle::Value(value) => (name, value.to_string()),
        Handle::AddressOf(symbol) => (name, symbol.to_string_lossy().into()),
    });
    let ints = [
        ("ANY_SOURCE", abi.any_source),
        ("ANY_TAG", abi.any_tag),
        ("PROC_NULL", abi.proc_null),
        ("ROOT", abi.root),
        ("CART", abi.cart),
        ("GRAPH", abi.graph),
        ("DIST_GRAPH", abi.dist_graph),
        ("ERR_TRUNCATE", abi.err_truncate),
        ("ERR_OTHER", abi.err_other),
        ("ERR_IN_STATUS", abi.err_in_status),
        ("ERR_PENDING", abi.err_pending),
        ("SUCCESS", abi::SUCCESS),
        ("UNDEFINED", abi::UNDEFINED),
    ];
    let words = [
        ("IN_PLACE", abi.in_place),
        ("STATUS_IGNORE", abi.status_ignore),
        ("STATUSES_IGNORE", abi.status_ignore),
        ("file_bytes", 8),
        ("count_bytes", 8),
        ("status_bytes", abi.status_bytes),
        ("source_at", abi.status_source),
        ("tag_at", abi.status_source + 4),
        ("error_at", abi.status_source + 8),
    ];
    let sizes = ["comm_bytes", "type_bytes", "request_bytes", "message_bytes", "window_bytes", "op_bytes"];
    let words = words.into_iter().chain(sizes.map(|name| (name, abi.handle_bytes)));
    let status = match abi.status_private {
        StatusPrivate::OpenMpi => Some("0 0 0 1 6 5"),
        StatusPrivate::Mpich => Some("6 11 0 0 0 0"),
        StatusPrivate::Opaque => None,
    };
    handles
        .into_iter()
        .chain(ints.map(|(name, value)| (name, value.to_string())))
        .chain(words.map(|(name, value)| (name, (value as isize).to_string())))
        .chain(status.map(|words| ("status_words", words.into())))
        .collect()
}

#[test]
fn constants_and_layouts_are_those_of_mpi_h() {
    for mpi in Mpi::all() {
        let abi = match mpi.family() {
            Family::OpenMpi => abi::OPEN_MPI,
            Family::Mpich => abi::MPICH,
            Family::Standard => abi::STANDARD,
        };
        let printed = mpi.job("abi_probe.c").untraced().ranks(1).run().stdout;
        let real: BTreeMap<_, _> = printed.lines().filter_map(|line| line.split_once(' ')).collect();
        for (name, ours) in our_values(&abi) {
            assert_eq!(ours, real[name], "{name} of {mpi:?}");
        }
        assert!(abi.status_bytes <= abi::MAX_STATUS_BYTES);
        assert!(
            real["MAX_LIBRARY_VERSION_STRING"].parse::<usize>().unwrap() <= abi::MAX_LIBRARY_VERSION_BYTES
        );
    }
}

/// The C type of an argument with each role, and words of which its name must hold one.
/// `COUNT` is `int`, or `MPI_Count` in a large-count form.
const ROLES: &[(Role, &str, &[&str])] = &[
    (Role::Buffer, "void*", &["sendbuf"]),
    (Role::RecvBuffer, "void*", &["recvbuf"]),
    (Role::Count, "COUNT", &["count"]),
    (Role::RecvCount, "COUNT", &["count"]),
    (Role::Counts, "COUNT*", &["sendcounts"]),
    (Role::RecvCounts, "COUNT*", &["recvcounts"]),
    (Role::Type, "MPI_Datatype", &["type"]),
    (Role::RecvType, "MPI_Datatype", &["type"]),
    (Role::Element, "MPI_Datatype", &["type"]),
    (Role::Types, "MPI_Datatype*", &["sendtypes"]),
    (Role::RecvTypes, "MPI_Datatype*", &["recvtypes"]),
    (Role::NewType, "MPI_Datatype*", &["type"]),
    (Role::FreedType, "MPI_Datatype*", &["type"]),
    (Role::Partitions, "int", &["partitions"]),
    (Role::Operation, "MPI_Op", &["op"]),
    (Role::Dest, "int", &["dest"]),
    // MPICH's MPI_Precv_init calls it `dest`.
    (Role::Source, "int", &["source", "dest"]),
    (Role::Root, "int", &["root"]),
    (Role::Target, "int", &["rank"]),
    (Role::Tag, "int", &["tag"]),
    (Role::RecvTag, "int", &["tag"]),
    (Role::Comm, "MPI_Comm", &["comm"]),
    (Role::NewComm, "MPI_Comm*", &["comm"]),
    (Role::FreedComm, "MPI_Comm*", &["comm"]),
    (Role::Win, "MPI_Win", &["win"]),
    (Role::NewWin, "MPI_Win*", &["win"]),
    (Role::FreedWin, "MPI_Win*", &["win"]),
    (Role::File, "MPI_File", &["fh"]),
    (Role::NewFile, "MPI_File*", &["fh"]),
    (Role::FreedFile, "MPI_File*", &["fh"]),
    (Role::NewSession, "MPI_Session*", &["session"]),
    (Role::Started, "MPI_Request*", &["request"]),
    (Role::Prepared, "MPI_Request*", &["request"]),
    (Role::Request, "MPI_Request", &["request"]),
    (Role::Requests, "MPI_Request*", &["request"]),
    (Role::Matched, "MPI_Message*", &["message"]),
    (Role::RequestCount, "int", &["count"]),
    (Role::Flag, "int*", &["flag"]),
    (Role::Index, "int*", &["ind"]),
    (Role::DoneCount, "int*", &["outcount"]),
    (Role::Indices, "int*", &["indices"]),
    (Role::Status, "MPI_Status*", &["status"]),
    (Role::Statuses, "MPI_Status*", &["statuses"]),
    (Role::Label, "char*", &["tag"]),
    (Role::Name, "char*", &["name"]),
];

/// The type and name of each parameter of `function`, if the header declares it.
fn parameters<'a>(header: &'a str, function: &str) -> Option<Vec<(String, &'a str)>> {
    let (list, _) = header.split_once(&format!(" int {function}("))?.1.split_once(')')?;
    let parameter = |text: &'a str| {
        let mut words = text.split([' ', '*', '[', ']']).filter(|word| !["", "const"].contains(word));
        let pointer = if text.contains(['*', '[']) { "*" } else { "" };
        (words.next().unwrap().replace("MPIO_Request", "MPI_Request") + pointer, words.next().unwrap_or(""))
    };
    Some(list.split(',').filter(|text| !["void", "..."].contains(&text.trim())).map(parameter).collect())
}

#[test]
fn each_argument_has_the_type_and_name_of_its_role() {
    for mpi in Mpi::all() {
        let header = fs::read_to_string(mpi.compile("abi_probe.c", &["-E", "-P"])).unwrap();
        let header = header.split_whitespace().collect::<Vec<_>>().join(" ").replace(" (", "(");
        let forms =
            ROWS.iter().flat_map(|row| [(row, row.name.to_owned()), (row, format!("{}_c", row.name))]);
        let mut checked = 0;
        for (row, name) in forms {
            let Some(parameters) = parameters(&header, &name) else { continue };
            assert!(name == row.name || row.has_large_form, "{mpi:?} has {name}");
            assert_eq!(row.arity, parameters.len(), "arguments of {name} in {mpi:?}");
            let is_large = name != row.name || row.has(Role::Partitions);
            for &(role, wanted, names) in ROLES {
                let Some((found, called)) = row.place(role).map(|place| &parameters[place]) else { continue };
                let wanted = wanted.replace("COUNT", if is_large { "MPI_Count" } else { "int" });
                assert_eq!(*found, wanted, "{role:?} of {name} in {mpi:?}");
                let is_named = called.is_empty() || names.iter().any(|word| called.contains(word));
                assert!(is_named, "{role:?} of {name} is called {called} in {mpi:?}");
            }
            checked += 1;
        }
        assert!(checked > 200, "only {checked} declarations were found for {mpi:?}");
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((front, rest)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(front).is_some_and(|name| (0..=name.len()).any(|at| matches(rest, &name[at..])))
}

#[test]
fn each_exported_function_is_recorded_or_has_a_reason_not_to_be() {
    let lines = include_str!("../unwrapped.txt").lines().filter(|line| !line.starts_with('#'));
    let patterns: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    let is_excused = |name: &str| patterns.iter().any(|pattern| matches(pattern, &name["MPI_".len()..]));
    for row in ROWS {
        assert!(!is_excused(row.name), "{} is recorded, so the list is too wide", row.name);
    }
    for mpi in Mpi::all() {
        let mut forgotten = mpi.exported_functions();
        assert!(forgotten.len() > 300);
        forgotten.retain(|name| Function::named(name).is_none() && !is_excused(name));
        assert!(forgotten.is_empty(), "{mpi:?} exports {forgotten:?}");
    }
}
