//! Which rails the user asked for.

use super::RailsError;

/// A rail that `STAUNCH_RAILS` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Shm,
    Fabric,
    Verbs,
    Tcp,
    /// The verbs rail on a second adapter, which comes with the first and cannot be named.
    Spare,
}

impl Kind {
    /// Best first.
    pub const ALL: [Self; 4] = [Self::Shm, Self::Fabric, Self::Verbs, Self::Tcp];

    pub fn name(self) -> &'static str {
        match self {
            Self::Shm => "shm",
            Self::Fabric => "fabric",
            Self::Verbs => "verbs",
            Self::Tcp => "tcp",
            Self::Spare => "verbs.spare",
        }
    }

    pub fn names(kinds: impl IntoIterator<Item = Self>) -> String {
        let names: Vec<_> = kinds.into_iter().map(Self::name).collect();
        if names.is_empty() { "none".into() } else { names.join(", ") }
    }

    pub fn reaches(self, local: bool) -> bool {
        local || self != Self::Shm
    }
}

/// The rails in a comma list, each once. There may be none.
pub(super) fn parse(list: &str) -> Result<Vec<Kind>, RailsError> {
    let kind = |name: &str| {
        let known = Kind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| RailsError::Unknown(name.into()))
    };
    let mut kinds = Vec::new();
    for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        kinds.extend(Some(kind(name)?).filter(|kind| !kinds.contains(kind)));
    }
    Ok(kinds)
}
