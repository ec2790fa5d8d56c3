//! Turns sampled addresses into paths of functions. Worker 0 looks up each address of the job once.

use std::collections::{BTreeMap, BTreeSet};

use rankfold_profile::{Location, SampledFunction};
use rankfold_rank_file::RankFile;
use rankfold_rank_file::measure::{LOST_FRAMES, OWN_FRAMES};
use rankfold_symbols::Addresses;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::symbols;
use crate::model::FunctionName;
use crate::resolve::{ModuleKey, place_of};
use crate::store::Store;

/// A stack's outermost frames are `clone`, the C library's start of a thread, and ours.
const THREAD_START_FRAMES: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
pub struct Code {
    /// Indices into the functions, outermost first.
    functions: Vec<u32>,
    /// Index into the lines.
    line: Option<u32>,
}

/// Both lists are in order, so that no number depends on which worker has which rank.
#[derive(Serialize, Deserialize)]
pub struct Names {
    pub functions: Vec<FunctionName>,
    code: BTreeMap<ModuleKey, BTreeMap<u64, Code>>,
    /// Only worker 0 has these two.
    #[serde(skip)]
    pub lines: Vec<Location>,
    #[serde(skip)]
    pub problems: Vec<String>,
}

/// Starts the names that the C library's debug file gives its public functions.
const GLIBC_ALIAS: &str = "__GI_";
const UNKNOWN: &str = "[unknown]";
const STAND_INS: [&str; 4] =
    [SampledFunction::INCOMPLETE, SampledFunction::TRACER, SampledFunction::SOME_MPI, UNKNOWN];

fn stand_in(name: &str) -> FunctionName {
    FunctionName { name: name.to_owned(), module: String::new() }
}

/// The name under which calls of an MPI function count. Fortran's layers have other names.
fn mpi_name(symbol: &str) -> Option<&str> {
    let name = symbol.strip_prefix('P').unwrap_or(symbol);
    let rest = name.strip_prefix("MPI_")?;
    let is_c =
        rest.starts_with(char::is_uppercase) && rest.contains(char::is_lowercase) && !rest.ends_with("_f08");
    is_c.then(|| name.strip_suffix("_c").unwrap_or(name))
}

fn function_name(location: &Location, key: &ModuleKey) -> FunctionName {
    let module = key.file_name().to_owned();
    let name = match location.caller.as_str() {
        "" => format!("[{module}]"),
        symbol => mpi_name(symbol).unwrap_or(symbol.trim_start_matches(GLIBC_ALIAS)).to_owned(),
    };
    FunctionName { name, module }
}

impl Names {
    pub fn look_up(store: Option<&Store>, wanted: &Addresses) -> Self {
        let (symbols, problems) = symbols::look_up(store, wanted, "its sampled functions have no names");
        let addresses = || {
            wanted.iter().flat_map(|(module, offsets)| offsets.iter().map(move |&offset| (module, offset)))
        };
        let (mut functions, mut lines) = (BTreeSet::from(STAND_INS.map(stand_in)), BTreeSet::new());
        for (module, offset) in addresses() {
            let mut frames = symbols.functions(module, offset);
            functions.extend(frames.iter().map(|frame| function_name(frame, module)));
            lines.extend(frames.pop().filter(|innermost| innermost.line.is_some()));
        }
        let (functions, lines) = (Vec::from_iter(functions), Vec::from_iter(lines));
        let mut code: BTreeMap<ModuleKey, BTreeMap<u64, Code>> = BTreeMap::new();
        for (module, offset) in addresses() {
            let frames = symbols.functions(module, offset);
            let number = |frame| functions.binary_search(&function_name(frame, module)).unwrap_or(0) as u32;
            let line = frames.last().and_then(|innermost| Some(lines.binary_search(innermost).ok()? as u32));
            let functions = frames.iter().map(number).collect();
            code.entry(module.clone()).or_default().insert(offset, Code { functions, line });
        }
        Self { code, functions, lines, problems }
    }

    pub fn of_rank<'a>(&'a self, file: &'a RankFile) -> RankNames<'a> {
        let number = |name| self.functions.binary_search(&stand_in(name)).unwrap_or(0) as u32;
        let [incomplete, tracer, some_mpi, unknown] = STAND_INS.map(number);
        RankNames { names: self, file, known: FxHashMap::default(), incomplete, tracer, some_mpi, unknown }
    }
}

pub struct RankNames<'a> {
    names: &'a Names,
    file: &'a RankFile,
    known: FxHashMap<u64, Option<&'a Code>>,
    incomplete: u32,
    tracer: u32,
    some_mpi: u32,
    unknown: u32,
}

impl<'a> RankNames<'a> {
    fn code(&mut self, address: u64) -> Option<&'a Code> {
        *self.known.entry(address).or_insert_with(|| {
            let (module, offset) = place_of(address, &self.file.modules)?;
            self.names.code.get(&module)?.get(&offset)
        })
    }

    /// Fills `path` with the functions of `frames`, outermost first, and returns the innermost's line.
    /// The path ends at a call to MPI, since the library's workings mean little to its user.
    pub fn path(&mut self, frames: &[u64], path: &mut Vec<u32>) -> Option<u32> {
        path.clear();
        let mut line = None;
        for (depth, &address) in (1..).zip(frames.iter().rev()) {
            let code = (address > OWN_FRAMES).then(|| self.code(address)).flatten();
            line = code.and_then(|code| code.line);
            let stand_in = match address {
                LOST_FRAMES => self.incomplete,
                OWN_FRAMES if depth == THREAD_START_FRAMES && path.first() != Some(&self.incomplete) => {
                    continue;
                }
                OWN_FRAMES => self.tracer,
                _ => self.unknown,
            };
            for &function in code.map_or(&[stand_in][..], |code| &code.functions) {
                let FunctionName { name, module } = &self.names.functions[function as usize];
                let is_wrapped = path.last() == Some(&self.tracer);
                let is_named_mpi = mpi_name(name).is_some();
                if is_named_mpi || (is_wrapped && module.starts_with("libmpi")) {
                    path.truncate(path.len() - usize::from(is_wrapped));
                    path.push(if is_named_mpi { function } else { self.some_mpi });
                    return None;
                }
                if !(name.starts_with('[') && path.last() == Some(&function)) {
                    path.push(function);
                }
            }
        }
        line
    }
}
