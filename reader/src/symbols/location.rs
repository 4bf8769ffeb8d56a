//! A resolved frame, and which frames of a stack are the user's own.

use cutrace_format::extension::SourceLine;
use cutrace_format::record::Frame;
use serde::{Deserialize, Serialize};

use super::demangle;
use crate::text::{file_name, lossy};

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
const SYSTEM_FUNCTIONS: [&str; 4] = ["std::", "__gnu_cxx::", "operator new", "operator delete"];
/// nvcc links the runtime into the program, under names like these.
const RUNTIME_INTERNALS: [&str; 3] = ["__cuda", "libcudart_static_", "cudart::"];
const RUNTIME_FAMILIES: [&str; 11] =
    ["Memcpy", "Memset", "Malloc", "Free", "Host", "Launch", "Graph", "Ipc", "Device", "Stream", "Event"];

/// A place in the code. An inlined function has its own, with the address of the frame that holds it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
pub struct Location {
    /// Demangled.
    pub function: Option<String>,
    /// The source file's path when it was compiled.
    pub file: Option<String>,
    /// From 1.
    pub line: Option<u32>,
    /// From 1.
    pub column: Option<u32>,
    /// The executable's or library's path; `None` for generated code. See [`language`](Self::language) too.
    pub module: Option<String>,
    /// In hexadecimal.
    pub build_id: Option<String>,
    /// The return address as in the module's file, or absolute without a module.
    pub address: u64,
    /// Whether the function was inlined into the next location's.
    pub inlined: bool,
    /// When the file that gave the line was last changed, in seconds since 1970.
    pub built: Option<i64>,
}

impl Location {
    /// The locations of a frame whose source the trace itself gives.
    pub(super) fn all_given(frame: Frame, lines: &[SourceLine]) -> Vec<Self> {
        let known = |number: u32| Some(number).filter(|number| *number > 0);
        let location = |(depth, given): (usize, &SourceLine)| {
            let is_native = given.language.is_empty();
            let function = if is_native { demangle(&given.function) } else { lossy(&given.function) };
            Self {
                function: Some(function).filter(|name| !name.is_empty()),
                file: Some(lossy(&given.file)).filter(|path| !path.is_empty()),
                line: known(given.line),
                column: known(given.column),
                module: if is_native { None } else { Some(format!("<{}>", given.language)) },
                address: frame.address,
                inlined: depth + 1 < lines.len(),
                ..Self::default()
            }
        };
        lines.iter().enumerate().map(location).collect()
    }

    /// `python` for a Python frame, and `None` for compiled code. Such a frame's `module` is `<python>`.
    pub fn language(&self) -> Option<&str> {
        self.module.as_ref()?.strip_prefix('<')?.strip_suffix('>')
    }

    /// The function, or else `module+0x11c4`.
    pub fn label(&self) -> String {
        self.function.clone().unwrap_or_else(|| self.module_offset())
    }

    /// `module+0x11c4`, or the bare address of generated code.
    pub fn module_offset(&self) -> String {
        match &self.module {
            Some(module) => format!("{}+{:#x}", file_name(module), self.address),
            None => format!("{:#x}", self.address),
        }
    }

    /// `file:line`, where known.
    pub fn place(&self) -> Option<String> {
        Some(format!("{}:{}", self.file.as_ref()?, self.line?))
    }

    /// Whether this is the code of libc, the C++ library or the CUDA runtime, linked or inlined.
    pub fn is_library(&self) -> bool {
        self.is_in(&SYSTEM_MODULES)
            || self.file.as_ref().is_some_and(|file| SYSTEM_FOLDERS.iter().any(|folder| file.contains(folder)))
            || self.is_named(&SYSTEM_FUNCTIONS)
            || self.is_named(&RUNTIME_INTERNALS)
            || self.is_launch_stub()
            || self.runtime_call().is_some()
    }

    fn is_in(&self, modules: &[&str]) -> bool {
        self.module.as_ref().is_some_and(|path| modules.iter().any(|name| file_name(path).starts_with(name)))
    }

    fn is_named(&self, starts: &[&str]) -> bool {
        self.function.as_ref().is_some_and(|function| starts.iter().any(|start| function.starts_with(start)))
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
        (is_nvidias && RUNTIME_FAMILIES.iter().any(|known| family.starts_with(known))).then_some(name)
    }
}

/// The place of the CUDA runtime function through which a stack reached the driver.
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

pub(crate) fn user_index(stack: &[Location]) -> Option<usize> {
    let start = runtime_entry(stack).unwrap_or(0);
    // Above the launch stub comes a host function with the kernel's name, which nobody wrote either.
    let is_kernel = |place: usize| {
        place > 0
            && place + 1 < stack.len()
            && stack[place - 1].is_named(&["__device_stub_", "__wrapper__device_stub_"])
    };
    let own = (start..stack.len()).find(|place| !stack[*place].is_library() && !is_kernel(*place));
    own.or((!stack.is_empty()).then_some(0))
}

/// The innermost location that is the user's own code, or else the innermost of all.
pub fn user_site(stack: &[Location]) -> Option<&Location> {
    stack.get(user_index(stack)?)
}

/// A hooked call as the programmer wrote it: `cudaMemcpy` where the stack shows that above the driver's function.
pub fn written_call(call: &str, stack: &[Location]) -> String {
    let is_driver = call.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let written = runtime_entry(stack).filter(|_| is_driver).and_then(|place| stack[place].runtime_call());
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
