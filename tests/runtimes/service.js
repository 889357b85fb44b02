// A service in Node. Each job takes a size in MiB.
//
//   cache   keeps that much alive on the heap, and replaces it again and again
//   leak    keeps that much a second in Buffers, for ever
"use strict";

const { setTimeout: sleep } = require("node:timers/promises");

const MIB = 1 << 20;

/** @param {number} mebibytes */
async function cache(mebibytes) {
  /** @type {number[][]} */
  const entries = [];
  const template = new Array(MIB / 8).fill(0.5);
  for (let request = 0; request < 7 * mebibytes; request++) {
    entries[request % mebibytes] = template.slice();
    await sleep(10);
  }
}

/** @param {number} mebibytes */
async function leak(mebibytes) {
  /** @type {Buffer[]} */
  const kept = [];
  for (;;) {
    kept.push(Buffer.alloc(mebibytes * MIB, 1));
    await sleep(1000);
  }
}

// A title takes the place of the arguments, as it does in Next.js.
if (process.env.TITLE) process.title = process.env.TITLE;
const [job, size] = process.argv.slice(2);
(job === "cache" ? cache : leak)(Number(size));
