//! Checks both sides of copies and memsets.

#![forbid(unsafe_code)]

mod refusal;
pub mod shape;
mod target;

use cutrace_format::event::CudaAction;
use cutrace_format::finding::{Access, Detail, Finding, Kind, Outcome, Region};
use cutrace_format::options::OnError;
use shape::{Operand, Shape, Transfer};
use target::Target;

use super::pending::copies::{LONG_COPY, MarkedCopy, Marking, RiskedSide};
use super::site::Site;
use super::types::{INVALID_VALUE, SUCCESS, Status};
use super::{state, sync};
use crate::cuda::host::{check_host, fingerprint, options, report};
use crate::sys::memory::read_available;

/// Uploads up to this size are searched for pointers under `--leaks`.
const LARGEST_POINTER_TABLE: u64 = 1 << 20;

/// A transfer whose sides have been looked up.
struct CheckedTransfer {
    transfer: Transfer,
    to: Option<Target>,
    from: Option<Target>,
}

impl CheckedTransfer {
    fn new(site: Site, transfer: Transfer) -> Self {
        let find = |operand: Option<Operand>, access| {
            operand.map(|operand| Target::find(site, operand, access, transfer.shape))
        };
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
            let room = match (&target.overrun_tensor, &target.fault) {
                (Some(tensor), _) => {
                    report(target.finding(site, Kind::Overflow, tensor.object(), outcome));
                    tensor.bounds().room(address)
                }
                (_, Some((kind, block))) => {
                    let details = vec![Detail::Fingerprint(fingerprint(block.allocated))];
                    report(Finding { details, ..target.finding(site, *kind, block.object(), outcome) });
                    block.bounds().room(address)
                }
                _ if target.region.is_some() => continue,
                _ => {
                    check_host(&site.name.call, target.access, address as usize, target.extent as usize, outcome) as u64
                }
            };
            shape = shape.cut(&target.operand, room);
        }
        shape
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
            refusal::explain(site, self);
        } else if options().leaks {
            self.note_uploaded_pointers();
        }
        self.log(site, status);
    }

    fn risked_sides(&self) -> impl Iterator<Item = RiskedSide> {
        let is_in_order = |target: &&Target| target.access == Access::Write || self.transfer.reads_in_order;
        let risked = self.targets().filter(|target| target.is_at_risk && target.fault.is_none()).filter(is_in_order);
        risked.map(|target| RiskedSide {
            access: target.access,
            address: target.operand.address,
            extent: target.extent,
        })
    }

    /// The marks of a transfer that the call does not wait for.
    fn marking(&self) -> Marking {
        match &self.to {
            _ if self.transfer.shape.bytes() < LONG_COPY => Marking::Before,
            Some(to) if to.region.is_none() && to.is_at_risk => Marking::Both,
            Some(to) if !to.is_hidden => Marking::Before,
            _ => Marking::After,
        }
    }

    /// The zones would make room for what the driver refuses without them.
    fn must_refuse(&self) -> bool {
        self.targets().any(|target| target.fault.is_some())
    }
}

/// Makes the driver's call with marks by it, which tell later whether a free has overtaken it.
fn marked(site: Site, sides: Vec<RiskedSide>, marking: Marking, real: impl FnOnce() -> Status) -> Status {
    let copy = MarkedCopy::begin(site, sides, marking);
    let status = real();
    if let Some(copy) = copy.filter(|_| status == SUCCESS) {
        copy.queued();
    }
    status
}

fn run(site: Site, checked: &CheckedTransfer, marking: Marking, real: impl FnOnce(Shape) -> Status) -> Status {
    let outcome = match checked.must_refuse() {
        _ if options().on_error == OnError::Clamp => Outcome::Clamped,
        true => Outcome::Refused,
        false => Outcome::Ran,
    };
    let (asked, fitting) = (checked.transfer.shape, checked.judge(site, outcome));
    let status = match outcome {
        Outcome::Clamped if fitting != asked && fitting.bytes() == 0 => SUCCESS,
        Outcome::Clamped if fitting != asked => real(fitting),
        Outcome::Refused => INVALID_VALUE,
        _ => marked(site, checked.risked_sides().collect(), marking, || real(asked)),
    };
    checked.finish(site, status, !checked.must_refuse());
    status
}

/// Runs an asynchronous copy or memset. `real` makes it with a shape that `--on-error clamp` may have cut.
pub fn queue(site: Site, transfer: Transfer, real: impl FnOnce(Shape) -> Status) -> Status {
    let checked = CheckedTransfer::new(site, transfer);
    run(site, &checked, checked.marking(), real)
}

/// Runs a memset that takes no stream, and that may or may not have ended when it returns.
pub fn set_now(site: Site, transfer: Transfer, real: impl FnOnce(Shape) -> Status) -> Status {
    run(site, &CheckedTransfer::new(site, transfer), Marking::Before, real)
}

/// Runs a copy that waits for the default stream, and so for the check of its last launch.
pub fn copy_now(site: Site, transfer: Transfer, real: impl FnOnce(Shape) -> Status) -> Status {
    sync::wait_for_stream(site.stream, || {
        let mut checked = CheckedTransfer::new(site, transfer);
        // Only a copy within the device is still queued when the call returns.
        if checked.targets().any(|target| target.region != Some(Region::Device)) {
            checked.from.iter_mut().chain(&mut checked.to).for_each(|target| target.is_at_risk = false);
        }
        run(site, &checked, Marking::Before, real)
    })
}

/// Runs several copies that stand or fall together.
pub fn batch(site: Site, transfers: Vec<Transfer>, real: impl FnOnce() -> Status) -> Status {
    all_or_none(site, transfers, |all| {
        marked(site, all.iter().flat_map(CheckedTransfer::risked_sides).collect(), Marking::Before, real)
    })
}

/// Runs a call that gives a graph's node its transfers, which is when the driver checks them too.
pub fn node(site: Site, transfers: Vec<Transfer>, real: impl FnOnce() -> Status) -> Status {
    all_or_none(site, transfers, |_| real())
}

fn all_or_none(site: Site, transfers: Vec<Transfer>, real: impl FnOnce(&[CheckedTransfer]) -> Status) -> Status {
    let all: Vec<_> = transfers.into_iter().map(|transfer| CheckedTransfer::new(site, transfer)).collect();
    let must_refuse = all.iter().any(CheckedTransfer::must_refuse);
    let outcome = if must_refuse || options().on_error == OnError::Clamp { Outcome::Refused } else { Outcome::Ran };
    let misfits = all.iter().filter(|each| each.judge(site, outcome) != each.transfer.shape).count();
    let is_refused = outcome == Outcome::Refused && misfits > 0;
    let status = if is_refused { INVALID_VALUE } else { real(&all) };
    all.iter().for_each(|each| each.finish(site, status, !is_refused));
    status
}
