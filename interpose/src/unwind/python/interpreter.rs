//! Recognises CPython among the modules, when its code first turns up in a stack.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::layout::{self, Layout, Nesting, TYPE, TYPE_NAME, TYPE_SIZE};
use super::lifetimes;
use super::memory::Memory;
use super::symbols::Symbols;
use crate::env::{caveats, config, locals, process};
use crate::loader::modules::{self, Module};
use crate::loader::symbols::{self, call_address};
use crate::sys::stderr::printable;
use crate::sys::zeroed::Lasting;

/// What a native frame is to the interpreter.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Outside,
    /// It is in the interpreter's module, which may be the program itself.
    Inside,
    /// It is the evaluation loop of a release that leaves no marks on the stack.
    Evaluator,
}

pub struct Interpreter {
    module: &'static Module,
    /// Whether it was loaded at start-up, and so cannot be unloaded.
    pub is_permanent: bool,
    /// The dynamic loader's module.
    pub(super) loader_id: Option<u16>,
    pub(super) layout: Layout,
    evaluator: Range<usize>,
    /// `PyGILState_GetThisThreadState` and `Py_IsFinalizing`.
    thread_state: usize,
    is_finalizing: usize,
    /// A program that names `PyCode_Type` has its own copy of it, which only this string identifies.
    code_type_name: usize,
    /// 0 until a code object has been seen.
    code_type: AtomicUsize,
}

static RUNNING: Lasting<Interpreter> = Lasting::empty();

/// The minor version of a release of Python 3, from 3.9 on. Only from 3.11 on does a variable give it.
fn minor_version(symbols: &Symbols) -> Option<u8> {
    const RELEASE_CANDIDATE: u8 = 0xc0;
    match symbols.address(c"Py_Version") {
        Some(variable) => match Memory::Probed.integer(variable, 0).to_be_bytes() {
            [3, minor, _, level] if level >= RELEASE_CANDIDATE => Some(minor),
            _ => None,
        },
        // The size of a frame tells the two apart, and the function that came with 3.9 tells that from 3.8.
        None => match Memory::Probed.word(symbols.address(c"PyFrame_Type")?, TYPE_SIZE) {
            360 => Some(10),
            368 => symbols.address(c"PyFrame_GetCode").map(|_| 9),
            _ => None,
        },
    }
}

impl Interpreter {
    #[inline(always)]
    pub fn running() -> Option<&'static Self> {
        RUNNING.get()
    }

    /// The interpreter that is in this module, whose code is being executed.
    #[inline(never)]
    pub fn within(module: &'static Module) -> Option<&'static Self> {
        let before = RUNNING.get();
        if before.is_some_and(|running| running.module.range == module.range && running.module.is_loaded()) {
            return before;
        }
        Self::adopt(module, &Symbols::of(module)?, before)
    }

    #[cold]
    #[inline(never)]
    fn adopt(module: &'static Module, symbols: &Symbols, before: Option<&'static Self>) -> Option<&'static Self> {
        let is_wanted = !config::get().later_options.no_python_frames;
        let obstacle = match if is_wanted { Self::understand(module, symbols) } else { None } {
            None if !is_wanted => "is left alone under --no-python-frames",
            None if symbols.is_stripped() => "has Python linked in and its symbols stripped",
            None => "is not a 64-bit release of CPython 3.9 to 3.14 with the GIL",
            Some(_) if before.is_some_and(|running| running.module.is_loaded()) => "is a second Python in one process",
            Some(new) => {
                RUNNING.replace(before, Some(Box::leak(Box::new(new))));
                return RUNNING.get();
            }
        };
        let name = printable(module.file_name());
        caveats::note_lasting(&format!("{name} {obstacle}, so its stacks have native frames only"));
        None
    }

    fn understand(module: &'static Module, symbols: &Symbols) -> Option<Self> {
        let address = |name| symbols.address(name);
        let (layout, code_type) = (layout::of(minor_version(symbols)?)?, address(c"PyCode_Type")?);
        let code_type_name = Memory::Probed.word(code_type, TYPE_NAME);
        // A build without the GIL, or one that traces references, gives each object a longer header.
        let is_usual = Memory::Probed.bytes(code_type_name, 5).eq(*b"code\0")
            && Memory::Probed.word(code_type, TYPE_SIZE) == layout.code_size;
        if !is_usual {
            return None;
        }
        let is_module = |object: symbols::Object| object.dynamic().bias() == module.image.bias;
        Some(Self {
            module,
            is_permanent: module.image.name.is_empty() || symbols::startup_objects_after_ours().any(is_module),
            loader_id: modules::all()
                .find(|module| module.is_loaded() && module.is_loader())
                .map(|loader| loader.record.id),
            layout,
            evaluator: symbols.find(c"_PyEval_EvalFrameDefault")?,
            thread_state: address(c"PyGILState_GetThisThreadState")?,
            is_finalizing: address(c"Py_IsFinalizing").or(address(c"_Py_IsFinalizing"))?,
            code_type_name,
            code_type: AtomicUsize::new(0),
        })
    }

    /// Whether this is among the interpreter's own variables.
    pub(super) fn holds(&self, address: usize) -> bool {
        self.is_permanent && self.module.range.contains(&address)
    }

    pub(super) fn module_id(&self) -> u16 {
        self.module.record.id
    }

    /// The evaluation loop's code, where only that shows which native frames run Python's.
    pub fn unmarked_evaluator(&self) -> Option<Range<usize>> {
        matches!(self.layout.nesting, Nesting::Unmarked).then(|| self.evaluator.clone())
    }

    /// The calling thread's `PyThreadState`, or 0.
    ///
    /// # Safety
    /// The interpreter is loaded.
    #[inline(always)]
    pub(super) unsafe fn thread_state(&self) -> usize {
        // SAFETY: neither takes an argument or a lock, and both may be called at any time.
        unsafe {
            // At its end the interpreter frees the states of daemon threads, which may still be running.
            if locals::thread_id().get() != process::id() && call_address(self.is_finalizing, []) as i32 != 0 {
                return 0;
            }
            call_address(self.thread_state, [])
        }
    }

    /// Whether this is a code object. From the first on, [`lifetimes::serial`] tells them apart.
    pub(super) fn is_code(&self, memory: Memory, object: usize) -> bool {
        let (found, known) = (memory.word(object, TYPE), self.code_type.load(Acquire));
        if known != 0 || memory.word(found, TYPE_NAME) != self.code_type_name {
            return known != 0 && found == known;
        }
        // SAFETY: no other type has that very string for its name.
        unsafe { lifetimes::watch(found, &self.module.range) };
        self.code_type.store(found, Release);
        true
    }

    /// For when the interpreter may have been loaded afresh.
    pub(super) fn forget_code_type(&self) {
        self.code_type.store(0, Release);
    }
}
