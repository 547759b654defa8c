// An ACP agent that plays scripts. The file that its argument names maps each prompt's text to a list of steps:
// an update, { ask: toolCall }, { form: message }, { until: path } to wait for a file, or { times, steps }, in which `$N` is the count.
import fs from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

const OPTIONS = [
  { optionId: 'always', name: 'Always allow', kind: 'allow_always' },
  { optionId: 'once', name: 'Allow', kind: 'allow_once' },
  { optionId: 'no', name: 'Reject', kind: 'reject_once' },
];
const modes = { currentModeId: 'ask', availableModes: [{ id: 'ask', name: 'Ask first' }, { id: 'plan', name: 'Plan' }] };
const model = { id: 'model', name: 'Model', category: 'model', type: 'select', currentValue: 'large' };
model.options = [{ value: 'large', name: 'Large' }, { value: 'small', name: 'Small' }];
const sessionId = 'scripted';
const answers = new Map();

const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
const update = (update) => send({ method: 'session/update', params: { sessionId, update } });

async function play(steps) {
  for (const step of steps) {
    if (step.ask || step.form) {
      const id = answers.size;
      if (step.ask) send({ id, method: 'session/request_permission', params: { sessionId, toolCall: step.ask, options: OPTIONS } });
      else send({ id, method: 'elicitation/create', params: { sessionId, mode: 'form', message: step.form } });
      await new Promise((resolve) => answers.set(id, resolve));
    } else if (step.until) {
      while (!fs.existsSync(step.until)) await sleep(10);
    } else if (step.times) {
      for (let n = 1; n <= step.times; n++) await play(JSON.parse(JSON.stringify(step.steps).replaceAll('$N', n)));
    } else update(step);
  }
}

const methods = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: { promptCapabilities: { image: true } } }),
  'session/new': () => ({ sessionId, modes, configOptions: [model] }),
  'session/set_mode': () => ({}),
  'session/set_config_option': ({ value }) => ({ configOptions: [Object.assign(model, { currentValue: value })] }),
  async 'session/prompt'({ prompt }) {
    await play(JSON.parse(fs.readFileSync(process.argv[2]))[prompt.findLast((block) => block.text)?.text] ?? []);
    return { stopReason: 'end_turn' };
  },
};

for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  if (!method) answers.get(id)();
  else if (id !== undefined) Promise.resolve(methods[method](params)).then((result) => send({ id, result }));
}
process.exit();
