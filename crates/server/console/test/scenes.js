// Scripted work, for the test of every view and for the manual's screenshot.
import { crc32, deflateSync } from 'node:zlib';
import { say, think } from './harness.js';

function png(width, height, shade) {
  const number = (value) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');
  const part = (name, data) => {
    const body = Buffer.concat([Buffer.from(name), data]);
    return Buffer.concat([number(data.length), body, number(crc32(body))]);
  };
  const rows = Array.from({ length: height }, (_, y) => [0, ...Array.from({ length: width }, (_, x) => shade(x, y))]);
  const header = Buffer.concat([number(width), number(height), Buffer.from([8, 0, 0, 0, 0])]);
  const parts = [part('IHDR', header), part('IDAT', deflateSync(Buffer.from(rows.flat()))), part('IEND', Buffer.alloc(0))];
  return Buffer.concat([Buffer.from('89504e470d0a1a0a', 'hex'), ...parts]).toString('base64');
}

/** A bar chart. */
export const PICTURE = png(240, 100, (x, y) => (x % 40 > 10 && y > 80 - Math.floor(x / 40) * 13 ? 110 : 240));

const plan = (...statuses) => ({
  sessionUpdate: 'plan',
  entries: ['Find where totals are rounded', 'Round once, in whole cents', 'Run the tests'].map((content, at) => ({ content, status: statuses[at] })),
});
const tool = (toolCallId, kind, title, more) => ({ sessionUpdate: 'tool_call', toolCallId, kind, title, status: 'completed', ...more });
const output = (text) => [{ type: 'content', content: { type: 'text', text } }];
const EDIT = {
  type: 'diff',
  path: 'src/cart.js',
  oldText: 'export function total(items, rate) {\n  const prices = items.map((item) => round(item.price * rate));\n  return sum(prices);\n}\n',
  newText: 'export function total(items, rate) {\n  const prices = items.map((item) => item.cents * rate);\n  return Math.round(sum(prices));\n}\n',
};

export const FIX = 'Cart totals are sometimes a cent off. Find out why, and fix it.';
export const EXPLAIN = 'Why is the search page slow?';
export const SCENES = {
  [FIX]: [
    plan('in_progress', 'pending', 'pending'),
    tool('read', 'read', 'Read src/cart.js', { content: output(EDIT.oldText) }),
    say('Each line is rounded **before** the sum, so the errors add up. `total` should round once.'),
    tool('edit', 'edit', 'Edit src/cart.js', { content: [EDIT] }),
    plan('completed', 'completed', 'in_progress'),
    { sessionUpdate: 'usage_update', used: 18_400, size: 200_000, cost: { amount: 0.14, currency: 'USD' } },
    { ask: { toolCallId: 'test', kind: 'execute', title: 'npm test -- cart' } },
  ],
  [EXPLAIN]: [
    think('**Looking at the query plan**\n\nThe filter is on `lower(name)`, which no index covers.'),
    tool('grep', 'search', 'grep -rn "ORDER BY" src', { rawInput: { pattern: 'ORDER BY' }, content: output('src/search.js:14: ORDER BY score DESC') }),
    tool('bench', 'execute', 'npm run bench', { status: 'failed', rawInput: { command: 'npm run bench' }, rawOutput: '\x1b[31mMissing script: "bench"\x1b[0m' }),
    say('## The cause\n\nEvery search reads the whole `products` table:\n\n| Rows | Now | With an index |\n|--:|--:|--:|\n| 10,000 | 40 ms | 2 ms |\n| 1,000,000 | 3,900 ms | 3 ms |\n\n'),
    say('1. Add the index\n2. Page by key, not by `OFFSET`\n\n```sql\nCREATE INDEX CONCURRENTLY products_lower_name ON products (lower(name) text_pattern_ops);\n```\n\n> See [the manual](https://example.com/indexes).'),
    { sessionUpdate: 'agent_message_chunk', content: { type: 'image', mimeType: 'image/png', data: PICTURE } },
  ],
};
