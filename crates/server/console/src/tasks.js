// Scheduled tasks, and their runs.
import { change, get, poll } from './api.js';
import { agentField, folderField } from './choices.js';
import { h, update } from './dom.js';
import { count, folderName, moment, sentence } from './format.js';
import { icon } from './icons.js';
import { dialog, menu } from './overlays.js';
import { backLink, emptyState, errorState, field, iconButton, select, unreadable } from './parts.js';
import { entitle, navigate } from './router.js';

const PATH = '/scheduled-tasks';
const RUNS_AT_A_GLANCE = 20;
const POLICIES = [['ask', 'Wait for my answer'], ['reject', 'Reject it'], ['allow', 'Allow it']];
const SESSION_MODES = [['persistent', 'One for all runs'], ['per_run', 'A new one for each run']];

/** @param {Api['Task']} task */
const titleOf = (task) => task.name ?? task.prompt.slice(0, 80);

/** @param {Api['Task']} [task] */
async function edit(task) {
  const when = task?.cron ?? (task?.at ? new Date(task.at).toISOString() : '');
  const timezone = task?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
  const prompt = h('textarea', { name: 'prompt', rows: 4, required: true }, task?.prompt);
  const content = [
    field('Name', h('input', { name: 'name', value: task?.name, maxlength: 256 })),
    field('Prompt', prompt),
    h('div', { class: 'pair' },
      field('When', h('input', { name: 'when', value: when, required: true, placeholder: '0 9 * * 1-5', spellcheck: 'false' })),
      field('Time zone', h('input', { name: 'timezone', value: timezone, required: true, spellcheck: 'false' }))),
    h('p', { class: 'hint' }, 'Five cron fields (minute, hour, day, month, weekday), or one time such as 2030-01-31T09:00.'),
    !task && h('div', { class: 'pair' }, await Promise.all([folderField(), agentField()])),
    h('div', { class: 'pair' },
      field('If it asks for permission', select({ name: 'permissionPolicy' }, POLICIES, task?.permissionPolicy)),
      field('Session', select({ name: 'sessionMode' }, SESSION_MODES, task?.sessionMode))),
  ];
  dialog(task ? 'Edit task' : 'New task', content, {
    label: task ? 'Save' : 'Create',
    run({ when: given, timezone: zone, ...fields }) {
      // Giving a schedule again would restart it.
      const schedule = given === when ? {} : { [/^\s*\d{4}-/.test(given) ? 'at' : 'cron']: given.trim() };
      const body = { ...fields, ...schedule, timezone: zone === task?.timezone ? undefined : zone };
      return task ? change('PATCH', `${PATH}/${task.id}`, body) : change('POST', PATH, body);
    },
  });
}

/** @param {Api['Task']} task @param {MouseEvent} event */
function showActions(task, event) {
  const path = `${PATH}/${task.id}`;
  const remove = () => dialog('Delete this task?', h('p', {}, h('b', {}, titleOf(task)), ' will not run again. Its sessions stay.'),
    { label: 'Delete', isDangerous: true, run: () => change('DELETE', path) });
  menu(event, [
    ['terminal', 'Open its session', () => navigate(`/s/${task.sessionId}`)],
    ['edit', 'Edit', () => edit(task)],
    [task.enabled ? 'pause' : 'play', task.enabled ? 'Pause' : 'Resume', () => change('PATCH', path, { enabled: !task.enabled })],
    ['trash', 'Delete', remove],
  ]);
}

/** @param {Api['Run'][]} runs */
function drawRuns(runs) {
  if (!runs.length) return h('p', { class: 'hint runs' }, 'No runs yet');
  const row = (/** @type {Api['Run']} */ { at, kind, status, sessionId, error }) => h('li', {},
    h('span', { class: `mark ${status}` }),
    h(sessionId ? 'a' : 'span', { href: sessionId && `/s/${sessionId}` }, moment(at)),
    h('span', {}, sentence(status), kind === 'manual' && ', run by hand'),
    error && h('span', { class: 'problem' }, sentence(error)));
  return h('details', { class: 'runs' },
    h('summary', {}, icon('chevron'), h('span', { class: 'name' }, `${count(runs.length, 'run')}, the last ${runs.at(-1)?.status}`),
      h('span', { class: 'marks' }, runs.slice(-RUNS_AT_A_GLANCE).map(({ status }) => h('span', { class: `mark ${status}` })))),
    h('ul', {}, runs.toReversed().map(row)));
}

/** @param {Api['Task']} task */
function drawTask(task) {
  const { id, cron, at, timezone, agent, cwd, enabled, recurring, nextRunAt, runs, handledThrough } = task;
  const isDone = !recurring && runs.some((run) => run.kind === 'scheduled' && run.at === handledThrough);
  return h('section', { class: 'task', 'data-key': id, 'aria-label': titleOf(task) },
    h('div', { class: 'heading' },
      h('h2', { class: 'name', dir: 'auto' }, titleOf(task)),
      enabled ? h('button', { onclick: () => change('POST', `${PATH}/${id}/run`) }, icon('play'), 'Run now') : h('span', { class: 'chip' }, isDone ? 'Done' : 'Paused'),
      iconButton('more', 'Task actions', (event) => showActions(task, event))),
    task.name && h('p', { class: 'prompt', dir: 'auto' }, task.prompt.slice(0, 500)),
    h('p', { class: 'facts' },
      h('span', {}, icon('clock'), cron ? [h('code', {}, cron), timezone] : `Once, ${moment(at ?? 0)}`),
      h('span', { title: cwd }, icon('folder'), folderName(cwd)),
      h('span', {}, icon('terminal'), agent),
      cron && nextRunAt && h('span', {}, `Next: ${moment(nextRunAt)}`)),
    drawRuns(runs));
}

/** @param {AbortSignal} signal */
export function tasksView(signal) {
  entitle({ title: 'Scheduled tasks' });
  const panel = h('div', { class: 'panel' });
  poll(async () => {
    /** @type {Api['TaskList']} */
    const list = await get(PATH);
    update(panel, unreadable(list.unreadable), list.tasks.map(drawTask), !list.tasks.length &&
      emptyState('clock', 'No scheduled tasks', h('p', {}, 'A task sends a prompt to an agent on a schedule, such as a review of open issues each morning.')));
  }, { every: 2000, signal, onError: (error) => panel.replaceChildren(errorState('The tasks cannot be listed', error)) });
  return h('div', { class: 'view' },
    h('header', { class: 'bar' }, h('div', { class: 'heading' }, backLink(), h('h1', {}, 'Scheduled tasks'),
      h('button', { class: 'primary', onclick: () => edit() }, icon('plus'), 'New task'))),
    panel);
}
