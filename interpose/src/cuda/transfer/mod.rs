//! Checks both sides of copies and memsets.

pub mod shape;

use cutrace_format::event::{CudaAction, Side};
use cutrace_format::finding::{Access, Detail, Finding, Kind, Object, Outcome, Region};
use cutrace_format::fit::Bounds;
use cutrace_format::options::OnError;
use shape::{Operand, Shape, Stated, Transfer};

use super::memory::block::Block;
use super::memory::mappings;
use super::site::Site;
use super::types::{INVALID_VALUE, MEMORY_DEVICE, POINTER_MEMORY_TYPE, SUCCESS, Status};
use super::{driver, state, sync};
use crate::cuda::host::{check_host, fingerprint, options, report};
use crate::sys::memory::read_available;

/// Uploads up to this size are searched for pointers under `--leaks`.
const LARGEST_POINTER_TABLE: u64 = 1 << 20;

/// One side of a transfer, and what lies there.
struct Target {
    operand: Operand,
    access: Access,
    extent: u64,
    region: Option<Region>,
    device: Option<u16>,
    /// What is wrong with the access to a block of CUDA's.
    fault: Option<(Kind, Block)>,
}

impl Target {
    fn find(operand: Operand, access: Access, shape: Shape) -> Self {
        let (address, extent) = (operand.address, shape.extent(&operand));
        let known = state::with(|state| {
            let Some(block) = state.table.aimed_at(address, extent) else {
                return mappings::contains(state, address).then_some((Region::Device, None, None));
            };
            let fault = block.bounds().judge(address, extent).map(|kind| (kind, block.clone()));
            Some((block.region(), Some(block.device), fault))
        });
        let (region, device, fault) =
            known.map_or((None, None, None), |(region, device, fault)| (Some(region), device, fault));
        Self { operand, access, extent, region, device, fault }
    }

    fn finding(&self, site: Site, kind: Kind, object: Object, outcome: Outcome) -> Finding {
        let (access, address, size) = (Some(self.access), Some(self.operand.address), Some(self.extent));
        Finding { access, address, size, object: Some(object), ..site.finding(kind, outcome) }
    }

    fn side(&self) -> Side {
        let stated = (self.operand.stated == Stated::Device).then_some(Region::Device);
        Side { address: self.operand.address, extent: self.extent, region: self.region.or(stated) }
    }

    /// Where the memory really is, by the driver's account.
    fn actual(&self) -> Stated {
        let is_known = || driver::address_range(self.operand.address).is_ok();
        match self.region {
            Some(Region::Device) => Stated::Device,
            Some(_) => Stated::Either,
            None if is_known() => Stated::Either,
            None => Stated::Host,
        }
    }

    /// The bounds that a refused access broke, where there is no block to tell beforehand.
    fn broken_bounds(&self) -> Option<(Kind, Object)> {
        let address = self.operand.address;
        let of_driver = || {
            let (start, size) = driver::address_range(address).ok()?;
            let is_device = driver::pointer_attribute(POINTER_MEMORY_TYPE, address) == Ok(MEMORY_DEVICE.into());
            Some(Object {
                region: if is_device { Region::Device } else { Region::Pinned },
                start,
                size,
                ..Object::default()
            })
        };
        let live = state::with(|state| mappings::buffer_at(state, address)).or_else(of_driver);
        let freed = live.is_none();
        let gone = || {
            state::with(|state| {
                state.table.released_at(address).filter(|block| !block.host_visible()).map(Block::object)
            })
        };
        let object = live.or_else(gone)?;
        Some((Bounds { start: object.start, size: object.size, freed }.judge(address, self.extent)?, object))
    }
}

/// A transfer whose sides have been looked up.
struct Checked {
    transfer: Transfer,
    to: Option<Target>,
    from: Option<Target>,
}

impl Checked {
    fn new(transfer: Transfer) -> Self {
        let find =
            |operand: Option<Operand>, access| operand.map(|operand| Target::find(operand, access, transfer.shape));
        Self { transfer, to: find(transfer.to, Access::Write), from: find(transfer.from, Access::Read) }
    }

    fn targets(&self) -> impl Iterator<Item = &Target> {
        self.from.iter().chain(&self.to).filter(|target| target.extent != 0)
    }

    /// Reports each side that does not fit, and returns the shape that would.
    fn judge(&self, site: Site, outcome: Outcome) -> Shape {
        let mut shape = self.transfer.shape;
        for target in self.targets() {
            let address = target.operand.address;
            let room = match &target.fault {
                Some((kind, block)) => {
                    let details = vec![Detail::Fingerprint(fingerprint(block.allocated))];
                    report(Finding { details, ..target.finding(site, *kind, block.object(), outcome) });
                    block.bounds().room(address)
                }
                None if target.region.is_some() => continue,
                None => {
                    check_host(&site.name.call, target.access, address as usize, target.extent as usize, outcome) as u64
                }
            };
            shape = shape.cut(&target.operand, room);
        }
        shape
    }

    /// Says why the driver refused, if that was for a memory error. An error alone may be a probe.
    fn explain_refusal(&self, site: Site) {
        let unknown = self.targets().filter(|target| target.device.is_none());
        let broken: Vec<_> = unknown.filter_map(|target| Some((target, target.broken_bounds()?))).collect();
        if broken.is_empty() {
            self.wrong_direction(site).into_iter().for_each(report);
        }
        for (target, (kind, object)) in broken {
            report(target.finding(site, kind, object, Outcome::Refused));
        }
    }

    fn wrong_direction(&self, site: Site) -> Option<Finding> {
        let (from, to) = (self.from.as_ref()?, self.to.as_ref()?);
        // A null or wild pointer is no host memory either, and no direction would have helped.
        let is_host = |target: &Target| target.actual() == Stated::Host;
        let is_readable = |target: &Target| !read_available(target.operand.address as usize, 1).is_empty();
        let misplaced = [from, to]
            .into_iter()
            .any(|target| target.operand.stated == Stated::Device && is_host(target) && is_readable(target));
        let word = |is_host: bool| if is_host { "host" } else { "device" };
        let words = |is_host: &dyn Fn(&Target) -> bool| format!("{} to {}", word(is_host(from)), word(is_host(to)));
        let stated = words(&|target| target.operand.stated == Stated::Host);
        let actual = words(&|target| is_host(target) || target.region == Some(Region::Pinned));
        let block = state::with(|state| {
            [to, from].into_iter().find_map(|target| state.table.holding(target.operand.address).cloned())
        });
        misplaced.then(|| Finding {
            size: Some(self.transfer.shape.bytes()),
            object: block.as_ref().map(Block::object),
            details: vec![Detail::Direction { stated, actual }],
            ..site.finding(Kind::WrongDirection, Outcome::Refused)
        })
    }

    /// The leak search cannot see the device, so a block whose address was sent there is not lost.
    fn note_uploaded_pointers(&self) -> Option<()> {
        let from = self.from.as_ref().filter(|from| {
            from.extent <= LARGEST_POINTER_TABLE && matches!(from.region, None | Some(Region::Pinned))
        })?;
        let bytes = read_available(from.operand.address as usize, from.extent as usize);
        state::with(|state| {
            for word in bytes.as_chunks().0 {
                state.table.holding_mut(u64::from_ne_bytes(*word)).into_iter().for_each(|block| block.uploaded = true);
            }
            Some(())
        })
    }

    fn log(&self, site: Site, status: Status) {
        let (to, from) = (self.to.as_ref().map(Target::side), self.from.as_ref().map(Target::side));
        let bytes = self.transfer.shape.bytes();
        let action = match to.filter(|_| self.transfer.is_memset) {
            Some(to) => CudaAction::Set { to, bytes },
            None => CudaAction::Copy { to, from, bytes },
        };
        site.log(self.targets().find_map(|target| target.device).unwrap_or(0), status, action);
    }

    fn finish(&self, site: Site, status: Status, was_sound: bool) {
        if status == INVALID_VALUE && was_sound {
            self.explain_refusal(site);
        } else if options().leaks {
            self.note_uploaded_pointers();
        }
        self.log(site, status);
    }

    /// The zones would make room for what the driver refuses without them.
    fn must_refuse(&self) -> bool {
        self.targets().any(|target| target.fault.is_some())
    }
}

/// Runs an asynchronous copy or memset. `real` makes it with a shape that `--on-error clamp` may have cut.
pub fn queue(site: Site, transfer: Transfer, real: impl FnOnce(Shape) -> Status) -> Status {
    let checked = Checked::new(transfer);
    let outcome = match checked.must_refuse() {
        _ if options().on_error == OnError::Clamp => Outcome::Clamped,
        true => Outcome::Refused,
        false => Outcome::Ran,
    };
    let fitting = checked.judge(site, outcome);
    let status = match outcome {
        Outcome::Clamped if fitting != transfer.shape && fitting.bytes() == 0 => SUCCESS,
        Outcome::Clamped => real(fitting),
        Outcome::Refused => INVALID_VALUE,
        _ => real(transfer.shape),
    };
    checked.finish(site, status, !checked.must_refuse());
    status
}

/// Runs a copy that waits for the default stream, and so for the check of its last launch.
pub fn copy_now(site: Site, transfer: Transfer, real: impl FnOnce(Shape) -> Status) -> Status {
    sync::wait_for_stream(site.stream, || queue(site, transfer, real))
}

/// Runs several copies that stand or fall together.
pub fn batch(site: Site, transfers: impl Iterator<Item = Transfer>, real: impl FnOnce() -> Status) -> Status {
    let all: Vec<_> = transfers.map(Checked::new).collect();
    let must_refuse = all.iter().any(Checked::must_refuse);
    let outcome = if must_refuse || options().on_error == OnError::Clamp { Outcome::Refused } else { Outcome::Ran };
    let misfits = all.iter().filter(|each| each.judge(site, outcome) != each.transfer.shape).count();
    let is_refused = outcome == Outcome::Refused && misfits > 0;
    let status = if is_refused { INVALID_VALUE } else { real() };
    all.iter().for_each(|each| each.finish(site, status, !is_refused));
    status
}
