//! Frameworks that keep tensors in pools of their own, and `--unpool`.

#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cutrace_format::StackId;
use cutrace_format::record::Caveat;

use super::host::{current_stack, frames, getenv, options};
use super::memory::block::LARGE_GRANULE;
use super::{state, tensors};
use crate::env::caveats;
use crate::env::overrides::set;
use crate::loader::modules;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Framework {
    PyTorch,
    Jax,
    CuPy,
}

/// Part of the path of the library that holds each framework's allocator.
const POOLS: [(&str, Framework); 3] =
    [("libc10_cuda", Framework::PyTorch), ("xla_cuda_plugin", Framework::Jax), ("/cupy/cuda/memory", Framework::CuPy)];
/// Libraries that allocate for themselves when a framework calls them.
const OWN_ALLOCATORS: [&str; 6] = ["libcublas", "libcudnn", "libcufft", "libcusolver", "libcusparse", "libnccl"];
/// Further libraries of ready-made kernels.
const KERNEL_LIBRARIES: [&str; 3] = ["libtorch_cuda", "libcurand", "libnvshmem"];
const RUNTIMES: [&str; 2] = ["libcudart", "libcuda.so"];
const SEARCHED_FRAMES: usize = 24;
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

/// The framework that is allocating, from the paths of the calling libraries, innermost first.
fn allocating_framework(paths: impl Iterator<Item = String>) -> Option<Framework> {
    let mut callers = paths.take_while(|path| !OWN_ALLOCATORS.iter().any(|part| path.contains(part)));
    callers.find_map(|path| POOLS.into_iter().find(|(part, _)| path.contains(part))).map(|(_, framework)| framework)
}

/// Whether the framework was told to ask the driver for each tensor by itself.
fn allocates_singly(framework: Framework) -> bool {
    match framework {
        Framework::PyTorch => getenv("PYTORCH_NO_CUDA_MEMORY_CACHING").is_some_and(|value| value != b"0"),
        Framework::Jax => getenv("XLA_PYTHON_CLIENT_ALLOCATOR") == Some(b"platform"),
        Framework::CuPy => true,
    }
}

fn pool_caveat(framework: Framework) -> Caveat {
    let (name, variable) = match framework {
        Framework::PyTorch => ("PyTorch", "PYTORCH_CUDA_ALLOC_CONF or PYTORCH_ALLOC_CONF"),
        Framework::Jax => ("JAX", "XLA_PYTHON_CLIENT_ALLOCATOR"),
        Framework::CuPy => {
            let advice = "cupy.cuda.set_allocator(None) gives each array its own bounds";
            return Caveat::Cuda(format!("CuPy's pool rounds and reuses blocks; {advice}."));
        }
    };
    if !options().unpool {
        return Caveat::PooledTensors(name.into());
    }
    Caveat::Cuda(format!(
        "{name} kept its pool in spite of --unpool, which hides an overrun of one tensor. Does the program set {variable}?"
    ))
}

/// The paths of the libraries in a stack, innermost first.
fn callers(stack: StackId) -> impl Iterator<Item = String> {
    let mut ids: Vec<_> = frames(stack).into_iter().take(SEARCHED_FRAMES).map(|frame| frame.module).collect();
    ids.dedup();
    ids.into_iter().filter_map(modules::by_id).map(|module| String::from_utf8_lossy(&module.record.path).into_owned())
}

/// Whether memory that was just allocated at `stack` is a piece of a framework's pool. If so, the report will say
/// that, unless the pool then announces its tensors.
///
/// An unpooled framework uses the stream-ordered allocator, and does not come here.
pub fn notice_segment(memory: Range<u64>, stack: StackId) -> bool {
    static MISSES: AtomicU32 = AtomicU32::new(0);
    if MISSES.load(Relaxed) >= SEARCHES {
        return false;
    }
    let Some(framework) = allocating_framework(callers(stack)) else {
        MISSES.fetch_add(1, Relaxed);
        return false;
    };
    let is_segment = memory.end - memory.start >= LARGE_GRANULE && !allocates_singly(framework);
    // CuPy asks for each array by itself, but rounds its size and reuses it.
    if is_segment || framework == Framework::CuPy {
        caveats::note(pool_caveat(framework));
    }
    if is_segment && framework == Framework::PyTorch {
        tensors::add_segment(memory, stack);
    }
    is_segment
}

/// Whether the driver has refused a pool that will empty its cache, try again, and itself say if that fails.
pub fn announces_shortage(stack: StackId) -> bool {
    state::with(|state| Some(state.tensors.is_following())) == Some(true)
        && allocating_framework(callers(stack)) == Some(Framework::PyTorch)
}

/// Whether the launch being made is of a kernel that a framework or NVIDIA ships, and that no user can rebuild.
pub fn is_vendors_launch() -> bool {
    is_vendors(callers(current_stack()))
}

fn is_vendors(paths: impl Iterator<Item = String>) -> bool {
    let mut above_runtime = paths.skip_while(|path| RUNTIMES.iter().any(|part| path.contains(part)));
    above_runtime
        .next()
        .is_some_and(|path| OWN_ALLOCATORS.iter().chain(&KERNEL_LIBRARIES).any(|part| path.contains(part)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_librarys_workspace_is_no_pool() {
        let caller = |paths: &[&str]| allocating_framework(paths.iter().map(|path| path.to_string()));
        assert_eq!(caller(&["libcudart.so.13", "libc10_cuda.so", "python"]), Some(Framework::PyTorch));
        assert_eq!(caller(&["libcublasLt.so.13", "xla_cuda_plugin.so"]), None);
    }

    #[test]
    fn a_kernel_is_its_launchers_and_not_of_whoever_called_that() {
        let is_shipped = |paths: &[&str]| is_vendors(paths.iter().map(|path| path.to_string()));
        assert!(is_shipped(&["libcudart.so.13", "libtorch_cuda.so", "my_ops.so"]));
        assert!(!is_shipped(&["libcudart.so.13", "my_ops.so", "libtorch_cuda.so"]));
    }

    #[test]
    fn only_the_backend_is_replaced() {
        assert_eq!(with_async_backend(b""), b"backend:cudaMallocAsync");
        assert_eq!(with_async_backend(b"backend:native, a:[1:2,3:4]"), b"a:[1:2,3:4],backend:cudaMallocAsync");
    }
}
