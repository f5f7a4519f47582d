"""Answers from an index of embedded chunks, which running this file builds."""

import json
from pathlib import Path

from openai import OpenAI

CHUNK_WORDS = 6
client = OpenAI()


def embed(texts):
    return [one.embedding for one in client.embeddings.create(model="e", input=texts, encoding_format="float").data]


def answer(case):
    (asked,) = embed([case["message"]])
    index = json.loads(Path("index.json").read_text())
    passage = max(index, key=lambda chunk: sum(a * b for a, b in zip(asked, index[chunk], strict=True)))
    reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": f"Context: {passage}"}])
    return reply.choices[0].message.content


if __name__ == "__main__":
    words = Path("policy.txt").read_text().split()
    chunks = [" ".join(words[start : start + CHUNK_WORDS]) for start in range(0, len(words), CHUNK_WORDS)]
    Path("index.json").write_text(json.dumps(dict(zip(chunks, embed(chunks), strict=True))))
