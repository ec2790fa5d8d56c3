//! What `rankfold-run` has asked for.

use std::sync::OnceLock;

use rankfold_launch::{Options, Settings};

/// Read as the library is loaded, before the program can change its environment.
pub fn settings() -> Option<&'static Settings> {
    static SETTINGS: OnceLock<Option<Settings>> = OnceLock::new();
    SETTINGS.get_or_init(Settings::from_environment).as_ref()
}

pub fn options() -> Option<&'static Options> {
    settings().map(|settings| &settings.options)
}
