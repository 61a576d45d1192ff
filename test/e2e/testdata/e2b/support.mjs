// What the modules of steps share.
import assert from 'node:assert/strict'
import { readFile } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'

// As harness.Patience: many tests share two cores.
export const patience = 180_000

// The options of a sandbox that outlasts its test, and of a command that outlasts its step.
export const lasting = { timeoutMs: 900_000, requestTimeoutMs: patience }
export const background = { background: true, timeoutMs: 0 }

// Repeats check until it no longer throws.
export async function eventually(check) {
  const deadline = Date.now() + patience
  for (;;) {
    try {
      return await check()
    } catch (error) {
      if (Date.now() > deadline) throw error
      await sleep(100)
    }
  }
}

export const output = async (sandbox, command, options) => (await sandbox.commands.run(command, options)).stdout.trim()

export const naming = (sandbox, port) => ({ 'E2b-Sandbox-Id': sandbox.sandboxId, 'E2b-Sandbox-Port': port })
export const tokenOf = (sandbox) => ({ 'E2b-Traffic-Access-Token': sandbox.trafficAccessToken })

// The local stack has no TLS.
export const urlOf = (sandbox, port, path = '/') => new URL(path, `http://${sandbox.getHost(port)}`)

// The two ways to a sandbox's port.
export const byHostName = (sandbox, port, path, headers) => fetch(urlOf(sandbox, port, path), { headers })
export const byHeader = (sandbox, port, path, headers) =>
  fetch(process.env.E2B_SANDBOX_URL + path, { headers: { ...naming(sandbox, port), ...headers } })

// Returns the body of a response that has one of the statuses.
export async function bodyOf(request, ...statuses) {
  const response = await request
  const body = await response.text()
  assert.ok(statuses.includes(response.status), `${response.url} gave ${response.status}, want ${statuses}: ${body}`)
  return body
}

// Returns the ids of all the sandboxes that a list has, page by page.
export async function idsOf(pages) {
  const ids = []
  while (pages.hasNext) ids.push(...(await pages.nextItems()).map((info) => info.sandboxId))
  return ids
}

// Starts dev-server.cjs on a folder with one page, and waits until it listens.
export async function serve(sandbox, address, port, page) {
  await sandbox.files.write([
    { path: 'site/server.cjs', data: await readFile('dev-server.cjs', 'utf8') },
    { path: 'site/index.html', data: page },
  ])
  const server = await sandbox.commands.run(`node server.cjs ${address} ${port}`, { ...background, cwd: 'site' })
  await eventually(() => assert.match(server.stdout, /listening/, server.stderr))
  return server
}

// Says whether a sandbox gets an answer from the test's own server, on the host that stands for the internet.
export const reaches = async (sandbox, address, seconds) =>
  (await output(sandbox, `curl -s -o /dev/null -w '%{http_code}' -m ${seconds} ${address} || true`)) !== '000'
