//! Error handlers, classes, codes and strings.

use crate::abi::*;
use crate::args::{self, Out};
use crate::comm::Holder;
use crate::errhandler::Errhandler;
use crate::error::{self, Error, Result, ensure};
use crate::{codes, comm};

pub use {
    comm_call_errhandler as win_call_errhandler, comm_get_errhandler as win_get_errhandler,
    comm_set_errhandler as win_set_errhandler,
};

pub unsafe fn comm_create_errhandler(
    function: MPI_Comm_errhandler_function,
    errhandler: *mut MPI_Errhandler,
) -> Result {
    // SAFETY: the program's pointer.
    unsafe { create::<MPI_Comm>(function, "comm_errhandler_fn", errhandler) }
}

pub unsafe fn win_create_errhandler(
    function: MPI_Win_errhandler_function,
    errhandler: *mut MPI_Errhandler,
) -> Result {
    // SAFETY: the program's pointer.
    unsafe { create::<MPI_Win>(function, "win_errhandler_fn", errhandler) }
}

unsafe fn create<H: Holder>(
    function: MPI_Comm_errhandler_function,
    name: &str,
    errhandler: *mut MPI_Errhandler,
) -> Result {
    ensure!(function.is_some(), MPI_ERR_ARG, "{name} is a null pointer");
    // SAFETY: the program's pointer.
    unsafe { Out::new(errhandler, "errhandler") }?.set(Errhandler::create::<H>(function)?);
    Ok(())
}

pub fn comm_set_errhandler<H: Holder>(comm: H, errhandler: MPI_Errhandler) -> Result {
    let comm = comm::get(comm)?;
    *comm.errhandler.lock() = Errhandler::get_for::<H>(errhandler)?;
    Ok(())
}

pub unsafe fn comm_get_errhandler(comm: impl Holder, errhandler: *mut MPI_Errhandler) -> Result {
    let comm = comm::get(comm)?;
    // SAFETY: the program's pointer.
    unsafe { Out::new(errhandler, "errhandler") }?.set(comm.errhandler().lend()?);
    Ok(())
}

pub unsafe fn errhandler_free(errhandler: *mut MPI_Errhandler) -> Result {
    // SAFETY: the program's pointer.
    let handle = unsafe { Out::new(errhandler, "errhandler") }?;
    Errhandler::get(handle.get())?.take_back()?;
    handle.set(MPI_ERRHANDLER_NULL);
    Ok(())
}

/// It succeeds if the handler returns.
pub fn comm_call_errhandler(comm: impl Holder, code: c_int) -> Result {
    comm::get(comm)?;
    let text = codes::text(code).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let mut error = Error::new(code, format_args!("the program raised error {code} ({text})"));
    error.0.returned = MPI_SUCCESS;
    Err(error)
}

pub unsafe fn error_class(code: c_int, class: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { Out::new(class, "errorclass") }?.set(codes::class(code)?);
    Ok(())
}

pub unsafe fn error_string(code: c_int, string: *mut c_char, resultlen: *mut c_int) -> Result {
    let mut text = codes::text(code)?;
    if let Some(detail) = error::latest_message(code).filter(|_| codes::is_predefined(code)) {
        text.extend(format!(" ({detail})").bytes());
    }
    // SAFETY: the program's pointers.
    unsafe { args::give_string(string, MPI_MAX_ERROR_STRING, resultlen, &text, "string") }
}

pub unsafe fn add_error_class(class: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { Out::new(class, "errorclass") }?.set(codes::add(None)?);
    Ok(())
}

pub unsafe fn add_error_code(class: c_int, code: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { Out::new(code, "errorcode") }?.set(codes::add(Some(class))?);
    Ok(())
}

pub unsafe fn add_error_string(code: c_int, string: *const c_char) -> Result {
    // SAFETY: the program's pointer.
    let text = unsafe { args::string(string, "string") }?;
    let fits = text.len() < MPI_MAX_ERROR_STRING as usize;
    ensure!(fits, MPI_ERR_ARG, "the string does not fit in MPI_MAX_ERROR_STRING bytes");
    codes::replace_text(code, Some(text)).map(drop)
}

pub fn remove_error_class(class: c_int) -> Result {
    codes::remove(class, true)
}

pub fn remove_error_code(code: c_int) -> Result {
    codes::remove(code, false)
}

pub fn remove_error_string(code: c_int) -> Result {
    let had_one = codes::replace_text(code, None)?.is_some();
    ensure!(had_one, MPI_ERR_ARG, "the error code {code} has no string");
    Ok(())
}
