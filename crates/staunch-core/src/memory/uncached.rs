//! A copy whose stores go round the caches, and so need not fetch the lines that they replace.

use super::{Sink, Source};

impl Sink<'_> {
    /// As [`Self::fill_from`], for bytes that will not be read soon.
    pub(crate) fn fill_uncached_from(self, source: Source<'_>) {
        #[cfg(target_arch = "x86_64")]
        {
            const LINE: usize = 64;
            let (from, to, len) = (source.start, self.start, self.len.min(source.len));
            let head = to.addr().wrapping_neg() % LINE;
            let lines = len.saturating_sub(head) / LINE;
            if lines > 0
                && from.addr().abs_diff(to.addr()) >= len
                && is_x86_feature_detected!("avx")
            {
                let tail = head + lines * LINE;
                self.part(0, head).fill_from(source);
                // SAFETY: the lines lie within both views, and start on a line of the sink.
                unsafe { stream_lines(from.add(head), to.add(head), lines) };
                return self.part(tail, len).fill_from(source.part(tail, len));
            }
        }
        self.fill_from(source);
    }
}

/// It is assembly because the bytes may be padding, which no Rust vector may hold. The fence puts
/// its stores in order with later ones, such as the release of a lock.
///
/// # Safety
/// The processor has AVX. `lines` is not zero, and so many lines of 64 bytes are readable at `from`
/// and writable at `to`, which is a multiple of 64.
#[cfg(target_arch = "x86_64")]
unsafe fn stream_lines(from: *const u8, to: *mut u8, lines: usize) {
    // SAFETY: the caller's promise. The vector registers are all declared as clobbered.
    unsafe {
        std::arch::asm!(
            "2:",
            "vmovdqu ymm0, [rsi]",
            "vmovdqu ymm1, [rsi + 32]",
            "vmovntdq [rdi], ymm0",
            "vmovntdq [rdi + 32], ymm1",
            "add rsi, 64",
            "add rdi, 64",
            "dec rcx",
            "jnz 2b",
            "sfence",
            "vzeroupper",
            inout("rsi") from => _,
            inout("rdi") to => _,
            inout("rcx") lines => _,
            clobber_abi("sysv64"),
            options(nostack),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_as_the_plain_copy_does_at_any_alignment_and_overlap() {
        for len in [0, 1, 63, 64, 65, 127, 128, 300] {
            for (from, to) in (0..=130).flat_map(|at| [(3, at), (at, 400), (500, at)]) {
                let mut bytes: Vec<_> = (0..900).map(|at| (at % 251) as u8).collect();
                let mut expected = bytes.clone();
                expected.copy_within(from..from + len, to);
                let all = Sink::from(&mut bytes[..]);
                all.part(to, len + from % 2).fill_uncached_from(all.part(from, len).as_source());
                assert_eq!(bytes, expected, "{len} bytes from {from} to {to}");
            }
        }
    }
}
