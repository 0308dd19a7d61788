//! Info objects. They work before `MPI_Init` and after `MPI_Finalize`.

use crate::abi::*;
use crate::error::Result;
use crate::locked::Locked;
use crate::settings;
use crate::table::Table;

pub static INFOS: Table<MPI_Info, Locked<Info>> = Table::new(MPI_ERR_INFO, "info");

/// Keys and their values, in the order in which the keys were first set.
#[derive(Clone, Default)]
pub struct Info(Vec<(Vec<u8>, Vec<u8>)>);

impl Info {
    pub fn value(&self, key: &[u8]) -> Option<&[u8]> {
        self.position(key).map(|index| &self.0[index].1[..])
    }

    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl Into<Vec<u8>>) {
        match self.position(key.as_ref()) {
            Some(index) => self.0[index].1 = value.into(),
            None => self.0.push((key.as_ref().into(), value.into())),
        }
    }

    /// Says whether the key was there.
    pub fn delete(&mut self, key: &[u8]) -> bool {
        self.position(key).map(|index| self.0.remove(index)).is_some()
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.0.iter().map(|(key, _)| &key[..])
    }

    fn position(&self, key: &[u8]) -> Option<usize> {
        self.keys().position(|it| it == key)
    }
}

impl<V: Into<Vec<u8>>> FromIterator<(&'static str, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (&'static str, V)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

pub fn add(info: Info) -> Result<MPI_Info> {
    INFOS.insert(Locked::new(info))
}

/// Looks at an object, which may be `MPI_INFO_ENV`.
pub fn read<T>(handle: MPI_Info, look: impl FnOnce(&Info) -> T) -> Result<T> {
    match handle {
        MPI_INFO_ENV => Ok(look(&settings::description(None))),
        _ => Ok(look(&INFOS.get(handle)?.lock())),
    }
}

/// Checks an argument that holds hints, and so may be `MPI_INFO_NULL`.
pub fn check(handle: MPI_Info) -> Result {
    match handle {
        MPI_INFO_NULL | MPI_INFO_ENV => Ok(()),
        _ => INFOS.get(handle).map(drop),
    }
}

/// One of the hints in such an argument.
pub fn hint(handle: MPI_Info, key: &str) -> Result<Option<Vec<u8>>> {
    match handle {
        MPI_INFO_NULL => Ok(None),
        _ => read(handle, |info| info.value(key.as_bytes()).map(Vec::from)),
    }
}
