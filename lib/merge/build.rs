//! Compiles the Perfetto schema without `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../schemas/perfetto.proto");
    let schema = protox::compile(["perfetto.proto"], ["../../schemas"])?;
    Ok(prost_build::compile_fds(schema)?)
}
