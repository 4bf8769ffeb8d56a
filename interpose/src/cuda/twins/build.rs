//! Gets a kernel its twin: finds the PTX, has the twin written, and loads it.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;

use cutrace_format::flags::CheckLaunches;
use cutrace_format::options::OnError;
use cutrace_kernels::{Error, Module, Options};

use super::choice::{Expense, Opening};
use super::coverage::{self, Obstacle};
use super::exchange::Exchange;
use super::gate::{self, NotIdle};
use super::loaded::LoadedTwin;
use super::sources::{self, Source};
use super::{Twins, calls, mode, now, share, with};
use crate::cuda::driver::{self, Code};
use crate::cuda::host::options;
use crate::cuda::kernels::Kernel;
use crate::cuda::profiler;
use crate::cuda::types::Handle;
use crate::sys::lock::Lock;
use crate::sys::spare_stack;

/// About what the driver takes to compile a byte of PTX.
const NANOSECONDS_PER_BYTE: u64 = 2000;
/// When sampling, a file's large images are taken to have no PTX once so long was spent on others that had none.
const VAIN_SEARCH: u64 = 30_000_000;
const SMALL_IMAGE: usize = 128 << 10;

/// A kernel in one context.
pub struct Candidate {
    kernel: u32,
    source: Option<Source>,
    pub twin: Option<(Arc<LoadedTwin>, Opening)>,
    /// The last reason why the original ran.
    obstacle: Option<Obstacle>,
    /// The least that building will take, in nanoseconds.
    cost: u64,
}

impl Candidate {
    fn new(kernel: u32) -> Self {
        Self { kernel, source: None, twin: None, obstacle: None, cost: 0 }
    }

    pub fn comes_from(&self, source: &Source) -> bool {
        self.source.as_ref().is_some_and(|own| Arc::ptr_eq(own, source))
    }

    /// The trace gets the first obstacle and the one that lasts.
    pub fn meet(&mut self, obstacle: Obstacle) {
        if self.obstacle.as_ref().is_none_or(|known| !known.lasts() && obstacle.lasts()) {
            coverage::note_obstacle(self.kernel, &obstacle);
        }
        self.obstacle = Some(obstacle);
    }
}

impl Twins {
    pub(super) fn candidate(&mut self, context: Handle, kernel: &Kernel) -> &mut Candidate {
        let kernels = &mut self.context(context).kernels;
        let candidate = kernels.entry(kernel.handle()).or_insert_with(|| Candidate::new(kernel.id));
        if candidate.kernel != kernel.id {
            *candidate = Candidate::new(kernel.id);
        }
        candidate
    }
}

enum Step {
    Use(Arc<LoadedTwin>),
    Build { patience: u64, credit: u64 },
}

/// The kernel's twin, which is built if that is possible now, and whether it is new.
pub fn twin_of(context: Handle, kernel: &Kernel) -> Option<(Arc<LoadedTwin>, bool)> {
    match with(|twins| next_step(twins, context, kernel))? {
        Step::Use(twin) => Some((twin, false)),
        Step::Build { patience, credit } => attempt(context, kernel, patience, credit).map(|twin| (twin, true)),
    }
}

/// Forgets a twin whose kernel's handle has gone to other code.
pub fn discard(context: Handle, kernel: &Kernel) {
    with(|twins| twins.context(context).kernels.remove(&kernel.handle()));
}

fn next_step(twins: &mut Twins, context: Handle, kernel: &Kernel) -> Option<Step> {
    let candidate = twins.candidate(context, kernel);
    if candidate.obstacle.as_ref().is_some_and(Obstacle::lasts) {
        return None;
    }
    let (is_first, cost) = (candidate.obstacle.is_none(), candidate.cost);
    let obstacle = if mode() == CheckLaunches::None {
        Obstacle::TurnedOff
    } else if profiler::is_active() {
        Obstacle::Profiler
    } else if let Some((twin, _)) = &candidate.twin {
        return Some(Step::Use(twin.clone()));
    } else if let (time, credit) = (now(), twins.budget.credit(Expense::Building, share(), now()))
        && credit > cost
    {
        let patience = twins.context(context).patience.grant(share().is_none(), is_first, time)?;
        return Some(Step::Build { patience: patience.min(credit), credit });
    } else {
        Obstacle::Budget
    };
    twins.candidate(context, kernel).meet(obstacle);
    None
}

#[cold]
fn attempt(context: Handle, kernel: &Kernel, patience: u64, credit: u64) -> Option<Arc<LoadedTwin>> {
    static TURN: Lock<()> = Lock::new(());
    let _turn = TURN.lock()?;
    if let Some((twin, _)) = with(|twins| twins.candidate(context, kernel).twin.clone()) {
        return Some(twin);
    }
    let (began, source) = (now(), sources::of(kernel.code()));
    let mut build = Build { context, kernel, patience, credit, cost: 0 };
    let built = match &source {
        // The driver's compiler is deeply recursive.
        Some(source) => spare_stack::run_large(|| driver::aside(context, || build.run(source))).map(Arc::new),
        None => Err(Obstacle::Ptx(Error::NoPtx)),
    };
    with(|twins| {
        let ended = now();
        twins.budget.spend(Expense::Building, ended - began);
        match built {
            Ok(_) => twins.context(context).patience.was_rewarded(),
            Err(Obstacle::NotIdle(NotIdle::Busy)) => twins.context(context).patience.ran_out(patience, ended),
            Err(_) => {}
        }
        let candidate = twins.candidate(context, kernel);
        (candidate.source, candidate.cost) = (source, build.cost);
        let twin = built.map_err(|obstacle| candidate.meet(obstacle)).ok()?;
        candidate.twin = Some((twin.clone(), Opening::new(ended)));
        Some(twin)
    })
}

/// One attempt, with the context current.
struct Build<'a> {
    context: Handle,
    kernel: &'a Kernel,
    patience: u64,
    credit: u64,
    cost: u64,
}

impl Build<'_> {
    fn run(&mut self, source: &Source) -> Result<LoadedTwin, Obstacle> {
        let name = str::from_utf8(&self.kernel.name).or(Err(Obstacle::UnknownArguments))?;
        let ptx = find_ptx(source, name).map_err(Obstacle::Ptx)?;
        // This may load the original and wait, exactly when its launch would.
        let original = match self.kernel.code() {
            Code::Kernel(kernel) => calls::function_of(kernel).map_err(Obstacle::Driver)?,
            Code::Function(function) => function,
        };
        let loaded = gate::when_idle(self.context, self.patience, || self.load(source, ptx, name, original));
        loaded.map_err(Obstacle::NotIdle)?
    }

    fn load(&mut self, source: &Source, ptx: &Module, name: &str, original: Handle) -> Result<LoadedTwin, Obstacle> {
        let attribute = |which| calls::attribute(which, original).map(|value| value as u32).map_err(Obstacle::Driver);
        let module = calls::module_of(original).map_err(Obstacle::Driver)?;
        let variable = |name: &str| calls::variable(module, &CString::new(name).ok()?).ok();
        let clamp = options().on_error == OnError::Clamp;
        let twin_options = Options { clamp, registers: Some(attribute(calls::FUNCTION_REGISTERS)?) };
        let mut twin = ptx.twin(name, twin_options, variable).map_err(Obstacle::Ptx)?;
        let architecture = attribute(calls::FUNCTION_ARCHITECTURE)?;
        if twin.architecture() != architecture {
            return Err(Obstacle::Ptx(Error::OtherArchitecture(architecture)));
        }
        let sizes = self.kernel.parameters().ok_or(Obstacle::UnknownArguments)?.iter().map(|(_, size)| size);
        if !sizes.eq(twin.parameter_sizes()) {
            return Err(Obstacle::UnknownArguments);
        }
        let text = twin.take_text();
        self.cost = text.len() as u64 * NANOSECONDS_PER_BYTE;
        if self.cost > self.credit {
            return Err(Obstacle::Budget);
        }
        self.prepare_exchange(twin.statistics().looked_up > 0)?;
        LoadedTwin::load(twin, text, self.kernel, original, source.clone()).map_err(Obstacle::Driver)
    }

    fn prepare_exchange(&self, wants_device_table: bool) -> Result<(), Obstacle> {
        let known = with(|twins| Some(twins.context(self.context).exchange.as_ref()?.device_table));
        let new = if known.is_none() { Some(Exchange::create().map_err(Obstacle::Driver)?) } else { None };
        let mut device_table = known.flatten();
        if wants_device_table && device_table.is_none() {
            device_table = Exchange::allocate_device_table();
        }
        with(|twins| {
            let exchange = &mut twins.context(self.context).exchange;
            *exchange = exchange.take().or(new);
            exchange.as_mut().map(|exchange| exchange.device_table = device_table)
        });
        super::strays::expect();
        Ok(())
    }
}

/// The PTX that defines the kernel, or the most telling reason why there is none.
fn find_ptx<'a>(source: &'a Source, name: &str) -> Result<&'a Module, Error> {
    /// By file: the time spent on images without PTX, or `None` once one had some.
    static WASTED: Lock<BTreeMap<u16, Option<u64>>> = Lock::new(BTreeMap::new());
    let capability = |which| driver::device_attribute(which, driver::current_device().ok()?).ok();
    let (major, minor) = capability(calls::DEVICE_MAJOR).zip(capability(calls::DEVICE_MINOR)).ok_or(Error::NoPtx)?;
    let (mut wasted, mut reason) = (WASTED.lock().ok_or(Error::NoPtx)?, Error::NoPtx);
    for image in source.iter() {
        let mut unshared = None;
        let wasted = image.file().map_or(&mut unshared, |file| wasted.entry(file).or_insert(Some(0)));
        // Looking means unpacking, and a framework has hundreds of megabytes.
        if share().is_some() && image.length() > SMALL_IMAGE && wasted.is_some_and(|time| time > VAIN_SEARCH) {
            continue;
        }
        let began = now();
        let found = image.ptx((10 * major + minor) as u32);
        *wasted = wasted.filter(|_| found.is_err()).map(|time| time + now() - began);
        match found {
            Ok(ptx) if ptx.kernels().any(|each| each == name) => return Ok(ptx),
            Ok(_) | Err(Error::NoPtx) => {}
            Err(error) => reason = error.clone(),
        }
    }
    Err(reason)
}
