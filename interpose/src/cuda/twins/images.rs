//! What a program hands to the driver as code, kept until one of its kernels is launched.
//!
//! Most images lie in a loaded file, and are only pointed at. The program may free any other after the call, so
//! that is copied, unless it is a cubin without PTX, as the thousands that NVIDIA's libraries unpack are.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use cutrace_kernels::{Error, Extent, Module, measure};

use super::sources;
use crate::loader::modules;
use crate::sys::file::File;
use crate::sys::memory::read_available;

/// For all copies together. Images beyond that are taken to have no PTX.
const MOST_COPIED_BYTES: usize = 512 << 20;
const MOST_LINKED_IMAGES: usize = 4096;
const ELF_MAGIC: &[u8] = b"\x7fELF";

static COPIED_BYTES: AtomicUsize = AtomicUsize::new(0);

enum Bytes {
    Copied(Box<[u8]>),
    /// A part of a loaded file that nobody can write.
    InFile(&'static modules::Module, Range<usize>),
}

pub struct CodeImage {
    bytes: Bytes,
    /// For the first device that asked.
    ptx: OnceLock<Result<Module, Error>>,
}

impl CodeImage {
    /// The images at an address that a load call takes.
    ///
    /// # Safety
    /// The driver has just accepted the image, and the call that gave it has not returned.
    pub unsafe fn at(address: u64) -> Vec<Arc<Self>> {
        let addresses = match extent_at(address) {
            Some(Extent::Wrapper { linked_from: Some(list), .. }) => addresses_in(list),
            Some(Extent::Wrapper { image, .. }) => vec![image],
            _ => vec![address],
        };
        let mut images = Vec::new();
        for address in addresses {
            let Some(Extent::Bytes(length)) = extent_at(address) else { continue };
            let range = address as usize..address as usize + length;
            if let Some(file) = file_holding(&range) {
                images.push(Arc::new(Self { bytes: Bytes::InFile(file, range), ptx: OnceLock::new() }));
            } else if crate::sys::memory::is_readable(range.end.saturating_sub(1)) {
                // SAFETY: the image is the caller's until it returns, and its own headers give this length.
                images.extend(Self::copy(unsafe { std::slice::from_raw_parts(range.start as *const u8, length) }));
            }
        }
        images
    }

    pub fn in_file(path: &[u8]) -> Vec<Arc<Self>> {
        let mapping = File::open(path, libc::O_RDONLY).and_then(|file| file.map_for_reading());
        mapping.map(|mapping| Self::copy(mapping.bytes())).unwrap_or_default()
    }

    /// A cubin that was compiled in this process stands for what it was compiled from.
    pub fn copy(bytes: &[u8]) -> Vec<Arc<Self>> {
        let is_cubin = bytes.starts_with(ELF_MAGIC);
        if is_cubin && let Some(inputs) = sources::inputs_of(bytes) {
            return inputs;
        }
        if is_cubin && Module::find(bytes, 0).is_err() || COPIED_BYTES.load(Relaxed) + bytes.len() > MOST_COPIED_BYTES {
            return Vec::new();
        }
        COPIED_BYTES.fetch_add(bytes.len(), Relaxed);
        vec![Arc::new(Self { bytes: Bytes::Copied(bytes.into()), ptx: OnceLock::new() })]
    }

    pub fn length(&self) -> usize {
        match &self.bytes {
            Bytes::Copied(bytes) => bytes.len(),
            Bytes::InFile(_, range) => range.len(),
        }
    }

    /// The id of the loaded file that holds it.
    pub fn file(&self) -> Option<u16> {
        match self.bytes {
            Bytes::Copied(_) => None,
            Bytes::InFile(file, _) => Some(file.record.id),
        }
    }

    /// `device` is the compute capability.
    pub fn ptx(&self, device: u32) -> &Result<Module, Error> {
        self.ptx.get_or_init(|| {
            let bytes = match &self.bytes {
                Bytes::Copied(bytes) => Some(&bytes[..]),
                Bytes::InFile(file, range) => {
                    let file = file_holding(range).filter(|now| std::ptr::eq(*now, *file));
                    file.and_then(|file| file.image.bytes_from(range.start)?.get(..range.len()))
                }
            };
            Module::find(bytes.ok_or(Error::NoPtx)?, device)
        })
    }
}

impl Drop for CodeImage {
    fn drop(&mut self) {
        if let Bytes::Copied(bytes) = &self.bytes {
            COPIED_BYTES.fetch_sub(bytes.len(), Relaxed);
        }
    }
}

fn file_holding(range: &Range<usize>) -> Option<&'static modules::Module> {
    let file = modules::of_code(range.start)?;
    let segment = file.image.segment_at(range.start, libc::PF_R)?;
    (range.end <= segment.end && file.image.segment_at(range.start, libc::PF_W).is_none()).then_some(file)
}

fn extent_at(address: u64) -> Option<Extent> {
    let read = |offset: usize, buffer: &mut [u8]| {
        let bytes = read_available((address as usize).saturating_add(offset), buffer.len());
        buffer[..bytes.len()].copy_from_slice(&bytes);
        bytes.len()
    };
    measure(read).ok()
}

/// A list that ends with a zero.
fn addresses_in(list: u64) -> Vec<u64> {
    let word = |index: usize| read_available(list as usize + 8 * index, 8).try_into().ok().map(u64::from_ne_bytes);
    (0..MOST_LINKED_IMAGES).map_while(word).take_while(|address| *address != 0).collect()
}
