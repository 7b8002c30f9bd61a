// The dashboard as a person uses it. Playwright waits for whatever a step names to appear.

/** @import { Browser, Page } from "playwright-core" */
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, afterEach, before, beforeEach, test } from "node:test";
import amqp from "amqplib";
import { chromium } from "playwright-core";
import { Broker } from "./broker.js";

/** @type {Browser} */ let browser;
/** @type {Broker} */ let broker;
/** @type {Page} */ let page;
/** Exceptions, and violations of the content security policy. @type {string[]} */ let faults;

before(async () => {
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
});
after(() => browser.close());

beforeEach(async () => {
  broker = new Broker();
  await broker.start();
  page = await (await browser.newContext()).newPage();
  faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Content.Security/.test(line.text()) && faults.push(line.text()));
});
afterEach(async () => {
  await page.context().close();
  await broker.remove();
  assert.deepEqual(faults, []);
});

async function logIn(user = "guest", password = "guest") {
  await page.goto(broker.url);
  await page.getByLabel("User").fill(user);
  await page.getByLabel("Password").fill(password);
  await press("Log in");
}

/** @param {string} name */
function press(name) {
  return page.getByRole("button", { name, exact: true }).click();
}

/** @param {string} name */
function follow(name) {
  return page.getByRole("main").getByRole("link", { name, exact: true }).click();
}

/** @param {string} name */
async function openTab(name) {
  await page.getByRole("navigation").getByRole("link", { name }).click();
  await page.locator("[aria-current]", { hasText: name }).waitFor();
}

/** @param {string | RegExp} text */
function see(text) {
  return page.getByText(text).first().waitFor();
}

/** @param {string} label @param {number} value */
function seeTile(label, value) {
  return page.locator(".tiles > div", { hasText: new RegExp(`^${label}${value}$`) }).waitFor();
}

/**
 * Opens a form, fills it and submits it. It must close by itself, or else show `outcome`.
 * @param {string} opener @param {Record<string, string>} fields @param {string} [outcome]
 */
async function submit(opener, fields = {}, outcome) {
  await press(opener);
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(fields)) {
    const field = dialog.getByLabel(label);
    const isMenu = await field.evaluate((element) => element.tagName === "SELECT");
    await (isMenu ? field.selectOption(value) : field.fill(value));
  }
  await dialog.getByRole("button").last().click();
  if (outcome) {
    await dialog.getByText(outcome).first().waitFor();
    await press("Close");
  }
  await dialog.waitFor({ state: "detached" });
}

/** @param {string} name */
function declare(name) {
  return broker.api("PUT", `queues/%2F/${encodeURIComponent(name)}`, { durable: true });
}

async function queueNames() {
  /** @type {{name: string}[]} */
  const queues = await broker.api("GET", "queues");
  return queues.map(({ name }) => name).sort();
}

test("a login is checked, lasts through a reload, and ends on logging out", async () => {
  await logIn("guest", "wrong");
  await page.getByRole("alert").waitFor();
  await page.getByLabel("Password").fill("guest");
  await press("Log in");
  await see("Load per core");
  await page.reload();
  await press("Log out");
  await page.getByLabel("Password").waitFor();
  assert.equal(await page.evaluate("sessionStorage.length"), 0);
});

test("a message is routed, published, peeked at and purged, and its route deleted", async () => {
  await logIn();
  await openTab("Queues");
  await submit("New queue", { Name: "orders", Arguments: "x-max-length" }, "key=value");
  await submit("New queue", { Name: "orders", Arguments: "x-max-length=9" });
  assert.deepEqual((await broker.api("GET", "queues/%2F/orders")).arguments["x-max-length"], 9);
  await openTab("Exchanges");
  await submit("New exchange", { Name: "events", Type: "topic" });
  await follow("events");
  await submit("New binding", { Destination: "orders", "Routing key": "order.*" });

  const route = page.getByRole("region", { name: "Where would this go?" });
  await route.getByLabel("Routing key").fill("order.paid");
  await route.getByRole("link", { name: "orders" }).waitFor();
  await route.getByLabel("Routing key").fill("order.paid.twice");
  await see("Nowhere");
  await submit("Publish", { "Routing key": "refund" }, "No queue took the message");
  await submit("Publish", { "Routing key": "order.paid", Body: "seven" }, "was published");

  await follow("orders");
  await seeTile("Ready", 1);
  await submit("Peek", {}, "seven");
  await submit("Publish", { Body: "eight" }, "was published");
  await seeTile("Ready", 2);
  await submit("Purge");
  await seeTile("Ready", 0);
  await submit("Unbind");
  assert.deepEqual(await broker.api("GET", "exchanges/%2F/events/bindings/source"), []);
  await submit("Delete");
  await see("No queues.");
  await openTab("Exchanges");
  await follow("events");
  await submit("Delete");
  await page.getByRole("link", { name: "amq.topic" }).waitFor();
  assert.equal(await page.getByRole("link", { name: "events" }).count(), 0);
});

test("markup in a name, a header or a body stays text", async () => {
  const markup = `"><img src=x onerror=alert(1)>/?#%&+`;
  await declare(`${markup}\u202e`);
  await logIn();
  await openTab("Queues");
  await follow(`${markup}\\u{202e}`);
  await submit("Publish", { Body: `body${markup}`, Headers: `h=${markup}` }, "was published");
  await submit("Peek", {}, `body${markup}`);
  await submit("Peek", {}, JSON.stringify({ h: markup }));
  assert.equal(await page.locator("img[src=x]").count(), 0);
  await submit("Delete");
  assert.deepEqual(await queueNames(), []);
});

test("a name that the browser would resolve as a path reaches no other object", async () => {
  await logIn();
  await see("Load per core");
  await page.goto(`${broker.url}/#/queue?vhost=%2F&name=..`);
  await see('cannot address the name ".."');
});

test("lists are searched, sorted and paged, and a refresh keeps the focus", async () => {
  for (let number = 10; number < 70; number++) await declare(`queue-${number}`);
  await logIn();
  await openTab("Queues");
  await press("Next");
  await see("51–60 of 60");
  await press("Name");
  await page.locator("[aria-sort=ascending]").waitFor();
  await press("Name");
  await page.locator("tbody tr:first-child", { hasText: "queue-69" }).waitFor();

  await page.getByRole("searchbox").pressSequentially("queue-7");
  await see("No queues match.");
  await declare("queue-70");
  await declare("queue-71");
  await see("queue-70");
  await page.keyboard.type("1");
  await page.getByText("queue-70").waitFor({ state: "detached" });
  assert.deepEqual(await page.locator("tbody a").allTextContents(), ["queue-71"]);

  await openTab("Bindings");
  await page.getByRole("searchbox").fill("queue-33");
  await page.locator("tbody tr:only-child", { hasText: "queue-33" }).waitFor();
});

test("traffic shows in latency and under its core, and its connection can be closed", async () => {
  await declare("busy");
  const connection = await amqp.connect(`amqp://${broker.addresses.amqp}`);
  const closed = new Promise((resolve) => connection.on("error", () => {}).on("close", resolve));
  const channel = await connection.createChannel();
  await channel.consume("busy", () => {}, { noAck: true, consumerTag: "worker" });
  const ticker = setInterval(() => channel.sendToQueue("busy", Buffer.from("m")), 20).unref();
  await logIn();
  await page.getByRole("row", { name: /Publish to delivery.*\d [nµm]?s/ }).waitFor();
  await follow("busy");
  clearInterval(ticker);
  await page.getByRole("row", { name: "worker" }).getByRole("link").click();
  await see("amqplib");
  await submit("Disconnect");
  assert.match(String(await closed), /320/);
});

test("a new user without the monitoring tag gets a smaller dashboard", async () => {
  await logIn();
  await openTab("Users");
  await submit("New user", { Name: "guest", Password: "other" }, "exists already");
  await submit("New user", { Name: "zoë", Password: "sésame", Tag: "management" });
  await follow("zoë");
  await submit("Set permissions");
  await press("Log out");
  await page.getByLabel("Password").waitFor();

  await logIn("zoë", "sésame");
  await see("shown to users with the monitoring tag");
  assert.equal(await page.getByRole("link", { name: "Users" }).count(), 0);
  await openTab("Queues");
  await submit("New queue", { Name: "hers" });
  await broker.api("DELETE", `users/${encodeURIComponent("zoë")}`);
  await page.getByLabel("Password").waitFor();
});

test("the page says when the broker is away, and carries on when it is back", async () => {
  await logIn();
  await see("Load per core");
  await broker.stop();
  await see("The broker is not answering");
  await see("Load per core");
  await broker.start();
  await see(/^Live$/);
});

test("a hidden page asks nothing until it is shown again", async () => {
  await page.clock.install();
  await logIn();
  await see("Load per core");
  /** @param {boolean} hidden */
  const hide = (hidden) =>
    page.evaluate(`Object.defineProperty(document, "hidden", { value: ${hidden}, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"))`);
  await hide(true);
  // Each refresh begins with this request.
  await page.evaluate(`{ const real = fetch; window.refreshes = 0;
    fetch = (url, options) => (refreshes += url.includes("whoami"), real(url, options)); }`);
  await page.clock.runFor(12_000);
  assert.equal(await page.evaluate("refreshes"), 0);
  await hide(false);
  await page.waitForRequest(/whoami/);
});

test("another site can neither act on the API, nor read it, nor frame the page", async (context) => {
  await declare("kept");
  await logIn();
  await see("Load per core");
  const site = createServer((_, response) => response.setHeader("content-type", "text/html").end());
  context.after(() => site.close());
  await once(site.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (site.address());

  // The worst case: the browser also holds the login, as after its own prompt, and offers it.
  const other = await page.context().newPage();
  await other.goto(`${broker.url.replace("//", "//guest:guest@")}/api/whoami`);
  await other.goto(`${broker.url}/api/whoami`);
  assert.match(await other.content(), /administrator/);
  await other.goto(`http://127.0.0.1:${port}`);

  const definitions = JSON.stringify({ queues: [{ vhost: "/", name: "planted", durable: true }] });
  const outcomes = await other.evaluate(
    async ([api, body]) => {
      const headers = {
        authorization: `Basic ${btoa("guest:guest")}`,
        "content-type": "application/json",
      };
      const attempts = await Promise.allSettled([
        fetch(`${api}/queues`, { credentials: "include" }),
        fetch(`${api}/queues/%2F/kept`, { method: "DELETE", credentials: "include" }),
        fetch(`${api}/definitions`, { method: "POST", headers, body }),
      ]);
      // These need no preflight, so only the broker can stop them.
      for (const type of ["text/plain", "application/x-www-form-urlencoded", ""]) {
        const plain = new Blob([body], { type });
        const options = /** @type {const} */ ({
          method: "POST",
          mode: "no-cors",
          credentials: "include",
        });
        await fetch(`${api}/definitions`, { ...options, body: plain }).catch(() => {});
      }
      return attempts.map(({ status }) => status);
    },
    [`${broker.url}/api`, definitions],
  );
  assert.deepEqual(outcomes, ["rejected", "rejected", "rejected"]);
  assert.deepEqual(await queueNames(), ["kept"]);

  await other.setContent(`<iframe src="${broker.url}"></iframe>`);
  assert.match(other.frames()[1].url(), /^chrome-error:/);
  await broker.api("POST", "definitions", JSON.parse(definitions));
  assert.deepEqual(await queueNames(), ["kept", "planted"], "the content itself was acceptable");
});
