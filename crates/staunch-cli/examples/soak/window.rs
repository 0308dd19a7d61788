//! A window's life, in which every value is checked.

use staunch::{Op, Result, Window};

use crate::exchange::Step;

/// `pause` is called between epochs.
pub fn visit(mut step: Step<'_>, pause: impl Fn()) -> Result<()> {
    let len = 2 * step.len + 1;
    let window = match step.dice.bool() {
        true => step.comm.allocate_window(len)?,
        false => step.comm.create_window(vec![0; len])?,
    };
    exercise(&step, &window, pause).inspect_err(|_| window.revoke())?;
    window.free()
}

/// Each part holds a neighbour's words, then the sums, and then a count that only the lock guards.
fn exercise(step: &Step<'_>, window: &Window<u64>, pause: impl Fn()) -> Result<()> {
    let (own, mut got) = (step.words_of(window.rank()), vec![0; step.len]);
    let (sums_at, count_at, mut count) = (step.len, 2 * step.len, [0]);
    window.fence()?;
    window.put(&own, step.to, 0)?;
    window.accumulate(&own, step.root, sums_at, Op::sum())?;
    pause();
    window.fence()?;
    window.read_local(&mut got, 0)?;
    step.check(&got, &step.words_of(step.from));
    window.get(&mut got, step.root, sums_at)?;
    step.check(&got, &step.sums());
    window.fence()?;

    _ = window.lock(step.root)?;
    window.get(&mut count, step.root, count_at)?;
    window.put(&[count[0] + 1], step.root, count_at)?;
    pause();
    window.unlock(step.root)?;
    window.fence()?;
    let count = window.fetch_and_op(0, step.root, count_at, Op::sum())?;
    step.check(&[count], &[step.living.len() as u64]);
    window.fence()
}
