//! One direction between two ranks.

use std::collections::VecDeque;

use staunch_core::rail::{Header, Urgency};

use crate::agenda::Time;
use crate::dice::Dice;

pub struct Frame {
    pub header: Header,
    pub payload: Vec<u8>,
    pub urgency: Urgency,
}

/// As the sender has it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Connection {
    #[default]
    Idle,
    Dialling,
    Up,
    /// The sender has yet to be told. Meanwhile its frames are either lost or refused.
    Broken {
        swallows: bool,
    },
}

#[derive(Default)]
pub struct Lane {
    pub connection: Connection,
    /// The sender was refused, and is owed a wake-up.
    pub wants_room: bool,
    /// The receiver has given the sender up.
    pub closed: bool,
    pub arrived: VecDeque<Frame>,
    flying: VecDeque<(Time, Frame)>,
    /// Frames of old connections, which those of the new one may overtake.
    stragglers: Vec<(Time, Frame)>,
}

impl Lane {
    pub fn load(&self) -> usize {
        self.flying.len() + self.arrived.len()
    }

    /// Says when the frame arrives, which is not before those ahead of it.
    pub fn launch(&mut self, frame: Frame, earliest: Time) -> Time {
        let due = self.flying.back().map_or(earliest, |&(last, _)| last.max(earliest));
        self.flying.push_back((due, frame));
        due
    }

    /// A frame that may be the next to arrive.
    pub fn nearest(&self) -> Option<&Frame> {
        let first = self.stragglers.first().or(self.flying.front());
        first.filter(|_| !self.closed).map(|(_, frame)| frame)
    }

    /// Gives the highest urgency among the frames that are due by `time`, if there are any.
    pub fn land(&mut self, time: Time) -> Option<Urgency> {
        if self.closed {
            return None;
        }
        let known = self.arrived.len();
        let stragglers = self.stragglers.extract_if(.., |(due, _)| *due <= time);
        let punctual = std::iter::from_fn(|| self.flying.pop_front_if(|(due, _)| *due <= time));
        self.arrived.extend(stragglers.chain(punctual).map(|(_, frame)| frame));
        let urgencies = self.arrived.range(known..).map(|frame| frame.urgency);
        urgencies.max_by_key(|&urgency| urgency == Urgency::Urgent)
    }

    /// Loses some of the last frames and holds the others up by `lag`. Says when they arrive.
    pub fn sever(&mut self, dice: &Dice, lag: Time) -> Vec<Time> {
        self.connection = Connection::Broken { swallows: dice.chance(0.5) };
        self.flying.truncate(dice.below(self.flying.len() + 1));
        let known = self.stragglers.len();
        self.stragglers.extend(self.flying.drain(..).map(|(due, frame)| (due + lag, frame)));
        self.stragglers[known..].iter().map(|&(due, _)| due).collect()
    }
}
