// Burns CPU time under known callers, with one of the engine's own functions between two of them.

/** @param {number} n */
function leaf(n) {
  let sum = 0;
  for (let i = 0; i < 20000; i++) sum = (sum + i * n) % 1009;
  return sum;
}

function middle() {
  return [1, 2, 3].map(leaf).length;
}

function outer() {
  let total = 0;
  for (let i = 0; i < 600; i++) total += middle();
  return total;
}

outer();
