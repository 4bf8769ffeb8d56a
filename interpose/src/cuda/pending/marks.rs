//! Marks: words of host memory that a stream stores into when it comes to a place in its work.
//!
//! Mark `n` has word `n % MARKS`, and stores `2n` there. A witness's mark stores `2n + 1` if another mark was
//! still unreached. A word is given out again only once it has been stored, so it never goes back.

use crate::cuda::driver;
use crate::cuda::types::{Handle, Status};
use crate::cuda::zones::checker::DeviceChecker;
use crate::cuda::zones::protocol::{MARKS, Question};

/// How many words in a row may turn out to be awaited before a mark is done without.
const ATTEMPTS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark(u64);

impl Mark {
    fn index(self) -> usize {
        self.0 as usize % MARKS
    }

    pub fn is_reached(self, checker: &DeviceChecker) -> bool {
        checker.mark_word(self.index()) >= 2 * self.0
    }

    /// For a witness's mark: whether the stream came here before the other stream came to the watched mark.
    pub fn came_first(self, checker: &DeviceChecker) -> bool {
        checker.mark_word(self.index()) == 2 * self.0 + 1
    }

    pub fn queue(self, checker: &DeviceChecker, stream: Handle) -> Result<(), Status> {
        driver::write_word(stream, checker.mark_address(self.index()), 2 * self.0, 0)
    }

    pub fn queue_as_witness(self, watched: Self, checker: &DeviceChecker, stream: Handle) -> Result<(), Status> {
        let question = Question {
            watched: checker.mark_address(watched.index()),
            awaited: 2 * watched.0,
            own: checker.mark_address(self.index()),
            answer: 2 * self.0,
        };
        checker.ask_witness(question, stream)
    }
}

#[derive(Default)]
pub struct Marks {
    count: u64,
    /// The mark that last had each word.
    holders: Vec<Mark>,
}

impl Marks {
    pub fn next(&mut self, checker: &DeviceChecker) -> Option<Mark> {
        if self.holders.is_empty() {
            self.holders = vec![Mark(0); MARKS];
        }
        for _ in 0..ATTEMPTS {
            self.count += 1;
            let mark = Mark(self.count);
            let holder = &mut self.holders[mark.index()];
            if holder.0 == 0 || holder.is_reached(checker) {
                *holder = mark;
                return Some(mark);
            }
        }
        None
    }
}
