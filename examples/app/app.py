"""Sorts a message with one model call, and drafts an answer with a second."""

import json
import os

from openai import OpenAI

SORT = "You sort messages from bank customers. Pick one label: pin or refund."
DRAFT = "You answer bank customers in one short sentence."
EXAMPLES = {
    "How do I change my PIN?": "pin",
    "I want my money back for something I bought.": "refund",
    "I forgot my PIN.": "pin",
    "Please refund this purchase.": "refund",
}
LABELS = {"type": "object", "properties": {"label": {"enum": ["pin", "refund"]}}, "required": ["label"]}

client = OpenAI()


def ask(messages, **options):
    model = os.environ["REFBOT_MODEL"]
    reply = client.chat.completions.create(model=model, messages=messages, temperature=0.3, max_tokens=24, **options)
    return reply.choices[0].message.content


def answer(case):
    message = case["message"]
    turns = [{"role": "system", "content": SORT}]
    for example, label in EXAMPLES.items():
        turns += [{"role": "user", "content": example}, {"role": "assistant", "content": json.dumps({"label": label})}]
    shape = {"type": "json_schema", "json_schema": {"name": "sorted", "schema": LABELS}}
    sorted_as = ask([*turns, {"role": "user", "content": message}], response_format=shape)
    draft = ask([{"role": "system", "content": DRAFT}, {"role": "user", "content": message}])
    return {"team": json.loads(sorted_as)["label"], "draft": draft.strip()}
