// mill passes Rust's kinds of value down a chain of calls, and waits at its end.
use std::hint::black_box;

extern "C" {
    fn pause() -> i32;
}

#[derive(Clone, Copy)]
#[allow(dead_code)]
enum Grain { Wheat, Rye }
#[allow(dead_code)]
enum Shape { Dot, Circle { radius: f64 }, Pair(i32, i32) }
struct Sack { weight: u32, full: bool }

#[inline(never)]
fn rest() {
    println!("ready");
    while black_box(true) {
        unsafe { pause() };
    }
}

#[inline(never)]
fn sift(some: Option<u32>, none: Option<&u8>, shape: Shape, pair: (i8, u64), owned: String, list: Vec<u16>) {
    black_box((&some, &none, &shape, &pair, &owned, &list));
    rest();
    black_box((&some, &none, &shape, &pair, &owned, &list));
}

#[inline(never)]
fn pour(name: &str, sizes: &[i32], sack: &Sack, grain: Grain) {
    sift(black_box(Some(5)), None, Shape::Circle { radius: 1.5 }, (-1, 2), String::from("flour"), vec![7, 8]);
    black_box((name, sizes, sack.weight, sack.full, grain));
}

#[inline(never)]
fn grind(turns: u64, offset: i16, speed: f32, fine: bool, mark: char) {
    pour(black_box("stone"), black_box(&[1, 2, 3]), black_box(&Sack { weight: 50, full: true }), black_box(Grain::Rye));
    black_box((turns, offset, speed, fine, mark));
}

fn main() {
    grind(black_box(12), black_box(-4), black_box(0.75), black_box(true), black_box('m'));
}
