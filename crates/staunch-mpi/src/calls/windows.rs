//! Making windows, what they are, and their end.

use staunch_core::memory::Sink;
use staunch_core::window::{Memory, Synchronisation, WindowError};

use super::info::give_info;
use super::memory::alignment;
use crate::abi::*;
use crate::args::{Number, Out};
use crate::attributes::{self, Attributes};
use crate::comm::{self, Comm, Shape};
use crate::errhandler::Errhandler;
use crate::error::{Error, Result, ensure};
use crate::info::{self, Info};
use crate::window::{self, WINDOWS, Window};
use crate::{op, process, settings};

/// The standard's hints, at the values that promise nothing. No other value changes what Staunch does.
const HINTS: [(&str, &str); 8] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    ("alloc_shared_noncontig", "false"),
    settings::MEMORY_KINDS,
];

fn length(size: MPI_Aint) -> Result<usize> {
    ensure!(size >= 0, MPI_ERR_SIZE, "size is negative: {size}");
    Ok(size as usize)
}

/// # Safety
/// `base` is null, or valid for `size` bytes until the window is freed or they are detached.
unsafe fn lent(base: *mut c_void, size: MPI_Aint) -> Result<Sink<'static>> {
    let len = length(size)?;
    ensure!(!base.is_null() || len == 0, MPI_ERR_BASE, "base is a null pointer, and size is {len}");
    // SAFETY: the caller's promise.
    Ok(unsafe { Sink::from_raw(base.cast(), len) })
}

/// # Safety
/// `win` is null or writable.
unsafe fn create(
    memory: Memory,
    disp_unit: impl Number,
    (info, comm): (MPI_Info, MPI_Comm),
    win: *mut MPI_Win,
) -> Result<&'static Window> {
    let parent = comm::get(comm)?.intra()?.id;
    // SAFETY: the caller's promise.
    let win = unsafe { Out::new(win, "win") }?;
    ensure!(disp_unit.wide() > 0, MPI_ERR_DISP, "disp_unit is {disp_unit}, not positive");
    info::check(info)?;
    let (flavor, given) = match memory {
        Memory::Created(bytes) => (MPI_WIN_FLAVOR_CREATE, Some(bytes)),
        Memory::Allocated(_) => (MPI_WIN_FLAVOR_ALLOCATE, None),
        Memory::Shared(_) => (MPI_WIN_FLAVOR_SHARED, None),
        Memory::Dynamic => (MPI_WIN_FLAVOR_DYNAMIC, None),
    };
    win.set(MPI_WIN_NULL);
    let mut turn = process::enter()?;
    let id = turn.create_window(parent, memory, disp_unit.wide() as usize, op::numbered_kernel)?;
    let (portal, shape) = (turn.portal(id), Shape::of(&turn, id.comm()));
    let own =
        given.or_else(|| portal.memory(shape.rank).filter(|_| flavor != MPI_WIN_FLAVOR_DYNAMIC));
    let (base, size) = own.map_or((0, 0), |own| (own.as_ptr().expose_provenance(), own.len()));
    let handle = WINDOWS.insert_with(|handle| Window {
        portal,
        id,
        comm: Comm::of_window(handle, shape),
        attributes: Attributes::new().into(),
        base,
        size: size as MPI_Aint,
        disp_unit: c_int::or_undefined(disp_unit.wide()),
        flavor,
    });
    win.set(handle.inspect_err(|_| turn.close_window(id))?);
    WINDOWS.get(win.get())
}

pub unsafe fn win_create(
    base: *mut c_void,
    size: MPI_Aint,
    disp_unit: impl Number,
    info: MPI_Info,
    comm: MPI_Comm,
    win: *mut MPI_Win,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe { create(Memory::Created(lent(base, size)?), disp_unit, (info, comm), win) }.map(drop)
}

/// # Safety
/// The pointers are null or writable.
unsafe fn allocate(
    memory: Memory,
    disp_unit: impl Number,
    (info, comm): (MPI_Info, MPI_Comm),
    (baseptr, win): (*mut c_void, *mut MPI_Win),
) -> Result {
    let (wanted, page) = (alignment(info)?, rustix::param::page_size());
    ensure!(
        wanted <= page,
        MPI_ERR_INFO_VALUE,
        "a window is aligned to {page} bytes, not {wanted}"
    );
    // SAFETY: the caller's promise.
    unsafe {
        let base = Out::new(baseptr.cast::<usize>(), "baseptr")?;
        create(memory, disp_unit, (info, comm), win).map(|window| base.set(window.base))
    }
}

pub unsafe fn win_allocate(
    size: MPI_Aint,
    disp_unit: impl Number,
    info: MPI_Info,
    comm: MPI_Comm,
    baseptr: *mut c_void,
    win: *mut MPI_Win,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe { allocate(Memory::Allocated(length(size)?), disp_unit, (info, comm), (baseptr, win)) }
}

pub unsafe fn win_allocate_shared(
    size: MPI_Aint,
    disp_unit: impl Number,
    info: MPI_Info,
    comm: MPI_Comm,
    baseptr: *mut c_void,
    win: *mut MPI_Win,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe { allocate(Memory::Shared(length(size)?), disp_unit, (info, comm), (baseptr, win)) }
}

pub unsafe fn win_create_dynamic(info: MPI_Info, comm: MPI_Comm, win: *mut MPI_Win) -> Result {
    // SAFETY: the program's pointer.
    unsafe { create(Memory::Dynamic, 1, (info, comm), win) }.map(drop)
}

pub unsafe fn win_attach(win: MPI_Win, base: *mut c_void, size: MPI_Aint) -> Result {
    // SAFETY: the program's pointer.
    let (id, bytes) = (window::get(win)?.id, unsafe { lent(base, size) }?);
    Ok(process::enter()?.attach(id, bytes)?)
}

pub fn win_detach(win: MPI_Win, base: *const c_void) -> Result {
    let id = window::get(win)?.id;
    Ok(process::enter()?.detach(id, base.addr())?)
}

/// Memory that is not mapped here has the size 0.
pub unsafe fn win_shared_query<N: Number>(
    win: MPI_Win,
    rank: c_int,
    size: *mut MPI_Aint,
    disp_unit: *mut N,
    baseptr: *mut c_void,
) -> Result {
    let window @ Window { portal, flavor, .. } = window::get(win)?;
    ensure!(*flavor != MPI_WIN_FLAVOR_DYNAMIC, MPI_ERR_RMA_FLAVOR, "the window is dynamic");
    // SAFETY: the program's pointers.
    let (size, disp_unit, base) = unsafe {
        let base = Out::new(baseptr.cast::<*mut u8>(), "baseptr")?;
        (Out::new(size, "size")?, Out::new(disp_unit, "disp_unit")?, base)
    };
    let mut ranks = 0..window.comm.shape()?.local.size();
    let first_with_memory = || ranks.find(|&rank| portal.len(rank) > 0);
    let rank = window.rank(rank, "rank")?.or_else(first_with_memory).unwrap_or(0);
    let unit = portal.unit(rank);
    disp_unit.set(N::try_from(unit as i64).map_err(|_| {
        Error::new(
            MPI_ERR_VALUE_TOO_LARGE,
            format_args!("disp_unit is {unit}, too large for an int"),
        )
    })?);
    size.set(portal.memory(rank).map_or(0, |memory| memory.len() as MPI_Aint));
    base.set(portal.memory(rank).map_or(std::ptr::null_mut(), Sink::as_ptr));
    Ok(())
}

/// It succeeds after a death or a revoke.
pub unsafe fn win_free(win: *mut MPI_Win) -> Result {
    // SAFETY: the program's pointer.
    let handle = unsafe { Out::new(win, "win") }?;
    let window = window::get(handle.get())?;
    let (attributes, comm) = (window.attributes.clone(), window.comm.clone());
    let free = || {
        attributes.clear(handle.get())?;
        let id = window::get(handle.get())?.id;
        let result = process::enter()?.synchronise(id, Synchronisation::Free);
        if !matches!(result, Err(WindowError::Epoch(_))) {
            // Its requests and this error still go to its handler, but it has no members to abort.
            let mut errhandler = comm.errhandler.lock();
            if let Errhandler::Abort = *errhandler {
                *errhandler = Errhandler::Fatal;
            }
            WINDOWS.remove(handle.get())?;
            handle.set(MPI_WIN_NULL);
        }
        result.map(drop).map_err(Error::from)
    };
    free().map_err(|error| error.on(&comm))
}

pub fn win_set_info(win: MPI_Win, info: MPI_Info) -> Result {
    window::get(win)?;
    info::check(info)
}

pub unsafe fn win_get_info(win: MPI_Win, info_used: *mut MPI_Info) -> Result {
    window::get(win)?;
    // SAFETY: the program's pointer.
    unsafe { give_info(info_used, "info_used", Info::from_iter(HINTS)) }
}

pub fn win_set_attr(win: MPI_Win, win_keyval: c_int, value: *mut c_void) -> Result {
    window::get(win)?.attributes.clone().set(win, win_keyval, value)
}

pub unsafe fn win_get_attr(
    win: MPI_Win,
    win_keyval: c_int,
    attribute_val: *mut c_void,
    flag: *mut c_int,
) -> Result {
    fn address<T>(value: &'static T) -> Option<*mut c_void> {
        Some(std::ptr::from_ref(value).cast_mut().cast())
    }
    let window = window::get(win)?;
    let found = match win_keyval {
        MPI_WIN_BASE => Some(std::ptr::with_exposed_provenance_mut(window.base)),
        MPI_WIN_SIZE => address(&window.size),
        MPI_WIN_DISP_UNIT => address(&window.disp_unit),
        MPI_WIN_CREATE_FLAVOR => address(&window.flavor),
        MPI_WIN_MODEL => address(&MPI_WIN_UNIFIED),
        _ => window.attributes.get(win_keyval)?,
    };
    // SAFETY: the program's pointers.
    unsafe { attributes::report(found, attribute_val, flag) }
}

pub fn win_delete_attr(win: MPI_Win, win_keyval: c_int) -> Result {
    window::get(win)?.attributes.clone().delete(win, win_keyval)
}
