//! What a seed stands for. Each run draws its own odds, so that some lean hard on one kind of fault.

use staunch_core::rail::Limits;
use staunch_core::{Config, Hosts, Peer, Supply, Tuning};

use crate::agenda::Time;
use crate::dice::Dice;
use crate::reaper::Moment;

#[derive(Debug)]
pub struct Scenario {
    pub size: u32,
    pub crowded: bool,
    pub hosts: Hosts,
    pub spread_deaths: bool,
    pub fail_atomic: bool,
    pub tuning: Tuning,
    pub network: NetworkPlan,
    pub deaths: DeathPlan,
    pub program: ProgramPlan,
    /// Present if the program is the one that rebuilds.
    pub rebuilds: Option<RebuildPlan>,
    /// The longest that one turn of each rank takes.
    pub paces: Vec<Time>,
    /// Present if the program is the one that uses windows.
    pub windows: Option<WindowPlan>,
    /// Between the timed turns of a keeper.
    pub keeper_period: Time,
    /// How long a call sleeps before it asks for its outlook.
    pub stall: Time,
}

#[derive(Debug)]
pub struct NetworkPlan {
    pub limits: Limits,
    /// Frames that one direction of a connection holds.
    pub room: usize,
    pub latency: Time,
    /// The most connections that break by themselves, and the odds for each frame.
    pub breaks: u32,
    pub break_chance: f64,
    /// For a message to be part of a burst.
    pub batch_chance: f64,
    pub expose_chance: f64,
    /// For a read to be declined, and again for it to fail.
    pub read_trouble_chance: f64,
}

#[derive(Debug)]
pub struct WindowPlan {
    /// Ranks of one host map each other's memory.
    pub maps: bool,
    /// A fault at a rank outdates all of its keys.
    pub outdates_keys: bool,
}

#[derive(Debug)]
pub struct DeathPlan {
    pub most: u32,
    /// The moments that invite a death, and the odds at each.
    pub aims: Vec<Moment>,
    pub chance: f64,
    /// For a death to bring another close behind it.
    pub cascade_chance: f64,
    /// Early attempts on the lives of even ranks, which make sets of ranks long.
    pub scattered: u32,
    /// The longest that a rank takes to be told.
    pub notice_delay: Time,
}

#[derive(Debug)]
pub struct ProgramPlan {
    pub seed: u64,
    pub steps: u32,
    /// The share of steps that are agreements and recoveries.
    pub repair_chance: f64,
    /// For a rank to revoke when it meets a fault.
    pub revoke_chance: f64,
    /// Ranks revoke and abandon collectives with no fault to make them.
    pub disrupts: bool,
    /// The share of steps that change the policy, beside the first, if there are any.
    pub policy_chance: f64,
    /// The share of recoveries that are in place.
    pub in_place_chance: f64,
    /// For a start to be tried first with the request table full.
    pub squeeze_chance: f64,
    pub compute_chance: f64,
    /// Ranks that finalize early, and the step that each leaves out first.
    pub quitters: Vec<(Peer, u32)>,
    /// No rank but a quitter finalizes before all engines have been found empty.
    pub audits: bool,
}

#[derive(Debug)]
pub struct RebuildPlan {
    /// The last so many processes.
    pub spares: u32,
    pub supply: Supply,
    /// The most new processes that can be asked for.
    pub newcomers: u32,
    pub teams: u32,
    /// The most rebuilds that one process wants.
    pub rounds: u32,
    /// For a team to rebuild two communicators at once.
    pub twofold_chance: f64,
    /// For a process to finalize in a round, and again in a rebuild.
    pub quit_chance: f64,
}

impl Scenario {
    /// Makes it a job that has spares, and rebuilds.
    pub fn with_rebuilds(mut self, dice: &Dice) -> Self {
        let most = dice.pick(&[10, 10, 10, 32]);
        self.size = dice.within(2..=most);
        self.paces = self.paces.into_iter().cycle().take(self.size as usize).collect();
        self.hosts = draw_hosts(dice, self.size);
        self.deaths = DeathPlan {
            most: dice.pick(&[self.size / 3, self.size / 2, self.size - 1]),
            aims: Moment::ALL.into_iter().filter(|_| dice.chance(0.6)).collect(),
            chance: dice.pick(&[0.3, 1.0, 2.0]) / f64::from(self.size),
            scattered: 0,
            ..self.deaths
        };
        let supply = dice.pick(&[Supply::Spares, Supply::SparesAndNew]);
        let supply = if dice.chance(0.03) { Supply::Nothing } else { supply };
        let newcomers = if supply == Supply::SparesAndNew { dice.pick(&[2, 16, 16]) } else { 0 };
        self.deaths.most += dice.pick(&[0, newcomers]);
        let rebuilds = RebuildPlan {
            spares: dice.pick(&[0, 1, self.size / 2, self.size / 2, self.size * 3 / 4]),
            supply,
            newcomers,
            teams: dice.pick(&[1, 1, 2, 3]),
            rounds: dice.within(1..=8),
            twofold_chance: dice.pick(&[0.0, 0.3]),
            quit_chance: dice.pick(&[0.0, 0.0, 0.03]),
        };
        Self { rebuilds: Some(rebuilds), ..self }
    }

    /// The most processes that the job can have in all its life.
    pub fn capacity(&self) -> u32 {
        self.size + self.rebuilds.as_ref().map_or(0, |plan| plan.newcomers)
    }

    /// How many processes the first world has.
    pub fn ranks(&self) -> u32 {
        self.size - self.rebuilds.as_ref().map_or(0, |plan| plan.spares)
    }

    pub fn draw(dice: &Dice) -> Self {
        let size = match dice.below(10) {
            0..6 => dice.within(2..=8),
            6..9 => dice.within(9..=24),
            _ => dice.within(25..=64),
        };
        let slow_chance = dice.pick(&[0.0, 0.2]);
        Self {
            size,
            crowded: dice.chance(0.3),
            spread_deaths: dice.chance(0.5),
            fail_atomic: dice.chance(0.5),
            tuning: Tuning {
                credit_bytes: dice.pick(&[256, 1024, 4096, 64 << 10]),
                replay_bytes: dice.pick(&[128, 1024, 16 << 10]),
                batch_bytes: dice.pick(&[100, 2048, 64 << 10]),
                slice_bytes: dice.pick(&[20, 512, 64 << 10]),
                piece_bytes: dice.pick(&[37, 300, 8 << 10]),
                cached_bytes: dice.pick(&[1024, 8 << 20]),
                most_requests: 2000,
            },
            network: NetworkPlan::draw(dice),
            deaths: DeathPlan::draw(dice, size),
            program: ProgramPlan::draw(dice, size),
            rebuilds: None,
            paces: (0..size).map(|_| if dice.chance(slow_chance) { 5000 } else { 100 }).collect(),
            windows: None,
            keeper_period: dice.pick(&[10_000, 100_000]),
            stall: dice.pick(&[2000, 50_000, 5_000_000]),
            hosts: draw_hosts(dice, size),
        }
    }

    /// Makes it a job that uses windows.
    pub fn with_windows(mut self, dice: &Dice) -> Self {
        self.size = self.size.min(dice.pick(&[4, 8, 12]));
        self.hosts = draw_hosts(dice, self.size);
        self.program = ProgramPlan::draw(dice, self.size);
        // The least would cut every operation into single bytes, which makes a long run.
        self.tuning.replay_bytes =
            self.tuning.replay_bytes.max(dice.pick(&[128, 384, 512, 512, 512, 512]));
        self.deaths = DeathPlan {
            most: dice.pick(&[0, 1, 2, self.size - 1]).min(self.size - 1),
            aims: Moment::ALL.into_iter().filter(|_| dice.chance(0.5)).collect(),
            chance: dice.pick(&[0.03, 0.1, 0.5]) / f64::from(self.size),
            scattered: 0,
            ..self.deaths
        };
        let windows = WindowPlan { maps: dice.chance(0.5), outdates_keys: dice.chance(0.5) };
        Self { windows: Some(windows), ..self }
    }

    pub fn config(&self, me: Peer) -> Config {
        let Self { size, crowded, spread_deaths, tuning, .. } = *self;
        let hosts = self.hosts.clone();
        let (deadline, partition) = Default::default();
        let founder = Config {
            me,
            size,
            cohort: 0..size,
            world: 0..self.ranks(),
            spares: self.ranks()..size,
            crowded,
            spread_deaths,
            hosts,
            deadline,
            partition,
            fail_atomic: self.fail_atomic,
            notices: false,
            tuning,
        };
        if me < size {
            return founder;
        }
        Config { size: me + 1, cohort: me..me + 1, world: 0..0, hosts: Hosts::ONE, ..founder }
    }

    /// Whether nothing is planned that could make a call fail.
    pub fn is_calm(&self) -> bool {
        self.deaths.most == 0 && self.program.quitters.is_empty() && !self.program.disrupts
    }
}

/// One host or several, with ranks in blocks, in turn or at random.
fn draw_hosts(dice: &Dice, size: u32) -> Hosts {
    let (count, placement) = (dice.pick(&[1, 1, 2, 3, 5]), dice.below(3));
    let host = |rank: u32| match placement {
        0 => rank * count / size,
        1 => rank % count,
        _ => dice.within(0..=count - 1),
    };
    Hosts::from_labels((0..size).map(host).collect())
}

impl NetworkPlan {
    fn draw(dice: &Dice) -> Self {
        let max_payload = dice.pick(&[Limits::MIN_PAYLOAD, Limits::MIN_PAYLOAD, 1000, 8192]);
        let eager = dice.pick(&[0, 16, 100, max_payload, max_payload]);
        Self {
            limits: Limits { max_payload, eager, lossless: dice.chance(0.5) },
            room: dice.pick(&[1, 2, 8, 64]),
            latency: dice.pick(&[100, 2000, 20_000]),
            breaks: dice.pick(&[0, 10, 300]),
            break_chance: dice.pick(&[0.005, 0.05, 0.3]),
            batch_chance: dice.pick(&[0.0, 0.5, 1.0]),
            expose_chance: dice.pick(&[0.0, 0.5, 1.0, 1.0]),
            read_trouble_chance: dice.pick(&[0.0, 0.2]),
        }
    }
}

impl DeathPlan {
    fn draw(dice: &Dice, size: u32) -> Self {
        let aims = dice.shuffled(Moment::ALL).into_iter().take(1 + dice.below(4)).collect();
        let most = dice.pick(&[0, 1, 2, size / 2, size / 2, size - 1]).min(size - 1);
        let scatters = size > 24 && dice.chance(0.5);
        Self {
            most: if scatters { most.max(size / 2) } else { most },
            aims,
            chance: dice.pick(&[0.3, 1.0, 3.0]) / f64::from(size),
            cascade_chance: dice.pick(&[0.0, 0.5, 0.95]),
            scattered: if scatters { size } else { 0 },
            notice_delay: dice.pick(&[100, 10_000, 300_000]),
        }
    }
}

impl ProgramPlan {
    fn draw(dice: &Dice, size: u32) -> Self {
        let steps = dice.within(4..=if size > 24 { 12 } else { 30 });
        let quitters = dice.shuffled(0..size).into_iter().take(dice.pick(&[0, 0, 0, 0, 1, 3]));
        Self {
            seed: dice.word(),
            steps,
            repair_chance: dice.pick(&[0.05, 0.25, 0.7]),
            revoke_chance: dice.pick(&[0.0, 0.0, 0.3, 1.0]),
            disrupts: dice.chance(0.3),
            policy_chance: dice.pick(&[0.0, 0.02, 0.02, 0.2]),
            in_place_chance: dice.pick(&[0.0, 0.5, 1.0]),
            squeeze_chance: dice.pick(&[0.0, 0.0, 0.0, 0.002]),
            compute_chance: dice.pick(&[0.0, 0.02, 0.2]),
            quitters: quitters.map(|peer| (peer, dice.within(0..steps))).collect(),
            audits: dice.chance(0.5),
        }
    }

    /// Whether `peer` finalizes instead of taking part in `step`.
    pub fn has_quit(&self, peer: Peer, step: u32) -> bool {
        self.quitters.iter().any(|&(quitter, first)| quitter == peer && first <= step)
    }
}
