//! Every kind of copy and memset in one form.

use crate::cuda::types::*;

/// Where the call says that memory is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stated {
    Host,
    Device,
    Either,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Operand {
    pub stated: Stated,
    pub address: u64,
    pub pitch: u64,
    pub layer_pitch: u64,
}

/// Bytes in a row, rows in a layer, and layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub width: u64,
    pub rows: u64,
    pub layers: u64,
}

/// A side is `None` if it is a CUDA array, as is a memset's source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Transfer {
    pub to: Option<Operand>,
    pub from: Option<Operand>,
    pub shape: Shape,
    pub is_memset: bool,
    /// The source is read in stream order, and not perhaps before the call returns.
    pub reads_in_order: bool,
}

pub fn at(stated: Stated, address: u64) -> Option<Operand> {
    Some(Operand { stated, address, pitch: 0, layer_pitch: 0 })
}

impl Shape {
    pub fn bytes(self) -> u64 {
        self.width.saturating_mul(self.rows).saturating_mul(self.layers)
    }

    /// From the operand's first byte to its last.
    pub fn extent(self, operand: &Operand) -> u64 {
        if self.bytes() == 0 {
            return 0;
        }
        let layers = (self.layers - 1).saturating_mul(operand.layer_pitch);
        layers.saturating_add((self.rows - 1).saturating_mul(operand.pitch)).saturating_add(self.width)
    }

    /// The most layers, or else rows, or else bytes that fit in `room`.
    pub fn cut(self, operand: &Operand, room: u64) -> Self {
        let count =
            |one: Self, step: u64| room.checked_sub(one.extent(operand)).map_or(0, |rest| rest / step.max(1) + 1);
        if self.extent(operand) <= room {
            self
        } else if self.layers > 1 {
            Self { layers: count(Self { layers: 1, ..self }, operand.layer_pitch), ..self }
        } else if self.rows > 1 {
            Self { rows: count(Self { rows: 1, ..self }, operand.pitch), ..self }
        } else {
            Self { width: room, ..self }
        }
    }
}

impl Transfer {
    pub fn linear(to: Option<Operand>, from: Option<Operand>, width: u64) -> Self {
        Self { to, from, shape: Shape { width, rows: 1, layers: 1 }, is_memset: false, reads_in_order: true }
    }

    pub fn memset(address: u64, pitch: u64, element: u64, count: u64, rows: u64) -> Self {
        let to = Some(Operand { stated: Stated::Either, address, pitch, layer_pitch: 0 });
        Self {
            to,
            from: None,
            shape: Shape { width: count.saturating_mul(element), rows, layers: 1 },
            is_memset: true,
            reads_in_order: true,
        }
    }

    /// With an array on one side the units are that array's elements, so only a lower bound is known.
    pub fn of_batch(copy: BatchCopy3d) -> Self {
        let side = |side: BatchSide| Side3d {
            memory: if side.kind == OPERAND_POINTER { 0 } else { MEMORY_ARRAY },
            device: side.address,
            pitch: side.row_length,
            height: side.layer_height,
            ..Side3d::default()
        };
        let [width, height, depth] = copy.extent;
        let transfer = Copy3d { from: side(copy.from), to: side(copy.to), width, height, depth }.transfer();
        Self { reads_in_order: copy.order == SOURCE_IN_STREAM_ORDER, ..transfer }
    }

    pub fn of_fabric(copy: FabricCopy) -> Self {
        let side = |side: FabricSide| at(Stated::Either, side.address).filter(|_| side.kind == OPERAND_POINTER);
        Self::linear(side(copy.to), side(copy.from), copy.size)
    }

    /// How much is written is known only afterwards.
    pub fn of_decompression(job: Decompression) -> Self {
        Self::linear(None, at(Stated::Either, job.from), job.size)
    }

    pub fn of_memset_node(node: MemsetNode) -> Self {
        Self::memset(node.to, node.pitch, node.element.into(), node.count, node.rows)
    }
}

/// A structure that describes a copy.
pub trait Description {
    fn transfer(&self) -> Transfer;
    fn with_shape(&self, shape: Shape) -> Self;
}

impl Description for Copy2d {
    fn transfer(&self) -> Transfer {
        let deepen = |Side2d { x, y, memory, host, device, pitch, .. }| Side3d {
            x,
            y,
            memory,
            host,
            device,
            pitch,
            ..Side3d::default()
        };
        Copy3d { from: deepen(self.from), to: deepen(self.to), width: self.width, height: self.height, depth: 1 }
            .transfer()
    }

    fn with_shape(&self, shape: Shape) -> Self {
        Self { width: shape.width, height: shape.rows, ..*self }
    }
}

impl Description for Copy3d {
    fn transfer(&self) -> Transfer {
        let operand = |side: &Side3d| {
            let (stated, start) = match side.memory {
                MEMORY_HOST => (Stated::Host, side.host),
                MEMORY_DEVICE => (Stated::Device, side.device),
                MEMORY_ARRAY => return None,
                _ => (Stated::Either, side.device),
            };
            let pitch = if side.pitch == 0 { self.width } else { side.pitch };
            let layer_pitch = pitch.saturating_mul(if side.height == 0 { self.height } else { side.height });
            let offset = side.z.wrapping_mul(layer_pitch).wrapping_add(side.y.wrapping_mul(pitch)).wrapping_add(side.x);
            Some(Operand { stated, address: start.wrapping_add(offset), pitch, layer_pitch })
        };
        let shape = Shape { width: self.width, rows: self.height, layers: self.depth };
        Transfer { to: operand(&self.to), from: operand(&self.from), shape, is_memset: false, reads_in_order: true }
    }

    fn with_shape(&self, shape: Shape) -> Self {
        Self { width: shape.width, height: shape.rows, depth: shape.layers, ..*self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IMAGE: Operand = Operand { stated: Stated::Host, address: 0, pitch: 128, layer_pitch: 1280 };

    #[test]
    fn the_last_row_has_no_padding() {
        assert_eq!(Shape { width: 100, rows: 10, layers: 1 }.extent(&IMAGE), 9 * 128 + 100);
        assert_eq!(Shape { width: 100, rows: 10, layers: 3 }.extent(&IMAGE), 2 * 1280 + 9 * 128 + 100);
        assert_eq!(Shape { width: 100, rows: 0, layers: 3 }.extent(&IMAGE), 0);
    }

    #[test]
    fn a_cut_shape_is_the_largest_that_fits() {
        let shape = |rows, layers| Shape { width: 100, rows, layers };
        assert_eq!(shape(10, 1).cut(&IMAGE, 228), shape(2, 1));
        assert_eq!(shape(10, 1).cut(&IMAGE, 227), shape(1, 1));
        assert_eq!(shape(10, 3).cut(&IMAGE, 1251), shape(10, 0));
        assert_eq!(shape(1, 1).cut(&IMAGE, 7).width, 7);
    }
}
