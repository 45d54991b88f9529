// For --require. Now and then, deep in a program, this logs V8's own stack trace and makes a system call to be traced.
'use strict';
const fs = require('fs');
const path = require('path');

const told = [];
let calls = 0;

function stop() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Error.stackTraceLimit = Infinity;
  Error.prepareStackTrace = (_, sites) => sites;
  const sites = new Error().stack.filter((site) => site.getFileName() && !site.isAsync() && site.getFileName() !== __filename);
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  told.push(sites.reverse().map((site) => [path.basename(site.getFileName()), site.getEnclosingLineNumber(), site.getLineNumber()].join(':')).join(';'));
  process.getuid();
}

const { get } = Map.prototype;
Map.prototype.get = function (key) {
  if (++calls % 199 === 0) stop();
  return get.call(this, key);
};
process.on('exit', () => fs.writeFileSync(process.env.STOPS, told.join('\n')));
