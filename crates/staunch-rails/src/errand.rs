//! What the RDMA rails share about the transfers that they start.

use staunch_core::memory::Source;
use staunch_core::rail::{AccessId, Declined, Event, ReadId, RemoteKey};

/// What the engine has started a transfer as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Errand {
    Read(ReadId),
    Access(AccessId),
}

impl Errand {
    pub fn end(self, whole: bool) -> Event<'static> {
        match self {
            Self::Read(id) => Event::Read { id, whole },
            Self::Access(id) => Event::Access { id, whole },
        }
    }
}

/// What a [`RemoteKey`] says of a window. All peers get the same one, whatever their rails, so it
/// names the rail that it is for.
///
/// ```text
/// | address | length | the adapter's key | rail: 32, generation: 32 |
/// ```
#[derive(Clone, Copy)]
pub(crate) struct WindowKey {
    pub address: u64,
    pub len: u64,
    pub key: u64,
    pub generation: u32,
}

impl WindowKey {
    pub fn pack(self, rail: [u8; 4]) -> RemoteKey {
        let last = u64::from(u32::from_le_bytes(rail)) << 32 | u64::from(self.generation);
        RemoteKey([self.address, self.len, self.key, last])
    }

    /// The part of a window at `offset` that is as long as `local`.
    pub fn locate(
        RemoteKey([address, room, key, last]): RemoteKey,
        rail: [u8; 4],
        offset: u64,
        local: Source<'_>,
    ) -> Result<Self, Declined> {
        let len = local.len() as u64;
        let fits = offset.checked_add(len).is_some_and(|end| len > 0 && end <= room)
            && address.checked_add(room).is_some();
        if !fits || (last >> 32) as u32 != u32::from_le_bytes(rail) {
            return Err(Declined);
        }
        Ok(Self { address: address + offset, len, key, generation: last as u32 })
    }
}
