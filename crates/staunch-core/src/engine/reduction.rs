//! A collective's reductions. The engine runs a kernel itself, and lends the program's own step out.

use std::sync::Arc;

use super::Engine;
use crate::Fault;
use crate::collective::schedule::Span;
use crate::memory::{Sink, Source};
use crate::rail::Rail;
use crate::reduce::Kernel;

/// A program's own reduction. Dropping one must not run the program's code.
pub trait Combine: Send + Sync {
    /// `right = left ∘ right`, element by element.
    fn combine(&self, left: Source<'_>, right: Sink<'_>);
}

/// How a reduction combines elements.
#[derive(Clone)]
pub enum Operation {
    /// The engine runs it.
    Kernel(Kernel),
    /// The engine's owner runs it, through [`Engine::next_user_reduction`].
    User(Arc<dyn Combine>),
}

/// A step that must run on one of the program's threads, with no lock held. Its collective does
/// not end, even in error, until it is given back.
#[must_use]
pub struct UserReduction {
    run: usize,
    operation: Arc<dyn Combine>,
    left: Source<'static>,
    right: Sink<'static>,
}

impl UserReduction {
    /// Calls the program's code.
    pub fn apply(&self) {
        self.operation.combine(self.left, self.right);
    }
}

/// How far a run is with a step that is the program's.
pub(super) enum Pause {
    None,
    Offering(UserReduction),
    Lent,
}

impl<R: Rail> Engine<R> {
    /// A step of the program's own reduction that is ready to run.
    #[inline]
    pub fn next_user_reduction(&mut self) -> Option<UserReduction> {
        while let Some(index) = self.user_reductions.pop_front() {
            let Some(run) = self.runs.get_mut(index) else { continue };
            match std::mem::replace(&mut run.pause, Pause::Lent) {
                Pause::Offering(reduction) => return Some(reduction),
                other => run.pause = other,
            }
        }
        None
    }

    /// Whether [`Self::next_user_reduction`] may have one.
    #[inline]
    pub fn has_user_reduction(&self) -> bool {
        !self.user_reductions.is_empty()
    }

    /// Gives a step back. If it was not `applied` in full, the collective is aborted.
    pub fn end_user_reduction(&mut self, reduction: UserReduction, applied: bool) {
        self.runs[reduction.run].pause = Pause::None;
        if !applied {
            self.fail_run(reduction.run, Fault::Abandoned(self.config.me));
        }
        self.ready_runs.push_back(reduction.run);
    }

    /// Says whether the step is over, or in the program's hands.
    pub(super) fn reduce(&mut self, index: usize, left: Span, right: Span, into: Span) -> bool {
        let slice = self.config.tuning.slice_bytes;
        let run = &mut self.runs[index];
        let (left_bytes, right_bytes) = (run.source(left), run.source(right));
        match &run.job.operation {
            &Some(Operation::Kernel(kernel)) => {
                let slice = slice.next_multiple_of(kernel.element());
                run.work_slice(into, slice, |at, into| {
                    kernel.apply(left_bytes.part(at, slice), right_bytes.part(at, slice), into);
                })
            }
            Some(Operation::User(operation)) => {
                let operation = Arc::clone(operation);
                // The program's code works in place on its right operand.
                let copy = |at, into: Sink<'_>| into.fill_from(right_bytes.part(at, slice));
                if into != left && into != right && !run.work_slice(into, slice, copy) {
                    return false;
                }
                let (left, right) =
                    (if into == left { right_bytes } else { left_bytes }, run.sink(into));
                run.pause = Pause::Offering(UserReduction { run: index, operation, left, right });
                self.user_reductions.push_back(index);
                true
            }
            None => unreachable!("a reduction is started with an operation"),
        }
    }
}
