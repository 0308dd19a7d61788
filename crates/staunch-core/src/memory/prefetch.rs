//! Hints that a cache line will soon be used. Any address will do.

macro_rules! hint {
    ($line:ident, x86_64: $x86_64:literal, aarch64: $aarch64:literal) => {
        cfg_select! {
            target_arch = "x86_64" => hint!($line, $x86_64),
            target_arch = "aarch64" => hint!($line, $aarch64),
            _ => _ = $line,
        }
    };
    ($line:ident, $instruction:literal) => {
        // SAFETY: a prefetch never faults, and changes nothing that a program can see.
        unsafe { std::arch::asm!($instruction, in(reg) $line, options(nostack, readonly, preserves_flags)) }
    };
}

/// Starts to fetch a copy of the line.
#[inline(always)]
pub fn to_read(line: *const u8) {
    hint!(line, x86_64: "prefetcht0 [{}]", aarch64: "prfm pldl1keep, [{}]");
}

/// Starts to fetch the line, and to take it from other cores.
#[inline(always)]
pub fn to_write(line: *const u8) {
    hint!(line, x86_64: "prefetchw [{}]", aarch64: "prfm pstl1keep, [{}]");
}
