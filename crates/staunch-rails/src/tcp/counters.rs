//! What the rail counts.

macro_rules! counters {
    ($($name:ident),+ $(,)?) => {
        #[derive(Default)]
        pub struct Counters {
            $(pub $name: u64,)+
        }

        impl Counters {
            /// The bytes of reads that have moved, either way.
            pub fn copied(&self) -> u64 {
                self.bytes_read + self.bytes_served
            }

            pub fn report(&self, report: &mut dyn FnMut(&'static str, u64)) {
                $(report(concat!("tcp.", stringify!($name)), self.$name);)+
            }
        }
    };
}

counters! {
    frames_sent,
    frames_gathered,
    frames_received,
    batches,
    writes,
    short_writes,
    receives,
    bytes_served,
    bytes_read,
    failed_reads,
    leads,
    wasted_leads,
    dials,
    failed_dials,
    connections,
    breaks,
    garbled_records,
    refused_strangers,
    refused_versions,
    refused_jobs,
    refused_relays,
    refused_proofs,
    refused_idle,
    refused_excess,
    descriptor_shortages,
}
