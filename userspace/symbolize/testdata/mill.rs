use std::hint::black_box;

mod stone {
    #[inline(always)]
    pub fn turn(n: u64) -> u64 {
        (n >> 7) ^ n // at: mill::grind;mill::stone::turn
    }
}

#[inline(never)]
fn grind(n: u64) -> u64 {
    stone::turn(n) / 10 // at: mill::grind
}

fn main() {
    black_box(grind(black_box(3)));
}
