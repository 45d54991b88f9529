use std::hint::black_box;

struct Stone(u64);

impl Stone {
    #[inline(always)]
    fn turn(&self) -> u64 {
        (self.0 >> 7) ^ self.0 // at: mill::grind;mill::Stone::turn
    }
}

#[inline(never)]
fn grind(n: u64) -> u64 {
    Stone(n).turn() / 10 // at: mill::grind
}

fn main() {
    black_box(grind(black_box(3)));
}
