// Two sandboxes of a template that has the internet, of which one turns it off, and what their timeouts do.
import assert from 'node:assert/strict'
import { Sandbox, SandboxNotFoundError } from 'e2b'
import { eventually, lasting, reaches } from './support.mjs'

let online, offline

export default {
  async create(template) {
    ;[online, offline] = await Promise.all([
      Sandbox.create(template, lasting),
      Sandbox.create(template, { ...lasting, allowInternetAccess: false, lifecycle: { onTimeout: 'pause' } }),
    ])
    const { templateId, memoryMB } = await online.getInfo()
    assert.deepEqual([templateId, memoryMB], [template, 256])
    return online.sandboxId
  },

  async 'reach the internet'(address) {
    assert.equal(await reaches(online, address, 50), true)
    assert.equal(await reaches(offline, address, 2), false)
  },

  async 'time out'(address) {
    await offline.files.write('note', 'kept')
    await Promise.all([online.setTimeout(1000), offline.setTimeout(1000)])
    await eventually(() => assert.rejects(online.getInfo(), SandboxNotFoundError))
    await eventually(async () => assert.equal((await offline.getInfo()).state, 'paused'))

    await offline.connect(lasting)
    assert.equal(await offline.files.read('note'), 'kept')
    assert.equal(await reaches(offline, address, 2), false)
  },
}
