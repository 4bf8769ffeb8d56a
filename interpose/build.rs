fn main() {
    println!("cargo::rerun-if-changed=versions.map");
    // A second version script beside rustc's own needs LLD, which is Rust's default linker here.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--version-script={}/versions.map", env!("CARGO_MANIFEST_DIR"));
    // Blocks outlive any attempt to unload the library.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // std refers to an unwinder that it never runs; loading libgcc_s for it would slow every process's start.
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
}
