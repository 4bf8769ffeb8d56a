//! Follows a call's result from its return address to the function's end, along every path.
//!
//! A [`State`] knows which registers and locals hold the result, and how far each points into it. Where
//! paths meet their states are joined, and a pointer that differs between them has an unknown offset. So a
//! loop that moves a pointer is walked twice, and its store is then seen to go anywhere.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::Code;

/// Wrappers are short. What has not returned after this many instructions is taken to keep the result.
const MAX_STEPS: usize = 2000;
const RESULT: Holder = Holder::Register(Register::RAX);
const SAVED_BY_CALLEE: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

/// What a function does with a call's result.
#[derive(Default)]
pub(in crate::symbols) struct Flow {
    pub reads: bool,
    pub returns: bool,
    /// Into memory that is neither its own frame nor a global, before it returns.
    pub stores: bool,
    /// Whether it can return without another call.
    pub ends_at_once: bool,
    /// The instructions that write through it, with the bytes that they reach if those are fixed.
    pub writes: BTreeMap<u64, Option<Range<i64>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Register(Register),
    Local { base: Register, displacement: i64 },
}

/// How far a pointer is from the result.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Offset {
    Fixed(i64),
    Unknown,
}

impl Offset {
    fn plus(self, distance: i64) -> Self {
        match self {
            Self::Fixed(offset) => Self::Fixed(offset.wrapping_add(distance)),
            Self::Unknown => Self::Unknown,
        }
    }
}

#[derive(Clone, PartialEq, Eq, Default)]
struct State {
    holders: BTreeMap<Holder, Offset>,
    /// Whether the flags say if the result is null.
    is_tested: bool,
    has_stored: bool,
    has_called: bool,
}

impl State {
    /// Returns whether `other` brought anything new.
    fn join(&mut self, other: &Self) -> bool {
        let before = self.clone();
        for (holder, offset) in &other.holders {
            let known = self.holders.entry(*holder).or_insert(*offset);
            if known != offset {
                *known = Offset::Unknown;
            }
        }
        self.is_tested &= other.is_tested;
        self.has_stored |= other.has_stored;
        self.has_called &= other.has_called;
        *self != before
    }

    /// A function that gives its only copy to another, such as `memset` or a check, may count on getting it back.
    fn call(&mut self, is_result_read: bool) {
        let survives = |holder: &Holder| match holder {
            Holder::Register(register) => SAVED_BY_CALLEE.contains(register),
            Holder::Local { .. } => true,
        };
        let gives_only_copy = is_result_read && !self.holders.is_empty() && !self.holders.keys().any(survives);
        self.holders.remove(&RESULT);
        if gives_only_copy {
            self.holders = [(RESULT, Offset::Fixed(0))].into();
        }
        self.has_called = true;
    }
}

struct Walk<'a> {
    code: &'a Code<'a>,
    factory: InstructionInfoFactory,
    flow: Flow,
}

pub(in crate::symbols) fn follow_result(code: &Code, return_address: u64) -> Flow {
    // A frame that was restored for a tail call has no code after it.
    if !code.follows_call(return_address) {
        return Flow { returns: true, ..Flow::default() };
    }
    let mut walk = Walk { code, factory: InstructionInfoFactory::new(), flow: Flow::default() };
    let first = State { holders: [(RESULT, Offset::Fixed(0))].into(), ..State::default() };
    let mut states = HashMap::from([(return_address, first)]);
    let mut pending = vec![return_address];
    for _ in 0..MAX_STEPS {
        let Some(address) = pending.pop() else { break };
        let Some(instruction) = code.instruction(address) else { continue };
        let mut state = states[&address].clone();
        // Coming round to the same call again gives another result.
        for next in walk.step(&instruction, &mut state).into_iter().filter(|next| *next != return_address) {
            match states.entry(next) {
                Entry::Vacant(unvisited) => drop(unvisited.insert(state.clone())),
                Entry::Occupied(mut visited) => {
                    if !visited.get_mut().join(&state) {
                        continue;
                    }
                }
            }
            pending.push(next);
        }
    }
    walk.flow
}

fn is_written(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::ReadWrite | OpAccess::CondWrite | OpAccess::ReadCondWrite)
}

impl Walk<'_> {
    /// Applies one instruction, and returns the addresses that can follow it.
    fn step(&mut self, instruction: &Instruction, state: &mut State) -> Vec<u64> {
        let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
        match instruction.flow_control() {
            FlowControl::Next => {
                self.compute(instruction, state);
                vec![next]
            }
            FlowControl::Call | FlowControl::IndirectCall => {
                state.call(self.flow.reads);
                vec![next]
            }
            // What becomes of a null result says nothing about a block.
            FlowControl::ConditionalBranch => match instruction.mnemonic() {
                Mnemonic::Je if state.is_tested => vec![next],
                Mnemonic::Jne if state.is_tested => vec![target],
                _ => vec![target, next],
            },
            FlowControl::UnconditionalBranch if self.code.addresses.contains(&target) => vec![target],
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => {
                state.call(self.flow.reads);
                self.leave(state)
            }
            FlowControl::Return => self.leave(state),
            _ => Vec::new(),
        }
    }

    fn leave(&mut self, state: &State) -> Vec<u64> {
        self.flow.returns |= state.holders.contains_key(&RESULT);
        self.flow.stores |= state.has_stored;
        self.flow.ends_at_once |= !state.has_called;
        Vec::new()
    }

    /// The register or the local that an operand is, if it is wide enough for a pointer.
    fn holder(&self, instruction: &Instruction, operand: u32) -> Option<Holder> {
        match instruction.op_kind(operand) {
            OpKind::Register => {
                let register = instruction.op_register(operand);
                Some(Holder::Register(register.full_register())).filter(|_| register.size() >= self.code.word_bytes)
            }
            OpKind::Memory if instruction.memory_index() == Register::None => {
                let (base, displacement) = (instruction.memory_base().full_register(), displacement(instruction));
                // An optimiser uses rbp like any other register, but fields have no negative offsets.
                let is_local = base == Register::RSP || base == Register::RBP && displacement < 0;
                Some(Holder::Local { base, displacement }).filter(|_| is_local)
            }
            _ => None,
        }
    }

    fn compute(&mut self, instruction: &Instruction, state: &mut State) {
        let info = self.factory.info(instruction).clone();
        let is_read = |operand: &u32| !matches!(info.op_access(*operand), OpAccess::None | OpAccess::Write);
        let held = |operand| state.holders.get(&self.holder(instruction, operand)?).copied();
        let source = (0..instruction.op_count()).filter(is_read).find_map(held);
        let pointed_at = pointed_at(instruction, state);
        let constant = instruction.try_immediate(1).ok().filter(|_| instruction.op_count() == 2);
        let value = match (instruction.mnemonic(), constant) {
            (Mnemonic::Lea, _) => pointed_at,
            (Mnemonic::Mov, _) => source,
            (Mnemonic::Add, Some(distance)) => source.map(|offset| offset.plus(distance as i32 as i64)),
            _ => source.map(|_| Offset::Unknown),
        };
        self.flow.reads |= source.or(pointed_at).is_some();
        if instruction.rflags_modified() != 0 {
            let is_test =
                matches!((instruction.mnemonic(), constant), (Mnemonic::Test, None) | (Mnemonic::Cmp, Some(0)));
            state.is_tested = is_test && source.is_some();
        }

        for used in
            info.used_registers().iter().filter(|used| matches!(used.access(), OpAccess::Write | OpAccess::ReadWrite))
        {
            state.holders.remove(&Holder::Register(used.register().full_register()));
        }
        if instruction.op_count() == 0 || !is_written(info.op0_access()) {
            return;
        }
        let is_store = instruction.op0_kind() == OpKind::Memory;
        match (pointed_at.filter(|_| is_store), self.holder(instruction, 0), value) {
            (Some(start), ..) => {
                let bytes = match start {
                    Offset::Fixed(start) => Some(start..start.saturating_add(instruction.memory_size().size() as i64)),
                    Offset::Unknown => None,
                };
                self.flow.writes.insert(instruction.ip(), bytes);
            }
            (None, Some(holder), Some(offset)) => drop(state.holders.insert(holder, offset)),
            (None, Some(holder), None) => drop(state.holders.remove(&holder)),
            (None, None, Some(_)) => state.has_stored |= is_store && instruction.memory_base().is_gpr(),
            (None, None, None) => {}
        }
    }
}

/// Displacements have 32 bits, whatever the size of an address.
fn displacement(instruction: &Instruction) -> i64 {
    (instruction.memory_displacement32() as i32).into()
}

/// Where in the result an instruction's memory operand lies, if it does.
fn pointed_at(instruction: &Instruction, state: &State) -> Option<Offset> {
    let held = |register: Register| state.holders.get(&Holder::Register(register.full_register())).copied();
    match (instruction.memory_base(), instruction.memory_index()) {
        // Padding names a register that it never reads.
        _ if instruction.mnemonic() == Mnemonic::Nop => None,
        (base, Register::None) => Some(held(base)?.plus(displacement(instruction))),
        (base, index) => held(base).or(held(index)).map(|_| Offset::Unknown),
    }
}
