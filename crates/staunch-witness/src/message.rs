//! What ranks and witnesses say to each other.
//!
//! ```text
//! | kind: 2 | present: 2 | subject: 4 | first: 4 | second: 4 |     little-endian
//! ```
//!
//! `present` has a bit for each of `first` and `second` that holds a value.

use staunch_core::Peer;
use staunch_pmi::OnDeath;
use staunch_rails::Testimony;
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// How far a rank has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It has said nothing, to its witness or its launcher.
    Silent,
    /// It has opened its PMI session.
    Starting,
    /// Start-up is complete.
    Running(OnDeath),
    /// It has finalized.
    Left,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Question {
    Subscribe,
    Inquire {
        overdue: bool,
    },
    /// It subscribes too.
    Kill {
        code: i32,
        /// The rank that wanted it, for which the asker may be acting.
        by: Peer,
    },
    /// The asker has heard of the subject's end.
    Acknowledge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Subscribed,
    Testimony(Testimony),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Message {
    Question(Peer, Question),
    Answer(Peer, Answer),
    /// From a rank to its own witness.
    Reached(Stage),
    /// The same. The job's secret follows it, and it carries the board and any UDP sockets.
    Register {
        slot: u32,
    },
    /// From a newcomer to the launcher: it wants a slot on the host that has this key.
    AskSeat(u64),
    /// The answer, which carries the board.
    Seat(Result<u32, NoSeat>),
    /// From the launcher: the rank's roster has news.
    Ring,
}

/// Why a process cannot come into a running job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its variant")]
pub enum NoSeat {
    #[error(
        "a new process must be on a host that the job began on, but its STAUNCH_HOST or network namespace is another"
    )]
    OtherHost,
    #[error(
        "this host has no room for another process: it holds 4096, with those that have ended and that some rank has yet to release"
    )]
    Full,
    #[error("the link to the launcher is closed: a wrapper must leave it open")]
    Unlinked,
}

/// A [`Message`] as bytes.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Packet {
    kind: U16,
    present: U16,
    subject: U32,
    values: [U32; 2],
}

impl Message {
    pub fn pack(self) -> Packet {
        const NONE: [Option<u32>; 2] = [None; 2];
        let (kind, subject, values) = match self {
            Self::Question(subject, question) => match question {
                Question::Subscribe => (1, subject, NONE),
                Question::Inquire { overdue } => (2, subject, [Some(overdue.into()), None]),
                Question::Kill { code, by } => (3, subject, [Some(code as u32), Some(by)]),
                Question::Acknowledge => (4, subject, NONE),
            },
            Self::Answer(subject, Answer::Subscribed) => (5, subject, NONE),
            Self::Answer(subject, Answer::Testimony(testimony)) => match testimony {
                Testimony::Died { last_vote, abort } => {
                    (6, subject, [last_vote, abort.map(|code| code as u32)])
                }
                Testimony::Finalized { last_vote } => (7, subject, [last_vote, None]),
                Testimony::Held => (8, subject, NONE),
            },
            Self::Reached(Stage::Silent) => (9, 0, NONE),
            Self::Reached(Stage::Starting) => (10, 0, NONE),
            Self::Reached(Stage::Running(OnDeath::EndJob)) => (11, 0, NONE),
            Self::Reached(Stage::Running(OnDeath::Continue)) => (12, 0, NONE),
            Self::Reached(Stage::Left) => (13, 0, NONE),
            Self::Register { slot } => (14, 0, [Some(slot), None]),
            Self::AskSeat(key) => (15, 0, [Some(key as u32), Some((key >> 32) as u32)]),
            Self::Seat(Ok(slot)) => (16, 0, [Some(slot), None]),
            Self::Seat(Err(NoSeat::Full)) => (17, 0, NONE),
            Self::Seat(Err(_)) => (18, 0, NONE),
            Self::Ring => (19, 0, NONE),
        };
        let present = u16::from(values[0].is_some()) | u16::from(values[1].is_some()) << 1;
        let values = values.map(|value| value.unwrap_or(0).into());
        Packet { kind: kind.into(), present: present.into(), subject: subject.into(), values }
    }
}

impl Packet {
    pub fn unpack(&self) -> Option<Message> {
        let value = |at: usize| (self.present.get() >> at & 1 == 1).then(|| self.values[at].get());
        let ask = |question| Message::Question(self.subject.get(), question);
        let testify = |it| Message::Answer(self.subject.get(), Answer::Testimony(it));
        Some(match self.kind.get() {
            1 => ask(Question::Subscribe),
            2 => ask(Question::Inquire { overdue: value(0)? != 0 }),
            3 => ask(Question::Kill { code: value(0)? as i32, by: value(1)? }),
            4 => ask(Question::Acknowledge),
            5 => Message::Answer(self.subject.get(), Answer::Subscribed),
            6 => {
                let abort = value(1).map(|code| code as i32);
                testify(Testimony::Died { last_vote: value(0), abort })
            }
            7 => testify(Testimony::Finalized { last_vote: value(0) }),
            8 => testify(Testimony::Held),
            9 => Message::Reached(Stage::Silent),
            10 => Message::Reached(Stage::Starting),
            11 => Message::Reached(Stage::Running(OnDeath::EndJob)),
            12 => Message::Reached(Stage::Running(OnDeath::Continue)),
            13 => Message::Reached(Stage::Left),
            14 => Message::Register { slot: value(0)? },
            15 => Message::AskSeat(u64::from(value(0)?) | u64::from(value(1)?) << 32),
            16 => Message::Seat(Ok(value(0)?)),
            17 => Message::Seat(Err(NoSeat::Full)),
            18 => Message::Seat(Err(NoSeat::OtherHost)),
            19 => Message::Ring,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_that_can_be_read_is_written_back_the_same() {
        let mut kinds = std::collections::BTreeSet::new();
        for (kind, present) in (0..24).flat_map(|kind| (0..4).map(move |present| (kind, present))) {
            let (subject, values) = (7.into(), [0.into(), u32::MAX.into()]);
            let packet = Packet { kind: kind.into(), present: present.into(), subject, values };
            if let Some(message) = packet.unpack() {
                assert_eq!(message.pack().kind, kind);
                assert_eq!(message.pack().unpack(), Some(message));
                kinds.insert(kind);
            }
        }
        assert!(kinds.into_iter().eq(1..=19));
    }
}
