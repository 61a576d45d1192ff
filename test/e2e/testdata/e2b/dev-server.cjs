// Runs in a sandbox, at the address and port of its arguments. It serves the working folder's files, and its headers
// at /headers. A WebSocket gets its messages back, and "reload" when index.html changes. Messages are below 126 bytes.
const { createHash } = require('node:crypto')
const fs = require('node:fs')
const http = require('node:http')

const server = http.createServer((request, response) => {
  if (request.url === '/headers') return response.end(JSON.stringify(request.headers))
  fs.readFile(request.url === '/' ? 'index.html' : `.${request.url}`, (error, content) => {
    response.writeHead(error ? 404 : 200).end(error ? 'no such page' : content)
  })
})

server.on('upgrade', (request, socket) => {
  const key = request.headers['sec-websocket-key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11'
  socket.write('HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n')
  socket.write(`Sec-WebSocket-Accept: ${createHash('sha1').update(key).digest('base64')}\r\n\r\n`)

  const textFrame = 0x81
  const send = (message) => socket.write(Buffer.concat([Buffer.from([textFrame, message.length]), message]))
  const watcher = fs.watch('.', (_, name) => name === 'index.html' && send(Buffer.from('reload')))
  socket.on('close', () => watcher.close()).on('error', () => {})
  socket.on('data', (frame) => {
    if (frame[0] !== textFrame) return socket.end()
    const mask = frame.subarray(2, 6)
    send(frame.subarray(6).map((byte, i) => byte ^ mask[i % 4]))
  })
})

server.listen(process.argv[3], process.argv[2], () => console.log('listening'))
