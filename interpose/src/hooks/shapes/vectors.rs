//! Calls that take an array of `iovec`.

use cutrace_format::event::Operation;
use cutrace_format::finding::Access::{Read, Write};

use super::kernel;
use super::landing::Landing;
use crate::check::access::{self, Touch};
use crate::hooks::boundary::{Argument, Invocation, Lent, Message, Next, Pointer, Vector};
use crate::sys;

/// How the arguments lead to the vectors.
#[derive(Clone, Copy)]
pub enum Vectors<'a> {
    /// Their array, and its `int` count.
    Array(Argument<Pointer<'a>>, Argument<usize>),
    InMessage(Argument<Pointer<'a>>),
}

impl<'a> Vectors<'a> {
    /// Judges the reading of their array, and gives them unless the kernel will refuse them.
    fn load(self, call: &Invocation) -> Option<Vec<Vector<'a>>> {
        let (array, count) = match self {
            Self::Array(array, count) => (*array, (*count as i32).max(0) as usize),
            Self::InMessage(header) => {
                let message: Message = kernel::probe_near(*header).load(*header)?;
                (message.vectors, message.count)
            }
        };
        if count > libc::UIO_MAXIOV as usize {
            return None;
        }
        call.check(|checker| checker.judge_unlogged(array.address(), &Touch::new(Read, count * size_of::<Vector>())));
        let mut probe = kernel::probe_near(array);
        let vector = |index: usize| {
            let vector: Vector = probe.load(array.offset(index * size_of::<Vector>()))?;
            Some(vector).filter(|vector| vector.length <= isize::MAX as usize)
        };
        (0..count).map(vector).collect()
    }

    /// Calls the real function with these vectors in place of the program's.
    fn call_with(self, call: &Invocation, own: &[Vector], receives: bool) -> usize {
        match self {
            Self::Array(array, count) => call.real_call().with(array, Lent::of(own)).with_count(count, own.len()).run(),
            Self::InMessage(header) => {
                let given: Message = header.load();
                let mut message = given.with_vectors(own);
                let result = call.real_call().with(header, Lent::of_mut(&mut message)).run();
                if receives && result as isize >= 0 {
                    let Message { name_length, control_length, flags, .. } = message;
                    header.store(Message { name_length, control_length, flags, ..given });
                }
                result
            }
        }
    }
}

/// Clamped, it sends what comes before the first stray byte.
pub fn gather(call: &Invocation, given: Vectors) -> Next {
    let Some(mut vectors) = given.load(call) else { return Next::Forward };
    let first_cut = call.check(|checker| {
        checker.context.events.expect_delay();
        let mut first_cut = None;
        for (index, &Vector { start, length }) in vectors.iter().enumerate() {
            let touch = Touch { copied_from: Some(start.address()), can_clamp: true, ..Touch::new(Read, length) };
            let fitting = checker.fitting(start.address(), &touch);
            checker.log(Operation::Read, [start.address(), 0, length]);
            if fitting < length {
                first_cut.get_or_insert((index, fitting));
            }
        }
        first_cut
    });
    let Some((index, fitting)) = first_cut.flatten().filter(|_| access::clamps()) else { return Next::Forward };
    vectors[index].length = fitting;
    Next::Return(given.call_with(call, &vectors[..=index], false))
}

/// Clamped, it counts what came before the first stray byte.
pub fn scatter<'a>(call: &Invocation, given: Vectors<'a>) -> Next {
    let Some(vectors) = given.load(call) else { return Next::Forward };
    let prepared = call.check(|checker| {
        let prepare =
            |vector: &Vector<'a>| (Landing::prepare(checker, vector.start, vector.length, usize::MAX), vector.length);
        vectors.iter().map(prepare).collect::<Vec<_>>()
    });
    let Some(landings) = prepared else { return Next::Forward };
    let result = if landings.iter().any(|(landing, _)| landing.is_diverted()) {
        let targets = landings.iter().map(|(landing, length)| Vector { start: landing.target(), length: *length });
        given.call_with(call, &targets.collect::<Vec<_>>(), true)
    } else {
        call.real()
    };
    let (errno, received) = (sys::errno(), (result as isize).max(0) as usize);
    let (mut done, mut first_cut) = (0, None);
    for (landing, length) in &landings {
        let written = (*length).min(received - done);
        let judged = call.check(|checker| {
            checker.context.events.expect_delay();
            landing.judge(checker, Touch::new(Write, written))
        });
        let delivered = judged.unwrap_or(written);
        landing.deliver(written, delivered, None);
        if delivered < written {
            first_cut.get_or_insert(done + delivered);
        }
        done += written;
    }
    sys::set_errno(errno);
    Next::Return(first_cut.unwrap_or(result))
}

/// `vmsplice` goes whichever way its pipe's end does.
pub fn splice(call: &Invocation, pipe: i32, given: Vectors) -> Next {
    match sys::file::is_open_for_writing(pipe) {
        Ok(true) => gather(call, given),
        Ok(false) => scatter(call, given),
        Err(_) => Next::Forward,
    }
}
