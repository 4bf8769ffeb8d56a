//! Writes the twins of a fat binary, cubin or PTX file into a folder, and prints what each one checks.
//!
//! `cargo run -p cutrace-kernels --example twin -- FILE FOLDER [REGISTERS]`

use cutrace_kernels::{Module, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [file, folder, rest @ ..] = arguments.as_slice() else {
        return Err("usage: twin FILE FOLDER [REGISTERS]".into());
    };
    let options = Options { clamp: false, registers: rest.first().map(|count| count.parse()).transpose()? };
    let module = Module::find(&std::fs::read(file)?, 90)?;
    std::fs::create_dir_all(folder)?;
    for (number, kernel) in module.kernels().enumerate() {
        // No module is loaded, so the variables are nowhere in particular.
        match module.twin(kernel, options, |_| Some(1 << 40..1 << 41)) {
            Ok(mut twin) => {
                std::fs::write(format!("{folder}/{number}.ptx"), twin.take_text())?;
                println!("{number} {kernel}: {:?}", twin.statistics());
            }
            Err(reason) => println!("{number} {kernel}: not checked because {reason}"),
        }
    }
    Ok(())
}
