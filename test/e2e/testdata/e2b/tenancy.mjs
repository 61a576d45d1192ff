// Two workspaces with a sandbox each. Ours has a public port, and theirs a page and a file that are private.
// Each refusal stands beside the same request from the owner, which succeeds.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import http from 'node:http'
import { text } from 'node:stream/consumers'
import { getSignature, Sandbox, SandboxNotFoundError } from 'e2b'
import { bodyOf, byHeader, byHostName, idsOf, lasting, naming, output, serve, tokenOf, urlOf } from './support.mjs'

const servicePort = 49983 // Processes and files.
const secret = 'their secret'
const refused = [401, 403]
const accessOf = (sandbox) => ({ 'X-Access-Token': sandbox.envdAccessToken })

let ours, theirs

export default {
  async 'each workspace starts a server'({ theirKey }) {
    ;[ours, theirs] = await Promise.all([
      Sandbox.create({ ...lasting, network: { allowPublicTraffic: true } }),
      Sandbox.create({ ...lasting, apiKey: theirKey }),
    ])
    await Promise.all([serve(ours, '127.0.0.1', 3000, 'our page'), serve(theirs, '0.0.0.0', 4000, secret)])
  },

  async "a key finds no other workspace's sandbox"({ theirKey }) {
    const id = theirs.sandboxId
    assert.deepEqual(await idsOf(Sandbox.list()), [ours.sandboxId])
    assert.deepEqual(await idsOf(Sandbox.list({ apiKey: theirKey })), [id])
    for (const method of ['connect', 'getInfo', 'getMetrics', 'pause']) {
      await assert.rejects(Sandbox[method](id), SandboxNotFoundError, method)
    }
    await assert.rejects(Sandbox.setTimeout(id, 1000), SandboxNotFoundError)
    assert.equal(await Sandbox.kill(id), false)
    assert.equal((await theirs.getInfo()).state, 'running')
  },

  async "a sandbox's tokens are no keys"() {
    for (const apiKey of [theirs.envdAccessToken, theirs.trafficAccessToken]) {
      await assert.rejects(Sandbox.getInfo(theirs.sandboxId, { apiKey }), { name: 'AuthenticationError' })
    }
  },

  async "a token opens no other sandbox's processes, files or ports"() {
    const key = process.env.E2B_API_KEY
    const wrong = [{}, accessOf(ours), { 'X-API-KEY': key, 'X-Access-Token': key, 'E2b-Traffic-Access-Token': key }]
    wrong.push({ 'E2b-Traffic-Access-Token': ours.trafficAccessToken ?? ours.envdAccessToken })
    const file = '/files?path=site/index.html'
    for (const get of [byHeader, byHostName]) {
      assert.equal(await bodyOf(get(theirs, servicePort, file, accessOf(theirs)), 200), secret)
      assert.equal(await bodyOf(get(theirs, 4000, '/', tokenOf(theirs)), 200), secret)
      for (const headers of wrong) {
        await bodyOf(get(theirs, servicePort, file, headers), ...refused)
        await bodyOf(get(theirs, 4000, '/', headers), ...refused)
      }
      // Whoever may see a page may not run commands.
      await bodyOf(get(theirs, servicePort, file, { 'X-Access-Token': theirs.trafficAccessToken }), ...refused)
    }

    const { envdAccessToken } = ours
    const mixed = new Sandbox({ sandboxId: theirs.sandboxId, envdVersion: '0.5.7', envdAccessToken })
    await assert.rejects(mixed.commands.run('cat site/index.html'), { name: 'AuthenticationError' })
    await assert.rejects(mixed.files.list('site'), { name: 'AuthenticationError' })
  },

  async "headers do not lead from a sandbox's host name to another sandbox"() {
    const file = '/files?path=site/index.html'
    for (const [port, theirPort, path] of [[3000, 4000, '/'], [servicePort, servicePort, file]]) {
      const toOurs = byHostName(ours, port, path, { ...naming(theirs, theirPort), ...accessOf(ours) })
      assert.equal(await bodyOf(toOurs, 200), 'our page')
      await bodyOf(byHostName(theirs, theirPort, path, { ...naming(ours, port), ...accessOf(ours) }), ...refused)
    }
  },

  async 'a signed URL opens only the sandbox that signed it'() {
    const path = 'site/index.html'
    assert.equal(await bodyOf(fetch(await theirs.downloadUrl(path)), 200), secret)
    const signed = new URL(await ours.downloadUrl(path))
    assert.equal(await bodyOf(fetch(signed), 200), 'our page')
    for (const get of [byHeader, byHostName]) {
      await bodyOf(get(theirs, servicePort, signed.pathname + signed.search), ...refused)
    }

    const { signature } = await getSignature({ path, operation: 'read', envdAccessToken: theirs.trafficAccessToken })
    signed.searchParams.set('signature', signature)
    await bodyOf(fetch(signed), ...refused)
  },

  async 'a public sandbox opens its ports, at their own host names only, and not its files'() {
    assert.equal(await bodyOf(byHostName(ours, 3000, '/'), 200), 'our page')
    await bodyOf(byHeader(ours, 3000, '/'), ...refused)
    await bodyOf(byHostName(ours, servicePort, '/files?path=site/index.html'), ...refused)
  },

  async "the proxy reaches only the sandbox's own ports"({ activationPort }) {
    const address = (await output(theirs, 'hostname -i')).split(' ').find((ip) => ip.includes('.'))
    assert.equal(await output(theirs, `curl -sS ${address}:4000`), secret)

    for (const get of [byHeader, byHostName]) {
      await bodyOf(get(ours, 4000, '/', accessOf(ours)), 502)
      await bodyOf(get(ours, activationPort, '/health', accessOf(ours)), 400)
    }
    for (const port of [`${address}:4000`, `3000@${address}:4000`, '0', '-1', 65536 + 3000]) {
      await bodyOf(byHeader(ours, port, '/', accessOf(ours)), 400)
    }
    // A request in the form that a forward proxy takes, and one that only names another host.
    const { hostname, port } = new URL(process.env.E2B_SANDBOX_URL)
    const headers = { ...naming(ours, 3000), ...accessOf(ours), Host: `${address}:4000` }
    for (const path of [`http://${address}:4000/`, '/']) {
      const [response] = await once(http.get({ hostname, port, path, headers }), 'response')
      assert.equal(await text(response), 'our page')
    }
  },

  async "the API's address serves no sandbox, and a sandbox's no API"() {
    const headers = { ...naming(ours, 3000), ...accessOf(ours) }
    const api = new URL(process.env.E2B_API_URL)
    const named = urlOf(ours, 3000, '/index.html')
    named.port = api.port
    for (const request of [fetch(new URL('/index.html', api), { headers }), fetch(named)]) {
      await bodyOf(request, 401, 404)
    }
    await assert.rejects(Sandbox.getInfo(ours.sandboxId, { apiUrl: `${process.env.E2B_SANDBOX_URL}/e2b`, retries: 0 }))
  },
}
