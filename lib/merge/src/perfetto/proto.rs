//! The parts of Perfetto's schema that traces use, as `build.rs` generates them.
#![allow(clippy::all, dead_code)]

include!(concat!(env!("OUT_DIR"), "/perfetto.rs"));
