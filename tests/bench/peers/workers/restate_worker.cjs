// Usage: node restate_worker.cjs PORT
const http = require("node:http");
const http2 = require("node:http2");
const restate = require("@restatedev/restate-sdk");

const agent = new http.Agent({ keepAlive: true, noDelay: true });

function post(url) {
  return new Promise((resolve, reject) => {
    const request = http.request(url, { method: "POST", agent }, (reply) => {
      if (reply.statusCode >= 300) reject(new Error(`the server answered ${reply.statusCode}`));
      reply.on("error", reject).on("end", resolve).resume();
    });
    request.on("error", reject).end("effect");
  });
}

async function step(job) {
  if (job.url) await post(job.url);
  return 1;
}

async function run(ctx, job) {
  let done = 0;
  for (let i = 0; i < job.steps; i++) done += await ctx.run("step", () => step(job));
  return done;
}

// restate.serve() takes no address and would listen on every interface.
const services = [restate.service({ name: "bench", handlers: { run } })];
http2.createServer(restate.createEndpointHandler({ services })).listen(Number(process.argv[2]), "127.0.0.1");
