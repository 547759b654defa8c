// Waking a stored session to steer it. Only reading one never starts its agent.
import { change, hasCode, request } from '../api.js';

/** A client that never left would keep the session and its agent live for good. */
const HOLD = 5 * 60_000;

/** @type {Map<string, { clientId: string, timer: number }>} */
const held = new Map();

/** @param {{ sessionId: string, clientId: string }} attachment */
export function hold({ sessionId, clientId }) {
  clearTimeout(held.get(sessionId)?.timer);
  held.set(sessionId, { clientId, timer: setTimeout(() => release(sessionId), HOLD) });
}

/** A turn that is running goes on. @param {string} id */
function release(id) {
  const headers = { 'x-qwen-client-id': held.get(id)?.clientId ?? '' };
  // It may have been closed meanwhile, which is as good.
  if (held.delete(id)) request(`/session/${id}/detach`, { method: 'POST', headers, keepalive: true }).catch(() => {});
}

addEventListener('pagehide', () => [...held.keys()].forEach(release));

/** @param {string} id @param {string} action @param {object} body */
export async function steer(id, action, body) {
  const clientId = held.get(id)?.clientId;
  if (clientId) hold({ sessionId: id, clientId });
  const act = () => change('POST', `/session/${id}/${action}`, body);
  return act().catch(async (error) => {
    if (!hasCode(error, 'session_not_found')) throw error;
    hold(await change('POST', `/session/${id}/resume`));
    return act();
  });
}

/** @param {string} id @param {Block[]} prompt */
export const sendPrompt = (id, prompt) => steer(id, 'prompt', { prompt });

/** @param {string} id */
export const isHeld = (id) => held.has(id);
