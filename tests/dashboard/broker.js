// A broker of its own for a test, on free ports of loopback.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { on, once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

export class Broker {
  /** The address of each listener, by protocol. @type {Record<string, string>} */
  addresses = { amqp: "127.0.0.1:0", http: "127.0.0.1:0" };
  #folder = "";
  /** @type {import("node:child_process").ChildProcess | undefined} */
  #process;

  get url() {
    return `http://${this.addresses.http}`;
  }

  /** A second start takes the same folder and ports. */
  async start() {
    this.#folder ||= await mkdtemp(join(tmpdir(), "warrenmq-"));
    const { amqp, http } = this.addresses;
    const flags = [`--data-dir=${this.#folder}`, `--listen=${amqp}`, `--http-listen=${http}`];
    const child = spawn(`${process.env.WARRENMQ}`, [
      "serve",
      "--shards=2",
      "--log-format=json",
      ...flags,
    ]);
    this.#process = child;
    const log = [];
    const lines = createInterface({ input: child.stderr });
    for await (const [line] of on(lines, "line", { close: ["close"] })) {
      log.push(line);
      const { message, protocol, address } = JSON.parse(line);
      if (message === "listening") this.addresses[protocol] = address;
      if (message === "ready") return;
    }
    assert.fail(`the broker did not start:\n${log.join("\n")}`);
  }

  async stop() {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  async remove() {
    await this.stop();
    await rm(this.#folder, { recursive: true });
  }

  /** A request as guest, which must succeed. @param {string} method @param {string} path @param {object} [content] */
  async api(method, path, content) {
    const response = await fetch(`${this.url}/api/${path}`, {
      method,
      headers: {
        authorization: `Basic ${btoa("guest:guest")}`,
        "content-type": "application/json",
      },
      body: JSON.stringify(content),
    });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${text}`);
    return text && JSON.parse(text);
  }
}
