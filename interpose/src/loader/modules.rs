//! The modules that the process has had. Lookups take no lock.

use std::ffi::c_void;
use std::ops::{ControlFlow, Range};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};

use cutrace_format::record::{self, Frame};

use super::globals::Globals;
use super::image::{Image, LinkMap};
use super::symbols::{self, call_address};
use crate::env::{generation, identity, process};
use crate::sys::file::{self, File};
use crate::sys::list::List;
use crate::sys::table::mix;
use crate::sys::zeroed::Lasting;

pub struct Module {
    pub record: record::Module,
    /// Only to be used while the module is loaded, which [`at`] checks.
    pub image: Image,
    pub range: Range<usize>,
    pages: Vec<Range<usize>>,
    pub is_ours: bool,
    pub globals: Globals,
    unwind_index: Option<usize>,
    loaded: AtomicBool,
    /// 0 until it is known; then 1 for no and 2 for yes.
    shares_operators: AtomicU8,
    /// The generation of the trace that has this module's record.
    logged: AtomicU32,
}

/// The loader lists the program first.
pub const PROGRAM_ID: u16 = 1;

static ALL: List<Module> = List::new();
/// By a hash of their start. PyTorch has hundreds of modules, too many to search at every call.
static RECENT: [Lasting<Module>; 256] = [const { Lasting::empty() }; _];
static ON_LOAD: OnceLock<fn(&Module)> = OnceLock::new();
static NEXT_ID: AtomicU32 = AtomicU32::new(PROGRAM_ID as u32);
/// `_dl_find_object`, which glibc has from 2.35.
static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);

/// `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    link_map: *const LinkMap,
    unwind_index: usize,
    /// Some processors have a field more.
    reserved: [u64; 8],
}

pub fn all() -> impl Iterator<Item = &'static Module> {
    ALL.iter()
}

pub fn by_id(id: u16) -> Option<&'static Module> {
    all().find(|module| module.record.id == id)
}

/// `on_load` hears of each module before any lookup gives it, again if it comes back after it was unloaded.
pub fn start(on_load: fn(&Module)) {
    let _ = ON_LOAD.set(on_load);
    FIND_OBJECT.store(symbols::in_libc(c"_dl_find_object").unwrap_or(0), Relaxed);
    rescan();
}

/// The loaded module that holds `address`.
pub fn at(address: usize) -> Option<&'static Module> {
    let known = || all().find(|module| module.contains(address) && module.loaded.load(Acquire));
    let find_object = FIND_OBJECT.load(Relaxed);
    if find_object == 0 {
        // Only code is worth the loader's lock: a variable's module is found when its code first calls a hook.
        return known();
    }
    let mut found = std::mem::MaybeUninit::<FoundObject>::uninit();
    // SAFETY: the function fills in `found` when it returns 0.
    let found = unsafe {
        if call_address(find_object, [address, found.as_mut_ptr() as usize]) as i32 != 0 {
            return None;
        }
        let found = found.as_ptr();
        ((*found).start, &*(*found).link_map, (*found).unwind_index)
    };
    let (start, map, unwind_index) = found;
    let is_current =
        |module: &Module| module.image.bias == map.bias && module.unwind_index.unwrap_or(0) == unwind_index;
    let recent = &RECENT[mix(start as u64, 0) as usize / 2 % RECENT.len()];
    match recent.get().filter(|module| module.contains(address) && module.loaded.load(Acquire)).or_else(known) {
        Some(module) if is_current(module) => {
            recent.set(Some(module));
            Some(module)
        }
        stale => {
            // libc unloads its own plugins without passing through `dlclose`.
            if let Some(stale) = stale {
                stale.unload();
            }
            // SAFETY: the loader has just described this object.
            unsafe { Image::at(start, map) }.map(register)
        }
    }
}

/// Like [`at`], for an address that is being executed.
pub fn of_code(address: usize) -> Option<&'static Module> {
    at(address).or_else(|| {
        // In a forked child the loader's lock may belong to a thread that is gone.
        (FIND_OBJECT.load(Relaxed) == 0 && !process::had_other_threads()).then(rescan)?;
        at(address)
    })
}

/// Catches up with the loader, under its lock.
pub fn rescan() {
    let mut present = Vec::new();
    let before: Vec<_> = all().filter(|module| module.loaded.load(Acquire)).collect();
    Image::for_each(|image| {
        let start = image.range().start;
        let known =
            before.iter().find(|module| module.range.start == start && module.unwind_index == image.unwind_index());
        present.push(known.copied().unwrap_or_else(|| register(image)).range.start);
        ControlFlow::Continue(())
    });
    present.sort_unstable();
    before.into_iter().filter(|module| present.binary_search(&module.range.start).is_err()).for_each(Module::unload);
}

/// How often the loader has loaded or unloaded an object.
pub fn loader_changes() -> usize {
    unsafe extern "C" fn first(info: *mut libc::dl_phdr_info, _: usize, changes: *mut c_void) -> i32 {
        // SAFETY: the loader passes its counters, and our own pointer back.
        unsafe { *changes.cast() = ((*info).dlpi_adds + (*info).dlpi_subs) as usize };
        1
    }
    let mut changes = 0usize;
    // SAFETY: `changes` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut changes).cast()) };
    changes
}

/// Rescans if anything was loaded or unloaded since the last time that this was called.
pub fn rescan_if_changed() {
    static SEEN: AtomicUsize = AtomicUsize::new(0);
    if process::had_other_threads() && FIND_OBJECT.load(Relaxed) != 0 {
        return;
    }
    let changes = loader_changes();
    if SEEN.swap(changes, Relaxed) != changes {
        rescan();
    }
}

fn path_of(image: &Image) -> Vec<u8> {
    match image.name.to_bytes() {
        b"" => identity::executable(),
        name if name.starts_with(b"/") || !name.contains(&b'/') => name.to_vec(),
        name => file::join(&file::working_directory().unwrap_or_default(), name),
    }
}

/// Two threads may register one object at once. It then has two entries, which does no harm.
fn register(image: Image) -> &'static Module {
    let (path, build_id) = (path_of(&image), image.build_id().unwrap_or_default().to_vec());
    let status = || File::open(&path, libc::O_PATH).and_then(|file| file.status()).ok();
    let stamp = build_id.is_empty().then(status).flatten().map(|status| (status.st_size as u64, status.st_mtime as _));
    let same_file = |module: &&Module| {
        (&module.record.path, &module.record.build_id, module.record.stamp) == (&path, &build_id, stamp)
    };
    let (range, pages) = (image.range(), image.pages());
    let overlaps = |old: &Range<usize>| pages.iter().any(|new| old.start < new.end && new.start < old.end);
    all().filter(|module| module.pages.iter().any(overlaps)).for_each(Module::unload);
    let module = all().filter(same_file).find(|module| module.range == range).unwrap_or_else(|| {
        let id = all().find(same_file).map(|module| module.record.id);
        let id = id.unwrap_or_else(|| u16::try_from(NEXT_ID.fetch_add(1, Relaxed)).unwrap_or(0));
        ALL.push(Module {
            record: record::Module {
                id,
                path: path.clone(),
                build_id: build_id.clone(),
                bias: image.bias as u64,
                stamp,
            },
            is_ours: image.segment_at(&raw const ALL as usize, 0).is_some(),
            pages,
            image,
            range,
            globals: Globals::unread(),
            unwind_index: image.unwind_index(),
            loaded: AtomicBool::new(false),
            shares_operators: AtomicU8::new(0),
            logged: AtomicU32::new(0),
        })
    });
    if let Some(on_load) = ON_LOAD.get() {
        on_load(module);
    }
    module.loaded.store(true, Release);
    module
}

impl Module {
    #[inline]
    fn contains(&self, address: usize) -> bool {
        self.range.contains(&address) && self.pages.iter().any(|pages| pages.contains(&address))
    }

    /// True once in each trace, for a module that has an id.
    pub fn is_new_to_trace(&self) -> bool {
        let generation = generation::of_trace();
        self.record.id != 0 && self.logged.swap(generation, Relaxed) != generation
    }

    fn unload(&self) {
        if self.loaded.swap(false, AcqRel) {
            generation::forget_code();
        }
    }

    pub fn frame(&self, address: usize) -> Frame {
        let bias = if self.record.id == 0 { 0 } else { self.image.bias };
        Frame { module: self.record.id, address: address.wrapping_sub(bias) as u64 }
    }

    pub fn file_name(&self) -> &[u8] {
        file::base_name(&self.record.path)
    }

    /// Names the file in a way that is the same in every run.
    pub fn fingerprint(&self) -> u64 {
        self.file_name().iter().fold(0, |hash, byte| mix(hash, u64::from(*byte)))
    }

    pub fn is_loaded(&self) -> bool {
        at(self.range.start).is_some_and(|found| std::ptr::eq(found, self))
    }

    /// Whether the module takes C++'s allocation operators from another, and has none of its own.
    pub fn uses_shared_operators(&self) -> bool {
        let is_operator =
            |name: &[u8]| [b"_Znw", b"_Zna", b"_Zdl", b"_Zda"].iter().any(|prefix| name.starts_with(*prefix));
        let find = || {
            self.image.dynamic().is_some_and(|dynamic| {
                dynamic.imports(is_operator) && !dynamic.defines(operator!("_Znw")) && !dynamic.defines(c"_ZdlPv")
            })
        };
        if self.shares_operators.load(Relaxed) == 0 {
            self.shares_operators.store(1 + u8::from(find()), Relaxed);
        }
        self.shares_operators.load(Relaxed) == 2
    }

    pub fn is_libc(&self) -> bool {
        self.image.dynamic().is_some_and(|dynamic| dynamic.defines(c"gnu_get_libc_version"))
    }

    pub fn is_loader(&self) -> bool {
        self.image.dynamic().is_some_and(|dynamic| dynamic.defines(c"_rtld_global"))
    }
}
