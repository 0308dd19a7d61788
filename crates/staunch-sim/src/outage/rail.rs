//! One rank's end of the cluster's links.

use std::cell::RefCell;
use std::rc::Rc;

use staunch_core::memory::Source;
use staunch_core::rail::{Event, Full, Header, Limits, Path, Rail, Urgency};
use staunch_core::{Peer, Roster};

use super::cluster::Cluster;
use super::inbox::Frame;

pub struct ClusterRail {
    cluster: Rc<RefCell<Cluster>>,
    me: Peer,
    payload: Vec<u8>,
}

impl ClusterRail {
    pub fn new(cluster: Rc<RefCell<Cluster>>, me: Peer) -> Self {
        Self { cluster, me, payload: Vec::new() }
    }

    fn next_frame(&mut self, wanted: impl Fn(Peer) -> bool) -> Option<Event<'_>> {
        let cluster = &mut *self.cluster.borrow_mut();
        let (peer, Frame { header, payload, .. }) =
            cluster.inboxes[self.me as usize].pop(cluster.now, wanted)?;
        self.payload = payload;
        Some(Event::Frame { peer, header, payload: self.payload[..].into() })
    }
}

// SAFETY: a payload is kept until the next event, a send copies, and no memory is exposed.
unsafe impl Rail for ClusterRail {
    fn limits(&self, peer: Peer) -> Limits {
        let lossless = self.cluster.borrow().share_host(self.me, peer);
        Limits { max_payload: Limits::MIN_PAYLOAD, eager: 64, lossless }
    }

    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        self.send_by(peer, 0, header, payload, urgency)
    }

    fn roster(&mut self) -> Option<Roster> {
        let roster = self.cluster.borrow_mut().register.as_mut()?.read(self.me, 0)?;
        Some(Roster::from_bytes(&roster.to_bytes()).expect("a roster survives the wire"))
    }

    fn paths(&self, _: Peer) -> Path {
        self.cluster.borrow().paths
    }

    fn sever(&mut self, peer: Peer, path: Path) {
        self.cluster.borrow_mut().reset(self.me, peer, path);
        self.cluster.borrow_mut().reset(peer, self.me, path);
    }

    fn send_by(
        &mut self,
        peer: Peer,
        path: Path,
        header: Header,
        payload: Source<'_>,
        _: Urgency,
    ) -> Result<(), Full> {
        let cluster = &mut *self.cluster.borrow_mut();
        let is_cut = cluster.is_cut(self.me, peer, path);
        let delay = if cluster.share_host(self.me, peer) {
            0
        } else {
            cluster.dice.skewed(cluster.latency)
        };
        let inbox = &mut cluster.inboxes[peer as usize];
        if !inbox.has_room(self.me, path, is_cut) {
            return Err(Full);
        }
        let frame = Frame { due: cluster.now + delay, header, payload: payload.to_vec() };
        inbox.push(self.me, path, frame);
        cluster.trace(format_args!("rank {} to {peer} by {path}: {header}", self.me));
        Ok(())
    }

    fn poll(&mut self) -> Option<Event<'_>> {
        let broken = self.cluster.borrow_mut().breaks[self.me as usize].pop();
        let Some((peer, path)) = broken else { return self.next_frame(|_| true) };
        self.cluster.borrow_mut().inboxes[peer as usize].lane(self.me, path).is_unreported = false;
        Some(Event::Broken { peer })
    }

    fn drain(&mut self, peer: Peer) -> Option<Event<'_>> {
        self.next_frame(|from| from == peer)
    }

    /// The engine itself takes nothing more from a peer that it has given up.
    fn close(&mut self, _: Peer) {}
}
