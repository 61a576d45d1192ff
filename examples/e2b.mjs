// The whole life of a sandbox, in one program. docs/tutorial-agent.md says how to run it.
import { Sandbox } from 'e2b'

const sandbox = await Sandbox.create({ envs: { NAME: 'Pilotlight' } })
try {
  await sandbox.files.write('hello.py', 'import os; print("Hello from", os.environ["NAME"])')
  const hello = await sandbox.commands.run('python3 hello.py | tee hello.txt')
  console.log(hello.stdout.trim())

  const sort = await sandbox.commands.run('sort', { background: true, stdin: true })
  await sort.sendStdin('pear\napple\n')
  await sort.closeStdin()
  console.log((await sort.wait()).stdout.trim())

  await sandbox.pause() // Saves /home/user, and frees the pod.
  const resumed = await Sandbox.connect(sandbox.sandboxId)
  console.log('After a pause:', (await resumed.files.read('hello.txt')).trim())
} finally {
  await sandbox.kill()
}
