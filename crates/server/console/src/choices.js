// The fields that choose an agent and a folder.
import { get } from './api.js';
import { h } from './dom.js';
import { field, select } from './parts.js';

/** @param {string} [current] a session's agent, which may have been given as a command */
export async function agentField(current) {
  /** @type {Api['AgentList']} */
  const { agents } = await get('/agents');
  const installed = agents.filter((agent) => agent.isInstalled).map((agent) => agent.name);
  const chosen = current ?? agents.find((agent) => agent.isDefault)?.name ?? installed.find((name) => name !== 'demo') ?? 'demo';
  const choices = [...new Set([chosen, ...installed])].map((name) => [name, name === 'demo' ? 'demo (scripted, no model)' : name]);
  return field('Agent', select({ name: 'agent' }, choices, chosen));
}

export async function folderField() {
  /** @type {[Api['Facets'], Api['Capabilities'], Api['SessionList']]} */
  const [{ workspaces }, { workspaceCwd }, { sessions: [latest] }] =
    await Promise.all([get('/sessions/facets'), get('/capabilities'), get('/sessions', { size: 1, excludeSourceType: 'scheduled_task' })]);
  const id = `folders-${Math.random()}`;
  return [
    field('Folder', h('input', { name: 'cwd', list: id, value: latest?.cwd ?? workspaceCwd, required: true, spellcheck: 'false', autocapitalize: 'off' })),
    h('datalist', { id }, [...new Set([...workspaces, workspaceCwd])].map((value) => h('option', { value }))),
  ];
}
