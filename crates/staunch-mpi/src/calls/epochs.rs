//! The synchronisation of windows.

use staunch_core::Rank;
use staunch_core::window::{LockKind, Synchronisation};

use crate::abi::*;
use crate::args::Out;
use crate::error::{Error, Result, ensure};
use crate::window::{self, WINDOWS};
use crate::{group, process};

#[inline(never)]
fn synchronise(win: MPI_Win, step: Synchronisation) -> Result {
    let id = window::get(win)?.id;
    let holder = process::enter()?.synchronise(id, step)?;
    holder.map_or(Ok(()), |peer| {
        let message = format_args!("the lock is held, but world rank {peer} died while it had it");
        Err(Error::new(MPIX_ERR_LOCK_ORPHANED, message))
    })
}

/// There is nothing to do for `MPI_PROC_NULL`.
#[inline(never)]
fn synchronise_with(
    win: MPI_Win,
    rank: c_int,
    step: impl FnOnce(Rank) -> Synchronisation,
) -> Result {
    window::get(win)?.rank(rank, "rank")?.map_or(Ok(()), |rank| synchronise(win, step(rank)))
}

fn check_assertions(win: MPI_Win, assert: c_int, allowed: c_int) -> Result {
    window::get(win)?;
    let others = assert & !allowed;
    ensure!(
        others == 0,
        MPI_ERR_ASSERT,
        "assert has bits that this call does not take: {others:#x}"
    );
    Ok(())
}

fn ranks_in(win: MPI_Win, group: MPI_Group) -> Result<Vec<Rank>> {
    let members = &window::get(win)?.comm.shape()?.local;
    let rank = |peer| {
        let message = format_args!("group has world rank {peer}, which the window does not");
        members.rank_of(peer).ok_or_else(|| Error::new(MPI_ERR_GROUP, message))
    };
    group::get(group)?.peers().map(rank).collect()
}

pub fn win_fence(assert: c_int, win: MPI_Win) -> Result {
    let allowed = MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
    check_assertions(win, assert, allowed)?;
    synchronise(win, Synchronisation::Fence { is_last: assert & MPI_MODE_NOSUCCEED != 0 })
}

pub fn win_post(group: MPI_Group, assert: c_int, win: MPI_Win) -> Result {
    check_assertions(win, assert, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT)?;
    synchronise(win, Synchronisation::Post(ranks_in(win, group)?))
}

pub fn win_start(group: MPI_Group, assert: c_int, win: MPI_Win) -> Result {
    check_assertions(win, assert, MPI_MODE_NOCHECK)?;
    synchronise(win, Synchronisation::Start(ranks_in(win, group)?))
}

pub fn win_complete(win: MPI_Win) -> Result {
    synchronise(win, Synchronisation::Complete)
}

pub fn win_wait(win: MPI_Win) -> Result {
    synchronise(win, Synchronisation::Wait)
}

pub unsafe fn win_test(win: MPI_Win, flag: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    let (id, flag) = (window::get(win)?.id, unsafe { Out::new(flag, "flag") }?);
    let result = process::enter()?.test_window(id);
    // An error leaves no epoch to test again.
    flag.set((!matches!(result, Ok(false))).into());
    Ok(result.map(drop)?)
}

pub fn win_lock(lock_type: c_int, rank: c_int, assert: c_int, win: MPI_Win) -> Result {
    check_assertions(win, assert, MPI_MODE_NOCHECK)?;
    let kind = match lock_type {
        MPI_LOCK_SHARED => LockKind::Shared,
        MPI_LOCK_EXCLUSIVE => LockKind::Exclusive,
        _ => {
            let message = format_args!("lock_type is {lock_type}, not an MPI_LOCK_ constant");
            return Err(Error::new(MPI_ERR_LOCKTYPE, message));
        }
    };
    synchronise_with(win, rank, |target| Synchronisation::Lock {
        target,
        kind,
        is_unchecked: assert != 0,
    })
}

pub fn win_lock_all(assert: c_int, win: MPI_Win) -> Result {
    check_assertions(win, assert, MPI_MODE_NOCHECK)?;
    synchronise(win, Synchronisation::LockAll { is_unchecked: assert != 0 })
}

pub fn win_unlock(rank: c_int, win: MPI_Win) -> Result {
    synchronise_with(win, rank, Synchronisation::Unlock)
}

pub fn win_unlock_all(win: MPI_Win) -> Result {
    synchronise(win, Synchronisation::UnlockAll)
}

#[inline(always)]
pub fn win_flush(rank: c_int, win: MPI_Win) -> Result {
    if WINDOWS.find(win).is_some_and(|window| window.portal.flush(rank as Rank)) {
        return Ok(());
    }
    synchronise_with(win, rank, |rank| Synchronisation::Flush(Some(rank)))
}

#[inline(always)]
pub fn win_flush_local(rank: c_int, win: MPI_Win) -> Result {
    if WINDOWS.find(win).is_some_and(|window| window.portal.flush_local(rank as Rank)) {
        return Ok(());
    }
    synchronise_with(win, rank, |rank| Synchronisation::FlushLocal(Some(rank)))
}

pub fn win_flush_all(win: MPI_Win) -> Result {
    synchronise(win, Synchronisation::Flush(None))
}

pub fn win_flush_local_all(win: MPI_Win) -> Result {
    synchronise(win, Synchronisation::FlushLocal(None))
}

pub fn win_sync(win: MPI_Win) -> Result {
    window::get(win)?;
    process::enter()?.sync_window();
    Ok(())
}
