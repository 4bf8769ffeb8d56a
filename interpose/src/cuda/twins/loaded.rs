//! A twin that the driver has loaded, and whether it can stand in for its original in a launch.

#![forbid(unsafe_code)]

use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cutrace_kernels::Twin;

use super::calls::{self, Dimensions};
use super::coverage;
use super::sources::Source;
use crate::cuda::driver;
use crate::cuda::kernels::Kernel;
use crate::cuda::types::{Handle, INVALID_VALUE, Status};

pub struct LoadedTwin {
    pub twin: Twin,
    pub kernel: u32,
    pub name: Arc<[u8]>,
    pub source: Source,
    module: Handle,
    pub function: Handle,
    original: Handle,
    needs: Needs,
    original_needs: Needs,
    multiprocessors: u64,
    has_run: AtomicBool,
}

struct Needs {
    most_threads: u64,
    registers: u64,
    shared_bytes: u64,
    local_bytes: u64,
}

impl Needs {
    fn of(function: Handle) -> Result<Self, Status> {
        let attribute = |which| calls::attribute(which, function).map(|value| value as u64);
        Ok(Self {
            most_threads: attribute(calls::FUNCTION_MOST_THREADS)?,
            registers: attribute(calls::FUNCTION_REGISTERS)?,
            shared_bytes: attribute(calls::FUNCTION_SHARED_BYTES)?,
            local_bytes: attribute(calls::FUNCTION_LOCAL_BYTES)?,
        })
    }
}

pub fn product(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().fold(1, |product, size| product.saturating_mul(size.into()))
}

impl LoadedTwin {
    /// Waits for all that the current context has queued.
    pub fn load(twin: Twin, text: String, kernel: &Kernel, original: Handle, source: Source) -> Result<Self, Status> {
        let (Ok(text), Ok(name)) = (CString::new(text), CString::new(&kernel.name[..])) else {
            return Err(INVALID_VALUE);
        };
        let multiprocessors =
            driver::device_attribute(calls::DEVICE_MULTIPROCESSORS, driver::current_device()?)? as u64;
        let original_needs = Needs::of(original)?;
        let module = calls::load(&text)?;
        let found = calls::function(module, &name).and_then(|function| Ok((function, Needs::of(function)?)));
        let (function, needs) = found.inspect_err(|_| _ = calls::unload(module))?;
        Ok(Self {
            twin,
            kernel: kernel.id,
            name: kernel.name.clone(),
            source,
            module,
            function,
            original,
            needs,
            original_needs,
            multiprocessors,
            has_run: AtomicBool::new(false),
        })
    }

    /// Waits as loading does.
    pub fn unload(&self) {
        let _ = calls::unload(self.module);
    }

    pub fn note_run(&self) {
        if !self.has_run.swap(true, Relaxed) {
            coverage::note_twin(self.kernel, self.twin.statistics());
        }
    }

    /// Gives the twin the original's settings, and says whether a launch of it then goes as the original's would.
    pub fn fits(&self, (grid, block, shared_bytes): Dimensions, is_context_idle: bool) -> bool {
        let threads = product(block);
        threads <= self.needs.most_threads.min(self.original_needs.most_threads)
            && calls::FUNCTION_SETTINGS.into_iter().all(|setting| self.adopt(setting))
            && (is_context_idle || self.has_local_memory())
            && self.is_as_resident(product(grid), threads as i32, shared_bytes.into())
    }

    fn adopt(&self, setting: u32) -> bool {
        let Ok(wanted) = calls::attribute(setting, self.original) else { return true };
        calls::attribute(setting, self.function) == Ok(wanted)
            || calls::set_attribute(self.function, setting, wanted).is_ok()
    }

    /// The driver waits for the device before it gives threads more.
    fn has_local_memory(&self) -> bool {
        self.needs.local_bytes <= self.original_needs.local_bytes
            || calls::limit(calls::LIMIT_STACK_SIZE).is_ok_and(|limit| self.needs.local_bytes <= limit)
    }

    /// Blocks that all run at once may wait for each other, with or without a cooperative launch.
    fn is_as_resident(&self, blocks: u64, threads: i32, shared_bytes: u64) -> bool {
        let (ours, theirs) = (&self.needs, &self.original_needs);
        if ours.registers <= theirs.registers && ours.shared_bytes <= theirs.shared_bytes {
            return true;
        }
        let holds_all = |function| {
            calls::resident_blocks(function, threads, shared_bytes)
                .map(|each| blocks <= each as u64 * self.multiprocessors)
        };
        holds_all(self.function) == Ok(true) || holds_all(self.original) == Ok(false)
    }
}
