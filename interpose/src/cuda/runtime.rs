//! Shared CUDA runtimes. A process may have several, each with its own registered symbols and last error.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::ops::ControlFlow;

use cutrace_format::StackId;
use cutrace_format::event::{CudaAction, Side};
use cutrace_format::finding::{Access, Finding, Kind, Object, Outcome, Region};
use cutrace_format::options::OnError;

use super::host::{current_stack, find_symbol, frames, options, real_dlsym, report};
use super::site::Hook;
use super::state;
use super::symbol::Symbol;
use super::types::{Handle, INVALID_VALUE, SUCCESS, Status};
use crate::loader::image::Image;
use crate::loader::modules;
use crate::sys::lock::Lock;

/// The functions found since a library was last loaded or unloaded.
struct RuntimeFunctions {
    loader_changes: usize,
    has_several_runtimes: bool,
    functions: BTreeMap<(usize, StackId), usize>,
}

static FUNCTIONS: Lock<RuntimeFunctions> =
    Lock::new(RuntimeFunctions { loader_changes: 0, has_several_runtimes: false, functions: BTreeMap::new() });

/// The function in the runtime that the caller was linked against.
pub fn of_caller(symbol: &'static Symbol) -> Option<usize> {
    if state::is_abandoned() {
        return symbol.address();
    }
    let changes = modules::loader_changes();
    if FUNCTIONS.lock().is_some_and(|found| found.loader_changes != changes) {
        let has_several_runtimes = count_runtimes() > 1;
        *FUNCTIONS.lock()? =
            RuntimeFunctions { loader_changes: changes, has_several_runtimes, functions: BTreeMap::new() };
    }
    let has_several_runtimes = FUNCTIONS.lock().is_some_and(|found| found.has_several_runtimes);
    let caller = if has_several_runtimes { Some(current_stack()) } else { None };
    let key = (std::ptr::from_ref(symbol) as usize, caller.unwrap_or(0));
    let known = FUNCTIONS.lock().and_then(|found| found.functions.get(&key).copied());
    known.or_else(|| {
        let address =
            caller.and_then(|caller| among_dependencies(caller, symbol.name)).or_else(|| find_symbol(symbol.name))?;
        FUNCTIONS.lock().map(|mut found| found.functions.insert(key, address));
        Some(address)
    })
}

fn count_runtimes() -> usize {
    let mut count = 0;
    Image::for_each(|image| {
        count += usize::from(image.dynamic().is_some_and(|dynamic| dynamic.defines(c"cudaRuntimeGetVersion")));
        ControlFlow::Continue(())
    });
    count
}

/// The function of this name that the caller was linked against.
pub fn for_caller(name: &CStr) -> Option<usize> {
    among_dependencies(current_stack(), name).or_else(|| find_symbol(name))
}

/// What the caller's `dlsym` of the default scope would find without cutrace.
pub fn next_definition(name: &CStr) -> Option<usize> {
    // SAFETY: `RTLD_NEXT` is a handle that `dlsym` takes.
    let global = unsafe { real_dlsym(libc::RTLD_NEXT as usize, name) };
    Some(global).filter(|address| *address != 0).or_else(|| among_dependencies(current_stack(), name))
}

/// A library's handle searches that library and what it depends on, which leaves cutrace out.
fn among_dependencies(caller: StackId, name: &CStr) -> Option<usize> {
    let path = modules::by_id(frames(caller).first()?.module)?.image.name;
    // SAFETY: with RTLD_NOLOAD this only counts a reference to a library whose code is running.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    let handle = Some(handle).filter(|handle| !handle.is_null())?;
    // SAFETY: the handle is valid until the reference taken above is given back.
    let (address, _) = unsafe { (real_dlsym(handle as usize, name), libc::dlclose(handle)) };
    Some(address).filter(|address| *address != 0 && !modules::at(*address).is_some_and(|module| module.is_ours))
}

pub struct SymbolCopy {
    pub symbol: u64,
    pub offset: u64,
    pub size: u64,
    /// What is done to the symbol.
    pub access: Access,
}

impl SymbolCopy {
    /// `real` makes the copy with a size.
    pub fn run(self, hook: Hook, stream: Handle, real: impl FnOnce(u64) -> Status) -> Status {
        let Some(object) = self.overrun_symbol() else { return hook.name.lend(|| real(self.size)) };
        let (site, clamps) = (hook.site(stream), options().on_error == OnError::Clamp);
        let (address, room) = (object.start.wrapping_add(self.offset), object.size.saturating_sub(self.offset));
        report(Finding {
            access: Some(self.access),
            address: Some(address),
            size: Some(self.size),
            object: Some(object),
            ..site.finding(Kind::Overflow, if clamps { Outcome::Clamped } else { Outcome::Refused })
        });
        if clamps {
            return if room == 0 { SUCCESS } else { hook.name.lend(|| real(room)) };
        }
        let side = Some(Side { address, extent: self.size, region: Some(Region::Device) });
        let (to, from) = if self.access == Access::Write { (side, None) } else { (None, side) };
        site.log(0, INVALID_VALUE, CudaAction::Copy { to, from, bytes: self.size });
        // The runtime refuses it, and keeps the error for `cudaGetLastError`.
        real(self.size)
    }

    /// The symbol, if the copy does not fit in it.
    fn overrun_symbol(&self) -> Option<Object> {
        static SIZE: Symbol = Symbol::new("cudaGetSymbolSize\0");
        static ADDRESS: Symbol = Symbol::new("cudaGetSymbolAddress\0");
        if self.size == 0 {
            return None;
        }
        let ask = |query| {
            // SAFETY: both queries take a place for a word, and a symbol.
            let query = unsafe {
                std::mem::transmute::<usize, extern "C" fn(&mut u64, *const c_void) -> Status>(of_caller(query)?)
            };
            let mut answer = 0;
            (query(&mut answer, self.symbol as *const c_void) == SUCCESS).then_some(answer)
        };
        let size = ask(&SIZE).filter(|size| self.offset.saturating_add(self.size) > *size)?;
        Some(Object { region: Region::Device, start: ask(&ADDRESS)?, size, ..Object::default() })
    }
}
