//! The recording options as flags, from the table that the library reads as variables.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, value_parser};
use cutrace_format::flags::{Flag, LaterOptions, Value};
use cutrace_format::options::Options;
use cutrace_format::variables::{Unknown, WARNED_VARIABLE, Warned};

use crate::cli::output;

/// The values given as flags, in the table's order.
pub struct Flags(Vec<Option<OsString>>);

fn argument(setting: Flag) -> Arg {
    let help = format!("{} [env: {}]", setting.help, setting.variable);
    let argument =
        Arg::new(setting.name).long(setting.name).short(setting.short).help(help).overrides_with(setting.name);
    match setting.takes {
        Value::Nothing => argument.action(ArgAction::SetTrue),
        Value::Path(name) => {
            argument.value_name(name).value_hint(ValueHint::AnyPath).value_parser(value_parser!(OsString))
        }
        Value::Text(name) => argument.value_name(name),
        Value::OneOf(choices) => {
            argument.value_name("WHICH").value_parser(PossibleValuesParser::new(choices)).ignore_case(true)
        }
        _ => argument,
    }
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.args(Flag::all().map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let value = |setting: Flag| match setting.takes {
            Value::Nothing => matches.get_flag(setting.name).then(|| "1".into()),
            _ => matches.get_raw(setting.name)?.next_back().map(Into::into),
        };
        Ok(Self(Flag::all().map(value).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Flags {
    /// The options from the flags, or else from the environment, and the variables that say so to the library.
    pub fn resolve(self) -> anyhow::Result<(Options, Vec<(&'static str, OsString)>)> {
        let (mut options, mut later, mut variables) = (Options::default(), LaterOptions::default(), Vec::new());
        for (setting, flag) in Flag::all().zip(self.0) {
            let name = if flag.is_some() { format!("--{}", setting.name) } else { setting.variable.into() };
            let inherited = || std::env::var_os(setting.variable).filter(|value| !value.is_empty());
            let Some(mut value) = flag.or_else(inherited) else { continue };
            if matches!(setting.takes, Value::Path(_)) && !value.is_empty() {
                value = std::path::absolute(&value).context("cannot find the working directory")?.into();
            }
            setting
                .apply(&mut options, &mut later, value.as_bytes())
                .with_context(|| format!("{name} cannot be '{}'", value.display()))?;
            variables.push((setting.variable, value));
        }
        variables.extend(warn_of_unknown_variables().map(|warned| (WARNED_VARIABLE, warned)));
        Ok((options, variables))
    }
}

/// Returns the list that keeps the program from warning again.
fn warn_of_unknown_variables() -> Option<OsString> {
    let mut warned = Warned::new(std::env::var_os(WARNED_VARIABLE).unwrap_or_default().as_bytes());
    for (name, _) in std::env::vars_os() {
        if let Some(unknown) = Unknown::new(name.as_bytes()).filter(|_| warned.insert(name.as_bytes())) {
            output::warn(unknown);
        }
    }
    Some(OsStr::from_bytes(warned.as_bytes()).into()).filter(|list: &OsString| !list.is_empty())
}
