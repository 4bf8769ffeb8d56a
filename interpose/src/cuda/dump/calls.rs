//! The driver's settings for core dumps, reached as in [`driver`](crate::cuda::driver).

use std::mem::transmute;

use crate::cuda::driver::call;
use crate::cuda::symbol::Symbol;
use crate::cuda::types::{NOT_SUPPORTED, Status, check};

/// `CUcoredumpSettings`.
#[derive(Debug, Clone, Copy)]
pub enum DumpSetting {
    OnException = 1,
    File = 5,
    Flags = 7,
}

impl DumpSetting {
    fn most_bytes(self) -> usize {
        match self {
            Self::OnException => 1,
            Self::File => 1024,
            Self::Flags => 4,
        }
    }
}

pub fn dump_setting(setting: DumpSetting) -> Result<Vec<u8>, Status> {
    let (mut value, mut size) = (vec![0; setting.most_bytes()], setting.most_bytes());
    call!(cuCoredumpGetAttributeGlobal(setting as u32 => u32, value.as_mut_ptr() => *mut u8, &mut size => &mut usize))?;
    if let (DumpSetting::File, Some(end)) = (setting, value.iter().position(|byte| *byte == 0)) {
        value.truncate(end + 1);
    }
    Ok(value)
}

pub fn set_dump_setting(setting: DumpSetting, mut value: Vec<u8>) -> Result<(), Status> {
    let mut size = value.len();
    // The driver reads no more than this, whatever it makes of the size.
    value.resize(size.max(setting.most_bytes()), 0);
    call!(cuCoredumpSetAttributeGlobal(setting as u32 => u32, value.as_mut_ptr() => *mut u8, &mut size => &mut usize))
}
