//! One event in words, and as the fields of a line of JSON.

use std::fmt;

use cutrace_format::event::{CudaAction, CudaEvent, HostEvent, Operation};
use serde::{Serialize, Serializer};

use crate::names::kernel_name;
use crate::replay::Event;
use crate::replay::route::Route;
use crate::text::{counted, printable};
use crate::trace::Trace;

/// A string in JSON, where a 64-bit number would lose digits.
#[derive(Clone, Copy)]
pub(super) struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:#x}", self.0)
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What an event did.
#[derive(Default, Serialize)]
pub(super) struct Deed {
    operation: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    region: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<Route>,
    #[serde(flatten)]
    launch: Option<Launch>,
    #[serde(flatten)]
    cuda: Option<Cuda>,
}

#[derive(Serialize)]
struct Launch {
    kernel: String,
    grid: [u32; 3],
    block: [u32; 3],
}

#[derive(Serialize)]
struct Cuda {
    device: u16,
    stream: Address,
    status: u32,
}

impl Deed {
    pub fn new(trace: &Trace, event: Event, size: Option<u64>) -> Self {
        match event {
            Event::Host(event) => Self { size, ..Self::of_host(event) },
            Event::Cuda(&CudaEvent { device, stream, status, action, .. }) => Self {
                size,
                cuda: Some(Cuda { device, stream: Address(stream), status }),
                ..Self::of_cuda(trace, action)
            },
        }
    }

    fn at(operation: &'static str, address: u64) -> Self {
        Self { operation, address: Some(Address(address)), ..Self::default() }
    }

    fn of_host(event: &HostEvent) -> Self {
        let (operation, has_second) = match event.site.operation {
            Operation::Allocate => ("allocate", false),
            Operation::Free => ("free", false),
            Operation::Reallocate => ("reallocate", true),
            Operation::Read => ("read", false),
            Operation::Write => ("write", false),
            Operation::Copy | Operation::Move => ("copy", true),
            Operation::Compare => ("compare", true),
        };
        Self { from: has_second.then_some(Address(event.second)), ..Self::at(operation, event.first) }
    }

    fn of_cuda(trace: &Trace, action: CudaAction) -> Self {
        match action {
            CudaAction::Allocate { address, region, .. } => {
                Self { region: Some(region.name()), ..Self::at("allocate", address) }
            }
            CudaAction::Free { address } => Self::at("free", address),
            CudaAction::Released { address } => Self::at("release", address),
            CudaAction::Map { address, .. } => Self::at("map", address),
            CudaAction::Unmap { address, .. } => Self::at("unmap", address),
            CudaAction::Register { address, .. } => Self::at("register", address),
            CudaAction::Unregister { address } => Self::at("unregister", address),
            CudaAction::Set { to, .. } => Self::at("write", to.address),
            CudaAction::Copy { to, from, .. } => {
                let route = Some(Route::new(from, to));
                let [address, from] = [to, from].map(|side| side.map(|side| Address(side.address)));
                Self { operation: "copy", address, from, route, ..Self::default() }
            }
            CudaAction::Launch { kernel, grid, block } => {
                let launch = Some(Launch { kernel: kernel_name(trace, kernel), grid, block });
                Self { operation: "launch", launch, ..Self::default() }
            }
            CudaAction::LaunchGraph => Self { operation: "launch-graph", ..Self::default() },
        }
    }
}

impl fmt::Display for Deed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.operation)?;
        if let Some(Launch { kernel, grid: [x, y, z], block: [width, height, depth] }) = &self.launch {
            write!(out, " {} <<<({x},{y},{z}), ({width},{height},{depth})>>>", printable(kernel))?;
        }
        self.size.iter().try_for_each(|size| write!(out, " {}", counted(*size, "byte")))?;
        self.region.iter().try_for_each(|region| write!(out, " of {region} memory"))?;
        let (first, second) = match self.operation {
            "copy" | "reallocate" => ("to", "from"),
            _ => ("at", "with"),
        };
        match self.address {
            Some(Address(0)) if self.operation.ends_with("allocate") => out.write_str(" (failed)")?,
            address => address.iter().try_for_each(|address| write!(out, " {first} {address}"))?,
        }
        self.from.iter().try_for_each(|from| write!(out, " {second} {from}"))?;
        self.route.iter().try_for_each(|route| write!(out, " ({} to {})", route.from, route.to))?;
        let refused = self.cuda.as_ref().filter(|cuda| cuda.status != 0);
        refused.iter().try_for_each(|cuda| write!(out, " (CUDA error {})", cuda.status))
    }
}
