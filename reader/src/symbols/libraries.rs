//! Which frames of a stack are the user's own.

use super::{Location, backward_index, without_parameters};
use crate::text::file_name;

const SYSTEM_MODULES: [&str; 12] = [
    "libc.so",
    "libc-2.",
    "libm.so",
    "libpthread",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "ld-linux",
    "linux-vdso",
    "libcuda.so",
    "libcudart",
    "libcutrace",
];
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/include/", "/include/c++/", "/include/bits/", "/lib/gcc/"];
/// The headers of the CUDA toolkit wherever it lies, and Triton's own functions, which are inlined into kernels.
const KERNEL_FOLDERS: [&str; 7] = [
    "-linux/include/",
    "/include/cccl/",
    "/include/crt/",
    "/include/sm_",
    "/include/device_",
    "/include/cuda_",
    "/triton/language/",
];
const SYSTEM_FUNCTIONS: [&str; 4] = ["std::", "__gnu_cxx::", "operator new", "operator delete"];
/// nvcc links the runtime into the program, under names like these.
const RUNTIME_INTERNALS: [&str; 3] = ["__cuda", "libcudart_static_", "cudart::"];
const RUNTIME_FAMILIES: [&str; 11] =
    ["Memcpy", "Memset", "Malloc", "Free", "Host", "Launch", "Graph", "Ipc", "Device", "Stream", "Event"];
/// Where the compiler says that Rust's standard library lies, and how its symbols start.
const RUST_FOLDERS: [&str; 3] = ["/rustc/", "/rustlib/src/", "/rust/deps/"];
const RUST_FUNCTIONS: [&str; 8] =
    ["core::", "alloc::", "<core::", "<alloc::", "<std::", "__rust_", "__rdl_", "__rustc::"];
/// These allocate on their callers' behalf. Unlike the system's libraries, they may be what the user works on.
const FRAMEWORK_MODULES: [&str; 7] =
    ["python3", "libpython3", "_multiarray_umath", "libc10", "libtorch", "libgfortran", "libglib-"];
const FRAMEWORK_FOLDERS: [&str; 2] = ["-packages/numpy/", "-packages/torch/"];

impl Location {
    /// Whether this is the code of libc, the C++ or Rust standard library or the CUDA runtime, linked or inlined.
    pub fn is_library(&self) -> bool {
        self.is_system() || self.is_rusts()
    }

    /// Which of those libraries this is.
    pub(super) fn library(&self) -> Option<&'static str> {
        if !self.is_library() {
            return None;
        }
        let is_cudas = self.is_in(&["libcuda"]) || self.is_named(&RUNTIME_INTERNALS) || self.runtime_call().is_some();
        let is_cpps = self.is_under(&["/c++/"]) || self.is_in(&["libstdc++", "libc++"]);
        Some(if is_cudas || self.is_launch_stub() {
            "CUDA"
        } else if self.is_rusts() {
            "Rust's library"
        } else if is_cpps || self.is_named(&SYSTEM_FUNCTIONS) {
            "C++'s library"
        } else {
            "libc"
        })
    }

    /// Whether this is an interpreter or a numeric library, which makes blocks for whoever calls it.
    pub(crate) fn is_framework(&self) -> bool {
        self.is_in(&FRAMEWORK_MODULES) || self.is_under(&FRAMEWORK_FOLDERS)
    }

    /// Large allocators keep pools and headers, which their code does not tell from any other use of a block.
    pub(crate) fn is_named_as_allocator(&self) -> bool {
        let function = without_parameters(self.function.as_deref().unwrap_or_default());
        let name =
            function.split('<').next().unwrap_or_default().rsplit("::").next().unwrap_or_default().to_lowercase();
        ["malloc", "calloc", "realloc", "memalign", "strdup", "strndup", "memdup"]
            .iter()
            .any(|part| name.contains(part))
            || ["alloc", "allocate"].iter().any(|end| name.ends_with(end))
    }

    fn is_rusts(&self) -> bool {
        // A C++ namespace may be called `core` too, but its functions have parameters.
        let has_parameters = self.function.as_ref().is_some_and(|name| name.contains('('));
        self.is_under(&RUST_FOLDERS) || self.file.is_none() && self.is_named(&RUST_FUNCTIONS) && !has_parameters
    }

    fn is_system(&self) -> bool {
        self.is_in(&SYSTEM_MODULES)
            || self.is_under(&SYSTEM_FOLDERS)
            || self.is_named(&SYSTEM_FUNCTIONS)
            || self.is_named(&RUNTIME_INTERNALS)
            || self.is_launch_stub()
            || self.runtime_call().is_some()
    }

    pub(super) fn is_in(&self, modules: &[&str]) -> bool {
        self.module.as_ref().is_some_and(|path| modules.iter().any(|name| file_name(path).starts_with(name)))
    }

    pub(super) fn is_under(&self, folders: &[&str]) -> bool {
        self.file.as_ref().is_some_and(|file| folders.iter().any(|folder| file.contains(folder)))
    }

    pub(super) fn is_named(&self, starts: &[&str]) -> bool {
        self.function.as_ref().is_some_and(|function| starts.iter().any(|start| function.starts_with(start)))
    }

    /// Whether this frame of a kernel is the toolkit's or the standard library's.
    pub(crate) fn is_kernel_library(&self) -> bool {
        self.is_under(&KERNEL_FOLDERS) || self.is_under(&SYSTEM_FOLDERS) || self.is_named(&["__assert"])
    }

    /// What nvcc generates between `kernel<<<...>>>` and the runtime.
    pub(crate) fn is_launch_stub(&self) -> bool {
        self.is_named(&["__device_stub_", "__wrapper__device_stub_", "__cudaLaunch"])
    }

    /// The CUDA runtime function that this is. A function with source of its own only has a like name.
    fn runtime_call(&self) -> Option<&str> {
        let name = self.function.as_ref()?.split(['<', '(']).next()?;
        let family = name.strip_prefix("cuda")?;
        let is_nvidias = self.file.as_ref().is_none_or(|file| file_name(file).starts_with("cuda_runtime"));
        let name = ["_ptsz", "_ptds", "_v2"].iter().fold(name, |name, suffix| name.trim_end_matches(suffix));
        let is_known = RUNTIME_FAMILIES.iter().any(|known| family.starts_with(known));
        Some(name).filter(|_| is_nvidias && is_known)
    }
}

/// The index of the CUDA runtime function through which a stack reached the driver.
pub(crate) fn runtime_entry(stack: &[Location]) -> Option<usize> {
    let is_runtime = |location: &&Location| {
        location.function.is_none()
            || location.is_named(&RUNTIME_INTERNALS)
            || location.is_in(&["libcuda.so", "libcudart"])
            || location.runtime_call().is_some()
    };
    let leading = stack.iter().take_while(is_runtime).count();
    stack[..leading].iter().rposition(|location| location.runtime_call().is_some())
}

/// The index of the innermost location that `is_skipped` lets through, or else of the innermost of all.
fn first_outside(stack: &[Location], is_skipped: fn(&Location) -> bool) -> Option<usize> {
    if stack.is_empty() {
        return None;
    }
    // Above the launch stub comes a host function with the kernel's name, which nobody wrote either.
    let is_kernel = |index: usize| {
        (1..stack.len() - 1).contains(&index)
            && stack[index - 1].is_named(&["__device_stub_", "__wrapper__device_stub_"])
    };
    let mut candidates = runtime_entry(stack).unwrap_or(0)..stack.len();
    candidates.find(|index| !is_skipped(&stack[*index]) && !is_kernel(*index)).or(Some(0))
}

/// The innermost frame outside the system's libraries, be it the interpreter's or a framework's.
pub(crate) fn native_index(stack: &[Location]) -> Option<usize> {
    first_outside(stack, Location::is_library)
}

/// The interpreter and the frameworks are passed over only where Python frames or a backward pass say who called them.
pub(crate) fn user_index(stack: &[Location]) -> Option<usize> {
    let native = native_index(stack)?;
    let Some(outermost) = stack.iter().rposition(Location::is_python) else {
        let Some(step) = backward_index(stack) else { return Some(native) };
        return (native..step).find(|index| stack[*index].is_users()).or(Some(step));
    };
    let find = |is_it: fn(&Location) -> bool| (native..=outermost).find(|index| is_it(&stack[*index]));
    find(Location::is_users)
        .or_else(|| {
            find(|frame| frame.is_python() && !frame.is_pythons_library() && frame.framework() != Some("pytest"))
        })
        .or(Some(native))
}

/// The site if Rust's standard library counted as the user's, as it does in older suppression files.
pub(crate) fn system_site(stack: &[Location]) -> Option<&Location> {
    stack.get(first_outside(stack, Location::is_system)?)
}

/// The innermost location that is the user's own code, or else the innermost of all.
pub fn user_site(stack: &[Location]) -> Option<&Location> {
    stack.get(user_index(stack)?)
}

/// A hooked call as the programmer wrote it: `cudaMemcpy` where the stack shows that above the driver's function.
pub fn written_call(call: &str, stack: &[Location]) -> String {
    let is_driver = call.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let written = runtime_entry(stack).filter(|_| is_driver).and_then(|entry| stack[entry].runtime_call());
    written.unwrap_or(call).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `function@file`; `?` is a function without a name.
    fn stack(frames: &[&str]) -> Vec<Location> {
        let location = |frame: &&str| {
            let (function, file) = frame.split_once('@').map_or((*frame, None), |(name, file)| (name, Some(file)));
            let function = (function != "?").then(|| function.into());
            Location { function, file: file.map(Into::into), ..Location::default() }
        };
        frames.iter().map(location).collect()
    }

    #[test]
    fn a_driver_call_is_named_after_the_runtime_function_above_it() {
        let copy = stack(&["__cudart601", "?", "cudaMemcpyAsync_ptsz", "cudaMemcpyAll@/src/a.cu", "main@/src/a.cu"]);
        assert_eq!(written_call("cuMemcpyDtoHAsync", &copy), "cudaMemcpyAsync");
        assert_eq!(user_site(&copy).unwrap().label(), "cudaMemcpyAll");
        assert_eq!(written_call("malloc", &copy), "malloc");
        let template = stack(&["cudaHostAlloc", "cudaMallocHost<int>(int**)@/cuda/cuda_runtime.h", "main"]);
        assert_eq!(written_call("cuMemHostAlloc", &template), "cudaMallocHost");
        assert_eq!(written_call("cuMemFree", &stack(&["callback", "cudaStreamSynchronize"])), "cuMemFree");
    }

    #[test]
    fn the_site_is_the_first_frame_that_the_user_wrote() {
        let site = |frames| user_site(&stack(frames)).unwrap().label();
        assert_eq!(site(&["strcpy@/usr/include/bits/string_fortified.h", "std::copy(char*)", "show@a.c"]), "show");
        assert_eq!(site(&["cudaLaunchKernel", "__device_stub__Z1kv()", "k()@a.cu", "main@a.cu"]), "main");
    }
}
