//! Abort and kill: processes that are to end on request.
//!
//! A sentence travels in the toll, so it reaches everyone whoever dies. A process that learns of
//! its own passes the toll on, and then its owner ends it. In case it cannot, because it is
//! stopped, the rank that asked and the rank that watches it have its witness kill it. They do so
//! only if they are to live themselves, and so can be relied on to spread the rest of the sentence.

use std::collections::BTreeMap;

use zerocopy::IntoBytes;

use super::{Engine, Witnesses};
use crate::membership::RankSet;
use crate::rail::Rail;
use crate::wire::{Malformed, Reader};
use crate::{Fault, Peer};

#[derive(Debug, Default)]
pub(super) struct Sentences {
    /// A process is in at most one set: that of the first code to be heard here. With each code
    /// goes the rank that asked.
    by_code: BTreeMap<(i32, Peer), RankSet>,
    /// Those that this rank asked for, and has yet to pass on to their witnesses.
    requested: Vec<Peer>,
    enforced: RankSet,
}

impl Sentences {
    pub fn is_empty(&self) -> bool {
        self.by_code.is_empty()
    }

    fn of(&self, peer: Peer) -> Option<(i32, Peer)> {
        self.by_code.iter().find(|(_, peers)| peers.contains(peer)).map(|(&key, _)| key)
    }

    /// Says whether it is news.
    pub fn add(&mut self, peer: Peer, code: i32, by: Peer) -> bool {
        let is_news = self.of(peer).is_none();
        if is_news {
            self.by_code.entry((code, by)).or_default().insert(peer);
        }
        is_news
    }

    pub fn merge(&mut self, other: Self) -> bool {
        let mut is_news = false;
        for ((code, by), peers) in other.by_code {
            peers.iter().for_each(|peer| is_news |= self.add(peer, code, by));
        }
        is_news
    }

    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend((self.by_code.len() as u32).as_bytes());
        for ((code, by), peers) in &self.by_code {
            bytes.extend(code.as_bytes());
            bytes.extend(by.as_bytes());
            peers.write(bytes);
        }
    }

    pub fn read(reader: &mut Reader<'_>, size: u32) -> Result<Self, Malformed> {
        let count: u32 = reader.read()?;
        let by_code = (0..count).map(|_| {
            let (code, by): (i32, Peer) = (reader.read()?, reader.read()?);
            if by < size { Ok(((code, by), RankSet::read(reader, size)?)) } else { Err(Malformed) }
        });
        Ok(Self { by_code: by_code.collect::<Result<_, _>>()?, ..Self::default() })
    }
}

impl<R: Rail> Engine<R> {
    /// Has those of `peers` that live end with `code`. They may include this process. It takes full
    /// effect at the next [`Self::tick`].
    pub fn sentence(&mut self, peers: impl IntoIterator<Item = Peer>, code: i32) {
        for peer in peers.into_iter().filter(|&peer| !self.job.gone.contains(peer)) {
            self.sentences.add(peer, code, self.config.me);
            self.sentences.requested.push(peer);
        }
        self.tolls.renew();
        self.spread_toll();
    }

    /// The code with which a process was aborted or killed, or is about to be. If it is this one,
    /// its owner must end it as soon as its frames have gone.
    pub fn abort_code(&self, peer: Peer) -> Option<i32> {
        self.sentences.of(peer).map(|(code, _)| code)
    }

    /// If this process is to end, its code and the rank that asked.
    pub fn own_sentence(&self) -> Option<(i32, Peer)> {
        self.sentences.of(self.config.me)
    }

    /// The fault as the program is to see it.
    #[cold]
    pub(super) fn explain(&self, fault: Fault) -> Fault {
        match fault {
            Fault::ProcFailed(peer) if self.abort_code(peer).is_some() => Fault::ProcAborted(peer),
            Fault::ProcFailed(peer) if self.growth.left.contains(peer) => Fault::Left(peer),
            Fault::Revoked if self.is_excluded => Fault::Excluded,
            _ => fault,
        }
    }

    pub(super) fn carry_out_sentences(&mut self, witnesses: &mut impl Witnesses) {
        let sentences = &mut self.sentences;
        if sentences.is_empty() || sentences.of(self.config.me).is_some() {
            return;
        }
        for peer in std::mem::take(&mut sentences.requested).into_iter().chain(self.job.successor())
        {
            let is_due = !sentences.enforced.contains(peer) && !self.job.gone.contains(peer);
            if let Some((code, by)) = sentences.of(peer).filter(|_| is_due) {
                sentences.enforced.insert(peer);
                witnesses.kill(peer, code, by);
            }
        }
    }
}
