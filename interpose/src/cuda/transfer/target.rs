//! One side of a transfer, and what lies there.

use cutrace_format::event::Side;
use cutrace_format::finding::{Access, Finding, Kind, Object, Outcome, Region};

use super::shape::{Operand, Shape, Stated};
use crate::cuda::memory::block::Block;
use crate::cuda::memory::mappings;
use crate::cuda::pending::copies;
use crate::cuda::site::Site;
use crate::cuda::state::{self, State};
use crate::cuda::tensors::{self, table::Tensor};

pub struct Target {
    pub operand: Operand,
    pub access: Access,
    pub extent: u64,
    pub region: Option<Region>,
    pub device: Option<u16>,
    /// What is wrong with the access to a block of CUDA's.
    pub fault: Option<(Kind, Block)>,
    /// The tensor that it runs out of. The driver knows nothing of those.
    pub overrun_tensor: Option<Tensor>,
    /// The memory could be freed while the transfer is queued.
    pub is_at_risk: bool,
    /// The CPU surely cannot see it. A pool of the program's choice or a mapping may be on the host.
    pub is_hidden: bool,
}

impl Target {
    pub fn find(site: Site, operand: Operand, access: Access, shape: Shape) -> Self {
        let extent = shape.extent(&operand);
        let (region, device, fault, overrun_tensor) = (None, None, None, None);
        let mut target = Self {
            operand,
            access,
            extent,
            region,
            device,
            fault,
            overrun_tensor,
            is_at_risk: false,
            is_hidden: false,
        };
        state::change(|state| target.look_up(site, state));
        target
    }

    fn look_up(&mut self, site: Site, state: &mut State) {
        let address = self.operand.address;
        self.overrun_tensor = tensors::overrun_by_copy(state, address, self.extent);
        if let Some(block) = state.table.aimed_at(address, self.extent) {
            (self.region, self.device) = (Some(block.region()), Some(block.device));
            self.fault = block.bounds().judge(address, self.extent).map(|kind| (kind, block.clone()));
            self.is_at_risk = copies::is_at_risk(block);
            self.is_hidden = !block.host_visible() && block.context != 0;
            state.last_copied.insert(self.key(site), block.key());
        } else if mappings::contains(state, address) {
            self.region = Some(Region::Device);
        } else {
            self.is_at_risk = state.registered.contains(address, self.extent);
        }
    }

    /// This side of this stack's copies, in [`State::last_copied`].
    pub fn key(&self, site: Site) -> u64 {
        2 * u64::from(site.stack) + self.access as u64 + 1
    }

    pub fn finding(&self, site: Site, kind: Kind, object: Object, outcome: Outcome) -> Finding {
        let (access, address, size) = (Some(self.access), Some(self.operand.address), Some(self.extent));
        Finding { access, address, size, object: Some(object), ..site.finding(kind, outcome) }
    }

    pub fn side(&self) -> Side {
        let stated = (self.operand.stated == Stated::Device).then_some(Region::Device);
        Side { address: self.operand.address, extent: self.extent, region: self.region.or(stated) }
    }
}
