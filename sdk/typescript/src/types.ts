// Names for the generated types, and the events that are put together from them.
import type { components as acp } from './generated/acp.js';
import type { components as api } from './generated/api.js';
import type { components as records } from './generated/records.js';

/** Every type of the REST API, by its name in the OpenAPI file. */
export type Schemas = api['schemas'];
export type Attachment = Schemas['Attachment'];
export type SessionInfo = Schemas['SessionInfo'];
export type Task = Schemas['Task'];

export type ContentBlock = acp['schemas']['ContentBlock'];
export type SessionUpdate = acp['schemas']['SessionUpdate'];
export type StopReason = acp['schemas']['StopReason'];

type Payloads = records['schemas']['Payloads'];
type Merge<Base, Changes> = Omit<Base, keyof Changes> & Changes;
/** The members that stay in the transcript. */
type Public<Payload> = Omit<Payload, 'prompt' | 'meta' | 'replyTo'>;
interface Branchable {
  branchPoint?: { assistantRecordUuid: string; checkpointUuid: string };
}

export type PermissionRequest = Merge<
  Payloads['permission_request'],
  Pick<acp['schemas']['RequestPermissionRequest'], 'toolCall' | 'options'>
>;
export type TurnComplete = Merge<Public<Payloads['turn_complete']>, Branchable & { stopReason: StopReason }>;

/** An event's data is its record's payload, but for these, which no schema describes. */
interface Translated {
  session_update: { update: SessionUpdate };
  permission_request: PermissionRequest;
  pending_prompt_added: Public<Payloads['pending_prompt_added']>;
  turn_started: Public<Payloads['turn_started']>;
  turn_complete: TurnComplete;
  turn_error: Public<Payloads['turn_error']> & Branchable;
  checkpoint: object;
  session_metadata_updated: { displayName: string; titleSource: string };
  model_switched: { modelId: string };
  model_switch_failed: { requestedModelId: string; error: string };
  state_resync_required: { reason: string; lastDeliveredId: number; earliestAvailableId: number };
  storage_error: Schemas['Fault'];
}

/** Notices about the stream itself, which the iterator acts on and does not pass on. */
interface Signals {
  replay_complete: object;
  session_died: object;
  stream_error: Schemas['Fault'];
}

type EventsOf<Data> = { [Type in keyof Data]: Merge<Schemas['Event'], { type: Type; data: Data[Type] }> }[keyof Data];

/** Narrow it by `type`. A later daemon may send types that are not listed. */
export type SessionEvent = EventsOf<Merge<Omit<Payloads, 'header' | 'custom_title'>, Translated>>;
export type WireEvent = SessionEvent | EventsOf<Signals>;

export interface CallOptions {
  signal?: AbortSignal | undefined;
}
