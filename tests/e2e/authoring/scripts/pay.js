export async function main({ url }) {
  const sent = { id: crypto.randomUUID(), at: new Date().toISOString(), dice: Math.random() };
  await new Promise((resolve) => setTimeout(resolve, 1));
  const response = await fetch(`${url}/pay`, { method: "POST", body: JSON.stringify(sent) });
  const answer = await response.text();
  const check = await fetch(`${url}/check`);
  if (!check.ok) throw new Error(`the check answered ${check.status}`);
  return { sent, answer };
}
