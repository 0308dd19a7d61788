//! For rails that register memory: a buffer is registered once, and again when its pages change.
//!
//! They need Linux 5.18, leave to make a userfaultfd, and a high `ulimit -l`. Each has a process of
//! its own, since nothing is reused while another thread is unmapping.

use std::os::fd::AsFd;
use std::ptr::null_mut;

use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};
use staunch_core::memory::Sink;
use staunch_rails::Driven;

use crate::Fixture;
use crate::job::{Job, LARGE, connected, holds, pattern};
use crate::tcp::support::in_own_process;

macro_rules! tests {
    ($fixture:ty) => {
        crate::instantiate!($fixture, reuse:
            a_reused_buffer_is_registered_once,
            a_buffer_is_registered_again_however_it_loses_its_pages,
            shared_memory_is_registered_each_time,
            a_buffer_is_registered_again_after_a_fork,
            each_transfer_registers_where_the_kernel_refuses_to_watch,
            threads_that_unmap_and_map_never_leave_stale_pages,
        );
    };
}
pub(crate) use tests;

const RIGHTS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Fresh pages in place of `at`, or anywhere if that is null. They are never freed.
fn map(at: *mut u8, len: usize) -> Sink<'static> {
    let fixed = if at.is_null() { MapFlags::empty() } else { MapFlags::FIXED };
    // SAFETY: the test owns what is replaced, and no transfer is under way.
    unsafe {
        let start = mm::mmap_anonymous(at.cast(), len, RIGHTS, MapFlags::PRIVATE | fixed);
        Sink::from_raw(start.unwrap().cast(), len)
    }
}

/// Moves what `source` holds, and gives how many registrations its owner made.
#[track_caller]
fn transfer<R: Driven>(job: &mut Job<R>, source: Sink<'static>, sink: Sink<'static>) -> u64 {
    let before = registrations(&job[0].rail);
    let key = job.expose(0, 1, source.as_source());
    assert_eq!(job.read(1, 0, key, sink), Ok(true));
    job[0].rail.release(1, key);
    assert!(holds(sink, &source.as_source().to_vec()));
    registrations(&job[0].rail) - before
}

#[track_caller]
fn transfer_anew<R: Driven>(job: &mut Job<R>, [source, sink]: [Sink<'static>; 2]) -> u64 {
    source.fill_from(pattern(fastrand::u64(..), source.len())[..].into());
    transfer(job, source, sink)
}

fn registrations(rail: &impl Driven) -> u64 {
    let mut count = 0;
    rail.counters(&mut |name, value| count += u64::from(name.ends_with(".registrations")) * value);
    count
}

pub fn a_reused_buffer_is_registered_once<F: Fixture>() {
    in_own_process(&[], || {
        let mut job = connected::<F>(2);
        let both = [(); 2].map(|()| map(null_mut(), LARGE));
        // No page of the source has been written yet.
        assert_eq!(transfer(&mut job, both[0], both[1]), 1);
        let at_reader = registrations(&job[1].rail);
        assert_eq!(transfer_anew(&mut job, both), 0);
        assert_eq!(transfer_anew(&mut job, both.map(|it| it.part(5, LARGE / 2))), 1);
        assert_eq!(transfer_anew(&mut job, both), 0);
        assert_eq!(registrations(&job[1].rail), at_reader);
        job[0].rail.unpin();
        assert_eq!(transfer_anew(&mut job, both), 1);
    });
}

pub fn a_buffer_is_registered_again_however_it_loses_its_pages<F: Fixture>() {
    // SAFETY: the test owns the memory, and it is mapped again before it is next used.
    let losses: [unsafe fn(*mut u8, usize); 5] = unsafe {
        [
            |at, len| _ = map(at, len),
            |at, len| mm::madvise(at.cast(), len, Advice::LinuxDontNeed).unwrap(),
            |at, len| {
                mm::munmap(at.cast(), len).unwrap();
                map(at, len);
            },
            |at, len| {
                let elsewhere = map(null_mut(), len).as_ptr().cast();
                mm::mremap_fixed(at.cast(), len, len, MremapFlags::MAYMOVE, elsewhere).unwrap();
                map(at, len);
            },
            // More than are remembered, with the one that matters first.
            |at, len| {
                let other = at.add(LARGE / 2);
                mm::madvise(at.cast(), len, Advice::LinuxDontNeed).unwrap();
                (0..200)
                    .for_each(|_| mm::madvise(other.cast(), len, Advice::LinuxDontNeed).unwrap());
            },
        ]
    };
    in_own_process(&[], || {
        let mut job = connected::<F>(2);
        let both = [(); 2].map(|()| map(null_mut(), 2 * LARGE).part(0, LARGE));
        assert_eq!(transfer_anew(&mut job, both), 1);
        for (kind, lose) in losses.into_iter().enumerate() {
            for buffer in both {
                // SAFETY: as above.
                unsafe { lose(buffer.as_ptr().add(LARGE / 2), LARGE / 8) };
            }
            assert_eq!([(); 2].map(|()| transfer_anew(&mut job, both)), [1, 0], "loss {kind}");
        }
    });
}

pub fn shared_memory_is_registered_each_time<F: Fixture>() {
    in_own_process(&[], || {
        let mut job = connected::<F>(2);
        let file = memfd_create("buffer", MemfdFlags::CLOEXEC).unwrap();
        // SAFETY: it replaces nothing, and the file is long enough whenever it is used.
        let source = unsafe {
            let start = mm::mmap(null_mut(), LARGE, RIGHTS, MapFlags::SHARED, file.as_fd(), 0);
            Sink::from_raw(start.unwrap().cast(), LARGE)
        };
        let sink = map(null_mut(), LARGE);
        for _ in 0..3 {
            // The pages go, and the mapping stays.
            [0, LARGE as u64].iter().for_each(|&len| ftruncate(&file, len).unwrap());
            assert_eq!(transfer_anew(&mut job, [source, sink]), 1);
        }
    });
}

pub fn a_buffer_is_registered_again_after_a_fork<F: Fixture>() {
    in_own_process(&[], || {
        let mut job = connected::<F>(2);
        let both = [(); 2].map(|()| map(null_mut(), LARGE));
        transfer_anew(&mut job, both);
        let (reader, writer) = std::io::pipe().unwrap();
        // SAFETY: the child makes only system calls, and reads its copy of the buffer.
        let child = unsafe {
            let child = libc::fork();
            if child == 0 {
                drop(writer);
                _ = rustix::io::read(&reader, &mut [0]);
                both[0].as_ptr().read_volatile();
                libc::_exit(libc::munmap(both[0].as_ptr().cast(), LARGE));
            }
            child
        };
        assert_eq!([(); 2].map(|()| transfer_anew(&mut job, both)), [1, 0]);
        drop(writer);
        let mut status = -1;
        // SAFETY: it writes only the status.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
    });
}

/// As a container's filter does.
fn refuse_userfaultfd() {
    use libc::*;
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd as u32, 1),
        step(BPF_RET, SECCOMP_RET_ERRNO | EPERM as u32, 0),
        step(BPF_RET, SECCOMP_RET_ALLOW, 0),
    ];
    let filter = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    // SAFETY: the kernel copies the filter.
    assert_eq!(unsafe { prctl(PR_SET_SECCOMP, c_ulong::from(SECCOMP_MODE_FILTER), &filter) }, 0);
}

pub fn each_transfer_registers_where_the_kernel_refuses_to_watch<F: Fixture>() {
    in_own_process(&[], || {
        refuse_userfaultfd();
        let mut job = connected::<F>(2);
        let both = [(); 2].map(|()| map(null_mut(), LARGE));
        assert_eq!([(); 2].map(|()| transfer_anew(&mut job, both)), [1, 1]);
        assert_eq!(transfer_anew(&mut job, both.map(|it| map(it.as_ptr(), LARGE))), 1);
    });
}

pub fn threads_that_unmap_and_map_never_leave_stale_pages<F: Fixture>() {
    const LEN: usize = LARGE / 8;
    in_own_process(&[], || {
        let mut job = connected::<F>(2);
        let (used, freed) = std::sync::mpsc::channel::<Sink<'static>>();
        // The next buffer often gets the address of one whose unmapping has yet to return.
        let freer = std::thread::spawn(move || {
            // SAFETY: its transfer is over, and it is not used again.
            freed.iter().for_each(|it| unsafe { mm::munmap(it.as_ptr().cast(), LEN).unwrap() });
        });
        for _ in 0..30 {
            let both = [(); 2].map(|()| map(null_mut(), LEN));
            assert_eq!(transfer_anew(&mut job, both), 1);
            both.into_iter().for_each(|it| used.send(it).unwrap());
            std::thread::yield_now();
        }
        drop(used);
        freer.join().unwrap();
    });
}
