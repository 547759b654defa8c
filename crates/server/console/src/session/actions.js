// What can be done to a session as a whole.
import { ApiError, SOURCE_TYPE, change, request } from '../api.js';
import { agentField } from '../choices.js';
import { h } from '../dom.js';
import { titleOf } from '../format.js';
import { chooseGroup } from '../groups.js';
import { dialog, menu } from '../overlays.js';
import { copy, field, select } from '../parts.js';
import { navigate } from '../router.js';

const RECORD = 'agent-session';
const FORMATS = [
  ['html', 'Web page (HTML)'], ['md', 'Markdown'], ['json', 'Messages (JSON)'], ['jsonl', 'Every record (JSONL)'], [RECORD, 'Agent Session Record'],
];

/** @param {Session} session @param {MouseEvent} event */
export function showActions(session, event) {
  const { sessionId, isArchived, isPinned, isLive } = session;
  const path = `/session/${sessionId}`;
  menu(event, [
    ['edit', 'Rename', () => rename(session)],
    ['pin', isPinned ? 'Unpin' : 'Pin', () => change('PATCH', `${path}/organization`, { isPinned: !isPinned })],
    ['tag', 'Move to a group', () => chooseGroup(session)],
    null,
    ['link', 'Copy the link', () => copy(`${location.origin}/s/${sessionId}`)],
    !isArchived && ['download', 'Export', () => exportSession(session)],
    null,
    isLive && ['stop', 'Close the agent', () => unlessBusy(session, 'Close', () => change('DELETE', path))],
    isArchived ? ['restore', 'Unarchive', () => batch('unarchive', session)] : ['archive', 'Archive', () => unlessBusy(session, 'Archive', () => batch('archive', session))],
    ['trash', 'Delete', () => remove(session)],
  ]);
}

/** @param {'archive' | 'unarchive' | 'delete'} action @param {Session} session */
export async function batch(action, { sessionId }) {
  /** @type {{ errors: Api['SessionFault'][] }} */
  const { errors: [fault] } = await change('POST', `/sessions/${action}`, { sessionIds: [sessionId] });
  if (fault) throw new ApiError(fault.code, fault.error);
}

/** @param {Session} session @param {string} label @param {() => Promise<unknown>} run */
function unlessBusy(session, label, run) {
  if (!session.hasActivePrompt) return run();
  return dialog(`${label} a session that is working?`, h('p', {}, 'Its turn is stopped, and waiting prompts are not run.'), { label, isDangerous: true, run });
}

/** @param {Session} session */
export function rename(session) {
  dialog('Rename', field('Title', h('input', { name: 'displayName', value: session.displayName, required: true, maxlength: 256 })), {
    label: 'Rename',
    run: (fields) => change('PATCH', `/session/${session.sessionId}/metadata`, fields),
  });
}

/** @param {Session} session */
function remove(session) {
  dialog('Delete this session?', h('p', {}, h('b', {}, titleOf(session)), ' is deleted for good. Its branches stay whole.'), {
    label: 'Delete',
    isDangerous: true,
    run: () => batch('delete', session).then(() => navigate('/')),
  });
}

/** @param {Session} session */
function exportSession({ sessionId }) {
  const warning = 'It holds the whole conversation. Only an Agent Session Record leaves out known secrets.';
  dialog('Export', [field('Format', select({ name: 'format' }, FORMATS)), h('p', { class: 'hint' }, warning)], {
    label: 'Download',
    async run({ format }) {
      const [route, download] = format === RECORD ? [RECORD, `${sessionId}.jsonl`] : [`export?format=${format}`, `acpd-${sessionId}.${format}`];
      const href = URL.createObjectURL(await (await request(`/session/${sessionId}/${route}`)).blob());
      h('a', { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    },
  });
}

/** @param {Session} session @param {number} atRecordId the event that ended a turn */
export async function branch(session, atRecordId) {
  const about = 'The branch has the conversation up to this turn. It works in the same folder, whose files are not rolled back.';
  const name = field('Name', h('input', { name: 'name', placeholder: titleOf(session), maxlength: 200 }));
  dialog('Branch from this turn', [h('p', { class: 'hint' }, about), name, await agentField(session.agent)], {
    label: 'Branch',
    async run({ name, agent }) {
      const body = { atRecordId, agent, name: name.trim() || undefined, sourceType: SOURCE_TYPE };
      navigate(`/s/${(await change('POST', `/session/${session.sessionId}/branch`, body)).sessionId}`);
    },
  });
}
