//! Finds the functions that a kernel calls, and refuses what a copy in another module could not do alike.

use std::collections::{BTreeMap, BTreeSet};

use super::output::count;

use crate::error::{Error, Result, within};
use crate::ptx::{Function, Instruction, ItemKind, Meaning, Operand, Unit};

const LARGEST_KERNEL: usize = 16 << 20;
/// The driver supplies these to every module, and their state belongs to the context.
const DRIVERS_FUNCTIONS: [&str; 4] = ["vprintf", "__assertfail", "malloc", "free"];

pub struct Reach<'a> {
    /// The kernel first.
    pub functions: Vec<Function<'a>>,
    pub externals: BTreeSet<String>,
}

impl<'a> Reach<'a> {
    pub fn of(unit: &'a Unit, kernel: &str) -> Result<Self> {
        let mut reach = Self { functions: Vec::new(), externals: BTreeSet::new() };
        let (mut waiting, mut seen, mut bytes) = (vec![kernel.to_owned()], BTreeSet::new(), 0_u64);
        while let Some(name) = waiting.pop() {
            bytes = bytes.saturating_add(unit.item(&name).map_or(0, |item| item.span.len() as u64));
            within("PTX", bytes, LARGEST_KERNEL)?;
            let function = Function::parse(unit, &name)?;
            for (_, symbol) in function.symbols.iter() {
                let (name, Meaning::Item(kind)) = (symbol.name.as_str(), symbol.meaning) else { continue };
                match kind {
                    ItemKind::Function if seen.insert(name.to_owned()) => waiting.push(name.to_owned()),
                    ItemKind::Function => {}
                    ItemKind::Prototype if DRIVERS_FUNCTIONS.contains(&name) => {
                        reach.externals.insert(name.to_owned());
                    }
                    ItemKind::Prototype if name.trim_start_matches('_').starts_with("cuda") => {
                        return Err(Error::DeviceRuntime);
                    }
                    ItemKind::Prototype => return Err(Error::ExternalFunction(name.to_owned())),
                    ItemKind::Kernel => return Err(Error::DeviceRuntime),
                    ItemKind::Texture => return Err(Error::Unsupported("a texture or surface reference")),
                    ItemKind::Variable => return Err(Error::Unsupported("a variable of an unknown form")),
                }
            }
            function.instructions().try_for_each(|(_, instruction)| admit(&function, instruction))?;
            reach.functions.push(function);
        }
        if reach.is_recursive() {
            // Each level would need more stack than it does in the original, whose stack may be just enough.
            return Err(Error::Unsupported("recursion"));
        }
        Ok(reach)
    }

    /// Takes away functions that nothing calls. What remains calls itself.
    fn is_recursive(&self) -> bool {
        let callees = |function: &Function| -> Vec<String> {
            let functions =
                function.symbols.iter().filter(|(_, each)| matches!(each.meaning, Meaning::Item(ItemKind::Function)));
            functions.map(|(_, symbol)| symbol.name.clone()).collect()
        };
        let mut graph: BTreeMap<_, _> =
            self.functions.iter().map(|function| (function.name, callees(function))).collect();
        let mut callers = BTreeMap::new();
        graph.values().flatten().for_each(|callee| count(callers.entry(callee.clone()).or_default(), 1));
        let mut free: Vec<_> = self.functions.iter().take(1).map(|kernel| kernel.name.to_owned()).collect();
        while let Some(name) = free.pop() {
            for callee in graph.remove(name.as_str()).unwrap_or_default() {
                let left = callers.entry(callee.clone()).or_default();
                *left = left.saturating_sub(1);
                if *left == 0 {
                    free.push(callee);
                }
            }
        }
        !graph.is_empty()
    }
}

fn admit(function: &Function, instruction: &Instruction) -> Result<()> {
    let is_function = |id| function.symbols.get(id).is_some_and(|symbol| matches!(symbol.meaning, Meaning::Item(_)));
    let functions = instruction.operands.iter().flat_map(Operand::symbols).filter(|id| is_function(*id)).count();
    let is_direct = instruction.callee().is_some_and(is_function);
    if functions != usize::from(is_direct) || is_direct != (instruction.name() == "call") {
        return Err(Error::FunctionPointer);
    }
    if instruction.name() == "alloca" {
        return Err(Error::Unsupported("alloca, whose stack may have no room for checks"));
    }
    if instruction.name() == "setmaxnreg" {
        return Err(Error::Unsupported("setmaxnreg, which leaves no registers for checks"));
    }
    if instruction.name() == "isspacep" && instruction.has("const") {
        return Err(Error::Unsupported("a test for constant memory"));
    }
    Ok(())
}
