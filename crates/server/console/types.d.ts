// The API's types are generated from schemas/openapi.json by `npm run lint`. ACP's are only what the console reads.
type Api = import('./node_modules/.generated/openapi.js').components['schemas'];
type Session = Api['SessionInfo'];
type Detail = Api['SessionDetail'];
type SessionEvent = Omit<Api['Event'], 'data'> & { id: number; data: any };

type Content = Node | string | false | 0 | null | undefined | Content[];

interface Block {
  type: string;
  text?: string;
  data?: string;
  mimeType?: string;
  uri?: string;
  name?: string;
  resource?: { uri?: string; text?: string };
}

interface ToolResult {
  type: string;
  content?: Block;
  path?: string;
  oldText?: string | null;
  newText?: string;
}

interface ToolCall {
  toolCallId?: string;
  title?: string;
  kind?: string;
  status?: string;
  content?: ToolResult[];
  rawInput?: unknown;
  rawOutput?: unknown;
  _meta?: Partial<Record<'terminal_output' | 'terminal_output_delta', { data?: string }>>;
  /** Ours: those deltas, joined. */
  printed?: string;
}

interface PermissionOption {
  optionId: string;
  name: string;
  kind: string;
}

interface Step {
  content: string;
  status: string;
}

interface Usage {
  used?: number;
  size?: number;
  cost?: { amount: number; currency: string };
}

interface Choice {
  value: string;
  name: string;
  options?: Choice[];
}

interface AgentState {
  modes?: { currentModeId: string; availableModes: { id: string; name: string }[] };
  models?: { currentModelId: string; availableModels: { modelId: string; name: string }[] };
  configOptions?: { id: string; name: string; category?: string; currentValue: string | boolean; options?: Choice[] }[];
}

type TextEntry = { key: string; kind: 'reply' | 'thought'; text: string; messageId?: string };
type ToolEntry = { key: string; kind: 'tool'; call: ToolCall; promptId?: string | null; request?: { requestId: string; options: PermissionOption[] } };
type Entry =
  | TextEntry
  | ToolEntry
  | { key: string; kind: 'prompt' | 'media'; blocks: Block[] }
  | { key: string; kind: 'plan'; steps: Step[] }
  | { key: string; kind: 'end' | 'notice'; event: SessionEvent };

declare const trustedTypes: { createPolicy<T>(name: string, rules: T): T } | undefined;
