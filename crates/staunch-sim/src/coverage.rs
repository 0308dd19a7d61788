//! Counts the rare paths, so that a batch of seeds can show that it reached them.

use std::fmt;

macro_rules! paths {
    ($($name:ident: $label:literal,)*) => {
        /// Something that few runs of a real job would see.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Path {
            $(#[doc = $label] $name,)*
        }

        impl Path {
            /// Every path.
            pub const ALL: &[Self] = &[$(Self::$name,)*];
            const LABELS: &[&str] = &[$($label,)*];
        }
    };
}

paths! {
    Frame: "frames sent",
    Full: "frames refused for want of room",
    Batch: "batches of several frames",
    TornBatch: "batches that were taken in part",
    Break: "connections broken",
    Replay: "frames replayed",
    Duplicate: "duplicates dropped",
    Fragment: "fragments of long control frames",
    SendWithoutCredit: "sends without credit",
    WholeRead: "reads completed",
    DeclinedRead: "reads declined",
    FailedRead: "reads failed",
    CancelledRead: "reads cancelled",
    Withdrawal: "exposures withdrawn",
    AbandonedRead: "exposures withdrawn after a read that a network lost",
    WholeAccess: "puts and gets that the rail completed",
    FailedAccess: "puts and gets that the rail failed",
    CancelledAccess: "puts and gets cancelled",
    StrayPut: "failed puts that landed late",
    StrayShutOut: "failed puts that their target shut out",
    ServedPiece: "pieces of one-sided operations that their target applied",
    RefusedPiece: "puts beyond what their target had attached",
    FullLane: "one-sided operations that waited for room",
    WindowFault: "calls on a window that failed",
    OrphanedLock: "locks given with a warning",
    LingeringHolder: "locks that waited for a dead holder's last store",
    AbandonedWindow: "windows freed in the background",
    Burst: "messages landed without a poll",
    Front: "fronts of frames shown before their ends",
    DirectReceive: "receives without a request",
    DirectCollective: "collectives without a request",
    ScatteredBuffer: "scattered buffers",
    Truncation: "messages truncated",
    CancelledSend: "sends cancelled",
    InterruptedWildcard: "wildcards interrupted",
    Stranded: "waits for a rank that had left",
    UserReduction: "steps of user reductions",
    Death: "deaths",
    DeathInAgreement: "deaths inside agree or shrink",
    DeathInFinalize: "deaths inside finalize",
    AbortedCollective: "collectives aborted",
    CollectiveOutlivingMember: "collectives that succeeded after a member's death",
    UnevenCreation: "creations that failed on some ranks only",
    FaultyAgreement: "agreements with a fault",
    LostDecision: "decisions that died with all who knew them",
    Shrink: "shrinks",
    Revoke: "revokes",
    RevokedByRange: "calls failed by an error range",
    RevokedDescendant: "descendants found revoked",
    MismatchedPolicy: "policies refused because members differed",
    Recover: "recovers",
    ResetAfterRecover: "new epochs reset by a death that the recover lacked",
    OppositeDeaths: "RESET recovers of deaths learnt in opposite orders",
    StaleMessage: "messages that RESET left behind in an old epoch",
    StaleClaim: "claimed messages that outlasted their epoch",
    EarlyMessage: "messages sent to a rank that had not finished its recover",
    MessageAcrossRecover: "messages that CONT delivered across a recover",
    SkippedCollective: "collectives skipped for a recover",
    CollectiveRoundBlank: "collectives that went round a blank",
    BlankRoot: "collectives whose root was a blank",
    Series: "runs of persistent collectives",
    UniformFailure: "uniform collectives that failed",
    UniformSuccess: "uniform collectives that succeeded after a member's death",
    TornBuffer: "failed calls that had written to their buffers",
    DroppedStage: "fail-atomic calls that failed with data in a stage",
    Piggyback: "piggybacks received",
    Exhausted: "starts refused as exhausted",
    Rebuild: "rebuilds",
    Replacement: "replacements that were spares",
    DeadReplacement: "replacements that died inside their rebuild",
    NewReplacement: "replacements that were new processes",
    FailedStart: "new processes that were never admitted",
    UnneededNewcomer: "new processes that went unused",
    OutOfSpares: "rebuilds that found too few spares",
    AbandonedRebuild: "rebuilds that a member left for finalize",
    UnneededSpare: "spares that left with the job",
    LostJob: "spares that outlived every rank",
    Audit: "audits of what engines still hold",
}

/// How often each path was taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coverage([u64; Path::ALL.len()]);

impl Default for Coverage {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Coverage {
    /// How often `path` was taken.
    pub fn count(&self, path: Path) -> u64 {
        self.0[path as usize]
    }

    /// Adds another run's counts.
    pub fn absorb(&mut self, other: &Self) {
        Path::ALL.iter().for_each(|&path| self.add(path, other.count(path)));
    }

    pub(crate) fn add(&mut self, path: Path, count: u64) {
        self.0[path as usize] += count;
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = self.0.iter().zip(Path::LABELS);
        rows.try_for_each(|(count, label)| writeln!(out, "{count:>12} {label}"))
    }
}
