//! What a test may need of its machine, and what happens where that is missing: a skip that says why.
//! With `CUTRACE_TEST_NO_SKIPS`, as in CI, it is a failure instead, unless no package could supply it.

use std::sync::LazyLock;

use libtest_mimic::{Completion, Trial};

use super::{Scratch, finish, places, works};

/// Why a test cannot run here.
#[derive(Clone, Debug)]
pub enum Lack {
    /// Something that `.ci/run` can install or arrange.
    Tool(String),
    /// A GPU, or a privilege that the kernel refuses.
    Machine(String),
}

pub type Need = Result<(), Lack>;

/// What may follow `if` in a `tests!` list.
pub trait Condition {
    fn into_need(self, wording: &str) -> Need;
}

impl Condition for bool {
    fn into_need(self, wording: &str) -> Need {
        if self { Ok(()) } else { Err(Lack::Tool(format!("needs {wording}"))) }
    }
}

impl Condition for Need {
    fn into_need(self, _: &str) -> Need {
        self
    }
}

/// A test that first asks for what it needs.
pub fn trial_if(
    name: String,
    need: impl FnOnce() -> Need + Send + 'static,
    test: impl FnOnce() + Send + 'static,
) -> Trial {
    Trial::ignorable_test(name, move || match need() {
        Ok(()) => {
            test();
            Ok(Completion::Completed)
        }
        Err(Lack::Tool(reason)) if std::env::var_os("CUTRACE_TEST_NO_SKIPS").is_some() => {
            Err(format!("may not be skipped, and {reason}").into())
        }
        Err(Lack::Tool(reason) | Lack::Machine(reason)) => Ok(Completion::ignored_with(reason)),
    })
}

/// This command exists and succeeds.
pub fn tool(command: &[&str]) -> Need {
    works(command).into_need(command[0])
}

/// The command carries the library for 32-bit programs.
pub fn library_32() -> Need {
    static IS_CARRIED: LazyLock<bool> =
        LazyLock::new(|| Scratch::new().cutrace(&["lib-path", "--bits", "32"]).status.success());
    IS_CARRIED.into_need("a build with the 32-bit library; see scripts/add-i386-target")
}

/// A GPU, and nvcc.
pub fn gpu() -> Need {
    static HAS_GPU: LazyLock<bool> = LazyLock::new(|| works(&["nvidia-smi", "-L"]));
    if !*HAS_GPU {
        return Err(Lack::Machine("needs a GPU".into()));
    }
    tool(&["nvcc", "--version"])
}

/// [`super::on_overlayfs`] works.
pub fn overlayfs() -> Need {
    static ANSWER: LazyLock<Need> = LazyLock::new(|| {
        tool(&["unshare", "--version"])?;
        let scratch = Scratch::new();
        is_allowed("an overlay", places::on_overlayfs(&scratch, scratch.command(&["true"])))
    });
    ANSWER.clone()
}

/// [`super::under_gvisor`] works.
pub fn gvisor() -> Need {
    static ANSWER: LazyLock<Need> = LazyLock::new(|| {
        tool(&["runsc", "--version"])?;
        let scratch = Scratch::new();
        is_allowed("a gVisor sandbox", places::under_gvisor(&scratch, scratch.command(&["true"])))
    });
    ANSWER.clone()
}

/// Only the kernel's refusal excuses a probe. Any other failure is a fault in the tests or their tools.
fn is_allowed(what: &str, mut probe: std::process::Command) -> Need {
    // The last is how the kernel says that no namespaces are allowed.
    const REFUSALS: [&str; 4] = ["not permitted", "permission denied", "unknown filesystem type", "no space left"];
    let done = finish(probe.env("LC_ALL", "C"));
    let message = done.stderr.trim();
    if done.status.success() {
        Ok(())
    } else if REFUSALS.iter().any(|refusal| message.to_lowercase().contains(refusal)) {
        Err(Lack::Machine(format!("the kernel refuses {what}: {message}")))
    } else {
        Err(Lack::Tool(format!("{what} did not start: {message}")))
    }
}
