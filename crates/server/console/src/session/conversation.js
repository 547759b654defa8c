// The fold from events to the entries that a reader sees. It can be extended at both ends.

/** A longer message goes on in another entry, since each chunk has its entry rendered again. */
const LONGEST_TEXT = 256 << 10;
const NOTICES = ['agent_failed', 'commit', 'model_switched', 'model_switch_failed', 'parent_session', 'setting_changed', 'setting_failed'];

/** @param {ToolResult[] | undefined} results */
export const editsIn = (results) => (Array.isArray(results) ? results.filter((result) => result?.type === 'diff') : []);

/**
 * An update leaves out, or nulls, what it does not change.
 * @param {ToolCall} call @param {ToolCall} update @returns {ToolCall}
 */
export function merged(call, { _meta, ...change }) {
  const next = { ...call, ...Object.fromEntries(Object.entries(change).filter(([, value]) => value !== null)) };
  // OpenCode replaces an edit's diff with a note that it is done.
  if (Array.isArray(change.content) && !editsIn(change.content).length) next.content = [...editsIn(call.content), ...change.content];
  // Some agents give a command's output only so.
  const printed = [call.printed, change.printed, _meta?.terminal_output?.data, _meta?.terminal_output_delta?.data].join('');
  return printed ? { ...next, printed } : next;
}

/** @param {Entry | undefined} entry @param {Entry | undefined} next @returns {entry is TextEntry} */
function continuesIn(entry, next) {
  if (!entry || !next || !('text' in entry) || !('text' in next)) return false;
  const isOneMessage = !entry.messageId || !next.messageId || entry.messageId === next.messageId;
  return entry.kind === next.kind && isOneMessage && entry.text.length + next.text.length < LONGEST_TEXT;
}

export class Conversation {
  /** @type {Map<string, Entry>} */
  entries = new Map();
  /** By request. @type {Map<string, { optionId?: string }>} */
  outcomes = new Map();
  /** The prompts that have ended. @type {Set<unknown>} */
  ended = new Set();
  /** Those of them that never ran. @type {Set<unknown>} */
  withdrawn = new Set();
  /** @type {Usage | undefined} */
  usage;
  /** @type {SessionEvent['promptId']} */
  promptId;
  /** @type {Entry | undefined} */
  #first;
  /** @type {Entry | undefined} */
  #last;
  /** The latest with each of the agent's ids. @type {Map<unknown, ToolEntry>} */
  #tools = new Map();

  /** Gives the entries that are new, in order, and those that changed. @param {SessionEvent[]} events */
  append(events) {
    return new Set(events.flatMap((event) => this.#read(event)));
  }

  /**
   * Gives the entries that now come first, among them any that move up because these events began them.
   * @param {SessionEvent[]} events
   */
  prepend(events) {
    const older = new Conversation();
    const found = [...older.append(events)];
    for (const [id, outcome] of older.outcomes) this.outcomes.set(id, outcome);
    for (const id of older.ended) this.ended.add(id);
    for (const id of older.withdrawn) this.withdrawn.add(id);
    this.usage ??= older.usage;
    const entries = found.map((entry) => {
      const known = this.entries.get(entry.key);
      if (known?.kind === 'tool' && entry.kind === 'tool') {
        return Object.assign(known, { call: merged(entry.call, known.call), request: known.request ?? entry.request });
      }
      const first = this.#first;
      if (entry === older.#last && continuesIn(entry, first) && first && 'text' in first) {
        return Object.assign(first, { text: entry.text + first.text });
      }
      if (!known) this.entries.set(entry.key, entry);
      return known ?? entry;
    });
    this.#tools = new Map([...older.#tools, ...this.#tools]);
    this.#first = entries[0] ?? this.#first;
    this.#last ??= entries.at(-1);
    return entries;
  }

  /** @param {unknown} toolCallId */
  tool(toolCallId) {
    return this.#tools.get(toolCallId);
  }

  /** The steps of the latest turn's plan. */
  plan() {
    const entry = this.entries.get(`plan ${this.promptId}`);
    return entry?.kind === 'plan' ? entry.steps : [];
  }

  /** @param {SessionEvent} event @returns {Entry | Entry[]} */
  #read(event) {
    const { type, data, id, promptId } = event;
    const key = String(id);
    switch (type) {
      case 'session_update':
        this.promptId = promptId ?? this.promptId;
        return this.#update(event, data.update ?? {});
      case 'permission_request':
        return Object.assign(this.#changeTool(event, data.toolCall ?? {}), { request: data });
      case 'permission_resolved':
        this.outcomes.set(data.requestId, data.outcome);
        return [...this.#tools.values()].findLast((tool) => tool.request?.requestId === data.requestId) ?? [];
      case 'pending_prompt_completed':
        if (data.state === 'removed') this.withdrawn.add(promptId);
        return [];
      case 'turn_complete':
      case 'turn_error': {
        if (this.withdrawn.has(promptId) && data.code === 'prompt_removed') return [];
        this.ended.add(promptId);
        const unfinished = [...this.#tools.values()].filter((tool) => tool.promptId === promptId && tool.call.status !== 'completed');
        return [...unfinished, this.#add({ key, kind: 'end', event })];
      }
      default: {
        const isNotice = NOTICES.includes(type) || (type === 'agent_session' && data.contextRestored !== 'none');
        return isNotice ? this.#add({ key, kind: 'notice', event }) : [];
      }
    }
  }

  /** @param {SessionEvent} event @param {any} update @returns {Entry | Entry[]} */
  #update(event, update) {
    const key = String(event.id);
    const block = update.content ?? {};
    switch (update.sessionUpdate) {
      case 'user_message_chunk':
        if (this.#last?.kind !== 'prompt') return this.#add({ key, kind: 'prompt', blocks: [block] });
        this.#last.blocks.push(block);
        return this.#last;
      case 'agent_message_chunk':
      case 'agent_thought_chunk': {
        if (typeof block.text !== 'string') return this.#add({ key, kind: 'media', blocks: [block] });
        const kind = update.sessionUpdate === 'agent_message_chunk' ? 'reply' : 'thought';
        return block.text ? this.#addText({ key, kind, text: block.text, messageId: update.messageId }) : [];
      }
      case 'tool_call':
      case 'tool_call_update':
        return this.#changeTool(event, update);
      case 'plan': {
        const key = `plan ${event.promptId}`;
        const plan = this.entries.get(key) ?? this.#add({ key, kind: 'plan', steps: [] });
        // What the agent says next is another message.
        this.#last = plan;
        return Object.assign(plan, { steps: Array.isArray(update.entries) ? update.entries : [] });
      }
      case 'usage_update':
        this.usage = { ...update, cost: update.cost ?? this.usage?.cost };
        return [];
      default:
        return [];
    }
  }

  /** @param {TextEntry} entry */
  #addText(entry) {
    if (!continuesIn(this.#last, entry)) return this.#add(entry);
    this.#last.text += entry.text;
    return this.#last;
  }

  /** Agents use an id again in a later turn, and update a tool after its turn. @param {SessionEvent} event @param {ToolCall} change */
  #changeTool({ promptId, data }, change) {
    const known = this.#tools.get(change.toolCallId);
    const isKnown = known && (known.promptId === promptId || (data.update?.sessionUpdate === 'tool_call_update'));
    const tool = isKnown ? known : this.#add(/** @type {ToolEntry} */ ({ key: `tool ${promptId} ${change.toolCallId}`, kind: 'tool', call: {}, promptId }));
    tool.call = merged(tool.call, change);
    this.#tools.set(change.toolCallId, tool);
    return tool;
  }

  /**
   * @template {Entry} T
   * @param {T} entry
   * @returns {T}
   */
  #add(entry) {
    this.entries.set(entry.key, entry);
    this.#first ??= entry;
    this.#last = entry;
    return entry;
  }
}
