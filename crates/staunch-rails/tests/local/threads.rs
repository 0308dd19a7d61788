//! The library's threads, in a program whose thread-local data is larger than their stacks.

use std::cell::Cell;
use std::hint::black_box;

thread_local! {
    /// As an OpenMP code's `threadprivate` arrays.
    static SCRATCH: Cell<[u8; 512 << 10]> = const { Cell::new([0; 512 << 10]) };
}

#[test]
fn thread_local_data_does_not_eat_the_stack() {
    black_box(SCRATCH.with(Cell::as_ptr));
    let fill_stack = || {
        let mut bytes = [1_u8; 64 << 10];
        black_box(&mut bytes).iter().map(|&byte| usize::from(byte)).sum::<usize>()
    };
    let thread = staunch_rails::spawn_quietly("deep", fill_stack).unwrap();
    assert_eq!(thread.join().unwrap(), 64 << 10);
}
