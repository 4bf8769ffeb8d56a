//! What a report says, and does not say, because of how PyTorch behaves.

use cutrace_format::finding::{Detection, Kind};

use super::{Finding, Object};
use crate::text::file_name;
use crate::trace::Trace;

const GRAPH_TREES: &[u8] = b"torch/_inductor/cudagraph_trees.py";
const GRAPHS_NEED_THE_POOL: &str = "torch.compile's \"reduce-overhead\" and \"max-autotune\" modes need PyTorch's own \
    pool, and fail under --unpool with \"cudaMallocAsync does not yet support ...\"; drop the mode or the option";

impl Finding {
    /// Whether a kernel has faulted, or was seen to make an access that may have.
    pub(super) fn may_have_lost_context(&self) -> bool {
        self.kind == Kind::DeviceFault || self.recorded.detection == Detection::Device && self.thread_index.is_some()
    }

    /// PyTorch checks for CUDA's errors in destructors too, where its exception ends the process.
    pub(super) fn is_pytorchs_abort(&self) -> bool {
        let is_cuda_check =
            |module: &String| ["libc10_cuda", "libtorch_cuda"].iter().any(|name| file_name(module).starts_with(name));
        self.kind == Kind::Crash
            && self.signal.as_deref() == Some("SIGABRT")
            && self.stack.iter().any(|frame| frame.module.as_ref().is_some_and(is_cuda_check))
    }
}

impl Object {
    /// Other blocks come from the driver or the runtime, and this one from the pool itself.
    pub(super) fn is_pooled_tensor(&self) -> bool {
        let allocator = self.allocated.first().and_then(|frame| frame.module.as_deref());
        self.region_name() == "device" && allocator.is_some_and(|path| file_name(path).starts_with("libc10_cuda"))
    }
}

/// The module is imported for other reasons too, so only a call into it counts.
pub(super) fn unpool_caveat(trace: &Trace) -> Option<String> {
    let mut lines = trace.records().source_lines().filter(|line| line.file.ends_with(GRAPH_TREES));
    let uses_graphs = trace.process().options.unpool && lines.any(|line| line.function.ends_with(b"cudagraphify"));
    uses_graphs.then(|| GRAPHS_NEED_THE_POOL.into())
}

#[cfg(test)]
mod tests {
    use cutrace_format::extension::{Extension, SourceLine, interpreted_frame};
    use cutrace_format::finding::{self as recorded, Detail, Signal};
    use cutrace_format::options::Options;
    use cutrace_format::record::{Frame, Module, Process, Record};

    use super::*;
    use crate::report::{Report, text};
    use crate::symbols::Symbolizer;
    use crate::trace::TraceBuilder;

    fn kinds_reported(has_faulted: bool, aborting_library: &str) -> Vec<Kind> {
        let mut builder = TraceBuilder::new(1, Process::default());
        builder.record(Record::Module(Module { id: 1, path: aborting_library.into(), ..Module::default() }));
        if has_faulted {
            builder.finding(recorded::Finding { kind: Kind::DeviceFault, ..Default::default() }, 1);
        }
        let details = vec![Detail::Signal(Signal { number: libc::SIGABRT, ..Default::default() })];
        let stack = vec![Frame { module: 1, address: 16 }];
        builder.finding(recorded::Finding { kind: Kind::Crash, micros: 1, details, stack, ..Default::default() }, 1);
        Report::new(&[builder.build()], &Symbolizer::default()).findings.iter().map(|finding| finding.kind).collect()
    }

    #[test]
    fn only_pytorchs_abort_after_a_fault_is_no_finding() {
        assert_eq!(kinds_reported(true, "/torch/lib/libc10_cuda.so"), [Kind::DeviceFault]);
        assert_eq!(kinds_reported(false, "/torch/lib/libc10_cuda.so"), [Kind::Crash]);
        assert_eq!(kinds_reported(true, "/my/ops.so"), [Kind::DeviceFault, Kind::Crash]);
    }

    #[test]
    fn graph_trees_are_warned_of_once_they_run_without_the_pool() {
        let is_warned = |unpool, function: &str| {
            let options = Options { unpool, ..Options::default() };
            let mut builder = TraceBuilder::new(1, Process { options, ..Process::default() });
            let line = SourceLine { function: function.into(), file: GRAPH_TREES.into(), ..SourceLine::default() };
            builder.extension(&Extension::Source { frame: interpreted_frame(1), lines: vec![line] });
            unpool_caveat(&builder.build()).is_some()
        };
        assert!(is_warned(true, "cudagraphify_impl.<locals>.deferred_cudagraphify"));
        assert!(!is_warned(true, "<module>") && !is_warned(false, "cudagraphify"));
    }

    #[test]
    fn only_a_kernel_that_the_user_can_rebuild_gets_a_warning() {
        let mut builder = TraceBuilder::new(1, Process::default());
        for (id, name) in [(1, "mine"), (2, "gemm")] {
            builder.record(Record::Kernel { id, name: name.into() });
            builder.extension(&Extension::NoTwin { kernel: id, lacks_ptx: true, reason: String::new() });
        }
        builder.extension(&Extension::VendorsKernel(2));
        let (symbolizer, mut out) = (Symbolizer::default(), Vec::new());
        let report = Report::new(&[builder.build()], &symbolizer);
        text::Printer { out: &mut out, symbolizer: &symbolizer, colour: false }.warnings(&report).unwrap();
        let said = String::from_utf8(out).unwrap();
        assert!(said.contains("1 kernel (mine)") && said.contains("1 kernel of PyTorch's or NVIDIA's"), "{said}");
    }
}
