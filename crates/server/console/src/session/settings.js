// The agent's mode, model and other options.
import { select } from '../parts.js';
import { steer } from './live.js';

const SWITCH = [{ value: 'true', name: 'On' }, { value: 'false', name: 'Off' }];

/** The mode comes first, since it says what the agent may do unasked. @param {string | undefined} category */
const rank = (category) => (category === 'mode' ? -2 : category === 'model' ? -1 : 0);

/** @template T @param {T[] | undefined} list @returns {T[]} */
const listed = (list) => (Array.isArray(list) ? list.filter(Boolean) : []);

/** @param {Detail} detail */
export function drawSettings({ session, state }) {
  const { modes, models, configOptions } = /** @type {AgentState} */ (state ?? {});
  /**
   * @param {string} label @param {string[][]} choices @param {string} current
   * @param {string} action @param {(value: string) => object} body
   */
  const setting = (label, choices, current, action, body) => {
    const onchange = (/** @type {{ target: HTMLSelectElement }} */ event) => steer(session.sessionId, action, body(event.target.value));
    const all = choices.some(([value]) => value === current) ? choices : [[current], ...choices];
    return choices.length > 0 && select({ 'aria-label': label, title: label, 'data-key': `${action} ${label}`, onchange }, all, current);
  };
  // An agent that has both forms of a setting keeps the option up to date.
  const isOption = (/** @type {string} */ category) => listed(configOptions).some((option) => option.category === category);
  return [
    modes && !isOption('mode') &&
      setting('Mode', listed(modes.availableModes).map(({ id, name }) => [id, name]), modes.currentModeId, 'mode', (modeId) => ({ modeId })),
    models && !isOption('model') &&
      setting('Model', listed(models.availableModels).map(({ modelId, name }) => [modelId, name]), models.currentModelId, 'model', (modelId) => ({ modelId })),
    listed(configOptions).sort((a, b) => rank(a.category) - rank(b.category)).map(({ id, name, category, currentValue, options }) => {
      const isSwitch = typeof currentValue === 'boolean';
      const offered = isSwitch ? SWITCH : listed(options).flatMap((choice) => (choice.options ? listed(choice.options) : choice));
      // A mode or a model is known by its name, but "Off" says nothing alone.
      const choices = offered.map((choice) => [choice.value, rank(category) < 0 ? choice.name : `${name}: ${choice.name}`]);
      return setting(name, choices, String(currentValue), 'config-option', (value) => ({ configId: id, value: isSwitch ? value === 'true' : value }));
    }),
  ];
}
