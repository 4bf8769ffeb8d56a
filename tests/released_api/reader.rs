//! The types of `cutrace_reader` that a client can match in full or build.

use std::io::Write;
use std::path::PathBuf;

use cutrace_format::event::{CudaEvent, Entry, HostEvent};
use cutrace_format::finding::Finding;
use cutrace_reader::diff::Run;
use cutrace_reader::replay::{Change, Event, Filter, Form, Listing};
use cutrace_reader::report::Report;
use cutrace_reader::report::text::Printer;
use cutrace_reader::stats::{Bucket, Profile};
use cutrace_reader::symbols::{Excerpt, Location, Search, Symbolizer};
use cutrace_reader::trace::{Ending, Error, Opened, Problem, RecordedFinding, Step, Trace};

structure! { Run =>
    report: &'static Report, profiles: &'static [Profile<'static>], symbols: &'static Symbolizer,
}

enumeration! { Form => Text { colour: bool }, JsonLines }
structure! { Listing =>
    filter: &'static Filter, form: Form, stacks: bool, symbols: &'static Symbolizer,
}
enumeration! { Change => Began, Ended, Displaced }
enumeration! { Event => Host(&'static HostEvent), Cuda(&'static CudaEvent) }

structure! { Printer => out: &'static mut dyn Write, symbolizer: &'static Symbolizer, colour: bool }

structure! { Bucket => up_to: u64, calls: u64 }

structure! { Location =>
    function: Option<String>, file: Option<String>, line: Option<u32>, column: Option<u32>,
    module: Option<String>, build_id: Option<String>, address: u64, inlined: bool,
    built: Option<i64>,
}
structure! { Search => symbols: Vec<PathBuf>, sources: Vec<PathBuf>, download: bool }
structure! { Excerpt => first_line: u32, lines: Vec<String>, is_newer: bool }

enumeration! { Step => Entry(Entry), Gap(u64) }
structure! { Error => path: PathBuf, problem: Problem }
structure! { Opened => traces: Vec<Trace>, skipped: Vec<Error> }
enumeration! { Ending => Exited(i32), Killed(i32) }
structure! { RecordedFinding => finding: Finding, count: u64 }
