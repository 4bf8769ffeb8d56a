//! Asks the kernel whether anybody can write a file, which also covers processes that /proc does not show.

use std::fs::File;
use std::os::fd::AsRawFd;

/// ext4, XFS, Btrfs, tmpfs, F2FS and ZFS. Stacked and remote file systems do not know all of a file's writers.
const LOCAL_FILE_SYSTEMS: [u32; 6] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0xf2f5_2010, 0x2fc1_2fc1];
const F_SETSIG: i32 = 10;

/// True proves that nobody has the file open or mapped for writing. `file` must be open for reading only.
pub(crate) fn has_no_writer(file: &File) -> bool {
    let is_local = rustix::fs::fstatfs(file).is_ok_and(|disk| LOCAL_FILE_SYSTEMS.contains(&(disk.f_type as u32)));
    // SAFETY: the commands below take an integer, and touch no memory.
    let control = |command, argument: i32| unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } == 0;
    // Whoever opens the file during the lease signals us, and the usual SIGIO would be fatal.
    is_local
        && control(F_SETSIG, libc::SIGURG)
        && control(libc::F_SETLEASE, libc::F_RDLCK)
        && control(libc::F_SETLEASE, libc::F_UNLCK)
}
