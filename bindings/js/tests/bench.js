// The download's size, and the time that Chromium spends on a Feldman report at k = 50.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";

import { installed, login, startBrowser, task } from "./support.js";

const files = ["dist/star_bg.wasm", "dist/star.js", "src/browser.js", "src/client.js"];
const bytes = files.map((file) => gzipSync(readFileSync(join(installed, file)), { level: 9 }).length);
console.log(`gzipped bytes: ${bytes.reduce((a, b) => a + b)} (${bytes.join(" + ")})`);

const browser = await startBrowser();
const logins = Array.from({ length: 41 }, (_, device) => login(`bench-${device}`));
const times = await (await browser.visit()).evaluate(
  async (task, logins) => {
    const [{ open }, times] = [await import("/src/browser.js"), []];
    for (const jwt of logins) {
      // Storage is in memory and waits for servers are taken off, which leaves the computing.
      let [stored, waited] = [undefined, 0];
      const outbox = { load: async () => stored, replace: async (_, next) => Boolean((stored = next)) };
      async function timed(url, options) {
        const start = performance.now();
        const response = new Response(await (await fetch(url, options)).arrayBuffer());
        waited += performance.now() - start;
        return response;
      }
      const client = await open(task, { outbox, login: () => jwt, fetch: timed });
      await client.flush();
      const start = performance.now() - waited;
      if ((await client.report("value")).status !== "queued") throw new Error("not queued");
      times.push(performance.now() - waited - start);
    }
    return times;
  },
  task,
  logins,
);
console.log(`report: first ${times[0].toFixed(1)} ms, median ${times.sort((a, b) => a - b)[20].toFixed(1)} ms`);
await browser.stop();
