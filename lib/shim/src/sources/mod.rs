//! What a rank measures between its calls: stacks, counters, resources and the host's meters.
//!
//! None of it is on the way of a call unless `--counters` is given.

pub mod counters;
mod files;
mod hidden;
mod labels;
mod marks;
mod meters;
pub mod mpi;
mod openmp;
pub mod regions;
mod samples;
mod threads;

use rankfold_launch::RunDirectory;
use rankfold_rank_file::measure::Source;
use rankfold_rank_file::{Definition, FileHeader};

use crate::guard::Local;
use crate::settings::options;
use crate::{message, recorder};

pub use meters::beat;

/// As the library is loaded.
pub fn load() {
    mpi::library::note_global_scope();
    hidden::find_all();
    if options().is_some_and(|options| options.sample_rate().is_some()) {
        samples::prepare();
    }
    threads::watch_this();
    marks::on_load();
}

pub fn in_forked_child() {
    marks::in_forked_child();
}

/// As the rank gets its file.
pub fn start(run: &std::sync::Arc<RunDirectory>, file: &FileHeader) {
    let _guard = Local::get().enter_own_work();
    let Some(options) = options() else { return };
    let mut troubles = Vec::new();
    let mut groups: Vec<Box<dyn meters::Group>> = Vec::new();
    if !options.no_resources {
        groups.push(Box::new(meters::resources::Resources::open()));
    }
    if options.system {
        groups.extend(meters::system::open(run));
    }
    groups.extend(counters::open(&options.counters, &mut troubles));
    if let Some(rate) = options.sample_rate() {
        samples::start(run, file, rate, &mut troubles);
    }
    threads::start_all();
    meters::start(groups);
    for text in troubles {
        // The profile will name every rank; one line is enough to stop a long job for.
        if file.rank == 0 {
            message::say(&text);
        }
        trouble(text);
    }
    marks::on_start(file.rank);
}

/// Takes the last measurements, and completes the rank file.
pub fn finish() {
    let _guard = Local::get().enter_own_work();
    marks::on_finish();
    samples::finish();
    meters::finish();
    threads::stop_all();
    crate::modules::define_successors();
    recorder::finish();
}

/// For a process that exits without finalising, perhaps from a signal handler. Its samples stay in their ring.
pub fn leave_unfinished() {
    if recorder::leave_unfinished() && threads::is_free() {
        meters::try_finish();
    }
}

fn define(source: Source) {
    recorder::define(&Definition::Source(source));
}

fn trouble(text: String) {
    recorder::define(&Definition::Notice { text });
}
