//! What the test modules share: a scratch folder in which to build programs and run the command.

pub mod needs;
pub mod places;

use std::fs::Permissions;
use std::io::{Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::Value;

pub use self::places::{inside, on_overlayfs, under_gvisor};

/// The command, as a word for [`Scratch::command`], which puts `CUTRACE_TEST_COMMAND` in its place if that is set.
pub const CUTRACE: &str = env!("CARGO_BIN_EXE_cutrace");
pub const FINDINGS_STATUS: i32 = 66;
/// The folder that [`Scratch::run`] and [`Scratch::preload`] record into.
pub const TRACES: &str = "traces";
/// Calls stay calls, as they do in a program whose sizes the compiler does not know.
pub const HOST_FLAGS: [&str; 6] = ["-O1", "-g", "-w", "-fno-builtin", "-U_FORTIFY_SOURCE", "-pthread"];
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(480);
const HEADERS: [&str; 8] = ["pthread", "signal", "stdio", "stdlib", "string", "sys/mman", "sys/wait", "unistd"];

pub fn trial(name: String, test: impl FnOnce() + Send + 'static) -> libtest_mimic::Trial {
    libtest_mimic::Trial::test(name, move || {
        test();
        Ok(())
    })
}

/// A path in the repository, or in the copy of it that `scripts/bundle-tests` made.
pub fn repository(path: &str) -> PathBuf {
    match std::env::var_os("CUTRACE_TEST_REPOSITORY") {
        Some(root) => Path::new(&root).join(path),
        None => Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path),
    }
}

/// Whether this command exists and succeeds.
pub fn works(command: &[&str]) -> bool {
    Command::new(command[0]).args(&command[1..]).output().is_ok_and(|output| output.status.success())
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// How a command ended.
#[derive(Debug)]
pub struct Done {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Done {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status.code(), Some(status), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// A command in a process group of its own, which is killed when this is dropped.
pub struct Started {
    child: Child,
    outputs: [std::fs::File; 2],
}

impl Started {
    pub fn new(command: &mut Command) -> Self {
        // Files and not pipes, which a daemon would hold open.
        let append = || tempfile::Builder::new().append(true).tempfile().unwrap().into_file();
        let outputs = [append(), append()];
        command.stdout(outputs[0].try_clone().unwrap()).stderr(outputs[1].try_clone().unwrap()).process_group(0);
        Self { child: command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")), outputs }
    }

    fn output(&self, which: usize) -> String {
        let (mut file, mut bytes) = (&self.outputs[which], Vec::new());
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        String::from_utf8_lossy(&bytes).into()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        self.output(0)
    }

    /// Waits until stdout or stderr holds `text`.
    pub fn wait_for(&self, text: &str) {
        wait_until(&format!("it prints {text:?}"), || self.output(0).contains(text) || self.output(1).contains(text));
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn wait(&mut self) -> Done {
        wait_until("it ends", || self.child.try_wait().unwrap().is_some());
        Done { status: self.child.wait().unwrap(), stdout: self.output(0), stderr: self.output(1) }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::KILL).ok();
        self.child.wait().ok();
    }
}

pub fn finish(command: &mut Command) -> Done {
    Started::new(command).wait()
}

/// A temporary working directory.
pub struct Scratch {
    /// Holds the working directory, and what must lie beside it.
    root: tempfile::TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self { root: tempfile::tempdir().unwrap() };
        std::fs::create_dir(scratch.folder()).unwrap();
        // Some tests lend their folder to another user.
        std::fs::set_permissions(&scratch.root, Permissions::from_mode(0o711)).unwrap();
        scratch
    }

    fn folder(&self) -> PathBuf {
        self.root.path().join("scratch")
    }

    /// A new folder that lasts as long as this one, and is not inside it.
    fn folder_aside(&self) -> String {
        tempfile::tempdir_in(&self.root).unwrap().keep().to_str().unwrap().into()
    }

    /// A scratch folder with this C program built as `./app` from `app.c`.
    pub fn with_app(source: &str, flags: &[&str]) -> Self {
        let scratch = Self::new();
        scratch.compile("gcc", "app.c", source, flags);
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Builds `source`, saved as `file`, into a program named without the extension. The usual C headers are included.
    pub fn compile(&self, compiler: &str, file: &str, source: &str, flags: &[&str]) {
        self.write(file, source);
        let mut command = self.command(&[compiler, "-D_GNU_SOURCE", file]);
        command.args(HEADERS.iter().flat_map(|header| ["-include".into(), format!("{header}.h")]));
        finish(command.args(HOST_FLAGS).args(flags).arg("-o").arg(Path::new(file).with_extension(""))).exits(0);
    }

    /// A command in this folder, with none of the user's settings.
    pub fn command(&self, words: &[&str]) -> Command {
        let cutrace = std::env::var("CUTRACE_TEST_COMMAND").unwrap_or_else(|_| CUTRACE.into());
        let mut words = words.iter().map(|&word| if word == CUTRACE { &cutrace } else { word });
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.folder()).stdin(Stdio::null());
        // The tests' own variables would look like mistyped options.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CUTRACE_")) {
            command.env_remove(name);
        }
        command.env_remove("DEBUGINFOD_URLS").env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        let is_bundled = std::env::var_os("CUTRACE_TEST_REPOSITORY").is_some();
        command
            .env("XDG_CACHE_HOME", if is_bundled { repository("cache") } else { env!("CARGO_TARGET_TMPDIR").into() });
        command
    }

    /// Runs any command to its end.
    pub fn exec(&self, words: &[&str]) -> Done {
        finish(&mut self.command(words))
    }

    pub fn cutrace(&self, arguments: &[&str]) -> Done {
        self.exec(&[&[CUTRACE], arguments].concat())
    }

    /// The path of libcutrace.so.
    pub fn library(&self) -> String {
        self.cutrace(&["lib-path"]).exits(0).stdout.trim().into()
    }

    /// `cutrace run -o traces OPTIONS -- PROGRAM`, not yet started.
    pub fn run_command(&self, options: &[&str], program: &[&str]) -> Command {
        self.command(&[&[CUTRACE, "run", "-o", TRACES], options, &["--"], program].concat())
    }

    /// The same as a bare preload, with the options as variables.
    pub fn preload_command(&self, options: &[&str], program: &[&str]) -> Command {
        let mut command = self.command(program);
        command.env("LD_PRELOAD", self.library()).env("CUTRACE_OUTPUT", self.path(TRACES));
        let mut options = options.iter().peekable();
        while let Some(flag) = options.next() {
            let value = options.next_if(|word| !word.starts_with("--")).unwrap_or(&"1");
            command.env(format!("CUTRACE_{}", flag[2..].to_uppercase().replace('-', "_")), value);
        }
        command
    }

    pub fn run(&self, options: &[&str], program: &[&str]) -> Done {
        finish(&mut self.run_command(options, program))
    }

    pub fn preload(&self, options: &[&str], program: &[&str]) -> Done {
        finish(&mut self.preload_command(options, program))
    }

    /// The JSON report of what has been recorded.
    pub fn report(&self) -> Value {
        self.report_with(&[])
    }

    pub fn report_with(&self, options: &[&str]) -> Value {
        self.cutrace(&[&["report", "--format", "json", TRACES], options].concat()).json()
    }

    /// The lines of this `type` that `cutrace replay` writes as JSON.
    pub fn replay(&self, arguments: &[&str], kind: &str) -> Vec<Value> {
        let done = self.cutrace(&[&["replay", "--format", "jsonl"], arguments].concat()).exits(0);
        let all = done.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|line| line["type"] == kind).collect()
    }

    /// The files that have been recorded.
    pub fn traces(&self) -> Vec<PathBuf> {
        cutrace_reader::trace::find(&[self.path(TRACES)]).unwrap_or_default()
    }

    /// Copies what has been recorded to `name` in the folder that `CUTRACE_TEST_KEEP` names, if that is set.
    pub fn keep_traces(&self, name: &str) {
        let Some(kept) = std::env::var_os("CUTRACE_TEST_KEEP") else { return };
        let folder = Path::new(&kept).join(name);
        std::fs::create_dir_all(&folder).unwrap();
        finish(self.command(&["cp", "--recursive", TRACES]).arg(std::path::absolute(folder).unwrap()));
    }

    pub fn remove_traces(&self) {
        std::fs::remove_dir_all(self.path(TRACES)).unwrap();
    }
}

/// The items of a JSON list, or none where the list is absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A program with one finding: `copy` overflows on line 2, and is called on line 5.
pub const OVERFLOW: &str = "__attribute__((noinline)) char *copy(const char *text) {
  return strcpy(malloc(strlen(text)), text) + 1;
}
int main(void) {
  return !copy(\"hello world\");
}";
