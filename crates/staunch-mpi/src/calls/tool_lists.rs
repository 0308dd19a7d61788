//! The tools interface: its life, enumerations and categories, and its events, which number none.

use crate::abi::*;
use crate::args::{self, Out};
use crate::error::{Error, Result, ensure};
use crate::settings::THREAD_LEVELS;
use crate::tools::catalogue::{self, Category, Enumeration, LEVELS, SURVIVALS, categories};
use crate::tools::{self, TOOLS, give_index, give_number, offer, offer_text};

pub unsafe fn t_init_thread(required: c_int, provided: *mut c_int) -> Result {
    let is_level = THREAD_LEVELS.iter().any(|&(_, level)| level == required);
    ensure!(is_level, MPI_T_ERR_INVALID, "required is {required}, which is not a thread level");
    // SAFETY: the program's pointer.
    unsafe { Out::new(provided, "provided") }?.set(required);
    TOOLS.lock().users += 1;
    Ok(())
}

pub fn t_finalize() -> Result {
    let mut tools = tools::open()?;
    tools.users -= 1;
    if tools.users == 0 {
        tools.controls.clear();
        tools.sessions.clear();
    }
    Ok(())
}

fn enumeration(handle: MPI_T_enum) -> Result<Enumeration> {
    drop(tools::open()?);
    [LEVELS, SURVIVALS].into_iter().find(|it| it.handle == handle).ok_or_else(tools::bad_handle)
}

pub unsafe fn t_enum_get_info(
    enumtype: MPI_T_enum,
    num: *mut c_int,
    name: *mut c_char,
    name_len: *mut c_int,
) -> Result {
    let found = enumeration(enumtype)?;
    // SAFETY: the program's pointers.
    unsafe {
        offer(num, found.items.len() as c_int);
        offer_text(name, name_len, found.name);
    }
    Ok(())
}

pub unsafe fn t_enum_get_item(
    enumtype: MPI_T_enum,
    index: c_int,
    value: *mut c_int,
    name: *mut c_char,
    name_len: *mut c_int,
) -> Result {
    let &(text, number) = tools::at(enumeration(enumtype)?.items, index)?;
    // SAFETY: the program's pointers.
    unsafe {
        offer(value, number);
        offer_text(name, name_len, text);
    }
    Ok(())
}

pub unsafe fn t_category_get_num(num_cat: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give_number(num_cat, categories().len()) }
}

/// Only new performance variables change the categories.
pub unsafe fn t_category_changed(update_number: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give_number(update_number, catalogue::counters().len()) }
}

pub unsafe fn t_category_get_index(name: *const c_char, cat_index: *mut c_int) -> Result {
    // SAFETY: the program's pointers.
    unsafe { give_index(&categories(), name, cat_index, |it, name| it.name.as_bytes() == name) }
}

pub unsafe fn t_category_get_info(
    cat_index: c_int,
    name: *mut c_char,
    name_len: *mut c_int,
    desc: *mut c_char,
    desc_len: *mut c_int,
    num_cvars: *mut c_int,
    num_pvars: *mut c_int,
    num_categories: *mut c_int,
) -> Result {
    let all = categories();
    let category = tools::at(&all, cat_index)?;
    // SAFETY: the program's pointers.
    unsafe {
        offer_text(name, name_len, category.name);
        offer_text(desc, desc_len, &category.description);
        offer(num_cvars, category.controls.len() as c_int);
        offer(num_pvars, category.counters.len() as c_int);
        offer(num_categories, 0);
    }
    Ok(())
}

pub unsafe fn t_category_get_num_events(cat_index: c_int, num_events: *mut c_int) -> Result {
    tools::at(&categories(), cat_index)?;
    // SAFETY: the program's pointer.
    unsafe { give_number(num_events, 0) }
}

macro_rules! contents {
    ($($name:ident $members:expr;)*) => {$(
        pub unsafe fn $name(cat_index: c_int, len: c_int, indices: *mut c_int) -> Result {
            let members: fn(&Category) -> Vec<usize> = $members;
            let members = members(tools::at(&categories(), cat_index)?);
            let len = args::length(len, "len")?.min(members.len());
            // SAFETY: the program's array.
            let indices = unsafe { args::slice_mut(indices, len, "indices") }?;
            indices.iter_mut().zip(members).for_each(|(place, index)| *place = index as c_int);
            Ok(())
        }
    )*};
}

contents! {
    t_category_get_cvars |it| it.controls.clone().collect();
    t_category_get_pvars |it| it.counters.clone();
    t_category_get_categories |_| Vec::new();
    t_category_get_events |_| Vec::new();
}

pub unsafe fn t_event_get_num(number: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give_number(number, 0) }
}

pub use t_event_get_num as t_source_get_num;

pub unsafe fn t_event_get_index(name: *const c_char, event_index: *mut c_int) -> Result {
    // SAFETY: the program's pointers.
    unsafe { give_index::<()>(&[], name, event_index, |_, _| false) }
}

/// With no events and no sources, no index and no handle is valid.
macro_rules! refusals {
    ($error:expr => $($name:ident($($rest:tt),*))*) => {$(
        pub fn $name(_: impl Sized, $($rest: impl Sized),*) -> Result {
            drop(tools::open()?);
            Err($error)
        }
    )*};
}

refusals! {
    Error::new(MPI_T_ERR_INVALID_INDEX, "there are no events, and no sources") =>
    t_event_get_info(_, _, _, _, _, _, _, _, _, _, _)
    t_event_handle_alloc(_, _, _)
    t_source_get_info(_, _, _, _, _, _, _, _)
    t_source_get_timestamp(_)
}

refusals! {
    tools::bad_handle() =>
    t_event_callback_get_info(_, _)
    t_event_callback_set_info(_, _)
    t_event_copy(_)
    t_event_get_source(_)
    t_event_get_timestamp(_)
    t_event_handle_free(_, _)
    t_event_handle_get_info(_)
    t_event_handle_set_info(_)
    t_event_read(_, _)
    t_event_register_callback(_, _, _, _)
    t_event_set_dropped_handler(_)
}
