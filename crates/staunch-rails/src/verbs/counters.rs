//! What the rail has done so far.

use staunch_core::memory::Source;
use staunch_core::rail::Access;

use crate::errand::Errand;

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Debug, Default)]
        pub struct Counters { $($(#[$doc])* pub $name: u64,)* }

        impl Counters {
            pub fn report(&self, is_spare: bool, report: &mut dyn FnMut(&'static str, u64)) {
                $(
                    let names = [
                        concat!("verbs.", stringify!($name)),
                        concat!("verbs.spare.", stringify!($name)),
                    ];
                    report(names[usize::from(is_spare)], self.$name);
                )*
            }
        }
    };
}

counters! {
    frames_sent,
    frames_received,
    /// Sends, reads and writes posted on connections.
    work_requests,
    /// Calls that gave the adapter one of those, or a chain of receives.
    doorbells,
    /// Of work requests and of receives on connections.
    completions,
    inline_sends,
    signalled_sends,
    /// Payload in frames sent and received.
    bytes_copied,
    /// In reads that ended whole.
    rdma_read_bytes,
    /// Accesses to windows that ended whole, and their bytes.
    puts,
    put_bytes,
    gets,
    get_bytes,
    /// Puts that were posted inline.
    inline_puts,
    /// Of memory other than the rail's own buffers.
    registrations,
    failed_registrations,
    /// Because stalled connections held all the others.
    bounce_buffers_added,
    /// Attempts to connect, whichever end began them.
    dials,
    /// Connections that ended after they were up, other than by `close`.
    breaks,
    /// Receives that a broken connection had begun to fill, and the provider never completed.
    receive_buffers_recovered,
    /// Datagrams that were malformed, lacked the job's proof, or were meant for another process.
    stray_packets,
}

impl Counters {
    pub fn count_whole(&mut self, errand: Errand, local: Access) {
        let (count, bytes) = match (errand, local) {
            (Errand::Read(_), _) => (&mut 0, &mut self.rdma_read_bytes),
            (_, Access::Put(_)) => (&mut self.puts, &mut self.put_bytes),
            (_, Access::Get(_)) => (&mut self.gets, &mut self.get_bytes),
        };
        *count += 1;
        *bytes += local.bytes().len() as u64;
    }

    #[inline(always)]
    pub fn count_send(&mut self, payload: Source<'_>, signalled: bool) {
        self.frames_sent += 1;
        self.signalled_sends += u64::from(signalled);
        self.bytes_copied += payload.len() as u64;
    }
}
