// A real daemon for one test, with its own home and a cleared environment.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import os from 'node:os';
import path from 'node:path';
import readline from 'node:readline';
import { promisify } from 'node:util';

import { Client } from '../dist/index.js';

export const run = promisify(execFile);
export const BINARY = path.resolve(process.env.ACPD ?? path.join(import.meta.dirname, '../../../target/release/acpd'));
const token = 'the-token-of-the-tests';

/** Its default agent is the demo. It is stopped, with its sessions, when the test ends. */
export async function startDaemon(t, ...flags) {
  const root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'acpd-sdk-')));
  const options = { cwd: root, env: { HOME: root, ACPD_HOME: path.join(root, 'acpd') } };
  let supervisor;
  const daemon = {
    root,
    token,
    /** Later starts take the same port. */
    async start() {
      const port = daemon.url ? new URL(daemon.url).port : '0';
      const args = ['serve', '--agent', 'demo', '--token', token, '--port', port, ...flags];
      supervisor = spawn(BINARY, args, { ...options, stdio: ['ignore', 'pipe', 'ignore'] });
      await once(supervisor, 'spawn');
      const { value: banner } = await readline.createInterface(supervisor.stdout)[Symbol.asyncIterator]().next();
      [daemon.url] = banner.match(/http:[^ ;]+/);
    },
    async kill() {
      if (supervisor.kill('SIGKILL')) await once(supervisor, 'exit');
    },
  };
  t.after(async () => {
    await daemon.kill();
    await run(BINARY, ['stop'], options);
    fs.rmSync(root, { recursive: true });
  });
  await daemon.start();
  return Object.assign(daemon, { client: new Client(daemon) });
}

/** A server that the test plays. Gives its URL. */
export async function serve(t, handler) {
  const server = http.createServer(handler).listen(0, '127.0.0.1');
  t.after(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

/** The events up to and including the first of a type. */
export async function until(events, type) {
  const seen = [];
  for await (const event of events) {
    seen.push(event);
    if (event.type === type) return seen;
  }
  throw new Error(`the events ended before a ${type}`);
}

export function textOf(events) {
  const chunks = events.filter(({ data }) => data.update?.sessionUpdate === 'agent_message_chunk');
  return chunks.map(({ data }) => data.update.content.text).join('');
}

/** What the demo agent says to `/count`. */
export const counted = (to) => Array.from({ length: to }, (_, at) => `${at + 1} `).join('');
