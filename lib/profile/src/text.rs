//! Figures, places and users' text as they are shown to people.

pub use rankfold_text::*;

impl crate::Location {
    /// "halo.f90:212", or the caller where the line is not known.
    pub fn short(&self) -> String {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{}:{line}", file.rsplit('/').next().unwrap_or(file)),
            _ => self.caller.clone(),
        }
    }
}
