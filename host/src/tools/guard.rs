//! A small process between the worker and a tool, which ends the tool's whole tree.
//!
//! The guard is a subreaper, so even a process that leaves its session or loses its parent stays its descendant.
//! It acts when the tool exits, or when its leash closes: a pipe whose other end only the worker holds.
//!
//! It is a fork of a process with threads that never calls `exec`, so it may only make system calls:
//! no allocation, no lock, no panic.

use std::io::{self, PipeWriter};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use libc::{c_int, pid_t};
use tokio::process::{Child, Command};

/// The child is the guard, which exits as the tool did. Dropping the writer ends them all.
pub fn spawn(mut command: Command) -> io::Result<(Child, PipeWriter)> {
    let (collar, leash) = io::pipe()?;
    let collar_fd = collar.as_raw_fd();
    // SAFETY: `split` makes only async-signal-safe calls.
    unsafe { command.pre_exec(move || split(collar_fd)) };
    Ok((command.spawn()?, leash))
}

/// Returns only in the process that goes on to become the tool.
unsafe fn split(collar: c_int) -> io::Result<()> {
    // SAFETY: system calls, on memory of this stack.
    unsafe {
        // A session of its own keeps a terminal's Ctrl-C from cutting a call short.
        if libc::setsid() < 0 || libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) < 0 {
            return Err(io::Error::last_os_error());
        }
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&raw mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        match libc::fork() {
            ..0 => Err(io::Error::last_os_error()),
            0 => {
                libc::setpgid(0, 0);
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::sigprocmask(libc::SIG_SETMASK, &raw const before, null_mut());
                Ok(())
            }
            tool => guard(tool, collar),
        }
    }
}

unsafe fn guard(tool: pid_t, collar: c_int) -> ! {
    // SAFETY: system calls, on memory of this stack.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"tool-guard".as_ptr());
        // Anything else that it held would outlive the worker: above all the lock that shows the worker alive.
        libc::dup2(collar, 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) < 0 {
            for fd in 1..1 << 20 {
                libc::close(fd);
            }
        }
        let ended = libc::syscall(libc::SYS_pidfd_open, tool, 0) as c_int;
        let mut watched = [0, ended].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        while ended >= 0 && libc::poll(watched.as_mut_ptr(), 2, -1) < 0 {}

        libc::kill(-tool, libc::SIGKILL);
        libc::kill(tool, libc::SIGKILL);
        let mut status = 0;
        libc::waitpid(tool, &raw mut status, 0);
        // Each death hands its children to this process.
        while kill_children() && libc::wait(null_mut()) > 0 {}
        if libc::WIFEXITED(status) {
            libc::_exit(libc::WEXITSTATUS(status));
        }
        loop {
            libc::raise(libc::SIGKILL);
        }
    }
}

/// Says whether any child could be signalled. Until it is reaped, a child's id cannot pass to another process.
unsafe fn kill_children() -> bool {
    let mut list = [0_u8; 4096];
    // SAFETY: system calls, on memory of this stack.
    unsafe {
        let file = libc::open(c"/proc/thread-self/children".as_ptr(), libc::O_RDONLY);
        let length = libc::read(file, list.as_mut_ptr().cast(), list.len());
        libc::close(file);
        let whole_ids =
            list.get(..length.max(0) as usize).unwrap_or_default().split_inclusive(|byte| *byte == b' ');
        let children =
            whole_ids.filter_map(|id| str::from_utf8(id.strip_suffix(b" ")?).ok()?.parse::<pid_t>().ok());
        children.filter(|child| libc::kill(*child, libc::SIGKILL) == 0).count() > 0
    }
}
