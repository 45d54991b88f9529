use std::hint::black_box;

extern "C" {
    fn clock() -> i64;
}

#[inline(never)]
fn grind() {
    while unsafe { clock() } < 300_000 {
        for i in 0..1_000_000 {
            black_box(i);
        }
    }
}

fn main() {
    grind();
    black_box(0);
}
