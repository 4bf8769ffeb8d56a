//! The environment that a started program needs in order to be traced too, or with `--no-follow` not to be.
//!
//! It is built on the stack: the caller may be a `vfork` child, which must change nothing.

use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use cutrace_format::options::COLLECTOR_VARIABLE;

use super::config::OUTPUT_VARIABLE;
use super::identity::{self, StringArray, value_of};
use crate::arch::{WORD, system};
use crate::sys::pointer::{Lent, Pointer, Strings};
use crate::sys::{self, file};

const PRELOAD: &str = "LD_PRELOAD";
/// The loader replaces either by its processor's name, so that one path leads each program to its own library.
const PLATFORM: [&[u8]; 2] = [b"${PLATFORM}", b"$PLATFORM"];

struct Variable {
    name: &'static str,
    /// The value that this process was given. A program that sets another has its own plans.
    given: Vec<u8>,
    entry: CString,
}

pub struct Inheritance {
    variables: Vec<Variable>,
    /// Our entry in `LD_PRELOAD`.
    library: Vec<u8>,
    /// What that leads to, here and in a program of the other word size. The second is empty if it is the same.
    files: [Vec<u8>; 2],
    follows: bool,
}

/// libc's `environ`, for a call that passes it on.
pub fn current<'a>() -> Pointer<'a> {
    // SAFETY: the program keeps it for such calls, as if it had given it to them.
    unsafe { Pointer::assume(identity::environment_array() as usize) }
}

/// Runs `action` with at least `count` zeroed words on the stack. Returns `None` if that is too many.
pub fn with_words<T: Copy + Default, R>(count: usize, action: &mut dyn FnMut(&mut [T]) -> R) -> Option<R> {
    #[inline(never)]
    fn of_size<const N: usize, T: Copy + Default, R>(action: &mut dyn FnMut(&mut [T]) -> R) -> R {
        action(&mut [T::default(); N])
    }
    match count {
        ..=64 => Some(of_size::<64, T, R>(action)),
        65..=256 => Some(of_size::<256, T, R>(action)),
        257..=1024 => Some(of_size::<1024, T, R>(action)),
        1025..=8192 => Some(of_size::<8192, T, R>(action)),
        _ => None,
    }
}

/// A copy of an environment that is never freed, since other threads may go on reading `environ`. The
/// latest copy is used again while it is the same.
///
/// # Safety
/// `original` is an environment.
pub unsafe fn lasting_copy(original: StringArray) -> StringArray {
    static LATEST: AtomicPtr<*const c_char> = AtomicPtr::new(std::ptr::null_mut());
    let latest = LATEST.load(Acquire);
    // SAFETY: `original` is an environment, and `latest` is null or an earlier copy, which is never freed.
    let (entries, earlier) = unsafe { (identity::strings(original), identity::strings(latest)) };
    if !latest.is_null() && entries.clone().eq(earlier) {
        return latest;
    }
    let copy: Vec<_> =
        entries.map(|entry| entry.to_owned().into_raw().cast_const()).chain([std::ptr::null()]).collect();
    let copy = copy.leak().as_mut_ptr();
    LATEST.store(copy, Release);
    copy
}

fn libraries(list: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    list.split(|byte| b": ".contains(byte)).filter(|library| !library.is_empty())
}

/// `None` for a path that is the same on every platform.
fn for_platform(path: &[u8], platform: &str) -> Option<Vec<u8>> {
    PLATFORM.into_iter().find_map(|token| {
        let start = path.windows(token.len()).position(|part| part == token)?;
        Some([&path[..start], platform.as_bytes(), &path[start + token.len()..]].concat())
    })
}

impl Inheritance {
    pub const NONE: Self =
        Self { variables: Vec::new(), library: Vec::new(), files: [Vec::new(), Vec::new()], follows: false };

    pub fn pass_on(&mut self, name: &'static str, given: &[u8], value: &[u8]) {
        let entry = CString::new([name.as_bytes(), b"=", value].concat()).unwrap_or_default();
        self.variables.push(Variable { name, given: given.to_vec(), entry });
    }

    /// `name` is the file that the loader has opened for us.
    pub fn find_library(&mut self, name: &[u8], directory: &dyn Fn() -> Vec<u8>, follows: bool) {
        let absolute = |path: &[u8]| {
            let absolute = if path.starts_with(b"/") { path.to_vec() } else { file::join(&directory(), path) };
            // The loader would split a path with a space or a colon in it.
            if libraries(&absolute).count() == 1 { absolute } else { path.to_vec() }
        };
        (self.library, self.follows) = (absolute(name), follows);
        self.files[0] = self.library.clone();
        let given = libraries(identity::getenv(PRELOAD).unwrap_or_default()).find(|library| self.is_ours(library));
        if let Some((given, (_, platform))) = given.zip(system::COMPANION)
            && let Some(companion) = for_platform(given, platform)
        {
            (self.library, self.files[1]) = (absolute(given), absolute(&companion));
        }
    }

    /// Whether a program of the other word size gets a library too.
    pub fn serves_companion(&self) -> bool {
        !self.files[1].is_empty() && file::is_readable(&self.files[1])
    }

    /// Why no new program can be traced, if that is so.
    pub fn obstacle(&self) -> Option<&'static str> {
        if !sys::sandbox::allows_start_up() {
            Some("it inherits a seccomp filter that forbids calls which cutrace needs")
        } else if !file::is_readable(&self.files[0]) {
            // The loader would complain.
            Some("it could not read libcutrace.so, as after a chroot or a change of user")
        } else {
            None
        }
    }

    fn follows(&self) -> bool {
        self.follows && self.obstacle().is_none()
    }

    fn is_ours(&self, library: &[u8]) -> bool {
        file::base_name(library) == file::base_name(&self.library)
    }

    /// Whether a list of preloaded libraries is right as it is. A relative path breaks with the directory.
    fn accepts(&self, list: &[u8], follows: bool) -> bool {
        let found = libraries(list).find(|library| self.is_ours(library));
        found.map_or(!follows, |library| follows && (library.starts_with(b"/") || !library.contains(&b'/')))
    }

    /// Our variables that `entries` lacks or has in a form that would mislead.
    fn corrections<'a>(
        &'a self,
        entries: impl Iterator<Item = &'a CStr> + Clone,
    ) -> impl Iterator<Item = &'a Variable> {
        self.variables.iter().filter(move |variable| {
            let found = entries.clone().find_map(|entry| Some((entry, value_of(entry, variable.name)?)));
            found.is_none_or(|(entry, value)| value == variable.given && entry != &*variable.entry)
        })
    }

    /// A program that sends its children's traces elsewhere takes them out of our collector's sight.
    fn is_redirected<'a>(&self, mut entries: impl Iterator<Item = &'a CStr>) -> bool {
        let Some(ours) = self.variables.iter().find(|variable| variable.name == OUTPUT_VARIABLE) else { return false };
        entries.any(|entry| {
            value_of(entry, OUTPUT_VARIABLE).is_some_and(|value| value != ours.given && entry != &*ours.entry)
        })
    }

    /// Runs `start` with the environment that `original` should be. One with a bad pointer in it stays as it is,
    /// for the kernel to refuse.
    pub fn apply<R>(&self, original: Pointer, mut start: impl FnMut(Lent) -> R) -> R {
        let entries = match Strings::if_readable(original) {
            Some(strings) if !self.library.is_empty() => strings.iter(),
            _ => return start(original.into()),
        };
        let preloads = entries.clone().filter_map(|entry| value_of(entry, PRELOAD)).last().unwrap_or_default();
        let is_redirected = self.is_redirected(entries.clone());
        let collector = self.variables.iter().find(|variable| is_redirected && variable.name == COLLECTOR_VARIABLE);
        let follows = self.follows();
        let keeps_preloads = self.accepts(preloads, follows);
        let corrections = || {
            self.corrections(entries.clone())
                .filter(|variable| follows && (!is_redirected || variable.name != COLLECTOR_VARIABLE))
        };
        if keeps_preloads && collector.is_none() && corrections().next().is_none() {
            return start(original.into());
        }

        let pointers = entries.clone().count() + self.variables.len() + 2;
        let text_words = (PRELOAD.len() + preloads.len() + self.library.len() + 4).div_ceil(WORD);
        let mut build = |words: &mut [usize]| {
            let (array, text) = words.split_at_mut(pointers);
            let preload_entry = if keeps_preloads { None } else { self.write_preloads(preloads, follows, text) };
            let is_replaced = |entry: &&CStr| {
                let is_ours =
                    |variable: &Variable| value_of(entry, variable.name).is_some_and(|value| value == variable.given);
                !keeps_preloads && value_of(entry, PRELOAD).is_some()
                    || collector.is_some_and(is_ours)
                    || corrections().any(is_ours)
            };
            let kept = entries.clone().filter(|entry| !is_replaced(entry)).map(CStr::as_ptr);
            let all = kept.chain(corrections().map(|variable| variable.entry.as_ptr())).chain(preload_entry);
            array.iter_mut().zip(all).for_each(|(slot, entry)| *slot = entry as usize);
            start(Lent::of(array))
        };
        with_words(pointers + text_words, &mut build).unwrap_or_else(|| start(original.into()))
    }

    /// Writes the `LD_PRELOAD` entry into `text`, unless it would be empty.
    fn write_preloads(&self, given: &[u8], follows: bool, text: &mut [usize]) -> Option<*const c_char> {
        let ours = follows.then_some(&self.library[..]);
        let is_missing = !libraries(given).any(|library| self.is_ours(library));
        let kept = libraries(given).filter_map(|library| if self.is_ours(library) { ours } else { Some(library) });
        let mut list = kept.chain(ours.filter(|_| is_missing));
        let parts =
            [PRELOAD.as_bytes(), b"=", list.next()?].into_iter().chain(list.flat_map(|library| [b":", library]));
        // The last word stays zero.
        for (index, byte) in parts.flatten().take(WORD * (text.len() - 1)).enumerate() {
            text[index / WORD] |= usize::from(*byte) << (8 * (index % WORD));
        }
        Some(text.as_ptr().cast())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(follows: bool, entries: &[&CStr]) -> Vec<String> {
        let mut inheritance = Inheritance::NONE;
        inheritance.find_library(b"/bin/sh", &Vec::new, follows);
        inheritance.pass_on(OUTPUT_VARIABLE, b"out", b"/tmp/out");
        inheritance.pass_on(COLLECTOR_VARIABLE, b"7", b"7");
        let array: Vec<_> = entries.iter().map(|entry| entry.as_ptr()).chain([std::ptr::null()]).collect();
        // SAFETY: both are environments, which outlast their use.
        unsafe {
            inheritance.apply(Pointer::assume(array.as_ptr() as usize), |array| {
                identity::strings(array.address() as StringArray).map(|entry| entry.to_string_lossy().into()).collect()
            })
        }
    }

    #[test]
    fn a_cleared_environment_gets_everything_back() {
        assert_eq!(
            applied(true, &[c"A=1"]),
            ["A=1", "CUTRACE_OUTPUT=/tmp/out", "CUTRACE_COLLECTOR=7", "LD_PRELOAD=/bin/sh"]
        );
    }

    #[test]
    fn relative_paths_become_absolute_and_other_preloads_stay() {
        let fixed = applied(true, &[c"LD_PRELOAD=./sh b.so", c"CUTRACE_OUTPUT=out", c"CUTRACE_COLLECTOR=7"]);
        assert_eq!(fixed, ["CUTRACE_COLLECTOR=7", "CUTRACE_OUTPUT=/tmp/out", "LD_PRELOAD=/bin/sh:b.so"]);
    }

    #[test]
    fn another_folder_has_no_collector() {
        let fixed = applied(true, &[c"LD_PRELOAD=/bin/sh", c"CUTRACE_OUTPUT=/else", c"CUTRACE_COLLECTOR=7"]);
        assert_eq!(fixed, ["LD_PRELOAD=/bin/sh", "CUTRACE_OUTPUT=/else"]);
    }

    #[test]
    fn not_following_takes_the_library_out() {
        assert_eq!(applied(false, &[c"LD_PRELOAD=a.so:/bin/sh"]), ["LD_PRELOAD=a.so"]);
        assert_eq!(applied(false, &[c"LD_PRELOAD=/bin/sh", c"A=1"]), ["A=1"]);
    }
}
