//! Finding PTX, and the source lines of its accesses.

use cutrace_kernels::{Error, Extent, Module, Options, measure};

use crate::{fixture, module, places, twin_of};

fn measure_bytes(bytes: &[u8]) -> Result<Extent, Error> {
    measure(|offset, buffer| {
        let part = bytes.get(offset..).unwrap_or_default();
        let count = part.len().min(buffer.len());
        buffer[..count].copy_from_slice(&part[..count]);
        count
    })
}

#[test]
fn an_image_is_measured_whatever_follows_it() {
    for name in ["none.fatbin", "speed.fatbin", "size.fatbin", "sample.cubin", "matmul.cubin", "sample.ptx"] {
        let image = fixture(name);
        let memory = [&image[..], &[0], &[0xff; 5000]].concat();
        assert_eq!(measure_bytes(&memory), Ok(Extent::Bytes(image.len())), "{name}");
    }
}

#[test]
fn a_wrapper_leads_to_its_image() {
    let wrapper = |version: u64| [0x4662_43b1 | version << 32, 0x1000, 0x2000].map(u64::to_le_bytes).concat();
    assert_eq!(measure_bytes(&wrapper(1)), Ok(Extent::Wrapper { image: 0x1000, linked_from: None }));
    assert_eq!(measure_bytes(&wrapper(2)), Ok(Extent::Wrapper { image: 0x1000, linked_from: Some(0x2000) }));
}

#[test]
fn sizes_past_the_limits_are_refused() {
    let mut image = fixture("size.fatbin");
    let mut entry = 16;
    while entry < image.len() {
        image[entry + 56..][..8].copy_from_slice(&(1_u64 << 40).to_le_bytes());
        let field = |at: usize| u32::from_le_bytes(image[entry + at..][..4].try_into().unwrap()) as usize;
        entry += field(4) + field(8);
    }
    assert!(matches!(Module::find(&image, 75), Err(Error::TooLarge { .. })));
    image[8..16].copy_from_slice(&(1_u64 << 40).to_le_bytes());
    assert_eq!(measure_bytes(&image).unwrap_err().to_string(), "its module is larger than 2047 MiB");
    assert_eq!(measure_bytes(b".version without an end"), Err(Error::Malformed("PTX")));
}

#[test]
fn a_linkers_other_inputs_have_no_ptx_and_are_not_damaged() {
    for image in [&b"\xedCN\x7f\x01\x43"[..], b"!<arch>\n/"] {
        assert_eq!(Module::find(image, 90).err(), Some(Error::NoPtx));
    }
}

#[test]
fn the_ptx_is_that_of_the_code_which_runs() {
    for name in ["none.fatbin", "speed.fatbin", "size.fatbin"] {
        let image = fixture(name);
        let architecture = |device| {
            let twin = Module::find(&image, device)?.twin("clear", Options::default(), |_| None)?;
            Ok(twin.architecture())
        };
        assert_eq!(architecture(70), Err(Error::NoPtx));
        assert_eq!(architecture(75), Ok(75));
        assert_eq!(architecture(89), Ok(80), "the cubin for sm_86 was made from compute_80");
        assert_eq!(architecture(90), Err(Error::OtherArchitecture(90)));
        assert_eq!(architecture(120), Ok(80));
    }
}

#[test]
fn a_site_has_the_same_frames_in_ptx_and_in_a_cubin() {
    for name in ["sample.ptx", "sample.cubin"] {
        let twin = twin_of(&fixture(name), "inlined", Options::default()).unwrap();
        let load = ["+_Z5innerPKfi /src/sample.cu:13", "+_Z5outerPKfi /src/sample.cu:14", "inlined /src/sample.cu:18"];
        assert_eq!(places(&twin.frames(0)), load, "{name}");
        assert_eq!(places(&twin.frames(1)), ["_Z3putPfif /src/sample.cu:15", "inlined /src/sample.cu:19"], "{name}");
        assert_eq!(twin.sites().iter().map(|site| site.writes).collect::<Vec<_>>(), [false, true]);
        assert_eq!(twin.parameter_sizes(), [16, 8]);
    }
}

#[test]
fn a_triton_cubin_leads_back_to_python() {
    let twin = twin_of(&fixture("matmul.cubin"), "matmul", Options::default()).unwrap();
    let mut lines: Vec<_> = (0..twin.sites().len()).flat_map(|site| places(&twin.frames(site))).collect();
    lines.sort();
    lines.dedup();
    assert_eq!(lines, [16, 17, 19].map(|line| format!("matmul /src/matmul.py:{line}")));
}

#[test]
fn without_line_information_a_frame_names_the_function() {
    let twin = twin_of(&module("", "st.global.u32 [a], 1;"), "k", Options::default()).unwrap();
    assert_eq!(places(&twin.frames(0)), ["k :0"]);
    assert_eq!(twin.frames(1), []);
}

#[test]
fn line_ends_and_comments_change_nothing() {
    let plain = String::from_utf8(fixture("sample.ptx")).unwrap();
    let odd = plain.replace(";\n", " /* } \" */ ;\n\n").replace('\n', " \r\n");
    let [mut plain, mut odd] =
        [plain, odd].map(|text| twin_of(text.as_bytes(), "inlined", Options::default()).unwrap());
    assert_eq!((plain.take_text(), plain.frames(0)), (odd.take_text(), odd.frames(0)));
}
