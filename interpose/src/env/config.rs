//! The options, read once from the environment.

#![forbid(unsafe_code)]

use std::sync::OnceLock;

use cutrace_format::extension::Extension;
use cutrace_format::flags::{Flag, LaterOptions, Value};
use cutrace_format::options::{ALARM_VARIABLE, COLLECTOR_VARIABLE, Options};
use cutrace_format::trial::{TRIAL_VARIABLE, Trial};
use cutrace_format::variables::{PREFIX, Unknown, WARNED_VARIABLE, Warned};

use super::environment::Inheritance;
use super::identity;
use crate::sys::{self, file, stderr};

pub const OUTPUT_VARIABLE: &str = "CUTRACE_OUTPUT";

pub struct Config {
    pub options: Options,
    pub later_options: LaterOptions,
    /// The options that were given, each by its flag.
    pub settings: Vec<Extension>,
    /// Copied at start-up, because programs overwrite their arguments.
    pub command: Vec<Vec<u8>>,
    pub rank: Option<u32>,
    /// The program's name, for messages.
    pub program: String,
    collector: u32,
    pub alarm: &'static [u8],
    /// What this run of `cutrace hunt` is to do.
    pub trial: Option<Trial>,
    pub inheritance: Inheritance,
}

static CONFIG: OnceLock<Config> = OnceLock::new();
static UNREAD: Config = Config {
    options: Options::DEFAULT,
    later_options: LaterOptions::DEFAULT,
    settings: Vec::new(),
    command: Vec::new(),
    rank: None,
    program: String::new(),
    collector: 0,
    alarm: &[],
    trial: None,
    inheritance: Inheritance::NONE,
};

#[inline]
pub fn get() -> &'static Config {
    CONFIG.get().unwrap_or(&UNREAD)
}

#[inline]
pub fn options() -> &'static Options {
    &get().options
}

/// `None` in a setuid program, which takes no orders from its environment and leaves no trace.
pub fn output_folder() -> Option<&'static [u8]> {
    options().output.as_deref()
}

/// Names the `cutrace run` that drains this process's ring, or 0.
pub fn collector() -> u32 {
    get().collector
}

/// `library` is this library's path as the loader has it.
pub fn read(library: &[u8]) {
    let program = identity::program_name();
    let mut config = Config {
        command: identity::command(),
        program,
        options: Options::DEFAULT,
        later_options: LaterOptions::DEFAULT,
        settings: Vec::new(),
        trial: None,
        inheritance: Inheritance::NONE,
        ..UNREAD
    };
    if identity::auxiliary(libc::AT_SECURE) == 0 {
        config.read_environment(library);
    }
    let _ = CONFIG.set(config);
}

impl Config {
    fn read_environment(&mut self, library: &[u8]) {
        let directory = || file::working_directory().unwrap_or_else(|_| b".".into());
        let ours: Vec<_> =
            identity::environment().filter(|entry| entry.to_bytes().starts_with(PREFIX.as_bytes())).collect();
        let lookup =
            |name| ours.iter().find_map(|entry| identity::value_of(entry, name)).filter(|value| !value.is_empty());
        let warned_before = lookup(WARNED_VARIABLE).unwrap_or_default();
        let mut warned = Warned::new(warned_before);
        for name in ours.iter().filter_map(|entry| entry.to_bytes().split(|byte| *byte == b'=').next()) {
            if let Some(unknown) = Unknown::new(name).filter(|_| warned.insert(name)) {
                stderr::warn(format_args!("{unknown}"));
            }
        }
        for setting in Flag::all() {
            let Some(given) = lookup(setting.variable) else { continue };
            let is_relative = matches!(setting.takes, Value::Path(_)) && !given.starts_with(b"/");
            let value = if is_relative { file::join(&directory(), given) } else { given.to_vec() };
            match setting.apply(&mut self.options, &mut self.later_options, &value) {
                Ok(()) => {
                    self.inheritance.pass_on(setting.variable, given, &value);
                    self.settings.push(Extension::Setting { flag: setting.name.into(), value });
                }
                Err(error) if warned.insert(setting.variable.as_bytes()) => {
                    stderr::warn(format_args!("ignoring {}={}: {error}", setting.variable, stderr::printable(given)))
                }
                Err(_) => {}
            }
        }
        if !warned.as_bytes().is_empty() {
            self.inheritance.pass_on(WARNED_VARIABLE, warned_before, warned.as_bytes());
        }
        if self.options.output.is_none() {
            let name = format!("cutrace.{}.{}", self.program, sys::process_id().unwrap_or(0));
            let folder = unused_folder(file::join(&directory(), name.as_bytes()));
            self.inheritance.pass_on(OUTPUT_VARIABLE, b"", &folder);
            self.options.output = Some(folder);
        } else if let Some(given) = lookup(COLLECTOR_VARIABLE) {
            self.collector = identity::number_in(COLLECTOR_VARIABLE).unwrap_or(0);
            self.inheritance.pass_on(COLLECTOR_VARIABLE, given, given);
            self.alarm = lookup(ALARM_VARIABLE).unwrap_or_default().to_vec().leak();
            self.inheritance.pass_on(ALARM_VARIABLE, self.alarm, self.alarm);
        }
        if let Some(given) = lookup(TRIAL_VARIABLE) {
            self.trial = Trial::decode(given);
            self.inheritance.pass_on(TRIAL_VARIABLE, given, given);
        }
        self.rank = identity::rank();
        self.inheritance.find_library(library, &directory, !self.options.no_follow);
    }
}

/// Pids repeat, in containers above all, and a name that exists may be somebody's planted link.
fn unused_folder(wanted: Vec<u8>) -> Vec<u8> {
    let numbered = (2..).map(|number| [&wanted[..], format!("-{number}").as_bytes()].concat());
    let mut names = std::iter::once(wanted.clone()).chain(numbered);
    names.find(|name| file::make_folder(name) != Err(sys::Errno(libc::EEXIST))).unwrap_or_default()
}
