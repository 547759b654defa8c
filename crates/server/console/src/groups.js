// A folder's groups of sessions.
import { change, get, workspacePath } from './api.js';
import { h, svg } from './dom.js';
import { folderName, sentence } from './format.js';
import { dialog } from './overlays.js';
import { field, select } from './parts.js';

const COLORS = ['blue', 'green', 'yellow', 'orange', 'red', 'purple'];

/** @param {string} workspace */
const pathOf = (workspace) => `${workspacePath(workspace)}/session-groups`;

/** @param {string} workspace @returns {Promise<Api['Group'][]>} */
export const groupsOf = async (workspace) => (await get(pathOf(workspace))).groups;

/** @param {string} color one of the names, or `#rrggbb` */
export function swatch(color) {
  return svg('svg', { class: 'swatch', viewBox: '0 0 8 8', 'aria-hidden': 'true' }, svg('rect', { width: 8, height: 8, rx: 2, fill: color }));
}

/** @param {Partial<Api['Group']>} group */
function groupFields({ name, color = COLORS[0] }) {
  const colors = [...new Set([...COLORS, color])].map((value) => [value, sentence(value)]);
  return h('div', { class: 'pair' }, field('Name', h('input', { name: 'name', value: name, maxlength: 64 })), field('Colour', select({ name: 'color' }, colors, color)));
}

/** @param {Session} session */
export async function chooseGroup({ sessionId, workspaceCwd, groupId }) {
  const groups = await groupsOf(workspaceCwd);
  const choices = [['', 'None'], ...groups.map(({ id, name }) => [id, name]), ['new', 'A new group']];
  const chosen = groupId ?? (groups.length ? '' : 'new');
  const fields = groupFields({});
  fields.hidden = chosen !== 'new';
  const choice = select({ name: 'group', onchange: () => void (fields.hidden = choice.value !== 'new') }, choices, chosen);
  dialog('Move to a group', [field(`Group in ${folderName(workspaceCwd)}`, choice), fields], {
    label: 'Move',
    async run({ group, name, color }) {
      const id = group === 'new' ? (await change('POST', pathOf(workspaceCwd), { name, color })).group.id : group;
      await change('PATCH', `/session/${sessionId}/organization`, { groupId: id || null });
    },
  });
}

/** @param {string} workspace @param {Api['Group']} group @param {() => unknown} onChanged */
export function editGroup(workspace, group, onChanged) {
  const path = `${pathOf(workspace)}/${group.id}`;
  const removal = h('label', { class: 'check' }, h('input', { type: 'checkbox', name: 'remove' }), 'Delete the group. Its sessions stay.');
  dialog('Edit group', [groupFields(group), removal], {
    label: 'Save',
    run: ({ name, color, remove }) => (remove ? change('DELETE', path) : change('PATCH', path, { name, color })).then(onChanged),
  });
}
