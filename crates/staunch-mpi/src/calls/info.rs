//! Info objects.

use crate::abi::*;
use crate::args::{self, Out, give};
use crate::error::{Error, Result, ensure};
use crate::info::{self, INFOS, Info};
use crate::settings;

/// Hands the program a new object.
pub(super) unsafe fn give_info(pointer: *mut MPI_Info, name: &str, info: Info) -> Result {
    // SAFETY: the program's pointer.
    unsafe { Out::new(pointer, name) }?.set(info::add(info)?);
    Ok(())
}

unsafe fn read_key<'a>(key: *const c_char) -> Result<&'a [u8]> {
    ensure!(!key.is_null(), MPI_ERR_INFO_KEY, "key is a null pointer");
    // SAFETY: the program's pointer.
    let key = unsafe { args::string(key, "key") }?;
    let (len, most) = (key.len(), MPI_MAX_INFO_KEY as usize - 1);
    ensure!((1..=most).contains(&len), MPI_ERR_INFO_KEY, "key has {len} bytes, not 1 to {most}");
    Ok(key)
}

/// Sets `flag`, and calls `found` if the key has a value.
unsafe fn look_up(
    info: MPI_Info,
    key: *const c_char,
    flag: *mut c_int,
    found: impl FnOnce(&[u8]) -> Result,
) -> Result {
    info::read(info, |info| {
        // SAFETY: the program's pointers.
        let (value, flag) = unsafe { (info.value(read_key(key)?), Out::new(flag, "flag")?) };
        value.map(found).transpose()?;
        flag.set(value.is_some().into());
        Ok(())
    })?
}

pub unsafe fn info_create(info: *mut MPI_Info) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give_info(info, "info", Info::default()) }
}

/// With no arguments, it describes the process's own command line.
pub unsafe fn info_create_env(argc: c_int, argv: *mut *mut c_char, info: *mut MPI_Info) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        let words = args::slice(argv, args::length(argc, "argc")?, "argv")?.iter();
        let words = words.map(|&word| args::string(word, "an element of argv").map(Vec::from));
        let words = words.collect::<Result<_>>()?;
        give_info(info, "info", settings::description((argc > 0).then_some(words)))
    }
}

pub unsafe fn info_dup(info: MPI_Info, newinfo: *mut MPI_Info) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give_info(newinfo, "newinfo", info::read(info, Info::clone)?) }
}

pub unsafe fn info_free(info: *mut MPI_Info) -> Result {
    // SAFETY: the program's pointer.
    let handle = unsafe { Out::new(info, "info") }?;
    INFOS.remove(handle.get())?;
    handle.set(MPI_INFO_NULL);
    Ok(())
}

pub unsafe fn info_set(info: MPI_Info, key: *const c_char, value: *const c_char) -> Result {
    let info = INFOS.get(info)?;
    ensure!(!value.is_null(), MPI_ERR_INFO_VALUE, "value is a null pointer");
    // SAFETY: the program's pointers.
    let (key, value) = unsafe { (read_key(key)?, args::string(value, "value")?) };
    let fits = value.len() <= MPI_MAX_INFO_VAL as usize;
    ensure!(fits, MPI_ERR_INFO_VALUE, "value is longer than MPI_MAX_INFO_VAL");
    info.lock().set(key, value);
    Ok(())
}

pub unsafe fn info_delete(info: MPI_Info, key: *const c_char) -> Result {
    // SAFETY: the program's pointer.
    let (info, key) = (INFOS.get(info)?, unsafe { read_key(key) }?);
    let was_there = info.lock().delete(key);
    ensure!(was_there, MPI_ERR_INFO_NOKEY, "there is no key `{}`", key.escape_ascii());
    Ok(())
}

pub unsafe fn info_get(
    info: MPI_Info,
    key: *const c_char,
    valuelen: c_int,
    value: *mut c_char,
    flag: *mut c_int,
) -> Result {
    let room = args::length(valuelen, "valuelen")? + 1;
    // SAFETY: the program's pointers.
    unsafe { look_up(info, key, flag, |it| args::write_string(value, room, it, "value").map(drop)) }
}

pub unsafe fn info_get_string(
    info: MPI_Info,
    key: *const c_char,
    buflen: *mut c_int,
    value: *mut c_char,
    flag: *mut c_int,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        let buflen = Out::new(buflen, "buflen")?;
        let room = args::length(buflen.get(), "buflen")?;
        look_up(info, key, flag, |text| {
            args::write_string(value, room, text, "value")?;
            buflen.set(text.len() as c_int + 1);
            Ok(())
        })
    }
}

pub unsafe fn info_get_valuelen(
    info: MPI_Info,
    key: *const c_char,
    valuelen: *mut c_int,
    flag: *mut c_int,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe { look_up(info, key, flag, |text| give(valuelen, "valuelen", text.len() as c_int)) }
}

pub unsafe fn info_get_nkeys(info: MPI_Info, nkeys: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(nkeys, "nkeys", info::read(info, |info| info.keys().len() as c_int)?) }
}

pub unsafe fn info_get_nthkey(info: MPI_Info, n: c_int, key: *mut c_char) -> Result {
    info::read(info, |info| {
        let count = info.keys().len();
        let found = info.keys().nth(n as usize).ok_or_else(|| {
            Error::new(MPI_ERR_ARG, format_args!("n is {n}, and there are {count} keys"))
        })?;
        // SAFETY: the program's pointer.
        unsafe { args::write_string(key, MPI_MAX_INFO_KEY as usize, found, "key") }.map(drop)
    })?
}
