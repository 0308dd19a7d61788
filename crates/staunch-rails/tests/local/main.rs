//! The host board, the shm rail and routing, with real threads and real processes.
#![cfg(not(loom))]

mod deaths;
mod frames;
mod joining;
mod process;
mod reads;
mod routing;
mod sleeping;
mod stalls;
mod support;
mod threads;
mod windows;
