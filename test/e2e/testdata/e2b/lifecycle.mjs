// One sandbox from its creation to its end. The Go test looks at the cluster and the stores between the steps.
import assert from 'node:assert/strict'
import { Sandbox, SandboxNotFoundError } from 'e2b'
import { background, eventually, idsOf, lasting, output } from './support.mjs'

let sandbox
const listed = (query) => idsOf(Sandbox.list({ query }))

export default {
  async 'create twice'(secret) {
    const options = { ...lasting, idempotencyKey: 'once', metadata: { job: 'a b&c' }, envs: { SECRET: secret } }
    const twins = await Promise.all([Sandbox.create(options), Sandbox.create(options)])
    sandbox = twins[0]
    assert.equal(twins[1].sandboxId, sandbox.sandboxId)
    assert.deepEqual(await listed({ metadata: { job: 'a b&c' }, state: ['running'] }), [sandbox.sandboxId])
    assert.deepEqual(await listed({ metadata: { job: 'other' } }), [])

    const { templateId, metadata, state } = await sandbox.getInfo()
    assert.deepEqual([templateId, metadata, state], ['base', options.metadata, 'running'])
    return sandbox.sandboxId
  },

  async write() {
    await sandbox.files.write('by-sdk.txt', 'written')
    await sandbox.commands.run('printf ran > by-command.txt')
  },

  async pause() {
    await sandbox.commands.run('sleep 900', background).then((sleeper) => sleeper.disconnect())
    await sandbox.commands.run('mkdir node_modules; echo echo kept > node_modules/tool; chmod +x node_modules/tool')
    await sandbox.files.write('/tmp/scratch', 'lost')
    assert.equal(await sandbox.pause(), true)
    assert.equal(await sandbox.pause(), false)
    assert.equal(await sandbox.isRunning(), false)
    assert.deepEqual(await listed({ state: ['paused'] }), [sandbox.sandboxId])
  },

  async resume(secret) {
    const resumed = await Sandbox.connect(sandbox.sandboxId, lasting)
    assert.equal(await resumed.files.read('by-sdk.txt'), 'written')
    assert.equal(await output(resumed, 'node_modules/tool'), 'kept')
    assert.equal(await resumed.files.exists('/tmp/scratch'), false)
    assert.deepEqual(await resumed.commands.list(), [])
    // The first handle's token still holds.
    assert.equal(await output(sandbox, 'echo $SECRET'), secret)
  },

  async kill() {
    assert.equal(await sandbox.kill(), true)
    assert.equal(await sandbox.kill(), false)
    await assert.rejects(Sandbox.connect(sandbox.sandboxId), SandboxNotFoundError)
    await eventually(async () => assert.equal(await sandbox.isRunning(), false))
    assert.deepEqual(await listed({}), [])
  },
}
