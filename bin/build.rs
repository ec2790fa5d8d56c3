//! Builds the shim, which `rankfold-run` carries inside it. Cargo cannot yet depend on a shared library.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn main() {
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));
    // Beside the profiles' directories, so that check, clippy and build share one.
    let out = PathBuf::from(variable("OUT_DIR"));
    let directory = out.ancestors().nth(4).unwrap_or(&out).join("shim");
    let built = Command::new(variable("CARGO"))
        .args(["build", "--quiet", "--package", "rankfold-shim", "--target", &target])
        .args((profile == "release").then_some("--release"))
        .arg("--target-dir")
        .arg(&directory)
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo can be run");
    assert!(built.success(), "the shim did not build");

    let shim = directory.join(target).join(profile).join("librankfold_shim.so");
    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(&shim).expect("the shim was built"));
    println!("cargo::rustc-env=SHIM_PATH={}", shim.display());
    println!("cargo::rustc-env=SHIM_NAME=librankfold-{:016x}.so", hasher.finish());
    for input in ["lib", "schemas", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", Path::new("..").join(input).display());
    }
}
