//! A newcomer's first program: it adds up the ranks.

fn main() -> Result<(), staunch::Error> {
    let job = staunch::init()?;
    let world = job.world();
    let mut sum = [0];
    world.allreduce(&[world.rank() as u64], &mut sum, staunch::Op::sum())?;
    if world.rank() == 0 {
        println!("sum {}", sum[0]);
    }
    job.finalize()
}
