//! Collectives, as schedules of send, receive and reduce steps.

pub mod schedule;
