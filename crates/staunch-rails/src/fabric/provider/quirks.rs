//! What a provider does that its description does not tell.

/// Known by a provider's name, from its source or from running it.
#[derive(Clone, Copy)]
pub struct Quirks {
    /// Registered memory counts against the limit on locked memory.
    pub pins_memory: bool,
    /// What arrives makes the completion queue's descriptor readable. Under manual progress nothing
    /// promises that, and psm2 gives a descriptor that only its own polls signal.
    pub signals_arrivals: bool,
    /// A dial that a closed endpoint had half accepted stays with the domain, whose other endpoints
    /// then follow it into freed memory.
    pub keeps_half_dials: bool,
    /// It aborts the process if traffic of its own fails, as to a lost host, and the endpoint has no
    /// event queue to report that to.
    pub needs_event_queue: bool,
    /// See [`super::old_tcp`].
    pub is_old_tcp: bool,
}

impl Quirks {
    /// `provider` is the core provider and its layers, and `version` is libfabric's.
    pub fn of(provider: &str, version: u32) -> Self {
        let is_tcp = matches!(provider, "tcp" | "net" | "tcp;ofi_rxm" | "net;ofi_rxm");
        Self {
            pins_memory: !is_tcp,
            signals_arrivals: is_tcp || provider == "verbs;ofi_rxm",
            keeps_half_dials: matches!(provider, "tcp" | "net"),
            needs_event_queue: provider == "efa",
            is_old_tcp: provider == "tcp;ofi_rxm" && version < super::old_tcp::FIXED_IN,
        }
    }
}
