//! Hearing of the network's faults, and getting past them. None involves another process.

use staunch_core::{Notify, PeerState};
use staunch_runtime::Level;

use super::repair::{informed, peer};
use crate::abi::*;
use crate::args::give;
use crate::error::{Error, Result, ensure};
use crate::{comm, process};

/// The header's bits are for ever, and the engine's are the same.
const _: () = {
    assert!(Notify::PARTITION_EARLY.bits() == MPIX_NOTICE_PARTITION_EARLY as u32);
    assert!(Notify::PARTITION_ON_USE.bits() == MPIX_NOTICE_PARTITION_ON_USE as u32);
    assert!(Notify::PARTITION_REPAIR_ALL.bits() == MPIX_NOTICE_PARTITION_REPAIR_ALL as u32);
    assert!(
        Notify::PARTITION_REPAIR_DESIGNATED.bits()
            == MPIX_NOTICE_PARTITION_REPAIR_DESIGNATED as u32
    );
    assert!(Notify::LINK_EARLY.bits() == MPIX_NOTICE_LINK_EARLY as u32);
    assert!(Notify::LINK_ON_USE.bits() == MPIX_NOTICE_LINK_ON_USE as u32);
    assert!(Notify::LINK_COLLECTIVE.bits() == MPIX_NOTICE_LINK_COLLECTIVE as u32);
    assert!(Notify::LINK_REPAIR_ENDS.bits() == MPIX_NOTICE_LINK_REPAIR_ENDS as u32);
    assert!(Notify::LINK_REPAIR_DESIGNATED.bits() == MPIX_NOTICE_LINK_REPAIR_DESIGNATED as u32);
    assert!(Notify::DEGRADED_EARLY.bits() == MPIX_NOTICE_DEGRADED_EARLY as u32);
    assert!(Notify::DEGRADED_ON_USE.bits() == MPIX_NOTICE_DEGRADED_ON_USE as u32);
    assert!(Notify::DEGRADED_COLLECTIVE.bits() == MPIX_NOTICE_DEGRADED_COLLECTIVE as u32);
    assert!(Notify::DEGRADED_DESIGNATED.bits() == MPIX_NOTICE_DEGRADED_DESIGNATED as u32);
    assert!(Notify::DEGRADED_REPAIR_EARLY.bits() == MPIX_NOTICE_DEGRADED_REPAIR_EARLY as u32);
    assert!(Notify::DEGRADED_REPAIR_ON_USE.bits() == MPIX_NOTICE_DEGRADED_REPAIR_ON_USE as u32);
    assert!(
        Notify::DEGRADED_REPAIR_DESIGNATED.bits() == MPIX_NOTICE_DEGRADED_REPAIR_DESIGNATED as u32
    );
};

pub fn comm_set_notices(comm: MPI_Comm, notices: uint64_t) -> Result {
    let id = comm::get(comm)?.shape()?.id;
    let notify = notices.try_into().ok().and_then(Notify::from_bits).ok_or_else(|| {
        Error::new(MPI_ERR_ARG, format_args!("notices is {notices:#x}, not MPIX_NOTICE_ flags"))
    })?;
    let needed = Level::needed_for(notify);
    ensure!(
        process::running()?.runtime.level() >= needed,
        MPI_ERR_UNSUPPORTED_OPERATION,
        "{}",
        match needed {
            Level::Return => "this notice needs MPIX_FT_RETURN, from MPIX_Init_ft or STAUNCH_FT=on",
            _ =>
                "these notices are events, which need MPIX_FT_INTERACTIVE, from MPIX_Init_ft or STAUNCH_FT=interactive",
        }
    );
    let mut turn = process::enter()?;
    let (_, is_designated) = turn.notify(id);
    turn.set_notify(id, notify, is_designated);
    Ok(())
}

pub unsafe fn comm_get_notices(comm: MPI_Comm, notices: *mut uint64_t) -> Result {
    let id = comm::get(comm)?.shape()?.id;
    let (notify, _) = process::enter()?.notify(id);
    // SAFETY: the program's pointer.
    unsafe { give(notices, "notices", notify.bits().into()) }
}

pub fn comm_set_designated(comm: MPI_Comm, flag: c_int) -> Result {
    let id = comm::get(comm)?.shape()?.id;
    let mut turn = process::enter()?;
    let (notify, _) = turn.notify(id);
    turn.set_notify(id, notify, flag != 0);
    Ok(())
}

pub unsafe fn comm_is_designated(comm: MPI_Comm, flag: *mut c_int) -> Result {
    let id = comm::get(comm)?.shape()?.id;
    let (_, is_designated) = process::enter()?.notify(id);
    // SAFETY: the program's pointer.
    unsafe { give(flag, "flag", is_designated.into()) }
}

pub fn comm_recover_channel(comm: MPI_Comm, rank: c_int) -> Result {
    let peer = peer(comm, rank)?;
    let (mut turn, id) = informed(comm)?;
    Ok(turn.recover_channel(id, peer)?)
}

pub unsafe fn comm_get_peer_state(comm: MPI_Comm, rank: c_int, state: *mut c_int) -> Result {
    let peer = peer(comm, rank)?;
    let found = match informed(comm)?.0.peer_state(peer) {
        PeerState::Reachable => MPIX_PEER_REACHABLE,
        PeerState::Degraded => MPIX_PEER_DEGRADED,
        PeerState::Unreachable => MPIX_PEER_UNREACHABLE,
        PeerState::Failed => MPIX_PEER_FAILED,
    };
    // SAFETY: the program's pointer.
    unsafe { give(state, "state", found) }
}
