//! The interpreter and the frameworks that run between a script and its memory.
//!
//! Only what is listed here counts as somebody else's code. Any other installed package may be what the user
//! works on, or may hold the model.

use super::Location;
use crate::text::file_name;

const INTERPRETER_MODULES: [&str; 3] = ["python3", "libpython3", "libffi"];
/// For an interpreter that is linked into the program, and for what its headers and Cython put into an extension.
const INTERPRETER_FUNCTIONS: [&str; 5] = ["_Py", "PyEval_", "PyObject_", "__Pyx_", "pybind11::"];
const INTERPRETER_HEADERS: [&str; 2] = ["/include/python3", "/include/pybind11/"];

struct Framework {
    name: &'static str,
    /// Folders in `site-packages`.
    packages: &'static [&'static str],
    /// Parts of the paths of its libraries and of the code that it generates, wherever those lie.
    paths: &'static [&'static str],
}

const FRAMEWORKS: [Framework; 8] = [
    Framework {
        name: "PyTorch",
        packages: &["torch", "functorch"],
        paths: &["/libtorch.", "/libtorch_", "/libc10", "/torchinductor_", "<eval_with_key>"],
    },
    Framework { name: "Triton", packages: &["triton"], paths: &["/__triton_launcher"] },
    Framework { name: "numpy", packages: &["numpy", "numpy.libs"], paths: &["/_multiarray_umath"] },
    Framework { name: "JAX", packages: &["jax", "jaxlib", "jax_plugins"], paths: &[] },
    Framework { name: "CuPy", packages: &["cupy", "cupy_backends", "cupyx"], paths: &[] },
    Framework { name: "Numba", packages: &["numba", "numba_cuda", "llvmlite"], paths: &[] },
    Framework { name: "CUDA", packages: &["nvidia", "cuda"], paths: &["/libcublas", "/libcudnn", "/libnccl"] },
    Framework {
        name: "pytest",
        packages: &["_pytest", "pytest", "pluggy", "xdist", "execnet", "pytest_cutrace"],
        paths: &["/bin/pytest"],
    },
];

/// What a path starts with inside `site-packages` or `dist-packages`.
fn package_of(path: &str) -> Option<&str> {
    let (_, inside) = path.rsplit_once("/site-packages/").or_else(|| path.rsplit_once("/dist-packages/"))?;
    inside.split('/').next()
}

fn is_in_standard_library(path: &str) -> bool {
    let is_below_prefix = path.contains("/lib/python3") || path.contains("/lib64/python3");
    path.starts_with("<frozen ") || is_below_prefix && package_of(path).is_none()
}

impl Location {
    pub(crate) fn is_python(&self) -> bool {
        self.language() == Some("python")
    }

    /// Whether this is CPython's machine code, which only carries out what a Python frame says.
    pub(crate) fn is_interpreter(&self) -> bool {
        let Some(module) = self.module.as_deref().filter(|_| !self.is_python()) else { return false };
        file_name(module) == "python"
            || is_in_standard_library(module)
            || self.is_in(&INTERPRETER_MODULES)
            || self.is_named(&INTERPRETER_FUNCTIONS)
            || self.is_under(&INTERPRETER_HEADERS)
    }

    pub(crate) fn is_pythons_library(&self) -> bool {
        self.is_python() && self.file.as_deref().is_some_and(is_in_standard_library)
    }

    /// The name of the framework that this belongs to.
    pub(crate) fn framework(&self) -> Option<&'static str> {
        let of_path = |path: &str| {
            let package = package_of(path).unwrap_or_default();
            let has_it = |each: &&Framework| {
                each.packages.contains(&package) || each.paths.iter().any(|part| path.contains(part))
            };
            FRAMEWORKS.iter().find(has_it).map(|framework| framework.name)
        };
        // A framework's header may be inlined into the user's extension.
        let header = self.file.as_deref().filter(|file| self.is_python() || package_of(file).is_some());
        self.module.as_deref().and_then(of_path).or_else(|| header.and_then(of_path))
    }

    /// Whether this is the node of PyTorch's graph that a backward pass is running.
    fn is_backward_step(&self) -> bool {
        self.is_named(&["torch::autograd::"]) && self.function.as_ref().is_some_and(|name| name.contains("::apply("))
    }

    /// Whether this is a Python frame of any installed package.
    pub(crate) fn is_installed(&self) -> bool {
        self.is_python() && self.file.as_deref().and_then(package_of).is_some()
    }

    /// Whose code this is, unless it is the user's.
    pub(crate) fn provider(&self) -> Option<&'static str> {
        if self.is_interpreter() || self.is_pythons_library() {
            return Some("Python");
        }
        self.framework().or_else(|| self.library())
    }

    /// Whether this is neither a standard library's code, nor the interpreter's, nor a framework's.
    pub(crate) fn is_users(&self) -> bool {
        self.provider().is_none()
    }
}

/// Where a backward pass is. PyTorch runs it on threads of its own, so there is no Python line to say that.
pub(crate) fn backward_index(stack: &[Location]) -> Option<usize> {
    let is_between_steps = |frame: &Location| frame.is_named(&["torch::autograd::Engine::evaluate_function"]);
    stack.iter().position(Location::is_backward_step).or_else(|| stack.iter().position(is_between_steps))
}

/// Whether PyTorch's allocator made this request, as against a library that it has called.
pub(crate) fn is_for_tensor(stack: impl IntoIterator<Item = Location>) -> bool {
    stack.into_iter().find(|frame| !frame.is_library()).is_some_and(|frame| frame.is_in(&["libc10_cuda"]))
}

/// The innermost Python line that the user wrote.
pub(crate) fn python_site(stack: &[Location]) -> Option<&Location> {
    stack.iter().find(|frame| frame.is_python() && frame.is_users())
}

/// The innermost Python line that is not in an installed package either.
pub(crate) fn script_site(stack: &[Location]) -> Option<&Location> {
    stack.iter().find(|frame| frame.is_python() && frame.is_users() && !frame.is_installed())
}
