function burn() {
  let sum = 0;
  for (let i = 0; i < 3e6; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

function work() {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < 500_000) burn();
}

work();
