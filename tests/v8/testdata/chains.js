// Each case spends its time at the end of a known chain: node chains.js CASE [SECONDS [ADDON]]
'use strict';
const { Worker, isMainThread, workerData } = require('worker_threads');
const vm = require('vm');

const seconds = Number(process.argv[3] ?? 0.8);
const used = () => { const { user, system } = process.cpuUsage(); return (user + system) / 1e6; };
const begun = used();
const going = () => used() - begun < seconds;
let sink = 0;

function spin(turns) {
  let x = turns | 0;
  for (let i = 0; i < turns; i++) x = (Math.imul(x, 1103515245) + i) ^ (x >>> 7); // the hot line
  return x;
}

class Kiosk {
  sell(turns) { return this.count(turns) + 1; }
  count(turns) { return spin(turns) + 1; }
}

function weigh(item) { return spin(item) & 1; }
function descend(depth) { return (depth > 1 ? descend(depth - 1) : left()) + 1; }
function left() { return spin(3e6) + 1; }
function* produce() { for (;;) yield spin(1e5); }
async function fetch() { await null; sink += spin(1e6); }
async function serve() { while (going()) await fetch(); }
function search(text) { return /(a|ab|b)+(c|d)[x-z]$/.test(text); }
function even(turns) { return spin(turns) + 1; }
function odd(turns) { return spin(turns) - 1; }
function größe() { return 计算() + 1; }
function 计算() { return spin(1e6) + 1; }
function twitch(item) { return spin(3000) + item.value; }
function tiny(x) { for (let i = 0; i < 400; i++) x = (x * 31 + i) | 0; return x; }
function small(x) { return tiny(x) ^ 1; }

// The function "run" counts down from its argument, and calls its import on every turn.
const wasmModule = new Uint8Array([
  0, 97, 115, 109, 1, 0, 0, 0, 1, 8, 2, 96, 0, 0, 96, 1, 127, 0, 2, 7, 1, 1, 109, 1, 102, 0, 0, 3, 2, 1, 1, 7, 7, 1, 3, 114, 117, 110, 0, 1,
  10, 18, 1, 16, 0, 3, 64, 16, 0, 32, 0, 65, 1, 107, 34, 0, 13, 0, 11, 11,
]);

const cases = {
  method() { const kiosk = new Kiosk(); while (going()) for (let i = 0; i < 100; i++) sink += kiosk.sell(2e4); },
  inlined() { while (going()) for (let i = 0; i < 1e4; i++) sink = small(sink); },
  callback() { const items = new Set([1e6, 2e6]); while (going()) items.forEach(weigh); },
  deep() { while (going()) sink += descend(700); },
  generator() { for (const x of produce()) if (sink += x, !going()) break; },
  promise() { serve(); },
  regexp() { const text = 'ab'.repeat(14); while (going()) for (let i = 0; i < 10; i++) sink += search(text); },
  unicode() { while (going()) sink += größe(); },
  worker() { for (let i = 0; i < 2; i++) new Worker(__filename, { workerData: 'method', argv: ['', seconds] }); },
  addon() { const addon = require(process.argv[4]); while (going()) addon.visit(left); },
  wasm() {
    const { exports } = new WebAssembly.Instance(new WebAssembly.Module(wasmModule), { m: { f: left } });
    while (going()) exports.run(3);
  },
  // Functions are made, optimised and dropped, while the collector moves and reuses all that it can.
  churn() {
    for (let n = 0; going(); n++) {
      const made = vm.runInThisContext(
        `(leaf => { function inner${n}(t) { return leaf(t) + 1; } return function made${n}(t) { return inner${n}(t) + 1; }; })`,
        { filename: `made${n}.js` })(n % 2 ? odd : even);
      for (let i = n % 8 < 6 ? 20 : 20000; i > 0; i--) sink += made(n % 8 < 6 ? 2e4 : 200);
      if (n % 16 === 0) gc();
    }
  },
  // It needs --deopt-every-n-times, or the shapes alone soon stop surprising V8.
  deoptimise() { for (let n = 0; going(); n++) for (let i = 0; i < 500; i++) sink += twitch({ value: 1, [`k${n % 3}`]: i }); },
  hang() { new (class Latch { wait() { console.log('ready'); Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); } })().wait(); },
  crash() { new (class Fuse { blow() { process.abort(); } })().blow(); },
  stuck() { console.log('ready'); for (;;) sink += new Kiosk().sell(2e9); },
};

function main() { cases[isMainThread ? process.argv[2] : workerData](); }
main();
