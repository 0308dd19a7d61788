//! The command line.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::RangedU64ValueParser;

/// Solves the heat equation on a square plate, and goes on when ranks die.
#[derive(clap::Parser)]
#[command(name = "heat")]
pub struct Options {
    /// The number of cells on a side of the plate
    #[arg(long, value_name = "CELLS", default_value_t = 256)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(3..=1 << 20))]
    pub size: usize,

    /// The number of time steps
    #[arg(long, default_value_t = 1000)]
    pub steps: u64,

    /// The number of steps between checkpoints
    #[arg(long, value_name = "STEPS", default_value = "100")]
    pub checkpoint_every: NonZeroU64,

    /// Write the final plate here, row by row, as doubles in this machine's byte order
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Replace the dead, and go on without them only if no replacement can be had
    #[arg(long)]
    pub rebuild: bool,

    /// Have RANK send itself SIGKILL once it has taken STEP steps; can be repeated, and a
    /// replacement follows those that lie beyond its first checkpoint
    #[arg(long, value_name = "RANK@STEP")]
    pub kill: Vec<Kill>,

    /// Have rank 0 wait for a line of input after STEP steps, so that a fault can be made by hand
    #[arg(long, value_name = "STEP")]
    pub pause: Option<u64>,
}

impl Options {
    /// Whether they make sense for a job of `ranks`.
    pub fn check(&self, ranks: usize) -> Result<(), String> {
        let &Self { size, steps, .. } = self;
        if size < ranks {
            return Err(format!("{size} rows are too few for {ranks} ranks"));
        }
        match self.kill.iter().find(|kill| kill.rank >= ranks || kill.step > steps) {
            Some(Kill { rank, step }) => Err(format!(
                "cannot kill {rank}@{step} in a job of {ranks} ranks and {steps} steps"
            )),
            None => Ok(()),
        }
    }
}

/// A planned death.
#[derive(Clone, Copy)]
pub struct Kill {
    /// The victim's rank in its world.
    pub rank: usize,
    pub step: u64,
}

impl FromStr for Kill {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_once('@')
            .and_then(|(rank, step)| {
                Some(Self { rank: rank.parse().ok()?, step: step.parse().ok()? })
            })
            .ok_or("expected a rank and a step, such as 2@550")
    }
}
