// What the package exports.
export { Client } from './client.js';
export { AcpdError } from './error.js';

export type { Api, ClientOptions, Route } from './api.js';
export type { ListQuery, SearchQuery, Tasks } from './client.js';
export type { ErrorCode } from './error.js';
export type { EventStream, StreamOptions } from './events.js';
export type { EventsOptions, Prompt, PromptOptions, RecordOptions, Session } from './session.js';
export type { Cursor } from './sse.js';
export type { PermissionHandler, Reply } from './turn.js';
export type {
  Attachment,
  CallOptions,
  ContentBlock,
  PermissionRequest,
  Schemas,
  SessionEvent,
  SessionInfo,
  SessionUpdate,
  StopReason,
  Task,
} from './types.js';
