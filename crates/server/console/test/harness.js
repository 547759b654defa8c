// Gives each test its own daemon, home and browser context. ACPD names the binary, and CHROMIUM the browser.
import assert from 'node:assert/strict';
import { execFile, execFileSync, spawn } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { after } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { chromium } from 'playwright-core';

const ACPD = path.resolve(process.env.ACPD ?? `${import.meta.dirname}/../../../../target/release/acpd`);
const PATIENCE = 60_000;
export const DESKTOP = { viewport: { width: 1280, height: 800 } };
export const PHONE = { viewport: { width: 390, height: 780 }, isMobile: true, hasTouch: true };

const executablePath = process.env.CHROMIUM ?? execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim();
const browser = await chromium.launch({ executablePath, args: ['--disable-quic'] });
after(() => browser.close());

const chunk = (sessionUpdate) => (text) => ({ sessionUpdate, content: { type: 'text', text } });
export const say = chunk('agent_message_chunk');
export const think = chunk('agent_thought_chunk');
export const counted = (last, each = (n) => `${n}`) => Array.from({ length: last }, (_, at) => each(at + 1));

/** Waits until `probe` gives `expected`. */
export async function settles(probe, expected) {
  for (const deadline = Date.now() + PATIENCE; ; await sleep(25)) {
    try {
      return assert.deepEqual(await probe(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export const texts = (page, selector) => page.locator(selector).allTextContents();
export const press = (page, name) => page.getByRole('button', { name, exact: true }).click();

export async function choose(page, menu, name) {
  await press(page, menu);
  await page.getByRole('menuitem', { name, exact: true }).click();
}

export async function submit(page, name) {
  await page.getByRole('dialog').getByRole('button', { name, exact: true }).click();
  await page.getByRole('dialog').waitFor({ state: 'detached' });
}

export async function send(page, text) {
  await page.getByLabel('Prompt', { exact: true }).fill(text);
  await page.keyboard.press('Enter');
  await settles(() => page.getByLabel('Prompt', { exact: true }).inputValue(), '');
}

export class World {
  root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'acpd-')));
  home = this.folder('acpd');
  cwd = this.folder('shop');
  env = { HOME: this.root, ACPD_HOME: this.home, PATH: '/usr/bin:/bin', GIT_CONFIG_NOSYSTEM: '1' };
  /** Script errors, breaches of the content security policy, and requests to anywhere else. Any fails the test. */
  faults = [];
  #contexts = [];
  #editors = [];
  #scripts = {};

  static async create(t) {
    const world = new World();
    t.after(async () => {
      await Promise.all(world.#contexts.map((context) => context.close()));
      world.#editors.forEach((editor) => editor.kill());
      await world.acpd('stop');
      fs.rmSync(world.root, { recursive: true, force: true, maxRetries: 5 });
      assert.deepEqual(world.faults, []);
    });
    const command = [process.execPath, `${import.meta.dirname}/agent.js`, world.script({})];
    fs.writeFileSync(path.join(world.home, 'config.toml'), `[agents.scripted]\ncommand = ${JSON.stringify(command)}\n`);
    world.url = new URL(await world.link()).origin;
    return world;
  }

  folder(name) {
    fs.mkdirSync(path.join(this.root, name), { recursive: true });
    return path.join(this.root, name);
  }

  /** Adds to what the agent `scripted` knows. */
  script(scripts) {
    const file = path.join(this.root, 'scripts.json');
    fs.writeFileSync(file, JSON.stringify(Object.assign(this.#scripts, scripts)));
    return file;
  }

  /** A step at which the agent waits, and the function that lets it go on. */
  gate(name) {
    const until = path.join(this.root, name);
    return [{ until }, () => fs.writeFileSync(until, '')];
  }

  async run(program, ...args) {
    return (await promisify(execFile)(program, args, { cwd: this.cwd, env: this.env })).stdout.trim();
  }

  acpd(...args) {
    return this.run(ACPD, ...args);
  }

  /** It starts a supervisor if none runs. */
  link(...args) {
    return this.acpd('open', '--print', ...args);
  }

  async killSupervisor() {
    process.kill(JSON.parse(await this.acpd('status', '--json')).pid, 'SIGKILL');
  }

  async api(method, route, body) {
    const authorization = `Bearer ${fs.readFileSync(path.join(this.home, 'token'), 'utf8').trim()}`;
    const response = await fetch(this.url + route, { method, headers: { authorization }, body: JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${route}: ${text}`);
    return text && JSON.parse(text);
  }

  async info(id) {
    return (await this.api('GET', `/session/${id}`)).session;
  }

  /** Makes a session, and sends it prompts. */
  async session(fields, ...prompts) {
    const { sessionId } = await this.api('POST', '/session', { sessionScope: 'thread', agent: 'scripted', ...fields });
    for (const text of prompts) await this.prompt(sessionId, text);
    return sessionId;
  }

  /** Makes a session from an editor, which stays attached and answers nothing. */
  async editorSession(clientCapabilities) {
    const editor = spawn(ACPD, ['acp', '--agent', 'scripted'], { cwd: this.cwd, env: this.env });
    this.#editors.push(editor);
    const lines = createInterface(editor.stdout)[Symbol.asyncIterator]();
    const ask = async (method, params) => {
      editor.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: method, method, params })}\n`);
      for (;;) {
        const { id, result } = JSON.parse((await lines.next()).value);
        if (id === method) return result;
      }
    };
    await ask('initialize', { protocolVersion: 1, clientCapabilities });
    return (await ask('session/new', { cwd: this.cwd, mcpServers: [] })).sessionId;
  }

  prompt(id, text) {
    return this.api('POST', `/session/${id}/prompt`, { prompt: [{ type: 'text', text }] });
  }

  /** A session that has answered its prompts, and is closed. */
  async stored(fields, ...prompts) {
    const id = await this.session(fields, ...prompts);
    await settles(async () => (await this.info(id)).hasActivePrompt, false);
    await this.api('DELETE', `/session/${id}`);
    return id;
  }

  /** A page of a new browser, which is not signed in. */
  async page(options = DESKTOP) {
    const context = await browser.newContext({ locale: 'en-US', ...options });
    this.#contexts.push(context);
    context.setDefaultTimeout(PATIENCE);
    context.on('weberror', (error) => this.faults.push(error.error().stack));
    context.on('console', (message) => /Content Security Policy|Trusted/.test(message.text()) && this.faults.push(message.text()));
    context.on('request', (request) => new URL(request.url()).origin === this.url || this.faults.push(request.url()));
    return context.newPage();
  }

  /** A page that has signed in, at a session if one is given. */
  async open(id, options) {
    const page = await this.page(options);
    await page.goto(await this.link(...(id ? [id] : [])));
    await page.locator('nav').waitFor({ state: 'attached' });
    return page;
  }
}
