//! Kernels' names and parameters, asked of the driver once.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::Arc;

use cutrace_format::record::Record;

use super::driver::Code;
use super::site::caveat;
use super::state;
use super::types::{Handle, INVALID_VALUE, NOT_SUPPORTED};
use crate::sys::table::Table;
use crate::trace::records;

/// No kernel has more than 32 KiB of parameters.
const MOST_PARAMETERS: usize = 32 << 10;

pub struct Kernel {
    pub id: u32,
    pub name: Arc<[u8]>,
    parameters: Option<Vec<(usize, usize)>>,
    code: Code,
    name_address: usize,
}

pub struct Kernels {
    /// Indices of `all`.
    by_handle: Table<usize>,
    all: Vec<Arc<Kernel>>,
    ids: BTreeMap<Arc<[u8]>, u32>,
}

impl Kernels {
    pub const fn new() -> Self {
        Self { by_handle: Table::new(), all: Vec::new(), ids: BTreeMap::new() }
    }

    /// Handles are reused once their code is unloaded.
    pub fn forget_handles(&mut self) {
        self.by_handle.clear();
        self.all.clear();
    }

    fn get(&mut self, handle: Handle) -> Option<&mut Arc<Kernel>> {
        self.all.get_mut(*self.by_handle.get(handle)?)
    }

    fn set(&mut self, handle: Handle, kernel: Arc<Kernel>) {
        if let Some(stale) = self.get(handle) {
            *stale = kernel;
        } else if handle != 0 {
            self.by_handle.insert(handle, self.all.len());
            self.all.push(kernel);
        }
    }
}

impl Kernel {
    pub fn handle(&self) -> Handle {
        let (Code::Function(handle) | Code::Kernel(handle)) = self.code;
        handle
    }

    pub fn code(&self) -> Code {
        self.code
    }

    /// Each one's offset and size, if the driver tells.
    pub fn parameters(&self) -> Option<&[(usize, usize)]> {
        self.parameters.as_deref()
    }

    /// The runtime can unload code past the hooks, and a stale layout would read beyond the launch's arguments.
    fn is_current(&self) -> bool {
        let last = self.parameters.as_deref().unwrap_or_default().iter().enumerate().next_back();
        name_address(self.code) == self.name_address
            && last.is_none_or(|(index, parameter)| self.code.parameter(index) == Ok(*parameter))
    }
}

fn name_address(code: Code) -> usize {
    code.name_address().map_or(0, |name| name as usize)
}

pub fn describe(handle: Handle) -> Option<Arc<Kernel>> {
    let known = state::with(|state| state.kernels.get(handle).cloned());
    known.filter(|kernel| kernel.is_current()).or_else(|| learn(handle))
}

#[cold]
fn learn(handle: Handle) -> Option<Arc<Kernel>> {
    let named = [Code::Kernel(handle), Code::Function(handle)].into_iter().find_map(|code| Some((code, code.name()?)));
    let (code, name) = named.unwrap_or((Code::Function(handle), Vec::new()));
    let (name, name_address, parameters) = (Arc::<[u8]>::from(name), name_address(code), parameters_of(code));
    let (kernel, is_new) = state::with(|state| {
        let next_id = state.kernels.ids.len() as u32 + 1;
        let id = *state.kernels.ids.entry(name.clone()).or_insert(next_id);
        let kernel = Arc::new(Kernel { id, name, parameters, code, name_address });
        state.kernels.set(handle, kernel.clone());
        Some((kernel, id == next_id))
    })?;
    if is_new {
        records::append(&Record::Kernel { id: kernel.id, name: kernel.name.to_vec() });
    }
    Some(kernel)
}

fn parameters_of(code: Code) -> Option<Vec<(usize, usize)>> {
    let mut parameters = Vec::new();
    loop {
        match code.parameter(parameters.len()) {
            Ok(parameter) if parameters.len() < MOST_PARAMETERS => parameters.push(parameter),
            Err(INVALID_VALUE) => return Some(parameters),
            Err(NOT_SUPPORTED) => {
                caveat(
                    "Drivers before CUDA 12.4 do not describe a kernel's arguments, so launches are checked by sweeps.",
                );
                return None;
            }
            _ => return None,
        }
    }
}
