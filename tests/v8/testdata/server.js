// An HTTP server, and a child process that loads it until the server has worked for so many seconds.
'use strict';
const fs = require('fs');
const http = require('http');
const os = require('os');
const { spawn } = require('child_process');

class Catalogue {
  constructor() { this.items = Array.from({ length: 300 }, (_, id) => ({ id, name: `item ${id}`, price: (id * 37) % 101 })); }
  search(word) { return this.items.filter((item) => item.name.includes(word)); }
  rank(items) { return items.sort(function byPrice(a, b) { return a.price - b.price; }); }
}

function render(items) { return JSON.stringify(items.map(function describe(item) { return `${item.name}: ${item.price}`; })); }

function load(port) {
  const agent = new http.Agent({ keepAlive: true });
  const ask = () => http.get({ host: '127.0.0.1', port, agent, path: `/?q=${Math.floor(Math.random() * 10)}` },
    (response) => response.resume().on('end', ask)).on('error', () => process.exit());
  for (let i = 0; i < 8; i++) ask();
}

function listen(seconds) {
  const catalogue = new Catalogue();
  const server = http.createServer(async function handle(request, response) {
    const word = await new URL(request.url, 'http://localhost').searchParams.get('q');
    response.end(render(catalogue.rank(catalogue.search(word))));
  }).listen(0, '127.0.0.1', () => {
    spawn(process.execPath, [__filename, 'load', server.address().port], { stdio: 'ignore' });
    // V8's profiler goes by the wall's clock. On a busy machine it would charge each write for the client that it wakes.
    for (const thread of fs.readdirSync('/proc/self/task')) os.setPriority(Number(thread), os.constants.priority.PRIORITY_HIGHEST);
  });
  setInterval(() => process.cpuUsage().user > seconds * 1e6 && process.exit(), 50);
}

if (process.argv[2] === 'load') load(process.argv[3]);
else listen(Number(process.argv[2]));
