//! Runs one thread of a twin's integer code, so that the checks and the judge are tested without a GPU.
//!
//! All variables and parameters have fixed addresses, which will do without recursion. Shared and local
//! addresses are small, and become generic in a window each.

use std::collections::HashMap;

const SHARED_WINDOW: u64 = 1 << 40;
const LOCAL_WINDOW: u64 = 2 << 40;
pub const THREAD: [u32; 3] = [3, 4, 5];
pub const BLOCK: [u32; 3] = [6, 7, 8];
pub const DYNAMIC_BYTES: u64 = 40;

#[derive(Default)]
pub struct Machine {
    memory: HashMap<u64, u8>,
    lines: Vec<String>,
    /// For each function, its first line and its parameters.
    functions: HashMap<String, (usize, Vec<String>)>,
    /// Registers' values, variables' addresses and labels' lines, by function and name.
    names: HashMap<(String, String), u64>,
    function: String,
    used: u64,
    shared_used: u64,
    pub calls: u64,
    pub steps: u64,
}

fn bits_of(kind: &str) -> Option<u32> {
    if kind == "pred" { Some(1) } else { kind.strip_prefix(['b', 'u', 's'])?.parse().ok() }
}

fn extend(value: u64, kind: &str) -> i128 {
    let unused = 64 - bits_of(kind).unwrap();
    if kind.starts_with('s') { ((value << unused) as i64 >> unused).into() } else { (value << unused >> unused).into() }
}

impl Machine {
    pub fn load(text: &str) -> Self {
        let mut machine = Self { used: 1 << 20, shared_used: 1024, ..Self::default() };
        let code: Vec<_> = text.lines().map(|line| line.split("//").next().unwrap().trim()).collect();
        let text = code.join("\n").replace(",\n", ", ").replace("(\n", "(").replace("\n)", ")");
        for line in text.lines().map(|line| line.trim_end_matches(';')) {
            machine.declare(line);
            machine.lines.push(line.to_owned());
        }
        machine
    }

    fn declare(&mut self, line: &str) {
        if let Some(label) = line.strip_suffix(':') {
            self.set(label, self.lines.len() as u64);
        } else if line.starts_with(".func") || line.starts_with(".visible") {
            let (head, list) = line.split_once('(').unwrap();
            self.function = head.split(' ').next_back().unwrap().to_owned();
            let declarations = list.split(')').next().unwrap().split(',').filter(|each| !each.trim().is_empty());
            let parameters = declarations.map(|each| self.place(each.trim())).collect();
            self.functions.insert(self.function.clone(), (self.lines.len() + 1, parameters));
        } else if [".global", ".shared", ".extern .shared", ".local", ".param"]
            .iter()
            .any(|space| line.starts_with(space))
        {
            let (declaration, values) = line.split_once(" = ").unwrap_or((line, ""));
            let name = self.place(declaration);
            for (index, value) in values.split(['{', ',', ' ', '}']).flat_map(str::parse).enumerate() {
                self.write(self.value(&name) + 4 * index as u64, 4, value);
            }
        }
    }

    /// Gives a variable its address, and returns its name.
    fn place(&mut self, declaration: &str) -> String {
        let (head, length) = declaration.split_once('[').unwrap_or((declaration, ""));
        let name = head.split_whitespace().next_back().unwrap();
        let (counter, bytes) = match declaration.contains(".shared") {
            true => (&mut self.shared_used, length.trim_end_matches(']').parse().unwrap_or(DYNAMIC_BYTES)),
            false => (&mut self.used, 1 << 12),
        };
        let address = std::mem::replace(counter, *counter + bytes);
        self.set(name, address);
        name.to_owned()
    }

    pub fn read(&self, address: u64, bytes: u64) -> u64 {
        (0..bytes).map(|at| u64::from(*self.memory.get(&(address + at)).unwrap_or(&0)) << (8 * at)).sum()
    }

    pub fn write(&mut self, address: u64, bytes: u64, value: u64) {
        self.memory.extend((0..bytes).map(|at| (address + at, (value >> (8 * at)) as u8)));
    }

    fn set(&mut self, name: &str, value: u64) {
        self.names.insert((self.function.clone(), name.to_owned()), value);
    }

    fn value(&self, operand: &str) -> u64 {
        let axis = |triple: [u32; 3]| triple["xyz".find(&operand[operand.len() - 1..]).unwrap()].into();
        let named = |function: &str| self.names.get(&(function.to_owned(), operand.to_owned())).copied();
        match operand {
            "%dynamic_smem_size" => DYNAMIC_BYTES,
            "%laneid" => 9,
            "%clock" => self.steps * 100_000,
            _ if operand.starts_with("%tid") => axis(THREAD),
            _ if operand.starts_with("%ctaid") => axis(BLOCK),
            _ if operand.starts_with("0x") => u64::from_str_radix(&operand[2..], 16).unwrap(),
            _ if operand.contains('+') => operand.split('+').fold(0, |sum, term| sum.wrapping_add(self.value(term))),
            _ => named(&self.function).or(named("")).unwrap_or_else(|| operand.parse::<i64>().expect(operand) as u64),
        }
    }

    /// Each argument is a list of words.
    pub fn launch(&mut self, arguments: &[&[u64]]) {
        self.function = "k".into();
        let (mut next, parameters) = self.functions["k"].clone();
        for (name, words) in parameters.iter().zip(arguments) {
            words.iter().zip(0..).for_each(|(word, at)| self.write(self.value(name) + 8 * at, 8, *word));
        }
        let mut callers = Vec::new();
        loop {
            let line = self.lines[next].clone();
            let mut words: Vec<_> =
                line.split([' ', ',', '{', '}', '[', ']', '(', ')']).filter(|word| !word.is_empty()).collect();
            next += 1;
            if words.is_empty() || line.starts_with('.') || line.ends_with(':') {
                continue;
            }
            self.steps += 1;
            if let Some(guard) = words[0].strip_prefix('@') {
                words.remove(0);
                if (self.value(guard.trim_start_matches('!')) == 0) != guard.starts_with('!') {
                    continue;
                }
            }
            match words[0] {
                "bra" => next = self.value(words[1]) as usize,
                "call" => {
                    callers.push((self.function.clone(), next));
                    next = self.call(words[1], &words[2..]);
                }
                "ret" if callers.is_empty() => return,
                "ret" => (self.function, next) = callers.pop().unwrap(),
                opcode => self.execute(&opcode.split('.').collect::<Vec<_>>(), &words[1..]),
            }
        }
    }

    fn call(&mut self, function: &str, arguments: &[&str]) -> usize {
        let is_variable = |name: &str| name.starts_with("param");
        let value = |name: &&str| if is_variable(name) { self.read(self.value(name), 8) } else { self.value(name) };
        let values: Vec<_> = arguments.iter().map(value).collect();
        let (first, parameters) = self.functions[function].clone();
        (self.function, self.calls) = (function.to_owned(), self.calls + 1);
        for (name, value) in parameters.iter().zip(values) {
            if name.starts_with('%') { self.set(name, value) } else { self.write(self.value(name), 8, value) }
        }
        first
    }

    fn execute(&mut self, opcode: &[&str], operands: &[&str]) {
        let has = |modifier| opcode.contains(&modifier);
        let window = if has("shared") { SHARED_WINDOW } else { LOCAL_WINDOW * u64::from(has("local")) };
        let kind = opcode[opcode.len() - 1];
        let bytes = u64::from(bits_of(kind).unwrap_or(0) / 8);
        let address =
            |operand| if window == 0 { self.value(operand) } else { window + self.value(operand) % (1 << 32) };
        match (opcode[0], operands) {
            ("membar" | "cp" | "ldmatrix" | "wmma", _) => {}
            ("ld", [results @ .., from]) => {
                let from = address(from);
                results.iter().zip(0..).for_each(|(name, at)| self.set(name, self.read(from + at * bytes, bytes)));
            }
            ("st", [to, values @ ..]) => {
                let to = address(to);
                values.iter().zip(0..).for_each(|(value, at)| self.write(to + at * bytes, bytes, self.value(value)));
            }
            ("atom", [result, place, value, ..]) => {
                let (place, value) = (address(place), self.value(value));
                let old = self.read(place, bytes);
                self.write(place, bytes, if has("add") { old + value } else { value });
                self.set(result, old);
            }
            ("mov", [low, high, "%cutrace_tags"]) => {
                let both = self.value("%cutrace_tags");
                self.set(low, both % (1 << 32));
                self.set(high, both >> 32);
            }
            ("mov", [both, low, high]) => self.set(both, self.value(low) | self.value(high) << 32),
            ("isspacep", [result, pointer]) => {
                let found =
                    Some(self.value(pointer) >> 32 << 32).filter(|each| [SHARED_WINDOW, LOCAL_WINDOW].contains(each));
                self.set(result, u64::from(found.unwrap_or(0) == window));
            }
            ("cvta", [result, pointer]) if has("to") => self.set(result, self.value(pointer) - window),
            ("cvta", [result, pointer]) => self.set(result, self.value(pointer) + window),
            (_, [result, sources @ ..]) => {
                let result_kind =
                    if has("wide") { "b64" } else { opcode.iter().find(|each| bits_of(each).is_some()).unwrap() };
                let value = compute(opcode, &sources.iter().map(|source| self.value(source)).collect::<Vec<_>>());
                self.set(result, value as u64 & u64::MAX >> (64 - bits_of(result_kind).unwrap()));
            }
            _ => panic!("{opcode:?}"),
        }
    }
}

fn compute(opcode: &[&str], sources: &[u64]) -> i128 {
    let source = |index: usize| sources.get(index).map_or(0, |value| extend(*value, opcode[opcode.len() - 1]));
    let (a, b, c) = (source(0), source(1), sources.get(2).map_or(0, |value| i128::from(*value)));
    match opcode {
        ["cvt", "sat", "s32", _] => a.clamp(i32::MIN.into(), i32::MAX.into()),
        ["mov" | "cvt", ..] => a,
        ["add", ..] => a + b,
        ["sub", ..] => a - b,
        ["mul" | "mad", ..] => a.wrapping_mul(b).wrapping_add(c),
        ["and", ..] => a & b,
        ["or", ..] => a | b,
        ["xor", ..] => a ^ b,
        ["not", ..] => !a,
        ["shl", ..] => a << b,
        ["shr", ..] => a >> b,
        ["min", ..] => a.min(b),
        ["max", ..] => a.max(b),
        ["abs", ..] => a.abs(),
        ["bfind", ..] => 127 - i128::from(a.leading_zeros()),
        ["selp", ..] => [b, a][c as usize],
        ["setp", comparison, combination, ..] => {
            let holds = [("eq", a == b), ("ne", a != b), ("lt", a < b), ("le", a <= b), ("gt", a > b), ("ge", a >= b)];
            let holds = i128::from(holds.iter().find(|(name, _)| name == comparison).unwrap().1);
            if *combination == "and" { holds & c } else { holds | c }
        }
        _ => panic!("{opcode:?}"),
    }
}
