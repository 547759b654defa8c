// Line icons on a grid of 16.
import { svg } from './dom.js';

const RING = 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2';
const PATHS = {
  alert: `${RING}M8 5v3.5M8 11v.01`,
  archive: 'M2 3h12v3H2zM3 6v7h10V6M6.5 8.5h3',
  back: 'M10 3 5 8l5 5',
  bell: 'M3 11.5h10L12 9.5V6.5a4 4 0 0 0-8 0v3zM7 14h2',
  branch: 'M4.5 2v8.5m0 0a1.75 1.75 0 1 0 .01 0M11.5 6a1.75 1.75 0 1 0-.01 0c0 3-7 1.5-7 4.5',
  check: 'm3 8.5 3.5 3.5L13 4.5',
  chevron: 'm6 4 4 4-4 4',
  clock: `${RING}M8 5v3l2 1.5`,
  close: 'm4 4 8 8m0-8-8 8',
  commit: 'M8 5.5a2.5 2.5 0 1 0 .01 0M1.5 8h4m5 0h4',
  copy: 'M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1',
  done: `${RING}M5.5 8.2l1.8 1.8 3.2-3.8`,
  down: 'M8 3v10M4 9l4 4 4-4',
  download: 'M8 2v8M5 7l3 3 3-3M3 13.5h10',
  edit: 'M2.5 13.5 3 10.5l8-8L13.5 5l-8 8zM9.5 4 12 6.5',
  file: 'M3.5 2H9l3.5 3.5V14h-9zM9 2v3.5h3.5',
  filter: 'M2 4h12M4.5 8h7M7 12h2',
  folder: 'M2 3.5h4L7.5 5H14v7.5H2z',
  globe: `${RING}M2 8h12M8 2c-3 3-3 9 0 12 3-3 3-9 0-12`,
  half: `${RING}M8 2v12M8 5h3M8 8h4M8 11h3`,
  image: 'M2 3h12v10H2zM2 11l4-4 4 4 1.5-1.5L14 12M10.5 6v.01',
  keyboard: 'M1.5 4h13v8h-13zM4.5 6.5v.01M7 6.5v.01M9.5 6.5v.01M12 6.5v.01M5.5 9.5h5',
  leave: 'M6.5 2.5H3v11h3.5M6.5 8H14m-3-3 3 3-3 3',
  link: 'm6 10 4-4M7 4.5l1-1a3.2 3.2 0 0 1 4.5 4.5l-1 1M9 11.5l-1 1A3.2 3.2 0 0 1 3.5 8l1-1',
  more: 'M3 7.5v1M8 7.5v1M13 7.5v1M2.5 8h1M7.5 8h1M12.5 8h1',
  pause: 'M5.5 3.5v9M10.5 3.5v9',
  pin: 'M5 2h6M6 2v4L4 9.5h8L10 6V2M8 9.5V14',
  plan: 'm2 4 1.2 1.2L5.5 3M8 4.2h6M2 10.5l1.2 1.2 2.3-2.2M8 10.7h6',
  play: 'M4.5 3v10l8-5z',
  plus: 'M8 3v10M3 8h10',
  restore: 'M2.8 6.5A5.4 5.4 0 1 1 3 10M2.5 3v3.5H6',
  ring: RING,
  search: 'M7 2.5a4.5 4.5 0 1 0 .01 0M10.3 10.3 14 14',
  send: 'M8 13V3M4 7l4-4 4 4',
  shield: 'M8 2 3 3.8V8c0 3 2.5 5 5 6 2.5-1 5-3 5-6V3.8z',
  spark: 'M8 2c.5 3.5 2.5 5.5 6 6-3.5.5-5.5 2.5-6 6-.5-3.5-2.5-5.5-6-6 3.5-.5 5.5-2.5 6-6',
  spinner: 'M8 2a6 6 0 1 1-6 6',
  stop: 'M4 4h8v8H4z',
  tag: 'M2.5 2.5H8l6 6L8.5 14l-6-6zM5.5 5.5v.01',
  terminal: 'm3 4.5 3.5 3.5L3 11.5M8.5 12H13',
  tool: 'm8 2 5.2 3v6L8 14l-5.2-3V5zM8 6.3a1.7 1.7 0 1 0 .01 0',
  trash: 'M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.7 9h6.6l.7-9',
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  return svg('svg', { class: `icon icon-${name}`, viewBox: '0 0 16 16', 'aria-hidden': 'true' }, svg('path', { d: PATHS[name] }));
}
