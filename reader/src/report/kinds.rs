//! Every kind of finding that this release knows, with what holds for any finding of that kind.

use super::Finding;

pub(super) struct KindText {
    pub name: &'static str,
    pub summary: &'static str,
    pub harm: &'static str,
    pub remedy: &'static str,
}

pub(super) const UNINITIALISED: &str = "uninitialised";

/// Those of [`Kind`](cutrace_format::finding::Kind) in its order, and then the newer ones.
pub(super) const KINDS: [KindText; 14] = [
    KindText {
        name: "overflow",
        summary: "An access goes past the end of its buffer",
        harm: "A write damages whatever lies behind the buffer, and a read takes it for the buffer's data.",
        remedy: "Compare the access's length with the size that was allocated. Count a string's terminator, and \
                 tell elements from bytes.",
    },
    KindText {
        name: "underflow",
        summary: "An access starts before its buffer",
        harm: "A write damages whatever lies before the buffer, often the allocator's own records.",
        remedy: "Look for a negative index, or for a pointer that is moved back once too often.",
    },
    KindText {
        name: "use-after-free",
        summary: "A block is used after it was freed",
        harm: "The memory may belong to another block by then.",
        remedy: "Free the block after its last use, and take the new pointer after a realloc.",
    },
    KindText {
        name: "double-free",
        summary: "A block is freed twice",
        harm: "The allocator may abort, or later hand the same memory to two owners.",
        remedy: "Give the block one owner, and check the paths that clean up after an error.",
    },
    KindText {
        name: "invalid-free",
        summary: "A pointer is freed that no allocation returned",
        harm: "The allocator may abort, or take other data for its own records.",
        remedy: "Free the pointer that the allocation returned, and never a local, a global or a literal.",
    },
    KindText {
        name: "mismatched-free",
        summary: "A block is freed by the wrong function or with the wrong size",
        harm: "Destructors may not run, and an allocator that trusts the size damages its heap.",
        remedy: "Pair malloc with free, new with delete, and new[] with delete[]. A base class that is deleted \
                 needs a virtual destructor.",
    },
    KindText {
        name: "overlap",
        summary: "A copy's source and destination overlap",
        harm: "The result depends on the order in which this version of the library copies.",
        remedy: "Use memmove, or copy through another buffer.",
    },
    KindText {
        name: "bad-limit",
        summary: "A fortified call has a limit larger than its buffer",
        harm: "glibc aborts the program, even if the data would have fitted.",
        remedy: "Pass the room that is left in the buffer as the limit.",
    },
    KindText {
        name: "wrong-direction",
        summary: "A CUDA copy's direction does not match its pointers",
        harm: "CUDA may refuse the copy, and does not promise its result.",
        remedy: "Swap the pointers or the direction, or use cudaMemcpyDefault.",
    },
    KindText {
        name: "leak",
        summary: "Nothing points to a block at exit",
        harm: "The program can never free it, so its memory grows each time that this code runs.",
        remedy: "Free the block before the last pointer to it is overwritten or goes out of scope.",
    },
    KindText {
        name: "stack-exhaustion",
        summary: "A thread runs out of stack",
        harm: "The process dies of SIGSEGV.",
        remedy: "Bound the recursion, or move a large local array to the heap.",
    },
    KindText {
        name: "crash",
        summary: "A process dies of a signal",
        harm: "It faulted, trapped or aborted, and its work is lost.",
        remedy: "Fix any earlier finding of the same process first, since damaged memory may be the cause.",
    },
    KindText {
        name: "device-fault",
        summary: "A kernel faults on the GPU",
        harm: "The CUDA context is lost, so every later call in it fails.",
        remedy: "Compare the launch's grid and sizes with the blocks that its arguments point to.",
    },
    KindText {
        name: UNINITIALISED,
        summary: "The program's result depends on memory that it never set",
        harm: "The result changes with whatever the memory held before.",
        remedy: "Set the field at the reported offset, or allocate the block zeroed.",
    },
];

/// A finding's index in [`KINDS`]. A later release's kind counts as the nearest one that this knows.
pub(super) fn index_of(finding: &Finding) -> usize {
    KINDS.iter().position(|kind| kind.name == finding.kind_name()).unwrap_or(finding.kind as usize)
}

#[cfg(test)]
mod tests {
    use cutrace_format::finding::Kind;

    use super::*;

    #[test]
    fn the_frozen_kinds_come_first_and_in_order() {
        assert_eq!(Kind::ALL.map(|kind| KINDS[kind as usize].name), Kind::ALL.map(Kind::name));
    }
}
