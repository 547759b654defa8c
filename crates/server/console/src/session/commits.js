// The git commits that a session made.
import { get } from '../api.js';
import { h } from '../dom.js';
import { folderName, moment } from '../format.js';
import { icon } from '../icons.js';
import { copyButton, emptyState } from '../parts.js';

/** @param {string} id */
export async function drawCommits(id) {
  /** @type {Api['Commits']} */
  const { commits } = await get(`/session/${id}/commits`);
  if (!commits.length) {
    return emptyState('commit', 'No commits', h('p', {}, 'Commits are linked to their sessions in a repository where you have run ', h('code', {}, 'acpd git enable --trailers'), '.'));
  }
  return h('ul', { class: 'commits' }, commits.map(({ sha, subject, time, repository, via, reachable }) =>
    h('li', { class: reachable ? '' : 'gone' },
      icon('commit'),
      h('div', {},
        h('p', { class: 'subject', dir: 'auto' }, subject),
        h('p', { class: 'hint', title: repository },
          [moment(time), folderName(repository), via.join(', '), !reachable && 'no longer on a branch'].filter(Boolean).join(' · '))),
      h('code', {}, sha.slice(0, 8)),
      copyButton('Copy the hash', sha))));
}
