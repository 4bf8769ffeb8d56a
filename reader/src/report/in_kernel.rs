//! Findings that are known down to a line and a thread of a kernel, from a twin or from a core dump.

use cutrace_format::extension::SourceLine;
use cutrace_format::finding::{Access, Detail, Kind, Launch, Outcome};
use cutrace_format::record::Frame;

use super::finding::detail;
use super::headline::{bytes, excess, kernel};
use super::{Explanation, Finding};
use crate::symbols::Location;
use crate::text::{counted, grouped};

const ELEMENT_SIZES: [i128; 5] = [1, 2, 4, 8, 16];

impl Finding {
    pub(super) fn place_in_kernel(&mut self, lines: &[SourceLine], thread: Option<[u32; 3]>, block: Option<[u32; 3]>) {
        self.kernel_stack = Location::all_given(Frame { module: 0, address: 0 }, lines);
        (self.thread_index, self.block_index) = (thread, block);
    }

    /// The innermost line inside the kernel that the user wrote, or else any line there.
    pub(crate) fn kernel_site(&self) -> Option<&Location> {
        let mut lines = self.kernel_stack.iter().filter(|frame| frame.line.is_some());
        lines.clone().find(|frame| !frame.is_kernel_library()).or(lines.next())
    }

    /// Whether a twin saw the access itself, and not only its traces.
    pub(crate) fn is_seen_by_twin(&self) -> bool {
        self.thread_index.is_some() && self.device_exception.is_none() && self.kind != Kind::DeviceFault
    }

    fn launch(&self) -> Option<&Launch> {
        detail!(self.recorded, Detail::Launch(launch) => launch)
    }
}

/// `kernel scale reads 4 bytes at offset 412 of a 400-byte device block, 12 bytes past its end`.
pub(super) fn headline(finding: &Finding, block: &str) -> Option<String> {
    let verb = match (finding.access?, finding.recorded.outcome) {
        (Access::Read, Outcome::Clamped) => "tries to read",
        (Access::Read, _) => "reads",
        (Access::Write, Outcome::Clamped) => "tries to write",
        (Access::Write, _) => "writes",
    };
    let (offset, size) = (finding.offset?, finding.size?);
    let start = format!("{} {verb} {}", kernel(finding), bytes(size));
    if offset < 0 {
        return Some(format!("{start}, starting {} before {block}", bytes(offset.unsigned_abs())));
    }
    let how_far = match excess(finding).filter(|_| finding.kind == Kind::Overflow) {
        None => String::new(),
        Some(excess) if excess < size => format!(", {} of them past its end", grouped(excess)),
        Some(excess) if excess == size => ", just past its end".into(),
        Some(excess) => format!(", {} past its end", bytes(excess - size)),
    };
    Some(format!("{start} at offset {} of {block}{how_far}", grouped(offset.unsigned_abs())))
}

pub(super) fn add_words(finding: &Finding, words: &mut Explanation) {
    let index = |[x, y, z]: [u32; 3]| format!("({x}, {y}, {z})");
    if let Some((thread, block)) = finding.thread_index.zip(finding.block_index) {
        let which = match &finding.device_exception {
            Some(_) => "the first that was active in the faulting warp",
            None => "the first seen to stray",
        };
        words.facts.push(("thread", format!("{} of block {}, {which}", index(thread), index(block))));
    }
    words.facts.extend(finding.device_exception.clone().map(|exception| ("cause", exception)));
    if finding.is_seen_by_twin() {
        words.help.extend(wrapped_index(finding).or_else(|| spare_thread(finding)));
    }
    if !finding.kernel_stack.is_empty() && finding.kernel_site().is_none() {
        words.help.push("to see the line inside the kernel, build it with -lineinfo".into());
    }
}

/// Whether the access would be in bounds if its index had not lost or gained 2^32.
fn wrapped_index(finding: &Finding) -> Option<String> {
    let (offset, room) = (i128::from(finding.offset?), i128::from(finding.object.as_ref()?.size?));
    let sizes = || ELEMENT_SIZES.into_iter().filter(|size| offset % size == 0);
    let is_signed_wrap = |size: &i128| {
        (i128::from(i32::MIN)..0).contains(&(offset / size)) && (0..room).contains(&(offset + (size << 32)))
    };
    // Any small negative index would be in bounds of a block of over 4 GiB.
    if offset < -(1 << 20)
        && let Some(size) = sizes().find(is_signed_wrap)
    {
        let (got, meant) = (offset / size, offset / size + (1 << 32));
        return Some(format!(
            "index {got} is {meant} wrapped to 32 bits, which would be in bounds: compute it in 64 bits"
        ));
    }
    let below = |size: i128| (1 << 32) - offset / size;
    let size = sizes().find(|size| offset >= room && (1..=1 << 16).contains(&below(*size)))?;
    Some(format!("the index is -{} as an unsigned 32-bit number: did a subtraction wrap?", below(size)))
}

/// Whether the element is the thread's own, in a launch that has more threads than the object has elements.
fn spare_thread(finding: &Finding) -> Option<String> {
    let (launch, size) = (finding.launch()?, finding.size?);
    let elements = finding.object.as_ref()?.size?.checked_div(size)?;
    let element = u64::try_from(finding.offset?).ok()? / size;
    let (thread, block) = (finding.thread_index?.map(u128::from), finding.block_index?.map(u128::from));
    let (grid, shape) = (launch.grid.map(u128::from), launch.block.map(u128::from));
    let flat = |[x, y, z]: [u128; 3], [width, height, _]: [u128; 3]| (z * height + y) * width + x;
    let per_block: u128 = shape.iter().product();
    let (own, threads) = match finding.object.as_ref()?.region_name() {
        "shared" => (flat(thread, shape), per_block),
        _ => (
            flat(block, grid).checked_mul(per_block)? + flat(thread, shape),
            per_block.checked_mul(grid.iter().product())?,
        ),
    };
    if finding.kind != Kind::Overflow || own != u128::from(element) || element < elements {
        return None;
    }
    let (threads, elements) = (counted(threads.try_into().ok()?, "thread"), counted(elements, "element"));
    Some(format!(
        "there are {threads} for {elements}, and this is a spare one: is a test such as `if (i < n)` missing or off by one?"
    ))
}

pub(super) fn is_spare_thread(finding: &Finding) -> bool {
    finding.is_seen_by_twin() && spare_thread(finding).is_some()
}
