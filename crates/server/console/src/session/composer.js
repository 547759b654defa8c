// The field for a prompt, with its images and the agent's slash commands.
import { h, update } from '../dom.js';
import { icon } from '../icons.js';
import { iconButton } from '../parts.js';
import { IMAGE_TYPES, drawBlock } from './blocks.js';

const MOST_SUGGESTIONS = 8;

/** @typedef {{ name: string, description?: string }} Command */

/** @param {string} draft @param {Block[]} prompt */
export function saveDraft(draft, prompt) {
  const text = prompt.find((block) => block.text)?.text;
  if (text) sessionStorage.setItem(draft, text);
  else sessionStorage.removeItem(draft);
}

/** @param {File} file @returns {Promise<Block>} */
function imageBlock(file) {
  return new Promise((resolve, reject) => {
    if (!IMAGE_TYPES.includes(file.type)) throw new Error(`${file.name} is not a PNG, JPEG, GIF or WebP image`);
    const reader = new FileReader();
    reader.onload = () => resolve({ type: 'image', mimeType: file.type, data: String(reader.result).split(',')[1] });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

export class Composer {
  /** @type {Block[]} */
  #images = [];
  /** @type {Command[]} */
  #suggestions = [];
  #chosen = 0;
  /** @type {Promise<Command[]> | undefined} */
  #commands;
  #isSending = false;
  #attached = h('div', { class: 'attached' });
  #offers = h('div', { class: 'suggestions' });
  /** For the session's settings. */
  settings = h('div', { class: 'settings' });
  /** For the button that stops a turn. */
  actions = h('span');

  /**
   * @param {{ draft: string, placeholder: string, label: string, mayBeEmpty?: boolean,
   *   send: (prompt: Block[]) => Promise<unknown>, commands?: () => Promise<Command[]> }} options
   */
  constructor(options) {
    this.options = options;
    this.input = h('textarea', { rows: 1, dir: 'auto', placeholder: options.placeholder, 'aria-label': 'Prompt' });
    this.input.value = sessionStorage.getItem(options.draft) ?? '';
    this.input.oninput = () => this.#changed();
    this.input.onkeydown = (event) => this.#key(event);
    this.input.onpaste = (event) => void (event.clipboardData?.types.includes('text/plain') || this.#attach(event.clipboardData?.files));
    this.button = h('button', { class: 'primary', type: 'button', onclick: () => this.#send() }, icon('send'), h('span', {}, options.label));
    const picker = h('input', { type: 'file', accept: IMAGE_TYPES.join(), multiple: true, hidden: true });
    picker.onchange = () => this.#attach(picker.files).finally(() => (picker.value = ''));
    this.element = h('div', { class: 'composer' }, this.#offers, this.#attached, this.input,
      h('div', { class: 'controls' }, picker, iconButton('image', 'Attach an image', () => picker.click()), this.settings, this.actions, this.button));
    this.element.ondragover = (event) => void (event.dataTransfer?.types.includes('Files') && event.preventDefault());
    this.element.ondrop = (event) => {
      if (event.dataTransfer?.files.length) event.preventDefault();
      return this.#attach(event.dataTransfer?.files);
    };
    this.#draw();
  }

  /** On a phone the keyboard would hide what the user came to read. */
  focus() {
    if (matchMedia('(pointer: fine)').matches) this.input.focus();
  }

  #prompt() {
    return [...(this.input.value.trim() ? [{ type: 'text', text: this.input.value }] : []), ...this.#images];
  }

  /** What was typed is given up only once the daemon has it on disk. */
  async #send() {
    if (this.button.disabled) return;
    const [text, images] = [this.input.value, this.#images];
    this.#isSending = true;
    this.#draw();
    try {
      await this.options.send(this.#prompt());
      if (this.input.value.startsWith(text)) this.input.value = this.input.value.slice(text.length);
      this.#images = this.#images.filter((image) => !images.includes(image));
    } finally {
      this.#isSending = false;
      await this.#changed();
    }
  }

  /** @param {FileList | null | undefined} files */
  async #attach(files) {
    const added = await Promise.all([...(files ?? [])].map(imageBlock));
    this.#images = [...this.#images, ...added];
    this.#draw();
  }

  async #changed() {
    const typed = this.input.value;
    this.#suggest([]);
    saveDraft(this.options.draft, this.#prompt());
    if (!/^\/\S*$/.test(typed)) return void (this.#commands = undefined);
    const commands = await (this.#commands ??= this.options.commands?.().catch(() => []));
    if (typed === this.input.value) this.#suggest(commands?.filter(({ name }) => `/${name}`.startsWith(typed)) ?? []);
  }

  /** @param {Command[]} commands */
  #suggest(commands) {
    [this.#suggestions, this.#chosen] = [commands.slice(0, MOST_SUGGESTIONS), 0];
    this.#draw();
  }

  /** @param {Command} command */
  #complete({ name }) {
    this.input.value = `/${name} `;
    this.input.focus();
    return this.#changed();
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const offered = this.#suggestions.length;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const isEnter = event.key === 'Enter' && !event.shiftKey && !matchMedia('(pointer: coarse)').matches;
    if (event.isComposing) return;
    if (offered && step) this.#chosen = (this.#chosen + step + offered) % offered;
    else if (offered && event.key === 'Escape') this.#suggestions = [];
    else if (offered && (isEnter || event.key === 'Tab')) this.#complete(this.#suggestions[this.#chosen]);
    else if (isEnter) this.#send();
    else return;
    event.preventDefault();
    this.#draw();
  }

  #draw() {
    this.button.disabled = this.#isSending || !(this.options.mayBeEmpty || this.#prompt().length);
    update(this.#offers, this.#suggestions.map((command, at) =>
      h('button', { type: 'button', tabindex: -1, class: at === this.#chosen ? 'chosen' : '', onclick: () => this.#complete(command) },
        h('b', {}, `/${command.name}`), h('span', {}, command.description))));
    // They are large, and this runs for every key.
    if (this.#attached.childElementCount === this.#images.length) return;
    update(this.#attached, this.#images.map((image) => h('span', {}, drawBlock(image), iconButton('close', 'Remove the image', () => {
      this.#images = this.#images.filter((other) => other !== image);
      this.#draw();
    }))));
  }
}
