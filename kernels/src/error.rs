//! Why there is no twin, in words that complete "this kernel was not checked because ...".

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("its module has no PTX")]
    NoPtx,
    /// `__CUDA_ARCH__` can change what a kernel does, and what the host expects of it.
    #[error("its module has no PTX for sm_{0}, the code that runs")]
    OtherArchitecture(u32),
    #[error("its module's PTX does not define it")]
    NoSuchKernel,
    #[error("its {0} is damaged or of an unknown format")]
    Malformed(&'static str),
    #[error("its {what} is larger than {} MiB", limit >> 20)]
    TooLarge { what: &'static str, limit: usize },
    #[error("it uses function pointers")]
    FunctionPointer,
    #[error("it launches kernels or calls the device runtime")]
    DeviceRuntime,
    #[error("it calls {0}, which is defined in another file")]
    ExternalFunction(String),
    #[error("the driver does not tell where its variable {0} is")]
    HiddenVariable(String),
    #[error("it uses {0}")]
    Unsupported(&'static str),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) fn within(what: &'static str, size: u64, limit: usize) -> Result<usize> {
    usize::try_from(size).ok().filter(|size| *size <= limit).ok_or(Error::TooLarge { what, limit })
}
