//! Which launches could have done some damage.

#![forbid(unsafe_code)]

use cutrace_format::finding::{Detail, Finding, Launch};

use super::history::{History, IssuedLaunch, Sweep};
use super::protocol::{Damage, TIMELINES};
use crate::cuda::host::frames;
use crate::cuda::memory::block::Block;

const MOST_KERNELS_NAMED: usize = 8;

/// The launches that may have run between the last sound look at `owner`'s zones and the damage.
///
/// Where some of them were given `victim`, those are the suspects: the others only ran beside them,
/// since every launch is preceded by a look at its own arguments.
pub fn suspects<'a>(history: &'a History, damage: &Damage, owner: &Block, victim: &Block) -> Vec<&'a IssuedLaunch> {
    let reach = if owner.host_visible() { Sweep::All } else { Sweep::Device };
    let (mut cleared, mut all_cleared) = ([0; TIMELINES], victim.generation);
    for service in history.services().filter(|service| service.ticket <= damage.done[service.timeline]) {
        if service.sweep >= reach || service.visited.contains(&owner.generation) {
            cleared[service.timeline] = service.ticket;
            all_cleared = all_cleared.max(service.horizon);
        }
    }
    let had_begun = |launch: &IssuedLaunch| {
        launch.after <= damage.done[launch.timeline] || (!damage.done_is_exact && launch.timeline != damage.timeline)
    };
    let mut suspects: Vec<_> = history
        .launches()
        .filter(|launch| launch.clock > all_cleared.max(cleared[launch.timeline]) && had_begun(launch))
        .collect();
    suspects.extend(history.guests.iter().map(|guest| &guest.launch).filter(|launch| launch.was_given(victim.key())));
    suspects.sort_by_key(|launch| launch.number);
    let was_given = |launch: &&IssuedLaunch| launch.arguments.is_none() || launch.was_given(victim.key());
    if suspects.iter().any(was_given) {
        suspects.retain(was_given);
    } else if victim.host_visible() && victim.pages.is_none() && suspects.len() == 1 {
        // The CPU is as likely as a kernel that was not given the block, unless a guard page stops the CPU.
        suspects.clear();
    }
    suspects
}

/// Names the launch if the suspects all come from one place, and otherwise their range.
pub fn accuse<'a>(finding: &mut Finding, suspects: &[&'a IssuedLaunch]) -> Option<&'a IssuedLaunch> {
    let first = *suspects.first()?;
    let origin = |launch: &IssuedLaunch| (launch.stack, launch.kernel.as_ref().map(|kernel| kernel.id));
    let culprit = suspects.iter().all(|launch| origin(launch) == origin(first)).then_some(first);
    let kernel = culprit.and_then(|launch| launch.kernel.as_ref());
    if culprit.is_some() {
        finding.stack = frames(first.stack);
    }
    if let Some(kernel) = kernel {
        let IssuedLaunch { grid, block, number, .. } = *first;
        finding.details.push(Detail::Launch(Launch { kernel: kernel.name.to_vec(), grid, block, number }));
    }
    if kernel.is_none() || suspects.len() > 1 {
        finding.details.extend(range(suspects));
    }
    culprit
}

/// The suspects' numbers, and the kernels of the latest.
pub fn range(suspects: &[&IssuedLaunch]) -> Option<Detail> {
    let mut kernels = Vec::new();
    for kernel in suspects.iter().rev().filter_map(|launch| launch.kernel.as_ref()) {
        if kernels.len() < MOST_KERNELS_NAMED && !kernels.iter().any(|known: &Vec<u8>| known[..] == kernel.name[..]) {
            kernels.insert(0, kernel.name.to_vec());
        }
    }
    Some(Detail::LaunchRange { first: suspects.first()?.number, last: suspects.last()?.number, kernels })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::zones::history::{Argument, IssuedService};
    use crate::cuda::zones::protocol::Zone;

    const BLOCK: u64 = 1;

    /// Each step is a service and then a launch on a timeline, which may be given the block.
    fn blamed(steps: &[(usize, bool)], sweep: Sweep, done: [u64; 3]) -> Vec<u64> {
        let block = Block { generation: BLOCK, ..Block::default() };
        let (mut history, mut given_last) = (History::default(), [false; 3]);
        for (number, (timeline, given)) in (1..).zip(steps.iter().copied()) {
            let ticket = number * 10;
            let visited = if given || given_last[timeline] { vec![BLOCK] } else { Vec::new() };
            let arguments = Vec::from_iter(given.then_some(Argument {
                index: 0,
                address: 0,
                block: block.key(),
                host_visible: false,
                is_live_segment: false,
            }));
            history.served(IssuedService { ticket, timeline, horizon: 0, sweep, visited });
            let launch = IssuedLaunch { number, clock: ticket + 1, timeline, after: ticket, ..IssuedLaunch::default() };
            history.launched(IssuedLaunch { arguments: Some(arguments), ..launch });
            given_last[timeline] = given;
        }
        let (zone, done) = (Zone::Tail, done.to_vec());
        let damage = Damage {
            generation: BLOCK,
            start: 0,
            zone,
            low: 0,
            high: 0,
            checksum: 0,
            timeline: 1,
            ticket: 0,
            done,
            done_is_exact: true,
        };
        suspects(&history, &damage, &block, &block).iter().map(|launch| launch.number).collect()
    }

    #[test]
    fn the_launch_between_two_looks_is_blamed() {
        assert_eq!(blamed(&[(1, true); 5], Sweep::None, [0, 30, 0]), [3]);
    }

    #[test]
    fn damage_seen_before_a_launch_is_not_its_doing() {
        let steps = [(1, true), (1, false), (1, false), (1, true)];
        assert_eq!(blamed(&steps, Sweep::None, [0, 30, 0]), [2, 3]);
        assert_eq!(blamed(&steps, Sweep::Device, [0, 30, 0]), [3]);
    }

    #[test]
    fn a_stream_that_only_saw_the_damage_is_not_blamed() {
        assert_eq!(blamed(&[(2, true), (1, false), (1, false)], Sweep::Device, [0, 20, 10]), [1]);
    }

    #[test]
    fn streams_that_share_a_block_are_both_suspect_only_while_both_run() {
        let steps = [(1, true), (2, true), (1, true), (2, true)];
        assert_eq!(blamed(&steps, Sweep::Device, [0, 10, 20]), [1, 2]);
        assert_eq!(blamed(&steps, Sweep::Device, [0, 10, 0]), [1]);
    }
}
