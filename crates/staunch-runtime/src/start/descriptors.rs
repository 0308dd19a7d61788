//! Makes sure of descriptors beforehand, since a lack of them would show in a dozen disguises.

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::StartError;

/// What start-up, the rails and their libraries take, besides one for each tcp connection.
const OWN: u64 = 32;

/// Leaves room for those and for so many `connections`, by raising the soft limit if it must.
pub(super) fn make_room(connections: usize) -> Result<(), StartError> {
    let limit = getrlimit(Resource::Nofile);
    let Some(soft) = limit.current else { return Ok(()) };
    let open = match std::fs::read_dir("/proc/self/fd") {
        Ok(entries) => entries.count() as u64,
        Err(cause) if Errno::from_io_error(&cause) == Some(Errno::MFILE) => soft,
        Err(_) => 0,
    };
    let wanted = OWN + connections as u64;
    let (needed, hard) = (open + wanted, limit.maximum.unwrap_or(u64::MAX));
    if needed <= soft {
        return Ok(());
    }
    // The program keeps the room that it had.
    let raised = Rlimit { current: Some((soft.max(open) + wanted).min(hard)), ..limit };
    if needed > hard || setrlimit(Resource::Nofile, raised).is_err() {
        return Err(StartError::TooFewDescriptors { needed, limit: hard });
    }
    Ok(())
}
