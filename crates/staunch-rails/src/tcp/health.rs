//! What the kernel knows of a connection.

use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use staunch_core::rail::Health;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::stream::Stream;

/// A few short messages can wait for a timeout or for pacing, on a path that is far from full.
const BACKLOG_BYTES: u32 = 24 << 10;

/// The front of Linux's `struct tcp_info`, of which C libraries declare different amounts. An older
/// kernel fills less.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Info {
    _flags_and_timers: [u32; 4],
    snd_mss: u32,
    _rcv_mss: u32,
    unacked: u32,
    _losses_and_times: [u32; 10],
    rtt: u32,
    _windows: [u32; 7],
    total_retrans: u32,
    _pacing: [u64; 2],
    bytes_acked: u64,
    _received_and_segments: [u64; 2],
    notsent_bytes: u32,
    _min_rtt_and_segments_in: [u32; 2],
    data_segs_out: u32,
    _delivery_rate: u64,
    busy_time: u64,
    rwnd_limited: u64,
    _limits_and_totals: [u64; 4],
    dsack_dups: u32,
    _reordering: [u32; 2],
    snd_wnd: u32,
}

const _: () = assert!(size_of::<Info>() == 232);

impl Stream {
    pub fn health(&self) -> Option<Health> {
        let mut info = Info::new_zeroed();
        // Where the kernel does not say, the peer is taken to have room.
        info.snd_wnd = u32::MAX;
        let (socket, bytes) = (self.as_fd().as_raw_fd(), info.as_mut_bytes());
        let (start, mut len) = (bytes.as_mut_ptr().cast(), bytes.len() as libc::socklen_t);
        // SAFETY: the kernel writes at most `len` bytes, and any bytes are an `Info`.
        if unsafe { libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, start, &mut len) }
            != 0
        {
            return None;
        }
        let in_flight = u64::from(info.unacked) * u64::from(info.snd_mss);
        let has_room = in_flight + 2 * u64::from(info.snd_mss) <= info.snd_wnd.into();
        Some(Health {
            delivered: info.bytes_acked,
            busy: Duration::from_micros(info.busy_time.saturating_sub(info.rwnd_limited)),
            is_saturated: info.notsent_bytes >= BACKLOG_BYTES && has_room,
            round_trip: Duration::from_micros(info.rtt.into()),
            packets: info.data_segs_out.into(),
            // A late acknowledgement causes repeats of packets that had arrived.
            repeats: info.total_retrans.saturating_sub(info.dsack_dups).into(),
        })
    }
}
