//! Messages and collectives whose every value is checked.

use fastrand::Rng;
use staunch::{ANY_SOURCE, Communicator, Op, Result, scope};

/// One step of work, which its number makes alike on every member.
pub struct Step<'comm> {
    pub comm: &'comm Communicator,
    /// The ranks that are not blanks.
    pub living: Vec<usize>,
    /// In words.
    pub len: usize,
    pub root: usize,
    /// This rank's neighbours in a ring of the living.
    pub to: usize,
    pub from: usize,
    pub dice: Rng,
    number: u64,
}

impl<'comm> Step<'comm> {
    pub fn new(comm: &'comm Communicator, number: u64, longest_bytes: usize) -> Self {
        let (mut dice, blanks) = (Rng::with_seed(number), comm.blanks());
        let living = Vec::from_iter((0..comm.size()).filter(|rank| !blanks.contains(rank)));
        let most = [1, 8, 1024, longest_bytes / size_of::<u64>()][dice.usize(..4)];
        let (len, root) = (dice.usize(most.div_ceil(4)..=most), living[dice.usize(..living.len())]);
        let place = living.partition_point(|&rank| rank < comm.rank());
        let shift = dice.usize(1..living.len().max(2));
        let [to, from] =
            [shift, living.len() - shift].map(|by| living[(place + by) % living.len()]);
        Self { comm, living, len, root, to, from, dice, number }
    }

    /// What `rank` gives. No other process or step gives the same, and sums cannot overflow.
    pub fn words_of(&self, rank: usize) -> Vec<u64> {
        let process = self.comm.group().job_rank(rank).expect("it is a member") as u64;
        let first = Rng::with_seed(self.number ^ process << 48).u64(..1 << 56);
        Vec::from_iter(first..first + self.len as u64)
    }

    pub fn sums(&self) -> Vec<u64> {
        let firsts: u64 = self.living.iter().map(|&rank| self.words_of(rank)[0]).sum();
        Vec::from_iter((firsts..).step_by(self.living.len()).take(self.len))
    }

    #[track_caller]
    pub fn check(&self, got: &[u64], wanted: &[u64]) {
        if got != wanted {
            let at = got.iter().zip(wanted).take_while(|(got, wanted)| got == wanted).count();
            let (step, len, got, wanted) = (self.number, got.len(), got.get(at), wanted.get(at));
            panic!("wrong value in step {step}: word {at} of {len} is {got:x?}, not {wanted:x?}");
        }
    }

    pub fn exchange(mut self) -> Result<()> {
        let (comm, kind) = (self.comm, self.dice.u8(..7));
        if kind == 4 {
            self.len = self.len.div_ceil(comm.size());
        }
        let mut words = self.words_of(comm.rank());
        match kind {
            0 | 1 => return self.pass_round_ring(&words),
            2 => {
                comm.allreduce_in_place(&mut words, Op::sum())?;
                self.check(&words, &self.sums());
            }
            3 => {
                comm.broadcast(&mut words, self.root)?;
                self.check(&words, &self.words_of(self.root));
            }
            4 => {
                let block =
                    |words: &[u64], to| Vec::from_iter(words.iter().map(|it| it ^ to as u64));
                let blocks = Vec::from_iter((0..comm.size()).flat_map(|to| block(&words, to)));
                let mut all = vec![0; blocks.len()];
                comm.alltoall(&blocks, &mut all)?;
                for &from in &self.living {
                    let wanted = block(&self.words_of(from), comm.rank());
                    self.check(&all[from * self.len..][..self.len], &wanted);
                }
            }
            5 => {
                let mut sums = vec![0; self.len];
                comm.reduce(&words, &mut sums, Op::sum(), self.root)?;
                if comm.rank() == self.root {
                    self.check(&sums, &self.sums());
                }
            }
            _ => comm.barrier()?,
        }
        Ok(())
    }

    /// A short message follows each with the same tag, and must not overtake it.
    fn pass_round_ring(mut self, own: &[u64]) -> Result<()> {
        let (comm, tag, trailer) = (self.comm, self.number as u32 % (1 << 15), [self.number]);
        let source = if self.dice.bool() { ANY_SOURCE } else { Some(self.from) };
        let (mut first, mut second) = (vec![0; self.len], [0]);
        let status = scope(|scope| {
            comm.start_send(scope, own, self.to, tag)?;
            comm.start_send(scope, &trailer, self.to, tag)?;
            let status = comm.start_receive(scope, &mut first, source, tag)?.wait()?;
            comm.start_receive(scope, &mut second, self.from, tag)?;
            Ok(status)
        })?;
        let envelope = [status.source as u64, status.count::<u64>() as u64, second[0]];
        self.check(&envelope, &[self.from as u64, self.len as u64, self.number]);
        self.check(&first, &self.words_of(self.from));
        Ok(())
    }
}
