#!/usr/bin/env node
// Mock model server on 127.0.0.1. Usage: mock-model.mjs PORT [LOGFILE]   (PORT 0 picks one; prints "listening PORT")
// APIs: OpenAI chat completions, OpenAI responses, Anthropic messages, Gemini generateContent.
// The last keyword in the newest user turn picks the answer:
//   RECALL              "RECALLED: " and every /TOKEN-\w+/ in the request
//   WRITEFILE </path>   one file-write tool call (the shell tool if there is no write tool)
//   RUNSHELL <<cmd>>    one shell tool call
//   SLOWTEXT            a chunk every 200 ms for a minute
//   COUNT <n> </path>   "1 2 … n ", a number every 50 ms, but never past the number in that file; gives up after 5 minutes
//   FAILHTTP            HTTP 400
//   anything else       "mock reply"; after a tool result, "tool done"
import http from 'node:http';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const [port = '42000', logFile] = process.argv.slice(2);
let counter = 0;
const uid = (prefix) => `${prefix}_${Date.now().toString(36)}${counter++}`;
const KEYWORD = /RECALL(?!ED)|SLOWTEXT|FAILHTTP|WRITEFILE (\/[\w./-]+)|RUNSHELL <<(.*?)>>|COUNT (\d+) (\/[\w./-]+)|TOKEN-\w+/g;

// The conversation as [{kind: 'user' | 'result' | 'model', text}], whatever the API.
function flatten(body) {
  const out = [];
  for (const m of body.messages ?? body.contents ?? (Array.isArray(body.input) ? body.input : [])) {
    if (m.role === 'system' || m.role === 'developer') continue;
    if (m.role === 'tool' || /_output$/.test(m.type ?? '')) out.push({ kind: 'result' });
    else if (m.role !== 'user') out.push({ kind: 'model' });
    else for (const p of typeof m.content === 'string' ? [{ text: m.content }] : (m.content ?? m.parts ?? []))
      out.push(p.type === 'tool_result' || p.functionResponse ? { kind: 'result' } : { kind: 'user', text: p.text ?? '' });
  }
  return out;
}

function decide(body, raw) {
  const tools = (body.tools ?? []).flatMap((t) => t.functionDeclarations ?? t.tools ?? [t.function ?? t]).map((t) => t.name);
  if (!tools.length) return { text: 'mock title', side: true }; // titles, summaries, routers
  const items = flatten(body);
  const turn = items.slice(items.findLastIndex((i) => i.kind === 'model') + 1);
  const hit = [...turn.map((i) => i.text ?? '').join('\n').matchAll(KEYWORD)].at(-1);
  if (!hit) return { text: turn.some((i) => i.kind === 'result') ? 'tool done' : 'mock reply' };
  if (hit[0] === 'RECALL') return { text: `RECALLED: ${[...new Set(raw.match(/TOKEN-\w+/g))].join(' ')}` };
  if (hit[0] === 'SLOWTEXT') return { text: 'tick ', repeat: 300 };
  if (hit[3]) return { text: '', count: Number(hit[3]), limitFile: hit[4] };
  if (hit[0] === 'FAILHTTP') return { fail: true };
  const pick = (table) => Object.entries(table).filter(([name]) => tools.includes(name)).map(([name, args]) => ({ name, args }))[0];
  const shell = (command) => pick({
    Bash: { command }, bash: { command, description: 'mock' }, run_shell_command: { command },
    exec_command: { cmd: command, sandbox_permissions: 'require_escalated', justification: 'mock' }, // makes Codex ask the client
    shell_command: { command }, shell: { command: ['sh', '-c', command] },
  });
  const file = { file_path: hit[1], content: 'hello\n' };
  const tool = hit[1] ? pick({ Write: file, write_file: file, write: { filePath: hit[1], content: 'hello\n' } }) ?? shell(`echo hello > ${hit[1]}`)
    : hit[2] && shell(hit[2]);
  return tool ? { tool: { ...tool, id: uid('call') } } : { text: hit[1] || hit[2] ? `no such tool among ${tools}` : 'mock reply' };
}

async function count(res, a, emit) {
  let all = '';
  for (let next = 1, end = Date.now() + 300_000; next <= a.count && !res.destroyed && Date.now() < end; await sleep(50)) {
    if (next > Number(await fs.promises.readFile(a.limitFile, 'utf8').catch(() => 0))) continue;
    emit(`${next} `); all += `${next++} `;
  }
  return all;
}

async function stream(res, a, emit) {
  if (a.count) return count(res, a, emit);
  let all = '';
  for (let i = 0; i < (a.repeat ?? 1) && !res.destroyed; i++) {
    emit(a.text); all += a.text;
    if (a.repeat) await sleep(200);
  }
  return all;
}

const apis = {
  async chat(res, body, a, sse, json) {
    const usage = { prompt_tokens: 10, completion_tokens: 2, total_tokens: 12 };
    const base = { id: uid('chatcmpl'), created: 1, model: body.model };
    const tool_calls = a.tool && [{ index: 0, id: a.tool.id, type: 'function', function: { name: a.tool.name, arguments: JSON.stringify(a.tool.args) } }];
    const finish_reason = a.tool ? 'tool_calls' : 'stop';
    if (!body.stream) return json({ ...base, object: 'chat.completion', usage, choices: [{ index: 0, finish_reason, message: { role: 'assistant', content: a.text ?? null, tool_calls } }] });
    const chunk = (delta, finish_reason = null, usage) => sse({ ...base, object: 'chat.completion.chunk', usage, choices: [{ index: 0, delta, finish_reason }] });
    if (a.tool) chunk({ role: 'assistant', tool_calls });
    else await stream(res, a, (content) => chunk({ role: 'assistant', content }));
    chunk({}, finish_reason, usage);
    res.write('data: [DONE]\n\n');
  },
  async responses(res, body, a, sse) {
    const ev = (type, rest) => sse({ type, ...rest }, type);
    const response = { id: uid('resp'), object: 'response', created_at: 1, model: body.model };
    ev('response.created', { response });
    const item = a.tool ? { type: 'function_call', id: uid('fc'), call_id: a.tool.id, name: a.tool.name, arguments: JSON.stringify(a.tool.args) }
      : { type: 'message', id: uid('msg'), role: 'assistant', content: [] };
    ev('response.output_item.added', { output_index: 0, item });
    if (!a.tool) item.content = [{ type: 'output_text', annotations: [], text: await stream(res, a, (delta) => ev('response.output_text.delta', { item_id: item.id, output_index: 0, content_index: 0, delta })) }];
    ev('response.output_item.done', { output_index: 0, item: { ...item, status: 'completed' } });
    ev('response.completed', { response: { ...response, status: 'completed', output: [item], usage: { input_tokens: 10, output_tokens: 2, total_tokens: 12 } } });
  },
  async anthropic(res, body, a, sse, json) {
    const ev = (type, rest) => sse({ type, ...rest }, type);
    const message = { id: uid('msg'), type: 'message', role: 'assistant', model: body.model, content: [], stop_reason: null, usage: { input_tokens: 10, output_tokens: 2 } };
    const block = a.tool ? { type: 'tool_use', id: a.tool.id, name: a.tool.name, input: a.tool.args } : { type: 'text', text: a.text };
    const stop_reason = a.tool ? 'tool_use' : 'end_turn';
    if (!body.stream) return json({ ...message, content: [block], stop_reason });
    ev('message_start', { message });
    ev('content_block_start', { index: 0, content_block: a.tool ? { ...block, input: {} } : { type: 'text', text: '' } });
    const delta = (delta) => ev('content_block_delta', { index: 0, delta });
    if (a.tool) delta({ type: 'input_json_delta', partial_json: JSON.stringify(a.tool.args) });
    else await stream(res, a, (text) => delta({ type: 'text_delta', text }));
    ev('content_block_stop', { index: 0 });
    ev('message_delta', { delta: { stop_reason }, usage: { output_tokens: 2 } });
    ev('message_stop', {});
  },
  async gemini(res, body, a, sse, json, url) {
    const usageMetadata = { promptTokenCount: 10, candidatesTokenCount: 2, totalTokenCount: 12 };
    const reply = (part, finishReason) => ({ usageMetadata, candidates: [{ index: 0, finishReason, content: { role: 'model', parts: [part] } }] });
    if (!url.includes('streamGenerateContent')) return json(reply({ text: a.text ?? '' }, 'STOP'));
    if (a.tool) return sse(reply({ functionCall: { name: a.tool.name, args: a.tool.args } }, 'STOP'));
    await stream(res, a, (text) => sse(reply({ text })));
    sse(reply({ text: '' }, 'STOP'));
  },
};

const server = http.createServer(async (req, res) => {
  const chunks = [];
  try { for await (const c of req) chunks.push(c); } catch { return; }
  const raw = Buffer.concat(chunks).toString();
  const json = (value, status = 200) => res.writeHead(status, { 'content-type': 'application/json' }).write(JSON.stringify(value));
  const sse = (value, event) => {
    if (!res.headersSent) res.writeHead(200, { 'content-type': 'text/event-stream' });
    res.write(`${event ? `event: ${event}\n` : ''}data: ${JSON.stringify(value)}\n\n`);
  };
  let body, answer;
  try { body = JSON.parse(raw); } catch { /* answered below, as not mocked */ }
  const api = [[/chat\/completions/, 'chat'], [/\/responses/, 'responses'], [/\/messages/, 'anthropic'], [/generateContent/i, 'gemini']].find(([re]) => re.test(req.url))?.[1];
  if (/count_?tokens/i.test(req.url)) json({ input_tokens: 10, totalTokens: 10 });
  else if (!api || !body) json({ error: { message: 'not mocked' } }, 404);
  else answer = decide(body, raw);
  if (logFile) fs.appendFileSync(logFile, `${JSON.stringify({ at: Date.now(), method: req.method, url: req.url, bytes: raw.length, answer })}\n`);
  if (answer?.fail) json({ type: 'error', error: { type: 'invalid_request_error', code: 400, message: 'mock failure' } }, 400);
  else if (answer) await apis[api](res, body, answer, sse, json, req.url);
  res.end();
});
server.listen(Number(port), '127.0.0.1', () => console.log(`listening ${server.address().port}`));
