//! The structures that describe copies and memsets.

use super::{Handle, Location};

#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Side2d {
    pub x: u64,
    pub y: u64,
    pub memory: u32,
    pub host: u64,
    pub device: u64,
    pub array: Handle,
    pub pitch: u64,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Copy2d {
    pub from: Side2d,
    pub to: Side2d,
    pub width: u64,
    pub height: u64,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Side3d {
    pub x: u64,
    pub y: u64,
    pub z: u64,
    pub level: u64,
    pub memory: u32,
    pub host: u64,
    pub device: u64,
    pub array: Handle,
    pub context: Handle,
    pub pitch: u64,
    pub height: u64,
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Copy3d {
    pub from: Side3d,
    pub to: Side3d,
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct BatchSide {
    pub kind: u32,
    pub address: u64,
    pub row_length: u64,
    pub layer_height: u64,
    pub location: Location,
}

/// `CUDA_MEMCPY3D_BATCH_OP`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct BatchCopy3d {
    pub from: BatchSide,
    pub to: BatchSide,
    pub extent: [u64; 3],
    pub order: u32,
    pub flags: u32,
}

/// `CUmemcpyAttributes`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct CopyAttributes {
    pub order: u32,
    pub hints: [Location; 2],
    pub flags: u32,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct FabricSide {
    pub kind: u32,
    pub address: u64,
    pub location: Location,
}

/// `CUDA_FABRIC_COPY_BATCH_OP`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct FabricCopy {
    pub from: FabricSide,
    pub to: FabricSide,
    pub size: u64,
    pub flags: u32,
}

/// `CUmemDecompressParams`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default)]
pub struct Decompression {
    pub size: u64,
    /// Only a hint.
    pub expected_size: u64,
    pub written_size: u64,
    pub from: u64,
    pub to: u64,
    pub rest: [u32; 6],
}

/// The start of a `CUgraphNodeParams`, whose kind says what its content is.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Node<Content> {
    pub kind: u32,
    pub reserved: [u32; 3],
    pub content: Content,
}

/// `CUDA_MEMCPY_NODE_PARAMS`.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct CopyNode {
    pub flags: [u32; 2],
    pub context: Handle,
    pub copy: Copy3d,
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct MemsetNode {
    pub to: u64,
    pub pitch: u64,
    pub value: u32,
    pub element: u32,
    pub count: u64,
    pub rows: u64,
}

/// The start of `CUDA_MEMCPY_BATCH_NODE_PARAMS`.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct CopyBatchNode {
    pub count: u64,
    pub to: *const u64,
    pub from: *const u64,
    pub sizes: *const u64,
}

/// The start of `CUDA_FABRIC_CPY_BATCH_NODE_PARAMS`.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct FabricBatchNode {
    pub count: u64,
    pub copies: *const FabricCopy,
}
