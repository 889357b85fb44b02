// Heaps whose contents are known: heaps.js KIND MIB MILLISECONDS_PER_MIB. It takes that much memory
// beside much garbage, and prints "ready". When its input ends, it prints what a heap snapshot has.
//
//   members    instances of a class, with strings
//   listeners  closures that keep arrays of numbers
//   buffers    Buffers
//   scripts    Buffers, among the scopes of compiled scripts
//   window     listeners, of which only the latest 48 MiB are kept
"use strict";

const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const v8 = require("node:v8");
const vm = require("node:vm");

class Member {
  /** @param {number} id */
  constructor(id) {
    this.id = id;
    this.bio = Buffer.alloc(220, `hunter2 ${id}`).toString("latin1");
    this.posts = this.likes = this.friends = this.groups = this.visits = this.rank = 0;
  }
}

/** @type {unknown[]} */
const kept = [];
/** @type {unknown[]} */
const recent = [];

/**
 * Each takes about a MiB.
 * @type {Record<string, () => void>}
 */
const kinds = {
  members() {
    for (let index = 0; index < 3000; index++) {
      kept.push(new Member(kept.length));
      recent[index % 50] = new Array(40).fill(index);
    }
  },
  listeners() {
    for (let index = 0; index < 32; index++) {
      const prices = new Array(4096).fill(index + 0.5);
      kept.push(() => prices.length);
    }
  },
  window() {
    kinds.listeners();
    kept.splice(0, kept.length - 32 * 48);
  },
  buffers() {
    for (let index = 0; index < 4; index++) kept.push(Buffer.alloc(1 << 18, 1));
  },
  scripts() {
    for (let index = 0; index < 16; index++) {
      const script = vm.runInThisContext(`{ let id = ${kept.length}; () => id }`);
      kept.push(Buffer.alloc(1 << 16, 1), script);
    }
  },
};

function printSnapshot() {
  const file = v8.writeHeapSnapshot(`/tmp/heaps-${process.pid}.json`);
  const { snapshot, nodes, strings } = JSON.parse(fs.readFileSync(file, "utf8"));
  fs.rmSync(file);
  const [types] = snapshot.meta.node_types;
  const sizes = { string: 0, Member: 0 };
  for (let at = 0; at < nodes.length; at += snapshot.meta.node_fields.length) {
    const [type, name, size] = [types[nodes[at]], strings[nodes[at + 1]], nodes[at + 3]];
    if (type.endsWith("string")) sizes.string += size;
    if (type === "object" && name === "Member") sizes.Member += size;
  }
  for (const [name, size] of Object.entries(sizes)) console.log(name, size);
}

async function main() {
  const [kind, mebibytes, pause] = process.argv.slice(2);
  for (let taken = 0; taken < Number(mebibytes); taken++) {
    kinds[kind]();
    await sleep(Number(pause));
  }
  // A collection moves young objects under a reader. Opening the input may set one off, so the heap
  // gets time to come to rest, and the word is written without a stream.
  const input = process.stdin.on("end", printSnapshot);
  await sleep(100);
  fs.writeSync(1, "ready\n");
  input.resume();
}

main();
