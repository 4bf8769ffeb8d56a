//! Who this process is: its arguments, environment and place in a job.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::process;
use crate::arch::WORD;
use crate::sys::{self, file};

const LONGEST_COMMAND: usize = 16 << 10;
/// The most specific launcher first: torchrun may run under mpirun, and either under Slurm.
const RANK_VARIABLES: [&str; 6] =
    ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"];

pub type StringArray = *const *const c_char;

unsafe extern "C" {
    pub static environ: AtomicPtr<*const c_char>;
    static __libc_stack_end: usize;
}

/// The main thread's first stack pointer. The arguments and the environment lie above it.
pub fn main_stack_top() -> usize {
    // SAFETY: the loader set it before anything else ran.
    unsafe { __libc_stack_end }
}

/// # Safety
/// `array` is null, or a null-terminated array of strings that outlive their use.
pub unsafe fn strings<'a>(array: StringArray) -> impl Iterator<Item = &'a CStr> + Clone {
    (0..)
        .map_while(move |index| {
            // SAFETY: no entry before this one was the null that ends the array, and each other entry is a string.
            unsafe {
                let entry = *array.wrapping_add(index).as_ref()?;
                if entry.is_null() { None } else { Some(CStr::from_ptr(entry)) }
            }
        })
        .fuse()
}

static ARGUMENTS: AtomicPtr<*const c_char> = AtomicPtr::new(std::ptr::null_mut());

/// The loader has the arguments before libc does, and skips its own when it is run as a command.
///
/// # Safety
/// `array` is the kernel's array of arguments, or a tail of it.
pub unsafe fn remember_arguments(array: StringArray) {
    ARGUMENTS.store(array.cast_mut(), Relaxed);
}

fn argument_array() -> StringArray {
    let remembered = ARGUMENTS.load(Relaxed);
    // The count of the arguments comes first.
    if remembered.is_null() { (main_stack_top() + WORD) as StringArray } else { remembered }
}

fn arguments() -> impl Iterator<Item = &'static [u8]> {
    // SAFETY: the kernel's array, on the main thread's stack.
    unsafe { strings(argument_array()) }.map(CStr::to_bytes)
}

pub fn environment_array() -> StringArray {
    // SAFETY: libc's variable.
    unsafe { environ.load(Relaxed) }
}

/// The environment as libc has it, or before libc is set up, as the kernel left it.
pub fn environment() -> impl Iterator<Item = &'static CStr> + Clone {
    let is_early = environment_array().is_null() && !process::has_started();
    // SAFETY: the kernel puts the environment right after the arguments.
    unsafe { strings(if is_early { argument_array().add(arguments().count() + 1) } else { environment_array() }) }
}

pub fn value_of<'a>(entry: &'a CStr, name: &str) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

/// The program may have its own `getenv`, and that may allocate.
pub fn getenv(name: &str) -> Option<&'static [u8]> {
    environment().find_map(|entry| value_of(entry, name))
}

pub fn number_in(name: &str) -> Option<u32> {
    str::from_utf8(getenv(name)?).ok()?.parse().ok()
}

pub fn auxiliary(key: libc::c_ulong) -> usize {
    let errno = sys::errno();
    // SAFETY: only reads the loader's copy of the vector.
    let value = unsafe { libc::getauxval(key) };
    sys::set_errno(errno);
    value as usize
}

/// Differs between processes that were started apart. It says nothing about the bytes that it comes from.
pub fn random() -> u64 {
    // SAFETY: the kernel gives every process sixteen random bytes.
    let [one, other] = unsafe { (auxiliary(libc::AT_RANDOM) as *const [u64; 2]).read_unaligned() };
    sys::table::mix(one, other) >> 16
}

pub fn executable() -> Vec<u8> {
    // When the loader is run as a command, /proc names the loader.
    let linked = (auxiliary(libc::AT_BASE) != 0).then(|| file::read_link(c"/proc/self/exe").ok()).flatten();
    linked.unwrap_or_else(|| {
        file::join(&file::working_directory().unwrap_or_default(), arguments().next().unwrap_or_default())
    })
}

/// Reduces text to what is harmless in a file's name.
pub fn file_name_part(text: &[u8]) -> String {
    let harmless =
        |byte: &u8| if byte.is_ascii_alphanumeric() || b"-+".contains(byte) { char::from(*byte) } else { '_' };
    text.iter().take(cutrace_format::NAME_PART_BYTES).map(harmless).collect()
}

pub fn program_name() -> String {
    let name = file_name_part(file::base_name(arguments().next().unwrap_or_default()));
    if name.starts_with(|letter: char| letter.is_ascii_alphanumeric()) { name } else { format!("_{name}") }
}

pub fn command() -> Vec<Vec<u8>> {
    let mut room = LONGEST_COMMAND;
    let cut = |argument: &[u8]| {
        let kept = argument[..argument.len().min(room.checked_sub(1)?)].to_vec();
        room -= kept.len() + 1;
        Some(kept)
    };
    arguments().map_while(cut).collect()
}

pub fn rank() -> Option<u32> {
    RANK_VARIABLES.into_iter().find_map(number_in)
}

/// Whether the user has told glibc not to use this feature of the processor.
pub fn hides_feature(feature: &str) -> bool {
    let tunables = getenv("GLIBC_TUNABLES").unwrap_or_default().split(|byte| *byte == b':');
    let lists = tunables.filter_map(|tunable| tunable.strip_prefix(b"glibc.cpu.hwcaps="));
    let mut entries = lists.flat_map(|list| list.split(|byte| *byte == b','));
    entries.any(|entry| entry.strip_prefix(b"-") == Some(feature.as_bytes()))
}
