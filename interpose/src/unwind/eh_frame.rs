//! Finds the unwind program for an address in `.eh_frame`.
//!
//! gimli would do, but its evaluation needs kilobytes of stack, and a hook may have none to spare.

#![forbid(unsafe_code)]

/// Bytes that know their own address.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

const PC_RELATIVE: u8 = 0x10;
/// The encoding of the index that every linker writes: four signed bytes from the index's start.
const INDEX_ENCODING: u8 = 0x3b;

impl<'a> Cursor<'a> {
    fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }

    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn leb(&mut self) -> Option<(u64, u32)> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((value, shift + 7));
            }
        }
        None
    }

    pub fn unsigned(&mut self) -> Option<u64> {
        self.leb().map(|(value, _)| value)
    }

    pub fn signed(&mut self) -> Option<i64> {
        let (value, bits) = self.leb()?;
        let unused = 64u32.saturating_sub(bits);
        Some((value << unused) as i64 >> unused)
    }

    /// A length and then that many bytes.
    pub fn block(&mut self) -> Option<Cursor<'a>> {
        let length = self.unsigned()?;
        self.take(length as usize).map(Cursor)
    }

    fn pointer(&mut self, encoding: u8) -> Option<usize> {
        let base = if encoding & 0x70 == PC_RELATIVE { self.address() } else { 0 };
        let value = match encoding & 0xf {
            0x0 => usize::from_le_bytes(self.array()?),
            0x4 | 0xc => u64::from_le_bytes(self.array()?) as usize,
            0x1 => self.unsigned()? as usize,
            0x2 => u16::from_le_bytes(self.array()?).into(),
            0x3 => u32::from_le_bytes(self.array()?) as usize,
            0x9 => self.signed()? as usize,
            0xa => i16::from_le_bytes(self.array()?) as usize,
            0xb => i32::from_le_bytes(self.array()?) as usize,
            _ => return None,
        };
        Some(base.wrapping_add(value))
    }

    /// The content of the entry that starts here.
    fn entry(mut self) -> Option<Self> {
        let length = u32::from_le_bytes(self.array()?);
        self.take(length as usize).map(Cursor)
    }
}

/// One function's unwind program.
pub struct Program<'a> {
    pub function_start: usize,
    pub code_factor: u64,
    pub data_factor: i64,
    pub is_signal_return: bool,
    pub initial: Cursor<'a>,
    pub instructions: Cursor<'a>,
}

/// Looks `address` up in the `.eh_frame_hdr` at `index`. `bytes_from` gives the memory from an address on.
pub fn find<'a>(index: usize, address: usize, bytes_from: impl Fn(usize) -> Option<&'a [u8]>) -> Option<Program<'a>> {
    let mut header = Cursor(bytes_from(index)?);
    let [1, frame_encoding, count_encoding, INDEX_ENCODING] = header.array()? else { return None };
    header.pointer(frame_encoding)?;
    let count = header.pointer(count_encoding)?;
    let pairs = header.0.as_chunks::<4>().0.as_chunks::<2>().0.get(..count)?;
    let absolute = |offset: [u8; 4]| index.wrapping_add(i32::from_le_bytes(offset) as usize);
    let [_, description] = pairs[pairs.partition_point(|[start, _]| absolute(*start) <= address).checked_sub(1)?];

    let mut description = Cursor(bytes_from(absolute(description))?).entry()?;
    let common = description.address().checked_sub(u32::from_le_bytes(description.array()?) as usize)?;
    let mut common = Cursor(bytes_from(common)?).entry()?;
    let [0, 0, 0, 0, 1 | 3] = common.array()? else { return None };
    let augmentation = common.take(common.0.iter().position(|letter| *letter == 0)? + 1)?;
    let (code_factor, data_factor) = (common.unsigned()?, common.signed()?);
    common.unsigned()?;
    let has_data = augmentation[0] == b'z';
    let mut data = if has_data { common.block()? } else { Cursor(&[]) };
    let mut encoding = 0;
    for letter in augmentation {
        match letter {
            b'R' => encoding = data.byte()?,
            b'L' => _ = data.byte()?,
            b'P' => _ = data.byte().and_then(|encoding| data.pointer(encoding))?,
            _ => {}
        }
    }

    let function_start = description.pointer(encoding)?;
    if address.wrapping_sub(function_start) >= description.pointer(encoding & 0xf)? {
        return None;
    }
    if has_data {
        description.block()?;
    }
    let is_signal_return = augmentation.contains(&b'S');
    Some(Program {
        function_start,
        code_factor,
        data_factor,
        is_signal_return,
        initial: common,
        instructions: description,
    })
}
