//! Builds libcutrace.so for the command to carry, since `cargo install` installs no shared library. Where the tools
//! for it are installed, it builds a second one for 32-bit programs.

use std::env;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Names a library to embed instead of building one. No 32-bit library is built then either.
const PREBUILT: &str = "CUTRACE_PREBUILT_LIBRARY";
const PREBUILT_I386: &str = "CUTRACE_PREBUILT_I386_LIBRARY";
const I386: &str = "i686-unknown-linux-gnu";

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    // Clippy makes no command that could be run.
    let [library, library_i386] = if given("CLIPPY_ARGS").is_some() { Default::default() } else { libraries(&out) };
    let mut hasher = DefaultHasher::new();
    for (name, content) in [("libcutrace.so", library), ("libcutrace-i386.so", library_i386)] {
        hasher.write(&content);
        std::fs::write(out.join(name), content).expect("OUT_DIR is writable");
    }
    println!("cargo::rustc-env=CUTRACE_LIBRARY_HASH={:016x}", hasher.finish());
}

fn libraries(out: &Path) -> [Vec<u8>; 2] {
    let read = |path: PathBuf| std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let [prebuilt, prebuilt_i386] = [PREBUILT, PREBUILT_I386].map(|name| given(name).inspect(|path| watch(path)));
    let (target, target_folder) = (variable("TARGET"), out.join("library"));
    let builds_i386 = prebuilt.is_none() && target.starts_with("x86_64-");
    let library = prebuilt.or_else(|| build(&target, &[], &target_folder)).expect("building libcutrace.so failed");
    let library_i386 = prebuilt_i386.or_else(|| if builds_i386 { build_i386(&target_folder) } else { None });
    [read(library), library_i386.map(read).unwrap_or_default()]
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn given(name: &str) -> Option<PathBuf> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).map(PathBuf::from)
}

/// Cargo would take a missing file for one that changes all the time.
fn watch(path: &Path) {
    if path.exists() {
        println!("cargo::rerun-if-changed={}", path.display());
    }
}

fn workspace() -> PathBuf {
    Path::new(&variable("CARGO_MANIFEST_DIR")).join("..")
}

/// The path that a command prints.
fn printed(program: &str, arguments: &[&str]) -> PathBuf {
    let output = Command::new(program).args(arguments).output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&output).trim_end().into()
}

fn rust_folder() -> PathBuf {
    printed(&variable("RUSTC"), &["--print", "sysroot"]).join("lib/rustlib")
}

fn build(target: &str, flags: &[String], target_folder: &Path) -> Option<PathBuf> {
    for source in ["Cargo.toml", "Cargo.lock", "format", "interpose", "kernels"] {
        watch(&workspace().join(source));
    }
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--release", "--package", "cutrace-interpose", "--target", target]);
    cargo.arg("--target-dir").arg(target_folder).current_dir(workspace());
    cargo.env("CARGO_BUILD_BUILD_DIR", target_folder);
    cargo.env("CARGO_PROFILE_RELEASE_LTO", "fat").env("CARGO_PROFILE_RELEASE_STRIP", "debuginfo");
    // The library needs LLD, which rustc stops choosing as soon as a linker is configured.
    let bundled = rust_folder().join(variable("HOST")).join("bin/gcc-ld");
    let with_lld = ["-Clink-arg=-fuse-ld=lld".into(), format!("-Clink-arg=-B{}", bundled.display())];
    // The user's own flags and wrappers are not meant for a library that runs inside other programs.
    cargo
        .env("CARGO_ENCODED_RUSTFLAGS", [&with_lld, flags].concat().join("\x1f"))
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    let has_succeeded = cargo.status().expect("cargo can be started").success();
    has_succeeded.then(|| target_folder.join(target).join("release/libcutrace.so"))
}

/// Without the tools, the command says what to install when it meets a 32-bit program. Installing them rebuilds it.
fn build_i386(target_folder: &Path) -> Option<PathBuf> {
    watch(&rust_folder().join("components"));
    // This is where `scripts/add-i386-target` puts a standard library that it has had to build.
    let own_sysroot = workspace().join("target/i386-sysroot");
    let flags = match (rust_folder().join(I386).exists(), own_sysroot.exists()) {
        (true, _) => Vec::new(),
        (_, true) => vec![format!("--sysroot={}", own_sysroot.display())],
        _ => return None,
    };
    // A compiler that has no 32-bit runtime names its 64-bit one.
    let [runtime, runtime_i386] = ["-m64", "-m32"].map(|bits| printed("cc", &[bits, "-print-libgcc-file-name"]));
    if runtime == runtime_i386 || !printed("cc", &["-m32", "-print-file-name=crti.o"]).is_absolute() {
        watch(runtime.parent()?);
        return None;
    }
    let library = build(I386, &flags, target_folder);
    if library.is_none() {
        println!("cargo::warning=building the library for 32-bit programs failed; `cargo build -vv` shows why");
    }
    library
}
