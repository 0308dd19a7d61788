//! What the rail has done so far.

use staunch_core::rail::Access;

use crate::errand::Errand;

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Debug, Default)]
        pub struct Counters { $($(#[$doc])* pub $name: u64,)* }

        impl Counters {
            pub fn report(&self, report: &mut dyn FnMut(&'static str, u64)) {
                $(report(concat!("fabric.", stringify!($name)), self.$name);)*
            }
        }
    };
}

counters! {
    frames_sent,
    frames_received,
    /// Frames that needed no bounce buffer and no completion.
    frames_injected,
    /// Frames that completed before an earlier one.
    frames_reordered,
    /// Frames that were copied out of their buffer, because few were left posted.
    frames_spilled,
    /// Messages without a valid proof or token: a stranger's, garbled, or from before a break.
    messages_refused,
    /// The rail's own messages.
    control_sent,
    completions,
    /// Payload in frames sent and received.
    bytes_copied,
    /// In reads that ended whole.
    rdma_read_bytes,
    /// Accesses to windows that ended whole, and their bytes.
    puts,
    put_bytes,
    gets,
    get_bytes,
    /// Puts that were injected.
    inline_puts,
    /// Of memory other than the rail's own buffers.
    registrations,
    failed_registrations,
    /// Times that the provider said "try again".
    retries,
    /// Handshakes that succeeded.
    connections,
    /// Connections that ended after they were up, other than by `close`.
    breaks,
    /// Dials, frames and reads that the rail stopped waiting for.
    deadlines_passed,
    /// Times that the endpoint for reads was closed in order to stop them.
    endpoints_retired,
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
}
