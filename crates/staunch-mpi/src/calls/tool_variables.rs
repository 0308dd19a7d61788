//! The tools interface: control variables, which can only be read, and performance variables,
//! which never stop.

use crate::abi::*;
use crate::args::{self, Out};
use crate::error::{Error, Result, ensure};
use crate::tools::catalogue::{CONTROLS, Control, Reading, counters};
use crate::tools::{self, Meter, Session, Tools, give_index, give_number, offer, offer_text};

/// The room that a handle asks for a setting, unless its value is already longer.
const TEXT_ROOM: usize = 256;

pub unsafe fn t_cvar_get_num(num_cvar: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give_number(num_cvar, CONTROLS.len()) }
}

pub unsafe fn t_cvar_get_index(name: *const c_char, cvar_index: *mut c_int) -> Result {
    // SAFETY: the program's pointers.
    unsafe { give_index(&CONTROLS, name, cvar_index, |it, name| it.name.as_bytes() == name) }
}

pub unsafe fn t_cvar_get_info(
    cvar_index: c_int,
    name: *mut c_char,
    name_len: *mut c_int,
    verbosity: *mut c_int,
    datatype: *mut MPI_Datatype,
    enumtype: *mut MPI_T_enum,
    desc: *mut c_char,
    desc_len: *mut c_int,
    bind: *mut c_int,
    scope: *mut c_int,
) -> Result {
    let control = tools::at(&CONTROLS, cvar_index)?;
    // SAFETY: the program's pointers.
    unsafe {
        offer_text(name, name_len, &control.name);
        offer(verbosity, control.verbosity);
        offer(datatype, control.enumeration().map_or(MPI_CHAR, |_| MPI_INT));
        offer(enumtype, control.enumeration().unwrap_or(MPI_T_ENUM_NULL));
        offer_text(desc, desc_len, &control.description);
        offer(bind, MPI_T_BIND_NO_OBJECT);
        offer(scope, MPI_T_SCOPE_READONLY);
    }
    Ok(())
}

pub unsafe fn t_cvar_handle_alloc(
    cvar_index: c_int,
    _: *mut c_void,
    handle: *mut MPI_T_cvar_handle,
    count: *mut c_int,
) -> Result {
    let control = tools::at(&CONTROLS, cvar_index)?;
    // SAFETY: the program's pointers.
    let (handle, count) = unsafe { (Out::new(handle, "handle")?, Out::new(count, "count")?) };
    let room = match control.read() {
        Ok(Reading::Text(text)) => TEXT_ROOM.max(text.len() + 1),
        _ => 1,
    };
    let mut tools = tools::open()?;
    let number = tools.new_handle();
    tools.controls.insert(number, (control, room));
    handle.set(MPI_T_cvar_handle(number));
    count.set(room as c_int);
    Ok(())
}

pub unsafe fn t_cvar_handle_free(handle: *mut MPI_T_cvar_handle) -> Result {
    // SAFETY: the program's pointer.
    let (mut tools, handle) = (tools::open()?, unsafe { Out::new(handle, "handle") }?);
    tools.controls.remove(&handle.get().0).ok_or_else(tools::bad_handle)?;
    handle.set(MPI_T_CVAR_HANDLE_NULL);
    Ok(())
}

fn control(handle: MPI_T_cvar_handle) -> Result<(&'static Control, usize)> {
    tools::open()?.controls.get(&handle.0).copied().ok_or_else(tools::bad_handle)
}

pub unsafe fn t_cvar_read(handle: MPI_T_cvar_handle, buf: *mut c_void) -> Result {
    let (control, room) = control(handle)?;
    // SAFETY: the program's buffer, which has the room that the handle asked for.
    unsafe {
        match control.read()? {
            Reading::Text(text) => {
                args::write_string(buf.cast(), room, text.as_bytes(), "buf").map(drop)
            }
            Reading::Number(number) => args::give(buf.cast(), "buf", number),
        }
    }
}

pub fn t_cvar_write(handle: MPI_T_cvar_handle, _: *const c_void) -> Result {
    let name = &control(handle)?.0.name;
    Err(Error::new(MPI_T_ERR_CVAR_SET_NEVER, format_args!("{name} can only be read")))
}

pub unsafe fn t_pvar_get_num(num_pvar: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give_number(num_pvar, counters().len()) }
}

pub unsafe fn t_pvar_get_index(name: *const c_char, class: c_int, index: *mut c_int) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        give_index(counters(), name, index, |it, name| {
            it.name.as_bytes() == name && it.class() == class
        })
    }
}

pub unsafe fn t_pvar_get_info(
    pvar_index: c_int,
    name: *mut c_char,
    name_len: *mut c_int,
    verbosity: *mut c_int,
    var_class: *mut c_int,
    datatype: *mut MPI_Datatype,
    enumtype: *mut MPI_T_enum,
    desc: *mut c_char,
    desc_len: *mut c_int,
    bind: *mut c_int,
    readonly: *mut c_int,
    continuous: *mut c_int,
    atomic: *mut c_int,
) -> Result {
    let counter = tools::at(counters(), pvar_index)?;
    // SAFETY: the program's pointers.
    unsafe {
        offer_text(name, name_len, counter.name);
        offer(verbosity, MPI_T_VERBOSITY_TUNER_BASIC);
        offer(var_class, counter.class());
        offer(datatype, MPI_UNSIGNED_LONG_LONG);
        offer(enumtype, MPI_T_ENUM_NULL);
        offer_text(desc, desc_len, &counter.description());
        offer(bind, MPI_T_BIND_NO_OBJECT);
        offer(readonly, counter.is_level().into());
        offer(continuous, 1);
        offer(atomic, (!counter.is_level()).into());
    }
    Ok(())
}

fn session(tools: &mut Tools, handle: MPI_T_pvar_session) -> Result<&mut Session> {
    let bad = || Error::new(MPI_T_ERR_INVALID_SESSION, "the session is null, or has been freed");
    tools.sessions.get_mut(&handle.0).ok_or_else(bad)
}

pub unsafe fn t_pvar_session_create(session: *mut MPI_T_pvar_session) -> Result {
    // SAFETY: the program's pointer.
    let (mut tools, session) = (tools::open()?, unsafe { Out::new(session, "session") }?);
    let number = tools.new_handle();
    tools.sessions.insert(number, Session::new());
    session.set(MPI_T_pvar_session(number));
    Ok(())
}

pub unsafe fn t_pvar_session_free(handle: *mut MPI_T_pvar_session) -> Result {
    // SAFETY: the program's pointer.
    let (mut tools, handle) = (tools::open()?, unsafe { Out::new(handle, "session") }?);
    session(&mut tools, handle.get())?;
    tools.sessions.remove(&handle.get().0);
    handle.set(MPI_T_PVAR_SESSION_NULL);
    Ok(())
}

/// The standard has a count start at 0 for each handle.
pub unsafe fn t_pvar_handle_alloc(
    within: MPI_T_pvar_session,
    pvar_index: c_int,
    _: *mut c_void,
    handle: *mut MPI_T_pvar_handle,
    count: *mut c_int,
) -> Result {
    let counter = tools::at(counters(), pvar_index)?;
    // SAFETY: the program's pointers.
    let (handle, count) = unsafe { (Out::new(handle, "handle")?, Out::new(count, "count")?) };
    let origin = if counter.is_level() { 0 } else { counter.read()? };
    let mut tools = tools::open()?;
    let number = tools.new_handle();
    session(&mut tools, within)?.insert(number, Meter { counter, origin });
    handle.set(MPI_T_pvar_handle(number));
    count.set(1);
    Ok(())
}

pub unsafe fn t_pvar_handle_free(
    within: MPI_T_pvar_session,
    handle: *mut MPI_T_pvar_handle,
) -> Result {
    // SAFETY: the program's pointer.
    let (mut tools, handle) = (tools::open()?, unsafe { Out::new(handle, "handle") }?);
    session(&mut tools, within)?.remove(&handle.get().0).ok_or_else(tools::bad_handle)?;
    handle.set(MPI_T_PVAR_HANDLE_NULL);
    Ok(())
}

fn with_meter(
    within: MPI_T_pvar_session,
    handle: MPI_T_pvar_handle,
    work: impl FnOnce(&mut Meter) -> Result,
) -> Result {
    work(session(&mut *tools::open()?, within)?.get_mut(&handle.0).ok_or_else(tools::bad_handle)?)
}

/// Makes it read as `value`, and gives what it read as until then.
fn exchange(meter: &mut Meter, value: u64) -> Result<u64> {
    let Meter { counter, origin } = meter;
    ensure!(!counter.is_level(), MPI_T_ERR_PVAR_NO_WRITE, "{} can only be read", counter.name);
    let count = counter.read()?;
    Ok(count.wrapping_sub(std::mem::replace(origin, count.wrapping_sub(value))))
}

/// `MPI_T_PVAR_ALL_HANDLES` passes over those that never stop.
pub fn t_pvar_start(within: MPI_T_pvar_session, handle: MPI_T_pvar_handle) -> Result {
    if handle == MPI_T_PVAR_ALL_HANDLES {
        return session(&mut *tools::open()?, within).map(drop);
    }
    with_meter(within, handle, |_| Err(Error::new(MPI_T_ERR_PVAR_NO_STARTSTOP, "it is continuous")))
}

pub use t_pvar_start as t_pvar_stop;

pub unsafe fn t_pvar_read(
    within: MPI_T_pvar_session,
    handle: MPI_T_pvar_handle,
    buf: *mut c_void,
) -> Result {
    with_meter(within, handle, |meter| {
        let value = meter.counter.read()?.wrapping_sub(meter.origin);
        // SAFETY: the program's buffer.
        unsafe { args::give(buf.cast(), "buf", value) }
    })
}

pub unsafe fn t_pvar_readreset(
    within: MPI_T_pvar_session,
    handle: MPI_T_pvar_handle,
    buf: *mut c_void,
) -> Result {
    with_meter(within, handle, |meter| {
        // SAFETY: the program's buffer.
        let buf = unsafe { Out::new(buf.cast(), "buf") }?;
        exchange(meter, 0).map(|value| buf.set(value))
    })
}

pub unsafe fn t_pvar_write(
    within: MPI_T_pvar_session,
    handle: MPI_T_pvar_handle,
    buf: *const c_void,
) -> Result {
    with_meter(within, handle, |meter| {
        // SAFETY: the program's buffer.
        exchange(meter, unsafe { args::slice(buf.cast(), 1, "buf") }?[0]).map(drop)
    })
}

pub fn t_pvar_reset(within: MPI_T_pvar_session, handle: MPI_T_pvar_handle) -> Result {
    let reset = |meter: &mut Meter| exchange(meter, 0).map(drop);
    if handle != MPI_T_PVAR_ALL_HANDLES {
        return with_meter(within, handle, reset);
    }
    let mut tools = tools::open()?;
    session(&mut tools, within)?
        .values_mut()
        .filter(|it| !it.counter.is_level())
        .try_for_each(reset)
}
