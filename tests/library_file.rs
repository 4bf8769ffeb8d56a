//! What the built library imports and exports.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::Scratch;

tests![
    every_fortified_function_of_this_libc_is_hooked,
    no_hook_mixes_up_a_functions_versions,
    only_hooks_are_exported,
    only_libc_is_needed,
    the_librarys_own_copies_are_not_hooked,
];

/// The dynamic symbols that `nm` lists with this flag, without their versions.
fn symbols(scratch: &Scratch, file: &str, flag: &str) -> BTreeSet<String> {
    let listing = scratch.exec(&["nm", "-D", flag, "--format=just-symbols", file]).exits(0).stdout;
    listing.lines().map(|symbol| symbol.split('@').next().unwrap().into()).collect()
}

fn path_of(scratch: &Scratch, library: &str) -> String {
    scratch.exec(&["g++", &format!("-print-file-name={library}")]).stdout.trim().into()
}

fn exports_of(scratch: &Scratch, library: &str) -> BTreeSet<String> {
    symbols(scratch, &path_of(scratch, library), "--defined-only")
}

fn every_fortified_function_of_this_libc_is_hooked() {
    let scratch = Scratch::new();
    let ours = symbols(&scratch, &scratch.library(), "--defined-only");
    let fortified: Vec<_> =
        exports_of(&scratch, "libc.so.6").into_iter().filter(|name| name.ends_with("_chk")).collect();
    assert!(fortified.len() > 70);
    assert_eq!(fortified.into_iter().filter(|name| !ours.contains(name)).collect::<Vec<_>>(), [""; 0]);
}

/// A hook without a version gets the callers of every version, and forwards them all to the newest.
fn no_hook_mixes_up_a_functions_versions() {
    let scratch = Scratch::new();
    let listing = |file: &str| scratch.exec(&["nm", "-D", "--defined-only", file]).exits(0).stdout;
    let (ours, libc) = (listing(&scratch.library()), listing(&path_of(&scratch, "libc.so.6")));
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

fn only_hooks_are_exported() {
    let scratch = Scratch::new();
    let known: BTreeSet<_> =
        ["libc.so.6", "libstdc++.so.6"].into_iter().flat_map(|name| exports_of(&scratch, name)).collect();
    let listing = scratch.exec(&["nm", "-D", "--defined-only", "--format=just-symbols", &scratch.library()]).stdout;
    // A hook under a symbol version is for a libc that has that version.
    let hooks = listing.lines().filter(|name| *name != "cutrace_checkpoint");
    let strangers = hooks.filter(|name| !name.contains('@') && !is_cudas(name) && !known.contains(*name));
    assert_eq!(strangers.collect::<Vec<_>>(), [""; 0]);
}

fn only_libc_is_needed() {
    let scratch = Scratch::new();
    let section = scratch.exec(&["readelf", "--dynamic", &scratch.library()]).exits(0).stdout;
    let needed =
        section.lines().filter(|line| line.contains("(NEEDED)")).filter_map(|line| line.split(['[', ']']).nth(1));
    let of_libc = ["libc.so.6", "ld-linux-x86-64.so.2", "libpthread.so.0", "libdl.so.2"];
    assert_eq!(needed.filter(|name| !of_libc.contains(name)).collect::<Vec<_>>(), [""; 0]);
    assert!(section.contains("NOW"), "lazy binding would run the loader inside hooks");
    assert!(!symbols(&scratch, &scratch.library(), "--undefined-only").iter().any(|name| name.starts_with("cu")));
}

fn the_librarys_own_copies_are_not_hooked() {
    let scratch = Scratch::new();
    let relocations = scratch.exec(&["readelf", "--relocs", "--wide", &scratch.library()]).exits(0).stdout;
    let bound: BTreeSet<_> =
        relocations.lines().filter_map(|line| line.split_whitespace().nth(4)?.split('@').next()).collect();
    assert!(bound.contains("dl_iterate_phdr"));
    assert_eq!(
        ["memcpy", "memmove", "memset", "memcmp", "bcmp", "strlen"].iter().filter(|name| bound.contains(*name)).count(),
        0
    );
}
