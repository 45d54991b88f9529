// As family.c, for Rust.
use std::hint::black_box;

#[inline(always)]
fn keep_some(i: usize, block: Vec<u8>) {
    if i % 4 == 0 {
        std::mem::forget(black_box(block));
    } else {
        drop(black_box(block));
    }
}

#[inline(never)]
#[no_mangle]
fn by_capacity() {
    for i in 0..8192 {
        keep_some(i, Vec::with_capacity(512));
    }
}

#[inline(never)]
#[no_mangle]
fn by_zeroes() {
    for i in 0..8192 {
        keep_some(i, vec![0; 512]);
    }
}

fn main() {
    by_capacity();
    by_zeroes();
}
