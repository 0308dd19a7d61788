//! Groups by handle.

use staunch_core::Group;

use crate::abi::*;
use crate::error::Result;
use crate::process;
use crate::table::Table;

static GROUPS: Table<MPI_Group, Group> = Table::new(MPI_ERR_GROUP, "group");

pub fn get(handle: MPI_Group) -> Result<Group> {
    process::running()?;
    match handle {
        MPI_GROUP_EMPTY => Ok(Group::consecutive(0, 0)),
        _ => GROUPS.get(handle).cloned(),
    }
}

/// A group with no members is always `MPI_GROUP_EMPTY`.
pub fn add(group: Group) -> Result<MPI_Group> {
    if group.size() == 0 { Ok(MPI_GROUP_EMPTY) } else { GROUPS.insert(group) }
}

/// `MPI_GROUP_EMPTY` may be freed, because any constructor may have given it.
pub fn free(handle: MPI_Group) -> Result {
    process::running()?;
    if handle == MPI_GROUP_EMPTY { Ok(()) } else { GROUPS.remove(handle).map(drop) }
}
