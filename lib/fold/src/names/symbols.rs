//! Names and lines for the addresses of a run. Once found they are stored, and so outlive the program.

use rankfold_symbols::{Addresses, DEBUG_ROOT, Problem, Symbols};

use crate::store::Store;

const STORED_AS: &str = "symbols";

/// What is known of `wanted` and of all that earlier folds wanted, and a sentence on each problem.
/// `loss` ends the sentence on a file that is gone. A run without rank files has no `store`.
pub fn look_up(store: Option<&Store>, wanted: &Addresses, loss: &str) -> (Symbols, Vec<String>) {
    let stored: Symbols = store.and_then(|store| store.load(STORED_AS)).unwrap_or_default();
    let mut symbols = stored.clone();
    let problems = symbols.look_up(wanted, DEBUG_ROOT.as_ref());
    if let Some(store) = store.filter(|_| symbols != stored) {
        store.save(STORED_AS, &symbols);
    }
    let sentence = |problem| match problem {
        // The kernel's own library has a name, but no directory and no file.
        Problem::Unavailable { path, .. } if !path.contains('/') => None,
        Problem::Unavailable { path, reason } => Some(format!("{path} {reason}, so {loss}.")),
        Problem::BadDebugInformation { path, error } => {
            Some(format!("The debug information in {} cannot be read ({error}).", path.display()))
        }
    };
    (symbols, problems.into_iter().filter_map(sentence).collect())
}
