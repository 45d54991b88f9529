<?php
// Each case spends its time under a known chain of calls.

function timeLeft(): bool {
    $used = getrusage();
    return $used['ru_utime.tv_sec'] + $used['ru_utime.tv_usec'] / 1e6 < 0.6;
}

function spin(int $rounds = 100000): int {
    for ($sum = $i = 0; $i < $rounds; $i++) {
        $sum = ($sum * 31 + $i) % 1000003;
    }
    return $sum;
}

class Ledger {
    public function post() { return spin() + 1; }
    public static function open() { return (new Ledger)->post() + 1; }
}

function method() { while (timeLeft()) Ledger::open(); }

function compare($a, $b) { spin(); return $a <=> $b; }

function callback() {
    while (timeLeft()) {
        $items = [3, 1, 2];
        usort($items, 'compare');
    }
}

function closure() { while (timeLeft()) array_map(function ($item) { return spin() + $item; }, [1, 2]); }

function builtin() {
    $text = str_repeat('x', 1 << 20);
    while (timeLeft()) sha1($text);
}

function produce() { while (timeLeft()) yield spin(); }
function relay() { yield from produce(); }
function outer() { yield from relay(); }
function generator() { foreach (outer() as $item) {} }

function worker() { while (timeLeft()) Fiber::suspend(spin()); }

function fiber() {
    $fiber = new Fiber('worker');
    for ($fiber->start(); !$fiber->isTerminated();) $fiber->resume();
}

function descend(int $depth) { return ($depth > 1 ? descend($depth - 1) : spin()) + 1; }
function deep() { while (timeLeft()) descend(700); }

function even() { return spin() + 1; }
function odd() { return spin() + 1; }

// Each closure is compiled to the addresses of the one before, in a file whose name says what it calls.
function churn() {
    $directory = $GLOBALS['argv'][2];
    foreach (['even', 'odd'] as $name) file_put_contents("$directory/$name.php", "<?php return fn() => $name() + 1;");
    for ($i = 0; timeLeft(); $i++) (require $directory . ($i % 2 ? '/odd.php' : '/even.php'))();
}

function doze() { echo "ready\n"; sleep(1000); }
function hang() { array_map('doze', [1]); }

$argv[1]();
