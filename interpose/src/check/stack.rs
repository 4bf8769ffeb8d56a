//! A stack buffer ends, at the latest, at its frame's protector canary or saved registers.

#![forbid(unsafe_code)]

use crate::arch::{self, Registers, WORD};
use crate::loader::modules;
use crate::sys::memory::read_available;
use crate::unwind::cache::Stacks;
use crate::unwind::walk::{Step, Walk, follows_call};
use crate::unwind::walked::MOST_FRAMES;

/// The canary lies under the saved registers, apart from padding for alignment.
const CANARY_SEARCH_WORDS: usize = 10;
const RESTORED_STACK_SAMPLE: usize = 16 << 10;

/// The frame that holds an address.
#[derive(Clone, Copy)]
pub struct Owner {
    pub registers: Registers,
    /// How many of the program's frames are inside it.
    pub depth: usize,
    /// The program's innermost return address.
    pub site: usize,
    pub cfa: usize,
    /// No buffer of the frame reaches past this.
    pub limit: usize,
}

fn limit_of(walk: &mut Walk, step: &Step, cfa: usize, address: usize) -> usize {
    let saved = step.saved_from(cfa);
    let slots = (1..=CANARY_SEARCH_WORDS).map(|words| saved - WORD * words).take_while(|slot| *slot > address);
    let mut slots = slots.take(if step.code.has_protector { usize::MAX } else { 0 });
    slots.find(|slot| walk.read(*slot) == Some(arch::stack_protector_canary())).unwrap_or(saved)
}

/// `None` where the bound is uncertain.
pub fn owner_of(stacks: &mut Stacks, caller: Registers, address: usize) -> Option<Owner> {
    let mut walk = stacks.walk(caller);
    let (mut depth, mut site, mut was_interrupted) = (0, None, true);
    for _ in 0..MOST_FRAMES {
        let step = walk.next().filter(|step| (was_interrupted || step.code.follows_call) && step.is_certain())?;
        let cfa = step.caller?.sp;
        was_interrupted = step.code.is_signal_return();
        site = site.or((!step.code.is_ours).then_some(step.registers.pc));
        if (step.registers.sp..cfa).contains(&address) && !was_interrupted {
            let limit = limit_of(&mut walk, &step, cfa, address);
            // Wrong unwind data shows as a return address that is none.
            let is_certain = !step.code.is_ours && address < limit && walk.next()?.code.follows_call;
            return is_certain.then_some(Owner { registers: step.registers, depth, site: site?, cfa, limit });
        }
        depth += usize::from(!step.code.is_ours);
    }
    None
}

/// Whether a copy puts back a stack that was saved, as greenlets and continuations do: its source has return addresses in it.
pub fn is_restored_stack(to: usize, from: usize, length: usize) -> bool {
    let is_return_address = |word: &[u8; WORD]| {
        let pc = usize::from_ne_bytes(*word);
        modules::at(pc).is_some_and(|module| follows_call(module, pc))
    };
    let skipped = to.wrapping_neg() % WORD;
    let end = length.saturating_sub(RESTORED_STACK_SAMPLE) / WORD * WORD;
    [0, end].into_iter().any(|start| {
        let sample =
            read_available(from + start + skipped, (length - start).saturating_sub(skipped).min(RESTORED_STACK_SAMPLE));
        sample.as_chunks().0.iter().any(is_return_address)
    })
}
