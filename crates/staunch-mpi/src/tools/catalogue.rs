//! The variables, enumerations and categories. Each list only grows, at its end, when MPI starts.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use staunch_runtime::{Runtime, settings};

use crate::abi::*;
use crate::error::{Error, Result};
use crate::process::PROCESS;
use crate::{codes, level};

pub struct Enumeration {
    pub handle: MPI_T_enum,
    pub name: &'static str,
    pub items: &'static [(&'static str, c_int)],
}

macro_rules! items {
    ($($constant:ident)*) => { &[$((stringify!($constant), $constant)),*] };
}

pub const LEVELS: Enumeration = Enumeration {
    handle: MPI_T_enum(1),
    name: "staunch_ft_level",
    items: items!(MPIX_FT_FATAL MPIX_FT_RETURN MPIX_FT_FAIL_ATOMIC MPIX_FT_INTERACTIVE),
};

pub const SURVIVALS: Enumeration = Enumeration {
    handle: MPI_T_enum(2),
    name: "staunch_survival",
    items: items!(
        MPIX_CANNOT_OCCUR MPIX_SURVIVES_ALL MPIX_SURVIVES_ALL_BUT_PEER MPIX_SURVIVES_ALL_BUT_COMM
        MPIX_SURVIVES_NOTHING
    ),
};

/// A control variable.
pub struct Control {
    pub name: String,
    pub description: String,
    pub verbosity: c_int,
    pub subject: Subject,
}

#[derive(Clone, Copy)]
pub enum Subject {
    /// Its place in [`settings::ALL`].
    Setting(usize),
    Level,
    Survival(c_int),
}

pub enum Reading {
    Text(String),
    Number(c_int),
}

pub static CONTROLS: LazyLock<Vec<Control>> = LazyLock::new(|| {
    let settings = settings::ALL.iter().enumerate().map(|(index, setting)| Control {
        name: setting.name.into(),
        description: setting.description.into(),
        verbosity: MPI_T_VERBOSITY_USER_BASIC,
        subject: Subject::Setting(index),
    });
    let level = Control {
        name: LEVELS.name.into(),
        description: "The level of fault tolerance that the job has.".into(),
        verbosity: MPI_T_VERBOSITY_USER_BASIC,
        subject: Subject::Level,
    };
    let survivals = codes::CLASSES.iter().filter(|it| it.0.contains("_ERR_"));
    let survivals =
        survivals.filter(|it| !it.0.starts_with("MPI_T_") && !it.0.ends_with("LASTCODE"));
    let survivals = survivals.map(|&(name, class)| Control {
        name: format!("{}_{name}", SURVIVALS.name),
        description: format!("Whether {name} can occur, and what still works after it."),
        verbosity: match class > MPI_ERR_LASTCODE || class == MPI_ERR_PROC_ABORTED {
            true => MPI_T_VERBOSITY_USER_BASIC,
            false => MPI_T_VERBOSITY_USER_ALL,
        },
        subject: Subject::Survival(class),
    });
    settings.chain([level]).chain(survivals).collect()
});

fn runtime() -> Result<&'static Runtime> {
    let early = || Error::new(MPI_T_ERR_NOT_ACCESSIBLE, "it has no value until MPI has started");
    PROCESS.get().map(|process| process.runtime).ok_or_else(early)
}

impl Control {
    pub fn enumeration(&self) -> Option<MPI_T_enum> {
        match self.subject {
            Subject::Setting(_) => None,
            Subject::Level => Some(LEVELS.handle),
            Subject::Survival(_) => Some(SURVIVALS.handle),
        }
    }

    pub fn read(&self) -> Result<Reading> {
        Ok(match self.subject {
            Subject::Setting(index) => Reading::Text(match PROCESS.get() {
                Some(process) => process.settings[index].clone(),
                None => settings::ALL[index].current(),
            }),
            Subject::Level => Reading::Number(level::number(runtime()?.level())),
            Subject::Survival(class) => Reading::Number(level::survival(runtime()?, class)?),
        })
    }
}

/// A performance variable.
pub struct Counter {
    /// Its owner, a dot, and what it counts.
    pub name: &'static str,
}

/// There are none until MPI has started, and has opened its rails.
pub fn counters() -> &'static [Counter] {
    static COUNTERS: OnceLock<Vec<Counter>> = OnceLock::new();
    let Ok(runtime) = runtime() else { return &[] };
    COUNTERS.get_or_init(|| runtime.counters().iter().map(|it| Counter { name: it.0 }).collect())
}

impl Counter {
    fn parts(&self) -> (&'static str, &'static str) {
        self.name.split_once('.').unwrap_or(("engine", self.name))
    }

    /// Whether it says how things stand, and so may fall.
    pub fn is_level(&self) -> bool {
        self.name.ends_with("_held") || self.name.ends_with("_polled")
    }

    pub fn class(&self) -> c_int {
        match self.name {
            _ if self.is_level() => MPI_T_PVAR_CLASS_LEVEL,
            name if name.contains("bytes") => MPI_T_PVAR_CLASS_AGGREGATE,
            _ => MPI_T_PVAR_CLASS_COUNTER,
        }
    }

    pub fn description(&self) -> String {
        let ((owner, what), when) = (self.parts(), if self.is_level() { "now" } else { "so far" });
        format!("{owner}: {}, {when}.", what.replace('_', " "))
    }

    pub fn read(&self) -> Result<u64> {
        let found = runtime()?.counters().into_iter().find(|it| it.0 == self.name);
        found
            .map(|it| it.1)
            .ok_or_else(|| Error::new(MPI_T_ERR_NOT_ACCESSIBLE, "its rail has closed"))
    }
}

pub struct Category {
    pub name: &'static str,
    pub description: String,
    pub controls: Range<usize>,
    pub counters: Vec<usize>,
}

pub fn categories() -> Vec<Category> {
    let of_controls = |name, description: &str, controls| Category {
        name,
        description: description.into(),
        controls,
        counters: Vec::new(),
    };
    let (settings, controls) = (settings::ALL.len(), CONTROLS.len());
    let mut all = vec![
        of_controls("settings", "The environment variables that Staunch reads.", 0..settings),
        of_controls("faults", "The level, and what survives each error class.", settings..controls),
    ];
    for (index, counter) in counters().iter().enumerate() {
        let (owner, _) = counter.parts();
        match all.iter_mut().find(|it| it.name == owner) {
            Some(category) => category.counters.push(index),
            None => all.push(Category {
                counters: vec![index],
                ..of_controls(owner, &format!("What `{owner}` counts."), 0..0)
            }),
        }
    }
    all
}
