//! Frameworks that keep tensors in pools of their own, and `--unpool`.

use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use cutrace_format::record::Caveat;

use super::host::{current_stack, frames, getenv, options};
use super::memory::block::LARGE_GRANULE;
use crate::env::caveats;
use crate::loader::modules;

/// Part of the path of the library that holds each framework's allocator.
const POOLS: [(&str, &str); 3] =
    [("libc10_cuda", "PyTorch"), ("xla_cuda_plugin", "JAX"), ("/cupy/cuda/memory", "CuPy")];
/// How many allocations are searched for a framework's frames before the process is taken to have none.
const SEARCHES: u32 = 4096;

/// Asks PyTorch and JAX to use the driver's stream-ordered allocator, keeping the user's other settings.
pub fn unpool() {
    let torch_variable = ["PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"].map(|name| (name, getenv(name)));
    for (name, value) in torch_variable {
        if value.is_some() || name == "PYTORCH_CUDA_ALLOC_CONF" {
            let shared = torch_variable[0].1.filter(|_| value.is_none());
            set(name, with_async_backend(value.or(shared).unwrap_or_default()));
        }
    }
    set("XLA_PYTHON_CLIENT_ALLOCATOR", b"cuda_async".into());
    set("XLA_PYTHON_CLIENT_PREALLOCATE", b"false".into());
}

fn with_async_backend(settings: &[u8]) -> Vec<u8> {
    let others = settings.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
    let others = others.filter(|setting| !setting.is_empty() && !setting.starts_with(b"backend"));
    others.chain([&b"backend:cudaMallocAsync"[..]]).collect::<Vec<_>>().join(&b',')
}

fn set(name: &str, value: Vec<u8>) {
    if let (Ok(name), Ok(value)) = (CString::new(name), CString::new(value)) {
        // SAFETY: this runs in the library's constructor, before the program has threads that read the environment.
        unsafe { libc::setenv(name.as_ptr(), value.as_ptr(), 1) };
    }
}

/// Whether the allocation being made is a piece of a framework's pool. If so, the report will say that.
pub fn notice_segment(size: u64) -> bool {
    static NOTED: [AtomicBool; POOLS.len()] = [const { AtomicBool::new(false) }; POOLS.len()];
    static MISSES: AtomicU32 = AtomicU32::new(0);
    if MISSES.load(Relaxed) >= SEARCHES {
        return false;
    }
    let mut ids: Vec<_> = frames(current_stack()).into_iter().take(24).map(|frame| frame.module).collect();
    ids.dedup();
    let pool = ids.into_iter().filter_map(modules::by_id).find_map(|module| {
        let path = String::from_utf8_lossy(&module.record.path);
        POOLS.iter().position(|(part, _)| path.contains(part))
    });
    let Some(pool) = pool else {
        MISSES.fetch_add(1, Relaxed);
        return false;
    };
    // CuPy asks for each array by itself, but rounds its size and reuses it.
    let name = POOLS[pool].1;
    let is_unpooled = options().unpool || getenv("PYTORCH_NO_CUDA_MEMORY_CACHING").is_some();
    let is_segment = size >= LARGE_GRANULE && name != "CuPy" && !is_unpooled;
    if (is_segment || name == "CuPy") && !NOTED[pool].swap(true, Relaxed) {
        caveats::note(if name == "CuPy" {
            Caveat::Cuda(
                "CuPy's pool rounds and reuses blocks; cupy.cuda.set_allocator(None) gives each array its own bounds."
                    .into(),
            )
        } else {
            Caveat::PooledTensors(name.into())
        });
    }
    is_segment
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_backend_is_replaced() {
        assert_eq!(with_async_backend(b""), b"backend:cudaMallocAsync");
        assert_eq!(with_async_backend(b"backend:native, a:[1:2,3:4]"), b"a:[1:2,3:4],backend:cudaMallocAsync");
    }
}
