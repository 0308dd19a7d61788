//! The toll: all that a rank knows of the dead and the doomed, and how it reaches the others.

use super::Engine;
use super::sentence::Sentences;
use crate::membership::{Flood, RankSet};
use crate::memory::Source;
use crate::rail::{Rail, Urgency};
use crate::vigil::Electorate;
use crate::wire::{Kind, Malformed, Reader};
use crate::{Evidence, Peer};

#[derive(Default)]
pub(super) struct Tolls {
    /// Grows whenever there is something that others cannot be counted on to know.
    edition: u32,
    /// The edition that the flood is spreading.
    flooding: u32,
    flood: Flood,
}

impl Tolls {
    pub fn renew(&mut self) {
        self.edition += 1;
    }

    /// Where all see each death for themselves, no toll is sent until there is other news.
    pub fn is_spreading(&self) -> bool {
        self.edition > 0
    }
}

impl<R: Rail> Engine<R> {
    pub(super) fn spread_toll(&mut self) {
        let tolls = &mut self.tolls;
        if tolls.flooding != tolls.edition && !self.has_parted && !self.is_excluded {
            tolls.flooding = tolls.edition;
            tolls.flood.renew();
            tolls.flood.next_targets(&self.job).into_iter().for_each(|peer| self.send_toll(peer));
        }
    }

    /// Sends the latest edition, unless the peer has had it.
    pub(super) fn send_toll(&mut self, peer: Peer) {
        let edition = self.tolls.edition;
        let lacks_it =
            |link: &mut super::Link| std::mem::replace(&mut link.toll, edition) != edition;
        if peer != self.config.me && self.link(peer).is_some_and(lacks_it) {
            let mut body = Vec::new();
            self.job.dead.write(&mut body);
            self.liveness.vigil.electorate.write(&mut body);
            self.sentences.write(&mut body);
            self.send_control(peer, self.job_label(Kind::Toll), &body, Urgency::Urgent);
        }
    }

    pub(super) fn on_toll(&mut self, body: Source<'_>) -> Result<(), Malformed> {
        let (reader, size) = (&mut Reader(body), self.config.size);
        let dead = RankSet::read(reader, size)?;
        let electorate = Electorate::read(reader, size)?;
        let sentences = Sentences::read(reader, size)?;
        let is_news = !self.job.gone.covers(&dead)
            | self.liveness.vigil.electorate.merge(&electorate)
            | self.sentences.merge(sentences);
        if is_news {
            self.tolls.renew();
            dead.iter().for_each(|peer| self.note_death(peer, Evidence::Report));
            // With deaths to settle, it goes on once they are, to neighbours that live.
            if self.reported_deaths.is_empty() {
                self.spread_toll();
            }
        }
        Ok(())
    }
}
