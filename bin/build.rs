//! Builds the shim, which `rankfold-run` carries inside it. Cargo cannot yet depend on a shared library.
//!
//! `RANKFOLD_SHIM` may name one that is built already, which spares compiling the libraries twice.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn main() {
    println!("cargo::rerun-if-env-changed=RANKFOLD_SHIM");
    let shim = env::var_os("RANKFOLD_SHIM").map_or_else(build_shim, PathBuf::from);
    println!("cargo::rustc-env=SHIM_PATH={}", shim.display());
    ["io", "gpu", "cupti"].into_iter().for_each(build_companion);
}

/// The libraries that only some options load are each one small file that needs no other crate.
fn build_companion(name: &str) {
    let source = format!("../lib/shim-{name}/src/lib.rs");
    println!("cargo::rerun-if-changed={source}");
    println!("cargo::rerun-if-changed=../lib/shim/src/symbols/next.rs");
    let built = Command::new(variable("RUSTC"))
        .args([
            &source,
            &format!("--crate-name=rankfold_shim_{name}"),
            "--crate-type=cdylib",
            "--edition=2024",
            "-O",
            "-Cstrip=symbols",
        ])
        .args(["--target", &variable("TARGET"), "--out-dir", &variable("OUT_DIR")])
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()))
        .status()
        .expect("rustc can be run");
    assert!(built.success(), "{source} did not build");
}

fn build_shim() -> PathBuf {
    for input in ["lib", "schemas", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));
    // Beside the profiles' directories, so that check, clippy and build share one.
    let out = PathBuf::from(variable("OUT_DIR"));
    let directory = out.ancestors().nth(4).unwrap_or(&out).join("shim");
    let built = Command::new(variable("CARGO"))
        .args(["build", "--quiet", "--package", "rankfold-shim", "--target", &target])
        .args((profile == "release").then_some("--release"))
        .arg("--target-dir")
        .arg(&directory)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo can be run");
    assert!(built.success(), "the shim did not build");
    directory.join(target).join(profile).join("librankfold_shim.so")
}
