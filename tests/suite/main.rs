//! End-to-end tests, one module a topic. `rankfold_tests` says how to write one.

mod abi;
mod applications;
mod damage;
mod exports;
mod interface;
mod kills;
mod languages;
mod launch;
mod lifecycle;
mod report;
mod untraced;
mod worlds;
