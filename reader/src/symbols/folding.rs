//! A stack as it is shown: the user's frames, and one row for each run of somebody else's.
//!
//! ```text
//! cudaLaunchKernel                 \
//! at::native::index_select          |  ... 5 frames of CUDA, PyTorch and Python, in embedding
//! _PyEval_EvalFrameDefault          |
//! embedding  torch/nn/functional.py |
//! _PyEval_EvalFrameDefault         /
//! embed  model.py                      embed  model.py
//! _PyEval_EvalFrameDefault             (left out, as a traceback would)
//! <module>  model.py                   <module>  model.py
//! Py_RunMain, main                     (left out: every stack ends so)
//! ```

use super::libraries::native_index;
use super::{Location, backward_index, runtime_entry, user_index, without_parameters};
use crate::text::{counted, cut_to};

const MOST_LETTERS: usize = 60;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Row<'a> {
    Frame(&'a Location),
    Folded(&'a [Location]),
}

impl Row<'_> {
    /// How many frames it stands for.
    pub fn frames(&self) -> usize {
        match self {
            Self::Frame(_) => 1,
            Self::Folded(run) => run.len(),
        }
    }
}

/// What a stack's innermost frames are worth to the reader.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Lead {
    /// They only carried out a request, such as an allocation or a launch.
    Request,
    /// They made a faulty call, so a framework's function among them may be the bug.
    FaultyCall,
    /// The first one is the faulting instruction.
    Instruction,
}

pub(crate) fn fold(stack: &[Location], lead: Lead) -> Vec<Row<'_>> {
    let Some(site) = user_index(stack) else { return Vec::new() };
    let native = native_index(stack).unwrap_or(site);
    let first = match stack[..site].iter().any(Location::is_launch_stub) {
        true => native,
        false => runtime_entry(stack).unwrap_or(0).min(site),
    };
    let is_kept = |index: usize| {
        let frame = &stack[index];
        match lead {
            _ if index == site || index > site && frame.is_users() => true,
            Lead::Request => false,
            Lead::FaultyCall => index == native && !frame.is_python() && !frame.is_interpreter(),
            Lead::Instruction => index == first || index == native,
        }
    };
    let has_python = stack.iter().any(Location::is_python);
    let (mut rows, mut run_start) = (Vec::new(), first);
    for index in (first..=outermost_of_interest(stack).max(site)).filter(|index| is_kept(*index)) {
        match &stack[run_start..index] {
            [] => {}
            run if has_python && run.iter().all(only_interprets) => {}
            [only] => rows.push(Row::Frame(only)),
            run => rows.push(Row::Folded(run)),
        }
        rows.push(Row::Frame(&stack[index]));
        run_start = index + 1;
    }
    // Without Python frames, a framework's or the interpreter's own are all that there is to go by.
    if !has_python && !stack[site..].iter().any(Location::is_users) && backward_index(stack).is_none() {
        rows.extend(stack[run_start..=outermost_of_interest(stack).max(site)].iter().map(Row::Frame));
    }
    rows
}

fn only_interprets(frame: &Location) -> bool {
    frame.is_interpreter() || frame.is_library()
}

/// What starts a program, a thread or a test is the same in every stack.
fn outermost_of_interest(stack: &[Location]) -> usize {
    let find = |is_it: fn(&str) -> bool| {
        stack.iter().position(|frame| !frame.is_python() && frame.function.as_deref().is_some_and(is_it))
    };
    let is_start = |name: &str| {
        name.starts_with("__libc_start") || name == "_start" || name.contains("__rust_begin_short_backtrace")
    };
    let calls_test = |frame: &Location| frame.is_under(&["/pluggy/_callers.py"]);
    let start = stack.iter().position(calls_test).or_else(|| find(is_start)).unwrap_or(stack.len());
    let own = || stack[..start].iter().rposition(|frame| !frame.is_library());
    find(|name| name == "main").filter(|main| *main < start).or_else(own).unwrap_or(stack.len().saturating_sub(1))
}

/// `... 12 frames of PyTorch and Python, in linear`.
pub(crate) fn describe_run(run: &[Location]) -> String {
    let mut providers = Vec::new();
    for provider in run.iter().filter_map(Location::provider) {
        if !providers.contains(&provider) {
            providers.push(provider);
        }
    }
    let providers = match &providers[..] {
        [] => "library code".into(),
        [only] => (*only).into(),
        [others @ .., last] => format!("{} and {last}", others.join(", ")),
    };
    // A framework's outer Python frames only dispatch. In machine code the outermost is what the user called.
    let called = run.iter().find(|frame| frame.is_python());
    let called = called.or_else(|| run.iter().rfind(|frame| frame.function.is_some() && !frame.is_interpreter()));
    let name = called.and_then(|frame| frame.function.as_deref()).map(without_parameters);
    let name = name.map_or(String::new(), |name| format!(", in {}", cut_to(MOST_LETTERS, &without_templates(name))));
    format!("... {} of {providers}{name}", counted(run.len() as u64, "frame"))
}

/// `std::vector<int>::resize` as `std::vector::resize`. Python's `<lambda>` and Rust's `<T as U>` stay.
fn without_templates(name: &str) -> String {
    let (mut plain, mut depth) = (String::new(), 0);
    for letter in name.chars() {
        let follows_name = plain.ends_with(|last: char| last.is_alphanumeric()) && !plain.ends_with("operator");
        match letter {
            '<' if depth > 0 || follows_name => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => plain.push(letter),
            _ => {}
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVAL: &str = "_PyEval_EvalFrameDefault /usr/bin/python3.12";
    const TORCH: &str = "/v/lib/python3.12/site-packages/torch";

    /// Each frame is a function and a path: a Python file, a source file or a module.
    fn shown(frames: &[&str], lead: Lead) -> Vec<String> {
        let location = |frame: &&str| {
            let (function, path) = frame.split_once(' ').unwrap();
            let (file, module) = match path.rsplit('.').next() {
                Some("py" | "runpy>") => (Some(path), "<python>"),
                Some("c" | "h" | "rs") => (Some(path), "/src/app"),
                _ => (None, path),
            };
            let (function, file, module) = (Some(function.into()), file.map(Into::into), Some(module.into()));
            Location { function, file, module, ..Location::default() }
        };
        let stack: Vec<_> = frames.iter().map(location).collect();
        let text = |row| match row {
            Row::Frame(frame) => frame.label(),
            Row::Folded(run) => describe_run(run),
        };
        fold(&stack, lead).into_iter().map(text).collect()
    }

    #[test]
    fn a_script_reads_like_a_traceback() {
        let stack = [
            &format!("index_select {TORCH}/lib/libtorch_cuda.so"),
            EVAL,
            &format!("embedding {TORCH}/nn/functional.py"),
            EVAL,
            "forward /v/lib/python3.12/site-packages/transformers/gpt2.py",
            EVAL,
            "main /src/train.py",
            EVAL,
            "<module> /src/train.py",
            EVAL,
            "_run_code <frozen importlib.runpy>",
            "main /usr/bin/python3.12",
        ];
        let users = ["forward", "main", "<module>"];
        let launch = shown(&stack, Lead::Request);
        assert_eq!(launch[0], "... 4 frames of PyTorch and Python, in embedding");
        assert_eq!(launch[1..], users);
        let call = shown(&stack, Lead::FaultyCall);
        assert_eq!(call[..2], ["index_select", "... 3 frames of Python and PyTorch, in embedding"]);
        assert_eq!(call[2..], users);
    }

    #[test]
    fn a_backward_pass_is_shown_by_its_step() {
        let [allocator, empty, step, engine] =
            ["c10::cuda::malloc", "at::empty", "torch::autograd::MmBackward0::apply(int)", "torch::autograd::Engine"]
                .map(|function| format!("{function} {TORCH}/lib/libtorch_cuda.so"));
        let folded = "... 2 frames of PyTorch, in at::empty";
        let shown_step = "torch::autograd::MmBackward0::apply(int)";
        assert_eq!(shown(&[&allocator, &empty, &step, &engine], Lead::Request), [folded, shown_step]);
        let own = shown(&[&allocator, &empty, "backward /src/ext.c", &step, &engine], Lead::Request);
        assert_eq!(own, [folded, "backward"]);
    }

    #[test]
    fn an_extension_comes_before_its_python_caller() {
        let stack = ["fill /src/ext.c", "ffi_call /lib/libffi.so.8", EVAL, "test /src/test.py", EVAL];
        assert_eq!(shown(&stack, Lead::FaultyCall), ["fill", "test"]);
    }

    #[test]
    fn standard_libraries_fold_between_the_users_frames_too() {
        let [map, collect] = ["core::iter::map /rustc/1/map.rs", "alloc::vec::from_iter /rustc/1/vec.rs"];
        let stack = [map, collect, "closure /src/a.rs", map, collect, "run /src/a.rs", map, "main /src/a.rs"];
        let folded = "... 2 frames of Rust's library, in alloc::vec::from_iter";
        assert_eq!(shown(&stack, Lead::Request), [folded, "closure", folded, "run", "core::iter::map", "main"]);
        assert_eq!(shown(&stack, Lead::Instruction)[..3], ["core::iter::map", "alloc::vec::from_iter", "closure"]);
    }

    #[test]
    fn a_folded_function_loses_only_its_template_arguments() {
        assert_eq!(without_templates("std::vector<int, std::allocator<int> >::resize"), "std::vector::resize");
        assert_eq!(without_templates("std::operator<<"), "std::operator<<");
        assert_eq!(without_templates("run.<locals>.<lambda>"), "run.<locals>.<lambda>");
    }

    #[test]
    fn without_python_frames_the_interpreters_own_remain() {
        let stack = ["list_resize /usr/bin/python3.12", EVAL, "main /usr/bin/python3.12"];
        assert_eq!(shown(&stack, Lead::Request), ["list_resize", "_PyEval_EvalFrameDefault", "main"]);
    }
}
