"""A provider on loopback that answers after the milliseconds named in its path, and costs next to no CPU."""

import asyncio
import json
import re
from contextlib import suppress


def _answer(asked: bytes) -> dict[str, str]:
    if b"verdict" in asked:
        return {"reason": "The reply is polite.", "verdict": "pass"}
    number, label = re.findall(rb"Message (\d+) is about a (\w+)", asked)[0]
    answer = {"label": label.decode(), "by": "Acme Support"}
    if b"Answer at length" in asked:
        answer["text"] = (f"Thank you for message {number.decode()}. " * 50)[:950]
    return answer


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := (await reader.readuntil(b"\r\n\r\n")).decode().lower():
            asked = await reader.readexactly(int(re.findall(r"content-length: (\d+)", head)[0]))
            await asyncio.sleep(int(head.split("/")[1]) / 1000)
            message = {"content": json.dumps(_answer(asked))}
            usage = {"prompt_tokens": len(asked) // 4, "completion_tokens": 12}
            body = json.dumps({"model": "gpt-4o-mini", "choices": [{"message": message}], "usage": usage})
            writer.write(f"HTTP/1.1 200 OK\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())


async def _main() -> None:
    server = await asyncio.start_server(_serve, "127.0.0.1", 0, backlog=512)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_main())
