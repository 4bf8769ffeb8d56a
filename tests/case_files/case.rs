//! One case: its header, and its program, which is built once for all the ways that run it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use crate::support::needs::{self, Need};
use crate::support::{HOST_FLAGS, Scratch, finish, repository};

/// What answers a case's CUDA calls.
#[derive(Clone, Copy, PartialEq)]
pub enum Device {
    None,
    /// The driver in `tests/cuda/stand-in/`.
    StandIn,
    Gpu,
}

struct Language {
    extension: &'static str,
    comment: &'static str,
    /// The compiler, or the interpreter.
    tool: &'static str,
    flags: &'static [&'static [&'static str]],
}

static LANGUAGES: [Language; 6] = [
    Language { extension: "c", comment: "//", tool: "gcc", flags: &[&HOST_FLAGS] },
    Language { extension: "cpp", comment: "//", tool: "g++", flags: &[&["-std=c++17"], &HOST_FLAGS] },
    Language { extension: "cu", comment: "//", tool: "nvcc", flags: &[&["-O1", "-g", "-w"]] },
    Language { extension: "f90", comment: "!", tool: "gfortran", flags: &[&["-O2", "-g"]] },
    Language { extension: "py", comment: "#", tool: "python3", flags: &[] },
    Language { extension: "rs", comment: "//", tool: "rustc", flags: &[&["-O", "-g", "--edition=2021", "-Awarnings"]] },
];

pub struct Case {
    path: PathBuf,
    pub text: String,
    pub device: Device,
    pub is_32_bit: bool,
    language: &'static Language,
    stand_in: OnceLock<Arc<Scratch>>,
    built: OnceLock<Scratch>,
    bare_stdout: OnceLock<String>,
}

impl Case {
    /// `None` for a file in no known language, such as a C header. Without a `device`, the text decides.
    pub fn read(path: PathBuf, device: Option<Device>) -> Option<Self> {
        let extension = path.extension()?;
        let language = LANGUAGES.iter().find(|language| extension == language.extension)?;
        let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let (stand_in, built, bare_stdout) = Default::default();
        let mut case =
            Self { path, text, device: Device::None, is_32_bit: false, language, stand_in, built, bare_stdout };
        let uses_cuda = language.tool == "nvcc" || case.words("flags").contains(&"-lcuda") || case.imports_torch();
        case.device = device.unwrap_or(if uses_cuda { Device::Gpu } else { Device::None });
        Some(case)
    }

    /// The same case built with `-m32`, if it can be.
    pub fn for_32_bits(&self) -> Option<Self> {
        // Only libc and the C++ library are installed for both word sizes.
        let needs_a_library = self.words("flags").iter().any(|flag| flag.starts_with("-l"));
        let is_portable =
            ["c", "cpp"].contains(&self.language.extension) && !needs_a_library && self.header("skip-32").is_empty();
        let case = Self::read(self.path.clone(), None).filter(|_| is_portable && self.device == Device::None)?;
        Some(Self { is_32_bit: true, ..case })
    }

    /// The `expect:` lines for this build.
    pub fn expected(&self) -> Vec<&str> {
        let has_its_own = self.is_32_bit && !self.header("expect-32").is_empty();
        self.header(if has_its_own { "expect-32" } else { "expect" })
    }

    pub fn file_name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    pub fn folder_name(&self) -> &str {
        self.path.parent().and_then(Path::file_name).unwrap().to_str().unwrap()
    }

    /// The rest of each line that starts with `// KEY: `.
    pub fn header(&self, key: &str) -> Vec<&str> {
        let start = format!("{} {key}: ", self.language.comment);
        self.text.lines().filter_map(|line| line.strip_prefix(&start)).map(str::trim).collect()
    }

    pub fn words(&self, key: &str) -> Vec<&str> {
        self.header(key).into_iter().flat_map(str::split_whitespace).collect()
    }

    /// The numbers of the lines that end in `// MARK`.
    pub fn marked_lines(&self, mark: &str) -> Vec<usize> {
        let end = format!("{} {mark}", self.language.comment);
        let marked = (1..).zip(self.text.lines()).filter(|(_, line)| line.trim_end().ends_with(&end));
        marked.map(|(number, _)| number).collect()
    }

    pub fn is_clean(&self) -> bool {
        self.expected() == ["clean"]
    }

    /// The subcommand of cutrace that runs it.
    pub fn subcommand(&self) -> &str {
        self.header("command").first().unwrap_or(&"run")
    }

    fn is_script(&self) -> bool {
        self.language.extension == "py"
    }

    fn imports_torch(&self) -> bool {
        self.is_script() && self.text.contains("import torch")
    }

    pub fn need(&self) -> Need {
        if self.device == Device::Gpu {
            needs::gpu()?;
        }
        if self.is_32_bit {
            needs::library_32()?;
        }
        if self.imports_torch() {
            needs::tool(&["python3", "-c", "import torch"])?;
        }
        needs::tool(&[self.language.tool, "--version"])
    }

    /// The words that start the program in a folder from [`Self::scratch`].
    pub fn program(&self) -> Vec<&str> {
        if self.is_script() { vec![self.language.tool, self.path.to_str().unwrap()] } else { vec!["./case"] }
    }

    /// A new folder that holds the built program.
    pub fn scratch(&self) -> Scratch {
        let (built, scratch) = (self.built.get_or_init(|| self.build()), Scratch::new());
        // Not a copy: a file that is open for writing while another thread forks cannot be run.
        for name in ["case", "plugin.so"].into_iter().filter(|name| built.path(name).exists()) {
            std::fs::hard_link(built.path(name), scratch.path(name)).unwrap();
        }
        scratch
    }

    /// Lets the loader find the case's driver.
    pub fn with_driver(&self, mut command: Command) -> Command {
        if self.device == Device::StandIn {
            let folder = self.stand_in.get_or_init(stand_in).path("");
            command.env("LD_LIBRARY_PATH", &folder);
        }
        command
    }

    /// What the program prints without cutrace.
    pub fn bare_stdout(&self) -> &str {
        self.bare_stdout.get_or_init(|| {
            let scratch = self.scratch();
            finish(&mut self.with_driver(scratch.command(&self.program()))).exits(0).stdout
        })
    }

    fn build(&self) -> Scratch {
        let scratch = Scratch::new();
        if !self.header("plugin").is_empty() {
            self.compile(&scratch, &["-DPLUGIN", "-shared", "-fPIC", "-o", "plugin.so"]);
        }
        if !self.is_script() {
            self.compile(&scratch, &["-o", "case"]);
        }
        scratch
    }

    fn compile(&self, scratch: &Scratch, output: &[&str]) {
        let mut flags = self.words("flags");
        if self.is_32_bit {
            flags.push("-m32");
        }
        if self.language.tool == "nvcc" && !flags.iter().any(|flag| flag.starts_with("-arch")) {
            flags.push("-arch=native");
        }
        let mut command = self.with_driver(scratch.command(&[self.language.tool]));
        if let Some(stand_in) = self.stand_in.get() {
            command.arg("-L").arg(stand_in.path(""));
        }
        command.args(self.language.flags.concat()).arg(&self.path).args(flags).args(["-ldl", "-lm"]);
        finish(command.args(output)).exits(0);
    }
}

/// The folder of the built stand-in driver. It lasts while a case holds it, which a static's would outlast.
fn stand_in() -> Arc<Scratch> {
    static SHARED: Mutex<Weak<Scratch>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    shared.upgrade().unwrap_or_else(|| {
        let folder = Arc::new(Scratch::new());
        folder.exec(&[repository("tests/cuda/stand-in/build").to_str().unwrap(), "."]).exits(0);
        *shared = Arc::downgrade(&folder);
        folder
    })
}
