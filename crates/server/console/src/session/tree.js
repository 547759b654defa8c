// A picture of a session's family.
import { get } from '../api.js';
import { h, svg } from '../dom.js';
import { age, count, moment, titleOf } from '../format.js';
import { emptyState, stateOf } from '../parts.js';

/** In pixels. The style sheet gives a member the same height. */
const [ROW, LANE, BEND] = [56, 26, 12];

/** @param {string} id */
export async function drawTree(id) {
  /** @type {Api['Tree']} */
  const family = await get(`/session/${id}/tree`);
  const sessions = family.sessions.map((session) => ({ ...session, depth: session.depth ?? 0 }));
  if (sessions.length < 2) {
    return emptyState('branch', 'No branches', h('p', {}, '“Branch from here”, under any turn, tries another way from that point, with this agent or another.'));
  }
  /** The latest row at each depth, which is the parent of the next row one deeper. @type {number[]} */
  const latest = [];
  const [x, y] = [(/** @type {number} */ depth) => (depth + 0.5) * LANE, (/** @type {number} */ row) => (row + 0.5) * ROW];
  const lines = sessions.map(({ depth }, row) => {
    latest[depth] = row;
    return depth > 0 && svg('path', { d: `M${x(depth - 1)} ${y(latest[depth - 1])}V${y(row) - BEND}q0 ${BEND} ${BEND} ${BEND}H${x(depth)}` });
  });
  const nodes = sessions.map((session, row) => svg('circle', { class: stateOf(session).name, cx: x(session.depth), cy: y(row), r: 5.5 }));
  const members = sessions.map((session) => {
    const { sessionId, depth, agent, turnCount, updatedAt, parentSessionId, isBranch } = session;
    const facts = [stateOf(session).label, agent, count(turnCount, 'turn'), parentSessionId && !isBranch && 'has its own history'];
    return h('div', { class: 'member', 'data-key': sessionId },
      svg('svg', { width: (depth + 1) * LANE, height: 1, 'aria-hidden': 'true' }),
      h('a', { href: `/s/${sessionId}`, 'aria-current': sessionId === id && 'page' },
        h('span', { class: 'name', dir: 'auto' }, titleOf(session)),
        h('time', { title: moment(updatedAt) }, age(updatedAt)),
        h('span', { class: 'hint' }, facts.filter(Boolean).join(' · '))));
  });
  return h('div', { class: 'tree' }, svg('svg', { width: 1, height: sessions.length * ROW, 'aria-hidden': 'true' }, lines, nodes), members);
}
