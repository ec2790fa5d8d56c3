//! End-to-end tests, one module a topic. `rankfold_tests` says how to write one.

mod abi;
mod exports;
mod report;
mod untraced;
