//! Each top-level module of the library and of the reader uses only those in the rows below its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

tests![the_library_keeps_its_layers, the_reader_keeps_its_layers, every_way_of_naming_a_module_is_seen];

const LIBRARY: &[&[&str]] = &[
    &["hooks"],
    &["lifecycle"],
    &["crash", "leaks", "cuda"],
    &["check"],
    &["thread"],
    &["inventory"],
    &["heap", "unwind", "trace"],
    &["loader"],
    &["env"],
    &["sys"],
    &["arch"],
];

const READER: &[&[&str]] = &[
    &["cli"],
    &["diff", "export", "html"],
    &["report", "stats"],
    &["replay"],
    &["death", "collect", "live"],
    &["pack"],
    &["holders"],
    &["json", "names"],
    &["symbols"],
    &["trace"],
    &["text"],
];

fn the_library_keeps_its_layers() {
    assert_eq!(breaches("interpose/src", LIBRARY), BTreeSet::new());
}

fn the_reader_keeps_its_layers() {
    assert_eq!(breaches("reader/src", READER), BTreeSet::new());
}

fn every_way_of_naming_a_module_is_seen() {
    let source = "use crate::{a::{x, y}, b};\n// crate::no\nfn f() { $crate::c::g(super::super::d::Z, super::near) }";
    assert_eq!(named_modules(source, 2), ["a", "b", "c", "d"]);
}

fn breaches(folder: &str, rows: &[&[&str]]) -> BTreeSet<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder);
    let row_of: BTreeMap<_, _> =
        rows.iter().enumerate().flat_map(|(row, modules)| modules.iter().map(move |module| (*module, row))).collect();
    let mut breaches = BTreeSet::new();
    for file in sources(&root) {
        let name = file.strip_prefix(&root).unwrap().with_extension("");
        let path: Vec<_> = name.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
        let module = path[0];
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let own_row = row_of.get(module).unwrap_or_else(|| panic!("{folder}/{module} is in no row"));
        let source = fs::read_to_string(&file).unwrap();
        // In a module of tests within the file, `super` is one step shorter.
        let (code, tests) = source.split_once("\nmod tests {").unwrap_or((&source, ""));
        for used in [named_modules(code, path.len()), named_modules(tests, path.len() + 1)].concat() {
            if used != module && row_of.get(&*used).is_none_or(|row| row <= own_row) {
                breaches.insert(format!("{} uses {used}", name.display()));
            }
        }
    }
    breaches
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) if path.extension() == Some("rs".as_ref()) => vec![path.into()],
        Err(_) => Vec::new(),
    }
}

/// The names that `source` takes from its crate's root, which is `depth` modules above it.
fn named_modules(source: &str, depth: usize) -> Vec<String> {
    let code: Vec<_> = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join("\n").replace(&"super::".repeat(depth), "crate::");
    code.split("crate::").skip(1).flat_map(first_names).collect()
}

/// The first name of a path, or of each path in a group.
fn first_names(path: &str) -> Vec<String> {
    let name_at = |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let mut names: Vec<String> = vec![name_at(path)];
    let mut nesting = 0;
    for (offset, character) in path.char_indices() {
        match character {
            '{' => nesting += 1,
            '}' => nesting -= 1,
            _ => {}
        }
        if nesting == 0 {
            break;
        }
        if nesting == 1 && matches!(character, '{' | ',') {
            names.push(name_at(&path[offset + 1..]));
        }
    }
    names.retain(|name| !name.is_empty());
    names
}
