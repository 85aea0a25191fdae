import asyncio
import uuid

from stepwell import http


async def post(url):
    await asyncio.sleep(0.001)
    return (await http.fetch("POST", url, json={"id": uuid.uuid4()})).text


async def main(input):
    answers = await asyncio.gather(post(input["url"] + "/one"), post(input["url"] + "/two"))
    http.get(input["url"] + "/check").success()
    return answers
