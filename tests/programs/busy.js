// Keeps V8's compiler, its collector, libuv's pool, a worker and a child process busy.
const { Worker } = require("worker_threads");
const { execFileSync } = require("child_process");
const crypto = require("crypto");
const zlib = require("zlib");

const records = Array.from({ length: 200000 }, (_, i) => ({ i, name: `n${i}`.replace(/1/g, "x") }));
console.log(crypto.createHash("sha256").update(JSON.stringify(records)).digest("hex"));
console.log(execFileSync("echo", ["child"]).toString(), new Intl.NumberFormat("de").format(1234.5));

// A module whose only function loads out of bounds: V8 turns the fault into an exception.
const module_ = "0061736d010000000105016000017f030201000503010001070501016600000a0b010900418080082802000b";
try {
  new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(module_, "hex"))).exports.f();
} catch (error) {
  console.log(error.message);
}

zlib.gzip(JSON.stringify(records), (_, packed) => {
  const worker = new Worker("require('worker_threads').parentPort.postMessage(6 * 7)", { eval: true });
  worker.on("message", (answer) => console.log(packed.length, answer));
});
