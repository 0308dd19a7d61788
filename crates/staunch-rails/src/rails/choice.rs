//! Which rails the user asked for, and which of them reaches each peer.

use super::RailsError;

/// A rail that `STAUNCH_RAILS` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Shm,
    Verbs,
}

impl Kind {
    /// Best first.
    pub const ALL: [Self; 2] = [Self::Shm, Self::Verbs];

    pub fn name(self) -> &'static str {
        match self {
            Self::Shm => "shm",
            Self::Verbs => "verbs",
        }
    }

    pub fn known_names() -> String {
        Self::ALL.map(Self::name).join(", ")
    }

    pub fn reaches(self, local: bool) -> bool {
        local || self != Self::Shm
    }
}

/// The rails in a comma list, which may be none.
pub(super) fn parse(list: &str) -> Result<Vec<Kind>, RailsError> {
    let kind = |name: &str| {
        let known = Kind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| RailsError::Unknown(name.into()))
    };
    list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(kind).collect()
}
