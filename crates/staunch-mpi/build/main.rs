//! Generates the library's constants and exports from `mpi.h`, so that the compiler checks every
//! call against its prototype.

mod exports;
mod header;

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=include");
    println!("cargo::rerun-if-changed=src/kernels.c");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let header = fs::read_to_string("include/mpi.h")?;
    let calls = header::calls(&header);
    fs::write(out.join("constants.rs"), header::constants(&header))?;
    fs::write(out.join("exports.rs"), exports::profiling_names(&calls))?;
    fs::write(out.join("weak.c"), exports::weak_names(&calls))?;
    cc::Build::new()
        .include("include")
        .file(out.join("weak.c"))
        .file("src/kernels.c")
        .opt_level(2)
        .try_compile("weak")?;
    Ok(())
}
