import { success } from "stepwell";

async function post(url) {
  return (await fetch(url, { method: "POST", body: crypto.randomUUID() })).text();
}

export async function main({ url }) {
  const answers = await Promise.all([post(`${url}/one`), post(`${url}/two`)]);
  await success(fetch(`${url}/check`));
  return answers;
}
