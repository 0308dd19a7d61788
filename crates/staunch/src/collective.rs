//! Collectives. One description of each gives its blocking and its scoped form.

use std::ops::Range;

use staunch_core::collective::{Collective, Extent};
use staunch_core::memory::{Sink, Source};
use staunch_core::{Operation, RequestId};
use staunch_runtime::Engine;

use crate::buffer::{sink, source};
use crate::{BufferMut, Communicator, Element, Error, Op, OwnedRequest, Request, Result, Scope};

/// A collective with its buffers, whose borrows it has forgotten.
struct Call {
    collective: Collective,
    input: Source<'static>,
    output: Sink<'static>,
    operation: Option<Operation>,
}

impl Call {
    const BARRIER: Self = Self {
        collective: Collective::Barrier,
        input: Source::EMPTY,
        output: Sink::EMPTY,
        operation: None,
    };
}

/// Defines each collective twice over. `$describe` sees the arguments and `$this`, and gives the
/// description, the input, the output and any operation.
macro_rules! collectives {
    ($this:ident; $(
        $(#[$doc:meta])*
        fn $name:ident / $start:ident (
            $(read $input:ident,)? $(write $output:ident,)? $(with $($extra:ident: $type:ty),+)?
        ) $(using $op:ident)? $describe:block
    )*) => {
        /// Every member must start a communicator's collectives in the same order, with lengths
        /// that agree. A buffer that only the root uses may be empty elsewhere.
        ///
        /// A message of the wrong length gives [`Error::Mismatched`]. Lengths so unlike that ranks
        /// choose different algorithms, as zero always does, can instead leave them waiting.
        ///
        /// A rank that cannot get its part, because of a death, aborts that collective and all later
        /// ones for everyone, so no one hangs and no one succeeds with partial data. Others may have
        /// finished already: use [`Self::agree`] where the outcome must be the same everywhere.
        impl Communicator {$(
            $(#[$doc])*
            pub fn $name<T: Element>(
                &self, $($input: &[T],)? $($output: &mut [T],)? $($op: Op<T>,)? $($($extra: $type),+)?
            ) -> Result<()> {
                // SAFETY: the request ends within the call.
                let call = unsafe { calls::$name(self, $($input,)? $($output,)? $($op,)? $($($extra),+)?) }?;
                self.run(call)
            }

            #[doc = concat!("Starts [`Self::", stringify!($name), "`].")]
            pub fn $start<'scope, T: Element>(
                &self,
                scope: &'scope Scope<'scope, '_>,
                $($input: &'scope [T],)? $($output: &'scope mut [T],)? $($op: Op<T>,)? $($($extra: $type),+)?
            ) -> Result<Request<'scope, ()>> {
                // SAFETY: the scope ends the request before the borrows end.
                let call = unsafe { calls::$name(self, $($input,)? $($output,)? $($op,)? $($($extra),+)?) }?;
                scope.start(self, |engine| self.post(engine, call))
            }
        )*}

        mod calls {
            use super::*;
            $(
                /// # Safety
                /// The buffers are left alone until the request that is made from this has ended.
                #[inline]
                pub(super) unsafe fn $name<T: Element>(
                    $this: &Communicator,
                    $($input: &[T],)? $($output: &mut [T],)? $($op: Op<T>,)? $($($extra: $type),+)?
                ) -> Result<Call> {
                    _ = $this;
                    let collective = $describe;
                    // SAFETY: the caller's promise.
                    let (input, output) = unsafe {
                        (None$(.or(Some(source($input))))?, None$(.or(Some(sink($output))))?)
                    };
                    Ok(Call {
                        collective,
                        input: input.unwrap_or(Source::EMPTY),
                        output: output.unwrap_or(Sink::EMPTY),
                        operation: None$(.or(Some($op.operation)))?,
                    })
                }
            )*
        }
    };
}

collectives! { this;
    /// Copies the root's `data` to every other rank's.
    fn broadcast / start_broadcast (write data, with root: usize) {
        Collective::Broadcast { root: this.check_rank(root)?, len: size_of_val(data) }
    }

    /// Combines every rank's `input`, element by element, in the root's `output`.
    fn reduce / start_reduce (read input, write output, with root: usize) using op {
        let (root, reduction) = (this.check_rank(root)?, op.on(input.len()));
        Collective::Reduce { root, reduction, in_place: false }
    }

    /// Combines every rank's `input`, element by element, and gives every rank the same bits.
    ///
    /// ```
    /// let job = staunch::init()?;
    /// let world = job.world();
    /// let mut sums = [0.0; 2];
    /// world.allreduce(&[1.0, 0.5], &mut sums, staunch::Op::sum())?;
    /// assert_eq!(sums[0], world.size() as f64);
    /// # Ok::<(), staunch::Error>(())
    /// ```
    fn allreduce / start_allreduce (read input, write output,) using op {
        Collective::Allreduce { reduction: op.on(input.len()), in_place: false }
    }

    /// As [`Self::allreduce`], where `data` is both the operand and the result.
    fn allreduce_in_place / start_allreduce_in_place (write data,) using op {
        Collective::Allreduce { reduction: op.on(data.len()), in_place: true }
    }

    /// Combines the `input` of this rank and all lower ones.
    fn scan / start_scan (read input, write output,) using op {
        Collective::Scan { reduction: op.on(input.len()), inclusive: true, in_place: false }
    }

    /// Combines the `input` of all lower ranks. Rank 0's `output` is left alone.
    fn exclusive_scan / start_exclusive_scan (read input, write output,) using op {
        Collective::Scan { reduction: op.on(input.len()), inclusive: false, in_place: false }
    }

    /// Combines every rank's `input`, and gives each rank an equal block of the result.
    fn reduce_scatter / start_reduce_scatter (read input, write output,) using op {
        Collective::ReduceScatter { reduction: op.on(this.block_of(input)?), in_place: false }
    }

    /// As [`Self::reduce_scatter`], where rank `r` gets `counts[r]` elements.
    fn reduce_scatter_varying / start_reduce_scatter_varying (
        read input, write output, with counts: &[usize]
    ) using op {
        let (element, commutative) = (op.on(0).element, op.commutative);
        Collective::ReduceScatterv { counts: counts.to_vec(), element, commutative, in_place: false }
    }

    /// Puts every rank's `input` in the root's `output`, in rank order.
    fn gather / start_gather (read input, write output, with root: usize) {
        Collective::Gather { root: this.check_rank(root)?, len: size_of_val(input), in_place: false }
    }

    /// As [`Self::gather`], where rank `r`'s elements go to `output[blocks[r]]`. Only the root
    /// needs `blocks`.
    fn gather_varying / start_gather_varying (
        read input, write output, with blocks: &[Range<usize>], root: usize
    ) {
        let (root, extents) = (this.check_rank(root)?, extents::<T>(blocks)?);
        Collective::Gatherv { root, len: size_of_val(input), extents, in_place: false }
    }

    /// Fills each rank's `output` with its block of the root's `input`, in rank order.
    fn scatter / start_scatter (read input, write output, with root: usize) {
        Collective::Scatter { root: this.check_rank(root)?, len: size_of_val(output), in_place: false }
    }

    /// As [`Self::scatter`], where rank `r` gets `input[blocks[r]]`. Only the root needs `blocks`.
    fn scatter_varying / start_scatter_varying (
        read input, write output, with blocks: &[Range<usize>], root: usize
    ) {
        let (root, extents) = (this.check_rank(root)?, extents::<T>(blocks)?);
        Collective::Scatterv { root, len: size_of_val(output), extents, in_place: false }
    }

    /// Puts every rank's `input` in every rank's `output`, in rank order.
    fn allgather / start_allgather (read input, write output,) {
        Collective::Allgather { len: size_of_val(input), in_place: false }
    }

    /// As [`Self::allgather`], where rank `r`'s elements go to `output[blocks[r]]`.
    fn allgather_varying / start_allgather_varying (
        read input, write output, with blocks: &[Range<usize>]
    ) {
        Collective::Allgatherv { extents: extents::<T>(blocks)?, in_place: false }
    }

    /// Splits `input` into equal blocks, one for each rank. Block `j` of rank `i` becomes block `i`
    /// of rank `j`'s `output`.
    fn alltoall / start_alltoall (read input, write output,) {
        Collective::Alltoall { len: this.block_of(input)? * size_of::<T>(), in_place: false }
    }

    /// As [`Self::alltoall`], where `input[sends[r]]` goes to rank `r`, and `output[receives[r]]`
    /// comes from it.
    fn alltoall_varying / start_alltoall_varying (
        read input, write output, with sends: &[Range<usize>], receives: &[Range<usize>]
    ) {
        let (sends, receives) = (extents::<T>(sends)?, extents::<T>(receives)?);
        Collective::Alltoallv { sends, receives, in_place: false }
    }
}

impl Communicator {
    /// Returns once every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        self.run(Call::BARRIER)
    }

    /// Starts [`Self::barrier`].
    pub fn start_barrier(&self) -> OwnedRequest<()> {
        self.start_owned((), false, |engine, ()| self.post(engine, Call::BARRIER))
    }

    /// Starts [`Self::broadcast`] of a buffer that the request owns.
    pub fn start_broadcast_owned<B: BufferMut>(&self, data: B, root: usize) -> OwnedRequest<(), B> {
        self.start_owned(data, false, |engine, data| {
            // SAFETY: the request keeps the buffer, untouched, until it has ended.
            self.post(engine, unsafe { calls::broadcast(self, data, root) }?)
        })
    }

    /// Starts [`Self::allreduce_in_place`] of a buffer that the request owns.
    pub fn start_allreduce_owned<B: BufferMut>(
        &self,
        data: B,
        op: Op<B::Element>,
    ) -> OwnedRequest<(), B> {
        self.start_owned(data, false, |engine, data| {
            // SAFETY: the request keeps the buffer, untouched, until it has ended.
            self.post(engine, unsafe { calls::allreduce_in_place(self, data, op) }?)
        })
    }

    fn run(&self, Call { collective, input, output, operation }: Call) -> Result<()> {
        let mut turn = self.enter()?;
        let started = turn.collective_soon(self.id, &collective, (input, output), operation);
        started.map_err(Error::invalid)?.map_or(Ok(()), |request| self.complete(&mut turn, request))
    }

    fn post(&self, engine: &mut Engine, call: Call) -> Result<RequestId> {
        let Call { collective, input, output, operation } = call;
        engine
            .start_collective(self.id, &collective, input, output, operation)
            .map_err(Error::invalid)
    }

    /// The elements that `input` has for each rank.
    fn block_of<T>(&self, input: &[T]) -> Result<usize> {
        let (len, size) = (input.len(), self.size());
        if !len.is_multiple_of(size) {
            return Err(Error::invalid(format_args!(
                "{len} elements do not divide among {size} ranks"
            )));
        }
        Ok(len / size)
    }
}

fn extents<T>(blocks: &[Range<usize>]) -> Result<Vec<Extent>> {
    let extent = |block: &Range<usize>| {
        let bytes = |index: usize| index.checked_mul(size_of::<T>());
        let offset = bytes(block.start)?;
        Some(Extent { offset, len: bytes(block.end)?.checked_sub(offset)? })
    };
    let invalid = |block| Error::invalid(format_args!("{block:?} is not a range of a buffer"));
    blocks.iter().map(|block| extent(block).ok_or_else(|| invalid(block))).collect()
}
