//! Builds libcutrace.so for the command to carry, since `cargo install` installs no shared library.

use std::env;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Names a library to embed instead of building one.
const PREBUILT: &str = "CUTRACE_PREBUILT_LIBRARY";

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    let read = |path: &Path| std::fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let library = match env::var_os(PREBUILT).map(PathBuf::from) {
        // Clippy makes no command that could be run.
        _ if env::var_os("CLIPPY_ARGS").is_some() => Vec::new(),
        Some(prebuilt) => {
            println!("cargo::rerun-if-changed={}", prebuilt.display());
            read(&prebuilt)
        }
        None => read(&build(&out.join("library"))),
    };
    let mut hasher = DefaultHasher::new();
    hasher.write(&library);
    println!("cargo::rustc-env=CUTRACE_LIBRARY_HASH={:016x}", hasher.finish());
    std::fs::write(out.join("libcutrace.so"), library).expect("OUT_DIR is writable");
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn build(target_folder: &Path) -> PathBuf {
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("..");
    for source in ["Cargo.toml", "Cargo.lock", "format", "interpose", "kernels"] {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    let target = variable("TARGET");
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--release", "--package", "cutrace-interpose", "--target", &target]);
    cargo.arg("--target-dir").arg(target_folder).current_dir(workspace);
    cargo.env("CARGO_BUILD_BUILD_DIR", target_folder);
    cargo.env("CARGO_PROFILE_RELEASE_LTO", "fat").env("CARGO_PROFILE_RELEASE_STRIP", "debuginfo");
    // The user's own flags and wrappers are not meant for a library that runs inside other programs.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", link_with_lld()).env_remove("RUSTC_WORKSPACE_WRAPPER");
    assert!(cargo.status().expect("cargo can be started").success(), "building libcutrace.so failed");
    target_folder.join(target).join("release/libcutrace.so")
}

/// The library needs LLD, which rustc stops choosing as soon as a linker is configured.
fn link_with_lld() -> String {
    let printed = Command::new(variable("RUSTC")).args(["--print", "sysroot"]).output().expect("rustc can be started");
    let sysroot = String::from_utf8_lossy(&printed.stdout);
    let bundled = format!("{}/lib/rustlib/{}/bin/gcc-ld", sysroot.trim_end(), variable("HOST"));
    format!("-Clink-arg=-fuse-ld=lld\x1f-Clink-arg=-B{bundled}")
}
