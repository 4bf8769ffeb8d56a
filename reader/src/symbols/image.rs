//! One version of one module, with whatever has been loaded of it so far.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use cutrace_format::record::Module;
use parking_lot::Mutex;

use super::elf::{Elf, Symbols};
use super::locals::{self, Layout};
use super::{Location, Search, demangle, dwarf, tail_calls};
use crate::text::{hex, lossy, path};

type Cache<K, V> = Mutex<HashMap<K, V>>;

pub(super) struct Image {
    module: Module,
    search: Arc<Search>,
    files: OnceLock<Files>,
    symbols: OnceLock<Symbols>,
    dwarf: OnceLock<Option<Mutex<dwarf::Context>>>,
    pub locations: Cache<u64, Arc<[Location]>>,
    layouts: Cache<u64, Option<Arc<Layout>>>,
    jumps: Cache<(u64, String), Option<Vec<u64>>>,
    /// Whether a frame was asked for that is not among the stored symbols.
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
            dwarf: OnceLock::new(),
            locations: Mutex::default(),
            layouts: Mutex::default(),
            jumps: Mutex::default(),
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

    pub fn has_debug_file(&self) -> bool {
        self.files().debug.is_some()
    }

    pub fn symbols(&self) -> &Symbols {
        let Files { binary, debug, .. } = self.files();
        let is_split = |debug: &&Elf| binary.as_ref().is_none_or(|binary| binary.path != debug.path);
        self.symbols
            .get_or_init(|| Symbols::read(binary.as_deref().into_iter().chain(debug.as_deref().filter(is_split))))
    }

    pub fn dwarf(&self) -> Option<&Mutex<dwarf::Context>> {
        let load = |debug: &Arc<Elf>| dwarf::load(debug, self.search.supplement(debug).map(Arc::new));
        self.dwarf.get_or_init(|| self.files().debug.as_ref().and_then(load).map(Mutex::new)).as_ref()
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
        let mut locations = self.dwarf().map_or_else(Vec::new, |context| dwarf::locate(&context.lock(), code, &base));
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
        let read = || locals::layout(&self.dwarf()?.lock(), address.saturating_sub(1)).map(Arc::new);
        self.layouts.lock().entry(address).or_insert_with(read).clone()
    }

    /// The return addresses that tail calls left out between the hooked function `call` and `address`.
    pub fn tail_calls(&self, address: u64, call: &str) -> Option<Vec<u64>> {
        let find = || tail_calls::find(&self.dwarf()?.lock(), self.symbols(), address, call);
        self.jumps.lock().entry((address, call.into())).or_insert_with(find).clone()
    }

    pub fn frame_address_rule(&self, address: u64) -> Option<(gimli::Register, i64)> {
        dwarf::frame_address_rule(self.files().binary.as_ref()?, address.saturating_sub(1))
    }

    pub fn notes(&self) -> Vec<String> {
        let Some(files) = self.files.get().filter(|_| self.consulted.load(Ordering::Relaxed)) else { return vec![] };
        let recorded = path(&self.module.path);
        // The vDSO has a name and no file.
        let is_missing = files.binary.is_none() && files.debug.is_none() && recorded.is_absolute();
        let missing = is_missing.then(|| {
            let problem = if recorded.exists() { "has changed since the recording" } else { "is not on this machine" };
            let wanted = match self.module.build_id.is_empty() {
                true => "a copy that has kept its time of change".into(),
                false => format!("build id {}", hex(&self.module.build_id)),
            };
            format!("{} {problem}, so its frames have no symbols; point --symbols at {wanted}", recorded.display())
        });
        missing.into_iter().chain(files.download_problem.clone()).collect()
    }
}
