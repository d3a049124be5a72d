//! Compiles the service's definition with protox, which is written in Rust, so no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    Ok(tonic_prost_build::compile_fds(protox::compile(["prices.proto"], ["proto"])?)?)
}
