//! A third kind of run, with no dice: what each protocol costs as the job grows.

mod job;
mod protocols;

use std::fmt;

use job::Job;
use protocols::{PROTOCOLS, Protocol};

/// The sizes of job that `--scale` compares.
pub const SIZES: [u32; 3] = [64, 512, 4096];

/// A tree gains whole levels, so its figures lie a little to either side of the logarithm.
const SLACK: f64 = 1.25;

#[derive(Clone, Copy, Debug)]
struct Cost {
    rounds: u64,
    /// Frames that a rank sends, on average.
    mean: f64,
    /// Frames that the busiest rank sends and receives.
    busiest: u64,
}

/// The cost of every protocol at some sizes. It is displayed as Markdown.
pub struct Table {
    sizes: Vec<u32>,
    rows: Vec<(&'static Protocol, Vec<Cost>)>,
}

impl Table {
    /// Runs each protocol at each of `sizes`, which rise from at least 32. It panics if one hangs or
    /// has a wrong result.
    pub fn measure(sizes: &[u32]) -> Self {
        let cost = |protocol: &Protocol, size| {
            let mut job = Job::new(size);
            (protocol.play)(&mut job);
            job.cost()
        };
        let row = |protocol| (protocol, sizes.iter().map(|&size| cost(protocol, size)).collect());
        Self { sizes: sizes.to_vec(), rows: PROTOCOLS.iter().map(row).collect() }
    }

    /// Names each figure that has grown faster than it may since the smallest size.
    pub fn check(&self) -> Result<(), String> {
        let mut excesses = Vec::new();
        for (Protocol { name, has_caller, .. }, costs) in &self.rows {
            let (small, base) = (f64::from(self.sizes[0]), costs[0]);
            for (&size, cost) in self.sizes.iter().zip(costs) {
                let (logarithmic, linear) = (f64::from(size).log(small), f64::from(size) / small);
                let at_busiest = if *has_caller { linear } else { logarithmic };
                for (what, base, figure, growth) in [
                    ("rounds", base.rounds as f64, cost.rounds as f64, logarithmic),
                    ("frames for each rank", base.mean, cost.mean, logarithmic),
                    ("frames at one rank", base.busiest as f64, cost.busiest as f64, at_busiest),
                ] {
                    let most = base * growth * SLACK;
                    if figure > most {
                        excesses.push(format!(
                            "{name}: {figure:.1} {what} among {size}, where {most:.1} are allowed"
                        ));
                    }
                }
            }
        }
        if excesses.is_empty() { Ok(()) } else { Err(excesses.join("\n")) }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self.sizes.iter().map(u32::to_string).collect();
        writeln!(
            out,
            "| At {} ranks | Rounds | Frames sent, mean | Sent and received, busiest rank |",
            sizes.join(" / ")
        )?;
        writeln!(out, "|---|--:|--:|--:|")?;
        for (Protocol { name, .. }, costs) in &self.rows {
            let cell = |text: fn(&Cost) -> String| costs.iter().map(text).collect::<Vec<_>>();
            let cells = [
                cell(|cost| cost.rounds.to_string()),
                cell(|cost| format!("{:.1}", cost.mean)),
                cell(|cost| cost.busiest.to_string()),
            ];
            writeln!(out, "| {name} | {} |", cells.map(|it| it.join(" / ")).join(" | "))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_protocol_outgrows_the_logarithm() {
        assert_eq!(Table::measure(&SIZES[..2]).check(), Ok(()));
    }

    #[test]
    fn the_check_refuses_even_the_square_of_the_logarithm() {
        let check = |frames: fn(u32) -> u32| {
            let cost = |size| Cost { rounds: 1, mean: 1.0, busiest: frames(size).into() };
            Table { sizes: SIZES.into(), rows: vec![(&PROTOCOLS[0], SIZES.map(cost).into())] }
                .check()
        };
        assert_eq!(check(u32::ilog2), Ok(()));
        assert!(check(|size| size.ilog2().pow(2)).is_err_and(|it| it.contains("among 4096")));
    }
}
