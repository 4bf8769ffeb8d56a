//! Which images each module and library was loaded from, and what the process's compilers and linkers made cubins of.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use cutrace_format::flags::CheckLaunches;
use cutrace_kernels::{Extent, measure};

use super::images::CodeImage;
use super::{calls, mode};
use crate::cuda::driver::Code;
use crate::cuda::state;
use crate::cuda::types::Handle;
use crate::sys::lock::Lock;
use crate::sys::spare_stack;
use crate::sys::table::mix;

/// A cubin is usually loaded right after it is made, but some programs compile everything first.
const MOST_COMPILED: usize = 4096;
const MOST_COMPILED_BYTES: usize = 128 << 20;

/// The images of one module or library. Its identity tells it from a later one with the same handle.
pub type Source = Arc<Vec<Arc<CodeImage>>>;

struct Compiled {
    length: usize,
    hash: u64,
    inputs: Vec<Arc<CodeImage>>,
}

struct Sources {
    /// By module or library.
    loaded: BTreeMap<Handle, Source>,
    /// The library that a module is one context's instance of.
    libraries: BTreeMap<Handle, Handle>,
    /// The inputs so far, by the linker's handle.
    linking: BTreeMap<Handle, Vec<Arc<CodeImage>>>,
    /// Oldest first.
    compiled: VecDeque<Compiled>,
    compiled_bytes: usize,
}

static SOURCES: Lock<Sources> = Lock::new(Sources {
    loaded: BTreeMap::new(),
    libraries: BTreeMap::new(),
    linking: BTreeMap::new(),
    compiled: VecDeque::new(),
    compiled_bytes: 0,
});

fn is_wanted() -> bool {
    mode() != CheckLaunches::None && !state::is_abandoned()
}

fn with<T>(work: impl FnOnce(&mut Sources) -> Option<T>) -> Option<T> {
    if !is_wanted() {
        return None;
    }
    work(&mut *SOURCES.lock()?)
}

/// Reading an image takes more stack than the program's call may have.
fn gather(images: impl FnOnce() -> Vec<Arc<CodeImage>>) -> Option<Vec<Arc<CodeImage>>> {
    if is_wanted() { Some(spare_stack::run_large(images)) } else { None }
}

/// After a module or a library was loaded.
pub fn loaded(owner: Handle, images: impl FnOnce() -> Vec<Arc<CodeImage>>) {
    let Some(images) = gather(images) else { return };
    with(|sources| {
        sources.libraries.retain(|module, library| *module != owner && *library != owner);
        sources.loaded.insert(owner, Arc::new(images))
    });
}

pub fn forget(owner: Handle) -> Option<Source> {
    with(|sources| {
        sources.libraries.retain(|_, library| *library != owner);
        sources.loaded.remove(&owner)
    })
}

pub fn module_of_library(module: Handle, library: Handle) {
    with(|sources| {
        sources.loaded.remove(&module);
        sources.libraries.insert(module, library)
    });
}

pub fn function_of_kernel(function: Handle, kernel: Handle) {
    if is_wanted()
        && let (Ok(module), Ok(library)) = (calls::module_of(function), calls::library_of(kernel))
    {
        module_of_library(module, library);
    }
}

pub fn of(code: Code) -> Option<Source> {
    let owner = match code {
        Code::Kernel(kernel) => calls::library_of(kernel),
        Code::Function(function) => calls::module_of(function),
    };
    let owner = owner.ok()?;
    with(|sources| sources.loaded.get(sources.libraries.get(&owner).unwrap_or(&owner)).cloned())
}

pub fn add_to_link(linker: Handle, images: impl FnOnce() -> Vec<Arc<CodeImage>>) {
    let Some(images) = gather(images) else { return };
    with(|sources| {
        sources.linking.entry(linker).or_default().extend(images);
        Some(())
    });
}

pub fn end_link(linker: Handle) {
    with(|sources| sources.linking.remove(&linker));
}

pub fn linked(linker: Handle, cubin: &[u8]) {
    compiled(cubin, || with(|sources| sources.linking.get(&linker).cloned()).unwrap_or_default());
}

pub fn compiled(cubin: &[u8], inputs: impl FnOnce() -> Vec<Arc<CodeImage>>) {
    let Some(inputs) = gather(inputs).filter(|inputs| !inputs.is_empty()) else { return };
    let Some(cubin) = without_padding(cubin) else { return };
    let bytes_of = |inputs: &[Arc<CodeImage>]| inputs.iter().map(|image| image.length()).sum::<usize>();
    let hash = hash(cubin);
    with(|sources| {
        sources.compiled_bytes += bytes_of(&inputs);
        sources.compiled.push_back(Compiled { length: cubin.len(), hash, inputs });
        while sources.compiled.len() > MOST_COMPILED || sources.compiled_bytes > MOST_COMPILED_BYTES {
            sources.compiled_bytes -= bytes_of(&sources.compiled.pop_front()?.inputs);
        }
        Some(())
    });
}

/// What a cubin was made from, if that happened in this process.
pub fn inputs_of(cubin: &[u8]) -> Option<Vec<Arc<CodeImage>>> {
    let cubin = without_padding(cubin)?;
    with(|sources| sources.compiled.iter().find(|each| each.length == cubin.len()).map(drop))?;
    let key = (cubin.len(), hash(cubin));
    with(|sources| Some(sources.compiled.iter().rfind(|each| (each.length, each.hash) == key)?.inputs.clone()))
}

/// A load call is not told the length that the compiler gave.
fn without_padding(cubin: &[u8]) -> Option<&[u8]> {
    let read = |offset: usize, buffer: &mut [u8]| {
        let rest = cubin.get(offset..).unwrap_or_default();
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        count
    };
    let Ok(Extent::Bytes(length)) = measure(read) else { return None };
    cubin.get(..length)
}

fn hash(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().map(|word| u64::from_ne_bytes(*word));
    words.chain(rest.iter().map(|byte| u64::from(*byte))).fold(0, mix)
}
