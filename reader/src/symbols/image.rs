//! One version of one module, with whatever has been loaded of it so far.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use cutrace_format::record::Module;
use object::Object;
use parking_lot::Mutex;

use super::call_frames::CallFrame;
use super::dwarf::{DebugInfo, Lack};
use super::elf::{Elf, Symbols};
use super::handling::{Handling, Jump};
use super::locals::{self, Base, Layout};
use super::tail_calls::{CallSites, Target};
use super::{Location, Search, demangle};
use crate::text::{counted, hex, lossy, path};

type Cache<K, V> = Mutex<HashMap<K, V>>;

pub(super) struct Image {
    module: Module,
    search: Arc<Search>,
    files: OnceLock<Files>,
    symbols: OnceLock<Symbols>,
    debug_info: OnceLock<Option<Result<Mutex<DebugInfo>, Lack>>>,
    pub locations: Cache<u64, Arc<[Location]>>,
    pub handlings: Cache<u64, Option<Arc<Handling>>>,
    pub jumps: Cache<u64, Option<Jump>>,
    layouts: Cache<u64, Option<Arc<Layout>>>,
    call_sites: Mutex<CallSites>,
    /// Whether a frame or a variable was asked for that is not among the stored symbols.
    consulted: AtomicBool,
}

struct Files {
    binary: Option<Arc<Elf>>,
    /// The binary itself, if that has debug information.
    debug: Option<Arc<Elf>>,
    download_problem: Option<String>,
}

impl Image {
    pub fn new(module: Module, search: Arc<Search>) -> Self {
        Self {
            module,
            search,
            files: OnceLock::new(),
            symbols: OnceLock::new(),
            debug_info: OnceLock::new(),
            locations: Mutex::default(),
            layouts: Mutex::default(),
            handlings: Mutex::default(),
            jumps: Mutex::default(),
            call_sites: Mutex::default(),
            consulted: false.into(),
        }
    }

    fn files(&self) -> &Files {
        self.files.get_or_init(|| {
            let binary = self.search.binary(&self.module).map(Arc::new);
            let mut debug = binary.clone().filter(|binary| binary.has_dwarf());
            debug = debug.or_else(|| self.search.debug_file(&self.module, binary.as_deref()).map(Arc::new));
            let mut download_problem = None;
            if !debug.as_ref().is_some_and(|debug| debug.has_dwarf()) {
                match self.search.downloaded(&self.module.build_id) {
                    Ok(downloaded) => debug = downloaded.map(Arc::new).or(debug),
                    Err(problem) => download_problem = Some(problem.to_string()),
                }
            }
            Files { binary, debug, download_problem }
        })
    }

    pub fn binary(&self) -> Option<&Elf> {
        self.files().binary.as_deref()
    }

    pub fn has_debug_file(&self) -> bool {
        self.files().debug.is_some()
    }

    pub fn symbols(&self) -> &Symbols {
        let Files { binary, debug, .. } = self.files();
        let is_split = |debug: &&Elf| binary.as_ref().is_none_or(|binary| binary.path != debug.path);
        self.symbols
            .get_or_init(|| Symbols::read(binary.as_deref().into_iter().chain(debug.as_deref().filter(is_split))))
    }

    pub fn debug_info(&self) -> Option<&Mutex<DebugInfo>> {
        let load = || {
            let debug = self.files().debug.as_ref()?;
            Some(DebugInfo::load(debug, self.binary(), &self.search).map(Mutex::new))
        };
        self.debug_info.get_or_init(load).as_ref()?.as_ref().ok()
    }

    pub fn locate(&self, address: u64) -> Arc<[Location]> {
        self.locations.lock().entry(address).or_insert_with(|| self.resolve(address).into()).clone()
    }

    fn resolve(&self, address: u64) -> Vec<Location> {
        self.consulted.store(true, Ordering::Relaxed);
        let code = address.saturating_sub(1);
        let base = Location {
            module: Some(lossy(&self.module.path)),
            build_id: (!self.module.build_id.is_empty()).then(|| hex(&self.module.build_id)),
            address,
            built: self.files().debug.as_ref().map(|debug| debug.stamp.1),
            ..Location::default()
        };
        let mut locations = self.debug_info().map_or_else(Vec::new, |info| info.lock().locate(code, &base));
        let mut outermost = Location { inlined: false, ..locations.pop().unwrap_or(base) };
        if outermost.function.is_none() {
            let symbol = self.symbols().at(code).find(|symbol| symbol.size > 0 && !symbol.is_data);
            outermost.function = symbol.map(|symbol| demangle(&symbol.name));
        }
        locations.push(outermost);
        locations
    }

    /// The variables of the frame that returns to `address`.
    pub fn layout(&self, address: u64) -> Option<Arc<Layout>> {
        self.consulted.store(true, Ordering::Relaxed);
        let read = || locals::layout(&self.debug_info()?.lock(), address.saturating_sub(1)).map(Arc::new);
        self.layouts.lock().entry(address).or_insert_with(read).clone()
    }

    /// The return addresses that tail calls left out between `target` and `address`.
    pub fn tail_calls(&self, address: u64, target: Target) -> Option<Vec<u64>> {
        let info = self.debug_info()?.lock();
        self.call_sites.lock().way_to(target, address, &info, self.symbols())
    }

    /// What the canonical frame address counts from in the frame that returns to `address`, and how far.
    pub fn frame_address_rule(&self, address: u64) -> Option<(Base, i64)> {
        let (file, code) = (self.binary()?.parse()?, address.saturating_sub(1));
        let (register, offset) = CallFrame::at(&file, code)?.address_rule(code)?;
        Some((Base::of(register, file.architecture().address_size()?.bytes())?, offset))
    }

    /// What has been asked for in vain, as sentences.
    pub fn notes(&self) -> Vec<String> {
        let Some(files) = self.files.get().filter(|_| self.consulted.load(Ordering::Relaxed)) else { return vec![] };
        let mut notes = self.debug_info_notes();
        notes.extend(files.download_problem.clone());
        let recorded = path(&self.module.path);
        // The vDSO has a name and no file.
        if files.binary.is_none() && files.debug.is_none() && recorded.is_absolute() {
            let problem = if recorded.exists() { "has changed since the recording" } else { "is not on this machine" };
            let wanted = match self.module.build_id.is_empty() {
                true => "a copy that has kept its time of change".into(),
                false => format!("build id {}", hex(&self.module.build_id)),
            };
            let effect = "its frames have no symbols and its local variables no bounds";
            notes.push(format!("{} {problem}, so {effect}; point --symbols at {wanted}", recorded.display()));
        }
        notes
    }

    /// One sentence, since a program that has lost one `.dwo` file has usually lost hundreds.
    pub fn debug_info_notes(&self) -> Vec<String> {
        let lacks = match self.debug_info.get() {
            Some(Some(Ok(info))) => info.lock().lacks(),
            Some(Some(Err(lack))) => vec![lack.clone()],
            _ => Vec::new(),
        };
        let Some(first) = lacks.first() else { return Vec::new() };
        let others = match lacks.len() as u64 - 1 {
            0 => String::new(),
            count => format!(", and {}", counted(count, "more such problem")),
        };
        let module = lossy(&self.module.path);
        vec![format!("some local variables went unchecked: {module} {first}{others}")]
    }
}
