//! What the built library imports and exports.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::{Scratch, needs};

tests![
    every_fortified_function_of_this_libc_is_hooked,
    no_hook_mixes_up_a_functions_versions,
    only_hooks_are_exported,
    only_libc_is_needed,
    the_librarys_own_copies_are_not_hooked,
    the_32_bit_library_keeps_the_same_rules if needs::library_32(),
];

/// The library, and the system's, of one word size.
struct Build {
    scratch: Scratch,
    bits: &'static str,
    library: String,
}

impl Build {
    fn of(bits: &'static str) -> Self {
        let scratch = Scratch::new();
        let library = scratch.cutrace(&["lib-path", "--bits", bits]).exits(0).stdout.trim().into();
        Self { scratch, bits, library }
    }

    fn path_of(&self, library: &str) -> String {
        let flags = [format!("-m{}", self.bits), format!("-print-file-name={library}")];
        self.scratch.exec(&["g++", &flags[0], &flags[1]]).stdout.trim().into()
    }

    fn exports_of(&self, library: &str) -> BTreeSet<String> {
        symbols(&self.scratch, &self.path_of(library), "--defined-only")
    }
}

/// The dynamic symbols that `nm` lists with this flag, without their versions.
fn symbols(scratch: &Scratch, file: &str, flag: &str) -> BTreeSet<String> {
    let listing = scratch.exec(&["nm", "-D", flag, "--format=just-symbols", file]).exits(0).stdout;
    listing.lines().map(|symbol| symbol.split('@').next().unwrap().into()).collect()
}

fn every_fortified_function_of_this_libc_is_hooked() {
    check_fortified(&Build::of("64"));
}

fn no_hook_mixes_up_a_functions_versions() {
    check_versions(&Build::of("64"));
}

fn only_hooks_are_exported() {
    check_exports(&Build::of("64"));
}

fn only_libc_is_needed() {
    check_needs(&Build::of("64"));
}

fn the_librarys_own_copies_are_not_hooked() {
    check_own_copies(&Build::of("64"));
}

fn the_32_bit_library_keeps_the_same_rules() {
    let build = Build::of("32");
    for check in [check_fortified, check_versions, check_exports, check_needs, check_own_copies] {
        check(&build);
    }
}

fn check_fortified(build: &Build) {
    let Build { scratch, library, .. } = build;
    let ours = symbols(scratch, library, "--defined-only");
    let fortified: Vec<_> = build.exports_of("libc.so.6").into_iter().filter(|name| name.ends_with("_chk")).collect();
    assert!(fortified.len() > 70);
    assert_eq!(fortified.into_iter().filter(|name| !ours.contains(name)).collect::<Vec<_>>(), [""; 0]);
}

/// A hook without a version gets the callers of every version, and forwards them all to the newest.
fn check_versions(build: &Build) {
    let Build { scratch, library, .. } = build;
    let listing = |file: &str| scratch.exec(&["nm", "-D", "--defined-only", file]).exits(0).stdout;
    let (ours, libc) = (listing(library), listing(&build.path_of("libc.so.6")));
    let mut addresses: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for words in libc.lines().map(|line| line.split([' ', '@']).collect::<Vec<_>>()) {
        addresses.entry(words[2]).or_default().insert(words[0]);
    }
    assert_eq!(addresses["realpath"].len(), 2);
    let names = ours.lines().filter_map(|line| line.split(' ').nth(2));
    let mixed = names.filter(|name| addresses.get(name).is_some_and(|versions| versions.len() > 1));
    assert_eq!(mixed.collect::<Vec<_>>(), [""; 0]);
}

fn is_cudas(name: &str) -> bool {
    ["cu", "nvrtc", "nvJitLink", "__nvJitLink", "_ZN3c1027report"].iter().any(|start| name.starts_with(start))
}

fn check_exports(build: &Build) {
    let Build { scratch, library, .. } = build;
    let known: BTreeSet<_> =
        ["libc.so.6", "libstdc++.so.6"].into_iter().flat_map(|name| build.exports_of(name)).collect();
    let listing = scratch.exec(&["nm", "-D", "--defined-only", "--format=just-symbols", library]).stdout;
    // A hook under a symbol version is for a libc that has that version.
    let hooks = listing.lines().filter(|name| *name != "cutrace_checkpoint");
    let strangers = hooks.filter(|name| !name.contains('@') && !is_cudas(name) && !known.contains(*name));
    assert_eq!(strangers.collect::<Vec<_>>(), [""; 0]);
}

fn check_needs(build: &Build) {
    let Build { scratch, library, .. } = build;
    let section = scratch.exec(&["readelf", "--dynamic", library]).exits(0).stdout;
    let needed =
        section.lines().filter(|line| line.contains("(NEEDED)")).filter_map(|line| line.split(['[', ']']).nth(1));
    let of_libc = ["libc.so.6", "ld-linux-x86-64.so.2", "ld-linux.so.2", "libpthread.so.0", "libdl.so.2"];
    assert_eq!(needed.filter(|name| !of_libc.contains(name)).collect::<Vec<_>>(), [""; 0]);
    assert!(!section.contains("TEXTREL"), "the loader would have to write to the code");
    assert!(section.contains("NOW"), "lazy binding would run the loader inside hooks");
    assert!(!symbols(scratch, library, "--undefined-only").iter().any(|name| name.starts_with("cu")));
}

fn check_own_copies(build: &Build) {
    let Build { scratch, library, .. } = build;
    let relocations = scratch.exec(&["readelf", "--relocs", "--wide", library]).exits(0).stdout;
    let bound: BTreeSet<_> =
        relocations.lines().filter_map(|line| line.split_whitespace().nth(4)?.split('@').next()).collect();
    assert!(bound.contains("dl_iterate_phdr"));
    assert_eq!(
        ["memcpy", "memmove", "memset", "memcmp", "bcmp", "strlen"].iter().filter(|name| bound.contains(*name)).count(),
        0
    );
}
