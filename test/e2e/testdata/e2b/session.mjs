// A developer's work in one sandbox: commands, a terminal, files and a dev server.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { CommandExitError, FileNotFoundError, Sandbox, Template, TimeoutError, Volume } from 'e2b'
import {
  background, bodyOf, byHeader, byHostName, eventually, idsOf, lasting, output, patience, reaches, serve, tokenOf,
  urlOf,
} from './support.mjs'

const sandbox = await Sandbox.create({ ...lasting, allowInternetAccess: true, envs: { SHARED: 'sandbox', OWN: 'sandbox' } })
const { commands, files, pty } = sandbox
const pids = async () => (await commands.list()).map((process) => process.pid)

export default {
  async 'a command has its folder, variables, output and exit code'() {
    assert.equal(await output(sandbox, 'echo $PWD $HOME'), '/home/user /home/user')
    const options = { cwd: '/tmp', envs: { OWN: 'command' } }
    assert.equal(await output(sandbox, 'echo $PWD $SHARED $OWN', options), '/tmp sandbox command')
    const failure = { name: 'CommandExitError', exitCode: 3, stdout: 'out\n', stderr: 'err\n' }
    await assert.rejects(commands.run('echo out; echo err >&2; exit 3'), failure)
  },

  async 'commands run side by side'() {
    await commands.run('mkfifo /tmp/pipe')
    const both = await Promise.all([output(sandbox, 'cat /tmp/pipe'), output(sandbox, 'echo met > /tmp/pipe')])
    assert.deepEqual(both, ['met', ''])
  },

  async 'a command takes input, and another client reconnects to it'() {
    const first = await commands.run('cat', { ...background, stdin: true })
    await first.sendStdin('one\n')
    await eventually(() => assert.equal(first.stdout, 'one\n'))
    await first.disconnect()

    const other = await Sandbox.connect(sandbox.sandboxId)
    assert.ok((await pids()).includes(first.pid))
    const second = await other.commands.connect(first.pid, { timeoutMs: patience })
    const input = other.commands.streamInput(first.pid)
    await input.send('two\n')
    await input.close()
    await second.closeStdin()
    assert.match((await second.wait()).stdout, /two\n$/)
  },

  async 'a signal or a timeout ends a command'() {
    const sleeper = await commands.run('sleep 900', background)
    assert.equal(await sleeper.kill(), true)
    await assert.rejects(sleeper.wait(), CommandExitError)
    assert.equal(await commands.kill(sleeper.pid), false)

    await assert.rejects(commands.run('sleep 900', { timeoutMs: 1000 }), TimeoutError)
    await eventually(async () => assert.deepEqual(await pids(), []))
  },

  async 'a terminal runs an interactive program, and is resized'() {
    let screen = ''
    const onData = (data) => void (screen += Buffer.from(data))
    const terminal = await pty.create({ cols: 80, rows: 24, timeoutMs: 0, onData })
    const type = async (keys, expected) => {
      screen = ''
      await pty.sendInput(terminal.pid, Buffer.from(keys))
      await eventually(() => assert.match(screen, expected))
    }
    await type('PYTHON_BASIC_REPL=1 python3 -q\r', />>> /)
    await type('import os, time; os.get_terminal_size()\r', /columns=80, lines=24[^]*>>> /)
    await pty.resize(terminal.pid, { cols: 132, rows: 50 })
    await type('os.get_terminal_size()\r', /columns=132, lines=50[^]*>>> /)
    await type('print(6 * 7); [time.sleep(0.1) for _ in range(9000)]\r', /42/)
    await type('\x03', /KeyboardInterrupt[^]*>>> /)
    await type('exit()\r', /[$] $/)
    await pty.sendInput(terminal.pid, Buffer.from('exit 7\r'))
    await assert.rejects(terminal.wait(), { exitCode: 7 })
  },

  async 'files are written, read, listed, moved and removed'() {
    const bytes = randomBytes(3 << 20)
    await files.write([{ path: 'docs/a.txt', data: 'one' }, { path: '/tmp/deep/b.bin', data: new Blob([bytes]) }])
    assert.ok(bytes.equals(await files.read('/tmp/deep/b.bin', { format: 'bytes' })))
    assert.equal(await output(sandbox, 'cat /workspace/docs/a.txt'), 'one')

    assert.equal(await files.makeDir('docs/old'), true)
    assert.equal(await files.makeDir('docs/old'), false)
    await files.rename('docs/a.txt', 'docs/old/a.txt')
    const listed = (await files.list('docs', { depth: 2 })).map((entry) => `${entry.type} ${entry.path}`)
    assert.deepEqual(listed, ['dir /home/user/docs/old', 'file /home/user/docs/old/a.txt'])
    const { size, permissions, owner } = await files.getInfo('docs/old/a.txt')
    assert.deepEqual({ size, permissions, owner }, { size: 3, permissions: '-rw-r--r--', owner: 'user' })

    await files.remove('docs')
    await assert.rejects(files.read('docs/old/a.txt'), FileNotFoundError)
    await assert.rejects(files.write('/etc/passwd', ''), /denied|read-only/i)
  },

  async 'a watch reports what a command changes'() {
    await files.makeDir('watched/below')
    const events = []
    const record = (event) => void events.push(`${event.type} ${event.name}`)
    const watch = await files.watchDir('watched', record, { recursive: true, timeoutMs: 0 })
    await commands.run('echo new > watched/below/file; rm watched/below/file')
    const expected = ['create below/file', 'write below/file', 'remove below/file']
    await eventually(() => assert.deepEqual([...new Set(events)], expected))
    await watch.stop()
  },

  async 'a signed URL moves one file one way, until it expires'() {
    const form = new FormData()
    form.append('file', new Blob(['uploaded']))
    const upload = { method: 'POST', body: form }
    await bodyOf(fetch(await sandbox.uploadUrl('signed.txt'), upload), 200)
    const download = await sandbox.downloadUrl('signed.txt', { useSignatureExpiration: 900 })
    assert.equal(await bodyOf(fetch(download), 200), 'uploaded')

    await bodyOf(fetch(download, upload), 401)
    await bodyOf(fetch(download.replace('signed.txt', 'other.txt')), 401)
    await bodyOf(fetch(await sandbox.downloadUrl('signed.txt', { useSignatureExpiration: -900 })), 401)
  },

  async 'a dev server on 127.0.0.1 is fetched, edited and fetched again'() {
    const token = tokenOf(sandbox)
    const server = await serve(sandbox, '127.0.0.1', 3000, 'first')
    const expectPage = async (page) => {
      for (const get of [byHeader, byHostName]) assert.equal(await bodyOf(get(sandbox, 3000, '/', token), 200), page)
    }
    await expectPage('first')

    const socket = new WebSocket(urlOf(sandbox, 3000), { headers: token })
    const messages = []
    socket.onmessage = (event) => messages.push(event.data)
    await new Promise((resolve, reject) => Object.assign(socket, { onopen: resolve, onerror: reject }))
    socket.send('ping')
    await eventually(() => assert.deepEqual(messages, ['ping']))

    await files.write('site/index.html', 'second')
    await eventually(() => assert.equal(messages[1], 'reload'))
    await expectPage('second')
    socket.close()

    const seen = await bodyOf(byHostName(sandbox, 3000, '/headers', token), 200)
    assert.ok(!seen.includes(sandbox.trafficAccessToken), `the server was sent the token: ${seen}`)
    // These paths are the API's elsewhere, and the server's here.
    for (const path of ['/health', '/files', '/e2b/v2/sandboxes']) {
      assert.equal(await bodyOf(byHostName(sandbox, 3000, path, token), 404), 'no such page')
    }

    await server.kill()
    await eventually(() => bodyOf(byHostName(sandbox, 3000, '/', token), 502))
  },

  async 'metrics say what it uses'() {
    await eventually(async () => {
      const [sample] = await sandbox.getMetrics()
      assert.ok(sample.memUsed > 0 && sample.memUsed < sample.memTotal, JSON.stringify(sample))
    })
  },

  async 'asking for the internet does not open it, since the template has none'(address) {
    assert.equal(await reaches(sandbox, address, 2), false)
  },

  async 'what is not offered fails at the first request'() {
    const refusals = [
      [/template/i, () => Template.build(Template().fromTemplate('base'), 'mine')],
      [/snapshot/i, () => sandbox.createSnapshot()],
      [/fork/i, () => sandbox.fork()],
      [/volume/i, () => Volume.create('data')],
      [/volume/i, () => Sandbox.create({ volumeMounts: { '/data': 'data' } })],
      [/root/, () => commands.run('id', { user: 'root' })],
      [/root/, () => files.read('/etc/passwd', { user: 'root' })],
      [/interpreter/i, () => Sandbox.create('code-interpreter-v1')],
      [/denyOut/, () => Sandbox.create({ network: { denyOut: ['192.0.2.1'] } })],
      [/network/i, () => sandbox.updateNetwork({ allowInternetAccess: false })],
      [/no-such-template.*base/, () => Sandbox.create('no-such-template')],
    ]
    for (const [message, attempt] of refusals) {
      assert.equal(await countRequests(() => assert.rejects(attempt, { message })), 1, `the requests of ${attempt}`)
    }
    assert.deepEqual(await idsOf(Sandbox.list()), [sandbox.sandboxId])
  },
}

// Counts the HTTP requests that the SDK sends during work.
async function countRequests(work) {
  let count = 0
  const note = () => count++
  subscribe('undici:request:create', note)
  await work()
  unsubscribe('undici:request:create', note)
  return count
}
