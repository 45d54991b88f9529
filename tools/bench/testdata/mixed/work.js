// Has the TypeScript compiler, whose directory is the argument, translate a file for ever.
const typescript = require(process.argv[2]);
const source = "export class Till<T> { async add(items: T[], ...more: T[]) { for (const { length = 0 } of [items, more]) await length; } }\n";
for (;;) typescript.transpileModule(source.repeat(100), { compilerOptions: { target: "es5", downlevelIteration: true } });
