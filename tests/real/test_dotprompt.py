"""refbot sends the messages that dotprompt's own library makes."""

import json
import random
import subprocess

import pytest

from tests.support.frameworks import node_packages

pytestmark = pytest.mark.real

RENDER = """
const { Dotprompt } = require("dotprompt");
const { sources, input } = JSON.parse(require("fs").readFileSync(0, "utf8"));
Promise.all(sources.map((source) => new Dotprompt().render(source, { input })))
  .then((all) => console.log(JSON.stringify(all.map((one) => one.messages))));
"""
INPUT = {
    "name": "<A & B> {{x}}",
    "yes": True,
    "no": False,
    "zero": 0,
    "nothing": None,
    "empty": [],
    "words": ["a", "b"],
    "order": {"id": "A7", "name": "box"},
    "rows": [{"name": "c", "yes": True}, {"name": "d", "no": 1}],
}
TEXTS = [
    "Hi",
    " ",
    "\n",
    "\n  ",
    "\n\n",
    "{% x %}",
    "{ #}",
    "{{! note }}",
    "{{!-- a }} b --}}",
    "{{name}}",
    "{{~name~}}",
]
AT_THE_TOP = [
    "{{{name}}}",
    "{{order.id}}",
    "{{words}}",
    "{{nothing}}",
    "{{yes}}",
    '{{role "system"}}',
    "{{role 'model'}}",
]
IN_A_LOOP = ["{{@index}}", "{{@last}}", "{{this.name}}", "{{@root.name}}", "{{../name}}"]


def some_template(choose, depth=0, in_loop=False):
    pieces = []
    for _ in range(choose.randint(1, 7)):
        pieces.append(choose.choice(TEXTS * 2 + (IN_A_LOOP if in_loop else AT_THE_TOP)))
        if depth < 2 and choose.random() < 0.3:
            block = choose.choice(["if", "unless"] if in_loop else ["if", "unless", "each"])
            names = ["rows", "empty", "absent"] if block == "each" else [*INPUT, "absent", "order.absent.deeper"]
            inner = some_template(choose, depth + 1, in_loop or block == "each")
            other = "{{else}}" + some_template(choose, depth + 1, in_loop) if choose.random() < 0.5 else ""
            end = choose.choice(["", "~"])
            pieces.append(f"{{{{#{block} {choose.choice(names)}}}}}{inner}{other}{{{{/{block}{end}}}}}")
    return "".join(pieces)


def test_random_templates_give_the_same_messages(project, model):
    choose = random.Random(1)
    sources = [f"---\nname: p\n---\n{{{{! a }}}}{some_template(choose)}{n}\n" for n in range(80)]
    request = json.dumps({"sources": sources, "input": INPUT}).encode()
    rendered = json.loads(subprocess.check_output(["node", "-e", RENDER], input=request, cwd=node_packages().parent))
    model.answer = lambda _: '{"label": "a"}'
    project.write({"cases.json": json.dumps([INPUT | {"id": "one", "expected": "a"}])})
    project.edit("refbot.yml", "prompt.md\ncases: cases.csv", "p.prompt\ncases: cases.json")
    for source, messages in zip(sources, rendered, strict=True):
        project.write({"p.prompt": source})
        project.ok("record")
        expected = [
            {"role": one["role"].replace("model", "assistant"), "content": one["content"][0]["text"]}
            for one in messages
        ]
        assert model.requests[-1].body["messages"] == expected, source
