//! End-to-end tests, one module a topic. `rankfold_tests` says how to write one.

mod abi;
mod applications;
mod awkward;
mod clocks;
mod damage;
mod drivers;
mod epilogs;
mod exports;
mod faults;
mod interface;
mod kills;
mod languages;
mod large_jobs;
mod launch;
mod lifecycle;
mod marks;
mod measured_runs;
mod messages;
mod meters;
mod recorded;
mod report;
mod samples;
mod threads;
mod timeline;
mod untraced;
mod worlds;
