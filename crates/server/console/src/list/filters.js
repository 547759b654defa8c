// The search field, and the filters under it.
import { get } from '../api.js';
import { h, update } from '../dom.js';
import { folderName } from '../format.js';
import { editGroup, groupsOf } from '../groups.js';
import { icon } from '../icons.js';
import { fieldsOf } from '../overlays.js';
import { field, iconButton, select } from '../parts.js';

/** @import { Filters } from './listing.js' */

const TYPING_PAUSE = 120;

/** @param {(filters: Filters) => void} onChange */
export function filterForm(onChange) {
  /** @type {Filters} */
  let filters = {};
  let typing = 0;
  const panel = h('div', { class: 'filters', hidden: true });
  const toggle = iconButton('filter', 'Filters', () => {
    panel.hidden = !panel.hidden;
    toggle.ariaExpanded = String(!panel.hidden);
    return draw();
  });
  const search = h('input', { type: 'search', name: 'text', placeholder: 'Search', 'aria-label': 'Search sessions', autocomplete: 'off' });
  const form = h('form', { role: 'search' }, h('div', { class: 'search' }, icon('search'), search, toggle), panel);

  async function draw() {
    if (panel.hidden) return;
    const { workspace } = filters;
    /** @type {[Api['Facets'], Api['Group'][]]} */
    const [facets, groups] = await Promise.all([get('/sessions/facets'), workspace ? groupsOf(workspace) : []]);
    const choice = (/** @type {string} */ label, /** @type {keyof Filters} */ name, /** @type {string[][]} */ choices) =>
      field(label, select({ name }, choices, filters[name]));
    const names = facets.workspaces.map(folderName);
    const folders = facets.workspaces.map((path, at) => [path, names.indexOf(names[at]) === names.lastIndexOf(names[at]) ? names[at] : path]);
    const group = groups.find(({ id }) => id === filters.group);
    update(panel,
      choice('Folder', 'workspace', [['', 'All'], ...folders]),
      choice('Agent', 'agent', [['', 'All'], ...facets.agents.map((name) => [name])]),
      choice('Source', 'sourceType', [['', 'All'], ...facets.sourceTypes.map((name) => [name])]),
      choice('Show', 'archiveState', [['', 'Active'], ['archived', 'Archived']]),
      groups.length > 0 && choice('Group', 'group', [['', 'All'], ...groups.map(({ id, name }) => [id, name])]),
      workspace && group && h('button', { type: 'button', onclick: () => editGroup(workspace, group, () => apply({ ...filters, group: '' })) }, 'Edit group'));
  }

  /** @param {Filters} wanted */
  function apply(wanted) {
    filters = wanted;
    toggle.classList.toggle('active', Object.values({ ...filters, text: '' }).some(Boolean));
    onChange(filters);
    return draw();
  }

  form.oninput = ({ target }) => {
    const { name } = /** @type {HTMLInputElement} */ (target);
    /** @type {Filters} */
    const wanted = { ...fieldsOf(form), text: search.value.trim() };
    // A group is one folder's, and the API combines it with neither a source nor a search.
    if (name === 'group') Object.assign(wanted, { sourceType: '', text: (search.value = '') });
    else if (['workspace', 'sourceType', 'text'].includes(name)) wanted.group = '';
    clearTimeout(typing);
    typing = setTimeout(() => apply(wanted), target === search ? TYPING_PAUSE : 0);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    form.parentElement?.querySelector('a.row')?.dispatchEvent(new MouseEvent('click', { bubbles: true, cancelable: true }));
    search.blur();
  };
  const clear = () => {
    search.value = '';
    form.querySelectorAll('select').forEach((choice) => (choice.value = ''));
    return apply({});
  };
  return { form, clear };
}
