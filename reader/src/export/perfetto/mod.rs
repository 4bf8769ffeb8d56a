//! A Perfetto trace: memory counters, copies, launches and findings on a timeline.
//!
//! A trace knows when a call was made and not how long it took, so every event is an instant.

mod marks;
mod messages;

use std::collections::HashMap;
use std::io::{self, Write};

use cutrace_format::event::{CudaAction, CudaEvent};
use cutrace_format::{CallId, StackId};
use prost::Message;

use crate::names::{brief, command, kernel_name, program, shortened};
use crate::replay::{Moment, Replay};
use crate::report::{Report, explain};
use crate::stats::{Profile, Profiler, REGIONS, Route};
use crate::symbols::{Symbolizer, user_site, without_parameters, written_call};
use crate::text::grouped;
use crate::trace::Trace;
use marks::{Marker, Marks};
use messages::{CounterDescriptor, DebugAnnotation, ProcessDescriptor, TracePacket, TrackDescriptor, TrackEvent};

/// The copies and launches that all processes share, and the least that each gets.
const BUDGET: usize = 400_000;
const LEAST_BUDGET: usize = 1000;

/// Replays and writes the trace. Its size is bounded: where a process has too many copies and launches,
/// the track's name says which part is shown.
pub fn write_perfetto(out: &mut dyn Write, replay: &Replay, symbols: &Symbolizer) -> io::Result<()> {
    let all_events = replay.traces().map(Trace::events).sum::<u64>().max(1);
    let budget = |trace: &Trace| LEAST_BUDGET.max(BUDGET * trace.events() as usize / all_events as usize);
    let processes = replay.run(|trace, memory| Marker::new(Profiler::new(trace, memory), budget(trace)));
    let origin = replay.traces().map(|trace| trace.process().started).min().unwrap_or(0);
    let mut last_uuid = 0;
    for (profile, marks) in &processes {
        let (trace, tracks, sites) = (profile.trace, HashMap::new(), HashMap::new());
        let start = trace.process().started - origin;
        let mut writer = Writer { out, trace, symbols, start, uuid: last_uuid + 1, tracks, sites };
        writer.process(profile, marks)?;
        last_uuid = writer.uuid + writer.tracks.len() as u64;
    }
    Ok(())
}

/// Writes one process.
struct Writer<'a> {
    out: &'a mut dyn Write,
    trace: &'a Trace,
    symbols: &'a Symbolizer,
    /// Microseconds after the first process's start.
    start: u64,
    uuid: u64,
    /// By name. Their ids follow the process's own.
    tracks: HashMap<String, u64>,
    /// The call as it was written, and where.
    sites: HashMap<(CallId, StackId), [String; 2]>,
}

impl Writer<'_> {
    fn packet(&mut self, packet: TracePacket) -> io::Result<()> {
        let packet = TracePacket { trusted_packet_sequence_id: 1, ..packet };
        self.out.write_all(&messages::Trace { packet }.encode_to_vec())
    }

    fn describe(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.packet(TracePacket { track_descriptor: Some(track), ..TracePacket::default() })
    }

    /// Writes an event, after its track if that is new.
    fn event(&mut self, track: &str, micros: u64, event: TrackEvent) -> io::Result<()> {
        if !self.tracks.contains_key(track) {
            let (uuid, parent_uuid) = (self.uuid + 1 + self.tracks.len() as u64, self.uuid);
            self.tracks.insert(track.into(), uuid);
            let counter = event.counter_value.map(|_| CounterDescriptor { unit: messages::UNIT_SIZE_BYTES });
            self.describe(TrackDescriptor { uuid, parent_uuid, name: track.into(), counter, process: None })?;
        }
        let timestamp = Some(self.start.saturating_add(micros).saturating_mul(1000));
        let track_event = Some(TrackEvent { track_uuid: self.tracks[track], ..event });
        self.packet(TracePacket { timestamp, track_event, ..TracePacket::default() })
    }

    fn instant(
        &mut self,
        track: &str,
        micros: u64,
        name: String,
        debug_annotations: Vec<DebugAnnotation>,
    ) -> io::Result<()> {
        let event = TrackEvent { r#type: messages::TYPE_INSTANT, name, debug_annotations, ..TrackEvent::default() };
        self.event(track, micros, event)
    }

    fn process(&mut self, profile: &Profile, marks: &Marks) -> io::Result<()> {
        let (trace, pid) = (self.trace, self.trace.process().pid as i32);
        let rank = trace.process().rank.map_or(String::new(), |rank| format!(" (rank {rank})"));
        let process = ProcessDescriptor { pid, cmdline: command(trace), process_name: program(trace) + &rank };
        self.describe(TrackDescriptor { uuid: self.uuid, process: Some(process), ..TrackDescriptor::default() })?;
        self.counters(profile)?;
        self.findings()?;
        let part = match marks.host.len() as u64 {
            shown if shown < marks.host_seen => format!(" ({} of {})", grouped(shown), grouped(marks.host_seen)),
            _ => String::new(),
        };
        for (moment, event) in &marks.host {
            let (name, mut details) = self.call(moment, event.site.call, event.site.stack);
            details.push(DebugAnnotation::number("bytes", event.size));
            self.instant(&format!("large host copies{part}"), moment.micros, name, details)?;
        }
        let part = if marks.stride > 1 { format!(" (1 in {})", marks.stride) } else { String::new() };
        marks.cuda.iter().try_for_each(|(moment, event)| self.cuda(moment, event, &part))
    }

    fn counters(&mut self, profile: &Profile) -> io::Result<()> {
        let caveat = if profile.gaps.is_complete() { "" } else { " (incomplete)" };
        let mut shown = [0; 4];
        for (micros, levels) in profile.timeline.steps() {
            for region in (0..REGIONS.len()).filter(|region| levels[*region] != shown[*region]) {
                let counter_value = Some(levels[region].try_into().unwrap_or(i64::MAX));
                let event = TrackEvent { r#type: messages::TYPE_COUNTER, counter_value, ..TrackEvent::default() };
                self.event(&format!("{} memory{caveat}", REGIONS[region].name()), micros, event)?;
            }
            shown = levels;
        }
        match profile.gaps.reason() {
            Some(reason) => self.instant("incomplete", 0, reason, Vec::new()),
            None => Ok(()),
        }
    }

    fn findings(&mut self) -> io::Result<()> {
        for finding in Report::new(std::slice::from_ref(self.trace), self.symbols).findings {
            let stack: Vec<_> = finding.main_stack().iter().map(brief).collect();
            let details = vec![
                DebugAnnotation::text("message", explain(&finding).headline),
                DebugAnnotation::text("stack", stack.join("\n")),
                DebugAnnotation::number("count", finding.count),
                DebugAnnotation::number("thread", finding.thread.into()),
            ];
            self.instant("findings", finding.recorded.micros, finding.kind.name().into(), details)?;
        }
        Ok(())
    }

    fn call(&mut self, moment: &Moment, call: CallId, stack: StackId) -> (String, Vec<DebugAnnotation>) {
        let [name, site] = self.sites.entry((call, stack)).or_insert_with(|| {
            let stack = self.symbols.stack(self.trace, self.trace.frames(stack));
            [written_call(self.trace.call_name(call), &stack), user_site(&stack).map(brief).unwrap_or_default()]
        });
        let thread = DebugAnnotation::number("thread", moment.thread.into());
        (name.clone(), vec![DebugAnnotation::text("site", site.clone()), thread])
    }

    fn cuda(&mut self, moment: &Moment, event: &CudaEvent, part: &str) -> io::Result<()> {
        let (mut name, mut details) = self.call(moment, event.call, event.stack);
        let mut kind = "launches";
        match event.action {
            CudaAction::Copy { to, from, bytes } => {
                let Route { from, to, .. } = Route::new(from, to);
                details.extend([DebugAnnotation::number("bytes", bytes), DebugAnnotation::text("call", name)]);
                (kind, name) = ("copies", format!("{from} to {to}"));
            }
            CudaAction::Set { bytes, .. } => {
                details.push(DebugAnnotation::number("bytes", bytes));
                kind = "copies";
            }
            CudaAction::Launch { kernel, grid, block } => {
                let shape = |(name, [x, y, z]): (_, [u32; 3])| DebugAnnotation::text(name, format!("{x}x{y}x{z}"));
                details.extend([("grid", grid), ("block", block)].map(shape));
                name = shortened(without_parameters(&kernel_name(self.trace, kernel)));
            }
            _ => {}
        }
        if event.status != 0 {
            details.push(DebugAnnotation::number("status", event.status.into()));
        }
        details.push(DebugAnnotation::text("stream", format!("{:#x}", event.stream)));
        self.instant(&format!("device {} {kind}{part}", event.device), moment.micros, name, details)
    }
}
