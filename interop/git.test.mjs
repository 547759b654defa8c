// A real agent's commit names its session, and so does a person's commit of its edit.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { ACPD, AGENTS, PATIENT, World } from './harness.mjs';

for (const agent of AGENTS) {
  test(`${agent} is found from its commit, also after an amend and a rebase`, PATIENT, async (t) => {
    const world = await World.create(t);
    const sh = (line) => world.run('/bin/sh', '-ec', line);
    const sessionsOfHead = async () => {
      const commits = JSON.parse(await world.run(ACPD, 'git', 'sessions', 'HEAD', '--json'));
      return commits.flatMap(({ sessions }) => sessions.map(({ sessionId }) => sessionId));
    };
    await sh(`git init -qb main; git config user.name Test; git config user.email test@example.invalid
      git commit -q --allow-empty -m Start; git switch -qc topic`);
    await world.run(ACPD, 'git', 'enable', '--trailers', '--yes');
    const server = await world.serve();
    const { sessionId } = await server.post('/session', { agent, sessionScope: 'thread' });

    await server.turn(sessionId, 'RUNSHELL <<touch made && git add made && git commit -m Made>>');
    const sha = (await sh('git rev-parse HEAD')).trim();
    if (agent === 'gemini') {
      // Its shell turns git's hooks off, so its commits must be linked afterwards.
      assert.deepEqual(await sessionsOfHead(), []);
      await world.run(ACPD, 'git', 'enable', '--rewrite-notes', '--yes');
      await world.run(ACPD, 'git', 'link', sessionId);
    } else {
      assert.deepEqual(world.payloads(sessionId, 'commit'), [{ sha, branch: 'topic', repository: world.cwd, subject: 'Made' }]);
    }
    assert.deepEqual(await sessionsOfHead(), [sessionId]);

    await sh('git commit -q --amend -m Reworded');
    assert.deepEqual(await sessionsOfHead(), [sessionId]);
    await sh('git switch -q main; git commit -q --allow-empty -m Other; git rebase -q main topic');
    assert.equal(await sh('git log --format=%s'), 'Reworded\nOther\nStart\n');
    assert.deepEqual(await sessionsOfHead(), [sessionId]);

    await server.turn(sessionId, `WRITEFILE ${world.cwd}/written.txt`);
    await server.close(sessionId);
    await sh('git add written.txt; git commit -qm Mine');
    // On the mock model Codex has no tool that edits. It writes through a shell, which records no edit.
    assert.deepEqual(await sessionsOfHead(), agent === 'codex' ? [] : [sessionId]);
  });
}
