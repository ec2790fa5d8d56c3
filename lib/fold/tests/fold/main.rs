//! The fold on runs written call by call, whose figures are known by construction.

mod deaths;
mod generated;
mod index;
mod marks;
mod memory;
mod messages;
mod random;
mod script;
mod timeline;
mod waits;
