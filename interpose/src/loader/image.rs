//! A loaded object, as its program headers describe it.

use std::ffi::{CStr, c_int, c_void};
use std::ops::{ControlFlow, Range};

use super::dynamic::Dynamic;
use crate::arch::elf;
use crate::sys::memory::page_start;

const NT_GNU_BUILD_ID: u32 = 3;

/// Valid while the object stays loaded.
#[derive(Clone, Copy)]
pub struct Image {
    pub bias: usize,
    /// Empty for the executable.
    pub name: &'static CStr,
    headers: &'static [elf::Segment],
    /// Where the thread that made this description has the object's thread-local variables, or 0.
    thread_data: usize,
}

/// The public part of glibc's `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    pub bias: usize,
    pub name: *const libc::c_char,
    pub dynamic: usize,
    pub next: *const LinkMap,
}

impl Image {
    /// # Safety
    /// `map` describes a loaded object whose first mapping is at `start`.
    pub unsafe fn at(start: usize, map: &LinkMap) -> Option<Self> {
        // SAFETY: an object's first page is readable, and the headers are taken only if they lie within it.
        unsafe {
            let header = &*(start as *const elf::Header);
            let (offset, count) = (header.e_phoff as usize, usize::from(header.e_phnum));
            let usable = header.e_ident.starts_with(b"\x7fELF")
                && offset + count * size_of::<elf::Segment>() <= crate::arch::PAGE;
            usable.then(|| Self {
                bias: map.bias,
                name: CStr::from_ptr(map.name),
                headers: std::slice::from_raw_parts((start + offset) as *const _, count),
                thread_data: 0,
            })
        }
    }

    /// Visits every object under the loader's lock, until `visit` breaks.
    pub fn for_each<V: FnMut(Image) -> ControlFlow<()>>(mut visit: V) {
        unsafe extern "C" fn step<V: FnMut(Image) -> ControlFlow<()>>(
            info: *mut libc::dl_phdr_info,
            _: usize,
            visit: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes a loaded object, and our own pointer back.
            unsafe {
                let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
                let image = Image {
                    bias: (*info).dlpi_addr as usize,
                    name: CStr::from_ptr((*info).dlpi_name),
                    headers,
                    thread_data: (*info).dlpi_tls_data as usize,
                };
                (*visit.cast::<V>())(image).is_break().into()
            }
        }
        // SAFETY: `visit` outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(step::<V>), (&raw mut visit).cast()) };
    }

    /// The segments of a type, with their flags.
    fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    /// The object's pages. Another object may lie in a hole between them, as happens with the loader's.
    pub fn pages(&self) -> Vec<Range<usize>> {
        self.segments(libc::PT_LOAD)
            .map(|(range, _)| page_start(range.start)..range.end.next_multiple_of(crate::arch::PAGE))
            .collect()
    }

    pub fn range(&self) -> Range<usize> {
        let loads = self.segments(libc::PT_LOAD).map(|(range, _)| range);
        loads.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or(0..0)
    }

    /// The segment that holds `address`, if it has all these `PF_` flags.
    pub fn segment_at(&self, address: usize, flags: u32) -> Option<Range<usize>> {
        let mut loads = self.segments(libc::PT_LOAD);
        loads.find(|(range, has)| range.contains(&address) && has & flags == flags).map(|(range, _)| range)
    }

    pub fn writable_segments(&self) -> impl Iterator<Item = Range<usize>> {
        self.segments(libc::PT_LOAD).filter(|(_, flags)| flags & libc::PF_W != 0).map(|(range, _)| range)
    }

    /// The bytes from `address` to the end of its segment. For code and tables, which nobody writes.
    pub fn bytes_from(&self, address: usize) -> Option<&'static [u8]> {
        let end = self.segment_at(address, libc::PF_R)?.end;
        // SAFETY: a readable segment of a loaded object.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, end - address) })
    }

    pub fn thread_block(&self) -> Option<Range<usize>> {
        let (template, _) = self.segments(libc::PT_TLS).next().filter(|_| self.thread_data != 0)?;
        Some(self.thread_data..self.thread_data + template.len())
    }

    /// The address of `.eh_frame_hdr`.
    pub fn unwind_index(&self) -> Option<usize> {
        self.segments(libc::PT_GNU_EH_FRAME).next().map(|(range, _)| range.start)
    }

    pub fn dynamic(&self) -> Option<Dynamic> {
        // SAFETY: the object's own dynamic section.
        self.segments(libc::PT_DYNAMIC).next().map(|(range, _)| unsafe { Dynamic::new(self.bias, range.start) })
    }

    pub fn build_id(&self) -> Option<&'static [u8]> {
        self.segments(libc::PT_NOTE)
            .find_map(|(range, _)| build_id_in(self.bytes_from(range.start)?.get(..range.len())?))
    }

    /// Whether `file` has the program headers and the build id of this object.
    pub fn is_loaded_from(&self, file: &[u8]) -> bool {
        let same_notes = self.headers.iter().filter(|header| header.p_type == libc::PT_NOTE).all(|header| {
            let (loaded, length) =
                (self.bytes_from(self.bias.wrapping_add(header.p_vaddr as usize)), header.p_filesz as usize);
            loaded.and_then(|bytes| bytes.get(..length))
                == file.get(header.p_offset as usize..).and_then(|bytes| bytes.get(..length))
        });
        let first = self.bytes_from(self.range().start).unwrap_or_default();
        let headers_length = size_of::<elf::Header>() + size_of_val(self.headers);
        same_notes && first.get(..headers_length).is_some_and(|headers| file.starts_with(headers))
    }
}

fn build_id_in(mut notes: &[u8]) -> Option<&[u8]> {
    loop {
        let (header, rest) = notes.split_first_chunk::<12>()?;
        let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
        let (name, rest) = rest.split_at_checked((word(0) as usize).next_multiple_of(4))?;
        if word(2) == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return rest.get(..word(1) as usize);
        }
        notes = rest.get((word(1) as usize).next_multiple_of(4)..)?;
    }
}
