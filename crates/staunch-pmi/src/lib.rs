//! Both ends of the PMI-1 wire protocol.
